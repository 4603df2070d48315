//! `--explain`: what would be done with each selected test, and why.

use super::ending::Ending;
use super::options::Invocation;
use super::selection::Timings;
use crate::format::{Action, Instance, Member, wrapper};
use crate::plan::{Conditions, Cores, DeviceNeed, Features, Need, Planner};
use crate::report;
use crate::run;
use crate::tasks::overlap;
use anyhow::Result;
use rlit_base::{diag, text};
use rlit_shell as shell;
use std::fmt::Write;

pub fn explain(invocation: &Invocation, mut options: run::Options) -> Result<Ending> {
    let (planner, earlier) = (invocation.planner(invocation.planning.mode)?, invocation.read_timings()?);
    let timings = Timings { run: earlier.as_ref(), restore: false };
    let mut selection = invocation.filter(&planner, timings)?;
    if selection.selected.is_empty() && invocation.explain_empty(&selection) {
        return Ok(Ending::NothingSelected);
    }
    invocation.select(&mut selection, &planner, timings)?;
    wrapper::adapt(&mut selection.selected, &options.execute)?;
    let held = overlap::explain(if options.overlaps { &selection.selected } else { &[] }, &options);
    selection.selected.sort_by_cached_key(Instance::name);
    options.workers = invocation.workers_for(&selection.selected, &options);
    (options.execute.hiding, options.execute.seed) = (planner.machine.hiding(), selection.info.seed);
    let keys = crate::cache::Keys::new(&options, &selection.selected);
    let mut warmth = crate::warm::Explainer::new(&selection.selected, &options);
    for instance in &selection.selected {
        let look_up = |(job, cache)| match keys.look_up(Member { instance, job }, cache) {
            Ok(_) => "passed before with the same inputs, so it does not run".to_owned(),
            Err(reason) => format!("runs, because {reason}"),
        };
        let cache = instance.job().zip(options.cache.as_ref()).map(|it| format!("cache: {}", look_up(it)));
        let waits = held.get(&instance.name()).into_iter().flatten().map(|text| format!("-j auto: {text}"));
        let remarks = waits.chain(cache).chain(wrapper::additions(instance, &options.execute));
        let remarks = remarks.chain(warmth.of(instance).into_iter().map(|line| format!("warm: {line}")));
        report::print(&describe(instance, &planner, remarks.collect())?);
    }
    Ok(Ending::Done)
}

/// `remarks` say what the run's own options do to the instance, if that has a job.
fn describe(instance: &Instance, planner: &Planner, remarks: Vec<String>) -> Result<String, std::fmt::Error> {
    let mut text = format!("{}\n", instance.name());
    if let Some(target) = &instance.target {
        writeln!(text, "  target: {}", target.describe())?;
    }
    if let Some(target) = instance.target.as_ref().filter(|_| instance.named) {
        writeln!(text, "  features: {}", target.features.join(" "))?;
    }
    let labels: Vec<&str> = instance.labels().map(|label| &**label).collect();
    if !labels.is_empty() {
        writeln!(text, "  labels: {}", labels.join(" "))?;
    }
    for rule in instance.rules.iter() {
        writeln!(text, "  rule: {}{}", rule.at, rule.reason.as_ref().map(|it| format!(" ({it})")).unwrap_or_default())?;
    }
    conditions(instance, planner, &mut text)?;
    let job = match &instance.action {
        Action::Decided(verdict, log) => {
            writeln!(text, "  verdict: {}: {}", verdict.code(), verdict.reason().map_or(log, |reason| &reason.text))?;
            return Ok(text + "\n");
        }
        Action::Run(job) => job,
    };
    if let Some(need) = job.devices() {
        writeln!(text, "  lease: {}", lease(need, instance))?;
    }
    if let Some(need) = job.need.as_deref().filter(|need| need.asks_of_host()) {
        writeln!(text, "  waits for: {}", host_need(need).join(", "))?;
    }
    if job.expect_failure {
        let patterns = job.known_failures.iter().filter(|it| !it.covers_any).flat_map(|it| &it.patterns);
        let patterns = Vec::from_iter(patterns.map(|pattern| format!(" with {pattern}")));
        writeln!(text, "  expected to fail{}", patterns.join(", or"))?;
    }
    if instance.rules.is_quarantined() {
        writeln!(text, "  quarantined: it cannot make the run red")?;
    }
    for remark in remarks {
        writeln!(text, "  {}", diag::printable(&remark))?;
    }
    // The commands are shown as they would be on the first devices that suit the test.
    let devices = job.devices().map_or(&[][..], |need| &need.pool[..need.pool.len().min(need.count as usize)]);
    let commands = job.work.commands(Member { instance, job }, devices);
    for line in exports(instance).filter(|_| !commands.is_empty()).chain(commands.lines().map(str::to_owned)) {
        writeln!(text, "  {line}")?;
    }
    Ok(text + "\n")
}

fn conditions(instance: &Instance, planner: &Planner, text: &mut String) -> std::fmt::Result {
    let script = instance.script().unwrap_or_default();
    let Conditions { requires, unsupported, xfail } = Conditions::of(&script, &instance.rules);
    let features = Features::new(planner, &instance.test.folder, instance.target.as_deref());
    for (keyword, list) in [("REQUIRES", requires), ("UNSUPPORTED", unsupported), ("XFAIL", xfail)] {
        for condition in list {
            let value = features.meets(condition).map_or("unknown here".to_owned(), |value| value.to_string());
            let place = condition.line.map_or("the config".to_owned(), |line| format!("line {line}"));
            writeln!(text, "  {keyword}: {} is {value} ({place})", condition.text)?;
        }
    }
    Ok(())
}

/// The commands that give a shell the variables which the test's config and rules set or change.
fn exports(instance: &Instance) -> impl Iterator<Item = String> {
    let changed =
        instance.test.config().env.iter().filter(|(name, value)| std::env::var_os(name).as_ref() != Some(value));
    let changed = changed.map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let of_rules = instance.rules.env().iter().map(|(name, value)| format!("{name}={value}"));
    changed.chain(of_rules).map(|setting| format!("export {}", shell::quote(&setting)))
}

fn lease(need: &DeviceNeed, instance: &Instance) -> String {
    let config = instance.test.config();
    let labels: Vec<_> = need.pool.iter().map(|device| &*device.label).collect();
    let devices = format!("{} of {}", text::count(need.count as usize, "device"), labels.join(", "));
    let cost = config.gpu_process_cost.unwrap_or(need.pool[0].process_cost);
    match need.memory {
        _ if need.exclusive => format!("{devices}, alone"),
        _ if need.pool[0].total.is_none() => devices,
        Some(memory) => format!("{devices}; reserves {memory}, and {cost} for the process"),
        None => format!(
            "{devices}; reserves its recorded peak, else {}, and {cost} for the process",
            config.default_gpu_mem
        ),
    }
}

fn host_need(need: &Need) -> Vec<String> {
    let memory = (need.host_memory.0 > 0).then(|| format!("{} of host memory", need.host_memory));
    let cores = match need.cores {
        Cores::One => None,
        Cores::Several(count) => Some(text::count(count as usize, "core")),
        Cores::All => Some("the machine to itself".to_owned()),
    };
    let locks = need.locks.iter().map(|lock| format!("the lock {}", lock.name));
    let after = need.after.iter().map(|dependency| format!("the test {}", dependency.path));
    memory.into_iter().chain(cores).chain(locks).chain(after).collect()
}
