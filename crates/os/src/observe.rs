//! Reports which files a piece of work uses: on its own thread, and in every thread and process that it starts.
//!
//! The kernel does the reporting, so built-in commands, scripts and static programs are all seen alike.
#![cfg_attr(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))), allow(dead_code))]

use std::path::PathBuf;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use super::sys::seccomp::{check_observing, leader_and_ancestors, observe};

/// Is told of each call before the call takes effect. The caller waits meanwhile. Results of calls are not reported.
pub trait Observer: Send + Sync {
    /// `thread` is the system's id of the thread that makes the call.
    fn before(&self, thread: u32, call: Call);

    /// Is asked after [`Observer::before`]. If it says no, the call fails and has no effect.
    fn allows(&self, _thread: u32) -> bool {
        true
    }

    /// Is given, before any call, a way to ask whether the work or anything that it started is still running.
    fn began(&self, _is_running: Box<dyn Fn() -> bool + Send>) {}
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// `path` is absolute. `follow` says whether a symbolic link at its end is followed.
    File {
        action: Action,
        path: PathBuf,
        follow: bool,
        /// It creates the path with no permission for other users, as `mkstemp` and `mkdtemp` do.
        is_private: bool,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    /// Gives a socket a name that is not a path: `@name` for a local one, or the address on which rlit itself listens.
    BindName(Vec<u8>),
    /// Connects to a socket by a name that is not a path.
    ConnectName(Vec<u8>),
    /// Opens the way to the network: a socket that can send at once, or one that listens.
    Network,
    /// Takes this port for a socket. With 0, the system picks a free one.
    BindPort(u16),
    /// Connects or sends to this address.
    ConnectPort(std::net::SocketAddr),
    /// Takes an exclusive `flock` on an open file or folder.
    Lock(PathBuf),
    /// Asks for the name of the machine.
    HostName,
    /// Something whose effects cannot be followed, in words that continue "it ...".
    Opaque(&'static str),
    /// A system call, by its number, that is neither followed nor known to be harmless.
    Unknown(i32),
    /// Observing may have changed what the work did, for a reason in words that continue "it ...".
    Disturbed(&'static str),
    /// Starts an observer of its own, which the kernel refuses to work that is observed already.
    Observe,
}

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Asks whether it exists, or for its size, permissions or link target.
    Probe,
    /// Asks for all that the system keeps about it, with its times and hard links.
    Stat,
    Read,
    Run,
    List,
    /// Makes it, and fails if it exists.
    Create,
    /// Makes it, or empties it.
    Overwrite,
    /// Empties it, and fails if it is missing.
    Truncate,
    /// Makes it, or opens it for writing as it is.
    Touch,
    /// Makes it, or opens it to be read or appended to as well as written.
    Extend,
    /// Changes it and keeps some of what it was, as a change of its permissions does. Fails if it is missing.
    Update,
    Remove,
    /// Gives it a second name.
    HardLink,
    /// Connects to the local socket there.
    Connect,
}

/// Says why [`observe`] cannot work on this machine, if it cannot.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn check_observing() -> Result<(), String> {
    Err("that needs Linux on x86-64 or AArch64".to_owned())
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn leader_and_ancestors(_thread: u32) -> impl Iterator<Item = u32> {
    std::iter::empty()
}

/// Does `work`, and tells `observer` that it was not observed.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn observe<T: Send>(observer: std::sync::Arc<dyn Observer>, work: impl FnOnce() -> T + Send) -> T {
    observer.before(0, Call::Opaque("could not be observed"));
    work()
}
