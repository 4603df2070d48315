//! A backend with a pool of devices: its name, its features, and the commands that build for it and run on it.

use super::arch::{self, Family};
use super::command::literal;
use super::setup::Setup;
use super::{Compilers, EMULATED};
use rlit_device::{self as device, Device, Emulator, HOST_ARCH, Kind, Runtime, Variables, Vendor};
use rlit_shell::RUN_MARKER;
use std::sync::Arc;

/// An arch to compile for.
#[derive(Clone)]
pub(super) struct BuildArch {
    /// As the compiler takes it: `gfx90a:xnack+`.
    pub full: String,
    /// As `arch::short_name` gives it.
    pub short: String,
}

impl BuildArch {
    pub fn plain(arch: &str) -> BuildArch {
        BuildArch { full: arch.into(), short: arch::processor(arch).into() }
    }
}

/// A backend with a pool of like devices, or with none.
#[derive(Debug)]
pub struct Target {
    pub backend: Arc<str>,
    pub runtime: Runtime,
    /// `hip:gfx90a`, `hip:none`, `hip:gfx90a-emulated`, `host`. Unique among a backend's targets.
    pub label: Arc<str>,
    /// What `%{build}` compiles for.
    pub arch: String,
    pub devices: Vec<Arc<Device>>,
    /// All the devices of their vendor that the user's variables leave visible.
    pub visible: Arc<[Arc<Device>]>,
    /// Those of `visible` that `--device` keeps, starting with `devices`.
    pub allowed: Arc<[Arc<Device>]>,
    /// Why `devices` is empty.
    pub no_device: Option<String>,
    /// Why no test can get a verdict on it.
    pub fault: Option<Arc<str>>,
    /// The backend's name, `gpu` or `cpu`, `arch-NAME`, `vendor-NAME`, `emulated`, `no-device`.
    /// The first `arch-NAME` names the build, and differs between any two forms of an arch.
    pub features: Vec<String>,
    /// Variables that put the devices into the mode that `arch` needs.
    settings: Variables,
    setup: Arc<Setup>,
}

impl Target {
    fn new(setup: &Arc<Setup>, label: String, arch: &BuildArch, kind: Option<Kind>, vendor: Option<Vendor>) -> Target {
        let spec = &setup.spec;
        let mut features = vec![spec.name.clone(), format!("arch-{}", arch.short)];
        // A backend of the suite's own that only computes on the CPU is not `host`: tests use that name to pick one.
        if spec.name != spec.runtime.name() && spec.runtime != Runtime::Host {
            features.push(spec.runtime.name().into());
        }
        features.extend(kind.map(|kind| kind.name().into()));
        features.extend(vendor.map(|vendor| format!("vendor-{}", vendor.name())));
        features.extend(spec.emulator.as_ref().map(|_| EMULATED.into()));
        let target = Target {
            backend: spec.name.as_str().into(),
            runtime: spec.runtime,
            label: if spec.emulator.is_some() { Emulator::label(&label) } else { label }.into(),
            arch: arch.full.clone(),
            devices: Vec::new(),
            visible: Arc::default(),
            allowed: Arc::default(),
            no_device: None,
            fault: None,
            features,
            settings: Vec::new(),
            setup: setup.clone(),
        };
        target.with_arch_feature(arch::processor(&arch.full))
    }

    fn with_arch_feature(mut self, arch: &str) -> Target {
        let feature = format!("arch-{arch}");
        if !self.features.contains(&feature) {
            self.features.push(feature);
        }
        self
    }

    fn without_device(mut self, why: String) -> Target {
        self.features.push("no-device".into());
        self.no_device = Some(why);
        self
    }

    pub(super) fn host(setup: &Arc<Setup>, arch: Option<&str>) -> Target {
        let name = &setup.spec.name;
        let label = arch.map_or(name.clone(), |arch| format!("{name}:{arch}"));
        Target::new(setup, label, &BuildArch::plain(arch.unwrap_or(HOST_ARCH)), Some(Kind::Cpu), None)
            .without_device(format!("{name} runs on the CPU"))
    }

    /// The target of a backend that has no device here, such as `hip:none`.
    pub(super) fn absent(setup: &Arc<Setup>, why: String) -> Target {
        let arch = setup.default_arch();
        let label = format!("{}:none", setup.spec.name);
        Target::new(setup, label, &BuildArch::plain(arch), None, Family::of(arch).vendor()).without_device(why)
    }

    /// The target of a backend whose emulator gives no device. A card may well be missing; an emulator may not.
    pub(super) fn broken(setup: &Arc<Setup>, why: String) -> Target {
        let fault = format!("[backends.{}] has no device: {why}\n", setup.spec.name);
        Target { fault: Some(fault.into()), ..Target::absent(setup, why) }
    }

    /// Stands for a device that can run this arch and is on another machine.
    pub(super) fn elsewhere(setup: &Arc<Setup>, name: &str, arch: &BuildArch, why: String) -> Target {
        let family = Family::of(&arch.full);
        let label = format!("{}:{name}", setup.spec.name);
        Target::new(setup, label, arch, Some(family.kind()), family.vendor()).without_device(why)
    }

    /// `devices` are alike, and can run `arch` under `settings`.
    pub(super) fn pool(
        setup: &Arc<Setup>,
        name: &str,
        arch: &BuildArch,
        devices: Vec<Arc<Device>>,
        settings: Variables,
    ) -> Target {
        let first = &devices[0];
        let label = format!("{}:{name}", setup.spec.name);
        let mut target = Target::new(setup, label, arch, Some(first.kind), Some(first.vendor));
        if arch::covers(&arch.full, &first.arch) {
            target = target.with_arch_feature(&first.arch);
        }
        Target { devices, settings, ..target }
    }

    pub(super) fn beside(self, visible: &Arc<[Arc<Device>]>, allowed: &Arc<[Arc<Device>]>) -> Target {
        Target { visible: visible.clone(), allowed: allowed.clone(), ..self }
    }

    pub(super) fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn emulator(&self) -> Option<&Emulator> {
        self.setup.spec.emulator.as_deref()
    }

    /// See [`super::Spec::before_program`].
    pub fn before_program(&self) -> Option<String> {
        self.setup.spec.before_program()
    }

    /// On an emulated target, the variables that keep a command outside `%{run}` off the real cards. They are only
    /// those that the pinning sets again.
    pub fn hiding_of_real_cards(&self) -> Variables {
        if self.emulator().is_none() {
            return Vec::new();
        }
        let (pinning, mut hiding) = (self.pinning(&self.devices), device::hiding(&[self.runtime]));
        hiding.retain(|(name, _)| pinning.iter().any(|(pinned, _)| pinned == name));
        hiding
    }

    /// The error says why there is no toolchain. The search happens on first use.
    pub fn compilers(&self, file_name: &str) -> Result<Compilers, String> {
        match (self.setup.toolchain(), self.setup.own_build()) {
            (Ok(toolchain), _) => Ok(self.setup.compilers(toolchain, &self.arch, file_name)),
            (Err(_), Some(build)) => Ok(Compilers { build: build.clone(), cc: "cc".into(), cxx: "c++".into() }),
            (Err(why), None) => Err(why.clone()),
        }
    }

    /// The variables that pin a program to `devices` and forbid a fallback to the CPU. With none, they hide every card.
    pub fn pinning(&self, devices: &[Arc<Device>]) -> Vec<(String, String)> {
        if !devices.is_empty() {
            self.with_settings(device::pinning(devices))
        } else if self.runtime == Runtime::Host && *self.backend != *Runtime::Host.name() {
            // A backend of the suite's own may well reach a card in a way that rlit does not know.
            Vec::new()
        } else {
            device::hiding(&[self.runtime])
        }
    }

    /// The variables under which a program sees `devices` in this order: see [`device::reordering`].
    pub fn reordering(&self, devices: &[Arc<Device>], leased: usize, replaces_own: bool) -> Variables {
        self.with_settings(device::reordering(devices, leased, replaces_own))
    }

    fn with_settings(&self, mut variables: Variables) -> Variables {
        variables.retain(|(name, _)| self.settings.iter().all(|(own, _)| own != name));
        [variables, self.settings.clone()].concat()
    }

    /// `%{run}`: `env RLIT_TARGET=label`, the pinning, and the backend's launcher and emulator.
    pub fn run_prefix(&self, devices: &[Arc<Device>]) -> String {
        let marker = (RUN_MARKER.to_owned(), self.label.to_string());
        let settings = [marker].into_iter().chain(self.pinning(devices));
        let mut words = vec!["env".to_owned()];
        words.extend(settings.map(|(name, value)| format!("{name}={}", literal(&value))));
        words.extend(self.before_program());
        words.join(" ")
    }

    /// One line for the run's header: the devices, or why there are none, and a missing toolchain if one was looked for.
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        if let Some(first) = self.devices.first() {
            let labels: Vec<&str> = self.devices.iter().map(|device| &*device.label).collect();
            let memory = self
                .devices
                .iter()
                .filter_map(|device| device.total)
                .min()
                .map(|total| format!(", {total}"))
                .unwrap_or_default();
            parts.push(format!("{} x {}{memory} ({})", labels.len(), first.name, labels.join(", ")));
            parts.extend(self.emulator().map(|emulator| format!("emulator: {}", emulator.words.join(" "))));
        } else if self.runtime == Runtime::Host {
            parts.push("this machine's CPU".into());
        } else {
            parts.extend(self.no_device.iter().map(|why| format!("no device: {why}")));
        }
        if let (Some(why), None) = (self.setup.toolchain_found_missing(), self.setup.own_build()) {
            parts.push(format!("no toolchain: {why}"));
        }
        format!("{}: {}", self.label, parts.join("; "))
    }
}
