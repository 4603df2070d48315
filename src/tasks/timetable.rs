//! A run whose processes, order and overlaps are given from outside, as in a replay.

use parking_lot::{Condvar, Mutex};
use rlit_base::units::Bytes;
use rlit_schedule::TaskId;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How long the tests at the start line wait for the others while nothing runs. The others then cannot come: they
/// need a lock or a worker that those at the line hold.
const STALL: Duration = Duration::from_secs(1);
/// How soon a waiting test notices a stall, or that the run was stopped.
const TICK: Duration = Duration::from_millis(50);

/// The tasks of such a run. No failure is excused in it, no history is used, and no advice is given.
#[derive(Clone, Debug, Default)]
pub struct Timetable {
    /// They take the run's instances in turn. Each instance that is left over is a task of its own.
    pub slots: Vec<Slot>,
}

/// One test, or one batch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slot {
    /// How many instances it takes. Each must have a job.
    pub size: usize,
    /// The positions of the slots that must end first.
    pub after: Vec<usize>,
    /// Set for the slots that are to overlap. Each builds what it needs and waits for the others at a start line.
    /// This long after the last has come, it goes on to its device.
    pub delay: Option<Duration>,
    /// What to reserve on each card, in place of what its tests declare.
    pub reserved: Option<Bytes>,
}

/// Holds back the tasks that are to overlap until all of them are ready.
pub struct StartLine {
    state: Mutex<State>,
    opening: Condvar,
}

struct State {
    /// The tasks that have yet to come, with their delays.
    expected: HashMap<TaskId, Duration>,
    /// How many tasks have begun and have neither ended nor come to the line.
    running: usize,
    last_change: Instant,
    opened: Option<Instant>,
}

impl StartLine {
    pub fn new(expected: HashMap<TaskId, Duration>) -> StartLine {
        let state = State { expected, running: 0, last_change: Instant::now(), opened: None };
        StartLine { state: Mutex::new(state), opening: Condvar::new() }
    }

    pub fn task_began(&self) {
        self.state.lock().running += 1;
    }

    pub fn task_ended(&self, task: TaskId) {
        let state = &mut *self.state.lock();
        (state.running, state.last_change) = (state.running - 1, Instant::now());
        state.expected.remove(&task);
        self.opening.notify_all();
    }

    /// Returns when it is the task's time, or at once if the task is not expected at the line.
    pub fn wait(&self, task: TaskId, is_stopped: impl Fn() -> bool) {
        let mut state = self.state.lock();
        let Some(delay) = state.expected.remove(&task) else { return };
        (state.running, state.last_change) = (state.running - 1, Instant::now());
        while !is_stopped() {
            let is_stalled = state.running == 0 && state.last_change.elapsed() > STALL;
            if state.opened.is_none() && (state.expected.is_empty() || is_stalled) {
                state.opened = Some(Instant::now());
                self.opening.notify_all();
            }
            match state.opened.map_or(TICK, |opened| delay.saturating_sub(opened.elapsed())) {
                Duration::ZERO => break,
                left => self.opening.wait_for(&mut state, left.min(TICK)),
            };
        }
        state.running += 1;
    }
}
