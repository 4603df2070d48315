//! From paths to tests.

mod assemble;
pub mod ctest;
mod listing;
mod locate;
mod names;
mod walk;

use crate::config::python::Bridge;
use crate::config::{self, Loader, Suite};
use crate::format::{Test, pytest};
use assemble::Assembler;
use locate::Locator;
use rlit_base::diag;
use std::path::PathBuf;
use std::sync::Arc;
use walk::Walker;

/// Everything found. Python helpers live until it is dropped.
pub struct Discovery {
    /// Every suite that was loaded, with or without tests.
    pub suites: Vec<Arc<Suite>>,
    pub tests: Vec<Test>,
    /// Each suite was searched from its root, so `tests` holds all that it has.
    pub is_whole: bool,
    /// The targets that the inputs name for some of the tests.
    pub targets: names::NamedTargets,
    _python: Option<Closer>,
}

/// Tests hold on to the bridge too, and may never be dropped.
struct Closer(Arc<Bridge>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Finds the tests under `inputs`. An input with none is a warning; a bad config is an error.
pub fn discover(inputs: &[PathBuf], options: &config::Options) -> anyhow::Result<Discovery> {
    let (mut loader, mut locator) = (Loader::new(options), Locator::default());
    let (trees, inputs) = ctest::take(inputs, options)?;
    let (mut searched, mut is_whole) = (Vec::new(), !trees.is_partial);
    let mut requests = names::Requests::default();
    for input in &inputs {
        if names::take(input, &mut loader, &mut locator, &mut requests)? {
            continue;
        }
        let places = locator.locate(&mut loader, input)?;
        if places.is_empty() {
            let (input, name) = (input.display(), loader.names.main_toml());
            diag::warn(format_args!(
                "unable to find test suite for '{input}': neither it nor a folder above it has a {name} \
                 or a Python config (rlit --init writes one)"
            ));
        }
        let mut walker = Walker::new(&mut loader);
        let mut why = None;
        for place in &places {
            why = walker.search(place)?;
            is_whole &= place.path.as_os_str().is_empty();
        }
        searched.push((input, walker.batches, why));
    }

    let mut named = Vec::new();
    for ((suite, path), requests) in requests {
        let (mut walker, place) = (Walker::new(&mut loader), locate::Place { suite, path });
        walker.search(&place)?;
        named.push((place.path, walker.batches, requests));
        is_whole = false;
    }

    let mut assembler = Assembler::new(&mut loader)?;
    let mut tests = trees.tests;
    for (input, batches, why) in searched {
        let before = tests.len();
        assembler.add(batches, options, &mut tests)?;
        tests.extract_if(before.., |test| test.format.is_hidden()).for_each(drop);
        log::debug!(target: "discovery", "{} has {} tests", input.display(), tests.len() - before);
        if tests.len() == before {
            let why = why.map(|why| format!(": {why}")).unwrap_or_default();
            diag::warn(format_args!("input '{}' contained no tests{why}", input.display()));
        }
    }
    let mut targets = names::NamedTargets::default();
    for (path, batches, requests) in named {
        let mut found = Vec::new();
        assembler.add(batches, options, &mut found)?;
        tests.extend(names::choose(found, &path, &requests, &mut targets));
    }
    let mut suites = [assembler.suites, trees.suites].concat();
    if let Some(arguments) = &options.pytest.arguments {
        let (suite, cases) = pytest::of_command_line(arguments, options)?;
        suites.push(suite);
        tests.extend(cases);
    }
    for suite in &suites {
        let (name, config, output) = (&suite.name, suite.config_file.display(), suite.exec_root.display());
        log::debug!(target: "discovery", "the suite {name} comes from {config}, and runs in {output}");
    }
    Ok(Discovery { suites, tests, is_whole, targets, _python: loader.bridge().map(Closer) })
}

/// Loads the suites that hold `inputs` without looking for tests. An input outside any suite is passed over.
pub fn suites(inputs: &[PathBuf], options: &config::Options) -> anyhow::Result<Vec<Arc<Suite>>> {
    let (mut loader, mut locator) = (Loader::new(options), Locator::default());
    for input in inputs {
        locator.locate(&mut loader, input)?;
    }
    Ok(Assembler::new(&mut loader)?.suites)
}

/// `--convert`: the TOML equal to the Python config of `input`.
pub fn convert(input: &std::path::Path, options: &config::Options) -> anyhow::Result<String> {
    let mut loader = Loader::new(options);
    // `rlit --convert . > lit.cfg.toml` makes an empty TOML config before rlit starts.
    loader.names.python_only = true;
    anyhow::ensure!(input.exists(), "{} does not exist", input.display());
    let Some(place) = Locator::default().locate(&mut loader, input)?.pop() else {
        anyhow::bail!("--convert: neither {} nor a folder above it has a Python config", input.display());
    };
    // Searching the whole suite is what runs its local configs.
    let whole = locate::Place { path: PathBuf::new(), ..place };
    Walker::new(&mut loader).search(&whole)?;
    let groups = loader.finish()?;
    Ok(config::convert(&loader, whole.suite, &groups, options))
}

/// The path of `name` in the suite-relative `folder`.
fn join(folder: &str, name: &str) -> String {
    match folder {
        "" => name.to_owned(),
        _ => format!("{folder}/{name}"),
    }
}
