//! What an arch's name says, where there is no device to ask.

use super::Spec;
use crate::device::{HOST_ARCH, Kind, PORTABLE_ARCH, Runtime};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Amd,
    Nvidia,
    IntelGpu,
    /// A CPU's, or one that rlit does not know.
    Other,
}

impl Family {
    pub fn of(arch: &str) -> Family {
        if arch.starts_with("gfx") {
            Family::Amd
        } else if arch.starts_with("sm_") || arch.starts_with("compute_") {
            Family::Nvidia
        } else if arch.starts_with("intel_gpu_") {
            Family::IntelGpu
        } else {
            Family::Other
        }
    }

    pub fn vendor(self) -> Option<&'static str> {
        match self {
            Family::Amd => Some("amd"),
            Family::Nvidia => Some("nvidia"),
            Family::IntelGpu => Some("intel"),
            Family::Other => None,
        }
    }

    pub fn kind(self) -> Kind {
        if self == Family::Other { Kind::Cpu } else { Kind::Gpu }
    }
}

/// The arch that a device would report for this one: `gfx90a` for `gfx90a:xnack+`, `sm_90` for `sm_90a`.
pub fn processor(arch: &str) -> &str {
    match Family::of(arch) {
        Family::Amd => arch.split(':').next().unwrap_or(arch),
        Family::Nvidia => arch.trim_end_matches(['a', 'f']),
        _ => arch,
    }
}

impl Spec {
    /// What is compiled for when there is no device: the first declared arch, else one that old and new compilers know.
    pub fn default_arch(&self) -> &str {
        self.archs.first().map_or(
            match self.runtime {
                Runtime::Hip => "gfx90a",
                Runtime::Cuda => "sm_80",
                Runtime::Sycl => PORTABLE_ARCH,
                Runtime::OpenMp | Runtime::OpenCl | Runtime::Host => HOST_ARCH,
            },
            String::as_str,
        )
    }

    /// Whether `--arch` with this value concerns the backend.
    pub fn fits(&self, arch: &str) -> bool {
        let family = Family::of(arch);
        self.archs.iter().any(|declared| declared == arch)
            || match self.runtime {
                Runtime::Hip => family == Family::Amd,
                Runtime::Cuda => family == Family::Nvidia,
                Runtime::Sycl => family != Family::Other || arch.starts_with(PORTABLE_ARCH),
                Runtime::OpenMp | Runtime::OpenCl => {
                    matches!(family, Family::Amd | Family::Nvidia) || arch == HOST_ARCH
                }
                Runtime::Host => arch == HOST_ARCH,
            }
    }
}
