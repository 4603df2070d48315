//! `--shard` and `--num-shards`: dealing tests to machines that never talk to each other.
//!
//! Every machine must reach the same deal, so it rests only on the tests' plain names and on the
//! timings file: not on targets, whose labels depend on the cards, nor on the order of the run,
//! which depends on local history. All the instances of a test go to one shard, and so do all tests with one key.

mod balance;
mod culprits;

use crate::format::Instance;
use crate::report::{OutOfReach, Run, Shard};
use balance::Rounds;
use rlit_base::diag;
use rlit_base::text;
use rlit_verdict::TestResult;
use sha2::{Digest, Sha256};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// A suite's name, and a path or a format's shard key in it.
type Key = (Arc<str>, Arc<str>);

/// Microseconds. Even a test that took no time counts for this, so that such tests spread evenly.
const LEAST_COST: u64 = 100;

/// How tests are dealt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// `--shard`: so that the shards take equally long.
    Balanced,
    /// `--num-shards`: in turn, in the order of their names, as lit does where it has no history.
    InTurn,
}

/// Parses `I/N`.
pub fn parse(text: &str) -> Result<Shard, String> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
    match numbers {
        Some((index, count)) if (1..=count).contains(&index) => Ok(Shard { index, count }),
        Some(_) => Err("shards count from 1, and I is at most N".into()),
        None => Err("write it as I/N, as in 2/8".into()),
    }
}

/// What is dealt as one.
fn key(instance: &Instance) -> Key {
    let test = &instance.test;
    (test.suite().name.clone(), test.format.shard_key(test))
}

/// The most shards that these instances could fill.
pub fn most_shards<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> usize {
    instances.into_iter().map(key).collect::<HashSet<_>>().len()
}

/// The shard of every test.
pub struct Deal {
    method: Method,
    /// In the order of their full names.
    keys: Vec<Key>,
    /// For each key, from 1.
    owners: HashMap<Key, u32>,
}

impl Deal {
    /// `instances` are those of all the shards. An instance may be given more than once.
    pub fn new(instances: &[&Instance], count: u32, method: Method, timings: Option<&Run>) -> Deal {
        let mut keys = Vec::from_iter(instances.iter().map(|instance| key(instance)).collect::<HashSet<_>>());
        keys.sort_by_cached_key(|(suite, path)| (format!("{suite} :: {path}"), suite.len()));
        let has_cases = instances.iter().any(|instance| instance.test.format.case_name().is_some());
        let rounds = if has_cases { Rounds::Staggered } else { Rounds::Plain };
        let shards = match method {
            Method::Balanced => balance::deal(&costs(&keys, instances, timings), count as usize, rounds),
            Method::InTurn => (0..keys.len()).map(|position| position % count as usize).collect(),
        };
        let mut owners = keys.iter().cloned().zip(shards.into_iter().map(|shard| shard as u32 + 1)).collect();
        if let Some(run) = timings.filter(|_| method == Method::Balanced) {
            culprits::join_their_victims(run, instances, &mut owners);
        }
        Deal { method, keys, owners }
    }

    pub fn has(&self, shard: Shard, instance: &Instance) -> bool {
        self.owners.get(&key(instance)) == Some(&shard.index)
    }

    /// A digest of the whole deal, by which a merge tells that its shards belong together.
    pub fn digest(&self) -> String {
        let mut digest = Sha256::new();
        for key @ (suite, path) in &self.keys {
            digest.update(format!("{suite}\0{path}\0{}\0", self.owners[key] - 1));
        }
        super::hex(&digest.finalize()[..8])
    }

    /// The tests of the deal that are not among `here`, the instances that this machine's `--device` leaves.
    pub fn out_of_reach(&self, shard: Shard, here: &[Instance]) -> Option<OutOfReach> {
        let here: HashSet<_> = here.iter().map(key).collect();
        let others: Vec<_> = self.keys.iter().filter(|key| !here.contains(key)).collect();
        let digest = others
            .iter()
            .fold(Sha256::new(), |digest, (suite, path)| digest.chain_update(format!("{suite}\0{path}\0")));
        let own = others.iter().filter(|key| self.owners[**key] == shard.index).count();
        (!others.is_empty()).then(|| OutOfReach { digest: super::hex(&digest.finalize()[..8]), own })
    }

    /// The note that a run prints, given how many instances it kept of how many. For `--num-shards` it is lit's.
    pub fn note(&self, Shard { index, count }: Shard, kept: usize, all: usize) -> String {
        if self.method == Method::Balanced {
            return format!("shard {index}/{count} has {kept} of {}", text::count(all, "test"));
        }
        let mut numbers = (index as usize..=self.keys.len()).step_by(count as usize).map(|number| number.to_string());
        let mut shown = Vec::from_iter(numbers.by_ref().take(3));
        shown.extend(numbers.next().map(|_| "...".to_owned()));
        format!(
            "Selecting shard {index}/{count} = size {kept}/{all} = tests #({count}*k)+{index} = [{}]",
            shown.join(", ")
        )
    }
}

/// What each key's tests take together, in microseconds. A test that the timings lack counts as average.
fn costs(keys: &[Key], instances: &[&Instance], timings: Option<&Run>) -> Vec<u64> {
    // How lit's GoogleTest format cuts a program depends on the machine's cores, so there the program is the test.
    let test_and_key = |instance: &&Instance| {
        let (test, key) = (&instance.test, key(instance));
        let path = if test.format.is_reported_when_excluded() { &test.path } else { &key.1 };
        ((key.0.clone(), path.clone()), key)
    };
    let tests: HashMap<Key, Key> = instances.iter().map(test_and_key).collect();
    let backends: HashSet<_> =
        instances.iter().filter_map(|instance| super::spec_of(instance)).map(|spec| &*spec.name).collect();
    let undeclared = instances.iter().filter(|instance| instance.test.config().backends.is_empty());
    let undeclared: HashSet<_> = undeclared.map(|instance| &*instance.test.suite().name).collect();
    let counts = |result: &TestResult| {
        result.name.target.is_none() || backends.contains(&*result.backend) || undeclared.contains(&*result.name.suite)
    };
    let known = timings.map(|run| recorded_costs(run, &tests, counts)).unwrap_or_default();
    if timings.is_some_and(|run| !run.results.is_empty()) && known.is_empty() && !tests.is_empty() {
        diag::warn("the --timings file holds none of these tests; dealing them by count");
    }
    let mean = known.values().sum::<u64>() / known.len().max(1) as u64;
    let mut costs: HashMap<&Key, u64> = HashMap::new();
    for (test, key) in &tests {
        *costs.entry(key).or_default() += known.get(test).copied().unwrap_or(mean).max(LEAST_COST);
    }
    keys.iter().map(|key| costs.get(key).copied().unwrap_or(LEAST_COST)).collect()
}

/// What each of `tests` took in `run`, in microseconds.
///
/// The file may be a merge of many jobs, so only some results count, and of those the slowest of each backend.
fn recorded_costs(run: &Run, tests: &HashMap<Key, Key>, counts: impl Fn(&TestResult) -> bool) -> HashMap<Key, u64> {
    let mut slowest: HashMap<_, u64> = HashMap::new();
    for result in run.results.iter().filter(|result| super::is_timed(result)) {
        let name = &result.name;
        if counts(result) {
            // Capped at about a day, so that sums cannot overflow.
            let cost = result.last.elapsed.as_micros().min(1 << 36) as u64;
            let most = slowest.entry((&name.suite, &name.path, &result.backend)).or_default();
            *most = cost.max(*most);
        }
    }
    let mut costs = HashMap::new();
    for ((suite, path, _), cost) in slowest {
        // Under lit's GoogleTest format, a case is named below its program.
        let programs = path.rmatch_indices('/').map(|(end, _)| Arc::from(&path[..end]));
        let mut owners = [path.clone()].into_iter().chain(programs).map(|path| (suite.clone(), path));
        if let Some(test) = owners.find(|test| tests.contains_key(test)) {
            *costs.entry(test).or_default() += cost;
        }
    }
    costs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_lies_between_one_and_the_count() {
        assert_eq!(parse("2/8"), Ok(Shard { index: 2, count: 8 }));
        for text in ["0/8", "9/8", "1/0", "2", "a/b", "-1/2", "1/2/3"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
