//! Sends one event for each instance, and stops the run early.

use super::{Event, lock};
use crate::os::Tree;
use crate::outcome::{Attempt, TestResult, Verdict};
use crate::plan::{Action, Instance};
use std::sync::{Arc, Mutex, OnceLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    Interrupt,
    MaxFailures,
    MaxTime,
}

impl Why {
    /// For the tests that it cuts off.
    pub fn verdict(self) -> Verdict {
        let reason = match self {
            Why::Interrupt => "the run was interrupted",
            Why::MaxFailures => "the run reached --max-failures",
            Why::MaxTime => "the run reached --max-time",
        };
        Verdict::Skipped(reason.into())
    }

    /// As lit prints it, since scripts look for these words.
    pub fn message(self) -> String {
        let cause = match self {
            Why::Interrupt => "  interrupted by user",
            Why::MaxFailures => "warning: reached maximum number of test failures",
            Why::MaxTime => "warning: reached timeout",
        };
        format!("{cause}, skipping remaining tests\n")
    }
}

/// Stops the run, from any thread.
pub struct Halt {
    why: OnceLock<Why>,
    /// What each worker is running.
    running: Vec<Mutex<Option<Tree>>>,
}

impl Halt {
    pub fn new(workers: usize) -> Halt {
        Halt { why: OnceLock::new(), running: (0..workers).map(|_| Mutex::default()).collect() }
    }

    pub fn why(&self) -> Option<Why> {
        self.why.get().copied()
    }

    pub fn raise(&self, why: Why) {
        if self.why.set(why).is_ok() {
            for slot in &self.running {
                lock(slot).iter().for_each(Tree::cancel);
            }
        }
    }

    /// Calls `work`, and cancels `tree` if the run stops before or during it.
    pub fn over<T>(&self, worker: usize, tree: &Tree, work: impl FnOnce() -> T) -> T {
        *lock(&self.running[worker]) = Some(tree.clone());
        if self.why().is_some() {
            tree.cancel();
        }
        let done = work();
        *lock(&self.running[worker]) = None;
        done
    }
}

pub struct Results<'a> {
    instances: &'a [Instance],
    emit: &'a mut (dyn FnMut(Event) + Send),
    halt: Arc<Halt>,
    sent: Vec<bool>,
    /// Every instance before this one that has nothing to run is sent.
    cursor: usize,
    failures_left: usize,
}

impl<'a> Results<'a> {
    pub fn new(
        instances: &'a [Instance],
        emit: &'a mut (dyn FnMut(Event) + Send),
        halt: Arc<Halt>,
        max_failures: Option<usize>,
    ) -> Results<'a> {
        Results {
            instances,
            emit,
            halt,
            sent: vec![false; instances.len()],
            cursor: 0,
            failures_left: max_failures.unwrap_or(usize::MAX).max(1),
        }
    }

    /// Sends the instances before `position` that have nothing to run. They keep their place in the order, but never
    /// pass through the scheduler.
    pub fn catch_up(&mut self, position: usize) {
        while self.cursor < position && self.halt.why().is_none() {
            let instance = &self.instances[self.cursor];
            if let Action::Decided(verdict, log) = &instance.action {
                let attempt = Attempt::new(verdict.clone(), log.as_bytes());
                self.finish(self.cursor, instance.result(attempt));
            }
            self.cursor += 1;
        }
    }

    pub fn finish(&mut self, position: usize, mut result: TestResult) {
        if result.verdict().is_failure() {
            if self.failures_left == 0 {
                // It ended in the moment between the limit and its cancellation.
                result.last = Attempt::new(Why::MaxFailures.verdict(), result.last.output);
                return self.abandon(position, result);
            }
            self.failures_left -= 1;
            if self.failures_left == 0 {
                self.halt.raise(Why::MaxFailures);
            }
        }
        self.sent[position] = true;
        (self.emit)(Event::Finished(position, result));
    }

    pub fn abandon(&mut self, position: usize, result: TestResult) {
        self.sent[position] = true;
        (self.emit)(Event::Abandoned(result));
    }

    /// Sends whatever is left.
    pub fn close(mut self) {
        self.catch_up(self.instances.len());
        let Some(verdict) = self.halt.why().map(Why::verdict) else {
            return;
        };
        for (position, instance) in self.instances.iter().enumerate() {
            if !self.sent[position] {
                self.abandon(position, instance.result(Attempt::new(verdict.clone(), "")));
            }
        }
    }
}
