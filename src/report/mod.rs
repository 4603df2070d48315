//! Reporters: the terminal and every file format.
//!
//! A [`Reporter`] prints results as they come and collects them into a [`Run`].
//! The summary and each file are then written from that run alone, so a merged
//! run is reported exactly as a live one is.

mod bar;
mod console;
mod files;
mod github;
mod histogram;
mod html;
mod json;
mod live;
mod logs;
mod markup;
mod resultdb;
mod results;
mod summary;
mod trace;
mod view;
mod xunit;

pub use console::print;
pub use files::{Format, check_files};
pub use results::run::*;

use crate::outcome::{TestResult, Verdict};
use logs::Logs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

/// Which tests get a result line, or a log. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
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
    /// `None`: a bar only on a terminal.
    pub progress_bar: Option<bool>,
    /// The least time between two updates of the bar.
    pub bar_interval: Duration,
    pub terse: bool,
    /// Codes whose tests the summary lists, besides the failures.
    pub listed_codes: Vec<String>,
    pub relative_paths: bool,
    /// `--time-tests`: how many of the slowest tests to list.
    pub slowest: Option<usize>,
    pub files: Vec<(Format, PathBuf)>,
    pub failures_only: bool,
    pub unique_file_names: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            result_lines: Show::All,
            logs: Show::Off,
            progress_bar: None,
            bar_interval: Duration::ZERO,
            terse: false,
            listed_codes: Vec::new(),
            relative_paths: false,
            slowest: None,
            files: Vec::new(),
            failures_only: false,
            unique_file_names: false,
        }
    }
}

/// Takes results as they come.
pub struct Reporter {
    options: Options,
    run: Run,
    logs: Logs,
    live: live::Display,
    started: Instant,
}

impl Reporter {
    /// Prints the header. Fails if a report file cannot be written, before any test is spent on it.
    pub fn start(options: Options, mut info: RunInfo) -> anyhow::Result<Reporter> {
        check_files(&options)?;
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        info.started = since_1970.as_secs_f64();
        Ok(Reporter {
            live: live::Display::start(&options, &info),
            logs: Logs::for_reports(&options),
            run: Run { results: Vec::with_capacity(info.discovered), elapsed: Duration::ZERO, info },
            options,
            started: Instant::now(),
        })
    }

    /// Prints the result line and log, and keeps what the summary and the files need.
    pub fn finished(&mut self, result: TestResult) {
        self.live.show(&self.options, &result);
        self.record(result);
    }

    /// Keeps a result with no result line: one that was excluded or abandoned.
    pub fn record(&mut self, result: TestResult) {
        for mut result in with_cases_in_place(result) {
            self.logs.take(self.run.results.len(), &mut result);
            self.run.results.push(result);
        }
    }

    /// Records why the run fails whatever its verdicts are.
    pub fn set_fault(&mut self, fault: Option<String>) {
        self.run.info.fault = fault;
    }

    /// Ends the progress bar, so that what follows starts on a line of its own.
    pub fn end_progress(&mut self) {
        self.live.end();
    }

    /// Prints the summary and writes the files. One that cannot be written is reported as a `diag` error.
    /// Of the logs in the run, rely only on those of failures; after many, they are excerpts.
    pub fn finish(mut self) -> Run {
        self.run.elapsed = self.started.elapsed();
        self.end_progress();
        publish(&self.options, &self.run, &self.logs);
        self.run
    }
}

/// Reports a run that is already over: the logs that were asked for, the summary and the files.
pub fn conclude(options: &Options, run: &Run) {
    live::replay(options, run);
    publish(options, run, &Logs::default());
}

fn publish(options: &Options, run: &Run, logs: &Logs) {
    if let Some(slowest) = options.slowest {
        histogram::print(&run.results, slowest);
    }
    let tally = summary::Tally::of(&run.results);
    summary::print(options, run, &tally);
    console::flush();
    files::write(options, run, logs);
    github::publish(run, logs, &tally);
}

/// A GoogleTest shard gives way to its cases, unless it failed and none of them did.
fn with_cases_in_place(mut whole: TestResult) -> impl Iterator<Item = TestResult> {
    let extra = whole.last.extra.as_mut().filter(|extra| extra.replaced);
    let cases = extra.map(|extra| std::mem::take(&mut extra.cases));
    let stays = cases
        .as_ref()
        .is_none_or(|cases| whole.verdict().is_failure() && !cases.iter().any(|case| case.verdict().is_failure()));
    let mut cases = cases.unwrap_or_default();

    let mut clock = whole.last.started;
    for case in &mut cases {
        case.last.started = clock;
        case.last.worker = whole.last.worker;
        clock += case.last.elapsed;
    }
    // The lease is counted once, on the first case.
    if let Some(first) = cases.first_mut().filter(|_| !stays)
        && let Some(lease) = view::lease(&whole.last)
    {
        first.last.extra_mut().lease = Some(lease.clone());
    }
    cases.into_iter().chain(stays.then_some(whole))
}

/// Whether the test was left out, for whatever cause.
fn left_out(verdict: &Verdict) -> bool {
    *verdict == Verdict::Excluded || verdict.reason().is_some()
}
