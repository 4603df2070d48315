//! Stages, parking and time limits, on real processes.

use crate::*;
use std::ffi::OsString;
use std::time::Duration;
use std::{fs, io};

/// Leaves a process running in `tree`, and returns its id.
fn leave_running(tree: &Tree) -> u32 {
    let argv = ["sh", "-c", "sleep 300 > /dev/null 2>&1 & echo $!"].map(OsString::from);
    let captured = tree.capture(&argv, &std::env::vars_os().collect(), None, 100).unwrap();
    String::from_utf8(captured.stdout).unwrap().trim().parse().unwrap()
}

fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_stage_ends_its_own_processes_and_those_on_the_card() {
    let (tree, neighbour) = (Tree::default(), Tree::default());
    // The first look at a tree makes this process adopt orphans.
    leave_running(&neighbour);
    let (server, on_card, stranger) = (leave_running(&tree), leave_running(&tree), leave_running(&neighbour));
    tree.park();
    tree.begin_stage();
    let leaked = leave_running(&tree);
    let mut ended: Vec<_> = tree.end_stage(&[on_card, stranger]).leaked.iter().map(|leak| leak.0).collect();
    ended.sort_by_key(|pid| *pid == leaked);
    assert_eq!(ended, [on_card, leaked]);
    assert_eq!([server, on_card, stranger, leaked].map(is_alive), [true, false, true, false]);
    assert_eq!(tree.end().leaked[0].0, server);
    assert!(!is_alive(server));
}

#[test]
fn parked_trees_share_their_group_leaders() {
    let argv = ["cut", "-d ", "-f5", "/proc/self/stat"].map(OsString::from);
    let trees: Vec<_> = (0..40).map(|_| Tree::default()).collect();
    let mut groups = std::collections::BTreeSet::new();
    for tree in &trees {
        groups.insert(tree.capture(&argv, &Env::new(), None, 100).unwrap().stdout);
        tree.park();
    }
    // Other tests of this process take leaders from the same pool.
    assert!(groups.len() < 20, "{groups:?}");
}

#[test]
fn a_program_that_outlasts_its_limit_is_an_error() {
    let argv = ["sleep", "300"].map(OsString::from);
    let result = run_with_limit(&argv, &Env::new(), None, Duration::from_millis(50), 100);
    assert_eq!(result.err().unwrap().kind(), io::ErrorKind::TimedOut);
}

#[test]
fn a_later_tree_sees_a_process_go_that_was_handed_over() {
    let (tree, later) = (Tree::default(), Tree::default());
    leave_running(&later);
    let server = leave_running(&tree);
    let _heir = tree.hand_over().unwrap();
    let argv = ["sh", "-c", &format!("kill {server}; while kill -0 {server}; do sleep 0.02; done")].map(OsString::from);
    later.set_time_limit(Some(Duration::from_secs(100)));
    assert_eq!(later.capture(&argv, &std::env::vars_os().collect(), None, 100).unwrap().status, 0);
}
