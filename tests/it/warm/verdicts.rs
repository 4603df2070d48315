//! Which tests are warm, and what becomes of a failure.

use super::{SHELLS, run, starts, suite, test, was_any_warm};

#[needs("cc", "ptrace")]
#[test]
fn a_failure_is_checked_without_warmth_and_then_with_it() {
    for shell in SHELLS {
        let dir = suite(shell, &[]);
        test(&dir, "real", &["%tool fail"]);
        test(&dir, "rare", &["%tool fail-once %t"]);
        test(&dir, "only", &["%tool fail-warm"]);
        let answer = run(&dir, &[]);
        answer.gives("real.test", "FAIL").gives("rare.test", "FAIL").gives("only.test", "PASS");
        answer.says("it is flaky: it failed with warm tools").says("it fails only with warm tools");
        let line = answer.stdout.lines().find(|line| line.starts_with("FAIL: s :: real.test")).unwrap();
        assert!(!line.contains("attempts"), "{line}");
        assert_eq!(starts(&dir, "fail"), ["warm", "anew"]);
        assert_eq!(starts(&dir, "fail-once"), ["warm", "anew", "warm"]);

        run(&dir, &[]).gives("only.test", "PASS").never_says("warm tools");
        assert_eq!([starts(&dir, "fail"), starts(&dir, "fail-warm")], [["anew"]; 2]);
        assert_eq!(starts(&dir, "")[0], "warm", "the history knows the tool");
    }
}

#[needs("cc", "ptrace")]
#[test]
fn the_check_of_a_failure_is_no_extra_retry() {
    let dir = suite("retries = 1", &[]);
    test(&dir, "m", &["%tool fail-once %t.1", "%tool fail-once %t.2"]);
    test(&dir, "n", &["%tool fail-once %t"]);
    run(&dir, &[]).gives("m.test", "FAIL").gives("n.test", "FLAKYPASS");
    assert_eq!(starts(&dir, "fail-once")[0], "warm");
}

#[needs("cc", "ptrace")]
#[test]
fn warmth_can_be_turned_off_and_explain_says_so() {
    let dir = suite("[[rule]]\ntests = \"m.test\"\nwarm = false", &[]);
    test(&dir, "m", &["%tool print"]);
    test(&dir, "off/o", &["%tool version"]);
    dir.write("off/lit.local.cfg.toml", "warm = false\n");
    test(&dir, "x", &["%tool fail\nXFAIL: *"]);
    run(&dir, &[]).exits(0);
    assert!(was_any_warm(&dir));
    assert_eq!(["print", "version", "fail"].map(|task| starts(&dir, task)), [["anew"]; 3]);
    let explained = dir.rlit(&["--explain", "."]);
    explained
        .says("/tool: yes, once")
        .says("warm: no, because it has warm = false")
        .says("because it is expected to fail");
    dir.rlit(&["--explain", "--no-warm", "."]).says("warm: no, because of --no-warm").never_says("yes");
    for flags in [&["--stress", "2"][..], &["--run-under", "env"], &["--filter", "a[0-3]"]] {
        run(&dir, flags).exits(0);
        assert!(!was_any_warm(&dir), "{flags:?}");
    }
}
