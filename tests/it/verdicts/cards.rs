//! What happens to a card never turns a run green, and never costs a good test its pass.

use crate::scheduling::{assert_counts, hip_suite, on_card, write_many};
use crate::support::fake_hip::FakeHip;

#[test]
fn a_failure_that_was_accepted_on_a_card_that_no_new_process_gets_is_no_pass() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let vanish = format!("RUN: %{{run}} sh -c 'echo hipGetDeviceCount 100 > {}'\n", hip.file("fault").display());
    // The program does not even say what went wrong.
    dir.write("a.test", vanish + "RUN: %{run} not sh -c 'hold 1 0 2>/dev/null'\n");
    hip.rlit(&["-v", "."]).exits(1).says("hip:0 is lost").gives(&on_card("a"), "SKIPPED");
}

#[test]
fn cards_that_all_say_no_device_for_a_while_lose_no_test() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    write_many(&dir, 6, "RUN: %{run} hold 1G 0\n");
    let fault = hip.file("fault").display().to_string();
    let outage = format!("test -e once || {{ touch once; echo hipGetDeviceCount 100 > {fault}; }}");
    dir.write("02.test", format!("RUN: %{{run}} sh -c '{outage}'\nRUN: %{{run}} hold 1G 0\n"));
    let running = crate::support::Running::start(hip.command(&["-j1", "-v", "--order=lexical", "."]));
    running.wait_for("does not answer");
    std::fs::remove_file(hip.file("fault")).unwrap();
    assert_counts(running.finish().exits(0).never_says("lost"), &[("PASS", 5), ("FLAKYPASS", 1)]);
}

#[test]
fn a_test_that_waits_in_vain_makes_the_run_red_unless_that_is_allowed() {
    let dir = hip_suite("");
    dir.write("big.test", "REQUIRES: gpu-mem>=4G\nRUN: %{run} hold 4G 0\n");
    dir.write("huge.test", "REQUIRES: gpu-mem>=40G\nRUN: %{run} false\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let _other = hip.outsider(0, "7G");
    for flags in [&["--ignore-fail"][..], &["--rerun-failed"], &["--max-skipped=0"]] {
        hip.rlit(&[flags, &["--device-wait=0", "."]].concat()).exits(1).gives(&on_card("big"), "SKIPPED");
    }
    hip.rlit(&["--device-wait=0", "-o", "job.json", "."]).exits(1).says("1 test waited in vain");
    hip.rlit(&["--merge", "job.json"]).exits(1);
    hip.rlit(&["--device-wait=0", "--max-skipped=1", "."]).exits(0).gives(&on_card("huge"), "UNSUPPORTED");
}

#[test]
fn a_pass_that_was_refused_its_memory_in_a_crowd_is_tried_alone() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let (held, tried) = (hip.file("log").display().to_string(), dir.path("tried").display().to_string());
    dir.write("a.test", format!("RUN: %{{run}} hold 6G @{tried}\n"));
    // It leaves out its work, which fails, if it cannot have the memory.
    dir.write(
        "b.sh",
        format!(
            "until test -s {held}; do sleep 0.02; done; hold 100M measured\nif hold 6G 0; then exit 1; fi; touch {tried}\n"
        ),
    );
    dir.write("b.test", "RUN: %{run} sh %S/b.sh\n");
    hip.rlit(&["-j2", "-v", "."]).exits(1).gives(&on_card("a"), "PASS").gives(&on_card("b"), "FAIL");
}

#[test]
fn a_flaky_pass_is_red_when_asked() {
    let dir = crate::support::Dir::suite("");
    dir.write("a.test", "ALLOW_RETRIES: 1\nRUN: sh -c 'rm %t || { touch %t; false; }'\n");
    dir.rlit(&["-o", "job.json", "."]).exits(0).gives("a.test", "FLAKYPASS");
    dir.rlit(&["--fail-on-flaky", "."]).exits(1).gives("a.test", "FLAKYPASS");
    dir.rlit(&["--fail-on-flaky", "--merge", "job.json"]).exits(1);
}
