//! The flags, as typed. Those for output and for CI have files of their own.

use super::ci::CiFlags;
use super::ctest::CTestFlags;
use super::output::OutputFlags;
use super::values::{Document, ToolChoice};
use crate::config::Order;
use clap::{Args, Parser};
use rlit_base::units::Bytes;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

/// A drop-in replacement for LLVM's lit test driver that understands GPUs
#[derive(Parser, Debug)]
#[command(name = "rlit", version, disable_version_flag = true, args_override_self = true, max_term_width = 120)]
pub struct Flags {
    /// Test files, folders to search for them, or CMake build trees
    #[arg(value_name = "PATH", required_unless_present_any = ["merge", "from_results", "init", "show_devices", "check_devices", "generate", "tool", "pytest"])]
    pub paths: Vec<PathBuf>,

    /// How many tests run at once [default: LIT_MAX_WORKERS, else the usable cores]. Without it, a CTest tree runs one
    /// entry at a time (or CTEST_PARALLEL_LEVEL), and a GoogleTest or Catch2 program runs as one process. With `auto`, the
    /// entries of a tree overlap where they are seen not to disturb each other
    #[arg(short = 'j', long = "threads", visible_alias = "workers", value_name = "N", value_parser = level)]
    pub workers: Option<String>,

    /// A parameter for the suite's config
    #[arg(short = 'D', long = "param", value_name = "NAME=VALUE")]
    pub params: Vec<String>,

    /// Look for NAME.cfg.toml and NAME.cfg.py, not lit.cfg.toml and lit.cfg.py
    #[arg(long, value_name = "NAME")]
    pub config_prefix: Option<String>,

    /// The Python that runs pytest and loads Python configs, or a lit script such as llvm-lit [env: RLIT_PYTHON]
    #[arg(long, value_name = "PROGRAM")]
    pub python: Option<PathBuf>,

    /// Run what `pytest ARGS...` would. Every word after this flag is pytest's
    #[arg(long, value_name = "ARGS...", value_parser = super::pytest_line::unpack, allow_hyphen_values = true)]
    pub pytest: Option<std::vec::Vec<String>>,

    #[command(flatten)]
    pub devices: DeviceFlags,
    #[command(flatten)]
    pub selection: SelectionFlags,
    #[command(flatten)]
    pub execution: ExecutionFlags,
    #[command(flatten)]
    pub given: super::given::GivenFlags,
    #[command(flatten)]
    pub cache: CacheFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub ci: CiFlags,
    #[command(flatten)]
    pub ctest: CTestFlags,
    #[command(flatten)]
    pub cause: super::cause::CauseFlags,
    #[command(flatten)]
    pub modes: ModeFlags,

    /// Print the version
    #[arg(long, action = clap::ArgAction::Version)]
    version: (),
}

/// A number, or nothing for ctest's bare `-j`.
fn level(text: &str) -> Result<String, &'static str> {
    let is_level = ["", "auto"].contains(&text) || text.parse::<usize>().is_ok();
    is_level.then(|| text.to_owned()).ok_or("expected a number of tests, or auto")
}

#[derive(Args, Debug)]
pub struct CacheFlags {
    /// Keep passes in DIR, and skip the tests whose inputs have not changed since
    #[arg(long, value_name = "DIR", env = "RLIT_CACHE")]
    pub cache: Option<std::ffi::OsString>,

    /// The most that the cache may hold [default: 1GiB]
    #[arg(long, value_name = "SIZE", env = "RLIT_CACHE_SIZE", value_parser = |text: &str| Bytes::parse(text, None))]
    pub cache_size: Option<Bytes>,

    /// Write the files that each test read to this file; --watch passes it
    #[arg(long, value_name = "FILE", hide = true)]
    pub write_inputs: Option<PathBuf>,
}

#[derive(Args, Debug)]
pub struct DeviceFlags {
    /// Only these backends, as in hip,host
    #[arg(long, value_name = "LIST", env = "RLIT_BACKEND")]
    pub backend: Option<String>,

    /// Only these devices: a comma list of BACKEND[:gpu|cpu|INDEX|ARCH], * for any, ! to exclude; or none
    #[arg(long, value_name = "FILTER", env = "RLIT_DEVICE")]
    pub device: Option<String>,

    /// Run each test on every device, not on one of each kind
    #[arg(long)]
    pub each_device: bool,

    /// How long a test waits for memory that other programs hold, before it is SKIPPED
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub device_wait: std::time::Duration,
}

fn seconds(text: &str) -> Result<std::time::Duration, &'static str> {
    // The bound keeps a deadline that is this far away within what a clock can hold.
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(std::time::Duration::from_secs_f64).ok_or("expected a number of seconds")
}

#[derive(Args, Debug)]
pub struct SelectionFlags {
    /// Only tests whose names match, in any letter case
    #[arg(long, value_name = "REGEX", env = "LIT_FILTER")]
    pub filter: Option<String>,

    /// No tests whose names match, in any letter case
    #[arg(long, value_name = "REGEX", env = "LIT_FILTER_OUT")]
    pub filter_out: Option<String>,

    /// Only tests that have a label which matches; if given more than once, one for each
    #[arg(long, value_name = "REGEX")]
    pub label: Vec<String>,

    /// No tests that have a label which matches
    #[arg(long, value_name = "REGEX")]
    pub label_out: Vec<String>,

    /// Add the [[rule]] tables of this file to every suite, such as a list of known failures
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,

    /// Only tests that failed when they last ran
    #[arg(long)]
    pub filter_failed: bool,

    /// The tests that failed when they last ran; if none did, those that have never run
    #[arg(long)]
    pub rerun_failed: bool,

    /// Only the tests whose files this file lists; --watch passes it
    #[arg(long, value_name = "FILE", hide = true)]
    pub changed_tests: Option<PathBuf>,

    /// Exit with 0 if the filters leave no test
    #[arg(long)]
    pub allow_empty_runs: bool,

    /// The order in which tests start
    #[arg(long, value_enum, default_value_t, overrides_with = "shuffle")]
    pub order: Order,

    /// The same as --order=random
    #[arg(long, overrides_with = "order")]
    pub shuffle: bool,

    /// Start the tests in the random order that this number gives; a run in random order prints its own
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// Only prints a warning, as in lit: the default order runs failed tests first
    #[arg(short, long)]
    pub incremental: bool,

    /// Only the first N tests
    #[arg(long, value_name = "N")]
    pub max_tests: Option<NonZeroUsize>,

    /// Deal the tests into M shards in the order of their names; see also --shard
    #[arg(long, value_name = "M", env = "LIT_NUM_SHARDS")]
    pub num_shards: Option<NonZeroU32>,

    /// Run shard N of --num-shards, counted from 1
    #[arg(long, value_name = "N", env = "LIT_RUN_SHARD")]
    pub run_shard: Option<NonZeroU32>,

    /// Expect these tests to fail: paths or full names, with ; between them
    #[arg(long, value_name = "LIST", env = "LIT_XFAIL")]
    pub xfail: Option<String>,

    /// Do not expect these tests to fail, whatever else says so
    #[arg(long, value_name = "LIST", env = "LIT_XFAIL_NOT")]
    pub xfail_not: Option<String>,

    /// Exclude the tests that are expected to fail
    #[arg(long)]
    pub exclude_xfail: bool,

    /// Make these tests UNSUPPORTED: paths or full names, with ; between them
    #[arg(long, value_name = "LIST", env = "LIT_UNSUPPORTED")]
    pub unsupported: Option<String>,

    /// Lift --unsupported and UNSUPPORTED: lines from these tests
    #[arg(long, value_name = "LIST", env = "LIT_UNSUPPORTED_NOT")]
    pub unsupported_not: Option<String>,
}

#[derive(Args, Debug)]
pub struct ExecutionFlags {
    /// The time limit of each test, not counting its wait for a device; 0 is none
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u64>,

    /// Stop after this long; the tests that are left are SKIPPED
    #[arg(long, value_name = "SECONDS")]
    pub max_time: Option<NonZeroU32>,

    /// Stop after N failures; the tests that are left are SKIPPED
    #[arg(long, value_name = "N")]
    pub max_failures: Option<NonZeroUsize>,

    /// Rerun any failed test up to N times; a later pass is FLAKYPASS
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retries: u16,

    /// As --retries, but only where neither the test nor its config gives a count
    #[arg(long, value_name = "N")]
    pub max_retries_per_test: Option<std::num::NonZeroU16>,

    /// Run each test N times and print failure rates; any failure fails it, and under --max-failures ends its rounds
    #[arg(long, value_name = "N", conflicts_with = "retries")]
    pub stress: Option<NonZeroU32>,

    /// Exit with 0 even if tests fail
    #[arg(long)]
    pub ignore_fail: bool,

    /// Read the tests but run nothing; they count as passing
    #[arg(long)]
    pub no_execute: bool,

    /// When FileCheck, not, count and split-file run inside rlit
    #[arg(long, value_name = "WHEN", value_enum, default_value_t)]
    pub builtin_tools: ToolChoice,

    /// Start every program anew, and fork none from a parent that is kept warm
    #[arg(long)]
    pub no_warm: bool,

    /// Put this folder at the front of the tests' PATH
    #[arg(long, value_name = "FOLDER")]
    pub path: Vec<PathBuf>,

    /// Run external-shell and GoogleTest tests under valgrind, and add the feature valgrind
    #[arg(long)]
    pub vg: bool,

    /// With --vg, also look for leaks, and add the feature vg_leak
    #[arg(long)]
    pub vg_leak: bool,

    /// An argument for valgrind
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub vg_arg: Vec<String>,

    /// Give each RUN line an LLVM_PROFILE_FILE of its own
    #[arg(long)]
    pub per_test_coverage: bool,

    /// Rewrite the expected file of a failing diff
    #[arg(long)]
    pub update_tests: bool,

    /// Run each GoogleTest program in shards (the default)
    #[arg(long, overrides_with = "no_gtest_sharding")]
    pub gtest_sharding: bool,

    /// Run each GoogleTest program as one process
    #[arg(long, overrides_with = "gtest_sharding")]
    pub no_gtest_sharding: bool,

    /// Leave .lit_test_times.txt and the memory history as they are
    #[arg(long, conflicts_with = "time_tests")]
    pub skip_test_time_recording: bool,

    /// Trace the loading of configs
    #[arg(long)]
    pub debug: bool,
}

#[derive(Args, Debug)]
#[command(group = clap::ArgGroup::new("has_json").args(["show_devices", "show_tests"]).multiple(true))]
pub struct ModeFlags {
    /// Write a lit.cfg.toml and a first test in PATH, or here. Overwrites nothing
    #[arg(long)]
    pub init: bool,

    /// List the devices, and each backend's toolchain or why it has none
    #[arg(long)]
    pub show_devices: bool,

    /// Run a small program on each HIP and CUDA device, and check that pinning and memory readings work there
    #[arg(long)]
    pub check_devices: bool,

    /// With --show-devices, print JSON. With --show-tests, print what this command would run, with targets, labels and needs
    #[arg(long, requires = "has_json", conflicts_with = "show_suites")]
    pub json: bool,

    /// For each selected test, show its targets, directives, memory and commands. Runs nothing
    #[arg(long)]
    pub explain: bool,

    /// List misspelt directives and features, tests that no target can ever run, and rules that match no test
    #[arg(long)]
    pub lint: bool,

    /// Run the tests, then rerun those whose files change
    #[arg(long)]
    pub watch: bool,

    /// List the suites
    #[arg(long)]
    pub show_suites: bool,

    /// List the tests. As in lit, no filter applies, unless one of rlit's own selects, such as --label, --shard or --backend
    #[arg(long)]
    pub show_tests: bool,

    /// List the features that the tests' directives use
    #[arg(long)]
    pub show_used_features: bool,

    /// Print the lit.cfg.toml that equals the Python config of PATH
    #[arg(long)]
    pub convert: bool,

    /// Print the man page, a shell's completions, the JSON schema of lit.cfg.toml, or the CMake module
    #[arg(long, value_name = "WHAT")]
    pub generate: Option<Document>,

    /// Run FileCheck, not, count or split-file with the arguments that follow. It must come first
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
}
