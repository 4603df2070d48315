//! A Python config as the bridge describes it, and the [`Config`] made of that.

use crate::config::{Config, Format, Options, SetUp, TestPrograms, skip_patterns};
use anyhow::{Context, Result, anyhow};
use rlit_base::diag::Location;
use rlit_base::units::Bytes;
use rlit_os::Env;
use rlit_script::{Substitution, Substitutions};
use serde::Deserialize;
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Deserialize)]
pub struct Described {
    format: DescribedFormat,
    suffixes: Vec<String>,
    suffix_is_extension: bool,
    excludes: BTreeSet<String>,
    /// A missing value is rlit's own.
    env: Shared<(String, Option<String>)>,
    substitutions: Shared<(String, String, bool)>,
    recursion_limit: Option<u32>,
    features: BTreeSet<String>,
    limit_to_features: BTreeSet<String>,
    unsupported: bool,
    target_triple: Option<String>,
    pipefail: bool,
    warm: bool,
    timeout: u64,
    retries: Option<u32>,
    per_test_coverage: Option<bool>,
    standalone_tests: bool,
    group: Option<String>,
    group_per_test: bool,
    skip_patterns: Vec<String>,
    out_of_memory_patterns: Vec<String>,
    host_tools: Vec<String>,
    set_up: Option<DescribedSetUp>,
    max_processes_per_device: u32,
    gpu_mem_unit: Option<String>,
    default_gpu_mem: Option<String>,
    gpu_process_cost: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DescribedFormat {
    Shell {
        external: bool,
        preamble: Vec<String>,
    },
    GoogleTest {
        subdirs: Vec<String>,
        suffixes: Vec<String>,
        prefix: Option<String>,
        run_under: Vec<String>,
        python: PathBuf,
    },
    Other(OwnFormat),
}

/// The `setup` and `teardown` that one config gives itself.
#[derive(Deserialize)]
struct DescribedSetUp {
    at: Location,
    setup: Vec<String>,
    teardown: Vec<String>,
}

/// A format that only Python can run.
#[derive(Clone, Deserialize)]
pub struct OwnFormat {
    pub why: String,
    /// Its tests are not simply the files with a suffix.
    pub lists_itself: bool,
    /// Its tests are text files, from which it may read lit's directives.
    pub has_directives: bool,
    /// It derives from `ShTest`, so it is expected to use a device only through scripts and other processes.
    pub runs_scripts: bool,
    /// It is in a stage of its own that only compiles, such as `-Dtest-mode=build-only`.
    pub builds_only: bool,
}

/// The commands that a format has prepared, with the settings that lit's shell would run them with.
#[derive(Deserialize)]
pub struct FormatScript {
    /// Each command's origin, such as `RUN: at line 3`, and its text.
    pub commands: Vec<(String, String)>,
    pub external: bool,
    pub cwd: PathBuf,
    /// `%t` without `.tmp`.
    pub scratch: PathBuf,
    env: Vec<(String, Option<String>)>,
    pub pipefail: bool,
    /// Whether this version of lit shortens a command's output in the log.
    pub cuts_output: bool,
}

impl FormatScript {
    pub fn environment(&self) -> Env {
        environment(self.env.clone())
    }
}

/// A list that many configs have. Its items come only the first time.
#[derive(Deserialize)]
struct Shared<T> {
    id: u32,
    items: Option<Vec<T>>,
}

impl<T> Shared<T> {
    fn get<U>(self, known: &mut HashMap<u32, Arc<U>>, make: impl Fn(Vec<T>) -> U) -> Result<Arc<U>> {
        known.extend(self.items.map(|items| (self.id, Arc::new(make(items)))));
        known.get(&self.id).cloned().context("Python named a list that it never sent")
    }
}

/// The shared lists received so far.
#[derive(Default)]
pub struct Lists {
    envs: HashMap<u32, Arc<Env>>,
    substitutions: HashMap<u32, Arc<Substitutions>>,
}

/// What a config takes from the files above it.
#[derive(Clone)]
pub struct Origin {
    pub suite: usize,
    /// The reason that the tests get if the config makes them unsupported.
    pub unsupported_reason: String,
    /// The set-ups of the enclosing folders.
    pub outer_set_ups: Vec<Arc<SetUp>>,
}

/// One Python config object.
pub struct Loaded {
    pub file: PathBuf,
    pub config: Config,
    pub own_format: Option<OwnFormat>,
    /// `parallelism_group` is a function of the test.
    pub group_per_test: bool,
}

impl Described {
    pub fn resolve(self, file: PathBuf, origin: &Origin, lists: &mut Lists, options: &Options) -> Result<Loaded> {
        let mut own_format = None;
        let format = match self.format {
            DescribedFormat::Shell { external, preamble } => Format::Shell { external, preamble },
            DescribedFormat::GoogleTest { subdirs, suffixes, prefix, run_under, python } => {
                let listed = Default::default();
                Format::GoogleTest(Arc::new(TestPrograms { subdirs, suffixes, prefix, run_under, python, listed }))
            }
            DescribedFormat::Other(format) => {
                own_format = Some(format);
                Format::Python
            }
        };
        let fault = |attribute: &str, cause: String| anyhow!("{}: config.{attribute}: {cause}", file.display());
        let unit = self.gpu_mem_unit.map(|unit| Bytes::unit(&unit)).transpose();
        let unit = unit.map_err(|cause| fault("gpu_mem_unit", cause))?;
        let size = |attribute, text: Option<String>| {
            let size = text.map(|text| Bytes::parse(&text, unit)).transpose();
            size.map_err(|cause| fault(attribute, cause))
        };
        let patterns = |attribute, texts: &[String]| skip_patterns(texts).map_err(|cause| fault(attribute, cause));
        let own_set_up = self.set_up.map(|it| Arc::new(SetUp { at: it.at, setup: it.setup, teardown: it.teardown }));
        let config = Config {
            format,
            suffixes: self.suffixes,
            suffix_is_extension: self.suffix_is_extension,
            excludes: self.excludes,
            env: self.env.get(&mut lists.envs, environment)?,
            substitutions: self.substitutions.get(&mut lists.substitutions, substitutions)?,
            recursion_limit: self.recursion_limit,
            features: self.features,
            limit_to_features: self.limit_to_features,
            // A format of the suite's own decides for itself what the attribute means.
            unsupported: (self.unsupported && own_format.is_none()).then(|| origin.unsupported_reason.clone()),
            target_triple: self.target_triple,
            pipefail: self.pipefail,
            starts_anew: !self.warm,
            timeout: Some(self.timeout).filter(|seconds| *seconds > 0),
            retries: self.retries.or(options.max_retries).unwrap_or(0),
            per_test_coverage: self.per_test_coverage.unwrap_or(options.per_test_coverage),
            standalone_tests: self.standalone_tests,
            group: self.group,
            gpu_mem_unit: unit,
            default_gpu_mem: size("default_gpu_mem", self.default_gpu_mem)?.unwrap_or_default(),
            gpu_process_cost: size("gpu_process_cost", self.gpu_process_cost)?,
            max_processes_per_device: Some(self.max_processes_per_device).filter(|count| *count > 0),
            skip_patterns: patterns("skip_patterns", &self.skip_patterns)?,
            out_of_memory_patterns: patterns("out_of_memory_patterns", &self.out_of_memory_patterns)?,
            host_tools: self.host_tools,
            set_ups: origin.outer_set_ups.iter().cloned().chain(own_set_up).collect(),
            ..Config::default()
        };
        Ok(Loaded { file, config, own_format, group_per_test: self.group_per_test })
    }
}

fn environment(items: Vec<(String, Option<String>)>) -> Env {
    let entry = |(name, value): (String, Option<String>)| {
        let value = value.map(Into::into).or_else(|| std::env::var_os(&name))?;
        Some((name.into(), value))
    };
    items.into_iter().filter_map(entry).collect()
}

fn substitutions(items: Vec<(String, String, bool)>) -> Substitutions {
    let entry = |(key, value, captures)| Substitution { key, regex: true, value, captures };
    Substitutions::new(items.into_iter().map(entry).collect())
}
