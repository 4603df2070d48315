//! Runs some cases of one program to the end, starting a new process whenever a case ends or spoils the last.

use super::adapter::{CaseRun, Conclusion, Event, Mishap, Request, State};
use super::attempt::{Ending, Judge, Wanted, log_of, says_no_device};
use super::listing::{CaseId, Command};
use super::process;
use super::program::Program;
use crate::format::{Context, Observer};
use crate::os::{self, BoundedOutput, Stop};
use crate::outcome::{Attempt, Verdict};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;
use std::time::{Duration, Instant};

/// Outside its cases, a process has a case's time limit plus this many times its measured start cost.
const START_COSTS_ALLOWED: u32 = 5;

/// Every case that never began gets a copy of the program's output, so the copy is cut to this size.
const SHARED_OUTPUT_LIMIT: usize = 4 << 10;

pub struct Batch<'a> {
    pub program: &'a Program,
    pub command: &'a Command,
    /// The observer's members, in order. No case may appear twice.
    pub wanted: &'a [Wanted],
    pub context: &'a Context<'a>,
    /// The path under which a failure that is no case's is reported.
    pub outside_path: &'a str,
}

impl Batch<'_> {
    /// Gives the observer an attempt for every wanted case, unless the run is stopped.
    pub fn run(&self, observer: &mut dyn Observer) {
        let mut runner = Runner {
            batch: self,
            judge: Judge(self.context.first().instance.test.config()),
            observer,
            members: self.wanted.iter().map(|_| MemberState::default()).collect(),
            groups: (!self.wanted.is_empty()).then(|| Vec::from_iter(0..self.wanted.len())).into_iter().collect(),
        };
        while let Some(group) = runner.groups.pop_front() {
            if self.context.tree.stopped() == Some(Stop::Cancelled) {
                return;
            }
            if let Err(error) = runner.run_process(&group) {
                runner.give_up(&group, &error);
            }
            if !runner.groups.is_empty() {
                self.context.tree.end();
            }
        }
    }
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

struct Runner<'a> {
    batch: &'a Batch<'a>,
    judge: Judge<'a>,
    observer: &'a mut dyn Observer,
    members: Vec<MemberState>,
    /// The members that are still to run. Each group is offered to one process.
    groups: VecDeque<Vec<usize>>,
}

/// What is known of the current process.
struct Watch {
    /// The members that it was started for.
    members: HashMap<CaseId, usize>,
    if_others_run: Option<Mishap>,
    /// The member that is running, and since when.
    running: Option<(usize, Instant)>,
    began: usize,
    /// How many members it has brought to an end.
    ended: usize,
    /// The time limit that was set last, and the one for the time outside cases.
    limit: Option<Duration>,
    outside_limit: Option<Duration>,
    /// rlit has ended the process, and ignores whatever else it did.
    is_abandoned: bool,
    /// Some case has given the framework a reason for a failing status.
    has_failure: bool,
    died_in_case: bool,
    /// Members that must run again, each in a process of its own.
    unclear: BTreeSet<usize>,
}

impl Runner<'_> {
    fn run_process(&mut self, group: &[usize]) -> io::Result<()> {
        let Batch { program, wanted, context, .. } = self.batch;
        let cases: Vec<CaseId> = group.iter().map(|&member| wanted[member].case).collect();
        let scratch = tempfile::Builder::new().prefix("rlit-cases-").tempdir()?;
        let start = program.adapter.prepare(Request {
            listing: &program.listing,
            command: self.batch.command.clone(),
            cases: &cases,
            scratch: scratch.path(),
            start_cost: program.start_cost,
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
            ended: 0,
            limit: longest,
            outside_limit: longest.map(|limit| limit + program.start_cost * START_COSTS_ALLOWED),
            is_abandoned: false,
            has_failure: false,
            died_in_case: false,
            unclear: BTreeSet::new(),
        };
        // Only a new deadline clears the timeout of an earlier process.
        context.tree.set_time_limit(Some(Duration::from_secs(3600)));
        context.tree.set_time_limit(watch.outside_limit);

        let on_event = &mut |event| self.on_event(&mut watch, event, None);
        let exit = process::run(&start.command, start.socket, start.reader, &context.tree, on_event)?;
        let was_killed = exit.status == os::KILLED && context.tree.stopped() == Some(Stop::TimedOut);
        let ending = Ending { status: exit.status, exceeded: watch.limit.filter(|_| was_killed) };
        if context.tree.stopped() == Some(Stop::Cancelled) {
            self.report_interrupted(&watch, exit.last_events, ending);
            return Ok(());
        }
        for event in exit.last_events {
            self.on_event(&mut watch, event, Some(ending));
        }
        if !watch.is_abandoned {
            self.conclude(&watch, exit.conclusion, ending);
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
            _ if watch.is_abandoned => {}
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
        let is_spoiled = has_device
            && run.state == State::Failed
            && [&run.output, &run.nearby].iter().any(|output| self.judge.may_spoil_context(output));
        let measured = since.map(os::since).unwrap_or_default();
        run.elapsed = Some(match run.elapsed {
            // GoogleTest counts whole milliseconds.
            Some(Duration::ZERO) => measured.min(Duration::from_millis(1)),
            elapsed => elapsed.unwrap_or(measured),
        });
        let is_unclear = run.state == State::FailedOrSkipped || self.judge.depends_on_nearby(&run);
        let timed_out = run.state == State::Unfinished && ending.is_some_and(|ending| ending.exceeded.is_some());
        if is_unclear && !timed_out && self.members[member].unclear.is_none() && watch.members.len() > 1 {
            self.members[member].unclear = Some(Box::new(run));
            watch.unclear.insert(member);
        } else {
            self.report_run(member, run, ending);
        }
        if is_spoiled && watch.ended < watch.members.len() {
            self.abandon(watch);
        }
    }

    fn abandon(&mut self, watch: &mut Watch) {
        watch.is_abandoned = true;
        self.batch.context.tree.end();
    }

    fn report_run(&mut self, member: usize, mut run: CaseRun, ending: Option<Ending>) {
        let Batch { program, command, wanted, .. } = self.batch;
        // A second run only explains the first. It cannot turn a failure into a pass.
        if let Some(first) = self.members[member].unclear.take()
            && first.state.fails_program()
            && (run.state == State::Passed || (first.state != State::FailedOrSkipped && !run.state.fails_program()))
        {
            run = CaseRun { state: State::Failed, ..*first };
            run.output.extend_from_slice(b"\nThe case did not fail when it was run again in a process of its own.\n");
        }
        let (case, elapsed, is_last) = (wanted[member].case, run.elapsed, run.state == State::Unfinished);
        let mut attempt =
            self.judge.of_run(run, wanted[member].no_device.as_ref(), ending, || program.command_for(command, case));
        attempt.elapsed = elapsed.unwrap_or_default();

        let (earlier, worst) = self.members[member].copies.take().map_or((0, None), |it| (it.0, Some(it.1)));
        let attempt =
            worst.filter(|worst| worst.verdict.is_failure() || attempt.verdict == Verdict::Pass).unwrap_or(attempt);
        if earlier + 1 < program.case(case).copies && !is_last {
            self.members[member].copies = Some(Box::new((earlier + 1, attempt)));
        } else {
            self.report(member, attempt);
        }
    }

    fn report(&mut self, member: usize, mut attempt: Attempt) {
        attempt.elapsed = attempt.elapsed.max(Duration::from_micros(1));
        self.members[member].is_reported = true;
        self.observer.ended(member, attempt);
    }

    /// Deals with what happened outside the cases, and with the members that it kept from running.
    fn conclude(&mut self, watch: &Watch, mut conclusion: Conclusion, ending: Ending) {
        let Batch { program, command, wanted, .. } = self.batch;
        let mut members: Vec<usize> = watch.members.values().copied().collect();
        members.sort_unstable();
        for &member in &members {
            // Not all the cases of its name got to run. Those that did cannot vouch for the others.
            match self.members[member].copies.take().map(|copies| copies.1) {
                Some(worst) if worst.verdict.is_failure() => self.report(member, worst),
                Some(_) if !watch.died_in_case => {
                    let log = "Several cases have this name, and not all of them ran.\n";
                    self.report(member, Attempt::new(Verdict::Unresolved, log));
                }
                _ => {}
            }
        }
        members.retain(|member| !self.members[*member].is_reported && !watch.unclear.contains(member));
        if let Some(mishap) = conclusion.mishap {
            program.adapter.avoid(mishap);
            if !members.is_empty() && (mishap != Mishap::NoProgressShown || watch.members.len() > 1) {
                return;
            }
        }

        // With no device, a tear-down that fails for want of one is excused as the cases are.
        let lacks_device = wanted.iter().any(|it| it.no_device.is_some())
            && conclusion.failures.as_ref().is_some_and(|it| says_no_device(it));
        let has_failure = watch.has_failure || lacks_device;
        let is_explained = watch.died_in_case
            || (has_failure && conclusion.failure_statuses.map_or(ending.status > 0, |it| it.contains(&ending.status)))
            || conclusion.harmless_status == Some(ending.status)
            || (ending.status == 0 && conclusion.completed);
        let is_doomed = |member: &usize| {
            let name = &program.case(wanted[*member].case).name;
            conclusion.died_in_suite.as_ref().is_some_and(|prefix| name.starts_with(prefix))
        };
        let has_doomed = members.iter().any(is_doomed);
        members.retain(|member| !has_doomed || is_doomed(member));
        // A new process is worth starting only if this one got somewhere and was cut short.
        let is_dead_end = watch.ended == 0 || (conclusion.completed && !watch.died_in_case) || has_doomed;
        // The cases that never began show the failure, unless they are skipped.
        let is_shown_by_cases = is_dead_end && !members.is_empty() && conclusion.skipped_all.is_none();
        if ((conclusion.failures.is_some() && !lacks_device) || !is_explained) && !is_shown_by_cases {
            let remark = format!("The program failed outside its cases.\n{}", ending.describe());
            self.report_outside(ending.verdict(), &conclusion.output, &remark);
        }
        if !is_dead_end {
            return;
        }
        let mut excerpt = BoundedOutput::new(if members.len() > 1 { SHARED_OUTPUT_LIMIT } else { usize::MAX }, None);
        excerpt.push(&conclusion.output);
        conclusion.output = excerpt.finish().text;
        for member in members {
            match self.members[member].unclear.take() {
                Some(first) => self.report_run(member, *first, None),
                None => {
                    let line = program.command_for(command, wanted[member].case);
                    self.report(member, self.judge.never_began(&conclusion, ending, &wanted[member], &line));
                }
            }
        }
    }

    fn report_outside(&mut self, verdict: Verdict, output: &[u8], remark: &str) {
        let mut log = log_of(&self.batch.command.line(), output);
        log.extend_from_slice(remark.as_bytes());
        self.observer.failed_outside(self.batch.outside_path, Attempt::new(verdict, log));
    }

    /// After Ctrl-C, the user should see the output of the case that was running.
    fn report_interrupted(&mut self, watch: &Watch, events: Vec<Event>, ending: Ending) {
        for event in events {
            if let Event::Ended(run) = event
                && run.state == State::Unfinished
                && let Some((member, _)) = watch.running
            {
                self.report_run(member, run, Some(ending));
            }
        }
    }

    /// The process could not be started.
    fn give_up(&mut self, group: &[usize], error: &io::Error) {
        if self.batch.context.tree.stopped() == Some(Stop::Cancelled) {
            return;
        }
        let log = format!("cannot run {}: {error}\n", self.batch.command.line());
        for &member in group {
            if !self.members[member].is_reported {
                self.report(member, Attempt::new(Verdict::Unresolved, log.clone()));
            }
        }
    }
}
