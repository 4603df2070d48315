//! rlit: a drop-in replacement for LLVM's `lit` test driver that understands GPUs.
//!
//! The product is the command line. This library exposes only its entry point;
//! `docs/architecture.md` describes the modules behind it.

mod backend;
mod cache;
mod cause;
mod ci;
mod cli;
mod config;
mod discover;
mod event;
mod executable;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod invocation;
mod lease;
mod plan;
mod report;
mod review;
mod run;
mod select;
mod store;
mod tasks;
mod warm;

/// Runs rlit with this process's arguments and returns its exit status.
pub fn main() -> std::process::ExitCode {
    if cfg!(windows) {
        // The first thread has 1 MiB of stack there, and rlit's limits on nesting assume Linux's 8.
        let thread = std::thread::Builder::new().name("main".into()).stack_size(8 << 20).spawn(cli::main);
        let thread = thread.expect("a new process can start a thread");
        return thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
    cli::main()
}
