//! What still counts of an attempt at a shard that Slurm ended early, and that was submitted again.

use crate::report::Run;
use rlit_verdict::{TestName, TestResult};
use std::collections::HashMap;
use std::time::Duration;

/// Slurm signals the tests along with rlit. A test that failed this shortly before the end may have died of that.
const MARGIN: Duration = Duration::from_secs(1);

/// Puts the failures that `lost` had before it was ended in the place of better results in `run`. Otherwise a
/// preemption would give a test that rarely fails a second chance.
pub fn keep_failures(lost: Run, run: &mut Run) {
    let ended = |result: &TestResult| result.last.started + result.last.elapsed;
    let tests = Vec::from_iter(lost.results.into_iter().filter(|it| !it.notes.as_ref().is_some_and(|it| it.outside)));
    let end = tests.iter().map(ended).max().unwrap_or_default();
    let is_earned =
        |it: &TestResult| it.verdict().is_failure() && !it.last.elapsed.is_zero() && ended(it) + MARGIN < end;
    let mut failures: HashMap<TestName, _> =
        tests.into_iter().filter(is_earned).map(|it| (it.name.clone(), it)).collect();
    for result in run.results.iter_mut().filter(|result| !result.verdict().is_failure()) {
        if let Some(mut failure) = failures.remove(&result.name) {
            failure.notes_mut().remark = Some("it failed in a job that Slurm later ended, and not in the next".into());
            *result = failure;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn run(tests: [(&str, f64); 3]) -> Run {
        let test = |(n, (code, elapsed))| json!({ "name": format!("s :: {n}"), "code": code, "elapsed": elapsed });
        let file = tempfile::NamedTempFile::new().unwrap();
        let tests = Vec::from_iter(tests.into_iter().enumerate().map(test));
        std::fs::write(&file, json!({ "tests": tests }).to_string()).unwrap();
        Run::read(file.path()).unwrap()
    }

    #[test]
    fn a_failure_stands_unless_the_end_of_its_job_may_have_caused_it() {
        let mut second = run([("PASS", 1.0); 3]);
        keep_failures(run([("FAIL", 2.0), ("FAIL", 9.9), ("SKIPPED", 10.0)]), &mut second);
        assert_eq!(Vec::from_iter(second.results.iter().map(|it| it.verdict().code())), ["FAIL", "PASS", "PASS"]);
    }
}
