//! What a run says about memory and processes: in a test's log, in the reason for a skip, and at the end.

use crate::format::Instance;
use crate::lease::{Basis, Cards, Observed, Reservation};
use rlit_base::diag::{self, Level};
use rlit_base::units::Bytes;
use rlit_device::Device;
use rlit_os::Leftovers;
use rlit_verdict::Measurement;
use rlit_verdict::{Attempt, LeaseRecord, Verdict};
use std::sync::Arc;
use std::time::Duration;

/// With fewer processes than this, their cost is not worth a note.
const MANY_STARTS: u32 = 12;
/// The variable that makes CUDA processes start sooner.
const QUEUES: &str = "CUDA_DEVICE_MAX_CONNECTIONS";

/// Of each kind of advice, this many tests are named at the end. Each has it in its log too.
const MOST_SHOWN: usize = 20;

/// Something to tell the user about a test when the run is over.
pub struct Advice<'a> {
    pub level: Level,
    pub instance: &'a Instance,
    pub text: String,
}

/// Puts a lease in the reports and, unless all went well, in the log.
pub fn record_lease(attempt: &mut Attempt, observed: &Observed, devices: &[Arc<Device>], expect_failure: bool) {
    if *attempt.verdict() != Verdict::Pass || expect_failure {
        attempt.append(&circumstances(observed, devices));
    }
    attempt.extra_mut().lease = Some(LeaseRecord {
        devices: devices.iter().map(|device| device.label.clone()).collect(),
        from: observed.from,
        until: observed.until,
        reserved: observed.load.memory,
        free_at_start: observed.free_at_start,
        peak: observed.peak,
    });
}

/// Where a test ran, and in what company.
fn circumstances(observed: &Observed, devices: &[Arc<Device>]) -> String {
    let name = |device: &Arc<Device>| format!("{} ({})", device.label, device.name);
    let mut parts: Vec<_> = devices.iter().map(name).collect();
    parts.extend(observed.free_at_start.map(|free| format!("{free} free at the start")));
    let some = |amount: Bytes| Some(amount).filter(|&amount| amount >= Bytes::mib(1));
    parts.extend(some(observed.outside).map(|held| format!("{held} held by other programs")));
    parts.extend(some(observed.load.memory).map(|reserved| format!("{reserved} reserved")));
    parts.extend(observed.peak.map(|peak| format!("{peak} used at the peak")));
    let list = |names: &mut dyn Iterator<Item = &Arc<str>>| names.flat_map(|name| ["\n  ", name]).collect::<String>();
    let company = match (observed.beside.is_empty(), observed.intruded) {
        (true, false) => " no other test on its device".to_owned(),
        (true, true) => " no other test, but another program took memory meanwhile".to_owned(),
        (false, _) => list(&mut observed.beside.iter()),
    };
    let mut text = format!("Device: {}\nRan beside it:{company}", parts.join(", "));
    if !observed.elsewhere.is_empty() {
        text += &format!("\nRan on other devices meanwhile:{}", list(&mut observed.elsewhere.iter()));
    }
    if !observed.before.is_empty() {
        text += &format!("\nLast to leave its device before it:{}", list(&mut observed.before.iter()));
    }
    text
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

/// How this test can declare that it needs `amount`: by a directive if it has a file for one, else by a rule.
fn declaration(instance: &Instance, amount: &str) -> String {
    let test = &instance.test;
    if test.format.has_directives() {
        return format!("`REQUIRES: gpu-mem>={amount}`");
    }
    let name = toml::Value::from(test.format.case_name().unwrap_or(&test.path));
    format!("a [[rule]] with `tests = [{name}]` and `requires = \"gpu-mem>={amount}\"`")
}

/// The declaration that covers a peak, rounded up to a figure that a person would write.
fn line_for(instance: &Instance, reservation: &Reservation<'_>, peak: Bytes) -> String {
    let own = peak.saturating_sub(reservation.process_cost).max(Bytes(1));
    let step = if own > Bytes::gib(2) { Bytes::gib(1) } else { Bytes::mib(128) };
    let mib = own.0.next_multiple_of(step.0).min(reservation.card_size.0) >> 20;
    match mib % 1024 {
        0 => declaration(instance, &format!("{}GiB", mib / 1024)),
        _ => declaration(instance, &format!("{mib}MiB")),
    }
}

/// What to change in a test, given what it was seen to use.
pub fn on_memory(instance: &Instance, reservation: &Reservation<'_>, seen: &Measurement) -> Option<(Level, String)> {
    let declared = seen.declared.unwrap_or_default();
    let covered = declared + reservation.process_cost + Bytes(declared.0 / 50) + Bytes::mib(32);
    let used = |peak: Bytes| match seen.declared {
        Some(declared) => format!("{peak} used, {declared} declared; write {}", line_for(instance, reservation, peak)),
        None => format!("{peak} used, none declared; add {}", line_for(instance, reservation, peak)),
    };
    let contention = "ran out of memory while sharing its device, and not alone, so contention was the cause";
    let text = match seen.peak {
        Some(peak) if seen.crowded && seen.declared.is_some() && peak <= covered => {
            format!("{contention}: it kept within the {declared} that it declares, so something else took more")
        }
        Some(peak) if seen.crowded => format!("{contention}: {}", used(peak)),
        None if seen.crowded => {
            format!(
                "{contention}: its use could not be measured; add {} with what it allocates",
                declaration(instance, "N")
            )
        }
        Some(peak) if seen.declared.is_some() && peak > covered => used(peak),
        // A short or failed test may not have shown its peak.
        Some(peak)
            if peak > reservation.process_cost
                && declared > Bytes(peak.0.saturating_mul(4)).max(peak + Bytes::gib(1))
                && seen.failed == Some(false)
                && seen.held >= Duration::from_millis(500) =>
        {
            return Some((Level::Note, format!("{} to let more tests share the device", used(peak))));
        }
        _ => return None,
    };
    Some((Level::Warning, text))
}

/// Says so if setting up processes on a card was most of the run, since the user has a way to shorten that.
pub fn on_starts(cards: &Cards) {
    let serial = cards.ids().filter(|&card| cards.devices[card].starts_processes_serially());
    let starts =
        serial.filter_map(|card| cards.with_table(|table| Some((table.starts(card).0, table.starts(card).1?))));
    let Some((count, cost)) = starts.max_by_key(|&(count, cost)| cost * count) else { return };
    if count >= MANY_STARTS && cost * count > cards.clock.now() / 2 && std::env::var_os(QUEUES).is_none() {
        diag::note(format_args!(
            "starting {count} processes on the device, one at a time at {:.2} s each, was most of this run. \
             {QUEUES}=1 in the tests' environment can cut that by more than half, \
             but it can hide a missing wait between streams",
            cost.as_secs_f64()
        ));
    }
}

pub fn print(mut advice: Vec<Advice<'_>>) {
    advice.sort_by_cached_key(|it| (it.level, it.instance.name()));
    for kind in advice.chunk_by(|a, b| a.level == b.level) {
        for Advice { level, instance, text } in kind.iter().take(MOST_SHOWN) {
            diag::emit(*level, None, format_args!("{}: {text}", instance.name()));
        }
        if kind.len() > MOST_SHOWN {
            let more = rlit_base::text::count(kind.len() - MOST_SHOWN, "more test");
            diag::note(format_args!("the same for {more}; each has it in its log"));
        }
    }
}
