//! Windows: a job object holds each tree, and pipes are watched by looking at them in turn.
#![allow(unsafe_code)]

mod command_line;
mod job;

pub use job::prepare;
pub(super) use job::{Child, Group, command, kill, processes};

use super::{Access, HostMemory, Interest};
use parking_lot::Mutex;
use rlit_base::units::Bytes;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};
use windows_sys::Win32::Foundation::{ERROR_NO_SYSTEM_RESOURCES, ERROR_NOT_ENOUGH_MEMORY, ERROR_TOO_MANY_OPEN_FILES};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OPEN_REPARSE_POINT, GetDiskFreeSpaceExW};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetConsoleCtrlHandler, SetStdHandle};
use windows_sys::Win32::System::Pipes::{CreatePipe, PeekNamedPipe};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

pub const NULL_DEVICE: &str = "NUL";

/// The default of 4 KiB would make a writer wait for each look that rlit takes at the pipe.
const PIPE_SIZE: u32 = 1 << 16;

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// A helper's descendants stay in the helper's own job.
pub(super) fn may_have_children(_pid: u32) -> bool {
    false
}

/// There are no signals to pass on.
pub fn spawn_as_stand_in(command: &mut Command) -> io::Result<std::process::Child> {
    command.spawn()
}

pub(super) fn ended_orphans() -> Vec<u32> {
    Vec::new()
}

pub(super) fn may_write_to(_pid: u32, _pipe: &File) -> bool {
    true
}

/// A new process inherits only the handles that are meant for it.
pub(super) fn await_running_spawns() {}

pub(super) fn file(end: impl Into<OwnedHandle>) -> File {
    File::from(end.into())
}

/// The end to read from and the end to write to.
pub fn pipe() -> io::Result<(File, File)> {
    let (mut read, mut write) = (null_mut(), null_mut());
    // SAFETY: the call is checked, and both handles are then ours alone.
    unsafe {
        check(CreatePipe(&mut read, &mut write, null(), PIPE_SIZE))?;
        Ok((File::from_raw_handle(read), File::from_raw_handle(write)))
    }
}

/// Writes stay blocking here; they end when the reader is killed.
pub fn set_nonblocking(_file: &File, _on: bool) -> io::Result<()> {
    Ok(())
}

/// Waits until one of `interests` is ready or `timeout` is over, and says which are ready.
pub(super) fn wait(interests: &[Interest<'_>], timeout: Duration) -> Vec<bool> {
    let is_ready = |interest: &Interest<'_>| match interest {
        Interest::Readable(file) => {
            let mut waiting = 0;
            // SAFETY: the handle is open, and only the count is asked for.
            let is_open_pipe =
                unsafe { PeekNamedPipe(file.as_raw_handle(), null_mut(), 0, null_mut(), &mut waiting, null_mut()) };
            is_open_pipe == 0 || waiting > 0
        }
        Interest::Writable(_) => true,
        Interest::Exit(child) => child.status().is_some(),
    };
    let start = Instant::now();
    loop {
        let ready: Vec<_> = interests.iter().map(is_ready).collect();
        if ready.contains(&true) || start.elapsed() >= timeout {
            return ready;
        }
        std::thread::sleep(Duration::from_micros(200).max(start.elapsed() / 16));
    }
}

pub(super) fn open(path: &Path, access: Access, _stopped: &dyn Fn() -> bool) -> io::Result<File> {
    let mut file = access.options().open(path)?;
    if access == Access::Append && file.metadata().is_ok_and(|found| found.is_file()) {
        file.seek(SeekFrom::End(0))?;
    }
    Ok(file)
}

/// Opens or creates a file, following no link. Who else may use it is up to its folder.
pub fn open_shared(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true);
    options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)
}

/// Creates a folder, unless it exists. Who else may use it is up to its parent.
pub fn create_shared_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Sends this process's standard error nowhere, also for the libraries that it loads later.
pub fn silence_stderr() {
    if let Ok(null) = File::options().write(true).open(NULL_DEVICE) {
        // SAFETY: the handle is never closed.
        unsafe { SetStdHandle(STD_ERROR_HANDLE, null.into_raw_handle()) };
    }
}

/// Bytes that may still be written on the disk that holds `path`.
pub(super) fn free_space(path: &Path) -> Option<u64> {
    let folder: Vec<u16> = path.parent()?.as_os_str().encode_wide().chain([0]).collect();
    let mut free = 0;
    // SAFETY: the name ends in a NUL, and only one number is asked for.
    check(unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &mut free, null_mut(), null_mut()) }).ok()?;
    Some(free)
}

/// Host memory that could be used now.
pub fn available_memory() -> Option<Bytes> {
    host_memory().map(|memory| memory.available)
}

pub fn host_memory() -> Option<HostMemory> {
    // SAFETY: the structure is plain data and holds its own size.
    unsafe {
        let mut memory: MEMORYSTATUSEX = std::mem::zeroed();
        memory.dwLength = size_of_val(&memory) as u32;
        check(GlobalMemoryStatusEx(&mut memory)).ok()?;
        Some(HostMemory { total: Bytes(memory.ullTotalPhys), available: Bytes(memory.ullAvailPhys) })
    }
}

/// Whether rlit ran short of handles or memory, which is no fault of the test.
pub fn is_exhaustion(error: &io::Error) -> bool {
    let codes = [ERROR_TOO_MANY_OPEN_FILES, ERROR_NOT_ENOUGH_MEMORY, ERROR_NO_SYSTEM_RESOURCES];
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// Windows has no Ctrl-Z.
pub fn is_suspended(_pid: u32) -> bool {
    false
}

/// Owners are not checked on Windows.
pub fn is_owned_by_user_or_root(_found: &Metadata) -> bool {
    true
}

pub(super) fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Only an attempt to write can tell otherwise.
pub fn is_writable(_folder: &Path) -> bool {
    true
}

pub fn is_executable(found: &Metadata) -> bool {
    found.is_file()
}

/// Whether reading or writing the file could block, or never end.
pub fn is_stream(found: &Metadata) -> bool {
    !found.is_file() && !found.is_dir()
}

/// Makes `link` another name for `program`: a copy, since links need a privilege.
pub fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    let link = link.with_extension("exe");
    let is_current = || crate::Stamp::of_last_write(&link) == crate::Stamp::of_last_write(program);
    if is_current() {
        return Ok(());
    }
    let make = |draft: &Path| {
        fs::copy(program, draft)?;
        File::options().write(true).open(draft)?.set_modified(program.metadata()?.modified()?)
    };
    let draft = tempfile::Builder::new().make_in(link.parent().unwrap_or(&link), make)?;
    // Another test may have made the same copy meanwhile. A file that is in use cannot be replaced.
    draft.persist(&link).map(drop).or_else(|failed| if is_current() { Ok(()) } else { Err(failed.error) })
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Windows has no signals; a crash is known by its exception code.
pub fn signal_name(signal: i32) -> String {
    match signal.wrapping_neg() {
        super::KILLED => "rlit".into(),
        code => format!("exception {code:#x}"),
    }
}

pub fn signal_number(_name: &str) -> Option<i32> {
    None
}

pub(super) fn send_signal(_pid: u32, _signal: i32) {}

pub(super) fn freeze(_pid: u32) {}

pub(super) fn thaw(_pid: u32) {}

pub fn signal_description(signal: i32) -> String {
    signal_name(signal)
}

/// The exit status; that of a crash is its exception code, which is negative.
/// Any other negative code is cut to a byte as on Unix, so that `exit(-1)` is not taken for a crash.
pub fn status_number(status: std::process::ExitStatus) -> i32 {
    match status.code().unwrap_or(super::KILLED) {
        code @ (0.. | super::KILLED) => code,
        code if matches!(code as u32, 0x8000_0001..=0x8000_ffff | 0xc000_0000..=0xc000_ffff) => code,
        code => (code & 0xff).max(1),
    }
}

/// Windows writes none unless it is set up to.
pub fn forbid_core_dumps() {}

/// Ends this process as the program that it ran was ended.
pub fn die_by_signal(signal: i32) {
    std::process::exit(signal.wrapping_neg());
}

/// Job objects do the work of the guard process.
pub fn child_main(_args: &[OsString]) -> Option<i32> {
    None
}

pub fn max_parallel_tests() -> usize {
    usize::MAX
}

/// Calls `on_first` on another thread at the first Ctrl-C. A second one ends every test and rlit at once.
pub fn on_interrupt(on_first: impl FnOnce() + Send + 'static) {
    static PENDING: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);
    unsafe extern "system" fn handle(_event: u32) -> i32 {
        let on_first = PENDING.lock().take();
        // An event that is not handled ends the process.
        on_first.map(|on_first| on_first()).is_some().into()
    }
    *PENDING.lock() = Some(Box::new(on_first));
    // SAFETY: the handler is a plain function. It is first removed, so that it is never there twice.
    unsafe {
        SetConsoleCtrlHandler(Some(handle), 0);
        SetConsoleCtrlHandler(Some(handle), 1);
    }
}
