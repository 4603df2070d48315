//! `--timings`: what an earlier run's results file can teach a machine that has no history.

use crate::format::Instance;
use crate::report::Run;
use crate::select::times::{self, Time, Times};
use rlit_verdict::Learned;
use rlit_verdict::{TestName, TestResult};
use std::collections::HashMap;

/// The names that a result's test may have in another run, the likeliest first. In a suite with no backends, the target
/// is part of a name only under `--arch`, or in a merge of several targets.
pub fn names_of(result: &TestResult) -> impl Iterator<Item = TestName> {
    let other = result.target().map(|_| TestName { target: result.implied_target.clone(), ..result.name.clone() });
    [result.name.clone()].into_iter().chain(other)
}

/// What `value` gives for each result, under each of its names.
fn by_name<'a, T: Clone>(run: &'a Run, value: impl Fn(&'a TestResult) -> Option<T>) -> HashMap<TestName, T> {
    let mut values = HashMap::new();
    for (result, value) in run.results.iter().filter_map(|result| Some((result, value(result)?))) {
        names_of(result).skip(1).for_each(|name| _ = values.entry(name).or_insert_with(|| value.clone()));
        values.insert(result.name.clone(), value);
    }
    values
}

/// What was learned of each test's device memory.
pub fn learned(run: &Run) -> HashMap<TestName, Learned> {
    by_name(run, |result| result.notes.as_ref()?.learned.clone())
}

/// Adds the run's times and failures to `.lit_test_times.txt`, for the instances that have no entry there.
pub fn restore_times(run: &Run, instances: &[Instance]) {
    let was_tried = |result: &&TestResult| super::is_timed(result) && result.verdict().reason().is_none();
    let earlier = by_name(run, |result| Some(result).filter(was_tried));
    let local = Times::read(instances.iter().map(|instance| instance.test.suite()));
    let unknown = instances.iter().filter(|instance| local.usual(instance).is_none());
    times::record(unknown.filter_map(|instance| {
        let result = earlier.get(&instance.name())?;
        let time = if result.verdict().is_failure() { Time::failed } else { Time::passed };
        Some((instance, time(result.last.elapsed)))
    }));
}
