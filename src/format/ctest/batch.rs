//! `--by-case`: runs cases of one entry, or entries of one case each, in a shared process.

use super::by_case::Listed;
use super::entry;
use super::execute::{self, Process};
use crate::device::Device;
use crate::executable::Framework;
use crate::format::cases::{Batch, CaseId, Command, Wanted};
use crate::format::{Batching, CacheSettings, Context, Execution, Member, Observer, Work, in_one_stage};
use crate::os::{Env, Stop};
use crate::outcome::{Attempt, Verdict};
use std::any::Any;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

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
            Some(entry_path) => {
                self.run_batch(&context, &Vec::from_iter(0..context.members.len()), devices, entry_path, observer)
            }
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
    }

    /// Runs entries of one case each. Any that does not plainly pass is then run as CTest would, and that verdict counts.
    fn run_entries(&self, context: &Context<'_>, devices: &[Arc<Device>], observer: &mut dyn Observer) {
        let work = |member: usize| work_of(&context.members[member]);
        let mut cases = HashSet::new();
        let can_share =
            |&member: &usize| work(member).process.entry.argv().is_ok() && cases.insert(work(member).case.id);
        let shared: Vec<_> = (0..context.members.len()).filter(can_share).collect();
        let mut held =
            HeldBack { observer, shared: &shared, attempts: vec![None; context.members.len()], failed_outside: false };
        if shared.len() > 1 {
            self.run_batch(context, &shared, devices, "", &mut held);
        }

        let HeldBack { attempts, failed_outside, .. } = held;
        let mut alone = Vec::new();
        for (member, attempt) in attempts.into_iter().enumerate() {
            match attempt {
                Some(attempt) if !failed_outside && work(member).stands(&attempt) => observer.ended(member, attempt),
                attempt => alone.push((member, attempt)),
            }
        }
        for (member, in_batch) in alone {
            if context.tree.stopped() == Some(Stop::Cancelled) {
                in_batch.into_iter().for_each(|attempt| observer.ended(member, attempt));
                continue;
            }
            context.tree.end();
            observer.began(member);
            let mut attempt = work(member).process.run(context, context.members[member], devices);
            if let Some(first) = in_batch.filter(|first| first.verdict.is_failure() && !attempt.verdict.is_failure()) {
                execute::add_earlier_failure(&mut attempt, &first);
            }
            observer.ended(member, attempt);
        }
    }

    /// Whether CTest would give the entry the verdict that its case had in a batch.
    fn stands(&self, attempt: &Attempt) -> bool {
        // The only skip expression that an entry in a batch can have is GoogleTest's own word for a skip.
        let sees_skips = !self.process.entry.properties.skip_expressions.is_empty();
        match attempt.verdict {
            Verdict::Pass => true,
            Verdict::Skipped(_) => sees_skips && self.case.listed.framework == Framework::GoogleTest,
            _ => false,
        }
    }
}

/// Keeps a batch's attempts until its process has ended well. A leak that is reported at exit may be any member's.
struct HeldBack<'a> {
    observer: &'a mut dyn Observer,
    /// The member at each position of the batch.
    shared: &'a [usize],
    /// By member.
    attempts: Vec<Option<Attempt>>,
    failed_outside: bool,
}

impl Observer for HeldBack<'_> {
    fn began(&mut self, position: usize) {
        self.observer.began(self.shared[position]);
    }

    fn ended(&mut self, position: usize, attempt: Attempt) {
        self.attempts[self.shared[position]] = Some(attempt);
    }

    fn failed_outside(&mut self, _: &str, _: Attempt) {
        self.failed_outside = true;
    }
}
