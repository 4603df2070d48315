//! The fake runtime, on which all other tests of AMD's cards rest, answers as the real one does.

use super::{FOUR, PARTITIONS, variables};
use crate::support::fake_hip::{Abi, FakeHip};
use crate::support::real_hip::{RealHip, Rocm, see};
use crate::support::{Answer, Dir};
use std::process::Command;

for_each_release!(lists_of_cards, archs_and_their_features, kinds_of_machine);

/// Compares all that `see` prints but the cards' names, under each of the `settings`. `change` alters the machine.
fn compare(rocm: Rocm, cards: &[&str], change: fn(&FakeHip), settings: &[&str]) {
    let dirs = [Dir::new(), Dir::new()];
    let real = RealHip::new(&dirs[0], rocm, cards);
    let fake = FakeHip::with_abi(&dirs[1], cards, if rocm == Rocm::V5_2 { Abi::Rocm5 } else { Abi::Rocm6 });
    if rocm == Rocm::V5_2 {
        fake.set("rocm-5.2", "");
    }
    change(&real.machine);
    change(&fake);
    for setting in settings {
        let [by_real, by_fake] = [real.program(see()), fake.program(see())].map(|mut command: Command| {
            let answer = Answer::of(command.envs(variables(setting)));
            Vec::from_iter(answer.exits(0).stdout.lines().map(|line| line.split(" name=").next().unwrap().to_owned()))
        });
        assert!(!by_real.is_empty());
        assert_eq!(by_fake, by_real, "with {setting:?} on {cards:?}");
    }
}

fn lists_of_cards(rocm: Rocm) {
    let uuids = ["GPU-fa4e000000000002,2,0", "gpu-FA4E000000000002", "GPU-fa4e", "1,GPU-XX,0"];
    let lists = ["", "-1", "2,0,", "2,2,0", "2,9,0", "2, 0", "02", "0x2", "\"2,1\""].into_iter().chain(uuids);
    let mut settings = Vec::from_iter(lists.flat_map(|list| ["ROCR", "HIP"].map(|name| format!("{name}={list}"))));
    let combined = ["CUDA=2,1", "CUDA=", "CUDA=2;HIP=1", "CUDA=2;HIP=", "CUDA=2;HIP=\"\"", "ROCR=2,3;CUDA=2,3"];
    settings
        .extend(combined.into_iter().chain(["ROCR=3,1;HIP=1", "HIP=2,,0", "GPU_DEVICE_ORDINAL=2"]).map(String::from));
    // Debian's ROCr aborts on an empty item.
    settings.extend((rocm == Rocm::V6_3).then(|| "ROCR=2,,0".into()));
    compare(rocm, &FOUR, |_| (), &Vec::from_iter(settings.iter().map(String::as_str)));
}

fn archs_and_their_features(rocm: Rocm) {
    let settings = [
        "",
        "HSA_XNACK=1",
        "HSA_ENABLE_SRAMECC=0",
        "HSA_OVERRIDE_GFX_VERSION=10.3.0",
        "HSA_OVERRIDE_GFX_VERSION=9.0.10",
        "HSA_OVERRIDE_GFX_VERSION=gfx1030",
        "HSA_OVERRIDE_GFX_VERSION_4=10.3.0;ROCR=3,0",
    ];
    compare(rocm, &FOUR, |_| (), &settings);
    compare(rocm, &FOUR[..1], |machine| _ = machine.set("no-xnack", ""), &["HSA_XNACK=1"]);
}

fn kinds_of_machine(rocm: Rocm) {
    fn remove_node(machine: &FakeHip) {
        std::fs::remove_file(machine.file("system/dev/dri/renderD128")).unwrap();
    }
    fn refuse_node(machine: &FakeHip) {
        remove_node(machine);
        std::fs::create_dir(machine.file("system/dev/dri/renderD128")).unwrap();
    }
    compare(rocm, &[], |_| (), &[""]);
    compare(rocm, &["gfx90c:1G:apu", "gfx90a:8G:domain=2:reserve=128M"], |_| (), &[""]);
    compare(rocm, &PARTITIONS, |_| (), &["", "ROCR=1", "ROCR=GPU-fa4e000000000000"]);
    compare(rocm, &FOUR, remove_node, &["", "ROCR=0"]);
    compare(rocm, &FOUR, refuse_node, &["", "ROCR=1"]);
}
