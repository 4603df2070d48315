//! The time as leases see it. Tests put a clock of their own in its place.

use rlit_os as os;
use std::time::{Duration, Instant, SystemTime};

pub trait Clock: Send + Sync {
    /// Since the start of the run, not counting any time for which it was suspended.
    fn now(&self) -> Duration;

    /// Milliseconds since 1970, for comparing with other processes.
    fn wall_ms(&self) -> u64;

    fn sleep(&self, time: Duration);
}

pub struct RunClock(Instant);

impl RunClock {
    pub fn start() -> RunClock {
        RunClock(os::now())
    }
}

impl Clock for RunClock {
    fn now(&self) -> Duration {
        os::since(self.0)
    }

    fn wall_ms(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

/// A clock that moves only when something sleeps on it.
#[cfg(test)]
#[derive(Default)]
pub struct ManualClock(parking_lot::Mutex<Duration>);

#[cfg(test)]
impl Clock for ManualClock {
    fn now(&self) -> Duration {
        *self.0.lock()
    }

    fn wall_ms(&self) -> u64 {
        self.now().as_millis() as u64
    }

    fn sleep(&self, time: Duration) {
        *self.0.lock() += time;
    }
}
