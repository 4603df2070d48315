//! Takes each attempt to the verdict function, gets the answers to its questions, and sends on the results.
//!
//! The function gets the `readings` of the attempt's card. `faults` finds the culprit when several tests fail together,
//! `shortcut` and `rerun` find out whether a batch caused a failure, and `results` sends the verdicts on as events.

pub mod advice;
mod aside;
mod faults;
pub mod overlap;
mod readings;
mod rerun;
pub mod results;
pub mod shortcut;
pub mod stop;

use crate::cache::Observing;
use crate::event::Event;
use crate::lease::history::Update;
use crate::lease::{Cards, NOISE, Observed};
use crate::tasks::Options;
use crate::tasks::batches::Entry;
use crate::tasks::{Tasks, history_name};
use crate::warm::Warm;
use advice::Advice;
use faults::{FaultId, Faults};
use parking_lot::Mutex;
use readings::{Ended, Seen};
use results::Results;
use rlit_base::diag::Level;
use rlit_base::units::Bytes;
use rlit_schedule::{Demand, TaskId};
use rlit_verdict::Measurement;
use rlit_verdict::{
    Attempt, Decision, Expected, LastChance, Question, Readings, Rerun, Ruling, TestResult, Trial, Verdict, Way,
    decide, decide_finally,
};
use shortcut::Shortcuts;

/// A test that has begun and has no result yet.
pub struct Pending<'a> {
    pub entry: &'a Entry<'a>,
    expected: Expected,
    trial: Trial,
    seen: Seen,
    /// Its reservation was a rough bound that no card had free, so it asks for a card to itself in place of that.
    pub ignores_bound: bool,
    /// The fault that it was caught in.
    pub fault: Option<FaultId>,
    /// Its latest attempt, while the verdict function waits for an answer about that fault.
    pub undecided: Option<Box<(Attempt, Readings)>>,
}

impl<'a> Pending<'a> {
    pub fn new(entry: &'a Entry<'a>, options: &Options) -> Pending<'a> {
        let job = entry.member().job;
        let learned = entry.reservation.as_ref().and_then(|reservation| reservation.learned.as_ref());
        let expected = Expected {
            own_retries: job.retries,
            asked_retries: options.retries,
            rounds: entry.instance.series.map(|series| series.rounds.get()).or(options.stress),
            repeat: options.repeat,
            is_case: entry.instance.test.format.case_name().is_some(),
            skips_alone: learned.is_some_and(|learned| learned.skips_alone),
            is_replay: options.timetable.is_some(),
            stops_at_failure: options.max_failures.is_some() && !entry.instance.rules.is_quarantined(),
            ..job.expected()
        };
        let (trial, seen) = (Trial::new(expected), Seen::default());
        Pending { entry, expected, trial, seen, ignores_bound: false, fault: None, undecided: None }
    }

    /// How its next attempt is made.
    pub fn rerun(&self) -> Rerun {
        let rerun = self.trial.rerun();
        Rerun { alone: rerun.alone || self.ignores_bound, ..rerun }
    }

    pub fn trial(&self) -> &Trial {
        &self.trial
    }

    /// The memory that was too little for it, if it is to wait for more.
    pub fn too_little(&self) -> Option<Bytes> {
        self.seen.too_little.filter(|_| self.rerun().with_more_memory)
    }

    /// What its next attempt asks of a card.
    pub fn demand(&self) -> Option<Demand> {
        let reservation = self.entry.reservation.as_ref()?;
        Some(match self.too_little() {
            Some(had) => Demand { memory: (had + NOISE).min(reservation.card_size), ..reservation.alone() },
            None if self.rerun().alone => reservation.alone(),
            None => reservation.demand,
        })
    }

    fn decide(&mut self, attempt: Attempt, readings: Readings) -> Decision {
        let name = || self.entry.instance.name();
        log::debug!(target: "verdict", "{} ended as {}, with {:?} and {readings:?}", name(), attempt.verdict().code(), attempt.symptoms());
        let decision = decide(std::mem::take(&mut self.trial), attempt, readings);
        match &decision {
            Decision::Final(ruling) => log::debug!(target: "verdict", "{} is {}", name(), ruling.last.verdict().code()),
            Decision::Again(trial) => log::debug!(target: "verdict", "{} runs again: {:?}", name(), trial.rerun()),
            Decision::Ask(question, ..) => log::debug!(target: "verdict", "{} waits to learn: {question:?}", name()),
        }
        decision
    }

    /// Tells the verdict function of attempts that `-j auto` has undone.
    pub fn recall(&mut self, undone: Vec<Attempt>) {
        for attempt in undone {
            let Decision::Again(trial) = self.decide(attempt, Readings::default()) else {
                unreachable!("an attempt that was undone never counts")
            };
            self.trial = trial;
        }
    }

    fn decide_finally(&mut self, attempt: Attempt, readings: Readings, why: LastChance) -> Ruling {
        decide_finally(std::mem::take(&mut self.trial), attempt, readings, why)
    }
}

pub struct Reviewer<'a> {
    pub tasks: &'a Tasks<'a>,
    pub options: &'a Options,
    pub cards: &'a Cards,
    pub results: Results<'a>,
    pub observing: Option<&'a Observing<'a>>,
    pub shortcuts: &'a Shortcuts<'a>,
    pub warm: Warm<'a>,
    pub faults: Mutex<Faults<Pending<'a>>>,
}

impl<'a> Reviewer<'a> {
    /// Takes an attempt that has ended. Gives the test back if it needs another, or must wait to learn of a fault.
    pub fn judge(
        &self,
        task: TaskId,
        mut test: Pending<'a>,
        mut attempt: Attempt,
        mut observed: Option<Observed>,
    ) -> Option<Pending<'a>> {
        let (instance, rerun) = (test.entry.instance, test.rerun());
        test.entry.member().job.known_failures.iter().for_each(|known| known.recognise(&mut attempt));
        if rerun.way == Way::Usual {
            self.shortcuts.mark(task, instance, &mut attempt);
        }
        let mut readings = Readings::default();
        if let Some((reservation, observed)) = test.entry.reservation.as_deref().zip(observed.as_mut()) {
            let ended = Ended { cards: self.cards, task, attempt: &attempt, expected: test.expected };
            let lease_start = self.faults.lock().lease_start(task);
            readings.card = test.seen.examine_cards(&ended, observed, lease_start);
            // A check of a batch runs other tests too, whose memory is not this one's.
            let mut passing = Seen::default();
            let seen = if rerun.way == Way::Usual { &mut test.seen } else { &mut passing };
            readings.memory = seen.weigh_memory(&ended, reservation, observed);
            readings.had_neighbours = !observed.beside.is_empty();
            if rerun.alone
                && *attempt.verdict() != Verdict::Pass
                && seen.measured.as_ref().is_some_and(|it| it.exhausted)
            {
                attempt.append("note: it ran out of memory alone too, so other tests are not the cause");
            }
            let devices = self.tasks.devices(instance, &observed.cards);
            advice::record_lease(&mut attempt, observed, &devices, test.expected.failure);
        }
        if self.options.timetable.is_none() {
            let ago = self.cards.clock.now().saturating_sub(attempt.started);
            self.results.aside.keep(test.entry, &mut attempt, ago, &self.options.execute);
        }
        let decision = match (test.decide(attempt, readings), observed) {
            (Decision::Ask(question @ Question::DidOthersFail { card_failed }, trial, attempt), Some(observed)) => {
                let mut faults = self.faults.lock();
                let fault = faults.note(task, instance.name().to_string().into(), &observed, card_failed);
                match *test.fault.get_or_insert(fault) {
                    first if first == fault => Decision::Ask(question, trial, attempt),
                    first => {
                        // It was alone this time, so it is the culprit of whatever this fault does to other cards too.
                        [first, fault].into_iter().for_each(|it| faults.failed_alone(it, true));
                        readings.others_failed = Some(false);
                        decide(trial, attempt, readings)
                    }
                }
            }
            (decision, _) => decision,
        };
        self.follow(test, decision, readings)
    }

    /// Goes on with a test once it is known whether others failed with it.
    pub fn resume_after_fault(&self, mut test: Pending<'a>) -> Option<Pending<'a>> {
        let Some((attempt, mut readings)) = test.undecided.take().map(|it| *it) else { return Some(test) };
        test.fault.take_if(|fault| !self.faults.lock().is_suspect(*fault));
        readings.others_failed = Some(test.fault.is_some());
        let decision = test.decide(attempt, readings);
        self.follow(test, decision, readings)
    }

    fn follow(&self, mut test: Pending<'a>, decision: Decision, readings: Readings) -> Option<Pending<'a>> {
        match decision {
            Decision::Final(ruling) => {
                let result = self.result_of(&mut test, ruling);
                self.finish(&test, result);
                None
            }
            Decision::Again(trial) => {
                if self.results.events.wants_progress() {
                    self.results.events.send(Event::Retried { id: test.entry.id });
                }
                Some(Pending { trial, ..test })
            }
            Decision::Ask(question, trial, attempt) => {
                (test.trial, test.undecided) = (trial, Some(Box::new((attempt, readings))));
                let Some(fault) = test.fault.filter(|_| question == Question::IsThereACulprit) else {
                    return Some(test);
                };
                self.faults.lock().passed_alone(fault, test);
                None
            }
        }
    }

    fn finish(&self, test: &Pending<'a>, result: TestResult) {
        self.observing.inspect(|observing| observing.note_result(test.entry.id, &result));
        if let Some(fault) = test.fault {
            let again = *result.verdict() == Verdict::Timeout || result.last.symptoms().device_fault;
            self.faults.lock().failed_alone(fault, again);
        }
        self.results.finish(test.entry.id, result);
    }

    /// An attempt that stands for one that was never made.
    pub fn not_begun(&self) -> Attempt {
        let mut attempt = Attempt::new(Verdict::Unresolved, "");
        attempt.started = self.cards.clock.now();
        attempt
    }

    /// Ends a test that cannot run because something that it needs has failed.
    pub fn finish_without_running(&self, test: Pending<'a>, log: &str) {
        self.finish(&test, test.entry.instance.result(Attempt::new(Verdict::Unresolved, log)));
    }

    /// Lets go of a test whose task `-j auto` has undone. This result is never sent: the test runs again.
    pub fn put_off(&self, test: Pending<'a>) {
        let ended = Verdict::Skipped("rlit ended it, to run it later".into());
        self.finish(&test, test.entry.instance.result(Attempt::new(ended, "")));
    }

    /// Ends a test for which no card came free. `attempt` says that it was cut off.
    pub fn finish_without_card(&self, mut test: Pending<'a>, attempt: Attempt) {
        let ruling = test.decide_finally(attempt, Readings::default(), LastChance::NoCard);
        let mut result = self.result_of(&mut test, ruling);
        result.notes_mut().waited_in_vain = matches!(result.verdict(), Verdict::Skipped(_));
        self.finish(&test, result);
    }

    /// Ends a test that was running at `--stop-time`. As under ctest, it has timed out.
    pub fn time_out(&self, mut test: Pending<'a>, cut_off: Attempt) {
        let mut attempt = Attempt::new(Verdict::Timeout, cut_off.output);
        (attempt.started, attempt.elapsed, attempt.worker) = (cut_off.started, cut_off.elapsed, cut_off.worker);
        attempt.append(&stop::Cause::StopTime.reason().text);
        let ruling = test.decide_finally(attempt, Readings::default(), LastChance::RunStopped);
        let result = self.result_of(&mut test, ruling);
        self.finish(&test, result);
    }

    /// Gives up a test that the end of the run has cut off. It may have failed already.
    pub fn abandon(&self, mut test: Pending<'a>, cut_off: Option<Attempt>, cause: stop::Cause) {
        let (attempt, readings) = test.undecided.take().map(|it| *it).unwrap_or_else(|| {
            let mut attempt = cut_off.unwrap_or_else(|| self.not_begun());
            attempt.extra = None;
            attempt.extra_mut().cut_off = Some(cause.reason());
            (attempt, Readings::default())
        });
        let ruling = test.decide_finally(attempt, readings, LastChance::RunStopped);
        let result = self.result_of(&mut test, ruling);
        match result.verdict() {
            Verdict::Skipped(_) => self.results.abandon(test.entry.id, result),
            _ => self.results.finish(test.entry.id, result),
        }
    }

    /// Also notes what the history is to keep of the test, and what to advise.
    fn result_of(&self, test: &mut Pending<'a>, mut ruling: Ruling) -> TestResult {
        let (instance, reservation) = (test.entry.instance, test.entry.reservation.as_deref());
        if ruling.avoids_warmth {
            self.warm.avoid(instance);
        }
        // What was measured in a replay or under a wrapper says nothing of the test in an ordinary run.
        let is_ordinary = self.options.timetable.is_none() && self.options.execute.wrapper.is_none();
        let measured = test.seen.measured.take().or_else(|| ruling.avoids_shortcut.then(Measurement::default));
        let Some(mut seen) = measured.filter(|_| is_ordinary) else { return instance.ruled(ruling) };

        let verdict = ruling.last.verdict();
        seen.failed = (!matches!(verdict, Verdict::Skipped(_))).then(|| verdict.is_failure());
        (seen.crowded, seen.fails_in_batch) = (seen.crowded && ruling.was_crowded, ruling.avoids_shortcut);
        let findings = &mut *self.results.findings.lock();
        if let Some((level, text)) = reservation.and_then(|it| advice::on_memory(instance, it, &seen)) {
            ruling.last.append(&format!("note: {text}"));
            findings.advice.push(Advice { level, instance, text });
        }
        let before = reservation.and_then(|reservation| reservation.learned.clone());
        let mut result = instance.ruled(ruling);
        result.notes_mut().learned = Some(before.clone().unwrap_or_default().updated(&seen, seen.crowded));
        let (root, key) = (&*instance.test.suite().exec_root, history_name(instance).to_string());
        findings.history.push(Update { root, key, before, seen });
        result
    }

    /// Decides the tests that a fault had taken down and that passed alone, once their culprits are known.
    pub fn report_cleared(&self, run_is_over: bool) {
        let cleared = self.faults.lock().take_cleared(run_is_over);
        for (mut test, culprits) in cleared {
            let Some((mut attempt, mut readings)) = test.undecided.take().map(|it| *it) else { continue };
            readings.has_culprit = Some(!culprits.is_empty());
            if !culprits.is_empty() {
                let text = format!("it was taken down by a device fault or hang in {}", culprits.join(" or "));
                attempt.append(&format!("note: {text}"));
                let advice = Advice { level: Level::Note, instance: test.entry.instance, text };
                self.results.findings.lock().advice.push(advice);
            }
            let Decision::Final(ruling) = test.decide(attempt, readings) else {
                unreachable!("a culprit is asked for only when the verdict is due")
            };
            let mut result = self.result_of(&mut test, ruling);
            result.notes_mut().culprits = culprits;
            self.results.finish(test.entry.id, result);
        }
    }
}
