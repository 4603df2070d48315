//! Formats whose processes outlive a batch and its lease.

use super::Instance;
use indexmap::IndexMap;
use rlit_os::Resident;
use rlit_verdict::Attempt;

/// The workers that run the cases of one suite. Each is a [`Resident`], and is idle between two batches.
pub trait Crew: Send + Sync {
    /// How many batches may run at once. With one, the cases run in their own driver's order.
    fn size(&self) -> usize;

    /// After how many failures the suite's own options stop the run.
    fn max_failures(&self) -> Option<usize>;

    /// A run begins. Unless it `reuses_workers`, each batch gets new processes, which end with it.
    fn open(&self, reuses_workers: bool);

    /// Ends those of the idle workers that are `in_the_way`, so that their device memory is free when this returns.
    fn dismiss(&self, in_the_way: &dyn Fn(&Resident) -> bool);

    /// Ends every worker, and writes the suite's own reports.
    fn close(&self) -> Closing;
}

pub struct Closing {
    /// The failures that were no case's, with their paths.
    pub failures: Vec<(String, Attempt)>,
    /// What the suite's own driver has printed in the end.
    pub summary: String,
}

/// A case's place among those of its crew.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub crew: &'a dyn Crew,
    /// In its own driver's order.
    pub position: u32,
    /// The cases of one file are the likeliest to depend on each other.
    pub file: &'a str,
    /// Cases with the same name here share a fixture, or were put in one group.
    pub unit: Option<&'a str>,
    /// The unit must stay in one batch, however long that takes.
    pub is_bound: bool,
}

/// Tells crews apart.
pub fn address(crew: &dyn Crew) -> usize {
    std::ptr::from_ref(crew).addr()
}

/// Each crew once, with the first of its cases.
pub fn of(instances: &[Instance]) -> Vec<(&Instance, &dyn Crew)> {
    let mut crews = IndexMap::new();
    for (instance, seat) in instances.iter().filter_map(|instance| Some((instance, instance.test.format.seat()?))) {
        crews.entry(address(seat.crew)).or_insert((instance, seat.crew));
    }
    crews.into_values().collect()
}
