//! Follows a Catch2 process through its XML reporter, which flushes as each case begins and ends.

use super::names;
use super::xml::{attribute, unescape};
use crate::format::cases::adapter::{CaseRun, Conclusion, Event, Reader, State};
use crate::format::cases::lines::Lines;
use regex::Regex;
use rlit_os::{BoundedOutput, Echo};
use std::sync::LazyLock;
use std::time::Duration;

/// Version 3 exits with this if every case skipped itself.
const ALL_SKIPPED: i32 = 4;

/// The statuses after a failed case, besides the number of failed assertions: version 3's, and those that a `main` returns.
const FAILURE_STATUSES: [i32; 3] = [42, 1, 255];

/// A tag whose attribute has a line break in it is waited for up to this length.
const LONGEST_TAG: usize = 16 << 10;

const NAMES: &str = "Catch|Catch2TestRun|Group|Randomness|TestCase|Section|Expression|Original|Expanded|Exception|\
    FatalErrorCondition|Failure|Skip|Info|Warning|StdOut|StdErr|OverallResult|OverallResults|OverallResultsCases";

/// What may be a tag of the reporter's, with its indentation.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r#" *<(/?(?:{NAMES}))((?: [\w-]+="[^"]*")*)/?>\r?\n?|<\?xml [^>]*>\r?\n?"#)).unwrap()
});

/// The start of a tag that goes on in the next line.
static OPEN_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r#"<(?:{NAMES})(?: [\w-]+="[^"]*")* [\w-]+="[^"<]*\z"#)).unwrap());

pub struct Catch2Reader {
    lines: Lines,
    /// The lines so far of a tag that has several.
    open_tag: String,
    output_limit: usize,
    running: Option<Running>,
    outside: BoundedOutput,
    completed: bool,
    has_unskipped_case: bool,
    failed_assertions: Option<i32>,
    /// Set under `--live`. A case has it while it runs.
    echo: Option<Echo>,
}

struct Running {
    name: String,
    must_fail: bool,
    may_fail: bool,
    /// How many cases have begun in its output and not ended, as when it runs another Catch2 program.
    nested: u32,
    output: BoundedOutput,
    echo: Option<Echo>,
    /// The sections that are open, outermost first.
    sections: Vec<String>,
    /// The element whose text is being read.
    element: Option<String>,
    skip_message: String,
    has_failure: bool,
    /// Catch2 has caught a signal since the last result.
    has_signal: bool,
    /// The last result came from Catch2's signal handler. Another follows if only a forked child died.
    has_crashed: bool,
    result: Option<(State, Option<Duration>)>,
}

impl Catch2Reader {
    pub fn new(output_limit: usize) -> Catch2Reader {
        let outside = BoundedOutput::new(output_limit, None);
        Catch2Reader {
            lines: Lines::default(),
            open_tag: String::new(),
            output_limit,
            running: None,
            outside,
            completed: false,
            has_unskipped_case: false,
            failed_assertions: None,
            echo: None,
        }
    }

    fn line(&mut self, line: &[u8], events: &mut Vec<Event>) {
        let line = std::mem::take(&mut self.open_tag) + &String::from_utf8_lossy(line);
        if line.len() < LONGEST_TAG && !line.ends_with("\">\n") && OPEN_TAG.is_match(&line) {
            self.open_tag = line;
        } else {
            self.whole_line(&line, events);
        }
    }

    fn whole_line(&mut self, line: &str, events: &mut Vec<Event>) {
        let mut from = 0;
        for tag in TAG.captures_iter(line) {
            let (whole, part) = (tag.get_match(), |at| tag.get(at).map_or("", |part| part.as_str()));
            self.text(&line[from..whole.start()]);
            from = whole.end();
            let (name, attributes) = (part(1), part(2));
            if self.running.as_mut().is_none_or(|running| running.is_own_tag(whole.as_str(), name, attributes)) {
                self.tag(name, attributes, events);
            } else {
                self.text(whole.as_str());
            }
        }
        self.text(&line[from..]);
    }

    fn text(&mut self, text: &str) {
        match &mut self.running {
            _ if text.is_empty() => {}
            Some(running) => running.text(text),
            None => {
                self.outside.push(text.as_bytes());
                self.echo.iter_mut().for_each(|echo| echo.push(text.as_bytes()));
            }
        }
    }

    fn tag(&mut self, name: &str, attributes: &str, events: &mut Vec<Event>) {
        match (name, &mut self.running) {
            ("TestCase", None) => {
                let name = names::printable(attribute(attributes, "name").unwrap_or_default().as_bytes());
                let tags = attribute(attributes, "tags").unwrap_or_default().to_lowercase();
                events.push(Event::Began(name.clone()));
                self.echo.iter_mut().for_each(|echo| echo.set_case(&name));
                self.running = Some(Running {
                    echo: self.echo.take(),
                    name,
                    must_fail: tags.contains("[!shouldfail]"),
                    may_fail: tags.contains("[!mayfail]"),
                    nested: 0,
                    output: BoundedOutput::new(self.output_limit, None),
                    sections: Vec::new(),
                    element: None,
                    skip_message: String::new(),
                    has_failure: false,
                    has_signal: false,
                    has_crashed: false,
                    result: None,
                });
            }
            // A crashed case is reported with the end of the process, which tells how it died.
            ("/TestCase", Some(running)) if running.result.is_some() && !running.has_crashed => self.end_case(events),
            (_, Some(running)) => running.tag(name, attributes),
            ("/Catch" | "/Catch2TestRun", None) => self.completed = true,
            ("Catch2TestRun" | "Randomness", None) => {
                let seed = attribute(attributes, "rng-seed").or_else(|| attribute(attributes, "seed"));
                events.extend(seed.and_then(|seed| seed.parse().ok()).map(Event::Seed));
            }
            ("OverallResults", None) => {
                self.failed_assertions = attribute(attributes, "failures").and_then(|count| count.parse().ok());
            }
            (_, None) => {}
        }
    }

    fn end_case(&mut self, events: &mut Vec<Event>) {
        let Some(running) = self.running.take() else { return };
        self.echo = running.echo;
        let (state, elapsed) = running.result.filter(|_| !running.has_crashed).unwrap_or((State::Unfinished, None));
        self.has_unskipped_case |= !matches!(state, State::Skipped(_));
        events
            .push(Event::Ended(CaseRun { elapsed, ..CaseRun::new(running.name, state, running.output.finish().text) }));
    }
}

impl Running {
    /// Whether the reporter wrote this tag for this case. What the case prints may look like XML too.
    fn is_own_tag(&mut self, whole: &str, name: &str, attributes: &str) -> bool {
        let needs_place = ["TestCase", "Section", "Expression", "Exception", "FatalErrorCondition", "Failure", "Skip"];
        let has_place = || ["filename", "line"].iter().all(|name| attribute(attributes, name).is_some());
        let is_end_of_report = self.has_crashed && matches!(name, "/Catch" | "/Catch2TestRun");
        if !(whole.starts_with("  ") || is_end_of_report) || (needs_place.contains(&name) && !has_place()) {
            return false;
        }
        let was_nested = self.nested > 0;
        match name {
            "TestCase" => self.nested += 1,
            "/TestCase" => self.nested = self.nested.saturating_sub(1),
            _ => {}
        }
        !was_nested && self.nested == 0
    }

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
                self.has_crashed = std::mem::take(&mut self.has_signal);
                return self.result = Some((self.state(value("success") == "true", skips > 0), elapsed));
            }
            "Expression" if value("success") == "true" => format!("{}: passed: {}\n", place(), value("type")),
            "Expression" | "Exception" | "Failure" | "FatalErrorCondition" => {
                self.has_failure = true;
                self.has_signal |= name == "FatalErrorCondition";
                let what = attribute(attributes, "type").unwrap_or(name.into());
                format!("{}: FAILED: {what}\n", place())
            }
            "Expanded" => "with expansion:\n".to_owned(),
            "Skip" => format!("{}: SKIPPED\n", place()),
            "Info" | "Warning" => format!("{name}:\n"),
            _ => String::new(),
        };
        self.print(&heading);
        self.element = (!name.starts_with('/') && name != "OverallResults").then(|| name.to_owned());
    }

    fn text(&mut self, text: &str) {
        match self.element.as_deref() {
            // What the program prints with printf does not go through the reporter.
            None => self.print(text),
            Some("StdOut" | "StdErr") => self.print(&unescape(text)),
            Some(element) => {
                let text = unescape(text.trim());
                if element == "Skip" && self.skip_message.is_empty() {
                    self.skip_message = text.to_string();
                }
                self.print(&format!("  {text}\n"));
            }
        }
    }

    fn print(&mut self, text: &str) {
        self.output.push(text.as_bytes());
        self.echo.iter_mut().for_each(|echo| echo.push(text.as_bytes()));
    }

    fn state(&self, succeeded: bool, has_skip: bool) -> State {
        match (succeeded, self.has_failure) {
            (false, false) if self.must_fail => State::UnexpectedPass,
            (false, _) => State::Failed,
            (true, true) if self.must_fail || self.may_fail => State::ExpectedFailure,
            (true, _) if has_skip => State::skipped(&self.skip_message, "SKIP"),
            (true, _) => State::Passed,
        }
    }
}

impl Reader for Catch2Reader {
    fn set_echo(&mut self, echo: Echo) {
        self.echo = Some(echo);
    }

    fn console(&mut self, chunk: &[u8], events: &mut Vec<Event>) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.push(chunk, |line| self.line(line, events));
        self.lines = lines;
    }

    fn finish(mut self: Box<Self>, events: &mut Vec<Event>) -> Conclusion {
        let rest = std::mem::take(&mut self.open_tag) + &String::from_utf8_lossy(&self.lines.take_rest());
        self.whole_line(&rest, events);
        self.end_case(events);
        Conclusion {
            completed: self.completed,
            failure_statuses: self.failed_assertions.map(|count| [&FAILURE_STATUSES[..], &[count]].concat()),
            harmless_status: (!self.has_unskipped_case).then_some(ALL_SKIPPED),
            output: self.outside.finish().text,
            ..Conclusion::default()
        }
    }
}
