//! What runs beside what. Tests hold their memory until told to let go, so nothing here rests on timing.

use super::*;
use crate::support::fake_hip::FakeHip;

/// Runs `count` tests that each declare and take `size`, and gives how many were on each card at once.
/// They are let go when `at_once` have started.
fn crowd(config: &str, cards: &[&str], (count, requires, size): (usize, &str, &str), at_once: usize) -> Vec<usize> {
    let dir = hip_suite(config);
    let hip = FakeHip::new(&dir, cards);
    write_many(&dir, count, &format!("{requires}\nRUN: {}\n", hold_until(&dir, size, "go")));
    // Every lease that can be granted is granted before a later test starts, so this one's result marks that point.
    dir.write("z/last.test", "RUN: true\n").write("z/lit.local.cfg.toml", "parallelism-group = ''");
    let run = Running::start(hip.command(&["-j64", "-o", "out.json", "."]));
    run.wait_for("PASS: s :: z/last.test");
    wait_until("the cards are full", || hip.allocations().len() >= at_once);
    let granted = || lease_pages(&dir).first().and_then(|page| page["leases"].as_array().map(Vec::len));
    wait_until("the page can be read", || granted().inspect(|granted| assert_eq!(*granted, at_once)).is_some());
    release(&dir, "go");
    let answer = run.finish();
    assert!(answer.exits(0).verdicts().values().any(|code| code == "PASS"));
    let allocations = hip.allocations();
    assert!(allocations.iter().all(|allocation| allocation.fitted), "{}", answer.text());
    let most = |card| {
        let there = allocations.iter().filter(|allocation| allocation.card == card);
        there.map(|allocation| allocation.holders).max().unwrap_or(0)
    };
    (0..cards.len()).map(most).collect()
}

#[test]
fn a_test_starts_only_when_its_memory_fits() {
    assert_eq!(crowd("", &["gfx90a:8G"], (8, "REQUIRES: gpu-mem>=3G", "3G"), 2), [2]);
}

#[test]
fn a_claim_is_in_bytes_whatever_the_card() {
    let cards = ["gfx900:8G", "gfx90a:16G", "gfx942:48G"];
    assert_eq!(crowd("", &cards, (6, "REQUIRES: gpu-mem>=10G", "10G"), 5), [0, 1, 4]);
}

#[test]
fn a_test_with_no_claim_is_charged_the_default() {
    let tests = (20, "UNSUPPORTED: no-device", "900M");
    assert_eq!(crowd("default-gpu-mem = \"1G\"", &["gfx90a:4G"], tests, 4), [4]);
}

#[test]
fn every_card_is_used() {
    for size in ["6G", "1G"] {
        let requires = format!("REQUIRES: gpu-mem>={size}");
        assert_eq!(crowd("", &["gfx90a:8G"; 4], (4, &requires, size), 4), [1; 4]);
    }
}

#[test]
fn processes_on_a_card_are_capped() {
    let tests = (64, "REQUIRES: gpu-mem>=1M", "1M");
    assert_eq!(crowd("max-processes-per-device = 4", &["gfx90a:8G"], tests, 4), [4]);
    assert_eq!(crowd("", &["gfx90a:8G"], (24, tests.1, tests.2), 13), [13]);
}

#[test]
fn an_exclusive_test_has_its_card_alone() {
    assert_eq!(crowd("", &["gfx90a:8G"; 2], (5, "REQUIRES: gpu-exclusive", "1M"), 2), [1, 1]);
}

#[test]
fn a_test_on_two_cards_reserves_on_both() {
    let tests = (3, "REQUIRES: gpu-count>=2, gpu-mem>=5G", "5G");
    assert_eq!(crowd("", &["gfx90a:8G"; 4], tests, 4), [1; 4]);
}

#[test]
fn a_parallelism_group_is_honoured() {
    let config = "parallelism-group = \"g\"\n[parallelism-groups]\ng = 3";
    assert_eq!(crowd(config, &["gfx90a:8G"], (9, "", "1M"), 3), [3]);
}

#[test]
fn one_card_under_two_backends_is_promised_once() {
    let config = "[backends.other]\nruntime = \"hip\"";
    assert_eq!(crowd(config, &["gfx90a:8G"], (2, "REQUIRES: gpu-mem>=5G", "5G"), 1), [1]);
}

#[test]
fn the_cost_of_a_process_counts_and_a_test_that_fits_only_without_it_runs_alone() {
    let dir = Dir::suite("gpu-process-cost = \"1G\"\n[backends.hip]");
    write_many(&dir, 3, "REQUIRES: gpu-mem>=3500M\nRUN: %{run} hold 3500M 0.1\n");
    dir.write("all.test", "REQUIRES: gpu-mem>=8G\nRUN: %{run} hold 7G 0.1\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G:cost=1G"]);
    assert_counts(&hip.rlit(&["-j8", "."]), &[("PASS", 4)]);
    assert!(hip.allocations().iter().all(|allocation| allocation.holders == 1));
}

#[test]
fn a_lease_covers_neither_the_build_nor_what_follows_the_last_run_line() {
    let dir = hip_suite("timeout = 60");
    let whole = "REQUIRES: gpu-mem>=8G";
    // Each waits, before or after its own turn on the card, for the other to have had one.
    let (first, second) = (await_file(&dir, "a-ran"), await_file(&dir, "b-ran"));
    dir.write("a.test", format!("{whole}\nRUN: %{{run}} touch %S/a-ran\nRUN: {second}\n"));
    dir.write("b.test", format!("{whole}\nRUN: {first}\nRUN: %{{run}} touch %S/b-ran\n"));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_counts(&hip.rlit(&["-j2", "."]), &[("PASS", 2)]);
}

#[test]
fn waiting_for_a_card_holds_no_worker() {
    let dir = hip_suite("timeout = 60");
    write_many(&dir, 4, &format!("REQUIRES: gpu-mem>=8G\nRUN: true\nRUN: {}\n", hold_until(&dir, "8G", "go")));
    dir.write("z.test", "RUN: touch %S/go\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_counts(&hip.rlit(&["-j2", "--order=lexical", "."]), &[("PASS", 5)]);
}

#[test]
fn large_tests_go_first_unless_an_order_is_asked_for() {
    let dir = hip_suite("");
    for (name, gib) in [("a", 5), ("b", 7), ("c", 6)] {
        dir.write(&format!("{name}.test"), format!("REQUIRES: gpu-mem>={gib}G\nRUN: %{{run}} hold {gib}G 0\n"));
    }
    for (order, sizes) in [("--order=smart", [7, 6, 5]), ("--order=lexical", [5, 7, 6])] {
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        hip.rlit(&["-j2", order, "."]).exits(0);
        let started: Vec<_> = hip.allocations().iter().map(|allocation| allocation.bytes >> 30).collect();
        assert_eq!(started, sizes);
    }
}
