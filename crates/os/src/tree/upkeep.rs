//! Looks after the trees that no pump is waiting for: those of helpers, and those that outlive their test.

use super::{Leftovers, State, TICK, Tree};
use crate::{clock, sys};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Instant;

/// The trees that [`Tree::hand_over`] made and that still have processes.
struct Heirs {
    trees: Vec<Weak<Mutex<State>>>,
    looked_at: Option<Instant>,
}

static HEIRS: Mutex<Heirs> = Mutex::new(Heirs { trees: Vec::new(), looked_at: None });

/// Collects the ended processes of the trees that outlive their test, at most once in a tick.
/// A later test may stop such a process and wait for it to go, which a zombie never does.
pub(crate) fn reap_heirs() {
    let Some(mut heirs) = HEIRS.try_lock() else { return };
    let Heirs { trees, looked_at } = &mut *heirs;
    if trees.is_empty() || looked_at.is_some_and(|at| at.elapsed() < TICK) {
        return;
    }
    *looked_at = Some(Instant::now());
    let ended = sys::ended_orphans();
    trees.retain(|tree| {
        let Some(tree) = tree.upgrade().map(Tree) else { return false };
        if ended.iter().any(|&pid| tree.owns(pid)) {
            tree.park();
        }
        tree.state().group.is_some()
    });
}

/// What [`Tree::finish`] has left running, with the name of each test.
static SURVIVORS: Mutex<Vec<(Arc<str>, Tree)>> = Mutex::new(Vec::new());

/// Ends what tests have left running for the rest of their run, and says what that was for each test.
pub fn end_survivors() -> Vec<(Arc<str>, Leftovers)> {
    let survivors = std::mem::take(&mut *SURVIVORS.lock());
    survivors.into_iter().map(|(test, tree)| (test, tree.end())).collect()
}

impl Tree {
    /// As [`Tree::end`], for a test that is over. If its conventions say so and it was not stopped, only the processes
    /// in `on_card` are ended, and later tests find the others still running.
    pub fn finish(&self, on_card: &[u32]) -> Leftovers {
        let Some(test) = self.conventions().survives_as.filter(|_| self.stopped().is_none()) else { return self.end() };
        let leftovers = self.state().end_some(|state| {
            let living = if on_card.is_empty() { Vec::new() } else { state.living() };
            living.into_iter().filter(|process| on_card.contains(&process.pid)).collect()
        });
        let heir = self.hand_over();
        SURVIVORS.lock().extend(heir.map(|heir| (test, heir)));
        leftovers
    }

    /// Moves whatever still runs into a new tree, which has no deadline. `None` if nothing runs.
    pub fn hand_over(&self) -> Option<Tree> {
        let heir = {
            let mut state = self.state();
            let heir = state.reap().then(Tree::default)?;
            heir.state().group = state.group.take();
            heir.state().children = std::mem::take(&mut state.children);
            state.heirs.push(heir.clone());
            heir
        };
        HEIRS.lock().trees.push(Arc::downgrade(&heir.0));
        reap_heirs();
        Some(heir)
    }

    /// Moves the processes of `other`, if it has any, into this tree, which must have none.
    pub(crate) fn take_processes_of(&self, other: &Tree) {
        let mut theirs = other.state();
        let Some(group) = theirs.group.take() else { return };
        let (children, killed_at) = (std::mem::take(&mut theirs.children), theirs.killed_at.take());
        drop(theirs);
        let mut state = self.state();
        (state.group, state.children, state.killed_at) = (Some(group), children, killed_at);
    }

    /// The trees that [`Tree::hand_over`] has made of this one.
    pub fn heirs(&self) -> Vec<Tree> {
        self.state().heirs.clone()
    }

    /// Has a thread enforce the deadline, for as long as a helper runs.
    pub(crate) fn start_watchdog(&self) {
        let keep_watching = |tree: &Weak<Mutex<State>>| {
            let tree = Tree(tree.upgrade()?);
            let is_stopped = tree.stopped().is_some();
            let mut state = tree.state();
            state.has_watchdog = state.reap() || state.host.is_some();
            if is_stopped && state.stopped().is_some() {
                state.kill();
            }
            let left = state.deadline.and_then(|at| at.checked_duration_since(clock::now()));
            state.has_watchdog.then_some(left.map_or(TICK, |left| left.min(TICK)))
        };
        let (tree, mut state) = (Arc::downgrade(&self.0), self.state());
        state.has_watchdog = state.has_watchdog
            || thread::Builder::new()
                .spawn(move || {
                    thread::sleep(TICK);
                    while let Some(pause) = keep_watching(&tree) {
                        thread::sleep(pause);
                    }
                })
                .is_ok();
    }
}
