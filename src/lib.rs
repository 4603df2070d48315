//! rlit: a drop-in replacement for LLVM's `lit` test driver that understands GPUs.
//!
//! The product is the command line. This library exposes only its entry point;
//! `docs/architecture.md` describes the modules behind it.

mod backend;
mod cause;
mod ci;
mod cli;
mod config;
mod device;
mod diag;
mod dialect;
mod discover;
mod event;
mod executable;
mod filecheck;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod inputs;
mod invocation;
mod learned;
mod lease;
mod os;
mod outcome;
mod plan;
mod pyregex;
mod report;
mod run;
mod schedule;
mod script;
mod select;
mod shell;
mod symptom;
mod text;
mod units;

/// Runs rlit with this process's arguments and returns its exit status.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
