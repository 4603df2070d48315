//! `--check-devices` on the fake runtime: sound machines pass, and each broken assumption is named.

use crate::support::fake_hip::{FakeHip, Machine};
use crate::support::{Answer, Dir, project};

fn suite() -> Dir {
    Dir::suite(&format!("[backends.hip]\ncompiler = '{}'", project("tests/fake-hip/hipcc").display()))
}

/// The subject of each line that reports a mismatch.
fn mismatches(answer: &Answer) -> Vec<&str> {
    answer.stdout.lines().filter_map(|line| line.strip_prefix("  MISMATCH")?.split_whitespace().next()).collect()
}

#[test]
fn a_sound_machine_passes_and_shows_the_cost_of_a_process() {
    let dir = suite();
    let hip = FakeHip::new(&dir, &["gfx90a:8G:cost=100M", "gfx1100:16G:cost=700M"]);
    let answer = hip.set("late-free", "0.2").rlit(&["--check-devices"]);
    answer.exits(0).says("2 devices checked, with no mismatch").says("the 512 MiB are charged to it");
    answer.says("ok        cost        a process takes 100 MiB").says("note      cost        a process takes 700 MiB");
}

#[test]
fn partitions_and_containers_pass() {
    let dir = suite();
    let partitions = FakeHip::machine(&dir, Machine::Mi300xPartitions).rlit(&["--check-devices", "--device=hip:5"]);
    partitions.exits(0).says("1 device checked").says("PCI 0000:03:00.5");
    let container = FakeHip::machine(&dir, Machine::Container).rlit(&["--check-devices"]);
    container.exits(0).says("process ids are not this container's").says("left out: the AMD card at 0000:03:00.0");
}

#[test]
fn each_planted_mismatch_is_caught_and_no_other_is_reported() {
    for (file, text, subject, words) in [
        ("ignore-lists", "", "pinning", "sees 2 devices"),
        ("hide-use", "", "readings", "lowered the free memory by 0"),
        ("charge-parent", "", "process", "which did not take them"),
        ("odd-words", "", "shortage", "no room at the inn"),
        ("late-free", "1000", "release", "512 MiB are still taken"),
    ] {
        let dir = suite();
        let answer = FakeHip::new(&dir, &["gfx90a:8G"; 2]).set(file, text).rlit(&["--check-devices", "--device=hip:0"]);
        assert_eq!(mismatches(answer.exits(1).says(words)), [subject], "{}", answer.text());
    }
}

#[test]
fn a_check_that_could_not_be_made_is_no_success() {
    let dir = suite();
    FakeHip::new(&dir, &[])
        .rlit(&["--check-devices"])
        .exits(1)
        .says("HIP sees no device")
        .says("No device was checked");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.fault("hipMalloc", "crash").rlit(&["--check-devices"]).exits(1).says("the program ended without an answer");
    for (compiler, words) in [("no-such-hipcc", "was not found"), ("false", "exited with status 1")] {
        let dir = Dir::suite(&format!("[backends.hip]\ncompiler = '{compiler}'"));
        let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["--check-devices"]);
        assert_eq!(mismatches(answer.exits(1).says(words)), ["build"]);
    }
}
