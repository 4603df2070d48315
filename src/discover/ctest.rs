//! Finds the CTest trees among the inputs, and the tests that the inputs name in them.

use crate::config::{self, Names, NoTests, Suite, real_path};
use crate::format::Test;
use crate::format::ctest::{self, TEST_FILE};
use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use rlit_base::diag;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SUITE_NAME: &str = "ctest";

/// One input that lies in a tree.
struct Request<'a> {
    input: &'a Path,
    /// The name of a test, or the start of some names. Empty for the whole tree.
    name: String,
}

/// What the inputs name in CTest trees.
#[derive(Default)]
pub struct Trees {
    pub suites: Vec<Arc<Suite>>,
    pub tests: Vec<Test>,
    /// Whether some tests of the trees were not asked for.
    pub is_partial: bool,
}

/// Lists each tree that `inputs` reach, once. Also returns the inputs that are no part of a tree.
pub fn take(inputs: &[PathBuf], options: &config::Options) -> Result<(Trees, Vec<PathBuf>)> {
    let mut finder = Finder { options, names: Names::new(options), has_config: HashMap::new() };
    let (mut requests, mut others) = (IndexMap::<PathBuf, Vec<Request<'_>>>::new(), Vec::new());
    let allows_none = options.ctest.no_tests == Some(NoTests::Ignore);
    for input in inputs {
        if allows_none && finder.folder_without_tests(input).is_some() {
            continue;
        }
        match finder.locate(input)? {
            Some((root, name)) => requests.entry(root).or_default().push(Request { input, name }),
            None => others.push(input.clone()),
        }
    }
    for flag in options.ctest.given_flags().iter().filter(|_| !others.is_empty()) {
        diag::warn(format_args!("{flag} has no effect on '{}', which is not a CTest tree", others[0].display()));
    }

    let mut trees = Trees::default();
    for (root, requests) in requests {
        let name = match trees.suites.len() {
            0 => SUITE_NAME.to_owned(),
            earlier => format!("{SUITE_NAME}-{}", earlier + 1),
        };
        let loaded = ctest::load(&root, &name, options)?;
        let (listed, before) = (loaded.tests.len(), trees.tests.len());
        trees.tests.extend(choose(loaded.tests, &requests, allows_none));
        trees.is_partial |= trees.tests.len() - before < listed;
        trees.suites.push(loaded.suite);
    }
    Ok((trees, others))
}

/// What some inputs are in.
#[derive(Default)]
pub struct Survey {
    /// The root of the first tree.
    pub first: Option<PathBuf>,
    /// Some input is in no tree.
    pub has_others: bool,
    /// Some input names only a part of its tree.
    pub has_parts: bool,
}

/// No input stands for the current folder. An input that is wrong is left to [`take`] to report.
pub fn survey(inputs: &[&Path], options: &config::Options) -> Survey {
    let here = [Path::new(".")];
    let mut finder = Finder { options, names: Names::new(options), has_config: HashMap::new() };
    let mut survey = Survey::default();
    for input in if inputs.is_empty() { &here } else { inputs } {
        let meant =
            || options.ctest.forced.then(|| (options.ctest.test_dir.clone().unwrap_or_default(), String::new()));
        match finder.locate(input).ok().flatten().or_else(meant) {
            Some((root, name)) => {
                survey.has_parts |= !name.is_empty();
                survey.first.get_or_insert(root);
            }
            None => survey.has_others = true,
        }
    }
    survey
}

/// Whether `path` exists, and has a lit config in or above it.
pub fn is_in_suite(path: &Path, options: &config::Options) -> bool {
    let mut finder = Finder { options, names: Names::new(options), has_config: HashMap::new() };
    path.exists() && std::path::absolute(path).is_ok_and(|path| finder.is_under_config(&path))
}

/// The root of each of `inputs`, which must all be whole trees.
pub fn roots(inputs: &[PathBuf], options: &config::Options) -> Result<Vec<PathBuf>> {
    let mut finder = Finder { options, names: Names::new(options), has_config: HashMap::new() };
    let root = |input: &PathBuf| {
        if let Some(folder) = finder.folder_without_tests(input) {
            return Ok(folder);
        }
        let whole = finder.locate(input)?.filter(|(_, name)| name.is_empty());
        Ok(whole
            .with_context(|| {
                format!(
                    "ctest lists only whole trees, and '{}' is none: --show-only and --print-labels need one",
                    input.display()
                )
            })?
            .0)
    };
    inputs.iter().map(root).collect()
}

struct Finder<'a> {
    options: &'a config::Options,
    names: Names,
    /// Whether a folder has a lit config. Build systems name thousands of files at once.
    has_config: HashMap<PathBuf, bool>,
}

impl Finder<'_> {
    /// The root of the tree that `input` is in, and the name that it gives there.
    fn locate(&mut self, input: &Path) -> Result<Option<(PathBuf, String)>> {
        let is_tree = |folder: &Path| folder.join(TEST_FILE).is_file();
        let is_forced = self.options.ctest.forced;
        let here = self.options.ctest.test_dir.as_deref().unwrap_or(Path::new("."));
        if let Some(name) = input.to_str().and_then(|text| text.strip_prefix(SUITE_NAME)?.strip_prefix(" :: ")) {
            // A lit config may give its own suite that name.
            if !is_forced && !is_tree(here) && self.is_under_config(&real_path(here)) {
                return Ok(None);
            }
            ensure!(
                is_tree(here),
                "cannot find '{}': {} is not a CTest tree; name one with --test-dir",
                input.display(),
                here.display()
            );
            return Ok(Some((real_path(here), name.to_owned())));
        }
        let path = std::path::absolute(here.join(input))?;
        // `BUILD/NAME` is a test's name even if its program has that path.
        let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(&path);
        ensure!(here.is_dir(), "--test-dir: {} is not a folder", here.display());
        if !is_forced && self.is_under_config(folder) {
            return Ok(None);
        }
        ensure!(
            is_tree(folder) || !is_forced,
            "{} has no {TEST_FILE}, so it is not a CTest tree, which --ctest, --test-dir and --preset need",
            folder.display()
        );
        let name = path.strip_prefix(folder)?.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
        Ok(is_tree(folder).then(|| (real_path(folder), name)))
    }

    /// The folder that `input` names, if it is meant as a tree but has no tests.
    fn folder_without_tests(&self, input: &Path) -> Option<PathBuf> {
        let folder = self.options.ctest.test_dir.as_deref().unwrap_or(Path::new(".")).join(input);
        (self.options.ctest.forced && folder.is_dir() && !folder.join(TEST_FILE).exists()).then(|| real_path(&folder))
    }

    fn is_under_config(&mut self, folder: &Path) -> bool {
        rlit_os::without_dots(folder).ancestors().any(|folder| {
            *self.has_config.entry(folder.to_owned()).or_insert_with(|| self.names.suite_file(folder).is_some())
        })
    }
}

/// The tests that both the requests and CTest's filters choose, and their fixtures.
fn choose(tests: Vec<(Test, bool)>, requests: &[Request<'_>], allows_none: bool) -> Vec<Test> {
    let by_path: BTreeMap<&str, usize> =
        tests.iter().enumerate().map(|(position, it)| (&*it.0.path, position)).collect();
    let mut pending: Vec<usize> = Vec::new();
    for Request { input, name } in requests {
        let start = if name.is_empty() { String::new() } else { format!("{name}/") };
        let following = by_path.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded));
        let below = following.take_while(|(path, _)| path.starts_with(&start)).map(|(_, position)| position);
        let mut named: Vec<usize> = by_path.get(name.as_str()).map_or_else(|| below.copied().collect(), |&it| vec![it]);
        // The name of a split entry stands for its cases, and not for other entries whose names start with it.
        let is_of_entry = |&it: &usize| tests[it].0.format.links().is_some_and(|links| *links.path == **name);
        if named.iter().any(is_of_entry) {
            named.retain(is_of_entry);
        }
        let before = pending.len();
        pending.extend(named.iter().filter(|&&position| tests[position].1));
        if pending.len() == before && !(allows_none && name.is_empty()) {
            let why = match (named.is_empty(), name.is_empty()) {
                (false, _) => "ctest's flags leave none (--no-tests=ignore allows that)".to_owned(),
                (true, true) => "ctest lists none there (--no-tests=ignore allows that)".to_owned(),
                (true, false) => format!("ctest lists no test named '{name}'"),
            };
            diag::warn(format_args!("input '{}' contained no tests: {why}", input.display()));
        }
    }
    let mut is_chosen = vec![false; tests.len()];
    while let Some(position) = pending.pop() {
        if !std::mem::replace(&mut is_chosen[position], true) {
            pending.extend(tests[position].0.format.companions().iter().filter_map(|path| by_path.get(&**path)));
        }
    }
    tests.into_iter().zip(is_chosen).filter_map(|((test, _), is_chosen)| is_chosen.then_some(test)).collect()
}
