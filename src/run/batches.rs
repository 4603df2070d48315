//! Groups the cases that can share a process, and has the scheduler's policy cut each group into batches.

use crate::event::InstanceId;
use crate::format::{Batching, Instance, Member};
use crate::lease::Reservation;
use crate::schedule::{Pool, Room, form_batches};
use indexmap::IndexMap;
use std::collections::HashSet;
use std::time::Duration;

/// What a case with no recorded time is taken to last, if no case of its group has one.
const UNKNOWN_CASE: Duration = Duration::from_millis(10);
/// The least that a case is taken to cost, so that cases which record no time at all are still dealt evenly.
const QUICKEST_CASE: Duration = Duration::from_micros(50);
/// A case is small if this many such fit on a card. Small cases go together, whatever their exact sizes.
const SMALL: u64 = 16;

/// An instance that has a job.
pub struct Entry<'a> {
    pub id: InstanceId,
    pub instance: &'a Instance,
    pub reservation: Option<Box<Reservation<'a>>>,
}

impl<'a> Entry<'a> {
    pub fn member(&self) -> Member<'a> {
        Member { instance: self.instance, job: self.instance.job().expect("only an instance with a job has an entry") }
    }
}

/// What the run knows of times.
pub struct Estimates<'e> {
    pub time: &'e dyn Fn(&Entry<'_>) -> Option<Duration>,
    /// What starting a process on one of the entry's cards costs.
    pub start_on_card: &'e dyn Fn(&Entry<'_>) -> Duration,
}

/// Cases can share a process only if all of this is equal.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    program: std::sync::Arc<str>,
    folder: *const crate::config::Folder,
    target: Option<*const crate::backend::Target>,
    variables: &'a [(String, String)],
    /// The pool, the most tests on a card, and the size class: cases that need much go together, so that the others
    /// do not reserve for them.
    devices: Option<(crate::schedule::PoolId, u32, u32)>,
    host: Option<String>,
}

fn group_key<'a>(entry: &Entry<'a>, batching: &Batching) -> GroupKey<'a> {
    let instance = entry.instance;
    let devices = entry.reservation.as_ref().map(|it| {
        let sixteenths = it.demand.memory.0 / (it.card_size.0 / SMALL).max(1);
        (it.demand.pool, it.demand.limit, sixteenths.checked_ilog2().map_or(0, |log| log + 1))
    });
    let need = instance.job().and_then(|job| job.need.as_deref()).filter(|need| need.asks_of_host());
    GroupKey {
        program: batching.program.clone(),
        folder: std::sync::Arc::as_ptr(&instance.test.folder),
        target: instance.target.as_ref().map(std::sync::Arc::as_ptr),
        variables: instance.rules.env(),
        devices,
        host: need.map(|need| format!("{:?}", (need.host_memory, need.cores, &need.locks, &need.after))),
    }
}

/// Reorders `entries` so that each batch lies in one piece, at the place of its first case. Returns the size of each
/// task in turn: 1 for an instance that runs by itself.
pub fn arrange(entries: &mut Vec<Entry<'_>>, pools: &[Pool], workers: usize, estimates: &Estimates<'_>) -> Vec<usize> {
    // A test that others wait for stays out of batches, or its batch could come to wait for itself.
    let needs = entries.iter().filter_map(|entry| entry.instance.job()?.need.as_ref());
    let awaited: HashSet<&str> = needs.flat_map(|need| &need.after).map(|dependency| &*dependency.path).collect();
    let mut groups: IndexMap<GroupKey<'_>, (Batching, Vec<usize>)> = IndexMap::new();
    let mut tasks: Vec<Vec<usize>> = Vec::new();
    for (place, entry) in entries.iter().enumerate() {
        let instance = entry.instance;
        let is_apart = instance.rules.last(|rule| rule.isolate) == Some(true) || awaited.contains(&*instance.test.path);
        match instance.job().and_then(|job| job.work.batching()).filter(|_| !is_apart) {
            Some(batching) => groups.entry(group_key(entry, &batching)).or_insert((batching, Vec::new())).1.push(place),
            None => tasks.push(vec![place]),
        }
    }

    let times: Vec<_> = groups.values().map(|(_, places)| times_of(entries, places, estimates)).collect();
    let all_work = times.iter().flatten().sum::<Duration>().as_secs_f64();
    for ((batching, places), times) in groups.into_values().zip(times) {
        let share = (workers as f64 * times.iter().sum::<Duration>().as_secs_f64() / all_work).ceil() as usize;
        let first = &entries[places[0]];
        let mut room = Room { at_once: share, start_cost: batching.start_cost, serial_cards: None };
        if let Some(reservation) = &first.reservation {
            let pool = &pools[reservation.demand.pool.0];
            let largest =
                places.iter().filter_map(|&place| Some(entries[place].reservation.as_ref()?.demand.memory)).max();
            let on_one_card = reservation.card_size.0 / largest.unwrap_or_default().0.max(1);
            let on_one_card = on_one_card.clamp(1, reservation.demand.limit.into()) as usize;
            room.at_once = share.min(on_one_card.saturating_mul(pool.cards.len() / pool.count));
            room.start_cost = room.start_cost.max((estimates.start_on_card)(first));
            room.serial_cards = reservation.need.pool[0].starts_processes_serially().then_some(pool.cards.len());
        }
        if batching.one_process {
            room.at_once = 1;
        }
        tasks.extend(
            form_batches(&times, room).into_iter().map(|batch| batch.into_iter().map(|at| places[at]).collect()),
        );
    }
    tasks.sort_by_key(|places| places[0]);
    rearrange(entries, tasks.iter().flatten().copied());
    tasks.iter().map(Vec::len).collect()
}

/// A case with no recorded time counts as the mean of those that have one.
fn times_of(entries: &[Entry<'_>], places: &[usize], estimates: &Estimates<'_>) -> Vec<Duration> {
    let recorded: Vec<_> = places.iter().map(|&place| (estimates.time)(&entries[place])).collect();
    let known = recorded.iter().flatten();
    let mean = known.clone().sum::<Duration>().checked_div(known.count() as u32).unwrap_or(UNKNOWN_CASE);
    recorded.into_iter().map(|time| time.unwrap_or(mean).max(QUICKEST_CASE)).collect()
}

/// Puts the items in the order of `places`, which names each once.
fn rearrange<T>(items: &mut Vec<T>, places: impl Iterator<Item = usize>) {
    let mut old: Vec<_> = items.drain(..).map(Some).collect();
    items.extend(places.filter_map(|place| old[place].take()));
}
