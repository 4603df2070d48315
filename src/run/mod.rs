//! Drives the scheduler, runs instances and emits their results.
//!
//! `layout` turns instances into the scheduler's tasks, and `workers` ask it for them. `cards` keeps the scheduler
//! told of live memory and of other runs, `trial` decides whether a test goes again, and `history` carries what was
//! measured to the next run.

mod active;
mod advice;
#[path = "../lease/table.rs"]
mod books;
#[path = "../lease/cards.rs"]
mod cards;
#[path = "executor.rs"]
mod driver;
#[path = "../format/context.rs"]
pub mod execute;
#[path = "../format/gtest_shards/execute.rs"]
pub mod gtest;
#[path = "../lease/health.rs"]
mod health;
#[path = "../lease/history.rs"]
mod history;
#[path = "tasks.rs"]
mod layout;
#[path = "../lease/shared.rs"]
mod ledger;
#[path = "../format/python/mod.rs"]
pub mod python;
mod results;
#[path = "retry.rs"]
mod trial;
#[path = "../lease/usage.rs"]
mod usage;
mod workers;

use crate::outcome::TestResult;
use crate::plan::Instance;
use std::sync::{Mutex, MutexGuard, PoisonError};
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
    Abandoned(TestResult),
}

/// Runs `instances`, in about that order, and sends exactly one event for each. `emit` is never called twice at once.
pub fn run(instances: &[Instance], options: &Options, emit: &mut (dyn FnMut(Event) + Send)) -> Ending {
    crate::os::prepare();
    let driver = driver::Driver::new(instances, options, emit);
    workers::run(&driver);
    driver.conclude()
}

/// A panic in one test must not take the locks, and so the other tests, with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
