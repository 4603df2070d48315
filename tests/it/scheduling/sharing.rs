//! A card that other programs, or other runs of rlit, use too.

use super::*;
use crate::support::fake_hip::FakeHip;

const FOUR: &str = "REQUIRES: gpu-mem>=4G\nRUN: %{run} hold 4G 0\n";

#[test]
fn a_test_waits_for_memory_that_another_program_gives_back() {
    let dir = hip_suite("");
    dir.write("a.test", FOUR);
    dir.write("b.test", "REQUIRES: gpu-mem>=512M\nRUN: %{run} hold 512M 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let outsider = hip.outsider(0, "7G");
    let run = Running::start(hip.command(&["-j1", "."]));
    run.wait_for("PASS: s :: b.test");
    run.wait_for("other programs hold 7 GiB of hip:0");
    drop(outsider);
    assert_counts(run.finish().exits(0), &[("PASS", 2)]);
}

#[test]
fn after_the_wait_it_is_skipped_with_both_figures() {
    let dir = hip_suite("");
    dir.write("a.test", FOUR);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let _outsider = hip.outsider(0, "7G");
    hip.rlit(&["--device-wait=1", "."])
        .exits(1)
        .gives(&on_card("a"), "SKIPPED")
        .says("needs 4 GiB; hip:0 has 1 GiB free after 1 s");
}

#[test]
fn an_undeclared_test_that_another_program_leaves_too_little_waits_too() {
    let dir = hip_suite("");
    dir.write("a.test", "RUN: %{run} hold 4G 0\n");
    dir.write("b.test", "RUN: %{run} hold 9G 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let outsider = hip.outsider(0, "7G");
    let answer = hip.rlit(&["-j2", "--device-wait=0", "."]);
    assert_counts(answer.says("ran out of memory with 1 GiB"), &[("SKIPPED", 2)]);
    let run = Running::start(hip.command(&["-j1", "."]));
    run.wait_for("tests are waiting for a device");
    drop(outsider);
    assert_counts(&run.finish(), &[("FAIL", 1), ("FLAKYPASS", 1)]);
}

#[test]
fn a_free_card_is_taken_when_another_is_occupied() {
    let dir = hip_suite("");
    write_many(&dir, 4, FOUR);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    let _outsider = hip.outsider(0, "7G");
    assert_counts(&hip.rlit(&["-j4", "--device-wait=0", "."]), &[("PASS", 4)]);
}

#[test]
fn our_own_tests_are_waited_for_and_not_counted_twice() {
    for traced in [true, false] {
        let dir = hip_suite("");
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        let held = hold_until(&dir, "3G", "go");
        dir.write("a.test", format!("REQUIRES: gpu-mem>=3G\nRUN: {held}\n"));
        let (a_holds, b_passed) = (await_file(&dir, "a-holds"), await_file(&dir, "b-passed"));
        dir.write("b.test", format!("REQUIRES: gpu-mem>=4G\nRUN: {a_holds}\nRUN: %{{run}} hold 4G 0\n"));
        dir.write("c.test", format!("REQUIRES: gpu-mem>=6G\nRUN: {b_passed}\nRUN: %{{run}} hold 6G 0\n"));
        let _outsider = hip.outsider(0, "1G");
        let mut command = hip.command(&["-j3", "--order=lexical", "--device-wait=0", "."]);
        if !traced {
            command.env("RLIT_KFD_ROOT", "nowhere");
        }
        let run = Running::start(command);
        wait_until("a holds its memory", || hip.allocations().len() == 2);
        wait_for_a_reading(&dir);
        release(&dir, "a-holds");
        run.wait_for("PASS: s :: b.test");
        release(&dir, "b-passed");
        wait_until("c waits for room", || lease_pages(&dir).iter().any(|page| page["wish"].is_object()));
        release(&dir, "go");
        assert_counts(&run.finish(), &[("PASS", 3)]);
    }
}

#[test]
fn a_program_that_takes_the_memory_after_the_start_causes_a_skip_not_a_failure() {
    let dir = hip_suite("");
    let wait = hold_until(&dir, "1M", "go");
    dir.write("a.test", format!("RUN: {wait}\n{FOUR}"));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let run = Running::start(hip.command(&["--device-wait=0", "."]));
    wait_until("the test has its lease", || hip.allocations().len() == 1);
    let _outsider = hip.outsider(0, "7G");
    release(&dir, "go");
    run.finish().exits(1).gives(&on_card("a"), "SKIPPED");
}

/// A run that has reserved 6 GiB and allocated almost none of it, and another that waits for 4 GiB.
fn holder_and_waiter(dir: &Dir, hip: &FakeHip<'_>) -> (Running, Running) {
    dir.write("a.test", format!("REQUIRES: gpu-mem>=6G\nRUN: {}\n", hold_until(dir, "1M", "go")));
    dir.write("b.test", FOUR);
    let holder = Running::start(hip.command(&["a.test"]));
    wait_until("the first run has its lease", || hip.allocations().len() == 1);
    let waiter = Running::start(hip.command(&["--device-wait=0", "b.test"]));
    waiter.wait_for(&format!("rlit process {} holds 6 GiB of hip:0", holder.child.id()));
    assert_eq!(hip.allocations().len(), 1);
    (holder, waiter)
}

#[test]
fn another_runs_lease_is_waited_for_however_long() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let (holder, waiter) = holder_and_waiter(&dir, &hip);
    release(&dir, "go");
    holder.finish().gives(&on_card("a"), "PASS");
    waiter.finish().gives(&on_card("b"), "PASS");
}

#[test]
fn a_killed_run_leaves_no_lease() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let (holder, waiter) = holder_and_waiter(&dir, &hip);
    holder.signal("KILL");
    waiter.finish().gives(&on_card("b"), "PASS");
    let left = std::fs::read_dir(dir.root().with_file_name("leases")).unwrap();
    assert_eq!(left.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["lock"]);
}

#[test]
fn a_run_that_waits_gets_its_turn_before_the_other_ends() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    for name in ["first", "second"] {
        let held = hold_until(&dir, "1M", name);
        dir.write(&format!("busy/{name}.test"), format!("REQUIRES: gpu-mem>=6G\nRUN: {held}\n"));
    }
    dir.write("b.test", FOUR);
    let busy = Running::start(hip.command(&["-j1", "busy"]));
    wait_until("the first run has its lease", || hip.allocations().len() == 1);
    let waiter = Running::start(hip.command(&["b.test"]));
    waiter.wait_for("tests are waiting for a device");
    release(&dir, "first");
    waiter.finish().gives(&on_card("b"), "PASS");
    release(&dir, "second");
    assert_counts(&busy.finish(), &[("PASS", 2)]);
}

#[test]
fn a_lease_folder_that_cannot_be_used_is_only_a_warning() {
    let dir = hip_suite("");
    dir.write("a.test", FOUR);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    Answer::of(hip.command(&["."]).env("RLIT_LEASE_DIR", dir.path("a.test/leases")))
        .exits(0)
        .gives(&on_card("a"), "PASS")
        .says("cannot share leases through");
}

#[test]
fn an_apu_has_no_more_than_the_host_has_free() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90c:1000T:apu"]);
    dir.write("a.test", "REQUIRES: gpu-mem>=900T\nRUN: %{run} hold 1M 0\n");
    hip.rlit(&["--device-wait=0", "."]).exits(1).says("needs 900 TiB");
    assert!(hip.allocations().is_empty());
}

#[test]
fn other_users_can_read_a_runs_leases_but_not_its_names_and_can_write_neither() {
    use std::os::unix::fs::PermissionsExt;
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write("secret.test", format!("RUN: {}\n", hold_until(&dir, "1M", "go")));
    dir.write("b.test", "RUN: %{run} false\n");
    let run = Running::start(hip.command(&["secret.test"]));
    wait_until("the run has its lease", || hip.allocations().len() == 1);
    let files = || {
        let paths = std::fs::read_dir(dir.path("../leases")).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| !path.ends_with("lock"))
    };
    for path in files() {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        let has_name = std::fs::read_to_string(&path).unwrap().contains("secret");
        assert_eq!(mode, if has_name { 0o600 } else { 0o644 }, "{}", path.display());
    }
    hip.rlit(&["-v", "b.test"]).says("s :: secret.test [hip:gfx90a] (rlit process");

    Vec::from_iter(files()).into_iter().for_each(|path| _ = std::fs::remove_file(path));
    wait_until("the run shows its lease again", || lease_pages(&dir).iter().any(|page| page["leases"][0].is_object()));
    release(&dir, "go");
    run.finish().exits(0);
}
