//! A device: one card, partition or CPU offload device, as one runtime sees it.

use super::card::{Behaviour, Card};
use super::emulator::Emulator;
use super::names::{HOST_ARCH, Kind, UNKNOWN_ARCH, Vendor};
use super::pin::{self, Pin, Variables};
use super::runtime::Runtime;
use rlit_base::units::Bytes;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Device {
    pub runtime: Runtime,
    /// Counts the devices that the user's environment leaves visible.
    pub index: u32,
    /// `hip:0`, or `BACKEND:0-emulated`.
    pub label: Arc<str>,
    /// Names the physical card, the same through every runtime and in every process. Safe as a file name.
    pub card: Arc<str>,
    pub kind: Kind,
    pub name: String,
    pub arch: String,
    pub vendor: Vendor,
    /// The memory that programs can use. `None` on a CPU device.
    pub total: Option<Bytes>,
    /// The memory that was free when the device was probed.
    pub free: Option<Bytes>,
    pub warp_size: Option<u32>,
    /// The GPU is part of the processor. It may still have memory of its own, set aside by the firmware.
    pub integrated: bool,
    /// What programs allocate on the device is taken from the host's memory.
    pub shares_host_memory: bool,
    /// The driver admits one process at a time.
    pub single_process: bool,
    /// The memory that the runtime itself takes on the card for each process.
    pub process_cost: Bytes,
    pub behaviour: Behaviour,
    /// It exists only under a backend's emulator.
    pub emulated: bool,
    pub access: Access,
}

/// At least one device, or why there is none.
pub type Found = Result<Vec<Arc<Device>>, String>;

/// How a device is reached.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub(super) pin: Pin,
    /// `None` for a device that no vendor library described, and that cannot be asked about again.
    pub(super) origin: Option<Origin>,
}

/// The probe that found a card. A SYCL or OpenMP device usually has HIP's or CUDA's.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub runtime: Runtime,
    /// The part of a toolchain that led the probe to the runtime's library.
    pub path: Option<PathBuf>,
    /// The variables that the probe had on top of rlit's own.
    pub settings: Variables,
    pub emulator: Option<Arc<Emulator>>,
    pub card: Card,
}

/// The memory that a process takes on a card before it allocates anything.
fn process_cost(card: &Card) -> Bytes {
    match (card.total, card.vendor) {
        (None, _) => Bytes::ZERO,
        // A context takes 520 MiB on an H200, and loaded kernels come on top.
        (_, Vendor::Nvidia) => Bytes::mib(600),
        (Some(total), _) => Bytes::mib(256).min(Bytes(total.0 / 32)),
    }
}

impl Device {
    /// A device with no pin and no origin yet. Its id falls back on `index` if nothing tells `card` from the rest of `all`.
    pub(super) fn new(runtime: Runtime, card: &Card, all: &[Card], index: u32) -> Device {
        let id = card.id.as_deref().or_else(|| card.unique_id(all));
        let id = id.map_or_else(|| format!("{}-{index}", runtime.name()), String::from);
        let cpu_arch = (card.kind == Kind::Cpu).then(|| HOST_ARCH.into());
        Device {
            runtime,
            index,
            label: format!("{}:{index}", runtime.name()).into(),
            card: id.replace(|c: char| !c.is_ascii_alphanumeric(), "-").into(),
            kind: card.kind,
            name: card.name.clone(),
            arch: card.arch.clone().or(cpu_arch).unwrap_or(UNKNOWN_ARCH.into()),
            vendor: card.vendor,
            total: card.total,
            free: card.free.map(|free| card.usable(free)),
            warp_size: card.warp_size,
            integrated: card.integrated,
            shares_host_memory: card.shares_host_memory,
            single_process: card.single_process,
            process_cost: process_cost(card),
            behaviour: card.behaviour,
            emulated: false,
            access: Access::default(),
        }
    }

    pub(super) fn pinned(mut self, change: impl FnOnce(Pin) -> Pin) -> Device {
        self.access.pin = change(std::mem::take(&mut self.access.pin));
        self
    }

    /// The same card as device number `index` of another runtime.
    pub(super) fn renumbered(self, runtime: Runtime, index: u32) -> Device {
        Device { runtime, index, label: format!("{}:{index}", runtime.name()).into(), ..self }
    }

    pub(super) fn probed(&self) -> Option<&Card> {
        self.access.origin.as_ref().map(|origin| &origin.card)
    }

    /// The memory that the driver keeps for itself, on top of `total`.
    pub fn reserved(&self) -> Option<Bytes> {
        self.probed()?.reserved
    }

    /// The size by which the device is pooled and named. Unlike `total`, it is the same in every run: an AMD driver's
    /// reserve is worked out from a live reading.
    pub fn nominal_size(&self) -> Option<Bytes> {
        let measured_reserve = self.reserved().filter(|_| self.vendor == Vendor::Amd);
        Some(self.total? + measured_reserve.unwrap_or_default())
    }

    /// `0000:03:00.0`.
    pub fn pci(&self) -> Option<&str> {
        self.probed()?.pci.as_deref()
    }

    pub fn uuid(&self) -> Option<&str> {
        self.probed()?.uuid.as_deref()
    }

    /// How many processes the driver can keep on the card at once without swapping them in and out.
    pub fn process_limit(&self) -> Option<u32> {
        self.behaviour.process_limit
    }

    /// Whether the driver sets up one process's context at a time, however many cores there are.
    pub fn starts_processes_serially(&self) -> bool {
        self.behaviour.starts_processes_serially
    }

    /// Whether a process's memory may still count as used for a moment after the process has ended.
    pub fn frees_memory_late(&self) -> bool {
        self.behaviour.frees_memory_late
    }

    /// Whether a reset of this device's driver also locks `other`.
    pub fn shares_driver_with(&self, other: &Device) -> bool {
        (self.kind, self.vendor, self.emulated) == (other.kind, other.vendor, other.emulated)
    }

    /// An idle HIP card with no cost per process, no limit on processes, and a driver that frees memory at once.
    #[cfg(any(test, feature = "samples"))]
    pub fn sample(index: u32, total: Bytes) -> Device {
        let card = Card {
            id: Some(format!("card{index}")),
            name: "Sample".into(),
            arch: Some("gfx90a".into()),
            vendor: Vendor::Amd,
            total: Some(total),
            free: Some(total),
            warp_size: Some(64),
            ..Card::default()
        };
        Device { process_cost: Bytes::ZERO, ..Device::new(Runtime::Hip, &card, &[], index) }
    }
}

/// The variables that confine a program to `devices` and forbid a fallback to the CPU.
pub fn pinning(devices: &[Arc<Device>]) -> Variables {
    pin::join(&devices.iter().map(|device| &device.access.pin).collect::<Vec<_>>())
}
