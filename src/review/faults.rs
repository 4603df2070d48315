//! Finds the culprit when a device fault or a hang takes down several tests.
//!
//! A test that faults or hangs in company waits until the tests beside it have ended. If none of them failed in the
//! same way, its failure stands. Otherwise each of them runs again alone, one at a time across the whole machine,
//! since a reset reaches every card. Those that fail again are the culprits, and the passes of the others are held
//! back until they can name them.

use crate::lease::Observed;
use rlit_schedule::{CardId, TaskId};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Tests that ran beside it have yet to end.
    Undecided,
    /// No other test failed with it, or the run stopped.
    Stands,
    /// It is to run again alone.
    Suspect,
    Innocent,
    Culprit,
}

struct Fault {
    task: TaskId,
    name: Arc<str>,
    cards: Vec<CardId>,
    /// The tests that were seen on its cards, whichever they had leased.
    beside: BTreeSet<Arc<str>>,
    from: Duration,
    until: Duration,
    /// rlit itself saw the card reset, or hang every test.
    confirmed: bool,
    state: State,
}

impl Fault {
    fn came_with(&self, other: &Fault) -> bool {
        let met = self.beside.contains(&other.name) || other.beside.contains(&self.name);
        let same_place =
            met || self.confirmed || other.confirmed || self.cards.iter().any(|card| other.cards.contains(card));
        self.task != other.task && same_place && self.from <= other.until && other.from <= self.until
    }
}

/// `T` is a test whose pass is held back.
pub struct Faults<T> {
    faults: Vec<Fault>,
    /// The tasks that have a lease whose attempts are not yet judged: their cards, and since when.
    unjudged: HashMap<TaskId, (Vec<CardId>, Duration)>,
    /// The one task whose suspects are running again.
    turn: Option<TaskId>,
    held: Vec<(FaultId, T)>,
}

impl<T> Default for Faults<T> {
    fn default() -> Self {
        Faults { faults: Vec::new(), unjudged: HashMap::new(), turn: None, held: Vec::new() }
    }
}

impl<T> Faults<T> {
    pub fn lease_began(&mut self, task: TaskId, cards: &[CardId], at: Duration) {
        self.unjudged.insert(task, (cards.to_vec(), at));
    }

    /// When the task's present lease began.
    pub fn lease_start(&self, task: TaskId) -> Option<Duration> {
        self.unjudged.get(&task).map(|(_, since)| *since)
    }

    /// Every attempt of the task's last lease has been judged.
    pub fn lease_judged(&mut self, task: TaskId) {
        self.unjudged.remove(&task);
    }

    /// Notes an attempt that faulted or hung.
    pub fn note(&mut self, task: TaskId, name: Arc<str>, observed: &Observed, confirmed: bool) -> FaultId {
        let Observed { mut cards, in_sight, beside, from, until, .. } = observed.clone();
        cards.extend(in_sight);
        self.faults.push(Fault { task, name, cards, beside, from, until, confirmed, state: State::Undecided });
        FaultId(self.faults.len() - 1)
    }

    fn decide(&mut self, id: FaultId) -> State {
        let fault = &self.faults[id.0];
        if fault.state == State::Undecided {
            let is_shared = self.faults.iter().any(|other| other.state != State::Stands && other.came_with(fault));
            let may_follow = |(task, (cards, since)): (&TaskId, &(Vec<CardId>, Duration))| {
                *task != fault.task && *since <= fault.until && cards.iter().any(|card| fault.cards.contains(card))
            };
            if fault.confirmed || is_shared {
                self.faults[id.0].state = State::Suspect;
            } else if !self.unjudged.iter().any(may_follow) {
                self.faults[id.0].state = State::Stands;
            }
        }
        self.faults[id.0].state
    }

    /// Whether a task that waits on these faults can go on. If it has suspects, this gives it the turn to run them.
    pub fn try_proceed(&mut self, task: TaskId, ids: impl Iterator<Item = FaultId>) -> bool {
        let states: Vec<_> = ids.map(|id| self.decide(id)).collect();
        !states.contains(&State::Undecided)
            && (!states.contains(&State::Suspect) || *self.turn.get_or_insert(task) == task)
    }

    pub fn is_suspect(&self, id: FaultId) -> bool {
        self.faults[id.0].state == State::Suspect
    }

    /// The task has ended, and with it any turn that it had.
    pub fn task_ended(&mut self, task: TaskId) {
        self.turn.take_if(|turn| *turn == task);
    }

    /// The test failed when it was alone too. `again` says that it was with a fault or a hang.
    pub fn failed_alone(&mut self, id: FaultId, again: bool) {
        let state = &mut self.faults[id.0].state;
        *state = if again || *state == State::Culprit { State::Culprit } else { State::Innocent };
    }

    pub fn passed_alone(&mut self, fault: FaultId, test: T) {
        self.faults[fault.0].state = State::Innocent;
        self.held.push((fault, test));
    }

    /// The held passes with their culprits, if no test is still under suspicion or if `run_is_over`.
    pub fn take_cleared(&mut self, run_is_over: bool) -> Vec<(T, Vec<Arc<str>>)> {
        let is_open = |fault: &Fault| matches!(fault.state, State::Undecided | State::Suspect);
        // A test that ran beside a held one may still be on its way to a fault of its own.
        let began = self.unjudged.values().map(|(_, since)| *since).min().unwrap_or(Duration::MAX);
        let may_follow = self.held.iter().any(|(fault, ..)| began <= self.faults[fault.0].until);
        if self.held.is_empty() || !run_is_over && (may_follow || self.faults.iter().any(is_open)) {
            return Vec::new();
        }
        let clear = |(fault, test): (FaultId, T)| {
            let fault = &self.faults[fault.0];
            let culprits = self.faults.iter().filter(|other| other.state == State::Culprit && other.came_with(fault));
            let culprits: indexmap::IndexSet<_> = culprits.map(|other| other.name.clone()).collect();
            (test, culprits.into_iter().collect())
        };
        std::mem::take(&mut self.held).into_iter().map(clear).collect()
    }
}
