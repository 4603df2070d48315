//! Catch2 programs with odd names, odd output and random seeds.

use super::programs::{add_odd_catch2, assert_verdicts};
use crate::support::{Answer, Dir};

const NAMES: [&str; 6] = ["5 \\xB5s", "5 \\xB5s\\x0Aagain", "5 µs", "bell\\x07", "spelt \\xB5", "two\\x0Alines"];

fn in_both_versions(config: &str, check: impl Fn(&Dir, u32)) {
    for version in [2, 3] {
        let dir = Dir::new();
        dir.write("lit.cfg.toml", format!("name = 's'\n[catch2]\nsuffix = 'Tests'\n{config}"));
        add_odd_catch2(&dir, version, "DemoTests");
        check(&dir, version);
    }
}

/// The text between `before` and the next `after`.
fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    text.split_once(before).and_then(|(_, rest)| rest.split_once(after)).unwrap_or_else(|| panic!("{text}")).0
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn a_name_may_hold_any_byte() {
    in_both_versions("", |dir, _| {
        assert_verdicts(&dir.rlit(&[".", "--label", "name"]), &NAMES.map(|name| format!("{name}=PASS")).join(" "));
        for name in NAMES {
            let path = format!("s :: ./DemoTests/{name}");
            assert_verdicts(&dir.rlit(&[&path]), &format!("{name}=PASS"));
            let explained = dir.rlit(&[&path, "--explain"]).stdout;
            let command = &explained[explained.find(dir.path("DemoTests").to_str().unwrap()).unwrap()..];
            Answer::of(dir.program("sh").args(["-c", command])).exits(0).says("test cases: 1 | 1 passed");
        }
    });
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn what_a_case_prints_decides_no_verdict() {
    in_both_versions("", |dir, _| {
        let answer = dir.rlit(&[".", "-a", "--label", "output"]);
        assert_verdicts(&answer, "has a child that crashes=PASS prints a report=FAIL prints a tag=PASS");
        answer.says("<Failure type=\"x\"/>").says("after the report");
    });
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn what_a_case_wrote_before_it_died_is_in_its_log() {
    in_both_versions("[[rule]]\ntests = ['hangs']\ntimeout = 1", |dir, _| {
        let answer = dir.rlit(&[".", "-v", "--label", "dies"]);
        assert_verdicts(answer.says("said before the abort").says("said before the hang"), "aborts=FAIL hangs=TIMEOUT");
    });
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn a_failure_is_recorded_and_replayed_with_its_seed() {
    in_both_versions("", |dir, version| {
        dir.rlit(&["DemoTests/dislikes one seed", "--seed", "76"]).exits(0);
        let answer = dir.rlit(&["DemoTests/dislikes one seed", "--seed", "77", "-v", "-o", "out.json"]);
        answer.exits(1).says("DemoTests --rng-seed 77 'dislikes one seed'");
        dir.rlit(&[".", "--replay", "out.json"]).exits(1);
        // Only version 3 picks a seed of its own.
        if version == 3 {
            let text = dir.rlit(&["DemoTests/shows its seed", "-v", "-o", "out.json"]).text();
            let seed = between(&text, "its seed is ", ".");
            assert_eq!(between(&text, "--rng-seed ", " "), seed);
            dir.rlit(&[".", "--replay", "out.json", "-v"]).says(&format!("its seed is {seed}."));
        }
    });
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn the_many_cases_after_a_crash_all_run() {
    in_both_versions("[env]\nMANY = '1500'", |dir, _| {
        dir.rlit(&[".", "-s", "--label", "many"]).exits(1).says("Passed  : 1499").says("Failed  :    1");
    });
}
