//! ctest's `--test-load`: holds workers back while the machine is busy.

use rlit_base::diag;
use rlit_schedule::WorkerId;
use std::time::Duration;

/// How soon a worker that is held back looks again.
const PAUSE: Duration = Duration::from_millis(200);

/// The number of processes that wanted a core, on average over the last minute.
fn average() -> Option<f64> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split(' ').next()?.parse().ok()
}

/// How many of `wanted` workers a run with this limit can ever use.
pub fn most_workers(wanted: usize, limit: Option<u32>) -> usize {
    if limit.is_some() && wanted > 1 && average().is_none() {
        diag::warn("--test-load limits only rlit's own tests here: the machine's load cannot be read");
    }
    limit.map_or(wanted, |limit| wanted.min(limit as usize))
}

/// Waits until one more test would keep the load within `limit`, or until `is_over`.
/// The first worker never waits, so the run goes on at any load.
pub fn wait_for_room(worker: WorkerId, limit: Option<u32>, is_over: impl Fn() -> bool) {
    let Some(limit) = limit.filter(|_| worker != WorkerId(0)) else { return };
    while average().is_some_and(|load| load.ceil() >= limit.into()) && !is_over() {
        std::thread::sleep(PAUSE);
    }
}
