//! Who starts next, and on which cards. A pure state machine: events in, decisions out, no clock and no I/O.
//!
//! The caller asks [`Scheduler::next`] whenever a worker is free, so a task that waits for its group or for a card
//! holds none. Tasks are numbered in the order in which they should start.

mod card;
mod order;
mod packer;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod simulation;

pub use card::{Load, View};
pub use order::{head_start, order};
pub use packer::{Demand, Kept, Packer, Pool, Refusal};

use std::collections::VecDeque;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub group: Option<usize>,
    /// The lease that it needs before anything runs. One needed later goes through [`Packer::request`].
    pub first: Option<Box<Demand>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// Start this task, with no lease.
    Start(usize),
    /// Start or resume this task; it now holds these cards.
    Lease(usize, Vec<usize>),
    /// This task will not get its lease.
    Refuse(usize, Refusal),
    /// A lease can be decided, but only on fresh figures: observe the cards and ask again.
    Look,
    /// Nothing can start until a task moves on or a card changes.
    Wait,
    Done,
}

struct Group {
    vacant: u32,
    waiting: VecDeque<usize>,
}

pub struct Scheduler {
    pub packer: Packer,
    tasks: Vec<Task>,
    groups: Vec<Group>,
    /// The first task that was never considered.
    cursor: usize,
    /// Tasks that waited for their group and now have a place in it.
    admitted: VecDeque<usize>,
    unfinished: usize,
}

impl Scheduler {
    pub fn new(tasks: Vec<Task>, group_sizes: &[u32], packer: Packer) -> Scheduler {
        let group = |&size: &u32| Group { vacant: size.max(1), waiting: VecDeque::new() };
        Scheduler {
            packer,
            unfinished: tasks.len(),
            tasks,
            groups: group_sizes.iter().map(group).collect(),
            cursor: 0,
            admitted: VecDeque::new(),
        }
    }

    /// Work for one free worker. `looked` says that the cards were just observed, and `idle` how many others are free.
    ///
    /// Leases come first: a card is scarcer than a core, and those tasks are already under way. So do those that are
    /// about to be granted, or the card would stand idle until some worker came back from a compile.
    pub fn next(&mut self, now: Duration, looked: bool, idle: usize) -> Decision {
        loop {
            if self.packer.can_decide(now) {
                return match looked.then(|| self.packer.decide(now)).flatten() {
                    Some((task, Ok(cards))) => Decision::Lease(task, cards),
                    Some((task, Err(refusal))) => Decision::Refuse(task, refusal),
                    None => Decision::Look,
                };
            }
            if idle < self.packer.standby(now) {
                return Decision::Wait;
            }
            let Some(task) = self.admit() else {
                return match self.unfinished {
                    0 => Decision::Done,
                    _ => Decision::Wait,
                };
            };
            match self.tasks[task].first.take() {
                Some(demand) => self.packer.request(task, *demand),
                None => return Decision::Start(task),
            }
        }
    }

    /// The task has its verdict, and holds no lease.
    pub fn finish(&mut self, task: usize) {
        self.unfinished -= 1;
        if let Some(group) = self.tasks[task].group {
            let group = &mut self.groups[group];
            match group.waiting.pop_front() {
                Some(next) => self.admitted.push_back(next),
                None => group.vacant += 1,
            }
        }
    }

    /// The next task that its group lets in. It keeps that place until it finishes, paused or not.
    fn admit(&mut self) -> Option<usize> {
        if let Some(task) = self.admitted.pop_front() {
            return Some(task);
        }
        loop {
            let task = self.cursor;
            let group = self.tasks.get(task)?.group;
            self.cursor += 1;
            match group.map(|group| &mut self.groups[group]) {
                None => return Some(task),
                Some(group) if group.vacant == 0 => group.waiting.push_back(task),
                Some(group) => {
                    group.vacant -= 1;
                    return Some(task);
                }
            }
        }
    }
}
