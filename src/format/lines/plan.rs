//! Gives an instance its verdict, or its commands, in the order in which lit decides.

use super::survey::survey;
use super::work::{Commands, PlannedLine, Split};
use super::{paths, preamble, recipe, split, uses_external_shell};
use crate::format::planning::{self, Candidate, Decision};
use crate::format::skipping::SkippingLines;
use crate::format::{Action, Instance, Job, Part};
use crate::plan::expand::{Values, expander};
use crate::plan::features::{NO_DEVICE, asks_device};
use crate::plan::{Minimum, Mode, Planner, Refusal, gate};
use rlit_base::dialect::Dialect;
use rlit_device::Runtime;
use rlit_script::{self as script, Expr, Line, Quantity, Script, TargetValues};
use rlit_shell as shell;
use rlit_verdict::{Reason, Verdict};
use std::cell::RefCell;
use std::sync::Arc;

pub fn plan(instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
    let script = match runnable_script(instance) {
        Ok(script) => script,
        Err(action) => {
            instance.action = action;
            return Ok(());
        }
    };
    planner.spelling.warn(&instance.test.folder.config, || instance.test.source_path(), &script);
    let implied =
        planning::asks_for_implied_target(instance, &script, planner) || branches_on_device(instance, &script, planner);
    planning::settle(instance, &script, implied, planner, |candidate| decide(&candidate))
}

fn unresolved(log: String) -> Action {
    Action::Decided(Verdict::Unresolved, log.into())
}

/// The test's directives, or its verdict if it has no command to run.
fn runnable_script(instance: &Instance) -> Result<Arc<Script>, Action> {
    if let Some(action) = planning::switched_off(instance) {
        return Err(action);
    }
    let test = &instance.test;
    let script = instance.script().map_err(|error| unresolved(error.describe(&test.source_path())))?;
    if script.has_command() || !preamble(test).is_empty() {
        return Ok(script);
    }
    let hints =
        script.near_misses.iter().map(|miss| format!("\n{}:{}: {miss}", test.source_path().display(), miss.line));
    Err(unresolved(hints.fold("Test has no 'RUN:' line".to_owned(), |log, hint| log + &hint)))
}

/// Whether a test of a suite with no backends has a `%if` that asks about a device.
fn branches_on_device(instance: &Instance, script: &Script, planner: &Planner) -> bool {
    let config = instance.test.config();
    let could_ask = |text: &str| {
        text.contains("%if ") && [NO_DEVICE, "gpu-", Quantity::WarpSize.name()].iter().any(|word| text.contains(word))
    };
    let of_config = config.substitutions.entries().iter().filter(|_| config.recursion_limit.is_some());
    let of_config = of_config.map(|entry| &entry.value).chain(preamble(&instance.test)).map(String::as_str);
    let asks = |expr: &Expr| expr.atoms().into_iter().any(|atom| asks_device(atom, config));
    config.backends.is_empty()
        && !instance.named
        && script.texts().chain(of_config).any(could_ask)
        && survey(instance, script, planner).branches.iter().any(asks)
}

/// A script expanded for one target.
#[derive(Default)]
struct Expansion {
    lines: Vec<Line>,
    /// Why the lines could not be expanded. lit reports that only for a test that would run.
    fault: Option<script::Error>,
    /// The conditions of its `%if`s.
    branches: Vec<Expr>,
    missing_toolchain: Option<String>,
}

fn expand(Candidate { instance, script, features, .. }: &Candidate<'_>) -> Expansion {
    let branches = RefCell::new(Vec::new());
    let decide = |expr| {
        let value = features.value(&expr);
        branches.borrow_mut().push(expr);
        value
    };
    let values = instance.backend_target().map(|target| Values::new(target, instance.file_name()));
    let paths = paths(instance, features.planner);
    let target = values.as_ref().map(|values| values as &dyn TargetValues);
    let expanded = expander(&instance.test.folder, &paths, target, &decide).expand(preamble(&instance.test), script);
    let (lines, fault) = expanded.map_or_else(|fault| (Vec::new(), Some(fault)), |lines| (lines, None));
    Expansion {
        lines,
        fault,
        branches: branches.into_inner(),
        missing_toolchain: values.and_then(Values::missing_toolchain),
    }
}

fn decide(candidate: &Candidate<'_>) -> anyhow::Result<Decision> {
    let Candidate { instance, script, features, .. } = *candidate;
    let (options, test, gate) = (&features.planner.options, &instance.test, candidate.gate());
    if let Some(action) = candidate.left_out_by_flag() {
        return Ok(action.into());
    }
    if !instance.named && !test.config().backends.is_empty() && survey(instance, script, features.planner).uses_target {
        return Ok(Refusal::because("no backend of the suite takes this file: see each backend's suffixes").into());
    }
    // A missing toolchain is the better reason, unless no device at all would let the test run here.
    let could_run = gate.is_open(if features.target.is_some() { features.supposing(None) } else { features });
    let expansion = if could_run { expand(candidate) } else { Expansion::default() };
    let Expansion { lines, branches, .. } = &expansion;
    let is_prebuilt = options.mode == Mode::RunOnly && lines.iter().any(Line::runs);
    let part = if is_prebuilt { Part::Run } else { Part::Whole };
    let left_to_other_half = left_to_other_half(candidate, &expansion);
    if let (Some(why), Some(target), None) = (&expansion.missing_toolchain, features.target, &left_to_other_half)
        && lines.iter().zip(split::lines_in(part, options.mode, lines)).any(|(line, is_run)| is_run && line.compiles())
    {
        anyhow::ensure!(
            !options.backends_chosen,
            "--backend {}: {} has to compile, but {why}",
            target.backend,
            test.path
        );
        return Ok(Refusal::because(format!("no {} toolchain: {why}", target.backend)).into());
    }
    if let Some(action) = gate.refusal(features).or(left_to_other_half).map(Action::from).or(candidate.not_executed()) {
        return Ok(action.into());
    }
    let action = match why_not_run(candidate, lines) {
        Some(reason) if is_prebuilt => Refusal::because(reason).into(),
        Some(reason) => job(candidate, &expansion, Part::Build, Some(reason)).map_or_else(unresolved, Action::Run),
        None => job(candidate, &expansion, part, None).map_or_else(unresolved, Action::Run),
    };
    let is_leased = matches!(&action, Action::Run(job) if job.devices().is_some());
    if is_leased && !lines.iter().any(Line::runs) && features.target.is_some_and(|it| it.emulator().is_some()) {
        return Ok(Refusal::because("needs a device, but has no %{run} to start a program under the emulator").into());
    }
    Ok(Decision { action, branches: branches.iter().map(|branch| features.value(branch)).collect() })
}

/// A test with no `%{run}` cannot be split: it runs where it is built, unless it asks about the device.
fn left_to_other_half(candidate: &Candidate<'_>, expansion: &Expansion) -> Option<Refusal> {
    let (features, mode) = (candidate.features, candidate.features.planner.options.mode);
    if mode == Mode::Full || expansion.lines.iter().any(Line::runs) {
        return None;
    }
    let elsewhere = features.target.is_some_and(|target| target.runtime != Runtime::Host);
    let blind = features.supposing(None);
    let asks_device = elsewhere
        && (candidate.conditions.all().any(|condition| blind.meets(condition).is_none())
            || expansion.branches.iter().any(|branch| blind.value(branch).is_none()));
    match (mode, asks_device) {
        (Mode::BuildOnly, true) => {
            Some(Refusal::because("asks about the device and has no %{run}: left to --mode run-only"))
        }
        (Mode::RunOnly, false) => Some(Refusal::because("has no %{run}: --mode build-only gives its verdict")),
        _ => None,
    }
}

/// Why the `%{run}` lines cannot run here, if they cannot. The test is then only built.
fn why_not_run(candidate: &Candidate<'_>, lines: &[Line]) -> Option<Reason> {
    let features = candidate.features;
    let (target, first_run) = (features.target?, lines.iter().find(|line| line.runs())?);
    let why = match features.hardware.filter(|_| features.planner.options.mode != Mode::BuildOnly) {
        None => "--mode build-only".to_owned(),
        Some(mut hardware) if hardware.no_device && target.runtime != Runtime::Host => {
            hardware.no_device = false;
            let wants_a_device = candidate.gate().is_open(features.supposing(Some(hardware)));
            wants_a_device.then(|| gate::no_device(features))?
        }
        Some(_) => return None,
    };
    Some(Reason { text: rlit_base::text::shared(&format!("built, not run: {why}")), line: first_run.number })
}

/// Checks every line before any runs. The error is the log of an UNRESOLVED test.
fn job(candidate: &Candidate<'_>, expansion: &Expansion, part: Part, built: Option<Reason>) -> Result<Job, String> {
    let (test, features) = (&candidate.instance.test, candidate.features);
    let (options, lines) = (&features.planner.options, &expansion.lines);
    if let Some(fault) = &expansion.fault {
        return Err(fault.describe(&test.source_path()));
    }
    let is_run = split::lines_in(part, options.mode, lines);
    if let Some((line, _)) = lines.iter().zip(&is_run).find(|(line, is_run)| **is_run && line.undecided) {
        let cause = "this line builds, and its %if needs a device, which --mode build-only does not have".to_owned();
        return Err(script::Error { line: line.number, cause }.describe(&test.source_path()));
    }
    let planned: Box<[_]> = lines.iter().zip(&is_run).map(|(line, &is_run)| PlannedLine::new(line, is_run)).collect();
    if !uses_external_shell(test) {
        planned.iter().try_for_each(|line| shell::check_syntax(&line.command("env"), test.suite().dialect))?;
    }

    let minimum = Minimum::of(candidate.gate(), &expansion.branches, features);
    let is_pinned = (options.pin_all || candidate.instance.named) && test.config().backends.is_empty();
    let devices = match lines.iter().position(Line::runs) {
        _ if part == Part::Build => None,
        Some(first_run) => {
            minimum.on_devices(features, uses_external_shell(test) || !is_run[..first_run].contains(&true))
        }
        None if minimum.asks_for_device() || is_pinned => {
            // The internal shell asks for the lease at the first command that is no compiler or text tool.
            minimum.on_devices(features, uses_external_shell(test))
        }
        None => None,
    };
    let is_split = part != Part::Whole && options.mode != Mode::Full;
    let split = is_split.then(|| cut(candidate, lines)).transpose()?;
    let is_python = test.suite().dialect != Dialect::Toml;
    let may_skip = is_python.then(|| SkippingLines::of(candidate.script, minimum.asks_for_device()));
    let may_skip = may_skip.filter(|lines| !lines.is_empty()).map(Box::new);
    let commands = Commands { lines: planned, built_reason: built.map(Box::new), split, may_skip };
    Ok(Job { need: minimum.need(devices), part, ..candidate.job(Arc::new(commands)) })
}

/// The error is the log of a test that `--mode` cannot split.
fn cut(candidate: &Candidate<'_>, lines: &[Line]) -> Result<Box<Split>, String> {
    let instance = candidate.instance;
    let (mut cwd, mut output) = (instance.test.exec_path(), instance.scratch());
    cwd.pop();
    output.pop();
    let halves = split::halves(lines, &cwd, &output).map_err(|error| error.describe(&instance.test.source_path()))?;
    Ok(Box::new(Split { halves, recipe: recipe::recipe(candidate) }))
}
