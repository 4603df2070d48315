//! Cuts the cases of a crew into batches. Its workers live on, so a batch costs next to nothing, and many small ones
//! balance the load whether or not the times of the cases are known.

use super::Options;
use super::batches::{Entry, GroupKey, filled_in, group_key};
use crate::format::crew::{self, Seat};
use indexmap::IndexMap;
use std::time::Duration;

/// A batch takes one part in this many of what is left for each worker, so batches shrink as the run goes on.
const PARTS_OF_REST: u32 = 4;
/// No batch is cut smaller than one part in this many of a worker's share.
const PARTS_OF_SHARE: u32 = 64;
/// Cases that share a fixture are spread over workers only if that saves at least this long.
const WORTH_SPREADING: Duration = Duration::from_secs(1);

type Time<'t> = &'t dyn Fn(&Entry<'_>) -> Option<Duration>;

fn seat<'a>(entry: &Entry<'a>) -> Seat<'a> {
    entry.instance.test.format.seat().expect("only the cases of crews are cut")
}

/// With `by_history`, cases also differ by the memory that they were seen to use.
fn key<'a>(entry: &Entry<'a>, by_history: bool) -> GroupKey<'a> {
    let batching = entry.member().job.work.batching().expect("the cases of a crew share processes");
    group_key(entry, &batching, by_history)
}

fn is_isolated(entry: &Entry<'_>) -> bool {
    entry.instance.rules.last(|rule| rule.isolate) == Some(true)
}

/// Takes the cases of every crew out of `entries`, and returns them as batches in the order in which they should start.
pub fn take<'a>(entries: &mut Vec<Entry<'a>>, options: &Options, time: Time<'_>) -> Vec<Vec<Entry<'a>>> {
    let mut crews: IndexMap<_, Vec<_>> = IndexMap::new();
    for entry in entries.extract_if(.., |entry| entry.instance.test.format.seat().is_some()) {
        crews.entry(crew::address(seat(&entry).crew)).or_default().push(entry);
    }
    let cut = |mut cases: Vec<Entry<'a>>| {
        if options.reorder {
            cases.sort_by_key(|case| (case.instance.target_label(), seat(case).position));
        }
        match seat(&cases[0]).crew.size().min(options.workers) {
            1 => in_order(cases),
            workers => balanced(cases, workers as u32, options.reuses_workers(), time),
        }
    };
    crews.into_values().flat_map(cut).collect()
}

/// A new batch begins only where a case needs other variables or another lease than the one before it.
fn in_order(cases: Vec<Entry<'_>>) -> Vec<Vec<Entry<'_>>> {
    let (mut batches, mut previous) = (Vec::<Vec<_>>::new(), None);
    for case in cases {
        let own = (!is_isolated(&case)).then(|| key(&case, false));
        match batches.last_mut().filter(|_| own.is_some() && own == previous) {
            Some(batch) => batch.push(case),
            None => batches.push(vec![case]),
        }
        previous = own;
    }
    batches
}

#[derive(PartialEq, Eq, Hash)]
enum Tie<'a> {
    Isolated(usize),
    Unit(&'a str),
    File(&'a str),
}

/// Cases that go into one batch.
#[derive(Default)]
struct Piece<'a> {
    time: Duration,
    cases: Vec<Entry<'a>>,
}

struct Timed<'a> {
    entry: Entry<'a>,
    time: Duration,
    is_recorded: bool,
}

fn balanced<'a>(cases: Vec<Entry<'a>>, workers: u32, reuses_workers: bool, time: Time<'_>) -> Vec<Vec<Entry<'a>>> {
    let recorded = Vec::from_iter(cases.iter().map(time));
    let times = filled_in(&recorded);
    let mut left: Duration = times.iter().sum();
    let share = left / workers;
    let mut tied: IndexMap<_, Vec<_>> = IndexMap::new();
    for (place, entry) in cases.into_iter().enumerate() {
        let tie = match seat(&entry) {
            _ if is_isolated(&entry) => (Tie::Isolated(place), key(&entry, false)),
            Seat { unit: Some(unit), .. } => (Tie::Unit(unit), key(&entry, false).of_any_size()),
            Seat { file, .. } => (Tie::File(file), key(&entry, true)),
        };
        tied.entry(tie).or_default().push(Timed { entry, time: times[place], is_recorded: recorded[place].is_some() });
    }
    let (mut open, mut batches) = (IndexMap::<_, Piece<'_>>::new(), Vec::new());
    for ((tie, _), cases) in tied {
        for mut piece in cut_if_too_long(&tie, cases, share) {
            let enough =
                if reuses_workers { (left / workers / PARTS_OF_REST).max(share / PARTS_OF_SHARE) } else { share };
            left -= piece.time;
            if piece.time >= enough || matches!(tie, Tie::Isolated(_)) {
                batches.push(piece);
                continue;
            }
            let demand =
                |case: &&Entry<'_>| case.reservation.as_ref().map(|it| (it.demand.limit == 1, it.demand.memory));
            let batch =
                open.entry(key(piece.cases.iter().max_by_key(demand).unwrap_or(&piece.cases[0]), true)).or_default();
            batch.time += piece.time;
            batch.cases.append(&mut piece.cases);
            batches.extend((batch.time >= enough).then(|| std::mem::take(batch)));
        }
    }
    batches.extend(open.into_values().filter(|batch| !batch.cases.is_empty()));
    batches.sort_by_key(|batch| std::cmp::Reverse(batch.time));
    batches.into_iter().map(|batch| batch.cases).collect()
}

/// `share` is the time of one worker.
fn cut_if_too_long<'a>(tie: &Tie<'_>, cases: Vec<Timed<'a>>, share: Duration) -> Vec<Piece<'a>> {
    let whole: Duration = cases.iter().map(|case| case.time).sum();
    let most = match tie {
        Tie::File(_) if whole > share / 2 => Duration::ZERO,
        Tie::Unit(_) if !seat(&cases[0].entry).is_bound && cases.iter().all(|case| case.is_recorded) => {
            // The case that set the fixture up paid for it, so no fixture costs more than the longest case.
            let longest = cases.iter().map(|case| case.time).max().unwrap_or_default();
            Some((longest * 3).max(share / 2))
                .filter(|&most| whole > most.max(share) + WORTH_SPREADING)
                .unwrap_or(whole)
        }
        _ => whole,
    };
    let mut pieces: Vec<Piece<'a>> = Vec::new();
    for Timed { entry, time, .. } in cases {
        match pieces.last_mut().filter(|piece| piece.time + time <= most) {
            Some(piece) => {
                piece.time += time;
                piece.cases.push(entry);
            }
            None => pieces.push(Piece { time, cases: vec![entry] }),
        }
    }
    pieces
}
