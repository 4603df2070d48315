//! Hands tasks and leases to workers, and keeps the tasks that wait. It knows nothing of what a task does.
//!
//! It has no thread of its own: each worker calls [`Dispatcher::next`], so that nothing stands between two tests.

use crate::lease::Cards;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rlit_schedule::{CardId, Decision, Demand, Refusal, Scheduler, TaskId};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// How soon an idle worker notices that the run was stopped.
const DOZE: Duration = Duration::from_millis(200);

/// Why a task can go on.
#[derive(Debug, PartialEq, Eq)]
pub enum Grant {
    /// It needs no lease to start.
    Start,
    /// It now holds these cards in the lease table.
    Lease(Vec<CardId>),
    Refusal(Refusal),
    /// What it was waiting to learn of other tasks is now known.
    Proceed,
}

/// Work for one worker. `paused` is what was handed in when the task began to wait, if it had begun.
pub struct Assignment<T> {
    pub task: TaskId,
    pub paused: Option<T>,
    pub grant: Grant,
}

/// What the dispatcher asks about the tasks that it keeps.
pub trait Questions<T> {
    fn is_stopped(&self) -> bool;
    /// The name of a task's lease.
    fn name(&self, task: TaskId) -> Arc<str>;
    /// Whether a task given to [`Dispatcher::set_aside`] can go on.
    fn can_proceed(&self, paused: &T) -> bool;
}

struct Queue<T> {
    scheduler: Scheduler,
    /// The tasks that wait for a lease, if they have begun.
    paused: HashMap<TaskId, T>,
    /// The tasks that wait for other tasks.
    aside: Vec<(TaskId, T)>,
    /// Workers that wait for `Dispatcher::wake`.
    idle: usize,
}

pub struct Dispatcher<'a, T> {
    cards: &'a Cards,
    queue: Mutex<Queue<T>>,
    wake: Condvar,
}

enum Poll<T> {
    Ready(Assignment<T>),
    Wait,
    Done,
}

impl<'a, T> Dispatcher<'a, T> {
    pub fn new(scheduler: Scheduler, cards: &'a Cards) -> Self {
        let queue = Queue { scheduler, paused: HashMap::new(), aside: Vec::new(), idle: 0 };
        Dispatcher { cards, queue: Mutex::new(queue), wake: Condvar::new() }
    }

    /// Waits for work. `None` when every task has ended, or the run has been stopped.
    pub fn next(&self, questions: &impl Questions<T>) -> Option<Assignment<T>> {
        let mut queue = self.queue.lock();
        while !questions.is_stopped() {
            match self.poll(&mut queue, questions) {
                Poll::Ready(assignment) => {
                    // There may be work for more than one, and whoever is woken passes it on.
                    self.wake.notify_one();
                    return Some(assignment);
                }
                Poll::Done => break,
                Poll::Wait => {
                    let until_alarm =
                        queue.scheduler.packer.alarm().map(|at| at.saturating_sub(self.cards.clock.now()));
                    queue.idle += 1;
                    self.wake.wait_for(&mut queue, until_alarm.unwrap_or(DOZE).min(DOZE));
                    queue.idle -= 1;
                }
            }
        }
        None
    }

    fn poll(&self, queue: &mut MutexGuard<'_, Queue<T>>, questions: &impl Questions<T>) -> Poll<T> {
        loop {
            if let Some(place) = queue.aside.iter().position(|(_, paused)| questions.can_proceed(paused)) {
                let (task, paused) = queue.aside.remove(place);
                queue.scheduler.resume(task);
                return Poll::Ready(Assignment { task, paused: Some(paused), grant: Grant::Proceed });
            }
            let idle = queue.idle;
            let mut decision = queue.scheduler.next(self.cards.clock.now(), false, idle);
            if decision == Decision::Look {
                decision = MutexGuard::unlocked(queue, || self.decide_on_fresh_figures(questions));
                if decision == Decision::Wait {
                    continue;
                }
            }
            let (task, grant) = match decision {
                Decision::Done => return Poll::Done,
                Decision::Wait | Decision::Look => return Poll::Wait,
                Decision::Start(task) => (task, Grant::Start),
                Decision::Lease(task, cards) => (task, Grant::Lease(cards)),
                Decision::Refuse(task, refusal) => (task, Grant::Refusal(refusal)),
            };
            return Poll::Ready(Assignment { task, paused: queue.paused.remove(&task), grant });
        }
    }

    /// Reads the cards, asks the scheduler, and records any lease before another run can take its memory.
    fn decide_on_fresh_figures(&self, questions: &impl Questions<T>) -> Decision {
        self.cards.refresh();
        self.cards.update_table(|table| {
            let Queue { scheduler, idle, .. } = &mut *self.queue.lock();
            self.cards.inform(table, &mut scheduler.packer);
            let decision = scheduler.next(self.cards.clock.now(), true, *idle);
            match &decision {
                Decision::Lease(task, cards) => {
                    table.grant(*task, questions.name(*task), cards.clone(), scheduler.packer.load_of(*task))
                }
                Decision::Wait => table.wait_for(scheduler.packer.held_back()),
                _ => {}
            }
            decision
        })
    }

    /// The task's lease has ended.
    pub fn released(&self, task: TaskId) {
        self.queue.lock().scheduler.packer.release(task);
        self.wake.notify_one();
    }

    pub fn request(&self, task: TaskId, paused: T, demand: Demand) {
        let mut queue = self.queue.lock();
        queue.scheduler.request(task, demand);
        queue.paused.insert(task, paused);
    }

    /// Keeps a task until [`Questions::can_proceed`] says that it can go on.
    pub fn set_aside(&self, task: TaskId, paused: T) {
        let mut queue = self.queue.lock();
        queue.scheduler.pause(task);
        queue.aside.push((task, paused));
    }

    pub fn finish(&self, task: TaskId) {
        self.queue.lock().scheduler.finish(task);
    }

    pub fn is_done(&self) -> bool {
        self.queue.lock().scheduler.is_done()
    }

    pub fn wake_all(&self) {
        self.wake.notify_all();
    }

    pub fn has_waiting(&self) -> bool {
        self.queue.lock().scheduler.packer.has_waiting()
    }

    /// Tells the scheduler of the latest readings, and wakes a worker if a lease can now be decided. Returns whether one
    /// can. `show` is given the first few waiting requests, before any of them can be granted.
    pub fn reconsider(&self, show: impl FnOnce(&mut dyn Iterator<Item = (TaskId, Demand)>)) -> bool {
        self.cards.update_table(|table| {
            let packer = &mut self.queue.lock().scheduler.packer;
            self.cards.inform(table, packer);
            let is_ready = packer.can_decide(self.cards.clock.now());
            if is_ready {
                self.wake.notify_one();
            }
            // A test whose turn has come keeps its room until a worker is free to take the lease.
            if !is_ready || !packer.held_back().is_empty() {
                table.wait_for(packer.held_back());
            }
            show(&mut packer.first_waiting());
            is_ready
        })
    }

    /// The tasks that had begun and were waiting when the run stopped.
    pub fn into_paused(self) -> Vec<T> {
        let Queue { paused, aside, .. } = self.queue.into_inner();
        paused.into_values().chain(aside.into_iter().map(|(_, paused)| paused)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::{Clock, Lease, ManualClock};
    use rlit_base::units::Bytes;
    use rlit_device::Device;
    use rlit_schedule::{Packer, Pool, PoolId, Tasks};

    /// A paused task is whether it can proceed.
    struct Plain;

    impl Questions<bool> for Plain {
        fn is_stopped(&self) -> bool {
            false
        }

        fn name(&self, _: TaskId) -> Arc<str> {
            "a".into()
        }

        fn can_proceed(&self, paused: &bool) -> bool {
            *paused
        }
    }

    fn demand(gib: u64, head_start: Duration) -> Demand {
        Demand {
            pool: PoolId(0),
            memory: Bytes::gib(gib),
            limit: u32::MAX,
            duration: None,
            head_start,
            deferred: false,
        }
    }

    /// Calls `check` with a dispatcher for one 8 GiB card, whose tasks all need their lease from the start.
    fn with_tasks(demands: &[Demand], check: impl FnOnce(&Dispatcher<'_, bool>, &dyn Clock)) {
        let (clock, pools) = (Arc::new(ManualClock::default()), vec![Pool { cards: vec![CardId(0)], count: 1 }]);
        let cards = Cards::new(vec![Arc::new(Device::sample(0, Bytes::gib(8)))], &pools, None, clock.clone());
        let first_lease = demands.iter().enumerate().map(|(task, demand)| (TaskId(task), *demand)).collect();
        let tasks = Tasks { count: demands.len(), first_lease, ..Tasks::default() };
        let scheduler = Scheduler::new(tasks, 4, Packer::new(&[Bytes::gib(8)], pools, Duration::from_secs(60)));
        check(&Dispatcher::new(scheduler.unwrap(), &cards), &*clock);
    }

    fn ready(dispatcher: &Dispatcher<'_, bool>) -> Option<(usize, Grant)> {
        match dispatcher.poll(&mut dispatcher.queue.lock(), &Plain) {
            Poll::Ready(Assignment { task, grant, .. }) => Some((task.0, grant)),
            Poll::Wait | Poll::Done => None,
        }
    }

    fn leased(task: usize) -> Option<(usize, Grant)> {
        Some((task, Grant::Lease(vec![CardId(0)])))
    }

    #[test]
    fn dropping_a_lease_gives_its_memory_to_the_next_task() {
        with_tasks(&[demand(6, Duration::ZERO); 2], |dispatcher, _| {
            assert_eq!((ready(dispatcher), ready(dispatcher)), (leased(0), None));
            drop(Lease::new(dispatcher.cards, TaskId(0), vec![CardId(0)], &|task| dispatcher.released(task)));
            assert_eq!(dispatcher.cards.held(), []);
            assert_eq!(ready(dispatcher), leased(1));
        });
    }

    #[test]
    fn the_next_task_starts_when_a_head_start_is_over() {
        with_tasks(&[demand(1, Duration::from_millis(100)); 2], |dispatcher, clock| {
            assert_eq!(ready(dispatcher), leased(0));
            clock.sleep(Duration::from_millis(99));
            assert_eq!(ready(dispatcher), None);
            clock.sleep(Duration::from_millis(1));
            assert_eq!(ready(dispatcher), leased(1));
        });
    }

    #[test]
    fn a_task_set_aside_comes_back_only_when_it_can_proceed() {
        with_tasks(&[demand(1, Duration::ZERO); 2], |dispatcher, _| {
            assert_eq!((ready(dispatcher), ready(dispatcher)), (leased(0), leased(1)));
            dispatcher.set_aside(TaskId(0), false);
            dispatcher.set_aside(TaskId(1), true);
            assert_eq!((ready(dispatcher), ready(dispatcher)), (Some((1, Grant::Proceed)), None));
        });
    }
}
