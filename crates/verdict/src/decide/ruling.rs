//! The last step of the verdict function: which attempt decides, once no other is wanted.

use super::{Doubt, Role, TIMED_OUT_IN_SHORTCUT, Trial};
use crate::{Attempt, Decided, LastChance, Readings, Verdict};

/// Others that hold one part in this many of a card may have left a test too little, whatever it was seen to take.
pub const CROWD: u64 = 5;

const CARD_WAS_NOT_FULL: &str = "it passed when run alone, but its card had not been short of memory";
const NO_CULPRIT: &str = "it passed when run alone, but so did every test that failed with it";

/// An instance's verdict, with the attempts behind it.
#[derive(Debug)]
pub struct Ruling {
    pub last: Decided,
    pub earlier: Vec<Attempt>,
    pub allowed_attempts: u32,
    /// Why, where the deciding attempt alone does not show it.
    pub remark: Option<&'static str>,
    /// It ran short of memory in company and not alone, and the card really was full.
    pub was_crowded: bool,
    /// Later runs should keep it out of the batch that it failed in.
    pub avoids_shortcut: bool,
    /// Later runs should start its programs anew.
    pub avoids_warmth: bool,
}

impl Trial {
    /// Picks the attempt that decides, where `round` is the last that counts.
    pub(super) fn close(mut self, round: usize, readings: Readings) -> Ruling {
        let (expected, was_warm) = (self.expected, self.was_warm());
        let first = |wanted: Role, is_bad: &dyn Fn(&Verdict) -> bool| {
            self.attempts.iter().position(|(attempt, role)| *role == wanted && is_bad(&attempt.verdict))
        };
        let latest = &self.attempts[round].0.verdict;
        let did_not_run = matches!(latest, Verdict::Skipped(_) | Verdict::Unsupported(_));
        let excused = first(Role::Excused, &Verdict::is_failure);
        // For want of a card, rlit itself could not run it again. That bears out the excuse, except under --stress.
        let needs_rerun = readings.last_chance != Some(LastChance::NoCard) || expected.demanded().is_some();
        let was_full = self.crowded_by.zip(readings.memory).is_none_or(|(others, memory)| {
            let (card, own) = (memory.card_size.0, memory.peak.unwrap_or_default());
            expected.is_case || others.0 >= card / CROWD || (others + own).0 >= card / 10 * 9
        });
        let lacks_cause = self.fault_was_seen == Some(false) && readings.has_culprit != Some(true);
        let withdrawn = [(!was_full, CARD_WAS_NOT_FULL), (lacks_cause, NO_CULPRIT)].into_iter().find(|it| it.0);
        let withdrawn = withdrawn.filter(|_| excused.is_some() && expected.retries().0 == 0).map(|it| it.1);

        let failed_round = match expected.rounds {
            Some(_) if expected.apply(latest).is_failure() => None,
            Some(_) => first(Role::Round, &|shown| expected.apply(shown).is_failure()),
            // Under ctest, a test that skips itself in a repeat is skipped.
            None if expected.repeat.is_some() && readings.last_chance.is_none() => None,
            None => first(Role::Round, &Verdict::is_failure).filter(|_| did_not_run),
        };
        let was_retried = expected.demanded().is_none() && self.rounds > 1;
        let was_updated = self.attempts.iter().any(|(it, _)| it.extra.as_ref().is_some_and(|extra| extra.updated));
        let (deciding, verdict, remark) = match failed_round.or(excused.filter(|_| did_not_run && needs_rerun)) {
            // Neither a skip nor a later round of --stress undoes a failure.
            Some(failed) => (failed, None, None),
            None if *latest != Verdict::Pass => (round, None, None),
            // As in lit, even where a failure was expected.
            None if was_retried => (round, Some(if was_updated { Verdict::Fixed } else { Verdict::FlakyPass }), None),
            None if expected.rules_out_a_pass() => (round, None, None),
            None if withdrawn.is_some() => (excused.unwrap_or(round), None, withdrawn),
            None => (round, first(Role::Excused, &|it| *it != Verdict::Pass).map(|_| Verdict::FlakyPass), None),
        };

        // A failure with warm tools that came again without them leaves no trace, as if they had never been tried.
        let is_superseded = was_warm && self.attempts[0].1 == Role::Check && self.remark.is_none();
        let uncounted = self.attempts.len() as u32 - self.rounds - u32::from(is_superseded);
        let mut last = self.attempts.remove(deciding).0;
        self.attempts.drain(..usize::from(is_superseded));
        last.verdict = verdict.unwrap_or_else(|| expected.apply(&last.verdict));
        let mut earlier: Vec<_> = self.attempts.into_iter().map(|(attempt, _)| attempt).collect();
        if expected.demanded().is_some() {
            earlier.iter_mut().for_each(|attempt| attempt.verdict = expected.apply(&attempt.verdict));
        }
        // Nearly every result has none, and would otherwise keep the room for four.
        earlier.shrink_to_fit();
        mark_flaky_cases(&mut last, &earlier);
        let remark = remark.or(self.remark);
        remark.inspect(|remark| last.append(&format!("note: {remark}")));
        let (after_fail, after_timeout) = expected.retries();
        let allowed = expected.demanded().unwrap_or(after_fail.max(after_timeout).saturating_add(1));
        let was_crowded = self.crowded_by.is_some() && withdrawn.is_none();
        let avoids_shortcut = self.doubt == Doubt::Upheld || self.remark == Some(TIMED_OUT_IN_SHORTCUT);
        Ruling {
            avoids_shortcut: avoids_shortcut && !was_warm,
            avoids_warmth: avoids_shortcut && was_warm,
            last: Decided(last),
            earlier,
            allowed_attempts: allowed.saturating_add(uncounted),
            remark,
            was_crowded,
        }
    }
}

/// The cases of a GoogleTest shard stand in its place in the reports, so the flakiness must show on them.
fn mark_flaky_cases(last: &mut Attempt, earlier: &[Attempt]) {
    let Some(extra) = &mut last.extra else { return };
    let cases = earlier.iter().filter_map(|attempt| attempt.extra.as_ref()).flat_map(|extra| &extra.cases);
    for failed in cases.filter(|case| case.verdict().is_failure()) {
        if let Some(case) = extra.cases.iter_mut().find(|case| case.name == failed.name) {
            case.earlier.push(failed.last.0.clone());
            if case.last.verdict == Verdict::Pass {
                case.last.0.verdict = Verdict::FlakyPass;
            }
        }
    }
}
