//! What is printed while tests run: the header, result lines, logs and progress.
//!
//! Buildbots parse this text, so apart from the lines about devices it is lit's to the byte.

use super::bar::Bar;
use super::console::{self, Colour, paint};
use super::{Options, Run, RunInfo, Show, view};
use crate::outcome::{TestResult, Verdict};
use serde_json::Value;
use std::fmt::Write;

pub const RULE: &str = "********************";
const HALF_RULE: &str = "**********";

/// The progress line for a file or pipe, which is revealed a little at a time.
const RULER_TITLE: &str = "Testing: ";
const RULER: &str = " 0.. 10.. 20.. 30.. 40.. 50.. 60.. 70.. 80.. 90.. ";

enum Progress {
    Hidden,
    Bar,
    /// How much of [`RULER`] is on the current line.
    Ruler(usize),
}

pub struct Display {
    progress: Progress,
    done: usize,
    total: usize,
}

pub fn colour_of(verdict: &Verdict) -> Colour {
    match verdict {
        _ if verdict.is_failure() => Colour::Red,
        Verdict::FlakyPass | Verdict::Skipped(_) => Colour::Yellow,
        Verdict::Unsupported(_) | Verdict::Excluded => Colour::Cyan,
        _ => Colour::Green,
    }
}

impl Display {
    pub fn start(options: &Options, info: &RunInfo) -> Display {
        console::carry_diagnostics();
        let talkative = options.result_lines != Show::Off;
        let progress = match (options.progress_bar, console::is_terminal()) {
            (Some(true), true) => Progress::Bar,
            (Some(true), false) => Progress::Ruler(0),
            (None, true) if talkative && !options.terse => Progress::Bar,
            _ => Progress::Hidden,
        };
        if talkative || options.progress_bar == Some(true) {
            console::write(&header(info, options.terse));
        }
        match progress {
            Progress::Bar => console::start_bar(Bar::new(info.selected, options.bar_interval)),
            Progress::Ruler(_) => console::write(RULER_TITLE),
            Progress::Hidden => {}
        }
        Display { progress, done: 0, total: info.selected }
    }

    pub fn show(&mut self, options: &Options, result: &TestResult) {
        self.done += 1;
        let mut text = String::new();
        if options.result_lines.covers(result) {
            text.reserve(128);
            if let Progress::Ruler(_) = self.progress {
                text.push('\n');
            }
            self.result_line(&mut text, result);
            details(&mut text, result, options.logs.covers(result));
            if let Progress::Ruler(shown) = &mut self.progress {
                text.push_str(RULER_TITLE);
                *shown = 0;
            }
        }
        match &mut self.progress {
            Progress::Hidden => {}
            Progress::Bar => console::advance_bar(result),
            Progress::Ruler(shown) => {
                let reached = RULER.len() * self.done / self.total.max(self.done);
                // Both digits of a number appear together.
                let reached = reached + usize::from(reached % 5 == 1);
                text.push_str(&RULER[*shown..reached]);
                *shown = reached;
            }
        }
        if !text.is_empty() {
            console::write(&text);
        }
    }

    pub fn end(&mut self) {
        match std::mem::replace(&mut self.progress, Progress::Hidden) {
            Progress::Hidden => {}
            Progress::Bar => console::end_bar(),
            Progress::Ruler(_) => console::write("\n"),
        }
    }

    fn result_line(&self, text: &mut String, result: &TestResult) {
        let code = paint(result.verdict().code(), colour_of(result.verdict()));
        let (name, done, total) = (&result.name, self.done, self.total);
        let _ = write!(text, "{code}: {name} ({done} of {total}");
        if !result.earlier.is_empty() {
            let made = result.earlier.len() + 1;
            let allowed = made.max(result.allowed_attempts as usize);
            let _ = write!(text, ", {made} of {allowed} attempts");
        }
        text.push_str(")\n");
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.end();
        console::flush();
    }
}

/// Prints the result line and log of each test whose log `-v` or `-a` asks for.
pub fn replay(options: &Options, run: &Run) {
    console::carry_diagnostics();
    let selected = || (run.results.iter()).filter(|result| *result.verdict() != Verdict::Excluded);
    let mut display = Display { progress: Progress::Hidden, done: 0, total: selected().count() };
    for result in selected() {
        if options.logs.covers(result) {
            display.show(options, result);
        } else {
            display.done += 1;
        }
    }
}

fn header(info: &RunInfo, terse: bool) -> String {
    let mut text = format!("-- Testing: {}", info.selected);
    if info.selected != info.discovered {
        let _ = write!(text, " of {}", info.discovered);
    }
    let _ = writeln!(text, " tests, {} workers --", info.workers);
    for line in info.header.iter().filter(|_| !terse) {
        let _ = writeln!(text, "{line}");
    }
    text
}

/// What follows a result line: the log, metrics and micro-results, with rules between them.
fn details(text: &mut String, result: &TestResult, with_log: bool) {
    let name = &result.name;
    let start = text.len();
    let divide = |text: &mut String| {
        if text.len() > start {
            let _ = writeln!(text, "{HALF_RULE}");
        }
    };
    if with_log {
        if result.verdict().is_failure() {
            let banner = format!("{RULE} TEST '{name}' FAILED {RULE}");
            let _ = writeln!(text, "{}", paint(&banner, Colour::Red));
        }
        let _ = writeln!(text, "{}", String::from_utf8_lossy(&result.last.output));
    }
    if let Some(extra) = &result.last.extra {
        if !extra.metrics.is_empty() {
            divide(text);
            let _ = writeln!(text, "{HALF_RULE} TEST '{name}' RESULTS {HALF_RULE}");
            for (metric, value) in &extra.metrics {
                let _ = writeln!(text, "{metric}: {} ", metric_text(value));
            }
        }
        if !extra.micro.is_empty() {
            divide(text);
            let mut micro: Vec<_> = view::micro_results(result).collect();
            micro.sort_by_key(|(key, _)| *key);
            for (key, attempt) in micro {
                let _ = writeln!(text, "*** MICRO-TEST: {key}");
                for (metric, value) in attempt.extra.iter().flat_map(|extra| &extra.metrics) {
                    let _ = writeln!(text, "    {metric}:  {} ", metric_text(value));
                }
            }
        }
    }
    if text.len() > start {
        let _ = writeln!(text, "{RULE}");
    }
}

fn metric_text(value: &Value) -> String {
    match value.as_f64() {
        Some(real) if value.is_f64() => format!("{real:.4}"),
        _ => format!("{value:#}"),
    }
}
