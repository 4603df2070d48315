//! A run as a whole: what is known before it starts, and its results.

use rlit_base::units::Bytes;
use rlit_verdict::TestResult;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// What is known of a run apart from its results. A results file holds all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub selected: usize,
    pub discovered: usize,
    pub workers: usize,
    /// Seconds since 1970. The reporter fills it in.
    pub started: f64,
    /// One line for each target in use.
    pub header: Vec<String>,
    pub devices: Vec<DeviceInfo>,
    pub shard: Option<Shard>,
    /// Sharding is in use, by either set of flags: xunit then leaves excluded tests out.
    pub sharded: bool,
    /// A digest of how the tests were dealt to the shards.
    pub split: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_reach: Option<OutOfReach>,
    /// Why the run fails whatever its verdicts are: it was interrupted, had errors, lost its cards or lacks a shard.
    pub fault: Option<String>,
    /// The errors that made the run exit with 2.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// The guards that tripped, and why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tripped: BTreeMap<Guard, String>,
    /// The machine that ran the tests. A merged run has one for each result instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The run was under `--mode build-only`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub build_only: bool,
    /// The full name of each instance that the run was to give a result. `None` if that was not recorded.
    /// The results file has it beside the rest, since the other reports have no use for so long a list.
    #[serde(skip)]
    pub expected: Option<Arc<[String]>>,
    /// The name of the CI job that this run is, and of all the jobs that a merge must find.
    pub job: Option<(String, Vec<String>)>,
    /// Tells the job's matrix from another that has jobs of the same names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix: Option<String>,
    /// `--stress`.
    pub stress: Option<u32>,
    /// The seed of a random order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// The rules that match no discovered test, each as the summary is to name it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmatched_rules: Vec<String>,
    /// How to run a test again. A merged run has one for each job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<Command>,
    /// Read from a file that `--report-failures-only` trimmed.
    pub failures_only: bool,
    /// Read from a file that lit wrote, which has no skipped or excluded tests.
    #[serde(skip)]
    pub from_lit: bool,
}

impl RunInfo {
    /// Adds one more reason why the run fails.
    pub fn add_fault(&mut self, fault: &str) {
        self.fault = Some(match self.fault.take() {
            Some(earlier) => format!("{earlier}; {fault}"),
            None => fault.to_owned(),
        });
    }

    /// Records errors, and sums them up in the fault.
    pub fn add_errors(&mut self, errors: Vec<String>) {
        match &errors[..] {
            [] => {}
            [only] => self.add_fault(&format!("it ended in error: {only}")),
            [first, ..] => self.add_fault(&format!("it ended with {} errors, the first: {first}", errors.len())),
        }
        self.errors.extend(errors);
    }
}

/// A command line to which a `--filter` can be added to run one test of a job again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// In a merged run, the job as its results name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Where the job was started.
    pub folder: String,
    pub words: Vec<String>,
}

/// The tests that were dealt to the shards and that this job's `--device` leaves out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutOfReach {
    /// Of them all, whichever shard they fell to.
    pub digest: String,
    /// How many fell to this shard, and so did not run.
    pub own: usize,
}

/// A check that fails a run in which too little ran. Each is named as its flag is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guard {
    RequireDevice,
    MaxSkipped,
    MinRun,
    FailOnFlaky,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub label: Arc<str>,
    pub name: String,
    pub arch: String,
    #[serde(rename = "total_bytes")]
    pub total: Option<Bytes>,
}

/// Shard `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

/// A finished run: also what a results file holds, and what a merge gives.
#[derive(Debug, Default, PartialEq)]
pub struct Run {
    pub info: RunInfo,
    pub elapsed: Duration,
    pub results: Vec<TestResult>,
}
