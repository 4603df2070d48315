//! Takes one task through its stages and attempts, on whichever workers the dispatcher gives it.

mod begin;
mod listener;
mod panics;
mod refusal;
mod room;
mod voice;

use crate::cache::{Observing, Recording};
use crate::format::{Context, Execution, Progress, wrapper};
use crate::lease::{Cards, Lease, Observed};
use crate::review::advice::{self, Advice};
use crate::review::results::Results;
use crate::review::shortcut::Shortcuts;
use crate::review::stop::{Cause, Stop};
use crate::review::{Pending, Reviewer};
use crate::select::times::Times;
use crate::tasks::Options;
use crate::tasks::{Tasks, combined};
use crate::warm::{Attendance, Warm};
use listener::Listener;
use panics::panicked;
use rlit_base::diag::Level;
use rlit_inputs::overlap::Turn;
use rlit_os::{self as os, Tree};
use rlit_schedule::{Demand, TaskId, WorkerId};
use rlit_verdict::{Attempt, Verdict, Way};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;
use voice::Voice;

/// A task that has begun. While it waits it is only data, and holds no thread, process or lease.
pub struct Underway<'a> {
    pub task: TaskId,
    /// The tests that wait for a later attempt.
    waiting: Vec<Pending<'a>>,
    round: Option<Round<'a>>,
    /// Set if the run observes what its tests read.
    recording: Option<Recording>,
    /// Set for an entry under `-j auto`.
    turn: Option<Turn>,
}

/// One attempt at a test, or at the cases of a batch.
struct Round<'a> {
    execution: Box<dyn Execution + 'a>,
    members: Members<'a>,
}

struct Members<'a> {
    /// By position in the execution. A test is taken out when its attempt is judged.
    tests: Vec<Option<Pending<'a>>>,
    way: Way,
    tree: Tree,
    started: Duration,
    /// Time spent running, not waiting.
    elapsed: Duration,
    worker: WorkerId,
    /// The attempt of a test that runs by itself. It is judged once its lease is over.
    attempt: Option<Attempt>,
    observed: Option<Observed>,
    /// Warnings about processes that outlived their commands.
    leftovers: Vec<String>,
    /// Set under `--live`.
    voice: Option<Arc<Voice>>,
    warmth: Attendance,
}

/// What a task needs before it can go on.
pub enum Step {
    Finished,
    WantsLease(Demand),
    /// It waits to learn whether other tests failed with it: see [`Executor::can_proceed`].
    AwaitsOthers,
}

pub struct Executor<'a> {
    pub reviewer: Reviewer<'a>,
    pub stop: &'a Stop,
    /// Read only if a report shows progress.
    times: Times<'a>,
}

impl<'a> Executor<'a> {
    pub fn new(
        tasks: &'a Tasks<'a>,
        options: &'a Options,
        cards: &'a Cards,
        stop: &'a Stop,
        observing: Option<&'a Observing<'a>>,
        shortcuts: &'a Shortcuts<'a>,
        results: Results<'a>,
    ) -> Self {
        let shown = if results.events.wants_progress() { tasks.instances } else { &[] };
        let times = Times::read(shown.iter().map(|instance| instance.test.suite()));
        let warm = Warm::new(tasks.instances, options);
        Executor {
            reviewer: Reviewer {
                tasks,
                options,
                cards,
                results,
                observing,
                shortcuts,
                warm,
                faults: Default::default(),
            },
            stop,
            times,
        }
    }

    /// Runs a task, which may have just been given `lease`, until it is over or must wait.
    pub fn drive(&self, underway: &mut Underway<'a>, mut lease: Option<Lease<'_>>, worker: WorkerId) -> Step {
        loop {
            let mut round = match underway.round.take() {
                Some(round) => round,
                None => match self.next_round(underway, lease.is_some(), worker) {
                    Ok(round) => round,
                    Err(step) => return step,
                },
            };
            match self.run_stage(underway, &mut round, lease.take(), worker) {
                Progress::DoneWithDevice => underway.round = Some(round),
                Progress::WantsDevice => {
                    round.members.tree.park();
                    let demand = self.demand(underway.task, round.members.tests.iter().flatten());
                    underway.round = Some(round);
                    return Step::WantsLease(demand.expect("only a test with a need asks for a device"));
                }
                Progress::Finished => self.conclude_round(underway, round.members),
            }
        }
    }

    fn demand<'t>(&self, task: TaskId, tests: impl Iterator<Item = &'t Pending<'t>>) -> Option<Demand> {
        let Reviewer { tasks, options, .. } = &self.reviewer;
        combined(tests.filter_map(Pending::demand)).map(|demand| tasks.with_head_start(task, demand, options.workers))
    }

    /// Starts the next attempt: first at the tests that can share a card, then at those that must be alone.
    fn next_round(&self, underway: &mut Underway<'a>, is_leased: bool, worker: WorkerId) -> Result<Round<'a>, Step> {
        if let Some(cause) = self.stop.cause() {
            underway.waiting.drain(..).for_each(|test| self.reviewer.abandon(test, None, cause));
        }
        if underway.is_undone() {
            underway.waiting.drain(..).for_each(|test| self.reviewer.put_off(test));
        }
        let rank = |test: &Pending<'_>| (test.undecided.is_some(), test.rerun());
        let Some(next) = underway.waiting.iter().map(rank).min() else {
            self.reviewer.faults.lock().task_ended(underway.task);
            self.reviewer.report_cleared(false);
            if let Some((observing, recording)) = self.reviewer.observing.zip(underway.recording.take()) {
                observing.task_ended(&recording, self.reviewer.tasks.entries(underway.task));
            }
            underway.turn.take().into_iter().for_each(|turn| self.reviewer.results.turn_ended(turn));
            return Err(Step::Finished);
        };
        if next.0 {
            return Err(Step::AwaitsOthers);
        }
        let due = || underway.waiting.iter().filter(|test| rank(test) == next);
        let from_start = due().any(|test| test.entry.reservation.as_ref().is_some_and(|it| it.need.from_start));
        if let Some(demand) = (from_start && !is_leased).then(|| self.demand(underway.task, due())).flatten() {
            return Err(Step::WantsLease(self.reviewer.shortcuts.demand(underway.task, next.1.way, demand)));
        }
        // The suspects of a fault get a process each, or the culprit would take the others down again.
        let most = if due().any(|test| test.fault.is_some()) { 1 } else { usize::MAX };
        let tests: Vec<_> = underway.waiting.extract_if(.., |test| rank(test) == next).take(most).map(Some).collect();
        let tree = Tree::default();
        let members = tests.iter().flatten().map(|test| test.entry.member()).collect();
        let recorder = underway.recording.as_ref().and_then(Recording::begin_round);
        let context = Context {
            members,
            options: &self.reviewer.options.execute,
            tree: tree.clone(),
            recorder,
            wrapper: Vec::new(),
        };
        let voice = self.reviewer.results.events.live_output().map(|it| Voice::attach(&tree, &context.members, it));
        let way = next.1.way;
        let trial = tests.iter().flatten().next().map(Pending::trial).expect("a round has a test");
        let warmth = self.reviewer.warm.attend(&context, trial);
        let execution = match way {
            Way::Usual => wrapper::start(context),
            _ if trial.was_warm() && way != (Way::NoShortcut { briefly: true }) => wrapper::start(context),
            _ => self.reviewer.shortcuts.start(underway.task, way, context),
        };
        let (started, elapsed) = (self.reviewer.cards.clock.now(), Duration::ZERO);
        let members = Members {
            tests,
            way,
            tree,
            started,
            elapsed,
            worker,
            attempt: None,
            observed: None,
            leftovers: Vec::new(),
            voice,
            warmth,
        };
        Ok(Round { execution, members })
    }

    fn run_stage(
        &self,
        underway: &mut Underway<'a>,
        round: &mut Round<'a>,
        lease: Option<Lease<'_>>,
        worker: WorkerId,
    ) -> Progress {
        let (Round { execution, members }, clock) = (round, &self.reviewer.cards.clock);
        let Some(first) = members.tests.iter().flatten().next().map(|test| test.entry) else {
            return Progress::Finished;
        };
        let _turn = self.reviewer.shortcuts.wait_for_turn(underway.task, members.way);
        let (tree, began) = (members.tree.clone(), clock.now());
        let mut devices = Vec::new();
        if let Some(lease) = &lease {
            lease.attach(&tree);
            tree.begin_stage();
            self.reviewer.faults.lock().lease_began(underway.task, &lease.on, began);
            devices = self.reviewer.tasks.devices(first.instance, &lease.on);
            // A crew's batch makes room once it has its worker.
            if first.instance.test.format.seat().is_none() {
                self.make_room(underway.task, lease);
            }
        }
        tree.set_time_limit(first.member().job.time_limit().map(|limit| limit.saturating_sub(members.elapsed)));
        let recorder = underway.recording.as_ref().and_then(Recording::recorder);
        let turn = underway.turn.clone();
        let mut listener = Listener::new(self, underway, members, lease.as_ref(), &devices);
        let stage = AssertUnwindSafe(|| match (turn, recorder) {
            (Some(turn), recorder) => turn.observe(&tree, recorder, || execution.advance(&devices, &mut listener)),
            (None, Some(recorder)) => recorder.observe(|| execution.advance(&devices, &mut listener)),
            (None, None) => execution.advance(&devices, &mut listener),
        });
        // A panic in a format is the fault of those tests alone.
        let progress = self.stop.cancelling(worker, &tree, || catch_unwind(stage)).unwrap_or_else(|panic| {
            members.attempt = Some(panicked(&*panic));
            Progress::Finished
        });
        tree.set_time_limit(None);
        members.elapsed += clock.now() - began;
        if let Some(lease) = lease {
            // Until the test is over, only what is on the card ends with the lease: a server of an earlier line lives on.
            let on_cards = lease.processes_on_cards();
            let left = if progress == Progress::Finished { tree.finish(&on_cards) } else { tree.end_stage(&on_cards) };
            members.leftovers.extend(advice::leftovers(&left));
            members.observed = Some(lease.release(!left.unkillable.is_empty()));
        }
        progress
    }

    /// Judges what the execution has left: the attempt of a single test, and any case that it did not get to.
    fn conclude_round(&self, underway: &mut Underway<'a>, mut members: Members<'a>) {
        let cause = self.stop.cause().filter(|_| members.tree.stopped() == Some(os::Stop::Cancelled));
        members.leftovers.extend(advice::leftovers(&members.tree.finish(&[])));
        members.leftovers.dedup();
        let is_single = members.tests.len() == 1;
        for (place, test) in std::mem::take(&mut members.tests).into_iter().flatten().enumerate() {
            if underway.was_disturbed() {
                underway.waiting.push(test);
                continue;
            }
            let attempt = if is_single { members.attempt.take() } else { members.attempt.clone() };
            let mut attempt =
                attempt.unwrap_or_else(|| Attempt::new(Verdict::Unresolved, "The test gave no result.\n"));
            if is_single {
                members.stamp(&mut attempt);
            }
            if !self.reviewer.warm.admit(&members.warmth, &mut attempt) && cause.is_none() {
                underway.waiting.push(test);
                continue;
            }
            for text in members.leftovers.drain(..) {
                attempt.append(&format!("warning: {text}"));
                let advice = Advice { level: Level::Warning, instance: test.entry.instance, text };
                self.reviewer.results.findings.lock().advice.push(advice);
            }
            match cause {
                Some(Cause::StopTime) if place == 0 => self.reviewer.time_out(test, attempt),
                Some(cause) => self.reviewer.abandon(test, is_single.then_some(attempt), cause),
                None => {
                    underway.waiting.extend(self.reviewer.judge(underway.task, test, attempt, members.observed.take()))
                }
            }
        }
        self.reviewer.faults.lock().lease_judged(underway.task);
    }

    /// Whether a task that [`Step::AwaitsOthers`] can go on.
    pub fn can_proceed(&self, underway: &Underway<'a>) -> bool {
        let faults = underway.waiting.iter().filter(|test| test.undecided.is_some()).filter_map(|test| test.fault);
        self.reviewer.faults.lock().try_proceed(underway.task, faults)
    }

    /// Takes up a task once [`Executor::can_proceed`] has said yes.
    pub fn proceed(&self, underway: &mut Underway<'a>) {
        let waiting = std::mem::take(&mut underway.waiting);
        underway.waiting.extend(waiting.into_iter().filter_map(|test| self.reviewer.resume_after_fault(test)));
    }

    /// Ends a paused round, puts its tests back among the waiting, and returns its log and times so far.
    fn give_up(&self, underway: &mut Underway<'a>, Round { execution, mut members }: Round<'a>) -> Attempt {
        members.tree.end();
        let mut attempt = Attempt::new(Verdict::Unresolved, execution.into_log());
        members.stamp(&mut attempt);
        underway.waiting.extend(members.tests.drain(..).flatten());
        attempt
    }

    /// Ends the run once the workers have left. `paused` are the tasks that a stop has cut off.
    /// `summaries` gets what the suites' own drivers have to say in the end.
    pub fn conclude(self, paused: Vec<Underway<'a>>, summaries: &mut Vec<String>) -> Option<String> {
        let cause = self.stop.cause().unwrap_or(Cause::Interrupt);
        for mut underway in paused {
            let mut log = underway.round.take().map(|round| self.give_up(&mut underway, round));
            for test in underway.waiting {
                self.reviewer.abandon(test, log.take(), cause);
            }
        }
        self.reviewer.report_cleared(true);
        let Reviewer { tasks, options, cards, results, shortcuts, warm, .. } = self.reviewer;
        warm.close();
        shortcuts.report_unseen_failures(&results);
        // A replay uses its crews again, and after a signal their workers just end with rlit.
        for (beside, crew) in tasks.crews.iter().filter(|_| options.timetable.is_none() && !self.stop.was_interrupted())
        {
            let closing = crew.close();
            closing.failures.into_iter().for_each(|(path, attempt)| results.unplanned(beside, &path, attempt));
            summaries.push(closing.summary);
        }
        tasks.set_ups.tear_down(&options.execute, |beside, name, attempt| results.unplanned(beside, name, attempt));
        if options.timetable.is_none() {
            advice::on_starts(cards);
        }
        let measured = |card: rlit_schedule::CardId| {
            Some((cards.devices[card].name.clone(), cards.with_table(|table| table.starts(card).1)?))
        };
        results.close(&cards.ids().filter_map(measured).collect::<Vec<_>>())
    }
}

impl Underway<'_> {
    /// Whether observing has made a call of the running attempt fail. Such an attempt is void, and is made again unobserved.
    fn was_disturbed(&self) -> bool {
        self.is_undone() || self.recording.as_ref().is_some_and(Recording::spoiled)
    }
}

impl Members<'_> {
    /// Fills in when and where a single test's attempt ran.
    fn stamp(&self, attempt: &mut Attempt) {
        (attempt.started, attempt.elapsed, attempt.worker) = (self.started, self.elapsed, self.worker.0 as u32);
    }
}
