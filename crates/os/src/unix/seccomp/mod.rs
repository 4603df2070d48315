//! Observes file calls with a seccomp filter that hands each one to a listening thread, which lets it continue.
//!
//! A filter belongs to the thread that installs it and to all that it starts, and cannot be removed. So observed work
//! gets a thread of its own. This needs no privilege, and leaves ptrace free for debuggers and sanitizers.

mod caller;
mod calls;
pub mod extension;
mod filter;
mod fstat;
mod harmless;
mod signals;
mod table;

use super::check;
use crate::observe::{Call, Observer};
use parking_lot::Mutex;
use procfs::KernelVersion;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, LazyLock, Weak, mpsc};
use std::thread;

/// Observed work may recurse as deeply as it may on a main thread.
const STACK: usize = 16 << 20;

/// Asks the kernel (6.6 and later) to switch between caller and listener on one core, which is several times quicker.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// Does `work` on a new thread, and reports to `observer` the calls of that thread and of all that it starts.
/// If that cannot be arranged, the work is done all the same and `observer` is told so.
pub fn observe<T: Send>(observer: Arc<dyn Observer>, work: impl FnOnce() -> T + Send) -> T {
    let mut work = Some(work);
    let observed = check_observing().ok().and_then(|()| run_filtered(observer.clone(), &mut work).ok());
    observed.unwrap_or_else(|| {
        observer.before(0, Call::Opaque("could not be observed"));
        work.expect("work is taken only once the filter is in place")()
    })
}

/// Says why [`observe`] cannot work on this machine, if it cannot.
pub fn check_observing() -> Result<(), String> {
    static RESULT: LazyLock<Result<(), String>> = LazyLock::new(try_observing);
    RESULT.clone()
}

/// The leader of an observed thread's process group, which is quick to find, and then its ancestors below rlit.
pub fn leader_and_ancestors(thread: u32) -> impl Iterator<Item = u32> {
    // SAFETY: takes only a number.
    let leader = u32::try_from(unsafe { libc::getpgid(thread as libc::pid_t) }).ok();
    let mut current = thread;
    let parent = move || {
        current = super::kernel::process(current)?.parent;
        (current != std::process::id()).then_some(current)
    };
    leader.into_iter().chain(std::iter::from_fn(parent))
}

fn try_observing() -> Result<(), String> {
    #[derive(Default)]
    struct Calls(Mutex<Vec<Call>>);
    impl Observer for Calls {
        fn before(&self, _thread: u32, call: Call) {
            self.0.lock().push(call);
        }
    }

    // Older kernels do not tell a listener that its last caller has gone.
    if !kernel_is_at_least(5, 8) {
        return Err("that needs Linux 5.8 or later, with /proc".to_owned());
    }
    // When glibc first shrinks a thread's heap, it opens a file while it holds the heap's lock. On an observed
    // thread that would wait for a listener which may need the same lock. No heap reaches this threshold.
    #[cfg(target_env = "gnu")]
    // SAFETY: takes only numbers.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20)
    };
    let calls = Arc::new(Calls::default());
    let trial = || {
        // SAFETY: the call writes at most one structure, to a place of that size.
        unsafe { libc::fstat(fstat::TRIAL_DESCRIPTOR, std::mem::MaybeUninit::uninit().as_mut_ptr()) };
        std::fs::metadata("rlit-trial").is_ok()
    };
    let tried = run_filtered(calls.clone(), &mut Some(trial));
    let is_trial = |call: &Call| matches!(call, Call::File { path, .. } if path.ends_with("rlit-trial"));
    match tried {
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
            Err("another program already observes this process".to_owned())
        }
        Err(error) => Err(format!("the system refuses a seccomp listener: {error}")),
        Ok(_) if calls.0.lock().iter().any(is_trial) => Ok(()),
        Ok(_) => Err("the system does not let rlit read the arguments of calls".to_owned()),
    }
}

/// Takes `work` and does it under a filter. After an error, `work` is still there.
fn run_filtered<T: Send>(observer: Arc<dyn Observer>, work: &mut Option<impl FnOnce() -> T + Send>) -> io::Result<T> {
    // The listening thread is started from here, since it must not inherit the filter.
    let (send_listener, listener) = mpsc::channel();
    let (first, (extension, requests)) = (observer.clone(), extension::pair());
    thread::Builder::new().spawn(move || listener.recv().map(|listener| listen(&Arc::new(listener), &*first)))?;
    thread::scope(|scope| {
        let filtered = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, move || {
            let _ = send_listener.send(filter::install(filter::program())?);
            extension.enter();
            // With these calls around the work's own, the listener can also tell that it missed the first or the last.
            let _ = std::fs::metadata("");
            let result = work.take().map(|work| work());
            let _ = std::fs::metadata("");
            result.ok_or(io::ErrorKind::InvalidInput.into())
        })?;
        extension::serve(requests, &observer);
        filtered.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn kernel_is_at_least(major: u8, minor: u8) -> bool {
    static VERSION: LazyLock<Option<KernelVersion>> = LazyLock::new(|| KernelVersion::current().ok());
    VERSION.is_some_and(|version| version >= KernelVersion::new(major, minor, 0))
}

/// Takes up one call. Gives `None` if its caller has just been killed or interrupted.
fn receive(listener: &OwnedFd) -> Option<libc::seccomp_notif> {
    // SAFETY: the structure is plain data, which the kernel wants zeroed, and the request fills in one of them.
    unsafe {
        let mut notice: libc::seccomp_notif = std::mem::zeroed();
        (libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) == 0).then_some(notice)
    }
}

/// Waits for a call. Gives `None` once no thread has the filter any more.
fn next_call(listener: &OwnedFd) -> Option<libc::seccomp_notif> {
    loop {
        let mut entry = [PollFd::new(listener, PollFlags::IN)];
        let _ = poll(&mut entry, None);
        if entry[0].revents().contains(PollFlags::HUP) {
            return None;
        }
        if let Some(notice) = entry[0].revents().contains(PollFlags::IN).then(|| receive(listener)).flatten() {
            return Some(notice);
        }
    }
}

/// Whether any thread still has the filter. One that is just ending is waited for.
fn is_in_use(listener: &Weak<OwnedFd>) -> bool {
    const ENDING: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
    listener.upgrade().is_some_and(|listener| {
        let mut entry = [PollFd::new(&*listener, PollFlags::empty())];
        while poll(&mut entry, Some(&ENDING)) == Err(rustix::io::Errno::INTR) {}
        !entry[0].revents().contains(PollFlags::HUP)
    })
}

/// Answers calls until no thread has the filter any more. Leaving sooner would make their calls fail.
fn listen(listener: &Arc<OwnedFd>, observer: &dyn Observer) {
    const INTERRUPTED: Call = Call::Disturbed("got a signal during a call that was being observed");
    let (descriptor, shared) = (listener.as_raw_fd(), Arc::downgrade(listener));
    observer.began(Box::new(move || is_in_use(&shared)));
    // SAFETY: the descriptor is open, and the request takes a number.
    unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    // From Linux 6.12 on, the wait for a call ends when the last caller has gone, so it needs no `poll` before it.
    let may_wait_directly = kernel_is_at_least(6, 12);
    let mut interruptions = signals::Interruptions::default();
    while let Some(notice) = may_wait_directly.then(|| receive(listener)).flatten().or_else(|| next_call(listener)) {
        if interruptions.came_before(notice.id) {
            observer.before(0, INTERRUPTED);
        }
        let decoded = calls::decode(&notice, &mut interruptions, &mut |call| observer.before(notice.pid, call));
        let (error, flags) = match observer.allows(notice.pid) {
            true => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            false => (-libc::ECANCELED, 0),
        };
        let answer = libc::seccomp_notif_resp { id: notice.id, val: 0, error, flags };
        // SAFETY: each request reads one value of the type that it is given.
        unsafe {
            // The arguments of a caller that was killed cannot be read, but its call never happens either.
            if decoded.is_err() && libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &notice.id) == 0 {
                observer.before(notice.pid, Call::Opaque("ran a process that rlit may not inspect"));
            }
            let is_lost = libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) != 0;
            // On newer kernels, only being killed ends a call that was taken up.
            if is_lost && interruptions.are_possible() && !kernel_is_at_least(5, 19) {
                observer.before(0, INTERRUPTED);
            }
        }
    }
}
