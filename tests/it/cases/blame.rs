//! One bad case costs one case, whatever the program does to GoogleTest's defaults.

use super::programs::{assert_verdicts, googletest, take_names, take_starts};
use crate::support::{Answer, Dir};

/// Runs the cases in one batch, with GoogleTest's printer and then without it.
fn loud_and_quiet(config: &str, cases: &str, flags: &[&str], check: impl Fn(&Answer, &Dir)) {
    for option in ["!loud", "!quiet"] {
        let dir = googletest("plain", config, &format!("{option}; {cases}"));
        check(&dir.rlit(&[&[".", "-a", "-j1", "--no-gtest-sharding"], flags].concat()), &dir);
    }
}

#[needs("googletest")]
#[test]
fn each_case_gets_its_own_verdict_and_runs_once() {
    let cases = "A.a; A.b fail wrong sum; A.c skip Failed to find a card; A.d say-and-crash last words; A.e exit; \
                 A.DISABLED_f fail; B.g die; B.h skip; B.i fail-oddly; B.j";
    loud_and_quiet("", cases, &["--show-skipped"], |answer, dir| {
        assert_verdicts(
            answer,
            "A/a=PASS A/b=FAIL A/c=SKIPPED A/d=FAIL A/e=FAIL B/g=PASS B/h=SKIPPED B/i=FAIL B/j=PASS",
        );
        answer.exits(1).says("wrong sum").says("Failed to find a card").says("last words").says("killed by SIGSEGV");
        answer.says("DemoTests --gtest_filter=A.b\n");
        // With no printer, a skip just before a crash cannot be told from a failure, and is run again.
        let mut names = take_names(dir);
        names.dedup_by(|a, b| a == b && a == "A.c" && dir.read("DemoTests.cases").contains("!quiet"));
        assert_eq!(names, ["A.a", "A.b", "A.c", "A.d", "A.e", "B.g", "B.h", "B.i", "B.j"]);
    });
}

#[needs("googletest")]
#[test]
fn a_signal_handler_that_exits_with_success_hides_nothing() {
    loud_and_quiet("", "!handler; A.a; A.b crash; A.c", &[], |answer, _| {
        assert_verdicts(answer.exits(1), "A/a=PASS A/b=FAIL A/c=PASS");
    });
}

#[needs("googletest")]
#[test]
fn a_hang_times_out_its_own_case() {
    let rule = "[[rule]]\ntests = ['A.hangs']\ntimeout = 1";
    loud_and_quiet(rule, "A.first; A.hangs hang; A.wrong fail", &[], |answer, _| {
        assert_verdicts(answer.says("Reached timeout of 1 seconds"), "A/first=PASS A/hangs=TIMEOUT A/wrong=FAIL");
    });
}

#[needs("googletest")]
#[test]
fn megabytes_of_output_do_not_shift_the_blame() {
    loud_and_quiet("", "A.a flood; A.b flood; A.c crash; A.d", &[], |answer, _| {
        assert_verdicts(answer, "A/a=PASS A/b=PASS A/c=FAIL A/d=PASS");
    });
}

#[needs("googletest")]
#[test]
fn the_cases_after_a_spoiled_context_get_a_new_process() {
    loud_and_quiet("", "A.a; A.b spoil; A.c; A.d; B.e spoil; B.f", &[], |answer, _| {
        assert_verdicts(answer, "A/a=PASS A/b=FAIL A/c=PASS A/d=PASS B/e=FAIL B/f=PASS");
    });
}

#[needs("googletest")]
#[test]
fn cases_that_never_began_do_not_pass() {
    let expect = |option: &str, verdicts: &'static str, text: &'static str, status| {
        loud_and_quiet("", &format!("{option}; A.a; B.b; B.c; C.d"), &["--show-skipped"], |answer, _| {
            assert_verdicts(answer.exits(status).says(text), verdicts);
        });
    };
    let (skipped, none_ran) = (
        "A/a=SKIPPED B/b=SKIPPED B/c=SKIPPED C/d=SKIPPED",
        "A/a=UNRESOLVED B/b=UNRESOLVED B/c=UNRESOLVED C/d=UNRESOLVED",
    );
    expect("!global-skip an old card", skipped, "an old card", 0);
    expect("!global-fail no handle", none_ran, "no handle", 1);
    expect("!dies-at-start no licence", none_ran, "no licence", 1);
    expect("!set-up-crashes B", "A/a=PASS B/b=UNRESOLVED B/c=UNRESOLVED C/d=PASS", "killed by SIGABRT", 1);
    expect("!set-up-fails B", "A/a=PASS B/b=UNRESOLVED B/c=UNRESOLVED C/d=PASS", "no fixture", 1);
}

#[needs("googletest")]
#[test]
fn a_skip_in_a_global_environment_trips_the_guards() {
    let dir = googletest("plain", "", "!global-skip no GPU; A.a fail");
    dir.rlit(&[".", "--min-run", "1"]).exits(1);
}

#[needs("googletest")]
#[test]
fn rerun_failed_meets_a_failure_outside_the_cases_again() {
    let dir = googletest("plain", "", "!leaks; A.ok");
    dir.rlit(&["."]).exits(1);
    dir.rlit(&["--rerun-failed", "."]).exits(1).gives("./DemoTests", "FAIL");
}

#[needs("googletest")]
#[test]
fn a_failure_outside_the_cases_fails_the_program_even_beside_an_excused_case() {
    let config = "skip-patterns = ['no memory']\n[[rule]]\ntests = ['A.known']\nxfail = '*'";
    for (cases, verdicts) in [
        ("!leaks; A.known fail; A.ok", "./DemoTests=FAIL A/known=XFAIL A/ok=PASS"),
        ("!leaks; A.ok", "./DemoTests=FAIL A/ok=PASS"),
        ("A.big say-and-fail no memory; A.ok abort-at-exit", "./DemoTests=FAIL A/big=SKIPPED A/ok=PASS"),
        ("!tear-down-fails A; A.known fail", "./DemoTests=FAIL A/known=XFAIL"),
    ] {
        loud_and_quiet(config, cases, &[], |answer, _| {
            assert_verdicts(answer.exits(1), verdicts);
        });
    }
}

#[needs("googletest")]
#[test]
fn a_skip_pattern_covers_only_the_case_that_printed_it_and_no_crash() {
    let cases = "A.a fail; A.b say no memory; A.c fail; A.d; A.e say-and-crash no memory";
    loud_and_quiet("skip-patterns = ['no memory']", cases, &[], |answer, _| {
        assert_verdicts(answer, "A/a=FAIL A/b=SKIPPED A/c=FAIL A/d=PASS A/e=FAIL");
    });
}

#[needs("googletest")]
#[test]
fn retries_are_for_one_case_and_a_skip_undoes_no_failure() {
    loud_and_quiet("", "A.a fail-then-pass; A.b fail-then-skip; A.c", &["--retries=1"], |answer, dir| {
        assert_verdicts(answer.exits(1), "A/a=FLAKYPASS A/b=FAIL A/c=PASS");
        assert_eq!(take_names(dir), ["A.a", "A.a", "A.b", "A.b", "A.c"]);
    });
}

#[needs("googletest")]
#[test]
fn a_program_that_sets_its_own_filter_still_gets_past_a_crash() {
    loud_and_quiet("", "!filter A.*; A.a; A.b crash; B.left_out fail; A.c; A.d fail; A.e", &[], |answer, _| {
        assert_verdicts(answer.says("overrides --gtest_filter"), "A/a=PASS A/b=FAIL A/c=PASS A/d=FAIL A/e=PASS");
    });
}

#[needs("googletest")]
#[test]
fn cases_of_one_name_pass_only_if_all_do() {
    loud_and_quiet("", "A.twin; A.twin fail; A.same; A.same", &[], |answer, _| {
        assert_verdicts(answer, "A/same=PASS A/twin=FAIL");
    });
}

#[needs("googletest")]
#[test]
fn a_program_that_cannot_reach_the_socket_is_followed_on_its_console() {
    let dir = googletest("plain", "", "A.a; A.b skip why; A.c crash; A.d fail");
    // As in a container with a network of its own: the program is sent to port 0, at which nobody can listen.
    let rewrite = r#"for a; do shift; case $a in *result_to=*) a=${a%:*}:0;; esac; set -- "$@" "$a"; done"#;
    dir.script("boxed", &format!("#!/bin/sh\n{rewrite}\nexec \"$@\"\n"));
    dir.write("lit.cfg.toml", dir.read("lit.cfg.toml") + "run-under = './boxed'\n");
    assert_verdicts(&dir.rlit(&[".", "-j1"]), "A/a=PASS A/b=SKIPPED A/c=FAIL A/d=FAIL");
}

#[needs("googletest")]
#[test]
fn a_crash_among_very_many_cases_costs_one_more_process() {
    let case = |n| format!("Suite{}.a_case_with_a_long_name_{n} {}", n % 7, if n == 700 { "crash" } else { "" });
    let dir = googletest("plain", "", &(0..10_000).map(case).collect::<Vec<_>>().join(";"));
    // Every other case is wanted, so that no prefix can stand for their names.
    let answer = dir.rlit(&[".", "-s", "--no-gtest-sharding", "--filter", "[02468]$"]);
    answer.exits(1).says("Passed  : 4999").says("Failed  :    1");
    let starts = take_starts(&dir);
    let processes: std::collections::HashSet<_> = starts.iter().map(|[_, process, _]| process).collect();
    assert_eq!((starts.len(), processes.len()), (5000, 2));
}
