//! Python configs. They are programs, so the user's own Python and `lit` package evaluate them, in a bridge
//! (`rlit_bridge/`) that hands back data and stays alive to run what is not data.

mod bridge;
mod described;
mod interpreter;

pub use bridge::{Bridge, Event, Worker};
pub use described::{FormatScript, Loaded};

use super::{Options, switched_off_by};
use anyhow::{Context, Result, ensure};
use described::{Described, Lists, Origin};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a worker needs to find a test's objects, but for its path. Files of one folder share it.
#[derive(Clone)]
pub struct PythonTest {
    pub bridge: Arc<Bridge>,
    suite: usize,
    config: usize,
    /// Set for a test object that the format made.
    listed: Option<usize>,
    /// The format may read lit's directives from the test's file.
    pub has_directives: bool,
    /// The format uses a device only through the scripts and processes that it starts, so its lease can begin late.
    pub runs_scripts: bool,
    /// The format is in a stage of its own that only compiles.
    pub builds_only: bool,
}

impl PythonTest {
    /// Names the test at `path` to the bridge.
    pub fn address(&self, path: &str) -> Value {
        json!({ "suite": self.suite, "config": self.config, "path": path, "listed": self.listed })
    }

    /// Asks the format for the tests of the folder, or the named file, at `path`.
    pub fn list(&self, path: &str, is_file: bool) -> Result<Vec<(Arc<str>, PythonTest)>> {
        let place = json!({ "suite": self.suite, "config": self.config, "path": path, "is_file": is_file });
        let found: Vec<(Arc<str>, usize)> = (self.bridge.request("tests", place))
            .with_context(|| format!("the test format could not list '{path}'"))?;
        let test = |listed| PythonTest { listed: Some(listed), ..self.clone() };
        Ok(found.into_iter().map(|(path, at)| (path, test(at))).collect())
    }
}

/// The parallelism group of each of these [`PythonTest::address`]es.
pub fn groups(bridge: &Bridge, tests: Vec<Value>) -> Result<Vec<Option<String>>> {
    (bridge.request("groups", json!({ "tests": tests }))).context("config.parallelism_group failed")
}

#[derive(Deserialize)]
pub struct Roots {
    pub name: String,
    pub source_root: PathBuf,
    pub exec_root: PathBuf,
}

/// The bridge, and the configs that it holds, in its order.
pub struct Python {
    pub bridge: Arc<Bridge>,
    /// lit's major version.
    pub version: u32,
    pub suites: Vec<Roots>,
    pub configs: Vec<Loaded>,
    /// In the order of `configs`.
    origins: Vec<Origin>,
    lists: Lists,
}

impl Python {
    pub fn start(config: &Path, options: &Options) -> Result<Python> {
        let (bridge, version) = Bridge::start(config, options)?;
        Ok(Python {
            bridge: Arc::new(bridge),
            version,
            suites: Vec::new(),
            configs: Vec::new(),
            origins: Vec::new(),
            lists: Lists::default(),
        })
    }

    /// Runs a suite's config, and returns its position.
    pub fn load_suite(&mut self, file: &Path, options: &Options) -> Result<usize> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(flatten)]
            roots: Roots,
            config: Described,
        }
        let reply: Reply = self.load("suite", file, json!({}))?;
        let unsupported_reason = switched_off_by(file, &reply.roots.source_root);
        self.suites.push(reply.roots);
        let origin = Origin { suite: self.suites.len() - 1, unsupported_reason, outer_set_ups: Vec::new() };
        self.add(reply.config, file, origin, options)
    }

    /// Runs a local config on a copy of `parent`, and returns its position.
    pub fn load_local(&mut self, parent: usize, file: &Path, options: &Options) -> Result<usize> {
        let described = self.load("local", file, json!({ "parent": parent }))?;
        let inherited = self.configs[parent].config.unsupported.clone();
        let unsupported_reason = inherited.unwrap_or_else(|| switched_off_by(file, &self.roots(parent).source_root));
        let outer_set_ups = self.configs[parent].config.set_ups.clone();
        self.add(
            described,
            file,
            Origin { suite: self.origins[parent].suite, unsupported_reason, outer_set_ups },
            options,
        )
    }

    fn load<T: serde::de::DeserializeOwned>(&self, request: &str, file: &Path, mut arguments: Value) -> Result<T> {
        let path = file.display().to_string();
        super::files::check(file)?;
        arguments["file"] = (file.to_str()).with_context(|| format!("{path}: the path is not UTF-8"))?.into();
        let bytes = std::fs::read(file).with_context(|| path.clone())?;
        let text = rlit_base::text::decode(&bytes);
        arguments["text"] = (text.as_bytes() != bytes).then_some(text).into();
        // A config's own fatal() names the file already, and an exit is no fault.
        self.bridge.request(request, arguments).map_err(|error| {
            match error.is::<super::Exit>() || error.to_string().contains(&path) {
                true => error,
                false => error.context(path),
            }
        })
    }

    fn add(&mut self, described: Described, file: &Path, origin: Origin, options: &Options) -> Result<usize> {
        let loaded = described.resolve(file.to_owned(), &origin, &mut self.lists, options)?;
        self.configs.push(loaded);
        self.origins.push(origin);
        Ok(self.configs.len() - 1)
    }

    pub fn roots(&self, config: usize) -> &Roots {
        &self.suites[self.origins[config].suite]
    }

    /// Stands for the files that are tests under `config`.
    pub fn test(&self, config: usize) -> PythonTest {
        let own_format = self.configs[config].own_format.as_ref();
        PythonTest {
            bridge: self.bridge.clone(),
            suite: self.origins[config].suite,
            config,
            listed: None,
            has_directives: own_format.is_none_or(|format| format.has_directives),
            runs_scripts: own_format.is_some_and(|format| format.runs_scripts),
            builds_only: own_format.is_some_and(|format| format.builds_only),
        }
    }

    /// Takes every config as it is now that all have run, and returns the sizes of the parallelism groups.
    pub fn finish(&mut self, options: &Options) -> Result<BTreeMap<String, u32>> {
        #[derive(Deserialize)]
        struct Reply {
            configs: Vec<Described>,
            groups: BTreeMap<String, u32>,
            errors: usize,
        }
        let reply: Reply = self.bridge.request("finish", json!({}))?;
        ensure!(reply.errors == 0, "the configs reported {}", rlit_base::text::count(reply.errors, "error"));
        for ((loaded, origin), described) in self.configs.iter_mut().zip(&self.origins).zip(reply.configs) {
            *loaded = described.resolve(loaded.file.clone(), origin, &mut self.lists, options)?;
        }
        Ok(reply.groups)
    }
}
