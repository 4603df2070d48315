//! Every call into the operating system that the standard library lacks.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Instant;

/// The whole environment of a program.
pub type Env = BTreeMap<OsString, OsString>;

/// Prepares this process: descriptor limit, orphan adoption, the guard that ends tests if rlit is killed.
/// Called once, before the first test.
pub fn prepare() {}

/// Calls `on_first` on another thread at the first INT, TERM or HUP. A second signal ends every test and rlit at once.
pub fn on_interrupt(on_first: impl FnOnce() + Send + 'static) {}

/// Replaces `path` so that a reader sees the old file or the whole new one. A pipe or device is written in place.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = io::BufWriter::new(std::fs::File::create(path)?);
    write(&mut file)?;
    io::Write::flush(&mut file)
}

/// Host memory that could be used now.
pub fn available_memory() -> Option<crate::units::Bytes> {
    todo!()
}

/// Opens or creates a file that every user of the machine may read and write, following no link.
pub fn open_shared(path: &Path) -> io::Result<std::fs::File> {
    todo!()
}

/// Why a tree was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    TimedOut,
    Cancelled,
}

/// What a tree still had when it was ended.
#[derive(Debug, Default)]
pub struct Leftovers {
    /// Id and command of each process that outlived its test and was ended.
    pub leaked: Vec<(u32, String)>,
    /// Processes that would not die.
    pub unkillable: Vec<u32>,
}

/// All the processes of one test. Clones are handles to the same tree.
#[derive(Clone, Default)]
pub struct Tree {}

impl Tree {
    /// When the tree is killed; `None` stops the clock.
    pub fn set_deadline(&self, deadline: Option<Instant>) {}

    /// Kills the tree, from any thread, and refuses further programs.
    pub fn cancel(&self) {}

    pub fn stopped(&self) -> Option<Stop> {
        None
    }

    /// Whether `pid` is one of the tree's processes, at any depth.
    pub fn owns(&self, pid: u32) -> bool {
        todo!()
    }

    /// Ends whatever still runs and waits for it. Cheap when nothing does. The tree can be used again.
    pub fn end(&self) -> Leftovers {
        Leftovers::default()
    }

    /// Runs one program to its end with empty input. Of each stream, the head and tail are kept, `keep` bytes in all.
    pub fn capture(
        &self,
        argv: &[OsString],
        env: &Env,
        cwd: Option<&Path>,
        keep: usize,
    ) -> io::Result<Captured> {
        todo!()
    }

    /// Starts a long-lived helper with piped input and output; its standard error is rlit's.
    pub fn converse(
        &self,
        argv: &[OsString],
        env: &Env,
        cwd: Option<&Path>,
    ) -> io::Result<Conversation> {
        todo!()
    }
}

/// The pipes of a helper. It ends with its tree.
pub struct Conversation {
    pub pid: u32,
    pub input: io::PipeWriter,
    pub output: io::PipeReader,
}

pub struct Captured {
    /// The exit status, or -N for death by signal N.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// `SIGSEGV` for 11.
pub fn signal_name(signal: i32) -> String {
    todo!()
}
