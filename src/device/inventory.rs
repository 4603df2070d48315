//! Turns what the probes answer into devices, once for each runtime. A card keeps one identity through all of them.

use super::pin::{self, Pin, Value};
use super::probe::{self, Card, Failure};
use super::{Access, Device, HOST_ARCH, Kind, PORTABLE_ARCH, Runtime, UNKNOWN_ARCH, sycl, variable};
use crate::units::Bytes;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

/// Whom to ask for devices. For SYCL and OpenMP that depends on the toolchain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Hip,
    Cuda,
    OpenCl,
    /// With the folder of the compiler's offload library.
    OpenMp(Option<PathBuf>),
    /// With the `sycl-ls` to run.
    Sycl(Option<PathBuf>),
    AdaptiveCpp,
}

/// At least one device, or why there is none.
pub type Found = Result<Vec<Arc<Device>>, String>;

#[derive(Default)]
pub struct Inventory {
    found: Mutex<HashMap<Source, Arc<OnceLock<Found>>>>,
}

/// What a process takes on a card before it allocates anything.
fn process_cost(card: &Card) -> Bytes {
    match (card.total, card.vendor.as_str()) {
        (None, _) => Bytes::ZERO,
        // A context takes 520 MiB on an H200, and loaded kernels come on top.
        (_, "nvidia") => Bytes::mib(600),
        (Some(total), _) => Bytes::mib(256).min(Bytes(total.0 / 32)),
    }
}

/// On an APU a runtime may promise more than the card, or the host, has.
pub(super) fn usable(card: &Card, free: Bytes) -> Bytes {
    let host = card.integrated.then(crate::os::available_memory).flatten();
    [card.total, host].into_iter().flatten().fold(free, Bytes::min)
}

/// An id of the card, unless another of `all` has the same: partitions and virtual cards do.
fn unique<'a>(card: &'a Card, all: &[Card], id: fn(&Card) -> &Option<String>) -> Option<&'a str> {
    let holders = all.iter().filter(|other| id(other) == id(card));
    id(card).as_deref().filter(|_| holders.count() == 1)
}

/// A device with no pin yet. `place` tells it from the others of `all` when no id does.
fn device(runtime: Runtime, card: &Card, all: &[Card], place: u32) -> Device {
    let id = unique(card, all, |card| &card.uuid).or_else(|| unique(card, all, |card| &card.pci));
    let id = id.map_or_else(|| format!("{}-{place}", runtime.name()), String::from);
    let cpu_arch = (card.kind == Kind::Cpu).then(|| HOST_ARCH.into());
    Device {
        runtime,
        index: place,
        label: format!("{}:{place}", runtime.name()).into(),
        card: id.replace(|c: char| !c.is_ascii_alphanumeric(), "-").into(),
        kind: card.kind,
        name: card.name.clone(),
        arch: card.arch.clone().or(cpu_arch).unwrap_or(UNKNOWN_ARCH.into()),
        vendor: card.vendor.clone(),
        total: card.total,
        free: card.free.map(|free| usable(card, free)),
        warp_size: card.warp_size,
        integrated: card.integrated,
        single_process: card.single_process,
        process_cost: process_cost(card),
        access: Access { pin: Pin::default(), origin: Some((runtime, card.clone())) },
    }
}

/// A device of which nothing is known but what is given.
fn bare(runtime: Runtime, card: Card, place: u32) -> Device {
    Device { access: Access::default(), ..device(runtime, &card, &[], place) }
}

impl Device {
    fn pinned(mut self, change: impl FnOnce(Pin) -> Pin) -> Device {
        self.access.pin = change(std::mem::take(&mut self.access.pin));
        self
    }
}

/// Numbers devices, some of them borrowed from another runtime, as those of `runtime`.
fn adopt(runtime: Runtime, devices: impl IntoIterator<Item = Device>) -> Vec<Device> {
    let adopted = (0..).zip(devices).map(|(index, device)| Device {
        runtime,
        index,
        label: format!("{}:{index}", runtime.name()).into(),
        ..device
    });
    adopted.collect()
}

fn ask(runtime: Runtime, folder: Option<&Path>) -> Result<Vec<Card>, Failure> {
    let report = probe::ask(runtime, folder, &[])?;
    if !report.cards.is_empty() {
        for fault in &report.faults {
            crate::diag::warn(format!("a device is left out: {fault}"));
        }
        Ok(report.cards)
    } else if report.faults.is_empty() {
        Err(Failure::Absent(format!("the {} runtime has no device", runtime.name())))
    } else {
        Err(Failure::Broken(report.faults.join("; ")))
    }
}

/// The cards of HIP or CUDA.
fn native(runtime: Runtime) -> Result<Vec<Device>, Failure> {
    let cards = ask(runtime, None)?;
    let devices = cards.iter().map(|card| {
        let uuid = unique(card, &cards, |card| &card.uuid);
        device(runtime, card, &cards, card.ordinal).pinned(|_| match runtime {
            Runtime::Hip => pin::amd(card, uuid, card.on_rocr, &variable),
            _ => pin::nvidia(card, uuid, &variable),
        })
    });
    Ok(devices.collect())
}

impl Inventory {
    /// Probes on first use. A runtime that is there but fails gets one warning.
    pub fn devices(&self, source: &Source) -> Found {
        let mut found = self.found.lock().unwrap_or_else(|poison| poison.into_inner());
        let cell = Arc::clone(found.entry(source.clone()).or_default());
        drop(found);
        let found = cell.get_or_init(|| match self.look(source) {
            Ok(devices) => Ok(devices.into_iter().map(Arc::new).collect()),
            Err(Failure::Absent(why)) => Err(why),
            Err(Failure::Broken(why)) => {
                crate::diag::warn(format!("{why}; going on with no such device"));
                Err(why)
            }
        });
        found.clone()
    }

    fn look(&self, source: &Source) -> Result<Vec<Device>, Failure> {
        match source {
            Source::Hip => native(Runtime::Hip),
            Source::Cuda => native(Runtime::Cuda),
            Source::OpenCl => self.opencl(),
            Source::OpenMp(folder) => self.openmp(folder.as_deref()),
            Source::Sycl(Some(lister)) => self.sycl(lister),
            Source::Sycl(None) => Err(Failure::Absent("sycl-ls was not found".into())),
            Source::AdaptiveCpp => Ok(self.adaptive_cpp()),
        }
    }

    fn borrow(&self, source: Source) -> Vec<Device> {
        let devices = self.devices(&source).unwrap_or_default();
        devices.iter().map(|device| Device::clone(device)).collect()
    }

    /// HIP's cards, then CUDA's.
    fn gpus(&self) -> Vec<Device> {
        std::thread::scope(|scope| {
            scope.spawn(|| self.devices(&Source::Cuda));
            [self.borrow(Source::Hip), self.borrow(Source::Cuda)].concat()
        })
    }

    fn openmp(&self, folder: Option<&Path>) -> Result<Vec<Device>, Failure> {
        let mut devices = self.gpus();
        for device in &mut devices {
            // OpenMP calls ROCr directly, so HIP's own list would not bind it.
            if let Some((Runtime::Hip, card)) = device.access.origin.as_ref().filter(|(_, card)| !card.on_rocr) {
                device.access.pin = pin::amd(card, None, true, &variable);
            }
        }
        if devices.is_empty() {
            for card in ask(Runtime::OpenMp, folder)? {
                let number = card.ordinal;
                let device = bare(Runtime::OpenMp, card, number);
                devices.push(device.pinned(|pin| pin.whole("OMP_DEFAULT_DEVICE", number)));
            }
        }
        let mandatory = |device: Device| device.pinned(|pin| pin.whole(pin::OFFLOAD, "MANDATORY"));
        Ok(adopt(Runtime::OpenMp, devices.into_iter().map(mandatory)))
    }

    fn opencl(&self) -> Result<Vec<Device>, Failure> {
        let cards = ask(Runtime::OpenCl, None)?;
        let devices = (0..).zip(&cards).map(|(place, card)| {
            let twins = match (card.kind, card.vendor.as_str()) {
                (Kind::Gpu, "amd") => self.borrow(Source::Hip),
                (Kind::Gpu, "nvidia") => self.borrow(Source::Cuda),
                _ => Vec::new(),
            };
            let same = |ours: &Option<String>, theirs: Option<&str>| ours.is_some() && ours.as_deref() == theirs;
            let twin = twins.iter().find(|twin| same(&card.uuid, twin.uuid()));
            let twin = twin.or_else(|| twins.iter().find(|twin| same(&card.pci, twin.pci())));
            // OpenCL has no variable that hides a device: the vendor's must do it, or the test must read ours.
            let (device, number) = match twin {
                Some(twin) => (twin.clone(), Value::Place),
                None => {
                    let device = device(Runtime::OpenCl, card, &cards, place);
                    let device = device.pinned(|pin| pin.inheriting(&pin::VISIBILITY_VARIABLES, &variable));
                    (device, Value::Item(card.ordinal.to_string()))
                }
            };
            device.pinned(|pin| {
                // Of the two loaders in use, each takes a library in one of these and passes over the other.
                let names = ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"];
                let pin = match &card.driver {
                    Some(driver) => names.into_iter().fold(pin, |pin, name| pin.whole(name, driver)),
                    None => pin.inheriting(&names, &variable),
                };
                pin.with("RLIT_OPENCL_DEVICE", number)
            })
        });
        Ok(adopt(Runtime::OpenCl, devices))
    }

    /// `sycl-ls` tells neither memory nor identity, so a GPU takes both from the runtime below.
    fn sycl(&self, lister: &Path) -> Result<Vec<Device>, Failure> {
        let listing = sycl::list(lister)?;
        let devices = (0..).zip(&listing.visible).map(|(place, entry)| {
            let by_number = |source| self.borrow(source).into_iter().find(|twin| twin.index == entry.index);
            let below = match (entry.kind, entry.backend.as_str()) {
                (Kind::Cpu, _) => None,
                (_, "hip") => by_number(Source::Hip),
                (_, "cuda") => by_number(Source::Cuda),
                _ => {
                    let alike = |twin: &Device| twin.kind == Kind::Gpu && twin.name == entry.name;
                    self.borrow(Source::OpenCl).into_iter().filter(alike).nth(entry.rank)
                }
            };
            let narrowed = below.is_some() && entry.is_native();
            let mut device = below.unwrap_or_else(|| bare(Runtime::Sycl, entry.card(), place));
            if !entry.is_native() {
                device.arch = PORTABLE_ARCH.into();
            }
            device.pinned(|pin| {
                let inherited = [pin::ROCR, pin::HIP, pin::CUDA, pin::LEVEL_ZERO];
                let pin = if narrowed { pin } else { Pin::default().inheriting(&inherited, &variable) };
                listing.select(pin, entry, narrowed)
            })
        });
        Ok(adopt(Runtime::Sycl, devices))
    }

    /// AdaptiveCpp has no lister with a stable format. It runs on what HIP and CUDA have, and always on the CPU.
    fn adaptive_cpp(&self) -> Vec<Device> {
        let mask = variable(pin::ADAPTIVE_CPP);
        let mut devices = Vec::new();
        for gpu in self.gpus() {
            let backend = gpu.runtime.name();
            if mask.as_ref().is_none_or(|mask| mask.contains(backend)) {
                devices.push(gpu.pinned(|pin| pin.whole(pin::ADAPTIVE_CPP, backend)));
            }
        }
        if devices.is_empty() {
            let card = Card {
                kind: Kind::Cpu,
                name: "AdaptiveCpp host device".into(),
                vendor: "unknown".into(),
                ..Card::default()
            };
            devices.push(bare(Runtime::Sycl, card, 0).pinned(|pin| pin.whole(pin::ADAPTIVE_CPP, "omp")));
        }
        adopt(Runtime::Sycl, devices)
    }
}
