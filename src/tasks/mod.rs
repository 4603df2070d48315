//! From instances to the scheduler's terms: cards, pools, host resources, what each task waits for, and the order.

pub mod batches;
mod options;
pub mod overlap;
mod pieces;
mod pilots;
mod precedence;
mod resources;
pub mod set_up;
pub mod timetable;

pub use options::{CacheOptions, Options};

use crate::event::InstanceId;
use crate::format::crew::{self, Crew};
use crate::format::ctest::{Background, Graph};
use crate::format::{Instance, LEASE_VARIABLE};
use crate::lease::history::History;
use crate::lease::{Reservation, capacity};
use crate::select::times::Times;
use batches::{Entry, Estimates, Unsplit};
use indexmap::{IndexMap, IndexSet};
use resources::{Resource, Resources};
use rlit_base::units::Bytes;
use rlit_device::Device;
use rlit_schedule::{self as schedule, CardId, Cycle, Demand, Packer, Pool, PoolId, Scheduler, TaskId};
use rlit_verdict::TestName;
use set_up::SetUps;
use std::cell::{LazyCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use timetable::{StartLine, Timetable};

/// What a process is taken to cost on a card whose driver starts many at once.
const PARALLEL_START: Duration = Duration::from_millis(100);

/// For some tasks, the tasks that must end first.
pub type Waits = HashMap<TaskId, Vec<TaskId>>;

#[derive(Clone, Debug)]
pub enum Task {
    /// One instance or one batch, as positions in [`Tasks::entries`]. An empty range runs nothing, and only waits.
    Tests(Range<u32>),
    /// The `setup` at this position in [`Tasks::set_ups`].
    SetUp(u32),
}

pub struct Tasks<'a> {
    pub instances: &'a [Instance],
    /// By [`TaskId`].
    pub list: Vec<Task>,
    entries: Vec<Entry<'a>>,
    pub set_ups: SetUps<'a>,
    /// Each with one of its cases.
    pub crews: Vec<(&'a Instance, &'a dyn Crew)>,
    /// By [`CardId`]: the device through which each card is watched.
    pub cards: Vec<Arc<Device>>,
    pub pools: Vec<Pool>,
    graph: Graph<'a>,
    /// The tasks that must end before each, besides its `setup`.
    after: Waits,
    /// The pilot of each batch that follows one.
    pilots: HashMap<TaskId, Arc<pilots::Pilot>>,
    /// Set under `-j auto`.
    pub overlap: Option<overlap::Plan<'a>>,
    /// Set in a run with a timetable.
    pub start_line: Option<StartLine>,
    /// What entries leave running ends with the run, so that the next trial of a `--bisect` does not meet it.
    _background: Vec<Background>,
}

/// The memory that the test declared, if this rlit was started by a test that holds a lease.
pub fn outer_lease() -> Option<Bytes> {
    std::env::var(LEASE_VARIABLE).ok()?.parse().ok().map(Bytes)
}

/// The name in the history. It always has the target, since memory and time differ from one kind of card to another.
pub fn history_name(instance: &Instance) -> TestName {
    TestName { target: instance.target.as_ref().map(|target| target.label.clone()), ..instance.name() }
}

/// One request that covers each of these, for cases that run one after another.
pub fn combined(demands: impl Iterator<Item = Demand>) -> Option<Demand> {
    demands.reduce(|all, next| Demand {
        memory: all.memory.max(next.memory),
        limit: all.limit.min(next.limit),
        duration: all.duration.zip(next.duration).map(|(all, next)| all + next),
        deferred: all.deferred || next.deferred,
        ..all
    })
}

/// The devices that an instance may lease or see.
fn devices_in_sight(instance: &Instance) -> impl Iterator<Item = &Arc<Device>> {
    let need = instance.job().and_then(|job| job.devices());
    need.into_iter().flat_map(|need| need.pool.iter().chain(need.sight.cards()))
}

/// Each card once, however many runtimes show it, through the runtime that tells most about it.
fn cards_of(instances: &[Instance]) -> IndexMap<Arc<str>, Arc<Device>> {
    let mut cards: IndexMap<Arc<str>, Arc<Device>> = IndexMap::new();
    for device in instances.iter().flat_map(devices_in_sight) {
        if cards.get(&device.card).is_none_or(|known| device.runtime < known.runtime) {
            cards.insert(device.card.clone(), device.clone());
        }
    }
    cards
}

impl<'a> Tasks<'a> {
    pub fn new(instances: &'a [Instance], options: &Options) -> Tasks<'a> {
        let cards = cards_of(instances);
        let (mut pools, mut history) = (IndexSet::new(), History::default());
        let mut entry = |position: usize| {
            let instance = &instances[position];
            let job = instance.job()?;
            let has_past = options.timetable.is_none() && (job.devices().is_some() || job.work.batching().is_some());
            let learned = has_past.then(|| history_name(instance)).and_then(|name| {
                let given = || options.learned.get(&name).or_else(|| options.learned.get(&instance.name())).cloned();
                history.of_test(&instance.test.suite().exec_root, &name.to_string()).or_else(given)
            });
            let fails_in_batch = learned.as_ref().is_some_and(|past| past.fails_in_batch);
            let reservation = job.devices().map(|need| {
                let (devices, count) = need.covering(learned.as_ref().map_or(1, |past| past.cards_used()));
                let ids: IndexSet<_> = devices.iter().filter_map(|it| cards.get_index_of(&it.card)).collect();
                let card_size = ids.iter().map(|&card| capacity(&cards[card])).min().unwrap_or_default();
                let pool = Pool { cards: ids.into_iter().map(CardId).collect(), count };
                let pool = PoolId(pools.insert_full(pool).0);
                Box::new(Reservation::new(need, instance.test.config(), pool, card_size, learned))
            });
            Some(Entry { id: InstanceId(position), instance, reservation, fails_in_batch, part: None })
        };
        let graph = Graph::of(instances);
        // A timetable has an order of its own.
        let serial = if options.timetable.is_none() { graph.serial_order(options.reorder) } else { Vec::new() };
        let order: IndexSet<_> = serial.into_iter().chain(0..instances.len()).collect();
        let entries: Vec<_> = order.into_iter().filter_map(&mut entry).collect();
        let set_ups = SetUps::of(entries.iter().map(|entry| entry.instance));
        let mut tasks = Tasks {
            instances,
            list: (0..set_ups.len() as u32).map(Task::SetUp).collect(),
            entries,
            set_ups,
            crews: crew::of(instances),
            cards: cards.into_values().collect(),
            pools: pools.into_iter().collect(),
            graph,
            after: HashMap::new(),
            pilots: HashMap::new(),
            overlap: None,
            start_line: None,
            _background: Background::of(instances),
        };
        if let Some(timetable) = &options.timetable {
            tasks.follow(timetable);
        }
        if let Some(wrapper) = &options.execute.wrapper {
            for it in tasks.entries.iter_mut().flat_map(|entry| &mut entry.reservation).filter(|it| it.has_memory()) {
                // A test that fits its card without the tool must not be refused for what the tool may never take.
                let most = it.demand.memory.max(Bytes(it.card_size.0 / 10 * 9));
                it.demand.memory = wrapper.reservation(it.demand.memory).min(most);
            }
        }
        if options.timetable.is_none() {
            tasks.form_batches(options, history);
            if options.overlaps {
                tasks.plan_overlap(options);
            }
            let may_reorder = options.reorder && (!options.overlaps || tasks.is_short_of_memory(options.workers));
            if may_reorder && options.workers > 1 && !tasks.cards.is_empty() {
                tasks.reorder(options.workers);
            }
        }
        tasks.order_by_dependencies();
        if options.timetable.is_none() {
            tasks.line_up(options);
            tasks.follow_overlap();
            tasks.follow_pilots();
        }
        tasks
    }

    /// Adds a task for each slot, and for each instance that is left over.
    fn follow(&mut self, timetable: &Timetable) {
        let (mut start, mut delays) = (0, HashMap::new());
        for slot in &timetable.slots {
            for it in self.entries[start..start + slot.size].iter_mut().flat_map(|entry| &mut entry.reservation) {
                it.demand.memory = slot.reserved.map_or(it.demand.memory, |reserved| reserved.min(it.card_size));
            }
            delays.extend(slot.delay.map(|delay| (TaskId(self.list.len()), delay)));
            self.list.push(Task::Tests(start as u32..(start + slot.size) as u32));
            start += slot.size;
        }
        self.list.extend((start as u32..self.entries.len() as u32).map(|place| Task::Tests(place..place + 1)));
        self.start_line = Some(StartLine::new(delays));
    }

    /// Adds a task for each batch, and for each instance that is in none.
    fn form_batches(&mut self, options: &Options, mut history: History<'a>) {
        let can_share = |entry: &Entry<'_>| entry.instance.job().is_some_and(|job| job.work.batching().is_some());
        if !self.entries.iter().any(can_share) {
            return self.list.extend((0..self.entries.len() as u32).map(|place| Task::Tests(place..place + 1)));
        }
        let times = LazyCell::new(|| Times::read(self.instances.iter().map(|instance| instance.test.suite())));
        let time =
            |entry: &Entry<'_>| times.usual(entry.instance).or_else(|| entry.reservation.as_ref()?.demand.duration);
        let (instances, history) = (self.instances, RefCell::new(&mut history));
        let start_on_card = |entry: &Entry<'_>| {
            let Some(device) = entry.reservation.as_ref().map(|it| &it.need.pool[0]) else { return Duration::ZERO };
            let typical = if device.starts_processes_serially() { schedule::TYPICAL_START } else { PARALLEL_START };
            history
                .borrow_mut()
                .start_cost(&instances[entry.id.0].test.suite().exec_root, &device.name)
                .unwrap_or(typical)
        };
        // What is observed of a batch is kept for the cases that it was formed of.
        let allows_pilots = options.cache.is_none() && !options.wants_sources;
        let estimates = Estimates { time: &time, start_on_card: &start_on_card, allows_pilots };
        let mut start = 0;
        let unsplit = Unsplit::of(&self.entries, options.splits_programs);
        // A crew's workers are waiting already, so its batches go first.
        let of_crews = pieces::take(&mut self.entries, options, &time);
        let mut sizes = Vec::from_iter(of_crews.iter().map(Vec::len));
        sizes.extend(batches::arrange(&mut self.entries, &self.pools, options.workers, &unsplit, &estimates));
        self.entries.splice(..0, of_crews.into_iter().flatten());
        for size in sizes {
            self.list.push(Task::Tests(start..start + size as u32));
            start += size as u32;
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = TaskId> + use<> {
        (0..self.list.len()).map(TaskId)
    }

    /// The instances of a task. A `setup` has none.
    pub fn entries(&self, task: TaskId) -> &[Entry<'a>] {
        match &self.list[task] {
            Task::Tests(places) => &self.entries[places.start as usize..places.end as usize],
            Task::SetUp(_) => &[],
        }
    }

    pub fn reservations(&self, task: TaskId) -> impl Iterator<Item = &Reservation<'a>> + Clone {
        self.entries(task).iter().filter_map(|entry| entry.reservation.as_deref())
    }

    /// The name under which other tests, and other runs, see the task's lease.
    pub fn name(&self, task: TaskId) -> Arc<str> {
        match self.entries(task) {
            [] if matches!(self.list[task], Task::SetUp(_)) => "a setup".into(),
            [] => "a test that does not run".into(),
            [only] => only.instance.name().to_string().into(),
            [first, rest @ ..] => format!("{} and {} more of its batch", first.instance.name(), rest.len()).into(),
        }
    }

    /// Sorts the device tasks among the places that they have, and leaves the others where they are.
    fn reorder(&mut self, workers: usize) {
        let sized = |task| {
            Some((combined(self.reservations(task).map(|it| it.demand))?, self.reservations(task).next()?.card_size))
        };
        let (on_devices, sizes): (Vec<TaskId>, Vec<_>) =
            self.ids().filter_map(|task| Some((task, sized(task)?))).unzip();
        let mut order = schedule::order(&sizes, &self.pools, workers);
        let failed_before =
            |task| self.reservations(task).any(|it| it.learned.as_ref().is_some_and(|past| past.failed));
        order.sort_by_cached_key(|&at| !failed_before(on_devices[at]));
        // Idle workers are ended for a batch that leaves them no room, so it comes when they have nothing left to do.
        order.sort_by_key(|&at| {
            let (Demand { limit, memory, .. }, card_size) = sizes[at];
            !self.crews.is_empty() && (limit == 1 || memory.0 > card_size.0 / 4 * 3)
        });
        let sorted: Vec<Task> = order.into_iter().map(|at| self.list[on_devices[at]].clone()).collect();
        for (place, task) in on_devices.into_iter().zip(sorted) {
            self.list[place] = task;
        }
    }

    /// A task's request, with the head start that its driver calls for.
    pub fn with_head_start(&self, task: TaskId, demand: Demand, workers: usize) -> Demand {
        // A crew's batch seldom starts a process.
        if self.entries(task).iter().take(1).any(|first| first.instance.test.format.seat().is_some()) {
            return demand;
        }
        let cards = &self.pools[demand.pool].cards;
        if self.start_line.is_some() || !cards.iter().any(|&card| self.cards[card].starts_processes_serially()) {
            return demand;
        }
        // Cases take milliseconds, but their process still has to start.
        let duration = demand.duration.map(|duration| duration.max(schedule::TYPICAL_START));
        Demand { head_start: schedule::head_start(duration, workers.div_ceil(cards.len())), ..demand }
    }

    /// Cards as the test's own runtime knows them.
    pub fn devices(&self, instance: &Instance, cards: &[CardId]) -> Vec<Arc<Device>> {
        let own = |&card: &CardId| devices_in_sight(instance).find(|device| device.card == self.cards[card].card);
        cards.iter().filter_map(own).cloned().collect()
    }

    /// The selected instances that this one comes after, each with whether it must pass.
    pub fn dependencies(&self, instance: &'a Instance) -> impl Iterator<Item = (InstanceId, bool)> {
        let awaited = self.graph.node_of(instance).into_iter().flat_map(|node| self.graph.awaited(node));
        awaited
            .flat_map(|(node, must_pass)| self.graph.instances(node).iter().map(move |&at| (InstanceId(at), must_pass)))
    }

    /// For a later `pass`, only its tasks ask for anything, and each also waits for the tasks that it has there.
    pub fn scheduler(&self, options: &Options, pass: Option<&Waits>) -> anyhow::Result<Scheduler> {
        let mut tasks = schedule::Tasks { count: self.list.len(), ..Default::default() };
        let mut resources = Resources::default();
        let outer_lease = outer_lease().filter(|&memory| memory > Bytes::ZERO);
        for task in self.ids().filter(|task| pass.is_none_or(|pass| pass.contains_key(task))) {
            let Some(first) = self.entries(task).first() else { continue };
            let demand = combined(self.reservations(task).map(|it| it.demand));
            // With a cache or a pilot, a task first finds out whether it has to run at all. With a start line, it first waits there.
            let starts_leased = options.cache.is_none()
                && self.start_line.is_none()
                && !self.pilots.contains_key(&task)
                && self.reservations(task).all(|it| it.need.from_start);
            if let Some(demand) = demand.filter(|_| starts_leased) {
                tasks.first_lease.insert(task, self.with_head_start(task, demand, options.workers));
            }
            let mut host = resources.demand_of(first.instance);
            if let Some((demand, leased)) = demand.zip(outer_lease) {
                host.shares.push((resources.id(Resource::OuterLease, leased.0), demand.memory.0));
            }
            if demand.is_some() && first.member().job.work.waits_with_a_process() {
                // Enough for every worker to build while as many built tests, and a few more, wait for a card.
                let most = 2 * options.workers as u64 + 4;
                host.shares.push((resources.id(Resource::WaitingProcesses, most), 1));
            }
            host.after.extend(self.set_ups.needed_by(first.instance).map(TaskId));
            // Beside a lit suite, the run may have more workers than a tree's parallel level.
            let level = first.instance.test.format.links().map(|links| links.at_once);
            if let Some(level) = level.filter(|level| (2..options.workers).contains(level)) {
                host.shares.push((resources.id(Resource::ParallelLevel, level as u64), host.cores.max(1) as u64));
            }
            let seat = first.instance.test.format.seat().filter(|_| options.timetable.is_none());
            if let Some(crew) = seat.map(|seat| seat.crew).filter(|crew| crew.size() < options.workers) {
                host.shares.push((resources.id(Resource::Crew(crew::address(crew)), crew.size() as u64), 1));
            }
            let slot = options.timetable.as_ref().and_then(|it| it.slots.get(task.0 - self.set_ups.len()));
            host.after.extend(slot.iter().flat_map(|slot| &slot.after).map(|slot| TaskId(self.set_ups.len() + slot)));
            if !host.shares.is_empty() || !host.after.is_empty() || host.cores > 1 {
                tasks.host.insert(task, host);
            }
        }
        for (&task, earlier) in self.after.iter().chain(pass.into_iter().flatten()) {
            tasks.host.entry(task).or_default().after.extend(earlier);
        }
        for (set_up, outer) in self.set_ups.nesting() {
            tasks.host.entry(TaskId(set_up)).or_default().after.push(TaskId(outer));
        }
        tasks.capacities = resources.into_capacities();
        let totals: Vec<_> = self.cards.iter().map(|card| capacity(card)).collect();
        let mut packer = Packer::new(&totals, self.pools.clone(), options.device_wait);
        let mut reservations = self.entries.iter().flat_map(|entry| &entry.reservation);
        packer.tests_roam = reservations.any(|it| it.need.sight.cards().len() > 1);
        Scheduler::new(tasks, options.workers, packer).map_err(|Cycle(cycle)| {
            let names: Vec<_> = cycle.iter().chain(cycle.first()).map(|&task| self.name(task)).collect();
            anyhow::anyhow!("these tests depend on each other in a cycle: {}", names.join(" -> "))
        })
    }
}
