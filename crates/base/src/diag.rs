//! Messages for the user on standard error: where, what, and what to try.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock, Weak};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Error,
    Warning,
    Note,
}

impl Level {
    pub const ALL: [Level; 3] = [Level::Error, Level::Warning, Level::Note];

    /// The word that messages and flags use.
    pub fn name(self) -> &'static str {
        match self {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "note",
        }
    }

    pub fn from_name(name: &str) -> Option<Level> {
        Level::ALL.into_iter().find(|level| level.name() == name)
    }
}

/// The errors and warnings that some work gave, whether or not they were printed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems {
    /// Each as `FILE:LINE: TEXT`, or the text alone.
    pub errors: Vec<String>,
    pub warnings: usize,
}

/// Gathers the errors and warnings that any thread emits for as long as it, or a clone of it, lives.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<Problems>>);

impl Recorder {
    pub fn start() -> Recorder {
        let problems = Arc::default();
        RECORDERS.lock().push(Arc::downgrade(&problems));
        Recorder(problems)
    }

    /// What has been emitted since [`Recorder::start`].
    pub fn problems(&self) -> Problems {
        self.0.lock().clone()
    }
}

static RECORDERS: Mutex<Vec<Weak<Mutex<Problems>>>> = Mutex::new(Vec::new());
static PRINTER: OnceLock<fn(&str)> = OnceLock::new();
static THRESHOLD: AtomicU8 = AtomicU8::new(Level::Note as u8);

/// Hides messages that matter less than `level`. They are still recorded.
pub fn set_threshold(level: Level) {
    THRESHOLD.store(level as u8, Ordering::Relaxed);
}

/// Prints `rlit: FILE:LINE: LEVEL: TEXT`. An error does not stop the run, but makes it exit with 2.
pub fn emit(level: Level, at: Option<&Location>, text: impl fmt::Display) {
    let (place, text) = (at.map(|at| format!("{at}: ")).unwrap_or_default(), text.to_string());
    record(level, &place, &text);
    if level as u8 <= THRESHOLD.load(Ordering::Relaxed) {
        print(&format!("rlit: {place}{}: {text}\n", level.name()));
    }
}

fn record(level: Level, place: &str, text: &str) {
    let mut recorders = RECORDERS.lock();
    recorders.retain(|recorder| recorder.strong_count() > 0);
    for problems in recorders.iter().filter_map(Weak::upgrade) {
        match level {
            Level::Error => problems.lock().errors.push(format!("{place}{text}")),
            Level::Warning => problems.lock().warnings += 1,
            Level::Note => {}
        }
    }
}

pub fn warn(text: impl fmt::Display) {
    emit(Level::Warning, None, text);
}

pub fn note(text: impl fmt::Display) {
    emit(Level::Note, None, text);
}

/// A control character as its visible symbol (`␛`), so that names which differ by one stay apart.
pub fn visible(c: char) -> char {
    match c {
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or(c),
        '\x7f' => '\u{2421}',
        '\u{80}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}

/// `text` with each control character as its symbol, except those in `kept`.
pub fn with_symbols<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let is_replaced = |c: char| c.is_control() && !kept.contains(&c);
    // A listing can be megabytes of plain ASCII. With no early exit, this loop checks many bytes at a time.
    let line_end = if kept.contains(&'\n') { b'\n' } else { b' ' };
    let is_plain =
        text.bytes().fold(true, |is_plain, byte| is_plain & (matches!(byte, b' '..=b'~') | (byte == line_end)));
    if is_plain || !text.contains(is_replaced) {
        return text.into();
    }
    text.chars().map(|c| if is_replaced(c) { visible(c) } else { c }).collect()
}

/// A message with nothing in it that a terminal would obey. Messages quote the names of users' files.
pub fn printable(message: &str) -> Cow<'_, str> {
    with_symbols(message, &['\t', '\n', '\r'])
}

/// Writes to standard error in one piece. Unlike `eprint!`, it survives a closed stream.
pub fn print(text: &str) {
    let text = &printable(text);
    match PRINTER.get() {
        Some(printer) => printer(text),
        None => drop(std::io::stderr().write_all(text.as_bytes())),
    }
}

/// Sends all later messages to `printer`. The reporter uses this to keep them in order with the result lines.
pub fn route(printer: fn(&str)) {
    PRINTER.get_or_init(|| printer);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorder_has_what_any_thread_emitted_during_its_life() {
        record(Level::Error, "", "before the recorder");
        let recorder = Recorder::start();
        std::thread::spawn(|| record(Level::Error, "a.test:3: ", "recorded")).join().unwrap();
        record(Level::Warning, "", "recorded too");
        // Other tests emit messages at the same time.
        let Problems { errors, warnings } = recorder.problems();
        assert!(errors.iter().any(|error| error == "a.test:3: recorded") && warnings > 0);
        assert!(!errors.iter().any(|error| error == "before the recorder"));
    }
}
