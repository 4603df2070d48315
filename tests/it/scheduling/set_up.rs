//! `setup` and `teardown`.

use super::*;

/// A suite whose set-ups add a line to `log`, with a folder that has its own.
fn nested(inner_setup: &str) -> Dir {
    let dir = Dir::suite("setup = ['echo up >> %S/log']\nteardown = ['echo down >> %S/log']");
    let inner =
        format!("setup = ['echo inner-up >> %S/../log', '{inner_setup}']\nteardown = ['echo inner-down >> %S/../log']");
    dir.write("sub/lit.local.cfg.toml", inner);
    dir.write("a.test", "RUN: grep -x up %S/log\n");
    dir.write("sub/b.test", "RUN: grep inner-up %S/../log\n").write("sub/c.test", "RUN: grep inner-up %S/../log\n");
    dir
}

#[test]
fn each_runs_once_outer_first_and_only_if_a_test_needs_it() {
    let dir = nested("true");
    assert_counts(dir.rlit(&["-j4", "."]).exits(0), &[("PASS", 3)]);
    assert_eq!(dir.read("log"), "up\ninner-up\ninner-down\ndown\n");
    dir.write("log", "").write("sub/b.test", "REQUIRES: absent\nRUN: true\n");
    dir.rlit(&["--filter-out=c.test", "."]).exits(0);
    assert_eq!(dir.read("log"), "up\ndown\n");
}

#[test]
fn a_failed_setup_leaves_its_tests_unresolved_with_its_log() {
    let dir = nested("ls no-such-file");
    let answer = dir.rlit(&["-v", "."]);
    assert_counts(answer.exits(1), &[("PASS", 1), ("UNRESOLVED", 2)]);
    answer.says("lit.local.cfg.toml:1 failed").says("no-such-file");
    assert!(dir.read("log").ends_with("inner-down\ndown\n"));
}

#[test]
fn a_failed_teardown_fails_the_run() {
    let dir = Dir::suite("teardown = ['false']");
    dir.write("a.test", "RUN: true\n");
    dir.rlit(&["."]).exits(1).gives("a.test", "PASS").says("lit.cfg.toml:3 (teardown)");
}

#[test]
fn a_server_lives_until_the_teardown_which_also_runs_after_an_interrupt() {
    let config = "setup = [\"sh -c 'sleep 300 > /dev/null 2>&1 & echo $! > %S/pid'\"]\n\
                  teardown = [\"sh -c 'kill -0 $(cat %S/pid) && touch %S/was-alive'\"]";
    let dir = Dir::suite(config);
    dir.write("a.test", "RUN: sh -c 'kill -0 $(cat %S/pid) && touch %S/started && sleep 300'\n");
    let run = Running::start(dir.command(&["."]));
    wait_until("the test has seen the server", || dir.path("started").exists());
    run.signal("INT");
    run.finish().exits(130);
    assert!(dir.path("was-alive").exists());
    assert_ne!(Answer::of(dir.program("sh").args(["-c", "kill -0 $(cat pid)"])).status, Some(0));
}
