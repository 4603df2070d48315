//! How much of the hardware a test claims.
//!
//! The claim is the least hardware on which the test would still run the same lines. That one rule covers
//! `REQUIRES: gpu-mem>=N`, `UNSUPPORTED: gpu-mem<N`, alternatives, and a `%if` that picks a larger case.

use super::facts::{Facts, Hardware};
use super::gate::Gate;
use super::instance::Need;
use crate::script::{Expr, Quantity};
use crate::units::Bytes;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Claim {
    pub memory: Option<Bytes>,
    pub count: Option<u32>,
    pub exclusive: bool,
}

impl Claim {
    /// `branches` are the conditions of the test's `%if`s.
    pub fn of(gate: Gate<'_>, branches: &[Expr], facts: Facts<'_>) -> Claim {
        let Some(mut least) = facts.hardware else {
            return Claim::default();
        };
        let runs_the_same = |hardware| {
            let supposed = facts.supposing(Some(hardware));
            gate.is_open(supposed) && branches.iter().all(|branch| supposed.value(branch) == facts.value(branch))
        };
        let thresholds = |quantity| thresholds(gate, branches, quantity);
        for (quantity, nothing) in [(Quantity::Count, Some(0)), (Quantity::Memory, None)] {
            let actual = least.measures[quantity as usize];
            let smaller = std::iter::once(nothing).chain(thresholds(quantity).into_iter().map(Some));
            let mut supposed =
                smaller.filter(|&measure| measure <= actual).map(|measure| least.with(quantity, measure));
            least = supposed.find(|&hardware| runs_the_same(hardware)).unwrap_or(least);
        }
        Claim {
            memory: least.measures[Quantity::Memory as usize].map(Bytes),
            count: least.measures[Quantity::Count as usize].filter(|&count| count > 0).map(|count| count as u32),
            exclusive: least.exclusive && !runs_the_same(Hardware { exclusive: false, ..least }),
        }
    }

    pub fn is_made(self) -> bool {
        self != Claim::default()
    }

    /// The lease, if the target has devices to lease.
    pub fn on(self, facts: Facts<'_>, from_start: bool) -> Option<Box<Need>> {
        let devices = &facts.target.filter(|target| !target.devices.is_empty())?.devices;
        let Claim { memory, count, exclusive } = self;
        Some(Box::new(Need { devices: devices[..].into(), memory, count: count.unwrap_or(1), exclusive, from_start }))
    }
}

/// The amounts that the test compares `quantity` with, smallest first.
pub(super) fn thresholds(gate: Gate<'_>, branches: &[Expr], quantity: Quantity) -> Vec<u64> {
    let exprs = gate.conditions().map(|(condition, _)| &condition.expr).chain(branches);
    let comparisons = exprs.flat_map(Expr::atoms).filter_map(|atom| atom.comparison());
    let mut thresholds: Vec<_> =
        comparisons.filter(|found| found.quantity == quantity).map(|found| found.threshold).collect();
    thresholds.sort_unstable();
    thresholds.dedup();
    thresholds
}
