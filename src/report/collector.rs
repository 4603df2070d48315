//! Gathers the results of a run for the reports that are written at its end.

use super::logs::{Logs, Wanted};
use super::view;
use crate::outcome::TestResult;

pub struct Collector {
    pub results: Vec<TestResult>,
    pub logs: Logs,
}

impl Collector {
    pub fn new(expected_results: usize, wanted: Wanted) -> Collector {
        Collector { results: Vec::with_capacity(expected_results), logs: Logs::new(wanted) }
    }

    pub fn add(&mut self, result: TestResult) {
        for mut result in with_cases_in_place(result) {
            self.logs.take(self.results.len(), &mut result);
            self.results.push(result);
        }
    }
}

/// Replaces the result of a GoogleTest shard by the results of its cases.
/// A shard that failed while none of its cases did is kept too, so that the failure is not lost.
fn with_cases_in_place(mut whole: TestResult) -> impl Iterator<Item = TestResult> {
    let extra = whole.last.extra.as_mut().filter(|extra| extra.replaced);
    let cases = extra.map(|extra| std::mem::take(&mut extra.cases));
    let stays = cases
        .as_ref()
        .is_none_or(|cases| whole.verdict().is_failure() && !cases.iter().any(|case| case.verdict().is_failure()));
    let mut cases = cases.unwrap_or_default();

    let mut clock = whole.last.started;
    for case in &mut cases {
        case.last.started = clock;
        case.last.worker = whole.last.worker;
        clock += case.last.elapsed;
    }
    // The lease is counted once, on the first case.
    if let Some(first) = cases.first_mut().filter(|_| !stays)
        && let Some(lease) = view::lease(&whole.last)
    {
        first.last.extra_mut().lease = Some(lease.clone());
    }
    cases.into_iter().chain(stays.then_some(whole))
}
