//! Plain C and C++ for this machine's CPU.

use super::{Model, Search};
use crate::backend::command::Flags;
use crate::backend::toolchain::Toolchain;
use rlit_device::{HOST_ARCH, Source};

#[derive(Debug)]
pub struct Host;

impl Model for Host {
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str> {
        search.plain_compiler()
    }

    fn flags(&self, _: &Toolchain, _: &str, _: &str) -> Flags {
        Flags::default()
    }

    fn takes_arch(&self, arch: &str) -> bool {
        arch == HOST_ARCH
    }

    fn source(&self, _: &Search) -> Option<Source> {
        None
    }

    fn builds_c(&self) -> bool {
        true
    }

    fn variables(&self) -> &'static [&'static str] {
        &[
            "CCACHE_*",
            "COMPILER_PATH",
            "CONDA_BUILD_SYSROOT",
            "CONDA_PREFIX",
            "CPATH",
            "CPLUS_INCLUDE_PATH",
            "C_INCLUDE_PATH",
            "DEVELOPER_DIR",
            "GCC_EXEC_PREFIX",
            "INCLUDE",
            "LD_RUN_PATH",
            "LIB",
            "NIX_*",
            "SCCACHE_*",
            "SDKROOT",
            "XDG_CACHE_HOME",
            "XDG_CONFIG_HOME",
        ]
    }
}
