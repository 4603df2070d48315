//! The flags for finding the cause of a failure.

use std::path::PathBuf;

/// The flags that have no use in `--replay`, `--bisect` and `--shell`, by their field names.
const OTHER_TASKS: [&str; 12] = [
    "shard",
    "num_shards",
    "compare",
    "timings",
    "no_execute",
    "update_tests",
    "max_tests",
    "max_failures",
    "min_run",
    "max_skipped",
    "fail_on_flaky",
    "require_device",
];

#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("from_results").args(["replay", "bisect"]).conflicts_with_all(OTHER_TASKS))]
pub struct CauseFlags {
    /// Rerun the failures of this results file, or of `last`, each after and beside the tests that it had then
    #[arg(long, value_name = "RESULTS")]
    pub replay: Option<PathBuf>,

    /// Narrow those tests to the fewest that still make each failure happen
    #[arg(long, value_name = "RESULTS", conflicts_with = "stress")]
    pub bisect: Option<PathBuf>,

    /// With --replay or --bisect, run only this test before or beside a failure. May be repeated
    #[arg(long, value_name = "TEST", requires = "from_results")]
    pub only_with: Vec<String>,

    /// Open a shell in one test's folder and environment, with its lease held
    #[arg(long, conflicts_with_all = OTHER_TASKS, conflicts_with_all = ["run_under", "sanitize"])]
    pub shell: bool,

    /// Start every device program through this command. Time limits and reservations grow, and no history is kept
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    pub run_under: Option<String>,

    /// Start every device program through this tool of NVIDIA's compute-sanitizer. A finding fails its test
    #[arg(long, value_name = "TOOL", value_enum)]
    pub sanitize: Option<Tool>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum Tool {
    Memcheck,
    Racecheck,
    Initcheck,
    Synccheck,
}

impl CauseFlags {
    /// Where `--replay` and `--bisect` look for tests if no path is given.
    pub fn default_paths(&self) -> Option<Vec<PathBuf>> {
        (self.replay.is_some() || self.bisect.is_some()).then(|| vec![".".into()])
    }

    /// Whether the run looks for a fault. It then executes every test, and records no times.
    pub fn is_used(&self) -> bool {
        self.replay.is_some()
            || self.bisect.is_some()
            || self.shell
            || self.run_under.is_some()
            || self.sanitize.is_some()
    }
}
