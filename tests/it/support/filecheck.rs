//! Calls the built-in FileCheck, through `rlit --tool FileCheck`.

use super::{Answer, Dir};
use std::process::Command;

/// Checks the file `in` against the file `checks`.
pub fn command(dir: &Dir, args: &[&str]) -> Command {
    let mut command = dir.command(&["--tool", "FileCheck", "checks", "--input-file=in"]);
    command.args(args);
    command
}

pub fn files(checks: impl AsRef<[u8]>, input: impl AsRef<[u8]>) -> Dir {
    let dir = Dir::new();
    dir.write("checks", checks).write("in", input);
    dir
}

pub fn filecheck(args: &[&str], checks: impl AsRef<[u8]>, input: impl AsRef<[u8]>) -> Answer {
    Answer::of(&mut command(&files(checks, input), args))
}
