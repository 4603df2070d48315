//! Starts a tree's programs so that all their descendants can be recognised later.
//!
//! A process group is not enough, since a daemon leaves it. So each tree also has a mark that is inherited
//! and that nothing clears: on Linux the soft limit on file locks, which the kernel keeps but does not use.
//! Where that cannot be set, the mark is an environment variable.

use super::{check, kernel, lifetime};
use crate::os::{Launch, Process, Resource};
use libc::{c_char, c_int, pid_t};
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

pub const MARK_VARIABLE: &str = "RLIT_PROCESS_TREE";

/// The upper half of every mark of this rlit. It is random, because process ids repeat between containers.
pub static RUN: LazyLock<u32> = LazyLock::new(|| (RandomState::new().hash_one(0) >> 34) as u32 | 1 << 30);

pub struct Group {
    mark: u64,
    ids: kernel::ProcessGroups,
    /// Adopted members. Once they have ended, a mark in their environment can no longer be read.
    adopted: Vec<u32>,
}

impl Group {
    pub fn new() -> io::Result<Group> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Ok(Group {
            mark: u64::from(*RUN) << 32 | u64::from(NEXT.fetch_add(1, Ordering::Relaxed)),
            ids: kernel::ProcessGroups::new()?,
            adopted: Vec::new(),
        })
    }

    pub fn contains(&self, pid: u32) -> bool {
        self.adopted.contains(&pid) || self.is_in_process_group(pid) || kernel::mark(pid) == Some(self.mark)
    }

    fn is_in_process_group(&self, pid: u32) -> bool {
        // SAFETY: takes only a number.
        (self.ids.all()).contains(&unsafe { libc::getpgid(pid as pid_t) })
    }

    pub fn kill(&self) {
        for id in self.ids.all() {
            // SAFETY: takes only numbers.
            unsafe { libc::kill(-id, libc::SIGKILL) };
        }
    }

    /// Collects the adopted processes that have ended, and says whether any others than `children` may be alive.
    pub fn reap_strays(&mut self, children: &[u32]) -> bool {
        // The children of one that is collected are adopted too late for the same list.
        for _ in 0..4 {
            let mut strays = kernel::adopted();
            let is_leader = |pid: u32| self.ids.all().contains(&(pid as pid_t));
            strays.retain(|pid| !children.contains(pid) && !is_leader(*pid) && self.contains(*pid));
            if strays.is_empty() {
                return self.ids.has_unlisted(children);
            }
            strays.retain(|pid| reap(*pid).is_none());
            self.adopted = strays;
            if !self.adopted.is_empty() {
                break;
            }
        }
        true
    }

    /// If `attended`, the program is killed when this thread ends.
    pub fn spawn(&mut self, launch: &Launch<'_>, attended: bool) -> io::Result<Child> {
        let image = Image::new(launch, self.mark)?;
        let mut pause = Duration::from_millis(1);
        let pid = loop {
            let spawning = Spawning::begin();
            let result = self.ids.spawn(&image, attended);
            drop(spawning);
            match result.as_ref().map_err(io::Error::raw_os_error) {
                // A writer is about to close the program, or the user's quota of processes is full for now.
                Err(Some(libc::ETXTBSY | libc::EAGAIN)) if pause.as_secs() == 0 => {
                    std::thread::sleep(pause);
                    pause *= 2;
                }
                _ => break result?,
            }
        };
        Ok(Child { pid, handle: kernel::exit_handle(pid), started: Instant::now(), status: Mutex::new(None) })
    }
}

/// Every process of the system, and whether `group` contains it.
pub fn processes(group: Option<&Group>) -> Vec<(Process, bool)> {
    let judge = |(process, mark): (Process, Option<u64>)| {
        let contains = |it: &Group| mark == Some(it.mark) || it.is_in_process_group(process.pid);
        let marked = group.is_some_and(contains);
        (process, marked)
    };
    kernel::table().into_iter().map(judge).collect()
}

pub fn kill(pid: u32) {
    // SAFETY: takes only numbers.
    unsafe { libc::kill(pid as pid_t, libc::SIGKILL) };
}

/// The status of a child that has ended, or -N for death by signal N.
pub fn reap(pid: u32) -> Option<i32> {
    let mut raw = 0;
    // SAFETY: the call writes one int.
    match unsafe { libc::waitpid(pid as pid_t, &mut raw, libc::WNOHANG) } {
        0 => None,
        // Its status is lost, so it must not count as a success.
        -1 => Some(crate::os::KILLED),
        _ => Some(super::status_number(ExitStatusExt::from_raw(raw))),
    }
}

pub struct Child {
    pid: u32,
    /// Becomes readable when the program ends.
    pub(super) handle: Option<File>,
    pub(super) started: Instant,
    status: Mutex<Option<i32>>,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Never waits.
    pub fn status(&self) -> Option<i32> {
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        *status = status.or_else(|| reap(self.pid));
        *status
    }
}

/// The number of the next spawn, and the numbers of those under way, oldest first.
static SPAWNS: Mutex<(u64, Vec<u64>)> = Mutex::new((0, Vec::new()));
static SPAWN_ENDED: Condvar = Condvar::new();

/// The time in which a new process holds copies of all of rlit's descriptors.
pub struct Spawning(u64);

impl Spawning {
    pub fn begin() -> Spawning {
        let (next, running) = &mut *SPAWNS.lock().unwrap_or_else(PoisonError::into_inner);
        running.push(*next);
        *next += 1;
        Spawning(*next - 1)
    }
}

impl Drop for Spawning {
    fn drop(&mut self) {
        let mut spawns = SPAWNS.lock().unwrap_or_else(PoisonError::into_inner);
        spawns.1.retain(|number| *number != self.0);
        SPAWN_ENDED.notify_all();
    }
}

/// Waits for the spawns that are under way now. It holds up no later one.
pub fn await_running_spawns() {
    let spawns = SPAWNS.lock().unwrap_or_else(PoisonError::into_inner);
    let next = spawns.0;
    let is_pending = |spawns: &mut (u64, Vec<u64>)| spawns.1.first().is_some_and(|it| *it < next);
    // A spawn that hangs on a dead file system must not take other tests with it.
    drop(SPAWN_ENDED.wait_timeout_while(spawns, Duration::from_secs(10), is_pending));
}

/// A launch in the form that a new process can act on without allocating.
pub struct Image {
    /// Holds the strings that the pointers lead to.
    _text: Vec<u8>,
    /// The program, the folder, the arguments, a null, the environment, a null.
    pointers: Vec<*const c_char>,
    env_start: usize,
    streams: [Option<c_int>; 3],
    umask: Option<u32>,
    limits: Vec<(c_int, libc::rlimit)>,
}

impl Image {
    fn new(launch: &Launch<'_>, mark: u64) -> io::Result<Image> {
        let (mut text, mut starts) = (Vec::with_capacity(4096), Vec::with_capacity(64));
        let mut add = |parts: &[&OsStr]| {
            starts.push((!parts.is_empty()).then_some(text.len()));
            text.extend(parts.iter().flat_map(|part| part.as_bytes()));
            text.extend((!parts.is_empty()).then_some(0));
        };
        add(&[launch.program.as_os_str()]);
        add(launch.cwd.map(|cwd| cwd.as_os_str()).as_slice());
        launch.argv.iter().for_each(|word| add(&[word]));
        add(&[]);
        let mark_limit = kernel::mark_as_limit(mark);
        // A test that asks for an empty environment gets one.
        let mark_variable = mark_limit.is_none() && !launch.env.is_empty();
        for (name, value) in launch.env {
            if name != MARK_VARIABLE || !mark_variable {
                add(&[name, "=".as_ref(), value]);
            }
        }
        if mark_variable {
            add(&[format!("{MARK_VARIABLE}={mark}").as_ref()]);
        }
        add(&[]);
        if memchr::memchr_iter(0, &text).count() != starts.iter().flatten().count() {
            let cause = "an argument or a variable holds a NUL byte";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }

        let pointer = |start: &Option<usize>| start.map_or(std::ptr::null(), |at| text[at..].as_ptr().cast());
        let original = lifetime::original_descriptor_limit().map(|it| (libc::RLIMIT_NOFILE as c_int, it));
        let wanted = launch.limits.resources.iter().map(|(resource, value)| {
            let value = value.map_or(libc::RLIM_INFINITY, |value| value as libc::rlim_t);
            let limit = libc::rlimit { rlim_cur: value, rlim_max: value };
            (resource_number(*resource), limit)
        });
        Ok(Image {
            pointers: starts.iter().map(pointer).collect(),
            _text: text,
            env_start: launch.argv.len() + 3,
            streams: launch.streams.map(|stream| stream.map(File::as_raw_fd)),
            umask: launch.limits.umask,
            limits: mark_limit.into_iter().chain(original).chain(wanted).collect(),
        })
    }

    /// Turns a new process into the program, and returns only the reason why it could not.
    /// It neither allocates nor locks, so it may run between `fork` and `exec`.
    pub fn enter(&self, process_group: pid_t) -> io::Result<std::convert::Infallible> {
        use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGTTIN, SIGTTOU, SIGXFSZ};
        // SAFETY: every pointer leads into `self`, both lists end in a null, and all calls are async-signal-safe.
        unsafe {
            check(libc::setpgid(0, process_group))?;
            for (number, stream) in (0..).zip(self.streams) {
                stream.map(|it| check(libc::dup2(it, number))).transpose()?;
            }
            kernel::close_other_descriptors();
            if !self.pointers[1].is_null() {
                check(libc::chdir(self.pointers[1]))?;
            }
            self.umask.map(|mask| libc::umask(mask as libc::mode_t));
            for (resource, limit) in &self.limits {
                check(libc::setrlimit(*resource as _, limit))?;
            }
            for signal in [SIGPIPE, SIGXFSZ, SIGTERM, SIGHUP] {
                libc::signal(signal, SIG_DFL);
            }
            // lit's programs ignore SIGINT. The others would stop a program that touches the terminal, for ever.
            for signal in [SIGINT, SIGTTIN, SIGTTOU] {
                libc::signal(signal, SIG_IGN);
            }
            let mut none = std::mem::zeroed();
            libc::sigemptyset(&mut none);
            libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
            let (argv, env) = (&self.pointers[2..], &self.pointers[self.env_start..]);
            libc::execve(self.pointers[0], argv.as_ptr(), env.as_ptr());
        }
        Err(io::Error::last_os_error())
    }
}

fn resource_number(resource: Resource) -> c_int {
    (match resource {
        Resource::AddressSpace => libc::RLIMIT_AS,
        Resource::Stack => libc::RLIMIT_STACK,
        Resource::OpenFiles => libc::RLIMIT_NOFILE,
        Resource::FileSize => libc::RLIMIT_FSIZE,
        Resource::CoreSize => libc::RLIMIT_CORE,
    }) as c_int
}
