//! Stopping a run early: on a signal, at `--max-failures` or `--max-time`, or by ctest's flags of that kind.

use crate::lease::Cards;
use parking_lot::Mutex;
use rlit_os::Tree;
use rlit_schedule::WorkerId;
use rlit_verdict::Reason;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, Weak};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Interrupt,
    MaxFailures,
    MaxTime,
    /// Only this one lets the tests that are running come to their end.
    FirstFailure,
    StopTime,
}

impl Cause {
    /// Why the tests that it cuts off are SKIPPED.
    pub fn reason(self) -> Reason {
        Reason::from(match self {
            Cause::Interrupt => "the run was interrupted",
            Cause::MaxFailures => "the run reached --max-failures",
            Cause::MaxTime => "the run reached --max-time",
            Cause::FirstFailure => "the run was stopped by --stop-on-failure",
            Cause::StopTime => "the run reached --stop-time",
        })
    }

    /// As lit prints it, since scripts look for these words.
    pub fn message(self) -> String {
        let cause = match self {
            Cause::Interrupt => "  interrupted by user",
            Cause::MaxFailures | Cause::FirstFailure => "warning: reached maximum number of test failures",
            Cause::MaxTime | Cause::StopTime => "warning: reached timeout",
        };
        format!("{cause}, skipping remaining tests\n")
    }
}

/// Stops the run, from any thread.
pub struct Stop {
    cause: OnceLock<Cause>,
    /// A signal came, even if the run was already stopping for another cause.
    interrupted: AtomicBool,
    has_cancelled: AtomicBool,
    /// The processes that each worker is waiting for.
    running: Vec<Mutex<Option<Tree>>>,
    /// Weak, because the signal handler keeps this value for good, and the cards must be dropped with the run.
    cards: Weak<Cards>,
}

impl Stop {
    pub fn new(workers: usize, cards: Weak<Cards>) -> Stop {
        let running = (0..workers).map(|_| Mutex::default()).collect();
        Stop { cause: OnceLock::new(), interrupted: false.into(), has_cancelled: false.into(), running, cards }
    }

    pub fn cause(&self) -> Option<Cause> {
        self.cause.get().copied()
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    pub fn raise(&self, cause: Cause) {
        self.interrupted.fetch_or(cause == Cause::Interrupt, Ordering::Relaxed);
        let _ = self.cause.set(cause);
        if cause != Cause::FirstFailure && !self.has_cancelled.swap(true, Ordering::SeqCst) {
            self.cards.upgrade().inspect(|cards| cards.health.stop());
            self.running.iter().filter_map(|slot| slot.lock().clone()).for_each(|tree| tree.cancel());
        }
    }

    /// Calls `work`, and cancels `tree` if the run stops before or during it.
    pub fn cancelling<T>(&self, worker: WorkerId, tree: &Tree, work: impl FnOnce() -> T) -> T {
        *self.running[worker].lock() = Some(tree.clone());
        if self.cause().is_some() {
            tree.cancel();
        }
        let done = work();
        *self.running[worker].lock() = None;
        done
    }
}
