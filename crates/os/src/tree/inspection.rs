//! Lets a test's processes be looked at when its time is up, before they are killed.
//!
//! They are frozen first, so that the look gives none of them more time. Nobody learns of the timeout until the look is
//! over, but the tree is not locked meanwhile: the sampler of the cards must not wait for a debugger.

use super::Tree;
use crate::sys;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

/// A process of a test that has run out of time.
pub struct Frozen {
    pub pid: u32,
    /// The start of its command line.
    pub command: String,
    pub has_children: bool,
}

/// Gives a text for the test's log.
pub type Inspector = fn(&[Frozen]) -> String;

#[derive(Default)]
pub(super) struct Inspection {
    inspector: Option<Inspector>,
    /// The look that the current timeout gets.
    pub(super) current: Option<Arc<Once>>,
    reports: Vec<String>,
    is_under_way: Arc<AtomicBool>,
}

impl Tree {
    /// Has `inspector` look at the processes at each timeout. Returns the one that it replaces.
    pub fn set_inspector(&self, inspector: Option<Inspector>) -> Option<Inspector> {
        std::mem::replace(&mut self.state().inspection.inspector, inspector)
    }

    /// Is set while the inspector is at work. An observer can read it without the tree's lock, and overlook that work.
    pub fn inspection_flag(&self) -> Arc<AtomicBool> {
        self.state().inspection.is_under_way.clone()
    }

    /// Takes the latest of the inspector's texts that have not been taken.
    pub fn take_inspection(&self) -> Option<String> {
        self.state().inspection.reports.pop()
    }

    /// Returns once the current timeout has had its look.
    pub(super) fn inspect(&self) {
        let mut state = self.state();
        let Some(inspector) = state.inspection.inspector else { return };
        let once = state.inspection.current.get_or_insert_with(|| Arc::new(Once::new())).clone();
        drop(state);
        once.call_once_force(|_| {
            let frozen = self.freeze();
            self.inspection_flag().store(true, Ordering::SeqCst);
            let report = (!frozen.is_empty()).then(|| inspector(&frozen));
            self.inspection_flag().store(false, Ordering::SeqCst);
            let mut state = self.state();
            state.inspection.reports.extend(report);
            // Processes that are to get a signal first must be able to act on it, and a helper is never killed here.
            let gets_signal = state.timeout_signal.is_some();
            if !gets_signal {
                state.kill();
            }
            frozen.iter().filter(|it| gets_signal || state.host == Some(it.pid)).for_each(|it| sys::thaw(it.pid));
        });
    }

    fn freeze(&self) -> Vec<Frozen> {
        let mut state = self.state();
        state.reap();
        // A helper only waits while rlit runs programs for it. Otherwise it goes first, since it may have its own timer.
        let host = state.host.filter(|_| state.children.is_empty());
        host.into_iter().chain(state.child_ids()).for_each(sys::freeze);
        let living = state.living();
        living.iter().for_each(|process| sys::freeze(process.pid));
        let describe = |pid| Frozen {
            pid,
            command: sys::command(pid).unwrap_or_default(),
            has_children: living.iter().any(|process| process.parent == pid),
        };
        host.into_iter().chain(living.iter().map(|process| process.pid)).map(describe).collect()
    }
}
