//! SYCL, built with DPC++ or AdaptiveCpp.

use super::{Model, Search};
use crate::backend::arch::Family;
use crate::backend::command::Flags;
use crate::backend::toolchain::{Driver, Toolchain};
use rlit_device::{HOST_ARCH, PORTABLE_ARCH, Runtime, Source, Variant};
use std::path::PathBuf;

const LIBRARY: &str = "libsycl.so";

#[derive(Debug)]
pub struct Sycl;

impl Model for Sycl {
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str> {
        (search.first_of(&["icpx"]))
            .or_else(|| search.clangs().find(|clang| clang.folder_of(LIBRARY).is_some()))
            .or_else(|| search.first_of(&["acpp"]))
            .ok_or("none of icpx, a clang++ with SYCL and acpp was found")
    }

    fn flags(&self, toolchain: &Toolchain, arch: &str, _: &str) -> Flags {
        if toolchain.driver == Driver::AdaptiveCpp {
            return Flags::new(&match Family::of(arch) {
                Family::Amd => format!("--acpp-targets=hip:{arch}"),
                Family::Nvidia => format!("--acpp-targets=cuda:{arch}"),
                _ if arch == HOST_ARCH => "--acpp-targets=omp".into(),
                _ => "--acpp-targets=generic".into(),
            });
        }
        // These are the long forms, which releases before 2023 know too.
        let targets = match Family::of(arch) {
            Family::Amd => format!("amdgcn-amd-amdhsa -Xsycl-target-backend --offload-arch={arch}"),
            Family::Nvidia => format!("nvptx64-nvidia-cuda -Xsycl-target-backend --cuda-gpu-arch={arch}"),
            _ => arch.into(),
        };
        let mut flags = Flags::new(&format!("-fsycl -fsycl-targets={targets}"));
        flags.run_path(toolchain, LIBRARY);
        flags
    }

    fn takes_arch(&self, arch: &str) -> bool {
        Family::of(arch) != Family::Other || arch.starts_with(PORTABLE_ARCH)
    }

    fn default_arch(&self) -> &'static str {
        PORTABLE_ARCH
    }

    fn source(&self, search: &Search) -> Option<Source> {
        let source = Source::of(Runtime::Sycl);
        Some(match search.toolchain().ok() {
            Some(toolchain) if toolchain.driver == Driver::AdaptiveCpp => {
                Source { variant: Variant::AdaptiveCpp, ..source }
            }
            toolchain => {
                Source { path: toolchain.and_then(own_lister).or_else(|| search.places.first("sycl-ls")), ..source }
            }
        })
    }

    fn variables(&self) -> &'static [&'static str] {
        &["ACPP_*", "CMPLR_ROOT", "ICPXCFG", "ICXCFG", "ONEAPI_*", "SYCL_*", "UR_*", "ZES_*", "ZE_*"]
    }
}

/// The `sycl-ls` that was installed with this compiler.
fn own_lister(toolchain: Toolchain) -> Option<PathBuf> {
    let real = toolchain.cxx.canonicalize().ok();
    [Some(toolchain.cxx), real]
        .into_iter()
        .flatten()
        .find_map(|place| which::which(place.with_file_name("sycl-ls")).ok())
}
