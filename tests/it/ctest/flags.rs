//! ctest's flags that random lines cannot show: those that rest on time, on a run before, or on bad input.

use super::same_line::{verdicts_of_ctest, verdicts_of_rlit};
use super::{configure_with, entry, tree, wait_for};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, CONFIG, Dir, need};

const FAILURES: &str = "Testing/Temporary/LastTestsFailed.log";

fn ran(answer: &Answer) -> Vec<String> {
    answer.verdicts().into_keys().collect()
}

/// A source folder with a tree in `build`, and the test preset `p` with these fields.
fn project(tests: &str, fields: &str) -> Dir {
    need("ctest");
    let dir = Dir::new();
    let configure = r#"{"name": "c", "generator": "Ninja", "binaryDir": "build"}"#;
    let test = format!(r#"{{"name": "p", "configurePreset": "c"{fields}}}"#);
    dir.write(
        "CMakePresets.json",
        format!(r#"{{"version": 3, "configurePresets": [{configure}], "testPresets": [{test}]}}"#),
    );
    dir.write("build/CTestTestfile.cmake", tests);
    dir
}

#[needs("ctest")]
#[test]
fn the_lines_of_real_gpu_projects_give_the_verdicts_of_ctest() {
    let one = |number: usize| {
        let script = format!("echo $CTEST_RESOURCE_GROUP_0_CHIPS; exit {}", usize::from(number % 5 == 4));
        let labels = ["A", "\"A;B\"", "X", "A"][number % 4];
        entry(
            &format!("{}{number}", ["t", "X", "t"][number % 3]),
            &script,
            &format!("LABELS {labels} RESOURCE_GROUPS chips:1"),
        )
    };
    let dir = project(&String::from_iter((0..12).map(one)), r#", "filter": {"exclude": {"name": "t0"}}"#);
    dir.write("build/spec.json", r#"{"version": {"major": 1, "minor": 0}, "local": [{"chips": [{"id": "c7"}]}]}"#);
    let the_rock = "-L A -LE B --output-on-failure --parallel 1 --timeout 7200 --test-dir build -V \
        --tests-information 2,,2 --resource-spec-file spec.json";
    for (folder, line) in [
        ("build", "-N"),
        ("build", "--print-labels"),
        (".", the_rock),
        (".", "--preset p --output-log log.txt --output-on-failure"),
        ("build", "-j20 --output-on-failure --no-tests=error"),
        ("build", "--timeout 900 --no-tests=error --label-exclude X"),
        ("build", "--output-on-failure -E X"),
    ] {
        let [theirs, ours] = [dir.program(need("ctest")), dir.command(&[])].map(|mut command| {
            Answer::of(command.current_dir(dir.path(folder)).env("CTEST_PARALLEL_LEVEL", "2").args(line.split(' ')))
        });
        assert_eq!(verdicts_of_rlit(&ours), verdicts_of_ctest(&theirs), "{line}");
        assert_eq!(ours.status == Some(0), theirs.status == Some(0), "{line}");
        assert!(!ours.verdicts().is_empty() || ours.text() == theirs.text(), "{line}: {ours:?}");
        assert_eq!(ours.stdout.contains("id:c7"), line == the_rock, "{line}");
    }
    assert!(dir.read("log.txt").contains("FAIL: ctest :: t9"));
}

#[needs("ctest")]
#[test]
fn a_list_is_json_if_any_flag_or_the_preset_asks_for_that() {
    let dir = project(&entry("entry", "true", ""), r#", "execution": {"showOnly": "json-v1"}"#);
    for line in ["--preset p --show-only=human", "--preset p -N", "--test-dir build --show-only=json-v1 -N"] {
        let words = Vec::from_iter(line.split(' '));
        dir.rlit(&words).exits(0).says("\"ctestInfo\"").never_says("Total Tests");
    }
    dir.rlit(&["--test-dir", "build", "-N", "--show-only=human"]).exits(0).says("Total Tests: 1");
}

#[needs("ctest")]
#[test]
fn a_line_with_no_path_is_for_ctest_even_beside_a_lit_config() {
    let dir = project(&entry("entry", "true", ""), "");
    dir.write("lit.cfg.toml", CONFIG).write("a.test", "RUN: true");
    assert_eq!(ran(Answer::of(dir.command(&[]).current_dir(dir.path("build"))).exits(0)), ["entry"]);
    assert_eq!(ran(dir.rlit(&["--preset", "p"]).exits(0)), ["entry"]);
    dir.rlit(&["--list-presets"]).exits(0).says("\"p\"");
    dir.rlit(&["-N", "."]).exits(0).says("s :: a.test");
    dir.rlit(&["--print-labels", "."]).exits(2).says("whole trees");
    dir.rlit(&["--progress", "--output-junit", "out.xml", "."]).exits(0).says("Testing:  0..");
    assert!(dir.read("out.xml").contains("<testsuites"));
}

#[needs("ctest")]
#[test]
fn jobs_get_the_preset_and_not_what_it_stands_for() {
    let dir = project(&entry("t", "true", ""), r#", "execution": {"timeout": 77}"#);
    dir.rlit(&["--preset", "p", "--emit-matrix", "github"]).exits(0).says("--preset=p").never_says("77");
}

#[needs("ctest")]
#[test]
fn an_entry_runs_on_the_card_that_its_preset_names() {
    let notes = entry("t", "hold 1M 0 | cut -d' ' -f4- | xargs >seen", "");
    let dir = project(&notes, r#", "environment": {"HIP_VISIBLE_DEVICES": "1"}"#);
    FakeHip::new(&dir, &["gfx90a:8G"; 3]).rlit(&["--preset", "p", "-o", "run.json"]).exits(0);
    assert_eq!(dir.read("build/seen"), "card 1\n");
    let lease = dir.json("run.json")["tests"][0].to_string();
    assert!(lease.contains("\"hip:1\"") && !lease.contains("\"hip:0\""), "{lease}");
}

#[needs("ctest")]
#[test]
fn a_replay_takes_over_the_preset_of_the_last_run() {
    let dir = project(&entry("t", "test -z \"$A\"", ""), r#", "environment": {"A": "1"}"#);
    dir.rlit(&["--preset", "p"]).exits(1);
    dir.rlit(&["--replay", "last"]).exits(1).says("--preset=p").gives("t", "FAIL");
}

#[needs("ctest", "ctest-4")]
#[test]
fn the_time_limit_of_a_tree_applies_through_a_preset_only_before_ctest_4() {
    let dir = project(&entry("t", "sleep 1.5", ""), "");
    dir.write("build/DartConfiguration.tcl", "TimeOut: 1\n");
    for ctest in [need("ctest"), need("ctest-4")] {
        configure_with(&dir, &ctest);
        let theirs = Answer::of(dir.program(ctest).args(["--preset", "p"]));
        assert_eq!(verdicts_of_rlit(&dir.rlit(&["--preset", "p"])), verdicts_of_ctest(&theirs));
    }
    dir.rlit(&["--preset", "p", "--overwrite", "TimeOut=1"]).gives("t", "TIMEOUT");
    dir.rlit(&["--test-dir", "build", "--timeout", "0"]).gives("t", "TIMEOUT");
}

#[needs("ctest")]
#[test]
fn a_preset_that_cannot_be_used_says_why() {
    for (fields, cause) in [
        (r#", "inherits": "p""#, "'p' inherits from itself"),
        (r#", "inherits": "q""#, "no test preset 'q'"),
        (r#", "hidden": true"#, "'p' is hidden"),
        (r#", "condition": false"#, "condition"),
        (r#", "environment": {"A": "$env{B}", "B": "$env{A}"}"#, "is defined through itself"),
        (r#", "environment": {"A": "${nothing}"}"#, "no macro ${nothing}"),
        (r#", "environment": {"A": "${sourceDir"}"#, "not closed"),
        (r#", "unknown": 1"#, "cannot read the presets"),
        ("\n\n!", "line 3"),
    ] {
        project(&entry("t", "true", ""), fields).rlit(&["--preset", "p"]).exits(2).says(cause).never_says("PASS");
    }
    let dir = project("", "");
    dir.rlit(&["--preset", "x"]).exits(2).says("there are: p");
    std::fs::remove_dir_all(dir.path("build")).unwrap();
    dir.rlit(&["--preset", "p"]).exits(2).says("configure and build it first");
    Dir::new().rlit(&["--preset", "p"]).exits(2).says("has no CMakePresets.json");
}

#[needs("ctest")]
#[test]
fn bad_values_are_errors() {
    let dir = tree(&entry("t", "touch ran", ""));
    for line in
        ["-I one", "-FA a**", "--repeat often:2", "--stop-time soon", "--tests-from-file absent", "--no-tests=x"]
    {
        dir.rlit(&Vec::from_iter(line.split(' '))).exits(2).says(line.split([' ', '=']).next().unwrap());
    }
    Answer::of(dir.command(&[]).env("CTEST_NO_TESTS_ACTION", "x")).exits(2).says("CTEST_NO_TESTS_ACTION=x");
    assert!(!dir.path("ran").exists());
}

#[needs("ctest")]
#[test]
fn finding_no_test_is_an_error_unless_it_is_to_be_ignored() {
    let dir = tree(&entry("off", "true", "DISABLED ON"));
    dir.rlit(&["-R", "nothing"]).exits(2).says("--no-tests=ignore");
    dir.rlit(&["-R", "nothing", "--no-tests=ignore", "--output-junit", "out.xml"]).exits(0);
    assert!(dir.read("out.xml").contains("tests=\"0\""));
    dir.rlit(&[]).exits(0);
    dir.rlit(&["--no-tests=error"]).exits(1).says("every selected entry is DISABLED");
    Dir::new().rlit(&["--no-tests=ignore"]).exits(0);
    Dir::new().rlit(&["--no-tests=error"]).exits(2).says("has no CTestTestfile.cmake");
}

#[needs("ctest")]
#[test]
fn names_in_a_file_work_with_any_ctest_and_any_line_ends() {
    let dir = tree(
        &[entry("a", "true", "FIXTURES_REQUIRED f"), entry("b", "true", ""), entry("c", "true", "FIXTURES_SETUP f")]
            .concat(),
    );
    dir.write("names", "\u{feff}a\r\n");
    assert_eq!(ran(&dir.rlit(&["--tests-from-file", "names"])), ["a", "c"]);
    assert_eq!(ran(&dir.rlit(&["--exclude-from-file", "names", "-E", "c"])), ["b"]);
    dir.write("Testing/Temporary/CTestCheckpoint.txt", "1\n");
    dir.rlit(&["--tests-from-file", "names", "-N", "-F"]).says("#1: a").says("#3: c").says("Total Tests: 2");
}

#[needs("ctest")]
#[test]
fn a_failure_is_rerun_by_either_driver_and_after_entries_have_moved() {
    let (good, bad) = (entry("good", "true", ""), entry("bad", "false", ""));
    let dir = tree(&format!("{good}{bad}"));
    dir.rlit(&[]).exits(1);
    assert_eq!(dir.read(FAILURES), "2:bad\n");
    Answer::of(dir.program(need("ctest")).arg("--rerun-failed")).says("#2: bad").never_says("good");
    dir.write("CTestTestfile.cmake", format!("{bad}{good}"));
    assert_eq!(ran(dir.rlit(&["--rerun-failed"]).exits(1)), ["bad"]);
    dir.write("CTestTestfile.cmake", good + &entry("renamed", "false", ""));
    dir.rlit(&["--rerun-failed"]).exits(1).gives("renamed", "FAIL").says("'bad' failed but is not found");
}

#[needs("ctest")]
#[test]
fn shards_in_one_tree_keep_each_others_failures() {
    let dir = tree(&(entry("a", "false", "") + &entry("b", "false", "")));
    ["1/2", "2/2"].iter().for_each(|shard| _ = dir.rlit(&["--shard", shard]).exits(1));
    assert_eq!(dir.read(FAILURES), "1:a\n2:b\n");

    // Another machine had the second shard last time, and its failure is not on record here.
    let dir = tree(&(entry("a", "false", "") + &entry("b", "false", "")));
    let first = ran(dir.rlit(&["--shard", "1/2"]).exits(1));
    assert_ne!(ran(dir.rlit(&["--shard", "2/2", "--rerun-failed"]).exits(1)), first);
}

#[needs("ctest")]
#[test]
fn failover_leaves_out_only_what_passed_before_an_interruption() {
    let checkpoint = "Testing/Temporary/CTestCheckpoint.txt";
    let stops = format!(
        "[ -e again ] || {{ until [ -s {checkpoint} ]; do sleep 0.02; done; kill -INT $(cat pid); sleep 90; }}"
    );
    let dir = tree(&[entry("good", "true", ""), entry("bad", "false", ""), entry("stops", &stops, "")].concat());
    Answer::of(dir.program("sh").args(["-c", "echo $$ >pid; exec \"$0\"", crate::support::RLIT])).exits(130);
    assert_eq!(ran(dir.write("again", "").rlit(&["-F"]).exits(1)), ["bad", "stops"]);
    assert_eq!(ran(&dir.rlit(&["-F"])).len(), 3);
}

#[needs("ctest")]
#[test]
fn stop_on_failure_lets_running_entries_end() {
    let slow = "touch began; until grep -q 'FAIL: ' log; do sleep 0.02; done; false";
    let entries = [entry("bad", &format!("{}; false", wait_for("began")), ""), entry("slow", slow, "")];
    let dir = tree(&(entries.concat() + &entry("later", "true", "DEPENDS bad")));
    let answer = dir.rlit(&["-j2", "--stop-on-failure", "-O", "log", "--timeout", "60"]);
    assert_eq!(ran(answer.exits(1).gives("slow", "FAIL")), ["bad", "slow"]);
}

#[needs("ctest")]
#[test]
fn an_entry_that_runs_at_the_stop_time_times_out() {
    let dir = tree(&(entry("hangs", "sleep 90", "") + &entry("later", "true", "")));
    // A loaded machine may not get to start the entry in time, so it is given longer and longer.
    let attempt = |seconds: u64, zone: &str| {
        let at = std::time::SystemTime::now() + std::time::Duration::from_secs(seconds);
        let time = humantime::format_rfc3339_seconds(at).to_string()[11..19].to_owned() + zone;
        Answer::of(dir.command(&["--stop-time", &time]).env("TZ", "UTC"))
    };
    for zone in ["", " +0000"] {
        let mut answers = [4, 15, 60].into_iter().map(|seconds| attempt(seconds, zone));
        assert_eq!(ran(answers.find(|answer| answer.text().contains("TIMEOUT")).unwrap().exits(1)), ["hangs"]);
    }
}

#[needs("ctest")]
#[test]
fn only_a_timeout_is_repeated_after_timeout() {
    let dir =
        tree(&(entry("hangs", "echo >>hung; sleep 90", "") + &entry("bad", "echo >>failed; false", "TIMEOUT 60")));
    let answer = dir.rlit(&["--timeout", "0.2", "--repeat", "after-timeout:2"]);
    answer.gives("hangs", "TIMEOUT").says("2 of 2 attempts").gives("bad", "FAIL");
    assert_eq!(dir.read("failed"), "\n");
}

#[needs("ctest")]
#[test]
fn a_load_of_one_runs_one_entry_at_a_time() {
    let dir =
        tree(&String::from_iter(["a", "b", "c"].map(|name| entry(name, "mkdir busy && sleep 0.05 && rmdir busy", ""))));
    dir.rlit(&["-j3", "--test-load", "1"]).exits(0).says("1 workers");
    dir.rlit(&["-j3", "--test-load", "2", "-R", "a"]).exits(0);
}

#[needs("ctest")]
#[test]
fn a_quiet_run_prints_only_to_its_log() {
    let dir = tree(&entry("bad", "echo the cause; false", "PROCESSOR_AFFINITY ON"));
    for quiet in ["-Q", "--quiet"] {
        assert_eq!(dir.rlit(&[quiet, "-V", "-O", "logs/run.txt"]).exits(1).text(), "");
        let log = dir.read("logs/run.txt");
        assert!(["the cause", "FAIL: ctest :: bad", "warning"].iter().all(|text| log.contains(text)), "{log}");
    }
    dir.rlit(&["-Q", "-R", "a**"]).exits(2).says("a**");
    dir.rlit(&[]).never_says("the cause");
    Answer::of(dir.command(&[]).env("CTEST_OUTPUT_ON_FAILURE", "ON")).says("the cause");
    assert!(dir.read("Testing/Temporary/LastTest.log").contains("the cause"));
}

#[needs("ctest")]
#[test]
fn the_tree_and_the_output_itself_can_change_the_limits_of_the_junit_file() {
    let dir = tree(&(entry("cut", "echo 0123456789", "") + &entry("whole", "echo CTEST_FULL_OUTPUT abcdefgh", "")));
    dir.write("CTestCustom.cmake", "set(CTEST_CUSTOM_MAXIMUM_PASSED_TEST_OUTPUT_SIZE 4)");
    dir.rlit(&["--output-junit", "out.xml", "--test-output-size-passed", "8"]).exits(0);
    assert!(dir.read("out.xml").contains(">0123...\n[This part") && dir.read("out.xml").contains("abcdefgh"));
}
