//! `--show-tests --json`: what the same command would run without those two flags.

use super::ending::Ending;
use super::options::Invocation;
use super::selection::Timings;
use crate::format::{Action, Instance};
use crate::plan::{Conditions, Cores, Need};
use crate::report;
use anyhow::Result;
use rlit_verdict::Verdict;
use serde_json::{Value, json};

pub fn forecast(invocation: &Invocation) -> Result<Ending> {
    let (planner, earlier) = (invocation.planner(invocation.planning.mode)?, invocation.read_timings()?);
    let timings = Timings { run: earlier.as_ref(), restore: false };
    let mut selection = invocation.filter(&planner, timings)?;
    invocation.select(&mut selection, &planner, timings)?;
    selection.retain(|instance| !matches!(instance.action, Action::Decided(Verdict::Excluded, _)));
    selection.selected.sort_by_cached_key(Instance::name);
    let lines = Vec::from_iter(selection.selected.iter().map(|instance| format!("\n  {}", describe(instance))));
    report::print(&format!("{{\"tests\": [{}\n]}}\n", lines.join(",")));
    Ok(Ending::Done)
}

fn describe(instance: &Instance) -> Value {
    let (name, job, script) = (instance.name(), instance.job(), instance.script().unwrap_or_default());
    let target = instance.target.as_ref().filter(|target| instance.named || !target.devices.is_empty());
    let (code, reason) = match &instance.action {
        Action::Decided(verdict, log) => (Some(verdict.code()), Some(verdict.reason().map_or(log, |it| &it.text))),
        Action::Run(_) => (None, None),
    };
    let requires = Conditions::of(&script, &instance.rules).requires;
    json!({
        "name": name.to_string(),
        "suite": name.suite,
        "path": name.path,
        "backend": instance.target.as_ref().map_or("host", |target| &*target.backend),
        "target": target.map(|target| &target.label),
        "labels": instance.labels().collect::<indexmap::IndexSet<_>>(),
        "requires": Vec::from_iter(requires.iter().map(|condition| &condition.text)),
        "runs": job.is_some(),
        "code": code,
        "reason": reason,
        "xfail": job.is_some_and(|job| job.expect_failure),
        "timeout": job.and_then(|job| job.timeout_seconds),
        "needs": job.map(|job| needs(job.need.as_deref().unwrap_or(&Need::default()))),
    })
}

fn needs(need: &Need) -> Value {
    let devices = need.devices.as_ref();
    json!({
        "gpu_count": devices.map_or(0, |devices| devices.count),
        "gpu_mem_bytes": devices.and_then(|devices| devices.memory),
        "gpu_exclusive": devices.is_some_and(|devices| devices.exclusive),
        "host_mem_bytes": need.host_memory,
        "cores": if let Cores::Several(count) = need.cores { count } else { 1 },
        "alone": need.cores == Cores::All,
        "locks": Vec::from_iter(need.locks.iter().map(|lock| &lock.name)),
        "after": Vec::from_iter(need.after.iter().map(|dependency| &dependency.path)),
    })
}
