//! What a test's own directives, its config and its rules say together.

use super::gate::Gate;
use super::need::Lock;
use crate::config::{Given, Rule};
use rlit_script::{Condition, Script};
use std::sync::Arc;

/// The rules that apply to one test, in order, and what the command line gives it. Most tests have neither, and then
/// this takes no allocation.
#[derive(Clone, Default)]
pub struct AppliedRules(Option<Arc<Applied>>);

struct Applied {
    rules: Vec<Arc<Rule>>,
    given: Option<Arc<Given>>,
    /// Those of the last rule that has any, and then those of `--env`.
    env: Vec<(String, String)>,
}

impl AppliedRules {
    pub fn new(rules: Vec<Arc<Rule>>) -> AppliedRules {
        AppliedRules::with_given(rules, None)
    }

    pub fn with_given(rules: Vec<Arc<Rule>>, given: Option<&Arc<Given>>) -> AppliedRules {
        let given = given.filter(|given| !given.is_empty()).cloned();
        if rules.is_empty() && given.is_none() {
            return AppliedRules(None);
        }
        let of_rule = rules.iter().rev().find_map(|rule| rule.env.as_ref());
        let all = of_rule.into_iter().chain(given.as_ref().map(|given| &given.env)).flatten().cloned();
        let env = indexmap::IndexMap::<String, String>::from_iter(all).into_iter().collect();
        AppliedRules(Some(Arc::new(Applied { rules, given, env })))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Rule> {
        self.0.iter().flat_map(|applied| applied.rules.iter().map(|rule| &**rule))
    }

    /// A setting, from the last rule that has it.
    pub fn last<'a, T>(&'a self, setting: impl Fn(&'a Rule) -> Option<T>) -> Option<T> {
        self.iter().rev().find_map(setting)
    }

    pub fn env(&self) -> &[(String, String)] {
        self.0.as_ref().map_or(&[], |applied| &applied.env)
    }

    /// `--env` and `--test-arg`, if either was given.
    pub fn given(&self) -> Option<&Given> {
        self.0.as_ref()?.given.as_deref()
    }

    /// `--test-arg`.
    pub fn arguments(&self) -> &[String] {
        self.given().map_or(&[], |given| &given.arguments)
    }

    pub fn is_quarantined(&self) -> bool {
        self.last(|rule| rule.quarantine) == Some(true)
    }

    /// Each lock of the rules, once.
    pub fn locks(&self) -> impl Iterator<Item = Lock> {
        let names = std::collections::BTreeSet::from_iter(self.iter().flat_map(|rule| &rule.locks));
        names.into_iter().map(|name| Lock { name: name.clone(), amount: 1, capacity: 1 })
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
