//! lit's flags: with each, rlit prints what lit prints and exits as lit does.

use super::{PYTHON_CONFIG, lit, rlit};
use crate::support::{Answer, Dir, need_lit};
use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;

const TIMES: &str = "3.0e+00 sub/pass.test\n-1.0e+00 fail.test\n2.0e+00 xfail.test\n";

fn suite() -> Dir {
    let dir = Dir::new();
    let config = "config.available_features.update(lit_config.params.get('with', 'one').split())";
    let flaky = "ALLOW_RETRIES: 1\nRUN: sh -c 'rm %t 2>/dev/null || { touch %t; false; }'\n";
    dir.write("lit.cfg.py", format!("{PYTHON_CONFIG}{config}"))
        .write("other.cfg.py", format!("{PYTHON_CONFIG}config.name = 'o'"))
        .write("arguments", "--filter\npass\n")
        .script("bin/helper", "#!/bin/sh\n")
        .write("fail.test", "RUN: echo said\nRUN: false\n")
        .write("flaky.test", flaky)
        .write("gated.test", "REQUIRES: two\nRUN: true\n")
        .write("helped.test", "RUN: sh -c 'helper 2>/dev/null'\n")
        .write("no-run.test", "\n")
        .write("sub/pass.test", "RUN: echo fine\n")
        .write("xfail.test", "XFAIL: one\nRUN: false\n")
        .write("xpass.test", "XFAIL: *\nRUN: true\n");
    dir
}

/// lit's output, less its times. rlit's must hold these lines in this order.
fn lines(answer: &Answer) -> Vec<String> {
    let time = Regex::new(r"\d+\.\d+s").unwrap();
    let text = time.replace_all(&answer.stdout, "TIME");
    text.lines().map(str::to_owned).collect()
}

/// Result lines and the lines of the summary's lists and counts. rlit may add none of these.
fn verdict_lines(lines: &[String]) -> Vec<&String> {
    let verdict = Regex::new(r"^[A-Z]+: |^  \w :: \S+$|^  [A-Z][\w ]+: +\d+ \(").unwrap();
    lines.iter().filter(|line| verdict.is_match(line)).collect()
}

fn mismatch(dir: &Dir, python: &Path, flags: &str) -> Option<String> {
    let mut args = vec![".", "-j1"];
    args.extend(flags.split_whitespace());
    let [theirs, ours] = [lit, rlit].map(|driver| {
        dir.write(".lit_test_times.txt", TIMES);
        let _ = std::fs::remove_dir_all(dir.path("Output"));
        driver(dir, python, &args)
    });
    let (their_lines, our_lines) = (lines(&theirs), lines(&ours));
    let mut rest = our_lines.iter();
    let lacking = their_lines.iter().find(|line| !rest.any(|our| our == *line));
    let same =
        lacking.is_none() && theirs.status == ours.status && verdict_lines(&their_lines) == verdict_lines(&our_lines);
    (!same).then(|| {
        format!(
            "===== {flags}: lacks {lacking:?}\n--- lit {:?}\n{}--- rlit {:?}\n{}",
            theirs.status,
            theirs.text(),
            ours.status,
            ours.text()
        )
    })
}

fn agree(flag_sets: &[&str]) {
    let python = need_lit(23);
    let dir = suite();
    let mismatches = flag_sets.iter().filter_map(|flags| mismatch(&dir, &python, flags));
    let report: String = mismatches.collect();
    assert!(report.is_empty(), "{report}");
}

#[needs("lit23")]
#[test]
fn output_flags() {
    agree(&[
        "",
        "-v",
        "-a",
        "-q",
        "-sv --no-progress-bar",
        "-r --show-pass",
        "--test-output=failed-or-flaky",
        "-a --print-result-after=failed",
        "--print-result-after=off --terse-summary",
        "--show-unsupported --show-xfail --show-flakypass --show-excluded --filter-out=sub",
        "--show-tests --show-suites",
        "--show-used-features",
    ]);
}

#[needs("lit23")]
#[test]
fn selection_flags() {
    agree(&[
        "--order=lexical --max-tests=3",
        "--filter=PASS --filter-out=^s.::.x",
        "--filter=nothing",
        "--filter=nothing --allow-empty-runs",
        "--filter-failed",
        // In its default order lit deals by the history, and so can lose tests. rlit always deals by name.
        "--num-shards=3 --run-shard=2 --order=lexical",
        "--num-shards=20 --run-shard=20",
        "--num-shards=2",
        "--xfail=fail.test;sub/pass.test --xfail-not=xpass.test;fail.test",
        "--exclude-xfail --xfail-not=xfail.test",
        "--unsupported=fail.test;xfail.test --unsupported-not=xfail.test;gated.test",
        "@arguments",
    ]);
}

#[needs("lit23")]
#[test]
fn execution_flags() {
    agree(&[
        "-Dwith=two --path=bin",
        "--config-prefix=other",
        "--no-execute",
        "--max-failures=1 --show-skipped --print-result-after=off",
        "--max-retries-per-test=2",
        "--ignore-fail --skip-test-time-rec",
        "--timeout=600 -v",
        "-j0",
    ]);
}

#[needs("lit23")]
#[test]
fn every_flag_of_lit_is_one_of_ours() {
    let python = need_lit(23);
    let dir = Dir::new();
    let flag = Regex::new(r"(?m)(?:^  |, )(--[a-z-]+[a-z])").unwrap();
    let help = lit(&dir, &python, &["--help"]).stdout;
    let flags: BTreeSet<&str> = flag.captures_iter(&help).map(|found| found.extract::<1>().1[0]).collect();
    assert!(flags.len() > 60, "{flags:?}");
    for flag in flags {
        dir.rlit(&[flag, "--version"]).never_says("unexpected argument");
    }
    dir.rlit(&["--no-such-flag", "--version"]).says("unexpected argument");
}
