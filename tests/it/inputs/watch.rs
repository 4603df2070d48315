//! `--watch` follows what tests really read.

use super::sh;
use crate::support::{Answer, Dir, RLIT};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// Makes each edit once the last round of tests is over, and returns the tests of every round.
fn rounds(dir: &Dir, mut rlit: Command, edits: &[&str]) -> Vec<String> {
    let mut child = rlit.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut round = |edit: &&str| {
        sh(dir, edit);
        let lines: Vec<_> = lines.by_ref().take_while(|line| !line.contains("Watching")).collect();
        let answer = Answer { status: None, stdout: lines.join("\n"), stderr: String::new() };
        answer.verdicts().iter().map(|(test, code)| format!("{test} {code}")).collect::<Vec<_>>().join(", ")
    };
    let rounds = [""].iter().chain(edits).map(&mut round).collect();
    child.kill().and_then(|()| child.wait()).unwrap();
    rounds
}

#[test]
fn files_that_no_command_names_are_watched() {
    let dir = Dir::suite("");
    dir.script("script", "#!/bin/sh\ncat ../outside/first || cat ../outside/second\n")
        .write("../outside/second", "good");
    dir.write("a.test", "RUN: ./script | grep good").write("b.test", "RUN: echo >> %t\nRUN: echo >> log\nRUN: cat log");
    let edits = ["echo evil > ../outside/second", "echo good > ../outside/first", "echo >> b.test"];
    for cache in [&[][..], &["--cache=../cache"]] {
        sh(&dir, "rm -f ../outside/first; printf good > ../outside/second");
        dir.rlit(&[cache, &["."]].concat()).exits(0);
        let rounds = rounds(&dir, dir.command(&[cache, &["--watch", "."]].concat()), &edits);
        assert_eq!(rounds, ["a.test PASS, b.test PASS", "a.test FAIL", "a.test PASS", "b.test PASS"]);
    }
}

#[needs("ctest")]
#[test]
fn an_entry_is_rerun_with_those_that_make_what_it_needs() {
    let entries = [("a", "echo > made"), ("b", "cat data && rm made"), ("c", "cat other")];
    let dir = super::company::tree(&entries);
    dir.write("data", "").write("other", "");
    let rounds = rounds(&dir, dir.command(&["--watch", "-j1", "--order=lexical", "."]), &["echo more > data"]);
    assert_eq!(rounds, ["a PASS, b PASS, c PASS"; 2]);
}

#[test]
fn without_observing_any_change_reruns_every_test() {
    let dir = Dir::suite("excludes = ['inner']");
    dir.write("inner/lit.cfg.toml", crate::support::CONFIG).write("inner/data", "good");
    dir.write("inner/a.test", "RUN: sh -c 'grep good da*'").write("inner/b.test", "RUN: true");
    // Inside an observed test, rlit cannot observe.
    let script = format!(
        "{RLIT} --watch inner > out 2>&1 &\n\
         round() {{ until test $(grep -c Watching out) = $1; do sleep 0.05; done; }}\n\
         round 1; echo evil > inner/data; round 2; kill $!\n"
    );
    dir.write("out", "").write("watch.sh", script).write("a.test", "RUN: sh watch.sh");
    dir.rlit(&["--cache=../cache", "--timeout=300", "-v", "."]).exits(0);
    let out = dir.read("out");
    let counts = ["cannot observe", "PASS: s :: b.test", "FAIL: s :: a.test"].map(|text| out.matches(text).count());
    assert_eq!(counts, [1, 2, 1], "{out}");
}
