//! The run loop: takes planned instances to their verdicts. `docs/extending.md` describes how the parts meet.
//!
//! Each of the `workers` asks the `dispatcher` for a task and hands it to the `executor`, which runs its attempts and
//! has each one reviewed.

mod dispatcher;
mod executor;
mod load;
mod workers;

pub use crate::tasks::Options;
pub use load::most_workers;

use crate::cache::{self, Sources};
use crate::event::Events;
use crate::format::Instance;
use crate::lease::{self, Cards, Clock, RunClock};
use crate::review::overlap::Overlap;
use crate::review::results::Results;
use crate::review::shortcut;
use crate::review::stop::{self, Stop};
use crate::tasks::{self, Tasks};
use dispatcher::Dispatcher;
use executor::Executor;
use rlit_base::diag;
use rlit_os as os;
use rlit_schedule::Scheduler;
use std::sync::Arc;

/// How the run as a whole went, beyond its verdicts.
#[derive(Default)]
pub struct Ending {
    pub interrupted: bool,
    /// Why the run fails whatever the verdicts are, such as every card of a target being lost.
    pub fault: Option<String>,
    pub sources: Sources,
    /// What the plugins of a pytest suite have printed in the end, such as a table of coverage.
    pub summaries: Vec<String>,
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
        Ok(Run { scheduler: tasks.scheduler(options, None)?, tasks, options })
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
        let overlap = Overlap::new(&tasks);
        let executor = Executor::new(
            &tasks,
            options,
            &cards,
            &stop,
            observing.as_ref(),
            &shortcuts,
            Results::new(tasks.instances, options, events, &stop).with_overlap(overlap.as_ref()),
        );
        let mut dispatcher = Dispatcher::new(scheduler, &cards);
        let on_signal = stop.clone();
        os::on_interrupt(move || on_signal.raise(stop::Cause::Interrupt));
        tasks.crews.iter().for_each(|(_, crew)| crew.open(options.reuses_workers()));
        workers::run(&dispatcher, &executor, workers);
        while let Some(pass) = overlap.as_ref().filter(|_| stop.cause().is_none()).and_then(Overlap::next_pass) {
            executor.reviewer.report_cleared(true);
            let scheduler = tasks.scheduler(options, Some(&pass)).expect("tasks wait only for those in earlier places");
            dispatcher = Dispatcher::new(scheduler, &cards);
            workers::run(&dispatcher, &executor, workers);
        }
        let mut summaries = Vec::new();
        let fault =
            executor.conclude(dispatcher.into_paused(), &mut summaries).or(overlap.as_ref().and_then(Overlap::fault));
        if options.record_history && options.timetable.is_none() {
            overlap.iter().for_each(Overlap::save);
            if stop.cause().is_none() {
                tasks.say_saving(options);
            }
        }
        Ending {
            interrupted: stop.was_interrupted(),
            fault,
            summaries,
            sources: observing.map(|it| it.close()).unwrap_or_default(),
        }
    }
}
