//! HIP through the bindings of `hip-sys`, linked when rlit is built.
#![allow(unsafe_code)]

use super::calls::{Answer, Calls, Properties};
use crate::card::Failure;
use crate::runtime::library::{self, fetch, fetch_text};
use hip_sys::hiprt::{self, hipDeviceAttribute_t as Attribute, hipDeviceProp_t, hipError_t, hipUUID};
use std::ffi::{CStr, c_char, c_int};
use std::path::Path;

pub fn load(_compiler: Option<&Path>) -> Result<impl Calls + use<>, Failure> {
    Ok(Linked)
}

/// Calls a binding with the argument types that it declares, and takes its status as a number. The bindings return a
/// Rust enum, for which a status from a newer ROCm would be undefined behaviour.
macro_rules! call {
    ($function:ident($($argument:expr => $type:ty),*)) => {
        // SAFETY: the enum is a 32-bit number in C, and each pointer is to a live value of the declared type.
        unsafe {
            std::mem::transmute::<unsafe extern "C" fn($($type),*) -> hipError_t, unsafe extern "C" fn($($type),*) -> c_int>(
                hiprt::$function,
            )($($argument),*)
        }
    };
}

fn text(characters: &[c_char]) -> String {
    library::text(&characters.iter().map(|&c| c as u8).collect::<Vec<_>>())
}

fn attribute(attribute: Attribute, device: c_int) -> Option<c_int> {
    fetch(|out| call!(hipDeviceGetAttribute(out => *mut c_int, attribute => Attribute, device => c_int))).ok()
}

struct Linked;

impl Calls for Linked {
    fn init(&self) -> Answer<()> {
        Some(fetch(|_| call!(hipInit(0 => u32))))
    }

    fn device_count(&self) -> Answer<c_int> {
        Some(fetch(|out| call!(hipGetDeviceCount(out => *mut c_int))))
    }

    fn properties(&self, device: c_int) -> Answer<Properties> {
        let properties = fetch(|out| call!(hipGetDeviceProperties(out => *mut hipDeviceProp_t, device => c_int)));
        Some(properties.map(|it: hipDeviceProp_t| Properties {
            name: text(&it.name),
            target_id: text(&it.gcnArchName),
            total: it.totalGlobalMem as u64,
            warp_size: it.warpSize as u32,
            integrated: it.integrated == 1,
            pci: [it.pciDomainID, it.pciBusID, it.pciDeviceID].map(|part| part as u32),
        }))
    }

    fn set_device(&self, device: c_int) -> Answer<()> {
        Some(fetch(|_| call!(hipSetDevice(device => c_int))))
    }

    fn memory(&self) -> Answer<(usize, usize)> {
        let mut total = 0;
        let free = fetch(|free| call!(hipMemGetInfo(free => *mut usize, &mut total => *mut usize)));
        Some(free.map(|free| (free, total)))
    }

    fn name(&self, device: c_int) -> Option<String> {
        fetch_text(|out, room| call!(hipDeviceGetName(out.cast() => *mut c_char, room => c_int, device => c_int)))
    }

    fn pci(&self, device: c_int) -> Option<String> {
        fetch_text(|out, room| call!(hipDeviceGetPCIBusId(out.cast() => *mut c_char, room => c_int, device => c_int)))
    }

    fn uuid(&self, device: c_int) -> Option<[u8; 16]> {
        let uuid: hipUUID = fetch(|out| call!(hipDeviceGetUuid(out => *mut hipUUID, device => c_int))).ok()?;
        Some(uuid.bytes.map(|c| c as u8))
    }

    fn total(&self, device: c_int) -> Option<usize> {
        fetch(|out| call!(hipDeviceTotalMem(out => *mut usize, device => c_int))).ok()
    }

    fn warp_size(&self, device: c_int) -> Option<c_int> {
        attribute(Attribute::hipDeviceAttributeWarpSize, device)
    }

    fn integrated(&self, device: c_int) -> Option<c_int> {
        attribute(Attribute::hipDeviceAttributeIntegrated, device)
    }

    fn error_name(&self, status: c_int) -> Option<String> {
        type Declared = unsafe extern "C" fn(hipError_t) -> *const c_char;
        type ByNumber = unsafe extern "C" fn(c_int) -> *const c_char;
        // SAFETY: the enum is a 32-bit number in C, and the result is null or a static string.
        unsafe {
            let name = std::mem::transmute::<Declared, ByNumber>(hiprt::hipGetErrorName)(status);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    /// A linked HIP cannot be searched for ROCr's functions, but on Linux it is always ROCm's.
    fn has_rocr(&self) -> bool {
        cfg!(target_os = "linux")
    }
}
