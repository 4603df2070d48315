//! The ways in which AMD's machines differ from a row of plain cards.

use super::{cards_used, each, listed, names};
use crate::support::fake_hip::{FakeHip, Machine};
use crate::support::{Answer, Dir};
use serde_json::{Value, json};

const GIB: u64 = 1 << 30;

fn hip_devices(hip: &FakeHip) -> Vec<Value> {
    listed(&mut hip.command(&["--backend", "hip"]))
}

#[test]
fn a_run_that_starts_during_a_reset_waits_for_the_cards() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "RUN: %{run} hold 1M 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.set("reset", "1.5").rlit(&["."]).exits(0).gives("a.test [hip:gfx90a]", "PASS").never_says("warning");
    let endless = Answer::of(hip.set("reset", "").command(&["."]).env("RLIT_PROBE_TIMEOUT", "3"));
    endless.gives("a.test [hip:none]", "UNSUPPORTED").says("warning: /dev/kfd is locked");
}

#[test]
#[cfg(not(feature = "hip-sys"))]
fn the_library_is_found_where_the_compiler_is_installed() {
    // The fake library finds its state beside itself, so each case links the whole folder into place.
    for (root, tool) in [("rocm", None), ("elsewhere", Some("hipconfig")), ("elsewhere", Some("rocm-sdk"))] {
        let dir = Dir::suite("[backends.hip]\ncompiler = 'rocm/bin/hipcc'");
        dir.script("rocm/bin/hipcc", "#!/bin/sh\n").write(&format!("{root}/version"), "");
        if let Some(tool) = tool {
            dir.script(&format!("rocm/bin/{tool}"), &format!("#!/bin/sh\necho '{}'\n", dir.path(root).display()));
        }
        dir.write("a.test", "REQUIRES: gpu-mem>=6G\nRUN: %{run} true\n");
        let hip = FakeHip::new(&dir, &["gfx950:8G"]);
        std::os::unix::fs::symlink(hip.file(""), dir.path(root).join("lib")).unwrap();
        // Only live readings from the same library can show this program.
        let _other = hip.outsider(0, "4G");
        let mut command = hip.command(&["--device-wait=0", "."]);
        command.env_remove("LD_LIBRARY_PATH").env_remove("ROCM_PATH").env_remove("HIP_PATH");
        Answer::of(&mut command).gives("a.test [hip:gfx950]", "SKIPPED");
    }
}

#[test]
#[cfg(not(feature = "hip-sys"))]
fn a_driver_with_no_library_gets_a_warning() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "RUN: %{run} true\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    // The loader takes the first file of each name, so these hide the system's libraries.
    for ending in ["", ".5", ".6", ".7"] {
        let library = hip.file(&format!("libamdhip64.so{ending}"));
        let _ = std::fs::remove_file(&library);
        std::fs::create_dir(library).unwrap();
    }
    let answer = hip.rlit(&["."]);
    answer.gives("a.test [hip:none]", "UNSUPPORTED").says("warning: /dev/kfd exists, but libamdhip64.so was not found");
}

#[test]
fn only_an_apu_that_allocates_from_the_host_is_capped_by_it() {
    let dir = Dir::suite("[backends.hip]");
    let carved_out = hip_devices(&FakeHip::machine(&dir, Machine::CarveOutApu));
    assert_eq!(each(&carved_out, "free_bytes"), json!([96u64 << 40]));
    // A small carve-out, an MI300A that HIP does not call integrated, and an APU of which the driver says nothing.
    for (card, is_old) in
        [("gfx1151:96T:apu:vram=512M", true), ("gfx942:96T:model=29856", true), ("gfx90c:96T:apu", false)]
    {
        let hip = FakeHip::new(&dir, &[card]);
        if is_old {
            hip.set("rocm-6.0", "");
        }
        let device = &hip_devices(&hip)[0];
        assert!(device["shares_host_memory"] == true && device["free_bytes"].as_u64().unwrap() < 48 << 40, "{device}");
    }
}

/// A suite whose test checks that the arch that it is built for goes with its `HSA_XNACK`.
fn xnack_suite(archs: &str) -> Dir {
    let dir = Dir::suite(&format!("[backends.hip]\narchs = {archs}\nbuild = 'echo %{{arch}}'"));
    let check = "CHECK: {{xnack\\+[[:space:]]1|xnack-[[:space:]]0}}";
    let lines = "RUN: %{build} > %t\nRUN: %{run} printenv HSA_XNACK >> %t\nRUN: FileCheck %s < %t";
    dir.write("a.test", format!("REQUIRES: arch-gfx90a\n{lines}\n{check}\n"));
    dir
}

#[test]
fn each_form_of_an_arch_is_built_and_run_in_its_own_mode() {
    let dir = xnack_suite("['gfx90a:xnack+', 'gfx90a:xnack-']");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let [on, off] = ["a.test [hip:gfx90a-xnack-on]", "a.test [hip:gfx90a-xnack-off]"];
    hip.rlit(&["-v", "."]).exits(0).gives(on, "PASS").gives(off, "PASS");
    assert_eq!(names(hip.rlit(&["--mode=build-only", "."]).exits(0)), format!("{off} {on}"));
    hip.rlit(&["-v", "--mode=run-only", "."]).exits(0).gives(on, "PASS").gives(off, "PASS");
    let refused = hip.set("no-xnack", "").rlit(&["-v", "."]);
    refused.gives(off, "PASS").gives(on, "UNSUPPORTED").says("cannot run xnack+ code, even with HSA_XNACK=1");
}

#[test]
fn one_form_of_an_arch_keeps_the_pools_name_and_beats_the_users_mode() {
    let dir = xnack_suite("['gfx90a:xnack-']");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    Answer::of(hip.command(&["-v", "."]).env("HSA_XNACK", "1")).gives("a.test [hip:gfx90a]", "PASS");
    let answer = hip.rlit(&["--arch=gfx90a:sramecc-", "."]);
    answer.gives("a.test [hip:gfx90a]", "UNSUPPORTED").says("hip:0 is gfx90a:sramecc+:xnack- and cannot run sramecc-");
}

#[test]
fn a_generic_target_runs_on_its_members_and_portable_code_on_any_card() {
    let dir = Dir::suite("[backends.hip]\nbuild = 'echo %{arch}'");
    dir.write("a.test", "REQUIRES: gpu\nRUN: %{build} > %t\nRUN: %{run} hold 1M 0\n");
    let hip = FakeHip::new(&dir, &["gfx1100:8G", "gfx1151:8G", "gfx1030:8G"]);
    hip.rlit(&["--mode=build-only", "--arch=gfx11-generic", "."]).exits(0);
    let answer = hip.rlit(&["--mode=run-only", "--arch=gfx11-generic", "."]);
    assert_eq!(names(answer.exits(0)), "a.test [hip:gfx1100] a.test [hip:gfx1151]");
    assert_eq!(cards_used(&hip), [0, 1]);
    hip.rlit(&["--arch=amdgcnspirv", "."]).exits(0).gives("a.test [hip:gfx1030]", "PASS");
    assert_eq!(dir.read("Output/hip-gfx1030/a.test.tmp"), "amdgcnspirv\n");
}

#[test]
fn partitions_of_nearly_one_size_are_one_pool_of_the_smallest() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("fits.test", "REQUIRES: gpu-mem>=24560M\nRUN: %{run} hold 24560M 0\n");
    dir.write("large.test", "REQUIRES: gpu-mem>=24G\nRUN: %{run} hold 24G 0\n");
    let answer = FakeHip::machine(&dir, Machine::Mi300xPartitions).rlit(&["."]);
    answer.exits(0).gives("fits.test [hip:gfx942]", "PASS").gives("large.test [hip:gfx942]", "UNSUPPORTED");
    assert_eq!(answer.verdicts().len(), 2);
}

#[test]
fn a_card_has_one_id_whatever_is_visible() {
    let dir = Dir::suite("[backends.hip]");
    let check = |hip: &FakeHip, expected: [&str; 3]| {
        assert_eq!(each(&hip_devices(hip)[..3], "card"), json!(expected));
        for (variable, list, cards) in [("HIP", "1", &[1][..]), ("ROCR", "2,0", &[2, 0]), ("CUDA", "2", &[2])] {
            let devices = listed(hip.command(&["--backend=hip"]).env(format!("{variable}_VISIBLE_DEVICES"), list));
            assert_eq!(
                each(&devices, "card"),
                cards.iter().map(|&card| expected[card]).collect::<Value>(),
                "{variable}"
            );
        }
    };
    check(&FakeHip::machine(&dir, Machine::Mi300xPartitions), ["0000-03-00-0", "0000-03-00-1", "0000-03-00-2"]);
    // These are also the ids under which earlier releases lease such cards.
    let by_uuid = ["GPU-fa4e000000000000", "GPU-fa4e000000000001", "GPU-fa4e000000000002"];
    let by_address = ["0000-03-00-0", "0000-04-00-0", "0000-05-00-0"];
    for (cards, expected) in [
        (["gfx90a:8G"; 3], by_uuid),
        (["gfx1030:8G:anonymous:bus=3", "gfx1030:8G:anonymous:bus=4", "gfx1030:8G:anonymous:bus=5"], by_address),
        (["gfx90a:8G:anonymous"; 3], ["hip-0", "hip-1", "hip-2"]),
    ] {
        let hip = FakeHip::new(&dir, &cards);
        check(&hip, expected);
        std::fs::remove_dir_all(hip.file("kfd/topology")).unwrap();
        check(&hip, expected);
    }
}

#[test]
fn opencl_finds_each_card_of_four_that_differ_only_in_their_pci_domain() {
    let dir = Dir::suite("[backends.opencl]");
    dir.write("a.test", "RUN: %{run} hold 1M 0\n");
    let hip = FakeHip::machine(&dir, Machine::FourMi300a).with_opencl();
    assert_eq!(each(&listed(&mut hip.command(&["."])), "card"), each(&hip_devices(&hip), "card"));
    hip.rlit(&["--each-device", "."]).exits(0);
    assert_eq!(cards_used(&hip), [0, 1, 2, 3]);
    let narrowed = listed(hip.command(&["."]).env("HIP_VISIBLE_DEVICES", "2"));
    assert_eq!(each(&narrowed, "pci"), json!(["0002:02:00.0"]));
}

#[test]
fn the_drivers_reserve_is_no_other_programs_memory() {
    let dir = Dir::suite("gpu-process-cost = '0'\n[backends.hip]");
    dir.write("all.test", "REQUIRES: gpu-mem>=65408M\nRUN: %{run} hold 65408M 0\n");
    dir.write("more.test", "REQUIRES: gpu-mem>=64G\nRUN: %{run} hold 64G 0\n");
    let hip = FakeHip::machine(&dir, Machine::Mi250);
    let _other = hip.outsider(0, "100M");
    assert_eq!(each(&hip_devices(&hip), "reserved_bytes"), json!([128 << 20, 128 << 20]));
    let answer = hip.rlit(&["--device-wait=0", "."]);
    answer.exits(0).gives("all.test [hip:gfx90a]", "PASS").gives("more.test [hip:gfx90a]", "UNSUPPORTED");
    // This much is a desktop's, which may give it back.
    let desktop = hip_devices(&FakeHip::new(&dir, &["gfx1100:24G:reserve=2G"]));
    assert_eq!(each(&desktop, "total_bytes"), json!([24 * GIB]));
}

#[test]
fn the_limit_on_processes_is_the_cards_number_of_address_spaces() {
    let dir = Dir::suite("[backends.hip]");
    let hip = FakeHip::new(&dir, &["gfx1100:8G", "gfx906:8G", "gfx90a:8G", "gfx942:8G:dies=8", "gfx942:8G:dies=1"]);
    assert_eq!(each(&hip_devices(&hip), "process_limit"), json!([8, 8, 13, 13, 6]));
}

#[test]
fn a_missing_render_node_is_named() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "RUN: %{run} hold 1M 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    let cause = "the AMD card at 0000:03:00.0 needs /dev/dri/renderD128, which is missing";
    std::fs::remove_file(hip.file("system/dev/dri/renderD128")).unwrap();
    hip.rlit(&["."]).gives("a.test [hip:gfx90a]", "PASS").never_says("warning");
    hip.rlit(&["--show-devices", "."]).says(cause);
    std::fs::remove_file(hip.file("system/dev/dri/renderD129")).unwrap();
    hip.rlit(&["."]).gives("a.test [hip:none]", "UNSUPPORTED").says(&format!("warning: {cause}"));
}

#[test]
fn a_test_gets_amds_variables_and_lists_that_agree() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "RUN: %{run} printenv > %S/env\nRUN: %{run} hold 1M 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 4]);
    let passed = ["AMD_LOG_LEVEL", "AMD_SERIALIZE_KERNEL", "GPU_MAX_HW_QUEUES", "ROCBLAS_LAYER", "MIOPEN_FIND_MODE"];
    let mut command = hip.command(&["."]);
    command
        .envs(passed.map(|name| (name, "3")))
        .envs(["CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"].map(|name| (name, "2")));
    Answer::of(&mut command).exits(0);
    let lists = [
        "ROCR_VISIBLE_DEVICES=GPU-fa4e000000000002",
        "HIP_VISIBLE_DEVICES=0",
        "CUDA_VISIBLE_DEVICES=0",
        "GPU_DEVICE_ORDINAL=0",
    ];
    let env = dir.read("env");
    for line in passed.map(|name| format!("{name}=3")).iter().map(String::as_str).chain(lists) {
        assert!(env.lines().any(|other| other == line), "no {line} in:\n{env}");
    }
    assert_eq!(cards_used(&hip), [2]);
}

#[test]
fn a_suite_with_no_backends_uses_the_largest_discrete_card_and_says_so() {
    for cards in [["gfx1036:512M:apu:vram=512M", "gfx1100:24G"], ["gfx1151:96G:apu:vram=96G", "gfx1100:24G"]] {
        let dir = Dir::suite("");
        for name in ["a", "b", "c", "d"] {
            dir.write(&format!("{name}.test"), "REQUIRES: gpu-mem>=100M\nRUN: hold 100M 0\n");
        }
        let hip = FakeHip::new(&dir, &cards);
        let arch = cards[0].split(':').next().unwrap();
        hip.rlit(&["-j4", "."]).exits(0).says(&format!("here hip:gfx1100; left out: hip:0 ({arch}"));
        assert_eq!(cards_used(&hip), [1; 4]);
        hip.rlit(&["--device=hip:0", "a.test"]).exits(0).never_says("left out");
        assert_eq!(cards_used(&hip), [0, 1, 1, 1, 1]);
        let each_device = hip.rlit(&["--each-device", "a.test"]);
        assert_eq!(names(each_device.exits(0).never_says("left out")), "a.test [hip:0] a.test [hip:1]");
        assert_eq!(cards_used(&hip), [0, 0, 1, 1, 1, 1, 1]);
    }
}

#[test]
#[cfg(not(feature = "hip-sys"))]
fn the_hipcc_on_the_path_leads_other_backends_to_the_library_too() {
    let dir = Dir::suite("[backends.openmp]");
    dir.script("bin/hipcc", "#!/bin/sh\n");
    let hip = FakeHip::new(&dir, &["gfx950:8G"]);
    std::os::unix::fs::symlink(hip.file(""), dir.path("lib")).unwrap();
    let mut command = hip.command(&["."]);
    command.env_remove("LD_LIBRARY_PATH").env_remove("ROCM_PATH").env("PATH", super::own_bin_first(&dir));
    assert_eq!(each(&listed(&mut command), "arch"), json!(["gfx950"]));
}
