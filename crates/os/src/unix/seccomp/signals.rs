//! Tells whether observing may have made a call fail with `EINTR`.
//!
//! A signal can interrupt a call that the listener has not yet taken up, and the kernel has no way to prevent that.
//! But it numbers the calls, so the listener knows when it has missed one. Such a call is simply made again, unless
//! the signal has a handler without `SA_RESTART`. So a missed call counts only once such a signal may be on its way.

use super::caller::Caller;
use super::table::Signals;
use libc::c_int;
use std::path::Path;

/// The signals that the kernel sends with no call to ask for them. Their handlers are reported.
pub const UNASKED: [c_int; 2] = [libc::SIGCHLD, libc::SIGIO];

#[derive(Default)]
pub struct Interruptions {
    next_id: Option<u64>,
    are_possible: bool,
}

impl Interruptions {
    /// Whether a call before the one with this `id` was missed, and may have failed.
    pub fn came_before(&mut self, id: u64) -> bool {
        self.next_id.replace(id.wrapping_add(1)).is_some_and(|expected| expected != id) && self.are_possible
    }

    pub fn are_possible(&self) -> bool {
        self.are_possible
    }

    /// Hears of a call that has to do with signals.
    pub fn note(&mut self, caller: &Caller, call: Signals) {
        let runs = |name: &str| {
            let program = std::fs::read_link(format!("/proc/{}/exe", caller.thread));
            program.is_ok_and(|program| program.ends_with(Path::new("bin").join(name)))
        };
        // Go sends SIGURG to its own threads, with a handler that restarts. rlit sends signals only to end a test.
        let may_be_caught = |signal| ![0, libc::SIGKILL, libc::SIGURG].contains(&signal) && !caller.is_rlit();
        self.are_possible |= match call {
            Signals::Handle => {
                let mut action = [[0; 8]; 2];
                let is_read = caller.read(caller.args[1], action.as_flattened_mut()).is_ok();
                let [handler, flags] = action.map(u64::from_ne_bytes);
                let restarting = flags | libc::SA_RESTART as u64;
                let is_harmless = !is_read || handler <= libc::SIG_IGN as u64 || flags == restarting;
                // dash only notes that a child has ended, and itself repeats the waits that this interrupts. Its
                // pipelines would lose calls all the time, so it gets the flag.
                let is_mended = || runs("dash") && caller.write(caller.args[1] + 8, &restarting.to_ne_bytes()).is_ok();
                !(is_harmless || (caller.int(0) == libc::SIGCHLD && is_mended()))
            }
            Signals::Kill => may_be_caught(caller.int(1)),
            Signals::Send { signal } => may_be_caught(caller.int(signal)),
            Signals::Timer => !runs("timeout"),
        };
    }
}
