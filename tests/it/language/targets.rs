//! Instances, verdicts and claims on the fake HIP runtime's cards.

use crate::support::Dir;
use crate::support::fake_hip::FakeHip;

/// A backend whose "compiler" copies the source, so that no toolchain is needed.
const HIP: &str = "[backends.hip]\nbuild = \"cp %s\"\ncompiler = \"cp\"\n";

#[test]
fn only_a_test_that_uses_a_target_is_run_for_each() {
    let dir = Dir::suite(&format!("[substitutions]\n\"%go\" = \"%{{run}} true\"\n{HIP}[backends.host]"));
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx1100:16G"]);
    dir.write("plain.test", "RUN: true").write("hidden.test", "RUN: %go");
    dir.write("feature.test", "XFAIL: arch-gfx1{{.*}}\nRUN: test %{arch} != gfx1100");
    let answer = hip.rlit(&["-v", "."]);
    answer.exits(0).says("Total Discovered Tests: 7").gives("plain.test", "PASS").gives("hidden.test [host]", "PASS");
    answer.gives("feature.test [hip:gfx1100]", "XFAIL").gives("feature.test [hip:gfx90a]", "PASS");
    hip.rlit(&["--backend=hip", "."]).says("Excluded").never_says("plain.test").never_says("[host]");
    assert_eq!(hip.rlit(&["--filter=hidden.test$", "--filter-out=gfx", "."]).verdicts().len(), 1);
}

#[test]
fn each_instance_has_its_own_temporary_file() {
    let dir = Dir::suite(&format!("{HIP}[backends.host]"));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write("a.test", "RUN: echo %{backend} > %t");
    hip.rlit(&["."]).exits(0);
    assert_eq!([dir.read("Output/host/a.test.tmp"), dir.read("Output/hip-gfx90a/a.test.tmp")], ["host\n", "hip\n"]);
}

#[test]
fn with_no_device_a_test_is_built_and_never_passes() {
    let dir = Dir::suite(HIP);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let cases = [
        ("UNSUPPORTED: no-device\nRUN: false", "UNSUPPORTED"),
        ("REQUIRES: gpu-mem>=0\nRUN: false", "UNSUPPORTED"),
        ("RUN: %{build} %t", "PASS"),
        ("REQUIRES: no-device\nRUN: %{run} true", "PASS"),
        ("REQUIRES: no-device\nRUN: %{run} false", "FAIL"),
        ("RUN: %{build} %t\nRUN: %{run} false\nRUN: false", "UNSUPPORTED"),
        ("RUN: false\nRUN: %{run} true", "FAIL"),
        ("RUN: %{build} && %{run} true", "FAIL"),
        ("RUN: %if no-device %{ true %} %else %{ %{run} false %}", "PASS"),
    ];
    for (number, (source, _)) in cases.iter().enumerate() {
        dir.write(&format!("{number}.test"), source);
    }
    let answer = hip.rlit(&["-v", "--device=none", "."]);
    for (number, (_, verdict)) in cases.iter().enumerate() {
        answer.gives(&format!("{number}.test [hip:none]"), verdict);
    }
    answer.says("built, not run").says("needs a device");
}

#[test]
fn a_missing_toolchain_matters_only_to_tests_that_compile() {
    let dir = Dir::suite("[backends.hip]\ncompiler = \"no-such-compiler\"");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write("build.test", "RUN: %{build} -o %t").write("run.test", "RUN: %{run} true");
    let answer = hip.rlit(&["."]);
    answer.exits(0).gives("build.test [hip:gfx90a]", "UNSUPPORTED").gives("run.test [hip:gfx90a]", "PASS");
    hip.rlit(&["--backend=hip", "."]).exits(2).says("has to compile").says("no-such-compiler");
    hip.rlit(&["--backend=hip", "run.test"]).exits(0);
}

#[test]
fn a_refusal_gives_both_figures() {
    let dir = Dir::suite(HIP);
    let hip = FakeHip::new(&dir, &["gfx90a:64G"]);
    for (name, line) in
        [("a", "REQUIRES: gpu-mem>=200GiB"), ("b", "UNSUPPORTED: gpu-mem<65"), ("c", "REQUIRES: gpu-count>1")]
    {
        dir.write(&format!("{name}.test"), format!("{line}\nRUN: %{{run}} false"));
    }
    let answer = hip.rlit(&["."]);
    answer.exits(0).says("needs 200 GiB; hip:0 has 64 GiB").says("needs 65 GiB; hip:0 has 64 GiB");
    answer.says("needs 2 GPUs; hip:gfx90a has 1");
}

#[test]
fn the_claim_is_the_least_hardware_that_runs_the_same_lines() {
    let dir = Dir::suite(HIP);
    let hip = FakeHip::new(&dir, &["gfx90a:16G", "gfx90a:16G"]);
    for (lines, lease) in [
        ("REQUIRES: gpu-mem>=2, gpu-mem>=3G", "1 device of hip:0, hip:1; reserves 3 GiB"),
        ("UNSUPPORTED: gpu-mem < 1.5 GiB", "reserves 1.5 GiB"),
        ("REQUIRES: gpu-mem>=40G || (hip && gpu-mem>=4G)", "reserves 4 GiB"),
        ("REQUIRES: gpu-mem>=4G || hip", "reserves its recorded peak"),
        ("RUN: %if gpu-mem>=12G %{ true %}", "reserves 12 GiB"),
        ("REQUIRES: gpu-count>=2", "2 devices of hip:0, hip:1"),
        ("REQUIRES: gpu-exclusive", "alone"),
    ] {
        dir.write("a.test", format!("{lines}\nRUN: %{{run}} touch ran"));
        hip.rlit(&["--explain", "."]).exits(0).says(lease).says("ROCR_VISIBLE_DEVICES=");
    }
    assert!(!dir.path("ran").exists());
}

#[test]
fn a_suite_with_no_backends_gains_only_the_device_words() {
    let dir = Dir::suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx1100:16G"]);
    dir.write("large.test", "REQUIRES: gpu-mem>=10G\nRUN: hold 10G 0 | FileCheck %s\nCHECK: on card 1");
    dir.write("huge.test", "REQUIRES: gpu-mem>=17G\nRUN: false").write("word.test", "REQUIRES: hip\nRUN: false");
    dir.write("branch.test", "RUN: %if no-device %{ false %} %else %{ true %}")
        .write("text.test", "RUN: echo %{run} | grep run");
    dir.write("alone.test", "RUN: not printenv ROCR_VISIBLE_DEVICES");
    let answer = hip.rlit(&["-v", "."]);
    answer.exits(0).says("Passed     : 4").gives("word.test", "UNSUPPORTED").says("needs 17 GiB; hip:1 has 16 GiB");
    hip.rlit(&["--backend=hip", "alone.test"]).gives("alone.test", "FAIL");
}

#[test]
fn no_runtime_is_probed_unless_a_test_asks() {
    let dir = Dir::suite(HIP);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.fault("hipInit", "crash");
    dir.write("a.test", "RUN: true").write("b.test", "RUN: %{run} true");
    hip.rlit(&["a.test"]).exits(0).never_says("warning");
    hip.rlit(&["b.test"]).says("warning");
}

#[test]
fn a_build_that_would_replace_an_earlier_one_cannot_be_split() {
    let dir = Dir::suite(HIP);
    dir.write("same.test", "RUN: %{build} %t && sleep 0.02\nRUN: %{run} true\nRUN: %{build} %t\nRUN: %{run} true");
    dir.write("apart.test", "RUN: %{build} %t.1\nRUN: %{run} false\nRUN: %{build} %t.2 && %{run} false");
    let answer = dir.rlit(&["-v", "--mode=build-only", "--arch=gfx90a", "."]);
    answer.gives("same.test [hip:gfx90a]", "UNRESOLVED").says("same.test:3: this line builds over");
    answer.gives("apart.test [hip:gfx90a]", "UNSUPPORTED");
    assert!(dir.path("Output/hip-gfx90a/apart.test.tmp.2").exists());
}
