//! OpenMP offload, built with clang or GCC.

use super::{Model, Search};
use crate::backend::arch::Family;
use crate::backend::command::Flags;
use crate::backend::toolchain::{Driver, Toolchain};
use rlit_device::{HOST_ARCH, Runtime, Source};

const LIBRARY: &str = "libomptarget.so";

#[derive(Debug)]
pub struct OpenMp;

impl Model for OpenMp {
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str> {
        let mut clangs = search.clangs().chain(search.first_of(&["amdclang++"]));
        clangs.find(|clang| clang.folder_of(LIBRARY).is_some()).ok_or("no clang with libomptarget was found")
    }

    fn flags(&self, toolchain: &Toolchain, arch: &str, _: &str) -> Flags {
        if toolchain.driver == Driver::Gcc {
            return Flags::new(&match Family::of(arch) {
                Family::Amd => format!("-fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march={arch}"),
                Family::Nvidia => "-fopenmp -foffload=nvptx-none".into(),
                _ => "-fopenmp".into(),
            });
        }
        let mut flags = Flags::new(&match Family::of(arch) {
            Family::Amd | Family::Nvidia => format!("-fopenmp --offload-arch={arch}"),
            _ if arch == "x86_64" => "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu".into(),
            _ if arch == "aarch64" => "-fopenmp -fopenmp-targets=aarch64-unknown-linux-gnu".into(),
            _ => format!("-fopenmp -fopenmp-targets={arch}"),
        });
        flags.run_path(toolchain, LIBRARY);
        flags
    }

    fn takes_arch(&self, arch: &str) -> bool {
        matches!(Family::of(arch), Family::Amd | Family::Nvidia) || arch == HOST_ARCH
    }

    fn source(&self, search: &Search) -> Option<Source> {
        let path = search.toolchain().ok().and_then(|toolchain| toolchain.folder_of(LIBRARY));
        Some(Source { path, ..Source::of(Runtime::OpenMp) })
    }

    fn roots(&self) -> (&'static [&'static str], Option<&'static str>) {
        (&["ROCM_PATH"], Some("/opt/rocm"))
    }

    fn builds_c(&self) -> bool {
        true
    }

    fn variables(&self) -> &'static [&'static str] {
        &["LIBOMPTARGET_*"]
    }
}
