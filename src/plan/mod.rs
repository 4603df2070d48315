//! What every test format needs to decide whether a test runs on a target, and what it asks for there.
//!
//! `features` evaluates expressions, `gate` turns them into a reason not to run, `need` into a reservation, and
//! `rules` adds what the config says. Each format in `format/` puts these together into a finished job.

mod choice;
pub mod expand;
pub mod features;
pub mod gate;
pub mod need;
mod probes;
mod rules;
mod sight;
pub mod spelling;
mod vocabulary;

pub use features::{Features, Hardware, Host};
pub use gate::{Gate, Refusal};
pub use need::{Cores, Dependency, DeviceNeed, Lock, Minimum, Need};
pub use rules::{AppliedRules, Conditions};
pub use sight::{Sight, TestVariables};
pub use vocabulary::Vocabulary;

use crate::backend::Machine;
use crate::config::{Given, Rules};
use rlit_shell::BuiltinTools;
use rlit_verdict::TestName;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// `--mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Build and run.
    #[default]
    Full,
    /// Compile, with no device.
    BuildOnly,
    /// Run what a build-only run compiled.
    RunOnly,
}

/// Tests named on the command line, each with whether some test has had that name.
#[derive(Debug, Default)]
pub struct Names(HashMap<String, AtomicBool>);

impl FromIterator<String> for Names {
    fn from_iter<T: IntoIterator<Item = String>>(names: T) -> Names {
        Names(names.into_iter().map(|name| (name, AtomicBool::new(false))).collect())
    }
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the test is named by its path, its full name or `case`, its own name in its framework.
    pub fn has(&self, name: &TestName, case: Option<&str>) -> bool {
        let plain = [name.path.to_string(), format!("{} :: {}", name.suite, name.path)];
        let labelled = name.target.iter().flat_map(|label| [format!("{} [{label}]", name.path), name.to_string()]);
        let spellings = plain.into_iter().chain(labelled).chain(case.map(str::to_owned));
        let found = spellings.filter_map(|spelling| self.0.get(&spelling));
        found.map(|seen| seen.store(true, Ordering::Relaxed)).count() > 0
    }

    /// The names that [`Names::has`] has not met, sorted.
    pub fn unseen(&self) -> Vec<&str> {
        let unseen = self.0.iter().filter(|(_, seen)| !seen.load(Ordering::Relaxed));
        let mut names: Vec<_> = unseen.map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names
    }
}

#[derive(Default)]
pub struct Options {
    pub mode: Mode,
    /// The backends were chosen with `--backend`, so that a missing toolchain is an error.
    pub backends_chosen: bool,
    /// `--backend`, `--device` or `--each-device` was given: in a suite with no backends, every test is leased and pinned.
    pub pin_all: bool,
    /// `--each-device`: in a suite with no backends, every test gets an instance on each card.
    pub each_device: bool,
    /// `--arch`: in a suite with no backends, every test gets an instance on each of those archs.
    pub each_arch: bool,
    pub xfail: Names,
    pub xfail_not: Names,
    pub unsupported: Names,
    pub unsupported_not: Names,
    pub exclude_xfail: bool,
    pub no_execute: bool,
    pub forward_slashes: bool,
    pub builtin_tools: BuiltinTools,
    pub given: Arc<Given>,
    /// Those of the `--rules` files, which follow each suite's own.
    pub rules: Arc<Rules>,
}

/// The machine and the options of one run, with the answers that are worth keeping between tests.
pub struct Planner {
    pub machine: Arc<Machine>,
    pub options: Options,
    pub spelling: spelling::Checker,
    probes: probes::Answers,
}

impl Planner {
    pub fn new(machine: Machine, options: Options) -> Planner {
        Planner { machine: Arc::new(machine), options, probes: Default::default(), spelling: Default::default() }
    }
}
