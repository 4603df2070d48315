//! The flags for CTest trees. `ctest_line` has given them these spellings.

use crate::config::{CTestChoice, CTestOptions, NoTests, OutputLimits, Truncation};
use clap::Args;
use rlit_verdict::Repeat;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Args, Debug)]
pub struct CTestFlags {
    /// Take each PATH as a CMake build tree, even if it has a lit config
    #[arg(long)]
    ctest: bool,

    /// The build tree. PATH is then optional, and is looked up there
    #[arg(long, value_name = "FOLDER")]
    test_dir: Option<PathBuf>,

    /// Take the tree, flags and variables from this test preset of CMakePresets.json
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,

    /// Read the presets from this file (ctest 4.4)
    #[arg(long, value_name = "FILE")]
    presets_file: Option<PathBuf>,

    /// List the test presets
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true)]
    list_presets: Option<Option<String>>,

    /// Have ctest list the entries that would run, as human or json-v1; also -N
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "human")]
    show_only: Vec<String>,

    /// Have ctest list the labels
    #[arg(long)]
    print_labels: bool,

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

    /// Only entries with these numbers: START,END,STRIDE,NUMBER..., or a file that holds them
    #[arg(short = 'I', long, value_name = "NUMBERS")]
    tests_information: Option<String>,

    /// Run the entries of -I as well as those of -R
    #[arg(short = 'U', long)]
    union: bool,

    /// Only the entries that this file names, one to a line
    #[arg(long, value_name = "FILE")]
    tests_from_file: Option<PathBuf>,

    /// No entries that this file names
    #[arg(long, value_name = "FILE")]
    exclude_from_file: Option<PathBuf>,

    /// Do not add the entries of the fixtures that match; also -FA
    #[arg(long, value_name = "REGEX")]
    fixture_exclude_any: Option<String>,

    /// Do not add the set-up entries of the fixtures that match; also -FS
    #[arg(long, value_name = "REGEX")]
    fixture_exclude_setup: Option<String>,

    /// Do not add the clean-up entries of the fixtures that match; also -FC
    #[arg(long, value_name = "REGEX")]
    fixture_exclude_cleanup: Option<String>,

    /// Leave out the entries that passed in a run that was interrupted
    #[arg(short = 'F', long)]
    failover: bool,

    /// Whether a run with no entry to run is an error (the default) or is to be ignored [env: CTEST_NO_TESTS_ACTION]
    #[arg(long, value_name = "error|ignore", value_parser = no_tests)]
    pub no_tests: Option<NoTests>,

    /// Run each test up to N times: until-fail:N, until-pass:N or after-timeout:N
    #[arg(long, value_name = "MODE:N", value_parser = repeat, conflicts_with_all = ["retries", "stress"])]
    pub repeat: Option<Repeat>,

    /// Start no test after the first failure
    #[arg(long)]
    pub stop_on_failure: bool,

    /// End the run at this time of day; a test that is running then is TIMEOUT
    #[arg(long, value_name = "TIME")]
    stop_time: Option<String>,

    /// Run only one entry at a time while the machine's load is this high
    #[arg(long, value_name = "LOAD")]
    test_load: Option<u32>,

    /// The --seed of --schedule-random
    #[arg(long, value_name = "N")]
    pub schedule_random_seed: Option<u64>,

    /// How much of the output of an entry that passed --output-junit keeps; 0 is all [default: 1024]
    #[arg(long, value_name = "BYTES", value_parser = size, allow_negative_numbers = true)]
    test_output_size_passed: Option<usize>,

    /// The same for any other entry [default: 307200]
    #[arg(long, value_name = "BYTES", value_parser = size, allow_negative_numbers = true)]
    test_output_size_failed: Option<usize>,

    /// Which part of a longer output to leave out [default: tail]
    #[arg(long, value_name = "tail|middle|head", value_parser = truncation)]
    test_output_truncation: Option<Truncation>,

    /// With 0, tell the entries that nobody watches them, as a dashboard does
    #[arg(long, value_name = "0|1", value_parser = |text: &str| Ok::<_, String>(is_on(text)))]
    interactive_debug_mode: Option<bool>,

    /// Replace a setting of DartConfiguration.tcl, such as TimeOut
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    overwrite: Vec<(String, String)>,

    /// A --timeout that is no whole number of seconds
    #[arg(long, value_name = "SECONDS", hide = true)]
    entry_timeout: Option<f64>,

    /// The variables of the preset.
    #[arg(skip)]
    pub variables: Vec<(String, String)>,

    /// `test_dir` is the preset's.
    #[arg(skip)]
    pub is_dir_of_preset: bool,
}

/// The flags of ctest that choose what is printed and written.
#[derive(Args, Debug)]
pub struct CTestOutputFlags {
    /// Print nothing but errors; on a tree, also --quiet
    #[arg(short = 'Q', long)]
    pub silent: bool,

    /// Also write all that is printed, or that -Q keeps back, to this file
    #[arg(short = 'O', long, value_name = "FILE")]
    pub output_log: Option<PathBuf>,

    /// Write the results as JUnit XML in ctest's form. A relative path starts from the tree
    #[arg(long, value_name = "FILE")]
    pub output_junit: Option<PathBuf>,
}

/// Whether CMake takes `text` for true.
fn is_on(text: &str) -> bool {
    ["1", "ON", "YES", "TRUE", "Y"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn no_tests(text: &str) -> Result<NoTests, &'static str> {
    match text {
        "error" => Ok(NoTests::Error),
        "ignore" => Ok(NoTests::Ignore),
        _ => Err("expected error or ignore"),
    }
}

fn repeat(text: &str) -> Result<Repeat, &'static str> {
    match text.split_once(':').and_then(|(mode, times)| Some((mode, times.parse::<u32>().ok()?.max(1)))) {
        Some(("until-fail", times)) => Ok(Repeat::UntilFail(times)),
        Some(("until-pass", times)) => Ok(Repeat::UntilPass(times)),
        Some(("after-timeout", times)) => Ok(Repeat::AfterTimeout(times)),
        _ => Err("expected until-fail:N, until-pass:N or after-timeout:N"),
    }
}

/// Like 0, a negative size is no limit.
fn size(text: &str) -> Result<usize, &'static str> {
    text.parse::<i64>().map(|size| size.try_into().unwrap_or(0)).map_err(|_| "expected a number of bytes")
}

fn truncation(text: &str) -> Result<Truncation, &'static str> {
    Truncation::from_name(text).ok_or("expected tail, middle or head")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

impl CTestFlags {
    pub fn options(&self, rerun_failed: bool) -> CTestOptions {
        let fixture_flags = [
            ("-FA", &self.fixture_exclude_any),
            ("-FS", &self.fixture_exclude_setup),
            ("-FC", &self.fixture_exclude_cleanup),
        ];
        CTestOptions {
            forced: self.ctest || self.test_dir.is_some(),
            test_dir: self.test_dir.clone(),
            is_dir_of_preset: self.is_dir_of_preset,
            build_config: self.build_config.clone().filter(|config| !config.is_empty()),
            resource_spec_file: self.resource_spec_file.clone(),
            by_case: self.by_case,
            choice: CTestChoice {
                tests_regex: self.tests_regex.clone(),
                exclude_regex: self.exclude_regex.clone(),
                label_regex: self.label_regex.clone(),
                label_exclude: self.label_exclude.clone(),
                numbers: self.tests_information.clone(),
                union: self.union,
                tests_from_file: self.tests_from_file.clone(),
                exclude_from_file: self.exclude_from_file.clone(),
                fixture_flags: fixture_flags.into_iter().filter_map(|(flag, it)| Some((flag, it.clone()?))).collect(),
                rerun_failed,
                failover: self.failover,
            },
            variables: self.variables.clone(),
            timeout: self.entry_timeout,
            stop_time: self.stop_time.clone(),
            test_load: self.test_load,
            is_interactive: self.interactive_debug_mode,
            overwrites: self.overwrite.clone(),
            no_tests: self.no_tests,
            output_limits: OutputLimits {
                passed: self.test_output_size_passed,
                failed: self.test_output_size_failed,
                truncation: self.test_output_truncation,
            },
            ..CTestOptions::default()
        }
    }

    /// ctest's arguments for the list of presets, if that was asked for.
    pub fn preset_listing(&self) -> Option<Vec<OsString>> {
        let file = self.presets_file.iter().flat_map(|file| ["--presets-file".into(), file.into()]);
        let which = self.list_presets.as_ref()?.as_ref().map_or(String::new(), |which| format!("={which}"));
        Some([format!("--list-presets{which}").into()].into_iter().chain(file).collect())
    }

    /// ctest's arguments for a list of a tree's entries or labels, if one was asked for.
    pub fn tree_listing(&self) -> Option<Vec<OsString>> {
        // ctest gets every format that was given, since for it JSON wins, and not the last.
        let entries = self.show_only.iter().map(|format| format!("--show-only={format}").into());
        let args = Vec::from_iter(entries.chain(self.print_labels.then(|| "--print-labels".into())));
        (!args.is_empty()).then_some(args)
    }
}
