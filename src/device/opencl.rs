//! OpenCL's devices, through the loader that fronts every installed driver.
#![allow(unsafe_code)]

use super::library::{self, Library, fetch};
use super::probe::{Card, Failure, Report};
use super::{Kind, cuda, variable};
use crate::units::Bytes;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};

const DEVICE_NOT_FOUND: c_int = -1;
const PLATFORM_NOT_FOUND: c_int = -1001;

const TYPE_CPU: u64 = 2;
const TYPE_GPU: u64 = 4;
const TYPE_ALL: u64 = 0xFFFF_FFFF;

const TYPE: c_uint = 0x1000;
const GLOBAL_MEMORY: c_uint = 0x101F;
const NAME: c_uint = 0x102B;
const VENDOR: c_uint = 0x102C;
const SHARES_HOST_MEMORY: c_uint = 0x1035;
const UUID: c_uint = 0x106A;
const TOPOLOGY_AMD: c_uint = 0x4037;
const PCI: c_uint = 0x410F;

type Id = *mut c_void;
type Platforms = unsafe extern "C" fn(c_uint, *mut Id, *mut c_uint) -> c_int;
type Devices = unsafe extern "C" fn(Id, u64, c_uint, *mut Id, *mut c_uint) -> c_int;
type Info = unsafe extern "C" fn(Id, c_uint, usize, *mut c_void, *mut usize) -> c_int;

/// The ids from a call that takes room, a buffer and a place for the count.
fn list(call: impl FnOnce(c_uint, *mut Id, *mut c_uint) -> c_int) -> Result<Vec<Id>, c_int> {
    let mut ids = vec![std::ptr::null_mut(); 256];
    let count = fetch(|count| call(ids.len() as c_uint, ids.as_mut_ptr(), count))?;
    ids.truncate(count as usize);
    Ok(ids)
}

/// A short name for a vendor, fit for a feature.
pub fn vendor_of(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let signs = [
        ("nvidia", "nvidia"),
        ("intel", "intel"),
        ("amd", "amd"),
        ("advanced micro", "amd"),
        ("apple", "apple"),
        ("qualcomm", "qualcomm"),
        ("arm", "arm"),
    ];
    let found = signs.into_iter().find(|(sign, _)| text.contains(sign));
    found.map(|(_, vendor)| vendor)
}

/// The driver library behind each platform: naming it to the loader hides the other platforms from a test.
fn drivers() -> Vec<(Id, String)> {
    let named = variable("OCL_ICD_FILENAMES").unwrap_or_default();
    let mut names: Vec<String> = named.split(':').map(String::from).collect();
    let mut folders = vec![PathBuf::from("/etc/OpenCL/vendors")];
    folders.extend(["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().filter_map(variable).map(PathBuf::from));
    folders.extend(variable("CONDA_PREFIX").map(|root| Path::new(&root).join("etc/OpenCL/vendors")));
    let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
    names.extend(files.flat_map(|file| std::fs::read(file.path())).map(|text| library::text(&text)));

    let platforms = |name: &str| {
        type Lookup = unsafe extern "C" fn(*const c_char) -> Option<Platforms>;
        let driver = Library::open(Path::new(name)).ok()?;
        // SAFETY: the ICD extension has every driver export this lookup, and gives the type of what it returns.
        unsafe {
            let lookup = driver.function::<Lookup>("clGetExtensionFunctionAddress")?;
            let call = lookup(c"clIcdGetPlatformIDsKHR".as_ptr())?;
            list(|room, ids, count| call(room, ids, count)).ok()
        }
    };
    let mut found = Vec::new();
    for name in names.iter().filter(|name| !name.is_empty()) {
        found.extend(platforms(name).into_iter().flatten().map(|id| (id, name.clone())));
    }
    found
}

/// # Safety
/// `info` must be `clGetDeviceInfo`, and `device` one of its devices.
unsafe fn card(info: Info, device: Id) -> Option<Card> {
    let bytes = |what| {
        let (mut buffer, mut length) = (vec![0u8; 1024], 0);
        // SAFETY: by the caller's promise, and the buffer goes with its true length.
        let status = unsafe { info(device, what, buffer.len(), buffer.as_mut_ptr().cast(), &mut length) };
        buffer.truncate(length);
        (status == 0).then_some(buffer)
    };
    let text = |what| library::text(&bytes(what).unwrap_or_default());
    let long = |what| Some(u64::from_ne_bytes(bytes(what)?.try_into().ok()?));
    let words = |what| -> Option<Vec<u32>> {
        Some(bytes(what)?.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect())
    };
    let mut card =
        Card { name: text(NAME), vendor: vendor_of(&text(VENDOR)).unwrap_or("unknown").into(), ..Card::default() };
    let kind = long(TYPE)?;
    if kind & TYPE_GPU == 0 {
        card.kind = Kind::Cpu;
        return (kind & TYPE_CPU != 0).then_some(card);
    }
    card.total = long(GLOBAL_MEMORY).map(Bytes);
    card.integrated = words(SHARES_HOST_MEMORY).is_some_and(|flag| flag == [1]);
    card.uuid = bytes(UUID).and_then(|id| Some(cuda::uuid("GPU", id.try_into().ok()?)));
    card.pci = match (words(PCI).as_deref(), bytes(TOPOLOGY_AMD).as_deref()) {
        (Some([domain, bus, slot, function]), _) => Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}")),
        (_, Some([.., bus, slot, function])) => Some(format!("0000:{bus:02x}:{slot:02x}.{function}")),
        _ => None,
    };
    Some(card)
}

pub fn probe() -> Result<Report, Failure> {
    let name = if cfg!(windows) {
        "OpenCL.dll"
    } else if cfg!(target_os = "macos") {
        "/System/Library/Frameworks/OpenCL.framework/OpenCL"
    } else {
        "libOpenCL.so.1"
    };
    let loader = Library::find(&[name], &library::search_path(), &[])?;
    // SAFETY: the types are those of cl.h.
    let calls = unsafe {
        (
            loader.function::<Platforms>("clGetPlatformIDs"),
            loader.function::<Devices>("clGetDeviceIDs"),
            loader.function::<Info>("clGetDeviceInfo"),
        )
    };
    let (Some(platforms), Some(devices), Some(info)) = calls else {
        return Err(Failure::Broken(format!("{name} lacks the OpenCL API")));
    };
    // SAFETY: `list` passes a buffer with its true length.
    let platforms = match list(|room, ids, count| unsafe { platforms(room, ids, count) }) {
        Ok(platforms) if !platforms.is_empty() => platforms,
        Ok(_) | Err(PLATFORM_NOT_FOUND) => {
            return Err(Failure::Absent("OpenCL has no platform".into()));
        }
        Err(status) => {
            return Err(Failure::Broken(format!("clGetPlatformIDs failed with status {status}")));
        }
    };
    // With one platform there is nothing to hide.
    let drivers = if platforms.len() > 1 { drivers() } else { Vec::new() };
    let mut report = Report::default();
    for platform in platforms {
        // SAFETY: as above, and the platform is the loader's own.
        match list(|room, ids, count| unsafe { devices(platform, TYPE_ALL, room, ids, count) }) {
            Ok(ids) => report.cards.extend((0..).zip(ids).filter_map(|(ordinal, id)| {
                let driver = drivers.iter().find(|(id, _)| *id == platform);
                Some(Card {
                    ordinal,
                    driver: driver.map(|(_, name)| name.clone()),
                    // SAFETY: the function and the device are the loader's own.
                    ..unsafe { card(info, id) }?
                })
            })),
            Err(DEVICE_NOT_FOUND) => {}
            Err(status) => report.faults.push(format!("clGetDeviceIDs failed with status {status}")),
        }
    }
    Ok(report)
}
