//! The flags for finding the cause of a failure, and the options and tasks that they stand for.

use super::flags::Flags;
use super::forward::Typed;
use crate::cause::Method;
use crate::ci::arguments;
use crate::format::wrapper::{Sanitizer, Wrapper};
use crate::invocation::{Inquiry, Task};
use crate::plan::Mode;
use anyhow::{Result, ensure};
use std::path::PathBuf;

/// The flags that have no use in `--replay`, `--bisect` and `--shell`, by their field names.
const OTHER_TASKS: [&str; 15] = [
    "other_mode",
    "merge",
    "slurm",
    "emit_matrix",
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
    "require_device",
];

/// The options that the command printed by `--bisect` leaves out.
const NOT_PRINTED: [&str; 13] = [
    "bisect",
    "only-with",
    "filter",
    "filter-out",
    "filter-failed",
    "rerun-failed",
    "max-time",
    "output",
    "xunit-xml-output",
    "resultdb-output",
    "time-trace-output",
    "html",
    "ignore-fail",
];

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Finding a cause")]
#[command(group = clap::ArgGroup::new("from_results").args(["replay", "bisect"]).conflicts_with_all(OTHER_TASKS))]
pub struct CauseFlags {
    /// Rerun the failures of this results file, each after and beside the tests that it had then
    #[arg(long, value_name = "RESULTS")]
    replay: Option<PathBuf>,

    /// Narrow those tests to the fewest that still make each failure happen
    #[arg(long, value_name = "RESULTS", conflicts_with = "stress")]
    bisect: Option<PathBuf>,

    /// With --replay or --bisect, run only this test before or beside a failure. May be repeated
    #[arg(long, value_name = "TEST", requires = "from_results")]
    only_with: Vec<String>,

    /// Open a shell in one test's folder and environment, with its lease held
    #[arg(long, conflicts_with_all = OTHER_TASKS, conflicts_with_all = ["from_results", "run_under", "sanitize"])]
    shell: bool,

    /// Start every device program through this command. Time limits and reservations grow, and no history is kept
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    run_under: Option<String>,

    /// Start every device program through this tool of NVIDIA's compute-sanitizer. A finding fails its test
    #[arg(long, value_name = "TOOL", value_enum)]
    sanitize: Option<Tool>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Tool {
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

impl Flags {
    pub fn wrapper(&self) -> Result<Option<Wrapper>> {
        let sanitizer = self.cause.sanitize.map(|tool| match tool {
            Tool::Memcheck => Sanitizer::Memcheck,
            Tool::Racecheck => Sanitizer::Racecheck,
            Tool::Initcheck => Sanitizer::Initcheck,
            Tool::Synccheck => Sanitizer::Synccheck,
        });
        Wrapper::new(self.cause.run_under.as_deref(), sanitizer, &self.execution.path)
    }

    /// The task of `--replay`, `--bisect` or `--shell`, if one was given.
    pub fn cause_task(&self, typed: &Typed) -> Result<Option<Task>> {
        let flags = &self.cause;
        ensure!(!flags.is_used() || self.ci.mode != Mode::BuildOnly, "--mode build-only runs no test to look into");
        if flags.shell {
            return Ok(Some(Task::Shell(Box::new(self.run_options()?))));
        }
        let Some(results) = flags.replay.clone().or(flags.bisect.clone()) else { return Ok(None) };
        let mut method = Method::Replay;
        if flags.bisect.is_some() {
            let mut words = vec!["rlit".to_owned()];
            words.extend(self.paths.iter().map(|path| arguments::path(path)).collect::<Result<Vec<_>>>()?);
            words.extend(typed.options_without(&NOT_PRINTED)?);
            words.push(format!("--replay={}", arguments::text(results.as_os_str())?));
            method = Method::Bisect(words);
        }
        let inquiry = Inquiry { results, method, only_with: flags.only_with.clone() };
        Ok(Some(Task::FindCause(inquiry, Box::new(self.run_options()?))))
    }
}
