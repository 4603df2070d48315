//! Warm tools. `tool.c` is slow to start, and notes in the file `starts` whether it was forked.

mod likeness;
mod purity;
mod verdicts;

use crate::support::{Answer, Dir};

/// Builds `tool.c` as `name`.
fn build(dir: &Dir, name: &str, flags: &[&str]) {
    dir.write("tool.c", include_str!("tool.c"));
    let mut compiler = dir.program("cc");
    compiler.args(["-w", "tool.c", "-o", name, &format!("-DROOT={:?}", dir.root())]).args(flags);
    Answer::of(&mut compiler).exits(0);
}

/// A suite in which `%tool` is the tool. Its tests `a0` to `a7` make that warm, and `z0` to `z5` keep it worth that.
fn suite(config: &str, flags: &[&str]) -> Dir {
    let dir = Dir::suite(config);
    build(&dir, "tool", flags);
    for name in (0..8).map(|number| format!("a{number}")).chain((0..6).map(|number| format!("z{number}"))) {
        test(&dir, &name, &["%tool"]);
    }
    dir
}

fn test(dir: &Dir, name: &str, lines: &[&str]) {
    let text: String = lines.iter().map(|line| format!("RUN: {line}\n")).collect();
    dir.write(&format!("{name}.test"), text.replace("%tool", dir.path("tool").to_str().unwrap()));
}

/// Runs the tests one at a time, in the order of their names.
fn run(dir: &Dir, flags: &[&str]) -> Answer {
    dir.write("starts", "");
    dir.rlit(&[&["-j1", "--order=lexical", "."], flags].concat())
}

/// How each start of the tool with this first argument came about in the last run.
fn starts(dir: &Dir, task: &str) -> Vec<String> {
    let is_meant = |line: &&str| line.split(' ').nth(1) == Some(task);
    dir.read("starts").lines().filter(is_meant).map(|line| line[..4].to_owned()).collect()
}

fn was_any_warm(dir: &Dir) -> bool {
    dir.read("starts").contains("warm ")
}

const SHELLS: [&str; 2] = ["", "shell = \"external\""];
