//! From paths to tests.

use crate::config::{self, Config, Group, Suite};
use std::path::PathBuf;
use std::sync::Arc;

pub mod gtest;

/// What the tests of one folder share.
pub struct Folder {
    pub suite: Arc<Suite>,
    pub config: Arc<Config>,
}

#[derive(Clone)]
pub struct Test {
    pub folder: Arc<Folder>,
    /// Relative to the suite, with `/` between its parts.
    pub path: Arc<str>,
    pub group: Option<Arc<Group>>,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    /// A file with RUN lines.
    Script,
    GoogleTest(Arc<gtest::Shard>),
    /// Run by a Python worker.
    Python(Arc<PythonTest>),
}

pub struct PythonTest {}

impl Test {
    pub fn suite(&self) -> &Suite {
        &self.folder.suite
    }

    pub fn config(&self) -> &Config {
        &self.folder.config
    }

    pub fn source_path(&self) -> PathBuf {
        self.suite().source_root.join(&*self.path)
    }

    pub fn exec_path(&self) -> PathBuf {
        self.suite().exec_root.join(&*self.path)
    }
}

/// Everything found. Python helpers live until it is dropped.
pub struct Discovery {
    /// Every suite that was loaded, with or without tests.
    pub suites: Vec<Arc<Suite>>,
    pub tests: Vec<Test>,
}

/// Finds the tests under `inputs`. An input with none is a warning; a bad config is an error.
pub fn discover(inputs: &[PathBuf], options: &config::Options) -> anyhow::Result<Discovery> {
    todo!()
}

/// Loads the suites that hold `inputs` without looking for tests. An input outside any suite is passed over.
pub fn suites(inputs: &[PathBuf], options: &config::Options) -> anyhow::Result<Vec<Arc<Suite>>> {
    todo!()
}

/// `--convert`: the TOML equal to the Python config of `input`.
pub fn convert(input: &std::path::Path, options: &config::Options) -> anyhow::Result<String> {
    todo!()
}
