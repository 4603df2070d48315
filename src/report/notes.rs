//! The notes on a result (its remark, labels, job and the like) as the reports word them.

use rlit_verdict::{Notes, TestResult};
use std::borrow::Cow;

/// Each note as a name and a value. A name occurs once for each label and each culprit.
pub fn pairs(result: &TestResult) -> Vec<(&'static str, &str)> {
    let Some(notes) = &result.notes else {
        return Vec::new();
    };
    let mut pairs = Vec::new();
    pairs.extend(notes.cached.then_some(("cached", "true")));
    pairs.extend(notes.quarantined.then_some(("quarantined", "true")));
    pairs.extend(notes.remark.as_deref().map(|remark| ("remark", remark)));
    pairs.extend(notes.rule_reason.as_deref().map(|reason| ("rule", reason)));
    pairs.extend(notes.culprits.iter().map(|culprit| ("culprit", &**culprit)));
    pairs.extend(notes.job.as_deref().map(|job| ("job", job)));
    pairs.extend(notes.host.as_deref().map(|host| ("host", host)));
    pairs.extend(notes.labels.iter().map(|label| ("label", &**label)));
    pairs
}

/// Each note as `name: value`.
pub fn lines(result: &TestResult) -> Vec<String> {
    pairs(result).into_iter().map(|(name, value)| format!("{name}: {value}")).collect()
}

fn of(result: &TestResult) -> Option<&Notes> {
    result.notes.as_deref()
}

pub fn is_cached(result: &TestResult) -> bool {
    of(result).is_some_and(|notes| notes.cached)
}

pub fn was_stopped(result: &TestResult) -> bool {
    of(result).is_some_and(|notes| notes.stopped)
}

pub fn remark(result: &TestResult) -> Option<Cow<'_, str>> {
    of(result)?.remark.as_deref().map(Cow::from)
}

pub fn rule_reason(result: &TestResult) -> Option<&str> {
    of(result)?.rule_reason.as_deref()
}

/// Why the test did not run, followed by its rule's reason unless the text already has that.
pub fn why_not_run(result: &TestResult) -> Option<Cow<'_, str>> {
    let why = &*result.verdict().reason()?.text;
    Some(match rule_reason(result) {
        Some(rule) if !why.contains(rule) => format!("{why} ({rule})").into(),
        _ => why.into(),
    })
}
