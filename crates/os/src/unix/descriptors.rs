//! The limit on open files: rlit raises its own, and gives programs the original one.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::sync::OnceLock;

static ORIGINAL_LIMIT: OnceLock<Rlimit> = OnceLock::new();

pub fn raise_limit() {
    let original = getrlimit(Resource::Nofile);
    // macOS refuses more than this, whatever its hard limit says.
    let raised = original.maximum.unwrap_or(u64::MAX).min(10240);
    if original.current.is_some_and(|current| current < raised)
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..original }).is_ok()
    {
        ORIGINAL_LIMIT.get_or_init(|| original);
    }
}

/// The limit that programs get back, if rlit raised its own.
pub fn original_limit() -> Option<libc::rlimit> {
    let raw = |value: Option<u64>| value.map_or(libc::RLIM_INFINITY, |value| value as libc::rlim_t);
    ORIGINAL_LIMIT.get().map(|limit| libc::rlimit { rlim_cur: raw(limit.current), rlim_max: raw(limit.maximum) })
}

/// How many tests the limit on open files can carry at once.
pub fn max_parallel_tests() -> usize {
    const FOR_RLIT: usize = 16;
    const FOR_A_TEST: usize = 24;
    let limit = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    (limit.unwrap_or(usize::MAX).saturating_sub(FOR_RLIT) / FOR_A_TEST).max(1)
}

/// Closes all but the standard streams. Other systems than Linux 5.9 and later leave that to close-on-exec.
///
/// # Safety
/// Only a new process that is about to exec may call this.
pub unsafe fn close_all_but_streams() {
    // SAFETY: no value in the calling process uses a descriptor again.
    #[cfg(target_os = "linux")]
    unsafe {
        // Under an emulator, a pipe has to stay open until the `exec`.
        let flags = if super::kernel::is_emulated() { libc::CLOSE_RANGE_CLOEXEC } else { 0 };
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, flags)
    };
}
