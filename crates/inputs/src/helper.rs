//! Observes a long-lived helper whose forks run tests, as the Python that loads a config does.
//!
//! What a fork and its children use belongs to the test that it runs. What the helper itself has used, such as the
//! config and the modules of its test format, belongs to every one of those tests.

use super::recorder::Recorder;
use super::scope::Scope;
use parking_lot::Mutex;
use rlit_os::{self as os, Call, Observer};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct HelperRecorder(Arc<Router>);

struct Router {
    own: Recorder,
    /// By process id. Each fork leads a process group and adopts the orphans below it.
    forks: Mutex<HashMap<u32, Recorder>>,
}

impl HelperRecorder {
    pub fn new(scope: Scope) -> HelperRecorder {
        HelperRecorder(Arc::new(Router { own: Recorder::new(scope), forks: Mutex::default() }))
    }

    /// Calls `start`, which starts the helper.
    pub fn start<T: Send>(&self, start: impl FnOnce() -> T + Send) -> T {
        os::observe(self.0.clone(), start)
    }

    /// Records in `test` what the fork `pid` uses from now on. A fork must run only one test, since it would not
    /// read again what it has kept from an earlier one.
    pub fn assign(&self, pid: u32, test: &Recorder) {
        test.include(self.0.own.clone());
        self.0.forks.lock().insert(pid, test.clone());
    }

    /// Forgets a fork that has ended.
    pub fn release(&self, pid: u32) {
        self.0.forks.lock().remove(&pid);
    }
}

impl Observer for Router {
    fn before(&self, thread: u32, call: Call) {
        // Nobody can tell whose call it was.
        if let (0, Call::Disturbed(what)) = (thread, &call) {
            let tests = Vec::from_iter(self.forks.lock().values().cloned());
            if !tests.is_empty() {
                return tests.iter().for_each(|test| test.report(0, Call::Disturbed(what)));
            }
        }
        let test_of = |pid: u32| self.forks.lock().get(&pid).cloned();
        let has_forks = !self.forks.lock().is_empty();
        let test = has_forks.then(|| os::leader_and_ancestors(thread).find_map(test_of)).flatten();
        test.as_ref().unwrap_or(&self.own).report(thread, call);
    }
}
