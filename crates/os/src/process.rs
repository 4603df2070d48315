//! Rows of the system's process table.

use std::collections::BTreeSet;

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub state: ProcessState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(windows, allow(dead_code))]
pub enum ProcessState {
    Running,
    /// Stopped by a signal or by a debugger.
    Suspended,
    /// It has ended and holds nothing, but its parent has not yet asked for its status.
    Zombie,
}

/// `roots` and every process below them.
pub fn with_descendants(mut roots: BTreeSet<u32>, table: &[Process]) -> BTreeSet<u32> {
    loop {
        let known = roots.len();
        for process in table {
            if roots.contains(&process.parent) {
                roots.insert(process.pid);
            }
        }
        if roots.len() == known {
            return roots;
        }
    }
}

/// The rows of `table` for `roots` and their descendants, without zombies.
pub fn living_family(roots: BTreeSet<u32>, mut table: Vec<Process>) -> Vec<Process> {
    let family = with_descendants(roots, &table);
    table.retain(|process| family.contains(&process.pid) && process.state != ProcessState::Zombie);
    table
}
