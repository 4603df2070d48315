//! Every call into the operating system that the standard library lacks.
//!
//! A [`Tree`] holds the processes of one test, and a [`Pump`] waits for them while it empties their pipes.
//! Both are portable; what differs between systems is in `unix/` and `windows.rs`.

mod helper;
mod kept;
mod pump;
mod tree;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as sys;
#[cfg(windows)]
use windows as sys;

pub use helper::Captured;
pub use kept::{Excerpt, Kept};
pub use pump::{KILLED, Member, Outlet, Pump, Unread};
pub use sys::{
    NULL_DEVICE, available_memory, child_main, create_shared_dir, die_by_signal, forbid_core_dumps, is_executable,
    is_exhaustion, is_stream, link_program, max_parallel_tests, on_interrupt, open_shared, own_program, pipe, prepare,
    set_nonblocking, signal_description, signal_name, silence_stderr, status_number,
};
pub use tree::{Leftovers, Stop, Tree};

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// The whole environment of a program.
pub type Env = BTreeMap<OsString, OsString>;

/// A resource that `ulimit` can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    AddressSpace,
    Stack,
    OpenFiles,
    FileSize,
    CoreSize,
}

/// Settings that a program inherits and that rlit must not take on itself, since tests share its process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub umask: Option<u32>,
    /// `None` lifts the limit.
    pub resources: BTreeMap<Resource, Option<u64>>,
}

/// Everything needed to start one program.
pub struct Launch<'a> {
    pub program: &'a Path,
    pub argv: &'a [OsString],
    pub env: &'a Env,
    pub cwd: Option<&'a Path>,
    /// Standard input, output and error; `None` is rlit's own.
    pub streams: [Option<&'a File>; 3],
    pub limits: &'a Limits,
}

/// How a redirection opens its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Truncate,
    Append,
}

impl Access {
    fn options(self) -> fs::OpenOptions {
        let mut options = File::options();
        match self {
            Access::Read => options.read(true),
            Access::Truncate => options.write(true).create(true).truncate(true),
            Access::Append => options.append(true).create(true),
        };
        options
    }

    /// Opens `path`. Waiting for the other end of a named pipe ends when `tree` is stopped.
    pub fn open(self, path: &Path, tree: &Tree) -> io::Result<File> {
        sys::open(path, self, &|| tree.stopped().is_some())
    }
}

/// One thing to wait for.
#[derive(Clone, Copy)]
enum Interest<'a> {
    Readable(&'a File),
    /// On Windows a write simply blocks.
    Writable(#[cfg_attr(windows, allow(dead_code))] &'a File),
    Exit(&'a sys::Child),
}

/// One row of the system's table of processes.
#[derive(Clone, Debug)]
struct Process {
    pid: u32,
    parent: u32,
    /// It has ended and holds nothing, but its parent has not yet asked for its status.
    zombie: bool,
}

/// Waits until no other test's starting program holds a copy of a file that this thread has closed.
/// Until then, running a script that was just written could fail with "Text file busy".
pub fn release_written_files() {
    sys::await_running_spawns();
}

/// Replaces `path` so that a reader sees the old file or the whole new one. A pipe or device is written in place.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let fill = |file: &File| {
        let mut buffered = io::BufWriter::new(file);
        write(&mut buffered)?;
        buffered.flush()
    };
    let old = fs::metadata(path).ok();
    // `/dev/stdout` may lead to a plain file, which must be added to and not replaced.
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|start| path.starts_with(start));
    if is_descriptor || old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&File::options().append(true).open(path)?);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    let draft = tempfile::Builder::new().prefix(".rlit-").make_in(folder, |draft| File::create_new(draft));
    let draft = match draft {
        // The folder is closed to us, but the file may not be.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return fill(&File::create(&target)?);
        }
        draft => draft?,
    };
    fill(draft.as_file())?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        let _ = draft.as_file().set_permissions(old.permissions());
    }
    match draft.persist(&target) {
        // A file mounted into a container cannot be replaced.
        Err(failed) if failed.error.kind() == io::ErrorKind::ResourceBusy => {
            fs::copy(failed.file.path(), &target).map(drop)
        }
        result => result.map(drop).map_err(|failed| failed.error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("report");
        write_atomically(&path, |out| out.write_all(b"old")).unwrap();
        let failed = write_atomically(&path, |out| {
            out.write_all(&[b'x'; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert_eq!(failed.unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
