//! The flags for CTest trees.

use crate::config::CTestOptions;
use clap::Args;
use std::path::PathBuf;

#[derive(Args, Debug)]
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
            ..CTestOptions::default()
        }
    }
}
