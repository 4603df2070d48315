//! Rules and names on the command line that apply to no test. Only a search of whole suites can tell that.

use crate::config::{Rule, Rules};
use crate::format::Instance;
use crate::plan;
use rlit_base::diag::{self, Level};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

/// Each rule that is in force for these instances, and whether it has matched a test.
pub fn distinct_rules<'a>(
    instances: impl Iterator<Item = &'a Instance>,
    from_flags: &'a Rules,
) -> Vec<(&'a Rule, bool)> {
    let mut last = std::ptr::null();
    let of_folders = instances.map(|instance| &*instance.test.config().rules);
    let of_folders = of_folders.filter(|&rules| !std::ptr::eq(std::mem::replace(&mut last, rules), rules));
    // The variants of a suite each have a copy of a rule, and one match among them is enough.
    let mut by_place = BTreeMap::new();
    for rule in of_folders.chain([from_flags]).flat_map(Rules::all) {
        by_place.entry((&rule.at.file, rule.at.line)).or_insert((&**rule, false)).1 |=
            rule.matched.load(Ordering::Relaxed);
    }
    by_place.into_values().collect()
}

/// Warns of each rule that has matched no test, and returns them as the summary lists them.
pub fn rules<'a>(instances: impl Iterator<Item = &'a Instance>, from_flags: &'a Rules) -> Vec<String> {
    let describe = |(rule, _): (&Rule, bool)| {
        let globs = rule.tests.join(", ");
        diag::emit(Level::Warning, Some(&rule.at), format_args!("this rule matches no test: {globs}"));
        format!("{}: {globs}", rule.at)
    };
    distinct_rules(instances, from_flags).into_iter().filter(|(_, matched)| !matched).map(describe).collect()
}

/// Warns of each name given to `--xfail` or its kin that no test has.
pub fn warn_of_names<'a, I: Iterator<Item = &'a Instance>>(instances: impl Fn() -> I, options: &plan::Options) {
    let lists = [
        ("--xfail", &options.xfail),
        ("--xfail-not", &options.xfail_not),
        ("--unsupported", &options.unsupported),
        ("--unsupported-not", &options.unsupported_not),
    ];
    for (flag, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
        for instance in instances() {
            names.has(&instance.name(), instance.test.format.case_name());
        }
        names.unseen().iter().for_each(|name| diag::warn(format_args!("{flag}: no test is named '{name}'")));
    }
}
