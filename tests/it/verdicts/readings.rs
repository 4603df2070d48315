//! What was planned is what runs, and what did not run changes no record.

use crate::support::Dir;

#[test]
fn a_test_that_is_emptied_during_the_run_still_runs_what_was_planned() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: cp /dev/null %S/b.test\n").write("b.test", "RUN: false\n");
    dir.rlit(&["-j1", "--order=lexical", "."]).exits(1).gives("b.test", "FAIL");
}

#[test]
fn a_run_that_does_not_execute_a_test_keeps_its_failure_on_record() {
    let dir = Dir::suite("[backends.host]");
    dir.write("a.test", "RUN: %{run} false\n");
    dir.rlit(&["."]).exits(1);
    for between in ["--mode=build-only", "--no-execute", "--unsupported=a.test"] {
        dir.rlit(&[between, "."]).exits(0);
        dir.rlit(&["--rerun-failed", "."]).exits(1).gives("a.test [host]", "FAIL");
    }
}

#[test]
fn a_timeout_line_gets_a_warning() {
    let dir = Dir::suite("");
    dir.write("a.test", "// TIMEOUT: 1\nRUN: true\n")
        .write("b.test", "RUN: echo x | FileCheck %s --check-prefix=TIMEOUT\nTIMEOUT: x\n");
    dir.rlit(&["."]).exits(0).says("a.test:1: warning: 'TIMEOUT:' is not a directive").never_says("b.test:2");
}

#[test]
fn no_two_backends_or_suites_share_a_temporary_file() {
    let dir = Dir::new();
    let backends = "[backends.\"x+\"]\nruntime = \"host\"\n[backends.\"x-\"]\nruntime = \"host\"";
    for suite in ["one", "two"] {
        dir.write(
            &format!("{suite}/lit.cfg.toml"),
            format!("suffixes = [\".test\"]\nexec-root = \"../out\"\n{backends}"),
        );
        dir.write(&format!("{suite}/a.test"), "RUN: %{run} mkdir %t\n");
    }
    dir.rlit(&["one", "two"]).exits(0).says("Passed: 4");
}

#[test]
fn a_test_in_which_no_command_ran_does_not_pass() {
    for shell in ["internal", "external"] {
        let dir = Dir::suite(&format!("shell = '{shell}'"));
        dir.write("idle.test", "RUN: %if absent %{ false %}\n");
        dir.write("busy.test", "RUN: %if absent %{ false %}\nRUN: true\n");
        dir.rlit(&["."]).gives("idle.test", "UNSUPPORTED").gives("busy.test", "PASS").says("no command ran");
    }
}

#[test]
fn a_shard_finds_its_own_failure_again() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n").write("b.test", "RUN: false\n").write("c.test", "RUN: true\n");
    let fails = |shard: &&str| dir.rlit(&["--shard", shard, "."]).status == Some(1);
    let shard = ["1/2", "2/2"].into_iter().rfind(fails).unwrap();
    dir.rlit(&["--shard", shard, "--rerun-failed", "."]).exits(1).gives("b.test", "FAIL");
}

#[test]
fn the_log_shows_the_decisions_of_the_topics_that_are_asked_for() {
    let dir = crate::scheduling::hip_suite("");
    dir.write("a.test", "REQUIRES: gpu-mem>=1G\nALLOW_RETRIES: 1\nRUN: %{run} false\n");
    let hip = crate::support::fake_hip::FakeHip::new(&dir, &["gfx90a:8G"]);
    let logged = |topics| crate::support::Answer::of(hip.command(&["--cache=cache", "."]).env("RLIT_LOG", topics));
    let all = logged("debug");
    all.says("discovery: . has 1 tests").says("gets hip:0, where 1 GiB is now reserved").says("runs again");
    all.says("cache: s :: a.test [hip:gfx90a] must run").says("a.test [hip:gfx90a] is FAIL");
    logged("lease").says(" s: lease: ").never_says("verdict: ");
    hip.rlit(&["."]).never_says(" s: lease: ");
}
