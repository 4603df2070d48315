//! The clock for test times and deadlines. It stands still while the run is suspended with Ctrl-Z.

use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

struct Clock {
    /// The total length of all earlier suspensions.
    behind: Duration,
    /// When the current suspension began, on the system's clock.
    suspended_at: Option<Instant>,
}

static CLOCK: Mutex<Clock> = Mutex::new(Clock { behind: Duration::ZERO, suspended_at: None });

/// The present, not counting the time for which the run was suspended.
///
/// Compare the result only with other results of this function: `Instant::elapsed` uses the system's clock.
pub fn now() -> Instant {
    let clock = CLOCK.lock();
    clock.suspended_at.unwrap_or_else(Instant::now) - clock.behind
}

/// The time since `start`, which came from [`now`].
pub fn since(start: Instant) -> Duration {
    now().saturating_duration_since(start)
}

/// [`Receiver::recv_timeout`], not counting the time for which the run is suspended.
pub fn recv_timeout<T>(receiver: &Receiver<T>, limit: Duration) -> Result<T, RecvTimeoutError> {
    let start = now();
    loop {
        match receiver.recv_timeout(limit.saturating_sub(since(start))) {
            Err(RecvTimeoutError::Timeout) if since(start) < limit => {}
            result => return result,
        }
    }
}

/// What [`around_suspension`] was given.
pub(super) static SUSPENSION_WRAPPER: OnceLock<fn(&dyn Fn())> = OnceLock::new();

/// Makes Ctrl-Z call `wrapper`, which must call its argument once. That call returns when the run is resumed.
pub fn around_suspension(wrapper: fn(&dyn Fn())) {
    SUSPENSION_WRAPPER.get_or_init(|| wrapper);
}

/// Holds the clock still while `suspension` runs.
#[cfg(unix)]
pub(super) fn stand_still(suspension: impl FnOnce()) {
    let start = *CLOCK.lock().suspended_at.insert(Instant::now());
    suspension();
    let mut clock = CLOCK.lock();
    clock.behind += start.elapsed();
    clock.suspended_at = None;
}
