//! What a run says about memory and processes: in a test's log, in the reason for a skip, and at the end.

use super::books::Tenure;
use super::history::Sighting;
use super::layout::{Basis, Claim};
use crate::device::Device;
use crate::diag::{self, Level};
use crate::os::Leftovers;
use crate::outcome::{Attempt, LeaseRecord, Verdict};
use crate::plan::Instance;
use crate::units::Bytes;
use std::sync::Arc;
use std::time::Duration;

/// Of each kind of advice, this many tests are named at the end. Each has it in its log too.
const MOST_SHOWN: usize = 20;

/// Whether `test` holds for an attempt's log, or for that of a case inside it.
pub fn mentions(attempt: &Attempt, test: fn(&[u8]) -> bool) -> bool {
    let cases = attempt.extra.iter().flat_map(|extra| &extra.cases);
    let mut failed = cases.filter(|case| case.verdict().is_failure());
    test(&attempt.output) || failed.any(|case| test(&case.last.output))
}

/// Adds a line to the log, and to the logs of failed cases, which reports show in its place.
pub fn append(attempt: &mut Attempt, line: &str) {
    if attempt.output.last().is_some_and(|&last| last != b'\n') {
        attempt.output.push(b'\n');
    }
    attempt.output.extend(line.bytes().chain([b'\n']));
    let cases = attempt.extra.iter_mut().flat_map(|extra| &mut extra.cases);
    for case in cases.filter(|case| case.verdict().is_failure()) {
        append(&mut case.last, line);
    }
}

/// Puts a lease in the reports and, unless all went well, in the log.
pub fn record_lease(attempt: &mut Attempt, tenure: &Tenure, devices: &[Arc<Device>], expect_failure: bool) {
    if attempt.verdict != Verdict::Pass || expect_failure {
        append(attempt, &circumstances(tenure, devices));
    }
    attempt.extra_mut().lease = Some(LeaseRecord {
        devices: devices.iter().map(|device| device.label.clone()).collect(),
        from: tenure.from,
        until: tenure.until,
        reserved: tenure.load.memory,
        free_at_start: tenure.free_at_start,
        peak: tenure.peak,
    });
}

/// Where a test ran, and in what company.
fn circumstances(tenure: &Tenure, devices: &[Arc<Device>]) -> String {
    let name = |device: &Arc<Device>| format!("{} ({})", device.label, device.name);
    let mut facts: Vec<_> = devices.iter().map(name).collect();
    facts.extend(tenure.free_at_start.map(|free| format!("{free} free at the start")));
    let some = |amount: Bytes| Some(amount).filter(|&amount| amount >= Bytes::mib(1));
    facts.extend(some(tenure.outside).map(|held| format!("{held} held by other programs")));
    facts.extend(some(tenure.load.memory).map(|reserved| format!("{reserved} reserved")));
    facts.extend(tenure.peak.map(|peak| format!("{peak} used at the peak")));
    let company = match (tenure.neighbours.is_empty(), tenure.intruded) {
        (true, false) => " no other test".to_owned(),
        (true, true) => " no other test, but another program took memory meanwhile".to_owned(),
        (false, _) => tenure.neighbours.iter().flat_map(|name| ["\n  ", name]).collect(),
    };
    format!("Device: {}\nRan beside it:{company}", facts.join(", "))
}

/// The figure that shows why `available` is too little for a test that asked for `asked`, and where it comes from.
pub fn need(basis: Basis, cost: Bytes, asked: Bytes, available: Bytes) -> (Bytes, String) {
    match basis {
        Basis::Stated(stated) if stated > available => (stated, String::new()),
        Basis::Stated(stated) if asked == stated + cost => (asked, format!(" ({stated}, and {cost} for its process)")),
        Basis::Measured(peak) if peak > available => (peak, " (measured in an earlier run)".into()),
        Basis::MoreThan(had) => (asked, format!(" or more (it ran out of memory with {had})")),
        _ => (asked, String::new()),
    }
}

/// Why a test is skipped when other programs leave `device` only `available`.
pub fn shortage((amount, source): (Bytes, String), device: &Device, available: Bytes, waited: Duration) -> String {
    let (label, waited) = (&device.label, waited.as_secs_f64());
    let (amount, available) = amount.contrast(available);
    format!("needs {amount}{source}; {label} has {available} free after {waited} s, as other programs hold the rest")
}

pub fn leftovers(left: &Leftovers) -> impl Iterator<Item = String> {
    let leaked =
        (left.leaked.iter()).map(|(pid, command)| format!("process {pid} ({command}) outlived the test and was ended"));
    let unkillable = (left.unkillable.iter())
        .map(|pid| format!("process {pid} cannot be killed; any device memory of the test stays reserved"));
    leaked.chain(unkillable)
}

/// The directive that covers a peak, rounded up to a figure that a person would write.
fn line_for(claim: &Claim<'_>, peak: Bytes) -> String {
    let own = peak.saturating_sub(claim.cost).max(Bytes(1));
    let step = if own > Bytes::gib(2) { Bytes::gib(1) } else { Bytes::mib(128) };
    let mib = own.0.next_multiple_of(step.0).min(claim.total.0) >> 20;
    match mib % 1024 {
        0 => format!("REQUIRES: gpu-mem>={}GiB", mib / 1024),
        _ => format!("REQUIRES: gpu-mem>={mib}MiB"),
    }
}

/// What to change in a test, given what it was seen to use.
pub fn on_memory(claim: &Claim<'_>, seen: &Sighting) -> Option<(Level, String)> {
    let declared = seen.declared.unwrap_or_default();
    let covered = declared + claim.cost + Bytes(declared.0 / 50) + Bytes::mib(32);
    let used = |peak: Bytes| match seen.declared {
        Some(declared) => format!("{peak} used, {declared} declared; write `{}`", line_for(claim, peak)),
        None => format!("{peak} used, none declared; add `{}`", line_for(claim, peak)),
    };
    let contention = "ran out of memory while sharing its device, and not alone, so contention was the cause";
    let text = match seen.peak {
        Some(peak) if seen.crowded && seen.declared.is_some() && peak <= covered => {
            format!("{contention}: it kept within the {declared} that it declares, so something else took more")
        }
        Some(peak) if seen.crowded => format!("{contention}: {}", used(peak)),
        None if seen.crowded => {
            format!("{contention}: its use could not be measured; add `REQUIRES: gpu-mem>=N` with what it allocates")
        }
        Some(peak) if seen.declared.is_some() && peak > covered => used(peak),
        // A short or failed test may not have shown its peak.
        Some(peak)
            if peak > claim.cost
                && declared > Bytes(peak.0.saturating_mul(4)).max(peak + Bytes::gib(1))
                && !seen.failed
                && seen.held >= Duration::from_millis(500) =>
        {
            return Some((Level::Note, format!("{} to let more tests share the device", used(peak))));
        }
        _ => return None,
    };
    Some((Level::Warning, text))
}

pub fn print(mut advice: Vec<(Level, &Instance, String)>) {
    advice.sort_by_cached_key(|(level, instance, _)| (*level, instance.name()));
    for kind in advice.chunk_by(|a, b| a.0 == b.0) {
        for (level, instance, text) in kind.iter().take(MOST_SHOWN) {
            diag::emit(*level, None, format_args!("{}: {text}", instance.name()));
        }
        if kind.len() > MOST_SHOWN {
            let more = crate::text::count(kind.len() - MOST_SHOWN, "more test");
            diag::note(format_args!("the same for {more}; each has it in its log"));
        }
    }
}
