//! Test files with `RUN:` lines, run by rlit's own shell or by bash.

mod execute;
mod folders;
mod lint;
mod named_paths;
mod plan;
mod products;
mod recipe;
mod split;
mod survey;
mod work;

pub use folders::Folders;
pub use work::{Commands, Split};

use super::{Format, Instance, Test, planning};
use crate::config;
use crate::plan::Planner;
use rlit_script::{Paths, Script};

pub struct RunLines;

impl Format for RunLines {
    fn has_directives(&self) -> bool {
        true
    }

    fn instances(&self, plain: Instance, planner: &Planner) -> Vec<Instance> {
        survey::instances(plain, planner)
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        plan::plan(instance, planner)
    }

    fn gpus_wanted(&self, instance: &Instance, planner: &Planner) -> u32 {
        let script = instance.script().unwrap_or_default();
        let survey = survey::survey(instance, &script, planner);
        planning::gpus_asked(instance, &script, &survey.branches, survey.runs, planner)
    }

    fn lint(&self, instance: &Instance, script: &Script, planner: &Planner) -> Vec<(u32, String)> {
        lint::findings(instance, script, planner)
    }
}

/// The config's commands that run before the test's own.
fn preamble(test: &Test) -> &[String] {
    match &test.config().format {
        config::Format::Shell { preamble, .. } => preamble,
        _ => &[],
    }
}

fn uses_external_shell(test: &Test) -> bool {
    matches!(test.config().format, config::Format::Shell { external: true, .. })
}

/// What `%s`, `%t` and their relatives stand for.
fn paths(instance: &Instance, planner: &Planner) -> Paths {
    let forward_slashes = uses_external_shell(&instance.test) || planner.options.forward_slashes;
    Paths { source: instance.test.source_path(), scratch: instance.scratch(), forward_slashes }
}
