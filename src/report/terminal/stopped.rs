//! The tests that had begun when the run was stopped, each with the end of its output so far.

use super::console::{self, Colour, paint};
use crate::report::markup::{self, one_line};
use rlit_verdict::{TestName, TestResult};
use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt::Write;
use std::time::Duration;

/// A run can stop hundreds of tests at once. Only those that had run longest show their output.
const MOST_LOGS: usize = 10;
/// How much of the end of a log is shown.
const LOG_LINES: usize = 40;
const LOG_BYTES: usize = 8 << 10;

struct StoppedTest {
    name: TestName,
    elapsed: Duration,
    log_end: String,
}

#[derive(Default)]
pub struct Stopped {
    tests: Vec<StoppedTest>,
}

impl Stopped {
    /// Takes an abandoned test, and keeps it if it had begun.
    pub fn add(&mut self, result: &TestResult) {
        let (elapsed, log) = (result.last.elapsed, &result.last.output);
        if !elapsed.is_zero() {
            self.tests.push(StoppedTest { name: result.name.clone(), elapsed, log_end: end_of(log) });
        }
    }

    pub fn names(&self) -> HashSet<&TestName> {
        self.tests.iter().map(|test| &test.name).collect()
    }

    /// Logs are indented, so that no parser of lit's output takes a line of one for a result.
    pub fn print(&self, with_logs: bool) {
        if self.tests.is_empty() {
            return;
        }
        let title = format!("Stopped while running ({}):", self.tests.len());
        let mut text = format!("\n{}\n", paint(&title, Colour::Yellow));
        let mut tests: Vec<_> = self.tests.iter().collect();
        tests.sort_by_key(|test| Reverse(test.elapsed));
        for (place, test) in tests.into_iter().enumerate() {
            let _ = writeln!(text, "  after {:.1}s: {}", test.elapsed.as_secs_f64(), markup::name(&test.name));
            if with_logs && place < MOST_LOGS {
                for line in test.log_end.lines() {
                    let _ = writeln!(text, "    | {}", one_line(&anstream::adapter::strip_str(line).to_string()));
                }
            }
        }
        console::write(&text);
    }
}

fn end_of(log: &[u8]) -> String {
    let skipped = log.len().saturating_sub(LOG_BYTES);
    let text = String::from_utf8_lossy(&log[skipped..]);
    let lines: Vec<_> = text.trim_end().lines().collect();
    let first = lines.len().saturating_sub(LOG_LINES);
    let cut = if skipped + first > 0 { "[earlier output left out; -o FILE keeps all of it]\n" } else { "" };
    format!("{cut}{}", lines[first..].join("\n"))
}
