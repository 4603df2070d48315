//! Which signals a program starts with ignored or blocked. Both pass through `exec`, and rlit's own must not.

use crate::Signals;
use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGXFSZ, c_int, sigset_t};
use std::sync::LazyLock;

/// The signals that rlit handles or ignores for its own sake.
const CHANGED_BY_RLIT: [c_int; 8] = [SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ, SIGCHLD, SIGTSTP, SIGCONT];

/// What rlit was started with.
struct AtStart {
    ignored: Vec<c_int>,
    blocked: sigset_t,
    has_terminal: bool,
}

static AT_START: LazyLock<AtStart> = LazyLock::new(|| {
    // SAFETY: with no new action or mask, the calls only fill in the old ones.
    unsafe {
        let is_ignored = |signal: &c_int| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        let mut blocked = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        // Rust ignores SIGPIPE before `main`, and shells and drivers cannot work with SIGCHLD ignored.
        let ignored = (1..32).filter(|signal| ![SIGPIPE, SIGCHLD].contains(signal)).filter(is_ignored).collect();
        AtStart { ignored, blocked, has_terminal: super::open_without_waiting("/dev/tty".as_ref()).is_ok() }
    }
});

/// Must be called before rlit changes any signal.
pub fn remember() {
    LazyLock::force(&AT_START);
}

/// Whether rlit was started with the signal ignored.
pub fn was_ignored(signal: c_int) -> bool {
    AT_START.ignored.contains(&signal)
}

/// What a new process must set before it becomes its program.
pub struct Dispositions {
    /// Each signal that may not be right as rlit has it, and whether it is to be ignored.
    changes: Vec<(c_int, bool)>,
    blocked: sigset_t,
}

impl Dispositions {
    pub fn of(signals: Signals) -> Dispositions {
        let is_ignored = |signal| match (signals, signal) {
            (Signals::Reset, _) | (Signals::AsUnderLit, SIGXFSZ) => false,
            (Signals::AsUnderLit, SIGINT) => true,
            _ => was_ignored(signal),
        };
        let all = CHANGED_BY_RLIT.iter().chain(&AT_START.ignored).map(|&signal| (signal, is_ignored(signal)));
        // A test has a process group of its own, so these would stop it for ever when it touches the terminal.
        let of_terminal = [(SIGTTIN, true), (SIGTTOU, true)].into_iter().filter(|_| AT_START.has_terminal);
        let mut blocked = AT_START.blocked;
        if signals == Signals::Reset {
            // SAFETY: the call only writes to the set.
            unsafe { libc::sigemptyset(&mut blocked) };
        }
        Dispositions { changes: all.chain(of_terminal).collect(), blocked }
    }

    #[cfg(target_os = "linux")]
    pub fn blocks(&self, signal: c_int) -> bool {
        // SAFETY: the call only reads the set.
        unsafe { libc::sigismember(&self.blocked, signal) == 1 }
    }

    /// # Safety
    /// Only a new process that is about to exec may call this. It neither allocates nor locks.
    pub unsafe fn apply(&self) {
        // SAFETY: no handler is installed, and both calls are async-signal-safe.
        unsafe {
            for &(signal, is_ignored) in &self.changes {
                libc::signal(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL });
            }
            libc::sigprocmask(libc::SIG_SETMASK, &self.blocked, std::ptr::null_mut());
        }
    }
}
