//! Gives cases their targets and their jobs.

use super::attempt::Wanted;
use super::batch::Batch;
use super::find::ProgramFile;
use super::listing::{CaseId, Command};
use super::program::Program;
use super::runtimes::{self, Membership};
use crate::backend::Spec;
use crate::executable::Framework;
use crate::format::amending::Amending;
use crate::format::planning::{self, Candidate};
use crate::format::wrapper::trial;
use crate::format::{Action, Batching, Context, Execution, Format, Instance, Member, Work, in_one_stage};
use crate::plan::features::asks_target;
use crate::plan::{AppliedRules, Conditions, Mode, Planner, Refusal, gate};
use rlit_device::{Device, Runtime};
use rlit_shell::{self as shell, RUN_MARKER};
use rlit_verdict::{TestName, Verdict};
use std::any::Any;
use std::ffi::OsString;
use std::sync::Arc;

/// A program of a suite, with its cases.
pub struct Listed {
    pub framework: Framework,
    pub file: ProgramFile,
    pub program: Program,
    pub membership: Membership,
    /// Tells it from every other program of the run.
    pub key: Arc<str>,
    /// `--no-gtest-sharding`.
    pub one_process: bool,
    /// Into how many shards lit's own format would cut it.
    pub lit_shards: usize,
}

pub struct CaseTest {
    pub listed: Arc<Listed>,
    pub id: CaseId,
    /// How many cases that are not hidden come before it.
    pub position: u32,
}

impl Format for CaseTest {
    fn case_name(&self) -> Option<&str> {
        Some(&self.listed.program.case(self.id).name)
    }

    fn case_id(&self) -> Option<CaseId> {
        Some(self.id)
    }

    fn labels(&self) -> &[Arc<str>] {
        &self.listed.program.case(self.id).labels
    }

    fn is_hidden(&self) -> bool {
        self.listed.program.case(self.id).hidden
    }

    fn instances(&self, plain: Instance, planner: &Planner) -> Vec<Instance> {
        let has_device_feature = || self.listed.has_device_feature(&plain, planner);
        let backends = self.listed.membership.backends(plain.test.config(), has_device_feature);
        on_backends(plain, backends, planner)
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        let is_in_failing_part = self.is_in_part_named_by_xfail(instance, planner);
        let on_card = self.listed.uses_implied_card(instance, planner);
        decide(instance, on_card, planner, |candidate| {
            let (listed, no_device) = (self.listed.clone(), excuse_for_no_device(candidate));
            let work = Arc::new(CaseWork { listed, id: self.id, no_device, may_fail: is_in_failing_part });
            run(candidate, work, on_card, planner)
        })
    }
}

impl CaseTest {
    /// Whether `--xfail` names the case's program, or the shard of lit's that it would be in, and `--xfail-not` does not.
    fn is_in_part_named_by_xfail(&self, instance: &Instance, planner: &Planner) -> bool {
        let (options, Listed { file, lit_shards, .. }) = (&planner.options, &*self.listed);
        if options.xfail.is_empty() {
            return false;
        }
        let shard = format!("{}/{}/{lit_shards}", file.name, self.position as usize % lit_shards.max(&1));
        let parts = [file.name.as_str(), &shard].map(|path| TestName { path: path.into(), ..instance.name() });
        parts.iter().any(|part| options.xfail.has(part, None) && !options.xfail_not.has(part, None))
            && !options.xfail_not.has(&instance.name(), self.case_name())
    }
}

impl Listed {
    /// Whether the suite has no backends, and the program links the runtime of the cards that such a suite gets.
    fn uses_implied_card(&self, any_case: &Instance, planner: &Planner) -> bool {
        let config = any_case.test.config();
        let has_cards = |runtime| {
            planner
                .machine
                .implied_targets()
                .iter()
                .any(|target| target.runtime == runtime && !target.devices.is_empty())
        };
        config.backends.is_empty()
            && [Runtime::Hip, Runtime::Cuda].into_iter().any(|it| self.membership.uses(it, config) && has_cards(it))
    }

    /// Whether the config or a rule asks about the target of some case. `any_case` is one of the program's instances.
    fn has_device_feature(&self, any_case: &Instance, planner: &Planner) -> bool {
        let (config, script) = (any_case.test.config(), any_case.script().unwrap_or_default());
        let asks = |rules| {
            let rules = AppliedRules::new(rules);
            Conditions::of(&script, &rules).all().flat_map(|it| it.expr.atoms()).any(|atom| asks_target(atom, config))
        };
        let sets = [&config.rules, &planner.options.rules];
        let prefix = self.path_prefix(any_case);
        let of_case = |id| {
            let name = &*self.program.case(id).name;
            let path = self.path_of(prefix, id);
            sets.iter().flat_map(|rules| rules.matching(&path, Some(name))).collect()
        };
        asks(sets.iter().flat_map(|rules| rules.all().iter().cloned()).collect())
            && self.program.ids().map(of_case).any(asks)
    }

    /// The path of a case in its suite. `prefix` ends in a slash or is empty.
    pub fn path_of(&self, prefix: &str, id: CaseId) -> String {
        let name = &self.program.case(id).name;
        match self.framework {
            Framework::GoogleTest => format!("{prefix}{}", name.replacen('.', "/", 1)),
            Framework::Catch2 => format!("{prefix}{name}"),
        }
    }

    /// What the paths of the cases start with, given one of them.
    fn path_prefix<'a>(&self, case: &'a Instance) -> &'a str {
        let name = case.test.format.case_name().unwrap_or_default();
        &case.test.path[..case.test.path.len() - name.len()]
    }
}

/// An instance on each target of the backends, or the plain one if there is no backend.
pub fn on_backends(plain: Instance, backends: &[Arc<Spec>], planner: &Planner) -> Vec<Instance> {
    if backends.is_empty() || plain.test.config().unsupported.is_some() {
        return planning::on_host(plain, planner);
    }
    let specs: Vec<&Spec> = backends.iter().map(|spec| &**spec).collect();
    let targets = planner.machine.targets(&specs, &plain.test.config().env);
    targets.into_iter().flatten().map(|target| plain.on(target)).collect()
}

/// Sets the instance's action to what `run` gives, unless its config, its rules or a flag keep it from running.
/// With `on_card`, it gets the target of a suite with no backends even if nothing asks for one.
pub fn decide(
    instance: &mut Instance,
    on_card: bool,
    planner: &Planner,
    run: impl Fn(&Candidate<'_>) -> Action,
) -> anyhow::Result<()> {
    let script = match (planning::switched_off(instance), instance.script()) {
        (None, Ok(script)) => script,
        (Some(action), _) => {
            instance.action = action;
            return Ok(());
        }
        (None, Err(error)) => {
            instance.action = Action::Decided(Verdict::Unresolved, error.cause.into());
            return Ok(());
        }
    };
    let implied = on_card || planning::asks_for_implied_target(instance, &script, planner);
    planning::settle(instance, &script, implied, planner, |candidate| {
        let has_device_target = candidate.features.target.is_some_and(|target| target.runtime != Runtime::Host);
        let is_left_to_run_stage = has_device_target && planner.options.mode == Mode::BuildOnly;
        let refusal = || {
            let not_now = is_left_to_run_stage.then(|| Refusal::because("built, not run: --mode build-only"));
            candidate.gate().refusal(candidate.features).or(not_now).map(Action::from)
        };
        Ok(candidate.left_out_by_flag().or_else(refusal).unwrap_or_else(|| run(&candidate)).into())
    })
}

pub fn run(candidate: &Candidate<'_>, work: Arc<dyn Work>, on_card: bool, planner: &Planner) -> Action {
    let is_pinned = planner.options.pin_all && candidate.instance.test.config().backends.is_empty();
    let is_leased = on_card || is_pinned || candidate.instance.named;
    candidate.not_executed().unwrap_or_else(|| Action::Run(candidate.job_in_one_stage(work, is_leased)))
}

/// The reason to give a case that fails for want of a device. `None` if its target has one, or if it asks for none.
pub fn excuse_for_no_device(candidate: &Candidate<'_>) -> Option<Arc<str>> {
    let features = candidate.features;
    features.target.filter(|target| target.devices.is_empty() && target.runtime != Runtime::Host)?;
    let mut hardware = features.hardware?;
    hardware.no_device = false;
    let with_device = features.supposing(Some(hardware));
    let reason = || rlit_base::text::shared(&format!("needs a device; {}", gate::no_device(features)));
    candidate.gate().is_open(with_device).then(reason)
}

struct CaseWork {
    listed: Arc<Listed>,
    id: CaseId,
    no_device: Option<Arc<str>>,
    /// A failure is XFAIL, and a pass is PASS.
    may_fail: bool,
}

impl CaseWork {
    fn of(member: Member<'_>) -> &CaseWork {
        let work: &dyn Any = &*member.job.work;
        work.downcast_ref().expect("the members of a batch are cases of one program")
    }
}

/// The launcher and the emulator that the backend has for `%{run}`, then `wrapper`, then the program's own words.
fn argv(file: &ProgramFile, instance: &Instance, wrapper: Vec<OsString>) -> Vec<OsString> {
    launcher_words(instance).chain(wrapper).chain(file.argv.iter().cloned()).collect()
}

pub fn launcher_words(instance: &Instance) -> impl Iterator<Item = OsString> {
    let launcher = trial::launcher_of(instance).as_deref().and_then(shlex::split);
    launcher.into_iter().flatten().map(OsString::from)
}

/// What starts the program for the members of `context`, which hold a lease on `devices`.
pub fn command(file: &ProgramFile, context: &Context<'_>, devices: &[Arc<Device>]) -> Command {
    let (member, mut env) = (context.first(), context.environment(devices));
    env.extend(target_variables(member, devices).into_iter().map(|(name, value)| (name.into(), value.into())));
    Command { argv: argv(file, member.instance, context.before_program()), env, cwd: None }
}

/// What `--explain` shows. `line` spells the program's command for a shell.
pub fn explain(
    file: &ProgramFile,
    member: Member<'_>,
    devices: &[Arc<Device>],
    line: impl FnOnce(Command) -> String,
) -> String {
    let instance = member.instance;
    let variables = instance.rules.env().iter().cloned().chain(target_variables(member, devices));
    let settings: String = variables.map(|(name, value)| format!("{name}={} ", shell::quote(&value))).collect();
    let line = line(Command { argv: argv(file, instance, Vec::new()), env: Default::default(), cwd: None });
    match instance.named {
        true => format!("{settings}{line}\n"),
        false => format!("# {}\n{settings}{line}\n", runtimes::why_no_backend(instance.test.config())),
    }
}

/// What `%{run}` would set: the target's name, and the variables that choose the cards, or hide all if there is none.
pub fn target_variables(member: Member<'_>, devices: &[Arc<Device>]) -> Vec<(String, String)> {
    let mut variables = member.placing(devices);
    if let Some(target) = member.instance.target.as_ref().filter(|_| member.instance.named) {
        variables.insert(0, (RUN_MARKER.to_owned(), target.label.to_string()));
        variables.extend(devices.is_empty().then(|| target.pinning(devices)).into_iter().flatten());
    }
    variables
}

impl Work for CaseWork {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| {
            let command = command(&self.listed.file, &context, devices);
            let wanted = context.members.iter().map(|&member| {
                let work = CaseWork::of(member);
                Wanted { case: work.id, time_limit: member.job.time_limit(), no_device: work.no_device.clone() }
            });
            let wanted: Vec<Wanted> = wanted.collect();
            let Listed { program, file, .. } = &*self.listed;
            let batch =
                Batch { program, command: &command, wanted: &wanted, context: &context, outside_path: &file.name };
            // `--xfail` allows failures by naming the program or one of lit's shards.
            batch.run(&mut Amending::new(observer, |member, attempt| {
                let concerned = member.map_or(&context.members[..], |member| &context.members[member..=member]);
                if *attempt.verdict() == Verdict::Fail && concerned.iter().all(|&it| CaseWork::of(it).may_fail) {
                    attempt.extra_mut().may_fail = true;
                }
            }));
        })
    }

    fn splits_a_process(&self) -> bool {
        true
    }

    fn batching(&self) -> Option<Batching> {
        let Listed { key, program, one_process, .. } = &*self.listed;
        Some(Batching { program: key.clone(), start_cost: program.start_cost, one_process: *one_process })
    }

    fn commands(&self, member: Member<'_>, devices: &[Arc<Device>]) -> String {
        explain(&self.listed.file, member, devices, |command| self.listed.program.command_for(&command, self.id))
    }
}
