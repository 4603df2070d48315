//! `lit.cfg.toml` and Python configs, which both give a [`Suite`].

mod convert;
mod ctest;
mod files;
mod given;
mod globs;
mod loader;
mod pytest;
pub mod python;
mod rules;
mod toml;

pub use convert::convert;
pub use ctest::{CTestChoice, CTestOptions, NoTests, OutputLimits, Truncation};
pub use files::{Names, Present};
pub use given::Given;
pub use loader::{Loader, Root, ScopeId};
pub use pytest::{PytestOptions, PytestSuite};
pub use rules::{Rule, Rules};
pub use toml::{NativeFormat, read_rules, rule_of_keys, schema};

use crate::backend;
use rlit_base::dialect::Dialect;
use rlit_base::units::Bytes;
use rlit_os::Env;
use rlit_script::Substitutions;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What the command line tells configs.
#[derive(Clone, Default, serde::Serialize)]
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
    pub order: Order,
    /// `--xfail` and its kin, which Python workers apply themselves.
    pub xfail: Vec<String>,
    pub xfail_not: Vec<String>,
    pub unsupported_not: Vec<String>,
    pub exclude_xfail: bool,
    #[serde(skip)]
    pub given: Arc<Given>,
    #[serde(skip)]
    pub ctest: CTestOptions,
    #[serde(skip)]
    pub pytest: PytestOptions,
    /// The run records what its tests read, and that includes what a Python config reads.
    #[serde(skip)]
    pub observe: bool,
    /// This machine under `--device`, if that is given.
    #[serde(skip)]
    pub machine: Option<Arc<backend::Machine>>,
    /// The machine on which the tests are planned, unless they are only listed or built.
    #[serde(skip)]
    pub planned_on: Option<Arc<backend::Machine>>,
}

impl Options {
    /// The variables that keep a program that lists tests off the cards which `--device` leaves out.
    pub fn hiding(&self, backends: &[Arc<backend::Spec>]) -> Vec<(String, String)> {
        let backends = Vec::from_iter(backends.iter().map(Arc::as_ref));
        self.machine.as_ref().map(|machine| machine.hiding_for(&backends)).unwrap_or_default()
    }
}

/// The order in which tests start. Python configs see it as lit spells it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// By full name.
    Lexical,
    Random,
    /// Earlier failures first, then the longest first.
    #[default]
    Smart,
}

/// A Python config ended the whole run with `sys.exit` and this status.
#[derive(Debug)]
pub struct Exit(pub u8);

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the config ended the run with sys.exit({})", self.0)
    }
}

impl std::error::Error for Exit {}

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

/// What the tests of one folder share.
pub struct Folder {
    pub suite: Arc<Suite>,
    pub config: Arc<Config>,
}

/// The settings in force in one folder. Folders with no local config share their parent's.
#[derive(Clone, Default)]
pub struct Config {
    pub suffixes: Vec<String>,
    /// Older lit compares a suffix with a file's last extension, not with any ending.
    pub suffix_is_extension: bool,
    pub excludes: BTreeSet<String>,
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
    /// `warm = false`.
    pub starts_anew: bool,
    /// Seconds. `--timeout` is already applied.
    pub timeout: Option<u64>,
    /// `test_retry_attempts`, else `--max-retries-per-test`.
    pub retries: u32,
    pub per_test_coverage: bool,
    pub standalone_tests: bool,
    /// The name of the parallelism group.
    pub group: Option<String>,
    /// The backends that tests here run on. Empty in a suite that declares none.
    pub backends: Vec<Arc<backend::Spec>>,
    pub gpu_mem_unit: Option<Bytes>,
    pub default_gpu_mem: Bytes,
    /// Overrides each device's own figure.
    pub gpu_process_cost: Option<Bytes>,
    pub max_processes_per_device: Option<u32>,
    pub skip_patterns: Option<Arc<regex::bytes::RegexSet>>,
    /// Added to the runtimes' own words for a full card.
    pub out_of_memory_patterns: Option<Arc<regex::bytes::RegexSet>>,
    /// Programs that need no lease, besides the known compilers and text tools.
    pub host_tools: Vec<String>,
    /// Those of the suite and of each folder down to this one, outermost first.
    pub set_ups: Vec<Arc<SetUp>>,
    pub rules: Arc<Rules>,
}

/// The `setup` and `teardown` commands of one config file or table.
#[derive(Debug)]
pub struct SetUp {
    pub at: rlit_base::diag::Location,
    pub setup: Vec<String>,
    pub teardown: Vec<String>,
}

#[derive(Clone)]
pub enum Format {
    Shell {
        external: bool,
        preamble: Vec<String>,
    },
    /// lit's own format for GoogleTest programs, whose tests are shards.
    GoogleTest(Arc<TestPrograms>),
    /// A format that lit does not have.
    Native(NativeFormat),
    /// Listed and run by the suite's own Python.
    Python,
}

impl Format {
    /// Whether its tests come from asking programs, rather than being the files with a suffix.
    pub fn lists_itself(&self) -> bool {
        !matches!(self, Format::Shell { .. } | Format::Python)
    }
}

impl Default for Format {
    fn default() -> Format {
        Format::Shell { external: false, preamble: Vec::new() }
    }
}

/// Where the programs of a test framework lie, and how they start.
#[derive(Default)]
pub struct TestPrograms {
    pub subdirs: Vec<String>,
    /// Endings of the programs' names.
    pub suffixes: Vec<String>,
    /// Only programs whose names start so, if given.
    pub prefix: Option<String>,
    pub run_under: Vec<String>,
    /// Runs the programs that end in `.py`.
    pub python: PathBuf,
    /// The programs listed so far.
    pub listed: parking_lot::Mutex<HashSet<PathBuf>>,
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

/// The absolute path with links resolved, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    // lit keeps a `subst` drive, which may be what keeps the paths short enough.
    if cfg!(windows) {
        return std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    }
    rlit_os::real_path(path)
}

/// The reason for the tests of a folder whose config makes them all unsupported and gives none.
fn switched_off_by(file: &Path, source_root: &Path) -> String {
    let file = file.strip_prefix(source_root).unwrap_or(file);
    format!("marked unsupported by {}", file.display())
}

fn skip_patterns(patterns: &[String]) -> Result<Option<Arc<regex::bytes::RegexSet>>, String> {
    if patterns.is_empty() {
        return Ok(None);
    }
    let set = regex::bytes::RegexSetBuilder::new(patterns).multi_line(true).build();
    match set.map_err(|error| error.to_string())? {
        set if set.is_match(b"") => Err("this matches empty output, so it would skip every test".into()),
        set => Ok(Some(Arc::new(set))),
    }
}
