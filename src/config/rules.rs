//! Rules: what a config or a `--rules` file says about tests that cannot say it themselves.

use super::globs::Globs;
use rlit_base::diag::Location;
use rlit_script::Condition;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// One `[[rule]]` table.
#[derive(Debug)]
pub struct Rule {
    pub at: Location,
    pub tests: Vec<String>,
    pub except: Vec<String>,
    pub requires: Vec<Condition>,
    pub unsupported: Vec<Condition>,
    pub xfail: Vec<Condition>,
    /// Narrows `xfail` to the failures and timeouts whose log it matches.
    pub fails_with: Option<regex::bytes::Regex>,
    pub quarantine: Option<bool>,
    pub locks: Vec<Arc<str>>,
    /// Seconds; 0 is no limit.
    pub timeout: Option<u32>,
    pub retries: Option<u32>,
    pub env: Option<Vec<(String, String)>>,
    pub isolate: Option<bool>,
    pub cache: Option<bool>,
    pub warm: Option<bool>,
    pub labels: Vec<Arc<str>>,
    pub reason: Option<Arc<str>>,
    /// Set once the rule has been found to apply to some test.
    pub matched: AtomicBool,
}

/// The rules in force in a folder, in the order written.
#[derive(Default)]
pub struct Rules {
    list: Vec<Arc<Rule>>,
    /// Built on first use, so that matching a name costs about the same however many rules there are.
    index: OnceLock<Index>,
}

struct Index {
    globs: Globs,
    /// What each glob stands for, in the order of `globs`.
    patterns: Vec<Pattern>,
}

struct Pattern {
    rule: usize,
    /// Which item of the rule's `tests` it is part of; `None` for an item of `except`.
    item: Option<usize>,
    /// It is one part of a `--gtest_filter` pattern, and so applies only to a case's own name.
    in_filter: bool,
    /// It follows the `-` of such a pattern.
    negative: bool,
}

impl Rules {
    /// These rules, followed by `more`.
    pub fn with(&self, more: impl IntoIterator<Item = Arc<Rule>>) -> Arc<Rules> {
        Arc::new(Rules { list: self.list.iter().cloned().chain(more).collect(), index: OnceLock::new() })
    }

    pub fn all(&self) -> &[Arc<Rule>] {
        &self.list
    }

    /// The rules that apply to the test at `path` in its suite. `case` is its own name in its framework, if it has one.
    pub fn matching(&self, path: &str, case: Option<&str>) -> Vec<Arc<Rule>> {
        self.matching_in(None, path, case)
    }

    /// As [`Rules::matching`], for a case of the CTest entry at the path `entry`. A glob may name either.
    pub fn matching_in(&self, entry: Option<&str>, path: &str, case: Option<&str>) -> Vec<Arc<Rule>> {
        if self.list.is_empty() {
            return Vec::new();
        }
        let index = self.index.get_or_init(|| Index::of(&self.list));
        let hits = |name: &str| index.globs.matching(name).into_iter().map(|glob| &index.patterns[glob]);
        let by_path = entry.into_iter().chain([path]).flat_map(hits).filter(|pattern| !pattern.in_filter);
        let hits: Vec<&Pattern> = by_path.chain(case.into_iter().flat_map(hits)).collect();

        let negated: HashSet<_> = hits.iter().filter(|hit| hit.negative).map(|hit| (hit.rule, hit.item)).collect();
        let standing = || hits.iter().filter(|hit| !(hit.in_filter && negated.contains(&(hit.rule, hit.item))));
        let excepted: HashSet<_> = standing().filter(|hit| hit.item.is_none()).map(|hit| hit.rule).collect();
        let mut rules: Vec<usize> = standing().map(|hit| hit.rule).filter(|rule| !excepted.contains(rule)).collect();
        rules.sort_unstable();
        rules.dedup();
        let rules: Vec<_> = rules.into_iter().map(|rule| self.list[rule].clone()).collect();
        rules.iter().for_each(|rule| rule.matched.store(true, Ordering::Relaxed));
        rules
    }
}

impl Index {
    fn of(rules: &[Arc<Rule>]) -> Index {
        let (mut globs, mut patterns) = (Vec::new(), Vec::new());
        for (position, rule) in rules.iter().enumerate() {
            let wanted = rule.tests.iter().enumerate().map(|(item, text)| (Some(item), text));
            for (item, text) in wanted.chain(rule.except.iter().map(|text| (None, text))) {
                let parts = filter_parts(text).into_iter().map(|(part, negative)| (part, true, negative));
                for (part, in_filter, negative) in [(text.as_str(), false, false)].into_iter().chain(parts) {
                    globs.push(part);
                    patterns.push(Pattern { rule: position, item, in_filter, negative });
                }
            }
        }
        Index { globs: Globs::new(&globs), patterns }
    }
}

/// The parts of `A.*:B.*-A.slow`, each with whether it follows the `-`. Empty if the text is a single glob.
fn filter_parts(text: &str) -> Vec<(&str, bool)> {
    let has_filter_shape = text.contains([':', '-']) && !text.contains([' ']) && !text.contains("::");
    // `gemm-*` is a glob for names with a hyphen. Read as a filter, it would mean "gemm, except everything".
    let (positive, negative) = text.split_once('-').unwrap_or((text, ""));
    let names_cases = |part: &str| part.is_empty() || part.contains(['.', '*']);
    if !has_filter_shape || !positive.split(':').all(names_cases) {
        return Vec::new();
    }
    let positive = if positive.is_empty() { "*" } else { positive };
    let wanted = positive.split(':').map(|part| (part, false));
    wanted.chain(negative.split(':').map(|part| (part, true))).filter(|(part, _)| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applies(tests: &[&str], except: &[&str], path: &str, case: Option<&str>) -> bool {
        let owned = |list: &[&str]| list.iter().map(|text| text.to_string()).collect();
        let rule = Rule {
            at: Location { file: "rules.toml".into(), line: 1 },
            tests: owned(tests),
            except: owned(except),
            requires: Vec::new(),
            unsupported: Vec::new(),
            xfail: Vec::new(),
            fails_with: None,
            quarantine: None,
            locks: Vec::new(),
            timeout: None,
            retries: None,
            env: None,
            isolate: None,
            cache: None,
            warm: None,
            labels: Vec::new(),
            reason: None,
            matched: AtomicBool::new(false),
        };
        !Rules::default().with([Arc::new(rule)]).matching(path, case).is_empty()
    }

    #[test]
    fn a_star_crosses_slashes_and_dots_and_brackets_are_plain() {
        assert!(applies(&["stress/*"], &[], "stress/deep/a.hip", None));
        assert!(applies(&["**[x]{1,2}"], &[], "a/b [x]{1,2}", None));
        assert!(!applies(&["stress"], &[], "stress/a.hip", None));
        assert!(!applies(&["*"], &["*.hip"], "stress/a.hip", None));
    }

    #[test]
    fn a_gtest_filter_can_be_pasted() {
        let case = |filter: &str, name| applies(&[filter], &[], "t/x", Some(name));
        assert!(case("A.*:B.one", "B.one") && case("A.*:B.one", "A.two") && !case("A.*:B.one", "B.two"));
        assert!(case("A.*-A.slow", "A.fast") && !case("A.*-A.slow", "A.slow"));
        assert!(case("-*.slow", "B.fast") && !case("-*.slow", "B.slow"));
        assert!(!applies(&["*-large.hip"], &[], "small.hip", None));
    }
}
