//! Narrows the suspects of a failure to its culprits. It runs nothing itself: it only asks whether a set fails.
//!
//! A failure proves that a set is enough, but a pass proves little, since the failure may show only some of the time.
//! So the search moves only to sets that it has seen fail, and names a test only after [`Search::confirm`].

/// How often the test runs alone before others are suspected.
pub const RUNS_ALONE: u32 = 20;
/// With all the suspects, the test must fail this often to give a rate, and at least once in this many runs.
const FAILURES_FOR_A_RATE: u32 = 3;
const MOST_RUNS_WITH_ALL: u32 = 30;
/// The accepted chance of missing a half that fails. A miss costs runs, but does not change the answer.
const CHANCE_OF_A_MISS: f64 = 0.05;
/// How often the culprits must make the test fail while every smaller set passes. An innocent test gets through
/// with a chance of at most 1 in 2 to the power of this, and of 1 in 3 to that power if half of all runs fail.
const CONFIRMATIONS: u32 = 10;
/// The search gives up after this many runs, and as many more for each time that the suspects can be halved.
const RUNS_PER_HALVING: u32 = 150;

/// A position in the list of suspects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SuspectId(pub usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rate {
    pub failures: u32,
    pub runs: u32,
}

impl Rate {
    fn add(&mut self, failed: bool) {
        self.failures += u32::from(failed);
        self.runs += 1;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It fails with no other test: always, or at random.
    Itself(Rate),
    /// It fails with these tests at this rate, and not if any one of them is left out.
    Culprits(Vec<SuspectId>, Rate),
    /// It passed alone, and in this many runs with all the suspects.
    NeverFailed { runs_with_all: u32 },
    /// It failed, but too seldom to tell with what.
    Unclear,
}

/// Finds the cause among `suspects` tests. `fails` runs the test once with a sorted set of them.
pub fn search<E>(suspects: usize, fails: impl FnMut(&[SuspectId]) -> Result<bool, E>) -> Result<Cause, E> {
    let runs_left = RUNS_PER_HALVING * (2 + suspects.max(1).ilog2());
    let mut search = Search { oracle: fails, runs_left, rate: Rate::default() };
    match search.find((0..suspects).map(SuspectId).collect()) {
        Ok(cause) => Ok(cause),
        Err(Halt::OutOfRuns) => Ok(Cause::Unclear),
        Err(Halt::Oracle(error)) => Err(error),
    }
}

enum Halt<E> {
    OutOfRuns,
    Oracle(E),
}

struct Search<F> {
    oracle: F,
    runs_left: u32,
    /// Of the sets that have been seen to fail.
    rate: Rate,
}

impl<E, F: FnMut(&[SuspectId]) -> Result<bool, E>> Search<F> {
    fn fails(&mut self, parts: &[&[SuspectId]]) -> Result<bool, Halt<E>> {
        self.runs_left = self.runs_left.checked_sub(1).ok_or(Halt::OutOfRuns)?;
        let mut set = parts.concat();
        set.sort_unstable();
        (self.oracle)(&set).map_err(Halt::Oracle)
    }

    fn find(&mut self, all: Vec<SuspectId>) -> Result<Cause, Halt<E>> {
        let first_failed = self.fails(&[])?;
        let mut alone = Rate::default();
        while alone.runs < RUNS_ALONE {
            alone.add(self.fails(&[])?);
        }
        // The first run may meet what an earlier run left behind, so it is no part of the rate.
        if alone.failures > 0 {
            return Ok(Cause::Itself(alone));
        }
        while !all.is_empty() && self.rate.failures < FAILURES_FOR_A_RATE && self.rate.runs < MOST_RUNS_WITH_ALL {
            let failed = self.fails(&[&all])?;
            self.rate.add(failed);
        }
        if self.rate.failures == 0 {
            return Ok(if first_failed {
                Cause::Unclear
            } else {
                Cause::NeverFailed { runs_with_all: self.rate.runs }
            });
        }
        let culprits = self.narrow(&all, &[])?;
        self.confirm(culprits)
    }

    /// The part of `suspects` that is needed, given that they fail together with `kept`.
    fn narrow(&mut self, suspects: &[SuspectId], kept: &[SuspectId]) -> Result<Vec<SuspectId>, Halt<E>> {
        if suspects.len() <= 1 {
            return Ok(suspects.to_vec());
        }
        let (early, late) = suspects.split_at(suspects.len() / 2);
        for round in 1..=self.rounds() {
            for half in [late, early] {
                if self.fails(&[half, kept])? {
                    self.rate = Rate { failures: self.rate.failures + 1, runs: self.rate.runs + round };
                    return self.narrow(half, kept);
                }
            }
        }
        // Each half seems to hold a culprit.
        let of_early = self.narrow(early, &[late, kept].concat())?;
        let of_late = self.narrow(late, &[&of_early, kept].concat())?;
        Ok([of_early, of_late].concat())
    }

    /// How often a set must pass before it is taken to be harmless.
    fn rounds(&self) -> u32 {
        // One pass is added, since a few failures in a row do not show that it always fails.
        let chance_of_a_pass = 1.0 - f64::from(self.rate.failures) / f64::from(self.rate.runs + 1);
        (CHANCE_OF_A_MISS.ln() / chance_of_a_pass.ln()).ceil() as u32
    }

    /// Runs the set in turn with each set that lacks one of its tests, and drops a test without which it still fails.
    fn confirm(&mut self, mut culprits: Vec<SuspectId>) -> Result<Cause, Halt<E>> {
        let mut rate = Rate::default();
        while rate.failures < CONFIRMATIONS {
            if culprits.is_empty() {
                return Ok(Cause::Unclear);
            }
            rate.add(self.fails(&[&culprits])?);
            for left_out in (0..culprits.len()).rev() {
                if self.fails(&[&culprits[..left_out], &culprits[left_out + 1..]])? {
                    culprits.remove(left_out);
                    rate = Rate::default();
                }
            }
        }
        Ok(Cause::Culprits(culprits, rate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::convert::Infallible;

    /// Searches a suite whose test fails at the rate `with` if all of `planted` run, and otherwise at the rate `alone`.
    /// Also returns the number of runs.
    fn search_suite(seed: u64, suspects: usize, planted: &[SuspectId], with: f64, alone: f64) -> (Cause, u32) {
        let (mut random, mut runs) = (fastrand::Rng::with_seed(seed), 0);
        let Ok(cause) = search::<Infallible>(suspects, |set| {
            runs += 1;
            let has_all = planted.iter().all(|culprit| set.binary_search(culprit).is_ok());
            Ok(random.f64() < if has_all { with } else { alone })
        });
        (cause, runs)
    }

    /// One test or a pair, that make the test fail always or half of the time.
    fn plant(seed: u64, suspects: usize) -> (Vec<SuspectId>, f64) {
        let mut planted = fastrand::Rng::with_seed(!seed).choose_multiple(0..suspects, 1 + seed as usize % 2);
        planted.sort_unstable();
        (planted.into_iter().map(SuspectId).collect(), if seed % 4 < 2 { 1.0 } else { 0.5 })
    }

    #[test]
    fn planted_culprits_are_named_and_innocent_tests_never_are() {
        let mut found = 0;
        for seed in 0..500 {
            let (planted, rate) = plant(seed, 199);
            if let (Cause::Culprits(named, _), _) = search_suite(seed, 199, &planted, rate, 0.0) {
                assert_eq!(named, planted, "seed {seed}");
                found += 1;
            }
        }
        println!("found in {found} of 500 suites");
        assert!(found >= 475, "found in {found} of 500 suites");
    }

    #[test]
    fn runs_grow_with_the_logarithm_of_the_suspects() {
        let mean_runs = |suspects| {
            let runs = |seed| {
                let (planted, rate) = plant(seed, suspects);
                search_suite(seed, suspects, &planted, rate, 0.0).1
            };
            (0..100).map(runs).sum::<u32>() / 100
        };
        let runs = [20, 200, 2000, 20000].map(mean_runs);
        println!("mean runs for 20, 200, 2000 and 20000 suspects: {runs:?}");
        assert!(runs.windows(2).all(|pair| pair[1] < pair[0] + 30), "{runs:?}");
    }

    #[test]
    fn a_test_that_fails_by_itself_has_no_culprit() {
        assert_eq!(search_suite(0, 199, &[], 1.0, 1.0).0, Cause::Itself(Rate { failures: 20, runs: 20 }));
        for seed in 0..600 {
            let rate = [0.02, 0.1, 0.5][seed as usize % 3];
            let (cause, _) = search_suite(seed, 199, &[], rate, rate);
            assert!(!matches!(cause, Cause::Culprits(..)), "seed {seed}: {cause:?}");
        }
    }

    #[test]
    fn a_failure_that_does_not_come_back_is_not_found() {
        assert_eq!(search_suite(0, 199, &[], 0.0, 0.0).0, Cause::NeverFailed { runs_with_all: 30 });
        assert_eq!(search_suite(0, 0, &[], 0.0, 0.0).0, Cause::NeverFailed { runs_with_all: 0 });
    }

    #[test]
    fn five_tests_that_are_all_needed_are_all_named() {
        let planted = [3, 40, 41, 120, 198].map(SuspectId);
        let (cause, _) = search_suite(0, 199, &planted, 1.0, 0.0);
        assert_eq!(cause, Cause::Culprits(planted.into(), Rate { failures: 10, runs: 10 }));
    }
}
