//! rlit's own settings under a Python config, with lit's `ShTest` and with a format of the suite's own.

use super::{PASS, STAGED, all_pass, as_lit_does, rlit_with, suite_with_formats};
use crate::support::need_lit;

#[needs("lit15", "lit18", "lit22", "lit23")]
#[test]
fn a_formats_scripts_give_lits_verdicts_in_both_shells() {
    for major in [15, 18, 22, 23] {
        let python = need_lit(major);
        let dir = suite_with_formats(STAGED);
        let flaky = "ALLOW_RETRIES: 1\nRUN: %{run} sh -c 'rm %t || { touch %t; exit 1; }'\n";
        dir.write("pass.test", "RUN: export A=1\nRUN: %{run} printenv SELECTOR | grep gpu\n")
            .write("fail.test", "RUN: %{run} false\nRUN: %{run} true\n")
            .write("pipe.test", "RUN: %{run} false | cat\n")
            .write("xfail.test", "XFAIL: *\nRUN: %{run} false\n")
            .write("missing.test", "RUN: %{run} no-such-program\n")
            .write("malformed.test", "RUN: %{run} echo 'a\n")
            .write("status.test", "RUN: sh -c 'exit 77'\nRUN: %{run} true\n")
            .write("flaky.test", flaky);
        for stage in ["-Dtest-mode=full", "-Dtest-mode=run-only"] {
            as_lit_does(&dir, &python, &[stage, "."]).gives("pass.test", "PASS").gives("flaky.test", "FLAKYPASS");
        }
    }
}

#[needs("lit23")]
#[test]
fn a_formats_scripts_have_the_built_in_tools_and_can_skip() {
    let python = need_lit(23);
    let dir = suite_with_formats(&format!(
        "{STAGED}config.skip_patterns = ['^not today']\nconfig.environment['PATH'] = '/bin'"
    ));
    let fails_then_skips = "ALLOW_RETRIES: 1\nRUN: %{run} sh -c 'rm %t && exit 77; touch %t; exit 1'\n";
    dir.write("tools.test", "RUN: %{run} echo a | FileCheck %s\nRUN: %{run} not false\nCHECK: a\n")
        .write("status.test", "RUN: %{run} sh -c 'echo no fp64; exit 77'\nRUN: %{run} false\n")
        .write("pattern.test", "RUN: %{run} sh -c 'echo not today; exit 1'\n")
        .write("retried.test", fails_then_skips);
    for stage in ["-Dtest-mode=full", "-Dtest-mode=run-only"] {
        let answer = rlit_with(&dir, &python, &["-a", stage, "."]);
        answer.gives("tools.test", "PASS").gives("status.test", "SKIPPED").gives("pattern.test", "SKIPPED");
        answer.gives("retried.test", "FAIL").says("no fp64");
    }
}

#[needs("lit23")]
#[test]
fn every_key_of_a_rule_applies() {
    let python = need_lit(23);
    let rules = [
        ("needs", "requires = 'absent'", PASS, "UNSUPPORTED"),
        ("has", "requires = 'present && host-mem>=1MiB'", PASS, "PASS"),
        ("off", "unsupported = 'present'\nreason = 'bug 4711'", PASS, "UNSUPPORTED"),
        ("on", "unsupported = 'absent'", PASS, "PASS"),
        ("known", "xfail = '*'", "RUN: false\n", "XFAIL"),
        ("fixed", "xfail = '!absent'", PASS, "XPASS"),
        ("elsewhere", "xfail = 'absent'", "RUN: false\n", "FAIL"),
        ("slow", "timeout = 1", "RUN: sleep 100\n", "TIMEOUT"),
        ("again", "retries = 1", "RUN: sh -c 'rm %t || { touch %t; exit 1; }'\n", "FLAKYPASS"),
        ("once", "retries = 0", "ALLOW_RETRIES: 1\nRUN: sh -c 'rm %t || { touch %t; exit 1; }'\n", "FAIL"),
        ("variable", "env = { A = 'b' }\nlabels = ['nightly']", "RUN: printenv A | grep b\n", "PASS"),
        ("cores", "requires = 'cpu-count>=100000'", PASS, "UNSUPPORTED"),
    ];
    let ignores_conditions = "
class Own(lit.formats.ShTest):
    def execute(self, test, lit_config, base=staged_format.Staged, copy=__import__('copy').copy):
        test = copy(test)
        test.requires, test.unsupported = [], []
        return base.execute(self, test, lit_config)
config.test_format = Own()";
    for format in ["", STAGED, ignores_conditions] {
        let dir = suite_with_formats(&format!("config.available_features.add('present')\n{format}"));
        let table =
            |(name, keys, ..): &(&str, &str, &str, &str)| format!("[[rule]]\ntests = ['{name}.test']\n{keys}\n");
        dir.write("rules.toml", rules.iter().map(table).collect::<String>());
        rules.iter().for_each(|(name, _, text, _)| _ = dir.write(&format!("{name}.test"), text));
        let answer = rlit_with(&dir, &python, &["-a", "--rules=rules.toml", "."]);
        rules.iter().for_each(|(name, .., code)| _ = answer.gives(&format!("{name}.test"), code));
        answer.says("bug 4711");
        all_pass(&rlit_with(&dir, &python, &["--rules=rules.toml", "--label=nightly", "."]), 1);
    }
}

#[needs("lit23")]
#[test]
fn a_rule_can_name_a_feature_that_only_the_format_knows() {
    let python = need_lit(23);
    let dir = suite_with_formats(STAGED);
    let rules =
        "[[rule]]\ntests = ['a.test']\nrequires = 'aspect-fp64'\n[[rule]]\ntests = ['b.test']\nunsupported = 'gpu'";
    dir.write("a.test", PASS).write("b.test", PASS).write("rules.toml", rules);
    rlit_with(&dir, &python, &["-a", "--rules=rules.toml", "."]).gives("a.test", "PASS").gives("b.test", "UNSUPPORTED");
}

#[needs("lit23")]
#[test]
fn a_rule_that_names_a_case_of_lits_googletest_format_gets_a_warning() {
    let python = need_lit(23);
    let own = "class Own(lit.formats.GoogleTest):\n    def execute(self, *_, Test=lit.Test): return Test.PASS, ''\n";
    for format in ["lit.formats.GoogleTest", "Own"] {
        let dir = suite_with_formats(&format!("{own}config.test_format = {format}('.', 'Tests')"));
        dir.script("MyTests", "#!/bin/sh\nprintf 'Suite.\\n  Case\\n'\n")
            .write("rules.toml", "[[rule]]\ntests = ['Suite.Case']\nxfail = '*'");
        rlit_with(&dir, &python, &["--rules=rules.toml", "."]).says("this rule matches no test: Suite.Case");
    }
}

#[needs("lit23")]
#[test]
fn a_format_that_reads_directives_itself_knows_the_host() {
    let python = need_lit(23);
    let dir = suite_with_formats(STAGED);
    dir.write("fits.test", format!("REQUIRES: host-mem>=1MiB, cpu-count>=1\n{PASS}"))
        .write("memory.test", format!("REQUIRES: host-mem >= 1000 TiB\n{PASS}"))
        .write("cores.test", format!("UNSUPPORTED: cpu-count<100000\n{PASS}"));
    let answer = rlit_with(&dir, &python, &["-a", "."]);
    answer.gives("fits.test", "PASS").gives("memory.test", "UNSUPPORTED").gives("cores.test", "UNSUPPORTED");
}

#[needs("lit23")]
#[test]
fn set_ups_run_once_around_their_tests_also_after_convert() {
    let python = need_lit(23);
    let config = "config.substitutions.append(('%log', os.path.join(os.path.dirname(__file__), 'log')))
config.setup = ['echo up >> %log']
config.teardown = 'echo down >> %log'
config.host_tools = ['mycc']
config.out_of_memory_patterns = ['pool is dry']\n";
    for format in [STAGED, ""] {
        let dir = suite_with_formats(&format!("{config}{format}"));
        dir.write("a.test", "RUN: grep up %log\n")
            .write("sub/b.test", "RUN: grep inner made-here\n")
            .write("sub/word", "inner\n")
            .write("sub/lit.local.cfg", "config.setup += ['cat %S/word >> %log', 'cp %S/word made-here']")
            .write("other/c.test", PASS)
            .write("other/lit.local.cfg", "config.available_features.add('x')");
        all_pass(&rlit_with(&dir, &python, &["-v", "."]), 3);
        assert_eq!(dir.read("log"), "up\ninner\ndown\n");
        all_pass(&rlit_with(dir.write("log", ""), &python, &["-v", "other"]), 1);
        assert_eq!(dir.read("log"), "up\ndown\n");
        if format.is_empty() {
            let toml = rlit_with(&dir, &python, &["--convert", "."]).stdout;
            assert!(
                toml.contains("host-tools = [\"mycc\"]") && toml.contains("patterns = [\"pool is dry\"]"),
                "{toml}"
            );
            dir.write("lit.cfg.toml", toml).write("log", "").write("sub/made-here", "");
            all_pass(&dir.rlit(&["-v", "."]), 3);
            assert_eq!(dir.read("log"), "up\ninner\ndown\n");
        }
    }
    let dir = suite_with_formats("config.setup = ['false']");
    rlit_with(dir.write("a.test", PASS), &python, &["-v", "."])
        .gives("a.test", "UNRESOLVED")
        .says("lit.cfg.py:8 failed");
    let dir = suite_with_formats("config.host_tools = [3]");
    rlit_with(&dir, &python, &["."]).exits(2).says("config.host_tools must be a list of strings");
}
