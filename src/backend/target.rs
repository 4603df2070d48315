//! A backend with a pool of devices: its name, its features, and the commands that build for it and run on it.

use super::arch::{self, Family};
use super::command::{self, literal};
use super::toolchain::{self, Toolchain};
use super::{Compilers, Spec};
use crate::device::{self, Device, HOST_ARCH, Kind, Runtime, Source, UNKNOWN_ARCH};
use crate::os::Env;
use crate::shell::RUN_MARKER;
use std::sync::{Arc, OnceLock};

/// A backend in the environment of its tests: what its targets share.
#[derive(Debug)]
pub(super) struct Setup {
    pub spec: Spec,
    env: Env,
    toolchain: OnceLock<Result<Toolchain, String>>,
    launcher: OnceLock<Vec<String>>,
}

impl Setup {
    pub fn new(spec: &Spec, env: &Env) -> Arc<Setup> {
        Arc::new(Setup { spec: spec.clone(), env: env.clone(), toolchain: OnceLock::new(), launcher: OnceLock::new() })
    }

    pub fn toolchain(&self) -> Result<&Toolchain, &String> {
        self.toolchain.get_or_init(|| toolchain::find(&self.spec, &self.env)).as_ref()
    }

    pub fn launcher(&self) -> &[String] {
        self.launcher.get_or_init(|| toolchain::launcher(&self.spec, &self.env))
    }

    /// `None` for the host, which has no devices.
    pub fn source(&self) -> Option<Source> {
        toolchain::source(&self.spec, &self.env, || self.toolchain().ok())
    }

    /// The suite's own `build`, if that makes no use of a compiler that rlit would have to find.
    pub fn own_build(&self) -> Option<&String> {
        let uses_ours = |build: &str| build.contains("%{cc}") || build.contains("%{cxx}");
        self.spec.build.as_ref().filter(|build| self.spec.compiler.is_none() && !uses_ours(build))
    }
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
    setup: Arc<Setup>,
}

impl Target {
    fn new(setup: &Arc<Setup>, label: String, arch: &str, kind: Option<Kind>, vendor: Option<&str>) -> Target {
        let spec = &setup.spec;
        let mut features = vec![spec.name.clone(), format!("arch-{}", arch::processor(arch))];
        // A backend of the suite's own that only computes on the CPU is not `host`: tests use that name to pick one.
        if spec.name != spec.runtime.name() && spec.runtime != Runtime::Host {
            features.push(spec.runtime.name().into());
        }
        features.extend(kind.map(|kind| kind.name().into()));
        features.extend(vendor.map(|vendor| format!("vendor-{vendor}")));
        Target {
            backend: spec.name.as_str().into(),
            runtime: spec.runtime,
            label: label.into(),
            arch: arch.into(),
            devices: Vec::new(),
            no_device: None,
            features,
            setup: setup.clone(),
        }
    }

    fn without_device(mut self, why: String) -> Target {
        self.features.push("no-device".into());
        self.no_device = Some(why);
        self
    }

    pub(super) fn host(setup: &Arc<Setup>, arch: Option<&str>) -> Target {
        let name = &setup.spec.name;
        let label = arch.map_or(name.clone(), |arch| format!("{name}:{arch}"));
        Target::new(setup, label, arch.unwrap_or(HOST_ARCH), Some(Kind::Cpu), None)
            .without_device(format!("{name} runs on the CPU"))
    }

    /// `hip:none`.
    pub(super) fn absent(setup: &Arc<Setup>, why: String) -> Target {
        let arch = setup.spec.default_arch();
        let label = format!("{}:none", setup.spec.name);
        Target::new(setup, label, arch, None, Family::of(arch).vendor()).without_device(why)
    }

    /// Stands for a device of this arch that is on another machine.
    pub(super) fn elsewhere(setup: &Arc<Setup>, arch: &str, why: String) -> Target {
        let family = Family::of(arch);
        let label = format!("{}:{}", setup.spec.name, arch::processor(arch));
        Target::new(setup, label, arch, Some(family.kind()), family.vendor()).without_device(why)
    }

    /// `devices` are alike. `asked` are the archs that the user spelt out, perhaps with target features.
    pub(super) fn pool(setup: &Arc<Setup>, name: &str, devices: Vec<Arc<Device>>, asked: &[String]) -> Target {
        let first = &devices[0];
        let mut spelt = asked.iter().chain(&setup.spec.archs);
        let arch = match spelt.find(|arch| arch::processor(arch) == first.arch) {
            Some(arch) => arch,
            None if first.arch == UNKNOWN_ARCH => setup.spec.default_arch(),
            None => &first.arch,
        };
        let label = format!("{}:{name}", setup.spec.name);
        let target = Target::new(setup, label, arch, Some(first.kind), Some(&first.vendor));
        Target { devices, ..target }
    }

    /// The error says why there is no toolchain. The search happens on first use.
    pub fn compilers(&self, file_name: &str) -> Result<Compilers, String> {
        match (self.setup.toolchain(), self.setup.own_build()) {
            (Ok(toolchain), _) => Ok(command::compilers(&self.setup, toolchain, &self.arch, file_name)),
            (Err(_), Some(build)) => Ok(Compilers { build: build.clone(), cc: "cc".into(), cxx: "c++".into() }),
            (Err(why), None) => Err(why.clone()),
        }
    }

    /// The variables that pin a program to `devices` and forbid a fallback to the CPU. With none, they hide every card.
    pub fn pinning(&self, devices: &[Arc<Device>]) -> Vec<(String, String)> {
        if !devices.is_empty() {
            device::pinning(devices)
        } else if self.runtime == Runtime::Host && *self.backend != *Runtime::Host.name() {
            // A backend of the suite's own may well reach a card in a way that rlit does not know.
            Vec::new()
        } else {
            device::hiding(&[self.runtime])
        }
    }

    /// `%{run}`: `env RLIT_TARGET=label`, the pinning, and the suite's launcher.
    pub fn run_prefix(&self, devices: &[Arc<Device>]) -> String {
        let marker = (RUN_MARKER.to_owned(), self.label.to_string());
        let settings = [marker].into_iter().chain(self.pinning(devices));
        let mut words = vec!["env".to_owned()];
        words.extend(settings.map(|(name, value)| format!("{name}={}", literal(&value))));
        words.extend(self.setup.spec.run.clone());
        words.join(" ")
    }

    /// One line for the run's header: the devices, or why there are none, and a missing toolchain if one was looked for.
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        if let Some(first) = self.devices.first() {
            let labels: Vec<&str> = self.devices.iter().map(|device| &*device.label).collect();
            let memory = first.total.map(|total| format!(", {total}")).unwrap_or_default();
            parts.push(format!("{} x {}{memory} ({})", labels.len(), first.name, labels.join(", ")));
        } else if self.runtime == Runtime::Host {
            parts.push("this machine's CPU".into());
        } else {
            parts.extend(self.no_device.iter().map(|why| format!("no device: {why}")));
        }
        if let (Some(Err(why)), None) = (self.setup.toolchain.get(), self.setup.own_build()) {
            parts.push(format!("no toolchain: {why}"));
        }
        format!("{}: {}", self.label, parts.join("; "))
    }
}
