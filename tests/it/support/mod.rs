//! What the tests share. `tests/portable` uses some of these files too.

pub mod fake_hip;
pub mod filecheck;
mod needs;
#[cfg(not(feature = "hip-sys"))]
pub mod real_hip;
mod running;
mod scratch;
mod signals;
pub mod table;

pub use needs::{declare_needs, need, need_lit};
pub use running::{Running, wait_until};
pub use scratch::*;

/// These tests need no program beyond the machine's own.
fn adapt(_: &mut std::process::Command) {}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_test_passes_when_it_is_started_with_signals_ignored() {
    let test = "scheduling::stopping::a_signal_ends_the_tests_skips_the_rest_and_keeps_what_was_done";
    let dir = Dir::new();
    let mut command = dir.program("sh");
    command.args(["-c", r#"trap '' HUP INT QUIT TERM; exec "$0" --exact "$1""#]);
    Answer::of(command.arg(std::env::current_exe().unwrap()).arg(test)).exits(0).says("1 passed");
}
