//! Checks that the parts of a merge hold every job, every shard and every test, and no shard twice.

use super::part::Part;
use rlit_base::text::count;
use rlit_verdict::{TestName, Verdict};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// How many missing shards are named one by one.
const MOST_NAMED: usize = 16;

/// Each way in which the parts fall short of one whole run.
pub fn faults(parts: &[Part]) -> Vec<String> {
    let mut faults = missing_jobs(parts);
    let deals = deals(parts);
    for (deal, shards) in &deals {
        faults.extend(missing_shards(deal, shards));
        faults.extend(repeated_shards(deal, shards));
        faults.extend(overlap(shards));
        faults.extend(lost_to_device_filter(shards));
    }
    faults.extend(unlike_deals(&deals));
    faults.extend(parts.iter().filter_map(missing_results));
    faults
}

fn missing_jobs(parts: &[Part]) -> Vec<String> {
    let jobs = || parts.iter().filter_map(|part| Some((&part.run.info.matrix, part.run.info.job.as_ref()?)));
    let present: BTreeSet<_> = jobs().map(|(matrix, (name, _))| (name, matrix)).collect();
    let expected: BTreeSet<_> =
        jobs().flat_map(|(matrix, (_, all))| all.iter().map(move |name| (name, matrix))).collect();
    let describe = |&(job, _): &(&String, _)| match present.iter().any(|(other, _)| *other == job) {
        true => format!("job {job} is missing: the one here is of a matrix with other options"),
        false => format!("job {job} is missing"),
    };
    expected.difference(&present).map(describe).collect()
}

/// The fault of a merge in which jobs that only build have left tests to run, and no other job has any of those.
pub fn only_the_build_half(parts: &[Part]) -> Option<String> {
    let results = |only_builds| {
        let half = parts.iter().filter(move |part| part.run.info.build_only == only_builds);
        half.flat_map(|part| &part.run.results).filter(|result| *result.verdict() != Verdict::Excluded)
    };
    let unrun = results(true).filter(|result| result.verdict().reason().is_some());
    let left: HashSet<_> = unrun.map(|result| (&result.name.suite, &result.name.path)).collect();
    let is_half = !left.is_empty() && !results(false).any(|it| left.contains(&(&it.name.suite, &it.name.path)));
    is_half.then(|| {
        format!(
            "only the build half is here, which did not run {}: add the results of --mode run-only, \
             or give --merge --mode build-only if building is all that was meant",
            count(left.len(), "test")
        )
    })
}

/// One division of a job's tests into shards. A run that was not sharded is shard 1 of 1.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Deal<'a> {
    job: Option<&'a str>,
    matrix: Option<&'a str>,
    count: u32,
    digest: Option<&'a str>,
}

impl Deal<'_> {
    fn shard_name(&self, index: u32) -> String {
        match (self.job, self.count) {
            (Some(job), 1) => format!("job {job}"),
            (Some(job), count) => format!("shard {index}/{count} of job {job}"),
            (None, count) => format!("shard {index}/{count}"),
        }
    }
}

/// The parts of one deal, by their shard's index.
type Shards<'a> = BTreeMap<u32, Vec<&'a Part>>;

fn deals(parts: &[Part]) -> BTreeMap<Deal<'_>, Shards<'_>> {
    let mut deals: BTreeMap<_, Shards<'_>> = BTreeMap::new();
    for part in parts {
        let info = &part.run.info;
        let (index, count) = info.shard.map_or((1, 1), |shard| (shard.index, shard.count));
        let deal =
            Deal { job: part.matrix_job(), matrix: info.matrix.as_deref(), count, digest: info.split.as_deref() };
        deals.entry(deal).or_default().entry(index).or_default().push(part);
    }
    deals
}

fn absent(deal: &Deal<'_>, shards: &Shards<'_>) -> usize {
    (deal.count as usize).saturating_sub(shards.keys().filter(|index| (1..=deal.count).contains(index)).count())
}

fn missing_shards(deal: &Deal<'_>, shards: &Shards<'_>) -> Vec<String> {
    let missing = (1..=deal.count).filter(|index| !shards.contains_key(index));
    let named = missing.take(MOST_NAMED).map(|index| format!("{} is missing", deal.shard_name(index)));
    let more = absent(deal, shards).saturating_sub(MOST_NAMED);
    named.chain((more > 0).then(|| format!("{more} more shards are missing"))).collect()
}

/// A named job has each shard once. Without names, the same deal may have run on several kinds of
/// machine, and then each shard is there equally often.
fn repeated_shards(deal: &Deal<'_>, shards: &Shards<'_>) -> Vec<String> {
    let usual = match deal.job {
        Some(_) => 1,
        None => shards.values().map(Vec::len).min().unwrap_or(1),
    };
    let repeated = shards.iter().filter(|(_, parts)| parts.len() > usual);
    let describe = |(&index, parts): (&u32, &Vec<&Part>)| {
        let files = Vec::from_iter(parts.iter().map(|part| &*part.origin)).join(", ");
        format!("{} is duplicated, in {files}", deal.shard_name(index))
    };
    repeated.map(describe).collect()
}

/// Finds tests that are in two shards of one deal. Files of version 1 from `--num-shards` have no digest, so this is
/// the only sign that their jobs dealt differently, and that other tests were in no shard.
fn overlap(shards: &Shards<'_>) -> Option<String> {
    if shards.len() < 2 {
        return None;
    }
    // A failure outside any case of a test program was dealt to no shard, and may well be in each.
    let lists = shards.values().flatten().map(|part| part.run.info.expected.as_deref());
    let dealt = lists.collect::<Option<Vec<_>>>();

    let mut first_seen: HashMap<&TestName, (u32, &Part)> = HashMap::new();
    let mut twice = BTreeMap::new();
    for (&index, parts) in shards {
        for &part in parts {
            for result in part.run.results.iter().filter(|result| *result.verdict() != Verdict::Excluded) {
                let (first_index, first) = *first_seen.entry(&result.name).or_insert((index, part));
                if first_index != index {
                    twice.insert(result.name.to_string(), (&first.origin, &part.origin));
                }
            }
        }
    }
    if let Some(dealt) = dealt.filter(|_| !twice.is_empty()) {
        let dealt: HashSet<&String> = dealt.into_iter().flatten().collect();
        twice.retain(|name, _| dealt.contains(name));
    }
    let (example, (first, second)) = twice.first_key_value()?;
    Some(format!("the shards overlap in {}: {example} is in {first} and in {second}", count(twice.len(), "test")))
}

/// Where every shard's `--device` leaves out the same tests, that is meant. Otherwise a test is lost by the luck of the deal.
fn lost_to_device_filter(shards: &Shards<'_>) -> Option<String> {
    let parts = || shards.values().flatten();
    let left_out = |part: &Part| part.run.info.out_of_reach.clone();
    let digests: BTreeSet<_> = parts().map(|part| left_out(part).map(|tests| tests.digest)).collect();
    // With several parts for a shard, the deal ran on several kinds of machine, each with a filter of its own.
    let is_uneven = digests.len() > 1 && shards.values().all(|parts| parts.len() == 1);
    let (part, lost) = parts().find_map(|part| Some((part, left_out(part)?.own)).filter(|(_, lost)| *lost > 0))?;
    is_uneven.then(|| {
        let (origin, tests) = (&part.origin, count(lost, "test"));
        format!("the --device of {origin} left out {tests} of its shard, and the other shards have another --device")
    })
}

/// Explains missing shards where the likely cause is that the jobs did not agree on the deal.
fn unlike_deals(deals: &BTreeMap<Deal<'_>, Shards<'_>>) -> Vec<String> {
    let mut incomplete: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (deal, shards) in deals.iter().filter(|(deal, shards)| absent(deal, shards) > 0) {
        // A job that could not start has no digest, and its own error explains more.
        let example = shards.values().flatten().find(|part| part.run.info.errors.is_empty());
        incomplete.entry(deal.job).or_default().extend(example.map(|part| &*part.origin));
    }
    let advice = "give every shard the same count, tests, filters and --timings";
    let unlike = incomplete.values().filter(|files| files.len() > 1);
    unlike.map(|files| format!("{} were split differently: {advice}", files.join(" and "))).collect()
}

/// Finds tests that a job was to run and has no result for.
fn missing_results(Part { origin, run }: &Part) -> Option<String> {
    let expected = run.info.expected.as_deref()?;
    // Two suites may have one name, so a name may be expected twice.
    let mut present: HashMap<String, usize> = HashMap::new();
    for result in &run.results {
        *present.entry(result.name.to_string()).or_default() += 1;
    }
    let mut missing = Vec::new();
    for name in expected {
        match present.get_mut(name) {
            Some(left @ 1..) => *left -= 1,
            _ => missing.push(name),
        }
    }
    let example = missing.first()?;
    Some(format!("{origin} has no result for {} that it was to run, such as {example}", count(missing.len(), "test")))
}
