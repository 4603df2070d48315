//! Unix: descriptors, files and signals. `linux.rs` and `bsd.rs` hold what those systems do differently.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
mod bsd;
mod group;
mod lifetime;
#[cfg(target_os = "linux")]
mod linux;

#[cfg(not(target_os = "linux"))]
use bsd as kernel;
#[cfg(target_os = "linux")]
use linux as kernel;

pub(super) use group::{Child, Group, await_running_spawns, kill, processes};
pub use kernel::{available_memory, own_program};
pub(super) use kernel::{command, may_have_children, may_write_to};
pub use lifetime::{child_main, die_by_signal, forbid_core_dumps, max_parallel_tests, on_interrupt, prepare};

use super::{Access, Interest};
use std::ffi::CString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

pub const NULL_DEVICE: &str = "/dev/null";

/// The longest pause between two looks at something that cannot be waited for.
const NAP: Duration = Duration::from_millis(20);

/// Turns C's -1 into the error.
fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

pub(super) fn file(end: impl Into<OwnedFd>) -> File {
    File::from(end.into())
}

/// The end to read from and the end to write to.
pub fn pipe() -> io::Result<(File, File)> {
    io::pipe().map(|(read, write)| (file(read), file(write)))
}

/// Only for a descriptor that no program shares.
pub fn set_nonblocking(file: &File, on: bool) -> io::Result<()> {
    // SAFETY: the descriptor is open, and FIONBIO reads one int.
    check(unsafe { libc::ioctl(file.as_raw_fd(), libc::FIONBIO, &libc::c_int::from(on)) }).map(drop)
}

/// Waits until one of `interests` is ready or `timeout` is over, and says which may be ready.
pub(super) fn wait(interests: &[Interest<'_>], mut timeout: Duration) -> Vec<bool> {
    let mut entry = |interest: &Interest<'_>| {
        let (file, events) = match *interest {
            Interest::Readable(file) => (Some(file), libc::POLLIN),
            Interest::Writable(file) => (Some(file), libc::POLLOUT),
            Interest::Exit(child) => {
                if child.handle.is_none() {
                    // With nothing to wait on, look again after a small part of its age.
                    let pause = child.started.elapsed() / 16;
                    timeout = timeout.min(pause.clamp(Duration::from_micros(50), NAP));
                }
                (child.handle.as_ref(), libc::POLLIN)
            }
        };
        libc::pollfd { fd: file.map_or(-1, File::as_raw_fd), events, revents: 0 }
    };
    let mut entries: Vec<_> = interests.iter().map(&mut entry).collect();
    let milliseconds = timeout.as_micros().div_ceil(1000) as libc::c_int;
    let waited = entries.iter().any(|entry| entry.fd >= 0)
        // SAFETY: the pointer and the length are those of one live vector.
        && unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds) } >= 0;
    if !waited {
        std::thread::sleep(timeout.min(NAP));
    }
    let is_ready = |entry: &libc::pollfd| entry.fd < 0 || entry.revents != 0;
    entries.iter().map(is_ready).collect()
}

pub(super) fn open(path: &Path, access: Access, stopped: &dyn Fn() -> bool) -> io::Result<File> {
    if !fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo()) {
        return access.options().open(path);
    }
    let mut options = access.options();
    options.custom_flags(libc::O_NONBLOCK);
    let mut opened = None;
    while !stopped() {
        match opened.take().map_or_else(|| options.open(path), Ok) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => std::thread::sleep(NAP),
            // Before its first writer comes, a reader would see the end at once.
            Ok(file) if access == Access::Read && !wait(&[Interest::Readable(&file)], NAP)[0] => {
                opened = Some(file);
            }
            result => return result.and_then(|file| set_nonblocking(&file, false).map(|()| file)),
        }
    }
    Err(super::tree::stopped_error())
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
        // SAFETY: both descriptors are open, and no value owns the one that is replaced.
        unsafe { libc::dup2(null.as_raw_fd(), libc::STDERR_FILENO) };
    }
}

/// Bytes that may still be written on the disk that holds `path`.
pub(super) fn free_space(path: &Path) -> Option<u64> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    let mut disk = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path is a C string, and the structure is read only after the call has filled it.
    let disk = unsafe {
        check(libc::statvfs(path.as_ptr(), disk.as_mut_ptr())).ok()?;
        disk.assume_init()
    };
    (disk.f_bavail as u128 * disk.f_frsize as u128).try_into().ok()
}

/// Whether rlit ran short of descriptors, processes or memory, which is no fault of the test.
pub fn is_exhaustion(error: &io::Error) -> bool {
    use libc::{EAGAIN, EMFILE, ENFILE, ENOMEM};
    matches!(error.raw_os_error(), Some(EMFILE | ENFILE | EAGAIN | ENOMEM))
}

pub fn is_executable(found: &Metadata) -> bool {
    found.is_file() && found.permissions().mode() & 0o111 != 0
}

/// Whether reading or writing the file could block, or never end.
pub fn is_stream(found: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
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

/// `SIGSEGV` for 11.
pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), str::to_owned)
}
