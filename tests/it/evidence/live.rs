//! `--live`.

use super::*;
use crate::cases::programs::add_catch2;
use crate::scheduling::hip_suite;
use crate::support::fake_hip::FakeHip;
use crate::support::{Running, wait_until};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[needs("lit23", "googletest", "ctest")]
#[test]
fn a_line_is_shown_with_its_test_while_that_still_runs() {
    let waits = format!("echo said $((6 * 7)); echo warned $((6 * 8)) >&2; {}; printf %s-%s no ending", wait_for("go"));
    for format in FORMATS {
        let suite = Suite::new(format, &[("a", "echo first $((2 + 3))"), ("b", &waits)]);
        let mark =
            |test: &str| if format == Shards { format!(": A.{test}]") } else { format!("[{}]", suite.name(test)) };
        let run = Running::start(suite.command(&["--live"]));
        run.wait_for(&format!("{} said 42\n", mark("b")));
        run.wait_for(&format!("{} warned 48\n", mark("b")));
        suite.dir.write("go", "");
        let answer = run.finish();
        answer.exits(0).says(&format!("{} first 5\n", mark("a"))).says(&format!("{} no-ending", mark("b")));
        assert_eq!(answer.stdout.matches("said 42").count(), 1, "{}", answer.text());
        suite.rlit(&[]).exits(0).never_says("said 42");
    }
}

#[test]
fn commands_and_built_in_output_come_before_the_result_and_what_is_piped_does_not() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: echo built-in\nRUN: sh -c 'echo $((6 * 7))' | FileCheck %s\nCHECK: absent\n");
    let answer = dir.rlit(&["--live", "."]);
    answer
        .exits(1)
        .says("[s :: a.test] # RUN: at line 1: echo built-in\n[s :: a.test] built-in\n")
        .never_says("] 42\nFAIL");
    let place = |text| answer.stdout.find(text).unwrap_or_else(|| panic!("no {text} in {}", answer.stdout));
    assert!(place("expected string not found") < place("FAIL: s :: a.test"));
}

#[needs("catch2-2")]
#[test]
fn catch2_is_shown_as_text_and_not_as_its_xml() {
    let dir = Dir::new();
    dir.write("lit.cfg.toml", "name = 's'\n[catch2]\nsuffix = 'Tests'\n");
    add_catch2(&dir, 2, "DemoTests");
    let answer = Answer::of(dir.command(&["--live", "--filter=/(passes|fails)$", "."]).env("RAN", "/dev/null"));
    answer.says("/passes] <b> raw & unflushed\n").says("/fails] said <by> the case\n").never_says("<TestCase");
}

#[test]
fn a_reader_that_stalls_holds_no_lease_and_no_memory_and_loses_no_line() {
    const LINES: usize = 60_000;
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let five = "REQUIRES: gpu-mem>=5G\n";
    dir.write("a.test", format!("{five}RUN: %{{run}} sh -c 'hold 5G 0; seq -f %%01000g {LINES}; touch %S/printed'\n"));
    dir.write("b.test", format!("{five}RUN: %{{run}} hold 5G 0\n"));
    let mut stalled = hip.command(&["--live", "a.test"]).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the test has printed all", || dir.path("printed").exists());
    Running::start(hip.command(&["b.test"])).finish().exits(0);
    if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", stalled.id())) {
        let held = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        assert!(held.trim_end_matches("kB").trim().parse::<u32>().unwrap() < 30_000, "{held} of 60 MB");
    }
    let lines = BufReader::new(stalled.stdout.take().unwrap()).lines().map(Result::unwrap);
    let numbers = lines.filter_map(|line| line.strip_prefix("[s :: a.test [hip:gfx90a]] ")?.parse::<usize>().ok());
    assert!(numbers.eq(1..=LINES));
    assert!(stalled.wait().unwrap().success());
}

#[test]
fn a_test_cannot_command_a_ci_runner() {
    let suite = Suite::new(Lines, &[("a", r"printf 'x\r::error::one\n##[error]two\n\377\n'")]);
    let answer = Answer::of(suite.command(&["--live"]).env("GITHUB_ACTIONS", "true"));
    answer.exits(0).says("\n[s :: a.test] ::error::one\n").says("] \u{fffd}\n").never_says("##[");
}
