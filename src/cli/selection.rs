//! From paths to the instances that the command line selects, in order.

use super::Invocation;
use crate::config::Order;
use crate::discover::{self, Discovery};
use crate::format::{self, Instance, Test};
use crate::plan::Planner;
use crate::select::times::Times;
use crate::select::{order as select, unused};
use crate::{backend, diag, report};
use anyhow::{Context, Result, anyhow, ensure};
use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

pub struct Selection {
    pub selected: Vec<Instance>,
    pub excluded: Vec<Instance>,
    pub info: report::RunInfo,
    /// A Python config's exit hooks run when this is dropped.
    _discovery: Discovery,
}

impl Invocation {
    /// Finding no test is an error.
    pub fn discover(&self) -> Result<Discovery> {
        let discovery = discover::discover(&self.flags.paths, &self.config)?;
        ensure!(!discovery.tests.is_empty(), "did not discover any tests for provided path(s)");
        Ok(discovery)
    }

    /// Sorts and filters, but does not shard.
    pub fn filter(&self, planner: &Planner) -> Result<Selection> {
        let flags = &self.flags.selection;
        let regex = |name, pattern: &Option<String>| {
            let compile = |pattern| crate::script::compile_regex(&format!("(?i){pattern}"));
            pattern.as_ref().map(compile).transpose().map_err(|cause| anyhow!("{name}: {cause}"))
        };
        let (wanted, unwanted) = (regex("--filter", &flags.filter)?, regex("--filter-out", &flags.filter_out)?);
        let mut discovery = self.discover()?;
        planner.machine.check_selection(&specs(&discovery.tests))?;
        let format::Spread { instances: mut selected, mut excluded } =
            format::spread(std::mem::take(&mut discovery.tests), planner);
        discovery.targets.narrow(&mut selected);
        let order = self.flags.order();
        if flags.seed.is_some() && order != Order::Random {
            diag::warn("--seed has no effect on this --order");
        }
        let seed = (order == Order::Random).then(|| flags.seed.unwrap_or_else(|| fastrand::u32(..).into()));
        let mut info = report::RunInfo { seed, ..Default::default() };
        if discovery.is_whole {
            let all = || selected.iter().chain(&excluded);
            info.unmatched_rules = unused::rules(all(), &planner.options.rules);
            unused::warn_of_names(all, &planner.options);
        }
        let only_failed = flags.filter_failed || flags.rerun_failed;
        let uses_times = only_failed || (order == Order::Smart && selected.len() > 1);
        let times = Times::read(discovery.suites.iter().filter(|_| uses_times).map(|suite| &**suite));
        select::sort(&mut selected, order, seed.unwrap_or_default(), &times);
        if wanted.is_some() || unwanted.is_some() {
            select::retain(&mut selected, &mut excluded, |_, instance| {
                let name = instance.name();
                // A pattern written for lit may end in `$`, just after the file's name.
                let names = [name.to_string(), format!("{} :: {}", name.suite, name.path)];
                let names = || names.iter().map(String::as_str).chain(instance.test.format.case_name());
                let matches = |regex: &fancy_regex::Regex| names().any(|name| regex.is_match(name).unwrap_or(false));
                wanted.as_ref().is_none_or(matches) && !unwanted.as_ref().is_some_and(matches)
            });
        }
        if !flags.label.is_empty() || !flags.label_out.is_empty() {
            let compile = |name, patterns: &[String]| {
                let compiled = patterns.iter().map(|pattern| crate::script::compile_regex(pattern));
                compiled.collect::<Result<Vec<_>, _>>().map_err(|cause| anyhow!("{name}: {cause}"))
            };
            let (wanted, unwanted) = (compile("--label", &flags.label)?, compile("--label-out", &flags.label_out)?);
            select::retain(&mut selected, &mut excluded, |_, instance| {
                let has = |regex: &fancy_regex::Regex| {
                    instance.labels().any(|label| regex.is_match(&**label).unwrap_or(false))
                };
                wanted.iter().all(has) && !unwanted.iter().any(has)
            });
        }
        if only_failed {
            select::retain(&mut selected, &mut excluded, |_, instance| times.of(instance) < 0.0);
        }
        if let Some(file) = &flags.changed_tests {
            let changed: HashSet<PathBuf> = serde_json::from_slice(&std::fs::read(file)?).context("--changed-tests")?;
            select::retain(&mut selected, &mut excluded, |_, instance| changed.contains(&instance.test.source_path()));
        }
        drop(times);
        Ok(Selection { selected, excluded, info, _discovery: discovery })
    }

    /// The instances to run, each with its action; or the exit status, if there are none.
    pub fn select(&self, planner: &Planner) -> Result<ControlFlow<u8, Selection>> {
        let flags = &self.flags.selection;
        let lit_shard = self.flags.lit_shard()?;
        let mut selection = self.filter(planner)?;
        let Selection { selected, excluded, info, .. } = &mut selection;
        if selected.is_empty() {
            return Ok(ControlFlow::Break(self.nothing_selected(excluded.len())));
        }
        if let Some(shard) = lit_shard {
            diag::note(select::every_nth(selected, excluded, shard.index as usize, shard.count as usize));
            if selected.is_empty() {
                diag::print("warning: shard does not contain any tests.  Consider decreasing the number of shards.\n");
                return Ok(ControlFlow::Break(0));
            }
            (info.shard, info.sharded) = (Some(shard), true);
        }
        self.flags.ci.shard(selected, excluded, info)?;
        if let Some(most) = flags.max_tests {
            select::retain(selected, excluded, |position, _| position < most.get());
        }
        select::add_companions(selected, excluded);
        format::plan_all(selected, planner)?;
        Ok(ControlFlow::Continue(selection))
    }

    fn nothing_selected(&self, discovered: usize) -> u8 {
        let flags = &self.flags.selection;
        if flags.rerun_failed || flags.changed_tests.is_some() {
            diag::note(format!(
                "none of the selected tests {}",
                if flags.rerun_failed { "failed when it last ran" } else { "changed" }
            ));
            return 0;
        }
        let (status, advice) = match flags.allow_empty_runs {
            true => (0, "Suppressing error because '--allow-empty-runs' was specified."),
            false => (super::CANNOT_START, "Use '--allow-empty-runs' to suppress this error."),
        };
        diag::print(&format!("error: filter did not match any tests (of {discovered} discovered).  {advice}\n"));
        status
    }
}

/// Each distinct backend that these tests have.
fn specs(tests: &[Test]) -> Vec<&backend::Spec> {
    let folders = tests.chunk_by(|a, b| std::ptr::eq(a.config(), b.config())).map(|tests| &tests[0]);
    let declared = folders.flat_map(|test| test.config().backends.iter().chain(&test.suite().root.backends));
    declared.map(|spec| &**spec).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
