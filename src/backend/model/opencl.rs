//! OpenCL: a plain compiler and the ICD loader. Kernels are compiled when a program runs.

use super::{Model, Search};
use crate::backend::arch::Family;
use crate::backend::command::Flags;
use crate::backend::toolchain::Toolchain;
use rlit_device::HOST_ARCH;
use rlit_os as os;
use std::ffi::OsString;
use std::time::Duration;

#[derive(Debug)]
pub struct OpenCl;

impl Model for OpenCl {
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str> {
        let toolchain = search.plain_compiler()?;
        is_installed(&toolchain, search).then_some(toolchain).ok_or("CL/cl.h or libOpenCL.so was not found")
    }

    fn flags(&self, _: &Toolchain, _: &str, _: &str) -> Flags {
        let after = if cfg!(target_os = "macos") {
            vec!["-framework".into(), "OpenCL".into()]
        } else {
            vec!["-lOpenCL".into()]
        };
        Flags { before: Vec::new(), after }
    }

    fn takes_arch(&self, arch: &str) -> bool {
        matches!(Family::of(arch), Family::Amd | Family::Nvidia) || arch == HOST_ARCH
    }

    fn builds_c(&self) -> bool {
        true
    }

    fn variables(&self) -> &'static [&'static str] {
        &["OCL_ICD_*", "OPENCL_VENDOR_PATH", "POCL_*", "RUSTICL_ENABLE"]
    }
}

/// Whether the OpenCL header and library are installed. Only the compiler knows all the places where it looks.
fn is_installed(toolchain: &Toolchain, search: &Search) -> bool {
    let Search { spec, env, .. } = search;
    let flags = || spec.flags.iter().chain(&spec.link_flags);
    if cfg!(target_os = "macos") || flags().any(|flag| flag.contains('%')) {
        return true;
    }
    let attempt = || -> std::io::Result<bool> {
        let folder = tempfile::tempdir()?;
        let program = "#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl.h>\nint main(void) { return 0; }\n";
        std::fs::write(folder.path().join("trial.c"), program)?;
        let mut argv = vec![toolchain.cc.clone().into(), "trial.c".into()];
        argv.extend(flags().map(OsString::from).chain(["-lOpenCL".into()]));
        let captured = os::run_with_limit(&argv, env, Some(folder.path()), Duration::from_secs(60), 1 << 16)?;
        // Any other failure, such as a bad flag, is for the tests to show.
        let stderr = String::from_utf8_lossy(&captured.stderr);
        Ok(captured.status == 0 || !(stderr.contains("CL/cl.h") || stderr.contains("-lOpenCL")))
    };
    attempt().unwrap_or(true)
}
