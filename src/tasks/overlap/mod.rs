//! `-j auto`: the order in which the entries of serial CTest trees start when they may overlap, and what that gains.
//!
//! The `plan` only avoids wasted work. The verdicts are kept right by `review::overlap`, whatever the plan says.

mod plan;

pub use plan::{Place, Plan};

use super::{Options, Task, Tasks};
use crate::format::Instance;
use crate::format::ctest::Graph;
use crate::select::times::Times;
use plan::Unknown;
use rlit_base::diag;
use rlit_schedule::TaskId;
use rlit_verdict::TestName;
use std::collections::HashMap;

/// A saving is worth a line from this many seconds, and this share of the run.
const LEAST_SAVING: f64 = 0.1;
const LEAST_SHARE: f64 = 0.05;

/// How many entries run at once, unless `LIT_MAX_WORKERS` says.
pub fn workers() -> usize {
    rlit_os::usable_cores().max(2)
}

/// Whether entries can overlap on this machine. If not, a warning says why.
pub fn is_possible() -> bool {
    if rlit_inputs::has_standard_input() {
        diag::warn("standard input holds data, which the entries would share, so -j auto runs them one at a time");
        return false;
    }
    rlit_inputs::can_observe("-j auto runs the entries one at a time")
}

/// The times of a plan's places, in seconds.
struct Timing {
    own: Vec<f64>,
    /// With the longest chain of places that wait for it.
    chain: Vec<f64>,
}

impl Timing {
    fn of(plan: &Plan<'_>, instances: &[Instance]) -> Timing {
        let times = Times::read(plan.places.iter().map(|place| instances[place.instances[0]].test.suite()));
        let time = |place: &Place<'_>| place.instances.iter().map(|&it| times.of(&instances[it]).abs()).sum();
        let own: Vec<f64> = plan.places.iter().map(time).collect();
        let mut chain = own.clone();
        for (number, place) in plan.places.iter().enumerate().rev() {
            place.after.keys().for_each(|&earlier| chain[earlier] = chain[earlier].max(own[earlier] + chain[number]));
        }
        Timing { own, chain }
    }

    /// No run ends sooner.
    fn least(&self, workers: usize) -> f64 {
        self.chain.iter().copied().fold(self.own.iter().sum::<f64>() / workers as f64, f64::max)
    }

    /// About when each place should start. Verdicts become final in the listed order, so that order is kept, except
    /// that what would otherwise end late is moved forward.
    fn starts(&self, workers: usize) -> Vec<f64> {
        let (end, mut so_far) = (self.least(workers), 0.0);
        let start = |(own, chain): (&f64, &f64)| {
            so_far += own;
            ((so_far - own) / workers as f64).min(end - 2.0 * chain)
        };
        self.own.iter().zip(&self.chain).map(start).collect()
    }
}

impl<'a> Tasks<'a> {
    /// The tasks of the serial trees. Until they are reordered, these are in the order of a serial run.
    fn serial_tasks(&self) -> Vec<TaskId> {
        self.ids().filter(|&task| self.entries(task).first().is_some_and(|entry| entry.is_serial())).collect()
    }

    fn plan_of(&self, options: &Options, unknown: Unknown) -> Plan<'a> {
        let mut tasks = self.serial_tasks();
        tasks.sort_by_key(|&task| if let Task::Tests(places) = &self.list[task] { places.start } else { 0 });
        let line = tasks.into_iter().map(|task| self.entries(task).iter().map(|entry| entry.id.0).collect()).collect();
        Plan::new(self.instances, &self.graph.serial_order(options.reorder), line, unknown)
    }

    /// Makes the plan, and sorts its tasks among the positions that they have.
    pub(super) fn plan_overlap(&mut self, options: &Options) {
        let (plan, tasks) = (self.plan_of(options, Unknown::Conflicts), self.serial_tasks());
        let starts = Timing::of(&plan, self.instances).starts(options.workers);
        self.overlap = Some(plan);
        let mut sorted = tasks.clone();
        let start = |task: &TaskId| self.place(*task).map_or(0.0, |place| starts[place]);
        sorted.sort_by(|a, b| start(a).total_cmp(&start(b)));
        let sorted = Vec::from_iter(sorted.into_iter().map(|task| self.list[task].clone()));
        tasks.into_iter().zip(sorted).for_each(|(position, task)| self.list[position] = task);
    }

    /// Whether device memory, and not the workers, may limit how many tasks run at once.
    pub(super) fn is_short_of_memory(&self, workers: usize) -> bool {
        let mut reservations = self.ids().flat_map(|task| self.reservations(task));
        reservations.any(|it| it.demand.memory.0 > it.card_size.0 / workers as u64)
    }

    /// A task's place in [`Tasks::overlap`].
    pub fn place(&self, task: TaskId) -> Option<usize> {
        self.overlap.as_ref()?.place_of.get(&self.entries(task).first()?.id.0).copied()
    }

    /// The task of each place.
    pub fn tasks_of_places(&self) -> Vec<TaskId> {
        let mut tasks = Vec::from_iter(self.ids().filter(|&task| self.place(task).is_some()));
        tasks.sort_by_key(|&task| self.place(task));
        tasks
    }

    /// Has each task wait for those that its place waits for.
    pub(super) fn follow_overlap(&mut self) {
        let tasks = self.tasks_of_places();
        for (place, &task) in self.overlap.iter().flat_map(|plan| &plan.places).zip(&tasks) {
            self.after.entry(task).or_default().extend(place.after.keys().map(|&earlier| tasks[earlier]));
        }
    }

    /// After a run whose entries went one at a time and whose times are recorded, says what `-j auto` would save.
    pub fn say_saving(&self, options: &Options) {
        let has_overlapped = self.overlap.as_ref().is_some_and(|plan| plan.places.iter().any(Place::has_record));
        if has_overlapped || options.cache.is_some() || self.serial_tasks().len() < 2 {
            return;
        }
        let plan = self.plan_of(options, Unknown::IsHarmless);
        let timing = Timing::of(&plan, self.instances);
        let total: f64 = timing.own.iter().sum();
        let saving = total - timing.least(if options.overlaps { options.workers } else { workers() });
        if saving < LEAST_SAVING.max(LEAST_SHARE * total) || (options.overlaps && self.overlap.is_none()) {
            return;
        }
        let when = match plan.places.iter().any(Place::has_record) {
            true => "the next run",
            false => "the second run",
        };
        if rlit_os::check_observing().is_ok() {
            diag::note(format_args!(
                "the entries took {total:.2} s one at a time; -j auto would save up to {saving:.2} s of that from {when} on"
            ));
        }
    }
}

/// For `--explain`: what holds each entry back, in lines. `instances` are in the order of the run.
pub fn explain(instances: &[Instance], options: &Options) -> HashMap<TestName, Vec<String>> {
    let serial = Graph::of(instances).serial_order(options.reorder);
    let running = Vec::from_iter(serial.iter().copied().filter(|&it| instances[it].job().is_some()));
    let entry = |position: &usize| {
        let instance = &instances[*position];
        (&instance.test.suite().name, instance.test.format.links().map(|links| &links.path), instance.target_label())
    };
    let line = running.chunk_by(|a, b| entry(a) == entry(b)).map(<[_]>::to_vec).collect();
    let plan = Plan::new(instances, &serial, line, Unknown::Conflicts);
    let lines = |place: &Place<'_>| {
        let alone = place.alone.iter().map(|why| format!("runs with nothing beside it, because it {why}"));
        let in_turn = place.in_turn.iter().map(|why| format!("waits for all entries before it, because it {why}"));
        let named = place.after.iter().filter(|(_, why)| ***why != *plan::WAITS_FOR_ALL);
        let named = named.map(|(&it, why)| format!("waits for {}, because {why}", plan.places[it].entries[0].0.name));
        let mut lines = Vec::from_iter(alone.chain(in_turn).chain(named));
        lines.extend(lines.is_empty().then(|| "nothing holds it back".to_owned()));
        lines
    };
    plan.place_of.iter().map(|(&position, &place)| (instances[position].name(), lines(&plan.places[place]))).collect()
}
