//! The cache under each format.

use super::{CACHE, Run, cached, sh};
use crate::support::{Dir, need, need_lit};

/// The case `Reads.Data` passes while `data.txt` starts with `g`. A file named `leak` makes the program fail at its exit.
const PROGRAM: &str = r#"
#include <fstream>
#include <gtest/gtest.h>
TEST(Reads, Data) { EXPECT_EQ(std::ifstream("data.txt").get(), 'g'); }
TEST(Reads, Nothing) {}
int main(int count, char **words) {
  testing::InitGoogleTest(&count, words);
  int status = RUN_ALL_TESTS();
  return status || (!testing::GTEST_FLAG(list_tests) && std::ifstream("leak"));
}
"#;

#[test]
fn cases_and_shards_are_cached_until_their_data_or_program_changes() {
    let (Some(_), Some(python)) = (need(&["c++"]), need_lit(23)) else { return };
    let dir = Dir::new();
    dir.write("program.cpp", PROGRAM).write("cases/lit.cfg.toml", "name = 's'\n[googletest]\nsuffix = 'Tests'");
    let config = "import lit.formats\nconfig.name = 's'\nconfig.test_format = lit.formats.GoogleTest('.', 'Tests')";
    dir.write("shards/lit.cfg.py", config);
    sh(&dir, "c++ program.cpp -lgtest -pthread -o cases/UnitTests; cp cases/UnitTests shards");
    for suite in ["cases", "shards"] {
        let run = || Run::of(dir.command(&[CACHE, "-j1", "--python", python.to_str().unwrap(), suite]));
        let counts = || {
            let run = run();
            (run.answer.status, run.cached.len())
        };
        dir.write("data.txt", "good");
        assert_eq!([counts(), counts()], [(Some(0), 0), (Some(0), 2)], "{suite}");
        dir.write("data.txt", "evil");
        assert_eq!(counts().0, Some(1), "{suite}");
        dir.write("data.txt", "good").write("leak", "");
        assert_eq!([counts().0, counts().0], [Some(1), Some(1)], "{suite}");
        sh(&dir, &format!("rm leak; echo >> {suite}/UnitTests"));
        assert_eq!([counts(), counts()], [(Some(0), 0), (Some(0), 2)], "{suite}");
    }
}

#[test]
fn a_setup_runs_before_its_tests_are_looked_up() {
    let dir = Dir::suite("setup = ['cp source.txt made.txt']");
    dir.write("source.txt", "good").write("a.test", "RUN: grep good made.txt");
    cached(&dir, &[]).ran(&["a.test"]).exits(0);
    cached(&dir, &[]).ran(&[]);
    cached(dir.write("source.txt", "evil"), &[]).ran(&["a.test"]).exits(1);
}
