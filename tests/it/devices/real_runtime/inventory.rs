//! `--show-devices`, and the gates `gpu-mem` and `no-device`.

use super::super::{each, listed};
use super::{FOUR, GIB, variables, verdicts};
use crate::support::real_hip::{RealHip, Rocm};
use crate::support::{Answer, Dir};
use serde_json::json;

for_each_release!(no_card, one_card, four_cards, another_programs_memory, a_card_that_the_runtime_cannot_use_is_named,);

/// A test for each side of `no-device`, and tests that ask for 16 GiB and for a byte more.
fn gated_suite() -> Dir {
    let dir = Dir::suite("[backends.hip]");
    dir.write("with.test", "UNSUPPORTED: no-device\nRUN: %{run} see 1\n");
    dir.write("without.test", "REQUIRES: no-device\nRUN: see | grep none\n");
    dir.write("exact.test", "REQUIRES: gpu-mem>=16G\nRUN: %{run} see 12\n");
    dir.write("more.test", format!("REQUIRES: gpu-mem>={}B\nRUN: %{{run}} see 16\n", 16 * GIB + 1));
    dir
}

/// Checks that only the test for a machine with no device ran.
#[track_caller]
fn has_no_device(answer: &Answer) -> &Answer {
    let codes = [("exact", "UNSUPPORTED"), ("more", "UNSUPPORTED"), ("with", "UNSUPPORTED"), ("without", "PASS")];
    let expected = codes.map(|(name, code)| format!("{name}.test [hip:none] {code}"));
    assert_eq!(verdicts(answer.exits(0)), expected, "{}", answer.text());
    answer
}

fn no_card(rocm: Rocm) {
    let dir = gated_suite();
    let hip = RealHip::new(&dir, rocm, &[]);
    assert!(listed(&mut hip.command(&["."])).is_empty());
    has_no_device(&hip.rlit(&["."])).never_says("warning");
    std::fs::remove_file(hip.machine.file("system/dev/kfd")).unwrap();
    has_no_device(&hip.rlit(&["."])).never_says("warning");
    hip.rlit(&["--show-devices", "."]).exits(0).says("/dev/kfd is missing");

    // Slurm sets both lists, and HIP's then counts within ROCr's.
    let hip = RealHip::new(&dir, rocm, &FOUR);
    let hidden = |flag| Answer::of(hip.command(&[flag, "."]).envs(variables("ROCR=2,3;CUDA=2,3")));
    has_no_device(&hidden("-v")).never_says("warning");
    hidden("--show-devices").says("no device with ROCR_VISIBLE_DEVICES=2,3 and CUDA_VISIBLE_DEVICES=2,3");
}

fn one_card(rocm: Rocm) {
    let dir = gated_suite();
    let hip = RealHip::new(&dir, rocm, &FOUR[1..2]);
    hip.rlit(&["--show-devices", "."]).exits(0).says("hip:0").says("AMD Radeon RX 6800 XT").says("16 GiB");
    let answer = hip.rlit(&["-v", "--device-wait=30", "."]);
    let codes = [("exact", "PASS"), ("more", "UNSUPPORTED"), ("with", "PASS"), ("without", "UNSUPPORTED")];
    let expected = codes.map(|(name, code)| format!("{name}.test [hip:gfx1030] {code}"));
    assert_eq!(verdicts(answer.exits(0).never_says("warning")), expected, "{}", answer.text());
}

fn four_cards(rocm: Rocm) {
    let dir = gated_suite();
    let hip = RealHip::new(&dir, rocm, &FOUR);
    let devices = listed(&mut hip.command(&["."]));
    let uuids = ["GPU-fa4e000000000000", "GPU-fa4e000000000001", "GPU-fa4e000000000002"];
    let sizes = json!([64, 16, 32, 12].map(|size| size * GIB));
    for (field, expected) in [
        ("index", json!([0, 1, 2, 3])),
        ("name", json!(["AMD Instinct MI210", "AMD Radeon RX 6800 XT", "AMD Instinct MI100", "AMD Radeon RX 6700 XT"])),
        ("arch", json!(["gfx90a", "gfx1030", "gfx908", "gfx1031"])),
        ("total_bytes", sizes.clone()),
        ("free_bytes", sizes),
        ("warp_size", json!([64, 32, 64, 32])),
        ("integrated", json!([false, false, false, false])),
        ("uuid", json!([uuids[0], uuids[1], uuids[2], null])),
        ("pci", json!(["0000:03:00.0", "0000:04:00.0", "0000:05:00.0", "0000:06:00.0"])),
        ("card", json!([uuids[0], uuids[1], uuids[2], "0000-06-00-0"])),
    ] {
        assert_eq!(each(&devices, field), expected, "{field}");
    }
    let answer = hip.rlit(&["-v", "--device-wait=30", "."]);
    answer.exits(0).never_says("warning");
    for (arch, size) in [("gfx90a", 64), ("gfx1030", 16), ("gfx908", 32), ("gfx1031", 12)] {
        for (test, runs) in [("with", true), ("without", false), ("exact", size >= 16), ("more", size > 16)] {
            answer.gives(&format!("{test}.test [hip:{arch}]"), if runs { "PASS" } else { "UNSUPPORTED" });
        }
    }
}

/// HIP 5.2 counts only the asking process, so there the figure is the driver's.
fn another_programs_memory(rocm: Rocm) {
    let dir = gated_suite();
    let hip = RealHip::new(&dir, rocm, &["gfx90a:17G:vram=17G:reserve=128M"]);
    let outsider = hip.outsider(0, 8);
    let devices = listed(&mut hip.command(&["."]));
    assert_eq!(each(&devices, "reserved_bytes"), json!([128 << 20]));
    let taken = devices[0]["total_bytes"].as_u64().unwrap() - devices[0]["free_bytes"].as_u64().unwrap();
    assert_eq!(taken, 8 * GIB + if rocm == Rocm::V5_2 { 2 << 20 } else { 0 });
    let answer = hip.rlit(&["-v", "--device-wait=0", "."]);
    answer.exits(1).gives("with.test [hip:gfx90a]", "PASS").gives("exact.test [hip:gfx90a]", "SKIPPED");
    drop(outsider);
    hip.rlit(&["-v", "--device-wait=30", "."]).exits(0).gives("exact.test [hip:gfx90a]", "PASS");
}

/// In each of these cases HIP says just what it says on a machine with no card.
fn a_card_that_the_runtime_cannot_use_is_named(rocm: Rocm) {
    let dir = gated_suite();
    let too_new = "the gfx950 card at 0000:03:00.0";
    has_no_device(&RealHip::new(&dir, rocm, &["gfx950:64G"]).rlit(&["."]))
        .says(&format!("warning: HIP leaves out {too_new}"));
    let hip = RealHip::new(&dir, rocm, &["gfx950:64G", "gfx1030:16G"]);
    hip.rlit(&["--show-devices", "."]).says(too_new).never_says("warning");

    let hip = RealHip::new(&dir, rocm, &FOUR);
    let mistyped = Answer::of(hip.command(&["."]).env("HSA_OVERRIDE_GFX_VERSION", "gfx1030"));
    has_no_device(&mistyped).says("warning: HIP leaves out").says("HSA_OVERRIDE_GFX_VERSION=gfx1030");
    // Root may open any file, but not a folder for writing.
    let node = hip.machine.file("system/dev/dri/renderD129");
    std::fs::remove_file(&node).unwrap();
    assert_eq!(each(&listed(&mut hip.command(&["."])), "arch"), json!(["gfx90a", "gfx908", "gfx1031"]));
    std::fs::create_dir(&node).unwrap();
    has_no_device(&hip.rlit(&["."])).says("warning: the AMD card at 0000:04:00.0 needs /dev/dri/renderD129");
}
