//! `%{build}`, `--init`, and the example suite with real compilers.

use super::own_bin_first;
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, project};

/// A compiler that writes its name and arguments to the file `called`.
const RECORDER: &str = "#!/bin/sh\necho \"${0##*/} $*\" > \"${0%/*}/../called\"\n";

fn called(dir: &Dir) -> String {
    dir.read("called").trim().replace(&format!("{}/", dir.root().display()), "")
}

#[test]
fn each_compiler_gets_its_own_flags_for_the_live_arch() {
    for (backend, compiler, file, expected) in [
        ("hip", "hipcc", "a.cpp", "hipcc --offload-arch=gfx1100 -O1 a.cpp -lm"),
        ("hip", "amdclang++", "a.hip", "amdclang++ --offload-arch=gfx1100 --hip-link -O1 a.hip -lm"),
        ("openmp", "clang++-19", "a.c", "clang-19 -fopenmp --offload-arch=gfx1100 -O1 a.c -lm"),
        ("sycl", "acpp", "a.cpp", "acpp --acpp-targets=hip:gfx1100 -O1 a.cpp -lm"),
        ("host", "clang-19", "a.cpp", "clang++-19 -O1 a.cpp -lm"),
    ] {
        let table = format!("compiler = '{compiler}'\nflags = ['-O1']\nlink-flags = ['-lm']");
        let dir = Dir::suite(&format!("extra-suffixes = ['.c', '.cpp', '.hip']\n[backends.{backend}]\n{table}"));
        for name in [compiler, "clang-19", "clang++-19"] {
            dir.script(&format!("bin/{name}"), RECORDER);
        }
        dir.write(file, "RUN: %{build}\n");
        let mut command = FakeHip::new(&dir, &["gfx1100:8G"]).command(&["-v", "."]);
        Answer::of(command.env("PATH", own_bin_first(&dir))).exits(0);
        assert_eq!(called(&dir), expected);
    }
}

#[test]
fn with_no_device_the_build_still_names_an_arch() {
    for (archs, expected) in [("[]", "nvcc -arch=sm_80 a.cu"), ("['sm_90a', 'sm_75']", "nvcc -arch=sm_90a a.cu")] {
        let dir = Dir::suite(&format!("extra-suffixes = ['.cu']\n[backends.cuda]\narchs = {archs}"));
        dir.script("bin/nvcc", RECORDER).write("a.cu", "RUN: %{build}\nRUN: %{run} false\n");
        let answer = Answer::of(dir.command(&["--device", "none", "."]).env("PATH", own_bin_first(&dir)));
        answer.gives("a.cu [cuda:none]", "UNSUPPORTED").says("built, not run");
        assert_eq!(called(&dir), expected);
    }
}

#[test]
fn a_missing_toolchain_matters_only_to_tests_that_compile() {
    let dir = Dir::suite("[backends.hip]\ncompiler = 'no-such-hipcc'");
    dir.write("builds.test", "RUN: %{build}\n").write("runs.test", "RUN: %{run} hold 1M 0\n");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["."]);
    answer.gives("builds.test [hip:gfx90a]", "UNSUPPORTED").says("'no-such-hipcc' was not found");
    answer.gives("runs.test [hip:gfx90a]", "PASS");
}

#[test]
fn a_backend_of_the_suites_own_builds_and_runs_its_own_way() {
    let table = "runtime = 'hip'\nbuild = 'echo %{arch} > %t'\nrun = 'env WRAPPED=yes'";
    let dir = Dir::suite(&format!("[backends.mine]\n{table}"));
    let lines = "RUN: %{build}\nRUN: grep gfx90a %t\nRUN: %{run} printenv WRAPPED\nRUN: %{run} hold 1M 0\n";
    dir.write("a.test", format!("REQUIRES: mine, hip\n{lines}"));
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-v", "."]).gives("a.test [mine:gfx90a]", "PASS");
}

#[test]
fn a_compiler_in_an_awkward_folder_gets_the_variables_that_it_needs() {
    let dir = Dir::suite("[backends.hip]");
    let root = "it's 100%s é";
    dir.script(&format!("{root}/bin/hipcc"), "#!/bin/sh\necho \"$HIPCC_COMPILE_FLAGS_APPEND from ${ROCM_PATH##*/}\"\n");
    dir.write("a.test", format!("RUN: %{{build}} | FileCheck %s\nCHECK: -g from {root}\n"));
    let mut command = dir.command(&["-v", "--device", "none", "."]);
    command.env("PATH", dir.path("empty")).env("ROCM_PATH", dir.path(root));
    Answer::of(command.env("HIPCC_COMPILE_FLAGS_APPEND", "-g")).gives("a.test [hip:none]", "PASS");
}

#[test]
fn init_writes_a_suite_that_passes_and_overwrites_nothing() {
    let dir = Dir::new();
    dir.rlit(&["--init"]).exits(0).says("lit.cfg.toml");
    dir.rlit(&["-v", "--backend", "host", "."]).exits(0).gives("hello.cpp [host]", "PASS");
    dir.rlit(&["--init"]).exits(2).says("lit.cfg.toml already exists");
    dir.write("test/hello.cpp", "mine");
    std::fs::remove_file(dir.path("lit.cfg.toml")).unwrap();
    dir.rlit(&["--init"]).exits(2).says("already exists");
    assert!(dir.read("test/hello.cpp") == "mine" && !dir.path("lit.cfg.toml").exists());
}

#[test]
fn init_needs_no_compiler_and_leaves_other_sources_out() {
    let dir = Dir::new();
    dir.write("main.cpp", "int main() {}");
    Answer::of(dir.command(&["--init"]).env("PATH", dir.path("empty"))).exits(0);
    let answer = Answer::of(dir.command(&["-v", "--device", "none", "."]).env("PATH", dir.path("empty")));
    assert!(!answer.exits(0).verdicts().is_empty());
}

/// Runs one file of the example suite on a real toolchain, with its output in a scratch folder.
fn example(backend: &str, file: &str, flags: &[&str]) -> Answer {
    let dir = Dir::new();
    dir.write("lit.site.cfg.toml", format!("extends = '{}'\nexec-root = '.'\n", project("lit.cfg.toml").display()));
    Answer::of(dir.command(&["-v", "--backend", backend, "--filter", file, "."]).args(flags))
}

#[needs("clang-19", "libomptarget")]
#[test]
fn real_openmp_offloads_to_memory_of_its_own() {
    let answer = example("openmp", "data-mapping", &[]);
    answer.exits(0).says("\nPASS: rlit :: openmp/data-mapping.c [openmp:");
}

#[needs("opencl-headers", "pocl")]
#[test]
fn real_opencl_runs_a_kernel() {
    let answer = example("opencl", "opencl/vector-add", &[]);
    answer.exits(0).says("\nPASS: rlit :: opencl/vector-add.c [opencl:");
}

#[needs("hip-headers", "hipcc")]
#[test]
fn real_hipcc_builds_for_a_card_that_is_not_there() {
    let answer = example("hip", "hip/(vector-add|no-device)", &["--device", "none"]);
    answer.gives("hip/vector-add.hip [hip:none]", "UNSUPPORTED").says("built, not run");
    answer.gives("hip/no-device.hip [hip:none]", "PASS");
}
