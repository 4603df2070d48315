//! `REQUIRES:`, `UNSUPPORTED:` and `limit_to_features`: whether a test may run, and if not, why.

use super::facts::{Facts, Hardware};
use super::instance::Action;
use crate::outcome::{Reason, Verdict};
use crate::script::{Condition, Quantity, Script};
use crate::text::shared;
use crate::units::Bytes;

/// The lists that decide whether one instance runs.
#[derive(Clone, Copy)]
pub(super) struct Gate<'a> {
    pub requires: &'a [Condition],
    pub unsupported: &'a [Condition],
}

impl<'a> Gate<'a> {
    pub fn of(script: &'a Script) -> Gate<'a> {
        Gate { requires: &script.requires, unsupported: &script.unsupported }
    }

    /// Each condition, with the value that lets the test run.
    pub fn conditions(self) -> impl Iterator<Item = (&'a Condition, bool)> {
        let wanting = |list: &'a [Condition], wanted| list.iter().map(move |condition| (condition, wanted));
        wanting(self.requires, true).chain(wanting(self.unsupported, false))
    }

    /// An unknown condition does not shut the gate.
    pub fn is_open(self, facts: Facts<'_>) -> bool {
        self.conditions().all(|(condition, wanted)| facts.value(&condition.expr) != Some(!wanted))
    }

    /// The UNSUPPORTED verdict, with lit's log and our reason, if the test may not run.
    pub fn refusal(self, facts: Facts<'_>) -> Option<Action> {
        let lists = [
            (self.requires, true, "Test requires the following unavailable features", "Missing required feature(s)"),
            (
                self.unsupported,
                false,
                "Test does not support the following features and/or targets",
                "Unsupported configuration",
            ),
        ];
        for (list, wanted, log, summary) in lists {
            let against: Vec<_> =
                list.iter().filter(|condition| facts.value(&condition.expr) == Some(!wanted)).collect();
            let Some(first) = against.first() else {
                continue;
            };
            let items = against.iter().map(|condition| condition.text.as_str()).collect::<Vec<_>>().join(", ");
            let shortfalls: Option<Vec<_>> =
                against.iter().map(|condition| shortfall(condition, wanted, facts)).collect();
            let (text, log) = match shortfalls {
                Some(shortfalls) => (shortfalls[0].clone(), format!("{log}: {items}\n{}", shortfalls.join("\n"))),
                None => (format!("{summary}: {items}"), format!("{log}: {items}")),
            };
            let reason = Reason { text: shared(&text), line: first.line };
            return Some(Action::Decided(Verdict::Unsupported(reason), shared(&log)));
        }
        let limits = &facts.test.config().limit_to_features;
        let without = Facts { without_limits: true, ..facts };
        if limits.is_empty() || self.requires.iter().any(|condition| without.value(&condition.expr) != Some(true)) {
            return None;
        }
        let limits = limits.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        Some(unsupported(format!("Test does not require any of the features specified in limit_to_features: {limits}")))
    }
}

/// An UNSUPPORTED verdict whose log is its reason.
pub(super) fn unsupported(reason: impl Into<Reason>) -> Action {
    let Reason { text, line } = reason.into();
    let text = shared(&text);
    Action::Decided(Verdict::Unsupported(Reason { text: text.clone(), line }), text)
}

/// Why the target has no device.
pub(super) fn no_device(facts: Facts<'_>) -> String {
    match facts.target {
        Some(target) => match &target.no_device {
            Some(why) => format!("no {} device ({why})", target.runtime.name()),
            None => format!("{} has no device", target.label),
        },
        None => "no device".to_owned(),
    }
}

/// What the hardware lacks, with both figures, if other hardware would meet the condition.
fn shortfall(condition: &Condition, wanted: bool, facts: Facts<'_>) -> Option<String> {
    let actual = facts.hardware?;
    let would_do = |hardware| facts.supposing(Some(hardware)).value(&condition.expr) == Some(wanted);
    let device = facts.target.and_then(|target| target.devices.first());
    for comparison in condition.expr.atoms().into_iter().filter_map(|atom| atom.comparison()) {
        let (quantity, threshold) = (comparison.quantity, comparison.threshold);
        let has = actual.measures[quantity as usize];
        let too_large = has.is_some_and(|has| has >= threshold);
        let other = Some(if too_large { threshold.saturating_sub(1) } else { threshold });
        if !would_do(Hardware { no_device: false, ..actual.with(quantity, other) }) {
            continue;
        }
        let (needed, has) = match quantity {
            Quantity::Memory => has.map_or_else(
                || (Bytes(threshold).to_string(), "no GPU memory".to_owned()),
                |has| Bytes(threshold).contrast(Bytes(has)),
            ),
            Quantity::Count => (crate::text::count(threshold as usize, "GPU"), has.unwrap_or(0).to_string()),
            Quantity::WarpSize => {
                (format!("a warp size of {threshold}"), has.map_or("none".into(), |has| has.to_string()))
            }
        };
        let supply = match (device, facts.target) {
            (Some(_), Some(target)) if quantity == Quantity::Count => {
                format!("{} has {has}", target.label)
            }
            (Some(device), _) => format!("{} has {has}", device.label),
            (None, _) => no_device(facts),
        };
        return Some(format!("needs {}{needed}; {supply}", if too_large { "less than " } else { "" }));
    }
    let opposite = Hardware { no_device: !actual.no_device, exclusive: actual.no_device, ..actual };
    would_do(opposite).then(|| match device {
        Some(device) => format!("needs a machine with no device; this one has {}", device.label),
        None => format!("needs a device; {}", no_device(facts)),
    })
}
