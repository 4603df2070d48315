//! Knows the calls in which the C library and the loader ask about an open descriptor, so that the filter can let them by.
//!
//! Some versions do that with `newfstatat` and an empty path, very often. A filter cannot read a path. But it can tell
//! such a call by where in its page it is made, and by how far from there its constant path lies.

use super::caller::Caller;
use std::sync::OnceLock;

/// The trial asks about this descriptor, which no process has.
pub const TRIAL_DESCRIPTOR: libc::c_int = libc::c_int::MAX;

pub const IN_PAGE: u32 = 0xFFF;

/// The loader's code and constants lie this near to its start.
const LOADER_SIZE: u64 = 192 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sign {
    pub place_in_page: u32,
    pub distance: u32,
}

static OF_LIBRARY: OnceLock<Sign> = OnceLock::new();
static OF_LOADER: OnceLock<Option<Sign>> = OnceLock::new();

pub fn known_signs() -> Vec<Sign> {
    OF_LIBRARY.get().into_iter().chain(OF_LOADER.get().into_iter().flatten()).copied().collect()
}

/// Hears of a `newfstatat` that is made at the address `place`.
pub fn learn(caller: &Caller, place: u64) {
    let path = caller.args[1];
    let sign = Sign { place_in_page: place as u32 & IN_PAGE, distance: path.wrapping_sub(place) as u32 };
    if caller.int(0) == TRIAL_DESCRIPTOR {
        OF_LIBRARY.get_or_init(|| sign);
    } else if OF_LOADER.get().is_none() && caller.string(path).is_ok_and(|it| it.is_empty()) && !caller.is_rlit() {
        // In a program that has a loader, the first such call is the loader's.
        let values = procfs::process::Process::new(caller.thread as i32).and_then(|process| process.auxv());
        let start = values.ok().and_then(|values| values.get(&libc::AT_BASE).copied()).unwrap_or(0);
        let is_in_loader = |address: u64| start != 0 && address.wrapping_sub(start) < LOADER_SIZE;
        OF_LOADER.get_or_init(|| (is_in_loader(place) && is_in_loader(path)).then_some(sign));
    }
}
