//! Many tests at `-j64` with faults mixed in: every verdict is exact, and nothing is left behind.
//!
//! The whole soak is `RLIT_CASES=100000 cargo test --release --test it compat::soak`.
#![cfg(target_os = "linux")]

use super::{column, setting};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, RLIT};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// How often a kind of test comes, its folder, its verdict and its text. Tests in `slow` have one second.
const KINDS: &[(u32, &str, &str, &str)] = &[
    (500, "plain", "PASS", "RUN: true"),
    (200, "plain", "PASS", "RUN: echo a | FileCheck %s\nCHECK: a"),
    (50, "plain", "PASS", "RUN: echo a > %t\nRUN: cat %t | count 1"),
    (50, "plain", "FAIL", "RUN: false | true"),
    (30, "plain", "XFAIL", "XFAIL: *\nRUN: false"),
    (10, "plain", "XPASS", "XFAIL: *\nRUN: true"),
    (50, "plain", "UNSUPPORTED", "REQUIRES: absent\nRUN: false"),
    (10, "plain", "UNRESOLVED", "RUN: true &&"),
    (10, "plain", "FAIL", "RUN: no-such-program"),
    (10, "plain", "FLAKYPASS", FLAKY),
    (10, "plain", "FAIL", "RUN: sh -c 'kill -KILL $$'"),
    (10, "plain", "PASS", "RUN: not --crash sh -c 'kill -TERM $$'"),
    (10, "plain", "PASS", "RUN: not sh -c 'read line'"),
    (5, "plain", "FAIL", r#"RUN: sh -c 'printf "\001\377]]>"; false'"#),
    (1, "plain", "FAIL", "RUN: sh -c 'yes | head -c 500000; false'"),
    (20, "plain", "PASS", RUNS_WHAT_IT_WROTE),
    // The three standard descriptors and the one that `ls` reads.
    (20, "plain", "PASS", "RUN: ls /proc/self/fd | count 4"),
    (5, "plain", "PASS", "RUN: sh -c 'sleep 600 >&- 2>&- & echo done'"),
    (2, "plain", "PASS", "RUN: sh -c 'setsid sleep 600 >&- 2>&- &'"),
    (1, "slow", "TIMEOUT", "RUN: sleep 600 | count 0"),
    (1, "slow", "TIMEOUT", "RUN: sh -c 'setsid sleep 600 & wait'"),
    (1, "slow", "TIMEOUT", r#"RUN: sh -c 'trap "" TERM; sleep 600'"#),
    (8, "card", "PASS", "REQUIRES: gpu-mem>=2G\nRUN: %{run} hold 2G 0"),
    // This one fits only if no other test's lease or process is left on the card.
    (2, "card", "PASS", "REQUIRES: gpu-mem>=8G\nRUN: %{run} hold 8G 0"),
    (2, "card", "SKIPPED", "REQUIRES: gpu-mem>=1G\nRUN: %{run} sh -c 'exit 77'"),
    (1, "card", "PASS", "REQUIRES: gpu-mem>=3G\nRUN: %{run} sh -c 'hold 3G 600 >/dev/null 2>&1 &'"),
    (1, "slow", "TIMEOUT", "REQUIRES: gpu-mem>=1G\nRUN: %{run} hold 1G 600"),
];

const FLAKY: &str = "ALLOW_RETRIES: 1\nRUN: sh -c 'test -e %t || { touch %t; false; }'";

const RUNS_WHAT_IT_WROTE: &str = "RUN: echo '#!/bin/sh' > %t\nRUN: chmod +x %t\nRUN: %t";

/// Enough for 64 tests at once. One descriptor lost in every hundred tests would exhaust it in the whole soak.
const DESCRIPTORS: u32 = 1024;

/// The command line of each process whose working directory is in `root`.
fn processes_in(root: &Path) -> Vec<String> {
    let folders = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    folders
        .filter(|folder| fs::read_link(folder.join("cwd")).is_ok_and(|cwd| cwd.starts_with(root)))
        .filter_map(|folder| fs::read_to_string(folder.join("cmdline")).ok())
        .collect()
}

#[test]
fn faults_among_many_tests_change_no_verdict_and_leave_nothing() {
    let dir = Dir::suite("[backends.hip]\ncompiler = 'true'\n[folders.slow]\ntimeout = 1");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 4]);
    let mut random = fastrand::Rng::with_seed(setting("RLIT_SEED", 1));
    let deck: Vec<_> = KINDS.iter().flat_map(|kind| (0..kind.0).map(move |_| kind)).collect();
    let drawn = std::iter::repeat_with(|| deck[random.usize(..deck.len())]);
    let mut expected = BTreeMap::new();
    let kinds = KINDS.iter().chain(drawn).take(setting("RLIT_CASES", 600) as usize);
    for (number, (_, folder, code, text)) in kinds.enumerate() {
        let name = format!("{folder}/{}/{number}.test", number / 1000);
        dir.write(&name, text);
        let target = if text.contains("%{run}") { " [hip:gfx90a]" } else { "" };
        expected.insert(name + target, *code);
    }

    let limited = format!("ulimit -n {DESCRIPTORS} && exec \"$@\"");
    let mut command = hip.program("sh");
    command.args(["-c", &limited, "sh", RLIT, ".", "-j64", "--order=random"]);
    let answer = Answer::of(command.args(["-o", "out.json", "--xunit-xml-output", "out.xml"]));
    assert_eq!(answer.status, Some(1), "{}", answer.stderr);

    let (verdicts, logs) = (answer.verdicts(), column(&dir, "out.json", "output"));
    for (name, code) in &expected {
        let verdict = verdicts.get(name).map(String::as_str);
        assert_eq!(verdict, Some(*code), "{name}: {:?}", logs.get(name));
    }
    assert_eq!(verdicts.len(), expected.len());
    let xml = dir.read("out.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let cases = xml.descendants().filter(|node| node.has_tag_name("testcase"));
    assert_eq!(cases.count(), expected.len());

    assert_eq!(processes_in(&dir.path("plain")), [""; 0]);
    assert_eq!(processes_in(&dir.path("slow")), [""; 0]);
    assert_eq!(processes_in(&dir.path("card")), [""; 0]);
    assert!(hip.allocations().iter().all(|allocation| allocation.fitted));
    dir.write("all.test", "REQUIRES: gpu-mem>=8G, gpu-count>=4\nRUN: %{run} hold 8G 0");
    hip.rlit(&["all.test", "--device-wait=0"]).gives("all.test [hip:gfx90a]", "PASS");
}
