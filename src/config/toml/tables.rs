//! The tables that the keys of `keys.rs` hold. The comments here become the JSON schema and the tables of `docs/config.md`.

use super::values::{At, Flag, Never, Number, Plain, Scalar, Shape, Table, Text, Texts};
use rlit_device::Runtime;
use schemars::JsonSchema;
use serde::Deserialize;

pub type Size = At<Scalar<f64>>;
pub type Word = At<Scalar<Plain>>;
pub type Test = At<Shape<String, Never, Condition>>;
pub type Variable = At<Shape<Scalar<Plain>, Never, VariableEdit>>;
pub type Tool = At<Shape<String, Vec<Text>, ToolSearch>>;
pub type Runners = At<Shape<String, Vec<Text>, Table<Texts>>>;
pub type Backends = Shape<Never, Vec<Text>, Table<Backend>>;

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
    /// A command under which the probe and the device programs run; `""` for none.
    pub emulator: Option<Texts>,
    /// A program such as ccache that `%{build}` goes through; `""` for none.
    pub compiler_launcher: Option<Texts>,
    /// CI runner labels: one list, or a list for each arch, with `"*"` as the default.
    pub runners: Option<Runners>,
}
