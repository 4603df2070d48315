//! `last`: the results that every run keeps, with the logs of its failures.
//!
//! A run pays for this unasked, and most of its results differ only in their paths and times. So each of those is a
//! short record that points at a sample of its kind. The samples and all other results follow as a results file.
//!
//! | part | content |
//! |---|---|
//! | first line | [`MAGIC`] and a random stamp |
//! | second line | the [`Origin`], as JSON |
//! | records | the sample's number, then the worker, start, time and path's length in little-endian, then the path |
//! | [`END`] and the results | as `-o` writes them. A sample's path is a NUL and its number |
//! | last line | the stamp again, which a file that was written only in part lacks |

use super::run::Run;
use crate::report::logs::{Logs, Wanted};
use crate::report::sink::Sink;
use crate::report::view::View;
use crate::store;
use anyhow::{Context, Result};
use rlit_base::diag;
use rlit_verdict::{TestName, TestResult};
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// The word that stands for these results where a file is taken.
pub const LAST: &str = "last";

const MAGIC: &str = "rlit's kept results, version 1, stamp ";
const END: u8 = u8::MAX;
const ROOM_FOR_LOGS: usize = 32 << 20;
/// How long to wait for another run that reads or writes the same file.
const PATIENCE: Duration = Duration::from_secs(10);

/// How a run was started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    pub folder: PathBuf,
    /// Absolute.
    pub paths: Vec<PathBuf>,
    /// All of them, with response files and ctest's spellings worked out.
    pub arguments: Vec<String>,
    pub has_tree: bool,
}

/// Keeps the run's results, in place of those of the last run from the same folder with the same paths.
pub struct Keeper(pub Origin);

impl Sink for Keeper {
    fn wanted_logs(&self) -> Wanted {
        Wanted::Troubled
    }

    fn finish(&mut self, run: &Run, logs: &Logs) {
        match write(&self.0, run, logs) {
            Err(error) if run.results.iter().any(|result| result.verdict().is_failure()) => {
                diag::warn(format_args!("cannot keep the results for `{LAST}`: {error}"));
            }
            _ => {}
        }
    }
}

/// Keeps a run that printed nothing, such as one that could not start.
pub fn keep(origin: &Origin, run: &Run) {
    Keeper(origin.clone()).finish(run, &Logs::default());
}

/// Notes an error in what the last run from this origin has kept, so that it is not taken for the run that failed.
pub fn record_error(origin: &Origin, error: &str) {
    let entry = store::entries(&name_of(origin)).into_iter().find_map(|path| Kept::open(&path));
    if let Some(mut run) = entry.and_then(|kept| read(kept).ok()).filter(|run| run.info.errors.is_empty()) {
        run.info.add_errors(vec![error.to_owned()]);
        keep(origin, &run);
    }
}

fn name_of(origin: &Origin) -> String {
    let mut hasher = DefaultHasher::new();
    origin.paths.iter().chain([&origin.folder]).for_each(|path| path.as_os_str().hash(&mut hasher));
    format!("{}{:016x}", store::RESULTS, hasher.finish())
}

/// The file is written in place, since replacing it would cost a short run more than all else here.
fn write(origin: &Origin, run: &Run, logs: &Logs) -> io::Result<()> {
    let (file, old_size) = store::open_file(&name_of(origin))?;
    lock(|| file.try_lock())?;
    let mut out = BufWriter::with_capacity(64 << 10, Counted { file: &file, size: 0 });
    let stamp = run.info.started.to_bits() ^ fastrand::u64(..);
    writeln!(out, "{MAGIC}{stamp:016x}")?;
    serde_json::to_writer(&mut out, origin)?;
    out.write_all(b"\n")?;

    let (mut samples, mut others, mut latest) = (Vec::new(), Vec::new(), 0);
    for (index, result) in run.results.iter().enumerate() {
        match sample_for(result, &mut samples, latest) {
            Some(sample) => write_record(&mut out, sample, result).map(|()| latest = sample)?,
            None => others.push(index),
        }
    }
    out.write_all(&[END])?;
    super::write_for_keeping(&View::for_keeping(run, logs, &others, &samples, ROOM_FOR_LOGS), &mut out)?;
    write!(out, "\n{stamp:016x}\n")?;
    out.flush()?;
    // Another run may have written since the old size was read. What is left of that lies beyond the last stamp.
    if out.get_ref().size < old_size { file.set_len(out.get_ref().size) } else { Ok(()) }
}

struct Counted<'a> {
    file: &'a File,
    size: u64,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|length| self.size += *length as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// On a file system with no locks, the stamps alone guard the file.
fn lock(attempt: impl Fn() -> Result<(), TryLockError>) -> io::Result<()> {
    let mut began = None;
    while let Err(TryLockError::WouldBlock) = attempt() {
        if began.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(io::Error::other("another rlit holds their file"));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// The number of a sample that equals `result` but for its path and times. `None` if it must be written in full.
fn sample_for(result: &TestResult, samples: &mut Vec<TestResult>, latest: usize) -> Option<usize> {
    let TestResult {
        name: TestName { suite, path, target },
        source_root,
        backend,
        implied_target,
        last,
        earlier,
        allowed_attempts,
        notes,
    } = result;
    if notes.is_some()
        || last.extra.is_some()
        || !earlier.is_empty()
        || last.verdict().is_failure()
        || path.len() > u16::MAX.into()
    {
        return None;
    }
    let is_alike = |sample: &TestResult| {
        (sample.verdict(), &sample.name.suite, &sample.name.target) == (last.verdict(), suite, target)
            && sample.implied_target == *implied_target
            && (&sample.source_root, &sample.backend, &sample.allowed_attempts)
                == (source_root, backend, allowed_attempts)
    };
    let found =
        samples.get(latest).is_some_and(is_alike).then_some(latest).or_else(|| samples.iter().position(is_alike));
    if found.is_none() && samples.len() < END.into() {
        samples.push(result.clone());
        let number = samples.len() - 1;
        samples[number].name.path = format!("\0{number}").into();
        return Some(number);
    }
    found
}

fn write_record(out: &mut impl Write, sample: usize, result: &TestResult) -> io::Result<()> {
    let (last, path, mut head) = (&result.last, result.name.path.as_bytes(), [sample as u8; 23]);
    head[1..5].copy_from_slice(&last.worker.to_le_bytes());
    head[5..13].copy_from_slice(&(last.started.as_nanos() as u64).to_le_bytes());
    head[13..21].copy_from_slice(&(last.elapsed.as_nanos() as u64).to_le_bytes());
    head[21..].copy_from_slice(&(path.len() as u16).to_le_bytes());
    out.write_all(&head).and_then(|()| out.write_all(path))
}

/// The absolute paths on this command line.
static PATHS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Has `last` stand for the last run of any of these tests, if there was one.
pub fn look_for(paths: Vec<PathBuf>) {
    PATHS.get_or_init(|| paths);
}

/// An entry that has been opened and read up to its records.
struct Kept {
    stamp: String,
    origin: Origin,
    rest: BufReader<File>,
}

impl Kept {
    fn open(path: &Path) -> Option<Kept> {
        let file = rlit_os::open_regular_file(path).ok()?;
        lock(|| file.try_lock_shared()).ok()?;
        let (mut rest, mut stamp, mut origin) = (BufReader::new(file), String::new(), String::new());
        rest.read_line(&mut stamp).and_then(|_| rest.read_line(&mut origin)).ok()?;
        Some(Kept { stamp: stamp.strip_prefix(MAGIC)?.to_owned(), origin: serde_json::from_str(&origin).ok()?, rest })
    }

    /// The newest run of the given paths, or else from this folder, or else of tests in or around this folder.
    fn find() -> Result<Kept> {
        let (here, given) = (std::env::current_dir()?, PATHS.get().map_or(&[][..], Vec::as_slice));
        let covers = |origin: &Origin, path: &PathBuf| {
            origin.paths.iter().any(|it| it.starts_with(path) || path.starts_with(it))
        };
        let rank = |Kept { origin, .. }: &Kept| {
            [given.iter().any(|path| covers(origin, path)), origin.folder == here, covers(origin, &here)]
                .iter()
                .position(|it| *it)
        };
        let all = store::entries(store::RESULTS).into_iter().filter_map(|path| Kept::open(&path));
        let best = all.filter_map(|kept| Some((rank(&kept)?, kept))).min_by_key(|(rank, _)| *rank);
        best.map(|(_, kept)| kept)
            .with_context(|| format!("`{LAST}`: no run from this folder, or of these tests, has been kept"))
    }
}

/// How the run that `last` stands for was started.
pub fn origin() -> Result<Origin> {
    Ok(Kept::find()?.origin)
}

impl Run {
    /// Reads what `-o` wrote, ours or lit's, or for the word `last` what the last run kept.
    pub fn read(path: &Path) -> Result<Run> {
        if path.as_os_str() == LAST { read(Kept::find()?) } else { Run::read_file(path) }
    }
}

fn read(Kept { stamp, mut rest, .. }: Kept) -> Result<Run> {
    let mut bytes = Vec::new();
    rest.read_to_end(&mut bytes)?;
    let damaged = || format!("`{LAST}`: the last run's results were not kept whole");
    let end = memchr::memmem::rfind(&bytes, format!("\n{stamp}").as_bytes()).with_context(damaged)?;
    let (records, results) = split_records(&bytes[..end]).with_context(damaged)?;
    let mut run = super::read::from_bytes(results).with_context(damaged)?;
    let mut samples = Vec::from_iter(run.results.extract_if(.., |result| result.name.path.starts_with('\0')));
    samples.sort_by_key(|sample| (sample.name.path.len(), sample.name.path.clone()));
    for (head, path) in records {
        let number = |from: usize, to: usize| head[from..to].iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte));
        let mut result = samples.get(usize::from(head[0])).with_context(damaged)?.clone();
        result.name.path = String::from_utf8_lossy(path).into();
        result.last.place(Duration::from_nanos(number(5, 13)), number(1, 5) as u32);
        result.last.set_elapsed(Duration::from_nanos(number(13, 21)));
        run.results.push(result);
    }
    Ok(run)
}

/// The head and the path of a record.
type Record<'a> = (&'a [u8; 23], &'a [u8]);

/// The records, and what follows them.
fn split_records(mut bytes: &[u8]) -> Option<(Vec<Record<'_>>, &[u8])> {
    let mut records = Vec::new();
    while *bytes.first()? != END {
        let (head, rest) = bytes.split_first_chunk::<23>()?;
        let (path, rest) = rest.split_at_checked(u16::from_le_bytes([head[21], head[22]]).into())?;
        records.push((head, path));
        bytes = rest;
    }
    Some((records, &bytes[1..]))
}
