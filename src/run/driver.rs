//! Takes one test through its stages, leases and attempts, on whichever workers the scheduler gives it.

use super::books::Tenure;
use super::cards::Cards;
use super::execute::{Execution, Progress};
use super::history::{self, Sighting};
use super::layout::{Basis, Claim, Entry, Layout};
use super::results::{Halt, Results, Why};
use super::trial::{Excuse, Trial};
use super::{Ending, Event, Options, advice, lock};
use crate::device::{self, Device};
use crate::diag::{self, Level};
use crate::os::{Stop, Tree};
use crate::outcome::{Attempt, LeaseRecord, Verdict};
use crate::plan::Instance;
use crate::schedule::{Demand, Refusal, Scheduler};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// An attempt that has begun.
struct Underway<'a> {
    execution: Execution<'a>,
    started: Duration,
    worker: usize,
}

/// A test that has begun and has no verdict yet.
pub struct Active<'a> {
    task: usize,
    trial: Trial,
    /// What it asks for at its next lease.
    pub demand: Option<Demand>,
    /// This and the next three belong to the current attempt.
    pub tree: Tree,
    underway: Option<Underway<'a>>,
    tenure: Option<Tenure>,
    leftovers: Vec<String>,
    /// What its leases have shown so far.
    seen: Option<Sighting>,
    /// The cards that it left after a timeout.
    hung_on: Vec<usize>,
}

impl<'a> Active<'a> {
    pub fn new(driver: &Driver<'a>, task: usize) -> Active<'a> {
        let entry = &driver.layout.entries[task];
        Active {
            task,
            trial: Trial::new(entry.job, driver.options),
            demand: entry.claim.as_ref().map(|claim| claim.demand),
            tree: Tree::default(),
            underway: None,
            tenure: None,
            leftovers: Vec::new(),
            seen: None,
            hung_on: Vec::new(),
        }
    }

    /// Ends the attempt's processes, and says whether some would not die.
    fn end_tree(&mut self) -> bool {
        let left = self.tree.end();
        for line in advice::leftovers(&left) {
            if !self.leftovers.contains(&line) {
                self.leftovers.push(line);
            }
        }
        !left.unkillable.is_empty()
    }

    /// Ends an attempt that is paused or has not begun.
    fn give_up(&mut self, verdict: Verdict, now: Duration) -> Attempt {
        self.end_tree();
        let Some(underway) = self.underway.take() else {
            let log = verdict.reason().map(|reason| format!("{}\n", reason.text));
            let attempt = Attempt::new(verdict, log.unwrap_or_default());
            return Attempt {
                started: now,
                ..attempt
            };
        };
        Attempt {
            started: underway.started,
            worker: underway.worker as u32,
            ..underway.execution.abandon(verdict)
        }
    }
}

pub struct Queue<'a> {
    pub scheduler: Scheduler,
    pub paused: HashMap<usize, Active<'a>>,
    /// Workers that wait for `Driver::wake`.
    pub idle: usize,
}

/// What is said and saved when the run is over.
#[derive(Default)]
struct Findings<'a> {
    sightings: Vec<(&'a Instance, Sighting)>,
    advice: Vec<(Level, &'a Instance, String)>,
    fault: Option<String>,
}

pub struct Driver<'a> {
    pub options: &'a Options,
    pub layout: Layout<'a>,
    pub workers: usize,
    pub cards: Cards,
    pub queue: Mutex<Queue<'a>>,
    pub wake: Condvar,
    pub halt: Arc<Halt>,
    /// Set by a signal, even if the run was already stopping.
    pub interrupted: Arc<OnceLock<()>>,
    results: Mutex<Results<'a>>,
    findings: Mutex<Findings<'a>>,
    began: Instant,
}

impl<'a> Driver<'a> {
    pub fn new(
        instances: &'a [Instance],
        options: &'a Options,
        emit: &'a mut (dyn FnMut(Event) + Send),
    ) -> Driver<'a> {
        let began = Instant::now();
        let layout = Layout::new(instances, options);
        let wanted = options.workers.min(layout.entries.len()).max(1);
        let workers = wanted.min(crate::os::max_parallel_tests().max(1));
        if workers < wanted {
            diag::warn(format_args!(
                "running {workers} tests at a time, not {wanted}: too few file descriptors (see `ulimit -n`)"
            ));
        }
        let halt = Arc::new(Halt::new(workers));
        Driver {
            options,
            workers,
            cards: Cards::new(&layout),
            queue: Mutex::new(Queue {
                scheduler: layout.scheduler(options.device_wait),
                paused: HashMap::new(),
                idle: 0,
            }),
            layout,
            wake: Condvar::new(),
            results: Mutex::new(Results::new(
                instances,
                emit,
                halt.clone(),
                options.max_failures,
            )),
            halt,
            interrupted: Arc::default(),
            findings: Mutex::default(),
            began,
        }
    }

    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn entry(&self, active: &Active<'_>) -> &Entry<'a> {
        &self.layout.entries[active.task]
    }

    /// Cards as the test's own runtime knows them.
    fn devices(&self, entry: &Entry<'_>, cards: &[usize]) -> Vec<Arc<Device>> {
        let device = |&card: &usize| {
            let mut own = entry.job.lease.iter().flat_map(|need| &*need.devices);
            own.find(|device| device.card == self.layout.cards[card].card)
        };
        cards.iter().filter_map(device).cloned().collect()
    }

    /// Runs a test, which holds `cards`, until it has its verdict or must wait for a lease.
    pub fn drive(&self, mut active: Active<'a>, mut cards: Vec<usize>, worker: usize) {
        let entry = self.entry(&active);
        lock(&self.results).catch_up(entry.position);
        loop {
            let progress = self.advance(&mut active, &cards, worker);
            if !std::mem::take(&mut cards).is_empty() {
                self.release(&mut active);
            }
            let mut attempt = match progress {
                Progress::DoneWithDevice => continue,
                Progress::WantsDevice => return self.pause(active),
                Progress::Finished(attempt) => attempt,
            };
            let cancelled = active.tree.stopped() == Some(Stop::Cancelled);
            active.end_tree();
            if let Some(why) = self.halt.why().filter(|_| cancelled) {
                return self.abandon(active, attempt, why);
            }
            let excuse = self.review(&mut active, &mut attempt);
            if let Some(last) = active.trial.judge(attempt, excuse) {
                return self.finish(active, last);
            }
            active.tree = Tree::default();
            if let Some(claim) = &entry.claim {
                if active.trial.alone {
                    active.demand = Some(claim.alone());
                }
                if claim.need.from_start {
                    return self.pause(active);
                }
            }
        }
    }

    /// Runs one stage. A panic in it is that test's fault alone.
    fn advance(&self, active: &mut Active<'a>, cards: &[usize], worker: usize) -> Progress {
        let entry = self.entry(active);
        let underway = active.underway.get_or_insert_with(|| Underway {
            execution: Execution::new(
                entry.instance,
                entry.job,
                &self.options.execute,
                active.tree.clone(),
            ),
            started: self.now(),
            worker,
        });
        let devices = self.devices(entry, cards);
        let stage = AssertUnwindSafe(|| underway.execution.advance(&devices));
        let attempt = match self.halt.over(worker, &active.tree, || catch_unwind(stage)) {
            Ok(Progress::Finished(attempt)) => attempt,
            Ok(paused) => return paused,
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text
                    .or(panic.downcast_ref::<&str>().copied())
                    .unwrap_or("a panic");
                Attempt::new(
                    Verdict::Unresolved,
                    format!("internal error in rlit: {text}\n"),
                )
            }
        };
        let (started, worker) = (underway.started, underway.worker as u32);
        active.underway = None;
        Progress::Finished(Attempt {
            started,
            worker,
            ..attempt
        })
    }

    fn release(&self, active: &mut Active<'a>) {
        let stuck = active.end_tree();
        let until = self.now();
        let tenure = self.cards.release(active.task, stuck);
        active.tenure = Some(Tenure { until, ..tenure });
        let mut queue = lock(&self.queue);
        queue.scheduler.packer.release(active.task);
        if queue.idle > 0 {
            self.wake.notify_one();
        }
    }

    fn pause(&self, active: Active<'a>) {
        let demand = active
            .demand
            .expect("only a test with a need asks for a device");
        let mut queue = lock(&self.queue);
        queue.scheduler.packer.request(active.task, demand);
        queue.paused.insert(active.task, active);
    }

    /// Adds to an attempt what the run saw of it, and finds whether it may have failed through no fault of its own.
    fn review(&self, active: &mut Active<'a>, attempt: &mut Attempt) -> Option<Excuse> {
        let entry = self.entry(active);
        let tenure = active.tenure.take();
        let excuse = entry
            .claim
            .as_ref()
            .zip(tenure)
            .and_then(|(claim, tenure)| {
                let excuse = self.excuse(active, attempt, claim, &tenure);
                self.record_lease(entry, attempt, &tenure);
                excuse
            });
        for line in active.leftovers.drain(..) {
            advice::append(attempt, &format!("warning: {line}"));
            lock(&self.findings)
                .advice
                .push((Level::Warning, entry.instance, line));
        }
        excuse
    }

    fn excuse(
        &self,
        active: &mut Active<'a>,
        attempt: &mut Attempt,
        claim: &Claim<'_>,
        tenure: &Tenure,
    ) -> Option<Excuse> {
        let health = &self.cards.health;
        let span = (tenure.from, tenure.until);
        let card_out = health.blames_card(attempt, &tenure.cards, span, &self.cards.monitor);
        if attempt.verdict == Verdict::Timeout {
            active
                .hung_on
                .drain(..)
                .for_each(|card| health.acquit(card));
            active
                .hung_on
                .extend(tenure.cards.iter().filter(|_| card_out));
        }
        let short = match &attempt.verdict {
            Verdict::Fail | Verdict::XFail => {
                advice::mentions(attempt, device::mentions_out_of_memory)
            }
            // A test that looks at free memory first may skip itself because of ours.
            Verdict::Skipped(reason) => reason.text.to_lowercase().contains("memory"),
            _ => false,
        };
        let on_card = self.layout.cards[tenure.cards[0]].total.is_some();
        let shared = on_card && (tenure.intruded || !tenure.neighbours.is_empty());
        let seen = active.seen.get_or_insert_default();
        *seen = Sighting {
            held: tenure.until.saturating_sub(tenure.from),
            declared: claim.need.memory,
            cost: claim.cost,
            peak: seen.peak.max(tenure.peak),
            at_most: tenure.at_most,
            crowded: active.trial.alone && !short,
            exhausted: short && !shared && (active.trial.alone || tenure.load.limit == 1),
            failed: false,
        };
        if card_out {
            advice::append(attempt, "note: its device has been taken out of use");
            return Some(Excuse::CardOut);
        }
        if short && active.trial.alone && !shared {
            let note = "note: it ran out of memory alone too, so other tests are not the cause";
            advice::append(attempt, note);
        }
        (short && shared).then_some(Excuse::Crowded)
    }

    fn record_lease(&self, entry: &Entry<'a>, attempt: &mut Attempt, tenure: &Tenure) {
        let devices = self.devices(entry, &tenure.cards);
        if attempt.verdict != Verdict::Pass || entry.job.expect_failure {
            advice::append(attempt, &advice::circumstances(tenure, &devices));
        }
        attempt.extra_mut().lease = Some(LeaseRecord {
            devices: devices.iter().map(|device| device.label.clone()).collect(),
            from: tenure.from,
            until: tenure.until,
            reserved: tenure.load.memory,
            free_at_start: tenure.free_at_start,
            peak: tenure.peak,
        });
    }

    /// The scheduler has given up on a lease for this test.
    pub fn refuse(&self, mut active: Active<'a>, refusal: Refusal) {
        let entry = self.entry(&active);
        let claim = entry
            .claim
            .as_ref()
            .expect("only a test with a need is refused");
        let asked = active.demand.unwrap_or(claim.demand);
        let reason = match refusal {
            // A rough bound is no reason to skip a test.
            Refusal::Short { .. } if claim.basis == Basis::Bounded && asked != claim.alone() => {
                active.demand = Some(claim.alone());
                return self.pause(active);
            }
            Refusal::Short { card, available } => {
                let device = &self.devices(entry, &[card])[0];
                advice::shortage(
                    claim,
                    asked.memory,
                    device,
                    available,
                    self.options.device_wait,
                )
            }
            Refusal::Lost => {
                let losses = self.cards.health.losses(asked.pool);
                lock(&self.findings).fault.get_or_insert(losses.clone());
                losses
            }
        };
        let attempt = active.give_up(Verdict::Skipped(reason.into()), self.now());
        let last = active.trial.decide(attempt);
        self.finish(active, last);
    }

    fn finish(&self, mut active: Active<'a>, mut last: Attempt) {
        let entry = self.entry(&active);
        if let Some((claim, mut seen)) = entry.claim.as_ref().zip(active.seen.take()) {
            seen.failed = last.verdict.is_failure();
            let mut findings = lock(&self.findings);
            if let Some((level, text)) = advice::on_memory(claim, &seen) {
                advice::append(&mut last, &format!("note: {text}"));
                findings.advice.push((level, entry.instance, text));
            }
            findings.sightings.push((entry.instance, seen));
        }
        let result = active.trial.into_result(entry.instance, last);
        lock(&self.results).finish(entry.position, result);
        lock(&self.queue).scheduler.finish(active.task);
    }

    fn abandon(&self, mut active: Active<'a>, attempt: Attempt, why: Why) {
        let entry = self.entry(&active);
        let mut last = Attempt {
            verdict: why.verdict(),
            extra: None,
            ..attempt
        };
        if let Some(tenure) = active.tenure.take() {
            self.record_lease(entry, &mut last, &tenure);
        }
        self.review(&mut active, &mut last);
        // Under --stress or between retries, it may have failed already.
        let last = active.trial.decide(last);
        let result = active.trial.into_result(entry.instance, last);
        let mut results = lock(&self.results);
        match result.verdict() {
            Verdict::Skipped(_) => results.abandon(entry.position, result),
            _ => results.finish(entry.position, result),
        }
    }

    /// Called when the workers have left.
    pub fn conclude(self) -> Ending {
        if let Some(why) = self.halt.why() {
            let paused = std::mem::take(&mut lock(&self.queue).paused);
            for mut active in paused.into_values() {
                active.tree.cancel();
                let attempt = active.give_up(why.verdict(), self.now());
                self.abandon(active, attempt, why);
            }
        }
        drop(self.cards);
        self.results
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .close();
        let findings = self
            .findings
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(why) = self.halt.why() {
            diag::print(&why.message());
        }
        advice::print(findings.advice);
        if self.options.record_history {
            history::save(&findings.sightings);
        }
        Ending {
            interrupted: self.interrupted.get().is_some(),
            fault: findings.fault,
        }
    }
}
