//! A quicker way to start a tree's programs, which another crate supplies.

use super::{Launch, Signals};
use std::path::Path;

/// What makes a process a member of a tree.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub process_group: i32,
    /// The soft limit on file locks.
    pub mark: u64,
    pub signals: Signals,
}

/// Is offered each program of a tree that rlit will wait for.
pub trait Starter: Send + Sync {
    /// Starts `launch` as a child of this process, and returns its id. With `None`, it starts in the usual way.
    fn start(&self, launch: &Launch<'_>, placement: Placement) -> Option<u32>;

    /// Hears that the tree is about to run `program`, and says whether [`Starter::start`] may take it.
    fn may_start(&self, program: &Path) -> bool;

    /// Hears that the caller departs from the usual way of running the test, so that its programs can be offered.
    fn note_shortcut(&self);
}
