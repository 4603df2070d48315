//! The cache under each format.

use super::{CACHE, Run, cached, sh};
use crate::support::{Dir, need_lit};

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

#[needs("googletest", "lit23")]
#[test]
fn cases_and_shards_are_cached_until_their_data_or_program_changes() {
    let python = need_lit(23);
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

#[needs("lit23")]
#[test]
fn a_python_format_depends_on_its_code_its_config_and_what_each_test_reads() {
    let python = need_lit(23);
    let dir = Dir::new();
    let config = "import os, sys\nhere = os.path.dirname(__file__)\nsys.path.insert(0, here + '/code')\nimport own\n\
                  config.name = 's'\nconfig.suffixes = ['.test']\nconfig.test_format = own.Own()\n\
                  config.word = open(here + '/word.txt').read()\n";
    let format = "import lit.formats, lit.Test\nclass Own(lit.formats.ShTest):\n  def execute(self, test, lit_config):\n    \
                  import late\n    \
                  if late.BAD or open(test.getSourcePath() + '.txt').read() != test.config.word:\n      \
                  return lit.Test.Result(lit.Test.FAIL, '')\n    \
                  return super().execute(test, lit_config)\n";
    dir.write("lit.cfg.py", config)
        .write("code/own.py", format)
        .write("code/late.py", "BAD = 0")
        .write("word.txt", "good");
    for test in ["a.test", "b.test"] {
        dir.write(test, "RUN: grep good %s.in")
            .write(&format!("{test}.txt"), "good")
            .write(&format!("{test}.in"), "good");
    }
    let run = || cached(&dir, &["-j1", "--python", python.to_str().unwrap()]);
    run().ran(&["a.test", "b.test"]).exits(0);
    run().ran(&[]);
    for (file, content, affected) in [
        ("a.test.txt", "evil", &["a.test"][..]),
        ("b.test.in", "evil", &["b.test"]),
        ("a.test", "RUN: false", &["a.test"]),
        ("word.txt", "evil", &["a.test", "b.test"]),
        ("code/late.py", "BAD = True", &["a.test", "b.test"]),
    ] {
        // Python can see the times of the files that it opens, so the very file is put back.
        sh(&dir, &format!("mv {file} ../before"));
        dir.write(file, content);
        run().ran(affected).exits(1);
        sh(&dir, &format!("mv ../before {file}"));
    }
    run().ran(&[]);
}

#[needs("cc", "cmake")]
#[test]
fn in_a_ctest_tree_only_the_programs_that_were_linked_again_run() {
    let dir = Dir::new();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\nadd_library(shared STATIC shared.c)\n\
                 foreach(name a b c d)\n  add_executable(${name} ${name}.c)\n  add_test(${name} ${name})\nendforeach()\n\
                 target_link_libraries(a shared)\ntarget_link_libraries(b shared)\n\
                 set_tests_properties(d PROPERTIES WILL_FAIL \"${FAILS}\")\n";
    dir.write("src/CMakeLists.txt", lists).write("src/shared.c", "int shared(void) { return 0; }");
    for (name, status) in [("a", "shared()"), ("b", "shared()"), ("c", "0"), ("d", "0")] {
        dir.write(&format!("src/{name}.c"), format!("int shared(void);\nint main(void) {{ return {status}; }}"));
    }
    let after = |edit: &str| {
        sh(&dir, &format!("{edit}; cmake --build build"));
        Run::of(dir.command(&[CACHE, "build"]))
    };
    after("cmake -S src -B build -DFAILS=OFF").ran(&["a", "b", "c", "d"]).exits(0);
    after("touch src/c.c").ran(&[]);
    after("echo 'int more;' >> src/c.c").ran(&["c"]).exits(0);
    after("sed -i s/0/1/ src/shared.c").ran(&["a", "b"]).exits(1);
    after("sed -i s/1/0/ src/shared.c; cmake build -DFAILS=ON").ran(&["d"]).exits(1);
}
