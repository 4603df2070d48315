//! Follows a Catch2 process through its XML reporter, which flushes as each case begins and ends.

use super::xml::{attribute, unescape};
use crate::format::cases::adapter::{CaseRun, Conclusion, Event, Reader, State};
use crate::format::cases::lines::Lines;
use crate::os::BoundedOutput;
use regex::Regex;
use std::sync::LazyLock;
use std::time::Duration;

/// Version 3 exits with this if every case skipped itself.
const ALL_SKIPPED: i32 = 4;

const LOST_OUTPUT: &str = "(Catch2 holds back what a case writes to std::cout and std::cerr, and it was lost with the \
                           process. The command above shows it.)\n";

/// A tag of the reporter's. Only these names count, since the program's own output may look like XML too.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names = "Catch|Catch2TestRun|Group|Randomness|TestCase|Section|Expression|Original|Expanded|Exception|\
                 FatalErrorCondition|Failure|Skip|Info|Warning|StdOut|StdErr|OverallResult|OverallResults|OverallResultsCases";
    Regex::new(&format!(r#" *<(/?(?:{names}))((?: [\w-]+="[^"]*")*)/?>\r?\n?|<\?xml [^>]*>\r?\n?"#)).unwrap()
});

pub struct Catch2Reader {
    lines: Lines,
    output_limit: usize,
    running: Option<Running>,
    outside: BoundedOutput,
    completed: bool,
    has_unskipped_case: bool,
}

struct Running {
    name: String,
    must_fail: bool,
    output: BoundedOutput,
    /// The sections that are open, outermost first.
    sections: Vec<String>,
    /// The element whose text is being read.
    element: Option<String>,
    skip_message: String,
    has_failure: bool,
    /// Catch2 caught a signal, and will let it kill the process.
    has_crashed: bool,
    result: Option<(State, Option<Duration>)>,
}

impl Catch2Reader {
    pub fn new(output_limit: usize) -> Catch2Reader {
        let outside = BoundedOutput::new(output_limit, None);
        Catch2Reader {
            lines: Lines::default(),
            output_limit,
            running: None,
            outside,
            completed: false,
            has_unskipped_case: false,
        }
    }

    fn line(&mut self, line: &[u8], events: &mut Vec<Event>) {
        let line = String::from_utf8_lossy(line);
        let mut from = 0;
        for tag in TAG.captures_iter(&line) {
            let span = tag.get_match().range();
            self.text(&line[from..span.start]);
            from = span.end;
            if let (Some(name), Some(attributes)) = (tag.get(1), tag.get(2)) {
                self.tag(name.as_str(), attributes.as_str(), events);
            }
        }
        self.text(&line[from..]);
    }

    fn text(&mut self, text: &str) {
        match &mut self.running {
            _ if text.is_empty() => {}
            Some(running) => running.text(text),
            None => self.outside.push(text.as_bytes()),
        }
    }

    fn tag(&mut self, name: &str, attributes: &str, events: &mut Vec<Event>) {
        match (name, &mut self.running) {
            ("TestCase", None) => {
                let name = attribute(attributes, "name").unwrap_or_default().into_owned();
                events.push(Event::Began(name.clone()));
                self.running = Some(Running {
                    name,
                    must_fail: attribute(attributes, "tags").is_some_and(|tags| tags.contains("[!shouldfail]")),
                    output: BoundedOutput::new(self.output_limit, None),
                    sections: Vec::new(),
                    element: None,
                    skip_message: String::new(),
                    has_failure: false,
                    has_crashed: false,
                    result: None,
                });
            }
            // A crashed case is reported with the end of the process, which tells how it died.
            ("/TestCase", Some(running)) if running.result.is_some() && !running.has_crashed => self.end_case(events),
            (_, Some(running)) => running.tag(name, attributes),
            ("/Catch" | "/Catch2TestRun", None) => self.completed = true,
            (_, None) => {}
        }
    }

    fn end_case(&mut self, events: &mut Vec<Event>) {
        let Some(mut running) = self.running.take() else { return };
        let (state, elapsed) = running.result.filter(|_| !running.has_crashed).unwrap_or_else(|| {
            running.output.push(LOST_OUTPUT.as_bytes());
            (State::Unfinished, None)
        });
        self.has_unskipped_case |= !matches!(state, State::Skipped(_));
        events
            .push(Event::Ended(CaseRun { elapsed, ..CaseRun::new(running.name, state, running.output.finish().text) }));
    }
}

impl Running {
    /// Turns the reporter's elements into lines for people.
    fn tag(&mut self, name: &str, attributes: &str) {
        let value = |name| attribute(attributes, name).unwrap_or_default();
        let place = || {
            let sections: String = self.sections.iter().map(|section| format!(" in '{section}'")).collect();
            format!("{}:{}{sections}", value("filename"), value("line"))
        };
        let heading = match name {
            "Section" => return self.sections.push(value("name").into_owned()),
            "/Section" => return self.sections.truncate(self.sections.len().saturating_sub(1)),
            "OverallResult" => {
                let elapsed =
                    value("durationInSeconds").parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
                let skips = value("skips").parse::<u64>().unwrap_or(0);
                return self.result = Some((self.state(value("success") == "true", skips > 0), elapsed));
            }
            "Expression" if value("success") == "true" => format!("{}: passed: {}\n", place(), value("type")),
            "Expression" | "Exception" | "Failure" | "FatalErrorCondition" => {
                self.has_failure = true;
                self.has_crashed |= name == "FatalErrorCondition";
                let what = attribute(attributes, "type").unwrap_or(name.into());
                format!("{}: FAILED: {what}\n", place())
            }
            "Expanded" => "with expansion:\n".to_owned(),
            "Skip" => format!("{}: SKIPPED\n", place()),
            "Info" | "Warning" => format!("{name}:\n"),
            _ => String::new(),
        };
        self.output.push(heading.as_bytes());
        self.element = (!name.starts_with('/') && name != "OverallResults").then(|| name.to_owned());
    }

    fn text(&mut self, text: &str) {
        match self.element.as_deref() {
            // What the program prints with printf does not go through the reporter.
            None => self.output.push(text.as_bytes()),
            Some("StdOut" | "StdErr") => self.output.push(unescape(text).as_bytes()),
            Some(element) => {
                let text = unescape(text.trim());
                if element == "Skip" && self.skip_message.is_empty() {
                    self.skip_message = text.to_string();
                }
                self.output.push(format!("  {text}\n").as_bytes());
            }
        }
    }

    fn state(&self, succeeded: bool, has_skip: bool) -> State {
        match (succeeded, self.has_failure) {
            (false, false) if self.must_fail => State::UnexpectedPass,
            (false, _) => State::Failed,
            (true, true) => State::ExpectedFailure,
            (true, false) if has_skip => State::skipped(&self.skip_message, "SKIP"),
            (true, false) => State::Passed,
        }
    }
}

impl Reader for Catch2Reader {
    fn console(&mut self, chunk: &[u8], events: &mut Vec<Event>) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.push(chunk, |line| self.line(line, events));
        self.lines = lines;
    }

    fn finish(mut self: Box<Self>, events: &mut Vec<Event>) -> Conclusion {
        let rest = self.lines.take_rest();
        self.line(&rest, events);
        self.end_case(events);
        Conclusion {
            completed: self.completed,
            harmless_status: (!self.has_unskipped_case).then_some(ALL_SKIPPED),
            output: self.outside.finish().text,
            ..Conclusion::default()
        }
    }
}
