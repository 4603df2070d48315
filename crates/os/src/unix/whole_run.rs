//! Ends or suspends the processes of all the tests of a run at once.

use super::{kernel, kill, send};
use crate::process::{Process, ProcessState, living_family};
use rustix::process::Signal;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// Every living process that carries a mark of `run`, and all below them.
fn processes_of(run: u32) -> Vec<Process> {
    let table = kernel::table();
    let marked = table.iter().filter(|(_, mark)| mark.is_some_and(|mark| mark >> 32 == u64::from(run)));
    let roots = marked.map(|(process, _)| process.pid).collect();
    living_family(roots, table.into_iter().map(|(process, _)| process).collect())
}

/// Kills the processes of `run`, and waits at most `timeout` for them to go.
pub fn end_run(run: u32, timeout: Duration) {
    let start = Instant::now();
    loop {
        let living = processes_of(run);
        living.iter().for_each(|process| kill(process.pid));
        if living.is_empty() || start.elapsed() > timeout {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Keeps the processes of `run` stopped while `work` runs. One that its test had stopped stays stopped afterwards.
pub fn while_suspended(run: u32, work: impl FnOnce()) {
    let mut suspended = BTreeSet::new();
    // A process may fork just before it stops, so look again until no new one appears.
    loop {
        let mut running = processes_of(run);
        running.retain(|process| process.state == ProcessState::Running && suspended.insert(process.pid));
        if running.is_empty() {
            break;
        }
        running.iter().for_each(|process| send(process.pid, Signal::STOP));
    }
    work();
    suspended.into_iter().for_each(|pid| send(pid, Signal::CONT));
}
