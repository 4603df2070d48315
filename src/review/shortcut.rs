//! Makes the attempts by which the verdict function finds out whether a batch caused a failure.
//!
//! rlit's batches differ from what a suite's own driver does in two ways. They *join* CTest entries that would each have
//! a process, and they *divide* among several processes the cases that would share one.

use super::rerun::{Gathered, Key, Rerunner};
use super::results::Results;
use crate::format::{Context, Execution, Instance, Member, in_one_stage};
use crate::tasks::Options;
use crate::tasks::batches::Entry;
use crate::tasks::{Tasks, combined};
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rlit_schedule::{Demand, TaskId};
use rlit_verdict::{Attempt, Sharing, Verdict, Way, decide_at_once};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// A race between batches need not hit the same case twice, so they are run again up to this many times.
const MOST_REPEATS: u32 = 3;

pub struct Shortcuts<'a> {
    tasks: &'a Tasks<'a>,
    workers: usize,
    programs: Vec<Divided>,
    /// The place in `programs` of each task that is one of several batches.
    program_of: HashMap<TaskId, usize>,
}

/// A program whose cases are in several batches.
#[derive(Default)]
struct Divided {
    batches: Vec<TaskId>,
    /// Ordinary batches share this. A check has it to itself, since the batches may be what disturbs it.
    turn: RwLock<()>,
    /// The cases that passed in their batch.
    passed: Mutex<HashSet<Key>>,
    checks: Mutex<Checks>,
}

/// A check runs every case of the program, so its results are kept for the other batches.
#[derive(Default)]
struct Checks {
    /// From a run in one process. Each is taken out when its case asks for it.
    whole: HashMap<Key, Attempt>,
    failed_whole: HashMap<Key, Attempt>,
    repeats: u32,
    /// From the repeats: each case's first failure, or else its latest attempt, and how often it failed.
    repeated: HashMap<Key, (Attempt, u32)>,
}

/// Held while a task runs.
pub type Turn<'t> = (Option<RwLockReadGuard<'t, ()>>, Option<RwLockWriteGuard<'t, ()>>);

fn has_failed(attempt: &Attempt) -> bool {
    decide_at_once(attempt.clone(), false).last.verdict().is_failure()
}

impl<'a> Shortcuts<'a> {
    pub fn new(tasks: &'a Tasks<'a>, options: &Options) -> Shortcuts<'a> {
        // Cases that need other cards or other variables could not have shared a process.
        let program = |entry: &'a Entry<'a>| {
            let Member { instance, job } = entry.member();
            let program = job.work.splits_a_process().then(|| job.work.batching())??.program;
            let pool = entry.reservation.as_ref().map(|it| it.demand.pool);
            let is_isolated = instance.rules.last(|rule| rule.isolate) == Some(true);
            // A check runs all these cases in one task, which holds only its own locks.
            let locks = Vec::from_iter(instance.rules.locks().map(|lock| lock.name));
            (!is_isolated)
                .then(|| (program, instance.target.as_ref().map(Arc::as_ptr), instance.rules.env(), pool, locks))
        };
        let mut programs: IndexMap<_, Divided> = IndexMap::new();
        for (task, key) in tasks.ids().filter_map(|task| Some((task, program(tasks.entries(task).first()?)?))) {
            programs.entry(key).or_default().batches.push(task);
        }
        let programs = Vec::from_iter(programs.into_values().filter(|it| it.batches.len() > 1));
        let places =
            programs.iter().enumerate().flat_map(|(place, it)| it.batches.iter().map(move |&task| (task, place)));
        Shortcuts { tasks, workers: options.workers, program_of: places.collect(), programs }
    }

    /// Notes an ordinary attempt, and marks it if the task runs only a part of the cases that would share one process.
    pub fn mark(&self, task: TaskId, instance: &Instance, attempt: &mut Attempt) {
        match self.divided(task) {
            Some(program) if *attempt.verdict() == Verdict::Pass => _ = program.passed.lock().insert(Key::of(instance)),
            Some(_) => attempt.extra_mut().sharing = Sharing::Shortcut,
            None => {}
        }
    }

    fn divided(&self, task: TaskId) -> Option<&Divided> {
        self.program_of.get(&task).map(|&place| &self.programs[place])
    }

    fn members(&self, task: TaskId) -> Vec<Member<'a>> {
        self.tasks.entries(task).iter().map(Entry::member).collect()
    }

    /// A check runs other tests besides those that `own` is for, and must have room for them.
    pub fn demand(&self, task: TaskId, way: Way, own: Demand) -> Demand {
        if way == Way::Usual {
            return own;
        }
        let batches = self.divided(task).map_or(std::slice::from_ref(&task), |program| &program.batches);
        let others = batches.iter().flat_map(|&batch| self.tasks.reservations(batch)).map(|it| it.demand);
        let all = combined([own].into_iter().chain(others)).unwrap_or(own);
        if self.divided(task).is_some() { Demand { limit: 1, ..all } } else { all }
    }

    pub fn wait_for_turn(&self, task: TaskId, way: Way) -> Turn<'_> {
        match self.divided(task) {
            None => (None, None),
            Some(program) if way == Way::Usual => (Some(program.turn.read()), None),
            Some(program) => (None, Some(program.turn.write())),
        }
    }

    /// Prepares a check of the members of `context`.
    pub fn start(&'a self, task: TaskId, way: Way, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| {
            let keys = Vec::from_iter(context.members.iter().map(|member| Key::of(member.instance)));
            let brief = keys.iter().copied().filter(|_| way == Way::NoShortcut { briefly: true }).collect();
            let rerunner = Rerunner { context: &context, devices, brief };
            let (mut gathered, sharing) = match self.divided(task) {
                Some(program) if way == Way::SameShortcut => self.repeat(program, &rerunner, &keys),
                // Where a config declares each case a test, one that fails with no batch beside it needs no whole run.
                Some(_) if way != Way::InOrder && context.first().instance.test.format.links().is_none() => {
                    (rerunner.in_turn(vec![context.members.clone()]), Sharing::OutOfOrder)
                }
                Some(program) => (self.run_whole(program, &rerunner, &keys), Sharing::AsOwnDriver),
                None if context.first().job.work.against_warmth().is_some() => {
                    self.check_joined(task, way, &rerunner, &keys)
                }
                // A test that timed out with warm tools.
                None => (rerunner.in_turn(vec![context.members.clone()]), Sharing::AsOwnDriver),
            };
            for (member, key) in keys.iter().enumerate() {
                if let Some(mut attempt) = gathered.attempts.remove(key) {
                    attempt.extra_mut().sharing = sharing;
                    observer.ended(member, attempt);
                }
            }
            for (path, attempt) in gathered.outside.into_iter().filter(|_| sharing == Sharing::AsOwnDriver) {
                observer.failed_outside(&path, attempt);
            }
        })
    }

    fn check_joined(&self, task: TaskId, way: Way, rerunner: &Rerunner<'_, 'a>, keys: &[Key]) -> (Gathered, Sharing) {
        let singly = |members: &[Member<'a>]| rerunner.in_turn(members.iter().map(|&member| vec![member]).collect());
        let all = self.members(task);
        match way {
            Way::SameShortcut => (rerunner.in_turn(vec![all]), Sharing::Shortcut),
            Way::InOrder => {
                let keys: HashSet<_> = keys.iter().collect();
                let last = all.iter().rposition(|member| keys.contains(&Key::of(member.instance)));
                (singly(&all[..=last.unwrap_or(0)]), Sharing::AsOwnDriver)
            }
            _ => (singly(&rerunner.context.members), Sharing::OutOfOrder),
        }
    }

    /// Runs all the cases in one process, in the program's order, unless another batch's check has just done that.
    fn run_whole(&self, program: &Divided, rerunner: &Rerunner<'_, 'a>, keys: &[Key]) -> Gathered {
        let (checks, mut outside) = (&mut *program.checks.lock(), Vec::new());
        if !keys.iter().all(|key| checks.whole.contains_key(key)) {
            let mut all = Vec::from_iter(program.batches.iter().flat_map(|&batch| self.members(batch)));
            all.sort_by_key(|member| member.instance.test.format.case_id());
            Gathered { attempts: checks.whole, outside } = rerunner.in_turn(vec![all]);
            let failed = checks.whole.iter().filter(|(_, attempt)| has_failed(attempt));
            checks.failed_whole.extend(failed.map(|(key, attempt)| (*key, attempt.clone())));
        }
        Gathered { attempts: keys.iter().filter_map(|key| checks.whole.remove_entry(key)).collect(), outside }
    }

    /// Runs all the batches side by side again, until each of `keys` has failed or that has been tried often enough.
    fn repeat(&self, program: &Divided, rerunner: &Rerunner<'_, 'a>, keys: &[Key]) -> (Gathered, Sharing) {
        let Checks { repeats, repeated, failed_whole, .. } = &mut *program.checks.lock();
        while *repeats < MOST_REPEATS && !keys.iter().all(|key| repeated.get(key).is_some_and(|it| it.1 > 0)) {
            *repeats += 1;
            let batches = program.batches.iter().map(|&batch| self.members(batch)).collect();
            let has_lock = rerunner.context.first().instance.rules.locks().next().is_some();
            for (key, attempt) in rerunner.side_by_side(batches, if has_lock { 1 } else { self.workers }).attempts {
                let before = repeated.remove(&key);
                let failures = before.as_ref().map_or(0, |it| it.1) + u32::from(has_failed(&attempt));
                repeated.insert(key, (before.filter(|it| it.1 > 0).map_or(attempt, |it| it.0), failures));
            }
        }
        // The repeats share one lease, so running out of memory in them shows nothing.
        let has_race = repeated.iter().any(|(key, (attempt, failures))| {
            let also_passed = failures < repeats || program.passed.lock().contains(key);
            *failures > 0 && also_passed && !attempt.symptoms().out_of_memory && !failed_whole.contains_key(key)
        });
        let attempts = keys.iter().filter_map(|key| Some((*key, repeated.get(key)?.0.clone()))).collect();
        (
            Gathered { attempts, outside: Vec::new() },
            if has_race { Sharing::ShortcutWithRace } else { Sharing::Shortcut },
        )
    }

    /// Reports the cases that passed in their batch, and failed when a check ran the program as its own driver does.
    pub fn report_unseen_failures(&self, results: &Results<'_>) {
        for program in &self.programs {
            let mut failed = std::mem::take(&mut program.checks.lock().failed_whole);
            for entry in program.batches.iter().flat_map(|&batch| self.tasks.entries(batch)) {
                let Some(attempt) = failed.remove(&Key::of(entry.instance)) else { continue };
                let job = entry.member().job;
                if !results.has_failed(entry.id) && !job.expect_failure && job.retries == 0 {
                    results.implicate([entry.id].into_iter());
                    let path = format!("{} (after the cases before it)", entry.instance.test.path);
                    results.unplanned_of(entry.instance, &path, attempt, entry.instance.rules.is_quarantined());
                }
            }
        }
    }
}
