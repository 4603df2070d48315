//! Dependencies, fixtures, locks and costs.

use super::{entry, tree, wait_for};
use crate::support::Answer;

#[needs("ctest")]
#[test]
fn a_failed_set_up_stops_its_tests_but_not_its_clean_up() {
    let text = [
        entry("clean", "true", "FIXTURES_CLEANUP db"),
        entry("uses", "touch ran", "FIXTURES_REQUIRED db FIXTURES_SETUP table"),
        entry("uses the table", "touch ran", "FIXTURES_REQUIRED table"),
        entry("only later", "true", "DEPENDS start"),
        entry("start", "false", "FIXTURES_SETUP db"),
        entry("skips", "exit 3", "FIXTURES_SETUP optional SKIP_RETURN_CODE 3"),
        entry("off", "false", "FIXTURES_SETUP optional DISABLED ON"),
        entry("off and lost", "false", "FIXTURES_SETUP optional DISABLED ON WORKING_DIRECTORY gone"),
        entry("goes on", "true", "FIXTURES_REQUIRED optional"),
    ];
    let dir = tree(&text.concat());
    let answer = dir.rlit(&["-j4", "."]);
    answer.exits(1).gives("uses", "UNRESOLVED").gives("uses the table", "UNRESOLVED");
    answer.gives("clean", "PASS").gives("only later", "PASS").gives("goes on", "PASS");
    assert!(!dir.path("ran").exists());
}

#[needs("ctest")]
#[test]
fn a_selected_test_brings_its_fixtures_but_not_what_it_depends_on() {
    let text = [
        entry("disk", "true", "FIXTURES_SETUP disk"),
        entry("start", "true", "FIXTURES_SETUP db FIXTURES_REQUIRED disk"),
        entry("query", "false", "FIXTURES_REQUIRED db DEPENDS other"),
        entry("other", "true", ""),
        entry("stop", "true", "FIXTURES_CLEANUP db"),
    ];
    let dir = tree(&text.concat());
    for flags in [&["--filter", "query"][..], &["-R", "query"], &["ctest :: query"], &["--rerun-failed"]] {
        assert_eq!(
            Vec::from_iter(dir.rlit(flags).verdicts().into_keys()),
            ["disk", "query", "start", "stop"],
            "{flags:?}"
        );
    }
}

#[needs("ctest")]
#[test]
fn a_server_that_a_set_up_starts_lives_until_the_run_ends() {
    let text = [
        entry("start", "sleep 90 >/dev/null 2>&1 & echo $! >pid", "FIXTURES_SETUP server"),
        entry("client", "kill -0 $(cat pid)", "FIXTURES_REQUIRED server"),
    ];
    let dir = tree(&text.concat());
    dir.rlit(&["-v", "."]).exits(0).gives("client", "PASS");
    Answer::of(dir.program("sh").args(["-c", "kill -0 $(cat pid)"])).exits(1);
}

#[needs("ctest")]
#[test]
fn a_cycle_is_an_error_that_names_it() {
    let dir = tree(&(entry("hen", "true", "DEPENDS egg") + &entry("egg", "true", "DEPENDS hen")));
    dir.rlit(&["."]).exits(2).says("hen").says("egg").never_says("PASS");
}

#[needs("ctest")]
#[test]
fn entries_run_together_unless_a_property_keeps_them_apart() {
    for properties in ["RESOURCE_LOCK db", "RUN_SERIAL ON", "PROCESSORS 3", "PROCESSORS 99"] {
        let alone = |number| entry(&format!("t{number}"), "mkdir busy && sleep 0.05 && rmdir busy", properties);
        let dir = tree(&(0..4).map(alone).collect::<String>());
        dir.rlit(&["-v", "-j4", "."]).exits(0);
    }
    let meet =
        |own: &str, other| entry(own, &format!("touch {own}; {}", wait_for(other)), &format!("RESOURCE_LOCK {own}"));
    let dir = tree(&(meet("a", "b") + &meet("b", "a")));
    dir.rlit(&["-j4", "--timeout=40", "."]).exits(0);
}

#[needs("ctest")]
#[test]
fn the_costliest_entry_starts_first() {
    let costing = |(name, cost)| entry(name, &format!("echo {name} >>order"), &format!("COST {cost}"));
    let dir = tree(&[("a", 1), ("b", 30), ("c", 4)].map(costing).concat());
    dir.rlit(&["-j1", "."]).exits(0);
    assert_eq!(dir.read("order"), "b\nc\na\n");
}
