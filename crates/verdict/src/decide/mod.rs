//! The verdict function. It does no I/O and reads no clock, and `docs/verdicts.md` is a table of it.
//!
//! Each attempt goes through three steps: [`weigh`] says what it showed, [`next_step`] whether that counts, and
//! `ruling` which of the attempts that count gives the verdict.

mod ruling;

pub use ruling::{CROWD, Ruling};

use super::evidence::{Company, Condition, LastChance, Readings, Sharing};
use super::expected::{Expected, Gravity};
use super::{Attempt, Verdict};
use rlit_base::units::Bytes;

/// A test that has seen this many cards go is taken to be the cause.
const MOST_MOVES: u8 = 3;

const DEVICE_FAILED: &str = "its device failed while it ran, so its result proves nothing";
const SHORTCUT_IS_CAUSE: &str = "it fails only in the batches that rlit forms, so later runs leave it out of them";
const SHORTCUT_IS_NOT_CAUSE: &str =
    "it is flaky: it failed in a batch, but neither without one nor in that batch again";
const TIMED_OUT_IN_SHORTCUT: &str = "it timed out in a batch, and did not end within a fifth of its limit without \
                                         one; later runs leave it out of batches";

const RAN_AGAIN_IN_ORDER: &str = "it ran again in its listed order, because -j auto found a new conflict";
const WARMTH_IS_CAUSE: &str = "it fails only with warm tools, so later runs start its programs anew";
const WARMTH_IS_NOT_CAUSE: &str =
    "it is flaky: it failed with warm tools, but neither without them nor with them again";
const TIMED_OUT_WARM: &str = "it timed out with warm tools, and did not end within a fifth of its limit without them";

/// The attempts at one instance so far.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    expected: Expected,
    /// Oldest first.
    attempts: Vec<(Attempt, Role)>,
    /// How many of them have [`Role::Round`].
    rounds: u32,
    /// What others had taken of its card when it ran short of memory beside them.
    crowded_by: Option<Bytes>,
    was_squeezed: bool,
    /// Set once it was caught in a fault with others: whether rlit itself saw the card fail.
    fault_was_seen: Option<bool>,
    /// How many times it has left a lost card.
    moves: u8,
    doubt: Doubt,
    remark: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// It counts: a first attempt, a retry or a round of `--stress`.
    Round,
    /// Its card was the cause, provided that a later attempt bears that out.
    Excused,
    /// It was made to find out whether a batch is the cause of a failure.
    Check,
    /// It ran out of order and was undone, so neither its pass nor its failure says anything of the test.
    Undone,
}

/// How far the question has got whether a batch caused a failure. The numbers are places in [`Trial::attempts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Doubt {
    #[default]
    Unasked,
    Failed(usize),
    PassedWithout {
        failed: usize,
        passed: usize,
        was_in_order: bool,
    },
    FailedAgain(usize),
    /// The batch is the cause.
    Upheld,
    Dismissed,
}

#[derive(Debug)]
pub enum Decision {
    Final(Ruling),
    /// Make another attempt, as [`Trial::rerun`] says.
    Again(Trial),
    /// Present the same attempt again, with the answer in its readings.
    Ask(Question, Trial, Attempt),
}

/// What can be known only once other tests have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Did a fault or a hang take down other tests at the same time? `card_failed`: rlit saw that for itself.
    DidOthersFail { card_failed: bool },
    /// Did one of the tests that failed with it do so again alone?
    IsThereACulprit,
}

/// How the next attempt is to be made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rerun {
    pub way: Way,
    /// With its card to itself.
    pub alone: bool,
    /// With more memory than other programs had left it.
    pub with_more_memory: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    #[default]
    Usual,
    /// Without the batch. `briefly`: for a fifth of its time limit, which it has waited out once already.
    NoShortcut { briefly: bool },
    /// In the batch that it failed in.
    SameShortcut,
    /// Without the batch, after the tests that its own driver runs before it.
    InOrder,
}

enum Step {
    Ask(Question),
    Excuse(Excuse),
    Discard,
    /// The attempt does not count, and the doubt moves on.
    Check(Doubt),
    /// A round is over. `with` is the earlier attempt that stands for it, if not this one.
    Count {
        with: Option<usize>,
        doubt: Doubt,
        remark: Option<&'static str>,
    },
}

enum Excuse {
    Crowded(Bytes),
    Squeezed,
    CardLost,
    SharedFault { was_seen: bool },
}

/// Takes an instance's attempts so far and its latest one, and gives its verdict or says what must happen first.
pub fn decide(mut trial: Trial, mut attempt: Attempt, readings: Readings) -> Decision {
    let (shown, why) = weigh(&attempt, trial.expected, readings);
    let step = next_step(&trial, &attempt, &shown, readings);
    let mut role = Role::Excused;
    match step {
        Step::Ask(question) => return Decision::Ask(question, trial, attempt),
        Step::Excuse(Excuse::Crowded(by)) => trial.crowded_by = Some(by),
        Step::Excuse(Excuse::Squeezed) => trial.was_squeezed = true,
        Step::Excuse(Excuse::SharedFault { was_seen }) => trial.fault_was_seen = Some(was_seen),
        Step::Excuse(Excuse::CardLost) => {
            trial.moves += 1;
            attempt.append("note: its device has been taken out of use");
        }
        Step::Discard => (trial.remark, role) = (Some(RAN_AGAIN_IN_ORDER), Role::Undone),
        Step::Check(doubt) => (trial.doubt, role) = (doubt, Role::Check),
        Step::Count { with, doubt, remark } => {
            // A failure that was no fault of warmth uses up one of the test's retries, as it does under its own driver.
            if let (Doubt::Failed(failed), None) = (trial.doubt, with)
                && trial.was_warm()
                && trial.expected.wants_more(trial.rounds + 1, &trial.attempts[failed].0.verdict)
            {
                (trial.attempts[failed].1, trial.rounds) = (Role::Round, trial.rounds + 1);
            }
            (trial.doubt, trial.remark, trial.rounds) = (doubt, remark.or(trial.remark), trial.rounds + 1);
            role = if with.is_some() { Role::Check } else { Role::Round };
            with.into_iter().for_each(|earlier| trial.attempts[earlier].1 = Role::Round);
        }
    }
    if let Some(why) = why {
        attempt.append(&format!("error: {why}"));
    }
    attempt.verdict = shown;
    trial.attempts.push((attempt, role));
    let Step::Count { with, .. } = step else { return Decision::Again(trial) };
    let round = with.unwrap_or(trial.attempts.len() - 1);
    if readings.last_chance.is_some() || !trial.expected.wants_more(trial.rounds, &trial.attempts[round].0.verdict) {
        return Decision::Final(trial.close(round, readings));
    }
    let round = &mut trial.attempts[round].0;
    if trial.expected.demanded().is_some() && !trial.expected.apply(&round.verdict).is_failure() {
        round.output = Vec::new();
    }
    Decision::Again(trial)
}

/// The verdict of a result that has one attempt and can have no other.
pub fn decide_at_once(attempt: Attempt, expects_failure: bool) -> Ruling {
    decide_as_expected(attempt, Expected { failure: expects_failure, ..Expected::default() })
}

/// As [`decide_at_once`], with all that is expected of the test.
pub fn decide_as_expected(attempt: Attempt, expected: Expected) -> Ruling {
    decide_finally(Trial::new(expected), attempt, Readings::default(), LastChance::RunStopped)
}

/// The verdict of a test that is taken to have ended as `outcome` without being run, as under `--no-execute`.
pub fn decide_unrun(outcome: Verdict, expects_failure: bool) -> Verdict {
    decide_at_once(Attempt::new(outcome, ""), expects_failure).last.0.verdict
}

/// As [`decide`], where no further attempt can be made.
pub fn decide_finally(trial: Trial, attempt: Attempt, readings: Readings, why: LastChance) -> Ruling {
    match decide(trial, attempt, Readings { last_chance: Some(why), ..readings }) {
        Decision::Final(ruling) => ruling,
        _ => unreachable!("a last chance always gives a verdict"),
    }
}

/// What an attempt showed, given the facts around it, and why if that is not what its commands said.
fn weigh(attempt: &Attempt, expected: Expected, readings: Readings) -> (Verdict, Option<std::sync::Arc<str>>) {
    let mut shown = attempt.verdict.clone();
    if let Some(facts) = &attempt.extra {
        if let Some(reason) = &facts.cut_off {
            return (Verdict::Skipped(reason.clone()), None);
        } else if facts.checker_found_errors {
            shown = Verdict::Fail;
        } else if facts.unproven.is_some() && shown != Verdict::Timeout {
            return (Verdict::Unresolved, facts.unproven.clone());
        } else if let (Verdict::Fail | Verdict::Unresolved, Some(reason)) = (&shown, &facts.lacked_device) {
            shown = Verdict::Unsupported(reason.clone());
        }
        // A checker's finding is not the failure that the log was matched for.
        let is_known = facts.is_known_failure && !facts.checker_found_errors && facts.unproven.is_none();
        if (facts.may_fail && shown == Verdict::Fail) || (is_known && matches!(shown, Verdict::Fail | Verdict::Timeout))
        {
            shown = Verdict::XFail;
        }
    }
    let rests_on_a_failure = attempt.accepted_a_failure(expected.failure) || attempt.symptoms().any();
    let is_void = readings.card == Condition::Lost || (readings.card == Condition::WasReset && rests_on_a_failure);
    match is_void && expected.is_green(&shown) {
        true => (Verdict::Unresolved, Some(DEVICE_FAILED.into())),
        false => (shown, None),
    }
}

fn next_step(trial: &Trial, attempt: &Attempt, shown: &Verdict, readings: Readings) -> Step {
    let count = |with, doubt, remark| Step::Count { with, doubt, remark };
    if readings.last_chance.is_some() {
        return match trial.doubt {
            Doubt::Failed(failed) | Doubt::PassedWithout { failed, .. } | Doubt::FailedAgain(failed) => {
                count(Some(failed), Doubt::Dismissed, None)
            }
            doubt => count(None, doubt, None),
        };
    }
    if attempt.extra.as_ref().is_some_and(|facts| facts.was_undone) {
        return Step::Discard;
    }
    if trial.expected.is_replay {
        return count(None, trial.doubt, None);
    }
    if let Some(step) = blame_card(trial, attempt, shown, readings) {
        return step;
    }
    let (this, gravity) = (trial.attempts.len(), trial.expected.gravity(shown));
    let gravity_of = |earlier: usize| trial.expected.gravity(&trial.attempts[earlier].0.verdict);
    let sharing = attempt.extra.as_ref().map(|facts| facts.sharing).unwrap_or_default();
    let is_shortcut = matches!(sharing, Sharing::Shortcut | Sharing::Warm);
    let [is_cause, is_not_cause, timed_out] = match trial.was_warm() {
        true => [WARMTH_IS_CAUSE, WARMTH_IS_NOT_CAUSE, TIMED_OUT_WARM].map(Some),
        false => [SHORTCUT_IS_CAUSE, SHORTCUT_IS_NOT_CAUSE, TIMED_OUT_IN_SHORTCUT].map(Some),
    };
    let step = match trial.doubt {
        Doubt::Unasked if gravity > Gravity::NoFailure && is_shortcut => Step::Check(Doubt::Failed(this)),
        Doubt::Failed(failed) if *shown == Verdict::Timeout && trial.attempts[failed].0.verdict == *shown => {
            count(Some(failed), Doubt::Dismissed, timed_out)
        }
        Doubt::Failed(failed) | Doubt::FailedAgain(failed) if gravity >= gravity_of(failed) => {
            count(None, Doubt::Dismissed, None)
        }
        Doubt::Failed(failed) => {
            let was_in_order = sharing == Sharing::AsOwnDriver;
            Step::Check(Doubt::PassedWithout { failed, passed: this, was_in_order })
        }
        Doubt::PassedWithout { failed, passed, was_in_order } => {
            // Running out of memory in the check says nothing of a failure of another kind.
            let is_alike = attempt.symptoms().out_of_memory == trial.attempts[failed].0.symptoms().out_of_memory;
            let came_back = gravity >= gravity_of(failed) && is_alike && is_shortcut;
            match came_back || sharing == Sharing::ShortcutWithRace {
                true if was_in_order => count(Some(passed), Doubt::Upheld, is_cause),
                true => Step::Check(Doubt::FailedAgain(failed)),
                false if gravity > gravity_of(failed) => count(None, Doubt::Dismissed, None),
                false => count(Some(failed), Doubt::Dismissed, is_not_cause),
            }
        }
        Doubt::FailedAgain(_) => count(None, Doubt::Upheld, is_cause),
        doubt => count(None, doubt, None),
    };
    // The pass of a test that was caught in a fault is not final until it is known who caused that.
    if let Step::Count { with, .. } = step
        && let round = with.map_or(shown, |earlier| &trial.attempts[earlier].0.verdict)
        && *round == Verdict::Pass
        && trial.fault_was_seen.is_some()
        && readings.has_culprit.is_none()
        && !trial.expected.wants_more(trial.rounds + 1, round)
    {
        return Step::Ask(Question::IsThereACulprit);
    }
    step
}

/// The card is blamed only if the program itself gave a symptom, or hung, and rlit's own readings agree.
fn blame_card(trial: &Trial, attempt: &Attempt, shown: &Verdict, readings: Readings) -> Option<Step> {
    let (expected, symptoms) = (trial.expected, attempt.symptoms());
    if attempt.extra.as_ref().is_some_and(|facts| facts.checker_found_errors || !facts.culprits.is_empty()) {
        return None;
    }
    let is_struck = *shown == Verdict::Timeout || (symptoms.device_fault && shown.is_failure());
    let was_known = matches!(attempt.verdict, Verdict::Fail | Verdict::Timeout)
        && attempt.extra.as_ref().is_some_and(|facts| facts.is_known_failure && facts.unproven.is_none());
    let was_voided = *shown == Verdict::Unresolved && (expected.is_green(&attempt.verdict) || was_known);
    let is_hit = is_struck || was_voided || (symptoms.no_device && !expected.is_green(shown));
    let card_failed = match readings.card {
        Condition::Lost if is_hit => return (trial.moves < MOST_MOVES).then_some(Step::Excuse(Excuse::CardLost)),
        Condition::WasReset => is_hit,
        Condition::Hanging => *shown == Verdict::Timeout,
        Condition::Lost | Condition::Sound => false,
    };
    if card_failed || (is_struck && readings.had_neighbours) {
        return match readings.others_failed {
            None => Some(Step::Ask(Question::DidOthersFail { card_failed })),
            Some(others_failed) => (others_failed && trial.fault_was_seen.is_none())
                .then_some(Step::Excuse(Excuse::SharedFault { was_seen: card_failed })),
        };
    }

    // A program that passes after such a message may have left out its work.
    let is_skip = matches!(shown, Verdict::Skipped(_));
    let is_short = symptoms.out_of_memory && *shown != Verdict::Timeout && !matches!(shown, Verdict::Unsupported(_));
    // Libraries word their skips in every way, so a case that skips in company is tried alone whatever it says.
    let may_skip_for_us = is_skip && expected.is_case && !attempt.extra.as_ref().is_some_and(|it| it.never_began);
    let excuse = match readings.memory?.company {
        _ if is_skip && expected.skips_alone => return None,
        Company::Squeezed if is_short && !is_skip && !trial.was_squeezed => Excuse::Squeezed,
        _ if trial.crowded_by.is_some() => return None,
        // Neighbours that were seen to take nothing excuse no failure.
        Company::Took(Bytes::ZERO) if expected.apply(shown).is_failure() => return None,
        // Readings can miss an allocation, so what would be green is tried alone even if `taken` is zero.
        Company::Took(taken) if is_short || may_skip_for_us => Excuse::Crowded(taken),
        _ => return None,
    };
    Some(Step::Excuse(excuse))
}

impl Trial {
    pub fn new(expected: Expected) -> Trial {
        Trial { expected, ..Trial::default() }
    }

    /// Whether no attempt has been made yet.
    pub fn is_new(&self) -> bool {
        self.attempts.is_empty()
    }

    /// Whether the shortcut in doubt is that of warm tools. Only a first attempt, and its repeat, can take that one.
    pub fn was_warm(&self) -> bool {
        self.attempts.first().and_then(|(first, _)| first.extra.as_ref()).is_some_and(|it| it.sharing == Sharing::Warm)
    }

    /// How the next attempt is to be made.
    pub fn rerun(&self) -> Rerun {
        let way = match self.doubt {
            Doubt::Unasked => Way::Usual,
            Doubt::Failed(failed) => Way::NoShortcut { briefly: self.attempts[failed].0.verdict == Verdict::Timeout },
            Doubt::PassedWithout { .. } => Way::SameShortcut,
            Doubt::FailedAgain(_) => Way::InOrder,
            Doubt::Upheld => Way::NoShortcut { briefly: false },
            Doubt::Dismissed => Way::Usual,
        };
        let alone = self.crowded_by.is_some() || self.fault_was_seen.is_some();
        Rerun { way, alone, with_more_memory: self.was_squeezed }
    }
}
