use super::{KERNEL, codes, hip_suite, words};
use crate::support::Dir;
use crate::support::fake_hip::FakeHip;
use serde_json::json;
use std::collections::BTreeSet;

fn tests_in(dir: &Dir, file: &str) -> BTreeSet<String> {
    let names = codes(dir, file).into_keys();
    names.map(|name| name.split(' ').next().unwrap().into()).collect()
}

#[test]
fn unlike_machines_deal_alike() {
    let dir = hip_suite("");
    for n in 0..7 {
        dir.write(&format!("suite/k{n}.hip"), KERNEL);
        dir.write(&format!("suite/p{n}.test"), "RUN: true\n");
    }
    let machines: [(&[&str], &str); 3] = [
        (&["gfx90a:8G", "gfx1100:16G"], "--each-device"),
        (&["gfx942:8G"], "--order=random"),
        (&["gfx90a:8G"], "--device=none"),
    ];
    FakeHip::new(&dir, machines[0].0).rlit(&words("suite -o times.json")).exits(0);
    for timings in ["", " --timings times.json"] {
        let mut all = Vec::new();
        for (index, (cards, option)) in (1..).zip(machines) {
            dir.write("suite/.lit_test_times.txt", format!("9.0 k{index}.hip\n-1.0 p{index}.test\n"));
            let line = format!("suite {option} --shard {index}/3 -o {index}.json{timings}");
            FakeHip::new(&dir, cards).rlit(&words(&line)).exits(0);
            let tests = tests_in(&dir, &format!("{index}.json"));
            assert!(!timings.is_empty() || (4..=5).contains(&tests.len()));
            all.extend(tests);
        }
        all.sort();
        assert_eq!(all, Vec::from_iter(tests_in(&dir, "times.json")));
        dir.rlit(&words("--merge 1.json 2.json 3.json")).exits(0);
    }
}

#[test]
fn a_device_filter_does_not_change_the_deal() {
    let dir = hip_suite("");
    for n in 0..4 {
        dir.write(&format!("suite/{n}.hip"), KERNEL);
        dir.write(&format!("suite/{n}.test"), "RUN: true\n");
    }
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&words("suite --shard 1/2 --device hip:gpu -o 1.json")).exits(0);
    hip.rlit(&words("suite --shard 2/2 -o 2.json")).exits(0);
    dir.rlit(&words("--merge 1.json 2.json -o all.json")).exits(0);
    assert_eq!(codes(&dir, "all.json").len(), 8);

    // The second shard has the host's tests, which this filter leaves out.
    hip.rlit(&words("suite --shard 2/2 --device hip:gpu -o 2.json")).exits(0);
    dir.rlit(&words("--merge 1.json 2.json")).exits(0);
    hip.rlit(&words("suite --shard 1/2 -o 1.json")).exits(0);
    dir.rlit(&words("--merge 1.json 2.json")).exits(1).says("the --device of 2.json left out 4 tests");
}

#[test]
fn timings_balance_eight_shards_within_five_percent() {
    let dir = Dir::suite("");
    let seconds = |name: &str| 100.0 / (name[..name.len() - 5].parse::<f64>().unwrap() + 2.0);
    let names = Vec::from_iter((0..200).map(|n| format!("{n}.test")));
    let record = |name: &String| {
        dir.write(name, "UNSUPPORTED: true\nRUN: true\n");
        json!({"name": format!("s :: {name}"), "code": "PASS", "elapsed": seconds(name)})
    };
    let tests = Vec::from_iter(names.iter().map(record));
    dir.write("times.json", json!({"elapsed": 1.0, "tests": tests}).to_string());

    let loads = Vec::from_iter((1..=8).map(|index| {
        let line = format!(". --shard {index}/8 --timings times.json -o out.json");
        dir.rlit(&words(&line)).exits(0);
        tests_in(&dir, "out.json").iter().map(|name| seconds(name)).sum::<f64>()
    }));
    let mean = names.iter().map(|name| seconds(name)).sum::<f64>() / 8.0;
    assert!((loads.iter().sum::<f64>() - mean * 8.0).abs() < 1e-6);
    assert!(loads.iter().all(|load| *load < mean * 1.05), "{loads:?}");
}

#[test]
fn an_empty_shard_succeeds_and_can_be_merged() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    dir.rlit(&words(". --shard 1/2 -o 1.json")).exits(0);
    dir.rlit(&words(". --shard 2/2 -o 2.json")).exits(0);
    dir.rlit(&words("--merge 1.json 2.json --min-run 1")).exits(0);
}

#[test]
fn flags_that_cannot_work_are_refused() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n").write("bad.json", "{\"tests\": [");
    for (line, message) in [
        (". --shard 0/2", "count from 1"),
        (". --shard 2", "I/N"),
        (". --shard 1/2 --timings none.json", "none.json"),
        (". --shard 1/2 --timings bad.json", "damaged"),
        (". --shard 1/2 --num-shards 2 --run-shard 1", "cannot be combined"),
        (". --timings bad.json", "damaged"),
        (". --slurm --sbatch=--quiet", "job's id"),
        (". --archive a.tar.gz", "needs --mode"),
        (". --shards 2", "--slurm"),
        (". --slurm --sbatch=--array=1-2", "--shards"),
    ] {
        dir.rlit(&words(line)).exits(2).says(message).never_says("PASS");
    }
}

#[test]
fn timings_restore_the_order_and_the_learned_memory_on_an_empty_machine() {
    let machine = || {
        let dir = hip_suite("");
        dir.write("suite/a.test", "RUN: true\n").write("suite/b.test", "RUN: false\n");
        dir.write("suite/large.hip", "RUN: %{run} hold 5G measured\n");
        dir
    };
    let reserved = |dir: &Dir| {
        let tests = dir.json("out.json")["tests"].as_array().unwrap().clone();
        tests.iter().find_map(|test| test["lease"]["reserved_bytes"].as_u64()).unwrap()
    };
    let first = machine();
    FakeHip::new(&first, &["gfx90a:8G"]).rlit(&words("suite -o out.json")).exits(1);
    assert!(reserved(&first) < 5 << 30);
    first.rlit(&words("--merge out.json -o all.json")).exits(1);

    let second = machine();
    second.write("all.json", first.read("all.json"));
    let hip = FakeHip::new(&second, &["gfx90a:8G"]);
    hip.rlit(&words("suite -j1 --filter \\.test --max-tests 1 --timings all.json")).gives("b.test", "FAIL");
    hip.rlit(&words("suite --timings all.json -o out.json")).exits(1);
    assert!(reserved(&second) >= 5 << 30);
}

#[test]
fn response_files_that_double_at_each_level_are_refused() {
    let dir = Dir::suite("");
    for level in 0..31 {
        dir.write(&level.to_string(), format!("@{0}\n@{0}\n", level + 1));
    }
    dir.write("31", "-v\n").write("a.test", "RUN: true\n");
    dir.rlit(&["@0", "."]).exits(2).says("included more than 10000 times");
    dir.rlit(&["@25", "."]).exits(0);
}

#[test]
fn a_test_stays_in_one_shard_with_its_known_culprits() {
    let dir = Dir::suite("");
    let culprits = [("a", vec![]), ("b", vec!["s :: a.test"]), ("c", vec!["s :: b.test", "s :: gone"]), ("d", vec![])];
    let tests = culprits.map(|(name, culprits)| {
        dir.write(&format!("{name}.test"), "RUN: true\n");
        json!({ "name": format!("s :: {name}.test"), "code": "FAIL", "elapsed": 1, "culprits": culprits })
    });
    dir.write("times.json", json!({ "tests": tests }).to_string());
    let shard = |index| {
        dir.rlit(&words(&format!(". --shard {index}/4 --timings times.json -o out.json"))).exits(0);
        Vec::from_iter(tests_in(&dir, "out.json")).join(" ")
    };
    assert_eq!(
        BTreeSet::from([1, 2, 3, 4].map(shard)),
        ["", "a.test b.test c.test", "d.test"].map(String::from).into()
    );
}
