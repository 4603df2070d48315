//! `[probes]`: features that hold when a command succeeds. Each runs once, and only if a test asks.

use super::expand::{Values, expander};
use super::features::Features;
use crate::backend;
use crate::config::Probe;
use parking_lot::Mutex;
use rlit_base::diag;
use rlit_device as device;
use rlit_os::{Stop, Tree};
use rlit_script::{Paths, Script, TargetValues};
use rlit_shell as shell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Seconds, where the config sets no timeout.
const TIME_LIMIT: u64 = 120;

/// A config file and expanded commands, so that a probe that uses no target substitution runs once for all targets.
type Question = (std::path::PathBuf, Vec<String>);

#[derive(Default)]
pub struct Answers(Mutex<HashMap<Question, Arc<OnceLock<bool>>>>);

/// Stands for `%t` until the probe has its own folder.
const SCRATCH: &str = "\u{FDD2}";

impl Features<'_> {
    pub fn probe(&self, name: &str, probe: &Probe) -> bool {
        let fault = |cause: &str| diag::warn(format!("{}: the probe '{name}' {cause}", probe.file.display()));
        let key = self.probe_commands(probe, SCRATCH.into()).unwrap_or_else(|cause| vec![cause]);
        let mut answers = self.planner.probes.0.lock();
        let answer = answers.entry((probe.file.clone(), key)).or_default().clone();
        drop(answers);
        *answer.get_or_init(|| self.run_probe(probe).inspect_err(|cause| fault(cause)).unwrap_or(false))
    }

    fn probe_commands(&self, probe: &Probe, scratch: std::path::PathBuf) -> Result<Vec<String>, String> {
        let host = backend::Spec::builtin(device::Runtime::Host);
        let hosts =
            self.target.is_none().then(|| self.planner.machine.targets(&[&host], &self.folder.config.env).concat());
        let target = self.target.or_else(|| hosts.as_ref()?.first().map(|target| &**target));
        let values = target.map(|target| Values::new(target, ""));
        let paths = Paths { source: probe.file.clone(), scratch, forward_slashes: false };
        // A probe cannot ask another: that could go round for ever.
        let decide = |expr: rlit_script::Expr| expr.evaluate(&|atom| Some(self.holds_without_probes(atom)));
        let values = values.as_ref().map(|values| values as &dyn TargetValues);
        let lines = expander(self.folder, &paths, values, &decide)
            .expand(std::slice::from_ref(&probe.command), &Script::default());
        let run =
            target.map(|target| target.run_prefix(&target.devices[..target.devices.len().min(1)])).unwrap_or_default();
        Ok(lines.map_err(|error| format!("is faulty: {}", error.cause))?.iter().map(|line| line.text(&run)).collect())
    }

    fn holds_without_probes(&self, atom: &rlit_script::Atom) -> bool {
        let on_target = self.target.is_some_and(|target| target.features.iter().any(|feature| atom.matches(feature)));
        let measured = self.hardware.and_then(|hardware| hardware.answer(atom));
        measured.unwrap_or(on_target || atom.is_among(&self.folder.config.features))
    }

    fn run_probe(&self, probe: &Probe) -> Result<bool, String> {
        let config = &self.folder.config;
        let folder = tempfile::tempdir().map_err(|error| format!("has no temporary folder: {error}"))?;
        let scratch = folder.path().join("probe");
        let limit = config.timeout.filter(|&seconds| seconds > 0).unwrap_or(TIME_LIMIT);
        let tree = Tree::default();
        tree.set_deadline(Instant::now().checked_add(Duration::from_secs(limit)));
        let dialect = self.folder.suite.dialect;
        let mut shell = shell::Shell::new(shell::Options {
            cwd: folder.path().to_owned(),
            env: config.env.clone(),
            pipefail: config.pipefail,
            dialect,
            builtin_tools: self.planner.options.builtin_tools,
            output_limit: 1024,
            scratch: scratch.clone(),
            timeout: Some(limit),
            skip_patterns: None,
            update_test: None,
            tree: tree.clone(),
        });
        self.planner.machine.hiding().iter().for_each(|(name, value)| shell.set_variable(name, value));
        let mut succeeds = true;
        for text in self.probe_commands(probe, scratch)? {
            let command = shell::Command { origin: "the probe".to_owned(), text };
            shell::check_syntax(&command, dialect).map_err(|_| format!("is not a command: {}", command.text))?;
            succeeds = succeeds && shell.run(&command) == shell::Ending::Success;
        }
        let stopped = tree.stopped();
        tree.end();
        match stopped {
            Some(Stop::TimedOut) => Err(format!("did not finish in {limit} seconds, and counts as false")),
            _ => Ok(succeeds),
        }
    }
}
