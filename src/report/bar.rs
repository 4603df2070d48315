//! The progress bar of a terminal.
//!
//! It is one line that never wraps, and the cursor rests at its start. So it can be erased without
//! knowing the terminal's width, also after a resize or the echo of Ctrl-C.

use super::console::{Colour, paint, write_patiently};
use super::markup::one_line;
use crate::outcome::{TestName, TestResult};
use std::time::{Duration, Instant};

const CELLS: usize = 24;
/// The bar changes no more often than this, whatever `--min-output-interval` allows.
const FASTEST: Duration = Duration::from_millis(80);

const ERASE: &str = "\r\x1b[K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

pub struct Bar {
    total: usize,
    done: usize,
    failed: usize,
    latest: Option<TestName>,
    started: Instant,
    interval: Duration,
    refreshed: Instant,
    /// What is on the screen.
    line: String,
}

impl Bar {
    pub fn new(total: usize, interval: Duration) -> Bar {
        let mut bar = Bar {
            total,
            done: 0,
            failed: 0,
            latest: None,
            started: Instant::now(),
            interval: interval.max(FASTEST),
            refreshed: Instant::now(),
            line: String::new(),
        };
        bar.line = bar.compose();
        bar
    }

    pub fn advance(&mut self, result: &TestResult) {
        self.done += 1;
        self.failed += usize::from(result.verdict().is_failure());
        self.latest = Some(result.name.clone());
    }

    /// Brings the screen up to date, if it is time to.
    pub fn refresh(&mut self) {
        if self.refreshed.elapsed() < self.interval {
            return;
        }
        let line = self.compose();
        if line != self.line {
            (self.line, self.refreshed) = (line, Instant::now());
            self.draw();
        }
    }

    pub fn draw(&self) {
        let _ = write_patiently(format!("{ERASE}{WRAP_OFF}{}{WRAP_ON}\r", self.line).as_bytes());
    }

    pub fn erase(&self) {
        let _ = write_patiently(ERASE.as_bytes());
    }

    fn compose(&self) -> String {
        let (done, total) = (self.done, self.total.max(self.done).max(1));
        let (colour, failures) = match self.failed {
            0 => (Colour::Green, String::new()),
            n => (Colour::Red, format!(", {n} failed")),
        };
        let filled = CELLS * done / total;
        let seconds = self.started.elapsed().as_secs();
        let latest = self.latest.as_ref().map(TestName::to_string);
        format!(
            "{:3}% [{}{}] {done}/{total}{}  {}:{:02}  {} ",
            100 * done / total,
            paint(&"=".repeat(filled), colour),
            "-".repeat(CELLS - filled),
            paint(&failures, colour),
            seconds / 60,
            seconds % 60,
            one_line(&latest.unwrap_or_default()),
        )
    }
}
