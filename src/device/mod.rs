//! Live device queries: one probe per runtime, the inventory and the device filter.

use crate::units::Bytes;
use std::sync::Arc;

/// A programming model's run-time half: what is probed, and how a program is pinned.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Hip,
    Cuda,
    Sycl,
    OpenMp,
    OpenCl,
    Host,
}

impl Runtime {
    pub const ALL: [Runtime; 6] = [
        Runtime::Hip,
        Runtime::Cuda,
        Runtime::Sycl,
        Runtime::OpenMp,
        Runtime::OpenCl,
        Runtime::Host,
    ];

    pub fn name(self) -> &'static str {
        ["hip", "cuda", "sycl", "openmp", "opencl", "host"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Runtime> {
        Runtime::ALL
            .into_iter()
            .find(|runtime| runtime.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gpu,
    Cpu,
}

/// One card, or CPU offload device, as one runtime sees it.
#[derive(Clone, Debug)]
pub struct Device {
    pub runtime: Runtime,
    /// Among the devices that the user's environment leaves visible.
    pub index: u32,
    /// `hip:0`.
    pub label: Arc<str>,
    /// Names the physical card, the same through every runtime and in every process. Safe as a file name.
    pub card: Arc<str>,
    pub kind: Kind,
    pub name: String,
    pub arch: String,
    pub vendor: String,
    /// What programs can use. `None` on a CPU device.
    pub total: Option<Bytes>,
    /// At the time of the probe.
    pub free: Option<Bytes>,
    pub warp_size: Option<u32>,
    /// An APU: its memory is the host's.
    pub integrated: bool,
    /// The driver admits one process at a time.
    pub single_process: bool,
    /// What the runtime itself takes on the card for each process.
    pub process_cost: Bytes,
}

/// `--device`.
#[derive(Clone, Debug)]
pub struct Filter {}

impl std::str::FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Filter, String> {
        todo!()
    }
}

/// A card's memory at one moment.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub free: Option<Bytes>,
    /// Process id and use, where the driver tells. An id may belong to another pid namespace.
    pub processes: Option<Vec<(u32, Bytes)>>,
}

/// Reads live memory cheaply and often, through helper processes that start on first use and have a time limit.
#[derive(Default)]
pub struct Monitor {}

impl Monitor {
    pub fn read(&self, device: &Device) -> Result<Reading, String> {
        todo!()
    }

    /// Probes the card afresh, in a new process. The error says why it is gone.
    pub fn check_alive(&self, device: &Device) -> Result<(), String> {
        todo!()
    }
}

/// Whether a log holds a runtime's out-of-memory message.
pub fn mentions_out_of_memory(log: &[u8]) -> bool {
    todo!()
}

/// Whether a log holds a runtime's message of a faulted or lost device.
pub fn mentions_device_error(log: &[u8]) -> bool {
    todo!()
}

/// If these arguments (without the program name) ask for a probe or monitor child, is that child and returns its status.
pub fn child_main(args: &[std::ffi::OsString]) -> Option<i32> {
    None
}
