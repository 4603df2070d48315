//! A small slice of the benchmark. Its verdicts are checked, never its times.

use super::tool;
use crate::support::{Answer, Dir, need_lit};

#[needs("FileCheck-19", "lit23", "opt")]
#[test]
fn the_benchmark_runs_every_row() {
    let python = need_lit(23);
    let dir = Dir::new();
    let mut command = tool(&dir, &python, "benchmark.py");
    command.arg("--lit").arg(python.with_file_name("lit"));
    let answer = Answer::of(command.args(["--scale=0.002", "--runs=1"]));
    answer.exits(0).never_says("not measured");
    assert_eq!(answer.stdout.matches("(target ").count(), 13);
}

#[needs("lit23")]
#[test]
fn the_benchmark_refuses_a_driver_that_skips_the_work() {
    let python = need_lit(23);
    let dir = Dir::new();
    let mut command = tool(&dir, &python, "benchmark.py");
    command.arg("--lit").arg(python.with_file_name("lit"));
    Answer::of(command.args(["--rlit=true", "--scale=0.002", "trivial"])).exits(1).says("rlit: expected 4 tests PASS");
}
