//! NVIDIA's management library: a card's memory and who holds it, with no context on the card.
#![allow(unsafe_code)]

use super::library::{self, Library, fetch};
use super::probe::Card;
use crate::units::Bytes;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};

const BUFFER_TOO_SMALL: c_int = 7;

type Handle = *mut c_void;

/// `nvmlMemory_v2_t`.
#[repr(C)]
#[derive(Default)]
struct MemoryV2 {
    version: c_uint,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

/// `nvmlProcessInfo_t`.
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
    /// The driver's share of `total`. Old drivers do not tell.
    pub reserved: Option<Bytes>,
}

pub struct Nvml(Library);

fn failed(call: &str, status: c_int) -> String {
    format!("{call} failed with status {status}")
}

impl Nvml {
    pub fn start() -> Result<Nvml, String> {
        let name = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };
        let library = Library::find(&[name], &library::search_path(), &[]);
        let nvml = Nvml(library.map_err(|failure| failure.text().to_owned())?);
        // SAFETY: the type is that of nvml.h.
        match unsafe { nvml.function::<unsafe extern "C" fn() -> c_int>("nvmlInit_v2")?() } {
            0 => Ok(nvml),
            status => Err(failed("nvmlInit", status)),
        }
    }

    /// # Safety
    /// `F` must be the function's true type.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: by the caller's promise.
        unsafe { self.0.function(name) }.ok_or_else(|| format!("NVML lacks {name}"))
    }

    /// NVML numbers cards in another order than CUDA, so they are matched by what they are.
    fn handle(&self, card: &Card) -> Result<Handle, String> {
        let (name, id) = match (&card.uuid, &card.pci) {
            (Some(uuid), _) => ("nvmlDeviceGetHandleByUUID", uuid),
            (_, Some(pci)) => ("nvmlDeviceGetHandleByPciBusId_v2", pci),
            _ => return Err("the card has neither UUID nor PCI id".into()),
        };
        let id = CString::new(id.as_str()).map_err(|error| error.to_string())?;
        // SAFETY: both calls have this type, and `id` outlives the call.
        unsafe {
            let call = self.function::<unsafe extern "C" fn(*const c_char, *mut Handle) -> c_int>(name)?;
            fetch(|out| call(id.as_ptr(), out)).map_err(|status| failed(name, status))
        }
    }

    pub fn memory(&self, card: &Card) -> Result<Memory, String> {
        type Call<T> = unsafe extern "C" fn(Handle, *mut T) -> c_int;
        let handle = self.handle(card)?;
        let mut memory = MemoryV2 { version: size_of::<MemoryV2>() as c_uint | 2 << 24, ..MemoryV2::default() };
        // SAFETY: the types and both structs are those of nvml.h, and the handle is NVML's own.
        unsafe {
            let newer = self.function::<Call<MemoryV2>>("nvmlDeviceGetMemoryInfo_v2");
            if newer.is_ok_and(|call| call(handle, &mut memory) == 0) {
                return Ok(Memory {
                    total: Bytes(memory.total),
                    free: Bytes(memory.free),
                    reserved: Some(Bytes(memory.reserved)),
                });
            }
            let call = self.function::<Call<[u64; 3]>>("nvmlDeviceGetMemoryInfo")?;
            let [total, free, _] =
                fetch(|out| call(handle, out)).map_err(|status| failed("nvmlDeviceGetMemoryInfo", status))?;
            Ok(Memory { total: Bytes(total), free: Bytes(free), reserved: None })
        }
    }

    /// The processes that hold memory on the card, unless the driver withholds the amounts.
    pub fn processes(&self, card: &Card) -> Option<Vec<(u32, Bytes)>> {
        type Call = unsafe extern "C" fn(Handle, *mut c_uint, *mut Process) -> c_int;
        let handle = self.handle(card).ok()?;
        // SAFETY: both versions have this type and these entries.
        let call = unsafe {
            self.function::<Call>("nvmlDeviceGetComputeRunningProcesses_v3")
                .or_else(|_| self.function("nvmlDeviceGetComputeRunningProcesses_v2"))
                .ok()?
        };
        for room in [128, 8192] {
            let mut entries = vec![Process::default(); room];
            let mut count = room as c_uint;
            // SAFETY: `count` is the true number of entries.
            match unsafe { call(handle, &mut count, entries.as_mut_ptr()) } {
                0 => {
                    let known = |p: &Process| (p.used != u64::MAX).then_some((p.pid, Bytes(p.used)));
                    return entries.iter().take(count as usize).map(known).collect();
                }
                BUFFER_TOO_SMALL => {}
                _ => break,
            }
        }
        None
    }
}
