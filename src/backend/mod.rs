//! Backends: a toolchain and a runtime's devices, joined into the targets that tests run on.

use crate::device::{Device, Filter, Runtime};
use crate::os::Env;
use std::path::PathBuf;
use std::sync::Arc;

/// A `[backends.NAME]` table, resolved. Empty fields take the runtime's defaults.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub name: String,
    pub runtime: Runtime,
    pub compiler: Option<String>,
    pub flags: Vec<String>,
    /// Placed after the source file.
    pub link_flags: Vec<String>,
    pub suffixes: Option<Vec<String>>,
    pub archs: Vec<String>,
    /// Replaces `%{build}`.
    pub build: Option<String>,
    /// A launcher that follows the pinning in `%{run}`.
    pub run: Option<String>,
    /// `compiler-launcher`: ccache or sccache, with its arguments.
    pub launcher: Vec<String>,
    /// CI runner labels by arch; `*` is the default.
    pub runners: Vec<(String, Vec<String>)>,
}

impl Spec {
    /// Whether a test file with this name gets an instance on this backend.
    pub fn takes(&self, file_name: &str) -> bool {
        todo!()
    }
}

/// What the command line says about targets.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// `--backend`.
    pub backends: Option<Vec<String>>,
    /// `--device`.
    pub devices: Option<Filter>,
    pub each_device: bool,
    /// `--arch`: keeps the pools of these archs. An arch that no device has is a target with no device.
    pub archs: Vec<String>,
    /// `--mode build-only`: nothing is probed; one deviceless target per arch (`--arch`, else declared, else the default),
    /// labelled as the live target of that arch will be.
    pub build_only: bool,
}

/// A backend with a pool of identical devices, or with none.
#[derive(Debug)]
pub struct Target {
    pub backend: Arc<str>,
    pub runtime: Runtime,
    /// `hip:gfx90a`, `hip:none`, `host`. Unique among a backend's targets.
    pub label: Arc<str>,
    /// What `%{build}` compiles for.
    pub arch: String,
    pub devices: Vec<Arc<Device>>,
    /// Why `devices` is empty.
    pub no_device: Option<String>,
    /// The backend's name, `gpu` or `cpu`, `arch-NAME`, `vendor-NAME`, `no-device`.
    pub features: Vec<String>,
}

/// The values of the compile substitutions for one source file. Paths in them are quoted for the shell.
pub struct Compilers {
    /// Holds `%s`, and may hold other substitutions.
    pub build: String,
    pub cc: String,
    pub cxx: String,
}

impl Target {
    /// The error says why there is no toolchain. The search happens on first use.
    pub fn compilers(&self, file_name: &str) -> Result<Compilers, String> {
        todo!()
    }

    /// The variables that pin a program to `devices` and forbid a fallback to the CPU.
    pub fn pinning(&self, devices: &[Arc<Device>]) -> Vec<(String, String)> {
        todo!()
    }

    /// `%{run}`: `env RLIT_TARGET=label`, the pinning, and the suite's launcher.
    pub fn run_prefix(&self, devices: &[Arc<Device>]) -> String {
        todo!()
    }

    /// One line for the run's header: the devices, or why there are none, and a missing toolchain if one was looked for.
    pub fn describe(&self) -> String {
        todo!()
    }
}

/// This machine under a selection. Each runtime is probed once, on first need, from any thread.
pub struct Machine {}

impl Machine {
    pub fn new(selection: Selection) -> Machine {
        todo!()
    }

    /// Fails if `--backend` or `--device` names something that neither these suites nor this machine have.
    pub fn check_selection(&self, specs: &[&Spec]) -> anyhow::Result<()> {
        todo!()
    }

    /// Whether the selection keeps the backend of this name. Probes nothing. A test with no target counts as `host`.
    pub fn selects(&self, backend: &str) -> bool {
        todo!()
    }

    /// The selected targets of each of these backends, whose runtimes are probed at the same time.
    /// Compilers are looked for on the `PATH` of `env`. Equal specs give the same targets.
    pub fn targets(&self, specs: &[&Spec], env: &Env) -> Vec<Vec<Arc<Target>>> {
        todo!()
    }

    /// The pools that answer for a suite with no backends: HIP's, else CUDA's, or those that the selection names.
    /// Never empty: with no device it is one deviceless target.
    pub fn implied_targets(&self) -> Vec<Arc<Target>> {
        todo!()
    }

    /// Variables that every test gets, pinned or not: those of `--device none`. Probes nothing.
    pub fn hiding(&self) -> Vec<(String, String)> {
        todo!()
    }

    /// `--show-devices`. With no specs, every built-in backend is shown.
    pub fn show(
        &self,
        specs: &[&Spec],
        env: &Env,
        json: bool,
        out: &mut dyn std::io::Write,
    ) -> anyhow::Result<()> {
        todo!()
    }
}

/// `--init`: writes a config and one passing test for the toolchains found, and returns the files. Overwrites nothing.
pub fn init(folder: &std::path::Path) -> anyhow::Result<Vec<PathBuf>> {
    todo!()
}

/// If these arguments (without the program name) ask for a helper of `%{build}`, is that helper and returns its status.
pub fn child_main(args: &[std::ffi::OsString]) -> Option<i32> {
    None
}
