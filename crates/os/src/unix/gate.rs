//! Tracks the programs that are being started, so that others can wait for them or hold new ones back.

use parking_lot::{Condvar, Mutex};
use std::time::Duration;

struct Gate {
    next_number: u64,
    /// The numbers of the spawns that are under way, oldest first.
    under_way: Vec<u64>,
    closed: bool,
}

static GATE: Mutex<Gate> = Mutex::new(Gate { next_number: 0, under_way: Vec::new(), closed: false });
static CHANGED: Condvar = Condvar::new();

/// Lives for as long as a new process holds copies of all of rlit's descriptors.
pub struct Spawning(u64);

impl Spawning {
    pub fn begin() -> Spawning {
        let mut gate = GATE.lock();
        CHANGED.wait_while(&mut gate, |gate| gate.closed);
        let number = gate.next_number;
        gate.next_number += 1;
        gate.under_way.push(number);
        Spawning(number)
    }
}

impl Drop for Spawning {
    fn drop(&mut self) {
        GATE.lock().under_way.retain(|number| *number != self.0);
        CHANGED.notify_all();
    }
}

/// Waits for the spawns that are under way now. Later ones are not held up.
pub fn await_running_spawns() {
    let mut gate = GATE.lock();
    let next = gate.next_number;
    let is_pending = |gate: &mut Gate| gate.under_way.first().is_some_and(|number| *number < next);
    // A spawn that hangs on a dead file system must not take other tests with it.
    CHANGED.wait_while_for(&mut gate, is_pending, Duration::from_secs(10));
}

/// Runs `work` while no program is being started.
pub fn without_spawns(work: impl FnOnce()) {
    GATE.lock().closed = true;
    await_running_spawns();
    work();
    GATE.lock().closed = false;
    CHANGED.notify_all();
}
