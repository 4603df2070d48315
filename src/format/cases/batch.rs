//! Some cases of one program that are to run together. `run` runs them.

use super::attempt::Wanted;
use super::listing::Command;
use super::program::Program;
use crate::format::{Context, Member};
use rlit_os::Stop;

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
