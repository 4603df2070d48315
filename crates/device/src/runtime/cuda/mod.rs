//! The CUDA driver API. No context is made, since one would take half a gigabyte of the card; NVML gives the memory.
#![allow(unsafe_code)]

mod nvml;

use super::library::{self, Library, fetch, fetch_text};
use super::{DeviceRuntime, MemoryReader, Search};
use crate::card::{Behaviour, Card, Failure, Reading, Report, format_uuid};
use crate::names::Vendor;
use crate::pin::{self, CUDA, Lookup, NO_DEVICES, Pin, Value, Variables};
use crate::system::{self, NVIDIA_NODE};
use crate::view::{Device, pinning};
use nvml::Nvml;
use rlit_base::units::Bytes;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Listing a card's processes keeps the driver busy some fifty times longer than reading its free memory does. So a
/// list is used again for this long, unless the free memory has changed by more than a little.
const LISTING_LASTS: Duration = Duration::from_millis(50);
const SMALL_CHANGE: Bytes = Bytes::mib(16);

const STUB_LIBRARY: c_int = 34;
const NO_DEVICE: c_int = 100;

const WARP_SIZE: c_int = 10;
const INTEGRATED: c_int = 18;
const COMPUTE_MODE: c_int = 20;
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

const MODE_PROHIBITED: u32 = 2;
const MODE_ONE_PROCESS: u32 = 3;

pub struct Cuda;

impl DeviceRuntime for Cuda {
    fn devices(&self, search: &Search) -> Result<Vec<Device>, Failure> {
        let cards = search.cards()?;
        let device = |card: &Card| {
            let pin = pin_card(card.ordinal, card.unique_uuid(&cards), &system::variable);
            search.device(card, &cards, card.ordinal).pinned(|_| pin)
        };
        Ok(cards.iter().map(device).collect())
    }

    fn probe(&self, _: Option<&Path>) -> Result<Report, Failure> {
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        let api = Api(Library::find(&[name], library::search_path(), Vec::new())?);
        let count = api.count()?;
        let nvml = Nvml::start().ok();
        let mut report = Report::default();
        for ordinal in 0..count {
            match api.card(ordinal, nvml.as_ref()) {
                Ok(card) => report.cards.push(card),
                Err(why) => report.faults.push(format!("CUDA device {ordinal}: {why}")),
            }
        }
        Ok(report)
    }

    fn memory_reader(&self, _: Option<&Path>) -> Result<MemoryReader, String> {
        let nvml = Nvml::start();
        let listings = RefCell::new(HashMap::<_, (Instant, Reading)>::new());
        Ok(Box::new(move |card| {
            let memory = nvml.as_ref().map_err(String::clone).and_then(|nvml| nvml.memory(card));
            let free = match memory {
                Ok(memory) => Some(memory.free),
                // The figure is then lowered to the host's available memory.
                Err(_) if card.shares_host_memory => card.total,
                Err(why) => return Err(why),
            };
            let (mut listings, key) = (listings.borrow_mut(), (card.uuid.clone(), card.pci.clone()));
            let is_steady =
                |then: &Reading| then.free.zip(free).is_some_and(|(a, b)| a.0.abs_diff(b.0) < SMALL_CHANGE.0);
            let recent = listings.get(&key).filter(|(at, then)| at.elapsed() < LISTING_LASTS && is_steady(then));
            if let Some((_, then)) = recent.filter(|_| !card.shares_host_memory) {
                return Ok(Reading { free, processes: then.processes.clone() });
            }
            let reading = Reading { free, processes: nvml.as_ref().ok().and_then(|nvml| nvml.processes(card)) };
            listings.insert(key, (Instant::now(), reading.clone()));
            Ok(reading)
        }))
    }

    fn narrowing(&self, _: &[Arc<Device>], kept: &[Arc<Device>]) -> Variables {
        if kept.is_empty() { vec![(CUDA.into(), NO_DEVICES.into())] } else { pinning(kept) }
    }
}

/// `uuid` is given if it tells the card from the others.
fn pin_card(ordinal: u32, uuid: Option<&str>, user: Lookup) -> Pin {
    if let Some(uuid) = uuid {
        return Pin::default().with(CUDA, Value::Item(uuid.into()));
    }
    let listed = pin::item(user(CUDA), ordinal as usize).unwrap_or_else(|| ordinal.to_string());
    Pin::default().inheriting(&["CUDA_DEVICE_ORDER"], user).with(CUDA, Value::Item(listed))
}

/// Whether processes reach the cards through MPS. Its server is then the one process that a card in exclusive mode
/// admits, and any number of clients share it.
fn uses_mps() -> bool {
    let folder = system::variable("CUDA_MPS_PIPE_DIRECTORY").unwrap_or("/tmp/nvidia-mps".into());
    Path::new(&folder).join("control").exists()
}

/// The loaded driver library.
struct Api(Library);

impl Api {
    fn error(&self, call: &str, status: c_int) -> String {
        type Call = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
        // SAFETY: the type is that of cuda.h, and the result is null or a static string.
        let name = unsafe {
            self.0
                .function::<Call>("cuGetErrorName")
                .and_then(|call| fetch(|out| call(status, out)).ok())
                .filter(|name| !name.is_null())
                .map(|name| format!(" ({})", CStr::from_ptr(name).to_string_lossy()))
        };
        format!("{call} failed with status {status}{}", name.unwrap_or_default())
    }

    fn count(&self) -> Result<c_int, Failure> {
        let lacking = || Failure::Broken("the CUDA library lacks the driver API".into());
        // SAFETY: the types are those of cuda.h.
        let counted = unsafe {
            let init = self.0.function::<unsafe extern "C" fn(c_uint) -> c_int>("cuInit");
            let count = self.0.function::<unsafe extern "C" fn(*mut c_int) -> c_int>("cuDeviceGetCount");
            let (init, count) = init.zip(count).ok_or_else(lacking)?;
            match init(0) {
                0 => fetch(|out| count(out)).map_err(|status| ("cuDeviceGetCount", status)),
                status => Err(("cuInit", status)),
            }
        };
        match counted {
            Ok(count @ 1..) => Ok(count),
            Ok(_) | Err((_, NO_DEVICE)) => Err(why_none()),
            Err((_, STUB_LIBRARY)) => Err(Failure::Absent("libcuda is a stub with no driver".into())),
            Err((call, status)) => Err(Failure::Broken(self.error(call, status))),
        }
    }

    /// What a call of the form `f(T* out, int)` gives.
    ///
    /// # Safety
    /// The function of this name must have that form.
    unsafe fn value<T: Default>(&self, name: &str, device: c_int) -> Result<T, String> {
        // SAFETY: by the caller's promise.
        unsafe {
            let call = self.0.function::<unsafe extern "C" fn(*mut T, c_int) -> c_int>(name);
            let call = call.ok_or_else(|| format!("the CUDA library lacks {name}"))?;
            fetch(|out| call(out, device)).map_err(|status| self.error(name, status))
        }
    }

    fn text(&self, name: &str, device: c_int) -> Option<String> {
        // SAFETY: both calls that come here have this type, and get a buffer with its true length.
        unsafe {
            let call = self.0.function::<unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int>(name)?;
            fetch_text(|buffer, length| call(buffer, length, device))
        }
    }

    fn attribute(&self, attribute: c_int, device: c_int) -> Option<u32> {
        type Call = unsafe extern "C" fn(*mut u32, c_int, c_int) -> c_int;
        // SAFETY: the type is that of cuda.h.
        unsafe {
            let call = self.0.function::<Call>("cuDeviceGetAttribute")?;
            fetch(|out| call(out, attribute, device)).ok()
        }
    }

    fn card(&self, ordinal: c_int, nvml: Option<&Nvml>) -> Result<Card, String> {
        // SAFETY: each of these calls has the form that `value` asks for, with these types.
        let (device, total, whole, instance) = unsafe {
            let device = self.value::<c_int>("cuDeviceGet", ordinal)?;
            (
                device,
                self.value::<usize>("cuDeviceTotalMem_v2", device)?,
                self.value::<[u8; 16]>("cuDeviceGetUuid", device).ok(),
                self.value::<[u8; 16]>("cuDeviceGetUuid_v2", device).ok(),
            )
        };
        let attribute = |attribute| self.attribute(attribute, device);
        if attribute(COMPUTE_MODE) == Some(MODE_PROHIBITED) {
            return Err("its compute mode admits no process".into());
        }
        let capability = attribute(CAPABILITY_MAJOR).zip(attribute(CAPABILITY_MINOR));
        let mut card = Card {
            ordinal: ordinal as u32,
            name: self.text("cuDeviceGetName", device).unwrap_or("NVIDIA GPU".into()),
            vendor: Vendor::Nvidia,
            arch: capability.map(|(major, minor)| format!("sm_{major}{minor}")),
            total: Some(Bytes(total as u64)),
            warp_size: attribute(WARP_SIZE),
            integrated: attribute(INTEGRATED) == Some(1),
            shares_host_memory: attribute(INTEGRATED) == Some(1),
            single_process: attribute(COMPUTE_MODE) == Some(MODE_ONE_PROCESS) && !uses_mps(),
            behaviour: Behaviour { starts_processes_serially: true, ..Behaviour::default() },
            // The two calls differ only for a MIG instance.
            uuid: match (whole, instance) {
                (Some(whole), Some(instance)) if whole != instance => Some(format_uuid("MIG", instance)),
                _ => whole.or(instance).map(|id| format_uuid("GPU", id)),
            },
            pci: self.text("cuDeviceGetPCIBusId", device).map(|id| id.to_lowercase()),
            ..Card::default()
        };
        match nvml.and_then(|nvml| nvml.memory(&card).ok()) {
            Some(memory) => {
                card.free = Some(memory.free);
                if let Some(reserved) = memory.reserved {
                    card.total = Some(memory.total.saturating_sub(reserved));
                    card.reserved = Some(reserved);
                }
            }
            // On Jetson and GB10, NVML has no memory figures. What is free there is what the host has available.
            None if card.shares_host_memory => card.free = card.total,
            None => {}
        }
        Ok(card)
    }
}

fn why_none() -> Failure {
    if system::try_node(NVIDIA_NODE).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) {
        return Failure::Broken(format!("no permission to open {NVIDIA_NODE}"));
    }
    Failure::Absent(match system::settings(&[CUDA]).as_str() {
        "" => "CUDA sees no device".into(),
        hidden => format!("CUDA sees no device with {hidden}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_never_leaves_the_users_list() {
        let pin = |uuid| pin::describe(&[(CUDA, "3,1")], &[0], |ordinal, user| pin_card(ordinal, uuid, user));
        assert_eq!(pin(None), "CUDA=3");
        assert_eq!(pin(Some("GPU-a")), "CUDA=GPU-a");
    }
}
