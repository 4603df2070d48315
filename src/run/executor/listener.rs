//! Hears an execution's attempts. Each case of a batch is judged as it ends, on what was seen while it ran.

use super::{Executor, Members, Underway};
use crate::event::Event;
use crate::format::Observer;
use crate::lease::{Lease, Observed};
use crate::review::Reviewer;
use rlit_device::Device;
use rlit_os as os;
use rlit_verdict::{Attempt, Verdict};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub struct Listener<'l, 'a> {
    executor: &'l Executor<'a>,
    underway: &'l mut Underway<'a>,
    members: &'l mut Members<'a>,
    lease: Option<&'l Lease<'l>>,
    devices: &'l [Arc<Device>],
    /// Its worker outlives it, so even a single case is timed and measured from when it begins.
    is_of_crew: bool,
    has_made_room: bool,
    /// The case that is running, and since when.
    current: Option<(usize, Duration)>,
    /// The cases that have run and whose results are still to come: when each began, and what was seen of it.
    unreported: HashMap<usize, (Duration, Option<Observed>)>,
}

impl<'l, 'a> Listener<'l, 'a> {
    pub(super) fn new(
        executor: &'l Executor<'a>,
        underway: &'l mut Underway<'a>,
        members: &'l mut Members<'a>,
        lease: Option<&'l Lease<'l>>,
        devices: &'l [Arc<Device>],
    ) -> Self {
        let is_of_crew =
            members.tests.iter().flatten().take(1).any(|it| it.entry.instance.test.format.seat().is_some());
        let (has_made_room, current, unreported) = (!is_of_crew, None, HashMap::new());
        let listener =
            Listener { executor, underway, members, lease, devices, is_of_crew, has_made_room, current, unreported };
        if !listener.is_batch() {
            listener.show_started(0);
        }
        listener
    }

    fn is_batch(&self) -> bool {
        self.members.tests.len() > 1 || self.is_of_crew
    }

    fn show_started(&self, member: usize) {
        let events = self.executor.reviewer.results.events;
        if let Some(test) = self.members.tests[member].as_ref().filter(|_| events.wants_progress()) {
            let (id, instance) = (test.entry.id, test.entry.instance);
            let devices = self.devices.iter().map(|device| device.label.clone()).collect();
            events.send(Event::Started {
                id,
                name: instance.name(),
                devices,
                usual_time: self.executor.times.usual(instance),
            });
        }
    }

    /// Stops charging memory to the case that is running.
    fn close_current(&mut self) {
        if let Some((member, began)) = self.current.take() {
            let observed = self.lease.map(|lease| Observed { from: began, ..lease.take_observed() });
            self.unreported.insert(member, (began, observed));
        }
    }
}

impl Observer for Listener<'_, '_> {
    fn began(&mut self, member: usize) {
        if let Some(lease) = self.lease.filter(|_| !std::mem::replace(&mut self.has_made_room, true)) {
            self.members.tree.set_time_limit(None);
            self.executor.make_room(self.underway.task, lease);
        }
        let Some(test) = &self.members.tests[member] else { return };
        self.members.voice.iter().for_each(|voice| voice.began(member));
        self.members.tree.set_time_limit(test.entry.member().job.time_limit());
        if self.is_batch() {
            self.close_current();
            self.current = Some((member, self.executor.reviewer.cards.clock.now()));
            self.show_started(member);
        }
    }

    fn ended(&mut self, member: usize, mut attempt: Attempt) {
        self.lease.inspect(|lease| self.executor.meet_idle_workers(self.underway.task, lease, &attempt));
        if !self.is_batch() {
            self.members.attempt = Some(attempt);
            return;
        }
        let reviewer = &self.executor.reviewer;
        let now = reviewer.cards.clock.now();
        if !self.unreported.contains_key(&member) || self.current.is_some_and(|(current, _)| current == member) {
            // A case that never began, because its process could not start, still has what was seen meanwhile.
            if self.current.is_none_or(|(current, _)| current != member) {
                self.close_current();
                self.current = Some((member, now));
            }
            self.close_current();
        }
        let Some((test, (began, observed))) = self.members.tests[member].take().zip(self.unreported.remove(&member))
        else {
            return;
        };
        if self.underway.was_disturbed() {
            return self.underway.waiting.push(test);
        }
        (attempt.started, attempt.worker) = (began, self.members.worker.0 as u32);
        if attempt.elapsed.is_zero() {
            attempt.elapsed = observed.as_ref().map_or(now, |observed| observed.until) - began;
        }
        let was_complete =
            *attempt.verdict() == Verdict::Pass || attempt.extra.as_ref().is_some_and(|it| it.was_complete);
        let was_cut_off = self.members.tree.stopped() == Some(os::Stop::Cancelled) && !was_complete;
        match self.executor.stop.cause().filter(|_| was_cut_off) {
            Some(cause) => reviewer.abandon(test, Some(attempt), cause),
            None => self.underway.waiting.extend(reviewer.judge(self.underway.task, test, attempt, observed)),
        }
    }

    fn failed_outside(&mut self, path: &str, attempt: Attempt) {
        self.underway.recording.iter_mut().for_each(|recording| recording.failed_outside = true);
        let Reviewer { tasks, results, .. } = &self.executor.reviewer;
        let entries = tasks.entries(self.underway.task);
        if self.members.tree.stopped() != Some(os::Stop::Cancelled) && !self.underway.was_disturbed() {
            results.implicate(entries.iter().map(|entry| entry.id));
            let is_quarantined = entries.iter().all(|entry| entry.instance.rules.is_quarantined());
            results.unplanned_of(entries[0].instance, path, attempt, is_quarantined);
        }
    }
}
