//! The properties that decide one entry's verdict. `generated` compares their mixtures with ctest itself.

use super::{configure_with, entry, recent_ctest, tree};
use crate::support::{Answer, Dir};

#[test]
fn each_ending_has_its_verdict_and_its_reason() {
    let entries = [
        ("passes", "exit 0", "", "PASS"),
        ("fails", "echo why; exit 3", "", "FAIL"),
        ("inverted", "exit 1", "WILL_FAIL ON", "PASS"),
        ("not inverted", "exit 0", "WILL_FAIL ON", "FAIL"),
        ("crash is not inverted", "kill -KILL $$", "WILL_FAIL ON", "FAIL"),
        ("crash after a skip", "echo skip; kill -KILL $$", "SKIP_REGULAR_EXPRESSION skip", "FAIL"),
        ("status ignored", "echo ok >&2; exit 1", "PASS_REGULAR_EXPRESSION [[no;ok]]", "PASS"),
        ("no digit class", "echo 12", r"PASS_REGULAR_EXPRESSION [[\d]]", "FAIL"),
        ("bad word", "echo ok oops", "PASS_REGULAR_EXPRESSION ok FAIL_REGULAR_EXPRESSION oops", "FAIL"),
        ("far from both ends", "seq 200000", "FAIL_REGULAR_EXPRESSION [[.100000.]]", "FAIL"),
        ("skip code", "exit 9", "SKIP_RETURN_CODE 9", "SKIPPED"),
        ("77 is no skip", "exit 77", "", "FAIL"),
        ("disabled", "exit 1", "DISABLED ON", "UNSUPPORTED"),
        ("disabled with no folder", "true", "DISABLED ON WORKING_DIRECTORY gone", "UNRESOLVED"),
        ("hangs", "sleep 90", "TIMEOUT 0.1 WILL_FAIL ON", "TIMEOUT"),
        ("hangs later", "echo go; sleep 90", "TIMEOUT_AFTER_MATCH \"0.1;go\"", "TIMEOUT"),
        ("lacks a file", "exit 1", "REQUIRED_FILES absent WILL_FAIL ON", "UNRESOLVED"),
    ];
    let text = entries.map(|(name, script, properties, _)| entry(name, script, properties));
    let Some(dir) = tree(&(text.concat() + "add_test(unbuilt ./program)")) else { return };
    let answer = dir.rlit(&["-v", "."]);
    for (name, _, _, code) in entries {
        answer.gives(name, code);
    }
    answer.exits(1).gives("unbuilt", "UNRESOLVED").says("cannot find its program ./program");
    answer.says("FAIL: ctest :: fails").says("Exit Code: 3").says("--\nwhy\n--").says("killed by SIGKILL");
    answer.says("matches the FAIL_REGULAR_EXPRESSION oops").says("Reached timeout of 0.1 seconds after a match");
}

#[test]
fn a_time_limit_comes_from_the_entry_then_the_flag_then_the_tree() {
    let text = entry("plain", "sleep 90", "")
        + &entry("own", "sleep 600", "TIMEOUT 0.2")
        + &entry("none", "sleep 1.2", "TIMEOUT 0");
    let Some(dir) = tree(&text) else { return };
    dir.write("DartConfiguration.tcl", "TimeOut: 0.1\n");
    dir.rlit(&["-v", "-j3", "."]).gives("none", "PASS").says("timeout of 0.1 seconds").says("timeout of 0.2 seconds");
    let answer = dir.rlit(&["-v", "-j3", "--timeout=1", "."]);
    answer.gives("none", "PASS").says("timeout of 1 seconds").says("timeout of 0.2 seconds");
}

#[test]
fn an_entry_gets_the_whole_environment_and_what_the_tree_sets() {
    let script =
        r#"[ "$MINE,$TMPDIR,$OF_TREE,${GONE-gone},${CTEST_RESOURCE_GROUP_COUNT-none}" = "1,$PWD,a b,gone,none" ]"#;
    let Some(dir) = tree(&entry("env", script, "")) else { return };
    dir.write("CTestCustom.cmake", "set(ENV{OF_TREE} \"a b\")\nunset(ENV{GONE})");
    let variables = [("MINE", "1"), ("GONE", "1"), ("CTEST_RESOURCE_GROUP_COUNT", "1")];
    Answer::of(dir.command(&["-v", "."]).envs(variables).env("TMPDIR", dir.root())).exits(0).gives("env", "PASS");
}

#[test]
fn a_script_needs_no_first_line_and_a_program_may_be_made_by_a_fixture() {
    let made = "add_test(made ./made)\nset_tests_properties(made PROPERTIES FIXTURES_REQUIRED built)";
    let Some(dir) = tree(&(entry("make", "cp script made", "FIXTURES_SETUP built") + made)) else { return };
    dir.script("script", "exit 0\n");
    dir.rlit(&["-v", "."]).exits(0).gives("made", "PASS");
}

#[test]
fn what_has_no_effect_gets_a_warning() {
    let text = entry("a", "true", "PROCESSOR_AFFINITY ON ATTACHED_FILES x OWN 1")
        + &entry("b", "true", "FAIL_REGULAR_EXPRESSION [[(]]");
    let Some(dir) = tree(&text) else { return };
    let answer = dir.rlit(&["."]);
    answer.exits(0).says("warning: PROCESSOR_AFFINITY has no effect").says("warning: ATTACHED_FILES has no effect");
    answer.says("the expression '(' of the test b matches nothing").never_says("OWN");
}

#[test]
fn a_timeout_sends_its_signal_before_it_kills() {
    let Some(ctest) = recent_ctest() else { return };
    let script = "trap 'echo tidied; exit 0' USR1; echo ready; while :; do sleep 0.05; done";
    let signal = "TIMEOUT_AFTER_MATCH \"0.1;ready\" TIMEOUT_SIGNAL_NAME";
    let text = [
        entry("tidy", script, &format!("{signal} SIGUSR1 TIMEOUT_SIGNAL_GRACE_PERIOD 60")),
        entry(
            "deaf",
            "trap '' TERM; echo ready; sleep 90",
            &format!("{signal} SIGTERM TIMEOUT_SIGNAL_GRACE_PERIOD 0.1"),
        ),
        entry("unknown", "true", "TIMEOUT_SIGNAL_NAME SIGFOO"),
    ];
    let dir = Dir::new();
    configure_with(dir.write("CTestTestfile.cmake", text.concat()), &ctest);
    let answer = dir.rlit(&["-v", "."]);
    answer.gives("tidy", "TIMEOUT").says("ready\ntidied\n").gives("deaf", "TIMEOUT").gives("unknown", "UNRESOLVED");
}
