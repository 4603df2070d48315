//! `--lint`: what is wrong with the tests' files and with the rules, on every machine.

use super::ending::Ending;
use super::options::Invocation;
use crate::discover::Discovery;
use crate::format::{self, Test};
use crate::plan::{Mode, Planner, Vocabulary};
use crate::report;
use crate::select::unused;
use anyhow::Result;
use rayon::prelude::*;
use rlit_base::dialect::Dialect;
use rlit_base::text;
use std::collections::HashSet;

pub fn lint(invocation: &Invocation) -> Result<Ending> {
    let mut discovery = invocation.discover()?;
    let planner = invocation.planner(Mode::BuildOnly)?;
    let of_rules = rules(&discovery, &planner, &invocation.planning.targets.archs);

    let others = discovery.tests.extract_if(.., |test| !test.format.has_directives()).count();
    discovery.tests.sort_by_cached_key(Test::source_path);
    discovery.tests.dedup_by_key(|test| test.source_path());
    let of_test = |test: &Test| {
        let file = test.source_path();
        format::lint(test, &planner)
            .into_iter()
            .map(move |(line, cause)| format!("{}:{line}: {cause}\n", file.display()))
    };
    let mut findings: Vec<_> = discovery.tests.par_iter().flat_map_iter(of_test).collect();
    findings.extend(of_rules);
    let (found, tests) = (text::count(findings.len(), "problem"), text::count(discovery.tests.len() + others, "test"));
    report::print(&format!("{}{found} in {tests}\n", findings.concat()));
    Ok(if findings.is_empty() { Ending::Done } else { Ending::Findings })
}

/// The rules that match no test, and the features in rules that nothing defines.
fn rules(discovery: &Discovery, planner: &Planner, archs: &[String]) -> Vec<String> {
    let instances = Vec::from_iter(discovery.tests.iter().map(|test| format::with_rules(test.clone(), planner)));
    let rules = unused::distinct_rules(instances.iter(), &planner.options.rules);
    let known = std::cell::LazyCell::new(|| vocabulary(discovery, archs));
    let mut findings = Vec::new();
    // A rule for a part of the suite that was not searched may name a feature which only that part has.
    for (rule, has_matched) in rules.into_iter().filter(|(_, has_matched)| *has_matched || discovery.is_whole) {
        if !has_matched {
            findings.push(format!("{}: this rule matches no test: {}\n", rule.at, rule.tests.join(", ")));
        }
        let conditions = [&rule.requires, &rule.unsupported, &rule.xfail].into_iter().flatten();
        let faults = conditions.flat_map(|condition| condition.expr.atoms()).filter_map(|atom| known.fault(atom));
        findings.extend(faults.map(|fault| format!("{}: {fault}\n", rule.at)));
    }
    findings
}

fn vocabulary(discovery: &Discovery, archs: &[String]) -> Vocabulary {
    let (mut known, mut seen) = (Vocabulary::new(archs), HashSet::new());
    for test in discovery.tests.iter().filter(|test| seen.insert(std::ptr::from_ref(test.config()))) {
        known.add_config(test.config());
    }
    // A Python config is a program, which may define more elsewhere: whatever its text quotes, or its tests ask for.
    for suite in discovery.suites.iter().filter(|suite| suite.dialect != Dialect::Toml) {
        let source = std::fs::read(&suite.config_file).unwrap_or_default();
        known.add(text::decode(&source).split(['"', '\'']));
    }
    let of_python = discovery.tests.iter().filter(|test| test.suite().dialect != Dialect::Toml);
    for script in of_python.filter_map(|test| format::read_script(test).ok()) {
        known.add(script.conditions().flat_map(|condition| condition.expr.atoms()).map(|atom| &atom.text));
    }
    known
}
