//! A run's results in groups, as the summaries count them.

use super::{left_out, view};
use crate::outcome::{TestResult, Verdict};
use crate::text::count;
use std::collections::{BTreeMap, HashMap};

/// Results that share a verdict; never empty.
pub type Group<'a> = Vec<&'a TestResult>;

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

    /// The tests that did not run, by code and reason, the largest group first.
    pub fn reasons(&self) -> Vec<Group<'a>> {
        let mut groups = HashMap::<_, Group>::new();
        for result in self.groups.iter().flatten() {
            if let Some(reason) = result.verdict().reason() {
                let group = groups.entry((result.verdict().code(), &*reason.text));
                group.or_default().push(result);
            }
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(key, group)| (std::cmp::Reverse(group.len()), *key));
        groups.into_iter().map(|(_, group)| group).collect()
    }

    /// The warning for a run in which every selected test was unsupported or skipped.
    pub fn nothing_ran(&self) -> Option<String> {
        let mut skipped = 0;
        for verdict in self.groups.iter().flatten().map(|result| result.verdict()) {
            // Under that mode, building is all that was asked for.
            let built = view::reason(verdict).is_some_and(|why| why.ends_with("--mode build-only"));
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
