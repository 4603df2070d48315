//! `--compare`: what changed since an earlier run.

use super::{ran, section, timings};
use crate::report::Run;
use rlit_verdict::{TestName, TestResult, Verdict};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A slowdown is both this much in proportion and this much in time; less is the noise of a shared machine.
const SLOWER_BY_FACTOR: f64 = 1.5;
const SLOWER_BY_TIME: Duration = Duration::from_millis(250);

/// The earlier run.
pub struct Baseline {
    origin: String,
    run: Run,
}

impl Baseline {
    pub fn read(path: Option<&Path>) -> anyhow::Result<Option<Baseline>> {
        path.map(|path| Ok(Baseline { origin: path.display().to_string(), run: Run::read(path)? })).transpose()
    }

    /// Lists new failures, fixes, new skips, slowdowns and results that are gone.
    pub fn compare(&self, now: &Run) -> String {
        compare(&self.run, &self.origin, now)
    }
}

/// In `rlit --compare old.json new.json`, the path is plainly not a test.
pub fn is_results_file(path: &Path) -> bool {
    let is_last = path.as_os_str() == crate::report::last::LAST && !path.exists();
    is_last || (path.extension().is_some_and(|ending| ending == "json") && Run::read(path).is_ok())
}

fn compare(earlier: &Run, origin: &str, now: &Run) -> String {
    let (mut failures, mut fixes, mut skips, mut slowdowns) = (vec![], vec![], vec![], vec![]);
    let mut unmatched: BTreeMap<&TestName, &TestResult> = earlier
        .results
        .iter()
        .filter(|result| *result.verdict() != Verdict::Excluded)
        .map(|result| (&result.name, result))
        .collect();
    let mut results: Vec<&TestResult> = now.results.iter().collect();
    results.sort_by_key(|result| &result.name);
    let names: HashSet<&TestName> = results.iter().map(|result| &result.name).collect();

    // A runner that lost its card turns `[hip:gfx90a]` into `[hip:none]`: still the same test.
    let relabelled: BTreeMap<_, &TestResult> = unmatched
        .values()
        .filter(|result| !names.contains(&result.name))
        .map(|result| (without_label(result), *result))
        .collect();

    for result in results {
        let (name, verdict) = (&result.name, result.verdict());
        let before = timings::names_of(result).find_map(|name| {
            // Without its target, a name stands for the same result only if that ran on the same cards.
            let is_same = name == result.name || unmatched.get(&name)?.target() == result.target();
            is_same.then(|| unmatched.remove(&name))?
        });
        let before = before.or_else(|| {
            let before = relabelled.get(&without_label(result))?;
            unmatched.remove(&before.name)
        });
        let was = before.map_or("absent", |before| before.verdict().code());
        let change = || format!("{name}: {was} -> {}", verdict.code());
        let failed_before = before.is_some_and(|before| before.verdict().is_failure());
        let ran_before = before.filter(|before| ran(before.verdict()));

        if verdict.is_failure() {
            if !failed_before {
                failures.push(change());
            }
        } else if let Some(reason) = verdict.reason() {
            if failed_before || ran_before.is_some() {
                skips.push(format!("{} ({})", change(), reason.text));
            }
        } else if ran(verdict) && failed_before {
            fixes.push(change());
        } else if let Some(before) = ran_before.filter(|before| super::is_timed(before)) {
            slowdowns.extend(slowdown(before, result));
        }
    }

    let gone: Vec<String> = unmatched.keys().map(ToString::to_string).collect();
    let changes = [
        section("New failures", &failures),
        section("Fixed", &fixes),
        section("New skips", &skips),
        section("Slowdowns", &slowdowns),
        section("Not in this run", &gone),
    ]
    .concat();
    if changes.is_empty() {
        format!("\nCompared with {origin}: no change\n")
    } else {
        format!("\nCompared with {origin}:\n{changes}")
    }
}

fn without_label(result: &TestResult) -> [&Arc<str>; 3] {
    [&result.name.suite, &result.name.path, &result.backend]
}

fn slowdown(before: &TestResult, now: &TestResult) -> Option<String> {
    let (was, is) = (before.last.elapsed, now.last.elapsed);
    let marked = is.saturating_sub(was) >= SLOWER_BY_TIME;
    let (was, is) = (was.as_secs_f64(), is.as_secs_f64());
    (marked && is >= was * SLOWER_BY_FACTOR).then(|| format!("{}: {was:.2}s -> {is:.2}s", now.name))
}
