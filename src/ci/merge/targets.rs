//! Keeps apart the results that have one plain name and come from different targets, as a CTest entry's may.

use super::part::Part;
use rlit_verdict::{TestResult, Verdict};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

type Test = (Arc<str>, Arc<str>);

fn test(result: &TestResult) -> Test {
    (result.name.suite.clone(), result.name.path.clone())
}

/// Where the parts have a test on several targets, makes each target part of the name. Other tests keep their names.
pub fn name_where_they_differ(parts: &mut [Part]) {
    // A job that only builds knows no target for such a test.
    let says_where = |result: &TestResult, only_builds: bool| {
        *result.verdict() != Verdict::Excluded && !(only_builds && result.target().is_none())
    };
    let (mut first_seen, mut named) = (HashMap::new(), HashSet::new());
    for Part { run, .. } in parts.iter() {
        for result in run.results.iter().filter(|result| says_where(result, run.info.build_only)) {
            let first = first_seen.entry(test(result)).or_insert(&result.implied_target);
            if result.name.target.is_some() || **first != result.implied_target {
                named.insert(test(result));
            }
        }
    }
    for Part { run, .. } in parts {
        let only_builds = run.info.build_only;
        run.results.retain(|result| {
            says_where(result, only_builds) || result.verdict().reason().is_none() || !named.contains(&test(result))
        });
        let mut has_renamed = false;
        for result in run.results.iter_mut().filter(|it| it.implied_target.is_some() && named.contains(&test(it))) {
            (result.name.target, has_renamed) = (result.implied_target.take(), true);
        }
        // The command that runs a test again must give it the name that it now has.
        let archs: BTreeSet<_> = run.info.devices.iter().map(|device| &*device.arch).collect();
        for command in run.info.commands.iter_mut().filter(|_| has_renamed && !archs.is_empty()) {
            command.words.push(format!("--arch={}", Vec::from_iter(archs.iter().copied()).join(",")));
        }
    }
}
