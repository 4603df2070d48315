//! Takes one test through its stages, leases and attempts, on whichever workers the scheduler gives it.

use super::active::Active;
use super::books::Tenure;
use super::cards::Cards;
use super::execute::Progress;
use super::history::{self, Sighting};
use super::layout::{Basis, Entry, Layout};
use super::results::{Halt, Results, Why};
use super::trial::Excuse;
use super::{Ending, Event, Options, advice, lock};
use crate::diag::{self, Level};
use crate::os::{Stop, Tree};
use crate::outcome::{Attempt, Verdict};
use crate::plan::Instance;
use crate::schedule::{Refusal, Scheduler};
use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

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
    pub fn new(instances: &'a [Instance], options: &'a Options, emit: &'a mut (dyn FnMut(Event) + Send)) -> Driver<'a> {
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
            results: Mutex::new(Results::new(instances, emit, halt.clone(), options.max_failures)),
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

    /// Runs a test, which holds `cards`, until it has its verdict or must wait for a lease.
    pub fn drive(&self, mut active: Active<'a>, mut cards: Vec<usize>, worker: usize) {
        let entry = self.entry(&active);
        lock(&self.results).catch_up(entry.position);
        loop {
            let progress = active.advance(self, &cards, worker);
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
                active.demand = Some(active.next_demand(claim));
                if claim.need.from_start {
                    return self.pause(active);
                }
            }
        }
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
        let demand = active.demand.expect("only a test with a need asks for a device");
        let mut queue = lock(&self.queue);
        queue.scheduler.packer.request(active.task, demand);
        queue.paused.insert(active.task, active);
    }

    /// Adds to an attempt what the run saw of it, and finds whether it may have failed through no fault of its own.
    fn review(&self, active: &mut Active<'a>, attempt: &mut Attempt) -> Option<Excuse> {
        let entry = self.entry(active);
        let lease = entry.claim.as_ref().zip(active.tenure.take());
        let excuse = lease.and_then(|(claim, tenure)| {
            let card_out = active.blames_card(&self.cards, attempt, &tenure);
            let shortage = active.weigh_memory(claim, attempt, &tenure);
            let devices = self.layout.devices(entry, &tenure.cards);
            advice::record_lease(attempt, &tenure, &devices, entry.job.expect_failure);
            card_out.then_some(Excuse::CardOut).or(shortage)
        });
        for line in active.leftovers.drain(..) {
            advice::append(attempt, &format!("warning: {line}"));
            let warning = (Level::Warning, entry.instance, line);
            lock(&self.findings).advice.push(warning);
        }
        excuse
    }

    /// The scheduler has given up on a lease for this test.
    pub fn refuse(&self, mut active: Active<'a>, refusal: Refusal) {
        let entry = self.entry(&active);
        let claim = entry.claim.as_ref().expect("only a test with a need is refused");
        let asked = active.demand.unwrap_or(claim.demand);
        let reason = match refusal {
            Refusal::Short { card, available } => {
                let basis = match active.too_little {
                    Some(had) => Basis::MoreThan(had),
                    None => claim.basis,
                };
                // A rough bound is no reason to skip a test.
                if basis == Basis::Bounded && asked != claim.alone() {
                    active.demand = Some(claim.alone());
                    return self.pause(active);
                }
                let device = &self.layout.devices(entry, &[card])[0];
                let need = advice::need(basis, claim.cost, asked.memory, available);
                advice::shortage(need, device, available, self.options.device_wait)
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
        let mut last = Attempt { verdict: why.verdict(), extra: None, ..attempt };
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
        self.results.into_inner().unwrap_or_else(PoisonError::into_inner).close();
        let findings = self.findings.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(why) = self.halt.why() {
            diag::print(&why.message());
        }
        advice::print(findings.advice);
        if self.options.record_history {
            history::save(&findings.sightings);
        }
        Ending { interrupted: self.interrupted.get().is_some(), fault: findings.fault }
    }
}
