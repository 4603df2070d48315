//! `--rerun-failed` runs the failure again, or else every test that could hide it.

use crate::support::{Answer, CONFIG, Dir, need};

const TIMES: &str = ".lit_test_times.txt";

fn suite(config: &str) -> Dir {
    let dir = Dir::suite(config);
    dir.write("a.test", "RUN: true").write("d/b.test", "RUN: true").write("d/f.test", "RUN: false");
    dir
}

#[track_caller]
fn reruns(dir: &Dir, args: &[&str], status: i32, names: &[&str]) {
    let answer = dir.rlit(&[&["--rerun-failed"], args].concat());
    assert_eq!(Vec::from_iter(answer.exits(status).verdicts().into_keys()), names, "\n{}", answer.text());
}

const ALL: [&str; 3] = ["a.test", "d/b.test", "d/f.test"];

#[test]
fn tests_with_no_record_run_once_no_failure_is_known() {
    let dir = suite("");
    reruns(&dir, &["."], 1, &ALL);
    reruns(&dir, &["."], 1, &["d/f.test"]);
    reruns(&dir, &["a.test"], 0, &[]);

    let dir = suite("");
    dir.rlit(&["a.test"]).exits(0);
    reruns(&dir, &["."], 1, &ALL[1..]);
}

#[needs("ctest")]
#[test]
fn a_fresh_ctest_tree_runs_whole() {
    let dir = Dir::new();
    dir.write("CTestTestfile.cmake", "add_test(good true)\nadd_test(\" odd\\nname\" false)");
    dir.rlit(&["--rerun-failed", "."]).exits(1).says("Passed: 1").says("Failed: 1");
    dir.rlit(&["--rerun-failed", "."]).exits(1).never_says("good");
}

#[test]
fn every_test_stands_in_for_a_failure_that_is_gone_but_only_once() {
    let dir = suite("");
    dir.write("u.test", "UNSUPPORTED: true\nRUN: true").rlit(&["."]).exits(1);
    std::fs::remove_file(dir.path("d/f.test")).unwrap();
    reruns(&dir, &["."], 0, &["a.test", "d/b.test", "u.test"]);
    reruns(&dir, &["."], 0, &[]);
}

#[test]
fn a_renamed_failure_is_found_also_in_one_folder() {
    for (path, names) in [(".", &["a.test", "d/b.test", "d/g.test"][..]), ("d", &["d/g.test"])] {
        let dir = suite("");
        dir.rlit(&["."]).exits(1);
        std::fs::rename(dir.path("d/f.test"), dir.path("d/g.test")).unwrap();
        reruns(&dir, &[path], 1, names);
    }
}

#[test]
fn a_failure_under_another_target_or_as_a_case_runs_its_test() {
    for failure in ["d/f.test [hip:gfx90a]", "d/f.test/Suite/Case", "d"] {
        let dir = suite("");
        dir.write(TIMES, format!("1 a.test\n1 d/b.test\n1 d/f.test\n-1 {failure}\n"));
        dir.rlit(&["--rerun-failed", "a.test", "d"]).exits(1).gives("d/f.test", "FAIL").never_says("a.test");
    }
}

#[test]
fn a_damaged_record_hides_no_failure_even_after_another_run() {
    let passes = "1 a.test\n1 d/b.test\n1 d/f.test\n";
    for damage in ["-1,0 d/f.test\n", "-1 d/f.te", "\0\0\0\0"] {
        let dir = suite("");
        dir.write(TIMES, format!("{passes}{damage}"));
        reruns(&dir, &["."], 1, &ALL);
        dir.write(TIMES, format!("{passes}{damage}")).rlit(&["a.test"]).exits(0);
        reruns(&dir, &["."], 1, &ALL[1..]);
    }
}

#[test]
fn a_record_among_the_sources_says_nothing_of_this_build() {
    let dir = suite("exec-root = 'Output/build'");
    dir.write(TIMES, "1 a.test\n1 d/b.test\n1 d/f.test\n");
    reruns(&dir, &["."], 1, &ALL);
}

#[test]
#[cfg(unix)]
fn a_failure_that_could_not_be_saved_is_not_forgotten() {
    let (dir, temporary) = (suite(""), Dir::new());
    let passes = "1 a.test\n1 d/b.test\n1 d/f.test\n";
    dir.write(TIMES, passes);
    let run = |before: &str| {
        let script = format!("{before}; exec \"$0\" \"$@\"");
        let mut command = dir.program("sh");
        command.args(["-c", &script, crate::support::RLIT, "."]).env("TMPDIR", temporary.root());
        Answer::of(&mut command)
    };
    run("ulimit -f 0").says("Could not save test time");
    assert_eq!(dir.read(TIMES), passes);
    run("set -- --rerun-failed .").exits(1).gives("d/f.test", "FAIL");
    assert_eq!(std::fs::read_dir(temporary.root()).unwrap().count(), 0);
}

#[test]
fn a_failed_teardown_runs_again_also_beside_another_failure() {
    let dir = suite("[folders.e]\nteardown = ['false']");
    dir.write("e/c.test", "RUN: true").rlit(&["."]).exits(1);
    dir.write("d/f.test", "RUN: true");
    let answer = dir.rlit(&["--rerun-failed", "."]);
    answer.exits(1).says("(teardown)").gives("d/f.test", "PASS").never_says("a.test");
}

#[test]
fn a_run_that_was_red_with_no_failed_test_is_run_whole() {
    let dir = suite("");
    dir.write("d/f.test", "RUN: %{run} sh -c 'exit 77'").write("lit.cfg.toml", format!("{CONFIG}\n[backends.host]"));
    dir.rlit(&["--max-skipped=0", "."]).exits(1);
    dir.rlit(&["--max-skipped=0", "--rerun-failed", "."]).exits(1).gives("a.test", "PASS");
    dir.rlit(&["--rerun-failed", "."]).exits(0);
    reruns(&dir, &["."], 0, &[]);
}

#[test]
fn a_run_that_executes_nothing_is_no_record() {
    let dir = suite("");
    dir.rlit(&["--no-execute", "."]).exits(0);
    reruns(&dir, &["."], 1, &ALL);
}

#[needs("ctest", "googletest")]
#[test]
#[cfg(unix)]
fn a_failure_runs_again_when_by_case_is_added_or_dropped() {
    let compiler = need("c++");
    let dir = Dir::new();
    let source = "#include <gtest/gtest.h>\nTEST(A, good) {}\nTEST(A, bad) { EXPECT_NE(access(\"broken\", 0), 0); }";
    dir.write("a.cpp", source).write("CTestTestfile.cmake", "add_test(entry ./a.out)");
    Answer::of(dir.program(compiler).args(["a.cpp", "-lgtest_main", "-lgtest", "-pthread"])).exits(0);
    let (whole, split) = (&["."][..], &["--by-case", "."][..]);
    for (first, second) in [(whole, split), (split, whole)] {
        let _ = std::fs::remove_file(dir.path("broken"));
        dir.rlit(second).exits(0);
        dir.write("broken", "").rlit(first).exits(1);
        dir.rlit(&[&["--rerun-failed"], second].concat()).exits(1).says("FAIL: ctest :: entry");
    }
}

#[test]
fn a_shard_runs_what_may_have_failed_in_another() {
    let dir = suite("");
    dir.rlit(&["--filter=f.test", "."]).exits(1);
    reruns(&dir, &["."], 1, &["d/f.test"]);
    reruns(&dir, &["--shard=1/1", "."], 1, &ALL);
}
