//! The flags that choose what is printed and which reports are written.

use crate::report::{self, Format, Show};
use rlit_base::diag;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args, Debug)]
pub struct OutputFlags {
    /// Print the log of each failed test; short for --test-output=failed
    #[arg(short, long, alias = "echo-all-commands")]
    verbose: bool,

    /// Print the log of every test; short for --test-output=all
    #[arg(short = 'a', long)]
    show_all: bool,

    /// Print each line of a test's output as it comes, marked with the test
    #[arg(long)]
    pub live: bool,

    /// Show progress, and result lines for failures only; short for --progress-bar --print-result-after=failed
    #[arg(short, long)]
    succinct: bool,

    /// Print only failures and errors, with no logs and a terse summary
    #[arg(short, long)]
    quiet: bool,

    /// Whose log to print [default: off]. Raises --print-result-after to match
    #[arg(long, value_name = "WHICH")]
    test_output: Vec<Show>,

    /// Whose result line to print [default: all]. Lowers --test-output to match
    #[arg(long, value_name = "WHICH")]
    print_result_after: Vec<Show>,

    /// The least serious messages to print [default: note]
    #[arg(long, value_name = "LEVEL", value_parser = super::values::level())]
    diagnostic_level: Option<diag::Level>,

    /// Leave the time, the reasons and all counts but those of failures out of the summary
    #[arg(long)]
    terse_summary: bool,

    /// Print the whole summary (the default)
    #[arg(long)]
    no_terse_summary: bool,

    /// Show progress (the default on a terminal)
    #[arg(long)]
    progress_bar: bool,

    /// Show no progress
    #[arg(long)]
    no_progress_bar: bool,

    /// Redraw the progress bar at most this often
    #[arg(long, value_name = "SECONDS", value_parser = interval, allow_negative_numbers = true)]
    min_output_interval: Option<Duration>,

    /// List tests in the summary by their paths from the current folder
    #[arg(short, long)]
    relative_paths: bool,

    /// List the excluded tests in the summary
    #[arg(long)]
    show_excluded: bool,

    /// List the skipped tests in the summary, each under its reason too
    #[arg(long)]
    show_skipped: bool,

    /// List the unsupported tests in the summary, each under its reason too
    #[arg(long)]
    show_unsupported: bool,

    /// List the tests that passed in the summary
    #[arg(long)]
    show_pass: bool,

    /// List the tests that passed on a retry in the summary
    #[arg(long)]
    show_flakypass: bool,

    /// List the tests that passed after --update-tests in the summary
    #[arg(long)]
    show_fixed: bool,

    /// List the tests that failed as expected in the summary
    #[arg(long)]
    show_xfail: bool,

    /// List the tests with this result code, such as one that a Python test format defines
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    show_code: Vec<String>,

    /// List the slowest tests (20, or N, or all) and print a histogram of times
    #[arg(long, value_name = "N|all", value_parser = slowest)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "20")]
    time_tests: Option<usize>,

    /// Write the results as JSON
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Write the results as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    xunit_xml_output: Option<PathBuf>,

    /// Write the results as JSON for LUCI's ResultDB
    #[arg(long, value_name = "FILE")]
    resultdb_output: Option<PathBuf>,

    /// Write a Chrome trace of the run
    #[arg(long, value_name = "FILE")]
    time_trace_output: Option<PathBuf>,

    #[command(flatten)]
    pub ctest: super::ctest::CTestOutputFlags,

    /// Put only failures into the report files
    #[arg(long)]
    report_failures_only: bool,

    /// Add a random part to the name of each report file, so that none is overwritten
    #[arg(long)]
    use_unique_output_file_name: bool,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    let interval = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    interval.ok_or("expected a number of seconds, 0 or more")
}

fn slowest(text: &str) -> Result<usize, &'static str> {
    match text.parse() {
        Ok(n) if n > 0 => Ok(n),
        _ if text.eq_ignore_ascii_case("all") => Ok(usize::MAX),
        _ => Err("expected a positive number or 'all'"),
    }
}

/// One effect of a flag. Several flags move each of these, so their order matters.
#[derive(Clone, Copy)]
enum Setting {
    Logs(Show),
    ResultLines(Show),
    Diagnostics(diag::Level),
    Terse(bool),
    Bar(bool),
}

impl OutputFlags {
    /// `matches` gives the order of the flags, since the last one wins.
    pub fn resolve(&self, matches: &clap::ArgMatches) -> anyhow::Result<(report::Options, diag::Level)> {
        let mut level = diag::Level::Note;
        let mut options = report::Options {
            live: self.live,
            bar_interval: self.min_output_interval.unwrap_or_default(),
            listed_codes: self.listed_codes(),
            relative_paths: self.relative_paths,
            slowest: self.time_tests,
            files: self.files(),
            failures_only: self.report_failures_only,
            unique_file_names: self.use_unique_output_file_name,
            ..report::Options::default()
        };
        // As under pytest, a failure is shown without being asked for.
        let of_pytest = matches.contains_id("pytest").then_some(Setting::Logs(Show::Failed));
        // A log is never printed without its result line.
        for setting in of_pytest.into_iter().chain(self.settings(matches)) {
            match setting {
                Setting::Logs(show) => {
                    options.logs = show;
                    options.result_lines = options.result_lines.max(show);
                }
                Setting::ResultLines(show) => {
                    options.result_lines = show;
                    options.logs = options.logs.min(show);
                }
                Setting::Diagnostics(least) => level = least,
                Setting::Terse(terse) => options.terse = terse,
                Setting::Bar(shown) => options.progress_bar = Some(shown),
            }
        }
        Ok((options, level))
    }

    /// In the order of the command line.
    fn settings(&self, matches: &clap::ArgMatches) -> impl Iterator<Item = Setting> {
        use Setting::*;
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let quiet = [ResultLines(Show::Failed), Logs(Show::Off), Diagnostics(diag::Level::Error), Terse(true)];
        let switches: [(&str, &[Setting]); 8] = [
            ("verbose", &[Logs(Show::Failed)]),
            ("show_all", &[Logs(Show::All)]),
            ("succinct", &[Bar(true), ResultLines(Show::Failed)]),
            ("quiet", &quiet),
            ("terse_summary", &[Terse(true)]),
            ("no_terse_summary", &[Terse(false)]),
            ("progress_bar", &[Bar(true)]),
            ("no_progress_bar", &[Bar(false)]),
        ];
        let mut placed = Vec::new();
        for (id, settings) in switches.into_iter().filter(|(id, _)| matches.get_flag(id)) {
            for place in places(id) {
                placed.extend(settings.iter().map(|&setting| (place, setting)));
            }
        }
        placed.extend(places("test_output").zip(self.test_output.iter().copied().map(Logs)));
        let result_lines = self.print_result_after.iter().copied().map(ResultLines);
        placed.extend(places("print_result_after").zip(result_lines));
        placed.extend(places("diagnostic_level").zip(self.diagnostic_level.map(Diagnostics)));
        placed.sort_by_key(|(place, _)| *place);
        placed.into_iter().map(|(_, setting)| setting)
    }

    fn listed_codes(&self) -> Vec<String> {
        let built_in = [
            ("EXCLUDED", self.show_excluded),
            ("SKIPPED", self.show_skipped),
            ("UNSUPPORTED", self.show_unsupported),
            ("PASS", self.show_pass),
            ("FLAKYPASS", self.show_flakypass),
            ("FIXED", self.show_fixed),
            ("XFAIL", self.show_xfail),
        ];
        let asked = built_in.into_iter().filter(|(_, asked)| *asked);
        let asked = asked.map(|(code, _)| code.to_owned());
        asked.chain(self.show_code.iter().cloned()).collect()
    }

    fn files(&self) -> Vec<(Format, PathBuf)> {
        [
            (Format::Json, &self.output),
            (Format::Xunit, &self.xunit_xml_output),
            (Format::ResultDb, &self.resultdb_output),
            (Format::Html, &self.html),
            (Format::Trace, &self.time_trace_output),
        ]
        .into_iter()
        .filter_map(|(format, path)| Some((format, path.clone()?)))
        .collect()
    }
}
