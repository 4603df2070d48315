//! The HIP runtime of ROCm 5, 6 and 7. Only the device count is essential; every other call has a fallback.
#![allow(unsafe_code)]

use super::library::{self, fetch, fetch_text};
use super::probe::{Card, Failure, Report};
use super::{kfd, pin};
use crate::units::Bytes;
use std::ffi::{CStr, c_char, c_int, c_uint};

const NO_DEVICE: c_int = 100;
const INVALID_DEVICE: c_int = 101;
const ATTRIBUTE_INTEGRATED: c_int = 16;
const ATTRIBUTE_WARP_SIZE: c_int = 87;

/// Byte offsets in `hipDeviceProp_t`. The name is at 0.
struct Layout {
    total: usize,
    warp_size: usize,
    integrated: usize,
    /// Domain, bus and device.
    pci: [usize; 3],
    arch: usize,
}

const ROCM_6: Layout = Layout { total: 288, warp_size: 308, integrated: 396, pci: [592, 584, 588], arch: 1160 };

const ROCM_5: Layout = Layout { total: 256, warp_size: 276, integrated: 652, pci: [364, 368, 372], arch: 396 };

/// Room for any version of `hipDeviceProp_t`.
#[repr(C, align(8))]
struct Properties([u8; 4096]);

impl Properties {
    fn bytes<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|i| self.0[at + i])
    }

    fn number(&self, at: usize) -> u32 {
        u32::from_ne_bytes(self.bytes(at))
    }

    /// The processor of a target id such as `gfx90a:sramecc+:xnack-`.
    fn arch(&self, layout: &Layout) -> Option<String> {
        let id = library::text(&self.bytes::<256>(layout.arch));
        let processor = id.split(':').next()?;
        processor.starts_with("gfx").then(|| processor.to_owned())
    }
}

#[cfg(not(feature = "hip-sys"))]
mod symbols {
    pub use crate::device::library::Library as Symbols;
    use crate::device::library::{search_path, versioned_folders};
    use crate::device::probe::Failure;
    use std::path::PathBuf;

    pub fn load() -> Result<Symbols, Failure> {
        let names = if cfg!(windows) {
            ["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"].as_slice()
        } else {
            &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"]
        };
        let mut first = search_path();
        for root in ["ROCM_PATH", "HIP_PATH"].map(std::env::var_os) {
            let root = root.filter(|root| !root.is_empty()).map(PathBuf::from);
            for below in ["lib", "lib64", "hip/lib", "bin"] {
                first.extend(root.as_ref().map(|root| root.join(below)));
            }
        }
        let mut last = vec![PathBuf::from("/opt/rocm/lib")];
        last.extend(versioned_folders("/opt/rocm-*/lib"));
        Symbols::find(names, &first, &last)
    }
}

#[cfg(feature = "hip-sys")]
mod symbols {
    use crate::device::probe::Failure;
    use hip_sys::hiprt;

    #[derive(Clone, Copy)]
    pub struct Symbols;

    pub fn load() -> Result<Symbols, Failure> {
        Ok(Symbols)
    }

    impl Symbols {
        /// The linked function of this name. The caller retypes it, because the bindings return a Rust enum, for
        /// which a status from a newer ROCm would be undefined behaviour.
        ///
        /// # Safety
        /// `F` must be a function pointer with the function's C signature.
        pub unsafe fn function<F: Copy>(self, name: &str) -> Option<F> {
            let address = match name {
                "hipInit" => hiprt::hipInit as *const (),
                "hipGetDeviceCount" => hiprt::hipGetDeviceCount as _,
                "hipGetDeviceProperties" => hiprt::hipGetDeviceProperties as _,
                "hipDeviceGetName" => hiprt::hipDeviceGetName as _,
                "hipDeviceTotalMem" => hiprt::hipDeviceTotalMem as _,
                "hipDeviceGetPCIBusId" => hiprt::hipDeviceGetPCIBusId as _,
                "hipDeviceGetUuid" => hiprt::hipDeviceGetUuid as _,
                "hipDeviceGetAttribute" => hiprt::hipDeviceGetAttribute as _,
                "hipSetDevice" => hiprt::hipSetDevice as _,
                "hipMemGetInfo" => hiprt::hipMemGetInfo as _,
                "hipGetErrorName" => hiprt::hipGetErrorName as _,
                _ => return None,
            };
            // SAFETY: `F` is a pointer to this function, by the caller's promise.
            Some(unsafe { std::mem::transmute_copy(&address) })
        }
    }
}

type TextCall = unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int;

/// A started runtime.
pub struct Hip {
    symbols: symbols::Symbols,
    count: c_int,
}

impl Hip {
    pub fn start() -> Result<Hip, Failure> {
        let symbols = symbols::load()?;
        let mut hip = Hip { symbols, count: 0 };
        // SAFETY: the types are those of hip_runtime_api.h, and the pointer is to a live `int`.
        let (started, count) = unsafe {
            let init = symbols.function::<unsafe extern "C" fn(c_uint) -> c_int>("hipInit");
            let count = symbols
                .function::<unsafe extern "C" fn(*mut c_int) -> c_int>("hipGetDeviceCount")
                .ok_or_else(|| Failure::Broken("the HIP library lacks hipGetDeviceCount".into()))?;
            (init.map_or(0, |init| init(0)), fetch(|out| count(out)))
        };
        match (started, count) {
            (0, Ok(count @ 1..=1024)) => hip.count = count,
            // With no card, HIP 5 gives 101 from hipInit and HIP 6 gives 100.
            (0 | INVALID_DEVICE, Ok(0) | Err(NO_DEVICE)) | (NO_DEVICE, _) => return Err(why_none()),
            (0, Ok(count)) => return Err(Failure::Broken(format!("HIP counts {count} devices"))),
            (0, Err(status)) => {
                return Err(Failure::Broken(hip.error("hipGetDeviceCount", status)));
            }
            (status, _) => return Err(Failure::Broken(hip.error("hipInit", status))),
        }
        Ok(hip)
    }

    fn error(&self, call: &str, status: c_int) -> String {
        // SAFETY: the type is the header's, and the result is null or a static string.
        let name = unsafe {
            self.symbols
                .function::<unsafe extern "C" fn(c_int) -> *const c_char>("hipGetErrorName")
                .map(|name| name(status))
                .filter(|name| !name.is_null())
                .map(|name| format!(" ({})", CStr::from_ptr(name).to_string_lossy()))
        };
        format!("{call} failed with status {status}{}", name.unwrap_or_default())
    }

    fn properties(&self, device: c_int) -> Result<Option<(Properties, &'static Layout)>, String> {
        // In ROCm 6 the plain symbol still fills the old layout.
        let calls = [
            ("hipGetDevicePropertiesR0600", &ROCM_6),
            ("hipGetDeviceProperties", &ROCM_5),
            ("hipGetDevicePropertiesR0000", &ROCM_5),
        ];
        for (name, expected) in calls {
            let mut properties = Properties([0; 4096]);
            // SAFETY: the type is the header's, and the buffer is larger than any version of the struct.
            let status = unsafe {
                self.symbols
                    .function::<unsafe extern "C" fn(*mut Properties, c_int) -> c_int>(name)
                    .map(|call| call(&mut properties, device))
            };
            match status {
                None => continue,
                Some(0) => {}
                Some(status) => return Err(self.error(name, status)),
            }
            let mut layouts = [expected, &ROCM_6, &ROCM_5].into_iter();
            let layout = layouts.find(|layout| properties.arch(layout).is_some());
            return Ok(Some((properties, layout.unwrap_or(expected))));
        }
        Ok(None)
    }

    fn text(&self, name: &str, device: c_int) -> Option<String> {
        // SAFETY: both calls that come here have this type, and get a buffer with its true length.
        unsafe {
            let call = self.symbols.function::<TextCall>(name)?;
            fetch_text(|buffer, length| call(buffer, length, device))
        }
    }

    /// What a call of the form `f(T* out, int device)` gives.
    ///
    /// # Safety
    /// The function of this name must have that form.
    unsafe fn value<T: Default>(&self, name: &str, device: c_int) -> Option<T> {
        // SAFETY: by the caller's promise.
        unsafe {
            let call = self.symbols.function::<unsafe extern "C" fn(*mut T, c_int) -> c_int>(name)?;
            fetch(|out| call(out, device)).ok()
        }
    }

    fn attribute(&self, attribute: c_int, device: c_int) -> Option<u32> {
        type Call = unsafe extern "C" fn(*mut u32, c_int, c_int) -> c_int;
        // SAFETY: the type is the header's.
        unsafe {
            let call = self.symbols.function::<Call>("hipDeviceGetAttribute")?;
            fetch(|out| call(out, attribute, device)).ok()
        }
    }

    /// Free and total memory, if the runtime has the calls for it.
    pub fn memory(&self, ordinal: u32) -> Result<Option<(Bytes, Bytes)>, String> {
        type Info = unsafe extern "C" fn(*mut usize, *mut usize) -> c_int;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the types are the header's, and the pointers are to live values.
        let status = unsafe {
            let set = self.symbols.function::<unsafe extern "C" fn(c_int) -> c_int>("hipSetDevice");
            match set.map(|set| set(ordinal as c_int)) {
                None if ordinal > 0 => return Ok(None),
                None | Some(0) => {}
                Some(status) => return Err(self.error("hipSetDevice", status)),
            }
            let info = self.symbols.function::<Info>("hipMemGetInfo");
            info.map(|info| info(&mut free, &mut total))
        };
        match status {
            None => Ok(None),
            Some(0) => Ok(Some((Bytes(free as u64), Bytes(total as u64)))),
            Some(status) => Err(self.error("hipMemGetInfo", status)),
        }
    }

    /// A linked HIP cannot be searched for ROCr's functions, but on Linux it is ROCm's.
    fn is_on_rocr(&self) -> bool {
        // SAFETY: the function is only looked up, never called.
        let has_rocr = unsafe { self.symbols.function::<*const ()>("hsa_init") }.is_some();
        has_rocr || kfd::has_node() || cfg!(all(feature = "hip-sys", target_os = "linux"))
    }

    fn card(&self, device: c_int) -> Result<Card, String> {
        let mut card =
            Card { ordinal: device as u32, vendor: "amd".into(), on_rocr: self.is_on_rocr(), ..Card::default() };
        let mut totals = Vec::new();
        if let Some((properties, layout)) = self.properties(device)? {
            let [domain, bus, slot] = layout.pci.map(|at| properties.number(at));
            card.name = library::text(&properties.bytes::<256>(0));
            card.arch = properties.arch(layout);
            card.warp_size = Some(properties.number(layout.warp_size)).filter(|&size| size > 0);
            card.integrated = properties.number(layout.integrated) == 1;
            card.pci = Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.0"));
            totals.push(u64::from_ne_bytes(properties.bytes(layout.total)));
        }
        if card.name.is_empty() {
            card.name = self.text("hipDeviceGetName", device).unwrap_or("AMD GPU".into());
        }
        card.pci = self.text("hipDeviceGetPCIBusId", device).or(card.pci);
        card.warp_size = card.warp_size.or_else(|| self.attribute(ATTRIBUTE_WARP_SIZE, device));
        card.integrated |= self.attribute(ATTRIBUTE_INTEGRATED, device) == Some(1);
        // SAFETY: both calls have the form that `value` asks for, with these types.
        let (uuid, total) = unsafe {
            (self.value::<[u8; 16]>("hipDeviceGetUuid", device), self.value::<usize>("hipDeviceTotalMem", device))
        };
        // The bytes are already hex digits. A card with no UUID has "XX" or zeros.
        card.uuid = uuid
            .filter(|id| id.iter().all(u8::is_ascii_hexdigit) && id != &[b'0'; 16])
            .map(|id| format!("GPU-{}", library::text(&id)));
        // The memory call has been seen to fail on cards that work.
        let memory = self.memory(card.ordinal).unwrap_or(None);
        totals.extend(total.map(|total| total as u64));
        totals.extend(memory.map(|(_, total)| total.0));
        card.total = totals.into_iter().find(|&total| total > 0).map(Bytes);
        card.free = memory.map(|(free, _)| kfd::free_memory(&card, free));
        Ok(card)
    }
}

/// "No device" from HIP also stands for hidden cards and for a driver that the user may not open.
fn why_none() -> Failure {
    let hidden = pin::settings(&pin::AMD_VARIABLES);
    match kfd::check_node() {
        Err(broken @ Failure::Broken(_)) => broken,
        _ if !hidden.is_empty() => Failure::Absent(format!("HIP sees no device with {hidden}")),
        Err(absent) => absent,
        Ok(()) => Failure::Absent("HIP sees no device".into()),
    }
}

pub fn probe() -> Result<Report, Failure> {
    let hip = Hip::start()?;
    let mut report = Report::default();
    for device in 0..hip.count {
        match hip.card(device) {
            Ok(card) => report.cards.push(card),
            Err(why) => report.faults.push(format!("HIP device {device}: {why}")),
        }
    }
    Ok(report)
}
