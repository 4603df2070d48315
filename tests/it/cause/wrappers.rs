//! `--run-under` with valgrind, and `--sanitize` with a script that stands in for NVIDIA's tool.

use super::*;
use crate::support::fake_hip::FakeHip;

/// Takes the real tool's flags, and logs as that does. A program has a finding by adding its report to `$FINDINGS`.
pub const STAND_IN: &str = r#"#!/bin/sh
while case $1 in --*) true;; *) false;; esac; do
  case $1 in --launch-timeout) wait=$2;; --log-file) log=$(echo "$2" | sed "s/%p/$$/");; --error-exitcode) code=$2;; esac
  shift 2
done
echo "========= COMPUTE-SANITIZER" > "$log"
echo started >> "$0.starts"
FINDINGS=$log "$@"
status=$?
if [ -e "$log.no-cuda" ]; then
  echo "========= Target application terminated before first instrumented API call" >> "$log"
  exit 0
fi
if [ -e "$log.late" ] && [ "$wait" != 0 ]; then
  echo "========= Error: No attachable process found. compute-sanitizer timed-out." > "$log"
  exit $status
fi
errors=$(grep -c '^========= Invalid' "$log")
[ $status = 0 ] || echo "========= Target application returned an error" >> "$log"
echo "========= ERROR SUMMARY: $errors errors" >> "$log"
[ $errors = 0 ] || status=$code
exit $status
"#;

const FINDING: &str = "printf '========= %s\\n' 'Invalid __global__ write of size 4 bytes' \
    '    at fill(int *)+0x70 in /src/fill.cu:12' '    by thread (32,0,0) in block (0,0,0)' >> $FINDINGS";

fn sanitize(dir: &Dir, mut rlit: std::process::Command) -> Answer {
    if !dir.path("../cuda/bin/compute-sanitizer").exists() {
        dir.script("../cuda/bin/compute-sanitizer", STAND_IN);
    }
    Answer::of(rlit.args(["--sanitize=memcheck", "-o", "../out.json"]).arg("--path").arg(dir.path("../cuda/bin")))
}

/// rlit on a machine with a fake NVIDIA card. A suite's `[backends.hip]` becomes `[backends.cuda]`.
fn on_nvidia(dir: &Dir, args: &[&str]) -> std::process::Command {
    if dir.path("lit.cfg.toml").exists() {
        dir.write("lit.cfg.toml", dir.read("lit.cfg.toml").replace("backends.hip", "backends.cuda"));
    }
    let mut cc = dir.program("cc");
    cc.args(["-shared", "-fPIC", "-o", "../libcuda.so.1"]).arg(project("tests/it/devices/fake_cuda.c"));
    Answer::of(&mut cc).exits(0);
    std::os::unix::fs::symlink("libcuda.so.1", dir.path("../libnvidia-ml.so.1")).unwrap();
    let mut rlit = dir.command(args);
    rlit.env("LD_LIBRARY_PATH", dir.path("..")).env("CUDA_VISIBLE_DEVICES", "0");
    rlit
}

fn codes(dir: &Dir) -> String {
    let results = results(dir, "../out.json");
    Vec::from_iter(results.iter().map(|(name, test)| format!("{name}:{}", test["code"].as_str().unwrap()))).join(" ")
}

#[needs("ctest", "googletest")]
#[test]
fn a_finding_fails_its_own_test_at_its_line_though_the_program_succeeds() {
    for kind in KINDS {
        let tests = [("a1", "true"), ("a2", FINDING), ("a3", "true"), ("a4", "false"), ("a5", "true"), ("a6", "true")];
        let dir = suite(kind, true, &tests);
        let answer = sanitize(&dir, on_nvidia(&dir, &[".", "-j1", "-v"]));
        answer.exits(1).says("/src/fill.cu:12: error: memcheck: Invalid __global__ write").says("by thread (32,0,0)");
        assert_eq!(codes(&dir), "a1:PASS a2:FAIL a3:PASS a4:FAIL a5:PASS a6:PASS", "{kind:?}");
        let results = results(&dir, "../out.json");
        assert_eq!(results["a2"]["failed_at"], serde_json::json!({"file": "/src/fill.cu", "line": 12}));
        assert!(results["a1"]["lease"]["reserved_bytes"].as_u64().unwrap() > 3 << 29 || kind == Kind::Entries);
        assert!(results["a1"]["learned"].is_null());
        assert!(!dir.path(".rlit_history.json").exists() && !dir.path(".lit_test_times.txt").exists());
    }
}

#[test]
fn nothing_in_a_run_line_hides_a_finding() {
    for shell in ["", "shell = \"external\"\n"] {
        let dir = Dir::suite(&format!("{shell}[backends.host]"));
        dir.script("fails", &format!("#!/bin/sh\n{FINDING}; exit 1"))
            .script("passes", &format!("#!/bin/sh\n{FINDING}"));
        dir.write("not.test", "RUN: not %{run} %S/fails\n")
            .write("quiet.test", "RUN: %{run} %S/passes > %t 2>&1 || true\n");
        dir.write(
            "z.test",
            "RUN: not %{run} false\nRUN: %{run} echo one | count 1\nRUN: sh -c 'test -z \"$FINDINGS\"'\n",
        );
        sanitize(&dir, dir.command(&["."]));
        assert_eq!(codes(&dir), "not:FAIL quiet:FAIL z:PASS", "{shell}");
    }
}

#[needs("googletest")]
#[test]
fn clean_cases_share_a_process_and_a_finding_that_needs_two_still_fails_the_run() {
    let needs_first = format!("[ -z \"$HARM\" ] || {FINDING}");
    let dir = suite(Kind::Cases, false, &[("a1", "export HARM"), ("a2", "true"), ("a3", &needs_first)]);
    sanitize(&dir, dir.command(&[".", "-j1", "--filter=a[23]"])).exits(0);
    assert_eq!(dir.read("../cuda/bin/compute-sanitizer.starts"), "started\n");
    sanitize(&dir, dir.command(&[".", "-j1", "-v"])).exits(1).says("did not come back").says("/src/fill.cu:12");
}

#[test]
fn a_tool_that_cannot_check_a_program_gives_no_pass() {
    let refusal = "echo '========= Error: Device not supported. Please refer to the documentation' >> $FINDINGS";
    let no_driver = "echo \"========= Error: process didn't terminate successfully\" >> $FINDINGS";
    let tests = [("a", refusal.to_owned()), ("b", no_driver.to_owned()), ("c", format!("{no_driver}; exit 1"))];
    let dir = suite(Kind::Files, false, &tests);
    sanitize(&dir, dir.command(&[".", "-v"])).says("could not check the program");
    assert_eq!(codes(&dir), "a:UNRESOLVED b:UNRESOLVED c:FAIL");
}

#[test]
fn a_program_that_never_uses_cuda_keeps_its_own_status() {
    let dir = Dir::suite("[backends.host]");
    dir.script("ends", "#!/bin/sh\ntouch $FINDINGS.no-cuda; eval \"$1\"");
    let lines = [
        ("crash", "not --crash %{run} %S/ends 'kill -ABRT $$'"),
        ("fail", "%{run} %S/ends 'exit 3'"),
        ("not", "not %{run} %S/ends 'exit 3'"),
        ("skip", "%{run} %S/ends 'exit 77'"),
    ];
    lines.iter().for_each(|(name, line)| _ = dir.write(&format!("{name}.test"), format!("RUN: {line}\n")));
    sanitize(&dir, dir.command(&["."]));
    assert_eq!(codes(&dir), "crash:PASS fail:FAIL not:PASS skip:SKIPPED");
}

/// Whether every test is red, and there are some.
fn all_fail(dir: &Dir) -> bool {
    let codes = codes(dir);
    !codes.is_empty() && codes.split(' ').all(|code| code.ends_with(":FAIL") || code.ends_with(":UNRESOLVED"))
}

/// A test of each kind that a status can make green, for the host target.
fn suite_of_statuses(config: &str) -> Dir {
    let dir = Dir::suite(config);
    dir.write("plain.test", "RUN: %{run} true\n").write("not.test", "RUN: not %{run} false\n");
    dir.write("xfail.test", "XFAIL: *\nRUN: %{run} false\n").write("or.test", "RUN: %{run} false || true\n");
    dir.write("crash.test", "RUN: not --crash %{run} sh -c 'kill -SEGV $$'\n");
    dir
}

const ALL_GREEN: &str = "crash:PASS not:PASS or:PASS plain:PASS xfail:XFAIL";

#[needs("ctest", "googletest")]
#[test]
fn a_sanitizer_that_does_not_see_the_program_through_gives_no_pass() {
    let starts = r#"while case $1 in --*) true;; *) false;; esac; do shift 2; done; "$@""#;
    let endings = ["exit 255", "kill -9 $$", "kill -9 $PPID"].map(|end| format!("{starts}; {end}"));
    for shell in ["internal", "external"] {
        let dir = suite_of_statuses(&format!("shell = '{shell}'\n[backends.host]"));
        sanitize(&dir, dir.command(&["."])).exits(0);
        assert_eq!(codes(&dir), ALL_GREEN);
        for tool in endings.iter().map(String::as_str).chain(["exit 0", "exit 1", "exit 255"]) {
            dir.script("../cuda/bin/compute-sanitizer", &format!("#!/bin/sh\n{tool}\n"));
            sanitize(&dir, dir.command(&[".", "-v"])).exits(1).says("could not check the program");
            assert!(all_fail(&dir), "{shell}, {tool}: {}", codes(&dir));
        }
    }
    for kind in KINDS {
        let dir = suite(kind, false, &[("a1", "true"), ("a2", "true")]);
        dir.script("../cuda/bin/compute-sanitizer", "#!/bin/sh\nexit 0\n");
        sanitize(&dir, dir.command(&["."])).exits(1);
        assert!(all_fail(&dir), "{kind:?}: {}", codes(&dir));
    }
}

#[test]
fn a_program_is_checked_however_late_it_first_uses_the_card() {
    let dir = suite(Kind::Files, false, &[("a", format!("touch $FINDINGS.late; {FINDING}"))]);
    sanitize(&dir, dir.command(&[".", "-v"])).exits(1).says("Invalid __global__ write");
    let impatient = dir.command(&[".", "-v", "--run-under=compute-sanitizer --launch-timeout 60"]);
    sanitize(&dir, impatient).exits(1).says("could not check the program: Error: No attachable process");
}

#[test]
fn a_card_that_the_sanitizer_cannot_check_is_refused() {
    let dir = suite(Kind::Files, true, &[("a", "touch $STATE/ran")]);
    let answer = sanitize(&dir, FakeHip::new(&dir, &["gfx90a:8G"]).command(&["."]));
    answer.exits(2).says("checks only NVIDIA cards, and tests would run on hip:0");
    assert!(!dir.path("../state/ran").exists());
}

#[test]
fn the_host_target_is_wrapped() {
    let dir = Dir::suite("[backends.host]");
    dir.write("a.test", "RUN: not printenv WRAPPED\nRUN: %{run} printenv WRAPPED\n");
    dir.rlit(&[".", "-v", "--run-under", "env WRAPPED=1"]).exits(0).gives("a.test [host]", "PASS");
}

#[test]
fn a_tool_or_launcher_that_hides_its_programs_status_gives_no_pass() {
    for shell in ["internal", "external"] {
        for (tool, is_sound) in [(r#""$@""#, true), ("exit 0", false), (r#""$@"; exit 0"#, false), ("kill $$", false)] {
            for (launcher, flags) in [("run = './tool'", &[][..]), ("", &["--run-under=./tool"])] {
                let dir = suite_of_statuses(&format!("shell = '{shell}'\n[backends.host]\n{launcher}"));
                dir.script("tool", &format!("#!/bin/sh\n{tool}\n"));
                dir.rlit(&[&[".", "-v", "-o", "../out.json"], flags].concat()).exits(i32::from(!is_sound));
                let is_right = if is_sound { codes(&dir) == ALL_GREEN } else { all_fail(&dir) };
                assert!(is_right, "{shell}, {tool}, {launcher}: {}", codes(&dir));
            }
        }
    }
    let dir = suite_of_statuses("[backends.host]");
    dir.rlit(&[".", "-v", "-o", "../out.json", "--run-under=false"]).says("does not start its program");
    assert!(all_fail(&dir), "{}", codes(&dir));
}

#[needs("googletest")]
#[test]
fn cases_do_not_pass_under_a_launcher_that_hides_how_their_program_ends() {
    for (before, setting) in [("[backends.hip]", "run-under = './tool'"), ("[[rule]]", "run = './tool'")] {
        let dir = suite(Kind::Cases, true, &[("a", "true")]);
        dir.write("lit.cfg.toml", dir.read("lit.cfg.toml").replace(before, &format!("{setting}\n{before}")));
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        dir.script("tool", "#!/bin/sh\n\"$@\"\n");
        hip.rlit(&[".", "-v"]).exits(0);
        dir.script("tool", "#!/bin/sh\n\"$@\"; exit 0\n");
        hip.rlit(&[".", "-v"]).exits(1).says("when its program fails");
    }
}

#[needs("ctest", "googletest")]
#[test]
fn no_format_passes_under_a_tool_that_starts_nothing() {
    for kind in KINDS {
        let dir = suite(kind, false, &[("a", "true")]);
        dir.script("../bin/valgrind", "#!/bin/sh\n");
        let path = format!("{}:{}", dir.path("../bin").display(), std::env::var("PATH").unwrap());
        for flag in ["--run-under=true", "--vg"] {
            Answer::of(dir.command(&[".", flag, "-o", "../out.json"]).env("PATH", &path)).exits(1);
            assert!(all_fail(&dir), "{kind:?}, {flag}: {}", codes(&dir));
        }
    }
}

#[test]
fn a_missing_tool_is_an_error() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    dir.rlit(&[".", "--run-under", "no-such-tool -x"]).exits(2).says("cannot find the program no-such-tool");
    dir.rlit(&[".", "--run-under", " "]).exits(2).says("needs a command");
    dir.rlit(&[".", "--sanitize", "leakcheck"]).exits(2).says("racecheck");
    let mut rlit = dir.command(&[".", "--sanitize=memcheck"]);
    let answer = Answer::of(rlit.env("PATH", dir.root()).env_remove("CUDA_HOME").env_remove("CUDA_PATH"));
    if Path::new("/usr/local/cuda/bin/compute-sanitizer").exists() {
        answer.never_says("needs compute-sanitizer");
    } else {
        answer.exits(2).says("needs compute-sanitizer");
    }
}

#[needs("ctest", "googletest")]
#[test]
fn every_format_is_wrapped_and_has_more_time() {
    for kind in KINDS {
        let dir = suite(kind, false, &[("a", "sleep 1.5; test \"$WRAPPED\" = 'in here'")]);
        dir.rlit(&[".", "--timeout=1", "--run-under", "env 'WRAPPED=in here'"]).exits(0);
    }
}

#[test]
fn a_cached_pass_does_not_stand_for_a_run_under_a_tool() {
    let dir = suite(Kind::Files, false, &[("a", "true")]);
    for _ in 0..2 {
        dir.rlit(&[".", "--cache=../cache", "--run-under=env", "-o", "../out.json"]).exits(0);
        assert!(results(&dir, "../out.json")["a"]["cached"].is_null());
    }
}

#[needs("valgrind")]
#[test]
fn valgrind_finds_a_bad_write_in_a_device_program_only() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("bad.c", "#include <stdlib.h>\nint main(void) {\n  volatile char *p = malloc(1);\n  p[1] = 0;\n}\n");
    Answer::of(dir.program("cc").args(["-g", "-w", "bad.c", "-o", "bad"])).exits(0);
    dir.write("device.test", "RUN: %{run} %S/bad\n").write("host.test", "RUN: %S/bad\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&["."]).exits(0);
    let answer = hip.rlit(&[".", "-v", "--run-under", "valgrind -q --error-exitcode=125"]);
    answer.gives("device.test [hip:gfx90a]", "FAIL").says("(bad.c:4)").gives("host.test", "PASS");
}
