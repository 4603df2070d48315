//! The tasks that leave the running to other jobs: `--emit-matrix`, `--slurm` and `--merge`.

use super::ending::Ending;
use super::options::Invocation;
use super::testing::print_tripped;
use crate::ci::compare::Baseline;
use crate::ci::merge::{self, Part};
use crate::ci::{matrix, shard, slurm};
use crate::format::Instance;
use crate::plan::{Mode, Planner};
use crate::report::{self, Run};
use anyhow::{Context, Result, ensure};
use rlit_base::diag::{self, Recorder};
use rlit_device::Filter;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Each number of GPUs that some test asks for, zero aside.
fn gpu_counts(instances: &[Instance], planner: &Planner) -> BTreeSet<u32> {
    let wanted = |instance: &Instance| instance.test.format.gpus_wanted(instance, planner);
    instances.iter().filter(|instance| slurm::may_use_gpu(instance)).map(wanted).filter(|&count| count > 0).collect()
}

pub fn emit_matrix(invocation: &Invocation, service: matrix::Service, request: &matrix::Request) -> Result<Ending> {
    let (survey, planner) = invocation.survey(invocation.planning.targets.clone())?;
    let text = matrix::emit(service, &survey.selected, request)?;
    let is_unlabelled = request.backends.is_empty() && request.archs.is_empty() && !request.build_only;
    let declares_none = survey.selected.iter().all(|instance| instance.test.config().backends.is_empty());
    if is_unlabelled && declares_none && !gpu_counts(&survey.selected, &planner).is_empty() {
        diag::note("the jobs ask for no runner with a GPU; to label them, add --backend and --arch");
    }
    std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).context("cannot print the matrix")?;
    Ok(Ending::Done)
}

/// `request.shards` is an upper limit.
pub fn run_on_slurm(invocation: &Invocation, mut request: slurm::Request) -> Result<Ending> {
    report_run(
        invocation,
        |_| String::new(),
        || {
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
            Ok(run)
        },
    )
}

pub fn merge(invocation: &Invocation, files: &[PathBuf]) -> Result<Ending> {
    report_run(invocation, merge::ran_nowhere, || {
        Ok(merge::merge(files.iter().map(|path| Part::read(path)).collect::<Result<_>>()?))
    })
}

/// Reports the run that `collect` gives, with `remarks` after its summary.
fn report_run(
    invocation: &Invocation,
    remarks: fn(&Run) -> String,
    collect: impl FnOnce() -> Result<Run>,
) -> Result<Ending> {
    let problems = Recorder::start();
    let baseline = Baseline::read(invocation.ci.compare.as_deref())?;
    report::check_files(&invocation.report)?;
    let mut run = collect()?;
    let fault = run.info.fault.clone();
    invocation.ci.guards.judge(&mut run);
    run.info.add_errors(problems.problems().errors);

    report::conclude(&invocation.report, &run);
    report::print(&remarks(&run));
    baseline.iter().for_each(|baseline| report::print(&baseline.compare(&run)));
    print_tripped(&run);
    fault.iter().for_each(|fault| diag::print(&format!("rlit: error: {fault}\n")));
    // A report that could not be written is an error too.
    run.info.errors = problems.problems().errors;
    Ok(Ending::Ran(Box::new(run)))
}
