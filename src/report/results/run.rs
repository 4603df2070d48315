//! A run as a whole: what is known before it starts, and its results.

use crate::outcome::TestResult;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// What is known of a run before it starts. A results file holds all of it.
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
    /// Why the run fails whatever its verdicts are: it was interrupted, lost its cards or lacks a shard.
    pub fault: Option<String>,
    /// The name of the CI job that this run is, and of all the jobs that a merge must find.
    pub job: Option<(String, Vec<String>)>,
    /// `--stress`.
    pub stress: Option<u32>,
    /// The seed of a random order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// The rules that match no discovered test, each as the summary is to name it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmatched_rules: Vec<String>,
    /// Read from a file that `--report-failures-only` trimmed.
    pub failures_only: bool,
    /// Read from a file that lit wrote, which has no skipped or excluded tests.
    #[serde(skip)]
    pub from_lit: bool,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
