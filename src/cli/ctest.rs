//! The flags for CTest trees, and the spellings that let a command line written for ctest run unchanged.

use crate::config::CTestOptions;
use crate::format::ctest::TEST_FILE;
use clap::Args;
use clap::error::ErrorKind;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// ctest's flags that rlit has under another name. None of them is a flag of lit's, or the start of one.
const SPELLINGS: [(&str, &str); 7] = [
    ("-LE", "--label-exclude"),
    ("-N", "--show-tests"),
    ("--output-junit", "--xunit-xml-output"),
    ("--output-on-failure", "--verbose"),
    ("--parallel", "--threads"),
    ("--schedule-random", "--shuffle"),
    ("--stop-on-failure", "--max-failures=1"),
];

#[derive(Args, Debug)]
#[command(next_help_heading = "CTest trees")]
pub struct CTestFlags {
    /// Take each PATH as a CMake build tree, even if it has a lit config
    #[arg(long)]
    ctest: bool,

    /// The build tree. PATH is then optional, and is looked up there
    #[arg(long, value_name = "FOLDER")]
    test_dir: Option<PathBuf>,

    /// The configuration to test, such as Release
    #[arg(short = 'C', long, value_name = "CONFIG")]
    build_config: Option<String>,

    /// Batch the entries that run one GoogleTest or Catch2 case, and split those that run several
    #[arg(long)]
    by_case: bool,

    /// Limit RESOURCE_GROUPS by this file [default: each group gets a live device]
    #[arg(long, value_name = "FILE")]
    resource_spec_file: Option<PathBuf>,

    /// Only entries whose names match this CMake expression
    #[arg(short = 'R', long, value_name = "REGEX")]
    tests_regex: Option<String>,

    /// No entries whose names match
    #[arg(short = 'E', long, value_name = "REGEX")]
    exclude_regex: Option<String>,

    /// Only entries with a label that matches; may be repeated
    #[arg(short = 'L', long, value_name = "REGEX")]
    label_regex: Vec<String>,

    /// No entries with a label that matches; also -LE
    #[arg(long, value_name = "REGEX")]
    label_exclude: Vec<String>,
}

impl CTestFlags {
    pub fn options(&self) -> CTestOptions {
        CTestOptions {
            forced: self.ctest || self.test_dir.is_some(),
            test_dir: self.test_dir.clone(),
            build_config: self.build_config.clone(),
            resource_spec_file: self.resource_spec_file.clone(),
            by_case: self.by_case,
            tests_regex: self.tests_regex.clone(),
            exclude_regex: self.exclude_regex.clone(),
            label_regex: self.label_regex.clone(),
            label_exclude: self.label_exclude.clone(),
        }
    }
}

/// Respells ctest's flags. In a build tree or with `--test-dir`, also adds the path that ctest does not need.
pub fn complete(mut args: Vec<OsString>, command: &mut clap::Command) -> Vec<OsString> {
    let mut has_test_dir = false;
    for arg in args.iter_mut().take_while(|arg| *arg != "--") {
        let text = arg.to_str().unwrap_or_default();
        let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        has_test_dir |= flag == "--test-dir";
        if let Some((_, ours)) = SPELLINGS.iter().find(|(theirs, _)| *theirs == flag) {
            *arg = format!("{ours}{value}").into();
        }
    }
    if has_test_dir || Path::new(TEST_FILE).is_file() {
        let parsed = command.try_get_matches_from_mut([OsString::from("rlit")].iter().chain(&args));
        if parsed.is_err_and(|error| error.kind() == ErrorKind::MissingRequiredArgument) {
            args.insert(0, ".".into());
        }
    }
    args
}
