//! What the command line says about CTest trees, which have no config file.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct CTestOptions {
    /// Every input is in a CTest tree, even if a lit config could claim it.
    pub forced: bool,
    /// The tree that relative inputs and printed names are looked up in.
    pub test_dir: Option<PathBuf>,
    /// `test_dir` is a preset's, and was not typed.
    pub is_dir_of_preset: bool,
    pub build_config: Option<String>,
    pub resource_spec_file: Option<PathBuf>,
    /// `-j`: a number, or empty for a bare one.
    pub parallel_level: Option<String>,
    pub by_case: bool,
    /// The names given to `--xfail`, `--unsupported` and their `-not` forms.
    pub named: Vec<String>,
    /// `--rules`.
    pub rule_files: Vec<PathBuf>,
    pub choice: CTestChoice,
    /// The variables of a preset.
    pub variables: Vec<(String, String)>,
    /// A `--timeout` that is no whole number of seconds.
    pub timeout: Option<f64>,
    pub stop_time: Option<String>,
    pub test_load: Option<u32>,
    /// `--interactive-debug-mode`.
    pub is_interactive: Option<bool>,
    /// `--overwrite`: settings of `DartConfiguration.tcl`.
    pub overwrites: Vec<(String, String)>,
    pub no_tests: Option<NoTests>,
    pub output_limits: OutputLimits,
    /// `--output-junit` was given.
    pub writes_junit: bool,
}

/// ctest's flags that choose entries.
#[derive(Clone, Debug, Default)]
pub struct CTestChoice {
    pub tests_regex: Option<String>,
    pub exclude_regex: Option<String>,
    pub label_regex: Vec<String>,
    pub label_exclude: Vec<String>,
    /// `-I`.
    pub numbers: Option<String>,
    pub union: bool,
    pub tests_from_file: Option<PathBuf>,
    pub exclude_from_file: Option<PathBuf>,
    /// Those of `-FA`, `-FS` and `-FC` that were given, with their expressions.
    pub fixture_flags: Vec<(&'static str, String)>,
    pub rerun_failed: bool,
    /// `-F`.
    pub failover: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoTests {
    Error,
    Ignore,
}

/// How much of an entry's output the JUnit file has. A size of 0 is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct OutputLimits {
    pub passed: Option<usize>,
    pub failed: Option<usize>,
    pub truncation: Option<Truncation>,
}

/// The part of a long output that is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truncation {
    Tail,
    Middle,
    Head,
}

impl Truncation {
    pub fn from_name(name: &str) -> Option<Truncation> {
        let all = [("tail", Truncation::Tail), ("middle", Truncation::Middle), ("head", Truncation::Head)];
        all.into_iter().find_map(|(known, truncation)| (known == name).then_some(truncation))
    }
}

impl CTestOptions {
    /// The given flags that act only on a CTest tree.
    pub fn given_flags(&self) -> Vec<&'static str> {
        let (choice, limits) = (&self.choice, self.output_limits);
        let flags = [
            ("-C", self.build_config.is_some()),
            ("--resource-spec-file", self.resource_spec_file.is_some()),
            ("--by-case", self.by_case),
            ("-R", choice.tests_regex.is_some()),
            ("-E", choice.exclude_regex.is_some()),
            ("-L", !choice.label_regex.is_empty()),
            ("-LE", !choice.label_exclude.is_empty()),
            ("-I", choice.numbers.is_some()),
            ("-U", choice.union),
            ("--tests-from-file", choice.tests_from_file.is_some()),
            ("--exclude-from-file", choice.exclude_from_file.is_some()),
            ("-F", choice.failover),
            ("--stop-time", self.stop_time.is_some()),
            ("--test-load", self.test_load.is_some()),
            ("--interactive-debug-mode", self.is_interactive.is_some()),
            ("--overwrite", !self.overwrites.is_empty()),
            ("--test-output-size-passed", limits.passed.is_some()),
            ("--test-output-size-failed", limits.failed.is_some()),
            ("--test-output-truncation", limits.truncation.is_some()),
        ];
        let given = flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag));
        given.chain(choice.fixture_flags.iter().map(|(flag, _)| *flag)).collect()
    }

    /// A variable as ctest would see it: the preset's, or else the caller's.
    pub fn variable(&self, name: &str) -> Option<String> {
        let of_preset = self.variables.iter().find(|(set, _)| set == name).map(|(_, value)| value.clone());
        of_preset.or_else(|| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    /// A file that a flag names. As under ctest, a relative path starts from the tree at `root`. If the tree was given
    /// as a path, which ctest cannot be, and lacks the file, it starts from the current folder.
    pub fn input(&self, root: &Path, path: &Path) -> PathBuf {
        let in_tree = root.join(path);
        let is_here = self.test_dir.is_none() && !in_tree.exists() && path.exists();
        if is_here { super::real_path(path) } else { in_tree }
    }
}
