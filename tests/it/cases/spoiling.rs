//! Cases that spoil their process's device context and print no error, on the fake HIP runtime.

use super::programs::{assert_verdicts, googletest, take_starts};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};
use std::collections::HashSet;

/// Runs the cases in one batch on a card, and checks the verdicts and how many processes they took.
fn run(rules: &str, cases: &str, verdicts: &str, processes: usize) -> (Answer, Dir) {
    let dir = googletest("hip", &format!("[backends.hip]\n{rules}"), cases);
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&[".", "-v", "-j1", "--no-gtest-sharding", "-o", "out.json"]);
    assert_verdicts(answer.exits(1), &verdicts.replace('=', " [hip:gfx90a]="));
    let starts = take_starts(&dir);
    assert_eq!(HashSet::<_>::from_iter(starts.iter().map(|[_, process, _]| process)).len(), processes, "{starts:?}");
    (answer, dir)
}

fn many(action: &str, verdict: &str) -> (String, String) {
    let all = |each: &dyn Fn(usize) -> String| String::from_iter((0..200).map(each));
    (all(&|n| format!("; Z.c{n:03} {action}")), all(&|n| format!(" Z/c{n:03}={verdict}")))
}

#[needs("googletest")]
#[test]
fn a_silent_spoiler_is_the_only_failure() {
    let (cases, verdicts) = many("use", "PASS");
    run("", &format!("A.a use; A.b stray-and-fail; A.c{cases}"), &format!("A/a=PASS A/b=FAIL A/c=PASS{verdicts}"), 3);
    run("", "!quiet; A.a stray-and-fail; A.b use; A.c use", "A/a=FAIL A/b=PASS A/c=PASS", 3);
}

#[needs("googletest")]
#[test]
fn a_case_that_does_not_wait_for_its_fault_is_named_as_the_culprit() {
    for (cases, processes) in [
        ("A.a; A.b; A.c stray; A.d use; A.e use", 4),
        ("A.a; A.b; A.c stray; A.d use hipErrorIllegalAddress; A.e use", 4),
        ("A.a; A.c stray; A.b; A.d use; A.e use", 6),
    ] {
        let verdicts = "A/a=PASS A/b=PASS A/c=PASS A/d=FAIL A/e=PASS";
        let (answer, dir) = run("", cases, verdicts, processes);
        answer.says("the culprit is s :: A/c [hip:gfx90a]");
        assert!(dir.read("out.json").contains("\"culprits\""));
    }
}

#[needs("googletest")]
#[test]
fn a_spoiler_that_is_expected_to_fail_leaves_the_run_red() {
    let rule = "[[rule]]\ntests = ['A.a']\nxfail = '*'";
    run(rule, "A.a stray-and-fail; A.b use; A.c use", "A/a=XFAIL A/b=FAIL A/c=PASS", 4);
}

#[needs("googletest")]
#[test]
fn a_rare_failure_after_another_failure_stands() {
    run("", "A.a fail; A.b fail-then-pass", "A/a=FAIL A/b=FAIL", 3);
}

#[needs("googletest")]
#[test]
fn a_failure_takes_no_state_from_the_cases_after_it() {
    run("", "A.a set; A.b fail; A.c need", "A/a=PASS A/b=FAIL A/c=PASS", 2);
}

#[needs("googletest")]
#[test]
fn many_failures_do_not_cost_a_process_each() {
    let (cases, verdicts) = many("fail", "FAIL");
    run("", &format!("A.a{cases}"), &format!("A/a=PASS{verdicts}"), 33);
}

#[needs("googletest")]
#[test]
fn a_failure_that_is_held_back_outlives_a_stopped_run() {
    let dir = googletest("hip", "[backends.hip]", "A.a; A.b fail; A.c hang");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&[".", "-j1", "--max-time", "3"]);
    answer.exits(1).gives("./DemoTests/A/b [hip:gfx90a]", "FAIL");
}
