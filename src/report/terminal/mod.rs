//! The report on standard output: lit's text, and on a terminal the status of the run below it.

pub mod console;
mod explanations;
mod histogram;
mod live;
mod status;
mod stopped;
mod summary;

use super::logs::Logs;
use super::sink::Sink;
use super::tally::Tally;
use super::{Options, Run, RunInfo, Show};
use crate::event::Event;
use live::Ruler;
use rlit_verdict::{TestResult, Verdict};
use status::Status;
use std::time::{Duration, Instant};
use stopped::Stopped;

enum Progress {
    Hidden,
    /// For a file or pipe.
    Ruler(Ruler),
    /// For a terminal.
    Status(Box<Status>),
}

pub struct Terminal {
    options: Options,
    progress: Progress,
    stopped: Stopped,
    /// The numbers of a result line's `(3 of 7)`.
    done: usize,
    total: usize,
}

impl Terminal {
    fn new(options: &Options, total: usize) -> Terminal {
        Terminal { options: options.clone(), progress: Progress::Hidden, stopped: Stopped::default(), done: 0, total }
    }

    /// Prints the header of a run that is about to begin.
    pub fn start(options: &Options, info: &RunInfo) -> Terminal {
        let prints_results = options.result_lines != Show::Off;
        if prints_results || options.progress_bar == Some(true) {
            console::write(&live::header(info, options.terse));
        }
        let mut terminal = Terminal::new(options, info.selected);
        if console::is_terminal() && options.progress_bar.unwrap_or(prints_results && !options.terse) {
            rlit_os::around_suspension(console::without_footer);
            terminal.progress = Progress::Status(Box::new(Status::new(info, options.bar_interval)));
        } else if options.progress_bar == Some(true) && !options.live {
            terminal.progress = Progress::Ruler(Ruler::default());
            console::write(Ruler::TITLE);
        }
        terminal.refresh();
        terminal
    }

    /// For a run that is over, prints the result line and log of each test whose log `-v` or `-a` asks for.
    pub fn replay(options: &Options, run: &Run) -> Terminal {
        let selected = || run.results.iter().filter(|result| *result.verdict() != Verdict::Excluded);
        let mut terminal = Terminal::new(options, selected().count());
        for result in selected() {
            terminal.done += 1;
            if options.logs.covers(result) {
                terminal.show(result);
            }
        }
        terminal
    }

    fn show(&mut self, result: &TestResult) {
        let mut text = String::new();
        if self.options.result_lines.covers(result) {
            text.reserve(128);
            live::result_line(&mut text, result, self.done, self.total);
            live::details(&mut text, result, self.options.logs.covers(result));
        }
        if let Progress::Ruler(ruler) = &mut self.progress {
            // A result line interrupts the ruler, which starts again below it.
            if !text.is_empty() {
                text = format!("\n{text}{}", Ruler::TITLE);
                *ruler = Ruler::default();
            }
            text.push_str(ruler.advance(self.done, self.total));
        }
        console::write(&text);
    }
}

impl Sink for Terminal {
    fn wants_progress(&self) -> bool {
        matches!(self.progress, Progress::Status(_))
    }

    fn event(&mut self, event: &Event, sent: Instant) {
        if let Progress::Status(status) = &mut self.progress {
            status.update(event, sent);
        }
        if let Event::Finished(_, result) | Event::Unplanned(result) = event {
            self.done = self.total.min(self.done + 1);
            self.show(result);
        } else if let Event::Abandoned(_, result) = event {
            self.stopped.add(result);
        }
    }

    fn refresh(&mut self) -> Option<Duration> {
        let next = match &mut self.progress {
            Progress::Status(status) => Some(status.refresh()),
            _ => None,
        };
        console::flush();
        next
    }

    fn end_progress(&mut self) {
        match std::mem::replace(&mut self.progress, Progress::Hidden) {
            Progress::Hidden => {}
            Progress::Ruler(_) => console::write("\n"),
            Progress::Status(_) => console::set_footer(&[]),
        }
        console::flush();
    }

    fn finish(&mut self, run: &Run, _: &Logs) {
        if let Some(slowest) = self.options.slowest {
            histogram::print(&run.results, slowest);
        }
        let tally = Tally::of(&run.results);
        summary::print(&self.options, run, &tally);
        explanations::print(&self.options, &run.info, &tally, &self.stopped);
        console::flush();
    }
}
