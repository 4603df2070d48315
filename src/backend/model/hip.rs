//! HIP, on AMD's platform or, with `HIP_PLATFORM=nvidia`, as a layer of headers over CUDA.

use super::cuda::Cuda;
use super::{Model, Search};
use crate::backend::arch::Family;
use crate::backend::command::Flags;
use crate::backend::toolchain::{Driver, Toolchain, setting};
use rlit_device::{Runtime, Source, Variant};
use rlit_os::Env;

const ROOTS: (&[&str], Option<&str>) = (&["ROCM_PATH", "HIP_PATH"], Some("/opt/rocm"));

const VARIABLES: &[&str] = &[
    "AMD_*",
    "DEBUG_CLR_*",
    "DEBUG_HIP_*",
    "DEVICE_LIB_PATH",
    "GPU_*",
    "HIPBLAS*",
    "HIPCC_*",
    "HIPFFT_*",
    "HIPRTC_*",
    "HIPSOLVER_*",
    "HIPSPARSE*",
    "HIP_*",
    "HSAKMT_*",
    "HSA_*",
    "MIOPEN_*",
    "RCCL_*",
    "ROCBLAS_*",
    "ROCFFT_*",
    "ROCM_*",
    "ROCRAND_*",
    "ROCR_*",
    "ROCSOLVER_*",
    "ROCSPARSE_*",
    "ROC_*",
    "TENSILE_*",
];

pub fn for_platform(env: &Env) -> &'static dyn Model {
    // `nvcc` is the platform's older name.
    match setting(env, "HIP_PLATFORM") {
        Some(platform) if platform == "nvidia" || platform == "nvcc" => &OnNvidia,
        _ => &OnAmd,
    }
}

#[derive(Debug)]
struct OnAmd;

impl Model for OnAmd {
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str> {
        search.first_of(&["hipcc", "amdclang++"]).ok_or("neither hipcc nor amdclang++ was found")
    }

    fn flags(&self, toolchain: &Toolchain, arch: &str, file_name: &str) -> Flags {
        let mut flags = Flags::new(&format!("--offload-arch={arch}"));
        if toolchain.driver == Driver::Clang {
            flags.add("--hip-link");
            if !file_name.ends_with(".hip") {
                flags.language("hip");
            }
        }
        flags
    }

    fn takes_arch(&self, arch: &str) -> bool {
        Family::of(arch) == Family::Amd
    }

    fn is_for_other_platform(&self, arch: &str) -> bool {
        OnNvidia.takes_arch(arch)
    }

    fn default_arch(&self) -> &'static str {
        "gfx90a"
    }

    /// The probe looks beside the `hipcc` on rlit's own `PATH` anyway. Leaving that one out lets other backends share the probe.
    fn source(&self, search: &Search) -> Option<Source> {
        let compiler = search.toolchain().ok().map(|toolchain| toolchain.cxx);
        let path = compiler.filter(|compiler| which::which("hipcc").ok().as_ref() != Some(compiler));
        Some(Source { path, ..Source::of(Runtime::Hip) })
    }

    fn roots(&self) -> (&'static [&'static str], Option<&'static str>) {
        ROOTS
    }

    fn usual_driver(&self) -> Driver {
        Driver::Hipcc
    }

    fn variables(&self) -> &'static [&'static str] {
        VARIABLES
    }

    fn check_program_name(&self) -> Option<&'static str> {
        Some("check.hip")
    }
}

#[derive(Debug)]
struct OnNvidia;

impl Model for OnNvidia {
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str> {
        let by_nvcc = || {
            let roots = ROOTS.0.iter().filter_map(|name| setting(search.env, name)).chain(ROOTS.1.map(Into::into));
            let mut folders = roots.map(|root| std::path::Path::new(&root).join("include"));
            let headers = folders.find(|folder| folder.join("hip/hip_runtime.h").is_file());
            let arguments = Vec::from_iter(headers.map(|folder| format!("-I{}", folder.display())));
            Some(Toolchain { arguments, ..search.first_of(&["nvcc"])? })
        };
        search.first_of(&["hipcc"]).or_else(by_nvcc).ok_or("neither hipcc nor nvcc was found")
    }

    /// hipcc hands its arguments to nvcc, which does not know the suffix `.hip`.
    fn flags(&self, toolchain: &Toolchain, arch: &str, file_name: &str) -> Flags {
        let mut flags = Cuda.flags(toolchain, arch, file_name);
        flags.add("-D__HIP_PLATFORM_NVIDIA__");
        flags
    }

    fn takes_arch(&self, arch: &str) -> bool {
        Cuda.takes_arch(arch)
    }

    fn is_for_other_platform(&self, arch: &str) -> bool {
        OnAmd.takes_arch(arch)
    }

    fn default_arch(&self) -> &'static str {
        Cuda.default_arch()
    }

    fn source(&self, _: &Search) -> Option<Source> {
        Some(Source { variant: Variant::OnCuda, ..Source::of(Runtime::Hip) })
    }

    fn roots(&self) -> (&'static [&'static str], Option<&'static str>) {
        (&["ROCM_PATH", "HIP_PATH", "CUDA_PATH", "CUDA_HOME"], Cuda.roots().1)
    }

    fn usual_driver(&self) -> Driver {
        Driver::Hipcc
    }

    fn variables(&self) -> &'static [&'static str] {
        VARIABLES
    }

    fn check_program_name(&self) -> Option<&'static str> {
        OnAmd.check_program_name()
    }
}
