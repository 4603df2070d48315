//! `tools/differential.py`: that it finds no difference where there is none, and one that is planted.

use super::{PYTHON_CONFIG, column, compare, tool};
use crate::support::{Answer, Dir, RLIT, need, need_lit};

/// Tests, each with its verdict under lit 23.
const CASES: &[(&str, &str, &str)] = &[
    ("pass", "RUN: true", "PASS"),
    ("fail", "RUN: true\nRUN: false\nRUN: true", "FAIL"),
    ("no-run-line", "nothing", "UNRESOLVED"),
    ("xfail", "XFAIL: *\nRUN: false", "XFAIL"),
    ("xpass", "XFAIL: fast\nRUN: true", "XPASS"),
    ("requires", "REQUIRES: fast && !slow\nRUN: true", "PASS"),
    ("lacks", "REQUIRES: fast, slow\nRUN: true", "UNSUPPORTED"),
    ("regex", "UNSUPPORTED: f{{.*}}\nRUN: true", "UNSUPPORTED"),
    ("triple", "UNSUPPORTED: linux\nRUN: true", "PASS"),
    ("bad-gate", "REQUIRES: a b\nRUN: true", "UNRESOLVED"),
    ("continued", "RUN: test a \\\nRUN: = a", "PASS"),
    ("dangling", "RUN: true \\", "UNRESOLVED"),
    ("ended", "RUN: true\nEND.\nRUN: false", "PASS"),
    ("pipefail", "RUN: false | true", "FAIL"),
    ("no-pipefail/last", "RUN: false | true", "PASS"),
    ("sequence", "RUN: false; true", "PASS"),
    ("not-found", "RUN: no-such-program || true", "FAIL"),
    ("syntax", "RUN: true &&", "UNRESOLVED"),
    ("files", "RUN: echo a > %t\nRUN: cat %t | diff - %t", "PASS"),
    ("export", "RUN: export A=1\nRUN: printenv A", "PASS"),
    ("config-env", "RUN: printenv FROM_CONFIG", "PASS"),
    ("chained", "RUN: test %outer = in-in", "PASS"),
    ("whole-word", "RUN: test tool.x-tool = tool.x-TOOL", "PASS"),
    ("define", "DEFINE: %{c} = false\nRUN: %{c}", "FAIL"),
    ("if", "RUN: %if fast %{ true %} %else %{ false %}", "PASS"),
    ("temp-dir", "RUN: test -d %T", "FAIL"),
    ("not", "RUN: not false", "PASS"),
    ("not-signal", "RUN: not sh -c 'kill -9 $$'", "FAIL"),
    ("bare-env", "RUN: env", "PASS"),
    ("flaky", "ALLOW_RETRIES: 1\nRUN: sh -c 'rm %t || { touch %t; false; }'", "FLAKYPASS"),
    ("off/skipped", "RUN: false", "UNSUPPORTED"),
];

fn suite() -> Dir {
    let dir = Dir::new();
    let config = r"
config.available_features.add('fast')
config.target_triple = 'x86_64-pc-linux-gnu'
config.environment['FROM_CONFIG'] = '1'
config.substitutions += [('%outer', '%inner-%inner'), ('%inner', 'in'), (r'(?<=-)tool\b', 'TOOL')]
";
    dir.write("lit.cfg.py", format!("{PYTHON_CONFIG}{config}"))
        .write("no-pipefail/lit.local.cfg", "config.pipefail = False")
        .write("off/lit.local.cfg", "config.unsupported = True");
    for (name, text, _) in CASES {
        dir.write(&format!("{name}.test"), format!("{text}\n"));
    }
    dir
}

#[needs("lit15", "lit18", "lit22", "lit23")]
#[test]
fn our_cases_have_the_same_verdicts_under_each_lit() {
    for major in [15, 18, 22, 23] {
        let python = need_lit(major);
        let dir = suite();
        compare(&dir, &python, &["--keep", "kept", "--", "."])
            .exits(0)
            .says(&format!("0 of {} verdicts differ", CASES.len()));
        let codes = column(&dir, "kept/rlit.json", "code");
        assert_eq!(codes["temp-dir.test"] == "PASS", major < 22);
        for (name, _, code) in CASES.iter().filter(|_| major == 23) {
            assert_eq!(codes[&format!("{name}.test")], *code, "{name}");
        }
    }
}

#[needs("lit23")]
#[test]
fn a_planted_difference_is_caught() {
    let python = need_lit(23);
    let dir = suite();
    let planted = format!("'{RLIT}' --xfail pass.test --filter-out dangling");
    compare(&dir, &python, &["--rlit", &planted, "--", "."])
        .exits(1)
        .says("s :: pass.test: lit PASS, rlit XPASS")
        .says("s :: dangling.test: lit UNRESOLVED, rlit absent")
        .says(&format!("2 of {} verdicts differ", CASES.len()));

    let planted = format!("'{RLIT}' --ignore-fail");
    compare(&dir, &python, &["--rlit", &planted, "--", "fail.test"]).exits(1).says("exit status: lit 1, rlit 0");
}

#[needs("lit23")]
#[test]
fn a_driver_that_gives_no_results_is_no_agreement() {
    let python = need_lit(23);
    let dir = Dir::new();
    dir.write("lit.cfg.py", "raise Exception('broken config')");
    compare(&dir, &python, &["--", "."]).exits(2).says("broken config");
}

#[needs("python3")]
#[test]
fn saved_results_are_compared_without_running() {
    let python = need("python3");
    let dir = Dir::new();
    let write = |file: &str, tests: &[(&str, &str)]| {
        let tests = tests.iter();
        let tests = tests.map(|(name, code)| serde_json::json!({"name": name, "code": code}));
        let results = serde_json::json!({ "tests": tests.collect::<Vec<_>>() });
        dir.write(file, results.to_string());
    };
    write("a.json", &[("twice", "PASS"), ("twice", "FAIL")]);
    write("b.json", &[("twice", "FAIL"), ("skip", "SKIPPED")]);
    write("none.json", &[]);
    dir.write("cut.json", "{\"tests\": [");
    let saved = |lit: &str, rlit: &str| {
        let args = ["--lit-results", lit, "--rlit-results", rlit];
        Answer::of(tool(&dir, &python, "differential.py").args(args))
    };
    saved("a.json", "a.json").exits(0);
    saved("a.json", "b.json").exits(1).says("twice: lit FAIL+PASS, rlit FAIL").says("1 of 1 verdicts differ");
    saved("none.json", "none.json").exits(2);
    saved("a.json", "cut.json").exits(2).says("cut.json");
}
