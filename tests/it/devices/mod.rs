//! Probes, pinning, targets and toolchains.

mod amd;
mod check;
mod choosing;
mod cuda;
mod emulators;
mod faults;
mod hip;
mod launcher;
mod machines;
#[cfg(not(feature = "hip-sys"))]
mod real_runtime;
mod resets;
mod selection;
mod sycl;
mod toolchains;

use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};
use serde_json::Value;
use std::process::Command;

/// The devices in what a `--show-devices --json` command prints.
fn listed(command: &mut Command) -> Vec<Value> {
    let answer = Answer::of(command.args(["--show-devices", "--json"]));
    let all: Value = serde_json::from_str(&answer.exits(0).stdout).unwrap();
    all["devices"].as_array().unwrap().clone()
}

/// One field of each device.
fn each(devices: &[Value], field: &str) -> Value {
    devices.iter().map(|device| device[field].clone()).collect()
}

/// The cards that the tests' programs took memory on, in order of number.
fn cards_used(hip: &FakeHip) -> Vec<usize> {
    let mut cards: Vec<_> = hip.allocations().iter().map(|allocation| allocation.card).collect();
    cards.sort();
    cards
}

/// The peak memory that was measured for each test in the file `results.json`, smallest first.
fn peaks(dir: &Dir) -> Vec<Option<u64>> {
    let results = dir.json("results.json");
    let mut peaks =
        Vec::from_iter(results["tests"].as_array().unwrap().iter().map(|test| test["lease"]["peak_bytes"].as_u64()));
    peaks.sort();
    peaks
}

/// The names of the instances that a run had, with a space between them.
fn names(answer: &Answer) -> String {
    Vec::from_iter(answer.verdicts().into_keys()).join(" ")
}

/// A `PATH` with the folder's own `bin` in front.
fn own_bin_first(dir: &Dir) -> String {
    format!("{}:{}", dir.path("bin").display(), std::env::var("PATH").unwrap())
}
