//! What an instance asks for before it can run.
//!
//! A test needs the least hardware on which it would still run the same lines. That one rule covers
//! `REQUIRES: gpu-mem>=N`, `UNSUPPORTED: gpu-mem<N`, alternatives, and a `%if` that picks a larger case.

use super::features::{Features, Hardware};
use super::gate::Gate;
use super::sight::Sight;
use rlit_base::units::Bytes;
use rlit_device::Device;
use rlit_script::{Expr, Quantity};
use std::sync::Arc;

/// Everything that an instance waits for. A test that waits for nothing has no `Need` at all.
#[derive(Clone, Debug, Default)]
pub struct Need {
    pub devices: Option<DeviceNeed>,
    /// Held for the whole test, as are `cores` and `locks`.
    pub host_memory: Bytes,
    pub cores: Cores,
    pub locks: Vec<Lock>,
    /// The tests of the same suite that must end first, if they are selected.
    pub after: Vec<Dependency>,
}

impl Need {
    /// Whether it waits for anything besides a device.
    pub fn asks_of_host(&self) -> bool {
        self.host_memory > Bytes::ZERO || self.cores != Cores::One || !self.locks.is_empty() || !self.after.is_empty()
    }
}

/// How many of the `-j` places a test takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cores {
    #[default]
    One,
    /// Never more than there are.
    Several(u32),
    /// No other test runs beside it.
    All,
}

/// A share of something that the tests of a run count for themselves. Locks of one name are one lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    pub name: Arc<str>,
    pub amount: u64,
    pub capacity: u64,
}

#[derive(Clone, Debug)]
pub struct Dependency {
    /// The path of a CTest entry. It stands for all the cases that the entry is split into.
    pub path: Arc<str>,
    /// If the other test fails, this one does not run, and is UNRESOLVED.
    pub must_pass: bool,
}

/// What an instance asks of devices.
#[derive(Clone, Debug)]
pub struct DeviceNeed {
    /// The devices that suit it; at least `count`.
    pub pool: Arc<[Arc<Device>]>,
    /// On each device, if the test declares it.
    pub memory: Option<Bytes>,
    pub count: u32,
    /// `REQUIRES: gpu-exclusive`.
    pub exclusive: bool,
    /// The lease is needed before anything runs, rather than after some building.
    pub from_start: bool,
    /// Which cards the test sees besides its leased ones.
    pub sight: Sight,
}

/// The least hardware that a test's conditions ask for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Minimum {
    memory: Option<Bytes>,
    count: Option<u32>,
    exclusive: bool,
    host_memory: Bytes,
    cores: u32,
}

impl Minimum {
    /// `branches` are the conditions of the test's `%if`s.
    pub fn of(gate: Gate<'_>, branches: &[Expr], features: Features<'_>) -> Minimum {
        let has_conditions = gate.conditions().next().is_some() || !branches.is_empty();
        let Some(mut least) = features.hardware.filter(|_| has_conditions) else {
            return Minimum::default();
        };
        let runs_the_same = |hardware| {
            let supposed = features.supposing(Some(hardware));
            gate.is_open(supposed) && branches.iter().all(|branch| supposed.value(branch) == features.value(branch))
        };
        let nothing_of = [
            (Quantity::Count, Some(0)),
            (Quantity::Memory, None),
            (Quantity::HostMemory, Some(0)),
            (Quantity::CpuCount, Some(0)),
        ];
        for (quantity, nothing) in nothing_of {
            let amounts = thresholds(gate, branches, quantity);
            let actual = if amounts.is_empty() { nothing } else { least.measure(quantity) };
            let smaller = std::iter::once(nothing).chain(amounts.into_iter().map(Some));
            let mut supposed =
                smaller.filter(|&measure| measure <= actual).map(|measure| least.with(quantity, measure));
            least = supposed.find(|&hardware| runs_the_same(hardware)).unwrap_or(least.with(quantity, actual));
        }
        Minimum {
            memory: least.measure(Quantity::Memory).map(Bytes),
            count: least.measure(Quantity::Count).filter(|&count| count > 0).map(|count| count as u32),
            exclusive: least.exclusive && !runs_the_same(Hardware { exclusive: false, ..least }),
            host_memory: Bytes(least.measure(Quantity::HostMemory).unwrap_or(0)),
            cores: least.measure(Quantity::CpuCount).unwrap_or(0) as u32,
        }
    }

    pub fn asks_for_device(self) -> bool {
        self.memory.is_some() || self.count.is_some() || self.exclusive
    }

    /// `None` if the target has no devices to lease.
    pub fn on_devices(self, features: Features<'_>, from_start: bool) -> Option<DeviceNeed> {
        let pool = features.target.filter(|target| !target.devices.is_empty())?.devices[..].into();
        let Minimum { memory, count, exclusive, .. } = self;
        Some(DeviceNeed { pool, memory, count: count.unwrap_or(1), exclusive, from_start, sight: Sight::Leased })
    }

    /// The host's part of this minimum, together with `devices`.
    pub fn need(self, devices: Option<DeviceNeed>) -> Option<Box<Need>> {
        let cores = if self.cores > 1 { Cores::Several(self.cores) } else { Cores::One };
        let need = Need { devices, host_memory: self.host_memory, cores, ..Need::default() };
        (need.devices.is_some() || need.asks_of_host()).then(|| Box::new(need))
    }
}

/// The amounts that the test compares `quantity` with, smallest first.
pub fn thresholds(gate: Gate<'_>, branches: &[Expr], quantity: Quantity) -> Vec<u64> {
    let exprs = gate.conditions().map(|(condition, _)| &condition.expr).chain(branches);
    let comparisons = exprs.flat_map(Expr::atoms).filter_map(|atom| atom.comparison());
    let mut thresholds: Vec<_> =
        comparisons.filter(|found| found.quantity == quantity).map(|found| found.threshold).collect();
    thresholds.sort_unstable();
    thresholds.dedup();
    thresholds
}
