//! The steps of planning that all formats share.
//!
//! Planning has two steps, so that filters and shards can act on names before anything costly is asked: [`spread`]
//! names the instances, and [`plan_all`] gives a verdict or a job to those that are left.

use super::known::KnownFailures;
use super::{Action, Instance, Job, Part, Test, Work};
use crate::backend::Target;
use crate::config::Config;
use crate::plan::spelling::Misspelling;
use crate::plan::{
    AppliedRules, Conditions, Features, Gate, Minimum, Mode, Names, Planner, Refusal, Sight, TestVariables, features,
    gate, need,
};
use rayon::prelude::*;
use rlit_base::dialect::Dialect;
use rlit_script::{Atom, Condition, Expr, Quantity, Script, near_miss};
use rlit_verdict::{Verdict, decide_unrun};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::sync::Arc;

/// With fewer tests than this, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 16;

/// Instances by name only. They cannot run until [`plan_all`] has seen them.
#[derive(Default)]
pub struct Spread {
    pub instances: Vec<Instance>,
    /// Tests that have no instance on the selected backends.
    pub excluded: Vec<Instance>,
}

/// The test under its plain name, with the rules that apply to it.
pub fn with_rules(test: Test, planner: &Planner) -> Instance {
    let case = test.format.case_name();
    let entry = test.format.links().map(|links| &*links.path).filter(|entry| *entry != &*test.path);
    let mut rules = test.format.rules().to_vec();
    rules.extend(test.config().rules.matching_in(entry, &test.path, case));
    rules.extend(planner.options.rules.matching_in(entry, &test.path, case));
    Instance::plain(test, AppliedRules::with_given(rules, Some(&planner.options.given)))
}

/// One instance for each test and target. Only the formats of suites that have backends are asked.
pub fn spread(tests: Vec<Test>, planner: &Planner) -> Spread {
    let mut instances: Vec<_> = tests.into_iter().map(|test| with_rules(test, planner)).collect();
    mark_shared_exec_paths(&mut instances);
    let targeted: Vec<_> = instances.extract_if(.., |plain| !plain.test.config().backends.is_empty()).collect();
    let on_targets = |plain: &Instance| plain.test.format.instances(plain.clone(), planner);
    let each: Vec<_> = match targeted.len() {
        ..PARALLEL_FROM => targeted.iter().map(on_targets).collect(),
        _ => targeted.par_iter().map(on_targets).collect(),
    };
    if planner.options.each_device || planner.options.each_arch {
        instances = on_chosen_targets(instances, &targeted, planner);
    }
    let mut spread = Spread { instances, excluded: Vec::new() };
    for (plain, instances) in targeted.into_iter().zip(each) {
        if instances.is_empty() {
            spread.excluded.push(plain);
        }
        spread.instances.extend(instances);
    }
    spread
}

/// Gives the tests with no backends an instance on each target of `--arch`, or else on each card under `--each-device`.
/// In a suite of which some tests are `targeted`, the backends say what an arch is for, and `--arch` leaves the others alone.
fn on_chosen_targets(instances: Vec<Instance>, targeted: &[Instance], planner: &Planner) -> Vec<Instance> {
    let suite = |instance: &Instance| Arc::as_ptr(&instance.test.folder.suite);
    let declaring: HashSet<_> = targeted.iter().map(suite).collect();
    // Such a test has no build that an arch could change.
    let takes_archs = planner.options.each_arch && planner.options.mode != Mode::BuildOnly;
    let of_archs = LazyCell::new(|| if takes_archs { planner.machine.targets_of_archs() } else { Vec::new() });
    let cards = LazyCell::new(|| {
        let targets = planner.options.each_device.then(|| planner.machine.implied_targets());
        Vec::from_iter(targets.into_iter().flatten().filter(|target| !target.devices.is_empty()))
    });
    let place = |plain: Instance| {
        let declares = declaring.contains(&suite(&plain)) || !plain.test.suite().root.backends.is_empty();
        match if declares || of_archs.is_empty() { &cards[..] } else { &of_archs[..] } {
            [] => vec![plain],
            targets => targets.iter().map(|target| plain.on(target.clone())).collect(),
        }
    };
    instances.into_iter().flat_map(place).collect()
}

/// Finds the tests that would get the same `%t` because their suites have one exec root.
fn mark_shared_exec_paths(instances: &mut [Instance]) {
    let runs = instances.chunk_by(|a, b| std::ptr::eq(a.test.suite(), b.test.suite()));
    let suites: HashMap<_, _> = runs.map(|run| (Arc::as_ptr(&run[0].test.folder.suite), run[0].test.suite())).collect();
    let roots: HashSet<_> = suites.values().map(|suite| &suite.exec_root).collect();
    if roots.len() == suites.len() {
        return;
    }
    let mut owners: HashMap<_, HashSet<_>> = HashMap::new();
    for Instance { test, .. } in instances.iter() {
        owners.entry(test.exec_path()).or_default().insert(Arc::as_ptr(&test.folder.suite));
    }
    for instance in instances {
        instance.shares_exec_path = owners[&instance.test.exec_path()].len() > 1;
    }
}

/// The test under its plain name, if the selection keeps the host.
pub(super) fn on_host(plain: Instance, planner: &Planner) -> Vec<Instance> {
    Vec::from_iter(planner.machine.selects("host").then_some(plain))
}

/// Gives each instance its action. Fails if a chosen backend has to compile and cannot.
pub fn plan_all(instances: &mut [Instance], planner: &Planner) -> anyhow::Result<()> {
    let plan = |instance: &mut Instance| {
        match instance.target.as_ref().and_then(|target| target.fault.clone()) {
            Some(fault) => instance.action = Action::Decided(Verdict::Unresolved, fault),
            None => instance.test.format.clone().plan(instance, planner)?,
        }
        settle_cards(instance, planner);
        take_locks(instance);
        instance.script = None;
        Ok(())
    };
    match instances.len() {
        ..PARALLEL_FROM => instances.iter_mut().try_for_each(plan),
        _ => instances.par_iter_mut().try_for_each(plan),
    }
}

fn take_locks(Instance { rules, action, .. }: &mut Instance) {
    if let Action::Run(job) = action {
        rules.locks().for_each(|lock| job.need.get_or_insert_default().locks.push(lock));
    }
}

/// Says which cards a planned test sees, unless its format has.
fn settle_cards(instance: &mut Instance, planner: &Planner) {
    let Instance { test, target: Some(target), rules, action: Action::Run(job), named, .. } = instance else { return };
    let features = Features::new(planner, &test.folder, Some(target));
    // What a rule has asked of one kind of card must hold of the card that the test then uses.
    let has_unlike_cards = !*named && target.allowed.len() > target.devices.len();
    if has_unlike_cards && job.devices().is_none() && rules_ask_target(rules, test.config()) {
        job.need.get_or_insert_default().devices = Minimum::default().on_devices(features, true);
    }
    let Some(need) = &mut job.need else { return };
    let Some(devices) = need.devices.as_mut().filter(|it| matches!(it.sight, Sight::Leased)) else { return };
    let own = TestVariables { of_config: &test.config().env, of_entry: None, of_rules: rules.env() };
    let asks_for_cards = devices.memory.is_some() || devices.count > 1 || devices.exclusive;
    let is_written_for_rlit = test.format.has_directives() && test.suite().dialect == Dialect::Toml && asks_for_cards;
    if test.config().backends.is_empty() && !is_written_for_rlit {
        devices.sight = Sight::Reordered(target.allowed.clone());
    }
    match devices.follow_choice(own, features) {
        Ok(true) => {}
        Ok(false) => need.devices = None,
        Err(refusal) => instance.action = refusal.into(),
    }
}

/// Whether a condition of the rules names a feature of a target, such as its arch.
fn rules_ask_target(rules: &AppliedRules, config: &Config) -> bool {
    asks_kind_of_card(rules.iter().flat_map(|rule| [&rule.requires, &rule.unsupported, &rule.xfail]).flatten(), config)
}

fn asks_kind_of_card<'a>(conditions: impl Iterator<Item = &'a Condition>, config: &Config) -> bool {
    let is_asked = |atom: &Atom| features::asks_target(atom, config) && !features::asks_device(atom, config);
    conditions.flat_map(|condition| condition.expr.atoms()).any(is_asked)
}

/// The verdict of every test in a folder that its config switches off.
pub(super) fn switched_off(instance: &Instance) -> Option<Action> {
    let reason = rlit_base::text::shared(instance.test.config().unsupported.as_deref()?);
    Some(Refusal { reason: reason.into(), log: rlit_base::text::shared("Test is unsupported") }.into())
}

/// An action on one target, with how each of the test's `%if`s went there.
pub(super) struct Decision {
    pub action: Action,
    pub branches: Vec<Option<bool>>,
}

impl<T: Into<Action>> From<T> for Decision {
    fn from(action: T) -> Decision {
        Decision { action: action.into(), branches: Vec::new() }
    }
}

/// One instance on one target, with its conditions and what the command line says of it.
pub(super) struct Candidate<'a> {
    pub instance: &'a Instance,
    pub script: &'a Script,
    pub conditions: Conditions<'a>,
    pub features: Features<'a>,
}

impl<'a> Candidate<'a> {
    pub fn new(instance: &'a Instance, script: &'a Script, target: Option<&'a Target>, planner: &'a Planner) -> Self {
        let conditions = Conditions::of(script, &instance.rules);
        let mut candidate =
            Candidate { instance, script, conditions, features: Features::new(planner, &instance.test.folder, target) };
        if candidate.is_named_in(&planner.options.unsupported_not) {
            candidate.conditions.unsupported.clear();
        }
        candidate
    }

    fn is_named_in(&self, names: &Names) -> bool {
        !names.is_empty() && names.has(&self.instance.name(), self.instance.test.format.case_name())
    }

    pub fn gate(&self) -> Gate<'_> {
        self.conditions.gate()
    }

    pub fn expects_failure(&self) -> bool {
        let options = &self.features.planner.options;
        let listed = self.conditions.xfail.iter().any(|condition| self.features.meets(condition) == Some(true));
        (listed || self.is_named_in(&options.xfail)) && !self.is_named_in(&options.xfail_not)
    }

    /// What `fails-with` makes of the test's expected failure, if a rule whose `xfail` holds has that key.
    pub fn known_failures(&self) -> Option<Arc<KnownFailures>> {
        let holds = |condition: &Condition| self.features.meets(condition) == Some(true);
        let narrowing = || self.instance.rules.iter().filter_map(|rule| Some((rule.fails_with.as_ref()?, &rule.xfail)));
        let patterns = Vec::from_iter(narrowing().filter(|it| it.1.iter().any(holds)).map(|it| it.0.clone()));
        if patterns.is_empty() || !self.expects_failure() {
            return None;
        }
        let narrowed = narrowing().flat_map(|it| it.1).filter(|it| holds(it)).count();
        let covers_any = self.conditions.xfail.iter().filter(|it| holds(it)).count() > narrowed
            || self.is_named_in(&self.features.planner.options.xfail);
        Some(Arc::new(KnownFailures { patterns, covers_any }))
    }

    /// The verdict that `--unsupported` gives it.
    pub fn unsupported_by_flag(&self) -> Option<Action> {
        let options = &self.features.planner.options;
        let named = self.is_named_in(&options.unsupported) && !self.is_named_in(&options.unsupported_not);
        named.then(|| Refusal::because("named by --unsupported").into())
    }

    /// The verdict that `--unsupported` or `--exclude-xfail` gives it.
    pub fn left_out_by_flag(&self) -> Option<Action> {
        let excluded = self.features.planner.options.exclude_xfail && self.expects_failure();
        self.unsupported_by_flag()
            .or(excluded.then(|| Action::Decided(Verdict::Excluded, "excluding XFAIL tests".into())))
    }

    /// The verdict that `--no-execute` gives a test that could run.
    pub fn not_executed(&self) -> Option<Action> {
        let verdict = || decide_unrun(Verdict::Pass, self.expects_failure());
        self.features.planner.options.no_execute.then(|| Action::Decided(verdict(), "".into()))
    }

    /// The test's time limit and retries, from its rules, its directives or its config. It has no need yet.
    pub fn job(&self, work: Arc<dyn Work>) -> Job {
        let (rules, config) = (&self.instance.rules, self.instance.test.config());
        let of_config = config.timeout.map(|seconds| u32::try_from(seconds).unwrap_or(u32::MAX));
        Job {
            work,
            need: None,
            retries: rules.last(|rule| rule.retries).or(self.script.allow_retries).unwrap_or(config.retries),
            timeout_seconds: rules.last(|rule| rule.timeout).or(of_config).and_then(NonZeroU32::new),
            expect_failure: self.expects_failure(),
            known_failures: self.known_failures(),
            part: Part::Whole,
        }
    }

    /// The job of a test that runs in one stage. It is leased if it asks for a device, or if `always_leased`.
    pub fn job_in_one_stage(&self, work: Arc<dyn Work>, always_leased: bool) -> Job {
        let minimum = Minimum::of(self.gate(), &[], self.features);
        let is_leased = always_leased || self.instance.is_placed_by_flag() || minimum.asks_for_device();
        let devices = minimum.on_devices(self.features, true).filter(|_| is_leased);
        Job { need: minimum.need(devices), ..self.job(work) }
    }
}

/// Whether a test of a suite with no backends is worth probing a runtime for, going by its conditions.
pub(super) fn asks_for_implied_target(instance: &Instance, script: &Script, planner: &Planner) -> bool {
    let config = instance.test.config();
    let conditions = Conditions::of(script, &instance.rules);
    let mut atoms = conditions.all().flat_map(|condition| condition.expr.atoms());
    config.backends.is_empty()
        && !instance.named
        && (planner.options.pin_all
            || atoms.any(|atom| features::asks_device(atom, config))
            || rules_ask_target(&instance.rules, config))
}

/// Sets the instance's action to what `decide` gives on its own target.
///
/// With `implied`, the test is in a suite with no backends and wants a device. It runs on the suite's pool. If a
/// rule requires another kind of card, it may use any of the other pools on which it would run the same way.
pub(super) fn settle(
    instance: &mut Instance,
    script: &Script,
    implied: bool,
    planner: &Planner,
    decide: impl Fn(Candidate<'_>) -> anyhow::Result<Decision>,
) -> anyhow::Result<()> {
    let decide_on = |target: Option<&Target>| decide(Candidate::new(instance, script, target, planner));
    // Any such test may use a card without saying so, and would then pass on one of the wrong arch.
    if let Some(target) = instance.target.as_deref().filter(|it| instance.is_placed_by_flag() && it.devices.is_empty())
    {
        let why = gate::no_device(Features::new(planner, &instance.test.folder, Some(target)));
        instance.action = Refusal::because(why).into();
        return Ok(());
    }
    if !implied || instance.named {
        instance.action = decide_on(instance.target.as_deref())?.action;
        return Ok(());
    }
    let mut pools = planner.machine.implied_targets();
    let required = instance.rules.iter().flat_map(|rule| &rule.requires);
    if asks_kind_of_card(required, instance.test.config()) {
        pools.extend(planner.machine.other_pools());
    }
    let mut decisions = pools.iter().map(|pool| decide_on(Some(pool))).collect::<anyhow::Result<Vec<_>>>()?;
    let chosen = decisions.iter().position(|decision| matches!(decision.action, Action::Run(_))).unwrap_or(0);
    let (pool, mut decision) = (pools.remove(chosen), decisions.remove(chosen));
    if let Action::Run(Job { need: Some(need), expect_failure, known_failures: None, .. }) = &mut decision.action
        && let Some(devices) = need.devices.as_mut().filter(|devices| chosen > 0 && devices.count == 1)
    {
        let alike = pools.iter().zip(&decisions).filter(|(other, theirs)| {
            let same_job = matches!(&theirs.action, Action::Run(job) if job.expect_failure == *expect_failure
                && job.known_failures.is_none()
                && job.devices().is_some_and(|theirs| (theirs.memory, theirs.count) == (devices.memory, 1)));
            same_job && other.runtime == pool.runtime && theirs.branches == decision.branches
        });
        devices.pool = devices.pool.iter().chain(alike.flat_map(|(other, _)| &other.devices)).cloned().collect();
    }
    (instance.target, instance.action) = (Some(pool), decision.action);
    Ok(())
}

/// How many GPUs a test's conditions and `branches` ask for. One is the least for a test that `uses_device`.
pub(super) fn gpus_asked(
    instance: &Instance,
    script: &Script,
    branches: &[Expr],
    uses_device: bool,
    planner: &Planner,
) -> u32 {
    let (config, conditions) = (instance.test.config(), Conditions::of(script, &instance.rules));
    let exprs = conditions.all().map(|condition| &condition.expr).chain(branches);
    let asks = exprs.flat_map(Expr::atoms).any(|atom| features::asks_device(atom, config));
    let asks = asks || (config.backends.is_empty() && rules_ask_target(&instance.rules, config));
    let most = need::thresholds(conditions.gate(), &[], Quantity::Count).pop().unwrap_or(0);
    let is_pinned = (planner.options.pin_all || planner.options.each_arch) && config.backends.is_empty();
    let one = uses_device || asks || is_pinned;
    u32::try_from(most).unwrap_or(u32::MAX).max(u32::from(one))
}

/// `--lint`: what is wrong with a test file on every machine, whatever this one has. Each finding comes with its line.
pub fn lint(test: &Test, planner: &Planner) -> Vec<(u32, String)> {
    let source = super::read_source(&test.source_path()).unwrap_or_default();
    let mut findings: Vec<_> = near_miss::thorough(&source).iter().map(|miss| (miss.line, miss.to_string())).collect();
    match super::read_script(test) {
        Ok(script) => {
            findings.extend(script.near_misses.iter().map(|miss| (miss.line, miss.to_string())));
            let misspellings = Misspelling::all(test.config(), &script);
            findings.extend(misspellings.iter().map(|slip| (slip.line.unwrap_or(1), slip.to_string())));
            findings.extend(test.format.lint(&with_rules(test.clone(), planner), &script, planner));
        }
        Err(error) => findings.push((error.line.unwrap_or(1), error.cause)),
    }
    findings.sort_by_key(|(line, _)| *line);
    findings
}
