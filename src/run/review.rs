//! Weighs each attempt against what rlit saw of its card, and takes a test from its attempts to its result.
//!
//! A failure is excused only if the failing program itself gave a symptom, and rlit's own readings agree with it.

use super::advice::{self, Advice};
use super::batches::Entry;
use super::cache::Observing;
use super::faults::{FaultId, Faults};
use super::results::Results;
use super::retry::{Excuse, RetryPolicy, restore_first_failure};
use super::tasks::{Tasks, history_name};
use super::{Options, stop};
use crate::diag::Level;
use crate::event::Event;
use crate::format::Member;
use crate::lease::history::{Measurement, Update};
use crate::lease::{Cards, Condition, NOISE, Observed, Reservation};
use crate::outcome::{Attempt, TestResult, Verdict};
use crate::schedule::{CardId, Demand, TaskId};
use crate::units::Bytes;
use parking_lot::Mutex;

/// Others that hold one part in this many of a card may have left a test too little, whatever it was seen to take.
const CROWD: u64 = 5;

/// A test that has begun and has no result yet.
pub struct Pending<'a> {
    pub entry: &'a Entry<'a>,
    pub retry: RetryPolicy,
    measured: Option<Measurement>,
    /// What other programs left of its card when it ran out of memory there.
    pub too_little: Option<Bytes>,
    /// What others had taken of its card when it ran out of memory beside them.
    crowded_by: Option<Bytes>,
    /// The cards that were taken out of use when it timed out on them.
    hung_on: Vec<CardId>,
    /// The fault that it was caught in.
    pub fault: Option<FaultId>,
    /// The attempt with that fault, until it is known whether other tests failed with it.
    pub undecided: Option<Attempt>,
}

impl<'a> Pending<'a> {
    pub fn new(entry: &'a Entry<'a>, options: &Options) -> Pending<'a> {
        Pending {
            entry,
            retry: RetryPolicy::new(entry.member().job, options),
            measured: None,
            too_little: None,
            crowded_by: None,
            hung_on: Vec::new(),
            fault: None,
            undecided: None,
        }
    }

    /// What its next attempt asks of a card.
    pub fn demand(&self) -> Option<Demand> {
        let reservation = self.entry.reservation.as_ref()?;
        Some(match self.too_little {
            Some(had) => Demand { memory: (had + NOISE).min(reservation.card_size), ..reservation.alone() },
            None if self.retry.alone => reservation.alone(),
            None => reservation.demand,
        })
    }

    fn is_case(&self) -> bool {
        self.entry.instance.test.format.case_name().is_some()
    }
}

pub struct Reviewer<'a> {
    pub tasks: &'a Tasks<'a>,
    pub options: &'a Options,
    pub cards: &'a Cards,
    pub results: Results<'a>,
    pub observing: Option<&'a Observing<'a>>,
    pub faults: Mutex<Faults>,
}

impl<'a> Reviewer<'a> {
    /// Takes an attempt that has ended. Gives the test back if it needs another, or must wait to learn of a fault.
    pub fn judge(
        &self,
        task: TaskId,
        mut test: Pending<'a>,
        mut attempt: Attempt,
        observed: Option<Observed>,
    ) -> Option<Pending<'a>> {
        let mut excuse = None;
        if let Some((reservation, mut observed)) = test.entry.reservation.as_deref().zip(observed) {
            let Member { instance, job } = test.entry.member();
            let condition = self.examine_cards(task, &mut test, &attempt, &observed);
            let shortage = self.weigh_memory(task, &mut test, reservation, &mut attempt, &mut observed);
            advice::record_lease(
                &mut attempt,
                &observed,
                &self.tasks.devices(instance, &observed.cards),
                job.expect_failure,
            );

            let symptoms = attempt.symptoms();
            let is_struck =
                attempt.verdict == Verdict::Timeout || (symptoms.device_fault && attempt.verdict.is_failure());
            // A Python format gives FLAKYPASS and XFAIL itself.
            let is_green = matches!(attempt.verdict, Verdict::Pass | Verdict::FlakyPass | Verdict::XFail)
                || (attempt.verdict == Verdict::Fail && job.expect_failure);
            let is_confirmed = match condition {
                Condition::WasReset => {
                    is_struck
                        || (symptoms.no_device && !is_green)
                        || (is_green && attempt.accepted_a_failure(job.expect_failure))
                }
                Condition::Hanging => attempt.verdict == Verdict::Timeout,
                Condition::Lost | Condition::Sound => false,
            };
            if is_green && (condition == Condition::Lost || is_confirmed) {
                attempt.verdict = Verdict::Unresolved;
                advice::append(&mut attempt, "error: its device failed while it ran, so its result proves nothing");
            }
            if self.options.timetable.is_some() {
                // A replay is there to show what tests do to each other.
            } else if condition == Condition::Lost && (is_green || is_struck || symptoms.no_device) {
                advice::append(&mut attempt, "note: its device has been taken out of use");
                excuse = Some(Excuse::CardLost);
            } else if is_confirmed || (is_struck && attempt.verdict.is_failure() && !observed.beside.is_empty()) {
                let fault = self.faults.lock().note(task, instance.name().to_string().into(), &observed, is_confirmed);
                if test.fault.is_none() {
                    (test.fault, test.undecided) = (Some(fault), Some(attempt));
                    return Some(test);
                }
                // It was alone this time, so it is the culprit of whatever this fault does to other cards too.
                test.fault.into_iter().chain([fault]).for_each(|it| self.faults.lock().failed_alone(it, true));
            } else {
                excuse = shortage;
            }
        }
        self.apply_policy(test, attempt, excuse)
    }

    /// Goes on with a test whose fault is decided: it is a suspect and runs again, or its failure counts.
    pub fn resume_after_fault(&self, mut test: Pending<'a>) -> Option<Pending<'a>> {
        let Some(attempt) = test.undecided.take() else { return Some(test) };
        test.fault.take_if(|fault| !self.faults.lock().is_suspect(*fault));
        let excuse = test.fault.map(|_| Excuse::SharedFault);
        self.apply_policy(test, attempt, excuse)
    }

    fn apply_policy(&self, mut test: Pending<'a>, attempt: Attempt, excuse: Option<Excuse>) -> Option<Pending<'a>> {
        let Some(last) = test.retry.judge(attempt, excuse) else {
            if self.results.events.wants_progress() {
                self.results.events.send(Event::Retried { id: test.entry.id });
            }
            return Some(test);
        };
        self.finish(test, last);
        None
    }

    /// Tells device health how the attempt went, probes its cards if there is cause, and says what became of them.
    fn examine_cards(&self, task: TaskId, test: &mut Pending<'a>, attempt: &Attempt, observed: &Observed) -> Condition {
        let (health, symptoms) = (&self.cards.health, attempt.symptoms());
        let timed_out = attempt.verdict == Verdict::Timeout;
        for &card in &observed.cards {
            let is_due = attempt.verdict.is_failure() && health.failed(card);
            if is_due || timed_out || symptoms.device_fault || symptoms.no_device {
                self.cards.probe(card);
            } else if attempt.accepted_a_failure(test.entry.member().job.expect_failure) {
                self.cards.read_now(&[card]);
            }
            if timed_out && observed.cards.len() == 1 {
                health.timed_out(card, observed.from);
            } else if attempt.verdict == Verdict::Pass {
                health.passed(card, observed.until);
            }
        }
        // A batch's process goes on while rlit waits out a reset, so a later case may have run long before it is heard of.
        let lease_start = (symptoms.device_fault || symptoms.no_device).then(|| self.faults.lock().lease_start(task));
        let condition = health.during(&observed.cards, lease_start.flatten().unwrap_or(observed.from), observed.until);
        if timed_out {
            test.hung_on.drain(..).for_each(|card| health.acquit(card));
            test.hung_on.extend(observed.cards.iter().filter(|_| condition == Condition::Hanging));
        }
        condition
    }

    /// Notes what the lease showed, and finds whether others had the memory that the attempt lacked.
    fn weigh_memory(
        &self,
        task: TaskId,
        test: &mut Pending<'a>,
        reservation: &Reservation<'_>,
        attempt: &mut Attempt,
        observed: &mut Observed,
    ) -> Option<Excuse> {
        let is_skipped = matches!(attempt.verdict, Verdict::Skipped(_));
        let is_short = reservation.has_memory()
            && attempt.symptoms().out_of_memory
            && (is_skipped || matches!(attempt.verdict, Verdict::Fail | Verdict::XFail | Verdict::Unresolved));
        let had_company = observed.had_company();
        let convincing = if test.is_case() { NOISE + NOISE } else { Bytes(reservation.card_size.0 / CROWD) };
        if is_short && had_company && observed.taken_by_others < convincing {
            self.cards.look_for_shortage(task, observed, convincing);
        }
        // With no declaration, failing is how a test shows that it needs more than other programs leave.
        let left = reservation.card_size.saturating_sub(observed.outside);
        let is_squeezed = is_short && !had_company && reservation.need.memory.is_none() && left < observed.outside;
        let is_exhausted = is_short && !had_company && !is_squeezed && observed.load.limit == 1;
        let peak_so_far = test.measured.take().and_then(|earlier| earlier.peak);
        test.measured = Some(Measurement {
            held: observed.until.saturating_sub(observed.from),
            declared: reservation.need.memory,
            cost: reservation.process_cost,
            peak: peak_so_far.max(observed.peak),
            at_most: observed.at_most,
            crowded: test.crowded_by.is_some() && !is_short && !is_skipped && test.too_little.is_none(),
            exhausted: is_exhausted,
            failed: None,
            skips_alone: (!is_skipped || !had_company).then_some(is_skipped && test.is_case()),
            ..Measurement::default()
        });
        if is_exhausted && test.retry.alone {
            advice::append(attempt, "note: it ran out of memory alone too, so other tests are not the cause");
        }
        if is_squeezed && attempt.verdict == Verdict::Fail {
            test.too_little = Some(left);
            return Some(Excuse::Squeezed);
        }
        // Libraries word their skips in every way, so a case that skips in company is always tried alone, once.
        let skips_alone = reservation.learned.as_ref().is_some_and(|learned| learned.skips_alone);
        let may_have_skipped_for_us = is_skipped && test.is_case() && reservation.has_memory() && !skips_alone;
        let was_short = is_short && observed.taken_by_others > NOISE && !(is_skipped && skips_alone);
        (had_company && (was_short || may_have_skipped_for_us)).then(|| {
            test.crowded_by.get_or_insert(observed.taken_by_others);
            Excuse::Crowded
        })
    }

    /// Gives the test its result. `last` is the attempt that the retry policy decided on.
    pub fn finish(&self, test: Pending<'a>, last: Attempt) {
        let (id, fault) = (test.entry.id, test.fault);
        let result = self.result_of(test, last);
        self.observing.inspect(|observing| observing.note_result(id, &result));
        match fault {
            Some(fault) if *result.verdict() == Verdict::FlakyPass => {
                self.faults.lock().passed_alone(fault, id, result);
            }
            Some(fault) => {
                let again = *result.verdict() == Verdict::Timeout || result.last.symptoms().device_fault;
                self.faults.lock().failed_alone(fault, again);
                self.results.finish(id, result);
            }
            None => self.results.finish(id, result),
        }
    }

    /// Gives up a test that the end of the run has cut off. Under `--stress` or between retries, it may have failed already.
    pub fn abandon(&self, mut test: Pending<'a>, mut cut_off: Attempt, cause: stop::Cause) {
        (cut_off.verdict, cut_off.extra) = (cause.verdict(), None);
        let (id, last) = (test.entry.id, test.undecided.take().unwrap_or(cut_off));
        let last = test.retry.decide(last);
        let result = self.result_of(test, last);
        match result.verdict() {
            Verdict::Skipped(_) => self.results.abandon(id, result),
            _ => self.results.finish(id, result),
        }
    }

    fn result_of(&self, mut test: Pending<'a>, last: Attempt) -> TestResult {
        let (instance, may_retry, is_case) = (test.entry.instance, test.retry.allows_retries(), test.is_case());
        let measured = test.entry.reservation.as_deref().zip(test.measured.take());
        let mut result = test.retry.into_result(instance, last);
        let Some((reservation, mut seen)) = measured else { return result };

        // The rerun has shown how much the test takes, and so whether the card can really have been short.
        let (card, others) = (reservation.card_size.0, test.crowded_by.unwrap_or(reservation.card_size).0);
        let was_full =
            others >= card / CROWD || others.saturating_add(seen.peak.unwrap_or_default().0) >= card / 10 * 9;
        if *result.verdict() == Verdict::FlakyPass && !was_full && !is_case && !may_retry {
            restore_first_failure(&mut result, "it passed when run alone, but its card had not been short of memory");
            seen.crowded &= *result.verdict() == Verdict::FlakyPass;
        }

        if self.options.timetable.is_some() || self.options.execute.wrapper.is_some() {
            // What was measured says nothing of the test in an ordinary run.
            return result;
        }
        seen.failed = (!matches!(result.verdict(), Verdict::Skipped(_))).then(|| result.verdict().is_failure());
        let findings = &mut *self.results.findings.lock();
        if let Some((level, text)) = advice::on_memory(instance, reservation, &seen) {
            advice::append(&mut result.last, &format!("note: {text}"));
            findings.advice.push(Advice { level, instance, text });
        }
        let before = reservation.learned.clone();
        result.notes_mut().learned = Some(before.clone().unwrap_or_default().updated(&seen, seen.crowded));
        let (root, key) = (&*instance.test.suite().exec_root, history_name(instance).to_string());
        findings.history.push(Update { root, key, before, seen });
        result
    }

    /// Sends the passes of the tests that a fault had taken down, once their culprits are known.
    pub fn report_cleared(&self, run_is_over: bool) {
        let cleared = self.faults.lock().take_cleared(run_is_over);
        for mut it in cleared {
            let instance = &self.tasks.instances[it.id.0];
            let may_retry = instance.job().is_some_and(|job| RetryPolicy::new(job, self.options).allows_retries());
            if !it.culprits.is_empty() {
                let text = format!("it was taken down by a device fault or hang in {}", it.culprits.join(" or "));
                advice::append(&mut it.result.last, &format!("note: {text}"));
                self.results.findings.lock().advice.push(Advice { level: Level::Note, instance, text });
                it.result.notes_mut().culprits = it.culprits;
            } else if !it.confirmed && !may_retry {
                restore_first_failure(
                    &mut it.result,
                    "it passed when run alone, but so did every test that failed with it",
                );
            }
            self.results.finish(it.id, it.result);
        }
    }
}
