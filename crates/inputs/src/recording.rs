//! Observes the attempts of one task, until observing itself gets in the way.

use super::recorder::Recorder;
use super::scope::Scope;
use std::sync::atomic::{AtomicBool, Ordering};

/// What one task has used.
pub struct Recording {
    pub recorder: Recorder,
    /// The program failed outside its cases, as with a leak. Skipping the cases would hide that.
    pub failed_outside: bool,
    is_spoiled: AtomicBool,
    is_unobserved: AtomicBool,
}

impl Recording {
    pub fn new(scope: Scope) -> Recording {
        let recorder = Recorder::new(scope);
        Recording { recorder, failed_outside: false, is_spoiled: false.into(), is_unobserved: false.into() }
    }

    /// Whether observing may have changed the attempt that has just ended. It must then be dropped and made again.
    pub fn spoiled(&self) -> bool {
        let is_spoiled = self.recorder().is_some_and(|recorder| recorder.has_disturbed());
        self.is_spoiled.fetch_or(is_spoiled, Ordering::Relaxed);
        is_spoiled
    }

    /// The recorder for a new attempt. After a spoiled one, the task goes on unobserved.
    pub fn begin_round(&self) -> Option<Recorder> {
        self.is_unobserved.store(self.is_spoiled.load(Ordering::Relaxed), Ordering::Relaxed);
        self.recorder()
    }

    /// The recorder of the attempt that is under way.
    pub fn recorder(&self) -> Option<Recorder> {
        (!self.is_unobserved.load(Ordering::Relaxed)).then(|| self.recorder.clone())
    }
}
