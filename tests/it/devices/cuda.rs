//! The CUDA probe and its pinning, against a small stand-in for the driver.

use super::{each, listed};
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

#[test]
fn live_memory_comes_from_nvml() {
    let dir = suite();
    dir.write("a.test", "REQUIRES: gpu-mem>=10G\nRUN: %{run} true\n");
    let answer = Answer::of(&mut rlit(&dir, "1", &["--device-wait", "0", "."]));
    answer.gives("a.test [cuda:sm_86]", "SKIPPED").says("8 GiB");
}
