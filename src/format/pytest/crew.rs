//! The workers of one suite: who serves a batch, and how their sessions end.
//!
//! One ordinary session ends last. It is told of the cases that ran elsewhere, so that `--junitxml`, coverage and other
//! plugins report on the whole run. If no such session is left, or a case of its own has run again, a new one starts.

use super::launch::{Launcher, Role, Surroundings};
use super::protocol::{Collected, Entry, Message, Order, distinct};
use super::worker::Worker;
use crate::format::cases::attempt::{Ending, log_of};
use crate::format::crew::{Closing, Crew};
use indexmap::IndexSet;
use parking_lot::Mutex;
use rlit_base::diag::{self, Level};
use rlit_os::{Resident, Stop, Tree};
use rlit_verdict::{Attempt, Verdict};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

/// The name of a failure that is no case's.
pub const OUTSIDE: &str = "(the pytest session)";
/// How many of the cases that differ between two workers are named.
const MOST_NAMED: usize = 5;

/// What the first worker has found out.
pub struct Roster {
    pub ids: IndexSet<Arc<str>>,
    pub launcher: Launcher,
    /// Those of a worker that has no card of its own.
    pub base: Surroundings,
    /// See [`Order::Shared`].
    pub shared: String,
    /// `None` for a run with no `-n` and no `-j`.
    pub size: Option<usize>,
    pub cards: usize,
    pub start_cost: Duration,
    /// The limit on collecting, and on ending a session.
    pub time_to_start: Option<Duration>,
    pub max_failures: Option<usize>,
    pub has_reports: bool,
}

/// When a session ends, among the others.
#[derive(Clone, Default)]
pub enum Turn {
    #[default]
    Any,
    /// The last one waits until this is dropped. It need not wait for the process, which may take a second to exit.
    BeforeLast(#[allow(dead_code)] Sender<()>),
    Last,
}

#[derive(Default)]
struct State {
    /// The one that has waited longest comes first.
    idle: Vec<Worker>,
    /// The slots of the workers that live.
    slots: BTreeSet<usize>,
    started: u32,
    reuses_workers: bool,
    /// The planned cases that no worker has been given yet.
    pending: BTreeSet<u32>,
    last_planned: u32,
    /// The worker that last ran each case.
    ran_in: HashMap<u32, u32>,
    /// The cases that have run out of device memory.
    short: HashSet<u32>,
    journal: BTreeMap<u32, Entry>,
    /// The workers whose sessions have a report on a case that has run again since.
    outdated: HashSet<u32>,
    nodes: Vec<String>,
    outside: Vec<Attempt>,
    /// What the last session printed as it ended.
    summary: String,
    /// Why pytest wants no more cases to run.
    halted: Option<Arc<str>>,
    has_told_of_difference: bool,
}

pub struct Workers {
    pub roster: Roster,
    state: Mutex<State>,
}

impl Workers {
    pub fn new(roster: Roster, idle: Vec<Worker>) -> Workers {
        let (slots, started) = (idle.iter().map(|worker| worker.role.slot).collect(), idle.len() as u32);
        Workers { roster, state: Mutex::new(State { idle, slots, started, ..State::default() }) }
    }

    pub fn plan(&self, case: u32) {
        let mut state = self.state.lock();
        state.pending.insert(case);
        state.last_planned = state.last_planned.max(case);
    }

    /// Notes that `cases` are about to run, and gives the case whose fixtures their worker should keep afterwards.
    /// As under pytest, only the last case of the run tears down those of the session.
    pub fn deal(&self, cases: &[u32]) -> Option<u32> {
        let State { pending, last_planned, .. } = &mut *self.state.lock();
        cases.iter().for_each(|case| _ = pending.remove(case));
        let last = *cases.last()?;
        let likeliest = pending.range(last..).next().or(pending.first()).copied();
        likeliest.or((last < *last_planned).then_some(last + 1))
    }

    pub fn reuses_workers(&self) -> bool {
        self.state.lock().reuses_workers
    }

    pub fn halted(&self) -> Option<Arc<str>> {
        self.state.lock().halted.clone()
    }

    pub fn halt(&self, why: &str) {
        self.state.lock().halted.get_or_insert_with(|| format!("pytest stopped the run: {why}").into());
    }

    /// Notes a case's latest attempt. `worker` is the serial of the session that knows of it, if one does.
    pub fn record(&self, case: u32, worker: Option<u32>, entry: Option<Entry>) {
        let State { ran_in, outdated, journal, .. } = &mut *self.state.lock();
        outdated.extend(worker.map_or(ran_in.get(&case).copied(), |worker| ran_in.insert(case, worker)));
        match entry {
            Some(entry) => drop(journal.insert(case, entry)),
            None => drop(journal.remove(&case)),
        }
    }

    pub fn note_shortage(&self, case: u32) {
        self.state.lock().short.insert(case);
    }

    /// An idle worker that has run none of `cases`, or else a new one. With `is_private`, it has run nothing at all, and
    /// will end with the batch.
    pub fn take(&self, surroundings: &Surroundings, cases: &[u32], is_private: bool) -> io::Result<Worker> {
        let mut state = self.state.lock();
        let was_short = cases.iter().any(|case| state.short.contains(case));
        let suits = |worker: &Worker| {
            // What ordinary cases have left in a worker may be the very memory that such a case lacked.
            if was_short && !worker.ran.is_subset(&state.short) {
                return false;
            }
            // The first worker stands for xdist's controller, so it is not spent on one case.
            let is_free = worker.ran.is_empty() && !worker.role.is_first && state.reuses_workers;
            let has_not_run = || !cases.iter().any(|case| worker.ran.contains(case));
            worker.surroundings == *surroundings && if is_private { is_free } else { has_not_run() }
        };
        if let Some(place) = state.idle.iter().rposition(suits) {
            let worker = state.idle.remove(place);
            worker.resident.set_idle(false);
            return Ok(worker);
        }
        // Leases do not fall evenly on the cards, so each further card may keep a worker more.
        let most = self.roster.size.map_or(1, |size| size + self.roster.cards - 1);
        if !is_private && state.slots.len() >= most && !state.idle.is_empty() {
            let place = state.idle.iter().position(|worker| !worker.role.is_first).unwrap_or(0);
            let replaced = state.idle.remove(place);
            drop(state);
            self.retire(vec![replaced], None);
        } else {
            drop(state);
        }
        self.start(surroundings, self.roster.size)
    }

    fn start(&self, surroundings: &Surroundings, workers: Option<usize>) -> io::Result<Worker> {
        let Roster { launcher, shared, .. } = &self.roster;
        let started = launcher.start(surroundings)?;
        let mut state = self.state.lock();
        let role = Role { is_first: false, workers, slot: (0..).find(|&slot| state.slots.insert(slot)).unwrap_or(0) };
        state.started += 1;
        let mut worker = Worker::new(started, surroundings.clone(), role, state.started);
        drop(state);
        worker.send(&launcher.setup(role, &surroundings.env, &[]));
        worker.send(&Order::Shared(shared));
        Ok(worker)
    }

    /// Keeps a worker, which is in no test's tree, for a later batch.
    pub fn keep(&self, mut worker: Worker) {
        worker.echo = None;
        worker.resident.set_idle(true);
        self.state.lock().idle.push(worker);
    }

    /// Kills what is left of a worker that is in `tree`.
    pub fn discard(&self, worker: Worker, tree: &Tree) {
        worker.resident.leave(tree);
        let slot = worker.role.slot;
        drop(worker);
        self.state.lock().slots.remove(&slot);
    }

    /// Waits until a worker in `tree` has collected its cases. The error is its exit status.
    pub fn await_collection(&self, worker: &mut Worker, tree: &Tree) -> Result<(), i32> {
        while worker.places.is_none() {
            if let Message::Collected(collected) = worker.hear(tree)? {
                worker.note_capturing(&collected);
                worker.take_console();
                worker.places = Some(self.match_cases(*collected));
            }
        }
        Ok(())
    }

    fn match_cases(&self, collected: Collected) -> Result<Vec<u32>, String> {
        let (ours, theirs) = (&self.roster.ids, distinct(collected.ids));
        let places: Option<Vec<_>> = ours.iter().map(|id| theirs.get_index_of(id).map(|place| place as u32)).collect();
        if let Some(places) = places.filter(|_| theirs.len() == ours.len()) {
            return Ok(places);
        }
        let mut text = "pytest's workers collected different cases. Their ids must not depend on chance, the time, \
            the process or its variables.\n"
            .to_owned();
        for (whose, these, those) in [("the first", ours, &theirs), ("a later one", &theirs, ours)] {
            text.extend(these.difference(those).take(MOST_NAMED).map(|id| format!("  only in {whose}: {id}\n")));
        }
        let errors = collected.problems.iter().filter(|problem| problem.is_error).take(1);
        text.extend(errors.map(|error| format!("A later one could not collect {}:\n{}\n", error.id, error.text)));
        if !std::mem::replace(&mut self.state.lock().has_told_of_difference, true) {
            diag::emit(Level::Error, None, text.trim_end());
        }
        Err(text)
    }

    /// Ends the session of a worker that is in `tree`. Returns the failures that this brought to light.
    pub fn finish(&self, mut worker: Worker, tree: &Tree, limit: Option<Duration>, mut turn: Turn) -> Vec<Attempt> {
        let is_last = matches!(turn, Turn::Last);
        tree.set_time_limit(limit);
        let (mut failures, mut has_finished, mut has_failed_cases) = (Vec::new(), false, false);
        if self.await_collection(&mut worker, tree).is_ok() {
            let state = self.state.lock();
            let is_news = |case: &u32| is_last && state.ran_in.get(case) != Some(&worker.serial);
            let journal = state.journal.iter().filter(|(case, _)| is_news(case)).map(|(_, entry)| entry).collect();
            let nodes = if is_last { &state.nodes[..] } else { &[] };
            worker.send(&Order::Finish { is_last, journal, nodes });
        }
        let status = loop {
            match worker.hear(tree) {
                Ok(Message::Outside(log)) => failures.push(Attempt::new(Verdict::Fail, log + "\n")),
                Ok(Message::Finished { has_failed_cases: failed, node }) => {
                    (has_finished, has_failed_cases) = (true, failed);
                    self.state.lock().nodes.push(node);
                    drop(std::mem::take(&mut turn));
                }
                Ok(_) => {}
                Err(status) => break status,
            }
        };
        let (console, stop) = (worker.take_console(), tree.stopped());
        if is_last && !console.trim_ascii().is_empty() {
            self.state.lock().summary = format!("\n{}\n", String::from_utf8_lossy(console.trim_ascii()));
        }
        let is_explained = has_finished && (status == 0 || (status == 1 && has_failed_cases));
        if !is_explained && stop != Some(Stop::Cancelled) {
            let ending = Ending { status, exceeded: limit.filter(|_| stop == Some(Stop::TimedOut)) };
            let Roster { launcher, .. } = &self.roster;
            let mut log = log_of(&launcher.line(launcher.arguments.iter().map(String::as_str)), &console);
            log.extend(format!("pytest failed outside its cases.\n{}", ending.describe()).bytes());
            failures.push(Attempt::new(ending.verdict(), log));
        }
        self.discard(worker, tree);
        failures
    }

    /// Ends the session of an idle worker. Its failures are reported when the run is over.
    fn finish_idle(&self, mut worker: Worker, turn: Turn) {
        let tree = Tree::default();
        worker.enter(&tree, None);
        let failures = self.finish(worker, &tree, self.roster.time_to_start, turn);
        self.state.lock().outside.extend(failures);
    }

    /// Ends the sessions of idle workers side by side, and then that of `last`.
    fn retire(&self, workers: Vec<Worker>, last: Option<Worker>) {
        let (under_way, all_finished) = channel();
        std::thread::scope(|scope| {
            for worker in workers {
                let turn = Turn::BeforeLast(under_way.clone());
                // A worker for which no thread can be had is killed.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || self.finish_idle(worker, turn));
            }
            drop(under_way);
            let _ = all_finished.recv();
            last.into_iter().for_each(|worker| self.finish_idle(worker, Turn::Last));
        });
    }
}

impl Crew for Workers {
    fn size(&self) -> usize {
        self.roster.size.unwrap_or(1)
    }

    fn max_failures(&self) -> Option<usize> {
        self.roster.max_failures
    }

    fn open(&self, reuses_workers: bool) {
        let mut state = self.state.lock();
        (state.reuses_workers, state.halted) = (reuses_workers, None);
    }

    fn dismiss(&self, in_the_way: &dyn Fn(&Resident) -> bool) {
        let workers = self.state.lock().idle.extract_if(.., |worker| in_the_way(&worker.resident)).collect();
        self.retire(workers, None);
    }

    fn close(&self) -> Closing {
        let mut state = self.state.lock();
        let mut idle = std::mem::take(&mut state.idle);
        let can_be_last =
            |it: &Worker| it.is_ordinary() && !state.outdated.contains(&it.serial) && !it.resident.has_ended();
        let last = idle.iter().rposition(can_be_last).map(|place| idle.remove(place));
        let is_wanted = self.roster.has_reports || !state.journal.is_empty();
        drop(state);
        let complain = |error: &io::Error| diag::emit(Level::Error, None, format_args!("cannot run pytest: {error}"));
        let start = || is_wanted.then(|| self.start(&self.roster.base, None))?.inspect_err(complain).ok();
        self.retire(idle, last.or_else(start));
        let State { outside, summary, .. } = &mut *self.state.lock();
        let failures = outside.drain(..).map(|attempt| (OUTSIDE.to_owned(), attempt)).collect();
        Closing { failures, summary: std::mem::take(summary) }
    }
}
