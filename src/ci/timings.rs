//! `--timings`: what an earlier run's results file can teach a machine that has no history.

use crate::format::Instance;
use crate::report::Run;
use crate::select::times::{self, Time, Times};
use rlit_verdict::Learned;
use rlit_verdict::{TestName, TestResult};
use std::collections::HashMap;

/// What was learned of each test's device memory.
pub fn learned(run: &Run) -> HashMap<TestName, Learned> {
    let learned = |result: &TestResult| Some((result.name.clone(), result.notes.as_ref()?.learned.clone()?));
    run.results.iter().filter_map(learned).collect()
}

/// Adds the run's times and failures to `.lit_test_times.txt`, for the instances that have no entry there.
pub fn restore_times(run: &Run, instances: &[Instance]) {
    let was_tried = |result: &&TestResult| super::is_timed(result) && result.verdict().reason().is_none();
    let earlier: HashMap<_, _> = run.results.iter().filter(was_tried).map(|result| (&result.name, result)).collect();
    let local = Times::read(instances.iter().map(|instance| instance.test.suite()));
    let unknown = instances.iter().filter(|instance| local.usual(instance).is_none());
    times::record(unknown.filter_map(|instance| {
        let result = earlier.get(&instance.name())?;
        let time = if result.verdict().is_failure() { Time::failed } else { Time::passed };
        Some((instance, time(result.last.elapsed)))
    }));
}
