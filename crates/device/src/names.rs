//! The names by which configs, features and reports refer to runtimes, kinds of device and vendors.

use serde::{Deserialize, Serialize};

/// A programming model's run-time half: what is probed, and how a program is pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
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
        match self {
            Runtime::Hip => "hip",
            Runtime::Cuda => "cuda",
            Runtime::Sycl => "sycl",
            Runtime::OpenMp => "openmp",
            Runtime::OpenCl => "opencl",
            Runtime::Host => "host",
        }
    }

    pub fn from_name(name: &str) -> Option<Runtime> {
        Runtime::ALL.into_iter().find(|runtime| runtime.name() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

/// Who made a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    Amd,
    Nvidia,
    Intel,
    Apple,
    Qualcomm,
    Arm,
    /// The CPU devices of LLVM's OpenMP runtime.
    Llvm,
    #[default]
    Unknown,
}

impl Vendor {
    /// As in the feature `vendor-NAME`.
    pub fn name(self) -> &'static str {
        match self {
            Vendor::Amd => "amd",
            Vendor::Nvidia => "nvidia",
            Vendor::Intel => "intel",
            Vendor::Apple => "apple",
            Vendor::Qualcomm => "qualcomm",
            Vendor::Arm => "arm",
            Vendor::Llvm => "llvm",
            Vendor::Unknown => "unknown",
        }
    }

    /// The vendor that a runtime's description of a device mentions.
    pub fn mentioned_in(description: &str) -> Vendor {
        let words = [
            ("nvidia", Vendor::Nvidia),
            ("intel", Vendor::Intel),
            ("amd", Vendor::Amd),
            ("advanced micro", Vendor::Amd),
            ("apple", Vendor::Apple),
            ("qualcomm", Vendor::Qualcomm),
            ("arm", Vendor::Arm),
        ];
        let description = description.to_lowercase();
        let found = words.into_iter().find(|(word, _)| description.contains(word));
        found.map_or(Vendor::Unknown, |(_, vendor)| vendor)
    }
}

/// The arch of a device that runs this machine's own code.
pub const HOST_ARCH: &str = std::env::consts::ARCH;

/// The arch of a SYCL device that compiles portable code when the program starts.
pub const PORTABLE_ARCH: &str = "spir64";

/// The arch of a device whose runtime does not tell.
pub const UNKNOWN_ARCH: &str = "unknown";
