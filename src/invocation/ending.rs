//! How a task ended, and the exit status that stands for it.

use crate::report::Run;
use crate::{config, diag};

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
            diag::print(&format!("rlit: error: {error:#}\n"));
            return error.downcast_ref().map_or(ERROR, |config::Exit(status)| *status);
        }
    };
    if !run.info.errors.is_empty() {
        ERROR
    } else if run.info.fault.is_some() || !run.info.tripped.is_empty() {
        FAILED
    } else if !run.results.iter().any(|result| result.verdict().is_failure()) {
        0
    } else if ignore_fail {
        diag::print("\nExiting with status 0 instead of 1 because '--ignore-fail' was specified.\n");
        0
    } else {
        FAILED
    }
}
