//! What each word of an expression means for one test on one target.

use super::{Mode, Planner};
use crate::backend::Target;
use crate::config::Config;
use crate::device::{Kind, Runtime};
use crate::discover::Test;
use crate::script::{Atom, Expr, Quantity};

pub const NO_DEVICE: &str = "no-device";
pub const EXCLUSIVE: &str = "gpu-exclusive";

/// The facts that come from a live device. Planning varies them to learn what a test depends on.
#[derive(Clone, Copy)]
pub(super) struct Hardware {
    /// By `Quantity`.
    pub measures: [Option<u64>; 3],
    pub no_device: bool,
    pub exclusive: bool,
}

impl Hardware {
    pub fn of(target: Option<&Target>) -> Hardware {
        let devices = target.map_or(&[][..], |target| &target.devices);
        let gpus = || devices.iter().filter(|device| device.kind == Kind::Gpu);
        let memory = gpus().map(|gpu| gpu.total.map(|total| total.0)).min().flatten();
        let warp_size = devices.first().and_then(|device| device.warp_size).map(u64::from);
        Hardware {
            measures: [memory, Some(gpus().count() as u64), warp_size],
            no_device: devices.is_empty(),
            exclusive: !devices.is_empty(),
        }
    }

    pub fn with(mut self, quantity: Quantity, measure: Option<u64>) -> Hardware {
        self.measures[quantity as usize] = measure;
        self
    }

    /// `None` if the atom is about something else.
    pub fn answer(&self, atom: &Atom) -> Option<bool> {
        match (atom.comparison(), atom.name()) {
            (Some(comparison), _) => Some(comparison.holds(self.measures[comparison.quantity as usize])),
            (_, Some(NO_DEVICE)) => Some(self.no_device),
            (_, Some(EXCLUSIVE)) => Some(self.exclusive),
            _ => None,
        }
    }
}

/// Whether every suite has this atom answered by a device.
pub(super) fn asks_hardware(atom: &Atom, config: &Config) -> bool {
    Hardware::of(None).answer(atom).is_some() && !config.features.contains(&atom.text)
}

/// The target features that are whole words, in a suite with backends.
pub(super) fn target_words(config: &Config) -> impl Iterator<Item = &str> {
    let built_in = Runtime::ALL.map(Runtime::name).into_iter().chain(["gpu", "cpu", NO_DEVICE]);
    config.backends.iter().map(|spec| spec.name.as_str()).chain(built_in.map(|word| -> &str { word }))
}

/// Whether the atom may differ between the targets of a suite with backends.
pub(super) fn asks_target(atom: &Atom, config: &Config) -> bool {
    let in_family = |family| {
        if atom.name().is_some() { atom.text.starts_with(family) } else { atom.text.contains(family) }
    };
    let is_feature = in_family("arch-") || in_family("vendor-") || target_words(config).any(|word| atom.matches(word));
    asks_hardware(atom, config) || (is_feature && !config.features.contains(&atom.text))
}

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub(super) planner: &'a Planner,
    pub(super) test: &'a Test,
    pub(super) target: Option<&'a Target>,
    /// `None` where the device is on another machine.
    pub(super) hardware: Option<Hardware>,
    /// Leave out the config's `limit_to_features`.
    pub(super) without_limits: bool,
}

impl<'a> Facts<'a> {
    pub fn new(planner: &'a Planner, test: &'a Test, target: Option<&'a Target>) -> Facts<'a> {
        let elsewhere =
            planner.options.mode == Mode::BuildOnly && target.is_some_and(|target| target.runtime != Runtime::Host);
        let hardware = (!elsewhere).then(|| Hardware::of(target));
        Facts { planner, test, target, hardware, without_limits: false }
    }

    pub(super) fn supposing(self, hardware: Option<Hardware>) -> Facts<'a> {
        Facts { hardware, ..self }
    }

    /// `None` if it cannot be known here.
    pub fn value(&self, expr: &Expr) -> Option<bool> {
        expr.evaluate(&|atom| self.holds(atom))
    }

    fn holds(&self, atom: &Atom) -> Option<bool> {
        let config = self.test.config();
        if asks_hardware(atom, config) {
            return self.hardware?.answer(atom);
        }
        // A Python format can add features of its own, which only it knows.
        if matches!(self.test.kind, crate::discover::Kind::Python(_)) {
            return atom.is_among(&config.features).then_some(true);
        }
        let declared = match self.without_limits {
            true => atom.is_among(&(&config.features - &config.limit_to_features)),
            false => atom.is_among(&config.features),
        };
        if declared || config.target_triple.as_ref().is_some_and(|triple| triple.contains(&atom.text)) {
            return Some(true);
        }
        if let Some(target) = self.target.filter(|_| !config.backends.is_empty()) {
            let mut features =
                target.features.iter().filter(|feature| self.hardware.is_some() || *feature != NO_DEVICE);
            if features.any(|feature| atom.matches(feature)) {
                return Some(true);
            }
            if self.hardware.is_none() && (atom.matches("gpu") || atom.matches("cpu") || atom.text.contains("vendor-"))
            {
                return None;
            }
        }
        let mut probes = config.probes.iter().filter(|(name, _)| atom.matches(name));
        Some(probes.any(|(name, probe)| self.probe(name, probe)))
    }
}
