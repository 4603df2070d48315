//! No process outlives its test, however the test or the run ends.

use crate::support::{Answer, Dir, Running, wait_until};
use std::fs::File;

/// Whether the `act linger` that locked this file is alive.
fn lingers(dir: &Dir, name: &str) -> bool {
    File::open(dir.path(name)).unwrap().try_lock().is_err()
}

/// A run whose one test has left a daemon, and now waits.
fn hanging_run(dir: &Dir) -> Running {
    dir.write("a.test", "RUN: act leave daemon\nRUN: act linger program\n").write("b.test", "RUN: true");
    #[cfg_attr(unix, allow(unused_mut))]
    let mut command = dir.command(&["-j1", "--order=lexical", "."]);
    // A console of its own, with no window, so that Ctrl-C reaches nothing else.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, 0x0800_0000);
    let run = Running::start(command);
    wait_until("the test waits", || dir.path("program.ready").exists());
    assert!(lingers(dir, "daemon") && lingers(dir, "program"));
    run
}

#[track_caller]
fn wait_until_both_are_gone(dir: &Dir) {
    wait_until("the test's processes end", || !lingers(dir, "daemon") && !lingers(dir, "program"));
}

#[test]
fn a_timeout_ends_the_program_and_its_daemon() {
    // A slow machine may need longer to get as far as the second line.
    for limit in ["--timeout=2", "--timeout=10", "--timeout=60"] {
        let dir = Dir::suite("");
        dir.write("a.test", "RUN: act leave daemon\nRUN: act linger program | count 0\n");
        dir.rlit(&[limit, "."]).exits(1).gives("a.test", "TIMEOUT");
        if dir.path("program.ready").exists() {
            return wait_until_both_are_gone(&dir);
        }
    }
    panic!("the test never started");
}

#[test]
fn a_daemon_is_ended_and_named_when_its_test_is_over() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: act leave daemon").write("b.test", "RUN: act linger program");
    let run = Running::start(dir.command(&["-j1", "--order=lexical", "."]));
    wait_until("the next test runs", || dir.path("program.ready").exists());
    wait_until("the daemon ends", || !lingers(&dir, "daemon"));
    dir.write("program.go", "");
    run.finish().exits(0).says("outlived the test and was ended");
}

#[test]
fn ctrl_c_ends_the_running_test_and_skips_the_rest() {
    let dir = Dir::suite("");
    let run = hanging_run(&dir);
    let act = crate::support::built::actor().join("act");
    Answer::of(dir.program(act).args(["interrupt", &run.child.id().to_string()])).exits(0);
    run.finish().exits(130).says("interrupted by user").says("Skipped: 2");
    wait_until_both_are_gone(&dir);
}

#[test]
fn killing_rlit_ends_its_tests() {
    let dir = Dir::suite("");
    drop(hanging_run(&dir));
    wait_until_both_are_gone(&dir);
}

#[test]
fn the_cache_works_or_says_once_why_not() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: cat input").write("b.test", "RUN: cat input").write("input", "");
    let run = || dir.rlit(&["--cache=../cache", "."]);
    let warnings = run().exits(0).stderr.matches("cannot observe which files tests read").count();
    assert_eq!(warnings, usize::from(rlit_os::check_observing().is_err()));
    std::fs::remove_file(dir.path("input")).unwrap();
    run().exits(1).gives("a.test", "FAIL");
}
