//! How much an instance reserves on a card, from what it declares and what earlier runs measured.

use crate::config::Config;
use crate::plan::DeviceNeed;
use rlit_base::units::Bytes;
use rlit_schedule::{Demand, PoolId};
use rlit_verdict::Learned;
use std::time::Duration;

/// Where the size of a reservation comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The test's `gpu-mem`, else `default-gpu-mem`.
    Stated(Bytes),
    /// Its peak in an earlier run.
    Measured(Bytes),
    /// An upper bound from an earlier run, in which its own share could not be told from its neighbours', or it
    /// used more cards than it asks for.
    Bounded,
    /// It ran out of memory with this much free.
    MoreThan(Bytes),
}

pub struct Reservation<'a> {
    pub need: &'a DeviceNeed,
    /// What it asks the scheduler for, unless it has to run again alone.
    pub demand: Demand,
    pub basis: Basis,
    /// What the runtime itself takes on each card for the test's process.
    pub process_cost: Bytes,
    /// The size of the smallest card that it may get.
    pub card_size: Bytes,
    pub learned: Option<Learned>,
}

impl<'a> Reservation<'a> {
    pub fn new(
        need: &'a DeviceNeed,
        config: &Config,
        pool: PoolId,
        card_size: Bytes,
        learned: Option<Learned>,
    ) -> Self {
        let devices = || need.pool.iter();
        let process_cost =
            config.gpu_process_cost.or(devices().map(|device| device.process_cost).max()).unwrap_or_default();
        let learned = learned.map(|learned| learned.for_declaration(need.memory));
        let duration = learned.as_ref().map(|past| Duration::from_millis(past.milliseconds.into()));
        let past = learned.clone().unwrap_or_default();
        let stated = need.memory.unwrap_or(config.default_gpu_mem);
        let declared = need.memory.unwrap_or_default();
        // Peaks vary a little from run to run.
        let padded = |peak: Bytes| peak + Bytes(peak.0 / 32);
        // Its peak is reserved on each card that it was seen on, though it may take far less of some.
        let has_more_cards = past.cards_used() > need.count && need.sight.cards().len() > need.count as usize;
        let (basis, least, wanted) = match (past.peak(), past.at_most) {
            (Some(peak), _) if peak > declared + process_cost && has_more_cards => (Basis::Bounded, peak, padded(peak)),
            (Some(peak), _) if peak > declared + process_cost => (Basis::Measured(peak), peak, padded(peak)),
            (None, Some(bound)) if bound > stated + process_cost => (Basis::Bounded, declared, padded(bound)),
            _ => (Basis::Stated(stated), declared, stated + process_cost),
        };
        let admits_one = devices().any(|device| device.single_process);
        let alone = need.exclusive || wanted > card_size || past.runs_alone > 0 || admits_one;
        let of_driver = || devices().filter_map(|device| device.process_limit()).min();
        let limit =
            if alone { 1 } else { config.max_processes_per_device.or_else(of_driver).unwrap_or(u32::MAX).max(1) };
        let memory = if wanted > card_size { least.min(card_size) } else { wanted };
        let demand = Demand { pool, memory, limit, duration, head_start: Duration::ZERO, deferred: false };
        let mut reservation = Reservation { need, demand, basis, process_cost, card_size, learned };
        if !reservation.has_memory() {
            reservation.demand.memory = Bytes::ZERO;
        }
        reservation
    }

    /// Whether the devices have memory of their own to reserve. CPU devices do not.
    pub fn has_memory(&self) -> bool {
        self.need.pool.iter().any(|device| device.total.is_some())
    }

    /// The request for a rerun with the card to itself. Each of those empties a card, so they go last.
    pub fn alone(&self) -> Demand {
        let memory = match self.basis {
            Basis::Bounded => (self.need.memory.unwrap_or_default() + self.process_cost).min(self.demand.memory),
            _ => self.demand.memory,
        };
        Demand { memory, limit: 1, deferred: true, ..self.demand }
    }
}
