//! Starts a tree's programs so that all their descendants can be recognised later.
//!
//! A process group is not enough, since a daemon leaves it. So each tree also has a mark that is inherited
//! and that nothing clears: on Linux the soft limit on file locks, which the kernel keeps but does not use.
//! Where that cannot be set, the mark is an environment variable.

use super::gate::Spawning;
use super::image::Image;
use super::{kernel, reap, to_pid};
use crate::process::{Process, ProcessState};
use crate::{Launch, Signals};
use libc::pid_t;
use parking_lot::Mutex;
use rustix::process::{Signal, kill_process_group};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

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
        // SAFETY: takes only a number. rustix's form cannot return group 0, which kernel threads have.
        (self.ids.all()).contains(&unsafe { libc::getpgid(pid as pid_t) })
    }

    pub fn kill(&self) {
        for id in self.ids.all().iter().filter_map(|id| to_pid(*id as u32)) {
            let _ = kill_process_group(id, Signal::KILL);
        }
    }

    /// Collects the adopted processes that have ended, and says whether any others than `children` may be alive.
    pub fn reap_strays(&mut self, children: &[u32]) -> bool {
        // When a process ends, rlit adopts its children, so the list is read again.
        for _ in 0..4 {
            let mut strays = kernel::adopted();
            let is_leader = |pid: u32| self.ids.all().contains(&(pid as pid_t));
            strays.retain(|pid| !children.contains(pid) && !is_leader(*pid) && self.contains(*pid));
            if strays.is_empty() {
                return self.ids.has_unlisted(children) || self.has_unadopted(children);
            }
            strays.retain(|pid| reap(*pid).is_none());
            self.adopted = strays;
            if !self.adopted.is_empty() {
                break;
            }
        }
        true
    }

    /// An emulator may not let rlit adopt orphans. They are then looked for among all processes.
    fn has_unadopted(&self, children: &[u32]) -> bool {
        let is_stray = |(process, is_ours): &(Process, bool)| {
            *is_ours && process.state != ProcessState::Zombie && !children.contains(&process.pid)
        };
        kernel::is_emulated() && processes(Some(self)).iter().any(is_stray)
    }

    /// If `attended`, the program is killed when this thread ends.
    pub fn spawn(&mut self, launch: &Launch<'_>, signals: Signals, attended: bool) -> io::Result<Child> {
        let image = Image::new(launch, signals, self.mark, kernel::mark_as_limit(self.mark))?;
        self.spawn_image(&image, attended)
    }

    /// As [`Group::spawn`], but this thread traces the program, which is stopped at its first instruction.
    #[cfg(target_os = "linux")]
    pub fn spawn_traced(&mut self, launch: &Launch<'_>, signals: Signals) -> io::Result<Child> {
        let mut image = Image::new(launch, signals, self.mark, kernel::mark_as_limit(self.mark))?;
        image.is_traced = true;
        self.spawn_image(&image, true)
    }

    /// Offers the program to `starter`, which can mark it only by a limit.
    #[cfg(target_os = "linux")]
    pub fn start_by(&self, starter: &dyn crate::Starter, launch: &Launch<'_>, signals: Signals) -> Option<Child> {
        kernel::mark_as_limit(self.mark)?;
        let placement = crate::Placement { process_group: self.ids.all()[0], mark: self.mark, signals };
        starter.start(launch, placement).map(Child::of)
    }

    fn spawn_image(&mut self, image: &Image, attended: bool) -> io::Result<Child> {
        let mut pause = Duration::from_millis(1);
        let pid = loop {
            let spawning = Spawning::begin();
            let result = self.ids.spawn(image, attended);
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
        Ok(Child::of(pid))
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

pub struct Child {
    pid: u32,
    /// Becomes readable when the program ends.
    pub(super) handle: Option<File>,
    pub(super) started: Instant,
    status: Mutex<Option<i32>>,
}

impl Child {
    fn of(pid: u32) -> Child {
        Child { pid, handle: kernel::exit_handle(pid), started: Instant::now(), status: Mutex::new(None) }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The exit status, if the program has ended. Never waits.
    pub fn status(&self) -> Option<i32> {
        let mut status = self.status.lock();
        *status = status.or_else(|| reap(self.pid));
        *status
    }
}
