//! Which tasks may begin: those whose dependencies have ended and whose share of the host is free.
//!
//! A task takes all of its resources at once or none, so no two tasks can wait for each other. Each resource has a
//! queue, and a task does not pass those in it, so a large share is not starved by small ones.

use super::ids::{ResourceId, TaskId};
use std::collections::{BTreeSet, HashMap, VecDeque};

/// What a task waits for besides a card.
#[derive(Clone, Debug, Default)]
pub struct HostDemand {
    /// Held from the task's start to its verdict. An amount above the capacity counts as all of it.
    pub shares: Vec<(ResourceId, u64)>,
    /// The tasks that must end first.
    pub after: Vec<TaskId>,
    /// How many of the run's places it takes, if more than one.
    pub cores: usize,
}

/// Tasks that each wait for the next, the last for the first.
#[derive(Debug, PartialEq, Eq)]
pub struct Cycle(pub Vec<TaskId>);

struct Resource {
    free: u64,
    queue: VecDeque<TaskId>,
}

pub struct Admission {
    /// Only the tasks that wait for something have an entry.
    demands: HashMap<TaskId, HostDemand>,
    resources: Vec<Resource>,
    dependents: HashMap<TaskId, Vec<TaskId>>,
    /// How many of a task's dependencies have not ended, while there are any.
    unmet: HashMap<TaskId, usize>,
    tasks: usize,
    /// The first task that was never considered.
    cursor: usize,
    /// Tasks that had to wait, and now hold their shares.
    admitted: BTreeSet<TaskId>,
}

impl Admission {
    pub fn new(tasks: usize, mut demands: HashMap<TaskId, HostDemand>, capacities: &[u64]) -> Result<Admission, Cycle> {
        let resources: Vec<_> = capacities.iter().map(|&free| Resource { free, queue: VecDeque::new() }).collect();
        let (mut dependents, mut unmet) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (&task, demand) in &mut demands {
            demand.shares.sort_unstable_by_key(|&(resource, amount)| (resource, std::cmp::Reverse(amount)));
            demand.shares.dedup_by_key(|(resource, _)| *resource);
            demand.shares.iter_mut().for_each(|(resource, amount)| *amount = resources[*resource].free.min(*amount));
            for &earlier in &demand.after {
                dependents.entry(earlier).or_default().push(task);
                *unmet.entry(task).or_default() += 1;
            }
        }
        dependents.values_mut().for_each(|tasks| tasks.sort_unstable());
        let admission =
            Admission { demands, resources, dependents, unmet, tasks, cursor: 0, admitted: BTreeSet::new() };
        admission.find_cycle().map_or(Ok(admission), Err)
    }

    fn find_cycle(&self) -> Option<Cycle> {
        let mut stuck = self.unmet.clone();
        let mut free: Vec<TaskId> = self.dependents.keys().copied().filter(|task| !stuck.contains_key(task)).collect();
        while let Some(task) = free.pop() {
            let dependents = self.dependents.get(&task).into_iter().flatten();
            free.extend(dependents.filter(|&&dependent| count_down(&mut stuck, dependent)));
        }
        // Every task that is left waits for another that is left, so following them must come round.
        let mut path = indexmap::IndexSet::new();
        let mut task = *stuck.keys().min()?;
        while path.insert(task) {
            task = *self.demands[&task].after.iter().find(|earlier| stuck.contains_key(earlier))?;
        }
        Some(Cycle(path.into_iter().skip_while(|&other| other != task).collect()))
    }

    pub fn cores(&self, task: TaskId) -> usize {
        self.demands.get(&task).map_or(1, |demand| demand.cores.max(1))
    }

    /// The next task that may begin. It holds its shares from now until [`Admission::finish`].
    pub fn next(&mut self) -> Option<TaskId> {
        if let Some(task) = self.admitted.pop_first() {
            return Some(task);
        }
        while self.cursor < self.tasks {
            let task = TaskId(self.cursor);
            self.cursor += 1;
            if !self.unmet.contains_key(&task) && self.take_or_queue(task, None) {
                return Some(task);
            }
        }
        None
    }

    /// `turn_at` is the resource whose queue the task has just reached the front of.
    fn take_or_queue(&mut self, task: TaskId, turn_at: Option<ResourceId>) -> bool {
        let shares = self.demands.get(&task).map_or(&[][..], |demand| &demand.shares);
        let is_lacking = |&&(id, amount): &&(ResourceId, u64)| {
            let resource = &self.resources[id];
            resource.free < amount || (turn_at != Some(id) && !resource.queue.is_empty())
        };
        if let Some(&(lacking, _)) = shares.iter().find(is_lacking) {
            self.resources[lacking].queue.push_back(task);
            return false;
        }
        shares.iter().for_each(|&(id, amount)| self.resources[id].free -= amount);
        true
    }

    pub fn finish(&mut self, task: TaskId) {
        let shares = self.demands.remove(&task).unwrap_or_default().shares;
        shares.iter().for_each(|&(id, amount)| self.resources[id].free += amount);
        for (id, _) in shares {
            while let Some(next) = self.pop_if_it_fits(id) {
                if self.take_or_queue(next, Some(id)) {
                    self.admitted.insert(next);
                }
            }
        }
        for dependent in self.dependents.remove(&task).unwrap_or_default() {
            let was_passed = dependent.0 < self.cursor;
            if count_down(&mut self.unmet, dependent) && was_passed && self.take_or_queue(dependent, None) {
                self.admitted.insert(dependent);
            }
        }
    }

    fn pop_if_it_fits(&mut self, id: ResourceId) -> Option<TaskId> {
        let resource = &mut self.resources[id];
        let &(_, amount) = self.demands[resource.queue.front()?].shares.iter().find(|share| share.0 == id)?;
        (amount <= resource.free).then(|| resource.queue.pop_front())?
    }
}

/// Takes one off the task's count, and says whether that was the last.
fn count_down(counts: &mut HashMap<TaskId, usize>, task: TaskId) -> bool {
    let left = counts.remove(&task).unwrap_or(1) - 1;
    counts.extend((left > 0).then_some((task, left)));
    left == 0
}
