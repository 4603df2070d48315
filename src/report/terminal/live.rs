//! The header, result lines and logs, which are printed while tests run.
//!
//! Buildbots parse this text, so apart from the header's lines about devices and the seed it is lit's to the byte.

use super::console::{Colour, colour_of, paint};
use crate::report::{RunInfo, markup, view};
use rlit_verdict::TestResult;
use serde_json::Value;
use std::borrow::Cow;
use std::fmt::Write;

pub const RULE: &str = "********************";
const HALF_RULE: &str = "**********";

/// The progress line for a file or pipe, which is revealed a little at a time.
#[derive(Default)]
pub struct Ruler {
    /// How much of [`Ruler::MARKS`] is on the current line.
    shown: usize,
}

impl Ruler {
    pub const TITLE: &str = "Testing: ";
    const MARKS: &str = " 0.. 10.. 20.. 30.. 40.. 50.. 60.. 70.. 80.. 90.. ";

    /// The marks that are to be added to the line.
    pub fn advance(&mut self, done: usize, total: usize) -> &'static str {
        let reached = Ruler::MARKS.len() * done / total.max(1);
        // Both digits of a number appear together.
        let reached = reached + usize::from(reached % 5 == 1);
        &Ruler::MARKS[std::mem::replace(&mut self.shown, reached)..reached]
    }
}

pub fn result_line(text: &mut String, result: &TestResult, done: usize, total: usize) {
    let code = paint(result.verdict().code(), colour_of(result.verdict()));
    let _ = write!(text, "{code}: {} ({done} of {total}", markup::name(&result.name));
    if !result.earlier.is_empty() {
        let made = result.earlier.len() + 1;
        let allowed = made.max(result.allowed_attempts as usize);
        let _ = write!(text, ", {made} of {allowed} attempts");
    }
    text.push_str(")\n");
}

pub fn header(info: &RunInfo, terse: bool) -> String {
    let mut text = format!("-- Testing: {}", info.selected);
    if info.selected != info.discovered {
        let _ = write!(text, " of {}", info.discovered);
    }
    let _ = writeln!(text, " tests, {} workers --", info.workers);
    if let Some(seed) = info.seed {
        let _ = writeln!(text, "Random order: --seed {seed}");
    }
    for line in info.header.iter().filter(|_| !terse) {
        let _ = writeln!(text, "{line}");
    }
    text
}

/// What follows a result line: the log, metrics and micro-results, with rules between them.
pub fn details(text: &mut String, result: &TestResult, with_log: bool) {
    if !with_log && result.last.extra.is_none() {
        return;
    }
    let name = markup::name(&result.name);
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
        let _ = writeln!(text, "{}", log(result));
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
                let _ = writeln!(text, "*** MICRO-TEST: {}", markup::plain(key));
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

/// The log as the test wrote it, colours included. Only where it repeats the test's path are control characters
/// turned into symbols, as they are in the test's name.
fn log(result: &TestResult) -> Cow<'_, str> {
    let mut log = String::from_utf8_lossy(&result.last.output);
    for part in result.name.path.split('/') {
        if let Cow::Owned(plain) = markup::plain(part) {
            log = log.replace(part, &plain).into();
        }
    }
    log
}

fn metric_text(value: &Value) -> String {
    match value.as_f64() {
        Some(real) if value.is_f64() => format!("{real:.4}"),
        _ => format!("{value:#}"),
    }
}
