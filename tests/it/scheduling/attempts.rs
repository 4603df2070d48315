//! Retries and `--stress`.

use super::*;

/// Fails on these runs of it, counted from 1.
fn failing_on(runs: &str) -> String {
    format!(
        "RUN: echo >> %t.runs\nRUN: sh -c 'n=$(wc -l < %t.runs); echo run $n; for bad in {runs}; do test $n -ne $bad || exit 1; done'\n"
    )
}

#[test]
fn a_pass_on_retry_is_flaky_and_the_first_failure_is_kept() {
    let dir = Dir::suite("");
    dir.write("a.test", format!("ALLOW_RETRIES: 1\n{}", failing_on("1")));
    dir.write("b.test", format!("ALLOW_RETRIES: 1\n{}", failing_on("1 2")));
    dir.rlit(&["-o", "out.json", "."]).gives("a.test", "FLAKYPASS").gives("b.test", "FAIL");
    let attempts = &dir.json("out.json")["tests"][0]["attempts"];
    assert!(attempts[0]["output"].as_str().unwrap().contains("| run 1"));
    assert_eq!(attempts[0]["code"], "FAIL");
}

#[test]
fn the_retries_flag_reruns_failures_but_not_expected_ones() {
    let dir = Dir::suite("");
    dir.write("a.test", failing_on("1 2")).write("b.test", failing_on("1 2 3"));
    dir.write("c.test", format!("XFAIL: *\n{}", failing_on("1")));
    dir.rlit(&["--retries=2", "."]).gives("a.test", "FLAKYPASS").gives("b.test", "FAIL").gives("c.test", "XFAIL");
}

#[test]
fn under_stress_any_failure_fails_and_the_rate_is_shown() {
    let dir = Dir::suite("");
    dir.write("a.test", failing_on("2 7")).write("b.test", failing_on("11"));
    dir.rlit(&["--stress=10", "-v", "."])
        .exits(1)
        .gives("a.test", "FAIL")
        .gives("b.test", "PASS")
        .says("| run 2")
        .says("2 of 10");
    assert_eq!(dir.read("Output/b.test.tmp.runs").len(), 10);
}
