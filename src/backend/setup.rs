//! A backend in the environment of its tests: its toolchain, and the `%{build}` command that follows from it.

use super::command::literal;
use super::model::{self, Model, Search};
use super::toolchain::{Places, Toolchain};
use super::{Compilers, Spec, launcher};
use rlit_device::{ARCH_VARIABLES, Source};
use rlit_os::Env;
use rlit_shell::quote;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// A config's variables that may lead to a runtime which rlit's own do not.
pub(super) const LIBRARY_VARIABLES: &[&str] = &["LD_LIBRARY_PATH", "ROCM_PATH", "HIP_PATH", "OCL_ICD_VENDORS"];

/// What the targets of one backend share. The toolchain is looked for on first use.
#[derive(Debug)]
pub(super) struct Setup {
    pub spec: Spec,
    pub model: &'static dyn Model,
    env: Env,
    toolchain: OnceLock<Result<Toolchain, String>>,
    launcher: OnceLock<Vec<String>>,
}

impl Setup {
    pub fn new(spec: &Spec, env: &Env) -> Arc<Setup> {
        let (model, env) = (model::of(spec.runtime, env), env.clone());
        let mut spec = spec.clone();
        spec.archs.retain(|arch| !model.is_for_other_platform(arch));
        Arc::new(Setup { spec, model, env, toolchain: OnceLock::new(), launcher: OnceLock::new() })
    }

    pub fn toolchain(&self) -> Result<&Toolchain, &String> {
        self.toolchain.get_or_init(|| Search::new(&self.spec, &self.env).toolchain()).as_ref()
    }

    /// Why there is no toolchain, if something has asked for one.
    pub fn toolchain_found_missing(&self) -> Option<&String> {
        self.toolchain.get()?.as_ref().err()
    }

    /// Whom to ask for the backend's devices. `None` for the host, which has none.
    pub fn source(&self) -> Option<Source> {
        let of_config = |name: &&str| {
            let value =
                self.env.get(OsStr::new(name)).filter(|&value| std::env::var_os(name).as_ref() != Some(value))?;
            Some((name.to_string(), value.to_string_lossy().into_owned()))
        };
        let settings = ARCH_VARIABLES.iter().filter_map(|name| of_config(&name.as_str())).collect();
        let fallback = LIBRARY_VARIABLES.iter().filter_map(of_config).collect();
        let emulator = self.spec.emulator.clone();
        Some(Source { settings, fallback, emulator, ..self.model.source(&Search::new(&self.spec, &self.env))? })
    }

    /// What is compiled for when there is no device.
    pub fn default_arch(&self) -> &str {
        self.spec.archs.first().map_or(self.model.default_arch(), String::as_str)
    }

    /// Whether `--arch` with this value concerns the backend.
    pub fn fits(&self, arch: &str) -> bool {
        self.spec.archs.iter().any(|declared| declared == arch) || self.model.takes_arch(arch)
    }

    /// The suite's own `build`, if that makes no use of a compiler that rlit would have to find.
    pub fn own_build(&self) -> Option<&String> {
        let uses_ours = |build: &str| build.contains("%{cc}") || build.contains("%{cxx}");
        self.spec.build.as_ref().filter(|build| self.spec.compiler.is_none() && !uses_ours(build))
    }

    /// The backend's `compiler-launcher`. One that is missing costs time, but must not change a verdict.
    fn find_launcher(&self) -> Vec<String> {
        static WARNING: std::sync::Once = std::sync::Once::new();
        let Some((name, arguments)) = self.spec.launcher.split_first() else {
            return Vec::new();
        };
        let Some(program) = Places::new(&self.env, &[], None).first(name) else {
            WARNING.call_once(|| {
                rlit_base::diag::warn(format!("the compiler-launcher '{name}' was not found; compiling without it"))
            });
            return Vec::new();
        };
        [&[program.to_string_lossy().into_owned()], arguments].concat()
    }

    /// Spells out `%{build}`: the compiler, its offload flags for an arch, the source, and what the link needs.
    pub fn compilers(&self, toolchain: &Toolchain, arch: &str, file_name: &str) -> Compilers {
        let program = |path: &Path| {
            let arguments = toolchain.arguments.iter().map(|word| quote(word).into_owned());
            [literal(&path.to_string_lossy())].into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
        };
        let (cc, cxx) = (program(&toolchain.cc), program(&toolchain.cxx));
        let build = self.spec.build.clone().unwrap_or_else(|| {
            let flags = self.model.flags(toolchain, arch, file_name);
            let launch = launcher::prefix(self.launcher.get_or_init(|| self.find_launcher()), toolchain.driver);
            let mut words = launch.clone().unwrap_or_default();
            words.push(if self.model.builds_c() && file_name.ends_with(".c") { &cc } else { &cxx }.clone());
            words.extend(flags.before.iter().map(|flag| literal(flag)));
            words.extend(self.spec.flags.iter().map(|flag| quote(flag).into_owned()));
            words.extend(launch.map(|_| launcher::SEPARATOR.into()));
            words.push("%s".into());
            words.extend(flags.after.iter().map(|flag| literal(flag)));
            words.extend(self.spec.link_flags.iter().map(|flag| quote(flag).into_owned()));
            words.join(" ")
        });
        Compilers { build, cc, cxx }
    }
}
