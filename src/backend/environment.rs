//! The variables that toolchains and device runtimes read, which lit would keep from a test.

use crate::device::VISIBILITY_VARIABLES;

const NAMES: &[&str] = &[
    "CMPLR_ROOT",
    "COMPILER_PATH",
    "CONDA_BUILD_SYSROOT",
    "CONDA_PREFIX",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CUDAHOSTCXX",
    "C_INCLUDE_PATH",
    "DEVELOPER_DIR",
    "DEVICE_LIB_PATH",
    "GCC_EXEC_PREFIX",
    "GPU_MAX_HEAP_SIZE",
    "ICPXCFG",
    "ICXCFG",
    "INCLUDE",
    "LD_RUN_PATH",
    "LIB",
    "OPENCL_VENDOR_PATH",
    "RUSTICL_ENABLE",
    "SDKROOT",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
];

const PREFIXES: &[&str] = &[
    "ACPP_",
    "CCACHE_",
    "CUDA_",
    "HIPCC_",
    "HIP_",
    "HSA_",
    "LIBOMPTARGET_",
    "NIX_",
    "NVCC_",
    "OCL_ICD_",
    "ONEAPI_",
    "POCL_",
    "ROCM_",
    "ROCR_",
    "SCCACHE_",
    "SYCL_",
    "UR_",
    "ZES_",
    "ZE_",
];

/// Whether the tests of a TOML suite get the user's value of this variable.
pub fn inherits(name: &str) -> bool {
    VISIBILITY_VARIABLES.contains(&name)
        || NAMES.contains(&name)
        || PREFIXES.iter().any(|start| name.starts_with(start))
}
