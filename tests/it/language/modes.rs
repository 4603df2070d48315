//! Listings, `--lint`, `--watch` and `--generate`.

use crate::support::{Answer, Dir};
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
