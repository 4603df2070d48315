//! The tasks of `--replay`, `--bisect` and `--shell`.

use super::ending::Ending;
use super::options::{Filters, Invocation};
use super::selection::{Selection, Timings};
use crate::cause::{self, Method, Names};
use crate::ci::archive;
use crate::event::{Event, InstanceId};
use crate::format::{self, Instance};
use crate::plan::{Mode, Planner};
use crate::report::{self, Reporter, Run, RunInfo};
use crate::run;
use crate::select::order;
use anyhow::{Result, ensure};
use fancy_regex::Regex;
use rlit_base::diag::{self, Recorder};
use rlit_verdict::TestResult;
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Instant;

/// What `--replay` or `--bisect` is asked.
pub struct Inquiry {
    pub results: PathBuf,
    pub method: Method,
    pub only_with: Vec<String>,
}

pub fn find_cause(invocation: &Invocation, inquiry: &Inquiry, mut options: run::Options) -> Result<Ending> {
    let (problems, began, recorded) = (Recorder::start(), Instant::now(), Run::read(&inquiry.results)?);
    let is_input = |path: &PathBuf| path.canonicalize().is_ok_and(|it| Some(it) == inquiry.results.canonicalize().ok());
    let overwrites = invocation.results_file().is_some_and(is_input) && !invocation.report.unique_file_names;
    ensure!(!overwrites, "-o would write over {}: give it another name", inquiry.results.display());
    report::check_files(&invocation.report)?;
    if !recorded.results.iter().any(cause::has_failed) {
        diag::note(format_args!("{} has no failure", inquiry.results.display()));
        return Ok(Ending::Done);
    }

    let planner = invocation.planner(invocation.planning.mode)?;
    let mut selection = invocation.filter(&planner, Timings::default())?;
    let failures = choose(&recorded, &mut selection, &invocation.filters);
    ensure!(!failures.is_empty(), "the filters leave none of the failures in {}", inquiry.results.display());
    let is_in_shard = |it: &&TestResult| it.notes.as_ref().is_some_and(|it| it.part_of.is_some() && !it.outside);
    ensure!(
        !failures.iter().all(is_in_shard),
        "--replay, --bisect and --only-with cannot run a case of lit's GoogleTest format, such as {}: \
         give its program a [googletest] table",
        failures[0].name
    );
    plan(invocation, &planner, &mut selection, &mut options)?;
    let Inquiry { method, only_with, .. } = inquiry;
    let request =
        cause::Request { method, run: &recorded, failures: &failures, instances: &selection.selected, only_with };
    let described = super::testing::describe(invocation, &selection, &options);
    let outcome = cause::investigate(&request, options)?;

    let count = outcome.results.len();
    let info = RunInfo { selected: count, discovered: count, expected: None, seed: None, stress: None, ..described };
    let reporter = Reporter::start(invocation.report.clone(), info)?;
    for (position, result) in outcome.results.into_iter().enumerate() {
        reporter.sender().send(Event::Finished(InstanceId(position), result));
    }
    let mut run = reporter.finish_with(|run| {
        run.elapsed = began.elapsed();
        run.info.fault = outcome.interrupted.then(|| "it was interrupted".to_owned());
    });
    run.info.add_errors(problems.problems().errors);
    Ok(if outcome.interrupted { Ending::Interrupted } else { Ending::Ran(Box::new(run)) })
}

/// Returns the failures that the filters select, and then selects every test that the recorded run had.
fn choose<'r>(recorded: &'r Run, selection: &mut Selection, filters: &Filters) -> Vec<&'r TestResult> {
    let left_out: HashSet<_> = selection.excluded.iter().map(Instance::name).collect();
    let names = Names::of(selection.selected.iter().chain(&selection.excluded));
    let here: Vec<_> = recorded.results.iter().map(|result| names.find(result).map(Instance::name)).collect();
    // A failure that this machine lacks is reported as such, unless the filters ask for particular tests.
    let failures = recorded.results.iter().zip(&here).filter(|(result, name)| {
        cause::has_failed(result)
            && match name {
                Some(name) => !left_out.contains(name),
                None if cause::is_outside(result) => name_fits(filters, result),
                None => left_out.is_empty(),
            }
    });
    let failures = failures.map(|(result, _)| result).collect();
    let here: HashSet<_> = here.into_iter().flatten().collect();
    selection.selected.append(&mut selection.excluded);
    selection.retain(|instance| here.contains(&instance.name()));
    failures
}

/// Whether the filters select a failure outside any test, which has a name but no labels.
fn name_fits(filters: &Filters, result: &TestResult) -> bool {
    let name = &result.name;
    let names = [name.to_string(), format!("{} :: {}", name.suite, name.path)];
    let matches = |regex: &Regex| names.iter().any(|name| regex.is_match(name).unwrap_or(false));
    filters.labels.is_empty()
        && filters.name.as_ref().is_none_or(matches)
        && !filters.name_out.as_ref().is_some_and(matches)
}

/// Plans the selected instances and their fixtures.
fn plan(
    invocation: &Invocation,
    planner: &Planner,
    selection: &mut Selection,
    options: &mut run::Options,
) -> Result<()> {
    order::add_companions(&mut selection.selected, &mut selection.excluded);
    format::plan_all(&mut selection.selected, planner)?;
    if planner.options.mode == Mode::RunOnly {
        archive::restore(&mut selection.selected, &invocation.ci.archives)?;
    }
    options.execute.hiding = planner.machine.hiding();
    format::wrapper::adapt(&mut selection.selected, &options.execute)?;
    Ok(())
}

pub fn open_shell(invocation: &Invocation, mut options: run::Options) -> Result<Ending> {
    let planner = invocation.planner(invocation.planning.mode)?;
    let mut selection = invocation.filter(&planner, Timings::default())?;
    let (count, names) = (selection.selected.len(), selection.selected.iter().map(Instance::name));
    ensure!(count > 0, "--shell takes one test, and the filters leave none");
    ensure!(count == 1, "--shell takes one test, and {count} are selected: {}", cause::some_names(names));
    plan(invocation, &planner, &mut selection, &mut options)?;
    cause::open_shell(&mut selection.selected, options).map(Ending::Shell)
}
