//! How many processes the cases of a program get, and which cases go in each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

/// What limits the processes of one group of cases.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// The most processes that could run at once: the group's share of the workers, or what fits on the cards.
    pub at_once: usize,
    /// How long a process takes before its first case.
    pub start_cost: Duration,
    /// The number of cards, if their driver starts one process at a time on each.
    pub serial_cards: Option<usize>,
    /// How long other work will keep the run going anyway. No process is spent on ending sooner.
    pub other_work: Duration,
}

/// Among more cases than this, neighbours stay together, since a framework is quick to select them by a shared prefix
/// and slow to match a long list of names.
pub const MANY_CASES: usize = 2000;

/// A case is brief up to this time, which GoogleTest gives in whole milliseconds.
const BRIEF: Duration = Duration::from_millis(1);
/// Processes get an NVIDIA card in turns, and a case that waits for it then takes about this long at the least.
const TURN: Duration = Duration::from_micros(600);

pub fn is_brief(time: Option<Duration>) -> bool {
    time.is_some_and(|time| time <= BRIEF)
}

/// Whether most of these cases are brief, and so brief that several processes would take longer over them than one.
pub fn are_mostly_brief(times: &[Option<Duration>]) -> bool {
    let brief = Vec::from_iter(times.iter().copied().filter(|time| is_brief(*time)).flatten());
    2 * brief.len() > times.len() && brief.iter().sum::<Duration>() < TURN * brief.len() as u32
}

/// How much later the last batch may end, so that suites stay whole.
const SLACK: f64 = 1.1;

/// Some neighbouring cases that go to one batch, with their time.
type Piece = (Duration, Range<usize>);

/// Deals cases with these expected times into batches, as positions in `times`. Each batch keeps the cases' order.
/// Each of `suites`, which come in order, stays in one batch where that costs little.
pub fn form_batches(times: &[Duration], suites: &[Range<usize>], room: Room) -> Vec<Vec<usize>> {
    let count = batch_count(times, room);
    let share = times.iter().sum::<Duration>() / count as u32;
    let keeping_whole = |longest_suite| deal(pieces(times, suites, longest_suite, share), count, room);
    let (earliest_end, finest) = keeping_whole(Duration::ZERO);
    let mut coarser = [share.mul_f64(SLACK), share / 4].into_iter().map(keeping_whole);
    coarser.find(|(end, _)| *end <= earliest_end.mul_f64(SLACK)).map_or(finest, |(_, batches)| batches)
}

/// The batches, and when the last of them is expected to end.
fn deal(mut pieces: Vec<Piece>, count: usize, room: Room) -> (Duration, Vec<Vec<usize>>) {
    // Where starts are serial, a later batch begins later, and so gets less to do.
    let delay =
        |batch: usize| room.serial_cards.map_or(Duration::ZERO, |cards| room.start_cost * (batch / cards) as u32);
    let mut loads: BinaryHeap<_> = (0..count).map(|batch| Reverse((delay(batch), batch))).collect();
    pieces.sort_by_key(|(time, _)| Reverse(*time));
    let (mut end, mut batches) = (Duration::ZERO, vec![Vec::new(); count]);
    for (time, cases) in pieces {
        if let Some(mut lightest) = loads.peek_mut() {
            let Reverse((load, batch)) = &mut *lightest;
            *load += time;
            end = end.max(*load);
            batches[*batch].extend(cases);
        }
    }
    batches.retain(|batch| !batch.is_empty());
    batches.iter_mut().for_each(|batch| batch.sort_unstable());
    (end, batches)
}

/// Cuts the cases into pieces, but not a suite that takes at most `longest_suite`. `share` is the time of one batch.
fn pieces(times: &[Duration], suites: &[Range<usize>], longest_suite: Duration, share: Duration) -> Vec<Piece> {
    const RUNS_IN_BATCH: u32 = 8;
    let time_of = |cases: &Range<usize>| times[cases.clone()].iter().sum::<Duration>();
    let mut whole = suites.iter().filter(|suite| time_of(suite) <= longest_suite).peekable();
    let (mut pieces, mut next) = (Vec::<Piece>::new(), 0);
    while next < times.len() {
        let cases = whole.next_if(|suite| suite.start == next).cloned().unwrap_or(next..next + 1);
        let time = time_of(&cases);
        next = cases.end;
        match pieces
            .last_mut()
            .filter(|(so_far, _)| times.len() > MANY_CASES && *so_far + time <= share / RUNS_IN_BATCH)
        {
            Some((so_far, run)) => (*so_far, run.end) = (*so_far + time, cases.end),
            None => pieces.push((time, cases)),
        }
    }
    pieces
}

fn batch_count(times: &[Duration], room: Room) -> usize {
    let work = times.iter().sum::<Duration>().as_secs_f64();
    let longest = times.iter().max().copied().unwrap_or_default().as_secs_f64();
    let starts = work / room.start_cost.as_secs_f64().max(0.001);
    let worthwhile = match room.serial_cards {
        // With k processes, the last ends after about k starts for each card and work / k, which is least here.
        Some(cards) => (2.0 * starts * cards as f64).sqrt().round(),
        // Each process should run for at least as long as it took to start.
        None => starts,
    };
    // No number of processes ends before the longest case does.
    let useful = (work / longest.max(1e-9)).ceil() + 1.0;
    let needed = (work / room.other_work.as_secs_f64().max(1e-9)).ceil();
    (worthwhile.min(useful).min(needed) as usize).clamp(1, room.at_once.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(milliseconds: &[u64], at_once: usize, serial_cards: Option<usize>) -> Vec<usize> {
        let times: Vec<_> = milliseconds.iter().copied().map(Duration::from_millis).collect();
        let (start_cost, other_work) = (Duration::from_millis(250), Duration::ZERO);
        let batches = form_batches(&times, &[], Room { at_once, start_cost, serial_cards, other_work });
        let mut cases = batches.concat();
        cases.sort_unstable();
        assert_eq!(cases, Vec::from_iter(0..times.len()));
        batches.iter().map(Vec::len).collect()
    }

    #[test]
    fn quick_cases_share_one_process_and_long_work_fills_the_machine() {
        assert_eq!(sizes(&[1; 100], 16, None), [100]);
        assert_eq!(sizes(&[1000; 64], 16, None), [4; 16]);
    }

    #[test]
    fn serial_starts_get_fewer_processes_and_later_ones_less_work() {
        let sizes = sizes(&[10; 800], 16, Some(1));
        assert_eq!((sizes.len(), sizes[0] - sizes[7]), (8, 176));
    }

    #[test]
    fn suites_stay_whole_unless_that_unbalances_the_batches() {
        let room = Room { at_once: 2, start_cost: Duration::ZERO, serial_cards: None, other_work: Duration::ZERO };
        let deal = |suites: &[Range<usize>]| form_batches(&[Duration::from_secs(1); 8], suites, room);
        assert_eq!(deal(&[0..4, 4..6, 6..8]), [[0, 1, 2, 3], [4, 5, 6, 7]]);
        assert_eq!(deal(&[0..6, 6..8]), [[2, 4, 6, 7], [0, 1, 3, 5]]);
    }

    #[test]
    fn one_long_case_gets_a_process_to_itself() {
        assert_eq!(sizes(&[&[60_000][..], &[10; 100]].concat(), 16, None), [1, 50, 50]);
    }
}
