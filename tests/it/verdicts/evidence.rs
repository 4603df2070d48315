//! A failure is excused only if its own program gave a symptom, and rlit's readings agree.

use crate::scheduling::{await_file, hip_suite, hold_until, lease_pages, on_card, release};
use crate::support::fake_hip::FakeHip;
use crate::support::{Dir, Running, wait_until};

#[test]
fn words_outside_the_failing_programs_output_excuse_nothing_on_a_busy_card() {
    for shell in ["internal", "external"] {
        let dir = hip_suite(&format!("shell = \"{shell}\""));
        dir.write("test_out_of_memory.test", "RUN: %{run} echo wrong | FileCheck %s\nCHECK: out of memory\n");
        dir.write("expected.test", "RUN: not %{run} hold 100G 0\nRUN: %{run} false\n");
        dir.write("passed.test", "RUN: %{run} sh -c 'echo out of memory'\nRUN: %{run} false 'out of memory'\n");
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        let _outsider = hip.outsider(0, "5G");
        let answer = hip.rlit(&["--device-wait=0", "."]);
        assert_eq!(Vec::from_iter(answer.never_says("attempts").verdicts().into_values()), ["FAIL"; 3]);
    }
}

/// Runs `b.test`, whose program prints `words` and fails on its first attempt only, beside a test that holds `size`.
fn fails_once_beside(size: &str, config: &str, words: &str, args: &[&str]) -> crate::support::Answer {
    let dir = hip_suite(config);
    dir.write("a.test", format!("RUN: {}\n", hold_until(&dir, size, "tried")));
    let wait = await_file(&dir, "holds");
    dir.write("b.sh", format!("{wait}; test -e tried && exit 0; trap 'touch tried' EXIT; echo {words}; exit 1"));
    dir.write("b.test", "RUN: %{run} sh %S/b.sh\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let run = Running::start(hip.command(&[args, &["-j2", "."]].concat()));
    let lists_a_process =
        |page: &serde_json::Value| page["leases"].as_array().unwrap().iter().any(|it| it["pids"][0].is_u64());
    wait_until("rlit has measured the neighbour", || lease_pages(&dir).iter().any(lists_a_process));
    release(&dir, "holds");
    run.finish()
}

#[test]
fn a_program_that_says_it_ran_out_of_memory_is_believed_only_if_the_card_was_short() {
    fails_once_beside("6G", "", "out of memory", &[]).gives(&on_card("b"), "FLAKYPASS");
    fails_once_beside("1M", "", "out of memory", &[]).gives(&on_card("b"), "FAIL").never_says("attempts");
    fails_once_beside("1G", "", "out of memory", &[]).exits(1).gives(&on_card("b"), "FAIL");
    fails_once_beside("6G", "", "wrong answer", &["--stress=2"]).exits(1).gives(&on_card("b"), "FAIL");
}

#[test]
fn a_config_can_add_its_own_words_for_a_full_card() {
    fails_once_beside("6G", "", "the pool is dry", &[]).gives(&on_card("b"), "FAIL");
    let config = "out-of-memory-patterns = ['pool is dry$']";
    fails_once_beside("6G", config, "the pool is dry", &[]).gives(&on_card("b"), "FLAKYPASS");
}

#[test]
fn stress_excuses_nothing_that_it_could_not_run_again() {
    let dir = hip_suite("");
    dir.write("a.test", "RUN: %{run} hold 4G 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let _outsider = hip.outsider(0, "7G");
    hip.rlit(&["--device-wait=0", "."]).exits(1).gives(&on_card("a"), "SKIPPED");
    hip.rlit(&["--device-wait=0", "--stress=2", "."]).exits(1).gives(&on_card("a"), "FAIL");
}

/// A suite of one test, whose first line kills the card that it runs on.
fn on_dying_card(shell: &str, rest: &str) -> Dir {
    let dir = hip_suite(&format!("shell = \"{shell}\""));
    let text = format!("RUN: %{{run}} touch {}\n{rest}\n", dir.path("../fake-hip/dead-0").display());
    dir.write("a.test", &text);
    dir
}

#[test]
fn a_pass_or_an_expected_failure_does_not_stand_on_a_card_that_died() {
    for shell in ["internal", "external"] {
        for rest in ["RUN: not %{run} hold 1M 0", "RUN: not %{run} false", "XFAIL: *\nRUN: %{run} hold 1M 0"] {
            let dir = on_dying_card(shell, rest);
            let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["."]);
            assert_eq!((answer.status, &*answer.verdicts()[&on_card("a")]), (Some(1), "SKIPPED"), "{shell}: {rest}");
        }
    }
}

#[test]
fn a_failure_with_no_symptom_stands_though_its_card_died() {
    let dir = on_dying_card("internal", "RUN: %{run} sh -c 'test -e %t || { touch %t; exit 1; }'");
    FakeHip::new(&dir, &["gfx90a:8G"; 2]).rlit(&["."]).exits(1).gives(&on_card("a"), "FAIL");
}
