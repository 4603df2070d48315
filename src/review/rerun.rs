//! Runs tests again in given processes, and gathers their attempts without reporting them.

use crate::format::{Context, Instance, Member, Observer, Progress, wrapper};
use parking_lot::Mutex;
use rlit_device::Device;
use rlit_os::{self as os, Stop, Tree};
use rlit_verdict::Attempt;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// A test that has already waited out its time limit gets one part in this many of it.
const BRIEF: u32 = 5;
/// How often the deadline of such a test, and the end of the run, are looked for.
const TICK: Duration = Duration::from_millis(20);

/// Tells instances apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(usize);

impl Key {
    pub fn of(instance: &Instance) -> Key {
        Key(std::ptr::from_ref(instance).addr())
    }
}

#[derive(Default)]
pub struct Gathered {
    pub attempts: HashMap<Key, Attempt>,
    /// The failures that were no test's, with their paths.
    pub outside: Vec<(String, Attempt)>,
}

/// The place and the lease in which tests run again.
pub struct Rerunner<'r, 'a> {
    pub context: &'r Context<'a>,
    pub devices: &'r [Arc<Device>],
    /// The tests that get only a part of their time limit.
    pub brief: HashSet<Key>,
}

impl<'a> Rerunner<'_, 'a> {
    /// Gives each batch a process, one after another.
    pub fn in_turn(&self, batches: Vec<Vec<Member<'a>>>) -> Gathered {
        self.run(batches, std::slice::from_ref(&self.context.tree))
    }

    /// Gives each batch a process, `most` of them at once.
    pub fn side_by_side(&self, batches: Vec<Vec<Member<'a>>>, most: usize) -> Gathered {
        let trees = Vec::from_iter(std::iter::repeat_with(Tree::default).take(most.min(batches.len())));
        self.run(batches, &trees)
    }

    fn run(&self, batches: Vec<Vec<Member<'a>>>, trees: &[Tree]) -> Gathered {
        let (batches, gathered, deadline) = (Mutex::new(batches.into_iter()), Mutex::default(), Mutex::new(None));
        let work = |tree: &Tree| {
            while let Some(members) = { batches.lock().next() }.filter(|_| tree.stopped() != Some(Stop::Cancelled)) {
                let gatherer =
                    Gatherer { members: &members, brief: &self.brief, gathered: &gathered, deadline: &deadline };
                self.run_batch(tree, gatherer);
            }
        };
        self.context.tree.set_time_limit(None);
        std::thread::scope(|scope| {
            let (working, all_ended) = channel::<()>();
            for tree in trees {
                let working = working.clone();
                scope.spawn(move || (work(tree), drop(working)));
            }
            drop(working);
            while all_ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if self.context.tree.stopped() == Some(Stop::Cancelled) {
                    trees.iter().for_each(Tree::cancel);
                } else if deadline.lock().take_if(|at| *at <= os::now()).is_some() {
                    self.context.tree.set_time_limit(Some(Duration::ZERO));
                }
            }
        });
        gathered.into_inner()
    }

    fn run_batch(&self, tree: &Tree, mut gatherer: Gatherer<'_, 'a>) {
        let (options, recorder) = (self.context.options, self.context.recorder.clone());
        let members = gatherer.members.to_vec();
        if members.len() == 1 {
            gatherer.began(0);
        }
        let mut execution =
            wrapper::start(Context { members, options, tree: tree.clone(), recorder, wrapper: Vec::new() });
        while execution.advance(self.devices, &mut gatherer) != Progress::Finished {}
        tree.end();
    }
}

struct Gatherer<'g, 'a> {
    members: &'g [Member<'a>],
    brief: &'g HashSet<Key>,
    gathered: &'g Mutex<Gathered>,
    /// When the test that is running must end, if it is one of `brief`.
    deadline: &'g Mutex<Option<Instant>>,
}

impl Observer for Gatherer<'_, '_> {
    fn began(&mut self, member: usize) {
        let Member { instance, job } = self.members[member];
        let limit = job.time_limit().filter(|_| self.brief.contains(&Key::of(instance)));
        *self.deadline.lock() = limit.map(|limit| os::now() + limit / BRIEF);
    }

    fn ended(&mut self, member: usize, attempt: Attempt) {
        let key = Key::of(self.members[member].instance);
        self.deadline.lock().take_if(|_| self.brief.contains(&key));
        self.gathered.lock().attempts.insert(key, attempt);
    }

    fn failed_outside(&mut self, path: &str, attempt: Attempt) {
        self.gathered.lock().outside.push((path.to_owned(), attempt));
    }
}
