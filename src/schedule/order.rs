//! Which device tests go first.

use super::Demand;
use crate::units::Bytes;
use std::time::Duration;

/// Higher goes first: the share of the machine that a test takes, times how long it takes it.
///
/// What is long or large is hard to place late, while what is short and small fills any gap. `typical` stands in for
/// an unknown duration; the test takes `count` of `cards` cards of `total` each, and one of `workers` workers.
pub fn urgency(
    demand: &Demand,
    typical: Duration,
    total: Bytes,
    (count, cards): (usize, usize),
    workers: usize,
) -> f64 {
    let of_card = (demand.memory.0 as f64 / total.0.max(1) as f64).max(1.0 / demand.limit as f64);
    let share = of_card * count as f64 / cards as f64 + 1.0 / workers as f64;
    share * demand.duration.unwrap_or(typical).as_secs_f64()
}
