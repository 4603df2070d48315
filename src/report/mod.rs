//! The reports of a run: the terminal, the files and GitHub Actions.
//!
//! The run loop sends events through a [`Sender`]. The [`Reporter`] feeds them, on a thread of its own, to each
//! [`sink::Sink`], and collects the results into a [`Run`]. The summary and the files are written from that run alone,
//! so a merged run is reported exactly as a live one is.
//!
//! A new report is one file that implements `Sink`, and one entry in `reporter::sinks`.

mod backlog;
mod collector;
mod ctest;
mod files;
mod github;
mod html;
mod json;
mod logs;
mod markup;
mod notes;
mod queue;
mod reporter;
mod resultdb;
mod results;
mod sink;
mod tally;
mod terminal;
mod trace;
mod view;
mod workflow_commands;
mod xunit;

pub use ctest::write_empty as write_empty_junit;
pub use files::{Format, check_files, write_files};
pub use notes::why_not_run;
pub use queue::Sender;
pub use reporter::{Reporter, conclude, redirect};
pub use results::last;
pub use results::run::*;
pub use terminal::console::print;

use rlit_verdict::{TestResult, Verdict};
use std::path::PathBuf;
use std::time::Duration;

/// Which tests get a result line, or a log. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Show {
    Off,
    Failed,
    FailedOrFlaky,
    All,
}

impl Show {
    fn covers(self, result: &TestResult) -> bool {
        let needed = if result.verdict().is_failure() {
            Show::Failed
        } else if !result.earlier.is_empty() {
            Show::FailedOrFlaky
        } else {
            Show::All
        };
        self >= needed
    }
}

/// What to print and which files to write.
#[derive(Clone, Debug)]
pub struct Options {
    pub result_lines: Show,
    pub logs: Show,
    /// `--live`: print what tests print as it comes.
    pub live: bool,
    /// Whether to show progress. `None` shows it only on a terminal.
    pub progress_bar: Option<bool>,
    /// The least time between two updates of the bar.
    pub bar_interval: Duration,
    /// Leave everything but the failures out of the summary.
    pub terse: bool,
    /// Codes whose tests the summary lists, besides the failures.
    pub listed_codes: Vec<String>,
    pub relative_paths: bool,
    /// `--time-tests`: how many of the slowest tests to list.
    pub slowest: Option<usize>,
    pub files: Vec<(Format, PathBuf)>,
    pub ctest: ctest::Options,
    pub failures_only: bool,
    pub unique_file_names: bool,
    /// The options and paths to which a `--filter` can be added to run one test again. Empty if they are not known.
    pub arguments: Vec<String>,
    /// Set for a run whose results are kept as `last`.
    pub kept_as: Option<last::Origin>,
}

impl Options {
    /// Whether a `--show-...` flag asks for the tests with this verdict.
    fn lists(&self, verdict: &Verdict) -> bool {
        self.listed_codes.iter().any(|code| code.eq_ignore_ascii_case(verdict.code()))
    }
}

impl Default for Options {
    fn default() -> Options {
        Options {
            result_lines: Show::All,
            logs: Show::Off,
            live: false,
            progress_bar: None,
            bar_interval: Duration::ZERO,
            terse: false,
            listed_codes: Vec::new(),
            relative_paths: false,
            slowest: None,
            files: Vec::new(),
            ctest: ctest::Options::default(),
            failures_only: false,
            unique_file_names: false,
            arguments: Vec::new(),
            kept_as: None,
        }
    }
}

/// Whether the test was excluded, skipped or unsupported.
fn left_out(verdict: &Verdict) -> bool {
    *verdict == Verdict::Excluded || verdict.reason().is_some()
}
