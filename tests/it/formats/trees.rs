//! ctest's own flags. Most are for a tree alone, and the rest work on any suite.

use super::Trial;
use super::bench::{Bench, HANG};
use super::suites::Format::*;
use super::suites::{TESTS, googletest_program};
use std::time::{Duration, SystemTime};

pub const TRIALS: &[Trial] = &[("tree-only", tree_only), ("presets", presets), ("of-ctest", for_any_suite)];

/// The flags that any other suite turns down.
const TREE_ONLY: &str = "--build-config=Fast --resource-spec-file=spec.json --by-case --tests-regex=a --exclude-regex=a \
    --label-regex=a --label-exclude=a --tests-information=1 --union --tests-from-file=in.txt --exclude-from-file=out.txt \
    --fixture-exclude-any=a --fixture-exclude-setup=a --fixture-exclude-cleanup=a --failover --stop-time=1:00:00 \
    --test-load=1 --interactive-debug-mode=0 --overwrite=TimeOut=1 --test-output-size-passed=1 \
    --test-output-size-failed=1 --test-output-truncation=head";

fn tree_only(it: &Bench) {
    if it.format != CTest {
        let run = it.rlit(&format!("{TREE_ONLY} --show-tests ."));
        TREE_ONLY.split(' ').for_each(|flag| _ = run.refuses(flag[2..].split('=').next().unwrap()));
        it.rlit("--ctest .").refuses("ctest");
        it.rlit("--test-dir=.").refuses("test-dir");
        it.rlit("--print-labels .").refuses("print-labels");
        return;
    }
    let entries = it.dir.read("CTestTestfile.cmake");
    let with = |properties: &[(&str, &str)]| {
        let set = |(tests, list): &(&str, &str)| format!("set_tests_properties({tests} PROPERTIES {list})\n");
        it.dir.write("CTestTestfile.cmake", entries.clone() + &String::from_iter(properties.iter().map(set)));
    };
    choosing(it, &with);
    with(&[]);
    running(it);

    let entry = format!("add_test(cases ./Tests)\n{entries}");
    std::os::unix::fs::symlink(googletest_program(), it.dir.path("Tests")).unwrap();
    it.dir.write("CTestTestfile.cmake", entry).write("lit.cfg.toml", "name = 'another'");
    let run = it.test("--ctest --by-case --filter=cases/T/iota");
    run.shows("ctest by-case", run.started() == "iota");
    let run = it.rlit("--test-dir=. --filter=sigma");
    run.shows("test-dir", run.started() == "sigma");
}

fn choosing(it: &Bench, with: &impl Fn(&[(&str, &str)])) {
    let kept = "alpha beta delta gamma iota sigma";
    with(&[(kept, "LABELS keep"), ("kappa", "LABELS \"keep;big\""), ("beta", "RESOURCE_GROUPS widgets:1")]);
    it.dir.write("in.txt", TESTS.join("\n").replace("iota\n", "")).write("out.txt", "gamma\n");
    it.dir.write("spec.json", r#"{"version": {"major": 1, "minor": 0}, "local": [{"widgets": [{"id": "w"}]}]}"#);
    let run = it.test(
        "--tests-regex=^[^s] --exclude-regex=alpha --label-regex=keep --label-exclude=big --tests-from-file=in.txt \
         --exclude-from-file=out.txt --build-config=Fast --interactive-debug-mode=0 --resource-spec-file=spec.json",
    );
    run.shows(
        "tests-regex exclude-regex label-regex label-exclude tests-from-file exclude-from-file",
        run.started() == "beta delta",
    );
    run.shows("build-config", run.had("beta", "CMAKE_CONFIG_TYPE") == Some("Fast"));
    run.shows("interactive-debug-mode", run.had("beta", "DASHBOARD_TEST_FROM_CTEST").is_some());
    run.shows("resource-spec-file", run.had("beta", "CTEST_RESOURCE_GROUP_0_WIDGETS") == Some("id:w,slots:1"));
    let run = it.rlit("--print-labels .");
    run.shows("print-labels", run.says("big"));
    let run = it.test("--tests-information=1,1 --union --tests-regex=sigma");
    run.shows("tests-information union", run.started() == "alpha sigma");

    with(&[
        ("alpha", "FIXTURES_REQUIRED \"f;g;h;kept\""),
        ("beta", "FIXTURES_SETUP f"),
        ("delta", "FIXTURES_CLEANUP g"),
        ("gamma", "FIXTURES_SETUP h"),
        ("iota", "FIXTURES_SETUP kept"),
    ]);
    let run = it.test("-R alpha --fixture-exclude-setup=f --fixture-exclude-cleanup=g");
    run.shows("fixture-exclude-setup fixture-exclude-cleanup", run.started() == "gamma iota alpha");
    let run = it.test("-R alpha --fixture-exclude-any=f|g|h");
    run.shows("fixture-exclude-any", run.started() == "iota alpha");
}

fn running(it: &Bench) {
    it.dir.write("Testing/Temporary/CTestCheckpoint.txt", "1\n");
    it.does("delta", "false");
    let run = it.test(
        "-R 'alpha|beta|delta' --failover -j3 --test-load=1 --output-junit=r.xml --test-output-size-passed=6 \
         --test-output-size-failed=8 --test-output-truncation=head",
    );
    run.shows("failover", (run.starts("alpha"), run.starts("beta")) == (0, 1))
        .shows("test-load", run.says("1 workers"));
    let is_cut = |whole, rest| it.holds("r.xml", rest) && !it.holds("r.xml", whole);
    run.shows("test-output-size-passed test-output-truncation", is_cut("s beta", " beta\n"));
    run.shows("test-output-size-failed", is_cut("is delta", "s delta\n"));

    it.does("omega", HANG);
    let run = it.test("-R omega --overwrite=TimeOut=1");
    run.shows("overwrite", run.gives("omega", "TIMEOUT"));
    // A loaded machine may not get to start the entry in time, so it is given longer and longer.
    let mut runs = [3, 15, 60].into_iter().map(|seconds| {
        let time = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(seconds)).to_string();
        it.test(&format!("-R omega --stop-time='{} +0000'", &time[11..19]))
    });
    runs.find(|run| run.gives("omega", "TIMEOUT")).unwrap().shows("stop-time", true);
}

fn presets(it: &Bench) {
    let presets = r#"{"version": 3, "configurePresets": [{"name": "c", "binaryDir": "."}],
        "testPresets": [{"name": "few", "configurePreset": "c", "filter": {"include": {"name": "iota"}}}]}"#;
    it.dir.write("own.json", presets);
    let run = it.rlit("--list-presets --presets-file=own.json");
    run.shows("list-presets presets-file", run.says("\"few\""));
    let run = it.rlit("--preset=few --presets-file=own.json");
    run.shows_if(it.format == CTest, "preset", run.started() == "iota");
}

fn for_any_suite(it: &Bench) {
    let run = it.test("--repeat=until-fail:2 --filter=alpha --silent --output-log=log.txt --output-junit=r.xml --shuffle --schedule-random-seed=7");
    run.shows("repeat", run.starts("alpha") == 2).shows("silent", run.answer.stdout.is_empty());
    run.shows("output-log", it.holds("log.txt", "PASS")).shows("output-junit", it.holds("r.xml", "alpha"));
    run.shows("schedule-random-seed", run.results["rlit"]["run"]["seed"] == 7);

    // The cases that share a process with the first are under way already.
    TESTS.iter().for_each(|test| _ = it.does(test, "false"));
    let run = it.rules(&[("", "isolate = true")]).test("--rules=r.toml --stop-on-failure -j1");
    run.shows("stop-on-failure", TESTS.contains(&&*run.started()));
    let run = it.test("--filter=none --no-tests=ignore");
    run.shows("no-tests", run.exits(0));
    let run = it.rlit("--show-only .");
    run.shows("show-only", run.says("sigma") && run.started() == "");
}
