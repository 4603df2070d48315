//! rlit beside real lit, and the tools that compare and measure the two.

mod differential;
mod flags;
mod formats;
mod generated;
mod gtest;
mod measuring;
mod soak;

use crate::support::{Answer, Dir, RLIT, project, setting};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// A Python config for a suite named `s` of `.test` files.
pub const PYTHON_CONFIG: &str = "import lit.formats
config.name = 's'
config.suffixes = ['.test']
config.test_format = lit.formats.ShTest()
";

/// Real lit, from the environment that `python` belongs to.
pub fn lit(dir: &Dir, python: &Path, args: &[&str]) -> Answer {
    Answer::of(dir.program(python.with_file_name("lit")).args(args))
}

/// rlit, loading Python configs with the lit of that same environment.
pub fn rlit(dir: &Dir, python: &Path, args: &[&str]) -> Answer {
    Answer::of(dir.command(args).env("RLIT_PYTHON", python))
}

/// A script of `tools/`, told where rlit is.
fn tool(dir: &Dir, python: &Path, script: &str) -> Command {
    let mut command = dir.program(python);
    command.arg("-B").arg(project("tools").join(script));
    command.args(["--rlit", RLIT]).env("RLIT_PYTHON", python);
    command
}

/// The differential tool on the suite in `dir`.
fn compare(dir: &Dir, python: &Path, args: &[&str]) -> Answer {
    let mut command = tool(dir, python, "differential.py");
    command.arg("--lit").arg(python.with_file_name("lit"));
    Answer::of(command.arg("--logs").args(args))
}

/// One field of each test in a results file, by the test's name without its suite.
fn column(dir: &Dir, file: &str, field: &str) -> BTreeMap<String, String> {
    let results = dir.json(file);
    let tests = results["tests"].as_array().unwrap().iter();
    tests
        .map(|test| {
            let (_, name) = test["name"].as_str().unwrap().split_once(" :: ").unwrap();
            (name.into(), test[field].as_str().unwrap_or("").into())
        })
        .collect()
}
