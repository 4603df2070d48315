//! The properties that decide one entry's verdict. `generated` compares their mixtures with ctest itself.

use super::{configure_with, entry, recent_ctest, tree};
use crate::support::{Answer, Dir};

#[needs("ctest")]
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
        ("long match", "echo go; seq 2000; echo on; sleep 90", "TIMEOUT_AFTER_MATCH \"0.1;go.*on\"", "TIMEOUT"),
        ("lacks a file", "exit 1", "REQUIRED_FILES absent WILL_FAIL ON", "UNRESOLVED"),
    ];
    let text = entries.map(|(name, script, properties, _)| entry(name, script, properties));
    let dir = tree(&(text.concat() + "add_test(unbuilt ./program)"));
    let answer = dir.rlit(&["-v", "."]);
    for (name, _, _, code) in entries {
        answer.gives(name, code);
    }
    answer.exits(1).gives("unbuilt", "UNRESOLVED").says("cannot find its program ./program");
    answer.says("FAIL: ctest :: fails").says("Exit Code: 3").says("--\nwhy\n--").says("killed by SIGKILL");
    answer.says("matches the FAIL_REGULAR_EXPRESSION oops").says("Reached timeout of 0.1 seconds after a match");
}

#[needs("ctest")]
#[test]
fn a_time_limit_comes_from_the_entry_then_the_flag_then_the_tree() {
    let text = entry("plain", "sleep 90", "")
        + &entry("own", "sleep 600", "TIMEOUT 0.2")
        + &entry("none", "sleep 1.2", "TIMEOUT 0");
    let dir = tree(&text);
    dir.write("DartConfiguration.tcl", "TimeOut: 0.1\n");
    dir.rlit(&["-v", "-j3", "."]).gives("none", "PASS").says("timeout of 0.1 seconds").says("timeout of 0.2 seconds");
    let answer = dir.rlit(&["-v", "-j3", "--timeout=1", "."]);
    answer.gives("none", "PASS").says("timeout of 1 seconds").says("timeout of 0.2 seconds");
}

#[needs("ctest")]
#[test]
fn an_entry_gets_the_whole_environment_and_what_the_tree_sets() {
    let script =
        r#"[ "$MINE,$TMPDIR,$OF_TREE,${GONE-gone},${CTEST_RESOURCE_GROUP_COUNT-none}" = "1,$PWD,a b,gone,none" ]"#;
    let dir = tree(&entry("env", script, ""));
    dir.write("CTestCustom.cmake", "set(ENV{OF_TREE} \"a b\")\nunset(ENV{GONE})");
    let variables = [("MINE", "1"), ("GONE", "1"), ("CTEST_RESOURCE_GROUP_COUNT", "1")];
    Answer::of(dir.command(&["-v", "."]).envs(variables).env("TMPDIR", dir.root())).exits(0).gives("env", "PASS");
}

#[needs("ctest")]
#[test]
fn a_script_needs_no_first_line_and_a_program_may_be_made_by_a_fixture() {
    let made = "add_test(made ./made)\nset_tests_properties(made PROPERTIES FIXTURES_REQUIRED built)";
    let dir = tree(&(entry("make", "cp script made", "FIXTURES_SETUP built") + made));
    dir.script("script", "exit 0\n");
    dir.rlit(&["-v", "."]).exits(0).gives("made", "PASS");
}

#[needs("ctest")]
#[test]
fn what_has_no_effect_gets_a_warning() {
    let text = entry("a", "true", "PROCESSOR_AFFINITY ON ATTACHED_FILES x OWN 1")
        + &entry("b", "true", "FAIL_REGULAR_EXPRESSION [[(]]");
    let dir = tree(&text);
    let answer = dir.rlit(&["."]);
    answer.exits(0).says("warning: PROCESSOR_AFFINITY has no effect").says("warning: ATTACHED_FILES has no effect");
    answer.says("the expression '(' of the test b matches nothing").never_says("OWN");
}

#[needs("ctest-4")]
#[test]
fn a_timeout_sends_its_signal_before_it_kills() {
    let ctest = recent_ctest();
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

#[needs("ctest")]
#[test]
#[cfg(target_os = "linux")]
fn latin_1_keeps_its_bytes_in_names_arguments_and_properties() {
    use std::os::unix::ffi::OsStrExt;
    let is_micro = |word: &str| format!(r#"[ "{word}" = "$(printf '\265b')" ]"#);
    let entries = [
        ("fails µ", r"printf 'a\265b'".to_owned(), "FAIL_REGULAR_EXPRESSION aµb", "FAIL"),
        ("in a range", r"printf '\300'".to_owned(), "FAIL_REGULAR_EXPRESSION [=[[µ-é]]=]", "FAIL"),
        ("not UTF-8", r"printf '\303\251x'".to_owned(), "PASS_REGULAR_EXPRESSION éx", "FAIL"),
        ("argument", is_micro("µb"), "", "PASS"),
        ("variable", is_micro("$A$B"), "ENVIRONMENT A=µ ENVIRONMENT_MODIFICATION B=set:b", "PASS"),
        ("folder", "test -f here".to_owned(), "WORKING_DIRECTORY µb REQUIRED_FILES ../µb/here LABELS µ", "PASS"),
        ("prepared", r#"test -f "$(printf 'a \265')""#.to_owned(), "", "PASS"),
        ("setup", "false".to_owned(), "FIXTURES_SETUP µ", "FAIL"),
        ("user", "true".to_owned(), "FIXTURES_REQUIRED µ", "UNRESOLVED"),
    ];
    let text: String = entries.iter().map(|(name, script, properties, _)| entry(name, script, properties)).collect();
    let dir = tree("");
    dir.write("CTestTestfile.cmake", Vec::from_iter((text + "subdirs(µb)").chars().map(|c| c as u8)));
    dir.write("CTestCustom.cmake", b"set(CTEST_CUSTOM_PRE_TEST [[touch \"a \xb5\"]])");
    dir.write("new/here", "").write("new/CTestTestfile.cmake", entry("below", "test -f here", ""));
    std::fs::rename(dir.path("new"), dir.root().join(std::ffi::OsStr::from_bytes(b"\xb5b"))).unwrap();
    let answer = dir.rlit(&["-v", "."]);
    for (name, _, _, code) in entries {
        answer.gives(name, code);
    }
    answer.gives("below", "PASS").says("FAIL_REGULAR_EXPRESSION aµb");
    dir.rlit(&["--label", "µ", "."]).exits(0).gives("folder", "PASS");
}

#[needs("ctest")]
#[test]
fn a_number_out_of_every_range_stops_nothing() {
    let properties =
        ["COST", "TIMEOUT"].map(|name| ["1e99", "-1e99", "nan", "inf", "1e18"].map(|it| format!("{name} {it}")));
    let others = ["TIMEOUT_AFTER_MATCH \"inf;x\"", "TIMEOUT_AFTER_MATCH \"nan;x\"", "RESOURCE_GROUPS disks:4294967295"];
    let all = properties.iter().flatten().map(String::as_str).chain(others);
    let text: String = all.map(|properties| entry(properties, r#"echo x '"value" : 1e+9999'"#, properties)).collect();
    let dir = tree(&text);
    dir.rlit(&["-a", "-j2", "."]).exits(0).says("Passed: 13").never_says("1e300");
}

#[needs("ctest", "ctest-4")]
#[test]
fn what_differs_between_versions_follows_the_trees_own_ctest() {
    let (old, recent) = (crate::support::need("ctest"), recent_ctest());
    let spec = |version: &str, slots: &str| {
        format!(
            r#"{{"version": {{"major": {version}, "minor": 0}}, "local": [{{"disks": [{{"id": "a", "slots": {slots}}}]}}]}}"#
        )
    };
    let specs = [
        spec("1.0", "2.0"),
        spec("1", "2.5"),
        spec("1", "2,"),
        spec("1", "2 // two\n"),
        spec("1", "2, \"note\": \"a\nb\""),
        spec("1", "2") + " more",
    ];
    for ctest in [old, recent] {
        let dir = Dir::new();
        configure_with(&dir, &ctest);
        let agree = |args: &[&str]| {
            let (theirs, ours) = (Answer::of(dir.program(&ctest).args(args)), dir.rlit(args));
            assert_eq!(ours.status == Some(0), theirs.status == Some(0), "{}\n{}", ours.text(), theirs.text());
        };
        let properties = "ENVIRONMENT A=a ENVIRONMENT_MODIFICATION [[A=unset:;A=string_append:b]]";
        dir.write("CTestTestfile.cmake", entry("a", "[ $A = b ]", properties));
        agree(&["-R", "a"]);
        dir.write("CTestTestfile.cmake", entry("a", "true", "RESOURCE_GROUPS disks:2"));
        for spec in &specs {
            dir.write("spec.json", spec);
            agree(&["--resource-spec-file", "spec.json"]);
        }
    }
}
