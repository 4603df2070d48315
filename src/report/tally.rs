//! A run's results in groups, as the summaries count them.

use super::{RunInfo, left_out, notes, view};
use rlit_base::text::count;
use rlit_verdict::{TestResult, Verdict};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Results that share a verdict; never empty.
pub type Group<'a> = Vec<&'a TestResult>;

/// Results that share a verdict and a reason for it.
pub struct ReasonGroup<'a> {
    pub reason: Cow<'a, str>,
    pub results: Group<'a>,
}

impl ReasonGroup<'_> {
    pub fn verdict(&self) -> &Verdict {
        self.results[0].verdict()
    }
}

/// Groups the results that have a reason, the largest group first.
pub fn by_reason<'a>(
    results: impl Iterator<Item = &'a TestResult>,
    reason_of: impl Fn(&'a TestResult) -> Option<Cow<'a, str>>,
) -> Vec<ReasonGroup<'a>> {
    let mut groups = BTreeMap::<_, Group>::new();
    for result in results {
        if let Some(reason) = reason_of(result) {
            groups.entry((result.verdict().code(), reason)).or_default().push(result);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().map(|((_, reason), results)| ReasonGroup { reason, results }).collect();
    groups.sort_by_key(|group| Reverse(group.results.len()));
    groups
}

pub fn by_name<'a>(results: &[&'a TestResult]) -> Vec<&'a TestResult> {
    let mut sorted = results.to_vec();
    sorted.sort_by(|a, b| view::compare_names(&a.name, &b.name));
    sorted
}

/// A run's results by result code, in the order of the summary.
pub struct Tally<'a> {
    pub groups: Vec<Group<'a>>,
}

impl<'a> Tally<'a> {
    pub fn of(results: &'a [TestResult]) -> Tally<'a> {
        let mut groups = BTreeMap::<_, Group>::new();
        for result in results {
            let group = groups.entry(rank(result.verdict()));
            group.or_default().push(result);
        }
        Tally { groups: groups.into_values().collect() }
    }

    pub fn results(&self) -> impl Iterator<Item = &'a TestResult> {
        self.groups.iter().flatten().copied()
    }

    /// The tests that failed as a rule expects, or that passed against it, by the rule's reason.
    pub fn known_failures(&self, verdict: &Verdict) -> Vec<ReasonGroup<'a>> {
        let results = self.results().filter(|result| result.verdict() == verdict);
        by_reason(results, |result| notes::rule_reason(result).map(Cow::from))
    }

    /// The failures that do not count against the run, by their rule's reason.
    pub fn quarantined(&self) -> Vec<ReasonGroup<'a>> {
        let results = self.results().filter(|result| result.verdict().is_failure() && !result.is_red());
        by_reason(results, |result| Some(notes::rule_reason(result).unwrap_or("no reason is given").into()))
    }

    /// A sentence on how many passes came from the cache, if any did.
    pub fn cached(&self) -> Option<String> {
        let cached = self.results().filter(|result| notes::is_cached(result)).count();
        let is_fresh = |result: &&TestResult| *result.verdict() == Verdict::Pass && !notes::is_cached(result);
        let fresh = self.results().filter(is_fresh).count();
        (cached > 0).then(|| format!("Of the tests that passed, {cached} came from the cache and {fresh} ran now."))
    }

    /// The warning for a run in which every selected test was unsupported or skipped.
    pub fn nothing_ran(&self, info: &RunInfo) -> Option<String> {
        let mut skipped = 0;
        for result in self.results() {
            let verdict = result.verdict();
            // In a build-only run, building is all that the user asked for.
            let built = info.build_only && result.last.extra.as_ref().is_some_and(|extra| extra.built);
            if built || !left_out(verdict) {
                return None;
            }
            skipped += usize::from(verdict.reason().is_some());
        }
        (skipped > 0).then(|| {
            let tests = count(skipped, "test");
            format!("NO TEST RAN: {tests} selected, all unsupported or skipped")
        })
    }
}

/// Built-in codes keep lit's order; those of a Python format follow, failures last.
fn rank(verdict: &Verdict) -> (u8, &str) {
    let place = match verdict {
        Verdict::Excluded => 0,
        Verdict::Skipped(_) => 1,
        Verdict::Unsupported(_) => 2,
        Verdict::Pass => 3,
        Verdict::FlakyPass => 4,
        Verdict::Fixed => 5,
        Verdict::XFail => 6,
        Verdict::Unresolved => 7,
        Verdict::Timeout => 8,
        Verdict::Fail => 9,
        Verdict::XPass => 10,
        Verdict::Custom(code) => return (11 + u8::from(code.is_failure), &code.name),
    };
    (place, "")
}
