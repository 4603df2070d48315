//! From the attempts at one instance to its verdict: XFAIL, retries, `--stress`, and failures that are not its fault.

use super::Options;
use crate::format::{Instance, Job};
use crate::outcome::{Attempt, TestResult, Verdict};

/// A test that has seen this many cards go is taken to be the cause.
const MOST_MOVES: u32 = 3;

/// Why a failure may not be the test's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    /// It ran out of memory while sharing a card.
    Crowded,
    /// It ran out of memory while other programs held most of the card.
    Squeezed,
    /// Its card was lost while it ran.
    CardLost,
    /// A device fault or a hang took down other tests with it.
    SharedFault,
}

#[derive(Default)]
pub struct RetryPolicy {
    expect_failure: bool,
    /// Further attempts after a FAIL, and after a TIMEOUT.
    retries: (u32, u32),
    stress: Option<u32>,
    earlier: Vec<Attempt>,
    /// Where in `earlier` the attempts are that count: those with no excuse.
    counted: Vec<usize>,
    /// Further attempts must have the card to themselves.
    pub alone: bool,
    crowded: bool,
    squeezed: bool,
    shared_fault: bool,
    /// How many times it has left a lost card.
    moves: u32,
}

impl RetryPolicy {
    pub fn new(job: &Job, options: &Options) -> RetryPolicy {
        // Retrying an expected failure would only hide an unexpected pass.
        let asked = if job.expect_failure { 0 } else { options.retries };
        RetryPolicy {
            expect_failure: job.expect_failure,
            retries: (job.retries.max(asked), asked),
            stress: options.stress,
            ..RetryPolicy::default()
        }
    }

    /// Takes an attempt, and gives back the one that decides, unless another is wanted.
    pub fn judge(&mut self, mut attempt: Attempt, excuse: Option<Excuse>) -> Option<Attempt> {
        match excuse {
            Some(Excuse::Crowded) if !self.crowded => (self.crowded, self.alone) = (true, true),
            Some(Excuse::SharedFault) if !self.shared_fault => (self.shared_fault, self.alone) = (true, true),
            Some(Excuse::Squeezed) if !self.squeezed => self.squeezed = true,
            Some(Excuse::CardLost) if self.moves < MOST_MOVES => self.moves += 1,
            _ if self.wants_more(&attempt.verdict) => {
                self.counted.push(self.earlier.len());
                if self.stress.is_some() {
                    attempt.verdict = self.expected(attempt.verdict);
                    if !attempt.verdict.is_failure() {
                        attempt.output = Vec::new();
                    }
                }
            }
            _ => return Some(self.decide(attempt)),
        }
        self.earlier.push(attempt);
        None
    }

    /// Whether the user has allowed a failure to be followed by a pass.
    pub fn allows_retries(&self) -> bool {
        self.stress.is_none() && self.retries.0 > 0
    }

    fn excused(&self) -> u32 {
        u32::from(self.crowded) + u32::from(self.shared_fault) + u32::from(self.squeezed) + self.moves
    }

    fn wants_more(&self, verdict: &Verdict) -> bool {
        let made = self.counted.len() as u32;
        match (self.stress, verdict) {
            (Some(_), Verdict::Unsupported(_) | Verdict::Unresolved) => false,
            (Some(rounds), _) => made + 1 < rounds,
            (None, Verdict::Fail) => made < self.retries.0,
            (None, Verdict::Timeout) => made < self.retries.1,
            (None, _) => false,
        }
    }

    fn expected(&self, verdict: Verdict) -> Verdict {
        match verdict {
            Verdict::Pass if self.expect_failure => Verdict::XPass,
            Verdict::Fail if self.expect_failure => Verdict::XFail,
            other => other,
        }
    }

    /// The deciding attempt, given that `last` is the last.
    pub fn decide(&mut self, last: Attempt) -> Attempt {
        self.decide_among(last, true)
    }

    /// As [`RetryPolicy::decide`], where `last` is rlit's own skip for want of a card. That bears out an excuse, so an
    /// excused failure does not count, except under `--stress`.
    pub fn decide_without_card(&mut self, last: Attempt) -> Attempt {
        self.decide_among(last, self.stress.is_some())
    }

    /// With `excuses_need_a_rerun`, a skip leaves an excused failure standing.
    fn decide_among(&mut self, mut last: Attempt, excuses_need_a_rerun: bool) -> Attempt {
        let retried = self.stress.is_none() && !self.counted.is_empty();
        if retried && last.verdict == Verdict::Pass {
            // As in lit, even where a failure was expected.
            let mut extras = self.earlier.iter().flat_map(|attempt| &attempt.extra);
            last.verdict = match extras.any(|extra| extra.updated) {
                true => Verdict::Fixed,
                false => Verdict::FlakyPass,
            };
        }
        // A skip does not undo a failure, and under --stress neither does a pass.
        let skipped = matches!(last.verdict, Verdict::Skipped(_));
        if skipped || self.stress.is_some() && !self.expected(last.verdict.clone()).is_failure() {
            let excused = 0..if skipped && excuses_need_a_rerun { self.earlier.len() } else { 0 };
            let mut counted = self.counted.iter().copied().chain(excused);
            if let Some(failed) = counted.find(|&n| self.earlier[n].verdict.is_failure()) {
                last.verdict = self.expected(last.verdict);
                self.earlier.push(last);
                last = self.earlier.remove(failed);
            }
        }
        last.verdict = self.expected(last.verdict);
        if last.verdict == Verdict::Pass && self.excused() > 0 {
            last.verdict = Verdict::FlakyPass;
        }
        last
    }

    pub fn into_result(self, instance: &Instance, mut last: Attempt) -> TestResult {
        self.mark_flaky_cases(&mut last);
        let excused = self.excused();
        let allowed = self.stress.unwrap_or(self.retries.0.saturating_add(1));
        TestResult { earlier: self.earlier, allowed_attempts: allowed.saturating_add(excused), ..instance.result(last) }
    }

    /// The cases of a GoogleTest shard stand in its place in the reports, so the flakiness must show on them.
    fn mark_flaky_cases(&self, last: &mut Attempt) {
        let Some(extra) = &mut last.extra else { return };
        let earlier = self.earlier.iter().filter_map(|attempt| attempt.extra.as_ref());
        let cases = earlier.flat_map(|extra| &extra.cases);
        for failed in cases.filter(|case| case.verdict().is_failure()) {
            if let Some(case) = extra.cases.iter_mut().find(|case| case.name == failed.name) {
                case.earlier.push(failed.last.clone());
                if case.last.verdict == Verdict::Pass {
                    case.last.verdict = Verdict::FlakyPass;
                }
            }
        }
    }
}

/// Takes back the excuse of a test that passed when it ran again: its first failure decides after all.
pub fn restore_first_failure(result: &mut TestResult, why: &str) {
    if let Some(failed) = result.earlier.iter().position(|attempt| attempt.verdict.is_failure()) {
        let passed = std::mem::replace(&mut result.last, result.earlier.remove(failed));
        result.earlier.push(Attempt { verdict: Verdict::Pass, ..passed });
        result.last.output.extend(format!("note: {why}\n").bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays attempts written as codes, each with `+` if it was crowded or `!` if its card went. All must be wanted.
    fn play(mut policy: RetryPolicy, attempts: &str) -> String {
        let mut decided = None;
        for word in attempts.split(' ') {
            assert_eq!(decided, None, "{attempts} ended before {word}");
            let code = word.trim_end_matches(['+', '!']);
            let excuse = match &word[code.len()..] {
                "+" => Some(Excuse::Crowded),
                "!" => Some(Excuse::CardLost),
                _ => None,
            };
            let verdict = Verdict::from_code(code, "why".into()).unwrap();
            decided = policy.judge(Attempt::new(verdict, ""), excuse);
        }
        assert_eq!(policy.earlier.len() + 1, attempts.split(' ').count());
        decided.unwrap().verdict.code().to_owned()
    }

    #[test]
    fn attempts_give_these_verdicts() {
        for (expect_failure, retries, stress, attempts, verdict) in [
            (false, (0, 0), None, "FAIL", "FAIL"),
            (false, (2, 0), None, "FAIL FAIL PASS", "FLAKYPASS"),
            (false, (2, 0), None, "FAIL FAIL FAIL", "FAIL"),
            (false, (2, 0), None, "TIMEOUT", "TIMEOUT"),
            (false, (2, 2), None, "TIMEOUT PASS", "FLAKYPASS"),
            (false, (2, 2), None, "UNRESOLVED", "UNRESOLVED"),
            (false, (2, 2), None, "FAIL SKIPPED", "FAIL"),
            (false, (0, 0), None, "FAIL+ PASS", "FLAKYPASS"),
            (false, (0, 0), None, "FAIL+ FAIL+", "FAIL"),
            (false, (0, 0), None, "FAIL+ SKIPPED", "FAIL"),
            (false, (1, 0), None, "FAIL+ FAIL PASS", "FLAKYPASS"),
            (false, (0, 0), None, "FAIL! FAIL! FAIL! FAIL!", "FAIL"),
            (true, (0, 0), None, "FAIL", "XFAIL"),
            (true, (0, 0), None, "TIMEOUT", "TIMEOUT"),
            (true, (0, 0), None, "FAIL+ PASS", "XPASS"),
            (true, (1, 0), None, "FAIL PASS", "FLAKYPASS"),
            (true, (1, 0), None, "FAIL SKIPPED", "XFAIL"),
            (false, (0, 0), Some(3), "PASS PASS PASS", "PASS"),
            (false, (5, 5), Some(3), "PASS FAIL PASS", "FAIL"),
            (false, (0, 0), Some(2), "TIMEOUT SKIPPED", "TIMEOUT"),
            (false, (0, 0), Some(2), "FAIL+ PASS PASS", "FLAKYPASS"),
            (false, (0, 0), Some(3), "UNSUPPORTED", "UNSUPPORTED"),
            (true, (0, 0), Some(3), "FAIL FAIL FAIL", "XFAIL"),
            (true, (0, 0), Some(3), "FAIL PASS FAIL", "XPASS"),
        ] {
            let policy = RetryPolicy { expect_failure, retries, stress, ..RetryPolicy::default() };
            assert_eq!(play(policy, attempts), verdict, "{attempts}");
        }
    }
}
