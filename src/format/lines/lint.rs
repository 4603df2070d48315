//! `--lint`: finds tests that no machine could run, checks that no command reads, and programs that miss `%{run}`.

use super::survey::survey;
use super::{paths, preamble};
use crate::backend::{EMULATED, Spec};
use crate::config::Config;
use crate::format::{Instance, Test};
use crate::plan::expand::expander;
use crate::plan::features::asks_hardware;
use crate::plan::{Conditions, Gate, Hardware, Planner, need};
use rlit_base::dialect::Dialect;
use rlit_device::Runtime;
use rlit_script::{self as script, Atom, Quantity, Script, TargetValues};

/// With more cases than this to try, a test gets the benefit of the doubt.
const MOST_CASES: usize = 1 << 16;

/// Each finding, with its line.
pub fn findings(instance: &Instance, script: &Script, planner: &Planner) -> Vec<(u32, String)> {
    match never_runs(instance, script, planner) {
        Some(finding) => vec![finding],
        None => idle_checks_and_programs(instance, script, planner),
    }
}

/// Stands in for any target.
struct AnyTarget;

impl TargetValues for AnyTarget {
    fn value(&self, name: &str) -> String {
        if name == "build" { "cc %s".into() } else { name.into() }
    }
}

fn idle_checks_and_programs(instance: &Instance, script: &Script, planner: &Planner) -> Vec<(u32, String)> {
    let (test, config, paths) = (&instance.test, instance.test.config(), paths(instance, planner));
    let target = (!config.backends.is_empty()).then_some(&AnyTarget as &dyn TargetValues);
    let lines = expander(&test.folder, &paths, target, &|_| None).expand(preamble(test), script);
    let (Ok(lines), Ok(source)) = (lines, std::fs::read(&paths.source)) else { return Vec::new() };
    let mut findings = script::unused_checks(&source, &paths.source, &lines);
    let conditions = Conditions::of(script, &instance.rules);
    let gives_device = |spec: &Spec| {
        spec.runtime != Runtime::Host
            && spec.takes(instance.file_name())
            && could_run(conditions.gate(), test, Some(spec))
    };
    if config.backends.iter().any(|spec| gives_device(spec)) {
        findings.extend(script::programs_without_run(&paths.source, &lines));
    }
    findings
}

fn never_runs(instance: &Instance, script: &Script, planner: &Planner) -> Option<(u32, String)> {
    let (test, config, conditions) = (&instance.test, instance.test.config(), Conditions::of(script, &instance.rules));
    let gate = conditions.gate();
    if !script.has_command() && preamble(test).is_empty() {
        return Some((1, "the test has no 'RUN:' line".to_owned()));
    }
    let survey = survey(instance, script, planner);
    if let Err(fault) = survey.lines {
        return Some((fault.line.unwrap_or(1), fault.cause));
    }
    let specs: Vec<_> = match survey.uses_target && !config.backends.is_empty() {
        true => {
            config.backends.iter().filter(|spec| spec.takes(instance.file_name())).map(|spec| Some(&**spec)).collect()
        }
        false => vec![None],
    };
    if specs.is_empty() {
        return Some((1, "no backend of the suite takes this file, so it can never run".to_owned()));
    }
    if specs.into_iter().any(|spec| could_run(gate, test, spec)) {
        return None;
    }
    let line = gate.conditions().filter_map(|(condition, _)| condition.line).min().unwrap_or(1);
    Some((line, "no declared target meets the REQUIRES: and UNSUPPORTED: lines, so the test can never run".to_owned()))
}

/// Tries every kind of hardware that the test tells apart, with every value of the features that may vary.
fn could_run(gate: Gate<'_>, test: &Test, spec: Option<&Spec>) -> bool {
    let config = test.config();
    let atoms = gate.conditions().flat_map(|(condition, _)| condition.expr.atoms());
    let varying = atoms.filter(|atom| !asks_hardware(atom, config) && settled(atom, test, spec).is_none());
    let varying: indexmap::IndexSet<_> = varying.map(|atom| atom.text.as_str()).collect();
    let mut machines = vec![Hardware::of(None).with(Quantity::HostMemory, Some(0)).with(Quantity::CpuCount, Some(0))];
    let mut with_device = machines[0];
    (with_device.no_device, with_device.exclusive) = (false, true);
    machines.extend(spec.is_none_or(|spec| spec.runtime != Runtime::Host).then_some(with_device));
    for quantity in Quantity::ALL {
        let amounts = need::thresholds(gate, &[], quantity);
        if amounts.len().saturating_mul(machines.len()) > MOST_CASES {
            return true;
        }
        for machine in machines.clone().into_iter().filter(|machine| !machine.no_device || quantity.is_of_host()) {
            machines.extend(amounts.iter().map(|&amount| machine.with(quantity, Some(amount))));
        }
    }
    if varying.len() > 16 || machines.len() << varying.len() > MOST_CASES {
        return true;
    }
    let opens = |machine: &Hardware, values: usize| {
        let holds = |atom: &Atom| match varying.get_index_of(atom.text.as_str()) {
            Some(bit) => Some(values >> bit & 1 == 1),
            None if asks_hardware(atom, config) => machine.answer(atom),
            None => settled(atom, test, spec),
        };
        gate.conditions().all(|(condition, wanted)| condition.expr.evaluate(&holds) == Some(wanted))
    };
    machines.iter().any(|machine| (0..1 << varying.len()).any(|values| opens(machine, values)))
}

/// The atom's value, if it is the same on every machine.
fn settled(atom: &Atom, test: &Test, spec: Option<&Spec>) -> Option<bool> {
    let Config { features, absent_features, probes, .. } = test.config();
    let name = atom.name()?;
    if name == "true" || spec.is_some_and(|spec| spec.name == name) {
        return Some(true);
    }
    // A Python config is a program: elsewhere it may define anything.
    let declared = features.contains(name) || absent_features.contains(name) || probes.contains_key(name);
    if declared || test.suite().dialect != Dialect::Toml {
        return None;
    }
    let possible = spec.is_some_and(|spec| match name.strip_prefix("arch-") {
        Some(arch) => {
            spec.archs.is_empty() || spec.archs.iter().any(|declared| declared.split(':').next() == Some(arch))
        }
        // A parameter may switch an emulator on or off.
        None if name == "gpu" || name == EMULATED => spec.runtime != Runtime::Host,
        None => name == "cpu" || name.starts_with("vendor-") || name == spec.runtime.name(),
    });
    (!possible).then_some(false)
}
