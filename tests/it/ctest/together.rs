//! The rest of rlit on a CTest tree: rules, shards, merges, the matrix, the page and `--explain`.

use super::{entry, tree};
use crate::support::Answer;
use crate::support::fake_hip::FakeHip;

#[needs("ctest")]
#[test]
fn rules_say_what_the_entries_do_not() {
    let entries = [("known", "false"), ("huge", "false"), ("slow", "sleep 90"), ("env", "[ $MODE = fast ]")];
    let dir = tree(&entries.map(|(name, script)| entry(name, script, "TIMEOUT 900 ENVIRONMENT MODE=own")).concat());
    let rules = "[[rule]]\ntests = ['known']\nxfail = '*'\nreason = 'bug 4711'\n\
        [[rule]]\ntests = ['hu*']\nrequires = 'gpu-mem>=20GiB'\nlabels = ['nightly']\n\
        [[rule]]\ntests = ['slow']\ntimeout = 1\n\
        [[rule]]\ntests = ['env']\nenv = { MODE = 'fast' }\n\
        [[rule]]\ntests = ['renamed']\ntimeout = 1\n";
    dir.write("rules.toml", rules);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let answer = hip.rlit(&["--rules", "rules.toml", "."]);
    answer
        .gives("known", "XFAIL")
        .gives("huge", "UNSUPPORTED")
        .gives("slow", "TIMEOUT")
        .gives("env", "PASS")
        .says("renamed");
    let answer = hip.rlit(&["--rules", "rules.toml", "--label", "nightly", "."]);
    assert_eq!(Vec::from_iter(answer.verdicts().into_keys()), ["huge"]);
    hip.rlit(&["--rules", "rules.toml", "ctest :: env"]).exits(0).never_says("renamed");
    dir.rlit(&["--xfail", "known", "-R", "known"]).exits(0).gives("known", "XFAIL");
}

#[needs("ctest")]
#[test]
fn shards_keep_linked_entries_together_and_merge_to_the_whole() {
    let family = |number| {
        let (fixture, file) = (format!("f{number}"), format!("$SHARD-{number}"));
        [
            entry(&format!("start{number}"), &format!("touch {file}"), &format!("FIXTURES_SETUP {fixture}")),
            entry(&format!("use{number}"), &format!("cp {file} {file}.out"), &format!("FIXTURES_REQUIRED {fixture}")),
            entry(&format!("check{number}"), &format!("rm {file}.out"), &format!("DEPENDS use{number}")),
            entry(&format!("stop{number}"), &format!("rm {file}"), &format!("FIXTURES_CLEANUP {fixture}")),
            entry(&format!("lone{number}"), "true", "LABELS lonely"),
        ]
        .concat()
    };
    let dir = tree(&(0..5).map(family).collect::<String>());
    for flags in [["--shard", "N/3", "-j2"], ["--run-shard", "N", "--num-shards=3"]] {
        let mut total = 0;
        for shard in ["1", "2", "3"] {
            let (value, file) = (flags[1].replace('N', shard), format!("{shard}.json"));
            let answer =
                Answer::of(dir.command(&["-v", ".", flags[0], &value, flags[2], "-o", &file]).env("SHARD", shard));
            assert!((1..25).contains(&answer.exits(0).verdicts().len()));
            total += answer.verdicts().len();
        }
        assert_eq!(total, 25);
        dir.rlit(&["--merge", "1.json", "2.json", "3.json", "-o", "all.json", "--html", "page.html"]).exits(0);
        assert_eq!(
            dir.json("all.json")["tests"].as_array().unwrap().iter().filter(|it| it["code"] == "PASS").count(),
            25
        );
        assert!(dir.read("page.html").contains("check4") && dir.read("page.html").contains("lonely"));
        dir.rlit(&["--merge", "1.json", "3.json"]).exits(1);
    }
}

#[needs("ctest")]
#[test]
fn the_jobs_of_the_matrix_run_every_entry() {
    let text: String = (0..6).map(|number| entry(&format!("t{number}"), "true", "RESOURCE_GROUPS gpus:1")).collect();
    let dir = tree(&text);
    let answer = dir.rlit(&["--emit-matrix", "github", "--shards", "2", "--backend", "hip", "."]);
    let matrix: serde_json::Value = serde_json::from_str(&answer.exits(0).stdout).unwrap();
    let jobs = matrix["include"].as_array().unwrap();
    assert!(jobs.len() == 2 && jobs.iter().all(|job| job["runner"][0] == "hip"), "{matrix}");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let run = |job: &serde_json::Value| {
        let args = shlex::split(job["args"].as_str().unwrap()).unwrap();
        Answer::of(hip.command(&[]).args(args)).exits(0).verdicts().into_keys()
    };
    let mut ran: Vec<_> = jobs.iter().flat_map(run).collect();
    ran.sort();
    assert_eq!(ran, ["t0", "t1", "t2", "t3", "t4", "t5"]);
}

#[needs("ctest")]
#[test]
fn explain_gives_a_command_to_paste() {
    let properties = "ENVIRONMENT \"WORD=it's so\" WORKING_DIRECTORY sub RESOURCE_GROUPS gpus:4 FIXTURES_REQUIRED db PASS_REGULAR_EXPRESSION so";
    let text = entry("t", "echo \"$WORD $CTEST_RESOURCE_GROUP_0_GPUS\" *", properties)
        + &entry("start", "true", "FIXTURES_SETUP db");
    let dir = tree(&text);
    dir.write("sub/file", "");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["--explain", "ctest :: t"]);
    answer.exits(0).says("ctest :: start").says("hip:0").says("PASS_REGULAR_EXPRESSION: so");
    let command = answer.stdout.lines().find(|line| line.contains("WORD=")).unwrap();
    assert_eq!(Answer::of(dir.program("sh").args(["-c", command])).stdout, "it's so id:0,slots:4 file\n");
}

#[needs("ctest")]
#[test]
fn the_cache_keeps_a_pass_only_while_the_properties_stay() {
    let text = |properties| {
        entry("start", "true", "FIXTURES_SETUP db") + &entry("t", "echo fine", &format!("{properties} LABELS x"))
    };
    let dir = tree(&text(""));
    let run = || dir.rlit(&["--cache", "../cache", "-o", "../results.json", "."]);
    run().exits(0);
    run().exits(0);
    let results = dir.json("../results.json");
    let cached = results["tests"].as_array().unwrap().iter().filter(|test| test["cached"] == true);
    assert_eq!(Vec::from_iter(cached.map(|test| test["name"].as_str().unwrap())), ["ctest :: t"]);
    for properties in ["WILL_FAIL ON", "FAIL_REGULAR_EXPRESSION fine", "REQUIRED_FILES absent"] {
        dir.write("CTestTestfile.cmake", text(properties));
        run().exits(1);
    }
}
