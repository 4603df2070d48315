//! Gives an instance its verdict, or its job, in the order in which lit decides.

use super::facts::{Facts, Hardware, NO_DEVICE, asks_hardware};
use super::gate::{self, Gate, unsupported};
use super::lines::{Expansion, preamble};
use super::need::Claim;
use super::{Action, Instance, Job, Mode, Planner};
use crate::backend::Target;
use crate::config::Format;
use crate::device::Runtime;
use crate::discover::Kind;
use crate::outcome::{Reason, Verdict};
use crate::script::{Expr, Line, Quantity, Script};
use crate::text::shared;
use std::sync::Arc;

/// An action on one target, with how each `%if` went there.
struct Decision {
    action: Action,
    branches: Vec<Option<bool>>,
}

impl From<Action> for Decision {
    fn from(action: Action) -> Decision {
        Decision { action, branches: Vec::new() }
    }
}

impl Planner {
    pub(super) fn decide_one(&self, instance: &mut Instance) -> anyhow::Result<()> {
        let script = match self.script_to_decide(instance) {
            Ok(script) => script,
            Err(action) => {
                instance.action = action;
                return Ok(());
            }
        };
        if matches!(instance.test.kind, Kind::Script) {
            self.spelling.warn(&instance.test, &script);
        }
        if instance.test.config().backends.is_empty() && self.needs_implied_target(instance, &script) {
            instance.script = Some(script.clone());
            return self.decide_among_pools(instance, &script);
        }
        instance.action = self.decide_on(instance, &script, instance.target.as_deref())?.action;
        Ok(())
    }

    /// The script, or the verdict if there is no getting that far. A test with no directives has an empty one.
    fn script_to_decide(&self, instance: &Instance) -> Result<Arc<Script>, Action> {
        let test = &instance.test;
        let is_gtest = matches!(test.kind, Kind::GoogleTest(_));
        if let Some(reason) = test.config().unsupported.as_deref().filter(|_| !is_gtest) {
            return Err(Action::Decided(Verdict::Unsupported(shared(reason).into()), shared("Test is unsupported")));
        }
        match &test.kind {
            // Faults are for the format to report, which may have its own idea of a directive.
            Kind::Python(python) if python.has_directives => Ok(instance.read().unwrap_or_default()),
            Kind::Python(_) | Kind::GoogleTest(_) => Ok(Arc::default()),
            Kind::Script => {
                let unresolved = |log: String| Action::Decided(Verdict::Unresolved, log.into());
                let script = instance.read().map_err(|error| unresolved(error.describe(&test.source_path())))?;
                if script.has_command() || !preamble(test).is_empty() {
                    return Ok(script);
                }
                let hints = script
                    .near_misses
                    .iter()
                    .map(|miss| format!("\n{}:{}: {miss}", test.source_path().display(), miss.line));
                Err(unresolved(hints.fold("Test has no 'RUN:' line".to_owned(), |log, hint| log + &hint)))
            }
        }
    }

    /// Whether a test of a suite with no backends is worth probing a runtime for.
    fn needs_implied_target(&self, instance: &Instance, script: &Script) -> bool {
        let config = instance.test.config();
        let asks = |expr: &Expr| expr.atoms().into_iter().any(|atom| asks_hardware(atom, config));
        let could_ask = |text: &str| {
            text.contains("%if ")
                && [NO_DEVICE, "gpu-", Quantity::WarpSize.name()].iter().any(|word| text.contains(word))
        };
        let of_config = config.substitutions.entries().iter().filter(|_| config.recursion_limit.is_some());
        let of_config = of_config.map(|entry| &entry.value).chain(preamble(&instance.test)).map(String::as_str);
        self.options.pin_all
            || script.conditions().any(|condition| asks(&condition.expr))
            || (script.texts().chain(of_config).any(could_ask)
                && self.survey(instance, script).branches.iter().any(asks))
    }

    /// Such a test has one instance: it may use any pool on which it would run the same way.
    fn decide_among_pools(&self, instance: &mut Instance, script: &Script) -> anyhow::Result<()> {
        let mut pools = self.machine.implied_targets();
        pools.sort_by_key(|pool| std::cmp::Reverse(Hardware::of(Some(pool)).measures));
        let decide = |pool: &Arc<Target>| self.decide_on(instance, script, Some(pool));
        let mut decisions = pools.iter().map(decide).collect::<anyhow::Result<Vec<_>>>()?;
        let chosen = decisions.iter().position(|decision| matches!(decision.action, Action::Run(_))).unwrap_or(0);
        let (pool, mut decision) = (pools.remove(chosen), decisions.remove(chosen));
        if let Action::Run(Job { lease: Some(need), expect_failure, .. }) = &mut decision.action {
            let alike = pools.iter().zip(&decisions).filter(|(other, theirs)| {
                let same_job = matches!(&theirs.action, Action::Run(job) if job.expect_failure == *expect_failure
                    && job.lease.as_ref().is_some_and(|lease| (lease.memory, lease.count) == (need.memory, 1)));
                same_job && need.count == 1 && other.runtime == pool.runtime && theirs.branches == decision.branches
            });
            need.devices = need.devices.iter().chain(alike.flat_map(|(other, _)| &other.devices)).cloned().collect();
        }
        (instance.target, instance.action) = (Some(pool), decision.action);
        Ok(())
    }

    fn decide_on(&self, instance: &Instance, script: &Script, target: Option<&Target>) -> anyhow::Result<Decision> {
        let (options, test) = (&self.options, &instance.test);
        let facts = Facts::new(self, test, target);
        let mut gate = Gate::of(script);
        if options.unsupported_not.has(instance) {
            gate.unsupported = &[];
        } else if options.unsupported.has(instance) && !matches!(test.kind, Kind::GoogleTest(_)) {
            return Ok(unsupported("named by --unsupported").into());
        }
        let listed = script.xfail.iter().any(|condition| facts.value(&condition.expr) == Some(true));
        let expect_failure = (listed || options.xfail.has(instance)) && !options.xfail_not.has(instance);
        if !matches!(test.kind, Kind::Script) {
            return Ok(self.decide_whole(gate, facts, expect_failure).into());
        }
        if expect_failure && options.exclude_xfail {
            return Ok(Action::Decided(Verdict::Excluded, "excluding XFAIL tests".into()).into());
        }
        if !instance.named && !test.config().backends.is_empty() && self.survey(instance, script).uses_target {
            return Ok(unsupported("no backend of the suite takes this file: see each backend's suffixes").into());
        }
        // A missing toolchain is the better reason, unless no device at all would let the test run here.
        let could_run = target.is_some() && gate.is_open(facts.supposing(None));
        let expansion = could_run.then(|| self.expand(instance, script, facts, instance.scratch()));
        let Expansion { lines, branches, missing_toolchain } =
            expansion.unwrap_or(Expansion { lines: Ok(Vec::new()), branches: Vec::new(), missing_toolchain: None });
        // A fault in the lines is reported when they are to run, as it is by lit.
        let lines = lines.unwrap_or_default();
        let prebuilt = options.mode == Mode::RunOnly && lines.iter().any(Line::runs);
        let retries = script.allow_retries.unwrap_or(test.config().retries);
        let mut job = Job { retries, expect_failure, prebuilt, ..Job::default() };
        let left_to_other_half = self.left_to_other_half(script, &lines, &branches, facts);
        if let (Some(why), Some(target), None) = (missing_toolchain, target, &left_to_other_half)
            && lines.iter().zip(self.is_run(&job, &lines)).any(|(line, is_run)| is_run && line.compiles())
        {
            anyhow::ensure!(
                !options.backends_chosen,
                "--backend {}: {} has to compile, but {why}",
                target.backend,
                test.path
            );
            return Ok(unsupported(format!("no {} toolchain: {why}", target.backend)).into());
        }
        if let Some(refusal) = gate.refusal(facts).or(left_to_other_half) {
            return Ok(refusal.into());
        }
        if options.no_execute {
            return Ok(Action::Decided(if expect_failure { Verdict::XPass } else { Verdict::Pass }, "".into()).into());
        }
        self.place(&mut job, gate, &lines, &branches, facts);
        if let Some(reason) = job.build_only.take_if(|_| prebuilt) {
            return Ok(unsupported(reason).into());
        }
        if let Some(line) = lines.iter().zip(self.is_run(&job, &lines)).find(|(line, is_run)| *is_run && line.undecided)
        {
            let cause = "this line builds, and its %if needs a device, which --mode build-only does not have";
            let error = crate::script::Error { line: line.0.number, cause: cause.to_owned() };
            return Ok(Action::Decided(Verdict::Unresolved, error.describe(&test.source_path()).into()).into());
        }
        Ok(Decision { action: Action::Run(job), branches: branches.iter().map(|branch| facts.value(branch)).collect() })
    }

    /// A format that runs a test in one piece holds its lease throughout. A Python one applies XFAIL itself.
    fn decide_whole(&self, gate: Gate<'_>, facts: Facts<'_>, expect_failure: bool) -> Action {
        if let Some(refusal) = gate.refusal(facts).filter(|_| !gate.is_open(facts) && facts.target.is_some()) {
            return refusal;
        }
        let claim = Claim::of(gate, &[], facts);
        let lease = claim.on(facts, true).filter(|_| claim.is_made() || self.options.pin_all);
        let expect_failure = expect_failure && matches!(facts.test.kind, Kind::GoogleTest(_));
        Action::Run(Job { lease, expect_failure, ..Job::default() })
    }

    /// A test with no `%{run}` cannot be split: it runs where it is built, unless it asks about the device.
    fn left_to_other_half(
        &self,
        script: &Script,
        lines: &[Line],
        branches: &[Expr],
        facts: Facts<'_>,
    ) -> Option<Action> {
        if self.options.mode == Mode::Full || lines.iter().any(Line::runs) {
            return None;
        }
        let elsewhere = facts.target.is_some_and(|target| target.runtime != Runtime::Host);
        let mut exprs = script.conditions().map(|condition| &condition.expr).chain(branches);
        let asks_device = elsewhere && exprs.any(|expr| facts.supposing(None).value(expr).is_none());
        match (self.options.mode, asks_device) {
            (Mode::BuildOnly, true) => {
                Some(unsupported("asks about the device and has no %{run}: left to --mode run-only"))
            }
            (Mode::RunOnly, false) => Some(unsupported("has no %{run}: --mode build-only gives its verdict")),
            _ => None,
        }
    }

    /// Settles where the `%{run}` lines go: on a leased device, on the CPU, or nowhere.
    fn place(&self, job: &mut Job, gate: Gate<'_>, lines: &[Line], branches: &[Expr], facts: Facts<'_>) {
        let Some(target) = facts.target else { return };
        let config = facts.test.config();
        let Some(first_run) = lines.iter().position(Line::runs) else {
            let claim = Claim::of(gate, branches, facts);
            let pinned = claim.is_made() || (self.options.pin_all && config.backends.is_empty());
            job.lease = claim.on(facts, true).filter(|_| pinned);
            return;
        };
        let built_not_run =
            |why: &str| Some(Reason { text: format!("built, not run: {why}").into(), line: lines[first_run].number });
        match facts.hardware.filter(|_| self.options.mode != Mode::BuildOnly) {
            None => job.build_only = built_not_run("--mode build-only"),
            Some(hardware) if hardware.no_device => {
                let wants_none = !gate.is_open(facts.supposing(Some(Hardware { no_device: false, ..hardware })));
                if target.runtime != Runtime::Host && !wants_none {
                    job.build_only = built_not_run(&gate::no_device(facts));
                }
            }
            Some(_) => {
                let in_one_piece = matches!(config.format, Format::Shell { external: true, .. });
                let builds_first = self.is_run(job, lines)[..first_run].contains(&true);
                job.lease = Claim::of(gate, branches, facts).on(facts, in_one_piece || !builds_first);
            }
        }
    }
}
