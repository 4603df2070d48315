//! `--explain`: what would be done with each selected test, and why.

use super::Invocation;
use crate::discover::Kind;
use crate::plan::{Action, Facts, Instance, Job, Need, Planner};
use crate::{report, text};
use anyhow::Result;
use std::fmt::Write;
use std::ops::ControlFlow;

pub fn explain(invocation: &Invocation) -> Result<u8> {
    let planner = invocation.flags.planner(invocation.flags.ci.mode())?;
    let mut selection = match invocation.select(&planner)? {
        ControlFlow::Continue(selection) => selection,
        ControlFlow::Break(status) => return Ok(status),
    };
    selection.selected.sort_by_cached_key(Instance::name);
    for instance in &selection.selected {
        report::print(&describe(instance, &planner)?);
    }
    Ok(0)
}

fn describe(instance: &Instance, planner: &Planner) -> Result<String, std::fmt::Error> {
    let mut text = format!("{}\n", instance.name());
    if let Some(target) = &instance.target {
        writeln!(text, "  target: {}", target.describe())?;
    }
    if let Some(target) = instance.target.as_ref().filter(|_| instance.named) {
        writeln!(text, "  features: {}", target.features.join(" "))?;
    }
    let has_lines = matches!(instance.test.kind, Kind::Script);
    if let Some(script) = has_lines.then(|| instance.read().ok()).flatten() {
        let facts = Facts::new(planner, &instance.test, instance.target.as_deref());
        for (keyword, list) in
            [("REQUIRES", &script.requires), ("UNSUPPORTED", &script.unsupported), ("XFAIL", &script.xfail)]
        {
            for condition in list {
                let value = facts.value(&condition.expr).map_or("unknown here".to_owned(), |value| value.to_string());
                let place = condition.line.map_or("the config".to_owned(), |line| format!("line {line}"));
                writeln!(text, "  {keyword}: {} is {value} ({place})", condition.text)?;
            }
        }
    }
    let job = match &instance.action {
        Action::Decided(verdict, log) => {
            writeln!(text, "  verdict: {}: {}", verdict.code(), verdict.reason().map_or(log, |reason| &reason.text))?;
            return Ok(text + "\n");
        }
        Action::Run(job) => job,
    };
    if let Some(need) = &job.lease {
        writeln!(text, "  lease: {}", lease(need, instance))?;
    }
    if let Some(reason) = &job.build_only {
        writeln!(text, "  verdict: UNSUPPORTED if it builds: {}", reason.text)?;
    }
    if job.expect_failure {
        writeln!(text, "  expected to fail")?;
    }
    if has_lines {
        commands(instance, job, planner, &mut text)?;
    }
    Ok(text + "\n")
}

fn lease(need: &Need, instance: &Instance) -> String {
    let config = instance.test.config();
    let labels: Vec<_> = need.devices.iter().map(|device| &*device.label).collect();
    let devices = format!("{} of {}", text::count(need.count as usize, "device"), labels.join(", "));
    let cost = config.gpu_process_cost.unwrap_or(need.devices[0].process_cost);
    match need.memory {
        _ if need.exclusive => format!("{devices}, alone"),
        _ if need.devices[0].total.is_none() => devices,
        Some(memory) => format!("{devices}; reserves {memory}, and {cost} for the process"),
        None => format!(
            "{devices}; reserves its recorded peak, else {}, and {cost} for the process",
            config.default_gpu_mem
        ),
    }
}

/// `%{run}` is shown as it would be on the first devices that suit the test.
fn commands(instance: &Instance, job: &Job, planner: &Planner, text: &mut String) -> std::fmt::Result {
    let lines = match planner.lines(instance, instance.scratch()) {
        Ok(lines) => lines,
        Err(log) => return writeln!(text, "  verdict: UNRESOLVED: {log}"),
    };
    let devices = job.lease.as_ref().map_or(&[][..], |need| &need.devices[..need.count as usize]);
    let run = instance.target.as_ref().map(|target| target.run_prefix(devices)).unwrap_or_default();
    for (line, is_run) in lines.iter().zip(planner.is_run(job, &lines)) {
        writeln!(text, "  # {}{}\n  {}", line.origin, if is_run { "" } else { " (left out)" }, line.text(&run))?;
    }
    Ok(())
}
