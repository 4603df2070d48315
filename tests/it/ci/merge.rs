use super::{KERNEL, codes, hip_suite, words};
use crate::support::Dir;
use crate::support::fake_hip::FakeHip;
use serde_json::json;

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

#[test]
fn num_shards_deals_by_name_whatever_the_history_says() {
    let dir = Dir::suite("");
    for name in ["a", "b", "c", "d"] {
        dir.write(&format!("{name}.test"), if name == "b" { "RUN: false\n" } else { "RUN: true\n" });
    }
    for (index, history, expected) in [(1, "-1.0 d.test\n", "a.test c.test"), (2, "9.0 c.test\n", "b.test d.test")] {
        dir.write(".lit_test_times.txt", history);
        dir.rlit(&words(&format!(". --num-shards 2 --run-shard {index} -o {index}.json")));
        assert_eq!(Vec::from_iter(codes(&dir, &format!("{index}.json")).into_keys()).join(" "), expected);
    }
    dir.rlit(&words("--merge 1.json 2.json")).exits(1).says("b.test");
    dir.rlit(&words("--merge 1.json 2.json --ignore-fail --min-run 4")).exits(0);

    dir.write("0.test", "RUN: true\n");
    dir.rlit(&words(". --num-shards 2 --run-shard 2 -o 2.json")).exits(0);
    dir.rlit(&words("--merge 1.json 2.json")).exits(1).says("split differently");
}

#[test]
fn an_empty_shard_of_num_shards_is_needed_and_is_enough() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    dir.rlit(&words(". --num-shards 2 --run-shard 1 -o 1.json")).exits(0);
    dir.rlit(&words(". --num-shards 2 --run-shard 2 -o 2.json")).exits(0).says("does not contain any tests");
    dir.rlit(&words("--merge 1.json 2.json --min-run 1")).exits(0);
    dir.rlit(&words("--merge 1.json")).exits(1).says("shard 2/2 is missing");
    dir.rlit(&words("--merge 2.json")).exits(1).says("shard 1/2 is missing");
}

#[test]
fn a_result_that_is_missing_or_in_two_shards_fails_the_merge() {
    let dir = sharded("RUN: true\n");
    let (first, mut second) = (dir.json("1.json"), dir.json("2.json"));
    second["tests"].as_array_mut().unwrap().push(first["tests"][0].clone());
    dir.write("more.json", second.to_string());
    dir.rlit(&words("--merge 1.json more.json 3.json")).exits(1).says("the shards overlap in 1 test: s :: 0.test");

    second["tests"].as_array_mut().unwrap().truncate(1);
    dir.write("fewer.json", second.to_string());
    dir.rlit(&words("--merge 1.json fewer.json 3.json")).exits(1).says("fewer.json has no result for 1 test");
}

#[test]
fn shards_of_version_1_that_overlap_fail_the_merge() {
    let dir = Dir::new();
    for (index, other) in [(1, "a"), (2, "c")] {
        let tests = [other, "b"].map(|name| json!({"name": format!("s :: {name}"), "code": "PASS"}));
        let run = json!({"shard": {"index": index, "count": 2}});
        let additions = json!({"version": 1, "run": run, "suites": {}, "codes": {}, "excluded": []});
        dir.write(&format!("{index}.json"), json!({"tests": tests, "rlit": additions}).to_string());
    }
    dir.rlit(&words("--merge 1.json 2.json")).exits(1).says("s :: b is in 1.json and in 2.json");
}

#[test]
fn a_job_that_ended_in_error_fails_the_merge() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    dir.rlit(&words(". -o old.json")).exits(0);

    // It ran some tests, and had an error beside them.
    let mut command = dir.command(&words(". -o ran.json --xunit-xml-output gone/a.xml"));
    dir.write("gone/file", "").write("b.test", "RUN: rm -r %S/gone\n");
    crate::support::Answer::of(&mut command).exits(2);
    dir.rlit(&words("--merge ran.json")).exits(1).says("ran.json: it ended in error").says("a.xml");

    // It could not start. An earlier file keeps its results, and no longer passes for this job's.
    dir.write("lit.cfg.toml", "name = ");
    for file in ["new.json", "old.json"] {
        dir.rlit(&[".", "-o", file]).exits(2);
        dir.rlit(&["--merge", file, "--ignore-fail"]).exits(1).says("ended in error").says("lit.cfg.toml");
    }
    assert_eq!((codes(&dir, "new.json").len(), codes(&dir, "old.json").len()), (0, 1));
}

#[test]
fn a_guard_that_tripped_in_a_job_fails_the_merge_unless_the_merge_has_its_own() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL).write("suite/b.test", "RUN: true\n");
    dir.rlit(&words("suite --device none --require-device -o card.json")).exits(1);
    dir.rlit(&words("--merge card.json")).exits(1).says("card.json: --require-device");
    dir.rlit(&words("suite --device none --min-run 2 -o few.json")).exits(1);
    dir.rlit(&words("--merge few.json")).exits(1).says("few.json: 1 test ran");
    dir.rlit(&words("--merge few.json --min-run 1")).exits(0);
}

#[test]
fn each_result_names_its_job_and_host() {
    let dir = Dir::suite("");
    for (command, job) in [("true", "good"), ("false", "bad")] {
        dir.write("a.test", format!("RUN: {command}\n"));
        dir.rlit(&words(&format!(". --matrix-job {job} -o {job}.json")));
    }
    let answer = dir.rlit(&words("--merge good.json bad.json -o all.json"));
    answer.exits(1).says("FAIL in bad").says("PASS in good");
    dir.rlit(&words("--merge all.json -o again.json")).exits(1);
    let (test, host) = (&dir.json("again.json")["tests"][0], &dir.json("bad.json")["rlit"]["run"]["host"]);
    assert!(host.is_string());
    assert_eq!((&test["job"], &test["host"]), (&json!("bad"), host));
}

#[test]
fn the_order_of_the_files_changes_nothing() {
    let dir = hip_suite("");
    dir.write("suite/large.hip", format!("REQUIRES: gpu-mem>=99G\n{KERNEL}"));
    dir.write("suite/asks.hip", "REQUIRES: gpu-mem>=99G\nRUN: true\n");
    dir.rlit(&words("suite --mode build-only --arch gfx90a -o a-build.json")).exits(0);
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&words("suite --mode run-only -o b-run.json")).exits(0);
    let merged = |files| {
        let answer = dir.rlit(&words(&format!("--merge {files} -o all.json")));
        answer.exits(0).says("large.hip: needs 99 GiB").says("asks.hip: needs 99 GiB").never_says("built, not");
        (answer.stdout, dir.read("all.json"))
    };
    assert_eq!(merged("a-build.json b-run.json"), merged("b-run.json a-build.json"));
}
