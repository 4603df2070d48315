//! Starts a tree's programs in a job object, which holds all their descendants.

use super::{check, command_line, status_number};
use crate::Launch;
use crate::process::{Process, ProcessState};
use parking_lot::Mutex;
use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, GetCurrentProcess, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_TERMINATE, QueryFullProcessImageNameW, TerminateProcess,
};

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    /// The standard library does not hand out the first thread of a process, which `ResumeThread` would need.
    fn NtResumeProcess(process: RawHandle) -> i32;
}

/// A job object whose processes die when its handle closes, as it does when rlit is killed.
pub(crate) struct Group(OwnedHandle);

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
        unsafe { TerminateJobObject(self.0.as_raw_handle(), crate::KILLED as u32) };
    }

    /// Says whether any others than `children` are alive.
    pub fn reap_strays(&mut self, children: &[u32]) -> bool {
        self.members().iter().any(|pid| !children.contains(pid))
    }

    /// The program joins the job before its first instruction, so nothing that it starts is outside the job.
    pub fn spawn(&mut self, launch: &Launch<'_>, _: crate::Signals, _attended: bool) -> io::Result<Child> {
        let stream = |number: usize| match launch.streams[number] {
            Some(file) => file.try_clone().map(Stdio::from),
            None => Ok(Stdio::inherit()),
        };
        let cwd = launch.cwd.unwrap_or(Path::new("."));
        // Windows would take a relative path from rlit's own folder.
        let mut command = Command::new(std::path::absolute(cwd.join(launch.program))?);
        command_line::add_arguments(&mut command, launch.argv.get(1..).unwrap_or_default());
        command.current_dir(cwd).env_clear().envs(launch.env);
        command.stdin(stream(0)?).stdout(stream(1)?).stderr(stream(2)?);
        // A process group of its own keeps Ctrl-C from it, so that rlit decides what becomes of the test.
        let mut child = command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED).spawn()?;
        // SAFETY: both handles are open.
        let started = unsafe {
            check(AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle())).and_then(|()| {
                match NtResumeProcess(child.as_raw_handle()) {
                    0.. => Ok(()),
                    status => Err(io::Error::other(format!("cannot resume the new process: status {status:#x}"))),
                }
            })
        };
        started.inspect_err(|_| _ = child.kill())?;
        Ok(Child(child.id(), Mutex::new(child)))
    }
}

pub(crate) struct Child(u32, Mutex<std::process::Child>);

impl Child {
    pub fn pid(&self) -> u32 {
        self.0
    }

    /// Never waits. A crash has a negative status here too.
    pub fn status(&self) -> Option<i32> {
        let mut child = self.1.lock();
        child.try_wait().map_or(Some(crate::KILLED), |status| status.map(status_number))
    }
}

/// The processes of `group`. Their parents are not known.
pub(crate) fn processes(group: Option<&Group>) -> Vec<(Process, bool)> {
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

pub(crate) fn kill(pid: u32) {
    if let Some(process) = open_process(pid, PROCESS_TERMINATE) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(process.as_raw_handle(), crate::KILLED as u32) };
    }
}

pub(crate) fn command(pid: u32) -> Option<String> {
    let process = open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION)?;
    let (mut name, mut length) = ([0; 1024], 1024);
    // SAFETY: the handle is open, and `length` is the size of the buffer.
    check(unsafe { QueryFullProcessImageNameW(process.as_raw_handle(), 0, name.as_mut_ptr(), &mut length) }).ok()?;
    Some(OsString::from_wide(&name[..length as usize]).to_string_lossy().into_owned())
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
