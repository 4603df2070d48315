//! The top-level keys of a TOML config, its rules, and the tables that choose a test format, with their readers.
//!
//! The comments on keys become the JSON schema and the tables of `docs/config.md`.

use super::Editor;
use super::tables::{Backends, Query, Size, Substitute, Test, Tool, Variable, Word};
use super::values::{At, Flag, Never, Number, Scalar, Shape, Span, Table, Text, Texts};
use crate::config;
use crate::executable::Framework;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use std::env::consts::EXE_SUFFIX;
use std::sync::Arc;

pub type Unsupported = At<Shape<Scalar<bool>, Vec<Text>, Never>>;

/// The settings of an rlit suite: lit.cfg.toml, lit.site.cfg.toml or lit.local.cfg.toml.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The suite's name. Default: its folder's.
    pub name: Option<Text>,
    /// The config to build on. Default for a site file: the `lit.cfg.toml` beside it or in its `source-root`.
    pub extends: Option<Text>,
    /// Where the tests are. Default: the config's folder.
    pub source_root: Option<Text>,
    /// Where tests run and `Output/` goes. Default: the site file's folder, else the source root.
    pub exec_root: Option<Text>,
    /// Endings of the tests' names, such as `.c` or `_gpu.c`.
    pub suffixes: Option<Vec<Text>>,
    /// Adds to `suffixes`.
    pub extra_suffixes: Vec<Text>,
    /// Adds names of files and folders to pass over; `"!NAME"` removes one.
    pub excludes: Vec<Text>,
    /// Search no folders; any file on the command line is a test.
    pub standalone_tests: Option<Flag>,
    /// Adds names for `REQUIRES:`, `UNSUPPORTED:`, `XFAIL:` and `%if`; `"!NAME"` removes one.
    pub features: Vec<Text>,
    /// Run only the tests that require one of these features.
    pub limit_to_features: Option<Vec<Text>>,
    /// Adds expressions to every test's `REQUIRES:`.
    pub requires: Option<Texts>,
    /// Adds expressions to every test's `UNSUPPORTED:`. `true` switches the tests off; `false` undoes both.
    pub unsupported: Option<Unsupported>,
    /// The reason shown for `unsupported = true`.
    pub unsupported_reason: Option<Text>,
    /// Seconds per test, not counting its wait for a device; 0 is no limit. `--timeout` wins.
    pub timeout: Option<Number>,
    /// Further attempts, for tests with no `ALLOW_RETRIES:`.
    pub retries: Option<Number>,
    /// `false`: only a pipeline's last command counts.
    pub pipefail: Option<Flag>,
    /// `false` starts every program anew, with no warm tools.
    pub warm: Option<Flag>,
    /// `"internal"` (the default), or `"external"` for bash. Either selects tests made of RUN lines.
    pub shell: Option<Text>,
    /// Commands that run before each test's own.
    pub preamble: Option<Vec<Text>>,
    /// Repeat the substitutions until nothing changes, at most this often.
    pub recursion_limit: Option<Number>,
    /// The tests are the cases of GoogleTest programs.
    pub googletest: Option<At<TestPrograms>>,
    /// The tests are the cases of Catch2 programs.
    pub catch2: Option<At<TestPrograms>>,
    /// The tests are the cases of a pytest suite.
    pub pytest: Option<At<Pytest>>,
    /// The group that these tests count against; `""` for none.
    pub parallelism_group: Option<Text>,
    /// Each group's size. A name means one group in all suites, and its smallest size holds.
    pub parallelism_groups: Table<Number>,
    /// Literal text to replace in RUN lines.
    pub substitutions: Table<Text>,
    /// Adds substitutions in a fixed order.
    pub substitute: Vec<At<Substitute>>,
    /// `false` drops the inherited substitutions and tools.
    pub inherit_substitutions: Option<Flag>,
    /// Programs to look for. The first found gives `%{NAME}` and the feature `NAME`.
    pub tools: Table<Tool>,
    /// Adds variables to copy from rlit's environment; `*` matches any text.
    pub pass_env: Vec<Text>,
    /// The tests' variables; `false` removes one.
    pub env: Table<Variable>,
    /// Values of `${param:NAME}`. `-D NAME=VALUE` wins.
    pub params: Table<Word>,
    /// Features that hold when their command succeeds. Each runs once, if a test asks for it.
    pub probes: Table<Text>,
    /// Commands that run while the config loads, and give `${query:NAME}`.
    pub queries: Table<Query>,
    /// A table for each backend, or a list of names, which in a local file keeps only those.
    pub backends: Option<Backends>,
    /// The `compiler-launcher` of backends that name none.
    pub compiler_launcher: Option<Texts>,
    /// The unit of a bare number in `gpu-mem>=N`.
    pub gpu_mem_unit: Option<Text>,
    /// Memory reserved for a device test that declares nothing and has no history.
    pub default_gpu_mem: Option<Size>,
    /// Memory that the runtime takes on a card for each process.
    pub gpu_process_cost: Option<Size>,
    /// How many tests may use one device at once.
    pub max_processes_per_device: Option<Number>,
    /// Regexes for output that makes a test SKIPPED.
    pub skip_patterns: Option<Vec<Text>>,
    /// Regexes for a program's own words for a full card.
    pub out_of_memory_patterns: Option<Vec<Text>>,
    /// Adds programs that never use a device, so a test with no `%{run}` runs them before its lease.
    pub host_tools: Vec<Text>,
    /// Commands that run once before this suite's or folder's tests, if any is to run.
    pub setup: Vec<Text>,
    /// Commands that run at the end of the run, even after Ctrl-C or a failed `setup`.
    pub teardown: Vec<Text>,
    /// Adds settings for the tests whose names match.
    pub rule: Vec<At<Rule>>,
    /// Settings that apply under a condition, after the rest of their file.
    pub when: Vec<At<Settings>>,
    /// In `[[when]]`: the condition that must hold.
    pub r#if: Option<Test>,
    /// In `[[when]]`: the condition that must not.
    pub unless: Option<Test>,
    /// In `[[when]]`: stops the run with this message.
    pub error: Option<Text>,
    /// Runs the tree once for each entry, with its settings, as the suite `NAME :: VARIANT`.
    pub variants: Table<Settings>,
    /// Settings for each named folder, as a local file there would give.
    pub folders: Table<Arc<Settings>>,
}

/// What a file given to `--rules` may hold.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RulesFile {
    #[serde(default)]
    pub rule: Vec<At<Rule>>,
}

/// Says what some tests cannot say for themselves.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Globs for a test's name without suite and target, or for a case's own name. `*` also matches `/` and `.`.
    pub tests: Texts,
    /// Globs that take tests back out.
    pub except: Option<Texts>,
    /// Expressions added to `REQUIRES:`.
    pub requires: Option<Unsupported>,
    /// `true`, or expressions added to `UNSUPPORTED:`.
    pub unsupported: Option<Unsupported>,
    /// `true`, or expressions added to `XFAIL:`.
    pub xfail: Option<Unsupported>,
    /// A regex that narrows `xfail` to the failures and timeouts whose log it matches.
    #[serde(rename = "fails-with")]
    pub fails_with: Option<Text>,
    /// `true` runs and reports the tests, but never lets them make the run red.
    pub quarantine: Option<Flag>,
    /// Names of locks. Tests with one lock never run at once.
    pub lock: Option<Texts>,
    /// Seconds for each test; 0 is no limit.
    pub timeout: Option<Number>,
    /// Further attempts after a failure.
    pub retries: Option<Number>,
    /// Variables for these tests, in place of an earlier rule's.
    pub env: Option<Table<Word>>,
    /// `true` gives each case a process to itself.
    pub isolate: Option<Flag>,
    /// `false` keeps the tests out of `--cache`.
    pub cache: Option<Flag>,
    /// `false` starts the tests' programs anew, with no warm tools.
    pub warm: Option<Flag>,
    /// Names for `--label` and `--label-out`.
    pub labels: Option<Texts>,
    /// The reason, shown in every report.
    pub reason: Option<Text>,
}

/// Where test programs lie and how they start.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TestPrograms {
    /// Subfolders to look in. Default: `["."]`.
    pub subdirs: Option<Vec<Text>>,
    /// The ending of the programs' names. Default: those in `suffixes`.
    pub suffix: Option<Text>,
    /// The start of the programs' names.
    pub prefix: Option<Text>,
    /// A command that each program runs under.
    pub run_under: Option<Texts>,
}

/// How pytest is started, in the folder that has this table.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pytest {
    /// pytest's arguments.
    pub args: Option<Texts>,
    /// The words that start pytest, such as `"venv/bin/python -m pytest"`. Default: as for `--pytest`.
    pub command: Option<Texts>,
}

/// The formats that only a TOML config can choose, with their settings. Each finds its own tests.
#[derive(Clone)]
pub enum NativeFormat {
    /// `[googletest]` and `[catch2]`, whose tests are cases.
    Cases(Vec<(Framework, Arc<config::TestPrograms>)>),
    Pytest(Arc<config::PytestSuite>),
}

impl Editor<'_> {
    /// The format that a table of `settings` chooses, and where that table is.
    pub fn native_format(&self, settings: &Settings) -> Result<Option<(NativeFormat, Span)>> {
        let tables = [(Framework::GoogleTest, &settings.googletest), (Framework::Catch2, &settings.catch2)];
        let tables = Vec::from_iter(tables.into_iter().filter_map(|(kind, table)| Some((kind, table.as_ref()?))));
        if let Some(table) = &settings.pytest {
            if !tables.is_empty() {
                return self.fail(table.span(), "a folder has either [pytest] or test programs");
            }
            return Ok(Some((NativeFormat::Pytest(Arc::new(self.pytest_suite(table)?)), table.span())));
        }
        if let Some((_, first)) = tables.first() {
            let kinds = tables.iter().map(|(kind, table)| Ok((*kind, Arc::new(self.test_programs(table)?))));
            return Ok(Some((NativeFormat::Cases(kinds.collect::<Result<_>>()?), first.span())));
        }
        Ok(None)
    }

    fn pytest_suite(&self, table: &Pytest) -> Result<config::PytestSuite> {
        let words = |words: &Option<Texts>| words.as_ref().map_or(Ok(Vec::new()), |words| self.words(words));
        let mut command = words(&table.command)?;
        command.iter_mut().take(1).for_each(|name| *name = self.program(name).to_string_lossy().into_owned());
        let folder = self.draft.source_root.join(&self.draft.path).components().collect();
        Ok(config::PytestSuite { command, arguments: words(&table.args)?, folder, collected: Default::default() })
    }

    fn test_programs(&self, table: &At<TestPrograms>) -> Result<config::TestPrograms> {
        let endings = match &table.suffix {
            Some(suffix) => vec![self.text(suffix)?],
            None => self.draft.config.suffixes.clone(),
        };
        if endings.is_empty() {
            let message = r#"say how the programs' names end, as in suffix = "Tests""#;
            return self.fail(table.span(), message);
        }
        let with_extension = |ending: &String| {
            let ending = ending.strip_suffix(EXE_SUFFIX).unwrap_or(ending);
            [EXE_SUFFIX, ".py"].map(|extension| format!("{ending}{extension}"))
        };
        let subdirs = table.subdirs.as_ref().map(|subdirs| self.list(subdirs));
        let run_under = table.run_under.as_ref().map(|command| self.words(command));
        Ok(config::TestPrograms {
            subdirs: subdirs.transpose()?.unwrap_or(vec![".".into()]),
            suffixes: endings.iter().flat_map(with_extension).collect(),
            prefix: self.optional(table.prefix.as_ref())?,
            run_under: run_under.transpose()?.unwrap_or_default(),
            python: if cfg!(windows) { "python" } else { "python3" }.into(),
            listed: Default::default(),
        })
    }
}
