//! What a test's own directives, its config and its rules say together.

use super::gate::Gate;
use crate::config::Rule;
use rlit_script::{Condition, Script};
use std::sync::Arc;

/// The rules that apply to one test, in order. Most tests have none, and then this takes no allocation.
#[derive(Clone, Default)]
pub struct AppliedRules(Option<Arc<Vec<Arc<Rule>>>>);

impl AppliedRules {
    pub fn new(rules: Vec<Arc<Rule>>) -> AppliedRules {
        AppliedRules((!rules.is_empty()).then(|| Arc::new(rules)))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Rule> {
        self.0.iter().flat_map(|rules| rules.iter().map(|rule| &**rule))
    }

    /// A setting, from the last rule that has it.
    pub fn last<'a, T>(&'a self, setting: impl Fn(&'a Rule) -> Option<T>) -> Option<T> {
        self.iter().rev().find_map(setting)
    }

    pub fn env(&self) -> &[(String, String)] {
        self.last(|rule| rule.env.as_deref()).unwrap_or_default()
    }

    /// The reasons of all the rules, as one text.
    pub fn reason(&self) -> Option<Arc<str>> {
        let reasons: indexmap::IndexSet<&str> = self.iter().filter_map(|rule| rule.reason.as_deref()).collect();
        (!reasons.is_empty()).then(|| rlit_base::text::shared(&Vec::from_iter(reasons).join("; ")))
    }
}

/// A test's `REQUIRES:`, `UNSUPPORTED:` and `XFAIL:` items, followed by those of its rules.
pub struct Conditions<'a> {
    pub requires: Vec<&'a Condition>,
    pub unsupported: Vec<&'a Condition>,
    pub xfail: Vec<&'a Condition>,
}

impl<'a> Conditions<'a> {
    pub fn of(script: &'a Script, rules: &'a AppliedRules) -> Conditions<'a> {
        let joined = |own: &'a [Condition], of_rule: fn(&Rule) -> &[Condition]| {
            own.iter().chain(rules.iter().flat_map(of_rule)).collect()
        };
        Conditions {
            requires: joined(&script.requires, |rule| &rule.requires),
            unsupported: joined(&script.unsupported, |rule| &rule.unsupported),
            xfail: joined(&script.xfail, |rule| &rule.xfail),
        }
    }

    pub fn gate(&self) -> Gate<'_> {
        Gate { requires: &self.requires, unsupported: &self.unsupported }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Condition> {
        self.requires.iter().chain(&self.unsupported).chain(&self.xfail).copied()
    }
}
