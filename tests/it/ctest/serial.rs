//! A tree with no `-j`: one entry at a time, in ctest's order, and with what earlier entries left behind.

use super::{configure_with, entry, recent_ctest, tree, wait_for};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, CONFIG, Dir, need};

/// An entry that adds its name to the file `order`, and fails if another such runs beside it.
pub fn noted(name: &str, properties: &str) -> String {
    entry(name, &format!("mkdir busy && echo {name} >>order && sleep 0.02 && rmdir busy"), properties)
}

/// The names in the file `order`, which is then removed.
pub fn order(dir: &Dir) -> String {
    let order = dir.read("order");
    std::fs::remove_file(dir.path("order")).unwrap();
    Vec::from_iter(order.lines()).join(" ")
}

/// Two entries that end only if they run at the same time.
fn meeting() -> String {
    let meet = |own: &str, other| entry(own, &format!("touch {own}; {}", wait_for(other)), "TIMEOUT 60");
    meet("a", "b") + &meet("b", "a")
}

#[needs("ctest")]
#[test]
fn random_trees_run_in_the_order_of_a_serial_ctest() {
    let ctest = need("ctest");
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        // An entry waits only for those with lower numbers, so there is no cycle. 0 sets up a fixture, and 9 cleans it up.
        let mut numbers = Vec::from_iter(0..10);
        random.shuffle(&mut numbers);
        let one = |number: usize| {
            let earlier = Vec::from_iter((0..number).rev().filter(|_| random.u8(..6) == 0).map(|it| format!("t{it}")));
            let fixture = match number {
                0 => "FIXTURES_SETUP f",
                9 => "FIXTURES_CLEANUP f",
                _ => ["FIXTURES_REQUIRED f", "DISABLED ON", "RUN_SERIAL ON", "", ""][random.usize(..5)],
            };
            let cost = [0, 0, 0, 0, 5, 70, -1][random.usize(..7)];
            noted(&format!("t{number}"), &format!("DEPENDS \"{}\" COST {cost} {fixture}", earlier.join(";")))
        };
        let dir = tree(&numbers.into_iter().map(one).collect::<String>());
        for flags in [&[][..], &["-j1", "-E", "t[0259]"], &["-R", "t[1-7]", "-E", "t[04]"]] {
            Answer::of(dir.program(&ctest).args(flags)).exits(0);
            let expected = order(&dir);
            dir.rlit(flags).exits(0);
            assert_eq!(order(&dir), expected, "seed {seed}, {flags:?}:\n{}", dir.read("CTestTestfile.cmake"));
        }
    }
}

#[needs("ctest")]
#[test]
fn no_history_card_or_shard_changes_the_order() {
    let slow_failure = entry("b", "echo b >>order; sleep 0.2; false", "");
    let dir = tree(&(noted("z", "") + &noted("m", "") + &noted("y", "") + &slow_failure));
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    for _ in 0..2 {
        Answer::of(hip.command(&["."]).env("LIT_MAX_WORKERS", "8")).exits(1).gives("m", "PASS");
        assert_eq!(order(&dir), "z m y b");
    }
    hip.rlit(&["--shard", "1/2", "."]);
    let shard = order(&dir);
    assert_eq!(shard, Vec::from_iter(["z", "m", "y", "b"].into_iter().filter(|name| shard.contains(name))).join(" "));
    dir.rlit(&["--order=lexical", "."]);
    assert_eq!(order(&dir), "b m y z");
}

#[needs("ctest")]
#[test]
fn each_card_gets_the_whole_tree_in_turn() {
    let dir = tree(&(noted("start", "FIXTURES_SETUP f") + &noted("end", "FIXTURES_REQUIRED f")));
    let answer = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]).rlit(&["--each-device", "-j1", "."]);
    assert_eq!(answer.exits(0).verdicts().len(), 4, "{}", answer.text());
    assert_eq!(order(&dir), "start end start end");
}

#[needs("ctest")]
#[test]
fn a_lit_suite_in_the_same_run_stays_parallel() {
    let dir = Dir::new();
    dir.write("tree/CTestTestfile.cmake", ["c", "b", "a"].map(|name| noted(name, "")).concat());
    dir.write("suite/lit.cfg.toml", CONFIG);
    for (own, other) in [("a", "b"), ("b", "a")] {
        dir.write(&format!("suite/{own}.test"), format!("RUN: touch {own}\nRUN: sh -c '{}'\n", wait_for(other)));
    }
    let mut command = dir.command(&["-v", "--timeout=60", "tree", "suite"]);
    Answer::of(command.env("LIT_MAX_WORKERS", "3").env("CTEST_PARALLEL_LEVEL", "1")).exits(0);
    assert_eq!(dir.read("tree/order"), "c\nb\na\n");
}

#[needs("ctest", "ctest-4")]
#[test]
fn the_parallel_level_comes_from_the_flag_and_then_from_the_variable() {
    let ctest = recent_ctest();
    let parallel: [(&[&str], &str); 8] = [
        (&[], "2"),
        (&[], "0"),
        (&[], " "),
        (&["-j2"], "1"),
        (&["-j"], "1"),
        (&["-j", "."], "1"),
        (&["--parallel", "-v"], "1"),
        (&["-j", "0"], "1"),
    ];
    for (flags, level) in parallel {
        let dir = tree(&meeting());
        configure_with(&dir, &ctest);
        Answer::of(dir.command(flags).env("CTEST_PARALLEL_LEVEL", level)).exits(0).says("2 workers");
    }
    let dir = tree(&(noted("b", "") + &noted("a", "")));
    for (flags, level) in [(&[][..], "1"), (&["-j1"], "8")] {
        Answer::of(dir.command(flags).env("CTEST_PARALLEL_LEVEL", level)).exits(0);
        assert_eq!(order(&dir), "b a");
    }
    Answer::of(dir.command(&[]).env("CTEST_PARALLEL_LEVEL", "many")).exits(2).says("CTEST_PARALLEL_LEVEL=many");
    dir.rlit(&["-j", "many"]).exits(2).says("expected a number");
}

#[needs("ctest")]
#[test]
fn an_entry_that_does_not_run_still_orders_those_around_it() {
    let text = [
        entry("last", "test -e made", "DEPENDS off"),
        entry("off", "false", "DEPENDS unsupported DISABLED ON"),
        entry("unsupported", "false", "DEPENDS first"),
        entry("first", "sleep 0.3; touch made", ""),
    ];
    let dir = tree(&text.concat());
    dir.rlit(&["-j4", "--unsupported", "unsupported"]).exits(0).gives("last", "PASS").gives("off", "UNSUPPORTED");
}

#[needs("ctest")]
#[test]
fn a_process_that_an_entry_leaves_serves_later_entries_and_ends_with_the_run() {
    let text = [
        entry("start", "for name in one two; do sleep 90 >/dev/null 2>&1 & echo $! >$name; done", ""),
        entry("client", "sleep 0.3; kill -0 $(cat one)", ""),
        entry("stop", "kill $(cat one) && while kill -0 $(cat one); do sleep 0.02; done", "TIMEOUT 20"),
    ];
    let dir = tree(&text.concat());
    for answer in [dir.rlit(&["-v"]), FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-v"])] {
        answer.exits(0).never_says("warning");
    }
    Answer::of(dir.program("sh").args(["-c", "kill -0 $(cat two)"])).exits(1);
}

#[needs("ctest")]
#[test]
fn later_entries_do_not_wait_for_the_memory_that_a_server_holds() {
    let start = "rm -f held; hold 8100M 90 >held 2>&1 & until [ -s held ]; do sleep 0.02; done";
    let dir = tree(&(entry("start", start, "") + &entry("client", "grep holding held", "")));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    for _ in 0..2 {
        hip.rlit(&["-v", "--device-wait=1"]).exits(0).gives("client", "PASS");
    }
}

#[needs("ctest")]
#[test]
fn an_entry_that_ran_out_of_memory_keeps_its_server_until_it_runs_again() {
    let start =
        "test ! -e pid || ! kill -0 $(cat pid) || echo alive >met; sleep 90 >/dev/null 2>&1 & echo $! >pid; hold 9G 0";
    let dir = tree(&(entry("start", start, "") + &entry("client", "kill -0 $(cat pid)", "")));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&["-v", "--retries=1"]).exits(1).gives("start", "FAIL").gives("client", "PASS").says("out of memory");
    assert!(!dir.path("met").exists(), "the retry met the first attempt's server");
}

#[needs("ctest")]
#[test]
fn an_entry_lasts_while_a_process_holds_its_output() {
    let text = entry("late", "(sleep 3; echo bad) &", "FAIL_REGULAR_EXPRESSION bad")
        + &entry("held", "sleep 90 &", "TIMEOUT 1");
    let dir = tree(&text);
    dir.rlit(&[]).exits(1).gives("late", "FAIL").gives("held", "TIMEOUT");
}
