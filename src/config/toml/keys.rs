//! Every key of a TOML config. The comments here become the JSON schema and the tables of `docs/config.md`.

use super::values::{At, Flag, Never, Number, Plain, Scalar, Shape, Table, Text, Texts};
use rlit_device::Runtime;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;

pub type Size = At<Scalar<f64>>;
pub type Word = At<Scalar<Plain>>;
pub type Test = At<Shape<String, Never, Condition>>;
pub type Variable = At<Shape<Scalar<Plain>, Never, VariableEdit>>;
pub type Tool = At<Shape<String, Vec<Text>, ToolSearch>>;
pub type Unsupported = At<Shape<Scalar<bool>, Vec<Text>, Never>>;
pub type Runners = At<Shape<String, Vec<Text>, Table<Texts>>>;
pub type Backends = Shape<Never, Vec<Text>, Table<Backend>>;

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

/// One substitution.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Substitute {
    /// Literal text to replace.
    pub key: Option<Text>,
    /// A regex in Python's syntax to replace.
    pub regex: Option<Text>,
    /// The replacement. With `regex`, `\1` and `\g<name>` are groups and `\\` is a backslash.
    pub value: Text,
    /// `"first"` or `"last"`. Default: in place of the entry with the same key, else last.
    pub position: Option<Position>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Position {
    First,
    Last,
}

/// How to find a program.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSearch {
    /// Names or paths to try. Default: the tool's own name.
    pub names: Option<Vec<Text>>,
    /// Folders to search before the tests' `PATH`.
    pub dirs: Vec<Text>,
    /// Arguments that follow the program.
    pub args: Vec<Text>,
    /// Stop the run if it is not found.
    pub required: Option<Flag>,
    /// Also replace the bare name where it is a whole word.
    pub word: Option<Flag>,
}

/// A change to a variable.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VariableEdit {
    /// The value, unless rlit's own environment or an earlier file gives one.
    pub default: Option<Word>,
    /// Folders put at the front of a path list.
    pub prepend: Option<Texts>,
    /// Folders put at the end of a path list.
    pub append: Option<Texts>,
}

/// A command that runs while the config loads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// The program and its arguments. It starts in the config's folder.
    pub command: Texts,
    /// Picks the value: its first group, else the whole match. Default: all of the output.
    pub regex: Option<Text>,
    /// A feature added for each match; `$1` and `${name}` are groups.
    pub feature: Option<Text>,
    /// The value if the command fails or nothing matches. Without it, that is an error.
    pub default: Option<Word>,
    /// Seconds. Default: 60.
    pub timeout: Option<Number>,
}

/// Holds when all of its keys do.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Condition {
    /// A feature expression. A plain string is short for this.
    pub features: Option<Text>,
    /// `linux`, `macos`, `windows`, `unix`, or a processor such as `x86_64`.
    pub platform: Option<Text>,
    /// A file or folder that must exist.
    pub exists: Option<Text>,
    /// The text to compare. Alone, it must not be empty, `0`, `false`, `off` or `no`.
    pub value: Option<Text>,
    /// `value` is this text.
    pub equals: Option<Word>,
    /// `value` holds a match of this regex.
    pub matches: Option<Text>,
    /// `value` is this version or a later one.
    pub at_least: Option<Text>,
    /// `value` is a version before this one.
    pub below: Option<Text>,
}

/// A programming model with its toolchain. Every key has a default.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Backend {
    /// Whose devices it uses. A name of your own needs it.
    pub runtime: Option<Runtime>,
    /// `false` leaves the backend out.
    pub enabled: Option<Flag>,
    /// The compiler's name or path.
    pub compiler: Option<Text>,
    /// Flags before the source file.
    pub flags: Option<Vec<Text>>,
    /// Adds to `flags`.
    pub extra_flags: Vec<Text>,
    /// Flags after the source file.
    pub link_flags: Option<Vec<Text>>,
    /// Adds to `link-flags`.
    pub extra_link_flags: Vec<Text>,
    /// Endings of the tests that run on this backend.
    pub suffixes: Option<Vec<Text>>,
    /// For the CI matrix and build-only runs; otherwise the live device decides.
    pub archs: Option<Vec<Text>>,
    /// Replaces `%{build}`.
    pub build: Option<Text>,
    /// A launcher that follows the pinning in `%{run}`.
    pub run: Option<Text>,
    /// A program such as ccache that `%{build}` goes through; `""` for none.
    pub compiler_launcher: Option<Texts>,
    /// CI runner labels: one list, or a list for each arch, with `"*"` as the default.
    pub runners: Option<Runners>,
}

/// The JSON schema of `lit.cfg.toml`.
pub fn schema() -> String {
    let mut schema =
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Settings>().to_value();
    schema["title"] = "lit.cfg.toml".into();
    remove_null(&mut schema);
    format!("{schema:#}\n")
}

/// An optional key is described as possibly null, which TOML cannot write.
fn remove_null(schema: &mut Value) {
    match schema {
        Value::Array(choices) => {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
            choices.iter_mut().for_each(remove_null);
        }
        Value::Object(keys) => {
            keys.retain(|_, value| !value.is_null());
            keys.values_mut().for_each(remove_null);
        }
        _ => {}
    }
}
