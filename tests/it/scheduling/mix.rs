//! The cases of `tools/memory_mix.py`, on 1, 2 and 8 fake cards.

use super::*;
use crate::support::fake_hip::FakeHip;

/// How many tests take how many MiB, of cards of 140 GiB. One more is too large for them.
const MIX: [(usize, u64); 4] = [(32, 256), (16, 8 << 10), (10, 24 << 10), (5, 48 << 10)];

fn on_each_machine(case: impl Fn(&Dir, &FakeHip<'_>, usize) + Sync) {
    std::thread::scope(|scope| {
        for cards in [1, 2, 8] {
            let case = &case;
            scope.spawn(move || {
                let dir = Dir::suite("[backends.hip]");
                case(&dir, &FakeHip::new(&dir, &vec!["gfx90a:140G:cost=200M"; cards]), cards);
            });
        }
    });
}

/// `text` makes a test of its size.
fn write_mix(dir: &Dir, text: impl Fn(u64) -> String) {
    let mut sizes: Vec<_> = MIX.iter().flat_map(|&(count, mib)| vec![mib; count]).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut sizes);
    for (number, mib) in sizes.into_iter().enumerate() {
        dir.write(&format!("{number:02}.test"), text(mib));
    }
}

fn declared(mib: u64) -> String {
    format!("REQUIRES: gpu-mem>={mib}M\nRUN: %{{run}} hold {mib}M 0.1\n")
}

#[test]
fn prebuilt_or_compiled_nothing_fails_and_the_oversize_test_is_unsupported() {
    on_each_machine(|dir, hip, cards| {
        for build in ["", "RUN: cp %s %t\n"] {
            write_mix(dir, |mib| format!("{build}{}", declared(mib)));
            dir.write("oversize.test", declared(200 << 10));
            assert_counts(hip.rlit(&["-j16", "."]).exits(0), &[("PASS", 63), ("UNSUPPORTED", 1)]);
        }
        let allocations = hip.allocations();
        assert!((0..cards).all(|card| allocations.iter().any(|made| made.card == card)));
        assert!(allocations.iter().any(|made| made.holders > 1));
    });
}

#[test]
fn undeclared_nothing_fails_at_first_and_nothing_is_rerun_after() {
    on_each_machine(|dir, hip, _| {
        write_measured_hold(dir);
        write_mix(dir, |mib| format!("RUN: %{{run}} sh %S/measured.sh {mib}M %t\n"));
        let first = hip.rlit(&["-j16", "."]);
        assert!(first.exits(0).verdicts().values().all(|code| code.ends_with("PASS")));
        assert_counts(&hip.rlit(&["-j16", "."]), &[("PASS", 63)]);
    });
}

#[test]
fn beside_another_program_what_does_not_fit_is_skipped() {
    on_each_machine(|dir, hip, cards| {
        write_mix(dir, declared);
        let _outsiders: Vec<_> = (0..cards).map(|card| hip.outsider(card, "118G")).collect();
        let answer = hip.rlit(&["-j16", "--device-wait=1", "."]);
        assert_counts(answer.exits(1), &[("PASS", 48), ("SKIPPED", 15)]);
    });
}

#[test]
fn two_runs_at_once_do_not_fail_each_other() {
    on_each_machine(|dir, hip, _| {
        write_mix(dir, declared);
        let runs = [(); 2].map(|()| Running::start(hip.command(&["-j16", "--device-wait=0", "."])));
        for run in runs {
            assert_counts(&run.finish(), &[("PASS", 63)]);
        }
    });
}
