//! Runtimes that fail while they are probed.

use crate::support::fake_hip::{Abi, FakeHip};
use crate::support::{Answer, Dir};

fn suite() -> Dir {
    let dir = Dir::suite("[backends.hip]");
    dir.write("device.test", "REQUIRES: gpu-mem>=1G\nRUN: %{run} hold 1G 0\n");
    dir.write("plain.test", "RUN: true\n");
    dir
}

#[track_caller]
fn goes_on_with_no_device<'a>(answer: &'a Answer, cause: &str) -> &'a Answer {
    answer.exits(0).gives("device.test [hip:none]", "UNSUPPORTED").gives("plain.test", "PASS");
    assert!(answer.stdout.contains(cause), "no {cause:?} in:\n{}", answer.text());
    answer
}

#[test]
fn a_failure_is_no_device_with_one_warning_that_names_it() {
    for (call, effect, cause) in [
        ("hipInit", "crash", "the hip device probe crashed with SIGABRT"),
        ("hipGetDeviceProperties", "crash", "SIGABRT"),
        ("hipGetDeviceCount", "exit", "exited with status 0 and no answer"),
        ("hipInit", "999", "hipInit failed with status 999"),
        ("hipGetDeviceCount", "35", "hipGetDeviceCount failed with status 35"),
        ("hipGetDeviceProperties", "1", "failed with status 1"),
    ] {
        let dir = suite();
        let answer = FakeHip::new(&dir, &["gfx90a:8G"]).fault(call, effect).rlit(&["."]);
        let warnings = goes_on_with_no_device(&answer, cause).stderr.lines();
        assert_eq!(warnings.filter(|line| line.contains("warning") && line.contains(cause)).count(), 1);
    }
}

#[test]
fn a_hang_ends_at_the_time_limit_even_if_it_prints() {
    for effect in ["hang", "flood"] {
        let dir = suite();
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        hip.fault("hipGetDeviceCount", effect);
        let answer = Answer::of(hip.command(&["."]).env("RLIT_PROBE_TIMEOUT", "0.5"));
        goes_on_with_no_device(&answer, "the hip device probe hung").never_says("chatter");
    }
}

#[test]
fn noise_neither_hides_the_card_nor_reaches_the_user() {
    for call in ["hipInit", "hipMemGetInfo"] {
        let dir = suite();
        let answer = FakeHip::new(&dir, &["gfx90a:8G"]).fault(call, "noise").rlit(&["."]);
        answer.exits(0).gives("device.test [hip:gfx90a]", "PASS").never_says("chatter");
    }
}

#[test]
fn a_card_is_usable_without_the_calls_that_are_not_essential() {
    for call in ["hipMemGetInfo", "hipDeviceGetUuid", "hipDeviceGetPCIBusId", "hipDeviceTotalMem"] {
        let dir = suite();
        let answer = FakeHip::new(&dir, &["gfx90a:8G"]).fault(call, "1").rlit(&["."]);
        answer.exits(0).gives("device.test [hip:gfx90a]", "PASS");
    }
}

#[test]
fn no_card_is_no_warning() {
    for abi in [Abi::Rocm5, Abi::Rocm6] {
        let dir = suite();
        let answer = FakeHip::with_abi(&dir, &[], abi).rlit(&["."]);
        goes_on_with_no_device(&answer, "HIP sees no device").never_says("going on with no such device");
    }
}

#[test]
fn require_device_names_the_variable_that_hides_the_cards() {
    let dir = suite();
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let answer = Answer::of(hip.command(&["--require-device", "."]).env("HIP_VISIBLE_DEVICES", "-1"));
    answer.exits(1).says("HIP_VISIBLE_DEVICES=-1");
}

#[test]
#[cfg(not(feature = "hip-sys"))]
fn a_library_that_does_not_load_is_named() {
    let dir = suite();
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    std::fs::write(hip.file("libamdhip64.so.7"), "not a library").unwrap();
    goes_on_with_no_device(&hip.rlit(&["."]), "libamdhip64.so.7").says("warning");
}

#[test]
fn a_suite_that_asks_nothing_of_devices_probes_nothing() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).fault("hipInit", "crash").rlit(&["."]);
    answer.exits(0).never_says("SIGABRT");
}
