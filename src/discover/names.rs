//! Inputs that are not paths on disk but names as rlit prints them: `SUITE :: PATH [TARGET]`, or any part of that
//! which includes the path. The path may lead into a test program, to one of its cases.

use super::locate::{Locator, Place};
use crate::config::Loader;
use crate::format::{Instance, Test};
use anyhow::Result;
use indexmap::IndexMap;
use rlit_base::diag;
use rlit_base::text;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What one input asks for below a file or folder.
pub struct Request<'a> {
    input: &'a Path,
    /// What follows the file or folder, without the slash: a case, a target, or both.
    rest: String,
}

/// The requests by the file or folder that has to be searched for them, so that each program is listed once.
pub type Requests<'a> = IndexMap<(usize, PathBuf), Vec<Request<'a>>>;

/// The targets that inputs have named, by suite and path. A test that is not in here runs on all of its targets.
#[derive(Default)]
pub struct NamedTargets(HashMap<(Arc<str>, Arc<str>), Vec<String>>);

/// Adds `input` to `requests` if it is a name. Otherwise it is a plain path, and this returns false.
pub fn take<'a>(
    input: &'a Path,
    loader: &mut Loader<'_>,
    locator: &mut Locator,
    requests: &mut Requests<'a>,
) -> Result<bool> {
    let Some(name) = input.to_str().filter(|_| input.symlink_metadata().is_err()) else { return Ok(false) };
    let mut found = Vec::new();
    if name.contains(" :: ") {
        let here = locator.locate(loader, Path::new("."))?;
        let is_loaded = loader.roots.iter().any(|root| name.starts_with(&format!("{} :: ", root.name)));
        // Searching a suite loads those that are nested in it.
        for place in here.iter().filter(|_| !is_loaded) {
            super::Walker::new(loader).search(place)?;
        }
        for (suite, root) in loader.roots.iter().enumerate() {
            if let Some(path) = name.strip_prefix(&format!("{} :: ", root.name)) {
                let (existing, rest) = split_at_disk(&root.source_root, path);
                let path = Path::new(existing).components().filter(|part| part.as_os_str() != ".").collect();
                found.push((Place { suite, path }, rest));
            }
        }
    }
    let (existing, rest) = split_at_disk(Path::new(""), name);
    if found.is_empty() && Path::new(existing).is_file() {
        found.extend(locator.locate(loader, Path::new(existing))?.into_iter().map(|place| (place, rest)));
    }
    for (place, rest) in &found {
        requests.entry((place.suite, place.path.clone())).or_default().push(Request { input, rest: rest.to_string() });
    }
    Ok(!found.is_empty())
}

/// The longest start of `path` that exists below `root`, and what follows it. Nothing follows a file on disk, so the
/// rest is not touched as a path: a case's name may hold `..` and slashes.
fn split_at_disk<'a>(root: &Path, path: &'a str) -> (&'a str, &'a str) {
    // In a pytest case's name, `::` follows the file.
    let ends = path
        .match_indices('/')
        .chain(path.match_indices("::"))
        .map(|(at, _)| at)
        .chain(path.rfind(" [").filter(|_| path.ends_with(']')));
    let mut ends: Vec<usize> = ends.chain([path.len()]).collect();
    ends.sort_unstable();
    let mut existing = 0;
    for end in ends {
        match root.join(&path[..end]).metadata() {
            Ok(metadata) if !metadata.is_dir() => {
                return (&path[..end], path[end..].strip_prefix('/').unwrap_or(&path[end..]));
            }
            Ok(_) => existing = end,
            Err(_) => {}
        }
    }
    (&path[..existing], path[existing..].strip_prefix('/').unwrap_or(&path[existing..]))
}

/// A path without the `./` that lit puts before a test program's name.
fn without_dot(path: &str) -> String {
    path.strip_prefix("./").map_or_else(|| path.replacen("/./", "/", 1), str::to_owned)
}

/// The ways to name a test below `folder_or_file`, best first.
fn spellings(test: &Test, folder_or_file: &str) -> Vec<String> {
    let path = without_dot(&test.path);
    let below = path.strip_prefix(folder_or_file).map(|rest| rest.strip_prefix('/').unwrap_or(rest));
    // A case's path ends in its own name, in which at most a dot has become a slash.
    let own = test.format.case_name().map(|name| [&test.path[test.path.len() - name.len()..], name]);
    below.into_iter().chain(own.into_iter().flatten()).map(str::to_owned).collect()
}

/// Of the tests found at one file or folder, those that `requests` name.
pub fn choose(tests: Vec<Test>, at: &Path, requests: &[Request<'_>], targets: &mut NamedTargets) -> Vec<Test> {
    let at = at.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
    let spellings: Vec<_> = tests.iter().map(|test| spellings(test, &at)).collect();
    // A name stands for its own test, and for those below it that are not hidden.
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut by_start: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, names) in spellings.iter().enumerate() {
        names.iter().for_each(|name| by_name.entry(name).or_default().push(position));
        for name in names.iter().take(1).filter(|_| !tests[position].format.is_hidden()) {
            let mut ends = Vec::from_iter(name.match_indices('/').map(|(end, _)| end));
            if tests[position].format.seat().is_some() {
                ends.extend(
                    name.match_indices("::")
                        .chain(name.match_indices("[").take(1))
                        .map(|(end, _)| end)
                        .filter(|&end| end > 0),
                );
            }
            let starts = ends.into_iter().map(|end| &name[..end]).chain([""]);
            starts.for_each(|start| by_start.entry(start).or_default().push(position));
        }
    }
    let look_up = |name: &str| by_name.get(name).or_else(|| by_start.get(name.trim_end_matches('/')));

    let mut chosen: HashMap<usize, Vec<Option<&str>>> = HashMap::new();
    for Request { input, rest } in requests {
        let labelled = rest.strip_suffix(']').and_then(|rest| rest.rsplit_once(" ["));
        let on_target = || labelled.and_then(|(name, target)| Some((look_up(name)?, Some(target))));
        let Some((positions, target)) = look_up(rest).map(|positions| (positions, None)).or_else(on_target) else {
            let known = spellings.iter().filter_map(|names| names.first().map(String::as_str));
            let near = text::nearest(labelled.map_or(rest, |(name, _)| name), known, 2);
            let hint = near.map(|near| format!(" (did you mean '{near}'?)")).unwrap_or_default();
            diag::warn(format_args!("input '{}' contained no tests: none has that name{hint}", input.display()));
            continue;
        };
        positions.iter().for_each(|&position| chosen.entry(position).or_default().push(target));
    }
    let keep = |(position, test): (usize, Test)| {
        let labels: Option<Vec<String>> = chosen.get(&position)?.iter().map(|label| label.map(str::to_owned)).collect();
        targets.0.extend(labels.map(|labels| ((test.suite().name.clone(), test.path.clone()), labels)));
        Some(test)
    };
    tests.into_iter().enumerate().filter_map(keep).collect()
}

impl NamedTargets {
    /// Leaves only the named instances of the tests whose names came with a target.
    pub fn narrow(&self, instances: &mut Vec<Instance>) {
        if self.0.is_empty() {
            return;
        }
        let mut seen = HashSet::new();
        instances.retain(|instance| {
            let Some(labels) = self.0.get(&(instance.test.suite().name.clone(), instance.test.path.clone())) else {
                return true;
            };
            let named = labels.iter().find(|label| instance.target_label().is_some_and(|own| **own == ***label));
            seen.extend(named);
            named.is_some()
        });
        let absent: std::collections::BTreeSet<_> =
            self.0.values().flatten().filter(|label| !seen.contains(label)).collect();
        for label in absent {
            diag::warn(format_args!(
                "no test that was named has the target [{label}] here; leave it out to run on those there are"
            ));
        }
    }
}
