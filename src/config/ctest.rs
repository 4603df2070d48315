//! What the command line says about CTest trees, which have no config file.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct CTestOptions {
    /// Every input is in a CTest tree, even if a lit config could claim it.
    pub forced: bool,
    /// The tree that relative inputs and printed names are looked up in.
    pub test_dir: Option<PathBuf>,
    pub build_config: Option<String>,
    pub resource_spec_file: Option<PathBuf>,
    /// `-j`: a number, or empty for a bare one.
    pub parallel_level: Option<String>,
    pub by_case: bool,
    /// The names given to `--xfail`, `--unsupported` and their `-not` forms.
    pub named: Vec<String>,
    /// `--rules`.
    pub rule_files: Vec<PathBuf>,
    pub tests_regex: Option<String>,
    pub exclude_regex: Option<String>,
    pub label_regex: Vec<String>,
    pub label_exclude: Vec<String>,
}

impl CTestOptions {
    /// The first of the given flags that act only on a CTest tree.
    pub fn first_flag(&self) -> Option<&'static str> {
        let flags = [
            ("-C", self.build_config.is_some()),
            ("--resource-spec-file", self.resource_spec_file.is_some()),
            ("--by-case", self.by_case),
            ("-R", self.tests_regex.is_some()),
            ("-E", self.exclude_regex.is_some()),
            ("-L", !self.label_regex.is_empty()),
            ("-LE", !self.label_exclude.is_empty()),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }
}
