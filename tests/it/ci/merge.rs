use super::{KERNEL, codes, hip_suite, words};
use crate::support::Dir;
use crate::support::fake_hip::FakeHip;

/// Three shards of six tests, in `1.json` to `3.json`.
fn sharded(last_test: &str) -> Dir {
    let dir = Dir::suite("");
    for n in 0..5 {
        dir.write(&format!("{n}.test"), "RUN: true\n");
    }
    dir.write("5.test", last_test);
    for index in 1..=3 {
        dir.rlit(&words(&format!(". --shard {index}/3 -o {index}.json")));
    }
    dir
}

#[test]
fn shards_merge_into_every_report() {
    let dir = sharded("RUN: sh -c 'echo the cause; exit 1'\n");
    dir.rlit(&words(". -o whole.json")).exits(1);
    let line = "--merge 3.json 1.json 2.json -v -o all.json --xunit-xml-output all.xml --html all.html";
    dir.rlit(&words(line)).exits(1).says("the cause").never_says("Excluded");
    assert_eq!(codes(&dir, "all.json"), codes(&dir, "whole.json"));
    assert_eq!(dir.read("all.xml").matches("<testcase").count(), 6);
    assert!(dir.read("all.html").contains("<html"));
    dir.rlit(&words("--merge all.json --ignore-fail")).exits(0);
}

#[test]
fn a_missing_or_repeated_shard_fails_even_in_a_later_merge() {
    let dir = sharded("RUN: true\n");
    let answer = dir.rlit(&words("--merge 1.json 3.json -o part.json --ignore-fail"));
    answer.exits(1).says("shard 2/3 is missing");
    dir.rlit(&words("--merge part.json")).exits(1).says("shard 2/3 is missing");
    let answer = dir.rlit(&words("--merge 1.json 2.json 3.json 2.json"));
    answer.exits(1).says("shard 2/3 is duplicated");
    dir.rlit(&words("--merge 1.json gone.json")).exits(2).says("gone.json");
}

#[test]
fn shards_of_different_deals_are_not_a_whole() {
    let dir = sharded("RUN: true\n");
    dir.write("new.test", "RUN: true\n");
    dir.rlit(&words(". --shard 2/3 -o 2.json")).exits(0);
    let answer = dir.rlit(&words("--merge 1.json 2.json 3.json"));
    answer.exits(1).says("split differently");
}

#[test]
fn lits_shard_flags_are_checked_too() {
    let dir = sharded("RUN: true\n");
    for index in 1..=2 {
        let line = format!(". --order lexical --num-shards 2 --run-shard {index} -o {index}.json");
        dir.rlit(&words(&line)).exits(0);
    }
    dir.rlit(&words("--merge 1.json 2.json --min-run 6")).exits(0);
    dir.rlit(&words("--merge 2.json")).exits(1).says("shard 1/2 is missing");
}

#[test]
fn an_interrupted_job_fails_the_merge() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: sh -c 'kill -TERM $(cat %S/pid); exec sleep 300'\n");
    let mut shell = super::shell_line(dir.program("sh"), "echo $$ >pid; exec rlit . -o a.json");
    shell.output().unwrap();
    assert_eq!(codes(&dir, "a.json")["a.test"], "SKIPPED");
    dir.rlit(&words("--merge a.json")).exits(1).says("a.json: it was interrupted");
}

#[test]
fn a_failure_on_one_machine_is_not_hidden_by_a_pass_on_another() {
    let dir = Dir::suite("");
    for (command, file) in [("true", "pass.json"), ("false", "fail.json")] {
        dir.write("a.test", format!("RUN: {command}\n"));
        dir.rlit(&[".", "-o", file]);
    }
    for files in ["pass.json fail.json", "fail.json pass.json"] {
        let answer = dir.rlit(&words(&format!("--merge {files} -o all.json")));
        answer.exits(1).says("duplicate results for 1 test");
        assert_eq!(codes(&dir, "all.json")["a.test"], "FAIL");
    }
}

#[test]
fn tests_that_ran_nowhere_are_listed_with_each_reason() {
    let dir = hip_suite("");
    dir.write("suite/large.hip", format!("REQUIRES: gpu-mem>=12G\n{KERNEL}"));
    dir.write("suite/huge.hip", format!("REQUIRES: gpu-mem>=99G\n{KERNEL}"));
    dir.write("suite/filtered.hip", KERNEL);
    for (card, file) in [("gfx90a:8G", "a.json"), ("gfx1100:16G", "b.json")] {
        FakeHip::new(&dir, &[card]).rlit(&["suite", "--filter-out=filtered", "-o", file]).exits(0);
    }
    let answer = dir.rlit(&words("--merge a.json b.json"));
    answer.says("every job excluded (1):\n  s :: filtered.hip");
    let (_, list) = answer.exits(0).stdout.split_once("ran nowhere (1):").unwrap();
    assert!(["huge.hip", "8 GiB", "16 GiB"].iter().all(|text| list.contains(text)), "{list}");
    assert!(!list.contains("large.hip"), "{list}");
}
