//! The tasks that leave the running to other jobs: `--emit-matrix`, `--slurm` and `--merge`.

use super::ending::Ending;
use super::options::{Filters, Invocation};
use super::testing::print_tripped;
use crate::ci::compare::Baseline;
use crate::ci::merge::{self, Part};
use crate::ci::{matrix, shard, slurm};
use crate::plan::Mode;
use crate::report::{self, Run};
use anyhow::{Context, Result, ensure};
use rlit_base::diag::{self, Recorder};
use rlit_device::Filter;
use rlit_verdict::{TestResult, Verdict};
use std::collections::BTreeSet;
use std::path::PathBuf;

pub fn emit_matrix(invocation: &Invocation, service: matrix::Service, request: &matrix::Request) -> Result<Ending> {
    let (survey, planner) = invocation.survey(invocation.planning.targets.clone())?;
    let text = matrix::emit(service, &survey.selected, &planner, request)?;
    std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).context("cannot print the matrix")?;
    Ok(Ending::Done)
}

/// `request.shards` is an upper limit.
pub fn run_on_slurm(invocation: &Invocation, mut request: slurm::Request) -> Result<Ending> {
    report_run(invocation, || {
        // A file that no job could read is refused before any job is submitted.
        invocation.read_timings()?;
        let planning = &invocation.planning;
        let (survey, planner) = invocation.survey(planning.targets.clone())?;
        let most = shard::most_shards(&survey.selected);
        ensure!(most > 0, "no test is selected, so there is no job");
        request.shards = request.shards.min(u32::try_from(most)?);
        let uses_devices =
            planning.mode != Mode::BuildOnly && !planning.targets.devices.as_ref().is_some_and(Filter::hides_all);
        let gpus = if uses_devices { slurm::gpu_counts(&survey.selected, &planner) } else { BTreeSet::new() };
        let mut run = slurm::run(&request, &gpus)?;
        run.info.job = invocation.ci.job.clone();
        run.info.matrix = invocation.ci.matrix.clone();
        Ok((run, String::new()))
    })
}

pub fn merge(invocation: &Invocation, files: &[PathBuf]) -> Result<Ending> {
    report_run(invocation, || {
        let parts = files.iter().map(|path| Part::read(path)).collect::<Result<Vec<_>>>()?;
        // `--compare OLD NEW` has its files as paths, and leaves the exit status as the run had it.
        let wants_whole = invocation.planning.mode != Mode::BuildOnly && invocation.paths.is_empty();
        let half = merge::only_the_build_half(&parts).filter(|_| wants_whole);
        let (mut run, filters) = (merge::merge(parts), &invocation.filters);
        half.iter().for_each(|fault| run.info.add_fault(fault));

        let left_out = merge::take_out(&mut run, |result| is_wanted(filters, result));
        let is_empty = !left_out.is_empty() && run.results.iter().all(|result| *result.verdict() == Verdict::Excluded);
        ensure!(
            !is_empty || filters.allow_empty,
            "the filters leave none of the {} results; --allow-empty-runs allows that",
            left_out.len()
        );
        let remarks = merge::ran_nowhere(&run);
        run.results.extend(left_out);
        Ok((run, remarks))
    })
}

fn is_wanted(filters: &Filters, result: &TestResult) -> bool {
    let name_fits = || {
        let plain = format!("{} :: {}", result.name.suite, result.name.path);
        let full = result.target().map(|target| format!("{plain} [{target}]"));
        filters.take_name(|| [&*plain].into_iter().chain(full.as_deref()))
    };
    ((filters.name.is_none() && filters.name_out.is_none()) || name_fits())
        && filters.take_labels(|| result.notes.iter().flat_map(|notes| &notes.labels))
}

/// Reports the run that `collect` gives, with its remarks after the summary.
fn report_run(invocation: &Invocation, collect: impl FnOnce() -> Result<(Run, String)>) -> Result<Ending> {
    let problems = Recorder::start();
    let baseline = Baseline::read(invocation.ci.compare.as_deref())?;
    report::check_files(&invocation.report)?;
    let (mut run, remarks) = collect()?;
    let fault = run.info.fault.clone();
    invocation.ci.guards.judge(&mut run);
    run.info.add_errors(problems.problems().errors);

    report::conclude(&invocation.report, &run);
    report::print(&remarks);
    baseline.iter().for_each(|baseline| report::print(&baseline.compare(&run)));
    print_tripped(&run);
    fault.iter().for_each(|fault| diag::print(&format!("rlit: error: {fault}\n")));
    // A report that could not be written is an error too.
    run.info.errors = problems.problems().errors;
    Ok(Ending::Ran(Box::new(run)))
}
