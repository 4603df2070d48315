//! Unix: descriptors, files and signals. `linux.rs` and `bsd.rs` hold what those systems do differently.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
mod bsd;
#[cfg(target_os = "linux")]
mod cgroup;
mod descriptors;
mod dispositions;
mod gate;
mod group;
mod image;
mod lifetime;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) mod seccomp;
mod signals;
mod stand_in;
mod whole_run;

#[cfg(not(target_os = "linux"))]
use bsd as kernel;
#[cfg(target_os = "linux")]
use linux as kernel;

pub use descriptors::max_parallel_tests;
pub(super) use gate::await_running_spawns;
pub(super) use group::{Child, Group, processes};
pub use kernel::{available_memory, host_memory, is_suspended, own_program};
pub(super) use kernel::{command, may_have_children, may_write_to};
pub use lifetime::{child_main, die_by_signal, forbid_core_dumps, prepare};
pub use signals::on_interrupt;
pub use stand_in::spawn_as_stand_in;

use super::{Access, Interest};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

pub const NULL_DEVICE: &str = "/dev/null";

/// Carries a tree's mark where a resource limit cannot.
const MARK_VARIABLE: &str = "RLIT_PROCESS_TREE";

/// The longest pause between two looks at something that cannot be waited for.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Turns C's -1 into the error.
fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

pub(crate) fn to_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

/// Sends a signal to a process, which may have ended already.
fn send(pid: u32, signal: Signal) {
    if let Some(pid) = to_pid(pid) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

pub(super) fn kill(pid: u32) {
    send(pid, Signal::KILL);
}

/// Collects a child if it has ended, and returns its exit status, or -N for death by signal N.
fn reap(pid: u32) -> Option<i32> {
    use std::os::unix::process::ExitStatusExt;
    match rustix::process::waitpid(Some(to_pid(pid)?), WaitOptions::NOHANG) {
        Ok(ended) => ended.map(|(_, status)| status_number(ExitStatusExt::from_raw(status.as_raw()))),
        // Its status is lost, so it must not count as a success.
        Err(_) => Some(super::KILLED),
    }
}

/// The adopted processes that have ended and that nobody has collected.
pub(super) fn ended_orphans() -> Vec<u32> {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let has_ended = |pid| matches!(waitid(WaitId::Pid(pid), look), Ok(Some(_)));
    kernel::adopted().into_iter().filter(|&pid| to_pid(pid).is_some_and(has_ended)).collect()
}

pub(super) fn file(end: impl Into<OwnedFd>) -> File {
    File::from(end.into())
}

/// The end to read from and the end to write to.
pub fn pipe() -> io::Result<(File, File)> {
    io::pipe().map(|(read, write)| (file(read), file(write)))
}

/// Call this only on a descriptor that no program shares, since the setting belongs to all its copies.
pub fn set_nonblocking(file: &File, on: bool) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(file, on)?)
}

/// Waits until one of `interests` is ready or `timeout` is over, and says which may be ready.
pub(super) fn wait(interests: &[Interest<'_>], mut timeout: Duration) -> Vec<bool> {
    let mut entries = Vec::with_capacity(interests.len());
    for interest in interests {
        match *interest {
            Interest::Readable(file) => entries.push(PollFd::new(file, PollFlags::IN)),
            Interest::Writable(file) => entries.push(PollFd::new(file, PollFlags::OUT)),
            Interest::Exit(Child { handle: Some(handle), .. }) => entries.push(PollFd::new(handle, PollFlags::IN)),
            Interest::Exit(child) => {
                // With no descriptor to wait on, look again after a small part of the program's age.
                let pause = child.started.elapsed() / 16;
                timeout = timeout.min(pause.clamp(Duration::from_micros(50), POLL_INTERVAL));
            }
        }
    }
    if entries.is_empty() || poll(&mut entries, Timespec::try_from(timeout).ok().as_ref()).is_err() {
        std::thread::sleep(timeout.min(POLL_INTERVAL));
    }
    let mut entries = entries.iter();
    let may_be_ready = |interest: &Interest<'_>| {
        matches!(interest, Interest::Exit(Child { handle: None, .. }))
            || entries.next().is_some_and(|entry| !entry.revents().is_empty())
    };
    interests.iter().map(may_be_ready).collect()
}

/// Opens a file for reading. A named pipe does not make this wait for a writer.
pub(super) fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Opens a file for a redirection. The wait for the other end of a named pipe ends once `stopped` is true.
pub(super) fn open(path: &Path, access: Access, stopped: &dyn Fn() -> bool) -> io::Result<File> {
    if !fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo()) {
        return access.options().open(path);
    }
    let mut options = access.options();
    options.custom_flags(libc::O_NONBLOCK);
    let mut opened = None;
    while !stopped() {
        match opened.take().map_or_else(|| options.open(path), Ok) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => std::thread::sleep(POLL_INTERVAL),
            // Before its first writer comes, a reader would see the end at once.
            Ok(file) if access == Access::Read && !wait(&[Interest::Readable(&file)], POLL_INTERVAL)[0] => {
                opened = Some(file);
            }
            result => return result.and_then(|file| set_nonblocking(&file, false).map(|()| file)),
        }
    }
    Err(super::stopped_error())
}

/// Opens or creates a file that every user of the machine may read and write, following no link.
pub fn open_shared(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true);
    options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    // In a sticky folder, Linux refuses O_CREAT on another user's file even when it exists.
    let file = match options.clone().create_new(true).open(path) {
        Ok(file) => {
            // The umask must not apply. Some file systems have no permissions to set.
            let _ = file.set_permissions(fs::Permissions::from_mode(0o666));
            file
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => options.open(path)?,
        Err(error) => return Err(error),
    };
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a plain file"));
    }
    Ok(file)
}

/// Creates a folder in which every user of the machine may make files, unless it exists.
pub fn create_shared_dir(path: &Path) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    match fs::create_dir(path) {
        Ok(()) => fs::set_permissions(path, fs::Permissions::from_mode(0o1777)),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Sends this process's standard error, and that of the libraries in it, nowhere.
pub fn silence_stderr() {
    if let Ok(null) = File::options().write(true).open(NULL_DEVICE) {
        let _ = rustix::stdio::dup2_stderr(null);
    }
}

/// Bytes that may still be written on the disk that holds `path`.
pub(super) fn free_space(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Whether the file belongs to the user who runs rlit or to root, so that no other user can have planted it.
pub fn is_owned_by_user_or_root(found: &Metadata) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&found.uid())
}

/// Whether rlit ran short of descriptors, processes or memory, which is no fault of the test.
pub fn is_exhaustion(error: &io::Error) -> bool {
    use libc::{EAGAIN, EMFILE, ENFILE, ENOMEM};
    matches!(error.raw_os_error(), Some(EMFILE | ENFILE | EAGAIN | ENOMEM))
}

/// Whether this user may create files in `folder`.
pub fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
}

pub fn is_executable(found: &Metadata) -> bool {
    found.is_file() && found.permissions().mode() & 0o111 != 0
}

/// Whether reading or writing the file could block, or never end.
pub fn is_stream(found: &Metadata) -> bool {
    let is_null = || fs::metadata(NULL_DEVICE).is_ok_and(|null| null.rdev() == found.rdev());
    !found.is_file() && !found.is_dir() && !is_null()
}

/// Makes `link` another name for `program`. Several threads may do so at once.
pub fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    if fs::read_link(link).is_ok_and(|old| old == program) {
        return Ok(());
    }
    let make = |draft: &Path| std::os::unix::fs::symlink(program, draft);
    let draft = tempfile::Builder::new().make_in(link.parent().unwrap_or(link), make)?;
    draft.persist(link).map_err(|failed| failed.error)
}

/// `Segmentation fault` for 11.
pub fn signal_description(signal: i32) -> String {
    // SAFETY: the text is checked for null and copied at once.
    let text = unsafe {
        let text = libc::strsignal(signal);
        (!text.is_null()).then(|| std::ffi::CStr::from_ptr(text).to_string_lossy().into_owned())
    };
    text.unwrap_or_else(|| signal_name(signal))
}

/// The exit status, or -N for death by signal N.
pub fn status_number(status: std::process::ExitStatus) -> i32 {
    use std::os::unix::process::ExitStatusExt;
    (status.code()).unwrap_or_else(|| status.signal().map_or(super::KILLED, |signal| -signal))
}

/// The number of a signal that asks a program to end, such as `SIGTERM`.
pub fn signal_number(name: &str) -> Option<i32> {
    let signals = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
    signals.into_iter().find(|&signal| signal_name(signal) == name)
}

pub(super) fn send_signal(pid: u32, signal: i32) {
    if let Some(signal) = Signal::from_named_raw(signal) {
        send(pid, signal);
    }
}

/// Stops the process until [`thaw`], or until it is killed.
pub(super) fn freeze(pid: u32) {
    send(pid, Signal::STOP);
}

pub(super) fn thaw(pid: u32) {
    send(pid, Signal::CONT);
}

/// `SIGSEGV` for 11.
pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), str::to_owned)
}
