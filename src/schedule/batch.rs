//! How many processes the cases of a program get, and which cases go in each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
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
}

/// Deals cases with these expected times into batches, as positions in `times`. Each batch keeps the cases' order.
pub fn form_batches(times: &[Duration], room: Room) -> Vec<Vec<usize>> {
    let count = batch_count(times, room);
    // Where starts are serial, a later batch begins later, and so gets less to do.
    let delay =
        |batch: usize| room.serial_cards.map_or(Duration::ZERO, |cards| room.start_cost * (batch / cards) as u32);
    let mut loads: BinaryHeap<_> = (0..count).map(|batch| Reverse((delay(batch), batch))).collect();
    let mut longest_first = runs_of_neighbours(times, count);
    longest_first.sort_by_key(|(time, _)| Reverse(*time));
    let mut batches = vec![Vec::new(); count];
    for (time, cases) in longest_first {
        if let Some(mut lightest) = loads.peek_mut() {
            let Reverse((load, batch)) = &mut *lightest;
            *load += time;
            batches[*batch].extend(cases);
        }
    }
    batches.retain(|batch| !batch.is_empty());
    batches.iter_mut().for_each(|batch| batch.sort_unstable());
    batches
}

/// The pieces that are dealt, with their times. Among very many cases, neighbours stay together, since a framework
/// is quick to select them by a shared prefix and slow to match a long list of names.
fn runs_of_neighbours(times: &[Duration], batches: usize) -> Vec<(Duration, std::ops::Range<usize>)> {
    const MANY_CASES: usize = 2000;
    const RUNS_IN_BATCH: u32 = 8;
    let longest_run = times.iter().sum::<Duration>() / batches as u32 / RUNS_IN_BATCH;
    let mut runs: Vec<(Duration, std::ops::Range<usize>)> = Vec::new();
    for (case, &time) in times.iter().enumerate() {
        match runs.last_mut().filter(|(so_far, _)| times.len() > MANY_CASES && *so_far + time <= longest_run) {
            Some((so_far, cases)) => (*so_far, cases.end) = (*so_far + time, case + 1),
            None => runs.push((time, case..case + 1)),
        }
    }
    runs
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
    (worthwhile.min(useful) as usize).clamp(1, room.at_once.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(milliseconds: &[u64], at_once: usize, serial_cards: Option<usize>) -> Vec<usize> {
        let times: Vec<_> = milliseconds.iter().copied().map(Duration::from_millis).collect();
        let batches = form_batches(&times, Room { at_once, start_cost: Duration::from_millis(250), serial_cards });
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
    fn one_long_case_gets_a_process_to_itself() {
        assert_eq!(sizes(&[&[60_000][..], &[10; 100]].concat(), 16, None), [1, 50, 50]);
    }
}
