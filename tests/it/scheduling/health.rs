//! Cards that die or hang in mid-run.

use super::*;
use crate::support::fake_hip::FakeHip;

/// The first test to start kills these cards.
fn dying(dir: &Dir, hip: &FakeHip<'_>, cards: &[usize]) {
    let file = |card| hip.file(&format!("dead-{card}")).display().to_string();
    let files: Vec<_> = cards.iter().map(file).collect();
    write_many(dir, 8, &format!("RUN: %{{run}} touch {}\nRUN: %{{run}} hold 1G 0\n", files.join(" ")));
}

#[test]
fn the_tests_of_a_dead_card_move_to_the_others() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    dying(&dir, &hip, &[0]);
    let answer = hip.rlit(&["-j4", "."]);
    let verdicts = answer.exits(0).verdicts();
    assert_eq!(verdicts.values().filter(|code| code.ends_with("PASS")).count(), 8);
    assert_eq!(answer.text().matches("hip:0 is lost").count(), 1, "{}", answer.text());
}

#[test]
fn with_no_card_left_the_run_fails_and_tests_that_need_none_still_run() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    dying(&dir, &hip, &[0, 1]);
    dir.write("z.test", "RUN: true\n");
    let answer = hip.rlit(&["-j2", "."]);
    assert_counts(answer.exits(1).says("hip:1 was lost"), &[("PASS", 1), ("SKIPPED", 8)]);
}

#[test]
fn a_device_error_on_a_sound_card_is_the_tests_own() {
    let dir = hip_suite("");
    dir.write("a.test", "RUN: %{run} sh -c 'echo Memory access fault by GPU; exit 1'\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    hip.rlit(&["."]).gives(&on_card("a"), "FAIL").never_says("lost").never_says("attempts");
}

#[test]
fn a_card_that_hangs_every_test_is_taken_out() {
    let dir = hip_suite("");
    write_many(&dir, 10, "UNSUPPORTED: no-device\nRUN: %{run} hold 1G 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    std::fs::write(hip.file("stuck-1"), "").unwrap();
    let answer = hip.rlit(&["-j10", "-v", "--timeout=4", "."]);
    answer.says("hip:1 gets no more tests").says("Device: hip:1 (");
    let verdicts = answer.verdicts();
    assert_eq!(verdicts.values().filter(|code| code.ends_with("PASS")).count(), 9, "{}", answer.text());
}

#[test]
fn tests_that_hang_everywhere_do_not_cost_a_card() {
    let dir = hip_suite("max-processes-per-device = 1");
    // The one test that works shares its start with the first of those that hang, and so is on the other card.
    dir.write("0-works.test", "RUN: %{run} true\n");
    write_many(&dir, 4, "RUN: %{run} sleep 300\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    let answer = hip.rlit(&["-j2", "--order=lexical", "--timeout=2", "."]);
    assert_counts(answer.says("hip:1 is back in use"), &[("PASS", 1), ("TIMEOUT", 4)]);
}
