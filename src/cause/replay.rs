//! `--replay`: runs a failure again with all the tests that it had before and beside it.

use super::record::{Relation, span_of};
use super::scene::{Scene, Timing, some_names};
use super::trial::{Halt, Runner, Trial};
use rlit_base::text::count;
use rlit_verdict::TestResult;
use std::collections::HashSet;

/// What was learned of one failure.
pub struct Finding {
    /// Of a trial in which the test failed, if there was one.
    pub result: TestResult,
    /// For the user, a sentence or a command in each.
    pub lines: Vec<String>,
}

/// Stops at the first failure. Without `--stress`, a test gets one run, or one for each [`Timing`] if it had company.
pub fn replay(runner: &mut Runner, scene: &Scene<'_>, stress: Option<u32>) -> Result<Finding, Halt> {
    let timings = if scene.count(Relation::Beside) > 0 { &Timing::ALL[..] } else { &Timing::ALL[..1] };
    let most = stress.unwrap_or(timings.len() as u32) as usize;
    let mut never_beside: Vec<_> = overlapping_then(scene).filter(|_| scene.outside.is_none()).collect();
    let mut runs = 0;
    loop {
        let trial = runner.run(scene, &scene.all(), timings[runs % timings.len()])?;
        runs += 1;
        if let Some(reason) = trial.result.verdict().reason() {
            return Err(Halt::CannotRun(format!("it is {} here: {}", trial.result.verdict().code(), reason.text)));
        }
        let beside_now = overlapping_now(&trial);
        never_beside.retain(|name| !beside_now.contains(name));
        if trial.result.verdict().is_failure() {
            return Ok(Finding { result: trial.result, lines: vec![format!("It failed again, in run {runs}.")] });
        } else if runs >= most {
            let mut lines = vec![format!("It did not fail in {}. --stress N tries more often.", count(runs, "run"))];
            if !never_beside.is_empty() {
                lines
                    .push(format!("Not the same: these never overlapped with it: {}", some_names(never_beside.iter())));
            }
            return Ok(Finding { result: trial.result, lines });
        }
    }
}

/// This machine's names for the suspects that were running, or held a device, while the failing test did.
fn overlapping_then<'s>(scene: &'s Scene<'_>) -> impl Iterator<Item = String> + 's {
    let beside = scene.suspects.iter().filter(|it| it.relation == Relation::Beside);
    let overlapping = beside.filter(|it| it.recorded.from < scene.failure.until);
    overlapping.filter_map(|it| Some(it.recorded.instance?.name().to_string()))
}

fn overlapping_now(trial: &Trial) -> HashSet<String> {
    let (from, until) = span_of(&trial.result.last);
    let overlaps = |other: &&TestResult| span_of(&other.last).0 < until && from < span_of(&other.last).1;
    trial.others.values().filter(overlaps).map(|other| other.name.to_string()).collect()
}
