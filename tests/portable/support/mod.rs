//! The portable part of what `tests/it` shares, and the programs that these tests build.
// Each of the two test programs uses another part of the shared files.
#![allow(dead_code)]

pub mod built;
#[path = "../../it/support/filecheck.rs"]
pub mod filecheck;
#[path = "../../it/support/running.rs"]
mod running;
#[path = "../../it/support/scratch.rs"]
mod scratch;
#[cfg(unix)]
#[path = "../../it/support/signals.rs"]
mod signals;
#[path = "../../it/support/table.rs"]
pub mod table;

pub use running::{Running, wait_until};
pub use scratch::*;

/// `#[needs]` calls this. An emulated test cannot look for the host's tools, so a missing one fails where it is used.
pub fn declare_needs(_: &[&str]) {}

/// Puts `act` on the command's `PATH`.
fn adapt(command: &mut std::process::Command) {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([built::actor().to_owned()].into_iter().chain(std::env::split_paths(&inherited)));
    // Windows spells the name `Path`, and Wine does not.
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| !name.eq_ignore_ascii_case("PATH")));
    command.env(if cfg!(windows) { "Path" } else { "PATH" }, path.unwrap());
}
