//! Gives an entry, or one of its cases, its verdict or its job.

use super::batch::{CaseWork, EntryCase};
use super::cards;
use super::entry::Entry;
use super::execute::{DISABLED, Process};
use super::links::Links;
use super::properties;
use crate::format::cases::CaseId;
use crate::format::planning::{self, Candidate};
use crate::format::{Action, Format, Instance, Job, Test, Work};
use crate::plan::{Cores, Lock, Minimum, Mode, Need, Planner, Refusal};
use rlit_device::Kind;
use rlit_script::Script;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

/// An entry, or one of its cases.
pub struct EntryTest {
    pub entry: Arc<Entry>,
    pub links: Arc<Links>,
    pub case: Option<EntryCase>,
    /// Under `--by-case`, why it has no `case`.
    pub why_whole: Option<Arc<str>>,
    /// The entry's labels, and the case's tags.
    pub labels: Vec<Arc<str>>,
}

impl Format for EntryTest {
    fn case_name(&self) -> Option<&str> {
        self.case.as_ref().map(|case| &*case.listed.program.case(case.id).name)
    }

    fn case_id(&self) -> Option<CaseId> {
        self.case.as_ref().map(|case| case.id)
    }

    fn links(&self) -> Option<&Links> {
        Some(&self.links)
    }

    fn labels(&self) -> &[Arc<str>] {
        &self.labels
    }

    fn shard_key(&self, _: &Test) -> Arc<str> {
        self.links.shard_key.clone()
    }

    fn companions(&self) -> &[Arc<str>] {
        &self.links.companions
    }

    fn cost(&self) -> f64 {
        self.entry.properties.cost
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        plan(self, instance, planner)
    }

    fn gpus_wanted(&self, instance: &Instance, planner: &Planner) -> u32 {
        // Any entry may use a card. Groups and ranks can share one, so only a rule asks for more.
        planning::gpus_asked(instance, &Script::default(), &[], true, planner)
    }
}

fn plan(test: &EntryTest, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
    if planner.options.mode == Mode::BuildOnly {
        instance.action = Refusal::because("a CTest entry has nothing to build: left to --mode run-only").into();
        return Ok(());
    }
    // Only rules give an entry conditions.
    let script = Script::default();
    let has_gpu = || {
        let targets = planner.machine.implied_targets();
        targets.iter().flat_map(|target| &target.devices).any(|device| device.kind == Kind::Gpu)
    };
    let implied =
        planning::asks_for_implied_target(instance, &script, planner) || (!test.entry.runs_rlit() && has_gpu());
    planning::settle(instance, &script, implied, planner, |candidate| Ok(decide(test, &candidate).into()))
}

fn decide(test: &EntryTest, candidate: &Candidate<'_>) -> Action {
    let (entry, properties) = (&test.entry, &test.entry.properties);
    let disabled = || (properties.disabled && entry.check_if_disabled().is_ok()).then(|| Refusal::because(DISABLED));
    let refusal = || disabled().or_else(|| candidate.gate().refusal(candidate.features)).map(Action::from);
    if let Some(action) = candidate.left_out_by_flag().or_else(refusal).or_else(|| candidate.not_executed()) {
        return action;
    }

    let minimum = Minimum::of(candidate.gate(), &[], candidate.features);
    let mut devices = minimum.on_devices(candidate.features, true).filter(|_| !entry.runs_rlit());
    if let Some(Err(refusal)) = devices.as_mut().map(|devices| cards::choose(entry, candidate, devices)) {
        return refusal.into();
    }
    let mut need = minimum.need(devices).unwrap_or_default();
    need.cores = match need.cores {
        _ if properties.run_serial => Cores::All,
        Cores::Several(cores) => Cores::Several(cores.max(properties.processors)),
        Cores::One if properties.processors > 1 => Cores::Several(properties.processors),
        unchanged => unchanged,
    };
    let lock = |name: &String| Lock { name: format!("the RESOURCE_LOCK {name}").into(), amount: 1, capacity: 1 };
    need.locks.extend(properties.resource_lock.iter().map(lock));
    need.locks.extend(entry.tree.resources.locks(&properties.resource_groups));
    need.locks.extend(candidate.instance.lock_on_own_files().filter(|_| test.case.is_none()));
    need.after.clone_from(&test.links.after);

    let time_limit = time_limit(entry, candidate.instance);
    let (keeps_background, why_whole) = (test.links.is_awaited, test.why_whole.clone());
    let process = Process::new(entry.clone(), time_limit, keeps_background, why_whole);
    let is_isolated = candidate.instance.rules.last(|rule| rule.isolate).unwrap_or(false);
    let work: Arc<dyn Work> = match &test.case {
        Some(case) => Arc::new(CaseWork { process, case: case.clone(), is_isolated }),
        None => Arc::new(process),
    };
    let timeout_seconds = time_limit.and_then(|limit| NonZeroU32::new(limit.as_secs_f64().ceil() as u32));
    Action::Run(Job { need: Some(need).filter(|need| waits(need)), timeout_seconds, ..candidate.job(work) })
}

fn waits(need: &Need) -> bool {
    let of_host = need.cores != Cores::One || need.host_memory.0 > 0;
    need.devices.is_some() || of_host || !need.locks.is_empty() || !need.after.is_empty()
}

/// A rule comes first. Then, as under CTest, the entry's own `TIMEOUT` beats `--timeout` and the tree's setting.
fn time_limit(entry: &Entry, instance: &Instance) -> Option<Duration> {
    let of_rule = instance.rules.last(|rule| rule.timeout).map(f64::from);
    properties::time_limit(of_rule.or(entry.properties.timeout).or(entry.tree.settings.default_timeout)?)
}
