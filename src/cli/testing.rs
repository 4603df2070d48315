//! The main job: select, run, report.

use super::selection::Selection;
use super::{CANNOT_START, Invocation, ci, watch};
use crate::diag::{self, Level};
use crate::format::Instance;
use crate::outcome::{Attempt, Verdict};
use crate::plan::Mode;
use crate::report::{self, Reporter};
use crate::run;
use anyhow::Result;
use std::ops::ControlFlow;
use std::sync::Arc;

/// As a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;

pub fn test(invocation: &Invocation) -> Result<u8> {
    let flags = &invocation.flags;
    if flags.selection.incremental {
        report::print("WARNING: --incremental is deprecated. Failing tests now always run first.\n");
    }
    let planner = flags.planner(flags.ci.mode())?;
    let backends = flags.backends();
    let context = ci::Context {
        command: &invocation.command,
        matches: &invocation.matches,
        paths: &flags.paths,
        report: &invocation.report,
        machine: &planner.machine,
        backends: backends.as_deref(),
        ignore_fail: flags.execution.ignore_fail,
        survey: &|on_any_device| survey(invocation, on_any_device),
    };
    if let Some(status) = flags.ci.other_mode(&context)? {
        return Ok(status);
    }
    if flags.modes.watch {
        return watch::watch(invocation);
    }
    let mut selection = match invocation.select(&planner)? {
        ControlFlow::Continue(selection) => selection,
        ControlFlow::Break(status) => return Ok(status),
    };
    if let Some(status) = flags.ci.before_run(&mut selection.selected, &context)? {
        return Ok(status);
    }
    let options = flags.run_options(&planner, selection.selected.len())?;
    let (run, interrupted) = run_and_report(invocation, &mut selection, &options)?;
    if interrupted {
        return Ok(INTERRUPTED);
    }
    let tripped = flags.ci.after_run(&selection.selected, &run)?;
    Ok(exit_status(&run, tripped, flags.execution.ignore_fail))
}

fn survey(invocation: &Invocation, on_any_device: bool) -> Result<ci::Survey> {
    let flags = &invocation.flags;
    let filter = flags.devices.device.as_deref().filter(|_| !on_any_device);
    let planner = flags.planner_on(filter, Mode::BuildOnly)?;
    let instances = invocation.filter(&planner)?.selected;
    let gpus = instances.iter().map(|instance| instance.test.format.gpus_wanted(instance, &planner)).collect();
    Ok(ci::Survey { instances, gpus })
}

/// Also returns whether a signal cut the run short.
fn run_and_report(
    invocation: &Invocation,
    selection: &mut Selection,
    options: &run::Options,
) -> Result<(report::Run, bool)> {
    let prepared = run::Run::prepare(&selection.selected, options)?;
    let mut reporter = Reporter::start(invocation.report.clone(), describe(selection, options))?;
    for instance in selection.excluded.drain(..).filter(|instance| instance.test.format.is_reported_when_excluded()) {
        reporter.record(instance.result(Attempt::new(Verdict::Excluded, "")));
    }
    let ending = prepared.run(&reporter.sender());
    reporter.end_progress();
    if let Some(fault) = &ending.fault {
        diag::print(&format!("rlit: error: {fault}\n"));
    }
    reporter.set_fault(ending.fault.or(ending.interrupted.then(|| "it was interrupted".to_owned())));
    Ok((reporter.finish(), ending.interrupted))
}

fn describe(selection: &Selection, options: &run::Options) -> report::RunInfo {
    let in_use = selection.selected.iter().filter_map(|instance: &Instance| instance.target.as_ref());
    let in_use: indexmap::IndexMap<_, _> = in_use.map(|target| (Arc::as_ptr(target), target)).collect();
    // Folders that give a backend flags of their own have targets of their own, on the same devices.
    let header: std::collections::BTreeSet<_> = in_use.values().map(|target| target.describe()).collect();
    let leased = selection.selected.iter().filter_map(|instance| instance.job()?.devices());
    let devices = in_use.values().flat_map(|target| &target.devices[..]).chain(leased.flat_map(|need| &need.pool[..]));
    let devices: std::collections::BTreeMap<_, _> =
        devices.map(|device| ((device.runtime, device.index), device)).collect();
    let describe = |device: &Arc<crate::device::Device>| report::DeviceInfo {
        label: device.label.clone(),
        name: device.name.clone(),
        arch: device.arch.clone(),
        total: device.total,
    };
    report::RunInfo {
        selected: selection.selected.len(),
        discovered: selection.selected.len() + selection.excluded.len(),
        workers: options
            .workers
            .min(selection.selected.len().saturating_mul(options.stress.unwrap_or(1) as usize))
            .max(1),
        header: header.into_iter().collect(),
        devices: devices.into_values().map(describe).collect(),
        stress: options.stress,
        ..selection.info.clone()
    }
}

fn exit_status(run: &report::Run, guard_tripped: bool, ignore_fail: bool) -> u8 {
    for (level, noun) in [(Level::Error, "error"), (Level::Warning, "warning")] {
        let count = diag::count(level);
        if count > 0 {
            diag::print(&format!("\n{count} {noun}(s) in tests\n"));
            if level == Level::Error {
                return CANNOT_START;
            }
        }
    }
    if guard_tripped || run.info.fault.is_some() {
        return 1;
    }
    let failed = run.results.iter().any(|result| result.verdict().is_failure());
    if failed && ignore_fail {
        diag::print("\nExiting with status 0 instead of 1 because '--ignore-fail' was specified.\n");
    }
    u8::from(failed && !ignore_fail)
}

impl crate::event::Events for report::Sender {
    fn send(&self, event: crate::event::Event) {
        report::Sender::send(self, event);
    }

    fn wants_progress(&self) -> bool {
        report::Sender::wants_progress(self)
    }

    fn wait_for_room(&self, give_up: &dyn Fn() -> bool) {
        report::Sender::wait_for_room(self, give_up);
    }
}
