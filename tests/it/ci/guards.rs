use super::{KERNEL, hip_suite, words};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};

#[test]
fn require_device_names_the_cause() {
    let declared = hip_suite("");
    declared.write("suite/a.hip", KERNEL);
    let asking = Dir::new();
    asking.write("suite/lit.cfg.toml", crate::support::CONFIG);
    asking.write("suite/a.test", "UNSUPPORTED: no-device\nRUN: true\n");
    for dir in [declared, asking] {
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        let args = words("suite --require-device --backend hip");
        hip.rlit(&args).exits(0).says("PASS");
        let hidden = Answer::of(hip.command(&args).env("HIP_VISIBLE_DEVICES", "-1"));
        hidden.exits(1).says("--require-device").says("HIP_VISIBLE_DEVICES");
        hip.rlit(&words("suite --require-device --device none")).exits(1);
        hip.fault("hipGetDeviceCount", "999").rlit(&args).exits(1).says("999");
    }
}

#[test]
fn require_device_holds_for_a_shard_of_host_tests() {
    let dir = hip_suite("");
    dir.write("suite/a.test", "RUN: true\n").write("suite/b.hip", KERNEL);
    let args = words("suite --require-device --shard 1/2");
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&args).exits(0).gives("a.test", "PASS");
    FakeHip::new(&dir, &[]).rlit(&args).exits(1).says("--require-device");
}

#[test]
fn counts_trip_just_past_their_limits() {
    let dir = Dir::suite("[backends.host]");
    dir.write("pass.test", "RUN: true\n").write("xfail.test", "XFAIL: *\nRUN: false\n");
    dir.write("never.test", "UNSUPPORTED: true\nRUN: true\n");
    dir.write("skip.test", "RUN: %{run} sh -c 'exit 77'\n");
    for start in [". -o all.json", "--merge all.json", ". --ignore-fail"] {
        let run = |guards| dir.rlit(&words(&format!("{start} {guards}")));
        run("--max-skipped 1 --min-run 2").exits(0);
        run("--max-skipped 0").exits(1).says("1 test skipped");
        run("--min-run 3").exits(1).says("2 tests ran");
    }
}

#[test]
fn a_build_counts_as_run_only_where_building_is_the_job() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL);
    dir.rlit(&words("suite --min-run 1 --device none")).exits(1);
    dir.rlit(&words("suite --min-run 1 --mode build-only")).exits(0);
    dir.rlit(&words("suite --min-run 2 --mode build-only")).exits(1);
}
