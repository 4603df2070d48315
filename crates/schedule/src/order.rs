//! Which device tests go first.
//!
//! What is long or large is hard to place late, while what is short and small fills any gap. But large tests alone
//! fill the memory and leave workers idle, and the small ones left over then do the opposite. So the two kinds are
//! sorted apart and dealt together, with the large ones a little ahead.

use super::packer::{Demand, Pool};
use rlit_base::units::Bytes;
use std::time::Duration;

/// How far the light tests should have got when the heavy ones are done.
const LEAD: f64 = 0.8;
/// A program that takes longer than this to reach its card is slow for reasons of its own, not the driver's.
const LONGEST_HEAD_START: Duration = Duration::from_millis(500);
const UNKNOWN_LEASE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Weight {
    /// No two fit on a card. They go first, where each takes the place of the last and nothing must drain.
    Solitary,
    /// It takes a greater share of the cards than of the workers.
    Heavy,
    Light,
}

/// The order in which to start tests, as places in `tests`. Each comes with the size of its cards.
pub fn order(tests: &[(Demand, Bytes)], pools: &[Pool], workers: usize) -> Vec<usize> {
    let mut known: Vec<_> = tests.iter().filter_map(|test| test.0.duration).collect();
    known.sort_unstable();
    let typical = *known.get(known.len() / 2).unwrap_or(&Duration::from_secs(1));
    let of_workers = 1.0 / workers as f64;
    let measure = |(place, (demand, total)): (usize, &(Demand, Bytes))| {
        let pool = &pools[demand.pool.0];
        let of_card = (demand.memory.0 as f64 / total.0.max(1) as f64).max(1.0 / demand.limit as f64);
        let of_cards = of_card * pool.count as f64 / pool.cards.len() as f64;
        let weight = match of_cards > of_workers {
            _ if of_card > 0.5 => Weight::Solitary,
            true => Weight::Heavy,
            false => Weight::Light,
        };
        let seconds = demand.duration.unwrap_or(typical).as_secs_f64().max(0.001);
        (place, weight, seconds, seconds * (of_cards + of_workers))
    };
    let mut sorted: Vec<_> = tests.iter().enumerate().map(measure).collect();
    sorted.sort_by(|a, b| b.3.total_cmp(&a.3));

    // A test is due when its kind has had that part of its time.
    let mut whole = [0.0; 3];
    for &(_, weight, seconds, _) in &sorted {
        whole[weight as usize] += seconds;
    }
    let mut dealt = [0.0; 3];
    let deal = |(place, weight, seconds, _): (usize, Weight, f64, f64)| {
        let kind = weight as usize;
        let due = [0.0, LEAD, 1.0][kind] * dealt[kind] / whole[kind];
        dealt[kind] += seconds;
        (due, place)
    };
    let mut due: Vec<_> = sorted.into_iter().map(deal).collect();
    due.sort_by(|a, b| a.0.total_cmp(&b.0));
    due.into_iter().map(|(_, place)| place).collect()
}

/// The longest head start for a test, on a driver that sets up one process at a time, as NVIDIA's does.
///
/// It shares itself evenly among those that wait, so tests that start together get their contexts together, leave it
/// idle while they run, and are replaced together. Starting them apart breaks that convoy. It is never so far apart
/// that tests of this `duration` could not keep `at_once` workers busy.
pub fn head_start(duration: Option<Duration>, at_once: usize) -> Duration {
    let share = duration.unwrap_or(UNKNOWN_LEASE) / at_once.max(1) as u32;
    share.min(LONGEST_HEAD_START)
}
