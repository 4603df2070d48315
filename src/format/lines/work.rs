//! A test's commands as planning leaves them: expanded, checked, and complete but for the devices of `%{run}`.

use crate::outcome::Reason;
use crate::script::Line;
use crate::shell;

/// Every line of an instance. A large run keeps one of these for each test, so it is small.
pub struct Commands {
    pub lines: Box<[PlannedLine]>,
    /// For a job that only builds: the reason in its verdict if the build passes.
    pub built_reason: Option<Box<Reason>>,
    /// The build is for `--mode run-only` to use, so it must hold nothing stale and must not build over itself.
    pub is_packed: bool,
}

pub struct PlannedLine {
    pub line: Line,
    /// False if it belongs to the half of the test that this job leaves out.
    pub is_run: bool,
}

impl PlannedLine {
    pub fn new(line: &Line, is_run: bool) -> PlannedLine {
        let mut line = line.clone();
        line.origin = String::new();
        PlannedLine { line, is_run }
    }

    /// Whether it has a `%{run}`.
    pub fn uses_device(&self) -> bool {
        self.line.runs()
    }

    /// The command, with `run` for `%{run}`.
    pub fn command(&self, run: &str) -> shell::Command {
        let origin = match self.line.number {
            Some(number) => format!("RUN: at line {number}"),
            None => "preamble command line".to_owned(),
        };
        shell::Command { origin, text: self.line.text(run) }
    }
}
