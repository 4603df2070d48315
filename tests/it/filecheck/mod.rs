//! The built-in FileCheck, through `rlit --tool FileCheck`.

mod differential;
mod generator;
mod limits;
mod verdicts;

use crate::support::filecheck::{command, filecheck, files};
use crate::support::{Answer, Dir};

/// The versions of LLVM whose FileCheck the built-in one is compared with.
const VERSIONS: [u32; 2] = [19, 22];

/// The built-in FileCheck, standing in for that of this LLVM `version`.
fn built_in(version: u32, dir: &Dir, args: &[&str]) -> Answer {
    Answer::of(command(dir, args).env("RLIT_FILECHECK_VERSION", version.to_string()))
}

/// LLVM's FileCheck on the same two files.
fn reference(version: u32, dir: &Dir, args: &[&str]) -> Answer {
    let mut command = dir.program(crate::support::need(&format!("FileCheck-{version}")));
    command.args(["checks", "--input-file=in"]).args(args);
    // It crashes on some back references, and would take seconds over the backtrace.
    Answer::of(command.env("LLVM_DISABLE_SYMBOLIZATION", "1"))
}
