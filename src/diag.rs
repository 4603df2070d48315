//! Messages for the user on standard error: where, what, and what to try.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

/// A line of a file, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: PathBuf,
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// How much a message matters; also the values of `--diagnostic-level`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Level {
    Error,
    Warning,
    Note,
}

static PRINTER: OnceLock<fn(&str)> = OnceLock::new();
static THRESHOLD: AtomicU8 = AtomicU8::new(Level::Note as u8);
static COUNTS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Hides messages that matter less than `level`. They are still counted.
pub fn set_threshold(level: Level) {
    THRESHOLD.store(level as u8, Ordering::Relaxed);
}

/// How many messages of this level the run has had.
pub fn count(level: Level) -> usize {
    COUNTS[level as usize].load(Ordering::Relaxed)
}

/// Prints `rlit: FILE:LINE: LEVEL: TEXT`. An error does not stop the run, but makes it exit with 2.
pub fn emit(level: Level, at: Option<&Location>, text: impl fmt::Display) {
    COUNTS[level as usize].fetch_add(1, Ordering::Relaxed);
    if level as u8 <= THRESHOLD.load(Ordering::Relaxed) {
        let place = at.map(|at| format!("{at}: ")).unwrap_or_default();
        let kind = ["error", "warning", "note"][level as usize];
        print(&format!("rlit: {place}{kind}: {text}\n"));
    }
}

pub fn warn(text: impl fmt::Display) {
    emit(Level::Warning, None, text);
}

pub fn note(text: impl fmt::Display) {
    emit(Level::Note, None, text);
}

/// Writes to standard error in one piece. Unlike `eprint!`, it survives a closed stream.
pub fn print(text: &str) {
    match PRINTER.get() {
        Some(printer) => printer(text),
        None => drop(std::io::stderr().write_all(text.as_bytes())),
    }
}

/// Hands the writing to whoever shares the terminal with these messages.
pub fn route(printer: fn(&str)) {
    PRINTER.get_or_init(|| printer);
}
