//! Drives the scheduler, runs instances and emits their results.

pub mod execute;
pub mod gtest;
pub mod python;

use crate::outcome::{Attempt, TestResult, Verdict};
use crate::plan::{Action, Instance};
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
    let began = std::time::Instant::now();
    let next = std::sync::atomic::AtomicUsize::new(0);
    let emit = std::sync::Mutex::new(emit);
    let card = std::sync::Mutex::new(());
    crate::os::prepare();
    let work = |worker: u32| loop {
        let position = next.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let Some(instance) = instances.get(position) else {
            break;
        };
        let result = match &instance.action {
            Action::Decided(verdict, log) => {
                instance.result(Attempt::new(verdict.clone(), log.as_bytes()))
            }
            Action::Run(job) => {
                let allowed = job.retries.max(options.retries) + 1;
                let mut attempts = Vec::new();
                let mut last = loop {
                    let started = began.elapsed();
                    let tree = crate::os::Tree::default();
                    let mut execution =
                        execute::Execution::new(instance, job, &options.execute, tree.clone());
                    let mut wants = job.lease.as_ref().is_some_and(|need| need.from_start);
                    let mut attempt = loop {
                        let need = job.lease.as_ref().filter(|_| wants);
                        let _held = need.map(|_| card.lock());
                        let devices = need.map_or(&[][..], |n| &n.devices[..n.count as usize]);
                        match execution.advance(devices) {
                            execute::Progress::Finished(attempt) => break attempt,
                            execute::Progress::WantsDevice => wants = true,
                            execute::Progress::DoneWithDevice => wants = false,
                        }
                    };
                    tree.end();
                    (attempt.started, attempt.worker) = (started, worker);
                    if attempt.verdict != Verdict::Fail || attempts.len() + 1 >= allowed as usize {
                        break attempt;
                    }
                    attempts.push(attempt);
                };
                last.verdict = match last.verdict {
                    Verdict::Pass if !attempts.is_empty() => Verdict::FlakyPass,
                    Verdict::Pass if job.expect_failure => Verdict::XPass,
                    Verdict::Fail if job.expect_failure => Verdict::XFail,
                    verdict => verdict,
                };
                TestResult {
                    earlier: attempts,
                    allowed_attempts: allowed,
                    ..instance.result(last)
                }
            }
        };
        emit.lock().unwrap()(Event::Finished(position, result));
    };
    std::thread::scope(|scope| {
        for worker in 0..options.workers.min(instances.len()) {
            scope.spawn(move || work(worker as u32));
        }
    });
    Ending::default()
}
