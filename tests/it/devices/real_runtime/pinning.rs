//! A test's program sees the card that it has leased, and the arch that it was built for.

use super::super::{each, listed};
use super::{FOUR, GIB, PARTITIONS, seen, sizes, variables};
use crate::support::real_hip::{RealHip, Rocm, see};
use crate::support::{Answer, Dir, Running, wait_until};
use serde_json::Value;

for_each_release!(
    under_the_users_lists,
    on_cards_that_are_hard_to_tell_apart,
    an_entry_sees_its_card_first_and_leases_no_other needs "ctest",
    a_program_finds_the_arch_that_it_was_built_for,
    xnack_modes,
);

/// Checks that rlit lists the cards that a program sees with `setting`, and that the test on each sees that card alone.
fn check_pins(rocm: Rocm, cards: &[&str], settings: &[&str]) {
    let dir = Dir::suite("[backends.hip]");
    // Without HIP's lists, a program sees what OpenMP does, which calls ROCr itself.
    let only_rocr = "env -u HIP_VISIBLE_DEVICES -u CUDA_VISIBLE_DEVICES";
    dir.write("a.test", format!("RUN: %{{run}} sh -c '(see; {only_rocr} see) > %S/$RLIT_TARGET'\n"));
    let hip = RealHip::new(&dir, rocm, cards);
    let all = listed(&mut hip.command(&["."]));
    for setting in settings {
        let expected = sizes(&Answer::of(hip.program(see()).envs(variables(setting))).stdout);
        let of_size = |size: &u64| all.iter().find(|it| it["total_bytes"] == size * GIB).unwrap()["card"].clone();
        let devices = listed(hip.command(&["."]).envs(variables(setting)));
        assert_eq!(each(&devices, "card"), Value::from_iter(expected.iter().map(of_size)), "{setting}");
        Answer::of(hip.command(&["-v", "--each-device", "."]).envs(variables(setting))).exits(0);
        for (index, size) in expected.into_iter().enumerate() {
            let name = format!("hip:{index}");
            assert_eq!(sizes(&dir.read(&name)), [size; 2], "{name} with {setting}");
            std::fs::remove_file(dir.path(&name)).unwrap();
        }
    }
}

fn under_the_users_lists(rocm: Rocm) {
    let settings = [
        "GPU_DEVICE_ORDINAL=2",
        "HIP=3,3,1,9,0;CUDA=2",
        "ROCR=0x3, gpu-FA4E000000000001,0;CUDA=1,0",
        "HIP=GPU-XX,GPU-fa4e000000000002,2",
        "HIP=;CUDA=3",
    ];
    check_pins(rocm, &FOUR, &settings);
}

fn on_cards_that_are_hard_to_tell_apart(rocm: Rocm) {
    check_pins(rocm, &PARTITIONS, &["", "HIP=\"1,0\"", "HIP=;CUDA=1", "ROCR=0x1"]);
    // ROCr's list counts a card that is too new for it, and HIP's does not.
    check_pins(rocm, &["gfx950:64G", FOUR[3]], &["", "ROCR=1;HIP=0"]);
}

/// As it starts, HIP 5.2 takes a little of every card that it sees. That is no use of the card.
fn an_entry_sees_its_card_first_and_leases_no_other(rocm: Rocm) {
    let dir = Dir::new();
    dir.write("CTestTestfile.cmake", "add_test(t sh -c \"see 2 measured > seen\")\n");
    let hip = RealHip::new(&dir, rocm, &FOUR);
    let mut command = hip.command(&["-v", "."]);
    command.envs(variables("HIP=3,0,1"));
    let run = Running::start(command);
    wait_until("the entry holds its memory", || dir.path("seen").exists() && dir.read("seen").contains("holding"));
    let readings = |card| hip.machine.file(&format!("readings-{card}")).metadata().map_or(0, |file| file.len());
    for card in [0, 1, 3] {
        // The first reading may have begun too early, and the second has surely been taken in once there is a third.
        let enough = readings(card) + 3;
        wait_until("rlit has read the card", || readings(card) >= enough);
    }
    dir.write("measured", "");
    run.finish().exits(0);
    assert_eq!(sizes(&dir.read("seen")), [64, 12, 16]);
    let learned = &dir.json(".rlit_history.json")["tests"]["ctest :: t [hip:gfx90a]"];
    assert_eq!(learned["cards"], Value::Null, "{learned}");
    assert_eq!(learned["peaks"][0].as_u64().map(|peak| peak / GIB), Some(2), "{learned}");
}

/// A config that drops the user's override, as lit does, must not part the program from the probe either.
fn a_program_finds_the_arch_that_it_was_built_for(rocm: Rocm) {
    let per_node = if rocm == Rocm::V6_3 { "gfx1030" } else { "gfx1031" };
    for (users, configs, arch) in [
        ("HSA_OVERRIDE_GFX_VERSION=10.3.0", "", "gfx1030"),
        ("", "HSA_OVERRIDE_GFX_VERSION = '10.3.0'", "gfx1030"),
        ("HSA_OVERRIDE_GFX_VERSION=10.3.2", "HSA_OVERRIDE_GFX_VERSION = '10.3.0'", "gfx1030"),
        ("HSA_OVERRIDE_GFX_VERSION_1=10.3.0", "HSA_OVERRIDE_GFX_VERSION_1 = false", per_node),
        ("", "HSA_OVERRIDE_GFX_VERSION_1 = '10.3.0'", per_node),
    ] {
        let dir = Dir::suite(&format!("[env]\n{configs}\n[backends.hip]"));
        dir.write("a.test", "RUN: %{run} see > %S/seen\n");
        let hip = RealHip::new(&dir, rocm, &FOUR[3..]);
        Answer::of(hip.command(&["."]).envs(variables(users))).gives(&format!("a.test [hip:{arch}]"), "PASS");
        assert_eq!(seen(&dir.read("seen"), "arch"), [arch], "{users} and {configs}");
    }
}

fn xnack_modes(rocm: Rocm) {
    let dir = Dir::suite("[backends.hip]\narchs = ['gfx90a:xnack+', 'gfx90a:xnack-']");
    dir.write("a.test", "RUN: %{run} sh -c 'see > %S/$RLIT_TARGET'\n");
    let hip = RealHip::new(&dir, rocm, &FOUR[..1]);
    Answer::of(hip.command(&["-v", "."]).env("HSA_XNACK", "1")).exits(0);
    assert_eq!(seen(&dir.read("hip:gfx90a-xnack-on"), "arch"), ["gfx90a:sramecc+:xnack+"]);
    assert_eq!(seen(&dir.read("hip:gfx90a-xnack-off"), "arch"), ["gfx90a:sramecc+:xnack-"]);

    // The config's mode beats the user's, as any variable of a config does.
    dir.write("lit.cfg.toml", format!("{}[env]\nHSA_XNACK = '1'\n[backends.hip]", crate::support::CONFIG));
    Answer::of(hip.command(&["-v", "."]).env("HSA_XNACK", "0")).exits(0);
    assert_eq!(seen(&dir.read("hip:gfx90a"), "arch"), ["gfx90a:sramecc+:xnack+"]);

    hip.machine.set("no-xnack", "");
    hip.rlit(&["--arch=gfx90a:xnack+", "."]).says("UNSUPPORTED").says("cannot run xnack+ code, even with HSA_XNACK=1");
}
