//! Tests that drive the real binary. They are one program, so that they link once.
#![cfg(unix)]

#[macro_use]
extern crate rlit_needs;

mod architecture;
mod cases;
mod cause;
mod ci;
mod compat;
mod config;
mod ctest;
mod devices;
mod evidence;
mod filecheck;
mod formats;
mod inputs;
mod language;
mod manual;
mod pairs;
mod pytest;
mod reports;
mod rules;
mod scheduling;
mod shell;
mod support;
mod verdicts;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod warm;

/// The project's root.
const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
