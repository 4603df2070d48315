//! Windows: a job object holds each tree, and pipes are watched by looking at them in turn.
#![allow(unsafe_code)]

use super::process::{Process, ProcessState};
use super::{Access, HostMemory, Interest, Launch, Limits};
use parking_lot::Mutex;
use rlit_base::units::Bytes;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use windows_sys::Win32::Foundation::{ERROR_NO_SYSTEM_RESOURCES, ERROR_NOT_ENOUGH_MEMORY, ERROR_TOO_MANY_OPEN_FILES};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OPEN_REPARSE_POINT, GetDiskFreeSpaceExW};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetConsoleCtrlHandler, SetStdHandle};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, GetCurrentProcess, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_TERMINATE,
    QueryFullProcessImageNameW, TerminateProcess,
};

pub const NULL_DEVICE: &str = "NUL";

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// A job object whose processes die when its handle closes, as it does when rlit is killed.
pub(super) struct Group(OwnedHandle);

impl Group {
    pub fn new() -> io::Result<Group> {
        // SAFETY: the handle is checked and ours alone; the structure is plain data of the size given.
        unsafe {
            let job = CreateJobObjectW(null(), null());
            check((!job.is_null()).into())?;
            let group = Group(OwnedHandle::from_raw_handle(job));
            let mut limits: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = std::mem::zeroed();
            limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
            let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            check(SetInformationJobObject(job, class, (&raw const limits).cast(), size))?;
            Ok(group)
        }
    }

    fn members(&self) -> Vec<u32> {
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            ids: [usize; 4096],
        }
        let mut list = List { assigned: 0, listed: 0, ids: [0; 4096] };
        let (job, size) = (self.0.as_raw_handle(), size_of::<List>() as u32);
        // SAFETY: `List` is JOBOBJECT_BASIC_PROCESS_ID_LIST with a longer array, and its size is given.
        unsafe {
            QueryInformationJobObject(job, JobObjectBasicProcessIdList, (&raw mut list).cast(), size, null_mut())
        };
        list.ids.iter().take(list.listed as usize).map(|id| *id as u32).collect()
    }

    pub fn contains(&self, pid: u32) -> bool {
        self.members().contains(&pid)
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), super::KILLED as u32) };
    }

    /// Says whether any others than `children` are alive.
    pub fn reap_strays(&mut self, children: &[u32]) -> bool {
        self.members().iter().any(|pid| !children.contains(pid))
    }

    /// The program joins the job just after it starts. What it starts in that instant ends only with rlit.
    pub fn spawn(&mut self, launch: &Launch<'_>, _: super::Signals, _attended: bool) -> io::Result<Child> {
        let mut limits = launch.limits.clone();
        limits.resources.remove(&super::Resource::CoreSize);
        if limits != Limits::default() {
            return Err(io::Error::other("ulimit and umask do not exist on Windows"));
        }
        let stream = |number: usize| match launch.streams[number] {
            Some(file) => file.try_clone().map(Stdio::from),
            None => Ok(Stdio::inherit()),
        };
        let mut command = Command::new(launch.program);
        command.args(launch.argv.iter().skip(1)).env_clear().envs(launch.env);
        command.stdin(stream(0)?).stdout(stream(1)?).stderr(stream(2)?);
        command.current_dir(launch.cwd.unwrap_or(Path::new(".")));
        let child = command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?;
        // SAFETY: both handles are open. The call fails only for a program that has ended already.
        unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()) };
        Ok(Child(child.id(), Mutex::new(child)))
    }
}

pub(super) struct Child(u32, Mutex<std::process::Child>);

impl Child {
    pub fn pid(&self) -> u32 {
        self.0
    }

    /// Never waits. A crash has a negative status here too.
    pub fn status(&self) -> Option<i32> {
        let mut child = self.1.lock();
        child.try_wait().map_or(Some(super::KILLED), |status| status?.code())
    }
}

/// The processes of `group`. Their parents are not known.
pub(super) fn processes(group: Option<&Group>) -> Vec<(Process, bool)> {
    let row = |pid| (Process { pid, parent: 0, state: ProcessState::Running }, true);
    group.into_iter().flat_map(Group::members).map(row).collect()
}

fn open_process(pid: u32, access: u32) -> Option<OwnedHandle> {
    // SAFETY: the handle is checked and ours alone.
    unsafe {
        let process = OpenProcess(access, 0, pid);
        (!process.is_null()).then(|| OwnedHandle::from_raw_handle(process))
    }
}

pub(super) fn kill(pid: u32) {
    if let Some(process) = open_process(pid, PROCESS_TERMINATE) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(process.as_raw_handle(), super::KILLED as u32) };
    }
}

pub(super) fn command(pid: u32) -> Option<String> {
    let process = open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION)?;
    let (mut name, mut length) = ([0; 1024], 1024);
    // SAFETY: the handle is open, and `length` is the size of the buffer.
    check(unsafe { QueryFullProcessImageNameW(process.as_raw_handle(), 0, name.as_mut_ptr(), &mut length) }).ok()?;
    Some(OsString::from_wide(&name[..length as usize]).to_string_lossy().into_owned())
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
    io::pipe().map(|(read, write)| (file(read), file(write)))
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
    access.options().open(path)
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
    if crate::Stamp::of_last_write(&link) == crate::Stamp::of_last_write(program) {
        return Ok(());
    }
    let make = |draft: &Path| fs::copy(program, draft);
    let draft = tempfile::Builder::new().make_in(link.parent().unwrap_or(&link), make)?;
    draft.persist(&link).map(drop).map_err(|failed| failed.error)
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Windows has no signals; a crash is known by its exception code.
pub fn signal_name(signal: i32) -> String {
    format!("exception {:#x}", signal.wrapping_neg())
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

/// The exit status; that of a crash is negative.
pub fn status_number(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or(super::KILLED)
}

/// Windows writes none unless it is set up to.
pub fn forbid_core_dumps() {}

/// Ends this process as the program that it ran was ended.
pub fn die_by_signal(signal: i32) {
    std::process::exit(signal.wrapping_neg());
}

/// Puts rlit itself in a job, so that nothing that it starts outlives it.
pub fn prepare() {
    static JOB: OnceLock<Option<Group>> = OnceLock::new();
    JOB.get_or_init(|| {
        let job = Group::new().ok()?;
        // SAFETY: both handles are open.
        unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), GetCurrentProcess()) };
        Some(job)
    });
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
