//! What a runtime answers about its devices. These types travel from a child process to rlit as JSON.

use super::names::{Kind, Vendor};
use rlit_base::units::Bytes;
use serde::{Deserialize, Serialize};

/// One device as its runtime describes it. What the runtime does not tell is left empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Card {
    /// The runtime's own number for the device. OpenCL counts within each platform.
    pub ordinal: u32,
    pub kind: Kind,
    pub name: String,
    pub vendor: Vendor,
    pub arch: Option<String>,
    /// The settings that compiled code must agree with, such as `xnack-`.
    pub arch_features: Vec<String>,
    /// The memory that programs can use.
    pub total: Option<Bytes>,
    pub free: Option<Bytes>,
    /// What the driver keeps for itself, on top of `total`.
    pub reserved: Option<Bytes>,
    pub warp_size: Option<u32>,
    pub integrated: bool,
    pub shares_host_memory: bool,
    pub single_process: bool,
    pub behaviour: Behaviour,
    pub uuid: Option<String>,
    pub pci: Option<String>,
    /// The card's id, where the runtime could compare it with the cards that are hidden from rlit too.
    pub id: Option<String>,
    /// The kernel driver's number for the card.
    pub kernel_id: Option<u64>,
    /// HIP only: its place among the cards that the kernel driver lets this user open.
    pub kernel_place: Option<usize>,
    /// HIP only: the runtime sits on ROCr, and so obeys `ROCR_VISIBLE_DEVICES`.
    pub on_rocr: bool,
    /// OpenCL only: the library of the device's platform.
    pub platform_library: Option<String>,
    /// OpenCL only: the platform gave no PCI domain, and the zero in `pci` is a guess.
    pub pci_domain_unknown: bool,
}

impl Card {
    /// The card's UUID, unless another of `all` has the same. Partitions and virtual cards can.
    pub fn unique_uuid(&self, all: &[Card]) -> Option<&str> {
        self.uuid.as_deref().filter(|_| all.iter().filter(|other| other.uuid == self.uuid).count() == 1)
    }

    /// The UUID or else the PCI address, whichever first tells the card from the others of `all`.
    pub fn unique_id(&self, all: &[Card]) -> Option<&str> {
        let pci = self.pci.as_deref().filter(|_| all.iter().filter(|other| other.pci == self.pci).count() == 1);
        self.unique_uuid(all).or(pci)
    }

    /// Lowers a runtime's figure of free memory to what exists. On an APU it can exceed the card's and the host's.
    pub fn usable(&self, free: Bytes) -> Bytes {
        let host = self.shares_host_memory.then(rlit_os::available_memory).flatten();
        [self.total, host].into_iter().flatten().fold(free, Bytes::min)
    }
}

/// How a card's driver treats the processes that use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Behaviour {
    pub process_limit: Option<u32>,
    pub starts_processes_serially: bool,
    pub frees_memory_late: bool,
}

/// The answer to a probe.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub cards: Vec<Card>,
    /// What went wrong with each device that the runtime counts but that does not answer.
    pub faults: Vec<String>,
    /// Why the runtime does not count a card that the kernel has. In a container that is often intended.
    pub unreachable: Vec<String>,
}

/// Why a runtime has no device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    /// There is no library, no driver or no card. This is an ordinary answer.
    Absent(String),
    /// The runtime is installed and does not work, which is worth a warning.
    Broken(String),
    /// The driver admits no process for now, as during a GPU reset.
    Resetting(String),
}

impl Failure {
    pub fn text(&self) -> &str {
        let (Failure::Absent(text) | Failure::Broken(text) | Failure::Resetting(text)) = self;
        text
    }
}

/// A card's memory at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub free: Option<Bytes>,
    /// Each process's id and use, where the driver tells. The ids may belong to another pid namespace.
    pub processes: Option<Vec<(u32, Bytes)>>,
}

/// A UUID as `nvidia-smi` prints it and `CUDA_VISIBLE_DEVICES` takes it.
pub fn format_uuid(prefix: &str, id: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(id));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &hex[range]);
    format!("{prefix}-{}", groups.join("-"))
}

/// `0000:03:00.1` without its function: the address that all partitions of a card share.
pub fn pci_slot(pci: &str) -> &str {
    pci.split_once('.').map_or(pci, |(slot, _)| slot)
}
