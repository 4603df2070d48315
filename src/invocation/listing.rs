//! The tasks that list and run nothing.

use super::ending::Ending;
use super::options::Invocation;
use super::selection::{Selection, Timings};
use crate::backend::{Machine, Spec};
use crate::discover;
use crate::format::{self, Test};
use crate::plan::Mode;
use crate::report;
use anyhow::Result;
use rayon::prelude::*;
use rlit_base::diag;
use rlit_os::Env;
use rlit_script::Expr;
use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

/// What to list of the discovered tests.
#[derive(Clone, Copy)]
pub enum Listing {
    /// `selects` says that one of rlit's own selecting flags is given. Otherwise no filter applies, as in lit.
    Tree {
        suites: bool,
        tests: bool,
        selects: bool,
    },
    UsedFeatures,
}

/// `--show-devices`.
pub fn devices(invocation: &Invocation, json: bool) -> Result<Ending> {
    let (machine, specs, env) = machine_and_backends(invocation)?;
    let mut text = Vec::new();
    machine.show(&Vec::from_iter(&specs), &env, json, &mut text)?;
    report::print(&String::from_utf8_lossy(&text));
    Ok(Ending::Done)
}

/// `--check-devices`. A mismatch is a finding, and so is having no device to check.
pub fn check_devices(invocation: &Invocation) -> Result<Ending> {
    let (machine, specs, env) = machine_and_backends(invocation)?;
    let passed = machine.check_devices(&Vec::from_iter(&specs), &env, &mut |line| report::print(&(line + "\n")));
    Ok(if passed { Ending::Done } else { Ending::Findings })
}

/// The backends of the suites on the command line, and their tests' environment. With no path, the suite is that of
/// the current folder, if it has a TOML config.
fn machine_and_backends(invocation: &Invocation) -> Result<(std::sync::Arc<Machine>, Vec<Spec>, Env)> {
    let here = [".".into()];
    let is_toml_suite = std::path::Path::new("lit.cfg.toml").exists();
    let paths = if invocation.paths.is_empty() && is_toml_suite { &here } else { &invocation.paths[..] };
    let suites = discover::suites(paths, &invocation.config)?;
    let mut specs: Vec<_> = suites.iter().flat_map(|suite| &suite.root.backends).map(|spec| (**spec).clone()).collect();
    // Asked about the machine rather than a suite, it also shows the backends that the suite here lacks.
    let lacking = |runtime: &rlit_device::Runtime| {
        (invocation.paths.is_empty() || specs.is_empty()) && !specs.iter().any(|spec| spec.name == runtime.name())
    };
    let lacking: Vec<_> = rlit_device::Runtime::ALL.into_iter().filter(lacking).map(Spec::builtin).collect();
    specs.extend(lacking);
    let env = suites.first().map_or_else(|| rlit_os::own_variables().collect(), |suite| (*suite.root.env).clone());
    let machine = invocation.planner(Mode::Full)?.machine;
    machine.check_selection(&Vec::from_iter(&specs))?;
    Ok((machine, specs, env))
}

/// `--show-suites`, `--show-tests` and `--show-used-features`.
pub fn tests(invocation: &Invocation, listing: Listing) -> Result<Ending> {
    match listing {
        Listing::UsedFeatures => report::print(&format!("{}\n", used_features(&invocation.discover()?.tests))),
        Listing::Tree { suites, tests, selects: false } => {
            print_tree(&mut invocation.discover()?.tests, suites, tests)?
        }
        Listing::Tree { suites, tests, selects: true } => {
            let (selection, mut seen) = (selection(invocation)?, HashSet::new());
            let selected = selection.selected.iter().map(|instance| &instance.test);
            let distinct = selected.filter(|test| seen.insert((std::ptr::from_ref(test.suite()), test.path.clone())));
            print_tree(&mut Vec::from_iter(distinct.cloned()), suites, tests)?;
        }
    }
    Ok(Ending::Done)
}

/// The instances that a run would have, by name only.
fn selection(invocation: &Invocation) -> Result<Selection> {
    let (planner, earlier) = (invocation.planner(invocation.planning.mode)?, invocation.read_timings()?);
    let timings = Timings { run: earlier.as_ref(), restore: false };
    let mut selection = invocation.filter(&planner, timings)?;
    invocation.keep_share(&mut selection, timings)?;
    Ok(selection)
}

fn print_tree(tests: &mut [Test], show_suites: bool, show_tests: bool) -> Result<()> {
    let mut text = String::new();
    tests.par_sort_unstable_by(|a, b| {
        let suite = |test: &Test| std::ptr::from_ref(test.suite());
        let by_suite = || (&a.suite().name, suite(a)).cmp(&(&b.suite().name, suite(b)));
        if suite(a) == suite(b) { by_components(&a.path, &b.path) } else { by_suite() }
    });
    if show_suites {
        text.push_str("-- Test Suites --\n");
        for tests in tests.chunk_by(|a, b| std::ptr::eq(a.suite(), b.suite())) {
            describe_suite(tests, &mut text)?;
        }
    }
    if show_tests {
        text.push_str("-- Available Tests --\n");
        tests.iter().for_each(|test| text.extend(["  ", &test.suite().name, " :: ", &test.path, "\n"]));
    }
    report::print(&text);
    Ok(())
}

/// The order of two paths part by part, which is their order as text if `/` comes before every other byte.
fn by_components(a: &str, b: &str) -> std::cmp::Ordering {
    let shared = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let rank = |path: &str| path.as_bytes().get(shared).map(|&byte| (byte != b'/', byte));
    rank(a).cmp(&rank(b))
}

fn describe_suite(tests: &[Test], text: &mut String) -> std::fmt::Result {
    let suite = tests[0].suite();
    let features: Vec<_> = suite.root.features.iter().map(String::as_str).collect();
    let mut entries: Vec<_> =
        suite.root.substitutions.entries().iter().map(|entry| (&entry.key, &entry.value)).collect();
    entries.sort();
    let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key} => {value}")).collect();
    writeln!(text, "  {} - {} tests", suite.name, tests.len())?;
    writeln!(text, "    Source Root: {}", suite.source_root.display())?;
    writeln!(text, "    Exec Root  : {}", suite.exec_root.display())?;
    writeln!(text, "    Available Features: {}", features.join(" "))?;
    writeln!(text, "    Available Substitutions: {}", entries.join(&format!("{:30}", "\n")))
}

fn used_features(tests: &[Test]) -> String {
    let of_test = |test: &Test| match format::read_script(test) {
        Ok(script) => {
            let own = script.conditions().filter(|condition| condition.line.is_some()).map(|condition| &condition.expr);
            own.flat_map(Expr::atoms).map(|atom| atom.text.clone()).collect()
        }
        Err(error) => {
            diag::warn(error.describe(&test.source_path()));
            Vec::new()
        }
    };
    let features: BTreeSet<_> =
        tests.par_iter().filter(|test| test.format.has_directives()).flat_map_iter(of_test).collect();
    Vec::from_iter(features).join(" ")
}
