//! `nohup` and a shell's `&` start the tests with some signals ignored, and each program would inherit that.

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use std::sync::{Arc, Once};

/// Replaces "ignore" with a handler that does nothing. This process still survives the signal, and the programs that it
/// starts get the default action.
pub fn stop_passing_on_ignored_signals() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP].into_iter().filter(|&it| is_ignored(it)) {
            signal_hook::flag::register(signal, Arc::default()).unwrap();
        }
    });
}

/// Only Linux tells.
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.is_some_and(|mask| u128::from_str_radix(mask.trim(), 16).unwrap() & (1 << (signal - 1)) != 0)
}
