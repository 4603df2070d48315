//! Listings, `--lint`, `--watch` and `--generate`.

use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[test]
fn listings_are_sorted_by_path_parts() {
    let dir = Dir::suite("features = [\"b\", \"a\"]");
    dir.write("d.test", "REQUIRES: x || !y{{.*}}").write("d/e.test", "XFAIL: *, gpu-mem>=1G").write("d-f.test", "");
    let listed = dir.rlit(&["--show-tests", "--filter=none", "."]);
    assert_eq!(listed.stdout, "-- Available Tests --\n  s :: d/e.test\n  s :: d-f.test\n  s :: d.test\n");
    dir.rlit(&["--show-suites", "."]).says("  s - 3 tests\n").says("Available Features: a b");
    assert_eq!(dir.rlit(&["--show-used-features", "."]).stdout, "gpu-mem>=1G x y{{.*}}\n");
}

#[test]
fn lint_lists_what_no_machine_would_run() {
    let dir = Dir::suite("[tools]\nrare = [\"no-such-tool\"]\n[backends.hip]\narchs = [\"gfx90a\"]\n[backends.host]");
    let sound = ["gpu-mem>=999G", "rare", "arch-gfx90a && gpu-count>=2", "host", "hip && no-device"];
    let hopeless =
        ["cuda", "hip && arch-gfx1100", "host && gpu-mem>=1", "no-device && gpu-mem>=1", "rare && !rare", "undefined"];
    let write = |kind: &str, conditions: &[&str]| {
        for (number, condition) in conditions.iter().enumerate() {
            dir.write(&format!("{kind}{number}.test"), format!("RUN: %{{run}} false\nREQUIRES: {condition}"));
        }
    };
    write("sound", &sound);
    dir.rlit(&["--lint", "."]).exits(0).says("0 problems in 5 tests");
    write("hopeless", &hopeless);
    dir.write("slips.test", "RUN: true\nCHECK-NEXT b\nUNSUPPORTED: no-devcie\nRequires: x");
    let answer = dir.rlit(&["--lint", "."]);
    answer.exits(1).says("9 problems in 12 tests").says("hopeless5.test:2: no declared target").never_says("sound");
    answer.says("slips.test:2: 'CHECK-NEXT'").says("slips.test:3: nothing defines").says("slips.test:4: 'Requires:'");
}

#[test]
fn watch_reruns_the_tests_whose_files_changed() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: cc -E %S/Inputs/outer.h").write("b.test", "RUN: grep yes %S/Inputs/data");
    dir.write("Inputs/outer.h", "#include \"inner.h\"").write("Inputs/inner.h", "").write("Inputs/data", "yes");
    let mut child = dir.command(&["--watch", "."]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut round = || {
        let lines: Vec<_> = lines.by_ref().take_while(|line| !line.contains("Watching")).collect();
        let answer = Answer { status: None, stdout: lines.join("\n"), stderr: String::new() };
        answer.verdicts().iter().map(|(test, code)| format!("{test} {code}")).collect::<Vec<_>>().join(", ")
    };
    let mut rounds = vec![round()];
    for (file, content) in [("Inputs/inner.h", "new"), ("Inputs/data", "no"), ("c.test", "RUN: true")] {
        dir.write(file, content);
        rounds.push(round());
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(rounds, ["a.test PASS, b.test PASS", "a.test PASS", "b.test FAIL", "c.test PASS"]);
}

#[test]
fn the_manual_and_completions_come_from_the_flags() {
    let dir = Dir::new();
    dir.rlit(&["--generate", "man"]).exits(0).says(".TH rlit 1").says("each\\-device");
    for shell in ["bash", "zsh", "fish", "powershell"] {
        dir.rlit(&["--generate", shell]).exits(0).says("each-device");
    }
    dir.write("rlit.bash", dir.rlit(&["--generate", "bash"]).stdout);
    let script = ". ./rlit.bash; COMP_WORDS=(rlit --each); COMP_CWORD=1; _rlit rlit --each rlit; echo $COMPREPLY";
    assert_eq!(Answer::of(dir.program("bash").args(["-c", script])).stdout, "--each-device\n");
}

#[test]
fn the_json_list_is_what_the_same_command_runs() {
    let rule = "[[rule]]\ntests = ['big*']\nlabels = ['nightly']\nrequires = 'gpu-mem>=12GiB'\ntimeout = 9";
    let dir = Dir::suite(&format!("[backends.hip]\n{rule}"));
    dir.write("big.test", "RUN: %{run} true").write("small.test", "RUN: %{run} true").write("host.test", "RUN: true");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx1100:16G"]);
    let list = |flags: &[&str]| {
        let answer = hip.rlit(&[flags, &["--show-tests", "--json", "."]].concat());
        serde_json::from_str::<Value>(&answer.exits(0).stdout).unwrap()["tests"].as_array().unwrap().clone()
    };
    for flag in ["-v", "--filter=small", "--label=nightly", "--arch=gfx1100", "--shard=2/2", "--backend=host"] {
        let listed = list(&[flag]);
        hip.rlit(&[flag, "-o", "r.json", "."]).exits(0);
        let (results, about) = (dir.json("r.json"), |test: &Value| [&test["name"], &test["target"]].map(Value::clone));
        assert!(listed.iter().map(about).eq(results["tests"].as_array().unwrap().iter().map(about)), "{flag}");
    }
    let [large, small] = &list(&["--filter=big"])[..] else { panic!() };
    assert_eq!(
        json!([large["labels"], large["timeout"], large["needs"]["gpu_mem_bytes"]]),
        json!([["nightly"], 9, 12_u64 << 30])
    );
    assert_eq!(json!([small["runs"], small["code"]]), json!([false, "UNSUPPORTED"]));
    assert!(list(&["--filter=none"]).is_empty());

    for (flags, names) in
        [("--label=nightly", "big"), ("--backend=host", "host"), ("--label-out=night --filter=small", "small")]
    {
        let answer = hip.rlit(&Vec::from_iter(flags.split(' ').chain(["--show-tests", "."])));
        assert_eq!(answer.text(), format!("-- Available Tests --\n  s :: {names}.test\n"));
    }
}

#[test]
fn lint_finds_rules_that_match_nothing_or_name_no_real_feature() {
    let dir = Dir::suite("features = ['fast']\n[tools]\nrare = ['no-such-tool']");
    dir.write("a.test", "RUN: true").write("b.test", "RUN: true");
    let lint = |glob: &str, condition: &str, rest: &[&str]| {
        dir.write("r.toml", format!("[[rule]]\ntests = ['{glob}']\nxfail = '{condition}'\n"));
        dir.rlit(&[&["--lint", "--rules=r.toml"], rest].concat())
    };
    let real = "*, fast, rare, hip && !no-device, vendor-amd, arch-gfx11{{.*}}, arch-sm_90a, arch-gfx90a-xnack-on, gpu-mem>=1G";
    lint("a*", real, &["."]).exits(0);
    lint("gone*", "true", &["."]).exits(1).says("r.toml:1: this rule matches no test: gone*").says("1 problem in 2");
    lint("b*", "true", &["a.test"]).exits(0);
    for (written, meant) in
        [("gfx90a", "arch-gfx90a"), ("vendor-adm", "vendor-amd"), ("fsat", "fast"), ("arch-gfx9oa", "arch-gfx90a")]
    {
        let finding = format!("r.toml:1: nothing defines the feature '{written}'; did you mean '{meant}'?");
        lint("a*", &format!("hip && {written}"), &["."]).exits(1).says(&finding);
    }
    lint("a*", "arch-gfx77{{.*}}, unheard-of", &["."]).exits(1).says("2 problems");
    lint("a*", "arch-gfx7777", &["--arch=gfx7777", "."]).exits(0);
}
