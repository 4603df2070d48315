//! `lit.cfg.toml` and Python configs, which both give a [`Suite`].

use crate::backend;
use crate::dialect::Dialect;
use crate::os::Env;
use crate::script::Substitutions;
use crate::units::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// What the command line tells configs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub params: BTreeMap<String, String>,
    /// `--path`.
    pub path: Vec<PathBuf>,
    /// `--config-prefix`.
    pub prefix: Option<String>,
    /// `--python`.
    pub python: Option<PathBuf>,
    pub timeout: Option<u64>,
    pub max_retries: Option<u32>,
    pub no_execute: bool,
    pub debug: bool,
    pub quiet: bool,
    pub valgrind: bool,
    pub valgrind_leak_check: bool,
    pub valgrind_args: Vec<String>,
    pub per_test_coverage: bool,
    pub gtest_sharding: bool,
    pub update_tests: bool,
    /// `--order`, as lit spells it.
    pub order: String,
}

/// A tree of tests under one config.
pub struct Suite {
    pub name: Arc<str>,
    pub config_file: PathBuf,
    pub source_root: Arc<Path>,
    pub exec_root: PathBuf,
    pub dialect: Dialect,
    /// The settings before any local config.
    pub root: Arc<Config>,
}

/// The settings in force in one folder. Folders with no local config share their parent's.
#[derive(Clone)]
pub struct Config {
    pub suffixes: Vec<String>,
    pub excludes: Vec<String>,
    pub format: Format,
    /// A test's whole environment, but for `LIT_CURRENT_TESTCASE` and the temporary folder.
    pub env: Arc<Env>,
    /// Includes the format's extra substitutions, first.
    pub substitutions: Arc<Substitutions>,
    pub recursion_limit: Option<u32>,
    pub features: BTreeSet<String>,
    /// Features that the config can define but that do not hold here, such as a tool that was not found.
    pub absent_features: BTreeSet<String>,
    pub probes: BTreeMap<String, Arc<Probe>>,
    pub limit_to_features: BTreeSet<String>,
    /// Why every test here is unsupported.
    pub unsupported: Option<String>,
    /// Expressions added to each test's `REQUIRES:`.
    pub requires: Vec<String>,
    /// Expressions added to each test's `UNSUPPORTED:`.
    pub unsupported_if: Vec<String>,
    /// Before lit 16, an expression's name also held if it was part of this text.
    pub target_triple: Option<String>,
    pub pipefail: bool,
    /// Seconds. `--timeout` is already applied.
    pub timeout: Option<u64>,
    /// `test_retry_attempts`, else `--max-retries-per-test`.
    pub retries: u32,
    pub per_test_coverage: bool,
    pub standalone_tests: bool,
    /// The backends that tests here run on. Empty in a suite that declares none.
    pub backends: Vec<Arc<backend::Spec>>,
    pub gpu_mem_unit: Option<Bytes>,
    pub default_gpu_mem: Bytes,
    /// Overrides each device's own figure.
    pub gpu_process_cost: Option<Bytes>,
    pub max_processes_per_device: Option<u32>,
    pub skip_patterns: Option<Arc<regex::bytes::RegexSet>>,
}

#[derive(Clone)]
pub enum Format {
    Shell {
        external: bool,
        preamble: Vec<String>,
    },
    GoogleTest(Arc<GoogleTest>),
    /// Listed and run by the suite's own Python.
    Python,
}

pub struct GoogleTest {
    pub subdirs: Vec<String>,
    /// Endings of the programs' names.
    pub suffixes: Vec<String>,
    /// Only programs whose names start so, if given.
    pub prefix: Option<String>,
    pub run_under: Vec<String>,
}

/// A feature that holds when its command succeeds. Planning runs it, if a test asks.
#[derive(Debug)]
pub struct Probe {
    /// Before substitution. `%S` is the folder of `file`.
    pub command: String,
    pub file: PathBuf,
}

/// A parallelism group with a limit. Groups of one name are one group, across suites.
#[derive(Debug, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub size: u32,
}

/// The JSON schema of `lit.cfg.toml`.
pub fn schema() -> String {
    todo!()
}
