//! The HIP runtime. Only the device count is essential; every other call has a fallback.

mod calls;
mod kfd;
#[cfg(feature = "hip-sys")]
mod linked;
#[cfg(not(feature = "hip-sys"))]
mod loaded;
mod topology;
mod visibility;

use super::{DeviceRuntime, MemoryReader, Search, Source, Variant, library};
use crate::card::{Card, Failure, Reading, Report};
use crate::child;
use crate::names::Vendor;
use crate::pin::{ARCH_VARIABLES, HIP, NO_DEVICES, Pin, ROCR, Variables};
use crate::runtime::Runtime;
use crate::system::{self, NVIDIA_NODE, variable};
use crate::view::{Device, pinning};
use calls::Calls;
#[cfg(feature = "hip-sys")]
use linked::load;
#[cfg(not(feature = "hip-sys"))]
use loaded::load;
use rlit_base::units::Bytes;
use std::ffi::c_int;
use std::path::Path;
use std::sync::Arc;

const NO_DEVICE: c_int = 100;
const INVALID_DEVICE: c_int = 101;

pub struct Hip;

impl DeviceRuntime for Hip {
    fn devices(&self, search: &Search) -> Result<Vec<Device>, Failure> {
        if search.source.variant == Variant::OnCuda {
            let devices = search.try_borrow(Runtime::Cuda).map_err(Failure::Absent)?.into_iter();
            return Ok(devices.map(|device| device.clone().renumbered(Runtime::Hip, device.index)).collect());
        }
        let mut cards = search.cards()?;
        identify_among_hidden(&mut cards, search.source);
        let device = |card: &Card| {
            let in_rocr = card.on_rocr.then(|| name_in_rocr(card, &cards, search.source)).flatten();
            let pin = pin_card(card, in_rocr.as_deref(), card.on_rocr, &search.source.settings);
            search.device(card, &cards, card.ordinal).pinned(|_| pin)
        };
        Ok(cards.iter().map(device).collect())
    }

    fn probe(&self, compiler: Option<&Path>) -> Result<Report, Failure> {
        let (calls, count) = start(compiler)?;
        let gpus = kfd::gpus();
        let mut report = Report::default();
        for device in 0..count {
            match describe(&calls, device, &gpus) {
                Ok(card) => report.cards.push(card),
                Err(why) => report.faults.push(format!("HIP device {device}: {why}")),
            }
        }
        // A reset that began during the probe shows as calls that fail.
        if !report.faults.is_empty() || report.cards.iter().any(|card| card.free.is_none()) {
            refuse_if_resetting()?;
        }
        let left_out = if report.faults.is_empty() { left_out(&gpus, &report.cards) } else { None };
        report.unreachable = gpus.into_iter().filter_map(|gpu| gpu.unreachable).chain(left_out).collect();
        Ok(report)
    }

    fn memory_reader(&self, compiler: Option<&Path>) -> Result<MemoryReader, String> {
        let (calls, _) = start(compiler).map_err(|failure| failure.text().to_owned())?;
        Ok(Box::new(move |card| {
            let free = memory(&calls, card.ordinal)?.map(|(free, _)| kfd::free_memory(card, free));
            Ok(Reading { free, processes: kfd::processes(card) })
        }))
    }

    fn narrowing(&self, _: &[Arc<Device>], kept: &[Arc<Device>]) -> Variables {
        if kept.is_empty() { [ROCR, HIP].map(|name| (name.into(), NO_DEVICES.into())).into() } else { pinning(kept) }
    }

    fn settings_for(&self, feature: &str) -> Variables {
        match feature {
            "xnack+" => vec![("HSA_XNACK".into(), "1".into())],
            "xnack-" => vec![("HSA_XNACK".into(), "0".into())],
            _ => Vec::new(),
        }
    }
}

/// The card's UUID if no other has it, hidden cards included. Else its place in the driver's list, if that differs from
/// HIP's count and a probe confirms it.
fn name_in_rocr(card: &Card, visible: &[Card], source: &Source) -> Option<String> {
    let hides_none = system::settings(&visibility::VARIABLES).is_empty();
    if let Some(uuid) = card.unique_uuid(visible).filter(|_| hides_none || card.id == card.uuid) {
        return Some(uuid.into());
    }
    let place = card.kernel_place?.to_string();
    if place == visibility::rocr_item(card.ordinal, &variable) {
        return None;
    }
    let report = probe_among_all(source, Some(&place)).ok()?;
    report.cards.iter().any(|other| other.kernel_id == card.kernel_id).then_some(place)
}

/// `settings` are the variables that the card's probe had on top of the user's.
fn pin_card(card: &Card, in_rocr: Option<&str>, through_rocr: bool, settings: &Variables) -> Pin {
    let beside_nvidia = cfg!(windows) || system::path(NVIDIA_NODE).exists();
    let of_probe = |name: &str| match settings.iter().rfind(|(other, _)| other == name) {
        Some((_, value)) => Some(value.clone()),
        None => variable(name),
    };
    visibility::pin(visibility::Target { ordinal: card.ordinal, in_rocr, through_rocr, beside_nvidia }, &of_probe)
}

/// Gives an AMD card a pin that also binds programs that call ROCr without HIP. Other devices stay as they are.
pub fn pinned_through_rocr(device: Device) -> Device {
    match device.access.origin.clone().filter(|it| it.card.vendor == Vendor::Amd && !it.card.on_rocr) {
        Some(origin) => device.pinned(|_| pin_card(&origin.card, None, true, &origin.settings)),
        None => device,
    }
}

/// Gives ids to cards where there is no kernel topology to go by (as on Windows).
///
/// An id must not depend on which cards are visible, or two runs could lease one card under two names. So the runtime
/// is asked again without the user's lists, to learn whether a hidden card has the same address or UUID.
fn identify_among_hidden(cards: &mut [Card], source: &Source) {
    let in_doubt = |card: &Card| card.id.is_none() && (card.uuid.is_none() || card.on_rocr);
    if !cards.iter().any(in_doubt) || system::settings(&visibility::VARIABLES).is_empty() {
        return;
    }
    let Ok(Report { cards: all, .. }) = probe_among_all(source, None) else {
        return;
    };
    for card in cards.iter_mut().filter(|card| in_doubt(card)) {
        let by_place = || format!("hip-{}", visibility::rocr_item(card.ordinal, &variable));
        card.id = Some(card.unique_id(&all).map_or_else(by_place, String::from));
    }
}

/// Probes without the user's lists: every card of the machine, or `only` the one that ROCr calls so.
fn probe_among_all(source: &Source, only: Option<&str>) -> Result<Report, Failure> {
    let settings: Variables = source.settings.iter().cloned().chain(only.map(|it| (ROCR.into(), it.into()))).collect();
    child::probe(Runtime::Hip, source.path.as_deref(), source.emulator.as_deref(), &settings, &visibility::VARIABLES)
}

fn refuse_if_resetting() -> Result<(), Failure> {
    match kfd::check_node() {
        Err(resetting @ Failure::Resetting(_)) => Err(resetting),
        _ => Ok(()),
    }
}

/// Loads and starts the runtime, and counts its devices.
fn start(compiler: Option<&Path>) -> Result<(impl Calls + use<>, c_int), Failure> {
    let calls = load(compiler).map_err(|failure| match failure {
        Failure::Absent(why) if kfd::has_node() => {
            Failure::Broken(format!("{} exists, but {why} (ROCM_PATH says where ROCm is installed)", kfd::NODE))
        }
        failure => failure,
    })?;
    refuse_if_resetting()?;
    let started = calls.init().and_then(Result::err).unwrap_or(0);
    let count =
        calls.device_count().ok_or_else(|| Failure::Broken("the HIP library lacks hipGetDeviceCount".into()))?;
    let failure = match (started, count) {
        (0, Ok(count @ 1..=1024)) => return Ok((calls, count)),
        // With no card, HIP 5 gives 101 from hipInit and HIP 6 gives 100.
        (0 | INVALID_DEVICE, Ok(0) | Err(NO_DEVICE)) | (NO_DEVICE, _) => why_none(),
        (0, Ok(count)) => Failure::Broken(format!("HIP counts {count} devices")),
        (0, Err(status)) => Failure::Broken(error(&calls, "hipGetDeviceCount", status)),
        (status, _) => Failure::Broken(error(&calls, "hipInit", status)),
    };
    refuse_if_resetting()?;
    Err(failure)
}

/// HIP also says "no device" when the cards are hidden, when the user may not open the driver's nodes, and when it
/// does not know the cards.
fn why_none() -> Failure {
    let (hidden, gpus) = (system::settings(&visibility::VARIABLES), kfd::gpus());
    let none_opens = gpus.iter().all(|gpu| gpu.unreachable.is_some());
    let fatal = gpus.iter().filter(|gpu| none_opens || gpu.stops_rocr);
    let reasons = Vec::from_iter(fatal.filter_map(|gpu| gpu.unreachable.as_deref()));
    match kfd::check_node() {
        Err(failure @ (Failure::Broken(_) | Failure::Resetting(_))) => failure,
        Ok(()) if !reasons.is_empty() => Failure::Broken(reasons.join("; ")),
        _ if !hidden.is_empty() => Failure::Absent(format!("HIP sees no device with {hidden}")),
        Err(absent) => absent,
        Ok(()) => left_out(&gpus, &[]).map_or(Failure::Absent("HIP sees no device".into()), Failure::Broken),
    }
}

/// Names the driver's cards that HIP could open and has not `listed`, unless the user's lists may have hidden them.
fn left_out(gpus: &[kfd::Gpu], listed: &[Card]) -> Option<String> {
    let listed: Vec<u64> = listed.iter().map(|card| card.kernel_id).collect::<Option<_>>()?;
    let missing = gpus.iter().filter(|gpu| gpu.unreachable.is_none() && !listed.contains(&gpu.id));
    let names = missing.map(|gpu| format!("the {} card at {}", gpu.arch.as_deref().unwrap_or("AMD"), gpu.pci));
    let names = Vec::from_iter(names).join(" and ");
    if names.is_empty() || !system::settings(&visibility::VARIABLES).is_empty() {
        return None;
    }
    let overrides = ARCH_VARIABLES.iter().map(String::as_str).filter(|name| name.starts_with("HSA_OVERRIDE"));
    Some(match system::settings(&Vec::from_iter(overrides)).as_str() {
        "" => format!("HIP leaves out {names}, as it does when ROCm is older than a card"),
        overrides => format!("HIP leaves out {names}, with {overrides}"),
    })
}

fn error(calls: &impl Calls, call: &str, status: c_int) -> String {
    let name = calls.error_name(status).map(|name| format!(" ({name})"));
    format!("{call} failed with status {status}{}", name.unwrap_or_default())
}

/// A device's free and total memory, if the runtime has the calls for it.
fn memory(calls: &impl Calls, ordinal: u32) -> Result<Option<(Bytes, Bytes)>, String> {
    match calls.set_device(ordinal as c_int) {
        None if ordinal > 0 => return Ok(None),
        None | Some(Ok(())) => {}
        Some(Err(status)) => return Err(error(calls, "hipSetDevice", status)),
    }
    let memory = calls.memory().transpose().map_err(|status| error(calls, "hipMemGetInfo", status))?;
    Ok(memory.map(|(free, total)| (Bytes(free as u64), Bytes(total as u64))))
}

fn describe(calls: &impl Calls, device: c_int, gpus: &[kfd::Gpu]) -> Result<Card, String> {
    let properties =
        calls.properties(device).transpose().map_err(|status| error(calls, "hipGetDeviceProperties", status))?;
    let address = properties.as_ref().map(|it| format!("{:04x}:{:02x}:{:02x}.0", it.pci[0], it.pci[1], it.pci[2]));
    let properties = properties.unwrap_or_default();
    let mut target_id = properties.target_id.split(':').map(String::from);
    let total_beside_free = || memory(calls, device as u32).ok()?.map(|(_, total)| total.0);
    let totals = [Some(properties.total), calls.total(device).map(|total| total as u64)].into_iter().flatten();
    // The bytes of a UUID are already hex digits. A card with none has "XX" or zeros.
    let uuid = calls.uuid(device).filter(|id| id.iter().all(u8::is_ascii_hexdigit) && id != &[b'0'; 16]);
    let mut card = Card {
        ordinal: device as u32,
        vendor: Vendor::Amd,
        name: Some(properties.name)
            .filter(|name| !name.is_empty())
            .or_else(|| calls.name(device))
            .unwrap_or("AMD GPU".into()),
        arch: target_id.next().filter(|processor| processor.starts_with("gfx")),
        arch_features: target_id.collect(),
        total: totals.chain(std::iter::once_with(total_beside_free).flatten()).find(|&total| total > 0).map(Bytes),
        warp_size: Some(properties.warp_size)
            .filter(|&size| size > 0)
            .or_else(|| Some(calls.warp_size(device)? as u32)),
        integrated: properties.integrated || calls.integrated(device) == Some(1),
        uuid: uuid.map(|id| format!("GPU-{}", library::text(&id))),
        pci: calls.pci(device).or(address),
        on_rocr: calls.has_rocr() || (cfg!(target_os = "linux") && Path::new(kfd::NODE).exists()),
        ..Card::default()
    };
    topology::complete(&mut card, gpus);
    measure_memory(calls, &mut card);
    Ok(card)
}

/// Fills in the free memory, and takes the driver's reserve off the total.
///
/// The driver keeps back room for page tables and pinned buffers, and does not say how much. It shows as use that no
/// process accounts for. More than a little of that is a desktop's, which may be given back, so it is no reserve.
fn measure_memory(calls: &impl Calls, card: &mut Card) {
    let listed = |card: &Card| Some(kfd::processes(card)?.iter().fold(Bytes::ZERO, |sum, (_, used)| sum + *used));
    let before = listed(card);
    // The memory call has been seen to fail on cards that work.
    card.free = memory(calls, card.ordinal).unwrap_or(None).map(|(free, _)| kfd::free_memory(card, free));
    let steady = listed(card).filter(|&after| Some(after) == before && !card.shares_host_memory);
    let (Some(total), Some(free), Some(listed)) = (card.total, card.free, steady) else {
        return;
    };
    let unlisted = total.saturating_sub(free + listed);
    if unlisted > Bytes::ZERO && unlisted <= Bytes::gib(1).min(Bytes(total.0 / 32)) {
        card.total = Some(total.saturating_sub(unlisted));
        card.reserved = Some(unlisted);
    }
}
