//! Which tests a path names.

use super::{PASS, all_pass, listed};
use crate::support::{CONFIG, Dir};

fn with_files(config: &str, files: &[&str]) -> Dir {
    let dir = Dir::suite(config);
    files.iter().for_each(|file| _ = dir.write(file, PASS));
    dir
}

#[test]
fn files_and_folders_follow_lits_rules() {
    let found = [".hidden/a.test", "a.test", "dir.test/a.test", "x_gpu.c"];
    let others = [".a.test", "skip.test", "x.c", "Output/a.test", ".git/a.test", "Inputs/a.test"];
    let config = "extra-suffixes = ['_gpu.c']\nexcludes = ['Inputs', 'skip.test']";
    let dir = with_files(config, &[&found[..], &others].concat());
    assert_eq!(listed(&dir.rlit(&["--show-tests", "."])), found.map(|name| format!("s :: {name}")));
    all_pass(&dir.rlit(&["Inputs/a.test"]), 1);
}

#[test]
fn an_input_with_no_tests_says_why() {
    let dir = with_files("excludes = ['skip.test']", &["a.test", "a.txt", "skip.test"]);
    let answer = dir.rlit(&["a.test", "a.txt", "skip.test", "gone.test", ".."]);
    all_pass(&answer, 1);
    answer
        .says("input 'a.txt' contained no tests: its name does not end in")
        .says("input 'skip.test' contained no tests: its name is in the suite's excludes")
        .says("input 'gone.test' contained no tests: it does not exist")
        .says("unable to find test suite for '..'");
    dir.rlit(&["a.txt"]).exits(2);
}

#[test]
fn paths_are_typed_as_they_lie_on_disk() {
    let files = ["t/suite/a.test", "t/suite/src/b.test", "t/suite/out/stale.test", "src/c.test"];
    let dir = with_files("source-root = 't/suite'\nexec-root = 't/suite/out'", &files);
    for whole in [".", "t", "t/suite/", "src/../t/suite", dir.root().to_str().unwrap()] {
        assert_eq!(listed(&dir.rlit(&["--show-tests", whole])), ["s :: a.test", "s :: src/b.test"]);
    }
    assert_eq!(listed(&dir.rlit(&["--show-tests", "t/suite/src"])), ["s :: src/b.test"]);
    dir.rlit(&["src"]).exits(2).says("outside the suite's source-root");
}

#[test]
fn a_nested_config_starts_a_suite_but_a_build_folder_does_not() {
    let dir = with_files("", &["a.test", "inner/b.test"]);
    dir.write("inner/lit.cfg.toml", "name = 'inner'\nsuffixes = ['.test']")
        .write("empty/lit.cfg.toml", "")
        .write("build/lit.site.cfg.toml", "extends = '..'");
    let answer = dir.rlit(&["--show-tests", "."]);
    assert_eq!(listed(&answer), ["inner :: b.test", "s :: a.test"]);
    answer.says("test suite 'empty' contained no tests");
    assert_eq!(listed(&dir.rlit(&["--show-tests", "inner", "build/a.test"])), listed(&answer));
}

#[test]
fn suites_that_hold_each_other_end() {
    let dir = with_files("", &["a.test"]);
    dir.write("up/lit.cfg.toml", format!("{CONFIG}source-root = '../..'"));
    dir.rlit(&["--show-tests", "."]).exits(0).says("s :: a.test");
}

#[test]
fn standalone_tests_must_be_named() {
    let dir = Dir::new();
    dir.write("lit.cfg.toml", "standalone-tests = true").write("any.name", PASS);
    all_pass(&dir.rlit(&["any.name"]), 1);
    dir.rlit(&["."]).exits(2).says("must be named");
}

#[test]
fn a_wide_tree_is_listed_whole() {
    let files: Vec<_> = (0..300).map(|n| format!("{}/{}/{n}.test", n % 20, n % 7)).collect();
    let dir = with_files("", &files.iter().map(String::as_str).collect::<Vec<_>>());
    let mut expected: Vec<_> = files.iter().map(|file| format!("s :: {file}")).collect();
    expected.sort();
    assert_eq!(listed(&dir.rlit(&["--show-tests", "."])), expected);
}

#[cfg(unix)]
mod unix {
    use super::*;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_are_followed_but_not_in_circles() {
        let dir = with_files("", &["a/a.test", "b/b.test"]);
        for (target, link) in [("../b", "a/to-b"), ("../a", "b/to-a"), ("..", "a/up"), ("self", "self")] {
            symlink(target, dir.path(link)).unwrap();
        }
        let answer = dir.rlit(&["--show-tests", "."]);
        let expected = ["s :: a/a.test", "s :: a/to-b/b.test", "s :: b/b.test", "s :: b/to-a/a.test"];
        assert_eq!(listed(&answer), expected);
        answer.says("a/up is a link back");
    }

    #[test]
    fn a_dangling_link_is_not_lost() {
        let dir = Dir::suite("");
        symlink("gone", dir.path("a.test")).unwrap();
        dir.rlit(&["."]).exits(1).gives("a.test", "UNRESOLVED");
    }

    #[test]
    fn a_pipe_is_never_opened() {
        let dir = with_files("", &["a.test"]);
        let make = |name| assert!(dir.program("mkfifo").arg(name).status().unwrap().success());
        make("pipe.test");
        dir.rlit(&["."]).exits(2).gives("a.test", "PASS").says("pipe.test: it is not a regular file");
        make("lit.local.cfg.toml");
        dir.rlit(&["."]).exits(2).says("a config must be a regular file");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_name_that_is_not_utf8_fails_the_run_by_name() {
        let dir = with_files("", &["a.test"]);
        let write = |name| std::fs::write(dir.root().join(std::ffi::OsStr::from_bytes(name)), PASS);
        write(b"caf\xe9.txt").unwrap();
        all_pass(&dir.rlit(&["."]), 1);
        write(b"caf\xe9.test").unwrap();
        dir.rlit(&["."]).exits(2).gives("a.test", "PASS").says("its path is not UTF-8");
    }

    #[test]
    fn a_folder_that_cannot_be_read_fails_the_run() {
        // Permissions do not stop root, but a path that is too long stops everyone.
        let dir = with_files("", &["a.test"]);
        let deep = format!("{}/", "d".repeat(200)).repeat(30);
        assert!(dir.program("mkdir").args(["-p", &deep]).status().unwrap().success());
        dir.rlit(&["."]).exits(2).gives("a.test", "PASS").says("cannot search");
    }
}
