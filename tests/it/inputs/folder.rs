//! The cache's folder: shared, damaged, full, limited and moved.

use super::{CACHE, Run, cached, explain, sh};
use crate::support::{Answer, Dir, RLIT};
use std::process::Stdio;

const ALL: [&str; 3] = ["a.test", "b.test", "c.test"];

fn suite() -> Dir {
    let dir = Dir::suite("");
    for test in ALL {
        dir.write(test, format!("RUN: grep good %S/in/{test}.txt")).write(&format!("in/{test}.txt"), "good");
    }
    dir
}

#[test]
fn many_runs_share_a_cache_and_killed_ones_leave_it_usable() {
    let dir = suite();
    let start = || dir.command(&[CACHE, "."]).stdout(Stdio::null()).spawn().unwrap();
    let mut runs: Vec<_> = (0..8).map(|_| start()).collect();
    for mut run in runs.split_off(4) {
        run.kill().and_then(|()| run.wait()).unwrap();
    }
    assert!(runs.iter_mut().all(|run| run.wait().unwrap().success()));
    cached(&dir, &[]).ran(&[]).never_says("warning");
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_replaced() {
    let dir = suite();
    for damage in ["truncate -s 50 $f", "echo junk > $f", "rm $f; mkfifo $f"] {
        cached(&dir, &[]);
        sh(&dir, &format!("for f in ../cache/v2/*/*; do {damage}; done"));
        explain(&dir, &[]).says("its entry in the cache is damaged");
        cached(&dir, &[]).ran(&ALL).exits(0);
        cached(&dir, &[]).ran(&[]);
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_one_warning() {
    let dir = suite();
    let no_room = Answer::of(dir.program("sh").args(["-c", &format!("ulimit -f 0; exec {RLIT} {CACHE} .")]));
    assert_eq!(no_room.exits(0).stderr.matches("cannot write to the cache").count(), 1);
    sh(&dir, "test -z \"$(find ../cache -type f)\"");
    cached(&dir, &[]).ran(&ALL);
    dir.rlit(&["--cache=a.test", "."]).exits(2).says("--cache").says("a.test is not a folder");
}

#[test]
fn the_size_limit_removes_only_entries() {
    let dir = suite();
    dir.write("../cache/notes.txt", "mine");
    cached(&dir, &["--cache-size=1B"]).ran(&ALL);
    cached(&dir, &["--cache-size=1MiB"]).ran(&ALL);
    cached(&dir, &[]).ran(&[]);
    assert_eq!(dir.read("../cache/notes.txt"), "mine");
    dir.rlit(&["--cache-size=1MiB", "."]).says("--cache-size has no effect without --cache");
}

#[test]
fn a_fresh_checkout_at_another_path_uses_the_cache() {
    let dir = Dir::new();
    dir.write("old/tests/lit.cfg.toml", crate::support::CONFIG).write("old/include/h", "good");
    dir.write("old/tests/a.test", "RUN: cp %S/../include/h %t\nRUN: FileCheck %s < %t\nCHECK: good");
    dir.write("old/tests/sub/b.test", "RUN: ls %S | grep b.test");
    sh(&dir, "mkdir -p new/deeper; cp -r old/* new/deeper");
    let run = |path: &str| {
        let mut command = dir.command(&[CACHE, path]);
        // Cargo's folders may lie near this one, and would then be expected to have moved with it.
        command.env("PATH", "/usr/bin:/bin").env_remove("LD_LIBRARY_PATH");
        Run::of(command)
    };
    run("old/tests").ran(&["a.test", "sub/b.test"]).exits(0);
    run("new/deeper/tests").ran(&[]);
    dir.write("new/deeper/include/h", "evil");
    run("new/deeper/tests").ran(&["a.test"]).exits(1);
}
