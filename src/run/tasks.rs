//! From instances to the scheduler's terms: cards, pools, groups, what each test reserves, and the order.

use super::Options;
use super::history::{History, Record};
use crate::config::Config;
use crate::device::Device;
use crate::plan::{Action, Instance, Job, Need};
use crate::schedule::{Demand, Packer, Pool, Scheduler, Task, head_start, order};
use crate::units::Bytes;
use indexmap::{IndexMap, IndexSet};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// AMD's kernel driver usually has this many address spaces for a card, and more processes than that have hung it.
const AMD_PROCESSES: u32 = 16;

/// An instance that has something to run. Its place among these is its number as a task.
pub struct Entry<'a> {
    pub position: usize,
    pub instance: &'a Instance,
    pub job: &'a Job,
    pub claim: Option<Box<Claim<'a>>>,
}

/// Where the size of a claim comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The test's `gpu-mem`, else `default-gpu-mem`.
    Stated(Bytes),
    Measured(Bytes),
    /// An upper bound from an earlier run.
    Bounded,
    /// It ran out of memory with this much free.
    MoreThan(Bytes),
}

/// What an entry reserves.
pub struct Claim<'a> {
    pub need: &'a Need,
    pub demand: Demand,
    pub basis: Basis,
    /// Of its process, on each card.
    pub cost: Bytes,
    /// Of its smallest card.
    pub total: Bytes,
    failed_before: bool,
}

impl<'a> Claim<'a> {
    fn new(need: &'a Need, config: &Config, pool: usize, total: Bytes, past: Option<Record>) -> Self {
        let devices = || need.devices.iter();
        let cost = (config.gpu_process_cost).or(devices().map(|device| device.process_cost).max()).unwrap_or_default();
        let duration = past.as_ref().map(|past| Duration::from_millis(past.milliseconds.into()));
        let past = past.unwrap_or_default();
        let stated = need.memory.unwrap_or(config.default_gpu_mem);
        let floor = need.memory.unwrap_or_default();
        // Peaks vary a little from run to run.
        let padded = |peak: Bytes| peak + Bytes(peak.0 / 32);
        let (basis, least, wanted) = match (past.peak(), past.at_most) {
            (Some(peak), _) if peak > floor + cost => (Basis::Measured(peak), peak, padded(peak)),
            (None, Some(bound)) if bound > stated + cost => (Basis::Bounded, floor, padded(bound)),
            _ => (Basis::Stated(stated), floor, stated + cost),
        };
        let alone =
            need.exclusive || wanted > total || past.runs_alone > 0 || devices().any(|device| device.single_process);
        let limit = match config.max_processes_per_device {
            _ if alone => 1,
            Some(limit) => limit.max(1),
            None if devices().any(|device| device.vendor == "amd") => AMD_PROCESSES,
            None => u32::MAX,
        };
        let memory = match wanted > total {
            _ if devices().all(|device| device.total.is_none()) => Bytes::ZERO,
            true => least.min(total),
            false => wanted,
        };
        let demand = Demand { pool, memory, limit, duration, head_start: Duration::ZERO, deferred: false };
        Claim { need, demand, basis, cost, total, failed_before: past.failed }
    }

    /// Not on a CPU device.
    pub fn has_memory(&self) -> bool {
        self.need.devices.iter().any(|device| device.total.is_some())
    }

    /// For a rerun alone. Each one empties a card, so they go last, one after another.
    pub fn alone(&self) -> Demand {
        let memory = match self.basis {
            Basis::Bounded => (self.need.memory.unwrap_or_default() + self.cost).min(self.demand.memory),
            _ => self.demand.memory,
        };
        Demand { memory, limit: 1, deferred: true, ..self.demand }
    }
}

pub struct Layout<'a> {
    pub entries: Vec<Entry<'a>>,
    /// For each card, the device through which it is watched.
    pub cards: Vec<Arc<Device>>,
    pub pools: Vec<Pool>,
}

/// A CPU device has no memory to run out of.
pub fn capacity(device: &Device) -> Bytes {
    device.total.unwrap_or(Bytes(u64::MAX))
}

/// Each card once, however many runtimes show it, through the runtime that tells most about it.
fn cards_of(entries: &[Entry<'_>]) -> IndexMap<Arc<str>, Arc<Device>> {
    let mut cards: IndexMap<Arc<str>, Arc<Device>> = IndexMap::new();
    let needs = entries.iter().filter_map(|entry| entry.job.lease.as_ref());
    for device in needs.flat_map(|need| &*need.devices) {
        let known = cards.get(&device.card);
        if known.is_none_or(|known| device.runtime < known.runtime) {
            cards.insert(device.card.clone(), device.clone());
        }
    }
    cards
}

impl<'a> Layout<'a> {
    pub fn new(instances: &'a [Instance], options: &Options) -> Layout<'a> {
        let entry = |(position, instance): (usize, &'a Instance)| match &instance.action {
            Action::Decided(..) => None,
            Action::Run(job) => Some(Entry { position, instance, job, claim: None }),
        };
        let mut entries: Vec<_> = instances.iter().enumerate().filter_map(entry).collect();
        let cards = cards_of(&entries);
        let (mut pools, mut history) = (IndexSet::new(), History::default());
        for entry in &mut entries {
            let Some(need) = &entry.job.lease else {
                continue;
            };
            let indices = need.devices.iter().filter_map(|device| cards.get_index_of(&device.card));
            let indices: IndexSet<usize> = indices.collect();
            let total = indices.iter().map(|&card| capacity(&cards[card])).min();
            let (pool, _) =
                pools.insert_full(Pool { cards: indices.into_iter().collect(), count: need.count.max(1) as usize });
            let past = history.of(entry.instance, need.memory);
            let config = entry.instance.test.config();
            let mut claim = Claim::new(need, config, pool, total.unwrap_or_default(), past);
            if need.devices.iter().any(|device| device.vendor == "nvidia") {
                let at_once = options.workers.div_ceil(pools[pool].cards.len().max(1));
                claim.demand.head_start = head_start(claim.demand.duration, at_once);
            }
            entry.claim = Some(Box::new(claim));
        }
        let mut layout = Layout { entries, cards: cards.into_values().collect(), pools: pools.into_iter().collect() };
        if options.reorder && options.workers > 1 && !layout.cards.is_empty() {
            layout.reorder(options.workers);
        }
        layout
    }

    /// Sorts the device tests among the places that they have, and leaves the others where they are.
    fn reorder(&mut self, workers: usize) {
        let places = self.entries.iter().enumerate();
        let claims: Vec<_> = places.filter_map(|(place, entry)| Some((place, entry.claim.as_deref()?))).collect();
        let sizes: Vec<_> = claims.iter().map(|(_, claim)| (claim.demand, claim.total)).collect();
        let mut order = order(&sizes, &self.pools, workers);
        order.sort_by_key(|&n| !claims[n].1.failed_before);
        let mut sorted = order.into_iter().map(|n| claims[n].0);
        let source = |(place, entry): (usize, &Entry<'_>)| match entry.claim {
            Some(_) => sorted.next(),
            None => Some(place),
        };
        let sources: Vec<_> = self.entries.iter().enumerate().filter_map(source).collect();
        let mut old: Vec<_> = self.entries.drain(..).map(Some).collect();
        self.entries = sources.into_iter().filter_map(|place| old[place].take()).collect();
    }

    /// Cards as the test's own runtime knows them.
    pub fn devices(&self, entry: &Entry<'_>, cards: &[usize]) -> Vec<Arc<Device>> {
        let device = |&card: &usize| {
            let mut own = entry.job.lease.iter().flat_map(|need| &*need.devices);
            own.find(|device| device.card == self.cards[card].card)
        };
        cards.iter().filter_map(device).cloned().collect()
    }

    pub fn scheduler(&self, device_wait: Duration) -> Scheduler {
        let (mut names, mut sizes) = (HashMap::new(), Vec::new());
        let task = |entry: &Entry<'a>| Task {
            group: entry.instance.test.group.as_ref().map(|group| {
                *names.entry(&group.name).or_insert_with(|| {
                    sizes.push(group.size);
                    sizes.len() - 1
                })
            }),
            first: (entry.claim.as_ref()).filter(|claim| claim.need.from_start).map(|claim| Box::new(claim.demand)),
        };
        let tasks = self.entries.iter().map(task).collect();
        let totals: Vec<_> = self.cards.iter().map(|card| capacity(card)).collect();
        let packer = Packer::new(&totals, self.pools.clone(), device_wait);
        Scheduler::new(tasks, &sizes, packer)
    }
}
