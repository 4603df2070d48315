//! Keeps the logs that reports will need, in bounded memory: what does not fit goes to a temporary file.

use super::{markup, notes};
use rlit_base::diag;
use rlit_verdict::TestResult;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// The logs of failures may take this much memory, and all other logs as much again.
const MEMORY: usize = 8 << 20;
/// Small logs are gathered up to this size, to save writes.
const BATCH: usize = 256 << 10;
/// The size of the excerpt that stays in memory when a failure's log does not fit there.
const EXCERPT: usize = 1 << 10;

/// Whose logs the reports need.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wanted {
    #[default]
    None,
    /// Of tests that failed, were rerun, or were stopped while they ran.
    Troubled,
    All,
}

/// Whether a test failed, was rerun, or was stopped while it ran. Most reports carry the logs of these alone.
pub fn is_troubled(result: &TestResult) -> bool {
    let was_cut_off = notes::was_stopped(result) && !result.last.elapsed.is_zero();
    result.verdict().is_failure() || !result.earlier.is_empty() || was_cut_off
}

/// Where one log lies in the spool.
struct Span {
    /// The places of the result in the run and of the attempt in the result.
    key: (usize, usize),
    start: u64,
    length: usize,
}

#[derive(Default)]
pub struct Logs {
    wanted: Wanted,
    /// The bytes in memory of ordinary logs, and of the last logs of failures.
    in_memory: [usize; 2],
    /// In order of their keys.
    spans: Vec<Span>,
    /// The spool is the first `written` bytes of `file`, and then `batch`.
    file: Option<File>,
    written: u64,
    batch: Vec<u8>,
    /// Writing to `file` failed, so nothing more is spooled.
    full: bool,
}

impl Logs {
    pub fn new(wanted: Wanted) -> Logs {
        Logs { wanted, ..Logs::default() }
    }

    /// Drops, keeps or moves out the logs of the result at `index`. Results come in order.
    /// A failure always keeps at least an excerpt of its last log.
    pub fn take(&mut self, index: usize, result: &mut TestResult) {
        let (failed, last) = (result.verdict().is_failure(), result.earlier.len());
        let troubled = is_troubled(result);
        let reported = self.wanted == Wanted::All || (troubled && self.wanted == Wanted::Troubled);
        for (place, kept) in result.logs_mut().enumerate() {
            let mut log = std::mem::take(kept);
            let decisive = failed && place == last;
            if !(reported || decisive) || log.is_empty() {
                continue;
            }
            let used = &mut self.in_memory[usize::from(decisive)];
            if *used + log.len() <= MEMORY {
                *used += log.len();
                log.shrink_to_fit();
                *kept = log;
                continue;
            }
            if decisive || self.full {
                let text = String::from_utf8_lossy(&log);
                *kept = markup::excerpt(&text, EXCERPT).as_bytes().to_vec();
            }
            if reported && !self.full {
                self.spool((index, place), &log);
            }
        }
    }

    fn spool(&mut self, key: (usize, usize), log: &[u8]) {
        self.spans.push(Span { key, start: self.written + self.batch.len() as u64, length: log.len() });
        self.batch.extend_from_slice(log);
        if self.batch.len() >= BATCH
            && let Err(error) = self.write_batch()
        {
            self.full = true;
            diag::warn(format_args!(
                "cannot keep test logs in {}: {error}; reports get only the start and end of later logs",
                std::env::temp_dir().display()
            ));
        }
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.batch)?;
        self.written += self.batch.len() as u64;
        self.batch.clear();
        Ok(())
    }

    fn span(&self, key: (usize, usize)) -> Option<&Span> {
        let found = self.spans.binary_search_by_key(&key, |span| span.key);
        self.spans.get(found.ok()?)
    }

    /// The length of a log that was moved out.
    pub fn length(&self, index: usize, attempt: usize) -> Option<usize> {
        self.span((index, attempt)).map(|span| span.length)
    }

    /// A log that was moved out. Not to be called before the last [`Logs::take`].
    pub fn read(&self, index: usize, attempt: usize) -> Option<String> {
        let span = self.span((index, attempt))?;
        if let Some(start) = span.start.checked_sub(self.written) {
            let bytes = &self.batch[start as usize..][..span.length];
            return Some(String::from_utf8_lossy(bytes).into_owned());
        }
        let mut file = self.file.as_ref()?;
        let mut bytes = vec![0; span.length];
        let sought = file.seek(SeekFrom::Start(span.start));
        Some(match sought.and_then(|_| file.read_exact(&mut bytes)) {
            Ok(()) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => format!("[rlit could not read this log back: {error}]\n"),
        })
    }
}
