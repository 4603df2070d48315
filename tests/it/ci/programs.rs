//! Tests that are not files, on many machines: the cases of a GoogleTest program, and the entries of a CTest tree.

use super::{codes, shell_line, words};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, need, need_lit};

/// Four cases that pass only where they are pinned to a card.
const SOURCE: &str = r#"#include <gtest/gtest.h>
#define CASE(name) TEST(S, name) { ASSERT_TRUE(getenv("RLIT_LEASED_BYTES")); }
CASE(A) CASE(B) CASE(C) CASE(D)
"#;

/// A suite for HIP with one program, `aTests`.
pub fn program_suite() -> Dir {
    let cxx = need("c++");
    need("googletest");
    let dir = Dir::new();
    let backend = "[backends.hip]\narchs = ['gfx90a']\nrunners = { '*' = ['one'], 'gpu-count>=2' = ['two'] }";
    let rule = "[[rule]]\ntests = ['S.D']\nrequires = 'gpu-count>=2'";
    dir.write("lit.cfg.toml", format!("name = 's'\n[googletest]\nsuffix = 'Tests'\n{backend}\n{rule}\n"));
    dir.write("t.cpp", SOURCE);
    Answer::of(dir.program(cxx).args(words("t.cpp -o aTests -lgtest -lgtest_main -pthread"))).exits(0);
    dir
}

#[needs("googletest", "lit23")]
#[test]
fn the_cases_of_one_program_are_spread_over_machines() {
    let dir = program_suite();
    let matrix = dir.rlit(&words(". --emit-matrix github --shards 2 --require-device"));
    let matrix: serde_json::Value = serde_json::from_str(&matrix.exits(0).stdout).unwrap();
    let mut sizes = Vec::new();
    for (number, job) in matrix["include"].as_array().unwrap().iter().enumerate() {
        let cards = vec!["gfx90a:8G"; if job["runner"][0] == "two" { 2 } else { 1 }];
        let line = format!("rlit -o {number}.json {}", job["args"].as_str().unwrap());
        Answer::of(&mut shell_line(FakeHip::new(&dir, &cards).program("sh"), &line)).exits(0);
        sizes.push(codes(&dir, &format!("{number}.json")).len());
    }
    assert_eq!(sizes, [2, 1, 1]);
    dir.rlit(&words("--merge 0.json 1.json 2.json --min-run 4")).exits(0);

    // They have nothing to build, and so belong to the run.
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&words(". --mode build-only --archive a.tar.gz -o built.json")).exits(0).says("Unsupported: 4");
    hip.rlit(&words(". --mode run-only --archive a.tar.gz -o ran.json")).exits(0);
    dir.rlit(&words("--merge built.json ran.json --min-run 4")).exits(0).never_says("duplicate");

    // lit's own format cuts a program by the machine's cores, so there it stays whole.
    let python = need_lit(23);
    std::fs::remove_file(dir.path("lit.cfg.toml")).unwrap();
    let config = "import lit.formats, os\nconfig.name = 's'\nconfig.test_format = lit.formats.GoogleTest('.', 'Tests')\n\
                  config.test_source_root = config.test_exec_root = os.path.dirname(__file__)\n";
    dir.write("lit.cfg.py", config);
    let run = |line: &str| Answer::of(dir.command(&words(line)).arg("--python").arg(&python));
    run(". --shard 1/2 -o 1.json");
    run(". --shard 2/2 -o 2.json").exits(0);
    assert_eq!((codes(&dir, "1.json").len(), codes(&dir, "2.json").len()), (4, 0));
    dir.rlit(&words("--merge 1.json 2.json --ignore-fail")).exits(0);
    run(". --shard 1/2 --timings 1.json").never_says("none of these tests");
}

/// A CTest tree in which two of five entries need a fixture, and `gpu` passes only where it is pinned to a card.
pub fn ctest_tree() -> Dir {
    need("ctest");
    let dir = Dir::new();
    dir.write(
        "CTestTestfile.cmake",
        "add_test(a /bin/sh -c \"test -e ready\")\nadd_test(b /bin/sh -c \"test -e ready\")\n\
         add_test(gpu /bin/sh -c \"printenv RLIT_LEASED_BYTES\")\nadd_test(plain /bin/sh -c true)\n\
         add_test(set-up /bin/sh -c \"touch ready\")\n\
         set_tests_properties(a b PROPERTIES FIXTURES_REQUIRED ready)\n\
         set_tests_properties(set-up PROPERTIES FIXTURES_SETUP ready)\n",
    );
    dir
}

#[needs("ctest")]
#[test]
fn a_ctest_fixture_stays_with_its_tests_in_every_kind_of_shard() {
    let dir = ctest_tree();
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let matrix = dir.rlit(&words(". --emit-matrix github --shards 2 --backend hip --arch gfx90a"));
    let matrix: serde_json::Value = serde_json::from_str(&matrix.exits(0).stdout).unwrap();
    assert_eq!(matrix["include"][1]["runner"], serde_json::json!(["hip", "gfx90a"]));
    let of_matrix = [0, 1].map(|job| matrix["include"][job]["args"].as_str().unwrap().to_owned());
    let of_lit = [1, 2].map(|index| format!(". --num-shards 2 --run-shard {index}"));
    for jobs in [of_matrix, of_lit] {
        for (number, args) in jobs.iter().enumerate() {
            let _ = std::fs::remove_file(dir.path("ready"));
            Answer::of(&mut shell_line(hip.program("sh"), &format!("rlit -v -o {number}.json {args}"))).exits(0);
        }
        assert!(
            ["a", "b", "set-up"]
                .iter()
                .all(|name| codes(&dir, "0.json").keys().any(|it| it.split(' ').next() == Some(name)))
        );
        dir.rlit(&words("--merge 0.json 1.json --min-run 5")).exits(0).never_says("duplicate");
    }
}
