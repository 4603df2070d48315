//! The files in a tree's `Testing/Temporary` that ctest and its users' scripts read after a run.

use super::plan::EntryTest;
use super::settings::Settings;
use crate::format::Instance;
use rlit_base::{diag, text};
use rlit_os as os;
use rlit_verdict::{TestName, TestResult};
use std::any::Any;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const FOLDER: &str = "Testing/Temporary";
/// `NUMBER:NAME` for each failure of the last run that had any.
const FAILURES: &str = "LastTestsFailed.log";
/// The number of each entry that an unfinished run is done with.
const CHECKPOINT: &str = "CTestCheckpoint.txt";
/// The log of each test of the last run.
const LOGS: &str = "LastTest.log";
const SIZE_LIMIT: u64 = 1 << 30;

fn read(file: &Path) -> String {
    text::decode(&os::read_regular_file(file, SIZE_LIMIT).unwrap_or_default())
}

fn parse_failures(text: &str) -> Vec<(usize, String)> {
    let lines = text.lines().filter_map(|line| line.split_once(':'));
    lines.map(|(number, name)| (number.trim().parse().unwrap_or(0), name.to_owned())).collect()
}

/// The number and name of each entry that failed in the last run with a failure, whether rlit's or ctest's.
pub fn last_failures(root: &Path) -> Vec<(usize, String)> {
    // A dashboard's run puts its tag into the file's name.
    let is_log = |file: &std::fs::DirEntry| file.file_name().to_string_lossy().starts_with("LastTestsFailed");
    let logs = root.join(FOLDER).read_dir().into_iter().flatten().flatten().filter(is_log);
    let newest = logs.max_by_key(|file| file.metadata().and_then(|found| found.modified()).ok());
    newest.map(|file| parse_failures(&read(&file.path()))).unwrap_or_default()
}

/// The numbers of the entries that an interrupted run was done with.
pub fn checkpoint(root: &Path) -> HashSet<usize> {
    // A line that a crash cut short could be the start of another number.
    let text = read(&root.join(FOLDER).join(CHECKPOINT));
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')?.trim().parse().ok()).collect()
}

/// An entry as ctest knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Numbered {
    pub number: usize,
    pub name: Arc<str>,
    /// The path of the entry, which lies above those of its cases.
    pub path: Arc<str>,
}

/// The entries of one tree that a run has selected.
#[derive(Clone, Debug)]
pub struct Roster {
    pub suite: Arc<str>,
    pub settings: Arc<Settings>,
    folder: PathBuf,
    /// By the paths of the entries and of their cases.
    entries: HashMap<Arc<str>, Numbered>,
    /// By the number of an entry: how many of its instances have yet to end without a failure.
    unfinished: HashMap<usize, usize>,
}

impl Roster {
    /// One for each tree that these instances are of.
    pub fn of(instances: &[Instance]) -> Vec<Roster> {
        let mut rosters = indexmap::IndexMap::new();
        for instance in instances {
            let Some(test) = (&*instance.test.format as &dyn Any).downcast_ref::<EntryTest>() else { continue };
            let (suite, tree) = (&instance.test.suite().name, &test.entry.tree);
            let roster = rosters.entry(suite).or_insert_with(|| Roster {
                suite: suite.clone(),
                settings: tree.settings.clone(),
                folder: tree.root.join(FOLDER),
                entries: HashMap::new(),
                unfinished: HashMap::new(),
            });
            let (number, path) = (test.links.number, &test.links.path);
            let new = || Numbered { number, name: test.entry.name.as_str().into(), path: path.clone() };
            let entry = roster.entries.entry(path.clone()).or_insert_with(new).clone();
            roster.entries.insert(instance.test.path.clone(), entry);
            *roster.unfinished.entry(number).or_default() += 1;
        }
        rosters.into_values().collect()
    }

    /// The entry that a result is of.
    pub fn entry(&self, name: &TestName) -> Option<&Numbered> {
        self.entries.get(&name.path).filter(|_| name.suite == self.suite)
    }
}

/// Keeps the files of one tree during a run. As under ctest, a tree that cannot be written is no error.
pub struct Record {
    roster: Roster,
    checkpoint: Option<File>,
    logs: Option<BufWriter<File>>,
}

impl Record {
    pub fn begin(roster: Roster) -> Record {
        let _ = std::fs::create_dir_all(&roster.folder);
        let open = |name: &str, keeps_old: bool| {
            let file = roster.folder.join(name);
            // Opening a pipe would wait for its reader.
            if !(keeps_old && file.is_file()) {
                let _ = std::fs::remove_file(&file);
            }
            File::options().create(true).append(true).open(file).ok()
        };
        let (checkpoint, logs) = (open(CHECKPOINT, roster.settings.resumes), open(LOGS, false).map(BufWriter::new));
        Record { roster, checkpoint, logs }
    }

    /// Takes the result of a test that ran to its end. An entry that failed is never done with, so `-F` cannot hide it.
    pub fn add(&mut self, result: &TestResult) {
        let Some(&Numbered { number, .. }) = self.roster.entry(&result.name) else { return };
        if let Some(logs) = &mut self.logs {
            let title = writeln!(logs, "{}: {}", result.verdict().code(), result.name);
            let _ = title.and_then(|()| logs.write_all(&result.last.output)).and_then(|()| writeln!(logs));
        }
        let Some(left) = self.roster.unfinished.get_mut(&number) else { return };
        let is_outside = result.notes.as_ref().is_some_and(|notes| notes.outside);
        *left = if is_red(result) { usize::MAX } else { left.saturating_sub(usize::from(!is_outside)) };
        if let Some(file) = self.checkpoint.as_mut().filter(|_| *left == 0) {
            let _ = file.write_all(format!("{number}\n").as_bytes());
        }
    }

    /// `is_shard`: other runs may share the tree, so their failures stay on record.
    pub fn end(&mut self, results: &[TestResult], is_shard: bool, was_interrupted: bool) {
        let roster = &self.roster;
        drop((self.logs.take(), self.checkpoint.take()));
        if !was_interrupted {
            let _ = std::fs::remove_file(roster.folder.join(CHECKPOINT));
        }
        // A failure that is no entry's own has a name that no entry has, so `--rerun-failed` runs them all.
        let line = |result: &TestResult| match roster.entry(&result.name) {
            Some(entry) => (entry.number, entry.name.to_string()),
            None => (0, result.name.path.to_string()),
        };
        let failed = results.iter().filter(|result| result.name.suite == roster.suite && is_red(result));
        let failures: BTreeSet<_> = failed.map(line).collect();
        let file = roster.folder.join(FAILURES);
        if !failures.is_empty()
            && let Err(error) = self.write_failures(&file, failures, is_shard)
        {
            diag::warn(format_args!("cannot write {}, which --rerun-failed reads: {error}", file.display()));
        }
    }

    fn write_failures(&self, file: &Path, mut failures: BTreeSet<(usize, String)>, is_shard: bool) -> io::Result<()> {
        let text =
            |failures: &BTreeSet<_>| String::from_iter(failures.iter().map(|(it, name)| format!("{it}:{name}\n")));
        if !is_shard {
            return os::write_atomically(file, |out| out.write_all(text(&failures).as_bytes()));
        }
        let mut shared = File::options().read(true).write(true).create(true).truncate(false).open(file)?;
        // Some network file systems have no locks.
        let _ = shared.lock();
        let earlier = parse_failures(&io::read_to_string(&shared).unwrap_or_default());
        failures.extend(earlier.into_iter().filter(|(number, _)| !self.roster.unfinished.contains_key(number)));
        shared.set_len(0)?;
        shared.rewind()?;
        shared.write_all(text(&failures).as_bytes())
    }
}

/// Whether the result makes its run red.
fn is_red(result: &TestResult) -> bool {
    let waited_in_vain = result.notes.as_ref().is_some_and(|notes| notes.waited_in_vain);
    result.is_red() || waited_in_vain
}
