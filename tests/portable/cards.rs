//! The HIP probe, the gates and leases, on the fake runtime of `tests/fake-hip/without-driver.c`.
#![cfg(not(feature = "hip-sys"))]

use crate::support::{Answer, Dir, Running, built, wait_until};
use std::process::Command;

const CONFIG: &str = "[backends.hip]";

/// rlit on a machine with this ROCm and these cards. Only `HIP_PATH` leads to the library, as after AMD's installer.
pub fn rlit_on(dir: &Dir, version: u32, cards: &str, args: &[&str]) -> Command {
    let mut command = dir.command(args);
    command.env("HIP_PATH", built::rocm(version)).env("FAKE_CARDS", cards);
    command.env("RLIT_KFD_ROOT", dir.path("no-driver")).env("RLIT_SYSTEM_ROOT", dir.path("no-driver"));
    for name in ["ROCM_PATH", "HIP_PLATFORM", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
        command.env_remove(name);
    }
    command
}

#[test]
fn the_library_of_each_version_is_found_and_asked() {
    for version in [6, 7] {
        let dir = Dir::suite(CONFIG);
        let answer = Answer::of(&mut rlit_on(&dir, version, "gfx1100:24 gfx1201:16", &["--show-devices", "."]));
        let lines = answer.exits(0).stdout.lines();
        let cards = Vec::from_iter(lines.filter(|line| line.contains(&format!("Fake card of ROCm {version}"))));
        let shows = |card: usize, facts: [&str; 2]| facts.iter().all(|fact| cards[card].contains(fact));
        assert!(cards.len() == 2 && shows(0, ["gfx1100", "24 GiB"]) && shows(1, ["gfx1201", "16 GiB"]), "{answer:?}");
    }
}

#[test]
fn the_gates_follow_the_cards_and_a_test_is_pinned_to_the_one_that_fits() {
    let dir = Dir::suite(CONFIG);
    let pinned = "RUN: %{run} printenv HIP_VISIBLE_DEVICES | FileCheck %s\nCHECK: {{^1$}}\n";
    dir.write("fits.test", format!("REQUIRES: gpu-mem>=20GiB\n{pinned}"));
    dir.write("large.test", format!("REQUIRES: gpu-mem>=30GiB\n{pinned}"));
    dir.write("none.test", "REQUIRES: no-device\nRUN: %{run} true");
    let answer = Answer::of(&mut rlit_on(&dir, 7, "gfx1100:8 gfx1100:24", &["-a", "."]));
    answer
        .exits(0)
        .gives("fits.test [hip:gfx1100-24GiB]", "PASS")
        .gives("none.test [hip:gfx1100-24GiB]", "UNSUPPORTED");
    answer.gives("large.test [hip:gfx1100-24GiB]", "UNSUPPORTED").says("needs 30 GiB; hip:1 has 24 GiB");
    let answer = Answer::of(&mut rlit_on(&dir, 7, "", &["-a", "."]));
    answer.exits(0).gives("fits.test [hip:none]", "UNSUPPORTED").gives("none.test [hip:none]", "PASS");
}

#[test]
fn a_run_waits_for_another_runs_lease_until_that_run_is_killed() {
    let dir = Dir::suite(CONFIG);
    dir.write("first.test", "REQUIRES: gpu-mem>=6GiB\nRUN: %{run} act linger first");
    dir.write("second.test", "REQUIRES: gpu-mem>=6GiB\nRUN: %{run} touch second");
    let first = Running::start(rlit_on(&dir, 6, "gfx1100:8", &["first.test"]));
    wait_until("the first run has the card", || dir.path("first.ready").exists());
    let second = Running::start(rlit_on(&dir, 6, "gfx1100:8", &["second.test"]));
    second.wait_for("waiting");
    assert!(!dir.path("second").exists());
    drop(first);
    second.finish().exits(0).gives("second.test [hip:gfx1100]", "PASS");
}
