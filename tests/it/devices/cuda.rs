//! The CUDA probe and its pinning, against a small stand-in for the driver.

use super::{each, listed, names, own_bin_first, peaks};
use crate::support::{Answer, Dir, project};
use serde_json::json;
use std::process::Command;

fn suite() -> Dir {
    let dir = Dir::suite("[backends.cuda]");
    let mut cc = dir.program("cc");
    cc.args(["-shared", "-fPIC", "-o", "libcuda.so.1"]);
    Answer::of(cc.arg(project("tests/it/devices/fake_cuda.c"))).exits(0);
    std::os::unix::fs::symlink("libcuda.so.1", dir.path("libnvidia-ml.so.1")).unwrap();
    dir
}

fn rlit(dir: &Dir, visible: &str, args: &[&str]) -> Command {
    let mut command = dir.command(args);
    command.env("LD_LIBRARY_PATH", dir.root()).env("CUDA_VISIBLE_DEVICES", visible);
    command.env("CUDA_MPS_PIPE_DIRECTORY", dir.path("mps"));
    command
}

#[test]
fn memory_is_nvmls_less_the_reserve() {
    let devices = listed(&mut rlit(&suite(), "0,1", &["--backend", "cuda"]));
    assert_eq!(each(&devices, "arch"), json!(["sm_90", "sm_86"]));
    assert_eq!(each(&devices, "total_bytes"), json!([159u64 << 29, 31u64 << 29]));
    assert_eq!(each(&devices, "free_bytes"), json!([40u64 << 30, 8u64 << 30]));
}

#[test]
fn a_card_is_pinned_by_uuid_inside_the_users_list() {
    let dir = suite();
    let check = "CHECK: {{^}}GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1{{$}}";
    dir.write("a.test", format!("RUN: %{{run}} printenv CUDA_VISIBLE_DEVICES | FileCheck %s\n{check}\n"));
    Answer::of(&mut rlit(&dir, "1", &["-v", "."])).gives("a.test [cuda:sm_86]", "PASS");
    let hidden = Answer::of(&mut rlit(&dir, "", &["."]));
    hidden.gives("a.test [cuda:none]", "UNSUPPORTED").says("CUDA sees no device with CUDA_VISIBLE_DEVICES=");
}

#[needs("ctest")]
#[test]
fn an_entry_keeps_the_users_list_unless_its_card_must_come_first() {
    let dir = suite();
    let entry = |name, properties| {
        let script = format!("echo $CUDA_VISIBLE_DEVICES $CTEST_RESOURCE_GROUP_0_GPUS >{name}");
        format!("add_test({name} sh -c [[{script}]])\nset_tests_properties({name} PROPERTIES {properties})\n")
    };
    dir.write("tree/CTestTestfile.cmake", entry("plain", "") + &entry("group", "RESOURCE_GROUPS gpus:1"));
    let [large, small] = ["a0", "a1"].map(|it| format!("GPU-{}", [4, 2, 2, 2, 6].map(|n| it.repeat(n)).join("-")));
    let reordered = format!("{large},{small}\n");
    for (visible, filter, plain, group) in [
        ("0,1", "--backend=cuda", "0,1\n", "0,1 id:0,slots:1\n"),
        ("0,1", "--device=cuda:1", &*format!("{small}\n"), "0,1 id:1,slots:1\n"),
        // No id would mean one card both to the runtime and in a launcher's list.
        ("1,0", "--backend=cuda", &reordered, &reordered),
    ] {
        Answer::of(&mut rlit(&dir, visible, &["--test-dir=tree", filter])).exits(0);
        assert_eq!([dir.read("tree/plain"), dir.read("tree/group")], [plain, group], "{visible} {filter}");
    }
}

#[test]
fn live_memory_comes_from_nvml() {
    let dir = suite();
    dir.write("a.test", "REQUIRES: gpu-mem>=10G\nRUN: %{run} true\n");
    let answer = Answer::of(&mut rlit(&dir, "1", &["--device-wait", "0", "."]));
    answer.gives("a.test [cuda:sm_86]", "SKIPPED").says("8 GiB");
}

#[test]
fn a_line_with_no_run_sees_only_the_cards_that_the_filter_keeps() {
    let dir = suite();
    dir.write("a.test", "RUN: printenv CUDA_VISIBLE_DEVICES | grep -x 'GPU-a1[-a1]*'\n");
    Answer::of(&mut rlit(&dir, "0,1", &["-v", "--device=!cuda:0", "."])).gives("a.test", "PASS");
}

/// The test's process comes second in the list, where entries of the wrong length would garble it.
#[test]
fn processes_are_read_through_the_call_whose_entries_never_changed() {
    let dir = suite();
    let script = "printf \"4999999 1024\\n$$ 3221225472\\n\" > processes\n\
                  until [ $(wc -l < listings) -ge 3 ]; do sleep 0.02; done";
    dir.write("a.sh", script).write("listings", "").write("a.test", "RUN: %{run} sh %S/a.sh\n");
    Answer::of(&mut rlit(&dir, "1", &["-v", "--timeout=100", "-o", "results.json", "."])).exits(0);
    assert_eq!(peaks(&dir), [Some(3 << 30)]);
}

#[test]
fn the_mps_server_does_not_hold_a_card_that_admits_one_process() {
    let dir = suite();
    dir.write("a.test", "RUN: %{run} true\n").write("processes", "4999999 30000000\n");
    let run = || Answer::of(rlit(&dir, "1", &["--device-wait=0", "."]).env("FAKE_CUDA", "exclusive"));
    run().gives("a.test [cuda:sm_86]", "SKIPPED");
    dir.write("mps/control", "");
    run().gives("a.test [cuda:sm_86]", "PASS");
}

#[test]
fn a_mig_instance_has_its_own_id_and_readings() {
    let devices = listed(rlit(&suite(), "1", &["--backend=cuda"]).env("FAKE_CUDA", "mig"));
    assert_eq!(each(&devices, "card"), json!(["MIG-b1b1b1b1-b1b1-b1b1-b1b1-b1b1b1b1b1b1"]));
    assert_eq!(each(&devices, "free_bytes"), json!([8u64 << 30]));
}

#[test]
fn an_old_driver_still_tells_its_free_memory() {
    let devices = listed(rlit(&suite(), "1", &["--backend=cuda"]).env("FAKE_CUDA", "old"));
    assert_eq!((&devices[0]["free_bytes"], &devices[0]["reserved_bytes"]), (&json!(8u64 << 30), &json!(null)));
}

#[test]
fn a_card_for_which_nvml_has_no_figures_goes_by_the_hosts_memory() {
    let dir = suite();
    dir.write("a.test", "REQUIRES: gpu-mem>=1M\nRUN: %{run} true\n");
    let device = &listed(rlit(&dir, "0", &["--backend=cuda"]).env("FAKE_CUDA", "unified"))[0];
    assert!(device["shares_host_memory"] == true && device["free_bytes"].as_u64() > Some(0), "{device}");
    let answer = Answer::of(rlit(&dir, "0", &["."]).env("FAKE_CUDA", "unified"));
    answer.gives("a.test [cuda:sm_90]", "PASS").never_says("warning");
}

#[test]
fn hip_on_nvidias_platform_has_cudas_cards_and_nvccs_flags() {
    let dir = suite();
    dir.write("lit.cfg.toml", "name = 's'\nsuffixes = ['.hip']\n[backends.hip]\n[backends.cuda]");
    dir.script("bin/hipcc", "#!/bin/sh\necho \"$HIP_PLATFORM $*\"\n");
    let lines = "RUN: %{build} > %t\nRUN: %{run} printenv CUDA_VISIBLE_DEVICES >> %t\nRUN: FileCheck %s < %t";
    let checks = "CHECK: nvidia -arch=sm_86 -x cu -D__HIP_PLATFORM_NVIDIA__\nCHECK-NEXT: GPU-a1a1";
    dir.write("a.hip", format!("REQUIRES: hip, vendor-nvidia\n{lines}\n{checks}\n"));
    let command = |visible, args| {
        let mut command = rlit(&dir, visible, args);
        command.env("HIP_PLATFORM", "nvidia").env("PATH", own_bin_first(&dir));
        command
    };
    Answer::of(&mut command("1", &["-v", "."])).gives("a.hip [hip:sm_86]", "PASS");
    Answer::of(&mut command("1", &["--arch=gfx90a", "."])).exits(2);
    Answer::of(&mut command("", &["."])).gives("a.hip [hip:none]", "UNSUPPORTED").says("CUDA sees no device");
    let devices = listed(&mut command("1", &["."]));
    assert_eq!((each(&devices, "backend"), &devices[0]["card"]), (json!(["hip", "cuda"]), &devices[1]["card"]));
}

#[test]
fn each_hip_platform_builds_for_its_own_of_the_declared_archs() {
    for (archs, platform, expected) in [
        ("['gfx942', 'sm_90']", "amd", "a.test [hip:gfx942]"),
        ("['gfx942', 'sm_90']", "nvidia", "a.test [hip:sm_90]"),
        ("['gfx942']", "nvidia", "a.test [hip:sm_80]"),
    ] {
        let dir = Dir::suite(&format!("[backends.hip]\narchs = {archs}\nbuild = 'true'"));
        dir.write("a.test", "RUN: %{build}\nRUN: %{run} true\n");
        let answer = Answer::of(dir.command(&["--mode=build-only", "."]).env("HIP_PLATFORM", platform));
        assert_eq!(names(answer.exits(0)), expected);
    }
}
