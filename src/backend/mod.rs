//! Backends: a toolchain and a runtime's devices, joined into the targets that tests run on.

mod arch;
mod check;
mod command;
mod init;
mod launcher;
mod machine;
mod model;
mod pool;
mod selection;
mod setup;
mod show;
mod target;
mod toolchain;

pub use init::init;
pub use launcher::child_main;
pub use machine::Machine;
pub use target::Target;

use rlit_device::{Emulator, Filter, Runtime, VISIBILITY_VARIABLES};
use std::sync::Arc;

/// The feature of a target whose backend has an emulator.
pub const EMULATED: &str = "emulated";

/// Whether the tests of a TOML suite get the user's value of this variable. lit would drop it, but toolchains and
/// device runtimes read it.
pub fn inherits(name: &str) -> bool {
    let matches = |pattern: &&str| pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start));
    let of_model = |runtime| model::of(runtime, &Default::default()).variables().iter().any(matches);
    VISIBILITY_VARIABLES.contains(&name) || Runtime::ALL.into_iter().any(of_model)
}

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
    /// What the probe and the device programs run under.
    pub emulator: Option<Arc<Emulator>>,
    /// `compiler-launcher`: ccache or sccache, with its arguments.
    pub launcher: Vec<String>,
    /// CI runner labels by arch; `*` is the default.
    pub runners: Vec<(String, Vec<String>)>,
}

impl Spec {
    /// A runtime's own backend, as an empty table gives it.
    pub fn builtin(runtime: Runtime) -> Spec {
        Spec {
            name: runtime.name().into(),
            runtime,
            compiler: None,
            flags: Vec::new(),
            link_flags: Vec::new(),
            suffixes: None,
            archs: Vec::new(),
            build: None,
            run: None,
            emulator: None,
            launcher: Vec::new(),
            runners: Vec::new(),
        }
    }

    /// Whether a test file with this name gets an instance on this backend.
    pub fn takes(&self, file_name: &str) -> bool {
        match &self.suffixes {
            Some(suffixes) => suffixes.iter().any(|suffix| file_name.ends_with(suffix)),
            None if file_name.ends_with(".hip") => self.runtime == Runtime::Hip,
            None if file_name.ends_with(".cu") => self.runtime == Runtime::Cuda,
            None => true,
        }
    }

    /// What goes before a device program, as text for a shell: `run`, then the emulator. In that order each process
    /// that a launcher such as `mpirun` starts is emulated, on whichever machine.
    pub fn before_program(&self) -> Option<String> {
        let emulator = self.emulator.iter().flat_map(|it| &it.words).map(|word| rlit_shell::quote(word).into_owned());
        let parts = Vec::from_iter(self.run.clone().into_iter().chain(emulator));
        (!parts.is_empty()).then(|| parts.join(" "))
    }

    /// Whether its tests need a machine that has a device.
    pub fn needs_hardware(&self) -> bool {
        self.runtime != Runtime::Host && self.emulator.is_none()
    }

    /// The names by which `--device` may refer to this backend. A runtime's name stands for its real devices.
    fn names(&self) -> [&str; 2] {
        [&self.name, if self.emulator.is_some() { &self.name } else { self.runtime.name() }]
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

/// The values of the compile substitutions for one source file. Paths in them are quoted for the shell.
pub struct Compilers {
    /// Holds `%s`, and may hold other substitutions.
    pub build: String,
    pub cc: String,
    pub cxx: String,
}
