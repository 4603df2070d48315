//! What the command line asks of a run.

use super::timetable::Timetable;
use crate::format;
use rlit_base::units::Bytes;
use rlit_verdict::{Learned, Repeat, TestName};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

pub struct Options {
    /// `-j`.
    pub workers: usize,
    /// A `-j` above 1 was given, so a program's cases may be spread over processes.
    pub splits_programs: bool,
    /// `-j auto`, on a machine where entries can be observed.
    pub overlaps: bool,
    pub max_failures: Option<usize>,
    pub max_time: Option<Duration>,
    /// ctest's `--stop-on-failure`, which lets the tests that are running come to their end.
    pub stops_on_failure: bool,
    /// ctest's `--stop-time`.
    pub stop_at: Option<SystemTime>,
    /// ctest's `--test-load`.
    pub max_load: Option<u32>,
    pub device_wait: Duration,
    /// `--retries`: further attempts for every test, where its own allowance is smaller.
    pub retries: u32,
    pub stress: Option<u32>,
    pub repeat: Option<Repeat>,
    /// `--order=smart`: the scheduler may put long and large device tests first.
    pub reorder: bool,
    /// `--mode build-only`: a test that is built has not had its turn.
    pub builds_only: bool,
    /// Off under `--skip-test-time-recording`.
    pub record_history: bool,
    /// What a `--timings` file knows, for the tests that this machine has no history of.
    pub learned: HashMap<TestName, Learned>,
    pub cache: Option<CacheOptions>,
    /// Whether the run says in the end which files each test read.
    pub wants_sources: bool,
    /// Set for a replay, in place of the batches and the order that the run would choose.
    pub timetable: Option<Timetable>,
    /// Off under `--no-warm` and the flags for finding a cause.
    pub warm: bool,
    pub execute: format::Options,
}

#[derive(Clone, Debug)]
pub struct CacheOptions {
    pub folder: PathBuf,
    pub size_limit: Bytes,
}

impl Options {
    /// Whether a process may serve several batches. It must not if a tool or an observer is to see each by itself.
    pub fn reuses_workers(&self) -> bool {
        let is_wrapped = self.execute.wrapper.is_some() || !self.execute.valgrind.is_empty();
        !is_wrapped && self.timetable.is_none() && self.cache.is_none() && !self.wants_sources
    }
}
