//! `-j auto`: entries overlap where they are seen not to disturb each other, and the verdicts are those of a serial run.

mod generated;

use super::{by_case, entry, tree};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, RLIT};

const AUTO: [&str; 3] = ["-j", "auto", "-v"];

/// A tree whose entries run the scripts `NAME.sh`, so that they can change while their commands do not.
fn scripted(scripts: &[(&str, &str)]) -> Dir {
    let dir =
        tree(&scripts.iter().map(|(name, _)| entry(name, &format!(". ./{name}.sh"), "TIMEOUT 60")).collect::<String>());
    edit(&dir, scripts);
    dir
}

fn edit(dir: &Dir, scripts: &[(&str, &str)]) {
    scripts.iter().for_each(|(name, script)| _ = dir.write(&format!("{name}.sh"), script));
}

/// A folder through which entries can meet unseen: the one in which runs of rlit share their leases.
const MEETING: &str = "$RLIT_LEASE_DIR";

/// A script that says that it has got this far.
fn announce(name: &str) -> String {
    format!("mkdir -p {MEETING}; touch {MEETING}/{name}")
}

fn wait_for(name: &str) -> String {
    super::wait_for(&format!("{MEETING}/{name}"))
}

/// What `--explain` says of an entry.
fn explained(dir: &Dir, name: &str) -> Answer {
    dir.rlit(&["-j", "auto", "--explain", "."])
        .exits(0)
        .stdout
        .split("\n\n")
        .find_map(|text| {
            let stdout = text.starts_with(&format!("ctest :: {name}\n")).then(|| text.to_owned())?;
            Some(Answer { status: Some(0), stdout, stderr: String::new() })
        })
        .unwrap()
}

#[needs("ctest")]
#[test]
fn an_entry_runs_alone_until_it_has_been_observed() {
    let alone = format!("mkdir -p {MEETING} && mkdir {MEETING}/busy && sleep 0.1 && rmdir {MEETING}/busy");
    let dir = scripted(&[("a", &alone), ("b", &alone)]);
    explained(&dir, "b").says("runs with nothing beside it, because it has not been observed");
    dir.rlit(&AUTO).exits(0).says("-j auto would save");
    explained(&dir, "b").says("nothing holds it back");

    let meet = |own, other| format!("{}; {}", announce(own), wait_for(other));
    edit(&dir, &[("a", &meet("a", "b")), ("b", &meet("b", "a"))]);
    dir.rlit(&AUTO).exits(0).never_says("would save").never_says("attempts");

    dir.write("CTestTestfile.cmake", dir.read("CTestTestfile.cmake").replace("./b.sh", "./b.sh; true"));
    explained(&dir, "a").says("nothing holds it back");
    explained(&dir, "b").says("has not been observed with this command");
}

#[needs("ctest")]
#[test]
fn explain_names_the_entry_and_the_thing_that_hold_another_back() {
    let dir = scripted(&[
        ("writes", "echo 1 >data"),
        ("reads", "cat data"),
        ("also-reads", "cat data"),
        ("adds", "mkdir -p out; touch out/$$"),
        ("lists", "ls out"),
        ("serves", "sleep 90 >log 2>&1 & echo $! >pid"),
        ("uses", "cat log"),
        ("stops", "kill $(cat pid)"),
        ("last", "true"),
    ]);
    dir.write("out/old", "");
    dir.rlit(&AUTO).exits(0);
    let both_use = |name: &str| format!("because both use {}\n", dir.path(name).display());
    explained(&dir, "also-reads").says(&format!("waits for writes, {}", both_use("data"))).never_says("for reads");
    explained(&dir, "lists").says("waits for adds, because both use the names in");
    explained(&dir, "adds").says("nothing holds it back");
    explained(&dir, "uses").says("waits for all entries before it").says("serves, which leaves a process running");
    explained(&dir, "stops").says("sent a signal to a process that it did not start");
    explained(&dir, "last").says("waits for stops, because that runs with nothing beside it");
    dir.rlit(&AUTO).exits(0).never_says("attempts");
}

#[needs("ctest")]
#[test]
fn an_entry_that_ran_too_early_is_undone_before_an_earlier_one_can_see_it() {
    let dir = scripted(&[("first", "true"), ("second", "true"), ("third", "true")]);
    dir.write("log", "old\n").write("doomed", "kept");
    dir.rlit(&AUTO).exits(0);
    let first = format!("{}; test -e made; echo $? $(cat doomed) >>log; touch veto", wait_for("third"));
    let second = "mkdir made && rm doomed && echo second >>log && test ! -e veto";
    edit(&dir, &[("first", &first), ("second", second), ("third", &announce("third"))]);
    // With two workers, the third begins only when the second has ended. That pass must not count.
    dir.write(".lit_test_times.txt", "3 first\n2 second\n1 third\n");
    let answer = Answer::of(dir.command(&AUTO).env("LIT_MAX_WORKERS", "2"));
    answer.exits(1).gives("first", "PASS").gives("second", "FAIL").gives("third", "PASS");
    answer.says("ctest :: second: an attempt under -j auto was undone, because both it and first use");
    assert_eq!(dir.read("log"), "old\n1 kept\nsecond\n");
    explained(&dir, "second").says("waits for first");
}

#[needs("ctest")]
#[test]
fn a_failure_ahead_of_its_turn_counts_only_if_no_conflict_explains_it() {
    let text = |name, properties| entry(name, &format!(". ./{name}.sh"), properties);
    let entries = [("slow", ""), ("setup", "FIXTURES_SETUP f"), ("user", "FIXTURES_REQUIRED f"), ("rare", "")];
    let dir = tree(&entries.map(|(name, properties)| text(name, properties)).concat());
    edit(&dir, &entries.map(|(name, _)| (name, "true")));
    dir.rlit(&AUTO).exits(0);
    let slow = format!("{}; {}; touch input", wait_for("setup"), wait_for("rare"));
    let setup = format!("test -e input; status=$?; {}; exit $status", announce("setup"));
    let rare = format!("test -e {MEETING}/rare; status=$?; {}; exit $status", announce("rare"));
    edit(&dir, &[("slow", &slow), ("setup", &setup), ("rare", &rare)]);
    dir.write(".lit_test_times.txt", "90 slow\n");
    dir.rlit(&AUTO).exits(1).gives("setup", "PASS").gives("user", "PASS").gives("rare", "FAIL");
    explained(&dir, "rare").says("because it failed beside other entries");
}

#[needs("ctest")]
#[test]
fn what_a_debugger_does_at_a_timeout_undoes_nothing() {
    let dir = tree(&(entry("slow", ". ./slow.sh", "") + &entry("hangs", ". ./hangs.sh", "TIMEOUT 3")));
    edit(&dir, &[("slow", "true"), ("hangs", "true")]);
    dir.rlit(&AUTO).exits(0);
    edit(&dir, &[("slow", &wait_for("looked")), ("hangs", &format!("test -e {MEETING}/looked || sleep 90"))]);
    dir.script("debugger", &format!("#!/bin/sh\nls /proc\n{}\n", announce("looked")));
    let answer = Answer::of(dir.command(&AUTO).env("RLIT_STACK_TOOL", dir.path("debugger")));
    answer.exits(1).gives("hangs", "TIMEOUT").never_says("undone");
}

#[needs("ctest")]
#[test]
fn a_required_file_that_an_earlier_entry_makes_is_waited_for() {
    let dir = tree(&(entry("makes", ". ./makes.sh", "") + &entry("needs", "true", "REQUIRED_FILES made")));
    edit(&dir, &[("makes", "touch made")]);
    dir.rlit(&AUTO).exits(0);
    explained(&dir, "needs").says("waits for makes");
}

#[needs("ctest")]
#[test]
fn a_pass_ahead_of_its_turn_is_not_reported_when_the_run_stops() {
    let dir = scripted(&[("slow", "true"), ("passes", "true"), ("fails", "true"), ("last", "true")]);
    dir.rlit(&AUTO).exits(0);
    edit(&dir, &[("slow", "sleep 90"), ("fails", "false")]);
    dir.write(".lit_test_times.txt", "90 slow\n");
    let answer = dir.rlit(&["-j", "auto", "--max-time=3", "."]);
    assert!(answer.verdicts().values().all(|code| code == "FAIL"), "{}", answer.text());
    answer.says("Skipped");
}

#[needs("ctest")]
#[test]
fn a_cached_pass_does_not_outlast_a_new_write_of_an_earlier_entry() {
    let dir = scripted(&[("writes", "true"), ("reads", "test ! -e veto"), ("last", "true")]);
    let flags = ["-j", "auto", "--cache", "../cache", "."];
    dir.rlit(&flags).exits(0);
    edit(&dir, &[("writes", &format!("{}; touch veto", wait_for("last"))), ("last", &announce("last"))]);
    dir.rlit(&flags).exits(1).gives("reads", "FAIL");
}

#[needs("ctest")]
#[test]
fn an_entry_that_observes_calls_itself_runs_unobserved_and_alone() {
    let inner = format!("{RLIT} -j auto inner 2>&1 | tee inner.log; ! grep 'cannot observe' inner.log");
    let dir = scripted(&[("nested", &inner), ("other", "true")]);
    dir.write("inner/CTestTestfile.cmake", "add_test(a true)\nadd_test(b true)\n");
    dir.rlit(&AUTO).exits(0);
    explained(&dir, "nested").says("tried to observe system calls itself, so it is not observed");
    dir.rlit(&AUTO).exits(0).never_says("attempts");
}

#[needs("ctest")]
#[test]
fn entries_share_a_card_as_far_as_their_memory_allows() {
    let dir = scripted(&[("a", "hold 1G 0.2"), ("b", "hold 1G 0.2"), ("c", "hold 5G 0.2"), ("d", "hold 5G 0.2")]);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&AUTO).exits(0);
    assert!(hip.allocations().iter().all(|it| it.holders == 1));
    let explained = hip.rlit(&["-j", "auto", "--explain", "."]);
    assert_eq!(explained.stdout.matches("nothing holds it back").count(), 4, "{}", explained.text());
    let meet = |own, other| format!("{}; {}; hold 1G 0", announce(own), wait_for(other));
    edit(&dir, &[("a", &meet("a", "b")), ("b", &meet("b", "a"))]);
    let answer = Answer::of(hip.command(&AUTO).env("LIT_MAX_WORKERS", "4"));
    answer.exits(0).never_says("undone");
}

#[needs("ctest", "c++", "googletest")]
#[test]
fn the_cases_of_an_entry_stay_in_one_process() {
    let add = |name| format!("add_test({name} @PROGRAM@ --gtest_filter=Some/*)\n");
    let dir = by_case::googletest_tree(&(add("one") + &add("two")));
    for _ in 0..2 {
        dir.write("ran", "");
        assert_eq!(dir.rlit(&["-j", "auto", "--by-case", "."]).exits(0).never_says("attempts").verdicts().len(), 60);
        let ran = dir.read("ran");
        let processes = Vec::from_iter(ran.lines().map(|line| line.split_once(' ').unwrap().1));
        assert_eq!(Vec::from_iter(processes.chunk_by(PartialEq::eq).map(<[_]>::len)), [30, 30]);
    }
}

#[needs("ctest")]
#[test]
fn a_serial_run_says_what_can_be_saved() {
    let dir = scripted(&[("a", "sleep 0.3"), ("b", "sleep 0.3")]);
    let answer = dir.rlit(&["."]);
    assert_eq!(answer.exits(0).text().matches("-j auto would save up to").count(), 1, "{}", answer.text());
    dir.rlit(&["-j2", "."]).never_says("would save");
    edit(&dir, &[("a", "sleep 0.3; touch shared"), ("b", "sleep 0.3; touch shared")]);
    dir.rlit(&AUTO).never_says("would save");
    dir.rlit(&["."]).never_says("would save");
}

#[test]
fn a_suite_that_is_no_tree_refuses_it() {
    Dir::suite("")
        .write("a.test", "RUN: true")
        .rlit(&["-j", "auto", "."])
        .exits(2)
        .says("-j auto works only on a CTest");
}
