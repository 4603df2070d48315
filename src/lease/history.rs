//! `.rlit_history.json`: how long each test held its lease and how much memory it took, kept for the next run.

use super::shared::lock_within;
use rlit_base::diag;
use rlit_inputs::overlap::Records;
use rlit_verdict::{Learned, Measurement};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::time::Duration;

const LARGEST_FILE: u64 = 1 << 30;
const FILE: &str = ".rlit_history.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    tests: BTreeMap<String, Learned>,
    /// How long the driver took to set up a process, by the name of the card.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    start_milliseconds: BTreeMap<String, u32>,
    /// What `-j auto` has seen.
    #[serde(default, skip_serializing_if = "Records::is_empty")]
    overlaps: Records,
    #[serde(default, skip_serializing_if = "Warmth::is_empty")]
    warm: Warmth,
}

/// What earlier runs have learned of warm tools.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Warmth {
    /// The programs that were worth keeping warm, with the CPU time of a start-up in microseconds.
    pub programs: BTreeMap<String, u64>,
    /// The tests that fail only with warm tools.
    pub failing_tests: BTreeSet<String>,
}

impl Warmth {
    fn is_empty(&self) -> bool {
        *self == Warmth::default()
    }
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
    let bytes = match rlit_os::read_regular_file(path, LARGEST_FILE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Stored::default()),
        other => other.map_err(|error| Unusable::Damaged(error.to_string()))?,
    };
    let text = rlit_base::text::decode(&bytes);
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

    pub fn overlaps(&mut self, root: &'a Path) -> &Records {
        &self.of_root(root).overlaps
    }

    pub fn start_cost(&mut self, root: &'a Path, card_name: &str) -> Option<Duration> {
        self.of_root(root).start_milliseconds.get(card_name).map(|&it| Duration::from_millis(it.into()))
    }
}

/// An unusable file counts as empty. The run warns of it where it matters.
pub fn warmth(root: &Path) -> Warmth {
    read(&root.join(FILE)).map(|stored| stored.warm).unwrap_or_default()
}

/// A suite runs just as well without this, so a folder that cannot be written is passed over.
pub fn save_warmth(root: &Path, change: impl FnOnce(&mut Warmth)) {
    let _ = rewrite(root, |stored| change(&mut stored.warm));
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
        update(root, |stored| {
            for Update { key, before, seen, .. } in updates {
                let record = stored.tests.entry(key).or_insert_with(|| before.unwrap_or_default());
                *record = std::mem::take(record).updated(&seen, contended);
            }
            let costs = start_costs.iter().map(|(name, cost)| (name.clone(), cost.as_millis() as u32));
            stored.start_milliseconds.extend(costs);
        });
    }
}

/// Adds what `-j auto` saw of a tree to its file.
pub fn save_overlaps(root: &Path, seen: Records) {
    update(root, |stored| stored.overlaps.add(seen));
}

fn update(root: &Path, change: impl FnOnce(&mut Stored)) {
    if let Err(error) = rewrite(root, change) {
        diag::warn(format_args!("cannot write {}: {error}", root.join(FILE).display()));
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
    rlit_os::write_atomically(&path, |out| {
        serde_json::to_writer_pretty(&mut *out, &stored)?;
        out.write_all(b"\n")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rlit_base::units::Bytes;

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
        assert_eq!(after(&[peak(0, true)]).runs_alone, 10);
        let twice = [peak(1, true), peak(1, true), peak(1, false)];
        assert_eq!(after(&twice).runs_alone, 10 - 1);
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
