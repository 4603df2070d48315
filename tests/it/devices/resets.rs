//! What AMD's driver does in mid-run: a reset that locks every card, memory that comes back late, and device faults.

use crate::support::fake_hip::{FakeHip, Machine};
use crate::support::{Answer, Dir};

fn suite() -> Dir {
    Dir::suite("gpu-process-cost = '0'\n[backends.hip]")
}

#[track_caller]
fn assert_all_pass(answer: &Answer, count: usize) {
    let passed = answer.exits(0).verdicts().into_values().filter(|code| code.ends_with("PASS"));
    assert_eq!(passed.count(), count, "{}", answer.text());
}

#[test]
fn a_reset_loses_no_card_and_fails_no_test() {
    for machine in [Machine::Mi250, Machine::CarveOutApu] {
        let dir = suite();
        let hip = FakeHip::machine(&dir, machine);
        // One test is on a card when the reset begins, and is aborted. The other starts its program during it.
        let wait_for_holder = format!("sh -c 'until test -s {}; do sleep 0.01; done'", hip.file("log").display());
        dir.write("a.test", format!("RUN: %{{run}} hold 1G @{}\n", hip.file("reset").display()));
        let lines = [wait_for_holder, hip.reset_once(2.0), "hold 1G 0".into()];
        dir.write("b.test", String::from_iter(lines.map(|line| format!("RUN: %{{run}} {line}\n"))));
        for name in ["c", "d", "e"] {
            dir.write(&format!("{name}.test"), "RUN: %{run} hold 1G 0\n");
        }
        assert_all_pass(hip.rlit(&["-j2", "-v", "--order=lexical", "."]).never_says("lost"), 5);
    }
}

#[test]
fn a_test_that_resets_the_driver_every_time_fails() {
    let dir = suite();
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write("a.test", format!("RUN: %{{run}} sh -c 'echo 1 > {}; hold 1G 0'\n", hip.file("reset").display()));
    dir.write("b.test", "RUN: %{run} hold 1G 0\n");
    let answer = hip.rlit(&["-j1", "-v", "--order=lexical", "."]);
    answer.exits(1).gives("a.test [hip:gfx90a]", "FAIL").gives("b.test [hip:gfx90a]", "PASS");
}

#[test]
fn memory_that_comes_back_late_is_waited_for_and_is_no_other_programs() {
    for machine in [Machine::Mi250, Machine::Container] {
        let dir = suite();
        for name in ["a", "b", "c", "d"] {
            dir.write(&format!("{name}.test"), "REQUIRES: gpu-mem>=40G\nRUN: %{run} hold 40G 0\n");
        }
        let hip = FakeHip::machine(&dir, machine);
        let answer = hip.set("late-free", "0.3").rlit(&["-j4", "-v", "--device=hip:0", "--device-wait=0", "."]);
        assert_all_pass(answer.never_says("other programs"), 4);
        assert!(hip.allocations().iter().all(|allocation| allocation.fitted), "{:?}", hip.allocations());
    }
}

#[test]
fn an_error_that_sticks_to_one_process_fails_only_its_test() {
    let dir = suite();
    dir.write("a.test", "RUN: %{run} hold 1G 0 poison\n").write("b.test", "RUN: %{run} hold 1G 0\n");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-j2", "-v", "."]);
    answer.gives("a.test [hip:gfx90a]", "FAIL").says("illegal memory access").gives("b.test [hip:gfx90a]", "PASS");
}

#[test]
fn a_fault_of_the_card_aborts_those_on_it_and_leaves_it_in_use() {
    let dir = suite();
    dir.write("a.test", "RUN: %{run} hold 1G 0 crash\n").write("b.test", "RUN: %{run} hold 1G 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let mut bystander = hip.outsider(0, "1G");
    let answer = hip.rlit(&["-j1", "-v", "--order=lexical", "."]);
    answer.gives("a.test [hip:gfx90a]", "FAIL").says("Memory access fault").gives("b.test [hip:gfx90a]", "PASS");
    assert!(bystander.was_aborted());
}
