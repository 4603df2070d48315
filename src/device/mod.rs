//! Live device queries: one probe per runtime, the inventory and the device filter.

mod cuda;
mod filter;
mod hip;
mod inventory;
mod kfd;
mod library;
mod monitor;
mod nvml;
mod omptarget;
mod opencl;
mod pin;
mod probe;
mod sycl;

pub use filter::Filter;
pub use inventory::{Found, Inventory, Source};
pub use monitor::{Monitor, Reading};
pub use pin::{VISIBILITY_VARIABLES, hiding, pinning};
pub use probe::child_main;
#[cfg(fuzzing)]
pub use sycl::exercise as exercise_sycl_ls;

use crate::units::Bytes;
use std::sync::Arc;

/// A programming model's run-time half: what is probed, and how a program is pinned.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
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
    pub const ALL: [Runtime; 6] =
        [Runtime::Hip, Runtime::Cuda, Runtime::Sycl, Runtime::OpenMp, Runtime::OpenCl, Runtime::Host];

    pub fn name(self) -> &'static str {
        ["hip", "cuda", "sycl", "openmp", "opencl", "host"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Runtime> {
        Runtime::ALL.into_iter().find(|runtime| runtime.name() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    #[default]
    Gpu,
    Cpu,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Gpu => "gpu",
            Kind::Cpu => "cpu",
        }
    }
}

/// The arch of a device that runs this machine's own code.
pub const HOST_ARCH: &str = std::env::consts::ARCH;

/// The arch of a SYCL device that compiles portable code when the program starts.
pub const PORTABLE_ARCH: &str = "spir64";

/// The arch of a device whose runtime does not tell.
pub const UNKNOWN_ARCH: &str = "unknown";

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
    pub access: Access,
}

/// How a device is reached.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// What confines a program to it.
    pin: pin::Pin,
    /// The runtime that was asked about the card, and what it answered.
    origin: Option<(Runtime, probe::Card)>,
}

impl Device {
    /// What the driver keeps for itself, on top of `total`.
    pub fn reserved(&self) -> Option<Bytes> {
        self.access.origin.as_ref()?.1.reserved
    }

    /// `0000:03:00.0`.
    pub fn pci(&self) -> Option<&str> {
        self.access.origin.as_ref()?.1.pci.as_deref()
    }

    pub fn uuid(&self) -> Option<&str> {
        self.access.origin.as_ref()?.1.uuid.as_deref()
    }

    /// An idle HIP card with no cost per process.
    #[cfg(test)]
    pub fn sample(index: u32, total: Bytes) -> Device {
        Device {
            runtime: Runtime::Hip,
            index,
            label: format!("hip:{index}").into(),
            card: format!("card{index}").into(),
            kind: Kind::Gpu,
            name: "Sample".into(),
            arch: "gfx90a".into(),
            vendor: "amd".into(),
            total: Some(total),
            free: Some(total),
            warp_size: Some(64),
            integrated: false,
            single_process: false,
            process_cost: Bytes::ZERO,
            access: Access::default(),
        }
    }
}

/// One of rlit's own environment variables.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
