//! From tests and targets to instances, each with work to do or a verdict already.
//!
//! Planning has two steps, so that filters and shards can act on names before anything costly is asked:
//! [`Planner::instances`] names the instances, and [`Planner::decide`] evaluates the directives of those that are left.

#[path = "../format/lines/plan.rs"]
mod decide;
#[path = "features.rs"]
mod facts;
mod gate;
#[path = "../format/lines/inputs.rs"]
mod inputs;
#[path = "../format/instance.rs"]
mod instance;
#[path = "expand.rs"]
mod lines;
#[path = "../format/lines/lint.rs"]
mod lint;
mod need;
mod probes;
#[path = "../select/order.rs"]
pub mod select;
mod spelling;
#[path = "../format/lines/survey.rs"]
mod spread;
#[path = "../select/times.rs"]
pub mod times;

pub use facts::Facts;
pub use inputs::files_under;
pub use instance::{Action, Instance, Job, Need};

use crate::backend::Machine;
use crate::discover::Test;
use crate::script::{self, Script};
use crate::shell::BuiltinTools;
use rayon::prelude::*;
use std::collections::HashSet;

/// `--mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Build and run
    #[default]
    Full,
    /// Compile, with no device
    BuildOnly,
    /// Run what a build-only run compiled
    RunOnly,
}

/// Tests named on the command line, by path or by full name.
#[derive(Clone, Debug, Default)]
pub struct Names(pub HashSet<String>);

impl Names {
    fn has(&self, instance: &Instance) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let name = instance.name();
        let plain = format!("{} :: {}", name.suite, name.path);
        let labelled = name.target.iter().flat_map(|label| [format!("{} [{label}]", name.path), name.to_string()]);
        [name.path.to_string(), plain].into_iter().chain(labelled).any(|spelling| self.0.contains(&spelling))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    /// The backends were chosen with `--backend`, so that a missing toolchain is an error.
    pub backends_chosen: bool,
    /// `--backend` or `--device` was given: in a suite with no backends, every test is leased and pinned.
    pub pin_all: bool,
    pub xfail: Names,
    pub xfail_not: Names,
    pub unsupported: Names,
    pub unsupported_not: Names,
    pub exclude_xfail: bool,
    pub no_execute: bool,
    pub forward_slashes: bool,
    pub builtin_tools: BuiltinTools,
}

/// Instances by name only. They cannot run until [`Planner::decide`] has seen them.
#[derive(Default)]
pub struct Spread {
    pub instances: Vec<Instance>,
    /// Tests that have no instance on the selected backends.
    pub excluded: Vec<Instance>,
}

pub struct Planner {
    pub machine: Machine,
    pub options: Options,
    probes: probes::Answers,
    spelling: spelling::Checker,
}

/// With fewer tests than this, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 16;

impl Planner {
    pub fn new(machine: Machine, options: Options) -> Planner {
        Planner { machine, options, probes: Default::default(), spelling: Default::default() }
    }

    /// One instance for each test and target. Reads only the tests of suites that have backends.
    pub fn instances(&self, mut tests: Vec<Test>) -> Spread {
        let targeted: Vec<_> = tests.extract_if(.., |test| !test.config().backends.is_empty()).collect();
        let mut spread = Spread { instances: tests.into_iter().map(Instance::plain).collect(), excluded: Vec::new() };
        let each: Vec<_> = match targeted.len() {
            ..PARALLEL_FROM => targeted.iter().map(|test| self.spread(test)).collect(),
            _ => targeted.par_iter().map(|test| self.spread(test)).collect(),
        };
        for (test, instances) in targeted.into_iter().zip(each) {
            if instances.is_empty() {
                spread.excluded.push(Instance::plain(test));
            }
            spread.instances.extend(instances);
        }
        spread
    }

    /// Gives each instance its action. Fails if a chosen backend has to compile and cannot.
    pub fn decide(&self, instances: &mut [Instance]) -> anyhow::Result<()> {
        match instances.len() {
            ..PARALLEL_FROM => instances.iter_mut().try_for_each(|instance| self.decide_one(instance)),
            _ => instances.par_iter_mut().try_for_each(|instance| self.decide_one(instance)),
        }
    }
}

/// Reads and parses a test's file.
pub fn read_script(test: &Test) -> Result<Script, script::Error> {
    let path = test.source_path();
    let source = std::fs::read(&path)
        .map_err(|error| script::Error { line: None, cause: format!("cannot read {}: {error}", path.display()) })?;
    let (config, dialect) = (test.config(), test.suite().dialect);
    let mut script = Script::parse(&source, dialect, config.gpu_mem_unit)?;
    for (list, texts) in [(&mut script.requires, &config.requires), (&mut script.unsupported, &config.unsupported_if)] {
        for text in texts {
            let expr = script::Expr::parse(text, config.gpu_mem_unit);
            let expr = expr.map_err(|cause| script::Error { line: None, cause: format!("in the config: {cause}") })?;
            list.push(script::Condition { text: text.clone(), line: None, expr });
        }
    }
    Ok(script)
}
