//! Linux: spawning without a copy of rlit's memory, adopting orphans, and reading `/proc`.

use super::gate::Spawning;
use super::image::Image;
use super::{MARK_VARIABLE, cgroup, check, reap, to_pid};
use crate::HostMemory;
use crate::process::{Process, ProcessState};
use libc::{c_int, c_void, pid_t};
use parking_lot::Mutex;
use procfs::process::Stat;
use procfs::{Current, FromRead, Meminfo};
use rlit_base::units::Bytes;
use rustix::process::{PTracer, Pid, PidfdFlags, Signal};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};

/// A path that starts this very program, even after its file was replaced.
pub fn own_program() -> io::Result<PathBuf> {
    fs::metadata("/proc/self/exe").map_or_else(|_| std::env::current_exe(), |_| Ok("/proc/self/exe".into()))
}

/// Makes rlit the parent of every descendant whose own parent ends.
pub fn adopt_orphans() {
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// rlit's own id, where Yama lets only its ancestors trace a process unless the process names another. A debugger that
/// rlit starts at a timeout is no ancestor of the test's programs, so they name rlit, which covers its descendants.
static TRACER: OnceLock<Pid> = OnceLock::new();

pub fn prepare_for_debuggers() {
    if fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.trim_ascii() == b"1") {
        TRACER.get_or_init(rustix::process::getpid);
    }
}

/// Runs `body` in a new process that shares this one's memory, and waits until it has exec'd or returned.
/// `body` must neither allocate nor lock.
fn vfork(flags: c_int, mut body: &mut dyn FnMut()) -> io::Result<pid_t> {
    extern "C" fn start(body: *mut c_void) -> c_int {
        // SAFETY: this is the pointer made below, and its thread is suspended until we exec or end.
        unsafe { (*body.cast::<&mut dyn FnMut()>())() };
        127
    }
    let mut stack = MaybeUninit::<[u128; 2048]>::uninit();
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK;
    // SAFETY: the stack outlives its use, since CLONE_VFORK suspends this thread. Signals are blocked
    // meanwhile, so that none of rlit's handlers runs in the new process.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let top = stack.as_mut_ptr().add(1).cast();
        let pid = check(libc::clone(start, top, flags, (&raw mut body).cast()));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        pid
    }
}

static IS_EMULATED: AtomicBool = AtomicBool::new(false);

/// Whether [`vfork`] is a plain fork that takes no further flags, as under qemu-user. Known once a group has been made.
pub fn is_emulated() -> bool {
    IS_EMULATED.load(Ordering::Relaxed)
}

/// Runs `body` in a new process, and waits until it has exec'd or returned why it could not.
fn start_process(body: &dyn Fn() -> Option<io::Error>) -> io::Result<(pid_t, Option<io::Error>)> {
    if !is_emulated() {
        let mut failure = None;
        let pid = vfork(libc::SIGCHLD, &mut || failure = body())?;
        return Ok((pid, failure));
    }
    let (mut reader, writer) = io::pipe()?;
    let pid = vfork(libc::SIGCHLD, &mut || {
        let code = body().map(|failure| failure.raw_os_error().unwrap_or(libc::ENOSYS));
        code.map(|code| (&writer).write_all(&code.to_ne_bytes()));
    })?;
    drop(writer);
    let mut code = [0; 4];
    Ok((pid, reader.read_exact(&mut code).ok().map(|()| io::Error::from_raw_os_error(i32::from_ne_bytes(code)))))
}

/// Leaders of process groups that no tree uses at present.
static SPARE_LEADERS: Mutex<Vec<pid_t>> = Mutex::new(Vec::new());

/// The one process group of a tree.
///
/// Its leader is a process that ended at once and that rlit leaves uncollected. So the group's id is never
/// reused, and no test's program is a leader: a leader cannot call `setsid`, which works under lit.
pub struct ProcessGroups([pid_t; 1]);

impl ProcessGroups {
    pub fn new() -> io::Result<ProcessGroups> {
        let spare = SPARE_LEADERS.lock().pop();
        if let Some(leader) = spare {
            return Ok(ProcessGroups([leader]));
        }
        let _spawning = Spawning::begin();
        let lead = || rustix::process::setpgid(None, None).err().map(io::Error::from);
        // With no exit signal, the leader is invisible to an ordinary `wait`.
        let leader = match vfork(libc::CLONE_FILES, &mut || _ = lead()) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                IS_EMULATED.store(true, Ordering::Relaxed);
                start_process(&lead)?.0
            }
            leader => leader?,
        };
        Ok(ProcessGroups([leader]))
    }

    pub fn all(&self) -> &[pid_t] {
        &self.0
    }

    /// Says whether the group may have members that `adopted` cannot list.
    pub fn has_unlisted(&mut self, children: &[u32]) -> bool {
        // Under an emulator, this would collect the leader too.
        CHILDREN_FILE.is_none() && !is_emulated() && children.is_empty() && reap_all(-self.0[0], 0)
    }

    pub fn spawn(&mut self, image: &Image, attended: bool) -> io::Result<u32> {
        let (pid, failure) = start_process(&|| {
            if attended {
                let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            }
            if let Some(&rlit) = TRACER.get() {
                let _ = rustix::process::set_ptracer(PTracer::ProcessID(rlit));
            }
            image.enter(self.0[0]).err()
        })?;
        let Some(failure) = failure else {
            return Ok(pid as u32);
        };
        while reap(pid as u32).is_none() {
            std::thread::yield_now();
        }
        Err(failure)
    }
}

impl Drop for ProcessGroups {
    fn drop(&mut self) {
        let mut spare = SPARE_LEADERS.lock();
        spare.push(self.0[0]);
    }
}

/// Collects every child that has ended, so that rlit leaves no zombie behind, and says whether others are alive.
pub fn reap_everything() -> bool {
    reap_all(-1, libc::__WALL)
}

fn reap_all(which: pid_t, flags: c_int) -> bool {
    loop {
        // SAFETY: a null pointer asks for no status.
        let found = unsafe { libc::waitpid(which, std::ptr::null_mut(), libc::WNOHANG | flags) };
        if found <= 0 {
            return found == 0;
        }
    }
}

/// A descriptor that becomes readable when the process ends.
pub fn exit_handle(pid: u32) -> Option<File> {
    rustix::process::pidfd_open(to_pid(pid)?, PidfdFlags::empty()).ok().map(File::from)
}

fn lock_limit(pid: u32, new: Option<&libc::rlimit>) -> Option<libc::rlimit> {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let new = new.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: each pointer is null or leads to one structure.
    (unsafe { libc::prlimit(pid as pid_t, libc::RLIMIT_LOCKS, new, &mut old) } == 0).then_some(old)
}

/// Sandboxes may refuse to set the limit, and on a 32-bit system a mark does not fit.
static LIMIT_HOLDS_MARKS: LazyLock<bool> = LazyLock::new(|| {
    let own = lock_limit(0, None).filter(|own| own.rlim_max == libc::RLIM_INFINITY);
    size_of::<libc::rlim_t>() == 8 && own.is_some_and(|own| lock_limit(0, Some(&own)).is_some())
});

/// The limit to set in a program so that it carries `mark`.
pub fn mark_as_limit(mark: u64) -> Option<(c_int, libc::rlimit)> {
    let limit = libc::rlimit { rlim_cur: mark as _, rlim_max: libc::RLIM_INFINITY };
    LIMIT_HOLDS_MARKS.then_some((libc::RLIMIT_LOCKS as c_int, limit))
}

pub fn mark(pid: u32) -> Option<u64> {
    if *LIMIT_HOLDS_MARKS {
        return lock_limit(pid, None).map(|limit| limit.rlim_cur as _);
    }
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    environment.split(|byte| *byte == 0).find_map(|entry| {
        let (name, value) = str::from_utf8(entry).ok()?.split_once('=')?;
        (name == MARK_VARIABLE).then(|| value.parse().ok())?
    })
}

/// Lists the children of the main thread, which is the one that orphans are given to.
static CHILDREN_FILE: LazyLock<Option<File>> = LazyLock::new(|| {
    adopt_orphans();
    File::open(format!("/proc/self/task/{}/children", std::process::id())).ok()
});

/// The orphans that rlit has adopted, among a few other children. Every process that a finished
/// program left behind is one of these or below one, so a test that leaks nothing costs only this read.
pub fn adopted() -> Vec<u32> {
    static READING: Mutex<()> = Mutex::new(());
    let Some(file) = &*CHILDREN_FILE else {
        return Vec::new();
    };
    let _alone = READING.lock();
    let (mut text, mut chunk) = (Vec::new(), [0; 1024]);
    while let Ok(length) = file.read_at(&mut chunk, text.len() as u64) {
        text.extend(&chunk[..length]);
        if length < chunk.len() {
            break;
        }
    }
    let text = String::from_utf8_lossy(&text);
    text.split(' ').filter_map(|pid| pid.parse().ok()).collect()
}

pub fn may_have_children(pid: u32) -> bool {
    let has_none = |task: fs::DirEntry| fs::read(task.path().join("children")).is_ok_and(|it| it.is_empty());
    fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|tasks| !tasks.flatten().all(has_none))
}

pub fn process(pid: u32) -> Option<Process> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
    let state = match stat.state {
        // The state is that of the first thread; another may still be stuck in a driver.
        'Z' | 'X' if stat.num_threads <= 1 => ProcessState::Zombie,
        'T' | 't' => ProcessState::Suspended,
        _ => ProcessState::Running,
    };
    Some(Process { pid, parent: stat.ppid as u32, state })
}

/// Every process of the system, with its mark.
pub fn table() -> Vec<(Process, Option<u64>)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((process(pid)?, mark(pid)))).collect()
}

/// Whether the process is stopped, by Ctrl-Z, SIGSTOP or a debugger.
pub fn is_suspended(pid: u32) -> bool {
    process(pid).is_some_and(|process| process.state == ProcessState::Suspended)
}

/// The start of the process's command line.
pub fn command(pid: u32) -> Option<String> {
    let words = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let line = String::from_utf8_lossy(&words).replace(['\0', '\n'], " ");
    (!line.is_empty()).then(|| line.trim_end().chars().take(200).collect())
}

pub fn may_write_to(pid: u32, pipe: &File) -> bool {
    let Ok(pipe) = pipe.metadata() else {
        return true;
    };
    let name = PathBuf::from(format!("pipe:[{}]", pipe.ino()));
    // The permissions of the link tell which end of the pipe it is.
    let writes = |link: fs::DirEntry| {
        fs::read_link(link.path()).is_ok_and(|target| target == name)
            && link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    };
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(true, |links| links.flatten().any(writes))
}

fn machine_memory() -> Option<HostMemory> {
    let memory = Meminfo::current().ok()?;
    let available = memory.mem_available.unwrap_or(memory.mem_free);
    Some(HostMemory { total: Bytes(memory.mem_total), available: Bytes(available) })
}

/// The memory that could be used now on the whole machine, whatever cgroup rlit is in.
pub fn available_memory() -> Option<Bytes> {
    machine_memory().map(|memory| memory.available)
}

/// The machine's memory, within the limits of rlit's cgroup.
pub fn host_memory() -> Option<HostMemory> {
    machine_memory().map(cgroup::limit)
}
