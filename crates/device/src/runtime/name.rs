//! The list of runtimes, and the names by which configs, features and reports refer to them.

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

    /// How to tell that a program uses it: how the names of its libraries start, and the sections of its device code.
    /// A DLL's name is in lower case, and a section of a Windows program has at most eight letters.
    pub fn signs(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Runtime::Hip => (&["libamdhip64.", "amdhip64"], &[".hip_fatbin", ".hip_fat"]),
            Runtime::Cuda => (
                &["libcudart.", "libcuda.", "cudart64", "nvcuda."],
                &[".nv_fatbin", "__nv_relfatbin", ".nvFatBinSegment", ".nv_fatb", ".nvFatBi"],
            ),
            Runtime::Sycl => (&["libsycl.", "libsycl-preview.", "libacpp-rt.", "sycl", "acpp-rt."], &[]),
            Runtime::OpenMp => (&["libomptarget.", "omptarget."], &[]),
            Runtime::OpenCl => (&["libOpenCL.", "opencl."], &[]),
            Runtime::Host => (&[], &[]),
        }
    }

    pub fn from_name(name: &str) -> Option<Runtime> {
        Runtime::ALL.into_iter().find(|runtime| runtime.name() == name)
    }
}
