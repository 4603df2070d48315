//! A test's commands as planning leaves them: expanded, checked, and complete but for the devices of `%{run}`.

use super::split::Halves;
use crate::format::skipping::SkippingLines;
use rlit_script::Line;
use rlit_shell as shell;
use rlit_verdict::Reason;

/// Every line of an instance. A large run keeps one of these for each test, so it is small.
pub struct Commands {
    pub lines: Box<[PlannedLine]>,
    /// For a job that only builds: the reason in its verdict if the build passes.
    pub built_reason: Option<Box<Reason>>,
    /// Set for either half of a test under `--mode`.
    pub split: Option<Box<Split>>,
    /// Under a Python config, the lines that can skip the test with exit status 77, if it has any.
    pub may_skip: Option<Box<SkippingLines>>,
}

/// How `--mode` cuts a test in two.
pub struct Split {
    pub halves: Halves,
    /// The words of each command that builds, the same on a machine with no compiler.
    pub recipe: Vec<Vec<String>>,
}

impl Commands {
    /// The commands of this line that change the shell, if the test is split and the line has any.
    pub fn state(&self, position: usize) -> Option<shell::Command> {
        let text = Some(&self.split.as_ref()?.halves.state[position]).filter(|text| !text.is_empty())?;
        Some(shell::Command { text: text.clone(), ..self.lines[position].command("") })
    }

    /// What this job runs of the line, with `run` for `%{run}`.
    pub fn command(&self, position: usize, run: &str) -> Option<shell::Command> {
        let line = &self.lines[position];
        if line.is_run { Some(line.command(run)) } else { self.state(position) }
    }
}

pub struct PlannedLine {
    pub line: Line,
    /// False if it belongs to the half of the test that this job leaves out.
    pub is_run: bool,
}

impl PlannedLine {
    pub fn new(line: &Line, is_run: bool) -> PlannedLine {
        PlannedLine { line: line.clone(), is_run }
    }

    /// Whether it has a `%{run}`.
    pub fn uses_device(&self) -> bool {
        self.line.runs()
    }

    /// The command, with `run` for `%{run}`.
    pub fn command(&self, run: &str) -> shell::Command {
        shell::Command { origin: self.line.origin.clone(), text: self.line.text(run) }
    }
}
