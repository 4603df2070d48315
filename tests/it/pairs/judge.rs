//! Compares rlit's report of a trial with its peer's.

use super::drivers::{Line, Report};
use super::files::{PROGRAM, case_name};
use super::limits::{Limit, NOT_RUN, limit};
use super::plan::{Entry, FAILS, Format, Link, Shortcut, Step, Suite, Trial};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    WronglyGreen,
    /// Any other difference in a run with no shortcut.
    OtherVerdict,
    WronglyRed,
    Within(Limit),
}

/// A difference, and the test that has it.
pub type Finding = (Difference, String);

pub fn is_failure(line: &Line) -> bool {
    !["PASS", "FLAKYPASS", "XFAIL", "SKIPPED", "UNSUPPORTED", "EXCLUDED"].contains(&line.code.as_str())
}

/// The steps on which the verdict of the test with this name depends.
fn steps_of<'a>(suite: &'a Suite, test: &str) -> Vec<(&'a Entry, Step)> {
    let mut steps = Vec::new();
    for entry in &suite.entries {
        for (position, &step) in entry.steps.iter().enumerate() {
            if test == entry.name || test == case_name(entry, position) || test == PROGRAM && step == Step::Leak {
                steps.push((entry, step));
            }
        }
        if let Some((Link::Fixture, set_up)) = entry.follows.filter(|_| test == entry.name) {
            steps.extend(steps_of(suite, &suite.entries[set_up].name));
        }
    }
    steps
}

fn judge_test(trial: &Trial, suite: &Suite, theirs: &Line, ours: &Report) -> Option<Finding> {
    // An entry that `--by-case` has split has a line for each case.
    let lines = || ours.lines.iter().filter(|line| line.suite == theirs.suite && line.test == theirs.test);
    let failure = lines().find(|line| is_failure(line));
    let code = failure.or(lines().next()).map_or(NOT_RUN, |line| &line.code);
    let may_be_left_out = trial.has(Shortcut::RerunFailed) && !is_failure(theirs);
    let difference = match (is_failure(theirs), failure.is_some()) {
        (true, false) => Difference::WronglyGreen,
        _ if trial.shortcuts.is_empty() && code != theirs.code => Difference::OtherVerdict,
        (false, true) => Difference::WronglyRed,
        _ if code == NOT_RUN && !may_be_left_out => Difference::OtherVerdict,
        _ => return None,
    };
    let steps = steps_of(suite, &theirs.test);
    // What one step may do is no excuse for losing the sure failure of another.
    let is_sure = |&(entry, step): &(&Entry, Step)| {
        let fails = matches!(step, Step::End(FAILS) | Step::Crash | Step::Leak | Step::FailOnce(_));
        fails && !entry.must_fail && limit(trial, suite, entry, step, code).is_none()
    };
    let limit = steps.iter().find_map(|&(entry, step)| limit(trial, suite, entry, step, code));
    let limit = limit.filter(|_| !steps.iter().any(is_sure));
    let shown = Vec::from_iter(steps.iter().map(|(entry, step)| {
        format!("{:?} {step:?}{}", entry.shape, if entry.must_fail { " that must fail" } else { "" })
    }));
    let text = format!("{} {}: peer {}, rlit {code}; {}", suite.name, theirs.test, theirs.code, shown.join(", "));
    Some((limit.map_or(difference, Difference::Within), text))
}

/// The findings in each suite.
pub fn judge(trial: &Trial, theirs: &Report, ours: &Report) -> Vec<Vec<Finding>> {
    let of_suite = |suite: &Suite| {
        let lines = Vec::from_iter(theirs.lines.iter().filter(|line| line.suite == suite.name));
        let is_whole = lines.len() == suite.entries.len() || trial.format == Format::Program && !lines.is_empty();
        assert!(is_whole, "the peer did not run seed {}:\n{}", trial.seed, theirs.transcript);
        Vec::from_iter(lines.into_iter().filter_map(|line| judge_test(trial, suite, line, ours)))
    };
    let mut findings = Vec::from_iter(trial.suites.iter().map(of_suite));

    // An exit status that the verdicts do not explain counts against the first suite.
    let has_failure = ours.lines.iter().any(is_failure);
    let is_explained = findings.iter().any(|its| !its.is_empty());
    if has_failure && !ours.is_red {
        findings[0].push((Difference::WronglyGreen, "the exit status".into()));
    } else if ours.is_red && !theirs.is_red && !is_explained {
        let difference = if trial.shortcuts.is_empty() { Difference::OtherVerdict } else { Difference::WronglyRed };
        findings[0].push((difference, "the exit status".into()));
    }
    findings
}
