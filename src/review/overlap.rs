//! `-j auto`: holds back the results of entries that ran ahead of their turn, until no earlier entry can conflict.
//!
//! An entry that is undone runs again in a further pass over the tasks, and so do those that had to wait for it.

use crate::event::InstanceId;
use crate::lease::{self, history};
use crate::store;
use crate::tasks::overlap::Plan;
use crate::tasks::{Tasks, Waits};
use parking_lot::Mutex;
use rlit_inputs::overlap::{Conduct, Line, Records, Setback, Surroundings, Turn};
use rlit_schedule::TaskId;
use rlit_verdict::{Attempt, TestResult};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Overlap<'a> {
    tasks: &'a Tasks<'a>,
    plan: &'a Plan<'a>,
    line: Arc<Line>,
    held: Mutex<Held>,
    is_later_pass: AtomicBool,
}

struct Held {
    /// By place.
    results: Vec<BTreeMap<InstanceId, TestResult>>,
    /// The results of the places before this one have been sent.
    sent: usize,
}

/// Whether a task runs in this pass.
pub enum Admission {
    /// It has nothing to do with `-j auto`.
    Free,
    NotNow,
    /// With the attempts of its tests that were undone.
    Turn(Turn, HashMap<InstanceId, Vec<Attempt>>),
}

impl<'a> Overlap<'a> {
    /// `None` if the run has no entries that overlap.
    pub fn new(tasks: &'a Tasks<'a>) -> Option<Overlap<'a>> {
        let plan = tasks.overlap.as_ref()?;
        let first = &tasks.instances[plan.places.first()?.instances[0]].test;
        let safe = Vec::from_iter(store::places().chain([lease::shared_folder()]).chain(rlit_device::driver_folder()));
        let line = Line::new(plan.entrants(), Surroundings::new(&first.suite().exec_root, &first.config().env, &safe));
        let held = Held { results: vec![BTreeMap::new(); plan.places.len()], sent: 0 };
        Some(Overlap { tasks, plan, line, held: Mutex::new(held), is_later_pass: AtomicBool::new(false) })
    }

    pub fn admit(&self, task: TaskId) -> Admission {
        let Some(place) = self.tasks.place(task) else {
            return if self.is_later_pass.load(Ordering::Relaxed) { Admission::NotNow } else { Admission::Free };
        };
        let Some(turn) = self.line.begin(place) else { return Admission::NotNow };
        let why = turn.setback.as_ref().map(|setback| self.explain(setback)).unwrap_or_default();
        let undone = |(id, result): (InstanceId, TestResult)| {
            let undone = |attempt: &Attempt| {
                let mut attempt = attempt.clone();
                attempt.extra_mut().was_undone = true;
                attempt.append(&format!("note: {why}"));
                attempt
            };
            (id, result.attempts().map(undone).collect())
        };
        Admission::Turn(turn, std::mem::take(&mut self.held.lock().results[place]).into_iter().map(undone).collect())
    }

    pub fn explain(&self, setback: &Setback) -> String {
        let name = |place: usize| &self.plan.places[place].entries[0].0.name;
        let cause = match setback {
            Setback::Conflict(earlier, thing) => format!("both it and {} use {thing}", name(*earlier)),
            Setback::Follows(earlier) => format!("it may rest on {}", name(*earlier)),
            Setback::Own(what) => format!("it {what}"),
        };
        format!("an attempt under -j auto was undone, because {cause}")
    }

    /// Keeps a result until its place is final. Gives it back if it can be sent now.
    pub fn hold(&self, id: InstanceId, result: TestResult) -> Option<TestResult> {
        let held = &mut *self.held.lock();
        let Some(&place) = self.plan.place_of.get(&id.0).filter(|&&place| place >= held.sent) else {
            return Some(result);
        };
        held.results[place].insert(id, result);
        None
    }

    pub fn holds_failure(&self, id: InstanceId) -> bool {
        let place = self.plan.place_of.get(&id.0);
        place.is_some_and(|&place| self.held.lock().results[place].get(&id).is_some_and(|it| it.verdict().is_failure()))
    }

    /// Ends a task's turn, and gives `send` the results that are then final, in the listed order.
    pub fn end(&self, turn: Turn, mut send: impl FnMut(InstanceId, TestResult)) {
        let has_failed = self.held.lock().results[turn.place].values().any(|result| result.verdict().is_failure());
        turn.end(has_failed);
        let front = self.line.front();
        let Held { results, sent } = &mut *self.held.lock();
        let due = results[(*sent).min(front)..front].iter_mut().flat_map(std::mem::take);
        due.for_each(|(id, result)| send(id, result));
        *sent = front.max(*sent);
    }

    /// The tasks of another pass, each with the tasks that it must now wait for too. `None` if all are final.
    pub fn next_pass(&self) -> Option<Waits> {
        let (waiting, tasks) = (self.line.waiting(), self.tasks.tasks_of_places());
        self.is_later_pass.store(true, Ordering::Relaxed);
        let (mut pass, mut since_leader) = (HashMap::new(), Vec::new());
        for (place, must_lead) in waiting {
            pass.insert(tasks[place], if must_lead { std::mem::take(&mut since_leader) } else { Vec::new() });
            since_leader.push(tasks[place]);
        }
        (!pass.is_empty()).then_some(pass)
    }

    /// For a run that was stopped: gives `send` the held results that count. A pass ahead of its turn proves nothing.
    pub fn flush(&self, mut send: impl FnMut(InstanceId, TestResult)) {
        let front = self.line.front();
        for place in (front..self.plan.places.len()).filter(|&place| !self.line.was_undone(place)) {
            let results = std::mem::take(&mut self.held.lock().results[place]).into_iter();
            results.filter(|(_, it)| place == front || it.verdict().is_failure()).for_each(|(id, it)| send(id, it));
        }
    }

    pub fn fault(&self) -> Option<String> {
        self.line.fault().map(|cause| format!("-j auto could not undo an entry that ran ahead of its turn: {cause}"))
    }

    /// Adds what was seen to the history of each tree.
    pub fn save(&self) {
        let (places, mut seen) = (&self.plan.places, BTreeMap::<&Path, Records>::new());
        for (place, (conduct, had_company)) in places.iter().zip(self.line.conduct()).filter_map(|(a, b)| Some((a, b?)))
        {
            for (entry, before) in &place.entries {
                let conduct = Conduct { command: entry.command.clone(), ..conduct.clone() };
                let tests = &mut seen.entry(place.root).or_default().tests;
                tests.insert(entry.name.clone(), conduct.after(before.as_ref(), had_company));
            }
        }
        for (thing, users) in self.line.conflicts() {
            for (&place, mode) in users.iter() {
                let named = seen.entry(places[place].root).or_default().conflicts.entry(thing.clone()).or_default();
                named.of_mut(mode).extend(places[place].entries.iter().map(|(entry, _)| entry.name.clone()));
            }
        }
        seen.into_iter().for_each(|(root, records)| history::save_overlaps(root, records));
    }
}
