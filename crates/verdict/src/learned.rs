//! What the history, and a results file, keep of a test for later runs.

use rlit_base::units::Bytes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Sampling can miss a peak, so one low figure must not replace a high one.
const PEAKS_KEPT: usize = 3;
/// After this many runs alone, a test is tried in company again.
const RUNS_ALONE: u32 = 10;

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

/// What one run saw of a test.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    /// How long it had its lease.
    pub held: Duration,
    /// `None` if it was skipped, which says nothing of whether an earlier failure is mended.
    pub failed: Option<bool>,
    pub declared: Option<Bytes>,
    /// What the runtime itself takes on the card for a process.
    pub cost: Bytes,
    pub peak: Option<Bytes>,
    pub at_most: Option<Bytes>,
    /// How many cards a lease needs to cover those that it was seen on. 0 if it was seen on none.
    pub cards: u32,
    /// It ran out of memory in company, and not alone.
    pub crowded: bool,
    /// It ran out of memory alone too. Starting it alone next time saves the rerun.
    pub exhausted: bool,
    /// Whether it skipped itself with the card to itself. `None` if it skipped in company, which proves nothing.
    pub skips_alone: Option<bool>,
    /// It failed only because rlit batched it.
    pub fails_in_batch: bool,
}

impl Learned {
    pub fn peak(&self) -> Option<Bytes> {
        self.peaks.iter().copied().max()
    }

    /// The most cards that it used in the last few runs.
    pub fn cards_used(&self) -> u32 {
        self.cards.iter().copied().max().unwrap_or(1)
    }

    pub fn for_declaration(self, declared: Option<Bytes>) -> Learned {
        if self.declared == declared {
            return self;
        }
        let Learned { milliseconds, failed, fails_in_batch, cards, .. } = self;
        Learned { milliseconds, failed, fails_in_batch, cards, declared, ..Learned::default() }
    }

    /// `contended`: some test of the run was crowded. Until then, rough bounds would slow a suite for nothing.
    pub fn updated(self, seen: &Measurement, contended: bool) -> Learned {
        let mut record = self.for_declaration(seen.declared);
        // Either no allocation was seen, or reserving the peak that was seen did not help.
        let elusive = seen.peak <= Some(seen.cost) || record.peak() >= seen.peak;
        record.runs_alone = match seen.exhausted || seen.crowded && elusive {
            true => RUNS_ALONE,
            false => record.runs_alone.saturating_sub(1),
        };
        record.peaks.splice(..0, seen.peak);
        record.peaks.truncate(PEAKS_KEPT);
        record.cards.splice(..0, Some(seen.cards).filter(|&cards| cards > 0));
        record.cards.truncate(PEAKS_KEPT);
        if record.cards_used() == 1 {
            record.cards.clear();
        }
        let bounded = record.peaks.is_empty() && (contended || record.at_most.is_some());
        let bounds = record.at_most.into_iter().chain(seen.at_most);
        record.at_most = bounds.min().filter(|_| bounded);
        record.milliseconds = seen.held.as_millis().try_into().unwrap_or(u32::MAX);
        record.failed = seen.failed.unwrap_or(record.failed);
        record.skips_alone = seen.skips_alone.unwrap_or(record.skips_alone);
        record.fails_in_batch |= seen.fails_in_batch;
        record
    }
}
