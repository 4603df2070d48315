//! `--merge`: the results of many jobs as one run, which fails unless it is whole.

use crate::outcome::{TestName, TestResult, Verdict};
use crate::report::{Run, RunInfo};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// One results file.
pub struct Part {
    /// What messages call it.
    pub origin: String,
    pub run: Run,
}

/// Whatever keeps the parts from being a whole goes into the `fault` of the answer.
pub fn merge(parts: Vec<Part>) -> Run {
    let mut faults = missing_jobs(&parts);
    faults.extend(uneven_shards(&parts));
    let mut whole = Merger::default();
    let several = parts.len() > 1;
    for mut part in parts {
        if let Some(fault) = part.run.info.fault.take() {
            faults.push(format!("{}: {fault}", part.origin));
        }
        if part.run.info.failures_only {
            let origin = &part.origin;
            crate::diag::warn(format!("{origin} holds only failures, so totals fall short"));
        }
        if several {
            tell_devices_apart(&mut part);
        }
        whole.add(part);
    }
    let mut run = whole.finish();
    run.info.fault = (!faults.is_empty()).then(|| faults.join("; "));
    run
}

fn missing_jobs(parts: &[Part]) -> Vec<String> {
    let jobs = || parts.iter().filter_map(|part| part.run.info.job.as_ref());
    let present: BTreeSet<_> = jobs().map(|(name, _)| name).collect();
    let expected: BTreeSet<_> = jobs().flat_map(|(_, all)| all).collect();
    let missing = expected.difference(&present);
    missing.map(|job| format!("job {job} is missing")).collect()
}

/// The files of one job that dealt their tests alike.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Deal<'a> {
    job: Option<&'a str>,
    count: u32,
    digest: Option<&'a str>,
}

/// A named job has each shard once. Without names, the same deal may have run on several kinds of
/// machine, and then each shard is there equally often.
fn uneven_shards(parts: &[Part]) -> Vec<String> {
    let mut deals: BTreeMap<Deal<'_>, BTreeMap<u32, Vec<&str>>> = BTreeMap::new();
    for Part { origin, run } in parts {
        let (index, count) = run.info.shard.map_or((1, 1), |s| (s.index, s.count));
        let deal =
            Deal { job: run.info.job.as_ref().map(|(name, _)| &**name), count, digest: run.info.split.as_deref() };
        let shards = deals.entry(deal).or_default();
        shards.entry(index).or_default().push(origin);
    }

    let mut faults = Vec::new();
    let mut broken: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (deal, shards) in &deals {
        let name = |index: u32| match (deal.job, deal.count) {
            (Some(job), 1) => format!("job {job}"),
            (Some(job), count) => format!("shard {index}/{count} of job {job}"),
            (None, count) => format!("shard {index}/{count}"),
        };
        let absent = (deal.count as usize).saturating_sub(shards.len());
        let missing = (1..=deal.count).filter(|index| !shards.contains_key(index));
        const NAMED: usize = 16;
        faults.extend(missing.take(NAMED).map(|i| name(i) + " is missing"));
        if absent > NAMED {
            faults.push(format!("{} more shards are missing", absent - NAMED));
        }
        if absent > 0 {
            let example = shards.values().flatten().next();
            broken.entry(deal.job).or_default().extend(example);
        }

        let usual = match deal.job {
            Some(_) => 1,
            None => shards.values().map(Vec::len).min().unwrap_or(1),
        };
        for (index, files) in shards.iter().filter(|(_, files)| files.len() > usual) {
            let (name, files) = (name(*index), files.join(", "));
            faults.push(format!("{name} is duplicated, in {files}"));
        }
    }
    for files in broken.values().filter(|files| files.len() > 1) {
        faults.push(format!(
            "{} were split differently: give every shard the same count, tests, filters and --timings",
            files.join(" and ")
        ));
    }
    faults
}

/// Every machine has a `hip:0`, and the report draws one timeline for each label.
fn tell_devices_apart(Part { origin, run }: &mut Part) {
    let rename = |label: &mut Arc<str>| *label = format!("{label} ({origin})").into();
    for device in &mut run.info.devices {
        rename(&mut device.label);
    }
    for result in &mut run.results {
        for attempt in result.earlier.iter_mut().chain([&mut result.last]) {
            if let Some(lease) = attempt.extra.as_mut().and_then(|e| e.lease.as_mut()) {
                lease.devices.iter_mut().for_each(rename);
            }
        }
    }
}

#[derive(Default)]
struct Merger {
    run: Run,
    /// Where each name is in `run.results`.
    positions: HashMap<TestName, usize>,
    /// The instances that ran in more than one part.
    repeated: BTreeSet<TestName>,
}

impl Merger {
    fn add(&mut self, Part { run, .. }: Part) {
        let sharded = run.info.shard.is_some();
        self.run.elapsed = self.run.elapsed.max(run.elapsed);
        absorb(&mut self.run.info, run.info);

        // Two suites may share a name, so equal names within one part are different tests.
        let mut seen_here = HashSet::new();
        for result in run.results {
            if sharded && *result.verdict() == Verdict::Excluded {
                continue;
            }
            let next = self.run.results.len();
            let position = *self.positions.entry(result.name.clone()).or_insert(next);
            if !seen_here.insert(position) || position == next {
                self.run.results.push(result);
                continue;
            }
            let kept = &mut self.run.results[position];
            if super::ran(kept.verdict()) && super::ran(result.verdict()) {
                self.repeated.insert(result.name.clone());
            }
            if weight(result.verdict()) > weight(kept.verdict()) {
                *kept = result;
            }
        }
    }

    fn finish(mut self) -> Run {
        if let Some(example) = self.repeated.first() {
            crate::diag::warn(format!(
                "duplicate results for {}, such as {example}; the worst verdict of each is kept",
                crate::text::count(self.repeated.len(), "test")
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

fn absorb(whole: &mut RunInfo, part: RunInfo) {
    whole.workers = whole.workers.saturating_add(part.workers);
    if whole.started == 0.0 || (0.0 < part.started && part.started < whole.started) {
        whole.started = part.started;
    }
    whole.stress = whole.stress.max(part.stress);
    whole.failures_only |= part.failures_only;
    whole.devices.extend(part.devices);
    for line in part.header {
        if !whole.header.contains(&line) {
            whole.header.push(line);
        }
    }
}

/// Of two verdicts for one instance the heavier is kept, so that no failure is hidden.
fn weight(verdict: &Verdict) -> u8 {
    match verdict {
        _ if verdict.is_failure() => 5,
        Verdict::Excluded => 0,
        Verdict::Unsupported(_) => 1,
        Verdict::Skipped(_) => 2,
        Verdict::FlakyPass => 4,
        _ => 3,
    }
}

/// Lists the tests that no job ran on any target, with the reasons. Those that a filter left out
/// are listed apart, since they are often many and meant.
pub fn ran_nowhere(run: &Run) -> String {
    let mut tests: BTreeMap<_, Vec<&Verdict>> = BTreeMap::new();
    for result in &run.results {
        let test = (&result.name.suite, &result.name.path);
        tests.entry(test).or_default().push(result.verdict());
    }
    let (mut unselected, mut idle) = (Vec::new(), Vec::new());
    for ((suite, path), verdicts) in tests {
        if verdicts.iter().any(|v| super::ran(v) || v.is_failure()) {
            continue;
        }
        let reasons = verdicts.iter().filter_map(|verdict| verdict.reason());
        let reasons = BTreeSet::from_iter(reasons.map(|reason| &*reason.text));
        if reasons.is_empty() {
            unselected.push(format!("{suite} :: {path}"));
        } else {
            idle.push(format!("{suite} :: {path}: {}", Vec::from_iter(reasons).join("; ")));
        }
    }
    super::section("Tests that every job excluded", &unselected) + &super::section("Tests that ran nowhere", &idle)
}
