//! The only ways in which rlit may differ from a serial peer. Each is told by the kind of test and the flags alone.

use super::files::is_device_program;
use super::plan::{Entry, Format, Link, OUT_OF_MEMORY, SKIPS, Shape, Shortcut, Step, Suite, Trace, Trial};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// `[backends]` asks that a device test be left out where there is no card, and that `%{run}` skip on status 77.
    SkipThatTheConfigAsksFor,
    /// A TOML config asks that a test's processes end with it. A server for several tests belongs in its `setup`.
    ServerEndsWithItsTomlTest,
    /// Under `-j`, tests overlap as under `ctest -j` and `lit -j`, and cases are split over processes.
    UndeclaredOrderUnderJobs,
    /// The test that leaves a trace may be in the other shard.
    UndeclaredOrderAcrossShards,
    /// The test that leaves a trace passed, so it is not run again. ctest's `--rerun-failed` does the same.
    OrderAmongRerunFailures,
    /// Under `--by-case`, a one-case entry that passes thanks to an earlier case of its process looks like any pass.
    HelpedByItsBatch,
    /// A suite that names no device gets no leases, so under `-j` its tests crowd a card as under `lit -j`.
    CrowdedWithNoLease,
    /// A rare failure with the runtime's words for a full card looks like a shortage if the card is full, or if a
    /// neighbour came and went between two readings.
    RareFailureOnAFullCard,
    /// Where the batches of a program race, a rare failure among them looks like one more loser of the race.
    RareFailureAmongRacingBatches,
    /// One attempt of an entry has both a real lack of memory, which excuses it, and a rare failure.
    RareFailureDuringAShortage,
}

/// The code of a test that has no result.
pub const NOT_RUN: &str = "nothing";

fn is_hog(step: &Step) -> bool {
    matches!(step, Step::Hold { .. })
}

fn order_limit(trial: &Trial, suite: &Suite, entry: &Entry, step: Step) -> Option<Limit> {
    let (position, trace) = suite.cause_of(step)?;
    let cause = &suite.entries[position];
    let by_case = trial.has(Shortcut::ByCase);
    let is_one_test = cause.name == entry.name && trial.format == Format::Tree;
    if is_one_test && (!by_case || entry.must_fail) {
        return None;
    }
    if trace == Trace::Variable && trial.format == Format::Tree && !is_one_test {
        let can_share = [cause, entry].iter().all(|it| it.shape == Shape::OneCase && !it.must_fail);
        return (by_case && can_share && matches!(step, Step::Need(..))).then_some(Limit::HelpedByItsBatch);
    }
    let link = entry.follows.filter(|&(_, other)| other == position).map(|(link, _)| link);
    let limits = [
        (trial.format == Format::Toml && trace == Trace::Server, Limit::ServerEndsWithItsTomlTest),
        (trial.has(Shortcut::Jobs) && link.is_none(), Limit::UndeclaredOrderUnderJobs),
        (trial.has(Shortcut::Shard) && link.is_none(), Limit::UndeclaredOrderAcrossShards),
        (trial.has(Shortcut::RerunFailed) && link != Some(Link::Fixture), Limit::OrderAmongRerunFailures),
    ];
    limits.into_iter().find_map(|(applies, limit)| applies.then_some(limit))
}

/// Why rlit may give a test with this step the verdict `code`, whatever its peer gave.
pub fn limit(trial: &Trial, suite: &Suite, entry: &Entry, step: Step, code: &str) -> Option<Limit> {
    let has_run = trial.has_backend && trial.format == Format::Toml && is_device_program(step);
    let lacks_card = trial.cards == 0 && (has_run || trial.has_backend && is_hog(&step));
    let gives_77 = has_run && matches!(step, Step::End(SKIPS) | Step::TwoCards { without: SKIPS, .. });
    let asked = match code {
        "UNSUPPORTED" => lacks_card,
        "SKIPPED" => gives_77,
        NOT_RUN => trial.has(Shortcut::RerunFailed) && (lacks_card || gives_77),
        _ => false,
    };
    if asked {
        return Some(Limit::SkipThatTheConfigAsksFor);
    }
    let has_leases = trial.format == Format::Tree || trial.has_backend || trial.has(Shortcut::Device);
    let mut all_steps = trial.suites.iter().flat_map(|it| &it.entries).flat_map(|it| &it.steps);
    let has_company = trial.has(Shortcut::Jobs) && trial.cards > 0;
    let can_be_crowded = has_company && all_steps.any(is_hog);
    let is_divided = trial.has(Shortcut::Jobs)
        && (trial.format == Format::Program || (trial.has(Shortcut::ByCase) && entry.shape == Shape::Cases));
    let mut own_steps = suite.entries.iter().flat_map(|it| &it.steps);
    let can_race = is_divided && own_steps.any(|&step| suite.cause_of(step).is_some_and(|it| it.1 != Trace::Variable));
    let has_step = |entry: &Entry, is_wanted: &dyn Fn(&Step) -> bool| {
        suite.entries.iter().filter(|it| it.name == entry.name).flat_map(|it| &it.steps).any(is_wanted)
    };
    match step {
        Step::Hold { .. } if can_be_crowded && !has_leases => Some(Limit::CrowdedWithNoLease),
        Step::FailOnce(OUT_OF_MEMORY) if can_be_crowded || (has_company && has_leases) => {
            Some(Limit::RareFailureOnAFullCard)
        }
        Step::FailOnce(_) if can_race => Some(Limit::RareFailureAmongRacingBatches),
        Step::FailOnce(_) if has_company && trial.format == Format::Tree && has_step(entry, &is_hog) => {
            Some(Limit::RareFailureDuringAShortage)
        }
        _ => order_limit(trial, suite, entry, step),
    }
}
