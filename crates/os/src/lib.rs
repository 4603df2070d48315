//! Every call into the operating system that the standard library lacks.
//!
//! A [`Tree`] holds the processes of one test, and a [`Pump`] waits for them while it empties their pipes.
//! Both are portable; what differs between systems is in `unix/` and `windows/`.

mod bounded;
mod clock;
mod echo;
mod environment;
mod files;
mod observe;
mod paths;
mod process;
mod program;
mod pump;
mod resident;
mod stamp;
mod starter;
mod tree;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as sys;
#[cfg(windows)]
use windows as sys;

pub use bounded::{BoundedOutput, Excerpt};
pub use clock::{around_suspension, now, recv_timeout, since};
pub use echo::{Audience, Echo};
pub use environment::{Env, own_variables, set_variable, variable_key};
pub use files::{open_regular_file, read_regular_file, write_atomically};
pub use observe::{Action, Call, Observer, check_observing, leader_and_ancestors, observe};
pub use paths::{real_path, with_ending, without_dots};
pub use program::{Captured, run_with_limit};
pub use pump::{KILLED, Member, Outlet, Pump, Unread};
pub use resident::{Resident, has_idle_residents, resident_is_idle};
pub use stamp::Stamp;
pub use starter::{Placement, Starter};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use sys::seccomp::extension::{Extension, Filter, Observed, observed};
pub use sys::{
    NULL_DEVICE, available_memory, child_main, create_shared_dir, die_by_signal, forbid_core_dumps, host_memory,
    is_executable, is_exhaustion, is_owned_by_user_or_root, is_stream, is_suspended, is_writable, link_program,
    max_parallel_tests, on_interrupt, open_shared, own_program, pipe, prepare, set_nonblocking, signal_description,
    signal_name, signal_number, silence_stderr, spawn_as_stand_in, status_number,
};
pub use tree::{Frozen, Inspector, Leftovers, Stop, Tree, end_survivors};

use rlit_base::units::Bytes;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;

/// A resource that `ulimit` can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    AddressSpace,
    Stack,
    OpenFiles,
    FileSize,
    CoreSize,
}

/// Settings that a program inherits and that rlit must not take on itself, since tests share its process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    pub umask: Option<u32>,
    /// `None` lifts the limit.
    pub resources: BTreeMap<Resource, Option<u64>>,
}

/// How the programs of a tree are started and waited for, where test drivers differ.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    pub signals: Signals,
    /// [`Tree::run_into`] gives a program rlit's own standard input, unless that is a terminal.
    pub inherits_input: bool,
    /// A program's output is not waited for to its end if a process that the program left holds it open.
    /// This is for programs that may start a server, and whose late output decides nothing.
    pub allows_background: bool,
    /// Set to the test's name if [`Tree::finish`] is to leave its processes running until [`end_survivors`].
    pub survives_as: Option<std::sync::Arc<str>>,
}

/// Which signals a program starts with ignored or blocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Signals {
    /// Those that rlit was started with, as under a shell.
    #[default]
    Inherited,
    /// The inherited ones, but SIGINT is always ignored and SIGXFSZ never.
    AsUnderLit,
    /// None, as under ctest.
    Reset,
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
            // The tools of MSYS cannot write through a handle that may only append.
            Access::Append if cfg!(windows) => options.write(true).create(true).truncate(false),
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

/// Waits until no other test's starting program holds a copy of a file that this thread has closed.
/// Until then, running a script that was just written could fail with "Text file busy".
pub fn release_written_files() {
    sys::await_running_spawns();
}

/// The host memory that this process and its children may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostMemory {
    pub total: Bytes,
    /// What could be used now, counting file caches that the system would drop.
    pub available: Bytes,
}

/// How many cores this process may use, given its CPU affinity and the quota of its cgroup.
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn stopped_error() -> io::Error {
    io::Error::other("the test was stopped")
}
