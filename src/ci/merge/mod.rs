//! `--merge`: the results of many jobs as one run, which fails unless it is whole.

mod coverage;
mod part;
mod targets;

pub use coverage::only_the_build_half;
pub use part::Part;

use super::was_only_built;
use crate::report::{self, Run, RunInfo};
use rlit_base::diag;
use rlit_base::text;
use rlit_verdict::{Attempt, TestName, TestResult, Verdict, decide_at_once};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// Joins the parts, in whatever order they come. Whatever keeps them from being a whole goes into the run's `fault`.
pub fn merge(mut parts: Vec<Part>) -> Run {
    // Of two equal verdicts the first is kept, and a job that could run a test knows better why it did not.
    parts.sort_by_cached_key(|part| {
        (part.run.info.build_only, part.matrix_job().map(str::to_owned), part.run.info.shard, part.origin.clone())
    });
    let mut whole = Merger::default();
    for fault in coverage::faults(&parts) {
        whole.run.info.add_fault(&fault);
    }
    let seeds: BTreeSet<_> = parts.iter().map(|part| part.run.info.seed).collect();
    whole.run.info.seed = seeds.first().copied().flatten().filter(|_| seeds.len() == 1);
    whole.run.info.build_only = !parts.is_empty() && parts.iter().all(|part| part.run.info.build_only);
    let several = parts.len() > 1;
    if several {
        targets::name_where_they_differ(&mut parts);
    }
    for mut part in parts {
        if part.run.info.failures_only {
            diag::warn(format!("{} holds only failures, so totals fall short", part.origin));
        }
        if several {
            tell_devices_apart(&mut part);
        }
        name_job_and_host(&mut part);
        whole.add(part);
    }
    whole.finish()
}

/// Takes the results that are not wanted out of a merged run, and returns them as excluded.
/// A failure outside any test, such as a leak at exit, stays as long as one of the tests that lead to it does.
pub fn take_out(run: &mut Run, is_wanted: impl Fn(&TestResult) -> bool) -> Vec<TestResult> {
    let is_excluded = |result: &TestResult| *result.verdict() == Verdict::Excluded;
    let unwanted = Vec::from_iter(run.results.extract_if(.., |result| !is_excluded(result) && !is_wanted(result)));
    let wanted = run.results.iter().filter(|result| !unwanted.is_empty() && !is_excluded(result));
    let wanted: BTreeSet<_> = wanted.map(|it| (it.name.suite.clone(), it.name.path.clone())).collect();
    let is_implicated = |result: &TestResult| {
        let Some(notes) = result.notes.as_ref().filter(|notes| notes.outside) else { return false };
        let start = (result.name.suite.clone(), notes.part_of.clone().unwrap_or_default());
        wanted.range(&start..).next().is_some_and(|(suite, path)| *suite == start.0 && path.starts_with(&*start.1))
    };
    let (implicated, left_out): (Vec<_>, Vec<_>) = unwanted.into_iter().partition(is_implicated);
    run.results.extend(implicated);
    run.info.selected -= left_out.len();
    let exclude = |result| {
        let last = decide_at_once(Attempt::new(Verdict::Excluded, ""), false).last;
        TestResult { last, earlier: Vec::new(), notes: None, ..result }
    };
    left_out.into_iter().map(exclude).collect()
}

/// The results of an earlier merge keep the names that they have.
fn name_job_and_host(part: &mut Part) {
    let job = Arc::<str>::from(part.job());
    for command in &mut part.run.info.commands {
        command.job.get_or_insert_with(|| job.to_string());
    }
    let host = part.run.info.host.as_deref().map(Arc::<str>::from);
    for result in part.run.results.iter_mut().filter(|result| *result.verdict() != Verdict::Excluded) {
        let notes = result.notes_mut();
        if notes.job.is_none() {
            (notes.job, notes.host) = (Some(job.clone()), host.clone());
        }
    }
}

/// Every machine has a `hip:0`, and the report draws one timeline for each label.
fn tell_devices_apart(Part { origin, run }: &mut Part) {
    let rename = |label: &mut Arc<str>| *label = format!("{label} ({origin})").into();
    for device in &mut run.info.devices {
        rename(&mut device.label);
    }
    for lease in run.results.iter_mut().flat_map(TestResult::leases_mut) {
        lease.devices.iter_mut().for_each(rename);
    }
}

#[derive(Default)]
struct Merger {
    run: Run,
    /// Where each instance is in `run.results`. Two suites may share a name, so equal names within one part are
    /// different instances: the number tells them apart.
    positions: HashMap<(TestName, u32), usize>,
    /// The instances that ran in more than one part, each with two of its results in words.
    repeated: BTreeMap<TestName, String>,
}

impl Merger {
    fn add(&mut self, Part { origin, run }: Part) {
        let sharded = run.info.shard.is_some();
        // A test that fails to build has that verdict in both halves.
        let is_other_half = run.info.build_only && !self.run.info.build_only;
        self.run.elapsed = self.run.elapsed.max(run.elapsed);
        absorb(&mut self.run.info, run.info, &origin);

        let mut occurrences: HashMap<TestName, u32> = HashMap::new();
        for result in run.results {
            if sharded && *result.verdict() == Verdict::Excluded {
                continue;
            }
            let occurrence = *occurrences.entry(result.name.clone()).and_modify(|n| *n += 1).or_default();
            let next = self.run.results.len();
            let position = *self.positions.entry((result.name.clone(), occurrence)).or_insert(next);
            let Some(kept) = self.run.results.get_mut(position) else {
                self.run.results.push(result);
                continue;
            };
            let is_echo = is_other_half && kept.verdict() == result.verdict() && *kept.verdict() != Verdict::Pass;
            if super::ran(kept.verdict()) && super::ran(result.verdict()) && !is_echo {
                self.repeated.insert(result.name.clone(), format!("{}, {}", in_words(kept), in_words(&result)));
            }
            if weight(&result) > weight(kept) {
                *kept = result;
            }
        }
    }

    fn finish(mut self) -> Run {
        if let Some((example, verdicts)) = self.repeated.first_key_value() {
            let tests = text::count(self.repeated.len(), "test");
            diag::warn(format!(
                "duplicate results for {tests}, such as {example} ({verdicts}); the worst verdict of each is kept"
            ));
        }
        let results = &mut self.run.results;
        results.sort_by(|a, b| a.name.cmp(&b.name));
        // Each job lists the tests of the others as excluded.
        let excluded = |result: &&TestResult| *result.verdict() == Verdict::Excluded;
        let test = |result: &TestResult| (result.name.suite.clone(), result.name.path.clone());
        let taken: HashSet<_> = results.iter().filter(|r| !excluded(r)).map(test).collect();
        results.retain(|result| !excluded(&result) || !taken.contains(&test(result)));
        self.run.info.discovered = results.len();
        self.run.info.selected = results.len() - results.iter().filter(excluded).count();
        self.run
    }
}

/// `FAIL in hip-gfx90a`.
fn in_words(result: &TestResult) -> String {
    let job = result.notes.as_ref().and_then(|notes| notes.job.as_deref());
    format!("{} in {}", result.verdict().code(), job.unwrap_or_default())
}

/// Adds what a part says of its run to the whole. A job's errors become a fault: the merge itself did not go wrong.
fn absorb(whole: &mut RunInfo, part: RunInfo, origin: &str) {
    if let Some(fault) = part.fault.as_ref().or(part.errors.first()) {
        whole.add_fault(&format!("{origin}: {fault}"));
    }
    for (guard, why) in part.tripped {
        whole.tripped.entry(guard).or_insert_with(|| format!("{origin}: {why}"));
    }
    whole.workers = whole.workers.saturating_add(part.workers);
    if whole.started == 0.0 || (0.0 < part.started && part.started < whole.started) {
        whole.started = part.started;
    }
    whole.stress = whole.stress.max(part.stress);
    whole.failures_only |= part.failures_only;
    whole.devices.extend(part.devices);
    whole.commands.extend(part.commands);
    for (lines, more) in [(&mut whole.header, part.header), (&mut whole.unmatched_rules, part.unmatched_rules)] {
        for line in more {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
    }
}

/// Of two results for one instance the heavier is kept, so that no failure is hidden.
fn weight(result: &TestResult) -> u8 {
    match result.verdict() {
        Verdict::Excluded => 0,
        Verdict::Unsupported(_) if was_only_built(result) => 1,
        Verdict::Unsupported(_) => 2,
        Verdict::Skipped(_) => 3 + u8::from(result.notes.as_ref().is_some_and(|notes| notes.waited_in_vain)),
        verdict if verdict.is_failure() => 7 + u8::from(result.is_red()),
        Verdict::FlakyPass => 6,
        _ => 5,
    }
}

/// Lists the tests that no job ran on any target, with the reasons. Those that a filter left out
/// are listed apart, since they are often many and meant.
pub fn ran_nowhere(run: &Run) -> String {
    let mut tests: BTreeMap<_, Vec<&TestResult>> = BTreeMap::new();
    for result in &run.results {
        tests.entry((&result.name.suite, &result.name.path)).or_default().push(result);
    }
    let (mut unselected, mut idle) = (Vec::new(), Vec::new());
    for ((suite, path), results) in tests {
        if results.iter().any(|result| super::ran(result.verdict()) || result.verdict().is_failure()) {
            continue;
        }
        let reasons = |built: bool| {
            let results = results.iter().filter(|result| was_only_built(result) == built);
            BTreeSet::from_iter(results.filter_map(|result| report::why_not_run(result)))
        };
        // That a test was only built is the reason only if no job had a better one.
        match [reasons(false), reasons(true)].into_iter().find(|reasons| !reasons.is_empty()) {
            Some(reasons) => idle.push(format!("{suite} :: {path}: {}", Vec::from_iter(reasons).join("; "))),
            None => unselected.push(format!("{suite} :: {path}")),
        }
    }
    super::section("Tests that every job excluded", &unselected) + &super::section("Tests that ran nowhere", &idle)
}
