//! CTest build trees as suites.

#[cfg(target_os = "linux")]
mod auto;
pub mod by_case;
mod command_line;
mod commands;
mod flags;
mod generated;
mod launchers;
mod ordering;
mod properties;
mod random_lines;
mod resources;
mod same_line;
mod serial;
mod split;
mod together;

use crate::support::{Answer, Dir, RLIT, need, project};
use std::path::{Path, PathBuf};

/// A tree whose `CTestTestfile.cmake` is `text`.
fn tree(text: &str) -> Dir {
    need("ctest");
    let dir = Dir::new();
    dir.write("CTestTestfile.cmake", text);
    dir
}

/// An entry that runs `script` with `sh`, and its properties.
fn entry(name: &str, script: &str, properties: &str) -> String {
    format!("add_test([=[{name}]=] sh -c [=[{script}]=])\nset_tests_properties([=[{name}]=] PROPERTIES {properties})\n")
}

/// A shell command that returns once `file` exists.
fn wait_for(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.02; done")
}

/// The ctest of a recent CMake, which knows the properties that Debian's does not.
fn recent_ctest() -> PathBuf {
    need("ctest-4")
}

/// Makes `ctest` the tree's own.
fn configure_with(dir: &Dir, ctest: &Path) {
    dir.write("CMakeCache.txt", format!("CMAKE_CTEST_COMMAND:INTERNAL={}\n", ctest.display()));
}

/// `tools/differential.py` with `ctest` as the other driver.
fn compare(dir: &Dir, ctest: &Path, args: &[&str]) -> Answer {
    let mut command = dir.program(need("python3"));
    command.arg("-B").arg(project("tools/differential.py")).args(["--logs", "--rlit", RLIT, "--ctest"]).arg(ctest);
    Answer::of(command.args(args))
}

/// Has CMake configure and build the project in `source`, into `build`.
fn build(dir: &Dir, source: &Path, flags: &[&str]) {
    Answer::of(dir.program(need("cmake")).arg("-S").arg(source).args(["-B", "build"]).args(flags)).exits(0);
    Answer::of(dir.program(need("cmake")).args(["--build", "build"])).exits(0);
}
