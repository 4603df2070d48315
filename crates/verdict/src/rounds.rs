//! The verdict of a test whose rounds of `--stress` ran in several series, each of which has a verdict.

use super::{Attempt, TestResult, Verdict};
use std::cmp::Reverse;
use std::time::Duration;

/// The gravest series decides, and of two that are alike the one that came first. `None` if there is no series.
pub fn join_rounds(mut series: Vec<TestResult>) -> Option<TestResult> {
    let gravity = |verdict: &Verdict| match verdict {
        _ if verdict.is_failure() => 3,
        Verdict::Skipped(_) | Verdict::Unsupported(_) | Verdict::Excluded => 2,
        Verdict::FlakyPass => 1,
        _ => 0,
    };
    series.sort_by_key(|it| (Reverse(gravity(it.verdict())), it.last.started));
    let mut series = series.into_iter();
    let mut whole = series.next()?;
    let has_begun =
        |attempt: &Attempt| attempt.elapsed > Duration::ZERO || !matches!(attempt.verdict, Verdict::Skipped(_));
    for other in series {
        whole.allowed_attempts = whole.allowed_attempts.saturating_add(other.allowed_attempts);
        whole.earlier.extend(other.earlier.into_iter().chain([other.last.0]).filter(has_begun));
    }
    whole.earlier.sort_by_key(|attempt| attempt.started);
    Some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Decided, TestName};

    fn series(code: &str) -> TestResult {
        let mut attempt = Attempt::new(Verdict::from_code(code, "why".into()).unwrap(), "");
        attempt.elapsed = Duration::from_secs(1);
        TestResult {
            name: TestName { suite: "s".into(), path: "a".into(), target: None },
            source_root: std::path::Path::new("").into(),
            backend: "host".into(),
            implied_target: None,
            last: Decided(attempt),
            earlier: Vec::new(),
            allowed_attempts: 1,
            notes: None,
        }
    }

    #[test]
    fn no_series_hides_a_failure_of_another_and_a_pass_needs_them_all() {
        let codes = ["PASS", "FLAKYPASS", "XFAIL", "SKIPPED", "UNSUPPORTED", "FAIL", "TIMEOUT", "UNRESOLVED", "XPASS"];
        for (a, b, c) in codes.iter().flat_map(|a| codes.iter().flat_map(move |b| codes.map(|c| (*a, *b, c)))) {
            let parts = Vec::from([a, b, c].map(series));
            let has_failure = parts.iter().any(|part| part.verdict().is_failure());
            let whole = join_rounds(parts).unwrap();
            assert_eq!((whole.verdict().is_failure(), whole.attempts().count()), (has_failure, 3), "{a} {b} {c}");
            assert!(*whole.verdict() != Verdict::Pass || [a, b, c].iter().all(|it| ["PASS", "XFAIL"].contains(it)));
        }
    }
}
