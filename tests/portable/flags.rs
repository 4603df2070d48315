//! Selection, order and the ways of passing arguments.

use crate::support::{Answer, Dir};

/// `a`, `b` and `d/c` pass; `f` fails.
fn suite() -> Dir {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true").write("b.test", "RUN: true").write("d/c.test", "RUN: true");
    dir.write("f.test", "RUN: false");
    dir
}

fn ran(answer: &Answer) -> Vec<String> {
    answer.verdicts().into_keys().collect()
}

#[test]
fn filters_ignore_case_and_count_the_rest_as_excluded() {
    let dir = suite();
    let answer = dir.rlit(&["--filter", "[ABC]\\.TEST$", "--filter-out=(?<=d/)c", "."]);
    assert_eq!(ran(answer.exits(0).says("2 of 4 tests").says("Excluded: 2")), ["a.test", "b.test"]);
    dir.rlit(&["--filter=zzz", "."]).exits(2).says("filter did not match any tests (of 4 discovered)");
    dir.rlit(&["--filter=zzz", "--allow-empty-runs", "."]).exits(0);
    dir.rlit(&["--filter=(", "."]).exits(2).says("--filter: bad regex");
}

#[test]
fn lit_opts_wins_and_response_files_nest() {
    let dir = suite();
    dir.write("outer", "--filter=a.test\r\n@inner\r\n").write("inner", "--ignore-f\r.\n").write("loop", "@loop");
    assert_eq!(ran(&dir.rlit(&["@outer"])), ["a.test"]);
    let answer = Answer::of(dir.command(&["@outer"]).env("LIT_OPTS", "--filter ':: f'").env("LIT_FILTER", "b"));
    assert_eq!(ran(answer.exits(0).says("--ignore-fail")), ["f.test"]);
    dir.rlit(&["@loop"]).exits(2).says("nesting limit");
    dir.rlit(&["@absent"]).exits(2).says("cannot read the response file absent");
}

#[test]
fn lists_on_the_command_line_override_directives() {
    let dir = suite();
    dir.write("x.test", "XFAIL: *\nRUN: true").write("u.test", "UNSUPPORTED: true\nRUN: true");
    let answer = dir.rlit(&[
        "--xfail=f.test;s :: a.test;x.test",
        "--xfail-not=x.test",
        "--unsupported=b.test;u.test",
        "--unsupported-not=u.test",
        ".",
    ]);
    answer.gives("f.test", "XFAIL").gives("a.test", "XPASS").gives("x.test", "PASS");
    answer.gives("b.test", "UNSUPPORTED").gives("u.test", "PASS");
    dir.rlit(&["--exclude-xfail", "."]).gives("x.test", "EXCLUDED");
    dir.rlit(&["--no-execute", "."]).gives("f.test", "PASS").gives("x.test", "XPASS");
}

#[test]
fn smart_order_runs_failures_and_then_long_tests_first() {
    let dir = suite();
    dir.write(".lit_test_times.txt", "1.0 b.test\ndamaged\n5.0 d/c.test\n-1e-3 f.test\n9.0 gone.test\n");
    let answer = dir.rlit(&["-j1", "."]);
    answer.says("f.test (1 of").says("c.test (2 of").says("b.test (3 of").says("line 2 of .lit_test_times.txt");
    let times = dir.read(".lit_test_times.txt");
    assert!(times.contains("9.000000e+00 gone.test\n") && times.contains(" a.test\n"), "{times}");
    dir.rlit(&["-j1", "--order=lexical", "--skip-test-time-recording", "."]).says("f.test (4 of");
    assert_eq!(dir.read(".lit_test_times.txt"), times);
}

#[test]
fn failures_can_be_rerun_until_none_is_left() {
    let dir = suite();
    dir.rlit(&["."]).exits(1);
    assert_eq!(ran(dir.rlit(&["--filter-failed", "."]).exits(1)), ["f.test"]);
    dir.write("f.test", "RUN: true");
    assert_eq!(ran(dir.rlit(&["--rerun-failed", "."]).exits(0)), ["f.test"]);
    dir.rlit(&["--rerun-failed", "."]).exits(0).says("none of the selected tests failed");
    dir.rlit(&["--filter-failed", "."]).exits(2);
}

#[test]
fn lits_shards_deal_the_sorted_tests() {
    let dir = suite();
    let answer = dir.rlit(&["--order=lexical", "--num-shards=2", "--run-shard=2", "--max-tests=1", "."]);
    assert_eq!(ran(answer.says("Selecting shard 2/2 = size 2/4 = tests #(2*k)+2 = [2, 4]")), ["b.test"]);
    dir.rlit(&["--num-shards=9", "--run-shard=9", "."]).exits(0).says("shard does not contain any tests");
    dir.rlit(&["--num-shards=2", "."]).exits(2).says("must be used together");
}

#[test]
fn each_line_can_have_its_own_coverage_file() {
    let dir = Dir::suite("");
    dir.write("d/a.test", "RUN: true\nRUN: printenv LLVM_PROFILE_FILE | FileCheck %s\nCHECK: d_a.test-%p-%m1.profraw");
    dir.rlit(&["-v", "--per-test-coverage", "."]).exits(0);
}

#[test]
fn a_run_that_cannot_start_exits_with_2() {
    let dir = Dir::suite("");
    dir.rlit(&["."]).exits(2).says("did not discover any tests");
    dir.rlit(&["--no-such-flag", "."]).exits(2);
    dir.rlit(&["--tool", "sed"]).exits(2).says("takes FileCheck, not, count or split-file");
}

/// The warnings about flags that do nothing.
fn idle(answer: &Answer) -> Vec<&str> {
    let warnings = answer.stderr.lines().filter_map(|line| line.strip_prefix("rlit: warning: "));
    warnings.filter(|warning| warning.contains("has no effect")).collect()
}

#[test]
fn a_flag_that_the_mode_does_not_use_is_named_and_changes_nothing() {
    let dir = suite();
    dir.rlit(&["-o", "r.json", "."]).exits(1);
    let cases = [
        ("--show-tests .", "--filter=a", "--filter has no effect with --show-tests"),
        ("--lint .", "-j2", "--threads (-j) has no effect with --lint"),
        ("--explain .", "--html=x.html", "--html has no effect with --explain"),
        ("--merge r.json", "--retries=0", "--retries has no effect with --merge"),
        ("--compare r.json r.json", "--timeout=1", "--timeout has no effect with --compare of results files"),
        ("--generate man", "-v", "--verbose (-v) has no effect with --generate"),
    ];
    for (line, flag, warning) in cases {
        let line = Vec::from_iter(line.split(' '));
        let (without, with) = (dir.rlit(&line), dir.rlit(&[&[flag], &line[..]].concat()));
        assert_eq!((idle(&without), idle(&with)), (vec![], vec![warning]));
        assert_eq!((with.status, with.stdout), (without.status, without.stdout), "{flag}");
    }
    assert_eq!(idle(&dir.rlit(&["--replay=r.json", "--cache=c"])), ["--cache has no effect with --replay"]);
    assert_eq!(idle(dir.rlit(&["--init", "--backend=host", "new"]).exits(0)), ["--backend has no effect with --init"]);
}

#[test]
fn variables_and_flags_that_are_used_or_passed_on_get_no_warning() {
    let dir = suite();
    let listed = Answer::of(dir.command(&["--show-tests", "-Dx=1", "."]).env("LIT_FILTER", "a").env("RLIT_CACHE", "c"));
    assert_eq!(listed.exits(0).stderr, "");
    assert_eq!(dir.rlit(&["--show-tests", "-q", "-j2", "."]).exits(0).stderr, "");

    let flags = ["-v", "-j2", "--retries=1", "--no-progress-bar", "--filter-out=f.test", "--min-run=1", "."];
    let matrix = dir.rlit(&[&["--emit-matrix=github", "--shards=2"], &flags[..]].concat());
    assert_eq!(matrix.exits(0).stderr, "");
    let matrix: serde_json::Value = serde_json::from_str(&matrix.stdout).unwrap();
    for (job, results) in ["0.json", "1.json"].into_iter().enumerate() {
        let args = shlex::split(matrix["include"][job]["args"].as_str().unwrap()).unwrap();
        Answer::of(dir.command(&["-o", results]).args(args)).exits(0).never_says("warning");
    }
    let merge = ["--merge", "0.json", "1.json", "-v", "--min-run=3", "-o", "r.json", "--html", "r.html"];
    dir.rlit(&merge).exits(0).never_says("warning");
}
