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

#[test]
fn the_commands_share_the_tests_temporary_folder() {
    let dir = Dir::suite("setup = [\"sh -c 'touch ${TMPDIR:?}/up'\"]\nteardown = [\"sh -c 'rm ${TMPDIR:?}/seen'\"]");
    dir.write("a.test", "RUN: sh -c 'mv $TMPDIR/up $TMPDIR/seen'\n");
    Answer::of(dir.command(&["-v", "."]).env_remove("TMPDIR")).exits(0);
}

#[test]
fn a_server_may_keep_the_output_of_its_setup() {
    let server = "(until test -e %S/asked; do sleep 0.02; done; echo log; touch %S/answered) &";
    let dir = Dir::suite(&format!("timeout = 100\nsetup = [\"sh -c '{server}'\"]"));
    dir.write("a.test", "RUN: touch %S/asked\nRUN: sh -c 'until test -e %S/answered; do sleep 0.02; done'\n");
    dir.rlit(&["-v", "."]).exits(0);
}

#[needs("setpriv")]
#[test]
fn a_read_only_suite_is_set_up_in_the_temporary_folder() {
    let setpriv = crate::support::need("setpriv");
    for has_output_folder in [false, true] {
        let dir = Dir::suite("setup = ['touch %t %T/up']");
        dir.write("a.test", "RUN: test -e %T/up\nRUN: touch %t\n");
        if has_output_folder {
            dir.write("Output/old", "");
        }
        let chmod = |mode| Answer::of(dir.program("chmod").args(["-R", mode, "."])).exits(0).status;
        chmod("a-w");
        let mut rlit = dir.program(&setpriv);
        if rustix::process::geteuid().is_root() {
            rlit.args(["--bounding-set=-all", "--inh-caps=-all"]);
        }
        let answer = Answer::of(rlit.args([crate::support::RLIT, "-v", "."]));
        chmod("u+w");
        answer.exits(0).gives("a.test", "PASS").says("%t is in a temporary folder");
    }
}

#[test]
fn a_finished_setup_keeps_no_process() {
    let dir = Dir::suite("");
    for number in 0..20 {
        dir.write(&format!("{number}/lit.local.cfg.toml"), "setup = ['true']\nteardown = ['true']");
        dir.write(&format!("{number}/a.test"), "RUN: sh -c 'test $(cat /proc/$PPID/task/*/children | wc -w) -lt 10'\n");
    }
    assert_counts(dir.rlit(&["-j1", "-v", "."]).exits(0), &[("PASS", 20)]);
}
