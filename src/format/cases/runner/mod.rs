//! Starts and follows the processes of a batch: a new one whenever a case ends or spoils the last.

mod conclude;
mod held_back;

use super::adapter::{CaseRun, Event, Mishap, Request, State};
use super::attempt::{Ending, Judge, log_of};
use super::batch::Batch;
use super::googletest::SILENT_SKIP;
use super::listing::{CaseId, Command};
use super::process;
use crate::format::Observer;
use rlit_os::{self as os, Stop};
use rlit_verdict::{Attempt, Verdict};
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::io;
use std::time::{Duration, Instant};

/// Outside its cases, a process has a case's time limit plus this many times its measured start cost.
const START_COSTS_ALLOWED: u32 = 5;

/// What the processes are started for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To give each case its attempt. A process ends early only if its device context is seen to be spoiled.
    Verdicts,
    /// To see which cases fail with no failure before them.
    UpToSecondFailure,
    /// To see what cases do to each other, so nothing ends a process early.
    OneProcess,
}

#[derive(Default)]
struct MemberState {
    /// The observer has its attempt.
    is_reported: bool,
    /// A run that was not clear enough to report. The case runs again, alone.
    unclear: Option<Box<CaseRun>>,
    /// Of the cases that share its name: how many have ended, and the worst attempt among them.
    copies: Option<Box<(u32, Attempt)>>,
}

pub struct Runner<'a, O> {
    batch: &'a Batch<'a>,
    judge: Judge<'a>,
    purpose: Purpose,
    pub observer: O,
    /// The random seed of the first process. Later ones get the same, through `command`.
    seed: Option<u64>,
    command: Command,
    members: Vec<MemberState>,
    /// The members that are still to run. Each group is offered to one process.
    groups: VecDeque<Vec<usize>>,
    has_started: bool,
    /// The failure of a process that could not be followed. It is reported unless some case then fails too.
    unexplained: Option<Attempt>,
    has_failed_member: bool,
    /// The attempt that is being reported is that of a case which the end of the run has cut off.
    is_cutting_off: bool,
    /// Of the last process, if it ran out of time.
    stacks: Option<String>,
}

/// What is known of the current process.
struct Watch {
    /// The members that it was started for.
    members: HashMap<CaseId, usize>,
    if_others_run: Option<Mishap>,
    /// The member that is running, and since when.
    running: Option<(usize, Instant)>,
    began: usize,
    /// The members that it has begun.
    begun: HashSet<usize>,
    /// How many members it has brought to an end.
    ended: usize,
    /// The time limit that was set last, and the one for the time outside cases.
    limit: Option<Duration>,
    outside_limit: Option<Duration>,
    /// rlit has ended the process, and ignores the cases that it began after that.
    is_abandoned: bool,
    is_spoiled: bool,
    /// Some case has given the framework a reason for a failing status.
    has_failure: bool,
    died_in_case: bool,
    /// Members that must run again, each in a process of its own.
    unclear: BTreeSet<usize>,
}

impl<'a, O: Observer> Runner<'a, O> {
    pub fn new(batch: &'a Batch<'a>, members: Vec<usize>, seed: Option<u64>, purpose: Purpose, observer: O) -> Self {
        let mut runner = Runner {
            batch,
            judge: Judge(batch.context.first().instance.test.config()),
            purpose,
            observer,
            seed: None,
            command: batch.command.clone(),
            members: batch.wanted.iter().map(|_| MemberState::default()).collect(),
            groups: (!members.is_empty()).then_some(members).into_iter().collect(),
            has_started: false,
            unexplained: None,
            has_failed_member: false,
            is_cutting_off: false,
            stacks: None,
        };
        seed.into_iter().for_each(|seed| runner.keep_seed(seed));
        runner
    }

    pub fn seed(&self) -> Option<u64> {
        self.seed
    }

    /// Returns false, and runs nothing, once every member has its attempt or the run is stopped.
    pub fn run_next_process(&mut self) -> bool {
        let Some(group) = self.groups.pop_front().filter(|_| !self.batch.is_cancelled()) else {
            // A failure stands even if the run was stopped before the case could explain it.
            for member in 0..self.members.len() {
                if let Some(first) = self.members[member].unclear.take().filter(|first| first.state.fails_program()) {
                    self.report_run(member, *first, None);
                }
            }
            if let Some(attempt) = self.unexplained.take().filter(|_| !self.has_failed_member) {
                self.observer.failed_outside(self.batch.outside_path, attempt);
            }
            return false;
        };
        self.stacks = None;
        // A server that an earlier process has left is part of what the cases meet, so it outlives this process too.
        if self.has_started || self.purpose != Purpose::Verdicts {
            self.batch.context.tree.begin_stage();
        }
        if let Err(error) = self.run_process(&group) {
            self.give_up(&group, &error);
        }
        self.has_started = true;
        if !self.groups.is_empty() && self.batch.context.tree.stopped().is_some() {
            self.batch.context.tree.end();
        }
        true
    }

    fn keep_seed(&mut self, seed: u64) {
        (self.seed, self.command) = (Some(seed), self.batch.program.seeded(self.batch.command.clone(), seed));
    }

    fn start_clock(&self, limit: Option<Duration>) {
        // Only a new deadline clears the timeout of an earlier process.
        self.batch.context.tree.set_time_limit(Some(Duration::from_secs(3600)));
        self.batch.context.tree.set_time_limit(limit);
    }

    fn run_process(&mut self, group: &[usize]) -> io::Result<()> {
        let Batch { program, wanted, context, .. } = self.batch;
        let cases: Vec<CaseId> = group.iter().map(|&member| wanted[member].case).collect();
        let scratch = tempfile::Builder::new().prefix("rlit-cases-").tempdir()?;
        let start = program.adapter.prepare(Request {
            listing: &program.listing,
            command: self.command.clone(),
            cases: &cases,
            scratch: scratch.path(),
            start_cost: program.start_cost,
            is_restart: self.has_started,
            output_limit: context.options.output_limit,
        })?;
        let offered: HashMap<CaseId, usize> = cases.into_iter().zip(group.iter().copied()).collect();
        let limits: Option<Vec<_>> = group.iter().map(|&member| wanted[member].time_limit).collect();
        let longest = limits.and_then(|limits| limits.into_iter().max());
        let mut watch = Watch {
            members: start.cases.iter().map(|case| (*case, offered[case])).collect(),
            if_others_run: start.if_others_run,
            running: None,
            began: 0,
            begun: HashSet::new(),
            ended: 0,
            limit: longest,
            outside_limit: longest.map(|limit| limit + program.start_cost * START_COSTS_ALLOWED),
            is_abandoned: false,
            is_spoiled: false,
            has_failure: false,
            died_in_case: false,
            unclear: BTreeSet::new(),
        };
        self.start_clock(watch.outside_limit);

        let on_event = &mut |event| self.on_event(&mut watch, event, None);
        let exit = process::run(&start.command, start.socket, start.reader, &context.tree, on_event)?;
        let was_killed = exit.status == os::KILLED && context.tree.stopped() == Some(Stop::TimedOut);
        self.stacks = was_killed.then(|| context.tree.take_inspection()).flatten();
        let ending = Ending { status: exit.status, exceeded: watch.limit.filter(|_| was_killed) };
        if self.batch.is_cancelled() {
            self.report_interrupted(&watch, exit.last_events, ending);
            return Ok(());
        }
        for event in exit.last_events {
            self.on_event(&mut watch, event, Some(ending));
        }
        if !watch.is_abandoned {
            self.conclude(&watch, exit.conclusion, ending);
        } else if let Some(failures) = exit.conclusion.failures.filter(|_| !watch.is_spoiled) {
            self.report_outside(Verdict::Fail, &failures, "The program failed outside its cases.\n");
        }

        let is_left = |member: &usize| !self.members[*member].is_reported && !watch.unclear.contains(member);
        let left: Vec<usize> = group.iter().copied().filter(is_left).collect();
        self.groups.extend((!left.is_empty()).then_some(left));
        self.groups.extend(watch.unclear.into_iter().map(|member| vec![member]));
        Ok(())
    }

    /// `ending` is given once the process has ended.
    fn on_event(&mut self, watch: &mut Watch, event: Event, ending: Option<Ending>) {
        match event {
            Event::Seed(seed) => self.keep_seed(seed),
            // The end of a case can be told late. Running it again instead could hide its failure.
            Event::Ended(run) if watch.is_abandoned => {
                let had_begun = self.member_named(watch, &run.name).is_some_and(|it| watch.begun.contains(&it));
                if had_begun && run.state != State::Unfinished {
                    self.on_end(watch, run, ending);
                }
            }
            Event::Began(_) if watch.is_abandoned => {}
            Event::Began(name) => self.on_begin(watch, &name),
            Event::Ended(run) => self.on_end(watch, run, ending),
        }
    }

    fn member_named(&self, watch: &Watch, name: &str) -> Option<usize> {
        watch.members.get(&self.batch.program.find(name)?).copied()
    }

    fn on_begin(&mut self, watch: &mut Watch, name: &str) {
        let tree = &self.batch.context.tree;
        watch.began += 1;
        watch.running = None;
        match (self.member_named(watch, name), watch.if_others_run) {
            // Setting a time limit now would hide why the process is being killed.
            _ if tree.stopped().is_some() => {}
            (Some(member), _) if !self.members[member].is_reported => {
                watch.running = Some((member, os::now()));
                watch.begun.insert(member);
                watch.limit = self.batch.wanted[member].time_limit;
                self.observer.began(member);
                tree.set_time_limit(watch.limit);
            }
            (None, Some(mishap)) => {
                self.batch.program.adapter.avoid(mishap);
                self.abandon(watch);
            }
            _ => tree.set_time_limit(watch.outside_limit),
        }
    }

    fn on_end(&mut self, watch: &mut Watch, mut run: CaseRun, ending: Option<Ending>) {
        let tree = &self.batch.context.tree;
        let is_second_failure = watch.has_failure && run.state.fails_program();
        watch.has_failure |= run.state.fails_program();
        let member = self.member_named(watch, &run.name);
        let Some(member) = member.filter(|&member| !self.members[member].is_reported) else {
            // Another batch answers for a listed case. Nobody else would report a repetition or an unlisted case.
            if run.state.fails_program() && (member.is_some() || self.batch.program.find(&run.name).is_none()) {
                let remark = format!("{} failed in a run that rlit had not asked for.\n", run.name);
                self.report_outside(Verdict::Fail, &run.output, &remark);
            }
            return;
        };
        let since = watch.running.take_if(|(running, _)| *running == member).map(|(_, since)| since);
        if run.state == State::Unfinished {
            watch.died_in_case = true;
            // The time ran out for the case before it, whose end was read too late. This one gets another process.
            if since.is_none() && watch.ended > 0 && ending.is_some_and(|ending| ending.exceeded.is_some()) {
                return;
            }
        } else if since.is_some() && tree.stopped().is_none() {
            tree.set_time_limit(watch.outside_limit);
        }
        watch.ended += 1;
        if watch.began <= 1 && (watch.members.len() == 1 || run.state == State::Unfinished) {
            run.output.splice(..0, std::mem::take(&mut run.nearby));
        }
        let has_device = self.batch.wanted[member].no_device.is_none();
        watch.is_spoiled |= match self.purpose {
            Purpose::Verdicts => {
                let shows_it = |output: &&Vec<u8>| self.judge.shows_spoiled_context(output);
                has_device && run.state == State::Failed && [&run.output, &run.nearby].iter().any(shows_it)
            }
            Purpose::UpToSecondFailure => is_second_failure,
            Purpose::OneProcess => false,
        };
        let measured = since.map(os::since).unwrap_or_default();
        run.elapsed = Some(match run.elapsed {
            // GoogleTest counts whole milliseconds.
            Some(Duration::ZERO) => measured.min(Duration::from_millis(1)),
            elapsed => elapsed.unwrap_or(measured),
        });
        let is_unclear = run.state == State::FailedOrSkipped || self.judge.depends_on_nearby(&run);
        let timed_out = run.state == State::Unfinished && ending.is_some_and(|ending| ending.exceeded.is_some());
        let may_run_again = watch.members.len() > 1 && self.purpose == Purpose::Verdicts;
        if is_unclear && !timed_out && self.members[member].unclear.is_none() && may_run_again {
            self.members[member].unclear = Some(Box::new(run));
            watch.unclear.insert(member);
        } else {
            self.report_run(member, run, ending);
        }
        if watch.is_spoiled && watch.ended < watch.members.len() && ending.is_none() {
            self.abandon(watch);
        }
    }

    fn abandon(&mut self, watch: &mut Watch) {
        watch.is_abandoned = true;
        self.batch.context.tree.end_stage(&[]);
    }

    fn report_run(&mut self, member: usize, mut run: CaseRun, ending: Option<Ending>) {
        let Batch { program, wanted, .. } = self.batch;
        if let Some(first) = self.members[member].unclear.take().filter(|first| is_unexplained_by(first, &run)) {
            run = CaseRun { state: State::Failed, ..*first };
            run.output.extend_from_slice(b"\nThe case did not fail when it was run again in a process of its own.\n");
        }
        let (case, elapsed, is_last) = (wanted[member].case, run.elapsed, run.state == State::Unfinished);
        let death = ending.filter(|_| is_last && self.purpose == Purpose::Verdicts);
        let more_output = death.map(|ending| self.recover_output(member, &mut run, ending));
        let command = || program.command_for(&self.command, case);
        let mut attempt = self.judge.of_run(run, wanted[member].no_device.as_ref(), ending, command);
        attempt.output.extend(more_output.unwrap_or_default());
        attempt.elapsed = elapsed.unwrap_or_default();

        let (earlier, worst) = self.members[member].copies.take().map_or((0, None), |it| (it.0, Some(it.1)));
        let attempt = worst.filter(|worst| gravity(worst) >= gravity(&attempt)).unwrap_or(attempt);
        if earlier + 1 < program.case(case).copies && !is_last {
            self.members[member].copies = Some(Box::new((earlier + 1, attempt)));
        } else {
            self.report(member, attempt);
        }
    }

    fn report(&mut self, member: usize, mut attempt: Attempt) {
        attempt.elapsed = attempt.elapsed.max(Duration::from_micros(1));
        if attempt.verdict().is_failure() {
            self.has_failed_member = true;
            self.add_stacks(&mut attempt);
            (attempt.extra_mut().seed, attempt.extra_mut().was_complete) = (self.seed, !self.is_cutting_off);
        }
        self.members[member].is_reported = true;
        self.observer.ended(member, attempt);
    }

    fn outside_attempt(&mut self, verdict: Verdict, output: &[u8], remark: &str) -> Attempt {
        let mut attempt = Attempt::new(verdict, [&log_of(&self.command.line(), output), remark.as_bytes()].concat());
        attempt.extra_mut().seed = self.seed;
        self.add_stacks(&mut attempt);
        attempt
    }

    fn report_outside(&mut self, verdict: Verdict, output: &[u8], remark: &str) {
        let attempt = self.outside_attempt(verdict, output, remark);
        self.observer.failed_outside(self.batch.outside_path, attempt);
    }

    /// After Ctrl-C, the user should see the output of the case that was running.
    fn report_interrupted(&mut self, watch: &Watch, events: Vec<Event>, ending: Ending) {
        for event in events {
            if let Event::Ended(run) = event
                && run.state == State::Unfinished
                && let Some((member, _)) = watch.running
                && self.members[member].unclear.is_none()
            {
                self.is_cutting_off = true;
                self.report_run(member, run, Some(ending));
                self.is_cutting_off = false;
            }
        }
    }
}

/// Whether a `first` run failed, or may have, in a way that the `second` does not show. A second run only explains
/// the first, so it clears only a run that may have been a skip, by giving the same message.
fn is_unexplained_by(first: &CaseRun, second: &CaseRun) -> bool {
    match (&first.state, &second.state) {
        (State::FailedOrSkipped, State::Skipped(message)) => {
            message != SILENT_SKIP && memchr::memmem::find(&first.output, message.as_bytes()).is_none()
        }
        _ => first.state.fails_program() && !second.state.fails_program(),
    }
}

/// Of several cases with one name, the gravest speaks for all. A failure that may be excused is not the gravest.
fn gravity(attempt: &Attempt) -> u8 {
    let lacked_device = attempt.extra.as_ref().is_some_and(|extra| extra.lacked_device.is_some());
    match attempt.verdict().is_failure() {
        true if lacked_device || attempt.symptoms().any() => 2,
        true => 3,
        false => u8::from(*attempt.verdict() != Verdict::Pass || attempt.symptoms().any()),
    }
}
