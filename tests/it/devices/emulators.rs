//! A backend's `emulator`: a script that supplies a second fake HIP runtime, and Oclgrind, a real one for OpenCL.

use super::{each, listed, names};
use crate::cases::programs::{assert_verdicts, googletest};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, need, project};
use serde_json::{Value, json};
use std::fs;

const EMULATED: &str = "[backends.hip]\narchs = ['gfx90a']\nemulator = './emulate --'";
const BOTH: &str = "[backends.hip]\n[backends.sim]\nruntime = 'hip'\nemulator = ['./emulate', '--']";
const REAL_CARD: &str = "gfx90a:8G";
/// Of the same arch and size, and at the same address.
const EMULATED_CARD: &str = "gfx90a:8G:uuid=7";
const HOLD: &str = "RUN: %{run} hold 1M 0\n";

/// Installs `emulate -- PROGRAM`, under which HIP has the `emulated` cards. Returns the machine, which has the `real` ones.
fn machine<'a>(dir: &'a Dir, real: &[&str], emulated: &[&str]) -> FakeHip<'a> {
    let state = dir.root().with_file_name("emulated");
    fs::rename(FakeHip::new(dir, emulated).file(""), &state).unwrap();
    let state = state.display();
    let variables = format!("LD_LIBRARY_PATH={state} RLIT_KFD_ROOT={state}/kfd RLIT_SYSTEM_ROOT={state}/system");
    dir.script("emulate", &format!("#!/bin/sh\nshift\nexport {variables}\nexec \"$@\"\n"));
    FakeHip::new(dir, real)
}

/// How many allocations the real cards and the emulated ones have had.
fn allocations(dir: &Dir, hip: &FakeHip) -> [usize; 2] {
    [hip.allocations().len(), fs::read_to_string(dir.path("../emulated/log")).unwrap_or_default().lines().count()]
}

#[test]
fn a_machine_with_no_card_runs_its_tests_on_the_emulators() {
    let dir = Dir::suite(EMULATED);
    dir.write("fits.test", format!("REQUIRES: emulated, gpu-mem>=4GiB, gpu-count>=2\n{HOLD}"))
        .write("large.test", format!("REQUIRES: gpu-mem>=9GiB\n{HOLD}"))
        .write("real.test", format!("UNSUPPORTED: emulated\n{HOLD}"))
        .write("not.test", "RUN: %{run} not hold 9G 0\nRUN: not %{run} hold 9G 0\n")
        .write("wrong.test", "RUN: %{run} hold 1M 0 | FileCheck %s\nCHECK: holding 2M\n");
    let hip = machine(&dir, &[], &["gfx90a:8G"; 2]);
    let answer = hip.rlit(&["--require-device", "."]);
    let expected = "fits.test=PASS large.test=UNSUPPORTED not.test=PASS real.test=UNSUPPORTED wrong.test=FAIL";
    assert_verdicts(answer.exits(1), &expected.replace('=', " [hip:gfx90a-emulated]="));
    hip.rlit(&["--lint", "."]).exits(0);
}

#[test]
fn a_real_card_of_the_same_arch_is_another_target_in_every_report() {
    let dir = Dir::suite(BOTH);
    dir.write("a.test", format!("{HOLD}RUN: %if emulated %{{ false %}} %else %{{ true %}}\n"));
    let hip = machine(&dir, &[REAL_CARD], &[EMULATED_CARD]);
    let answer = hip.rlit(&["-o", "r.json", "--xunit-xml-output", "r.xml", "--html", "r.html", "."]);
    assert_verdicts(&answer, "a.test [hip:gfx90a]=PASS a.test [sim:gfx90a-emulated]=FAIL");
    answer.says("(sim:0-emulated); emulator: ");
    assert_eq!(allocations(&dir, &hip), [1, 1]);
    let results = dir.json("r.json");
    assert_eq!(
        each(results["rlit"]["run"]["devices"].as_array().unwrap(), "label"),
        json!(["hip:0", "sim:0-emulated"])
    );
    for test in results["tests"].as_array().unwrap() {
        let device = if test["code"] == "PASS" { "hip:0" } else { "sim:0-emulated" };
        assert_eq!(test["lease"]["devices"], json!([device]));
    }
    assert!(["r.json", "r.xml", "r.html"].iter().all(|file| dir.read(file).contains("sim:gfx90a-emulated")));

    assert_eq!(each(&listed(&mut hip.command(&["."])), "emulated"), json!([false, true]));
    hip.rlit(&["--show-devices", "."]).says("sim:0-emulated").says("1 emulated device");
    hip.rlit(&["--check-devices", "--backend", "sim", "."]).exits(1).says("sim: not checked: it is emulated");
    hip.rlit(&["--explain", "--backend", "sim", "."]).says("/emulate -- hold 1M 0").says(" emulated");
    hip.rlit(&["--replay", "r.json"]).exits(1).says("FAIL: s :: a.test [sim:gfx90a-emulated]");
}

#[test]
fn two_emulators_that_make_up_one_uuid_have_two_cards() {
    let dir = Dir::suite(&format!("{EMULATED}\n[backends.other]\nruntime = 'hip'\nemulator = './emulate --fast'"));
    dir.write("a.test", HOLD);
    let devices = listed(&mut machine(&dir, &[], &[EMULATED_CARD]).command(&["."]));
    assert_eq!((devices.len(), &devices[0]["uuid"]), (2, &devices[1]["uuid"]));
    assert_ne!(devices[0]["card"], devices[1]["card"]);
}

#[test]
fn a_card_and_an_emulator_are_leased_at_the_same_time() {
    let dir = Dir::suite(&format!("timeout = 60\n{BOTH}"));
    let meet = "touch %S/%if emulated %{a%} %else %{b%} && hold 1M @%S/%if emulated %{b%} %else %{a%}";
    dir.write("a.test", format!("REQUIRES: gpu-exclusive\nRUN: %{{run}} sh -c '{meet}'\n"));
    let answer = machine(&dir, &["gfx90a:8G:anonymous"], &["gfx1100:8G:anonymous"]).rlit(&["-j2", "-v", "."]);
    assert_verdicts(&answer, "a.test [hip:gfx90a]=PASS a.test [sim:gfx1100-emulated]=PASS");
}

#[test]
fn the_device_flag_tells_cards_from_emulators() {
    let dir = Dir::suite(BOTH);
    dir.write("a.test", HOLD);
    let hip = machine(&dir, &[REAL_CARD], &[EMULATED_CARD]);
    let run = |flags: &[&str]| names(hip.rlit(&[flags, &["-v", "."]].concat()).exits(0).never_says("UNSUPPORTED"));
    assert_eq!(run(&["--device", "hip:0"]), "a.test [hip:gfx90a]");
    assert_eq!(run(&["--device", "sim"]), "a.test [sim:gfx90a-emulated]");
    assert_eq!(run(&["--device", "!hip:0", "--backend", "sim"]), "a.test [sim:gfx90a-emulated]");
    assert_eq!(run(&["--each-device"]), "a.test [hip:0] a.test [sim:0-emulated]");
    assert_eq!(allocations(&dir, &hip), [2, 3]);
}

#[test]
fn an_emulated_test_never_reaches_a_real_card() {
    let dir = Dir::suite(EMULATED);
    dir.write("outside.test", "REQUIRES: emulated\nRUN: hold 1M 0\n")
        .write("unmarked.test", "REQUIRES: gpu-mem>=1GiB\nRUN: hold 1M 0\n");
    let hip = machine(&dir, &[REAL_CARD], &[EMULATED_CARD]);
    let answer = hip.rlit(&["--show-unsupported", "."]);
    answer.gives("outside.test [hip:gfx90a-emulated]", "FAIL").says("has no %{run}");
    answer.gives("unmarked.test [hip:gfx90a-emulated]", "UNSUPPORTED");
    assert_eq!(allocations(&dir, &hip), [0, 0]);
}

#[test]
fn an_emulator_does_not_hide_a_lost_card() {
    let dir = Dir::suite(BOTH);
    dir.write("a.test", HOLD);
    let hip = machine(&dir, &[], &[EMULATED_CARD]);
    hip.rlit(&["--require-device", "."]).exits(1).says("--require-device: no device for\n  hip:");
    hip.rlit(&["--require-device", "--backend", "sim", "."]).exits(0);
}

#[test]
fn an_emulator_that_gives_no_device_is_red_and_the_other_backends_run() {
    let dir = Dir::suite(&BOTH.replace("['./emulate', '--']", "'${param:emulator}'"));
    dir.write("a.test", HOLD).write("xfail.test", "XFAIL: *\nRUN: %{run} false\n");
    dir.script("crash", "#!/bin/sh\necho bad topology >&2\nexit 3\n");
    let hip = machine(&dir, &[REAL_CARD], &[]);
    let faults = [
        ("no-such-emulator", "could not be started"),
        ("true", "exited with status 0 and no answer"),
        ("./crash", "status 3 and no answer: bad topology"),
        ("./emulate --", "HIP sees no device"),
        ("env", "only the machine's own devices"),
    ];
    for (emulator, cause) in faults {
        for flag in ["-v", "--device=*:gpu", "--arch=gfx90a"] {
            let answer = hip.rlit(&["-D", &format!("emulator={emulator}"), flag, "."]);
            answer.exits(1).says(cause).gives("a.test [hip:gfx90a]", "PASS");
            answer.gives("a.test [sim:none-emulated]", "UNRESOLVED");
            answer.gives("xfail.test [sim:none-emulated]", "UNRESOLVED");
        }
    }
}

#[test]
fn an_emulator_that_serves_the_probe_and_not_the_tests_gives_no_pass() {
    let faults = [
        ("./emulate \"$@\"", "does not start its program"),
        ("${0%/*}/emulate \"$@\"; exit 0", "exits with 0 when its program fails"),
    ];
    for (script, cause) in faults {
        let dir = Dir::suite(&EMULATED.replace("emulate --", "outer --"));
        dir.script("outer", &format!("#!/bin/sh\n{script}\n"));
        let test = if script.ends_with('0') { "RUN: %{run} false\n" } else { "RUN: not %{run} true\n" };
        dir.write("below/a.test", test);
        let answer = machine(&dir, &[], &[EMULATED_CARD]).rlit(&["-v", "."]);
        answer.exits(1).gives("below/a.test [hip:gfx90a-emulated]", "UNRESOLVED").says(cause);
    }
}

#[test]
fn the_probe_has_the_variables_of_the_tests() {
    let dir = Dir::suite(&EMULATED.replace("emulate --", "outer --"));
    dir.script("outer", "#!/bin/sh\ntest -n \"$MODEL\" && exec ${0%/*}/emulate \"$@\"\n").write("a.test", HOLD);
    let hip = machine(&dir, &[], &[EMULATED_CARD]);
    Answer::of(hip.command(&["."]).env("MODEL", "a")).gives("a.test [hip:none-emulated]", "UNRESOLVED");
    hip.rlit(&["--env", "MODEL=a", "."]).gives("a.test [hip:gfx90a-emulated]", "PASS");
}

#[test]
fn the_launcher_comes_first_and_the_tool_of_run_under_last() {
    let dir = Dir::suite(&format!("{EMULATED}\nrun = '${{dir:config}}/note launcher'"));
    let note = "#!/bin/sh\necho $1 ${LD_LIBRARY_PATH##*/}\nshift\nexec \"$@\"\n";
    let checks = "CHECK: launcher fake-hip\nCHECK-NEXT: tool emulated\nCHECK-NEXT: holding\n";
    dir.script("note", note).write("a.test", format!("RUN: %{{run}} hold 1M 0 | FileCheck %s\n{checks}"));
    let tool = format!("{} tool", dir.path("note").display());
    let answer = machine(&dir, &[], &[EMULATED_CARD]).rlit(&["-v", "--run-under", &tool, "."]);
    answer.gives("a.test [hip:gfx90a-emulated]", "PASS");
}

#[test]
fn neither_the_cache_nor_a_merge_takes_an_emulator_for_a_card() {
    let dir = Dir::suite("[backends.hip]\nemulator = '${param:emulator:-}'");
    dir.write("a.test", "RUN: %{run} true\n");
    let hip = machine(&dir, &[REAL_CARD], &[EMULATED_CARD]);
    let is_cached = |emulator: &str, file: &str| {
        hip.rlit(&["--cache=../cache", "-D", &format!("emulator={emulator}"), "-o", file, "."]).exits(0);
        dir.read(file).contains("Not run: it passed before")
    };
    let emulated = |emulator| is_cached(emulator, "../emulated.json");
    assert_eq!([emulated("./emulate --"), emulated("./emulate --")], [false, true]);
    assert!(!is_cached("", "../real.json") && !emulated("./emulate --fast"));
    dir.script("emulate", &(dir.read("emulate") + "# A new release.\n"));
    assert!(!emulated("./emulate --fast"));

    hip.rlit(&["--merge", "../emulated.json", "../real.json", "-o", "all.json"]).exits(0);
    let all = dir.json("all.json");
    let mut merged = Vec::from_iter(all["tests"].as_array().unwrap().iter().map(|test| test["name"].as_str().unwrap()));
    merged.sort();
    assert_eq!(merged, ["s :: a.test [hip:gfx90a-emulated]", "s :: a.test [hip:gfx90a]"]);
}

#[test]
fn a_matrix_asks_for_no_card_and_only_its_run_job_needs_the_emulator() {
    let dir = Dir::suite(&format!("{EMULATED}\nbuild = 'cp %s'"));
    dir.write("a.test", "RUN: %{build} %t\nRUN: %{run} hold 1M 0 < %t\n");
    let emitted = dir.rlit(&["--emit-matrix", "github", "--two-stage", "--require-device", "."]);
    let matrices: Value = serde_json::from_str(&emitted.exits(0).stdout).unwrap();
    let [build, run] = ["build", "run"].map(|stage| &matrices[stage]["include"][0]);
    let described = json!([run["name"], run["emulated"], run["runner"]]);
    assert_eq!(described, json!(["hip-gfx90a-emulated", true, ["ubuntu-latest"]]));

    let arguments = |job: &Value| shlex::split(job["args"].as_str().unwrap()).unwrap();
    Answer::of(dir.command(&["-o", "build.json"]).args(arguments(build))).exits(0);
    let hip = machine(&dir, &[], &[EMULATED_CARD]);
    Answer::of(hip.command(&["-o", "run.json"]).args(arguments(run))).gives("a.test [hip:gfx90a-emulated]", "PASS");
    hip.rlit(&["--merge", "build.json", "run.json"]).exits(0).says("Passed: 1").never_says("Unsupported");
}

#[needs("googletest")]
#[test]
fn cases_are_listed_and_run_under_the_emulator() {
    let dir = googletest("hip", EMULATED, "A.fits take 1; A.wrong fail");
    let hip = machine(&dir, &[], &[EMULATED_CARD]);
    // The program cannot start without the runtime, which only the emulator has.
    fs::remove_file(hip.file("libamdhip64.so")).unwrap();
    dir.write("libamdhip64.so", "no library");
    let answer = Answer::of(hip.command(&["-v", "."]).env("LD_LIBRARY_PATH", dir.root()));
    assert_verdicts(&answer, "A/fits [hip:gfx90a-emulated]=PASS A/wrong [hip:gfx90a-emulated]=FAIL");
    assert_eq!(allocations(&dir, &hip), [0, 1]);
}

#[needs("pytest")]
#[test]
fn a_pytest_module_that_looks_for_a_device_is_collected_under_the_emulator() {
    let dir = Dir::new();
    let module = r#"
import ctypes, pytest
count = ctypes.c_int()
if ctypes.CDLL("libamdhip64.so").hipGetDeviceCount(ctypes.byref(count)) != 0:
    pytest.skip("no device", allow_module_level=True)
def test_one_card(): assert count.value == 1
"#;
    let config = format!("{EMULATED}\n[pytest]\ncommand = ['{}']", need("pytest").display());
    dir.write("lit.cfg.toml", config).write("test_a.py", module);
    let answer = machine(&dir, &[], &["gfx90a:8G"; 2]).rlit(&["-v", "."]);
    assert_verdicts(&answer, "test_a.py::test_one_card [hip:gfx90a-emulated]=PASS");
}

#[test]
fn an_emulator_that_breaks_during_the_run_gives_no_pass() {
    let dir = Dir::suite(EMULATED);
    let breaks = "RUN: cp /bin/false %t && mv %t %S/emulate";
    dir.write("a.test", format!("{breaks}\nRUN: not %{{run}} hold 1M 0\n"))
        .write("b.test", format!("XFAIL: *\n{breaks}\n{HOLD}"));
    for test in ["a.test", "b.test"] {
        let _ = fs::remove_dir_all(dir.path("../emulated"));
        machine(&dir, &[], &[EMULATED_CARD]).rlit(&["-v", test]).exits(1).never_says("PASS:").never_says("XFAIL: s");
    }
}

#[test]
fn a_command_that_cannot_be_an_emulator_is_refused_with_its_line() {
    let refusals = [
        ("[backends.host]\nemulator = 'qemu-aarch64'", "give the command as 'run'"),
        ("[backends.hip]\nemulator = 'LD_PRELOAD=sim.so'", "begin with 'env'"),
        ("[backends.hip]\nemulator = 'sim \"a'", "a quote is not closed"),
    ];
    for (config, cause) in refusals {
        Dir::suite(config).write("a.test", HOLD).rlit(&["."]).exits(2).says("lit.cfg.toml:4").says(cause);
    }
}

/// Oclgrind preloads its own OpenCL functions, and interprets each kernel.
#[needs("oclgrind", "opencl-headers")]
#[test]
fn a_kernel_passes_on_oclgrind_and_a_wrong_one_fails() {
    let dir = Dir::new();
    let read = |name: &str| fs::read_to_string(project("test-suite/opencl").join(name)).unwrap();
    let source = read("vector-add.c");
    dir.write("lit.cfg.toml", "suffixes = ['.c']\n[backends.opencl]\nemulator = 'oclgrind'")
        .write("Inputs/common.h", read("Inputs/common.h"))
        .write("wrong.c", source.replace("rows[i] + rows[n + i]", "rows[i] - rows[n + i]"))
        .write("right.c", source);
    let answer = dir.rlit(&["-v", "."]);
    assert_verdicts(&answer, "right.c [opencl:unknown-emulated]=PASS wrong.c [opencl:unknown-emulated]=FAIL");
    answer.says("Oclgrind Simulator");
}
