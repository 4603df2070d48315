//! Some cases of one program that are to run together. `run` runs them.

use super::attempt::Wanted;
use super::listing::Command;
use super::program::Program;
use crate::format::{Context, Member, Observer};
use indexmap::{IndexMap, IndexSet};
use rlit_os::Stop;
use rlit_verdict::Attempt;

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
    /// The test that a member is, if the batch runs the tests of its context and not the parts of one.
    pub(super) fn test_of(&self, member: usize) -> Option<Member<'_>> {
        (self.wanted.len() == self.context.members.len()).then(|| self.context.members[member])
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.context.tree.stopped() == Some(Stop::Cancelled)
    }
}

/// Keeps a batch's attempts for a caller that weighs them before it reports any.
#[derive(Default)]
pub(super) struct Collector<'a, 'o> {
    /// The members in the order in which they began.
    pub order: IndexSet<usize>,
    pub attempts: IndexMap<usize, Attempt>,
    pub outside: Vec<Attempt>,
    /// Told which case is running, if the attempts may be reported.
    pub observer: Option<&'a mut (dyn Observer + 'o)>,
}

impl Observer for Collector<'_, '_> {
    fn began(&mut self, member: usize) {
        self.order.insert(member);
        self.observer.iter_mut().for_each(|observer| observer.began(member));
    }

    fn ended(&mut self, member: usize, attempt: Attempt) {
        self.attempts.insert(member, attempt);
    }

    fn failed_outside(&mut self, _: &str, attempt: Attempt) {
        self.outside.push(attempt);
    }
}
