//! `REQUIRES:`, `UNSUPPORTED:` and `limit_to_features`: whether a test may run, and if not, why.

use super::features::{Features, Hardware};
use rlit_base::text::shared;
use rlit_base::units::Bytes;
use rlit_script::{Condition, Quantity};
use rlit_verdict::Reason;
use std::sync::Arc;

/// Why a test is UNSUPPORTED.
pub struct Refusal {
    pub reason: Reason,
    /// In lit's words, where lit has some.
    pub log: Arc<str>,
}

impl Refusal {
    /// A refusal whose log is its reason.
    pub fn because(reason: impl Into<Reason>) -> Refusal {
        let Reason { text, line } = reason.into();
        let text = shared(&text);
        Refusal { reason: Reason { text: text.clone(), line }, log: text }
    }
}

/// The lists that decide whether one instance runs.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub requires: &'a [&'a Condition],
    pub unsupported: &'a [&'a Condition],
}

impl<'a> Gate<'a> {
    /// Each condition, with the value that lets the test run.
    pub fn conditions(self) -> impl Iterator<Item = (&'a Condition, bool)> {
        let wanting = |list: &'a [&'a Condition], wanted| list.iter().map(move |&condition| (condition, wanted));
        wanting(self.requires, true).chain(wanting(self.unsupported, false))
    }

    /// An unknown condition does not shut the gate.
    pub fn is_open(self, features: Features<'_>) -> bool {
        self.conditions().all(|(condition, wanted)| features.meets(condition) != Some(!wanted))
    }

    /// Why the test may not run, if it may not.
    pub fn refusal(self, features: Features<'_>) -> Option<Refusal> {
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
            let against: Vec<_> = list.iter().filter(|condition| features.meets(condition) == Some(!wanted)).collect();
            let Some(first) = against.first() else {
                continue;
            };
            let items = against.iter().map(|condition| condition.text.as_str()).collect::<Vec<_>>().join(", ");
            let shortfalls: Option<Vec<_>> =
                against.iter().map(|condition| shortfall(condition, wanted, features)).collect();
            let (text, log) = match shortfalls {
                Some(shortfalls) => (shortfalls[0].clone(), format!("{log}: {items}\n{}", shortfalls.join("\n"))),
                None => ([summary, &items].join(": "), [log, &items].join(": ")),
            };
            let reason = Reason { text: shared(&text), line: first.line };
            return Some(Refusal { reason, log: shared(&log) });
        }
        let limits = &features.folder.config.limit_to_features;
        let mut without = features;
        without.without_limits = true;
        if limits.is_empty() || self.requires.iter().any(|condition| without.meets(condition) != Some(true)) {
            return None;
        }
        let limits = limits.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        Some(Refusal::because(format!(
            "Test does not require any of the features specified in limit_to_features: {limits}"
        )))
    }
}

/// Why the target has no device.
pub fn no_device(features: Features<'_>) -> String {
    match features.target {
        Some(target) => match &target.no_device {
            Some(why) => format!("no {} device ({why})", target.runtime.name()),
            None => format!("{} has no device", target.label),
        },
        None => "no device".to_owned(),
    }
}

/// What the hardware lacks, with both figures, if other hardware would meet the condition.
fn shortfall(condition: &Condition, wanted: bool, features: Features<'_>) -> Option<String> {
    let actual = features.hardware?;
    let would_do = |hardware| features.supposing(Some(hardware)).meets(condition) == Some(wanted);
    let device = features.target.and_then(|target| target.devices.first());
    for comparison in condition.expr.atoms().into_iter().filter_map(|atom| atom.comparison()) {
        let (quantity, threshold) = (comparison.quantity, comparison.threshold);
        let has = actual.measure(quantity);
        let too_large = has.is_some_and(|has| has >= threshold);
        let other = Some(if too_large { threshold.saturating_sub(1) } else { threshold });
        let mut supposed = actual.with(quantity, other);
        supposed.no_device &= quantity.is_of_host();
        if !would_do(supposed) {
            continue;
        }
        let (needed, has) = match quantity {
            Quantity::Memory | Quantity::HostMemory => has.map_or_else(
                || (Bytes(threshold).to_string(), "no GPU memory".to_owned()),
                |has| Bytes(threshold).contrast(Bytes(has)),
            ),
            Quantity::Count => (rlit_base::text::count(threshold as usize, "GPU"), has.unwrap_or(0).to_string()),
            Quantity::CpuCount => (rlit_base::text::count(threshold as usize, "core"), has.unwrap_or(0).to_string()),
            Quantity::WarpSize => {
                (format!("a warp size of {threshold}"), has.map_or("none".into(), |has| has.to_string()))
            }
        };
        let supply = match (device, features.target) {
            _ if quantity.is_of_host() => format!("the host has {has}"),
            (Some(_), Some(target)) if quantity == Quantity::Count => {
                format!("{} has {has}", target.label)
            }
            (Some(device), _) => format!("{} has {has}", device.label),
            (None, _) => no_device(features),
        };
        return Some(format!("needs {}{needed}; {supply}", if too_large { "less than " } else { "" }));
    }
    let opposite = Hardware { no_device: !actual.no_device, exclusive: actual.no_device, ..actual };
    would_do(opposite).then(|| match device {
        Some(device) => format!("needs a machine with no device; this one has {}", device.label),
        None => format!("needs a device; {}", no_device(features)),
    })
}
