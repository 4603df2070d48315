//! The built-in FileCheck, through `rlit --tool FileCheck`.

mod differential;
mod files;
mod generator;
mod limits;
mod messages;
mod verdicts;

use crate::support::{Answer, Dir};
use std::process::Command;

/// Checks the file `in` against the file `checks`.
fn command(dir: &Dir, args: &[&str]) -> Command {
    let mut command = dir.command(&["--tool", "FileCheck", "checks", "--input-file=in"]);
    command.args(args);
    command
}

fn files(checks: impl AsRef<[u8]>, input: impl AsRef<[u8]>) -> Dir {
    let dir = Dir::new();
    dir.write("checks", checks).write("in", input);
    dir
}

fn filecheck(args: &[&str], checks: impl AsRef<[u8]>, input: impl AsRef<[u8]>) -> Answer {
    Answer::of(&mut command(&files(checks, input), args))
}

/// LLVM's FileCheck on the same two files. `None` if it is not installed.
fn reference(dir: &Dir, args: &[&str]) -> Option<Answer> {
    static PROGRAM: std::sync::OnceLock<Option<std::path::PathBuf>> = std::sync::OnceLock::new();
    let mut command = dir.program(PROGRAM.get_or_init(|| crate::support::need(&["FileCheck-19"])).as_ref()?);
    command.args(["checks", "--input-file=in"]).args(args);
    // It crashes on some back references, and would take seconds over the backtrace.
    Some(Answer::of(command.env("LLVM_DISABLE_SYMBOLIZATION", "1")))
}
