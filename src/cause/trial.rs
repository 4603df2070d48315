//! Runs a failing test once with some of its suspects. That is a trial.

use super::leftovers::{Snapshot, Witness};
use super::record::is_outside;
use super::scene::{Scene, Timing};
use super::search::SuspectId;
use crate::event::{Event, Events};
use crate::format::Instance;
use crate::run;
use crate::select::order;
use parking_lot::Mutex;
use rlit_os as os;
use rlit_verdict::{Attempt, TestName, TestResult, Verdict};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The most tests that a trial runs at once, unless the recorded run had more workers.
const MOST_AT_ONCE: usize = 64;

/// Why no more trials can be made.
#[derive(Debug)]
pub enum Halt {
    Interrupted,
    /// `--max-time` is over.
    OutOfTime,
    /// The failing test does not get to run on this machine, for this reason.
    CannotRun(String),
    /// The test passed alone at first, and now keeps failing alone.
    LastingState,
}

/// Gathers the results of a run that has no reports.
#[derive(Default)]
pub struct Collected(pub Mutex<HashMap<TestName, TestResult>>);

impl Events for Collected {
    fn send(&self, event: Event) {
        if let Event::Finished(_, result) | Event::Unplanned(result) = event {
            self.0.lock().insert(result.name.clone(), result);
        }
    }

    fn wants_progress(&self) -> bool {
        false
    }

    fn wait_for_room(&self, _: &dyn Fn() -> bool) {}
}

pub struct Trial {
    /// Of the failing test.
    pub result: TestResult,
    pub others: HashMap<TestName, TestResult>,
}

pub struct Runner {
    options: run::Options,
    /// How many workers the recorded run had.
    recorded_workers: usize,
    /// The instances that others cannot do without.
    fixtures: Vec<Instance>,
    deadline: Option<Instant>,
    /// Set by a signal that comes between two trials.
    interrupted: Arc<AtomicBool>,
    /// One serves all trials, since a thread or process that one of them starts may work for the next too.
    witness: Arc<Witness>,
    /// The folders that now hold files which tests had left behind.
    pub moved_to: BTreeSet<PathBuf>,
    pub trials: u32,
}

impl Runner {
    pub fn new(options: run::Options, recorded_workers: usize, instances: &[Instance]) -> Runner {
        let needed: BTreeSet<_> = instances.iter().flat_map(|it| it.test.format.companions()).collect();
        Runner {
            deadline: options.max_time.map(|limit| os::now() + limit),
            options: run::Options {
                retries: 0,
                stress: None,
                repeat: None,
                max_failures: None,
                stops_on_failure: false,
                record_history: false,
                ..options
            },
            recorded_workers,
            fixtures: instances.iter().filter(|it| needed.contains(&it.test.path)).cloned().collect(),
            interrupted: Arc::default(),
            witness: Arc::default(),
            moved_to: BTreeSet::new(),
            trials: 0,
        }
    }

    /// Each trial has a new temporary folder, runs the config's `setup` and `teardown`, and is cleared up after.
    /// One that observing has disturbed is made again unobserved.
    pub fn run(&mut self, scene: &Scene<'_>, chosen: &[SuspectId], timing: Timing) -> Result<Trial, Halt> {
        let mut created = None;
        let (trial, was_disturbed) = self.run_once(scene, chosen, timing, &mut created)?;
        if was_disturbed {
            return Ok(self.run_once(scene, chosen, timing, &mut created)?.0);
        }
        Ok(trial)
    }

    /// `created` are the files to clear afterwards. If they are not known, the tests are observed to learn them.
    /// Also returns whether that may have disturbed the tests.
    fn run_once(
        &mut self,
        scene: &Scene<'_>,
        chosen: &[SuspectId],
        timing: Timing,
        created: &mut Option<HashSet<PathBuf>>,
    ) -> Result<(Trial, bool), Halt> {
        let lack = match is_outside(scene.failure.result) {
            true => "none of the tests that led to it is in both the results file and the given paths",
            false => "the given paths have no such test",
        };
        let failing = scene.failure.instance.ok_or_else(|| Halt::CannotRun(lack.into()))?;
        if let crate::format::Action::Decided(verdict, log) = &failing.action {
            let why = verdict.reason().map_or(&**log, |reason| &reason.text);
            return Err(Halt::CannotRun(format!("it is {} here: {}", verdict.code(), why.trim_end())));
        }
        let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(os::now()));
        if time_left == Some(Duration::ZERO) {
            return Err(Halt::OutOfTime);
        }
        let (mut instances, timetable) = scene.arrange(chosen, timing);
        self.add_fixtures(&mut instances);
        let overlapping = timetable.slots.iter().filter(|slot| slot.delay.is_some()).count();
        self.options.workers = overlapping.min(MOST_AT_ONCE).max(self.recorded_workers);
        (self.options.timetable, self.options.max_time) = (Some(timetable), time_left);
        self.options.execute.temporary = Default::default();

        let (snapshot, collected) = (Snapshot::take(&instances), Collected::default());
        let prepared = run::Run::prepare(&instances, &self.options);
        let prepared = prepared.map_err(|error| Halt::CannotRun(format!("{error:#}")))?;
        // What lasts as long as rlit does is started here, where it does not become observed.
        os::prepare();
        self.watch_for_signals();
        self.witness.take();
        let run = || prepared.run(&collected);
        let ending = if created.is_some() { run() } else { os::observe(self.witness.clone(), run) };
        let seen = self.witness.take();
        self.watch_for_signals();
        snapshot.restore(created.get_or_insert(seen.created), failing, &mut self.moved_to);
        self.trials += 1;

        let mut others = collected.0.into_inner();
        let mut result = others.remove(&failing.name());
        if let Some(outside) = scene.outside {
            result = result.map(|own| result_outside(&outside.result.name, failing, own, &others));
        }
        match (result, ending.fault) {
            _ if ending.interrupted || self.interrupted.load(Ordering::Relaxed) => Err(Halt::Interrupted),
            (Some(result), _) if result.verdict().is_failure() => Ok((Trial { result, others }, seen.was_disturbed)),
            (_, Some(fault)) => Err(Halt::CannotRun(fault)),
            (Some(result), None) => Ok((Trial { result, others }, seen.was_disturbed)),
            (None, None) => Err(Halt::OutOfTime),
        }
    }

    fn watch_for_signals(&self) {
        let interrupted = self.interrupted.clone();
        os::on_interrupt(move || interrupted.store(true, Ordering::Relaxed));
    }

    fn add_fixtures(&self, instances: &mut Vec<Instance>) {
        if self.fixtures.is_empty() {
            return;
        }
        let present: BTreeSet<_> = instances.iter().map(Instance::name).collect();
        let mut absent = self.fixtures.iter().filter(|it| !present.contains(&it.name())).cloned().collect();
        order::add_companions(instances, &mut absent);
    }
}

/// What a trial showed of the failure outside any test that is called `name`. `own` is the result of `leading`.
fn result_outside(
    name: &TestName,
    leading: &Instance,
    own: TestResult,
    others: &HashMap<TestName, TestResult>,
) -> TestResult {
    let mut result = match others.values().find(|it| it.name.suite == name.suite && it.name.path == name.path) {
        Some(failure) => failure.clone(),
        // The test did not run, and so neither did what follows it.
        None if matches!(own.verdict(), Verdict::Unresolved | Verdict::Unsupported(_)) => own,
        None if own.notes.as_ref().is_some_and(|notes| notes.waited_in_vain) => own,
        None => leading.result(Attempt::new(Verdict::Pass, "It did not fail this time.\n")),
    };
    result.name = name.clone();
    result
}
