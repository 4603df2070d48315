//! Under `--by-case`, a batch never shows in a verdict, and a rerun never hides a rare failure.

use crate::ctest::by_case::{one_case, program};
use crate::support::{Answer, Dir};
use std::path::PathBuf;
use std::sync::LazyLock;

/// Case `S.N` notes itself in `ran` and runs `N.sh`, if there is one. `$BEFORE` has the earlier cases of its process.
const SOURCE: &str = r#"
#include <gtest/gtest.h>
#include <unistd.h>
static std::string before;
static void run(std::string name) {
  setenv("BEFORE", before.c_str(), 1);
  before += name;
  if (name == "a") atexit([] { if (!unlink("leak-once")) _exit(23); });
  EXPECT_EQ(system(("echo " + name + " >> ran; test ! -e " + name + ".sh || . ./" + name + ".sh").c_str()), 0);
}
TEST(S, a) { run("a"); }
TEST(S, b) { run("b"); }
TEST(T, c) { run("c"); }
TEST(T, d) { run("d"); }
int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
"#;

const FAILS_ONCE: &str = "test -e failed || { touch failed; false; }";

fn tree(text: &str) -> Dir {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| program("GoogleTest", SOURCE, &["-lgtest", "-pthread"]));
    let program = format!("[[{}]]", PROGRAM.display());
    let dir = Dir::new();
    dir.write("CTestTestfile.cmake", text.replace("@PROGRAM@", &program));
    dir
}

fn entry_for_each_case() -> Dir {
    tree(&["S.a", "S.b", "T.c", "T.d"].map(one_case).concat())
}

/// One entry, with times on record that make `-j2` put its two suites in two batches.
fn divided_entry() -> Dir {
    let dir = tree("add_test(all @PROGRAM@)\n");
    let times = ["S/a", "S/b", "T/c", "T/d"].map(|case| format!("5.0 all/{case}\n"));
    dir.write(".lit_test_times.txt", times.concat());
    dir
}

fn by_case(dir: &Dir, flags: &[&str]) -> Answer {
    dir.write("ran", "");
    dir.rlit(&[flags, &["--by-case", "-v", "."]].concat())
}

fn runs_of(dir: &Dir, case: &str) -> usize {
    dir.read("ran").lines().filter(|line| *line == case).count()
}

#[needs("ctest", "googletest")]
#[test]
fn a_rare_failure_in_a_batch_stands_and_is_counted() {
    let dir = entry_for_each_case();
    dir.write("b.sh", FAILS_ONCE);
    by_case(&dir, &[]).exits(1).gives("S.b", "FAIL").gives("T.c", "PASS").says("it is flaky");
    std::fs::remove_file(dir.path("failed")).unwrap();
    by_case(&dir, &["--stress=3"]).exits(1).gives("S.b", "FAIL").says("1 of 5 runs failed");
}

#[needs("ctest", "googletest")]
#[test]
fn a_rare_failure_at_exit_stands() {
    let dir = entry_for_each_case();
    dir.write("leak-once", "");
    by_case(&dir, &[]).exits(1).says("the entries that shared its process");
}

#[needs("ctest", "googletest")]
#[test]
fn an_entry_that_fails_only_in_a_batch_passes_and_is_kept_out_of_batches() {
    let dir = entry_for_each_case();
    dir.write("c.sh", "test -z \"$BEFORE\"");
    by_case(&dir, &["--fail-on-flaky"]).exits(0).gives("T.c", "PASS").says("fails only in the batches");
    by_case(&dir, &[]).exits(0).never_says("fails only in the batches");
    assert_eq!(dir.read("ran"), "a\nb\nc\nd\n");
}

#[needs("ctest", "googletest")]
#[test]
fn a_failure_that_needs_the_listed_order_is_not_blamed_on_the_batch() {
    let dir = entry_for_each_case();
    dir.write("a.sh", "touch poison").write("b.sh", "test ! -e poison").write("c.sh", "rm -f poison");
    by_case(&dir, &[]).exits(1).gives("S.b", "FAIL");
}

#[needs("ctest", "googletest")]
#[test]
fn an_entry_that_hangs_gets_its_whole_time_limit_once() {
    let dir = entry_for_each_case();
    dir.write("b.sh", "sleep 1.5; echo late >> ran; sleep 300");
    by_case(&dir, &["--timeout=3"]).exits(1).gives("S.b", "TIMEOUT").gives("T.c", "PASS");
    assert!(runs_of(&dir, "late") <= 1);
}

#[needs("ctest", "googletest")]
#[test]
fn a_split_entry_whose_cases_need_one_process_gets_its_verdict_under_ctest() {
    let dir = divided_entry();
    dir.write("c.sh", "test \"$BEFORE\" = ab");
    by_case(&dir, &["-j2"]).exits(0).gives("all/T/c", "PASS").says("fails only in the batches");
    by_case(&dir, &["-j2"]).exits(0);
    assert_eq!(dir.read("ran"), "a\nb\nc\nd\n");
}

#[needs("ctest", "googletest")]
#[test]
fn a_split_entry_whose_cases_share_a_folder_gets_its_verdict_under_ctest() {
    let dir = divided_entry();
    for case in ["a", "c"] {
        dir.write(&format!("{case}.sh"), "mkdir shared && sleep 1 && rmdir shared");
    }
    by_case(&dir, &["-j2"]).exits(0).gives("all/S/a", "PASS").gives("all/T/c", "PASS");
}

#[needs("ctest", "googletest")]
#[test]
fn a_rare_failure_in_a_split_entry_stands_beside_one_that_the_split_causes() {
    let dir = divided_entry();
    dir.write("a.sh", FAILS_ONCE).write("c.sh", "test \"$BEFORE\" = ab");
    by_case(&dir, &["-j2"]).exits(1).gives("all/S/a", "FAIL").gives("all/T/c", "PASS");
}

#[needs("ctest", "googletest")]
#[test]
fn what_fails_when_the_whole_entry_is_checked_is_reported() {
    let dir = divided_entry();
    dir.write("c.sh", "test \"$BEFORE\" = ab").write("d.sh", "test \"$BEFORE\" != abc");
    by_case(&dir, &["-j2"]).exits(1).says("all/T/d (after the cases before it)");
}

#[needs("ctest", "googletest")]
#[test]
fn the_time_limit_of_a_split_entry_is_for_all_its_cases() {
    let dir = tree("add_test(all @PROGRAM@)\nset_tests_properties(all PROPERTIES TIMEOUT 1)\n");
    for case in ["a", "b", "c", "d"] {
        dir.write(&format!("{case}.sh"), "sleep 0.3");
    }
    by_case(&dir, &[]).exits(1).says("TIMEOUT: ");
}

#[needs("ctest", "googletest")]
#[test]
fn an_entrys_server_outlives_the_crash_of_its_batch() {
    let dir = entry_for_each_case();
    dir.write("a.sh", "sleep 300 >/dev/null 2>&1 & echo $! > server").write("b.sh", "kill -SEGV $PPID");
    dir.write("c.sh", "! kill -0 $(cat server)");
    by_case(&dir, &[]).exits(1).gives("S.b", "FAIL").gives("T.c", "FAIL").gives("T.d", "PASS");
}
