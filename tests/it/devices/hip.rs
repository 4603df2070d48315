//! The HIP probe and its pinning, against the fake runtime.

use super::{cards_used, each, listed, names};
use crate::support::fake_hip::{Abi, FakeHip};
use crate::support::{Answer, Dir, project};
use serde_json::json;

const ABIS: [Abi; 3] = [Abi::Rocm5, Abi::Rocm6, Abi::Sparse];

/// A linked rlit cannot start against a library that lacks calls.
fn abis() -> impl Iterator<Item = Abi> {
    ABIS.into_iter().filter(|abi| *abi != Abi::Sparse || !cfg!(feature = "hip-sys"))
}

/// The fake fills its structs with a pattern, so the probe reads right only where the fake's layout has the field.
#[test]
fn every_abi_gives_the_same_inventory() {
    for abi in abis() {
        let dir = Dir::suite("[backends.hip]");
        let hip = FakeHip::with_abi(&dir, &["gfx90a:64G", "gfx1100:24G", "gfx90c:64M:apu"], abi);
        let _other = hip.outsider(1, "4G");
        let devices = listed(&mut hip.command(&["--backend", "hip"]));
        for (field, expected) in [
            ("index", json!([0, 1, 2])),
            ("name", json!(["Fake gfx90a", "Fake gfx1100", "Fake gfx90c"])),
            ("arch", json!(["gfx90a", "gfx1100", "gfx90c"])),
            ("total_bytes", json!([64u64 << 30, 24u64 << 30, 64 << 20])),
            ("free_bytes", json!([64u64 << 30, 20u64 << 30, 64 << 20])),
            ("warp_size", json!([64, 32, 64])),
            ("integrated", json!([false, false, abi == Abi::Rocm6])),
            ("pci", json!(["0000:03:00.0", "0000:04:00.0", "0000:05:00.0"])),
        ] {
            assert_eq!(each(&devices, field), expected, "{field} with {abi:?}");
        }
    }
}

#[needs("hip-headers")]
#[test]
fn the_fake_has_the_layout_of_the_installed_header() {
    let dir = Dir::new();
    let mut check = dir.program("c++");
    check.args(["-std=c++11", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-I/opt/rocm/include"]);
    Answer::of(check.arg(project("tests/fake-hip/layout-check.cpp"))).exits(0);
}

#[test]
#[cfg(not(feature = "hip-sys"))]
fn rocm_7_is_found_under_rocm_path_and_hip_path() {
    for variable in ["ROCM_PATH", "HIP_PATH"] {
        let dir = Dir::suite("[backends.hip]");
        let hip = FakeHip::new(&dir, &["gfx950:8G"]);
        std::fs::remove_file(hip.file("libamdhip64.so")).unwrap();
        std::fs::rename(hip.file("libamdhip64.so.6"), hip.file("libamdhip64.so.7")).unwrap();
        std::os::unix::fs::symlink(hip.file(""), dir.path("lib")).unwrap();
        let mut command = hip.command(&["--backend", "hip"]);
        command.env_remove("LD_LIBRARY_PATH").env_remove("ROCM_PATH").env(variable, dir.root());
        assert_eq!(each(&listed(&mut command), "arch"), json!(["gfx950"]));
    }
}

#[test]
fn gpu_mem_is_exact_to_the_byte() {
    const N: u64 = 8 << 30;
    let dir = Dir::suite("[backends.hip]");
    for (name, size) in [("below", N - 1), ("equal", N), ("above", N + 1)] {
        dir.write(&format!("{name}.test"), format!("REQUIRES: gpu-mem>={size}B\nRUN: %{{run}} hold {size} 0\n"));
    }
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["."]);
    answer.exits(0).gives("below.test [hip:gfx90a]", "PASS").gives("equal.test [hip:gfx90a]", "PASS");
    answer.gives("above.test [hip:gfx90a]", "UNSUPPORTED").says("8589934593 bytes").says("8589934592 bytes");
}

#[test]
fn unlike_cards_get_separate_instances() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "REQUIRES: gpu-mem>=10G\nRUN: %{run} hold 10G 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:16G", "gfx1100:24G", "gfx90a:16G"]);
    let answer = hip.rlit(&["."]);
    answer.exits(0).gives("a.test [hip:gfx90a-8GiB]", "UNSUPPORTED").says("needs 10 GiB; hip:0 has 8 GiB");
    answer.gives("a.test [hip:gfx90a-16GiB]", "PASS").gives("a.test [hip:gfx1100]", "PASS");
    assert_eq!(answer.verdicts().len(), 3);
    assert!(matches!(cards_used(&hip)[..], [1, 2] | [2, 3]));
}

/// `hold` takes memory on every card that it sees, so one allocation a card means that each test saw only its own.
#[test]
fn each_test_sees_only_its_card_even_if_the_cards_have_no_ids() {
    for abi in abis() {
        for card in ["gfx90a:8G", "gfx90a:8G:anonymous"] {
            let dir = Dir::suite("[backends.hip]");
            dir.write("a.test", "RUN: %{run} hold 1G 0\n");
            let hip = FakeHip::with_abi(&dir, &[card; 3], abi);
            let answer = hip.rlit(&["--each-device", "."]);
            assert_eq!(names(answer.exits(0)), "a.test [hip:0] a.test [hip:1] a.test [hip:2]");
            assert_eq!(cards_used(&hip), [0, 1, 2], "{abi:?} {card}");
            let ids = each(&listed(&mut hip.command(&["--backend", "hip"])), "card");
            assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2], "{ids}");
        }
    }
}

#[test]
fn pinning_stays_inside_the_users_lists() {
    type Case<'a> = (Abi, &'a [(&'a str, &'a str)], [usize; 2]);
    let cases: [Case; 7] = [
        (Abi::Rocm6, &[("HIP", "3,1")], [1, 3]),
        (Abi::Rocm6, &[("CUDA", "2,1")], [1, 2]),
        (Abi::Rocm5, &[("ROCR", "3,2")], [2, 3]),
        (Abi::Rocm6, &[("ROCR", "1,2,3"), ("HIP", "2,0"), ("CUDA", "0")], [1, 3]),
        (Abi::Rocm6, &[("ROCR", "GPU-fa4e000000000002,0")], [0, 2]),
        (Abi::Rocm6, &[("HIP", "GPU-fa4e000000000003,1,9,0")], [1, 3]),
        (Abi::Sparse, &[("HIP", "2,3")], [2, 3]),
    ];
    for (abi, variables, expected) in cases.into_iter().filter(|case| abis().any(|abi| abi == case.0)) {
        let dir = Dir::suite("[backends.hip]");
        dir.write("a.test", "RUN: %{run} hold 1G 0\n");
        let hip = FakeHip::with_abi(&dir, &["gfx90a:8G"; 4], abi);
        let mut command = hip.command(&["--each-device", "."]);
        command.envs(variables.iter().map(|(vendor, list)| (format!("{vendor}_VISIBLE_DEVICES"), list)));
        Answer::of(&mut command).exits(0);
        assert_eq!(cards_used(&hip), expected, "{variables:?}");
    }
}

#[test]
fn a_line_with_no_run_still_has_the_users_lists() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "UNSUPPORTED: no-device\nRUN: hold 1G 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    Answer::of(hip.command(&["."]).env("HIP_VISIBLE_DEVICES", "1")).exits(0);
    assert_eq!(cards_used(&hip), [1]);
}

#[test]
fn a_test_of_two_cards_sees_two() {
    for abi in abis() {
        let dir = Dir::suite("[backends.hip]");
        dir.write("a.test", "REQUIRES: gpu-count>=2\nRUN: %{run} hold 1G 0\n");
        let hip = FakeHip::with_abi(&dir, &["gfx90a:8G"; 4], abi);
        hip.rlit(&["--device", "hip:1,hip:3", "."]).exits(0);
        assert_eq!(cards_used(&hip), [1, 3], "{abi:?}");
    }
}

#[test]
fn openmp_borrows_the_card_and_may_not_fall_back() {
    let dir = Dir::suite("[backends.hip]\n[backends.openmp]");
    let check = "CHECK-DAG: OMP_TARGET_OFFLOAD=MANDATORY\nCHECK-DAG: ROCR_VISIBLE_DEVICES=GPU-fa4e000000000000\n";
    dir.write("a.test", format!("REQUIRES: openmp, gpu, vendor-amd\nRUN: %{{run}} printenv | FileCheck %s\n{check}"));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&["-v", "."]).gives("a.test [openmp:gfx90a]", "PASS");
    let devices = listed(&mut hip.command(&["--backend", "hip,openmp"]));
    assert_eq!(each(&devices, "backend"), json!(["hip", "openmp"]));
    assert_eq!(devices[0]["card"], devices[1]["card"]);
}

#[test]
fn the_skip_header_skips_only_when_memory_is_short() {
    let dir = Dir::suite(&format!(
        "extra-suffixes = ['.c']\n[backends.host]\nflags = ['-I{}']",
        project("include").display()
    ));
    // The declarations stand in for HIP's header.
    let program = |needed: &str, status: u32| {
        format!(
            "// RUN: %{{build}} -std=c99 -Wall -Wextra -Werror -I%S -o %t\n// RUN: %{{run}} %t\n\
             #define HIP_INCLUDE_HIP_HIP_RUNTIME_API_H\n#define STATUS {status}\n#include <rlit_skip.h>\n\
             int main(void) {{ rlit_skip_unless_free({needed}); return 0; }}\n"
        )
    };
    dir.write(
        "hip/hip_runtime_api.h",
        "enum { hipSuccess };\nstatic int hipMemGetInfo(size_t *f, size_t *t) { *f = *t = 1 << 20; return STATUS; }\n",
    );
    dir.write("fits.c", program("1 << 20", 0)).write("short.c", program("(1 << 20) + 1", 0));
    dir.write("broken.c", program("1 << 30", 999));
    let answer = dir.rlit(&["-v", "."]);
    answer.gives("fits.c [host]", "PASS").gives("broken.c [host]", "PASS");
    answer.gives("short.c [host]", "SKIPPED").says("not enough device memory: needs 2 MiB, 1 MiB are free");
}
