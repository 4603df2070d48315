//! `[[rule]]`, `--rules` and labels, on tests with RUN lines.

use crate::scheduling::{hip_suite, on_card};
use crate::support::fake_hip::FakeHip;
use crate::support::{Dir, need_lit};

fn rule(tests: &str, keys: &str) -> String {
    format!("[[rule]]\ntests = [{tests}]\n{keys}\n")
}

#[test]
fn conditions_add_to_the_tests_own_and_except_takes_tests_back_out() {
    let rules = rule("\"deep/*\"", "requires = \"absent\"\nexcept = [\"*/kept.test\"]")
        + &rule("\"off.test\"", "unsupported = true\nreason = \"hangs the runner\"")
        + &rule("\"*bad*\"", "xfail = \"*\"")
        + &rule("\"own.test\"", "requires = \"true\"");
    let dir = Dir::suite(&rules);
    for name in ["deep/er/a.test", "deep/kept.test", "off.test"] {
        dir.write(name, "RUN: true\n");
    }
    dir.write("a.bad.test", "RUN: false\n").write("own.test", "REQUIRES: absent\nRUN: true\n");
    dir.rlit(&["-o", "out.json", "."])
        .exits(0)
        .gives("deep/er/a.test", "UNSUPPORTED")
        .gives("deep/kept.test", "PASS")
        .gives("off.test", "UNSUPPORTED")
        .gives("a.bad.test", "XFAIL")
        .gives("own.test", "UNSUPPORTED")
        .says("hangs the runner");
}

#[test]
fn the_last_rule_sets_the_timeout_the_retries_and_the_variables() {
    let rules = rule("\"*\"", "timeout = 300\nretries = 0\nenv = { A = \"early\", B = 1 }")
        + &rule("\"slow.test\"", "timeout = 1")
        + &rule("\"flaky.test\"", "retries = 1")
        + &rule("\"env.test\"", "env = { A = \"late\" }");
    let dir = Dir::suite(&rules);
    dir.write("slow.test", "RUN: sleep 200\n");
    dir.write("flaky.test", "RUN: sh -c 'test -e %t || { touch %t; exit 1; }'\n");
    dir.write("env.test", "RUN: sh -c 'test \"$A$B\" = late'\n");
    dir.rlit(&["."]).gives("slow.test", "TIMEOUT").gives("flaky.test", "FLAKYPASS").gives("env.test", "PASS");
}

#[test]
fn a_rule_reserves_memory_and_asks_about_the_target() {
    let dir = hip_suite("");
    dir.write("a.test", "RUN: %{run} true\n").write("b.test", "RUN: %{run} false\n");
    let rules = rule("\"a.test\"", "requires = \"gpu-mem>=12G\"") + &rule("\"b.*\"", "xfail = \"arch-gfx11{{.*}}\"");
    dir.write("rules.toml", rules);
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx1100:16G"]);
    hip.rlit(&["--rules=rules.toml", "."])
        .gives(&on_card("a"), "UNSUPPORTED")
        .gives("a.test [hip:gfx1100]", "PASS")
        .gives(&on_card("b"), "FAIL")
        .gives("b.test [hip:gfx1100]", "XFAIL");
    hip.rlit(&["--rules=rules.toml", "--explain", "a.test"]).says("reserves 12 GiB").says("rule: rules.toml:1");
}

#[test]
fn labels_select_and_several_must_all_match() {
    let dir = Dir::suite(&(rule("\"a*\"", "labels = [\"nightly\"]") + &rule("\"*b.test\"", "labels = \"big\"")));
    for name in ["a.test", "ab.test", "b.test", "c.test"] {
        dir.write(name, "RUN: true\n");
    }
    let selected = |args: &[&str]| Vec::from_iter(dir.rlit(&[args, &["."]].concat()).verdicts().into_keys());
    assert_eq!(selected(&["--label=night"]), ["a.test", "ab.test"]);
    assert_eq!(selected(&["--label=night", "--label=big"]), ["ab.test"]);
    assert_eq!(selected(&["--label-out=night|big"]), ["c.test"]);
    dir.rlit(&["--label=none", "."]).exits(2);
}

#[test]
fn a_known_failure_that_passes_and_a_rule_that_matches_nothing_are_reported() {
    let dir = Dir::suite("");
    dir.write("sub/a.test", "RUN: true\n").write("b.test", "RUN: true\n");
    let rules = rule("\"sub/a.test\"", "xfail = true\nreason = \"bug 4711\"") + &rule("\"gone/*\"", "xfail = true");
    dir.write("known.toml", rules);
    dir.rlit(&["--rules=known.toml", "."])
        .exits(1)
        .says("bug 4711")
        .says("known.toml:5: warning: this rule matches no test");
    dir.rlit(&["--rules=known.toml", "--filter=b.test", "."]).exits(0).never_says("known.toml:1");
    dir.rlit(&["--rules=known.toml", "b.test"]).exits(0).never_says("matches no test");
}

#[needs("lit23")]
#[test]
fn a_rules_file_applies_under_a_python_config() {
    let python = need_lit(23);
    let dir = Dir::new();
    let config = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\n\
                  config.test_format = lit.formats.ShTest()\n";
    dir.write("lit.cfg.py", config).write("a.test", "RUN: false\n").write("known.toml", rule("\"a*\"", "xfail = true"));
    dir.rlit(&["--python", python.to_str().unwrap(), "--rules=known.toml", "."]).exits(0).gives("a.test", "XFAIL");
}

#[test]
fn a_bad_rule_is_refused_with_its_place() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    for (text, complaint) in [
        (rule("\"a\"", "xfial = true"), "r.toml:3:1: unknown key 'xfial'; did you mean 'xfail'?"),
        (rule("\"a\"", "requires = \"a &&\""), "r.toml:3:12: 'a &&' is not a feature expression"),
        ("[[rule]]\ntimeout = 1\n".to_owned(), "missing key `tests`"),
        ("timeout = 1\n".to_owned(), "r.toml:1:1: unknown key 'timeout'"),
    ] {
        dir.write("r.toml", text);
        dir.rlit(&["--rules=r.toml", "."]).exits(2).says(complaint);
    }
    dir.write("r.toml", rule("\"a.test\"", ""));
    dir.rlit(&["--rules=r.toml", "."]).exits(0).says("r.toml:1: warning: this rule sets nothing");
}

#[test]
fn a_name_on_the_command_line_that_no_test_has_gets_a_warning() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: false\n");
    let answer = dir.rlit(&["--xfail=a.test;b.test", "."]);
    answer.exits(0).says("--xfail: no test is named 'b.test'").never_says("named 'a.test'");
}

#[test]
fn a_seed_gives_the_same_order_again() {
    let dir = Dir::suite("");
    crate::scheduling::write_many(&dir, 12, "RUN: true\n");
    let order =
        |answer: &crate::support::Answer| answer.stdout.lines().filter(|it| it.starts_with("PASS")).collect::<String>();
    let first = dir.rlit(&["-j1", "--shuffle", "."]);
    let seed = regex::Regex::new(r"--seed (\d+)").unwrap().captures(&first.text()).unwrap()[1].to_owned();
    assert_eq!(order(&dir.rlit(&["-j1", "--seed", &seed, "."])), order(&first));
    assert_ne!(order(&dir.rlit(&["-j1", "--seed=1", "."])), order(&dir.rlit(&["-j1", "--seed=2", "."])));
}
