//! OpenCL's devices, through the loader that fronts every installed driver.
#![allow(unsafe_code)]

use super::library::{self, Library, fetch};
use super::{DeviceRuntime, Search};
use crate::card::{Card, Failure, Report, format_uuid, pci_slot};
use crate::names::{Kind, Vendor};
use crate::pin::{VISIBILITY_VARIABLES, Value};
use crate::runtime::Runtime;
use crate::system::variable;
use crate::view::Device;
use rlit_base::units::Bytes;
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

/// Two loaders are in use. Each takes a driver library in one of these variables, and ignores the other.
const LOADER_VARIABLES: [&str; 2] = ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"];

pub struct OpenCl;

impl DeviceRuntime for OpenCl {
    /// OpenCL has no variable that hides a device. A card that HIP or CUDA also lists is pinned by the vendor's
    /// variables, and for any other the test must read `RLIT_OPENCL_DEVICE`.
    fn devices(&self, search: &Search) -> Result<Vec<Device>, Failure> {
        let cards = search.cards()?;
        let has_gpu_of = |vendor| cards.iter().any(|card| (card.kind, card.vendor) == (Kind::Gpu, vendor));
        let vendors = [(Vendor::Amd, Runtime::Hip), (Vendor::Nvidia, Runtime::Cuda)];
        let present = vendors.into_iter().filter(|(vendor, _)| has_gpu_of(*vendor));
        let twins: Vec<Device> = present.flat_map(|(_, runtime)| search.borrow(runtime)).collect();
        let mut unmatched: Vec<&Device> = twins.iter().collect();
        let mut devices = Vec::new();
        for (place, card) in (0..).zip(&cards) {
            let (device, number) = match find_twin(card, unmatched.iter().copied()) {
                Some(position) => (unmatched.remove(position).clone(), Value::Place),
                // The user's variables hide some of the cards at this address, and it is not known which this is.
                None if find_twin(card, twins.iter()).is_some() => continue,
                None => {
                    let device = search.device(card, &cards, place);
                    let device = device.pinned(|pin| pin.inheriting(&VISIBILITY_VARIABLES, &variable));
                    (device, Value::Item(card.ordinal.to_string()))
                }
            };
            devices.push(device.pinned(|pin| {
                let pin = match &card.platform_library {
                    Some(library) => LOADER_VARIABLES.into_iter().fold(pin, |pin, name| pin.whole(name, library)),
                    None => pin.inheriting(&LOADER_VARIABLES, &variable),
                };
                pin.with("RLIT_OPENCL_DEVICE", number)
            }));
        }
        Ok(search.adopt(devices))
    }

    fn probe(&self, _: Option<&Path>) -> Result<Report, Failure> {
        probe_platforms()
    }

    fn hiding(&self) -> &'static [(&'static str, &'static str)] {
        &[(LOADER_VARIABLES[0], "none"), (LOADER_VARIABLES[1], "none")]
    }
}

/// The position of the first of HIP's or CUDA's devices that may be the same card as OpenCL's.
///
/// AMD's OpenCL gives no UUID and no PCI domain, and the four devices of an MI300A differ only in their domain. Both
/// runtimes list cards in the same order, so the first that is not yet taken is the right one.
fn find_twin<'a>(card: &Card, twins: impl Iterator<Item = &'a Device> + Clone) -> Option<usize> {
    let same = |ours: &Option<String>, theirs: Option<&str>| ours.is_some() && ours.as_deref() == theirs;
    let bus = |pci: &str| pci_slot(pci).split_once(':').map(|(_, bus)| bus.to_owned());
    let same_address = |twin: &Device| match card.pci_domain_unknown {
        true => same(&card.pci.as_deref().and_then(bus), twin.pci().and_then(bus).as_deref()),
        false => same(&card.pci, twin.pci()),
    };
    let by_uuid = twins.clone().position(|twin| same(&card.uuid, twin.uuid()));
    by_uuid.or_else(|| twins.clone().position(|twin| twin.vendor == card.vendor && same_address(twin)))
}

/// The ids from a call that takes room, a buffer and a place for the count.
fn list(call: impl FnOnce(c_uint, *mut Id, *mut c_uint) -> c_int) -> Result<Vec<Id>, c_int> {
    let mut ids = vec![std::ptr::null_mut(); 256];
    let count = fetch(|count| call(ids.len() as c_uint, ids.as_mut_ptr(), count))?;
    ids.truncate(count as usize);
    Ok(ids)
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
    let mut card = Card { name: text(NAME), vendor: Vendor::mentioned_in(&text(VENDOR)), ..Card::default() };
    let kind = long(TYPE)?;
    if kind & TYPE_GPU == 0 {
        card.kind = Kind::Cpu;
        return (kind & TYPE_CPU != 0).then_some(card);
    }
    card.total = long(GLOBAL_MEMORY).map(Bytes);
    card.integrated = words(SHARES_HOST_MEMORY).is_some_and(|flag| flag == [1]);
    card.shares_host_memory = card.integrated;
    card.pci_domain_unknown = words(PCI).is_none();
    card.uuid = bytes(UUID).and_then(|id| Some(format_uuid("GPU", id.try_into().ok()?)));
    card.pci = match (words(PCI).as_deref(), bytes(TOPOLOGY_AMD).as_deref()) {
        (Some([domain, bus, slot, function]), _) => Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}")),
        (_, Some([.., bus, slot, function])) => Some(format!("0000:{bus:02x}:{slot:02x}.{function}")),
        _ => None,
    };
    Some(card)
}

fn probe_platforms() -> Result<Report, Failure> {
    let name = if cfg!(windows) {
        "OpenCL.dll"
    } else if cfg!(target_os = "macos") {
        "/System/Library/Frameworks/OpenCL.framework/OpenCL"
    } else {
        "libOpenCL.so.1"
    };
    let loader = Library::find(&[name], library::search_path(), Vec::new())?;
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
                    platform_library: driver.map(|(_, name)| name.clone()),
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
