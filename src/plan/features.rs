//! What each word of an expression means for one test on one target.

use super::{Mode, Planner};
use crate::backend::{EMULATED, Target};
use crate::config::{Config, Folder};
use rlit_base::units::Bytes;
use rlit_device::{Kind, Runtime};
use rlit_script::{Atom, Condition, Expr, Quantity};
use std::sync::LazyLock;

pub const NO_DEVICE: &str = "no-device";
pub const EXCLUSIVE: &str = "gpu-exclusive";

/// What this process may use of its machine.
pub struct Host {
    pub memory: Bytes,
    /// What was free when a test first asked.
    pub available_memory: Bytes,
    pub cores: u32,
}

impl Host {
    pub fn get() -> &'static Host {
        static HOST: LazyLock<Host> = LazyLock::new(|| {
            let (memory, available_memory) =
                rlit_os::host_memory().map(|it| (it.total, it.available)).unwrap_or_default();
            Host { memory, available_memory, cores: rlit_os::usable_cores() as u32 }
        });
        &HOST
    }
}

/// The features that are measured on the machine. Planning varies them to learn what a test depends on.
#[derive(Clone, Copy)]
pub struct Hardware {
    /// By `Quantity`. For the host's, `None` stands for this machine's real figure, which is read only if a test asks.
    pub(super) measures: [Option<u64>; 5],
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
            measures: [memory, Some(gpus().count() as u64), warp_size, None, None],
            no_device: devices.is_empty(),
            exclusive: !devices.is_empty(),
        }
    }

    /// `None` where there is nothing to measure, such as the memory of a missing card.
    pub fn measure(&self, quantity: Quantity) -> Option<u64> {
        self.measures[quantity as usize].or_else(|| match quantity {
            Quantity::HostMemory => Some(Host::get().memory.0),
            Quantity::CpuCount => Some(Host::get().cores.into()),
            _ => None,
        })
    }

    pub fn with(mut self, quantity: Quantity, measure: Option<u64>) -> Hardware {
        self.measures[quantity as usize] = measure;
        self
    }

    /// `None` if the atom is about something else.
    pub fn answer(&self, atom: &Atom) -> Option<bool> {
        match (atom.comparison(), atom.name()) {
            (Some(comparison), _) => Some(comparison.holds(self.measure(comparison.quantity))),
            (_, Some(NO_DEVICE)) => Some(self.no_device),
            (_, Some(EXCLUSIVE)) => Some(self.exclusive),
            _ => None,
        }
    }
}

/// Whether the atom is answered by measuring a device or the host, in every suite.
pub fn asks_hardware(atom: &Atom, config: &Config) -> bool {
    let is_measured = atom.comparison().is_some() || matches!(atom.name(), Some(NO_DEVICE | EXCLUSIVE));
    is_measured && !config.features.contains(&atom.text)
}

/// Whether a device must be found to answer the atom.
pub fn asks_device(atom: &Atom, config: &Config) -> bool {
    asks_hardware(atom, config) && !atom.comparison().is_some_and(|it| it.quantity.is_of_host())
}

/// The target features that are whole words, in a suite with backends.
pub fn target_words(config: &Config) -> impl Iterator<Item = &str> {
    let built_in = Runtime::ALL.map(Runtime::name).into_iter().chain(["gpu", "cpu", EMULATED, NO_DEVICE]);
    config.backends.iter().map(|spec| spec.name.as_str()).chain(built_in.map(|word| -> &str { word }))
}

/// Whether the atom may differ between targets.
pub fn asks_target(atom: &Atom, config: &Config) -> bool {
    let in_family = |family| {
        if atom.name().is_some() { atom.text.starts_with(family) } else { atom.text.contains(family) }
    };
    let is_feature = in_family("arch-") || in_family("vendor-") || target_words(config).any(|word| atom.matches(word));
    asks_device(atom, config) || (is_feature && !config.features.contains(&atom.text))
}

/// Evaluates feature expressions for the tests of one folder on one target.
#[derive(Clone, Copy)]
pub struct Features<'a> {
    pub planner: &'a Planner,
    pub folder: &'a Folder,
    pub target: Option<&'a Target>,
    /// `None` where the device is on another machine.
    pub hardware: Option<Hardware>,
    /// Leave out the config's `limit_to_features`.
    pub without_limits: bool,
    /// The test's format may define features of its own, so a name that the config lacks is unknown, not false.
    pub open_ended: bool,
    /// The expression is from a setting that only rlit reads, so it sees the target even in a suite with no backends.
    is_of_setting: bool,
}

impl<'a> Features<'a> {
    pub fn new(planner: &'a Planner, folder: &'a Folder, target: Option<&'a Target>) -> Features<'a> {
        let elsewhere =
            planner.options.mode == Mode::BuildOnly && target.is_some_and(|target| target.runtime != Runtime::Host);
        let hardware = (!elsewhere).then(|| Hardware::of(target));
        Features { planner, folder, target, hardware, without_limits: false, open_ended: false, is_of_setting: false }
    }

    pub fn supposing(self, hardware: Option<Hardware>) -> Features<'a> {
        Features { hardware, ..self }
    }

    /// `None` if it cannot be known here.
    pub fn value(&self, expr: &Expr) -> Option<bool> {
        expr.evaluate(&|atom| self.holds(atom))
    }

    /// The value of a directive's or a rule's condition. `None` if it cannot be known here.
    pub fn meets(&self, condition: &Condition) -> Option<bool> {
        Features { is_of_setting: condition.line.is_none(), ..*self }.value(&condition.expr)
    }

    /// The same features, except that a name which the config lacks is unknown.
    pub fn with_open_end(self) -> Features<'a> {
        Features { open_ended: true, ..self }
    }

    /// Whether the atom names a feature of the device that a suite with no backends runs on.
    pub fn is_of_implied_device(&self, atom: &Atom) -> bool {
        let has_device = |target: &&Target| !target.devices.is_empty() && self.folder.config.backends.is_empty();
        self.target.filter(has_device).is_some_and(|target| target.features.iter().any(|it| atom.matches(it)))
    }

    fn holds(&self, atom: &Atom) -> Option<bool> {
        let config = &*self.folder.config;
        if asks_hardware(atom, config) {
            return self.hardware?.answer(atom);
        }
        if self.is_of_setting && self.target.is_some() && config.backends.is_empty() && asks_target(atom, config) {
            // Nothing is known of a card that is on another machine.
            self.hardware?;
            if self.is_of_implied_device(atom) {
                return Some(true);
            }
        }
        if self.open_ended {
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
