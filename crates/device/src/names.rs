//! The names by which configs, features and reports refer to kinds of device and vendors.

use serde::{Deserialize, Serialize};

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
