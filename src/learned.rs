//! What the history, and a results file, keep of a test for later runs.

use crate::units::Bytes;
use serde::{Deserialize, Serialize};

/// What the runs so far have measured of a test on one kind of device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    /// How long it last held its lease.
    pub milliseconds: u32,
    pub failed: bool,
    /// The test's `gpu-mem` at the time. The memory figures below hold only while it declares the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<Bytes>,
    /// Peak device memory in the last few runs, newest first, with the process's own cost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peaks: Vec<Bytes>,
    /// What it and its neighbours took together, where the driver does not tell processes apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<Bytes>,
    /// How many of the cards that it sees it used in the last few runs, newest first. Empty if never more than one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<u32>,
    /// For how many more runs it has its card to itself.
    pub runs_alone: u32,
    /// It skipped itself even with a card to itself, so a skip in company needs no second try.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skips_alone: bool,
    /// It fails in a process that rlit has it share, and passes as its own driver runs it. It shares none again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fails_in_batch: bool,
}
