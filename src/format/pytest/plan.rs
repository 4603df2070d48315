//! Gives cases their targets and their jobs.

use super::crew::Workers;
use super::execute::CaseWork;
use super::protocol::{Entry, file_of};
use crate::config::Rule;
use crate::format::cases::plan::{excuse_for_no_device, on_backends};
use crate::format::crew::Seat;
use crate::format::planning::{self, Candidate};
use crate::format::{Action, Format, Instance, Test};
use crate::plan::{Mode, Planner, Refusal};
use rlit_device::{Kind, Runtime};
use rlit_verdict::Verdict;
use std::sync::Arc;

/// What a case has from its markers and its fixtures. Many cases share one value.
pub struct CaseTraits {
    pub labels: Vec<Arc<str>>,
    pub unit: String,
    pub is_bound: bool,
    pub rules: Vec<Arc<Rule>>,
}

pub struct Case {
    pub workers: Arc<Workers>,
    /// In pytest's order.
    pub position: u32,
    pub traits: Arc<CaseTraits>,
    /// Errors in collection keep every case from running.
    pub is_interrupted: bool,
}

impl Case {
    fn id(&self) -> &Arc<str> {
        &self.workers.roster.ids[self.position as usize]
    }

    fn decide(&self, candidate: &Candidate<'_>) -> Action {
        let refusal = || candidate.gate().refusal(candidate.features).map(Action::from);
        if let Some(action) = candidate.left_out_by_flag().or_else(refusal).or_else(|| candidate.not_executed()) {
            return action;
        }
        let no_device = excuse_for_no_device(candidate);
        let work = CaseWork { workers: self.workers.clone(), position: self.position, no_device };
        let has_device = candidate.features.target.is_some_and(|target| target.runtime != Runtime::Host);
        Action::Run(candidate.job_in_one_stage(Arc::new(work), has_device))
    }
}

impl Format for Case {
    /// The id without its file, such as `TestSum::test_empty[float]`.
    fn case_name(&self) -> Option<&str> {
        let id = &**self.id();
        Some(id.split_once("::").map_or_else(|| id.rsplit('/').next().unwrap_or(id), |(_, name)| name))
    }

    fn labels(&self) -> &[Arc<str>] {
        &self.traits.labels
    }

    fn rules(&self) -> &[Arc<Rule>] {
        &self.traits.rules
    }

    fn seat(&self) -> Option<Seat<'_>> {
        let CaseTraits { unit, is_bound, .. } = &*self.traits;
        let (file, unit) = (file_of(self.id()), Some(&**unit).filter(|unit| !unit.is_empty()));
        Some(Seat { crew: &*self.workers, position: self.position, file, unit, is_bound: *is_bound })
    }

    fn shard_key(&self, test: &Test) -> Arc<str> {
        if self.traits.unit.is_empty() { test.path.clone() } else { self.traits.unit.as_str().into() }
    }

    fn instances(&self, plain: Instance, planner: &Planner) -> Vec<Instance> {
        let folder = plain.test.folder.clone();
        on_backends(plain, &folder.config.backends, planner)
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        let not_now = match planner.options.mode {
            Mode::BuildOnly => Some(Refusal::because("has nothing to build: left to --mode run-only").into()),
            _ if self.is_interrupted => {
                Some(Action::Decided(Verdict::Skipped("pytest had errors in collection".into()), "".into()))
            }
            _ => planning::switched_off(instance),
        };
        match (not_now, instance.script()) {
            (Some(action), _) => instance.action = action,
            (None, Err(error)) => instance.action = Action::Decided(Verdict::Unresolved, error.cause.into()),
            (None, Ok(script)) => {
                // Nothing says which cases use a device, so on a machine with a GPU each gets a lease.
                let targets = || planner.machine.implied_targets();
                let has_gpu = || targets().iter().flat_map(|it| &it.devices).any(|device| device.kind == Kind::Gpu);
                let implied = planning::asks_for_implied_target(instance, &script, planner)
                    || (instance.test.config().backends.is_empty() && has_gpu());
                planning::settle(instance, &script, implied, planner, |candidate| Ok(self.decide(&candidate).into()))?;
            }
        }
        match &instance.action {
            Action::Run(_) => self.workers.plan(self.position),
            Action::Decided(Verdict::Unsupported(reason), _) if self.workers.roster.has_reports => {
                let entry =
                    Entry::MadeUp { name: self.id().clone(), outcome: "skipped", text: reason.text.to_string() };
                self.workers.record(self.position, None, Some(entry));
            }
            Action::Decided(..) => {}
        }
        Ok(())
    }

    fn gpus_wanted(&self, instance: &Instance, planner: &Planner) -> u32 {
        let may_use_one = instance.test.config().backends.is_empty() || instance.named;
        planning::gpus_asked(instance, &instance.script().unwrap_or_default(), &[], may_use_one, planner)
    }
}

/// A file or class that could not be collected, or that skipped itself as it was imported.
pub struct Uncollected {
    pub verdict: Verdict,
    pub log: Arc<str>,
}

impl Format for Uncollected {
    fn is_only_a_verdict(&self) -> bool {
        true
    }

    fn instances(&self, plain: Instance, _: &Planner) -> Vec<Instance> {
        vec![plain]
    }

    fn plan(&self, instance: &mut Instance, _: &Planner) -> anyhow::Result<()> {
        instance.action = Action::Decided(self.verdict.clone(), self.log.clone());
        Ok(())
    }
}
