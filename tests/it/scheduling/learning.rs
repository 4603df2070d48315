//! Tests that declare too little or nothing: reruns alone, measured peaks, and the history file.

use super::*;
use crate::support::fake_hip::FakeHip;
use crate::support::{need_lit, project};

const HISTORY: &str = ".rlit_history.json";

/// Two tests that take 6 GiB each. The first to get it keeps it until the other has failed to.
fn rivals(dir: &Dir, head: &str, prefix: &str) {
    let script = "hold 6G @$(dirname $0)/lost || { touch $(dirname $0)/lost; exit 1; }\nhold 6G measured\n";
    dir.write("rival.sh", script);
    write_many(dir, 2, &format!("{head}\nRUN: {prefix}sh %S/rival.sh\n"));
}

#[test]
fn a_test_that_ran_out_of_memory_in_company_is_rerun_alone_and_reserved_for_next_time() {
    let dir = hip_suite("");
    rivals(&dir, "REQUIRES: gpu-mem>=1G", "%{run} ");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let first = hip.rlit(&["-j2", "-o", "out.json", "."]);
    assert_counts(first.exits(0), &[("FLAKYPASS", 1), ("PASS", 1)]);
    first.says("contention was the cause").says("6 GiB used, 1 GiB declared; write `REQUIRES: gpu-mem>=6GiB`");
    assert!(dir.read("out.json").contains("hold: out of memory"));
    assert_counts(&hip.rlit(&["-j2", "."]), &[("PASS", 2)]);
}

#[test]
fn it_is_the_same_where_the_driver_does_not_tell_processes_apart() {
    let dir = hip_suite("");
    rivals(&dir, "", "%{run} ");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let run = || Answer::of(hip.command(&["-j2", "."]).env("RLIT_KFD_ROOT", "nowhere"));
    let first = run();
    assert_counts(&first, &[("FLAKYPASS", 1), ("PASS", 1)]);
    first.says("add `REQUIRES: gpu-mem>=6GiB`");
    assert_counts(&run(), &[("PASS", 2)]);
}

#[needs("lit23")]
#[test]
fn it_is_the_same_under_a_python_config_once_a_backend_is_named() {
    let python = need_lit(23);
    let dir = Dir::new();
    let config = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\n\
                  config.test_format = lit.formats.ShTest()\n";
    dir.write("lit.cfg.py", config);
    rivals(&dir, "", "");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let args = ["-j2", "--backend=hip", "--python", python.to_str().unwrap(), "."];
    assert_counts(&hip.rlit(&args), &[("FLAKYPASS", 1), ("PASS", 1)]);
    assert_counts(&hip.rlit(&args), &[("PASS", 2)]);
}

#[test]
fn a_shortage_does_not_pass_for_an_expected_failure() {
    let dir = hip_suite("");
    rivals(&dir, "XFAIL: *", "%{run} ");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_counts(hip.rlit(&["-j2", "."]).exits(1), &[("XPASS", 2)]);
}

/// `a` keeps 6 GiB until `b`, which waits for that, has had its first try at `attempt`.
fn beside_a_hog(dir: &Dir, hip: &FakeHip<'_>, attempt: &str) -> Answer {
    dir.write("a.test", format!("RUN: {}\n", hold_until(dir, "6G", "tried")));
    let script = format!("until test -e holds; do sleep 0.02; done; trap 'touch tried' EXIT; {attempt}");
    dir.write("b.sh", script).write("b.test", "RUN: %{run} sh %S/b.sh\n");
    let run = Running::start(hip.command(&["-j2", "-v", "."]));
    wait_until("a holds its memory", || !hip.allocations().is_empty());
    release(dir, "holds");
    run.finish()
}

#[test]
fn a_test_that_runs_out_of_memory_alone_too_fails_and_says_so() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    beside_a_hog(&dir, &hip, "hold 9G 0").exits(1).gives(&on_card("b"), "FAIL").says("ran out of memory alone too");
    hip.rlit(&["-j2", "."]).exits(1).never_says("attempts");
}

#[test]
fn a_test_that_skipped_itself_because_of_our_own_tests_gets_another_turn() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let careful = "hold 6G 0 2>/dev/null || { echo not enough device memory; exit 77; }";
    beside_a_hog(&dir, &hip, careful).gives(&on_card("b"), "FLAKYPASS");
}

#[test]
fn an_allocation_too_brief_to_see_is_learnt_from_its_failure() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let unseen = "test -e tried || { echo out of memory; exit 1; }";
    beside_a_hog(&dir, &hip, unseen).gives(&on_card("b"), "FLAKYPASS").says("could not be measured");
    assert!(dir.json(HISTORY)["tests"]["s :: b.test [hip:gfx90a]"]["runs_alone"].as_u64() > Some(0));
}

#[test]
fn a_failure_names_its_card_its_free_memory_and_its_neighbours() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    beside_a_hog(&dir, &hip, "false")
        .gives(&on_card("b"), "FAIL")
        .never_says("attempts")
        .says("Device: hip:0 (")
        .says("GiB free at the start")
        .says("Ran beside it:\n  s :: a.test [hip:gfx90a]\n");
}

#[test]
fn claims_far_from_the_peak_are_reported_either_way() {
    let dir = hip_suite("");
    for (name, claim) in [("low", "256M"), ("right", "1G"), ("high", "30G")] {
        dir.write(&format!("{name}.test"), format!("REQUIRES: gpu-mem>={claim}\nRUN: %{{run}} hold 1G 1.5\n"));
    }
    let answer = FakeHip::new(&dir, &["gfx90a:64G"]).rlit(&["-j3", "."]);
    answer
        .exits(0)
        .says("warning: s :: low.test [hip:gfx90a]: 1 GiB used, 256 MiB declared")
        .says("note: s :: high.test [hip:gfx90a]: 1 GiB used, 30 GiB declared");
    assert!(!answer.stderr.contains("right.test"));
}

#[test]
fn a_version_1_history_is_read_and_its_other_entries_are_kept() {
    let dir = hip_suite("");
    let sample = std::fs::read(project("tests/fixtures/history/v1.json")).unwrap();
    dir.write(HISTORY, sample).write("b.test", "RUN: %{run} true\n");
    dir.write("a.test", "RUN: %{run} true\n");
    let before = dir.json(HISTORY);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let _outsider = hip.outsider(0, "4G");
    hip.rlit(&["--device-wait=0", "."])
        .says("needs 6 GiB (measured in an earlier run); hip:0 has 4 GiB free")
        // A bound from a crowded card is no reason to skip.
        .gives(&on_card("b"), "PASS");
    let key = "s :: c.test [hip:gfx1100]";
    assert!(before["tests"][key].is_object());
    assert_eq!(dir.json(HISTORY)["tests"][key], before["tests"][key]);
}

#[test]
fn a_damaged_history_is_replaced_and_a_newer_one_left_alone() {
    let dir = hip_suite("");
    dir.write("a.test", "RUN: %{run} true\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    for damaged in [&b"{\"version\": 1, \"tests\": {\"s"[..], b"", b"\xff\0", b"[]"] {
        dir.write(HISTORY, damaged);
        hip.rlit(&["."]).exits(0).says("ignoring").gives(&on_card("a"), "PASS");
        assert_eq!(dir.json(HISTORY)["version"], 1);
    }
    dir.write(HISTORY, "{\"version\": 2}");
    hip.rlit(&["."]).exits(0).says("a newer rlit wrote it");
    assert_eq!(dir.read(HISTORY), "{\"version\": 2}");
    std::fs::remove_file(dir.path(HISTORY)).unwrap();
    std::fs::create_dir(dir.path(HISTORY)).unwrap();
    hip.rlit(&["."]).exits(0).says("cannot write").gives(&on_card("a"), "PASS");
}

#[test]
fn history_is_written_only_for_tests_that_held_a_lease() {
    let dir = hip_suite("");
    dir.write("plain.test", "RUN: true\n").write("a.test", "RUN: %{run} true\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&["plain.test"]).exits(0);
    hip.rlit(&["--skip-test-time-recording", "."]).exits(0);
    assert!(!dir.path(HISTORY).exists());
}

#[test]
fn concurrent_runs_keep_each_others_entries() {
    let dir = hip_suite("");
    write_many(&dir, 6, &format!("RUN: {}\n", hold_until(&dir, "1M", "go")));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let start = |number| Running::start(hip.command(&[&format!("{number:02}.test")]));
    let runs: Vec<_> = (0..6).map(start).collect();
    wait_until("all have started", || hip.allocations().len() == 6);
    release(&dir, "go");
    for run in runs {
        run.finish().exits(0);
    }
    assert_eq!(dir.json(HISTORY)["tests"].as_object().unwrap().len(), 6);
}
