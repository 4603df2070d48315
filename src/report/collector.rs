//! Gathers the results of a run for the reports that are written at its end.

use super::logs::{Logs, Wanted};
use super::view;
use crate::event::Event;
use rlit_verdict::{TestResult, Verdict};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Collector {
    pub results: Vec<TestResult>,
    pub logs: Logs,
}

impl Collector {
    pub fn new(expected_results: usize, wanted: Wanted) -> Collector {
        Collector { results: Vec::with_capacity(expected_results), logs: Logs::new(wanted) }
    }

    /// Keeps the event's result, if it has one.
    pub fn take(&mut self, event: Event) {
        match event {
            Event::Finished(_, result) => self.add(result),
            Event::Abandoned(_, mut result) => {
                result.notes_mut().stopped = true;
                self.add(result);
            }
            Event::Unplanned(mut result) => {
                result.notes_mut().outside = true;
                self.add(result);
            }
            _ => {}
        }
    }

    /// Notes on each failure outside any test which tests lead to it: those below its own path, as a program's cases
    /// are, or else those of the nearest folder above it that has any.
    pub fn place_outside_failures(&mut self) {
        let is_unplaced = |it: &TestResult| it.notes.as_ref().is_some_and(|it| it.outside && it.part_of.is_none());
        if !self.results.iter().any(is_unplaced) {
            return;
        }
        let tests = self.results.iter().filter(|it| !is_unplaced(it) && *it.verdict() != Verdict::Excluded);
        let tests: BTreeSet<_> = tests.map(|it| (it.name.suite.clone(), it.name.path.clone())).collect();
        for result in self.results.iter_mut().filter(|it| is_unplaced(it)) {
            let (suite, path) = (&result.name.suite, format!("{}/", result.name.path));
            let has_tests = |start: &Arc<str>| {
                let next = tests.range((suite.clone(), start.clone())..).next();
                next.is_some_and(|next| next.0 == *suite && next.1.starts_with(&**start))
            };
            let start = path.rmatch_indices('/').map(|(end, _)| Arc::from(&path[..=end])).find(has_tests);
            result.notes_mut().part_of = Some(start.unwrap_or_default());
        }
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
    let is_replaced = whole.last.extra.as_ref().is_some_and(|extra| extra.replaced);
    let cases = is_replaced.then(|| std::mem::take(&mut whole.last.extra_mut().cases));
    let stays = cases
        .as_ref()
        .is_none_or(|cases| whole.verdict().is_failure() && !cases.iter().any(|case| case.verdict().is_failure()));
    let mut cases = cases.unwrap_or_default();

    let mut clock = whole.last.started;
    let program = (!cases.is_empty()).then(|| Arc::from(program_of_shard(&whole.name.path)));
    for case in &mut cases {
        case.notes_mut().part_of = program.clone();
        case.last.place(clock, whole.last.worker);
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

/// `unit/a-test/` for the shard `unit/a-test/0/4`. A program that is not sharded has its own path.
fn program_of_shard(path: &str) -> &str {
    let without_number = |path| str::rsplit_once(path, '/').filter(|(_, last)| last.parse::<u32>().is_ok());
    let program = without_number(path).and_then(|(rest, _)| without_number(rest));
    program.map_or(path, |(program, _)| &path[..=program.len()])
}
