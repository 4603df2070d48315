//! Runs that end early: signals, `--max-failures` and `--max-time`.

use super::*;
use crate::support::fake_hip::FakeHip;

/// Leaves its process id in `pids/` and sleeps.
const SLEEPER: &str = "sh -c 'touch %S/pids/$$; exec sleep 300'";

fn sleepers(dir: &Dir) -> Vec<String> {
    let entries = std::fs::read_dir(dir.path("pids")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// The run left no sleeper alive, and a whole report with this many tests skipped for `reason`.
#[track_caller]
fn assert_cut_short(dir: &Dir, skipped: usize, reason: &str) {
    for pid in sleepers(dir) {
        let probe = Answer::of(Command::new("sh").args(["-c", &format!("kill -0 {pid}")]));
        assert_ne!(probe.status, Some(0), "process {pid} survived");
        std::fs::remove_file(dir.path("pids").join(pid)).unwrap();
    }
    let xml = dir.read("out.xml");
    let report = roxmltree::Document::parse(&xml).unwrap();
    let messages = report.descendants().filter_map(|node| node.attribute("message"));
    assert_eq!(messages.filter(|message| message.contains(reason)).count(), skipped, "{xml}");
}

fn with_sleepers(dir: Dir, count: usize, text: &str) -> Dir {
    std::fs::create_dir(dir.path("pids")).unwrap();
    write_many(&dir, count, text);
    dir
}

#[test]
fn a_signal_ends_the_tests_skips_the_rest_and_keeps_what_was_done() {
    for signal in ["INT", "TERM", "HUP"] {
        let dir = with_sleepers(Dir::suite(""), 5, &format!("RUN: {SLEEPER}\n"));
        dir.write("0-done.test", "RUN: true\n");
        let command = dir.command(&["-j2", "--order=lexical", "--xunit-xml-output=out.xml", "."]);
        let run = Running::start(command);
        wait_until("two tests sleep", || sleepers(&dir).len() == 2);
        run.signal(signal);
        let answer = run.finish();
        assert_counts(answer.exits(130).says("interrupted by user"), &[("PASS", 1)]);
        assert_cut_short(&dir, 5, "interrupt");
    }
}

#[test]
fn a_signal_also_reaches_tests_that_hold_or_wait_for_a_card() {
    let text = format!("REQUIRES: gpu-mem>=6G\nRUN: true\nRUN: %{{run}} {SLEEPER}\n");
    let dir = with_sleepers(hip_suite(""), 4, &text);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let run = Running::start(hip.command(&["-j4", "--xunit-xml-output=out.xml", "."]));
    wait_until("a test sleeps", || sleepers(&dir).len() == 1);
    run.signal("INT");
    run.finish().exits(130);
    assert_cut_short(&dir, 4, "interrupt");
    assert_eq!(std::fs::read_dir(dir.root().with_file_name("leases")).unwrap().count(), 1);
}

#[test]
fn max_failures_stops_promptly_a_hundred_times() {
    let dir = with_sleepers(Dir::suite(""), 25, &format!("RUN: {SLEEPER}\n"));
    dir.write("0-fails.test", "RUN: false\n");
    for _ in 0..100 {
        let args = ["--max-failures=1", "-j4", "--order=lexical", "--xunit-xml-output=out.xml", "."];
        let answer = Running::start(dir.command(&args)).finish();
        answer.exits(1).says("reached maximum number of test failures, skipping remaining tests");
        assert_counts(&answer, &[("FAIL", 1)]);
        assert_cut_short(&dir, 25, "--max-failures");
    }
}

#[test]
fn max_failures_is_exact_however_many_fail_at_once() {
    let dir = Dir::suite("");
    write_many(&dir, 40, "RUN: false\n");
    assert_counts(&dir.rlit(&["--max-failures=3", "-j16", "."]), &[("FAIL", 3)]);
    write_many(&dir, 40, "no RUN line\n");
    assert_counts(&dir.rlit(&["--max-failures=3", "-j16", "."]), &[("UNRESOLVED", 3)]);
}

#[test]
fn max_time_skips_what_is_unfinished_and_does_not_fail_the_run() {
    let dir = with_sleepers(Dir::suite(""), 3, &format!("RUN: {SLEEPER}\n"));
    dir.rlit(&["--max-time=1", "-j2", "--xunit-xml-output=out.xml", "."])
        .exits(0)
        .says("reached timeout, skipping remaining tests");
    assert_cut_short(&dir, 3, "--max-time");
}

#[test]
fn a_process_left_on_the_card_is_ended_before_the_next_test_gets_the_memory() {
    let dir = hip_suite("");
    dir.write("leak.sh", "mkfifo $1; hold 8G 300 > $1 2>&1 & read line < $1\n");
    write_many(&dir, 3, "REQUIRES: gpu-mem>=8G\nRUN: %{run} sh %S/leak.sh %t\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let answer = hip.rlit(&["-j3", "."]);
    assert_counts(answer.says("(hold 8G 300) outlived the test"), &[("PASS", 3)]);
}
