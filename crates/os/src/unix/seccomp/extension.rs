//! Has observed work's observer also hear a process that did not inherit the filter, and installs it for itself.

use super::{filter, kernel_is_at_least};
use crate::observe::{Call, Observer};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

/// Whether the calls of the current thread are observed.
pub enum Observed {
    No,
    Yes(Extension),
    /// Some work of this process is, and the thread may have been started by it.
    Perhaps,
}

/// Reaches the observer of the current thread.
#[derive(Clone)]
pub struct Extension(Sender<Sender<Listening>>);

/// A thread that is ready to listen to one process.
pub struct Listening {
    process: Sender<(u32, i32, Vec<Call>)>,
    has_begun: Receiver<()>,
}

/// What a process needs in order to install the filter.
pub struct Filter {
    pub program: &'static [libc::sock_filter],
    pub flags: u64,
    /// It must first give up the gaining of privileges.
    pub forbids_privileges: bool,
}

static WAS_EVER_USED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CURRENT: RefCell<Option<Extension>> = const { RefCell::new(None) };
}

pub fn observed() -> Observed {
    match CURRENT.with_borrow(Clone::clone) {
        Some(extension) => Observed::Yes(extension),
        None if WAS_EVER_USED.load(Ordering::Relaxed) => Observed::Perhaps,
        None => Observed::No,
    }
}

/// The observed thread's end, and the end that [`serve`] takes.
pub(super) fn pair() -> (Extension, Receiver<Sender<Listening>>) {
    WAS_EVER_USED.store(true, Ordering::Relaxed);
    let (sender, requests) = channel();
    (Extension(sender), requests)
}

/// Starts the listening threads until the observed thread has ended. The caller must not have the filter itself.
pub(super) fn serve(requests: Receiver<Sender<Listening>>, observer: &Arc<dyn Observer>) {
    for answer in requests {
        let ((process, wanted), (begun, has_begun), observer) = (channel(), channel(), observer.clone());
        let listen = move || {
            let (pid, descriptor, earlier): (u32, i32, Vec<Call>) = wanted.recv().ok()?;
            let listener = Arc::new(take_descriptor(pid, descriptor)?);
            earlier.into_iter().for_each(|call| observer.before(pid, call));
            begun.send(()).ok()?;
            super::listen(&listener, &*observer);
            Some(())
        };
        if std::thread::Builder::new().spawn(listen).is_ok() {
            let _ = answer.send(Listening { process, has_begun });
        }
    }
}

fn take_descriptor(pid: u32, descriptor: i32) -> Option<OwnedFd> {
    let process = pidfd_open(crate::sys::to_pid(pid)?, PidfdFlags::empty()).ok()?;
    pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty()).ok()
}

impl Extension {
    /// Makes this the extension of the current thread, until that ends.
    pub(super) fn enter(self) {
        CURRENT.set(Some(self));
    }

    pub fn filter(&self) -> Filter {
        let waits = if kernel_is_at_least(5, 19) { libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV } else { 0 };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | waits;
        Filter { program: filter::program(), flags, forbids_privileges: filter::forbids_privileges() }
    }

    /// Call it before the process exists, since a listener takes processes older than itself for strangers.
    pub fn prepare(&self) -> Option<Listening> {
        let (answer, listening) = channel();
        self.0.send(answer).ok()?;
        listening.recv().ok()
    }
}

impl Listening {
    /// Listens on the `descriptor` of the process, and says whether that works. `earlier` are calls that count as its own.
    pub fn begin(self, pid: u32, descriptor: i32, earlier: Vec<Call>) -> bool {
        self.process.send((pid, descriptor, earlier)).is_ok() && self.has_begun.recv().is_ok()
    }
}
