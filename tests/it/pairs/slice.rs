//! The run of `cargo test` is short, so this checks that a change to the generator leaves it the inputs that matter most.

use super::limits::limit;
use super::plan::{Earlier, Entry, FAILS, Format, SHORTCUTS, Shape, Shortcut, Step, Trace, Trial, trials};

/// The number of suites in a run with no `RLIT_CASES`.
pub const SLICE: u64 = 300;

/// Asserts that several trials of the slice have such a step, where no limit would excuse a wrong pass.
#[track_caller]
fn has(is_wanted: impl Fn(&Trial, &Entry, Step) -> bool) {
    let has_one = |trial: &Trial| {
        trial.suites.iter().any(|suite| {
            let mut steps = suite.entries.iter().flat_map(|entry| entry.steps.iter().map(move |&step| (entry, step)));
            steps.any(|(entry, step)| {
                let comes_first = |cause| suite.entries[..cause].iter().any(|it| it.name == entry.name);
                let is_plain = !entry.must_fail && !suite.cause_of(step).is_some_and(|(cause, _)| comes_first(cause));
                is_wanted(trial, entry, step) && is_plain && limit(trial, suite, entry, step, "PASS").is_none()
            })
        })
    };
    let count = trials(1, SLICE).filter(has_one).count();
    assert!(count >= 3, "only {count} trials");
}

#[test]
fn the_slice_has_every_pair_of_shortcuts() {
    for (first, second) in SHORTCUTS.iter().flat_map(|&first| SHORTCUTS.map(|second| (first, second))) {
        has(|trial, _, _| trial.has(first) && trial.has(second));
    }
}

#[test]
fn the_slice_has_each_kind_of_test_that_a_fast_default_gets_wrong() {
    let is_tree = |trial: &Trial| trial.format == Format::Tree;
    let is_undeclared =
        |trial: &Trial, entry: &Entry| is_tree(trial) && entry.steps.len() == 1 && entry.follows.is_none();
    let fails = |step| matches!(step, Step::End(FAILS) | Step::Crash | Step::Leak | Step::FailOnce(_));
    has(|trial, entry, step| is_undeclared(trial, entry) && matches!(step, Step::Mind(Trace::File, _)));
    has(|trial, entry, step| is_undeclared(trial, entry) && matches!(step, Step::Mind(Trace::Server, _)));
    has(|trial, _, step| is_tree(trial) && trial.cards == 4 && matches!(step, Step::TwoCards { with: FAILS, .. }));
    has(|trial, entry, step| {
        trial.has(Shortcut::ByCase) && entry.shape == Shape::OneCase && matches!(step, Step::FailOnce(_))
    });
    for earlier in [Earlier::OtherDivision, Earlier::DamagedRun, Earlier::Nothing] {
        has(|trial, _, step| trial.has(Shortcut::RerunFailed) && trial.earlier == earlier && fails(step));
    }
    has(|trial, _, step| trial.has_run_lines() && step == Step::WriteLate(3000));
    has(|trial, _, step| {
        let is_plain_run = trial.format == Format::Program && trial.shortcuts.is_empty();
        is_plain_run && matches!(step, Step::Mind(Trace::Variable, _) | Step::Need(Trace::Variable, _))
    });
}
