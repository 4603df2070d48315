//! Reporters: the terminal and every file format.

use crate::outcome::TestResult;
use crate::units::Bytes;
use std::sync::Arc;
use std::time::Duration;

/// What to print and which files to write.
#[derive(Clone, Debug, Default)]
pub struct Options {}

/// What is known of a run before it starts.
#[derive(Clone, Debug, Default)]
pub struct RunInfo {
    pub selected: usize,
    pub discovered: usize,
    pub workers: usize,
    /// One line for each target in use.
    pub header: Vec<String>,
    pub devices: Vec<DeviceInfo>,
    pub shard: Option<Shard>,
    /// Sharding is in use, by either set of flags: xunit then leaves excluded tests out.
    pub sharded: bool,
    /// The name of the CI job that this run is, and of all the jobs that a merge must find.
    pub job: Option<(String, Vec<String>)>,
}

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub label: Arc<str>,
    pub name: String,
    pub arch: String,
    pub total: Option<Bytes>,
}

/// Shard `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

/// A finished run: also what a results file holds, and what a merge gives.
#[derive(Default)]
pub struct Run {
    pub info: RunInfo,
    pub elapsed: Duration,
    pub results: Vec<TestResult>,
}

impl Run {
    /// Reads what `-o` wrote, ours or lit's.
    pub fn read(path: &std::path::Path) -> anyhow::Result<Run> {
        todo!()
    }
}

/// Takes results as they come.
pub struct Reporter {}

impl Reporter {
    /// Prints the header. Fails if a report file cannot be written, before any test is spent on it.
    pub fn start(options: Options, info: RunInfo) -> anyhow::Result<Reporter> {
        todo!()
    }

    /// Prints the result line and log, and keeps what the summary and the files need.
    pub fn finished(&mut self, result: TestResult) {
        todo!()
    }

    /// Keeps a result with no result line: one that was excluded or abandoned.
    pub fn record(&mut self, result: TestResult) {
        todo!()
    }

    /// Prints the summary and writes the files. One that cannot be written is reported as a `diag` error.
    pub fn finish(self) -> Run {
        todo!()
    }
}

/// Prints the summary of a run that is already over, and writes the files.
pub fn conclude(options: &Options, run: &Run) {
    todo!()
}
