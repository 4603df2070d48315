//! An instance's lines after substitution, and which of them each mode runs.

use super::facts::Facts;
use super::{Instance, Job, Mode, Planner};
use crate::backend::Target;
use crate::config::Format;
use crate::discover::Test;
use crate::script::{self, Expander, Expr, Line, Paths, Script, TargetValues};
use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;

/// A target's substitutions for one source file.
pub(super) struct Values<'a> {
    target: &'a Target,
    file_name: &'a str,
    compilers: OnceCell<Result<crate::backend::Compilers, String>>,
}

impl<'a> Values<'a> {
    pub fn new(target: &'a Target, file_name: &'a str) -> Values<'a> {
        Values { target, file_name, compilers: OnceCell::new() }
    }

    /// Why there is no toolchain, if a line has asked for it.
    pub fn missing_toolchain(self) -> Option<String> {
        self.compilers.into_inner()?.err()
    }
}

impl TargetValues for Values<'_> {
    fn value(&self, name: &str) -> String {
        match name {
            "arch" => self.target.arch.clone(),
            "backend" => self.target.backend.to_string(),
            "run" => String::new(),
            _ => match (self.compilers.get_or_init(|| self.target.compilers(self.file_name)), name) {
                (Ok(compilers), "build") => compilers.build.clone(),
                (Ok(compilers), "cc") => compilers.cc.clone(),
                (Ok(compilers), _) => compilers.cxx.clone(),
                (Err(_), _) => format!("no-{}-toolchain", self.target.backend),
            },
        }
    }
}

/// A script expanded for one target.
pub(super) struct Expansion {
    pub lines: Result<Vec<Line>, script::Error>,
    /// The conditions of its `%if`s.
    pub branches: Vec<Expr>,
    pub missing_toolchain: Option<String>,
}

pub(super) fn preamble(test: &Test) -> &[String] {
    match &test.config().format {
        Format::Shell { preamble, .. } => preamble,
        _ => &[],
    }
}

pub(super) fn expander<'a>(
    test: &'a Test,
    paths: &'a Paths,
    target: Option<&'a dyn TargetValues>,
    decide: &'a dyn Fn(Expr) -> Option<bool>,
) -> Expander<'a> {
    let config = test.config();
    Expander {
        table: &config.substitutions,
        paths,
        dialect: test.suite().dialect,
        recursion_limit: config.recursion_limit,
        gpu_mem_unit: config.gpu_mem_unit,
        target,
        decide,
    }
}

impl Planner {
    pub(super) fn paths(&self, test: &Test, scratch: PathBuf) -> Paths {
        let external = matches!(test.config().format, Format::Shell { external: true, .. });
        Paths { source: test.source_path(), scratch, forward_slashes: external || self.options.forward_slashes }
    }

    pub(super) fn expand(&self, instance: &Instance, script: &Script, facts: Facts<'_>, scratch: PathBuf) -> Expansion {
        let branches = RefCell::new(Vec::new());
        let decide = |expr| {
            let value = facts.value(&expr);
            branches.borrow_mut().push(expr);
            value
        };
        let values = facts.target.filter(|_| instance.named).map(|target| Values::new(target, instance.file_name()));
        let paths = self.paths(&instance.test, scratch);
        let target = values.as_ref().map(|values| values as &dyn TargetValues);
        let lines = expander(&instance.test, &paths, target, &decide).expand(preamble(&instance.test), script);
        Expansion {
            lines,
            branches: branches.into_inner(),
            missing_toolchain: values.and_then(Values::missing_toolchain),
        }
    }

    /// All the lines of an instance whose `%t` starts with `scratch`. The error is its log.
    pub fn lines(&self, instance: &Instance, scratch: PathBuf) -> Result<Vec<Line>, String> {
        let facts = Facts::new(self, &instance.test, instance.target.as_deref());
        let expanded = instance.read().and_then(|script| self.expand(instance, &script, facts, scratch).lines);
        expanded.map_err(|error| error.describe(&instance.test.source_path()))
    }

    /// Whether a job runs each of these lines.
    ///
    /// Building is every line before the first `%{run}`, and each later one that only compiles.
    /// A line that only sets up the shell belongs to both halves.
    pub fn is_run(&self, job: &Job, lines: &[Line]) -> Vec<bool> {
        let first_run = lines.iter().position(Line::runs).unwrap_or(lines.len());
        let last_build = lines.iter().rposition(|line| line.compiles() && !line.runs()).unwrap_or(0);
        let is_run = |(position, line): (usize, &Line)| {
            let builds = position < first_run || (line.compiles() && !line.runs());
            match (&job.build_only, self.options.mode) {
                (Some(_), Mode::BuildOnly) => builds || (position < last_build && line.only_sets_up()),
                (Some(_), _) => position < first_run,
                (None, _) => !job.prebuilt || !builds || line.only_sets_up(),
            }
        };
        lines.iter().enumerate().map(is_run).collect()
    }
}

impl Instance {
    /// The script that was kept, or else the file's.
    pub fn read(&self) -> Result<std::sync::Arc<Script>, script::Error> {
        self.script.clone().map_or_else(|| super::read_script(&self.test).map(Into::into), Ok)
    }
}
