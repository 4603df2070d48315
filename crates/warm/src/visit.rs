//! One attempt's use of the pool.

use crate::pool::Pool;
use parking_lot::Mutex;
use rlit_os::{Launch, Placement, Starter};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Starts the programs of one attempt at one test.
pub struct Visit {
    pool: Arc<Pool>,
    is_repeat: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    programs: Vec<PathBuf>,
    /// The numbers of the parents that it has used. It uses none twice, so that two runs differ in their addresses.
    used: Vec<u64>,
    took_shortcut: bool,
    saved: Duration,
}

impl Visit {
    /// A repeat is to show whether warmth caused a failure. It gets new parents, or a failure that comes only with some
    /// addresses would be blamed on warmth.
    pub fn new(pool: &Arc<Pool>, is_repeat: bool) -> Arc<Visit> {
        Arc::new(Visit { pool: pool.clone(), is_repeat, state: Mutex::default() })
    }

    /// Whether anything so far has differed from starting each program anew.
    pub fn took_shortcut(&self) -> bool {
        self.state.lock().took_shortcut
    }

    /// The CPU time of the start-ups that were left out.
    pub fn saved(&self) -> Duration {
        self.state.lock().saved
    }
}

impl Starter for Visit {
    fn start(&self, launch: &Launch<'_>, placement: Placement) -> Option<u32> {
        if !self.may_start(launch.program) {
            return None;
        }
        let state = &mut *self.state.lock();
        let handle = match self.is_repeat {
            true => self.pool.new_parent_for(launch, placement.signals),
            false => self.pool.parent_for(launch, placement.signals, &state.used),
        }?;
        if !handle.parent.is_current(launch.cwd) {
            self.pool.retire(launch.program, handle.number);
            return None;
        }
        let pid = handle.parent.fork(launch, placement)?;
        log::trace!(target: "warm", "{} is forked from parent {}", launch.program.display(), handle.number);
        state.used.push(handle.number);
        state.took_shortcut = true;
        state.saved += handle.parent.start_cost;
        Some(pid)
    }

    fn may_start(&self, program: &Path) -> bool {
        let programs = &mut self.state.lock().programs;
        let is_new = !programs.iter().any(|known| known == program);
        programs.extend(is_new.then(|| program.to_owned()));
        program.is_absolute() && (self.is_repeat || self.pool.may_serve(program, is_new))
    }

    fn note_shortcut(&self) {
        self.state.lock().took_shortcut = true;
    }
}
