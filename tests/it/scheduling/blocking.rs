//! No run blocks another, or itself, for ever.

use super::*;
use crate::support::RLIT;
use crate::support::fake_hip::FakeHip;
use std::process::Stdio;

const FIVE: &str = "REQUIRES: gpu-mem>=5G\n";

#[test]
fn a_stopped_run_counts_as_another_program() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write("a.test", format!("{FIVE}RUN: {}\n", hold_until(&dir, "1M", "go")));
    dir.write("b.test", format!("{FIVE}RUN: %{{run}} hold 5G 0\n"));
    let holder = Running::start(hip.command(&["a.test"]));
    wait_until("the first run has its lease", || hip.allocations().len() == 1);
    holder.signal("STOP");
    Running::start(hip.command(&["b.test"])).finish().gives(&on_card("b"), "PASS");
    holder.signal("CONT");
    release(&dir, "go");
    holder.finish().gives(&on_card("a"), "PASS");
}

#[test]
fn an_rlit_inside_a_test_works_within_that_tests_lease() {
    let config = "excludes = [\"inner\"]\npass-env = [\"RLIT_*\"]";
    let dir = hip_suite(config);
    dir.write("inner/lit.cfg.toml", dir.read("lit.cfg.toml"));
    for name in ["x", "y"] {
        dir.write(&format!("inner/{name}.test"), "REQUIRES: gpu-mem>=3G\nRUN: %{run} hold 3G 0.05\n");
    }
    dir.write("a.test", format!("{FIVE}RUN: %{{run}} {RLIT} -j2 --min-run=2 %S/inner\n"));
    dir.write("b.test", "REQUIRES: gpu-exclusive\nRUN: true\nRUN: %{run} true\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_counts(&Running::start(hip.command(&["-j2", "-v", "."])).finish(), &[("PASS", 2)]);
    assert!(hip.allocations().iter().all(|allocation| allocation.holders == 1), "together they need more than 5 GiB");
}

#[test]
fn blocked_output_holds_no_lease() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    write_many(&dir, 40, &format!("{FIVE}RUN: %{{run}} sh -c 'hold 5G 0; seq 3000'\n"));
    dir.write("other/b.test", format!("{FIVE}RUN: %{{run}} hold 5G 0\n"));
    let mut command = hip.command(&["-j4", "-a", "--filter-out=other", "."]);
    let mut blocked = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the pipe is full", || hip.allocations().len() > 20);
    Running::start(hip.command(&["other"])).finish().gives("other/b.test [hip:gfx90a]", "PASS");
    std::io::copy(&mut blocked.stdout.take().unwrap(), &mut std::io::sink()).unwrap();
    assert!(blocked.wait().unwrap().success());
}

#[needs("ps")]
#[test]
fn tests_that_wait_for_a_card_hold_no_process() {
    let dir = hip_suite("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    write_many(&dir, 60, &format!("{FIVE}RUN: sh -c true\nRUN: {}\n", hold_until(&dir, "1M", "go")));
    dir.write("last.test", "RUN: true\n");
    let run = Running::start(hip.command(&["-j2", "."]));
    run.wait_for("PASS: s :: last.test");
    let parents = Answer::of(Command::new(crate::support::need("ps")).args(["-A", "-o", "ppid="])).stdout;
    let children = parents.lines().filter(|parent| parent.trim() == run.child.id().to_string()).count();
    assert!((1..8).contains(&children), "{children} processes");
    release(&dir, "go");
    assert_counts(&run.finish(), &[("PASS", 61)]);
}

#[test]
fn a_server_from_an_earlier_line_outlives_the_lease() {
    let dir = hip_suite("");
    let start = "sh -c 'sleep 300 > /dev/null 2>&1 & echo $! > %t'";
    dir.write("a.test", format!("RUN: {start}\nRUN: %{{run}} hold 1M 0\nRUN: sh -c 'kill $(cat %t)'\n"));
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-v", "."]).exits(0).gives(&on_card("a"), "PASS");
}

#[test]
fn no_lease_is_granted_while_a_live_runs_page_cannot_be_read() {
    let dir = hip_suite("");
    dir.write("a.test", "RUN: %{run} hold 1M 0\n");
    dir.write("../leases/1-a.json", "{\"version\": 1, \"pid\": 1, \"lea").write("../leases/1-a.alive", "");
    let alive = std::fs::File::open(dir.path("../leases/1-a.alive")).unwrap();
    alive.lock().unwrap();
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let run = Running::start(hip.command(&["."]));
    run.wait_for("another rlit's leases cannot be read");
    assert!(hip.allocations().is_empty());
    alive.unlock().unwrap();
    run.finish().gives(&on_card("a"), "PASS");
}

#[test]
fn a_pipe_in_place_of_a_history_file_is_a_warning() {
    let dir = hip_suite("");
    write_many(&dir, 2, "RUN: %{run} true\n");
    Answer::of(dir.program("mkfifo").args([".rlit_history.json", ".lit_test_times.txt"])).exits(0);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    Running::start(hip.command(&["."])).finish().exits(0).says("not a regular file");
}
