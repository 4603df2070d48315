//! `.rlit_history.json`: how long each test held its lease and how much memory it took, kept for the next run.

use super::ledger::lock_within;
use crate::diag;
use crate::plan::Instance;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;
use std::time::Duration;

const FILE: &str = ".rlit_history.json";
const VERSION: u32 = 1;
/// Sampling can miss a peak, so one low figure must not replace a high one.
const PEAKS_KEPT: usize = 3;
/// After this many runs alone, a test is tried in company again.
const RUNS_ALONE: u32 = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub milliseconds: u32,
    pub failed: bool,
    /// What was learnt of memory holds only while the test declares this.
    #[serde(skip_serializing_if = "Option::is_none")]
    declared: Option<Bytes>,
    /// Newest first, with the process's own cost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    peaks: Vec<Bytes>,
    /// What it and its neighbours took together, where the driver does not tell processes apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<Bytes>,
    /// For how many more runs it has its card to itself.
    pub runs_alone: u32,
}

/// What one run saw of a test.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub held: Duration,
    pub failed: bool,
    pub declared: Option<Bytes>,
    pub cost: Bytes,
    pub peak: Option<Bytes>,
    pub at_most: Option<Bytes>,
    /// It ran out of memory in company, and not alone.
    pub crowded: bool,
    /// It ran out of memory alone too. Starting it alone next time saves the rerun.
    pub exhausted: bool,
}

impl Record {
    pub fn peak(&self) -> Option<Bytes> {
        self.peaks.iter().copied().max()
    }

    fn for_declaration(self, declared: Option<Bytes>) -> Record {
        if self.declared == declared {
            return self;
        }
        Record { milliseconds: self.milliseconds, failed: self.failed, declared, ..Record::default() }
    }

    /// `contended`: some test of the run was crowded. Until then, rough bounds would slow a suite for nothing.
    fn updated(self, seen: &Sighting, contended: bool) -> Record {
        let mut record = self.for_declaration(seen.declared);
        // Either no allocation was seen, or reserving the peak that was seen did not help.
        let elusive = seen.peak <= Some(seen.cost) || record.peak() >= seen.peak;
        record.runs_alone = match seen.exhausted || seen.crowded && elusive {
            true => RUNS_ALONE,
            false => record.runs_alone.saturating_sub(1),
        };
        record.peaks.splice(..0, seen.peak);
        record.peaks.truncate(PEAKS_KEPT);
        let bounded = record.peaks.is_empty() && (contended || record.at_most.is_some());
        let bounds = record.at_most.into_iter().chain(seen.at_most);
        record.at_most = bounds.min().filter(|_| bounded);
        record.milliseconds = seen.held.as_millis().try_into().unwrap_or(u32::MAX);
        record.failed = seen.failed;
        record
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    tests: BTreeMap<String, Record>,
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
    let bytes = match std::fs::read(path) {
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

/// Always with the target, since memory and time differ from one kind of card to another.
fn key(instance: &Instance) -> String {
    let mut name = instance.name();
    name.target = instance.target.as_ref().map(|target| target.label.clone());
    name.to_string()
}

/// The files of the suites that were asked about, by exec root.
#[derive(Default)]
pub struct History<'a>(HashMap<&'a Path, Stored>);

impl<'a> History<'a> {
    pub fn of(&mut self, instance: &'a Instance, declared: Option<Bytes>) -> Option<Record> {
        let root = &*instance.test.suite().exec_root;
        let stored = self.0.entry(root).or_insert_with(|| {
            let path = root.join(FILE);
            read(&path).unwrap_or_else(|unusable| {
                let cause = match unusable {
                    Unusable::Newer(version) => {
                        format!("a newer rlit wrote it (version {version})")
                    }
                    Unusable::Damaged(cause) => cause,
                };
                diag::warn(format_args!("ignoring {}: {cause}", path.display()));
                Stored::default()
            })
        });
        let record = stored.tests.get(&key(instance))?;
        Some(record.clone().for_declaration(declared))
    }
}

/// Adds what a run saw to each suite's file.
pub fn save(sightings: &[(&Instance, Sighting)]) {
    let contended = sightings.iter().any(|(_, seen)| seen.crowded);
    let mut by_root: BTreeMap<&Path, Vec<_>> = BTreeMap::new();
    for (instance, seen) in sightings {
        let root = &*instance.test.suite().exec_root;
        by_root.entry(root).or_default().push((key(instance), seen));
    }
    for (root, sightings) in by_root {
        if let Err(error) = merge(root, sightings, contended) {
            diag::warn(format_args!("cannot write {}: {error}", root.join(FILE).display()));
        }
    }
}

/// Reads the file afresh, under a lock on its folder where the system has such, so that concurrent runs keep each
/// other's entries.
fn merge(root: &Path, sightings: Vec<(String, &Sighting)>, contended: bool) -> io::Result<()> {
    std::fs::create_dir_all(root)?;
    let folder = std::fs::File::open(root).ok();
    let _held = folder.filter(|folder| lock_within(folder, Duration::from_secs(5)));
    let path = root.join(FILE);
    let mut stored = match read(&path) {
        Ok(stored) => stored,
        Err(Unusable::Newer(_)) => return Ok(()),
        Err(Unusable::Damaged(_)) => Stored::default(),
    };
    stored.version = VERSION;
    for (key, seen) in sightings {
        let record = stored.tests.entry(key).or_default();
        *record = std::mem::take(record).updated(seen, contended);
    }
    crate::os::write_atomically(&path, |out| {
        serde_json::to_writer_pretty(&mut *out, &stored)?;
        out.write_all(b"\n")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peak(gib: u64, crowded: bool) -> Sighting {
        Sighting { peak: (gib > 0).then_some(Bytes::gib(gib)), crowded, ..Sighting::default() }
    }

    fn after(sightings: &[Sighting]) -> Record {
        let update = |record: Record, seen| record.updated(seen, false);
        sightings.iter().fold(Record::default(), update)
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
    fn a_new_declaration_forgets_what_was_learnt() {
        let record = after(&[peak(6, true), peak(6, true)]).for_declaration(Some(Bytes::gib(2)));
        assert_eq!((record.peak(), record.runs_alone), (None, 0));
    }

    #[test]
    fn a_bound_is_kept_only_after_contention_and_until_there_is_a_peak() {
        let bound = |gib| Sighting { at_most: Some(Bytes::gib(gib)), ..Sighting::default() };
        assert_eq!(after(&[bound(7)]).at_most, None);
        let record = Record::default().updated(&bound(7), true).updated(&bound(3), false);
        assert_eq!(record.at_most, Some(Bytes::gib(3)));
        assert_eq!(record.updated(&peak(1, false), true).at_most, None);
    }
}
