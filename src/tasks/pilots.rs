//! A program with very many cases and no history first runs a few of them, to see whether processes would gain anything.
//!
//! The other batches wait for that *pilot*. If its cases are brief, one batch for each card takes over all of theirs.

use super::Tasks;
use super::batches::{Entry, Part};
use crate::event::InstanceId;
use rlit_schedule::TaskId;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

#[derive(Default)]
pub struct Pilot {
    task: Option<TaskId>,
    followers: Vec<TaskId>,
}

impl<'a> Tasks<'a> {
    /// Has the batches that follow a pilot wait for it.
    pub(super) fn follow_pilots(&mut self) {
        let mut pilots: HashMap<usize, Pilot> = HashMap::new();
        for task in self.ids() {
            match self.entries(task).first().and_then(|entry| entry.part) {
                Some(Part::Pilot(group)) => pilots.entry(group).or_default().task = Some(task),
                Some(Part::Follower(group)) => pilots.entry(group).or_default().followers.push(task),
                None => {}
            }
        }
        for pilot in pilots.into_values().map(Arc::new) {
            for &follower in &pilot.followers {
                self.after.entry(follower).or_default().extend(pilot.task);
                self.pilots.insert(follower, pilot.clone());
            }
        }
    }

    /// The instances that a task is to run, now that it begins. `time` is how long one that has ended took.
    pub fn entries_to_run(&self, task: TaskId, time: impl Fn(InstanceId) -> Option<Duration>) -> Vec<&Entry<'a>> {
        let is_brief = |pilot: &&Arc<Pilot>| {
            let tried = pilot.task.into_iter().flat_map(|task| self.entries(task));
            rlit_schedule::are_mostly_brief(&Vec::from_iter(tried.map(|entry| time(entry.id))))
        };
        let Some(Pilot { followers, .. }) = self.pilots.get(&task).filter(is_brief).map(Arc::as_ref) else {
            return self.entries(task).iter().collect();
        };
        let cards = self.reservations(task).next().map_or(1, |it| self.pools[it.demand.pool].cards.len());
        let Some(own) = followers.iter().take(cards).position(|&it| it == task) else { return Vec::new() };
        let mut entries = Vec::from_iter(followers[own..].iter().step_by(cards).flat_map(|&it| self.entries(it)));
        entries.sort_by_key(|entry| entry.instance.test.format.case_id());
        entries
    }
}
