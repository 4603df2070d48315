//! CUDA, built with nvcc or clang.

use super::{Model, Search};
use crate::backend::arch::Family;
use crate::backend::command::Flags;
use crate::backend::toolchain::{Driver, Toolchain};

#[derive(Debug)]
pub struct Cuda;

impl Model for Cuda {
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str> {
        search.first_of(&["nvcc"]).ok_or("nvcc was not found")
    }

    fn flags(&self, toolchain: &Toolchain, arch: &str, file_name: &str) -> Flags {
        let is_cu = file_name.ends_with(".cu");
        if toolchain.driver != Driver::Clang {
            return Flags::new(&if is_cu { format!("-arch={arch}") } else { format!("-arch={arch} -x cu") });
        }
        let mut flags = Flags::new(&format!("--cuda-gpu-arch={arch}"));
        if !is_cu {
            flags.language("cuda");
        }
        flags.link(Driver::Clang, "-lcudart".into());
        flags
    }

    fn takes_arch(&self, arch: &str) -> bool {
        Family::of(arch) == Family::Nvidia
    }

    fn default_arch(&self) -> &'static str {
        "sm_80"
    }

    fn roots(&self) -> (&'static [&'static str], Option<&'static str>) {
        (&["CUDA_PATH", "CUDA_HOME"], Some("/usr/local/cuda"))
    }

    fn usual_driver(&self) -> Driver {
        Driver::Nvcc
    }

    fn variables(&self) -> &'static [&'static str] {
        &["CUBLAS*", "CUDAHOSTCXX", "CUDA_*", "CUDNN_*", "NCCL_*", "NVCC_*"]
    }

    fn check_program_name(&self) -> Option<&'static str> {
        Some("check.cu")
    }
}
