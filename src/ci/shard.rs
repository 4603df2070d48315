//! `--shard`: dealing tests to machines that never talk to each other.
//!
//! Every machine must reach the same deal, so it rests only on the tests' plain names and on the
//! timings file: not on targets, whose labels depend on the cards, nor on the order of the run,
//! which depends on local history. All the instances of a test go to one shard.

use crate::format::Instance;
use crate::outcome::Verdict;
use crate::report::{Run, Shard};
use sha2::{Digest, Sha256};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

/// A suite's name and a path in it.
type Key = (Arc<str>, Arc<str>);

/// Microseconds. Even a test that took no time counts for this, so that such tests spread evenly.
const LEAST_COST: u64 = 100;
/// How many of a shard's tests are tried for a swap. With more than this, the greedy deal is even already.
const SWAP_CANDIDATES: usize = 64;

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

/// Moves the tests of other shards to `excluded`. Returns a digest of the whole deal, by which a
/// merge tells that its shards belong together.
///
/// `elsewhere` are instances that other machines may have selected, though this one's `--device` did not.
pub fn keep(
    shard: Shard,
    timings: Option<&Run>,
    elsewhere: &[Instance],
    selected: &mut Vec<Instance>,
    excluded: &mut Vec<Instance>,
) -> String {
    let all = || selected.iter().chain(elsewhere);
    let mut tests: Vec<Key> = all().map(key).collect();
    tests.sort_unstable();
    tests.dedup();

    let known = timings.map_or(vec![None; tests.len()], |run| {
        let backends = all().filter_map(super::spec_of).map(|spec| &*spec.name);
        recorded_costs(run, &tests, &backends.collect())
    });
    let recorded = known.iter().flatten().count() as u64;
    if timings.is_some() && recorded == 0 && !tests.is_empty() {
        crate::diag::warn("the --timings file holds none of these tests; dealing them by count");
    }
    let mean = known.iter().flatten().sum::<u64>() / recorded.max(1);
    let costs: Vec<u64> = known.iter().map(|cost| cost.unwrap_or(mean).max(LEAST_COST)).collect();
    let owners = deal(&costs, shard.count as usize);

    excluded.extend(selected.extract_if(.., |instance| {
        let position = tests.binary_search(&key(instance));
        position.is_ok_and(|position| owners[position] + 1 != shard.index as usize)
    }));

    let mut digest = Sha256::new();
    for ((suite, path), owner) in tests.iter().zip(&owners) {
        digest.update(format!("{suite}\0{path}\0{owner}\0"));
    }
    super::hex(&digest.finalize()[..8])
}

/// What is dealt. A GoogleTest program stays whole, since how it is cut depends on the machine's cores.
pub fn key(instance: &Instance) -> Key {
    let test = &instance.test;
    (test.suite().name.clone(), test.format.shard_key(test))
}

/// What each of `tests` took in `run`, in microseconds.
///
/// The file may be a merge of many jobs, so only these backends count, each with its slowest target.
fn recorded_costs(run: &Run, tests: &[Key], backends: &HashSet<&str>) -> Vec<Option<u64>> {
    let mut slowest: HashMap<_, u64> = HashMap::new();
    for result in &run.results {
        let name = &result.name;
        let untimed = matches!(result.verdict(), Verdict::Excluded | Verdict::Skipped(_));
        if !untimed && (name.target.is_none() || backends.contains(&*result.backend)) {
            // Capped at about 12 days, so that sums cannot overflow.
            let cost = result.last.elapsed.as_micros().min(1 << 40) as u64;
            let entry = slowest.entry((&*name.suite, &*name.path, &*result.backend));
            entry.and_modify(|most| *most = cost.max(*most)).or_insert(cost);
        }
    }

    let mut costs = vec![None; tests.len()];
    for ((suite, path, _), cost) in slowest {
        // A GoogleTest case is named below its program.
        let mut owners = [path].into_iter().chain(path.rmatch_indices('/').map(|(end, _)| &path[..end]));
        let find = |path| tests.binary_search_by(|(s, p)| (&**s, &**p).cmp(&(suite, path))).ok();
        if let Some(position) = owners.find_map(find) {
            *costs[position].get_or_insert(0) += cost;
        }
    }
    costs
}

#[derive(Clone, Default)]
struct Hand {
    load: u64,
    tests: Vec<usize>,
}

/// The shard of each test, from 0: the longest goes first to the lightest shard, then swaps even them out.
fn deal(costs: &[u64], count: usize) -> Vec<usize> {
    let mut hands = vec![Hand::default(); count.min(costs.len())];
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by_key(|&test| Reverse(costs[test]));
    let mut lightest: BinaryHeap<_> = (0..hands.len()).map(|hand| Reverse((0, hand))).collect();
    for test in order {
        if let Some(mut top) = lightest.peek_mut() {
            let Reverse((load, hand)) = &mut *top;
            *load += costs[test];
            hands[*hand].load = *load;
            hands[*hand].tests.push(test);
        }
    }
    for _ in 0..SWAP_CANDIDATES * 4 {
        if relieve_heaviest(&mut hands, costs).is_none() {
            break;
        }
    }

    let mut owners = vec![0; costs.len()];
    for (owner, hand) in hands.iter().enumerate() {
        for &test in &hand.tests {
            owners[test] = owner;
        }
    }
    owners
}

/// Makes the swap that most lightens the heaviest shard, if there is one.
fn relieve_heaviest(hands: &mut [Hand], costs: &[u64]) -> Option<()> {
    let heavy = (0..hands.len()).max_by_key(|&hand| hands[hand].load)?;
    let candidates = |hand: usize| {
        let tests = hands[hand].tests.iter().take(SWAP_CANDIDATES);
        tests.map(|&test| costs[test]).enumerate()
    };
    let mut best = None;
    for light in 0..hands.len() {
        let gap = hands[heavy].load - hands[light].load;
        for (given, given_cost) in candidates(heavy) {
            for (taken, taken_cost) in candidates(light) {
                let shift = given_cost.saturating_sub(taken_cost);
                let gain = shift.min(gap.saturating_sub(shift));
                best = best.max(Some((gain, shift, light, given, taken)));
            }
        }
    }
    let (_, shift, light, given, taken) = best.filter(|(gain, ..)| *gain > 0)?;
    let [heavy, light] = hands.get_disjoint_mut([heavy, light]).ok()?;
    std::mem::swap(&mut heavy.tests[given], &mut light.tests[taken]);
    heavy.load -= shift;
    light.load += shift;
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loads(costs: &[u64], count: usize) -> Vec<u64> {
        let mut loads = vec![0; count];
        for (cost, owner) in costs.iter().zip(deal(costs, count)) {
            loads[owner] += cost;
        }
        loads
    }

    #[test]
    fn the_slowest_of_eight_is_within_five_percent_on_skewed_durations() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let costs: Vec<u64> =
                (0..random.usize(24..400)).map(|_| (1e4 * 1000f64.powf(random.f64().powi(2))) as u64).collect();
            let mean = costs.iter().sum::<u64>() as f64 / 8.0;
            let bound = mean.max(*costs.iter().max().unwrap() as f64);
            let slowest = *loads(&costs, 8).iter().max().unwrap() as f64;
            assert!(slowest <= bound * 1.05, "{slowest} of {bound}: {costs:?}");
        }
    }

    #[test]
    fn swaps_mend_what_longest_first_gets_wrong() {
        assert_eq!(loads(&[3, 3, 2, 2, 2], 2), [6, 6]);
    }

    #[test]
    fn equal_costs_are_dealt_in_turn() {
        assert_eq!(deal(&[1; 5], 3), [0, 1, 2, 0, 1]);
        assert_eq!(deal(&[1; 2], u32::MAX as usize), [0, 1]);
        assert!(deal(&[], 3).is_empty());
    }

    #[test]
    fn a_shard_lies_between_one_and_the_count() {
        assert_eq!(parse("2/8"), Ok(Shard { index: 2, count: 8 }));
        for text in ["0/8", "9/8", "1/0", "2", "a/b", "-1/2", "1/2/3"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
