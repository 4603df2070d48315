//! Groups the cases that can share a process, and has the scheduler's policy cut each group into batches.

use crate::event::InstanceId;
use crate::format::{Batching, Instance, Member};
use crate::lease::Reservation;
use indexmap::IndexMap;
use rlit_schedule::{MANY_CASES, Pool, Room, are_mostly_brief, form_batches, is_brief};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// What a case with no recorded time is taken to last, if no case of its group has one.
const UNKNOWN_CASE: Duration = Duration::from_millis(10);
/// The least that a case is taken to cost, so that cases which record no time at all are still dealt evenly.
const QUICKEST_CASE: Duration = Duration::from_micros(50);
/// A case is small if this many such fit on a card. Small cases go together, whatever their exact sizes.
const SMALL: u64 = 16;
/// The most cases with no recorded time that stay together for being of one suite. They could all be slow.
const UNTIMED_IN_SUITE: usize = 8;

/// How many cases a pilot runs.
const PILOT_CASES: usize = 64;

/// What a case has to do with the pilot of its group, which is numbered.
#[derive(Clone, Copy)]
pub enum Part {
    Pilot(usize),
    Follower(usize),
}

/// An instance that has a job.
pub struct Entry<'a> {
    pub id: InstanceId,
    pub instance: &'a Instance,
    pub reservation: Option<Box<Reservation<'a>>>,
    /// An earlier run saw it fail in a batch, and pass as its own driver runs it.
    pub fails_in_batch: bool,
    pub part: Option<Part>,
}

impl<'a> Entry<'a> {
    pub fn member(&self) -> Member<'a> {
        Member { instance: self.instance, job: self.instance.job().expect("only an instance with a job has an entry") }
    }

    /// Whether it is of a CTest tree that runs one entry at a time.
    pub fn is_serial(&self) -> bool {
        self.instance.test.format.links().is_some_and(|links| links.is_serial())
    }

    /// Whether ctest would give it a process of its own.
    fn is_whole_entry(&self) -> bool {
        self.instance.test.format.links().is_some() && !self.member().job.work.splits_a_process()
    }

    fn batching(&self) -> Option<Batching> {
        self.member().job.work.batching()
    }

    fn program(&self, batching: &Batching) -> Program {
        (batching.program.clone(), self.instance.target.as_ref().map(|target| target.label.clone()))
    }
}

/// A [`Batching::program`] on one target.
type Program = (Arc<str>, Option<Arc<str>>);

/// What the run knows of times.
pub struct Estimates<'e> {
    pub time: &'e dyn Fn(&Entry<'_>) -> Option<Duration>,
    /// What starting a process on one of the entry's cards costs.
    pub start_on_card: &'e dyn Fn(&Entry<'_>) -> Duration,
    /// Whether a batch may take over the cases of others.
    pub allows_pilots: bool,
}

/// The programs whose cases run as in the plain program: one after another, in as few processes as their rules allow.
pub struct Unsplit {
    /// [`super::Options::splits_programs`].
    splits_programs: bool,
    /// Those whose cases have failed for being spread over processes.
    marked: HashSet<Program>,
}

impl Unsplit {
    pub fn of(entries: &[Entry<'_>], splits_programs: bool) -> Unsplit {
        let marked = entries.iter().filter(|entry| entry.fails_in_batch && !entry.is_whole_entry());
        Unsplit { splits_programs, marked: marked.filter_map(|it| Some(it.program(&it.batching()?))).collect() }
    }

    /// The case's program, if it is one of these.
    pub fn program_of(&self, entry: &Entry<'_>) -> Option<Program> {
        let batching = entry.batching()?;
        if let Some(seat) = entry.instance.test.format.seat() {
            return (seat.crew.size() == 1).then(|| entry.program(&batching));
        }
        let may_split = entry.instance.test.format.links().map_or(self.splits_programs, |links| !links.is_serial());
        Some(entry.program(&batching)).filter(|it| batching.one_process || !may_split || self.marked.contains(it))
    }
}

/// Cases can share a process only if all of this is equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct GroupKey<'a> {
    program: Arc<str>,
    folder: *const crate::config::Folder,
    target: Option<*const crate::backend::Target>,
    variables: &'a [(String, String)],
    pool: Option<rlit_schedule::PoolId>,
    /// The most tests on a card, and the size class: cases that need much go together, so that the others do not
    /// reserve for them. In a program that is not split, only what rules declare counts, and no history.
    size: Option<(u32, u32)>,
    /// It includes what the case waits for. Cases that wait for the same cannot wait for each other.
    host: Option<String>,
}

impl GroupKey<'_> {
    pub(super) fn of_any_size(self) -> Self {
        GroupKey { size: None, ..self }
    }
}

pub(super) fn group_key<'a>(entry: &Entry<'a>, batching: &Batching, is_split: bool) -> GroupKey<'a> {
    let instance = entry.instance;
    let size = entry.reservation.as_ref().map(|it| {
        let declared = (it.need.memory.unwrap_or_default(), u32::from(it.need.exclusive));
        let (memory, limit) = if is_split { (it.demand.memory, it.demand.limit) } else { declared };
        let sixteenths = memory.0 / (it.card_size.0 / SMALL).max(1);
        (limit, sixteenths.checked_ilog2().map_or(0, |log| log + 1))
    });
    let need = instance.job().and_then(|job| job.need.as_deref()).filter(|need| need.asks_of_host());
    GroupKey {
        program: batching.program.clone(),
        folder: Arc::as_ptr(&instance.test.folder),
        target: instance.target.as_ref().map(Arc::as_ptr),
        variables: instance.rules.env(),
        pool: entry.reservation.as_ref().map(|it| it.demand.pool),
        size,
        host: need.map(|need| format!("{:?}", (need.host_memory, need.cores, &need.locks, &need.after))),
    }
}

/// Cases that can share a process.
struct Group {
    /// In the run's entries.
    places: Vec<usize>,
    start_cost: Duration,
    is_split: bool,
}

/// The groups, and the places of the instances that run by themselves.
fn group(entries: &[Entry<'_>], unsplit: &Unsplit) -> (Vec<Group>, Vec<usize>) {
    let (mut groups, mut apart) = (IndexMap::new(), Vec::new());
    let (mut previous, mut stretch) = (None, 0);
    for (place, entry) in entries.iter().enumerate() {
        let is_apart = entry.instance.rules.last(|rule| rule.isolate) == Some(true)
            || (entry.fails_in_batch && entry.is_whole_entry());
        let Some(batching) = entry.batching().filter(|_| !is_apart) else {
            apart.push(place);
            previous = None;
            continue;
        };
        let is_split = unsplit.program_of(entry).is_none();
        let (key, case) = (group_key(entry, &batching, is_split), entry.instance.test.format.case_id());
        // A program runs its cases in its own order, so the entries of a serial tree share it only while they agree with that.
        let keeps_its_place = entry.is_serial() && entry.is_whole_entry();
        let follows = previous.take().is_some_and(|(last_key, last_case)| last_key == key && last_case < case);
        stretch += usize::from(keeps_its_place && !follows);
        previous = keeps_its_place.then(|| (key.clone(), case));
        let new = || Group { places: Vec::new(), start_cost: batching.start_cost, is_split };
        groups.entry((key, keeps_its_place.then_some(stretch))).or_insert_with(new).places.push(place);
    }
    (groups.into_values().collect(), apart)
}

/// Reorders `entries` so that each batch lies in one piece, at the place of its first case and in its program's order.
/// Returns the size of each task in turn: 1 for an instance that runs by itself.
pub fn arrange(
    entries: &mut Vec<Entry<'_>>,
    pools: &[Pool],
    workers: usize,
    unsplit: &Unsplit,
    estimates: &Estimates<'_>,
) -> Vec<usize> {
    let (mut groups, apart) = group(entries, unsplit);
    let mut tasks = Vec::from_iter(apart.into_iter().map(|place| vec![place]));
    let case_id = |&place: &usize| entries[place].instance.test.format.case_id();
    for Group { places, is_split, .. } in &mut groups {
        if *is_split && places.len() > MANY_CASES {
            // Only cases whose names share their beginnings are quick to select.
            places.sort_by_key(|&place| &entries[place].instance.test.path);
        } else {
            places.sort_by_cached_key(case_id);
        }
    }

    let recorded = |places: &[usize]| Vec::from_iter(places.iter().map(|&place| (estimates.time)(&entries[place])));
    let (mut other_work, mut parts) = (Duration::ZERO, Vec::new());
    for (number, group) in groups.iter_mut().enumerate().filter(|(_, it)| it.is_split && it.places.len() > MANY_CASES) {
        let room = room_for(group, workers, entries, pools, estimates);
        let Some(cards) = room.serial_cards.filter(|&cards| cards < room.at_once) else { continue };
        let (times, mut own) = (recorded(&group.places), Vec::new());
        if are_mostly_brief(&times) {
            let slow: Duration = times.iter().filter(|time| !is_brief(**time)).flatten().sum();
            // The slower cases get processes of their own only if that saves more than it costs.
            let mut goes_along =
                times.iter().map(|time| time.is_none() || is_brief(*time) || slow < 2 * room.start_cost);
            let brief = Vec::from_iter(group.places.extract_if(.., |_| goes_along.next() == Some(true)));
            let work = recorded(&brief).into_iter().flatten().sum::<Duration>();
            let count = ((work.as_secs_f64() / room.start_cost.as_secs_f64()) as usize).clamp(1, cards);
            other_work = other_work.max(work / count as u32);
            own.extend(brief.chunks(brief.len().div_ceil(count)).map(<[_]>::to_vec));
        } else if times.iter().flatten().count() < PILOT_CASES
            && estimates.allows_pilots
            && entries[group.places[0]].member().job.work.splits_a_process()
        {
            own.push(Vec::from_iter(group.places.drain(..PILOT_CASES)));
            parts.extend(own[0].iter().map(|&place| (place, Part::Pilot(number))));
            parts.extend(group.places.iter().map(|&place| (place, Part::Follower(number))));
        }
        own.iter_mut().for_each(|places| places.sort_by_cached_key(case_id));
        tasks.extend(own);
    }
    groups.retain(|group| !group.places.is_empty());

    let recorded: Vec<_> = groups.iter().map(|group| recorded(&group.places)).collect();
    let times: Vec<_> = recorded.iter().map(|recorded| filled_in(recorded)).collect();
    let all_work = times.iter().flatten().sum::<Duration>().as_secs_f64();
    for ((group, recorded), times) in groups.into_iter().zip(recorded).zip(times) {
        if !group.is_split {
            tasks.push(group.places);
            continue;
        }
        let share = (workers as f64 * times.iter().sum::<Duration>().as_secs_f64() / all_work).ceil() as usize;
        let room = Room { other_work, ..room_for(&group, share, entries, pools, estimates) };
        for batch in form_batches(&times, &suites(entries, &group.places, &recorded), room) {
            let mut places = Vec::from_iter(batch.into_iter().map(|at| group.places[at]));
            places.sort_by_cached_key(case_id);
            tasks.push(places);
        }
    }
    parts.into_iter().for_each(|(place, part)| entries[place].part = Some(part));
    tasks.sort_by_cached_key(|places| places.iter().min().copied());
    rearrange(entries, tasks.iter().flatten().copied());
    tasks.iter().map(Vec::len).collect()
}

/// `share` is the group's share of the workers.
fn room_for(group: &Group, share: usize, entries: &[Entry<'_>], pools: &[Pool], estimates: &Estimates<'_>) -> Room {
    let first = &entries[group.places[0]];
    let Some(reservation) = &first.reservation else {
        return Room { at_once: share, start_cost: group.start_cost, serial_cards: None, other_work: Duration::ZERO };
    };
    let pool = &pools[reservation.demand.pool.0];
    let sizes = group.places.iter().filter_map(|&place| Some(entries[place].reservation.as_ref()?.demand.memory));
    let on_one_card = reservation.card_size.0 / sizes.max().unwrap_or_default().0.max(1);
    let on_one_card = on_one_card.clamp(1, reservation.demand.limit.into()) as usize;
    Room {
        at_once: share.min(on_one_card.saturating_mul(pool.cards.len() / pool.count)),
        start_cost: group.start_cost.max((estimates.start_on_card)(first)),
        serial_cards: reservation.need.pool[0].starts_processes_serially().then_some(pool.cards.len()),
        other_work: Duration::ZERO,
    }
}

/// The cases of each GoogleTest suite, which may share state, as positions in `places`.
fn suites(entries: &[Entry<'_>], places: &[usize], recorded: &[Option<Duration>]) -> Vec<Range<usize>> {
    let suite = |place: usize| {
        let entry = &entries[place];
        Some(entry.instance.test.format.case_name().filter(|_| !entry.is_whole_entry())?.split_once('.')?.0)
    };
    let (mut suites, mut start) = (Vec::new(), 0);
    for cases in places.chunk_by(|&a, &b| suite(a).is_some() && suite(a) == suite(b)) {
        let range = start..start + cases.len();
        start = range.end;
        let untimed = recorded[range.clone()].iter().filter(|time| time.is_none()).count();
        suites.extend((range.len() > 1 && untimed <= UNTIMED_IN_SUITE).then_some(range));
    }
    suites
}

/// A case with no recorded time counts as the mean of those that have one.
pub(super) fn filled_in(recorded: &[Option<Duration>]) -> Vec<Duration> {
    let known = recorded.iter().flatten();
    let mean = known.clone().sum::<Duration>().checked_div(known.count() as u32).unwrap_or(UNKNOWN_CASE);
    recorded.iter().map(|time| time.unwrap_or(mean).max(QUICKEST_CASE)).collect()
}

/// Puts the items in the order of `places`, which names each once.
fn rearrange<T>(items: &mut Vec<T>, places: impl Iterator<Item = usize>) {
    let mut old: Vec<_> = items.drain(..).map(Some).collect();
    items.extend(places.filter_map(|place| old[place].take()));
}
