//! `.rlit_history.json`: how long each test held its lease and how much memory it took, kept for the next run.

use super::shared::lock_within;
use crate::diag;
use crate::learned::Learned;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;
use std::time::Duration;

const LARGEST_FILE: u64 = 1 << 30;
const FILE: &str = ".rlit_history.json";
const VERSION: u32 = 1;
/// Sampling can miss a peak, so one low figure must not replace a high one.
const PEAKS_KEPT: usize = 3;
/// After this many runs alone, a test is tried in company again.
const RUNS_ALONE: u32 = 10;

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

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    tests: BTreeMap<String, Learned>,
    /// How long the driver took to set up a process, by the name of the card.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    start_milliseconds: BTreeMap<String, u32>,
}

enum Unusable {
    Newer(u32),
    Damaged(String),
}

fn read(path: &Path) -> Result<Stored, Unusable> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let bytes = match crate::os::read_regular_file(path, LARGEST_FILE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Stored::default()),
        other => other.map_err(|error| Unusable::Damaged(error.to_string()))?,
    };
    let text = crate::text::decode(&bytes);
    let damaged = |error: serde_json::Error| Unusable::Damaged(error.to_string());
    match serde_json::from_str::<Head>(&text).map_err(damaged)?.version {
        ..=VERSION => serde_json::from_str(&text).map_err(damaged),
        newer => Err(Unusable::Newer(newer)),
    }
}

/// The history files of the suites that were asked about, by exec root.
#[derive(Default)]
pub struct History<'a>(HashMap<&'a Path, Stored>);

impl<'a> History<'a> {
    fn of_root(&mut self, root: &'a Path) -> &Stored {
        self.0.entry(root).or_insert_with(|| {
            let path = root.join(FILE);
            read(&path).unwrap_or_else(|unusable| {
                let cause = match unusable {
                    Unusable::Newer(version) => format!("a newer rlit wrote it (version {version})"),
                    Unusable::Damaged(cause) => cause,
                };
                diag::warn(format_args!("ignoring {}: {cause}", path.display()));
                Stored::default()
            })
        })
    }

    /// `key` is the test's name with its target, since memory and time differ from one kind of card to another.
    pub fn of_test(&mut self, root: &'a Path, key: &str) -> Option<Learned> {
        self.of_root(root).tests.get(key).cloned()
    }

    pub fn start_cost(&mut self, root: &'a Path, card_name: &str) -> Option<Duration> {
        self.of_root(root).start_milliseconds.get(card_name).map(|&it| Duration::from_millis(it.into()))
    }
}

/// What a run adds to the history of one test.
pub struct Update<'a> {
    pub root: &'a Path,
    pub key: String,
    /// What the run went by. It may come from `--timings`, and so be missing from the file.
    pub before: Option<Learned>,
    pub seen: Measurement,
}

/// Adds what a run saw to each suite's file. `start_costs` are by the name of the card.
pub fn save(updates: Vec<Update<'_>>, start_costs: &[(String, Duration)]) {
    let contended = updates.iter().any(|update| update.seen.crowded);
    let mut by_root: BTreeMap<&Path, Vec<_>> = BTreeMap::new();
    for update in updates {
        by_root.entry(update.root).or_default().push(update);
    }
    for (root, updates) in by_root {
        let written = rewrite(root, |stored| {
            for Update { key, before, seen, .. } in updates {
                let record = stored.tests.entry(key).or_insert_with(|| before.unwrap_or_default());
                *record = std::mem::take(record).updated(&seen, contended);
            }
            let costs = start_costs.iter().map(|(name, cost)| (name.clone(), cost.as_millis() as u32));
            stored.start_milliseconds.extend(costs);
        });
        if let Err(error) = written {
            diag::warn(format_args!("cannot write {}: {error}", root.join(FILE).display()));
        }
    }
}

/// Reads the file afresh, under a lock on its folder where the system has such, so that concurrent runs keep each
/// other's entries.
fn rewrite(root: &Path, change: impl FnOnce(&mut Stored)) -> io::Result<()> {
    std::fs::create_dir_all(root)?;
    let folder = std::fs::File::open(root).ok();
    let _held = folder.filter(|folder| lock_within(folder, Duration::from_secs(5)));
    let path = root.join(FILE);
    if path.metadata().is_ok_and(|about| !about.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut stored = match read(&path) {
        Ok(stored) => stored,
        Err(Unusable::Newer(_)) => return Ok(()),
        Err(Unusable::Damaged(_)) => Stored::default(),
    };
    stored.version = VERSION;
    change(&mut stored);
    crate::os::write_atomically(&path, |out| {
        serde_json::to_writer_pretty(&mut *out, &stored)?;
        out.write_all(b"\n")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peak(gib: u64, crowded: bool) -> Measurement {
        Measurement { peak: (gib > 0).then_some(Bytes::gib(gib)), crowded, ..Measurement::default() }
    }

    fn after(measurements: &[Measurement]) -> Learned {
        let update = |record: Learned, seen| record.updated(seen, false);
        measurements.iter().fold(Learned::default(), update)
    }

    #[test]
    fn a_high_peak_outlasts_two_low_ones() {
        let runs = [6, 1, 0, 1, 2].map(|gib| peak(gib, false));
        assert_eq!(after(&runs[..4]).peak(), Some(Bytes::gib(6)));
        assert_eq!(after(&runs).peak(), Some(Bytes::gib(2)));
    }

    #[test]
    fn a_test_runs_alone_only_when_measuring_does_not_explain_its_shortage() {
        assert_eq!(after(&[peak(6, true)]).runs_alone, 0);
        assert_eq!(after(&[peak(1, false), peak(6, true)]).runs_alone, 0);
        assert_eq!(after(&[peak(0, true)]).runs_alone, RUNS_ALONE);
        let twice = [peak(1, true), peak(1, true), peak(1, false)];
        assert_eq!(after(&twice).runs_alone, RUNS_ALONE - 1);
    }

    #[test]
    fn a_second_card_is_remembered_until_three_runs_have_used_one() {
        let runs = [1, 2, 1, 0, 1, 1].map(|cards| Measurement { cards, ..Measurement::default() });
        assert_eq!((after(&runs[..1]).cards, after(&runs[..5]).cards_used(), after(&runs).cards), (vec![], 2, vec![]));
    }

    #[test]
    fn a_new_declaration_forgets_what_was_learnt() {
        let record = after(&[peak(6, true), peak(6, true)]).for_declaration(Some(Bytes::gib(2)));
        assert_eq!((record.peak(), record.runs_alone), (None, 0));
    }

    #[test]
    fn a_bound_is_kept_only_after_contention_and_until_there_is_a_peak() {
        let bound = |gib| Measurement { at_most: Some(Bytes::gib(gib)), ..Measurement::default() };
        assert_eq!(after(&[bound(7)]).at_most, None);
        let record = Learned::default().updated(&bound(7), true).updated(&bound(3), false);
        assert_eq!(record.at_most, Some(Bytes::gib(3)));
        assert_eq!(record.updated(&peak(1, false), true).at_most, None);
    }
}
