//! Runs a batch: in one worker, and in another whenever a case ends or spoils the last.

use super::attempt::{Examined, not_run};
use super::crew::{OUTSIDE, Turn, Workers};
use super::launch::Surroundings;
use super::protocol::{Ended, Entry, Message, Order};
use super::worker::Worker;
use crate::format::cases::attempt::{Ending, Judge};
use crate::format::cases::plan::{launcher_words, target_variables};
use crate::format::{
    Batching, CacheSettings, Context, Execution, LEASE_VARIABLE, Member, Observer, Test, Work, in_one_stage,
};
use rlit_device::Device;
use rlit_os::{self as os, Env, Stop};
use rlit_shell as shell;
use rlit_verdict::{Attempt, Verdict};
use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How long after pytest-timeout's limit rlit ends a case that the plugin could not.
const AFTER_TIMER: Duration = Duration::from_secs(2);
/// How long a worker with a spoiled device context has to tear down its fixtures and save its coverage.
const TIME_TO_LEAVE: Duration = Duration::from_secs(20);

pub struct CaseWork {
    pub workers: Arc<Workers>,
    pub position: u32,
    pub no_device: Option<Arc<str>>,
}

impl CaseWork {
    fn of(member: Member<'_>) -> &CaseWork {
        let work: &dyn Any = &*member.job.work;
        work.downcast_ref().expect("the members of a batch are cases of one suite")
    }

    fn id(&self) -> &Arc<str> {
        &self.workers.roster.ids[self.position as usize]
    }

    /// The command that runs this case alone, from the folder that pytest starts in.
    fn command(&self, member: Member<'_>) -> String {
        let (launcher, test) = (&self.workers.roster.launcher, &member.instance.test);
        let path = test.source_path();
        launcher.line([&*path.strip_prefix(&launcher.folder).unwrap_or(&path).to_string_lossy()])
    }
}

impl Work for CaseWork {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| {
            let cases = Vec::from_iter(context.members.iter().map(|&member| CaseWork::of(member).position));
            let is_isolated = context.first().instance.rules.last(|rule| rule.isolate) == Some(true);
            let (workers, surroundings) = (&*self.workers, surroundings(&context, devices));
            let is_private = is_isolated || !workers.reuses_workers();
            let next = workers.deal(&cases).filter(|_| !is_private);
            let is_leased = !devices.is_empty();
            Batch { workers, context: &context, observer, cases, next, surroundings, is_private, is_leased, done: 0 }
                .run();
        })
    }

    fn batching(&self) -> Option<Batching> {
        let roster = &self.workers.roster;
        Some(Batching { program: roster.launcher.run.clone(), start_cost: roster.start_cost, one_process: false })
    }

    fn commands(&self, member: Member<'_>, devices: &[Arc<Device>]) -> String {
        let folder = self.workers.roster.launcher.folder.to_string_lossy();
        let setting = |(name, value): (String, String)| format!("{name}={} ", shell::quote(&value));
        let settings = String::from_iter(target_variables(member, devices).into_iter().map(setting));
        format!("cd {}\n{settings}{}\n", shell::quote(&folder), self.command(member))
    }

    fn folder(&self, _: &Test) -> PathBuf {
        self.workers.roster.launcher.folder.clone()
    }

    fn surroundings(&self, context: &Context<'_>, devices: &[Arc<Device>]) -> (PathBuf, Env) {
        (self.workers.roster.launcher.folder.clone(), surroundings(context, devices).env)
    }

    fn cache_settings(&self) -> Result<CacheSettings, &'static str> {
        Err("--cache does not cover pytest's cases")
    }
}

fn surroundings(context: &Context<'_>, devices: &[Arc<Device>]) -> Surroundings {
    let member = context.first();
    // pytest has temporary folders of its own, and what differs from batch to batch is sent with the batch.
    let temporary = Vec::from_iter(context.options.temporary.variables());
    let lasts =
        |it: &(String, String)| !temporary.contains(it) && ![LEASE_VARIABLE, "LIT_CURRENT_TESTCASE"].contains(&&*it.0);
    let variables = context.variables(devices).into_iter().filter(lasts).chain(target_variables(member, devices));
    let mut env = Env::clone(&member.instance.test.config().env);
    env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    let wrapper = launcher_words(member.instance).chain(context.before_program()).collect();
    Surroundings { wrapper, env }
}

/// What is to become of a worker after a case.
#[derive(PartialEq)]
enum Next {
    GoOn,
    /// It is sound and in no tree, and runs no more of this batch.
    Pause,
    /// Its device context is spoiled.
    Replace,
    /// It has ended, or is being killed.
    Discard,
}

struct Batch<'b, 'a> {
    workers: &'b Workers,
    context: &'b Context<'a>,
    observer: &'b mut dyn Observer,
    /// The position of each member in pytest's order.
    cases: Vec<u32>,
    /// See [`Order::Run`].
    next: Option<u32>,
    surroundings: Surroundings,
    /// Its workers end with it.
    is_private: bool,
    is_leased: bool,
    /// How many members have their attempt.
    done: usize,
}

impl Batch<'_, '_> {
    fn is_cancelled(&self) -> bool {
        self.context.tree.stopped() == Some(Stop::Cancelled)
    }

    fn run(&mut self) {
        while self.done < self.cases.len() && !self.is_cancelled() {
            if let Some(why) = self.workers.halted() {
                return (self.done..self.cases.len()).for_each(|member| self.observer.ended(member, not_run(&why)));
            }
            match self.workers.take(&self.surroundings, &self.cases[self.done..], self.is_private) {
                Ok(worker) => self.run_in(worker),
                Err(error) => self.give_up(&[], &format!("cannot start pytest: {error}\n")),
            }
        }
    }

    /// Calls `judge` with what it takes to judge the member that is next.
    fn examine<T>(&self, judge: impl FnOnce(Examined<'_>) -> T) -> T {
        let member = self.context.members[self.done];
        let (work, output_limit) = (CaseWork::of(member), self.context.options.output_limit);
        let (config, no_device) = (member.instance.test.config(), work.no_device.as_ref());
        judge(Examined { judge: Judge(config), no_device, command: &|| work.command(member), output_limit })
    }

    /// Reports the next member. `reports` are pytest's own, from the session of the worker `serial`.
    fn report(&mut self, attempt: Attempt, serial: Option<u32>, reports: Option<String>) {
        let made_up = || {
            let name = CaseWork::of(self.context.members[self.done]).id().clone();
            Entry::MadeUp { name, outcome: "failed", text: String::from_utf8_lossy(&attempt.output).into_owned() }
        };
        let entry = reports.map(Entry::Reports).or_else(|| attempt.verdict().is_failure().then(made_up));
        if attempt.symptoms().out_of_memory {
            self.workers.note_shortage(self.cases[self.done]);
        }
        self.workers.record(self.cases[self.done], serial, entry);
        self.observer.ended(self.done, attempt);
        self.done += 1;
    }

    fn give_up(&mut self, output: &[u8], why: &str) {
        while self.done < self.cases.len() && !self.is_cancelled() {
            self.report(self.examine(|case| case.unserved(output, why)), None, None);
        }
    }

    fn ending(&self, status: i32, limit: Option<Duration>) -> Ending {
        let exceeded = limit.filter(|_| self.context.tree.stopped() == Some(Stop::TimedOut));
        // The signal that asks for the stacks is how rlit kills it then.
        Ending { status: if exceeded.is_some() { os::KILLED } else { status }, exceeded }
    }

    fn run_in(&mut self, mut worker: Worker) {
        let (workers, Context { tree, options, .. }) = (self.workers, self.context);
        let to_start = workers.roster.time_to_start.map(|limit| options.lengthened(limit));
        if worker.places.is_some() && worker.resident.has_ended() {
            worker.enter(tree, None);
            let failures = workers.finish(worker, tree, to_start, Turn::Any);
            return failures.into_iter().for_each(|attempt| self.observer.failed_outside(OUTSIDE, attempt));
        }
        worker.enter(tree, to_start);
        if let Err(status) = workers.await_collection(&mut worker, tree) {
            let (ending, output) = (self.ending(status, to_start), worker.take_console());
            workers.discard(worker, tree);
            return self.give_up(&output, &format!("pytest ended before it had collected.\n{}", ending.describe()));
        }
        let mut is_spent = self.is_private;
        let next = match &worker.places {
            Some(Ok(places)) => {
                let place = |case: &u32| places[*case as usize];
                let (cases, next) =
                    (self.cases[self.done..].iter().map(place).collect(), self.next.as_ref().map(place));
                self.run_cases(&mut worker, cases, next, &mut is_spent)
            }
            differing => {
                let why = differing.clone().and_then(Result::err).unwrap_or_default();
                worker.resident.leave(tree);
                self.give_up(&[], &why);
                Next::Pause
            }
        };
        match next {
            Next::Discard => workers.discard(worker, tree),
            Next::Replace => {
                worker.enter(tree, None);
                // Whatever fails from here on does so because of the case that has been blamed.
                workers.finish(worker, tree, Some(options.lengthened(TIME_TO_LEAVE)), Turn::Any);
            }
            _ if is_spent && !self.is_cancelled() => {
                worker.enter(tree, None);
                let failures = workers.finish(worker, tree, to_start, Turn::Any);
                failures.into_iter().for_each(|attempt| self.observer.failed_outside(OUTSIDE, attempt));
            }
            _ => workers.keep(worker),
        }
    }

    /// Has the worker run the members that are left, which it knows as `cases`. Sets `is_spent` if it must run no others.
    fn run_cases(&mut self, worker: &mut Worker, cases: Vec<u32>, next: Option<u32>, is_spent: &mut bool) -> Next {
        let (is_leased, tree) = (self.is_leased, &self.context.tree);
        // Memory and output are charged to the case that rlit takes to be running, so the worker must not get ahead.
        let in_step = is_leased || !worker.captures;
        let variables = is_leased.then(|| self.context.lease_variable()).map(|(name, value)| (name, Some(value)));
        let mut order =
            Some(Order::Run { cases, next, variables: variables.into_iter().collect(), is_leased, in_step });
        worker.echo = tree.echo().map(|echo| Box::new(echo) as _);
        loop {
            self.observer.began(self.done);
            order.take().inspect(|order| worker.send(order));
            worker.ran.insert(self.cases[self.done]);
            let Some(ended) = self.follow_case(worker) else { return Next::Discard };
            let waits = ended.waits;
            let next = self.conclude_case(worker, ended, is_spent);
            if next != Next::GoOn {
                waits.then(|| worker.send(&Order::GoOn(false)));
                return next;
            }
            order = waits.then_some(Order::GoOn(true));
        }
    }

    /// Waits for the result of the running case. If the process ends instead, reports the case and gives `None`.
    fn follow_case(&mut self, worker: &mut Worker) -> Option<Box<Ended>> {
        let (Context { tree, options, .. }, began) = (self.context, os::now());
        let own_limit = self.context.members[self.done].job.time_limit();
        let (mut limit, mut halted) = (own_limit, None);
        tree.set_time_limit(limit);
        let status = loop {
            match worker.hear(tree) {
                Ok(Message::Ended(ended)) => return Some(ended),
                Ok(Message::Timer(seconds)) => {
                    let timer = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                    let timer =
                        timer.map(|timer| os::since(began).saturating_add(options.lengthened(timer) + AFTER_TIMER));
                    limit = own_limit.into_iter().chain(timer).min();
                    tree.set_deadline(limit.and_then(|limit| began.checked_add(limit)));
                }
                Ok(Message::Outside(log)) => {
                    self.observer.failed_outside(OUTSIDE, Attempt::new(Verdict::Fail, log + "\n"))
                }
                Ok(Message::Halted(why)) => halted = Some(why),
                Ok(_) => {}
                Err(status) => break status,
            }
        };
        let (ending, output) = (self.ending(status, limit), worker.take_last_words());
        tree.set_time_limit(None);
        halted.iter().filter(|_| ending.exceeded.is_none()).for_each(|why| self.workers.halt(why));
        // `pytest.exit` with a status of 0 ends a run that is green.
        if halted.is_none() || status != 0 {
            let mut attempt = self.examine(|case| case.unfinished(output, ending));
            halted.inspect(|why| attempt.append(&format!("It stopped the run: {why}")));
            if self.is_cancelled() {
                self.observer.ended(self.done, attempt);
            } else {
                self.report(attempt, None, None);
            }
        }
        None
    }

    fn conclude_case(&mut self, worker: &mut Worker, mut ended: Box<Ended>, is_spent: &mut bool) -> Next {
        let (tree, console) = (&self.context.tree, worker.take_console());
        let (mut attempt, is_spoiled) = self.examine(|case| case.ended(&ended, &console));
        let before = worker.last_ran.replace(self.cases[self.done]).filter(|_| is_spoiled && ended.fault.is_none());
        if let Some(before) = before.map(|case| &self.workers.roster.ids[case as usize]) {
            attempt.append(&format!("note: the case before it in its process was {before}"));
        }
        // pytest keeps the error of a wider fixture, and would give it to a case that is tried again here.
        *is_spent |= ended.in_setup && attempt.symptoms().out_of_memory;
        if let Some(why) = &ended.stop {
            self.workers.halt(why);
            if !attempt.verdict().is_failure() {
                self.observer.failed_outside(OUTSIDE, Attempt::new(Verdict::Fail, format!("pytest stopped: {why}\n")));
            }
        }
        tree.set_time_limit(None);
        // A worker that waits steps out of the tree, so that it can still tear down if this result ends the run.
        let is_last = self.done + 1 == self.cases.len();
        let steps_out =
            is_last || is_spoiled || (ended.waits && *attempt.verdict() != Verdict::Pass) || ended.stop.is_some();
        if steps_out {
            worker.resident.leave(tree);
        }
        // A result that came just as the time ran out stands, but its process is being killed.
        let is_doomed = tree.stopped().is_some();
        let reports = ended.reports.take().filter(|_| ended.fault.is_none() || *attempt.verdict() != Verdict::Fail);
        self.report(attempt, Some(worker.serial), reports);
        if is_doomed {
            return Next::Discard;
        }
        match steps_out {
            true if is_spoiled => Next::Replace,
            true if is_last || self.is_cancelled() || ended.stop.is_some() => Next::Pause,
            true => {
                worker.resident.enter(tree);
                Next::GoOn
            }
            false => Next::GoOn,
        }
    }
}
