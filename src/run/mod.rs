//! The run loop: takes planned instances to their verdicts. `docs/extending.md` describes how the parts meet.
//!
//! `tasks` turns instances into the scheduler's tasks. Each of the `workers` asks the `dispatcher` for one and hands it
//! to the `executor`, which runs its attempts. `review` takes each attempt, with the `readings` of its card, to the
//! verdict function and does what that says: `faults` finds the culprit when several tests fail together, `shortcut`
//! and `rerun` find out whether a batch caused a failure, and `results` sends the verdicts on as events.

mod advice;
mod batches;
mod cache;
mod dispatcher;
mod executor;
mod faults;
mod readings;
mod rerun;
mod results;
mod review;
mod set_up;
mod shortcut;
mod stop;
mod tasks;
mod timetable;
mod workers;

pub use cache::{CacheOptions, Keys, Sources};
pub use timetable::{Slot, Timetable};

use crate::event::Events;
use crate::format::{self, Instance};
use crate::lease::{self, Cards, Clock, RunClock};
use dispatcher::Dispatcher;
use executor::Executor;
use results::Results;
use rlit_base::diag;
use rlit_os as os;
use rlit_schedule::Scheduler;
use rlit_verdict::Learned;
use rlit_verdict::TestName;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use stop::Stop;
use tasks::Tasks;

pub struct Options {
    /// `-j`.
    pub workers: usize,
    /// A `-j` above 1 was given, so a program's cases may be spread over processes.
    pub splits_programs: bool,
    pub max_failures: Option<usize>,
    pub max_time: Option<Duration>,
    pub device_wait: Duration,
    /// `--retries`: further attempts for every test, where its own allowance is smaller.
    pub retries: u32,
    pub stress: Option<u32>,
    /// `--order=smart`: the scheduler may put long and large device tests first.
    pub reorder: bool,
    /// `--mode build-only`: a test that is built has not had its turn.
    pub builds_only: bool,
    /// Off under `--skip-test-time-recording`.
    pub record_history: bool,
    /// What a `--timings` file knows, for the tests that this machine has no history of.
    pub learned: HashMap<TestName, Learned>,
    pub cache: Option<CacheOptions>,
    /// Whether [`Ending::sources`] is filled in.
    pub wants_sources: bool,
    /// Set for a replay, in place of the batches and the order that the run would choose.
    pub timetable: Option<Timetable>,
    pub execute: format::Options,
}

/// How the run as a whole went, beyond its verdicts.
#[derive(Default)]
pub struct Ending {
    pub interrupted: bool,
    /// Why the run fails whatever the verdicts are, such as every card of a target being lost.
    pub fault: Option<String>,
    pub sources: Sources,
}

/// A run that is ready to start.
pub struct Run<'a> {
    options: &'a Options,
    tasks: Tasks<'a>,
    scheduler: Scheduler,
}

impl<'a> Run<'a> {
    /// Fails if tests wait for each other in a circle.
    pub fn prepare(instances: &'a [Instance], options: &'a Options) -> anyhow::Result<Run<'a>> {
        let tasks = Tasks::new(instances, options);
        Ok(Run { scheduler: tasks.scheduler(options)?, tasks, options })
    }

    /// Runs the instances, in about their order, and sends exactly one result for each.
    pub fn run(self, events: &dyn Events) -> Ending {
        let Run { options, tasks, scheduler } = self;
        os::prepare();
        let wanted = options.workers.min(tasks.list.len()).max(1);
        let workers = wanted.min(os::max_parallel_tests().max(1));
        if workers < wanted {
            diag::warn(format_args!(
                "running {workers} tests at a time, not {wanted}: too few file descriptors (see `ulimit -n`)"
            ));
        }
        let clock: Arc<dyn Clock> = Arc::new(RunClock::start());
        // Inside a test's lease, the outer run has already reserved the memory, and may be waiting for this one.
        let folder = tasks::outer_lease().is_none().then(lease::shared_folder);
        let cards = Arc::new(Cards::new(tasks.cards.clone(), &tasks.pools, folder, clock));
        let stop = Arc::new(Stop::new(workers, Arc::downgrade(&cards)));
        let observing = cache::Observing::new(options).map(|it| it.among(tasks.instances));
        let shortcuts = shortcut::Shortcuts::new(&tasks, options);
        let executor = Executor::new(
            &tasks,
            options,
            &cards,
            &stop,
            observing.as_ref(),
            &shortcuts,
            Results::new(tasks.instances, options, events, &stop),
        );
        let dispatcher = Dispatcher::new(scheduler, &cards);
        let on_signal = stop.clone();
        os::on_interrupt(move || on_signal.raise(stop::Cause::Interrupt));
        workers::run(&dispatcher, &executor, workers);
        let fault = executor.conclude(dispatcher.into_paused());
        Ending {
            interrupted: stop.was_interrupted(),
            fault,
            sources: observing.map(|it| it.close()).unwrap_or_default(),
        }
    }
}
