//! NVIDIA's management library: a card's memory and who holds it, with no context on the card.
//!
//! nvml-wrapper loads the library and makes the calls, except for the older versions of three that it does not offer.
#![allow(unsafe_code)]

use crate::card::Card;
use crate::runtime::library::{Library, fetch};
use rlit_base::units::Bytes;
use std::ffi::{c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;

const LIBRARY: &str = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };
const BUFFER_TOO_SMALL: c_int = 7;

/// `nvmlProcessInfo_v2_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Process {
    pid: u32,
    used: u64,
    instances: [u32; 2],
}

pub struct Memory {
    pub total: Bytes,
    pub free: Bytes,
    /// The driver's share of `total`. Drivers before 510 do not tell.
    pub reserved: Option<Bytes>,
}

pub struct Nvml {
    /// Never shut down, because that can hang and the process is about to end anyway.
    wrapper: ManuallyDrop<nvml_wrapper::Nvml>,
    library: Library,
}

impl Nvml {
    pub fn start() -> Result<Nvml, String> {
        let wrapper = nvml_wrapper::Nvml::init().map_err(|error| format!("NVML cannot start: {error}"))?;
        Ok(Nvml { wrapper: ManuallyDrop::new(wrapper), library: Library::open(Path::new(LIBRARY))? })
    }

    /// NVML numbers cards in another order than CUDA, so they are matched by id. A MIG instance has a UUID of its own.
    fn device(&self, card: &Card) -> Result<nvml_wrapper::Device<'_>, String> {
        let device = match (&card.uuid, &card.pci) {
            (Some(uuid), _) => self.wrapper.device_by_uuid(uuid.as_str()),
            (_, Some(pci)) => self.wrapper.device_by_pci_bus_id(pci.as_str()),
            _ => return Err("the card has neither UUID nor PCI id".into()),
        };
        device.map_err(|error| format!("NVML cannot find the card: {error}"))
    }

    pub fn memory(&self, card: &Card) -> Result<Memory, String> {
        let device = self.device(card)?;
        let error = match device.memory_info() {
            // Some drivers say so where the memory is the host's.
            Ok(it) if it.total == 0 => return Err("NVML has no memory figures for the card".into()),
            Ok(it) => {
                return Ok(Memory { total: Bytes(it.total), free: Bytes(it.free), reserved: Some(Bytes(it.reserved)) });
            }
            Err(error) => format!("NVML cannot read the card's memory: {error}"),
        };
        type Call = unsafe extern "C" fn(*mut c_void, *mut [u64; 3]) -> c_int;
        // SAFETY: the type is that of nvml.h, and the handle is NVML's own.
        let older = unsafe {
            let call = self.library.function::<Call>("nvmlDeviceGetMemoryInfo");
            call.and_then(|call| fetch(|out| call(device.handle().cast(), out)).ok())
        };
        let [total, free, _] = older.ok_or(error)?;
        Ok(Memory { total: Bytes(total), free: Bytes(free), reserved: None })
    }

    /// The processes that hold memory on the card, unless the driver withholds the amounts.
    pub fn processes(&self, card: &Card) -> Option<Vec<(u32, Bytes)>> {
        let device = self.device(card).ok()?;
        let mut processes = self.list(&device, "nvmlDeviceGetComputeRunningProcesses")?;
        for client in self.list(&device, "nvmlDeviceGetMPSComputeRunningProcesses").unwrap_or_default() {
            if !processes.iter().any(|(pid, _)| *pid == client.0) {
                processes.push(client);
            }
        }
        Some(processes)
    }

    /// Prefers `_v2` of the call: drivers 535.43 to 535.86 write longer entries through `_v3` than their header says.
    fn list(&self, device: &nvml_wrapper::Device, name: &str) -> Option<Vec<(u32, Bytes)>> {
        type Call = unsafe extern "C" fn(*mut c_void, *mut c_uint, *mut Process) -> c_int;
        // SAFETY: both versions have this type. Every driver with the longer entries has `_v2`.
        let call = ["_v2", "_v3"]
            .iter()
            .find_map(|version| unsafe { self.library.function::<Call>(&format!("{name}{version}")) })?;
        for room in [128, 8192] {
            let mut entries = vec![Process::default(); room];
            let mut count = room as c_uint;
            // SAFETY: `count` is the true number of entries, and the handle is NVML's own.
            match unsafe { call(device.handle().cast(), &mut count, entries.as_mut_ptr()) } {
                0 => {
                    let known = |it: &Process| (it.used != u64::MAX).then_some((it.pid, Bytes(it.used)));
                    return entries.iter().take(count as usize).map(known).collect();
                }
                BUFFER_TOO_SMALL => {}
                _ => break,
            }
        }
        None
    }
}
