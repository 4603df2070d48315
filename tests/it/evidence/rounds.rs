//! The rounds of `--stress`, side by side.

use super::*;

/// Runs `script` as `a.test`, with `%t` in `$T`. Gives the answer, and how many series had a folder of their own.
fn stress(format: Format, script: &str, args: &[&str]) -> (Suite, Answer, usize) {
    let suite = Suite::new(format, &[("a", &format!("T=$1; {script}"))]);
    suite.dir.write("a.test", "RUN: rm -rf %t.d && mkdir %t.d\nRUN: %S/a.sh %t | count 0\n");
    let answer = suite.rlit(&[&["--stress=8", "-j3"], args].concat());
    let folders = (1..9).filter(|number| suite.dir.path(&format!("Output/series-{number}")).exists()).count();
    (suite, answer, folders)
}

#[test]
fn a_test_that_keeps_to_its_own_files_has_several_rounds_under_way() {
    let meet = "case $T in */series-*) : > $T.here
        until [ -e ${T%/*}/../series-1/a.test.tmp.here -a -e ${T%/*}/../series-2/a.test.tmp.here ]; do sleep 0.02; done
        esac; echo own > $T.d/file; rm $(mktemp)";
    for format in [Lines, Bash] {
        let (_, answer, folders) = stress(format, meet, &["--timeout=100"]);
        answer.exits(0).gives("a.test", "PASS").says("0 of 8 runs failed");
        assert_eq!(folders, 2);
    }
}

#[test]
fn a_test_that_shares_something_or_builds_on_its_last_round_takes_turns() {
    for script in ["echo > $ROOT/shared", ": > $TMPDIR/fixed; rm $TMPDIR/fixed", "echo >> $T", "cat $T 2>&-; : > $T"] {
        let (_, answer, folders) = stress(Lines, script, &[]);
        answer.exits(0).says("0 of 8 runs failed");
        assert_eq!(folders, 0, "{script}");
    }
}

#[test]
fn a_failure_in_any_series_is_the_verdict_and_can_end_the_others() {
    let (suite, answer, _) = stress(Lines, "case $T in */series-2/*) echo lost > $T; false; esac", &[]);
    answer.exits(1).gives("a.test", "FAIL").says("2 of 8 runs failed").says("Files of failed attempts");
    suite.rlit(&["--rerun-failed"]).exits(0).gives("a.test", "PASS");

    let script = "case $T in */series-2/*) exit 1;; */series-1/*) sleep 1000; esac";
    stress(Lines, script, &["--max-failures=1"]).1.exits(1).gives("a.test", "FAIL").says("1 of ");

    let (suite, answer, _) = stress(Lines, "false", &["--max-failures=1"]);
    answer.exits(1).says("1 of 1 runs failed");
    suite.dir.write("b.test", "RUN: true\n");
    suite.rlit(&["--stress=8", "-j3", "--max-failures=1"]).exits(1);
    assert_eq!(suite.codes(), "FAIL SKIPPED");
}
