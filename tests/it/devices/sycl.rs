//! SYCL's devices and selectors, with a script in place of `sycl-ls`.

use super::{each, listed, own_bin_first};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};
use serde_json::json;

/// A suite whose test keeps the environment of `%{run}` in the file `env`.
fn suite(lister: &str) -> Dir {
    let dir = Dir::suite("[backends.sycl]\ncompiler = 'bin/icpx'");
    dir.script("bin/icpx", "#!/bin/sh\n").script("bin/sycl-ls", &format!("#!/bin/sh\n{lister}\n"));
    dir.write("a.test", "RUN: %{run} printenv > %S/env\n");
    dir
}

#[test]
fn a_new_runtime_is_pinned_inside_the_users_selector() {
    let line = |index| format!("echo '[level_zero:gpu][level_zero:{index}] Intel(R) Level-Zero, Arc 1.3 [1.3]'\n");
    let dir = suite(&format!("{}{}", line(0), line(1)));
    let answer = Answer::of(dir.command(&["."]).env("ONEAPI_DEVICE_SELECTOR", "level_zero:1"));
    answer.gives("a.test [sycl:spir64]", "PASS");
    let env = dir.read("env");
    assert!(env.contains("ONEAPI_DEVICE_SELECTOR=level_zero:1\n") && !env.contains("SYCL_DEVICE_FILTER"), "{env}");
}

#[test]
fn a_device_that_the_filter_excludes_is_hidden_from_lines_with_no_run() {
    let line = |index| format!("echo '[level_zero:gpu][level_zero:{index}] Intel(R) Level-Zero, Arc 1.3 [1.3]'\n");
    let dir = suite(&[0, 1, 2].map(line).concat());
    dir.write("a.test", "RUN: printenv ONEAPI_DEVICE_SELECTOR > %S/env\n");
    dir.rlit(&["--device=!sycl:1", "."]).gives("a.test", "PASS");
    assert_eq!(dir.read("env"), "level_zero:0;level_zero:2\n");
}

#[test]
fn an_old_runtime_gets_the_old_variable_and_hips_memory() {
    let dir = suite(
        "echo '[opencl:gpu:0] AMD Accelerated Parallel Processing, gfx1031 2.0 [3452.0]'\n\
         echo '[ext_oneapi_hip:gpu:0] AMD HIP BACKEND,  0.0 [HIP 50221.15]'",
    );
    let hip = FakeHip::new(&dir, &["gfx1031:12G"]);
    assert_eq!(each(&listed(&mut hip.command(&["."])), "total_bytes"), json!([12u64 << 30]));
    hip.rlit(&["."]).gives("a.test [sycl:gfx1031]", "PASS");
    let env = dir.read("env");
    assert!(env.contains("SYCL_DEVICE_FILTER=hip:gpu\n") && env.contains("ROCR_VISIBLE_DEVICES=GPU-"), "{env}");
    assert!(!env.contains("ONEAPI_DEVICE_SELECTOR"), "{env}");
}

#[test]
fn a_lister_that_crashes_is_no_device_with_the_cause() {
    let dir = suite("echo 'no plugin loaded' >&2; kill -ABRT $$");
    let answer = Answer::of(dir.command(&["."]).env("PATH", own_bin_first(&dir)));
    answer.gives("a.test [sycl:none]", "UNSUPPORTED").says("sycl-ls crashed with SIGABRT: no plugin loaded");
}
