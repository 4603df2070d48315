//! Runs a batch to the end, in as few processes as its cases allow.

use super::batch::Batch;
use super::runner::{Purpose, Runner};
use super::spoiling::Examiner;
use crate::format::Observer;
use rlit_verdict::Attempt;
use std::collections::HashSet;

impl Batch<'_> {
    /// Gives the observer an attempt for every wanted case, unless the run is stopped.
    pub fn run(&self, observer: &mut dyn Observer) {
        let chosen = || self.program.adapter.choose_seed(self.command, self.context.options.seed);
        self.run_after(Vec::new(), self.context.first().instance.seed.or_else(chosen), observer);
    }

    /// Takes over from a process that the caller started, with this `seed`. `done` are its members' attempts, in order.
    pub(super) fn run_after(&self, done: Vec<(usize, Attempt)>, seed: Option<u64>, observer: &mut dyn Observer) {
        let is_done: HashSet<usize> = done.iter().map(|(member, _)| *member).collect();
        let rest = (0..self.wanted.len()).filter(|member| !is_done.contains(member)).collect();
        let mut examiner = Examiner::new(self, observer);
        for (member, attempt) in done {
            examiner.began(member);
            examiner.ended(member, attempt);
        }
        examiner.examine(seed);

        let mut runner = Runner::new(self, rest, seed, Purpose::Verdicts, examiner);
        while runner.run_next_process() {
            let seed = runner.seed();
            runner.observer.examine(seed);
        }
    }
}
