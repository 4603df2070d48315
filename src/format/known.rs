//! `fails-with`: which failures of a test are the ones that a rule expects.

use regex::bytes::Regex;
use rlit_verdict::{Attempt, Verdict};

pub struct KnownFailures {
    /// Of each rule whose `xfail` holds.
    pub patterns: Vec<Regex>,
    /// Something else, such as an `XFAIL:` line, expects any failure. The patterns then only add timeouts.
    pub covers_any: bool,
}

impl KnownFailures {
    /// Marks a failure whose log shows it to be a known one, and says in the log of any other that it is not.
    pub fn recognise(&self, attempt: &mut Attempt) {
        // The log of a shard holds those of all its cases, and one known failure must not cover another.
        let has_other = attempt.extra.iter().flat_map(|extra| &extra.cases).any(|case| case.verdict().is_failure());
        if has_other || !matches!(attempt.verdict(), Verdict::Fail | Verdict::Timeout) {
            return;
        }
        if self.patterns.iter().any(|pattern| pattern.is_match(&attempt.output)) {
            attempt.extra_mut().is_known_failure = true;
        } else if !self.covers_any {
            attempt.append("note: this is not the known failure: the log does not match the rule's fails-with");
        }
    }
}
