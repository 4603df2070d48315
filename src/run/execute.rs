//! One attempt at one instance, in stages, so that a lease covers only the lines that need it.

use crate::device::Device;
use crate::os::{Env, Tree};
use crate::outcome::{Attempt, Verdict};
use crate::plan::{Instance, Job};
use std::ffi::OsString;
use std::sync::Arc;

/// What is the same for every attempt of a run.
pub struct Options {
    /// The valgrind command, or empty.
    pub wrapper: Vec<OsString>,
    pub no_execute: bool,
}

/// Where an execution paused.
pub enum Progress {
    /// The next stage needs the lease. Nothing is running, and the test's clock has stopped.
    WantsDevice,
    /// The last line that needs the lease is over, and more lines follow.
    DoneWithDevice,
    /// PASS or FAIL as the commands went: XFAIL and retries are the caller's. `elapsed` is filled in.
    Finished(Attempt),
}

/// It is `Send`, and holds no thread while it is paused.
pub struct Execution<'a> {
    instance: &'a Instance,
}

impl<'a> Execution<'a> {
    /// Does no work. The caller ends `tree` before it frees the lease and when the attempt is over.
    pub fn new(
        instance: &'a Instance,
        job: &'a Job,
        options: &'a Options,
        tree: Tree,
    ) -> Execution<'a> {
        todo!()
    }

    /// Runs the next stage. `devices` are the leased ones: given on the first call if the need is `from_start`,
    /// else on the call after `WantsDevice`, and empty otherwise.
    pub fn advance(&mut self, devices: &[Arc<Device>]) -> Progress {
        todo!()
    }

    /// Gives up a paused execution, keeping its log so far.
    pub fn abandon(self, verdict: Verdict) -> Attempt {
        todo!()
    }
}

/// What a format that runs a test in one piece is given. The tree's deadline is already set.
pub struct Whole<'a> {
    pub instance: &'a Instance,
    pub options: &'a Options,
    /// The config's environment with `added` on top.
    pub env: &'a Env,
    /// The test's name, the temporary folder and the pinning.
    pub added: &'a [(String, String)],
    pub tree: &'a Tree,
}
