//! From paths to the instances that the command line selects, in order.

use super::options::{Filters, Invocation, Sharding};
use crate::backend;
use crate::ci::matrix::Router;
use crate::ci::shard::Deal;
use crate::ci::timings;
use crate::config::{self, NoTests, Order};
use crate::discover::{self, Discovery};
use crate::format::{self, Action, Instance, Test};
use crate::plan::{Mode, Planner, Refusal};
use crate::report::{Run, RunInfo};
use crate::select::rerun::Rerun;
use crate::select::times::Times;
use crate::select::{idle, order, unused};
use anyhow::{Context, Result, ensure};
use rlit_base::diag;
use rlit_verdict::TestName;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Selection {
    pub selected: Vec<Instance>,
    pub excluded: Vec<Instance>,
    pub info: RunInfo,
    /// What `--rerun-failed` keeps, until the shards are dealt. They must not change with this machine's record.
    to_rerun: Option<HashSet<TestName>>,
    /// A Python config's exit hooks run when this is dropped.
    _discovery: Discovery,
}

impl Selection {
    /// Moves the instances that `keep` refuses to `excluded`.
    pub fn retain(&mut self, mut keep: impl FnMut(&Instance) -> bool) {
        order::retain(&mut self.selected, &mut self.excluded, |_, instance| keep(instance));
    }

    fn keep_reruns(&mut self) {
        if let Some(names) = self.to_rerun.take() {
            self.retain(|instance| names.contains(&instance.name()));
        }
    }
}

/// A `--timings` file that has been read.
#[derive(Clone, Copy, Default)]
pub struct Timings<'a> {
    pub run: Option<&'a Run>,
    /// Whether to copy its times into this machine's history, for the tests that the history lacks.
    pub restore: bool,
}

impl Invocation {
    /// Finding no test is an error.
    pub(super) fn discover(&self) -> Result<Discovery> {
        self.discover_for(None)
    }

    /// With a `planner` that is to run the tests, the process that collects a pytest suite stays as its first worker.
    fn discover_for(&self, planner: Option<&Planner>) -> Result<Discovery> {
        let mut pytest = self.config.pytest.clone();
        let planned_on = planner.filter(|it| it.options.mode != Mode::BuildOnly).map(|it| it.machine.clone());
        pytest.runs_tests &= planned_on.is_some();
        let targets = backend::Selection { build_only: false, ..self.planning.targets.clone() };
        let machine = targets.devices.is_some().then(|| Arc::new(backend::Machine::new(targets)));
        let discovery =
            discover::discover(&self.paths, &config::Options { machine, planned_on, pytest, ..self.config.clone() })?;
        let allows_none = self.config.ctest.no_tests == Some(NoTests::Ignore);
        ensure!(!discovery.tests.is_empty() || allows_none, "did not discover any tests for provided path(s)");
        idle::warn(&self.particular_flags, &discovery.tests);
        Ok(discovery)
    }

    pub(super) fn read_timings(&self) -> Result<Option<Run>> {
        self.ci.timings.as_deref().map(Run::read).transpose()
    }

    /// Sorts and filters, but neither shards nor plans.
    pub(super) fn filter(&self, planner: &Planner, timings: Timings<'_>) -> Result<Selection> {
        let (filters, order) = (&self.filters, self.config.order);
        let mut discovery = self.discover_for(Some(planner))?;
        planner.machine.check_selection(&specs(&discovery.tests))?;
        let format::Spread { instances: mut selected, excluded } =
            format::spread(std::mem::take(&mut discovery.tests), planner);
        discovery.targets.narrow(&mut selected);
        let seed = (order == Order::Random).then(|| filters.seed.unwrap_or_else(|| fastrand::u32(..).into()));
        let mut info = RunInfo { seed, ..self.identity() };
        if discovery.is_whole {
            let all = || selected.iter().chain(&excluded);
            info.unmatched_rules = unused::rules(all(), &planner.options.rules);
            unused::warn_of_names(all, &planner.options);
        }

        if let Some(run) = timings.run.filter(|_| timings.restore) {
            timings::restore_times(run, &selected);
        }
        let uses_times = filters.only_failed || filters.rerun_failed || (order == Order::Smart && selected.len() > 1);
        let suites = discovery.suites.clone();
        let times = Times::read(suites.iter().filter(|_| uses_times).map(|suite| &**suite));
        order::sort(&mut selected, order, seed.unwrap_or_default(), &times);

        let all = || selected.iter().chain(&excluded);
        let reruns =
            filters.rerun_failed && !(discovery.is_whole && timings.run.is_some_and(|run| lacks_a_failure(all(), run)));
        let rerun = reruns.then(|| Rerun::new(&times, all(), discovery.is_whole));
        let mut selection = Selection { selected, excluded, info, to_rerun: None, _discovery: discovery };
        selection.retain(|instance| {
            name_fits(filters, instance)
                && filters.take_labels(|| instance.labels())
                && (!filters.only_failed || times.of(instance) < 0.0)
        });
        if let Some(rerun) = rerun {
            let chosen = selection
                .selected
                .iter()
                .zip(rerun.choose(&selection.selected, self.ci.sharding.is_some()))
                .filter(|it| it.1);
            selection.to_rerun = Some(chosen.map(|(instance, _)| instance.name()).collect());
            if self.ci.sharding.is_none() {
                selection.keep_reruns();
            }
        }
        if let Some(file) = &filters.changed_tests {
            let changed: HashSet<PathBuf> = serde_json::from_slice(&std::fs::read(file)?).context("--changed-tests")?;
            selection.retain(|instance| changed.contains(&instance.test.source_path()));
        }
        if let Some(route) = &self.ci.route {
            let arch = self.planning.targets.archs.first().map_or("", |arch| arch);
            let mut router = Router::default();
            let is_ours = selection.selected.iter().map(|instance| Ok(router.route(instance, arch)? == route));
            let mut is_ours = is_ours.collect::<Result<Vec<_>>>()?.into_iter();
            selection.retain(|_| is_ours.next() == Some(true));
        }
        Ok(selection)
    }

    /// The instances that the filters select on any machine: one for each declared arch. It looks at no device.
    pub(super) fn survey(&self, targets: backend::Selection) -> Result<(Selection, Planner)> {
        let planner = self.planner_for(targets, Mode::BuildOnly)?;
        Ok((self.filter(&planner, Timings::default())?, planner))
    }

    /// Cuts what [`Invocation::filter`] gave down to this job's share.
    pub(super) fn keep_share(&self, selection: &mut Selection, timings: Timings<'_>) -> Result<()> {
        if let Some(sharding) = self.ci.sharding {
            self.keep_shard(selection, sharding, timings.run)?;
            selection.keep_reruns();
        }
        let Selection { selected, excluded, .. } = selection;
        if let Some(most) = self.filters.max_tests {
            order::retain(selected, excluded, |position, _| position < most.get());
        }
        order::add_companions(selected, excluded);
        Ok(())
    }

    /// As [`Invocation::keep_share`], and gives each instance its action.
    pub(super) fn select(&self, selection: &mut Selection, planner: &Planner, timings: Timings<'_>) -> Result<()> {
        self.keep_share(selection, timings)?;
        let selected = &mut selection.selected;
        format::plan_all(selected, planner)?;
        if planner.options.mode == Mode::BuildOnly {
            let has_nothing_to_build = |it: &&mut Instance| it.job().is_some() && !it.test.format.has_directives();
            for instance in selected.iter_mut().filter(has_nothing_to_build) {
                instance.action = Action::from(Refusal::because("has nothing to build: left to --mode run-only"));
            }
        }
        Ok(())
    }

    fn keep_shard(
        &self,
        selection: &mut Selection,
        Sharding { shard, method }: Sharding,
        timings: Option<&Run>,
    ) -> Result<()> {
        // `--device` keeps other tests on other machines, and all must deal the same ones.
        let on_any_device = || self.survey(backend::Selection { devices: None, ..self.planning.targets.clone() });
        let elsewhere = self.planning.targets.devices.is_some().then(on_any_device).transpose()?;
        let elsewhere = elsewhere.iter().flat_map(|(survey, _)| &survey.selected);
        let deal = Deal::new(&Vec::from_iter(selection.selected.iter().chain(elsewhere)), shard.count, method, timings);
        if self.planning.targets.devices.is_some() {
            selection.info.out_of_reach = deal.out_of_reach(shard, &selection.selected);
        }
        let all = selection.selected.len();
        selection.retain(|instance| deal.has(shard, instance));
        selection.info.split = Some(deal.digest());
        diag::note(deal.note(shard, selection.selected.len(), all));
        Ok(())
    }

    /// Says that the filters left no test, and returns whether that is an error.
    pub(super) fn explain_empty(&self, selection: &Selection) -> bool {
        let filters = &self.filters;
        let no_tests = self.config.ctest.no_tests;
        if no_tests == Some(NoTests::Ignore) {
            diag::note("there is no test to run, which --no-tests=ignore allows");
            return false;
        }
        if (filters.rerun_failed && no_tests.is_none()) || filters.changed_tests.is_some() {
            let what = if filters.rerun_failed { "failed when it last ran" } else { "changed" };
            diag::note(format!("none of the selected tests {what}"));
            return false;
        }
        let advice = match filters.allow_empty {
            true => "Suppressing error because '--allow-empty-runs' was specified.",
            false => "Use '--allow-empty-runs' to suppress this error.",
        };
        let discovered = selection.excluded.len();
        diag::print(&format!("error: filter did not match any tests (of {discovered} discovered).  {advice}\n"));
        !filters.allow_empty
    }
}

/// Whether `run` has a failure that none of `instances` could be. `--rerun-failed` then runs them all.
fn lacks_a_failure<'a>(instances: impl Iterator<Item = &'a Instance>, run: &Run) -> bool {
    let names: HashSet<_> = instances.map(Instance::name).collect();
    let mut failures = run.results.iter().filter(|result| result.verdict().is_failure());
    failures.any(|result| !timings::names_of(result).any(|name| names.contains(&name)))
}

fn name_fits(filters: &Filters, instance: &Instance) -> bool {
    if filters.name.is_none() && filters.name_out.is_none() {
        return true;
    }
    let name = instance.name();
    // A pattern written for lit may end in `$`, just after the file's name.
    let mut names = vec![name.to_string(), format!("{} :: {}", name.suite, name.path)];
    // The name of a CTest entry covers the cases that it is split into.
    if let Some(links) = instance.test.format.links().filter(|links| links.path != name.path) {
        names.push(format!("{} :: {}", name.suite, links.path));
        names.push(rlit_verdict::TestName { path: links.path.clone(), ..name }.to_string());
    }
    filters.take_name(|| names.iter().map(String::as_str).chain(instance.test.format.case_name()))
}

/// Each distinct backend that these tests have.
fn specs(tests: &[Test]) -> Vec<&backend::Spec> {
    let folders = tests.chunk_by(|a, b| std::ptr::eq(a.config(), b.config())).map(|tests| &tests[0]);
    let declared = folders.flat_map(|test| test.config().backends.iter().chain(&test.suite().root.backends));
    declared.map(|spec| &**spec).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
