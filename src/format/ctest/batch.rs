//! `--by-case`: runs cases of one entry, or entries of one case each, in a shared process.

use super::by_case::Listed;
use super::entry;
use super::execute::Process;
use crate::executable::Framework;
use crate::format::cases::{Batch, CaseId, Command, Wanted};
use crate::format::{Batching, CacheSettings, Context, Execution, Member, Observer, Work, in_one_stage};
use parking_lot::Mutex;
use rlit_device::Device;
use rlit_os::{Env, Stop};
use rlit_verdict::{Attempt, Sharing, Verdict};
use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// By a split entry and its target: how long each of its cases took when it last ran, in whichever batch.
type CaseTimes = HashMap<(PathBuf, Option<Arc<str>>), HashMap<CaseId, Duration>>;
static CASE_TIMES: LazyLock<Mutex<CaseTimes>> = LazyLock::new(Mutex::default);

/// One case that an entry runs.
#[derive(Clone)]
pub struct EntryCase {
    pub listed: Arc<Listed>,
    pub id: CaseId,
    /// The entry's path, if the case is one of several that the entry was split into.
    pub split_from: Option<Arc<str>>,
}

pub struct CaseWork {
    /// How the whole entry would run.
    pub process: Process,
    pub case: EntryCase,
    pub is_isolated: bool,
}

impl Work for CaseWork {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| match &self.case.split_from {
            Some(entry_path) => self.run_cases(&context, devices, entry_path, observer),
            None => self.run_entries(&context, devices, observer),
        })
    }

    fn batching(&self) -> Option<Batching> {
        let EntryCase { listed, split_from, .. } = &self.case;
        let program = split_from.as_ref().map_or(listed.key.clone(), |entry| format!("{} {entry}", listed.key).into());
        (!self.is_isolated).then_some(Batching { program, start_cost: listed.program.start_cost, one_process: false })
    }

    fn splits_a_process(&self) -> bool {
        self.case.split_from.is_some()
    }

    fn folder(&self, test: &crate::format::Test) -> PathBuf {
        self.process.folder(test)
    }

    fn surroundings(&self, context: &Context<'_>, devices: &[Arc<Device>]) -> (PathBuf, Env) {
        self.process.surroundings(context, devices)
    }

    fn cache_settings(&self) -> Result<CacheSettings, &'static str> {
        self.process.cache_settings()
    }

    fn commands(&self, member: Member<'_>, devices: &[Arc<Device>]) -> String {
        let listed = &self.case.listed;
        let command = Command { argv: listed.argv.clone(), env: Default::default(), cwd: None };
        let line = self.process.explain(member, devices, &listed.program.command_for(&command, self.case.id));
        format!("# It shares a process with other cases. This runs it alone:\n{line}")
    }
}

fn work_of<'a>(member: &Member<'a>) -> &'a CaseWork {
    let work: &dyn Any = &*member.job.work;
    work.downcast_ref().expect("the members of a batch have one format")
}

impl CaseWork {
    /// Runs the cases of `members`. The observer is told of each by its position in that list.
    fn run_batch(
        &self,
        context: &Context<'_>,
        members: &[usize],
        devices: &[Arc<Device>],
        outside_path: &str,
        observer: &mut dyn Observer,
    ) {
        let (_grant, changes) = match self.process.prepare(context, context.first(), devices) {
            Ok(prepared) => prepared,
            Err(attempt) => return (0..members.len()).for_each(|position| observer.ended(position, attempt.clone())),
        };
        let (entry, listed) = (&self.process.entry, &self.case.listed);
        let argv = [context.before_program(), listed.argv.clone()].concat();
        let command = Command { argv, env: entry::apply(&changes, &entry.tree.env), cwd: Some(entry.folder()) };
        let wanted = |&member: &usize| {
            let work = work_of(&context.members[member]);
            Wanted { case: work.case.id, time_limit: work.process.time_limit(context), no_device: None }
        };
        let wanted: Vec<_> = members.iter().map(wanted).collect();
        Batch { program: &listed.program, command: &command, wanted: &wanted, context, outside_path }.run(observer);
        if context.tree.stopped().is_none() {
            entry.tree.background.lock().extend(context.tree.hand_over());
        }
    }

    /// Runs cases of an entry that was split. As under CTest, the entry's time limit is for all of them together.
    fn run_cases(&self, context: &Context<'_>, devices: &[Arc<Device>], entry_path: &str, observer: &mut dyn Observer) {
        let mut timed = Timed { observer, members: &context.members, times: Vec::new() };
        self.run_batch(context, &Vec::from_iter(0..context.members.len()), devices, entry_path, &mut timed);
        let instance = context.first().instance;
        let limit = self.process.time_limit(context).filter(|_| instance.rules.last(|rule| rule.timeout).is_none());
        let Some(limit) = limit else { return };
        let mut times = CASE_TIMES.lock();
        let of_entry =
            times.entry((self.process.entry.tree.root.join(entry_path), instance.target_label().cloned())).or_default();
        of_entry.extend(timed.times);
        let total: Duration = of_entry.values().sum();
        if total > limit {
            let (total, limit) = (total.as_secs_f64(), limit.as_secs_f64());
            let log = format!("Its cases took {total:.1} seconds in all, and its timeout is {limit} seconds\n");
            timed.observer.failed_outside(entry_path, Attempt::new(Verdict::Timeout, log));
        }
    }

    /// Runs entries of one case each. A failure in the shared process is marked as such, and the run loop looks into it.
    fn run_entries(&self, context: &Context<'_>, devices: &[Arc<Device>], observer: &mut dyn Observer) {
        let work = |member: usize| work_of(&context.members[member]);
        let mut cases = HashSet::new();
        let can_share =
            |&member: &usize| work(member).process.entry.argv().is_ok() && cases.insert(work(member).case.id);
        let shared: Vec<_> = (0..context.members.len()).filter(can_share).collect();
        let share = |observer: &mut dyn Observer| {
            let mut held =
                HeldBack { observer, shared: &shared, attempts: vec![None; context.members.len()], outside: None };
            if shared.len() > 1 {
                self.run_batch(context, &shared, devices, "", &mut held);
            }
            (held.attempts, held.outside)
        };

        let (attempts, outside) = share(observer);
        let (mut alone, mut failed_alone) = (Vec::new(), false);
        for (member, in_batch) in attempts.into_iter().enumerate() {
            match in_batch {
                Some(mut attempt) if attempt.verdict().is_failure() => {
                    attempt.extra_mut().sharing = Sharing::Shortcut;
                    observer.ended(member, attempt);
                }
                Some(attempt) if outside.is_none() && work(member).stands(&attempt) => observer.ended(member, attempt),
                _ => alone.push(member),
            }
        }
        for member in alone {
            if context.tree.stopped() == Some(Stop::Cancelled) {
                return;
            }
            context.tree.end();
            observer.began(member);
            let attempt = work(member).process.run(context, context.members[member], devices);
            failed_alone |= attempt.verdict().is_failure();
            observer.ended(member, attempt);
        }
        // A failure at exit that no entry has alone is the batch's doing only if the batch has it again.
        if let Some(mut first) = outside.filter(|_| !failed_alone && share(observer).1.is_none()) {
            first.append("note: it is flaky: it came back neither with a process for each entry, nor in the batch");
            let path = format!("{} (and the entries that shared its process)", context.first().instance.test.path);
            observer.failed_outside(&path, first);
        }
    }

    /// Whether CTest would give the entry the verdict that its case had in a batch.
    fn stands(&self, attempt: &Attempt) -> bool {
        // The only skip expression that an entry in a batch can have is GoogleTest's own word for a skip.
        let sees_skips = !self.process.entry.properties.skip_expressions.is_empty();
        match attempt.verdict() {
            Verdict::Pass => true,
            Verdict::Skipped(_) => sees_skips && self.case.listed.framework == Framework::GoogleTest,
            _ => false,
        }
    }
}

/// Notes how long each case took. One that timed out by itself has failed already, and is left out.
struct Timed<'a> {
    observer: &'a mut dyn Observer,
    members: &'a [Member<'a>],
    times: Vec<(CaseId, Duration)>,
}

impl Observer for Timed<'_> {
    fn began(&mut self, member: usize) {
        self.observer.began(member);
    }

    fn ended(&mut self, member: usize, attempt: Attempt) {
        if *attempt.verdict() != Verdict::Timeout {
            self.times.push((work_of(&self.members[member]).case.id, attempt.elapsed));
        }
        self.observer.ended(member, attempt);
    }

    fn failed_outside(&mut self, path: &str, attempt: Attempt) {
        self.observer.failed_outside(path, attempt);
    }
}

/// Keeps a batch's attempts until its process has ended well. A leak that is reported at exit may be any member's.
struct HeldBack<'a> {
    observer: &'a mut dyn Observer,
    /// The member at each position of the batch.
    shared: &'a [usize],
    /// By member.
    attempts: Vec<Option<Attempt>>,
    outside: Option<Attempt>,
}

impl Observer for HeldBack<'_> {
    fn began(&mut self, position: usize) {
        self.observer.began(self.shared[position]);
    }

    fn ended(&mut self, position: usize, attempt: Attempt) {
        self.attempts[self.shared[position]] = Some(attempt);
    }

    fn failed_outside(&mut self, _: &str, attempt: Attempt) {
        self.outside.get_or_insert(attempt);
    }
}
