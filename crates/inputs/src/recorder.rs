//! Observes work, and gives a [`Record`] of what it used.

use super::record::{Input, Record};
use super::scope::Scope;
use super::tracker::{SharedTracker, Tracker};
use parking_lot::Mutex;
use rlit_os::{self as os, Call, Observer};
use std::path::Path;
use std::sync::Arc;

/// Records the inputs of one test. Clones are handles to the same recorder.
#[derive(Clone)]
pub struct Recorder {
    tracker: Arc<SharedTracker>,
    included: Arc<Mutex<Vec<Recorder>>>,
}

impl Recorder {
    pub fn new(scope: Scope) -> Recorder {
        Recorder { tracker: Arc::new(SharedTracker(Mutex::new(Tracker::new(scope)))), included: Arc::default() }
    }

    /// Does `work`, and records what it and the programs that it starts use, for as long as those run.
    pub fn observe<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        os::observe(self.tracker.clone(), work)
    }

    /// For work that has another observer, which passes its calls on to this one.
    pub(super) fn observer(&self) -> Arc<dyn Observer> {
        self.tracker.clone()
    }

    /// From observed work: does `bookkeeping`, whose files are rlit's concern and no input of the test.
    pub fn overlook<T>(recorder: Option<&Recorder>, bookkeeping: impl FnOnce() -> T) -> T {
        let set = |on| recorder.inspect(|recorder| recorder.tracker.0.lock().overlooks_rlit = on);
        set(true);
        let result = bookkeeping();
        set(false);
        result
    }

    /// Adds a file that the work depends on without reading it. Must not be called from observed work.
    pub fn add(&self, path: &Path) {
        if let Ok(path) = std::path::absolute(path) {
            self.tracker.0.lock().add(&path);
        }
    }

    /// Whether observing may have changed how the work went so far.
    pub fn has_disturbed(&self) -> bool {
        // In observed work, this call lets the observer notice that it has missed an earlier one.
        let _ = std::fs::metadata("");
        self.tracker.0.lock().is_disturbed
    }

    /// The record of work that is over. Must not be called from observed work.
    pub fn conclude(&self) -> Record {
        let stages = std::mem::take(&mut self.tracker.0.lock().stages);
        if stages.iter().any(|is_running| is_running()) {
            self.tracker.0.lock().uses.doubt("left a process running");
        }
        self.finish()
    }

    /// What has been used so far. Must not be called from observed work.
    pub fn finish(&self) -> Record {
        let tracker = self.tracker.0.lock();
        let mut record = tracker.uses.finish();
        record.merge(self.included.lock().iter().map(Recorder::finish));
        record
    }

    /// The inputs so far that the work did not write itself. Must not be called from observed work.
    pub fn sources(&self) -> Vec<Input> {
        let tracker = self.tracker.0.lock();
        let mut sources = tracker.uses.sources();
        sources.extend(self.included.lock().iter().flat_map(Recorder::sources));
        sources
    }

    /// Whether it found none of its scratch files' contents, and made nothing else under a name that is not random.
    pub fn keeps_to_itself(&self) -> bool {
        let tracker = self.tracker.0.lock();
        !tracker.is_disturbed
            && !tracker.has_named_a_socket()
            && tracker.uses.keeps_to_itself()
            && self.included.lock().iter().all(Recorder::keeps_to_itself)
    }

    /// Counts what `other` records as used by this work too.
    pub(super) fn include(&self, other: Recorder) {
        self.included.lock().push(other);
    }

    pub(super) fn report(&self, thread: u32, call: Call) {
        self.tracker.before(thread, call);
    }
}
