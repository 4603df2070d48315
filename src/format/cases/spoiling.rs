//! Tells the cases that fail on a device by their own fault from those that an earlier case of their process took down.
//!
//! An illegal access makes every later call of its process fail, and may print nothing. A process still goes on after
//! a failure, since later cases may need its state. Its failures are held back, and run again in a new process. One that
//! passes there is cleared only if a culprit is shown to make it fail, and some failure remains to keep the run red.

use super::batch::{Batch, Collector};
use super::runner::{Purpose, Runner};
use crate::format::Observer;
use indexmap::{IndexMap, IndexSet};
use rlit_device::Runtime;
use rlit_os as os;
use rlit_verdict::{Attempt, Verdict};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// After this many checks of one program have cleared nobody, its failures stand as they are.
const MOST_CHECKS_IN_VAIN: u32 = 32;

/// How many cases before a failure are searched for its culprit.
const MOST_SUSPECTS: usize = 64;

/// The first failure of a process always stands. It waits this long from its start for its culprit to be looked for.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Stands between a batch's processes and its observer.
pub struct Examiner<'a> {
    batch: &'a Batch<'a>,
    observer: &'a mut dyn Observer,
    process: Process,
}

/// What one process has done.
#[derive(Default)]
struct Process {
    order: IndexSet<usize>,
    /// When its latest case began, up to its first failure.
    began: Option<Instant>,
    /// The failures that are held back, in order.
    held: IndexMap<usize, Attempt>,
    /// Every member whose failure was ever held back.
    suspects: Vec<usize>,
    /// Those of them that fail again after a spoiler which itself passes. Found when first needed.
    victims: Option<IndexSet<usize>>,
    /// The members whose failures have been reported.
    failed: Vec<usize>,
    /// The member that has been shown to spoil the process.
    spoiler: Option<usize>,
    /// Two members that failed one after the other in the latest check.
    failed_in_turn: Option<(usize, usize)>,
}

impl Observer for Examiner<'_> {
    fn began(&mut self, member: usize) {
        let process = &mut self.process;
        if process.held.is_empty() {
            process.began = Some(os::now());
        } else if process.failed.is_empty() && process.began.is_some_and(|began| os::since(began) > LONGEST_WAIT) {
            self.release_first();
        }
        self.process.order.insert(member);
        self.observer.began(member);
    }

    fn ended(&mut self, member: usize, attempt: Attempt) {
        if !self.is_device_failure(member, &attempt) {
            return self.observer.ended(member, attempt);
        }
        let had_company = self.process.order.get_index_of(&member).is_some_and(|position| position > 0);
        if had_company && !self.is_expected(member) && self.may_check() {
            self.process.suspects.push(member);
            self.process.held.insert(member, attempt);
        } else {
            self.report_failure(member, attempt);
        }
    }

    fn failed_outside(&mut self, path: &str, attempt: Attempt) {
        self.observer.failed_outside(path, attempt);
    }
}

impl<'a> Examiner<'a> {
    pub fn new(batch: &'a Batch<'a>, observer: &'a mut dyn Observer) -> Examiner<'a> {
        Examiner { batch, observer, process: Process::default() }
    }

    /// Reports the failures of the process that has just ended, which had this `seed`.
    pub fn examine(&mut self, seed: Option<u64>) {
        while !self.process.held.is_empty() && self.may_check() && self.check(seed) {}
        for (member, attempt) in std::mem::take(&mut self.process).held {
            self.observer.ended(member, attempt);
        }
    }

    /// A lack of memory or of a device is the run loop's to weigh. So are a wrapper's findings, which go by process.
    fn is_device_failure(&self, member: usize, attempt: &Attempt) -> bool {
        let Batch { program, command, wanted, context, .. } = self.batch;
        let (symptoms, first) = (attempt.symptoms(), context.first());
        let is_leased = first.job.devices().is_some()
            && first.instance.target.as_ref().is_some_and(|target| target.runtime != Runtime::Host);
        *attempt.verdict() == Verdict::Fail
            && !(symptoms.out_of_memory || symptoms.no_device || wanted[member].no_device.is_some())
            && context.wrapper.is_empty()
            && (is_leased || symptoms.device_fault || program.links_a_device_runtime(command))
    }

    fn is_expected(&self, member: usize) -> bool {
        self.batch.test_of(member).is_some_and(|test| test.job.expect_failure || test.instance.rules.is_quarantined())
    }

    fn may_check(&self) -> bool {
        self.batch.program.checks_in_vain.load(Ordering::Relaxed) < MOST_CHECKS_IN_VAIN && !self.batch.is_cancelled()
    }

    fn count_in_vain(&self) {
        self.batch.program.checks_in_vain.fetch_add(1, Ordering::Relaxed);
    }

    fn release_first(&mut self) {
        if let Some((member, attempt)) = self.process.held.shift_remove_index(0) {
            self.report_failure(member, attempt);
        }
    }

    fn report_failure(&mut self, member: usize, attempt: Attempt) {
        self.process.failed.push(member);
        self.observer.ended(member, attempt);
    }

    /// Runs the held cases in a new process, up to its second failure. Returns whether that decided any.
    fn check(&mut self, seed: Option<u64>) -> bool {
        let members = self.process.held.keys().copied().collect();
        let trial = Trial::run(self.batch, members, seed, Purpose::UpToSecondFailure, Some(&mut *self.observer));
        if trial.attempts.values().all(|attempt| attempt.verdict().is_failure()) {
            self.count_in_vain();
        }
        let mut held: IndexMap<_, _> = self.process.held.drain(..).map(|(member, it)| (member, Some(it))).collect();
        let (mut failed_here, mut has_decided) = (None, false);
        for (member, again) in trial.attempts {
            if let Some(earlier) = failed_here.filter(|_| again.verdict().is_failure()) {
                self.process.failed_in_turn = Some((earlier, member));
                break;
            }
            let Some(first) = held.get_mut(&member).and_then(Option::take) else { continue };
            has_decided = true;
            if again.verdict().is_failure() {
                failed_here = Some(member);
                let attempt = if self.spoiler_of(member).is_some() { again } else { first };
                self.report_failure(member, attempt);
            } else {
                self.weigh_pass(member, first, again, seed);
            }
        }
        self.process.held.extend(held.into_iter().filter_map(|(member, attempt)| Some((member, attempt?))));
        // The cases that were cleared had no other proper run, so what followed this one counts.
        for attempt in trial.outside.into_iter().filter(|_| self.process.spoiler.is_some()) {
            self.observer.failed_outside(self.batch.outside_path, attempt);
        }
        has_decided
    }

    fn spoiler_of(&self, member: usize) -> Option<usize> {
        let position = |member| self.process.order.get_index_of(&member);
        self.process.spoiler.filter(|&spoiler| position(spoiler) < position(member))
    }

    /// Reports a case that failed at `first`, and not when it ran `again`.
    fn weigh_pass(&mut self, member: usize, mut first: Attempt, mut again: Attempt, seed: Option<u64>) {
        let known = self.spoiler_of(member);
        let culprit = match known {
            Some(spoiler) => {
                Some(spoiler).filter(|_| self.keeps_run_red(spoiler) || self.is_victim(member, spoiler, seed))
            }
            None => self.find_culprit(member, seed),
        };
        let Some(culprit) = culprit else {
            self.count_in_vain();
            first.output.extend_from_slice(b"note: it did not fail in a new process, and no culprit was found\n");
            return self.report_failure(member, first);
        };
        self.process.spoiler = Some(culprit);
        let name = self.name_of(culprit);
        if known.is_some() || self.keeps_run_red(culprit) {
            again.output.extend(format!("note: it ran again, because {name} had spoiled its first process\n").bytes());
            return self.observer.ended(member, again);
        }
        let note =
            format!("note: the culprit is {name}: this case fails after it in one process, and not without it\n");
        first.output.extend(note.bytes());
        first.extra_mut().culprits = vec![name];
        self.report_failure(member, first);
    }

    fn keeps_run_red(&self, member: usize) -> bool {
        self.process.failed.contains(&member) && !self.is_expected(member)
    }

    /// Whether the case fails after `spoiler` again. One process answers that for all the suspects.
    fn is_victim(&mut self, member: usize, spoiler: usize, seed: Option<u64>) -> bool {
        let Process { victims, suspects, .. } = &mut self.process;
        let find = || {
            let members = IndexSet::<usize>::from_iter([spoiler].iter().chain(&*suspects).copied());
            let trial = Trial::run(self.batch, Vec::from_iter(members), seed, Purpose::OneProcess, None);
            trial.attempts.into_iter().filter(|(_, attempt)| attempt.verdict().is_failure()).map(|it| it.0).collect()
        };
        victims.get_or_insert_with(find).contains(&member)
    }

    /// The latest case before `victim` from which on the cases make it fail.
    fn find_culprit(&self, victim: usize, seed: Option<u64>) -> Option<usize> {
        let Process { order, failed, failed_in_turn, .. } = &self.process;
        if let Some((culprit, _)) = failed_in_turn.filter(|(_, second)| *second == victim) {
            return Some(culprit);
        }
        let fails_after = |before: &[usize]| {
            let trial = || Trial::run(self.batch, [before, &[victim]].concat(), seed, Purpose::OneProcess, None);
            self.may_check() && trial().attempts.get(&victim).is_some_and(|attempt| attempt.verdict().is_failure())
        };
        let position = order.get_index_of(&victim)?;
        let before = Vec::from_iter(order[position.saturating_sub(MOST_SUSPECTS)..position].iter().copied());
        let last_failed = failed.iter().rev().find(|member| order.get_index_of(*member) < Some(position));
        let likeliest: IndexSet<usize> = last_failed.into_iter().chain(before.last()).copied().collect();
        if let Some(culprit) = likeliest.into_iter().find(|&suspect| fails_after(&[suspect])) {
            return Some(culprit);
        }
        if before.len() < 2 || !fails_after(&before) {
            return None;
        }
        let (mut fails_from, mut passes_from) = (0, before.len() - 1);
        while passes_from - fails_from > 1 {
            let middle = fails_from.midpoint(passes_from);
            if fails_after(&before[middle..]) { fails_from = middle } else { passes_from = middle }
        }
        self.may_check().then_some(before[fails_from])
    }

    fn name_of(&self, member: usize) -> Arc<str> {
        let of_case = || self.batch.program.case(self.batch.wanted[member].case).name.clone();
        self.batch.test_of(member).map_or_else(of_case, |test| test.instance.name().to_string().into())
    }
}

/// What became of some cases in one more process.
struct Trial {
    /// In the order in which they began.
    attempts: IndexMap<usize, Attempt>,
    outside: Vec<Attempt>,
}

impl Trial {
    fn run(
        batch: &Batch<'_>,
        members: Vec<usize>,
        seed: Option<u64>,
        purpose: Purpose,
        observer: Option<&mut (dyn Observer + '_)>,
    ) -> Trial {
        // A server that the cases have left is part of what they meet, so it stays unless the process was killed.
        let end_if_stopped = || batch.context.tree.stopped().map(|_| batch.context.tree.end());
        end_if_stopped();
        let collector = Collector { observer, ..Collector::default() };
        let mut runner = Runner::new(batch, members, seed, purpose, collector);
        while runner.observer.attempts.is_empty() && runner.run_next_process() {}
        end_if_stopped();
        let Collector { mut attempts, order, outside, .. } = runner.observer;
        attempts.retain(|member, _| order.contains(member) && !batch.is_cancelled());
        attempts.sort_by_cached_key(|member, _| order.get_index_of(member));
        Trial { attempts, outside }
    }
}
