//! How a task ended, and the exit status that stands for it.

use crate::config;
use crate::format::pytest::Shown;
use crate::report::{self, Run};
use rlit_base::diag;
use rlit_verdict::TestResult;

/// Tests failed, or something else is wrong with what ran.
const FAILED: u8 = 1;
/// The run could not start, or had an error.
const ERROR: u8 = 2;
/// As a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;

pub enum Ending {
    /// The task runs no test, and did what it was asked.
    Done,
    /// `--lint` or `--check-devices` has findings.
    Findings,
    /// The filters left no test, and that is an error.
    NothingSelected,
    /// A signal stopped the tests.
    Interrupted,
    /// The shell of `--shell` ended with this status.
    Shell(u8),
    /// Tests ran here or elsewhere.
    Ran(Box<Run>),
}

/// All that the exit status of a run depends on, besides `--ignore-fail`.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// A config or a report had an error.
    has_error: bool,
    /// The run could not do what it was asked: cards were lost, a job of a merge is missing, or a guard tripped.
    fell_short: bool,
    /// Quarantined tests aside.
    pub has_failure: bool,
}

impl Standing {
    pub fn of(run: &Run) -> Standing {
        Standing {
            has_error: !run.info.errors.is_empty(),
            fell_short: run.info.fault.is_some() || !run.info.tripped.is_empty(),
            has_failure: run.results.iter().any(TestResult::is_red),
        }
    }

    /// The exit-status function. `docs/verdicts.md` is a table of it.
    fn status(self, ignore_fail: bool) -> u8 {
        match self {
            Standing { has_error: true, .. } => ERROR,
            Standing { fell_short: true, .. } => FAILED,
            Standing { has_failure: true, .. } if !ignore_fail => FAILED,
            _ => 0,
        }
    }

    pub fn is_red(self) -> bool {
        self.status(false) != 0
    }
}

/// Also prints an error that ended the task, and lit's remark on `--ignore-fail`.
pub fn exit_status(ending: anyhow::Result<Ending>, ignore_fail: bool) -> u8 {
    let run = match ending {
        Ok(Ending::Ran(run)) => run,
        Ok(Ending::Done) => return 0,
        Ok(Ending::Shell(status)) => return status,
        Ok(Ending::Findings) => return FAILED,
        Ok(Ending::NothingSelected) => return ERROR,
        Ok(Ending::Interrupted) => return INTERRUPTED,
        Err(error) => {
            if let Some(Shown { text, status }) = error.downcast_ref() {
                report::print(text);
                return *status;
            }
            diag::print(&format!("rlit: error: {error:#}\n"));
            return error.downcast_ref().map_or(ERROR, |config::Exit(status)| *status);
        }
    };
    let standing = Standing::of(&run);
    let status = standing.status(ignore_fail);
    if status == 0 && standing.is_red() {
        diag::print("\nExiting with status 0 instead of 1 because '--ignore-fail' was specified.\n");
    }
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ignore_fail_covers_failed_tests_and_nothing_else() {
        // By has_error, fell_short and has_failure: the status without --ignore-fail, and with it.
        let table = [[0, 0], [1, 0], [1, 1], [1, 1], [2, 2], [2, 2], [2, 2], [2, 2]];
        for (bits, expected) in table.into_iter().enumerate() {
            let standing = Standing { has_error: bits & 4 != 0, fell_short: bits & 2 != 0, has_failure: bits & 1 != 0 };
            assert_eq!([standing.status(false), standing.status(true)], expected, "{standing:?}");
        }
    }
}
