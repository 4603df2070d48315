//! Divides work of known costs into even shares. Every machine gets the same answer, since it uses only integers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How many of a shard's tests are tried for a swap. With more than this, the greedy deal is even already.
const SWAP_CANDIDATES: usize = 64;

#[derive(Clone, Default)]
struct Hand {
    load: u64,
    tests: Vec<usize>,
}

/// The order in which tests of equal cost are dealt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounds {
    /// Each round starts at the first shard.
    Plain,
    /// Each round starts at another shard. Parameterised cases come in patterns, and every eighth case must not
    /// always fall to the same one of eight shards.
    Staggered,
}

/// The shard of each test, from 0: the longest goes first to the lightest shard, then swaps even them out.
pub fn deal(costs: &[u64], count: usize, rounds: Rounds) -> Vec<usize> {
    let mut hands = vec![Hand::default(); count.min(costs.len())];
    let mut order: Vec<usize> = (0..costs.len()).collect();
    if rounds == Rounds::Staggered {
        for (round, tests) in (0_u32..).zip(order.chunks_mut(count.max(1))) {
            // Multiples of the golden ratio, as 32-bit fractions, spread evenly.
            let fraction = u64::from(round.wrapping_mul(0x9e37_79b9));
            tests.rotate_left(((fraction * tests.len() as u64) >> 32) as usize);
        }
    }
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
        for (cost, owner) in costs.iter().zip(deal(costs, count, Rounds::Plain)) {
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
        assert_eq!(deal(&[1; 5], 3, Rounds::Plain), [0, 1, 2, 0, 1]);
        assert_eq!(deal(&[1; 2], u32::MAX as usize, Rounds::Plain), [0, 1]);
        assert!(deal(&[], 3, Rounds::Plain).is_empty());
    }

    #[test]
    fn a_pattern_in_the_names_does_not_fall_to_one_shard() {
        let owners = deal(&[1; 16_000], 8, Rounds::Staggered);
        for shard in 0..8 {
            let every_eighth = owners.iter().step_by(8).filter(|&&owner| owner == shard).count();
            assert!((238..=262).contains(&every_eighth), "{every_eighth}");
            assert_eq!(owners.iter().filter(|&&owner| owner == shard).count(), 2000);
        }
    }

    #[test]
    fn two_hundred_thousand_cases_are_dealt_evenly() {
        let mut random = fastrand::Rng::with_seed(6);
        let costs: Vec<u64> = (0..200_000).map(|_| (100.0 * 1e5f64.powf(random.f64().powi(8))) as u64).collect();
        let mean = costs.iter().sum::<u64>() as f64 / 8.0;
        assert!(loads(&costs, 8).iter().all(|&load| load as f64 <= mean * 1.001));
    }
}
