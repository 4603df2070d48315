//! Tests that depend on each other get the same verdicts with the cache as without it.

use super::{CACHE, Run, cached, sh};
use crate::support::{Dir, need};

/// `A.Spoils` makes `B.Suffers` fail if they share a process and a file named `spoil` exists. `Own` has many cases
/// that each look for a file of their own.
const PROGRAM: &str = r#"
#include <fstream>
#include <gtest/gtest.h>
bool spoiled;
TEST(A, Spoils) { spoiled = !!std::ifstream("spoil"); }
TEST(B, Suffers) { EXPECT_FALSE(spoiled); }
struct Own : testing::TestWithParam<int> {};
TEST_P(Own, File) { EXPECT_FALSE(std::ifstream("file" + std::to_string(GetParam()))); }
INSTANTIATE_TEST_SUITE_P(Many, Own, testing::Range(0, 200));
"#;

fn bytes_in_cache(dir: &Dir) -> u64 {
    let entries = walkdir::WalkDir::new(dir.path("../cache")).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.metadata().unwrap().len()).sum()
}

#[needs("googletest")]
#[test]
fn the_cases_of_a_program_are_cached_together_or_not_at_all() {
    let dir = Dir::new();
    dir.write("program.cpp", PROGRAM).write("lit.cfg.toml", "name = 's'\n[googletest]\nsuffix = 'Tests'");
    sh(&dir, "c++ program.cpp -lgtest -lgtest_main -pthread -o UnitTests");
    let run = |args: &[&str]| {
        let run = cached(&dir, &[&["-j1"], args].concat());
        (run.answer.status.unwrap(), run.cached.len())
    };
    assert_eq!([run(&[]), run(&[])], [(0, 0), (0, 202)]);
    assert!(bytes_in_cache(&dir) < 202 * 200, "the cases do not share one record");
    dir.write("file7", "");
    assert_eq!(run(&[]), (1, 0));

    sh(&dir, "mv file7 spoil");
    assert_eq!([run(&["--filter=Spoils"]), run(&["--filter=Suffers"])], [(0, 0), (0, 0)]);
    assert_eq!([run(&[]), run(&[])], [(1, 0), (1, 0)]);

    // They start in rlit's folder, and look for their files there.
    sh(&dir, "mkdir elsewhere; mv spoil elsewhere");
    assert_eq!(run(&[]), (0, 202));
    let mut from_elsewhere = dir.command(&["--cache=../../cache", "-j1", ".."]);
    from_elsewhere.current_dir(dir.path("elsewhere"));
    assert_eq!(Run::of(from_elsewhere).answer.status, Some(1));
}

/// A tree of entries that are shell commands.
pub fn tree(entries: &[(&str, &str)]) -> Dir {
    need("ctest");
    let dir = Dir::new();
    let add = |(name, script): &(&str, &str)| format!("add_test({name} sh -c [[{script}]])\n");
    dir.write("CTestTestfile.cmake", entries.iter().map(add).collect::<String>());
    dir
}

fn serially(dir: &Dir) -> Run {
    Run::of(dir.command(&[CACHE, "-j1", "--order=lexical", "."]))
}

#[needs("ctest")]
#[test]
fn an_entry_that_writes_for_a_later_one_is_cached_only_while_its_files_stand() {
    let entries = [("a", "echo same > source; cat count"), ("b", "cp source copy"), ("c", "test ! source -nt copy")];
    let dir = tree(&entries);
    serially(dir.write("count", "1")).ran(&["a", "b", "c"]).exits(0);
    // The first entry writes its file anew, so the copy must look new too.
    serially(dir.write("count", "2")).ran(&["a", "c"]).exits(0);
    sh(&dir, "rm copy");
    serially(&dir).ran(&["b", "c"]).exits(0);
}

#[test]
fn a_test_whose_scratch_files_another_reads_is_not_cached() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: echo good > %t.out").write("b.test", "RUN: grep good Output/a.test.tmp.out");
    serially(&dir).ran(&["a.test", "b.test"]).exits(0);
    sh(&dir, "rm -r Output");
    serially(&dir).ran(&["a.test"]).exits(0).says("another test reads its files");
}

#[needs("ctest")]
#[test]
fn entries_are_not_cached_while_they_may_read_standard_input() {
    let dir = tree(&[("a", "! grep evil")]);
    serially(&dir).ran(&["a"]).exits(0);
    serially(&dir).ran(&[]);
    let mut command = dir.command(&[CACHE, "."]);
    command.stdin(std::fs::File::open(dir.write("../input", "evil").path("../input")).unwrap());
    Run::of(command).ran(&["a"]).exits(1);
}

#[needs("ctest")]
#[test]
fn an_entry_that_leaves_a_process_running_is_not_cached() {
    let start = "sleep 600 > /dev/null 2>&1 & echo $! > pid";
    let dir = tree(&[("a", start), ("b", "kill $(cat pid)")]);
    for _ in 0..3 {
        serially(&dir).ran(&["a", "b"]).exits(0);
    }
}

/// Fails if a file call is interrupted, or if waiting for a pipe is not.
const TIMED: &str = r#"
#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>
void ignore(int signal) {}
int main(void) {
  struct sigaction action = {ignore};
  struct itimerval often = {{0, 200}, {0, 200}};
  int ends[2];
  sigaction(SIGALRM, &action, 0), setitimer(ITIMER_REAL, &often, 0), pipe(ends);
  for (int i = 0; i < 3000; i++)
    if (access(".", F_OK)) return 1;
  return read(ends[0], ends, 1) != -1 || errno != EINTR;
}
"#;

#[needs("cc")]
#[test]
fn signals_interrupt_no_call_that_they_would_not_interrupt_unobserved() {
    let dir = Dir::suite("");
    let script = "i=0; while [ $i -lt 600 ]; do true & for n in 1 2 3 4 5; do test -f script.sh || exit 1; done; \
                  i=$((i + 1)); done; wait";
    dir.write("script.sh", script).write("jobs.test", "RUN: sh script.sh");
    dir.write("timed.c", TIMED).write("timer.test", "RUN: ./timed");
    sh(&dir, "cc -w timed.c -o timed");
    for _ in 0..2 {
        cached(&dir, &[]).answer.exits(0).gives("jobs.test", "PASS").gives("timer.test", "PASS");
    }
    assert!(cached(&dir, &[]).cached.contains(&"jobs.test".to_owned()));
}
