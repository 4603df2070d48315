//! `--rerun-failed`: the tests that failed when they last ran, and those that could hide a failure.
//!
//! A failure is *lost* if no test has its name any more: the test was renamed, split into cases or given another target,
//! or the failure was no test's own. Every test that has not run since then stands in for it.

use super::times::{Times, UNKNOWN_FAILURE};
use crate::format::Instance;
use rlit_base::diag;
use rlit_base::text::count;
use std::collections::{HashMap, HashSet};
use std::path::Path;

pub struct Rerun<'a> {
    times: &'a Times<'a>,
    by_exec_root: HashMap<&'a Path, Lost<'a>>,
}

/// The lost failures of one suite.
#[derive(Default)]
struct Lost<'a> {
    /// The line and the name of the newest.
    newest: (usize, &'a str),
    /// The line of the newest that could be any test's.
    of_any_test: Option<usize>,
    /// Their paths, with and without a target.
    paths: HashSet<&'a str>,
    /// The paths above those, such as that of a case's CTest entry.
    parents: HashSet<&'a str>,
}

fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

impl<'a> Rerun<'a> {
    /// Unless the `discovered` instances are the whole of their suites, a failure that none has may just lie elsewhere.
    /// Then only new tests and those of a related name stand in for it.
    pub fn new<'b>(times: &'a Times<'a>, discovered: impl Iterator<Item = &'b Instance>, is_whole: bool) -> Rerun<'a> {
        let failures = times.failures();
        let line = |it: &Instance| times.entry(it).filter(|entry| entry.seconds < 0.0).map(|entry| entry.line);
        let found: HashSet<_> = discovered.filter_map(|it| Some((&*it.test.suite().exec_root, line(it)?))).collect();
        let mut by_exec_root = HashMap::<_, Lost<'_>>::new();
        for ((root, key), line) in failures.into_iter().filter(|((root, _), line)| !found.contains(&(*root, *line))) {
            let lost = by_exec_root.entry(root).or_default();
            lost.newest = lost.newest.max((line, key));
            if is_whole || key == UNKNOWN_FAILURE {
                lost.of_any_test = lost.of_any_test.max(Some(line));
            }
            lost.paths.insert(key);
            lost.paths.extend(key.rsplit_once(" [").map(|(path, _)| path));
            lost.parents.extend(parents(key));
        }
        Rerun { times, by_exec_root }
    }

    /// The name of a lost failure that the instance stands in for.
    fn stands_in_for(&self, instance: &Instance) -> Option<&'a str> {
        let lost = self.by_exec_root.get(&*instance.test.suite().exec_root)?;
        let path = &*instance.test.path;
        let is_related = lost.parents.contains(path) || parents(path).chain([path]).any(|it| lost.paths.contains(it));
        let since = if is_related { Some(lost.newest.0) } else { lost.of_any_test };
        self.times.entry(instance).is_none_or(|entry| Some(entry.line) < since).then_some(lost.newest.1)
    }

    /// Whether each instance is to run. Says why, if that is more than the failures.
    ///
    /// A test with no record runs unless a failure is known. In a shard it always runs, since the tests may be dealt
    /// otherwise than last time, and it may have failed in another shard.
    pub fn choose(&self, instances: &[Instance], is_shard: bool) -> Vec<bool> {
        // A CTest tree has ctest's own record.
        let in_tree = |instance: &Instance| instance.test.format.links().map(|links| links.is_rerun);
        let mut chosen =
            Vec::from_iter(instances.iter().map(|it| in_tree(it).unwrap_or_else(|| self.times.of(it) < 0.0)));
        let (mut lost, mut added) = (None, 0);
        let wants_unrecorded = is_shard || !chosen.contains(&true);
        let is_open = |instance: &Instance| is_shard || in_tree(instance).is_none();
        for (instance, is_chosen) in instances.iter().zip(&mut chosen).filter(|(it, chosen)| !**chosen && is_open(it)) {
            let failure = self.stands_in_for(instance);
            lost = lost.or(failure);
            *is_chosen = failure.is_some() || (wants_unrecorded && self.times.entry(instance).is_none());
            added += usize::from(*is_chosen);
        }
        let tests = count(added, "test");
        match lost {
            Some(UNKNOWN_FAILURE) => diag::note(format!("a failure may not be on record, so rlit runs {tests} for it")),
            Some(name) => diag::note(format!("'{name}' failed but is not found, so rlit runs {tests} for it")),
            None if added > 0 && is_shard => diag::note("rlit also runs this shard's tests that have no record here"),
            None if added > 0 => diag::note(format!("no failure is on record, so rlit runs {tests} with no record")),
            None => {}
        }
        chosen
    }
}
