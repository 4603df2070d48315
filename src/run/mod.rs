//! Drives the scheduler, runs instances and emits their results.

pub mod execute;
pub mod gtest;
pub mod python;

use crate::outcome::TestResult;
use crate::plan::Instance;
use std::time::Duration;

pub struct Options {
    pub workers: usize,
    pub max_failures: Option<usize>,
    pub max_time: Option<Duration>,
    pub device_wait: Duration,
    /// `--retries`: further attempts for every test, where its own allowance is smaller.
    pub retries: u32,
    pub stress: Option<u32>,
    /// `--order=smart`: the scheduler may put long and large device tests first.
    pub reorder: bool,
    /// Off under `--skip-test-time-recording`.
    pub record_history: bool,
    pub execute: execute::Options,
}

/// How the run as a whole went, beyond its verdicts.
#[derive(Default)]
pub struct Ending {
    pub interrupted: bool,
    /// Why the run fails whatever the verdicts are, such as every card of a target being lost.
    pub fault: Option<String>,
}

/// What happens during a run.
pub enum Event {
    /// The instance at this position has its result.
    Finished(usize, TestResult),
    /// The run stopped before this instance ended. It is SKIPPED, and like lit we print no result line.
    Abandoned(usize, TestResult),
}

/// Runs `instances`, in about that order, and sends exactly one event for each. `emit` is never called twice at once.
pub fn run(
    instances: &[Instance],
    options: &Options,
    emit: &mut (dyn FnMut(Event) + Send),
) -> Ending {
    todo!()
}
