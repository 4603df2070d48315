//! The command line as plain options, for whichever task it asks for.

use crate::backend;
use crate::ci::guards::Guards;
use crate::ci::shard::Method;
use crate::config;
use crate::format::Instance;
use crate::plan::{self, Mode, Planner};
use crate::report::{self, Shard};
use crate::run;
use anyhow::Result;
use fancy_regex::Regex;
use rlit_shell::BuiltinTools;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Invocation {
    pub paths: Vec<PathBuf>,
    pub config: config::Options,
    pub filters: Filters,
    pub planning: Planning,
    /// `-j N`, or else `LIT_MAX_WORKERS`. A CTest tree has a level of its own.
    pub workers: Option<NonZeroUsize>,
    pub report: report::Options,
    /// Where to tell a watching rlit which files the tests read.
    pub write_inputs: Option<PathBuf>,
    pub ci: Ci,
    /// The long names of the given flags that only some formats obey.
    pub particular_flags: Vec<&'static str>,
}

/// Which of the discovered tests are wanted.
pub struct Filters {
    pub name: Option<Regex>,
    pub name_out: Option<Regex>,
    /// A test needs a label for each.
    pub labels: Vec<Regex>,
    pub labels_out: Vec<Regex>,
    /// `--filter-failed`.
    pub only_failed: bool,
    /// As `only_failed`, but it is no error if that leaves no test.
    pub rerun_failed: bool,
    /// A JSON list of test files, from `--watch`.
    pub changed_tests: Option<PathBuf>,
    pub allow_empty: bool,
    pub seed: Option<u64>,
    pub max_tests: Option<NonZeroUsize>,
}

impl Filters {
    /// Whether `--filter` and `--filter-out` keep a test whose name has these spellings.
    pub(super) fn take_name<'a, I: Iterator<Item = &'a str>>(&self, spellings: impl Fn() -> I) -> bool {
        let matches = |regex: &Regex| spellings().any(|name| regex.is_match(name).unwrap_or(false));
        self.name.as_ref().is_none_or(matches) && !self.name_out.as_ref().is_some_and(matches)
    }

    /// Whether `--label` and `--label-out` keep a test with these labels.
    pub(super) fn take_labels<'a, I: Iterator<Item = &'a Arc<str>>>(&self, labels: impl Fn() -> I) -> bool {
        let has = |regex: &Regex| labels().any(|label| regex.is_match(&**label).unwrap_or(false));
        self.labels.iter().all(has) && !self.labels_out.iter().any(has)
    }
}

/// What planning needs beyond what configs are told.
pub struct Planning {
    pub mode: Mode,
    pub targets: backend::Selection,
    /// The names of `--unsupported`.
    pub unsupported: Vec<String>,
    pub rules: Vec<PathBuf>,
    pub builtin_tools: BuiltinTools,
}

/// This run as one job among many.
pub struct Ci {
    pub sharding: Option<Sharding>,
    /// The job's name in a matrix, and the names of all the jobs.
    pub job: Option<(String, Vec<String>)>,
    /// Tells the job's matrix from another that has jobs of the same names.
    pub matrix: Option<String>,
    /// The key of `runners` whose tests are this job's.
    pub route: Option<String>,
    pub timings: Option<PathBuf>,
    pub archives: Vec<PathBuf>,
    pub guards: Guards,
    pub compare: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub struct Sharding {
    pub shard: Shard,
    pub method: Method,
}

impl Invocation {
    /// How many tests may run at once.
    pub(super) fn workers_for(&self, selected: &[Instance], options: &run::Options) -> usize {
        let level = |instance: &Instance| {
            let format = &instance.test.format;
            format.links().map(|links| links.at_once).or_else(|| Some(format.seat()?.crew.size()))
        };
        let levels = || selected.iter().filter(|it| !it.test.format.is_only_a_verdict()).map(level);
        let of_auto = options.overlaps.then(|| self.workers.map_or_else(crate::tasks::overlap::workers, usize::from));
        let of_trees = levels().flatten().chain(of_auto).max().unwrap_or(1).min(selected.len().max(1));
        if levels().all(|level| level.is_some()) {
            return of_trees;
        }
        // Counting the cores takes a noticeable part of the time that one small test does.
        let has_company = selected.len() > 1 || options.stress.is_some();
        let cores = || has_company.then(std::thread::available_parallelism)?.ok();
        self.workers.or_else(cores).map_or(1, usize::from).max(of_trees)
    }

    /// A planner for this machine's devices, or under [`Mode::BuildOnly`] for the declared archs.
    pub(super) fn planner(&self, mode: Mode) -> Result<Planner> {
        self.planner_for(self.planning.targets.clone(), mode)
    }

    pub(super) fn planner_for(&self, targets: backend::Selection, mode: Mode) -> Result<Planner> {
        let (planning, config) = (&self.planning, &self.config);
        let names = |list: &[String]| list.iter().cloned().collect();
        let rules = planning.rules.iter().map(|file| config::read_rules(file, config)).collect::<Result<Vec<_>>>()?;
        let options = plan::Options {
            mode,
            backends_chosen: targets.backends.is_some(),
            pin_all: targets.backends.is_some() || targets.devices.is_some() || targets.each_device,
            each_device: targets.each_device,
            each_arch: !targets.archs.is_empty(),
            xfail: names(&config.xfail),
            xfail_not: names(&config.xfail_not),
            unsupported: names(&planning.unsupported),
            unsupported_not: names(&config.unsupported_not),
            exclude_xfail: config.exclude_xfail,
            no_execute: config.no_execute,
            forward_slashes: config.params.get("use_normalized_slashes").is_some_and(|value| !value.is_empty()),
            builtin_tools: planning.builtin_tools,
            given: config.given.clone(),
            rules: config::Rules::default().with(rules.into_iter().flatten()),
        };
        let machine = backend::Machine::new(backend::Selection { build_only: mode == Mode::BuildOnly, ..targets });
        Ok(Planner::new(machine, options))
    }

    /// Whether a flag that lit lacks leaves some tests out.
    pub fn selects_beyond_lit(&self) -> bool {
        let (filters, targets) = (&self.filters, &self.planning.targets);
        let by_target = targets.backends.is_some() || targets.devices.is_some() || !targets.archs.is_empty();
        let by_job = self.ci.route.is_some() || self.ci.sharding.is_some_and(|it| it.method == Method::Balanced);
        by_target || by_job || filters.rerun_failed || !filters.labels.is_empty() || !filters.labels_out.is_empty()
    }

    /// What a results file says of this job even if it runs nothing.
    pub(super) fn identity(&self) -> report::RunInfo {
        report::RunInfo {
            shard: self.ci.sharding.map(|sharding| sharding.shard),
            sharded: self.ci.sharding.is_some(),
            job: self.ci.job.clone(),
            matrix: self.ci.matrix.clone(),
            host: Some(gethostname::gethostname().to_string_lossy().into_owned()),
            build_only: self.planning.mode == Mode::BuildOnly,
            ..report::RunInfo::default()
        }
    }

    /// The file of `-o`.
    pub(super) fn results_file(&self) -> Option<&PathBuf> {
        self.report.files.iter().find(|(format, _)| *format == report::Format::Json).map(|(_, path)| path)
    }
}
