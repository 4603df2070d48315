//! Who starts next, and on which cards. A pure state machine: events in, decisions out, no clock and no I/O.
//!
//! The caller asks [`Scheduler::next`] whenever a worker is free, so a task that waits holds no worker.
//! `admission` lets tasks begin as the host allows, and `packer` places their leases on cards.

mod admission;
mod batch;
mod card;
mod ids;
mod order;
mod packer;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod simulation;

pub use admission::{Cycle, HostDemand};
pub use batch::{MANY_CASES, Room, are_mostly_brief, form_batches, is_brief};
pub use card::{Load, TYPICAL_START, View};
pub use ids::{CardId, PoolId, ResourceId, TaskId, WorkerId};
pub use order::{head_start, order};
pub use packer::{Demand, HeldBack, Packer, Pool, Refusal};

use admission::Admission;
use std::collections::HashMap;
use std::time::Duration;

/// All the tasks of a run. Most wait for nothing, and have an entry in neither map.
#[derive(Default)]
pub struct Tasks {
    pub count: usize,
    pub host: HashMap<TaskId, HostDemand>,
    /// The lease that a task needs before anything runs. One needed later goes through [`Scheduler::request`].
    pub first_lease: HashMap<TaskId, Demand>,
    /// By [`ResourceId`].
    pub capacities: Vec<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// Start this task, with no lease.
    Start(TaskId),
    /// Start or resume this task; it now holds these cards.
    Lease(TaskId, Vec<CardId>),
    /// This task will not get its lease.
    Refuse(TaskId, Refusal),
    /// A lease can be decided, but only on fresh figures: observe the cards and ask again.
    Look,
    /// Nothing can start until a task moves on or a card changes.
    Wait,
    Done,
}

/// The run's `-j` places. An ordinary task takes one while it runs; a wide task takes several from start to verdict.
#[derive(Default)]
struct Places {
    total: usize,
    running: usize,
    /// Ordinary tasks that have begun and not ended, whether they run or wait.
    underway: usize,
    wide: HashMap<TaskId, usize>,
}

impl Places {
    fn held_by_wide(&self) -> usize {
        self.wide.values().sum()
    }

    fn free(&self) -> usize {
        self.total.saturating_sub(self.running + self.held_by_wide())
    }

    /// Wide tasks may take the last place only when no ordinary task still needs one to finish.
    fn fit(&self, cores: usize) -> bool {
        cores <= self.free() && (cores == 1 || self.underway == 0 || self.held_by_wide() + cores < self.total)
    }
}

pub struct Scheduler {
    pub packer: Packer,
    admission: Admission,
    first_lease: HashMap<TaskId, Demand>,
    places: Places,
    /// The admitted task that waits for enough places. No other begins before it.
    front: Option<TaskId>,
    unfinished: usize,
}

impl Scheduler {
    pub fn new(tasks: Tasks, places: usize, packer: Packer) -> Result<Scheduler, Cycle> {
        Ok(Scheduler {
            packer,
            admission: Admission::new(tasks.count, tasks.host, &tasks.capacities)?,
            first_lease: tasks.first_lease,
            places: Places { total: places.max(1), ..Places::default() },
            front: None,
            unfinished: tasks.count,
        })
    }

    /// Work for one free worker. `looked` says that the cards were just observed, and `idle` how many others are free.
    ///
    /// Leases come first: a card is scarcer than a core, and those tasks are already under way. So do those that are
    /// about to be granted, or the card would stand idle until some worker came back from a compile.
    pub fn next(&mut self, now: Duration, looked: bool, idle: usize) -> Decision {
        loop {
            if (self.places.free() > 0 || self.places.underway == 0) && self.packer.can_decide(now) {
                let Some((task, answer)) = looked.then(|| self.packer.decide(now)).flatten() else {
                    return Decision::Look;
                };
                self.resume(task);
                return answer.map_or_else(|why| Decision::Refuse(task, why), |cards| Decision::Lease(task, cards));
            }
            if idle < self.packer.standby(now) {
                return Decision::Wait;
            }
            let Some(task) = self.begin_next() else {
                return if self.unfinished == 0 { Decision::Done } else { Decision::Wait };
            };
            match self.first_lease.remove(&task) {
                Some(demand) => self.packer.request(task, demand),
                None => {
                    self.resume(task);
                    return Decision::Start(task);
                }
            }
        }
    }

    fn begin_next(&mut self) -> Option<TaskId> {
        let task = self.front.take().or_else(|| self.admission.next())?;
        let cores = self.admission.cores(task).min(self.places.total);
        if !self.places.fit(cores) {
            self.front = Some(task);
            return None;
        }
        if cores > 1 {
            self.places.wide.insert(task, cores);
        } else {
            self.places.underway += 1;
        }
        Some(task)
    }

    /// A running task stops until [`Scheduler::next`] answers this request.
    pub fn request(&mut self, task: TaskId, demand: Demand) {
        self.pause(task);
        self.packer.request(task, demand);
    }

    /// A running task gives up its worker, until the caller resumes it.
    pub fn pause(&mut self, task: TaskId) {
        self.places.running -= usize::from(!self.places.wide.contains_key(&task));
    }

    pub fn resume(&mut self, task: TaskId) {
        self.places.running += usize::from(!self.places.wide.contains_key(&task));
    }

    pub fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    /// A running task has all its verdicts, and holds no lease.
    pub fn finish(&mut self, task: TaskId) {
        self.pause(task);
        self.places.underway -= usize::from(self.places.wide.remove(&task).is_none());
        self.unfinished -= 1;
        self.admission.finish(task);
    }
}
