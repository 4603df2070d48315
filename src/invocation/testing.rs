//! The main task: select, plan, run, report.

use super::ending::{Ending, Standing};
use super::options::Invocation;
use super::selection::{Selection, Timings};
use crate::ci::compare::Baseline;
use crate::ci::shard::Method;
use crate::ci::{archive, guards, timings};
use crate::config::NoTests;
use crate::event::{Event, Events, LiveOutput};
use crate::format::ctest;
use crate::plan::{Mode, Planner};
use crate::report::{self, Format, Guard, Reporter, Run, RunInfo};
use crate::run;
use crate::select::times;
use anyhow::Result;
use rlit_base::diag::{self, Level, Recorder};
use rlit_device::Device;
use rlit_verdict::{Attempt, Verdict};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub fn test(invocation: &Invocation, options: run::Options) -> Result<Ending> {
    let problems = Recorder::start();
    let ending = select_and_run(invocation, options, &problems);
    match &ending {
        Err(error) => record_error(invocation, format!("{error:#}")),
        Ok(Ending::NothingSelected) => record_error(invocation, "the filters left no test".into()),
        Ok(_) => {}
    }
    ending
}

fn select_and_run(invocation: &Invocation, mut options: run::Options, problems: &Recorder) -> Result<Ending> {
    let ci = &invocation.ci;
    // These are read first, since the run may write over them.
    let (baseline, earlier) = (Baseline::read(ci.compare.as_deref())?, invocation.read_timings()?);
    let timings = Timings { run: earlier.as_ref(), restore: options.record_history };
    let planner = invocation.planner(invocation.planning.mode)?;
    let mut selection = invocation.filter(&planner, timings)?;
    if selection.selected.is_empty() {
        if invocation.explain_empty(&selection) {
            return Ok(Ending::NothingSelected);
        }
        report::write_empty_junit(&invocation.report)?;
        if ci.sharding.is_some() || ci.job.is_some() {
            write_without_tests(invocation, selection.info, problems);
        }
        return Ok(Ending::Done);
    }
    invocation.select(&mut selection, &planner, timings)?;
    if selection.selected.is_empty() && ci.sharding.is_some_and(|sharding| sharding.method == Method::InTurn) {
        diag::print("warning: shard does not contain any tests.  Consider decreasing the number of shards.\n");
        report::write_empty_junit(&invocation.report)?;
        write_without_tests(invocation, selection.info, problems);
        return Ok(Ending::Done);
    }
    let each = invocation.planning.targets.backends.is_some();
    if let Some(why) =
        ci.guards.require_device.then(|| guards::require_device(&selection.selected, &planner.machine, each)).flatten()
    {
        selection.info.tripped.insert(Guard::RequireDevice, why);
        let run = write_without_tests(invocation, selection.info, problems);
        print_tripped(&run);
        if options.record_history {
            times::record_red_run(&selection.selected, false);
        }
        return Ok(Ending::Ran(Box::new(run)));
    }
    options.learned = earlier.as_ref().map(timings::learned).unwrap_or_default();
    drop(earlier);

    let ending = run(invocation, &planner, &mut selection, &mut options, problems)?;
    if let Ending::Ran(run) = &ending {
        baseline.iter().for_each(|baseline| report::print(&baseline.compare(run)));
        print_tripped(run);
        print_counts(problems);
    }
    Ok(ending)
}

/// Runs a planned selection, and prints and writes its reports. `problems` has the errors that count against it.
pub fn run(
    invocation: &Invocation,
    planner: &Planner,
    selection: &mut Selection,
    options: &mut run::Options,
    problems: &Recorder,
) -> Result<Ending> {
    let archives = &invocation.ci.archives;
    let builds = match planner.options.mode {
        Mode::Full => None,
        Mode::BuildOnly => Some(archive::prepare(&selection.selected, archives.first().map(|path| &**path))?),
        Mode::RunOnly => archive::restore(&mut selection.selected, archives).map(|()| None)?,
    };
    let rosters = ctest::Roster::of(&selection.selected);
    options.stop_at = rosters.iter().filter_map(|roster| roster.settings.stop_at).min();
    options.max_load = rosters.iter().filter_map(|roster| roster.settings.max_load).min();
    let workers = invocation.workers_for(&selection.selected, options);
    options.workers = run::most_workers(workers, options.max_load);
    let of_crews = crate::format::crew::of(&selection.selected).into_iter().filter_map(|(_, crew)| crew.max_failures());
    options.max_failures = of_crews.chain(options.max_failures).min();
    options.builds_only = planner.options.mode == Mode::BuildOnly;
    (options.execute.hiding, options.execute.seed) = (planner.machine.hiding(), selection.info.seed);
    crate::format::wrapper::adapt(&mut selection.selected, &options.execute)?;

    let is_spread = super::rounds::can_spread(&selection.selected, planner, options);
    let prepared = (!is_spread).then(|| run::Run::prepare(&selection.selected, options)).transpose()?;
    let mut reports = invocation.report.clone();
    reports.ctest.rosters = if options.execute.no_execute || options.builds_only { Vec::new() } else { rosters };
    let reporter = Reporter::start(reports, describe(invocation, selection, options))?;
    for instance in selection.excluded.drain(..).filter(|instance| instance.test.format.is_reported_when_excluded()) {
        reporter.record(instance.result(Attempt::new(Verdict::Excluded, "")));
    }
    let run::Ending { interrupted, fault, sources, summaries } = match prepared.map(|it| it.run(&reporter.sender())) {
        Some(ending) => ending,
        None => super::rounds::run(&selection.selected, planner, options, &reporter.sender()),
    };
    reporter.end_progress();
    if let Some(file) = &invocation.write_inputs {
        super::watch::write_inputs(file, &selection.selected, &sources)?;
    }
    if let Some(fault) = &fault {
        diag::print(&format!("rlit: error: {fault}\n"));
    }
    let mut run = reporter.finish_with(|run| {
        run.info.fault = fault.or(interrupted.then(|| "it was interrupted".to_owned()));
        if !interrupted {
            if let Some(Err(error)) = builds.map(|builds| builds.pack(&selection.selected, &sources, run)) {
                diag::emit(Level::Error, None, format_args!("{error:#}"));
            }
            invocation.ci.guards.judge_own(run);
            if invocation.config.ctest.no_tests == Some(NoTests::Error) && !run.info.sharded && all_are_disabled(run) {
                run.info.tripped.insert(Guard::MinRun, "--no-tests=error: every selected entry is DISABLED".into());
            }
        }
        run.info.add_errors(problems.problems().errors);
    });
    summaries.iter().for_each(|summary| report::print(summary));
    // A report that could not be written is an error too, and the results file was written before it was known.
    for error in problems.problems().errors.split_off(run.info.errors.len()) {
        record_error(invocation, error.clone());
        run.info.errors.push(error);
    }
    if options.record_history && (interrupted || Standing::of(&run).is_red()) {
        times::record_red_run(&selection.selected, Standing::of(&run).has_failure);
    }
    Ok(if interrupted { Ending::Interrupted } else { Ending::Ran(Box::new(run)) })
}

/// ctest counts that as finding no test.
fn all_are_disabled(run: &Run) -> bool {
    let mut selected = run.results.iter().map(|result| result.verdict()).filter(|it| **it != Verdict::Excluded);
    selected.all(|verdict| verdict.reason().is_some_and(|reason| &*reason.text == ctest::DISABLED))
}

pub fn describe(invocation: &Invocation, selection: &Selection, options: &run::Options) -> RunInfo {
    let selected = &selection.selected;
    let in_use = selected.iter().filter_map(|instance| instance.target.as_ref());
    let in_use: indexmap::IndexMap<_, _> = in_use.map(|target| (Arc::as_ptr(target), target)).collect();
    // Folders that give a backend flags of their own have targets of their own, on the same devices.
    let header: BTreeSet<_> = in_use.values().map(|target| target.describe()).collect();
    let leased = selected.iter().filter_map(|instance| instance.job()?.devices());
    let devices = in_use.values().flat_map(|target| &target.devices[..]).chain(leased.flat_map(|need| &need.pool[..]));
    let devices: BTreeMap<_, _> =
        devices.map(|device| ((device.emulated, device.runtime, device.index, &device.label), device)).collect();
    let describe = |device: &Arc<Device>| report::DeviceInfo {
        label: device.label.clone(),
        name: device.name.clone(),
        arch: device.arch.clone(),
        total: device.total,
    };
    // The pieces of a program under lit's GoogleTest format are reported as their cases, which are not known yet.
    let expected = selected.iter().filter(|instance| instance.test.format.is_reported_when_excluded());
    RunInfo {
        selected: selected.len(),
        discovered: selected.len() + selection.excluded.len(),
        workers: options.workers.min(selected.len().saturating_mul(options.stress.unwrap_or(1) as usize)).max(1),
        header: header.into_iter().collect(),
        devices: devices.into_values().map(describe).collect(),
        stress: options.stress,
        expected: invocation.results_file().map(|_| expected.map(|instance| instance.name().to_string()).collect()),
        ..selection.info.clone()
    }
}

/// Writes the results file of a job that runs nothing, since a merge would otherwise miss the job.
fn write_without_tests(invocation: &Invocation, info: RunInfo, problems: &Recorder) -> Run {
    let mut run = Run { info, ..Run::default() };
    run.info.add_errors(problems.problems().errors);
    write_results(invocation, &run);
    invocation.report.kept_as.iter().for_each(|origin| report::last::keep(origin, &run));
    run
}

/// Notes in the results file that the job ended in error, so that no merge takes an earlier run's file for this one's.
/// That file keeps its results, which may be all that a user has of them.
fn record_error(invocation: &Invocation, error: String) {
    invocation.report.kept_as.iter().for_each(|origin| report::last::record_error(origin, &error));
    let Some(path) = invocation.results_file() else { return };
    let mut run = match (path.is_file() && !invocation.report.unique_file_names).then(|| Run::read_file(path)) {
        Some(Ok(earlier)) => earlier,
        // A merge refuses what it cannot read, so that file may stay as it is.
        Some(Err(_)) => return,
        None => Run { info: invocation.identity(), ..Run::default() },
    };
    if !run.info.errors.contains(&error) && report::check_files(&results_only(invocation)).is_ok() {
        run.info.add_errors(vec![error]);
        write_results(invocation, &run);
    }
}

fn results_only(invocation: &Invocation) -> report::Options {
    let files = invocation.results_file().map(|path| (Format::Json, path.clone()));
    report::Options {
        files: Vec::from_iter(files),
        ctest: Default::default(),
        failures_only: false,
        ..invocation.report.clone()
    }
}

fn write_results(invocation: &Invocation, run: &Run) {
    report::write_files(&results_only(invocation), run);
}

pub fn print_tripped(run: &Run) {
    run.info.tripped.values().for_each(|why| diag::print(&format!("rlit: error: {why}\n")));
}

/// lit's last line.
fn print_counts(problems: &Recorder) {
    match problems.problems() {
        diag::Problems { errors, .. } if !errors.is_empty() => {
            diag::print(&format!("\n{} error(s) in tests\n", errors.len()))
        }
        diag::Problems { warnings: 0, .. } => {}
        diag::Problems { warnings, .. } => diag::print(&format!("\n{warnings} warning(s) in tests\n")),
    }
}

impl Events for report::Sender {
    fn send(&self, event: Event) {
        report::Sender::send(self, event);
    }

    fn wants_progress(&self) -> bool {
        report::Sender::wants_progress(self)
    }

    fn live_output(&self) -> Option<LiveOutput> {
        report::Sender::live_output(self)
    }

    fn wait_for_room(&self, give_up: &dyn Fn() -> bool) {
        report::Sender::wait_for_room(self, give_up);
    }
}
