//! `--stress` with workers to spare: several series of one test's rounds run side by side, each with its own `%t`.
//!
//! The first round is observed. Only a test that passed it and kept to its own files gets more than one series.

use crate::event::{Event, Events, InstanceId, LiveOutput};
use crate::format::lines::RunLines;
use crate::format::{self, Instance, Series};
use crate::plan::{Mode, Planner};
use crate::review::stop::Cause;
use crate::run::{Ending, Options, Run};
use crate::select::times::{self, Time};
use anyhow::Result;
use parking_lot::Mutex;
use rlit_verdict::{Attempt, TestResult, Verdict, join_rounds};
use std::any::Any;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

/// With fewer, waiting for the first round costs more than the series can save.
const LEAST_ROUNDS: u32 = 4;

/// Whether this run is one for [`run`].
pub fn can_spread(selected: &[Instance], planner: &Planner, options: &Options) -> bool {
    let running = || selected.iter().filter(|instance| instance.job().is_some());
    // A set-up would run twice, and so would whatever counts the time or the failures of a run.
    let is_plain =
        |it: &Instance| (&*it.test.format as &dyn Any).is::<RunLines>() && it.test.config().set_ups.is_empty();
    options.stress.is_some_and(|rounds| rounds >= LEAST_ROUNDS)
        && (options.max_time.is_none() && options.repeat.is_none() && !options.stops_on_failure)
        && options.max_failures.is_none_or(|most| most == 1)
        && planner.options.mode == Mode::Full
        && !(options.wants_sources || options.execute.update_tests || options.execute.no_execute)
        && options.execute.wrapper.is_none()
        && options.execute.valgrind.is_empty()
        && running().count() < options.workers
        && running().all(is_plain)
        && rlit_os::check_observing().is_ok()
}

/// Runs all the rounds, and sends one result for each instance.
pub fn run(selected: &[Instance], planner: &Planner, options: &mut Options, events: &dyn Events) -> Ending {
    let (began, rounds) = (Instant::now(), options.stress);
    let origins = Vec::from_iter((0..selected.len()).map(InstanceId));
    let mut joiner = Joiner { selected, events, origins, delay: Duration::ZERO, held: Mutex::default() };
    let carry_out = |instances: &[Instance], options: &Options, joiner: &Joiner<'_>| -> Result<Ending> {
        Ok(Run::prepare(instances, options)?.run(joiner))
    };
    let failed = |error: anyhow::Error| Ending { fault: Some(format!("{error:#}")), ..Ending::default() };

    (options.stress, options.wants_sources) = (Some(1), true);
    let mut ending = carry_out(selected, options, &joiner).unwrap_or_else(failed);
    (options.stress, options.wants_sources) = (rounds, false);

    let firsts = Vec::from_iter(joiner.held.lock().iter().map(|(id, held)| (*id, held.results[0].clone())));
    let is_at_limit = options.max_failures.is_some() && firsts.iter().any(|(_, first)| first.is_red());
    let goes_on = |(_, first): &&(InstanceId, TestResult)| {
        !matches!(first.verdict(), Verdict::Unsupported(_) | Verdict::Unresolved)
    };
    let unfinished = Vec::from_iter(firsts.iter().filter(goes_on));
    if ending.interrupted || is_at_limit {
        let cause = if ending.interrupted { Cause::Interrupt } else { Cause::MaxFailures };
        for (id, _) in unfinished {
            let rest = Attempt::new(Verdict::Skipped(cause.reason()), "");
            joiner.send(Event::Abandoned(*id, selected[id.0].result(rest)));
        }
    } else if !unfinished.is_empty() {
        let (left, share) = (rounds.unwrap_or(1) - 1, options.workers.div_ceil(unfinished.len()));
        let mut all = Vec::new();
        joiner.origins.clear();
        for (id, first) in unfinished {
            let instance = &selected[id.0];
            let is_safe = *first.verdict() == Verdict::Pass && ending.sources.self_contained.contains(id);
            let spread = (is_safe && !names_its_folder(instance)).then(|| in_series(instance, left, share, planner));
            all.extend(spread.flatten().unwrap_or_else(|| in_series(instance, left, 1, planner).unwrap_or_default()));
            joiner.origins.resize(all.len(), *id);
        }
        joiner.delay = began.elapsed();
        let rest = carry_out(&all, options, &joiner).unwrap_or_else(failed);
        (ending.interrupted, ending.fault) = (rest.interrupted, ending.fault.or(rest.fault));
    }
    joiner.close(options);
    ending
}

/// Such a test may check the path of `%t`, which differs between series.
fn names_its_folder(instance: &Instance) -> bool {
    std::fs::read(instance.test.source_path()).map_or(true, |text| memchr::memmem::find(&text, b"Output").is_some())
}

/// Shares out the rounds among up to `most` copies. The first keeps its plan. `None` if another cannot be planned.
fn in_series(instance: &Instance, rounds: u32, most: usize, planner: &Planner) -> Option<Vec<Instance>> {
    let count = rounds.min(most.try_into().unwrap_or(u32::MAX));
    let copy = |number: u32| {
        let mut copy = instance.clone();
        copy.series = NonZeroU32::new((rounds - number).div_ceil(count)).map(|rounds| Series { number, rounds });
        copy.target.take_if(|_| number > 0 && !instance.named);
        copy
    };
    let mut all = Vec::from_iter((0..count).map(copy));
    format::plan_all(&mut all[1..], planner).ok()?;
    all.iter().all(|copy| copy.job().is_some()).then_some(all)
}

/// Holds the result of each series until the run is over.
struct Joiner<'a> {
    selected: &'a [Instance],
    events: &'a dyn Events,
    /// For each instance that is being run, the selected one of which it is a series.
    origins: Vec<InstanceId>,
    /// From the start of the run to the moment from which the results' times count.
    delay: Duration,
    held: Mutex<BTreeMap<InstanceId, Held>>,
}

#[derive(Default)]
struct Held {
    results: Vec<TestResult>,
    was_stopped: bool,
}

impl Joiner<'_> {
    fn hold(&self, id: InstanceId, mut result: TestResult, was_stopped: bool) {
        let (started, worker) = (result.last.started + self.delay, result.last.worker);
        result.last.place(started, worker);
        result.earlier.iter_mut().for_each(|attempt| attempt.started += self.delay);
        result.leases_mut().for_each(|it| (it.from, it.until) = (it.from + self.delay, it.until + self.delay));
        let all = &mut *self.held.lock();
        let held = all.entry(id).or_default();
        held.results.push(result);
        held.was_stopped |= was_stopped;
    }

    fn close(self, options: &Options) {
        let mut failures = Vec::new();
        for (id, Held { results, was_stopped }) in self.held.into_inner() {
            let Some(result) = join_rounds(results) else { continue };
            if result.verdict().is_failure() {
                let elapsed = result.attempts().map(|attempt| attempt.elapsed).sum();
                failures.push((&self.selected[id.0], Time::failed(elapsed)));
            }
            self.events.send(match result.verdict() {
                Verdict::Skipped(_) if was_stopped => Event::Abandoned(id, result),
                _ => Event::Finished(id, result),
            });
        }
        // A series that passed may have recorded its time after one that failed.
        if options.record_history {
            times::record(failures.into_iter());
        }
    }
}

impl Events for Joiner<'_> {
    fn send(&self, event: Event) {
        let origin = |id: InstanceId| self.origins[id.0];
        let runs = |id: InstanceId| self.selected[origin(id).0].job().is_some();
        self.events.send(match event {
            Event::Finished(id, result) if runs(id) => return self.hold(origin(id), result, false),
            Event::Abandoned(id, result) if runs(id) => return self.hold(origin(id), result, true),
            Event::Waiting { id, name, wants } => Event::Waiting { id: origin(id), name, wants },
            Event::Started { id, name, devices, usual_time } => {
                Event::Started { id: origin(id), name, devices, usual_time }
            }
            Event::Retried { id } => Event::Retried { id: origin(id) },
            other => other,
        });
    }

    fn wants_progress(&self) -> bool {
        self.events.wants_progress()
    }

    fn live_output(&self) -> Option<LiveOutput> {
        self.events.live_output()
    }

    fn wait_for_room(&self, give_up: &dyn Fn() -> bool) {
        self.events.wait_for_room(give_up);
    }
}
