//! Tests of the real binary that give the same verdicts on every platform. The README says where they run.

#[macro_use]
extern crate rlit_needs;

mod cards;
mod check_files;
mod check_messages;
mod ctest;
mod directives;
mod examples;
mod flags;
mod googletest;
mod processes;
mod reports;
mod shell;
mod support;

/// The project's root.
const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
