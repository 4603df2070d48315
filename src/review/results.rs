//! Sends one result for each instance, and keeps what is said and saved when the run is over.

use super::advice::{self, Advice};
use super::aside::Aside;
use super::overlap::Overlap;
use super::stop::{Cause, Stop};
use crate::event::{Event, Events, InstanceId};
use crate::format::{Action, Instance};
use crate::lease::history;
use crate::select::times::{self, Time};
use crate::tasks::Options;
use parking_lot::Mutex;
use rlit_inputs::overlap::Turn;
use rlit_verdict::{Attempt, TestName, TestResult, Verdict};
use std::collections::HashSet;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Pending,
    /// It has its result, and what that adds to the file of test times.
    Sent(Option<Time>),
}

struct Sent {
    states: Vec<State>,
    /// Every instance before this one that has nothing to run is sent.
    cursor: usize,
    failures_left: usize,
    unplanned: HashSet<TestName>,
    /// The tests that `--rerun-failed` must run although they did not fail: they got no card, or bring a failure about.
    implicated: HashSet<usize>,
}

/// What is said and saved when the run is over.
#[derive(Default)]
pub struct Findings<'a> {
    pub history: Vec<history::Update<'a>>,
    pub advice: Vec<Advice<'a>>,
    pub fault: Option<String>,
}

pub struct Results<'a> {
    instances: &'a [Instance],
    options: &'a Options,
    pub events: &'a dyn Events,
    stop: &'a Stop,
    sent: Mutex<Sent>,
    pub findings: Mutex<Findings<'a>>,
    pub(super) aside: Aside,
    /// Under `-j auto`, results go by way of this.
    pub overlap: Option<&'a Overlap<'a>>,
}

impl<'a> Results<'a> {
    pub fn new(instances: &'a [Instance], options: &'a Options, events: &'a dyn Events, stop: &'a Stop) -> Results<'a> {
        let failures_left = options.max_failures.unwrap_or(usize::MAX).max(1);
        let sent = Sent {
            states: vec![State::Pending; instances.len()],
            cursor: 0,
            failures_left,
            unplanned: HashSet::new(),
            implicated: HashSet::new(),
        };
        Results {
            instances,
            options,
            events,
            stop,
            sent: Mutex::new(sent),
            findings: Mutex::default(),
            aside: Aside::default(),
            overlap: None,
        }
    }

    /// Sends the instances before `id` that have nothing to run. They keep their place in the order, but never pass
    /// through the scheduler.
    pub fn catch_up(&self, id: InstanceId) {
        let sent = &mut *self.sent.lock();
        while sent.cursor < id.0 && self.stop.cause().is_none() {
            let (id, instance) = (InstanceId(sent.cursor), &self.instances[sent.cursor]);
            if let Action::Decided(verdict, log) = &instance.action {
                self.send(sent, id, instance.result(Attempt::new(verdict.clone(), log.as_bytes())));
            }
            sent.cursor += 1;
        }
    }

    pub fn finish(&self, id: InstanceId, result: TestResult) {
        let result = match self.overlap {
            Some(overlap) => overlap.hold(id, result),
            None => Some(result),
        };
        match result {
            Some(result) => self.send(&mut self.sent.lock(), id, result),
            // A progress display must not show it as running meanwhile.
            None if self.events.wants_progress() => self.events.send(Event::Retried { id }),
            None => {}
        }
    }

    /// A task has had its turn under `-j auto`, which may make its results and later ones final.
    pub fn turn_ended(&self, turn: Turn) {
        if let Some(overlap) = self.overlap.filter(|_| self.stop.cause().is_none()) {
            overlap.end(turn, |id, result| self.send(&mut self.sent.lock(), id, result));
        }
    }

    fn send(&self, sent: &mut Sent, id: InstanceId, result: TestResult) {
        if result.is_red() {
            if sent.failures_left == 0 {
                // It ended in the moment between the limit and its cancellation, and counts among those that were stopped.
                let stopped = Attempt::new(Verdict::Skipped(Cause::MaxFailures.reason()), result.last.output.clone());
                sent.states[id.0] = State::Sent(None);
                return self.events.send(Event::Abandoned(id, self.instances[id.0].result(stopped)));
            }
            sent.failures_left -= 1;
            if sent.failures_left == 0 {
                self.stop.raise(Cause::MaxFailures);
            } else if self.options.stops_on_failure {
                self.stop.raise(Cause::FirstFailure);
            }
        }
        let elapsed = result.attempts().map(|attempt| attempt.elapsed).sum();
        let is_cached = result.notes.as_ref().is_some_and(|notes| notes.cached);
        if result.notes.as_ref().is_some_and(|notes| notes.waited_in_vain) {
            sent.implicated.insert(id.0);
        }
        let time = match result.verdict() {
            Verdict::XPass | Verdict::Pass if self.options.execute.no_execute => None,
            verdict if verdict.is_failure() => Some(Time::failed(elapsed)),
            Verdict::Unsupported(_) if self.options.builds_only => None,
            Verdict::Excluded => None,
            Verdict::Skipped(_) | Verdict::Unsupported(_) => Some(Time::not_run(elapsed)),
            _ if is_cached => Some(Time::not_run(elapsed)),
            _ => Some(Time::passed(elapsed)),
        };
        sent.states[id.0] = State::Sent(time);
        self.events.send(Event::Finished(id, result));
    }

    /// The run stopped before the instance had its verdict.
    pub fn abandon(&self, id: InstanceId, result: TestResult) {
        self.sent.lock().states[id.0] = State::Sent(None);
        self.events.send(Event::Abandoned(id, result));
    }

    /// Reports a failure that is no instance's own, under `path` in the suite of `beside`. A name is reported once.
    pub fn unplanned(&self, beside: &Instance, path: &str, attempt: Attempt) {
        self.unplanned_of(beside, path, attempt, false);
    }

    /// As [`Results::unplanned`]. `is_quarantined` says that every test which may have brought it about is.
    pub fn unplanned_of(&self, beside: &Instance, path: &str, attempt: Attempt, is_quarantined: bool) {
        let mut result = TestResult { notes: None, ..beside.result(attempt) };
        if is_quarantined {
            result.notes_mut().quarantined = true;
        }
        result.name.path = path.into();
        let sent = &mut *self.sent.lock();
        if result.verdict().is_failure() {
            sent.implicated
                .insert((std::ptr::from_ref(beside).addr() - self.instances.as_ptr().addr()) / size_of::<Instance>());
        }
        if sent.unplanned.insert(result.name.clone()) {
            self.events.send(Event::Unplanned(result));
        }
    }

    /// Records the tests as failed for the next run, whatever their own verdicts.
    pub fn implicate(&self, ids: impl Iterator<Item = InstanceId>) {
        self.sent.lock().implicated.extend(ids.map(|id| id.0));
    }

    pub fn with_overlap(self, overlap: Option<&'a Overlap<'a>>) -> Self {
        Results { overlap, ..self }
    }

    /// How long an instance that has its result took.
    pub fn time_of(&self, id: InstanceId) -> Option<Duration> {
        let State::Sent(time) = self.sent.lock().states[id.0] else { return None };
        time?.elapsed()
    }

    pub fn has_result(&self, id: InstanceId) -> bool {
        self.sent.lock().states[id.0] != State::Pending
    }

    pub fn has_failed(&self, id: InstanceId) -> bool {
        match &self.instances[id.0].action {
            Action::Decided(verdict, _) => verdict.is_failure(),
            Action::Run(_) if self.overlap.is_some_and(|overlap| overlap.holds_failure(id)) => true,
            Action::Run(_) => matches!(self.sent.lock().states[id.0], State::Sent(Some(time)) if time.is_failure()),
        }
    }

    /// Sends whatever is left, gives the advice and saves what was measured. Returns the run's fault, if it has one.
    pub fn close(self, start_costs: &[(String, Duration)]) -> Option<String> {
        if let Some(overlap) = self.overlap {
            overlap.flush(|id, result| self.send(&mut self.sent.lock(), id, result));
        }
        // In steps, so that a great many results that need no work do not pile up in the queue.
        for end in (0..self.instances.len()).step_by(512).chain([self.instances.len()]) {
            self.events.wait_for_room(&|| self.stop.cause().is_some());
            self.catch_up(InstanceId(end));
        }
        let states = std::mem::take(&mut self.sent.lock().states);
        let pending = self.instances.iter().enumerate().filter(|(id, _)| states[*id] == State::Pending);
        for (id, instance) in pending {
            let event = match self.stop.cause() {
                Some(cause) => Event::Abandoned(
                    InstanceId(id),
                    instance.result(Attempt::new(Verdict::Skipped(cause.reason()), "")),
                ),
                None => {
                    let lost = Attempt::new(Verdict::Unresolved, "internal error in rlit: the test got no verdict\n");
                    Event::Finished(InstanceId(id), instance.result(lost))
                }
            };
            self.events.send(event);
        }
        if let Some(cause) = self.stop.cause() {
            rlit_base::diag::print(&cause.message());
        }
        let findings = self.findings.into_inner();
        if self.options.timetable.is_some() {
            return findings.fault;
        }
        advice::print(findings.advice);
        if self.options.record_history {
            history::save(findings.history, start_costs);
            let implicated = self.sent.into_inner().implicated;
            times::record(states.into_iter().enumerate().filter_map(|(id, state)| match state {
                State::Sent(time) if implicated.contains(&id) => {
                    Some((&self.instances[id], time.map_or(Time::failed(Duration::ZERO), Time::into_failure)))
                }
                State::Sent(time) => Some((&self.instances[id], time?)),
                State::Pending => None,
            }));
        }
        findings.fault
    }
}
