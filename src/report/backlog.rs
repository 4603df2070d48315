//! `--live`: the lines that tests have printed and that are still to be shown.
//!
//! A test never waits for whoever reads rlit's output, since it may hold a card. So what that reader has not taken yet
//! goes to a temporary file, and beyond a limit it is left out.

use super::markup;
use super::terminal::console;
use parking_lot::Mutex;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use tempfile::SpooledTempFile;

const IN_MEMORY: usize = 1 << 20;
const IN_ALL: u64 = 256 << 20;

const LEFT_OUT: &str = "rlit: --live leaves out lines here, since they come faster than they are read\n";

pub struct Backlog(Mutex<State>);

struct State {
    store: SpooledTempFile,
    /// The unread lines lie between these two places in `store`.
    read: u64,
    written: u64,
    /// Nothing more is taken until all has been read.
    is_full: bool,
}

/// What a reader of the backlog is to do next.
#[derive(Clone, Copy)]
pub enum Part {
    /// Print this many bytes.
    Lines(u64),
    SayLeftOut,
}

impl Default for State {
    fn default() -> State {
        State { store: SpooledTempFile::new(IN_MEMORY), read: 0, written: 0, is_full: false }
    }
}

impl Backlog {
    pub fn new() -> Backlog {
        Backlog(Mutex::default())
    }

    /// Adds `output` with `test` before each line. `announce` is called before any other thread can add more.
    pub fn add(&self, test: &str, output: &[u8], announce: impl FnOnce(Part)) {
        if self.0.lock().is_full {
            return;
        }
        let (mark, output) = (format!("[{}] ", markup::plain(test)), String::from_utf8_lossy(output));
        let lines = output.lines().flat_map(|line| line.trim_matches('\r').split('\r'));
        let text: String = lines.flat_map(|line| [&mark, line, "\n"]).collect();
        let State { store, written, is_full, .. } = &mut *self.0.lock();
        let mut append = || store.seek(SeekFrom::Start(*written)).and_then(|_| store.write_all(text.as_bytes()));
        if *is_full {
            return;
        } else if *written > IN_ALL || append().is_err() {
            *is_full = true;
            return announce(Part::SayLeftOut);
        }
        *written += text.len() as u64;
        announce(Part::Lines(text.len() as u64));
    }

    /// Writes to the console what [`Backlog::add`] announced.
    pub fn print(&self, part: Part) {
        if let Part::Lines(length) = part {
            let lines = BufReader::with_capacity(length.min(1 << 16) as usize, self.take(length)).lines();
            lines.map_while(Result::ok).for_each(|line| console::write(&(line + "\n")));
        } else {
            console::write(LEFT_OUT);
        }
        let state = &mut *self.0.lock();
        if matches!(part, Part::SayLeftOut) || (state.read == state.written && !state.is_full) {
            *state = State::default();
        }
    }
}

impl Read for &Backlog {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let State { store, read, .. } = &mut *self.0.lock();
        store.seek(SeekFrom::Start(*read))?;
        store.read(buffer).inspect(|length| *read += *length as u64)
    }
}
