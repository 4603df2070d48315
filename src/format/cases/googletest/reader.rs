//! Follows a GoogleTest process through its cases.
//!
//! Three sources each tell a part. The event stream (`--gtest_stream_result_to`) says which case is running whatever
//! listeners the program has, but reports a skip and a failure alike. The console tells those apart and has the output,
//! unless the program has removed its printer. The results file is complete, but is written only at the very end.
// GoogleTest has no event stream on Windows.
#![cfg_attr(windows, allow(dead_code))]

use super::SILENT_SKIP;
use super::console::{Console, Mark, Printed};
use super::results::Results;
use crate::format::cases::adapter::{CaseRun, Conclusion, Event, Mishap, Reader, State};
use crate::format::cases::lines::Lines;
use rlit_os::BoundedOutput;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

/// How the messages of GoogleTest's own assertions start. A skip's message is the user's text alone.
const FAILURE_STARTS: [&str; 8] = [
    "Failed\n",
    "Expected equality of these values:",
    "Expected: ",
    "Value of: ",
    "The difference between ",
    "Death test: ",
    "C++ exception with description",
    "Unknown C++ exception thrown",
];

pub struct GoogleTestReader {
    console: Console,
    results: PathBuf,
    output_limit: usize,
    source: Source,
    stream_lines: Lines,
    /// Where the console stood when the latest part of the stream came, and the part before it.
    /// The output of a case that begins in the latest part comes after the earlier position.
    positions: [usize; 2],
    suite: Option<Suite>,
    running: Option<Running>,
    /// The messages from outside any suite.
    global: Messages,
    /// Cases that did not pass, with the state that each has if it turns out to have skipped itself.
    undecided: Vec<(CaseRun, State)>,
    conclusion: Conclusion,
}

/// What the events are made from.
enum Source {
    /// The program has been given a socket, and has not used it so far.
    AwaitedStream,
    Stream,
    /// With the case whose beginning was reported last, and all that have ended.
    Console {
        announced: Option<String>,
        ended: HashSet<String>,
    },
}

/// The messages of assertions and skips in one case, or in the set-up and tear-down of one suite or program.
struct Messages {
    text: BoundedOutput,
    last: Option<String>,
    has_failure: bool,
    /// The last failure is a set-up's, and the cases that it kept from running show it.
    is_shown: bool,
}

struct Suite {
    name: String,
    messages: Messages,
    has_begun_case: bool,
    /// Some case has failed, or may have.
    has_failed_case: bool,
    /// How many of the reader's undecided cases belong to earlier suites.
    undecided_before: usize,
}

struct Running {
    name: String,
    messages: Messages,
    console_from: usize,
    /// Once it has ended: whether it passed, and its time. The console's last line for it may still be to come.
    end: Option<(bool, Option<Duration>)>,
}

impl Messages {
    fn new(limit: usize) -> Messages {
        Messages { text: BoundedOutput::new(limit, None), last: None, has_failure: false, is_shown: false }
    }

    fn push(&mut self, place: &str, message: String) {
        self.text.push(format!("{place}\n{}\n", message.trim_end()).as_bytes());
        self.has_failure |= message == "Failed" || FAILURE_STARTS.iter().any(|start| message.starts_with(start));
        self.last = Some(message);
        self.is_shown = false;
    }

    fn as_skip(&self) -> State {
        State::skipped(self.last.as_deref().unwrap_or_default(), SILENT_SKIP)
    }
}

impl GoogleTestReader {
    /// `results` is where the program has been told to write its results file.
    pub fn new(has_socket: bool, results: PathBuf, output_limit: usize) -> GoogleTestReader {
        GoogleTestReader {
            console: Console::new(output_limit, has_socket),
            results,
            output_limit,
            source: if has_socket { Source::AwaitedStream } else { Source::from_console() },
            stream_lines: Lines::default(),
            positions: [0, 0],
            suite: None,
            running: None,
            global: Messages::new(output_limit),
            undecided: Vec::new(),
            conclusion: Conclusion::default(),
        }
    }

    /// A line such as `event=TestEnd&passed=1&elapsed_time=3ms`. Names come last, and are not encoded.
    fn stream_line(&mut self, line: &[u8], events: &mut Vec<Event>) {
        let line = String::from_utf8_lossy(line);
        let Some(line) = line.trim_end_matches('\n').strip_prefix("event=") else { return };
        let (event, rest) = line.split_once('&').unwrap_or((line, ""));
        let field = |name: &str| rest.split('&').find_map(|field| field.strip_prefix(name)).unwrap_or_default();
        let (name, passed) = (rest.strip_prefix("name=").unwrap_or_default(), rest.starts_with("passed=1"));
        if self.running.as_ref().is_some_and(|running| running.end.is_some()) {
            self.end_case(events);
        }
        match event {
            "TestCaseStart" => {
                self.suite = Some(Suite {
                    name: name.to_owned(),
                    messages: Messages::new(self.output_limit),
                    has_begun_case: false,
                    has_failed_case: false,
                    undecided_before: self.undecided.len(),
                });
            }
            "TestStart" => {
                let Some(suite) = &mut self.suite else { return };
                suite.has_begun_case = true;
                let name = format!("{}.{name}", suite.name);
                events.push(Event::Began(name.clone()));
                let messages = Messages::new(self.output_limit);
                self.running = Some(Running { name, messages, console_from: self.positions[0], end: None });
            }
            "TestPartResult" => {
                let of_case = self.running.as_mut().map(|running| &mut running.messages);
                let messages =
                    of_case.or(self.suite.as_mut().map(|suite| &mut suite.messages)).unwrap_or(&mut self.global);
                messages.push(&format!("{}:{}", decode(field("file=")), field("line=")), decode(field("message=")));
            }
            "TestEnd" => {
                let elapsed = field("elapsed_time=").trim_end_matches("ms").parse().ok().map(Duration::from_millis);
                self.running.iter_mut().for_each(|running| running.end = Some((passed, elapsed)));
            }
            "TestCaseEnd" => self.end_suite(passed, events),
            "TestProgramEnd" => {
                self.conclusion.completed = true;
                if let (true, Some(_), State::Skipped(message)) = (passed, &self.global.last, self.global.as_skip()) {
                    self.conclusion.skipped_all = Some(message);
                }
            }
            _ => {}
        }
    }

    fn end_case(&mut self, events: &mut Vec<Event>) {
        let Some(Running { name, messages, console_from, end }) = self.running.take() else { return };
        let printed = self.console.take(&name);
        let (mark, skipped) = (printed.as_ref().map(|printed| printed.mark), messages.as_skip());
        // When a set-up fails or skips, GoogleTest skips each of its cases with an empty message.
        let of_suite = self.suite.as_ref().map(|suite| &suite.messages).filter(|set_up| set_up.last.is_some());
        let set_up = Some(of_suite.unwrap_or(&self.global))
            .filter(|it| it.last.is_some() && messages.last.as_deref() == Some(""));
        let skipped = set_up.map_or(skipped, |it| if it.has_failure { State::SetUpFailed } else { it.as_skip() });
        let state = match (end, mark) {
            (None, _) => State::Unfinished,
            (Some((true, _)), _) => State::Passed,
            (_, Some(Mark::Skipped)) => skipped.clone(),
            (_, Some(Mark::Failed)) => State::Failed,
            _ if messages.has_failure => State::Failed,
            _ if set_up.is_some() => skipped.clone(),
            _ => State::FailedOrSkipped,
        };
        let mut run = CaseRun::new(name, state, Vec::new());
        run.elapsed = end.and_then(|(_, elapsed)| elapsed);
        match printed.and_then(|printed| printed.output) {
            Some(output) => run.output = output,
            None => run.nearby = self.console.since(console_from).to_vec(),
        }
        let is_printed = |last: &String| memchr::memmem::find(&run.output, last.trim_end().as_bytes()).is_some();
        if !messages.last.as_ref().is_none_or(is_printed) {
            run.output.extend(messages.text.finish().text);
        }
        run.output.extend(set_up.and_then(|set_up| set_up.last.as_ref()).into_iter().flat_map(|text| text.bytes()));
        self.suite.iter_mut().for_each(|suite| suite.has_failed_case |= run.state.fails_program());
        if run.state == State::SetUpFailed {
            let of_suite = self.suite.as_mut().map(|suite| &mut suite.messages).filter(|set_up| set_up.last.is_some());
            of_suite.unwrap_or(&mut self.global).is_shown = true;
        }
        match run.state {
            State::FailedOrSkipped => self.undecided.push((run, skipped)),
            _ => events.push(Event::Ended(run)),
        }
    }

    fn end_suite(&mut self, passed: bool, events: &mut Vec<Event>) {
        let Some(suite) = self.suite.take() else { return };
        if passed {
            let skipped = self.undecided.drain(suite.undecided_before..);
            events.extend(skipped.map(|(run, state)| Event::Ended(CaseRun { state, ..run })));
        } else if (suite.messages.has_failure && !suite.messages.is_shown) || !suite.has_failed_case {
            self.conclusion.failures.get_or_insert_default().extend(suite.messages.text.finish().text);
        }
    }

    /// Makes events of the console's marks, for a program with no stream.
    fn follow_console(&mut self, events: &mut Vec<Event>) {
        let Source::Console { announced, ended } = &mut self.source else { return };
        while let Some(printed) = self.console.take_ended() {
            if announced.take().as_ref() != Some(&printed.name) {
                events.push(Event::Began(printed.name.clone()));
            }
            ended.insert(printed.name.clone());
            events.push(Event::Ended(run_from_console(printed)));
        }
        if announced.is_none() {
            *announced = self.console.running().map(str::to_owned);
            events.extend(announced.clone().map(Event::Began));
        }
    }

    fn finish_stream(&mut self, events: &mut Vec<Event>) {
        self.end_case(events);
        let results = (!self.undecided.is_empty()).then(|| Results::read(&self.results)).flatten();
        let recorded: HashMap<_, _> =
            results.iter().flat_map(|it| &it.runs).map(|run| (&run.name, &run.state)).collect();
        // These ended before the case that the process died in, and are reported in that order.
        let decided = self.undecided.drain(..).map(|(mut run, skipped)| {
            match recorded.get(&run.name) {
                Some(State::Skipped(_)) => run.state = skipped,
                Some(_) => run.state = State::Failed,
                None => {}
            }
            Event::Ended(run)
        });
        events.splice(..0, decided);
        self.conclusion.died_in_suite = self.suite.take().filter(|suite| !suite.has_begun_case).map(|it| it.name + ".");
    }

    fn finish_console(&mut self, events: &mut Vec<Event>) {
        self.follow_console(events);
        let Source::Console { announced, ended } = &self.source else { return };
        let unfinished = announced.as_ref().and_then(|name| self.console.take(name));
        let has_marks = unfinished.is_some() || !ended.is_empty();
        events.extend(unfinished.map(|printed| Event::Ended(run_from_console(printed))));
        match Results::read(&self.results) {
            Some(results) => {
                self.conclusion.completed = true;
                // A failure outside any case is recorded as a case with no name.
                let (outside, runs): (Vec<_>, Vec<_>) =
                    results.runs.into_iter().partition(|run| run.name.ends_with('.'));
                for run in outside.into_iter().filter(|run| run.state == State::Failed) {
                    self.conclusion.failures.get_or_insert_default().extend(run.output);
                }
                events.extend(runs.into_iter().filter(|run| !ended.contains(&run.name)).map(Event::Ended));
            }
            None if !has_marks => self.conclusion.mishap = Some(Mishap::NoProgressShown),
            None => {}
        }
    }
}

impl Source {
    fn from_console() -> Source {
        Source::Console { announced: None, ended: HashSet::new() }
    }
}

impl Reader for GoogleTestReader {
    fn set_echo(&mut self, echo: rlit_os::Echo) {
        self.console.echo = Some(echo);
    }

    fn console(&mut self, chunk: &[u8], events: &mut Vec<Event>) {
        let had_seed = self.console.seed().is_some();
        self.console.push(chunk);
        events.extend(self.console.seed().filter(|_| !had_seed).map(Event::Seed));
        self.follow_console(events);
    }

    fn stream(&mut self, chunk: &[u8], events: &mut Vec<Event>) {
        self.source = Source::Stream;
        self.positions = [self.positions[1], self.console.position()];
        let mut lines = std::mem::take(&mut self.stream_lines);
        lines.push(chunk, |line| self.stream_line(line, events));
        self.stream_lines = lines;
    }

    fn finish(mut self: Box<Self>, events: &mut Vec<Event>) -> Conclusion {
        self.console.close();
        let has_socket = !matches!(self.source, Source::Console { .. });
        match self.source {
            Source::Stream => self.finish_stream(events),
            Source::Console { .. } => self.finish_console(events),
            Source::AwaitedStream => {
                self.source = Source::from_console();
                self.finish_console(events);
            }
        }
        let GoogleTestReader { console, global, mut conclusion, .. } = *self;
        // GoogleTest's own status, and the -1 that some programs return in its place.
        conclusion.failure_statuses = Some(vec![1, 255]);
        conclusion.output = console.into_outside();
        if global.has_failure && !global.is_shown {
            conclusion.failures.get_or_insert_default().extend(global.text.finish().text);
        }
        conclusion.output.extend(conclusion.failures.iter().flatten());
        // A program that died before it connected ran no case, unless GoogleTest's own attempt to connect killed it.
        if has_socket && conclusion.mishap.is_some() {
            let is_unreachable = memchr::memmem::find(&conclusion.output, b"stream_result_to: ").is_some();
            conclusion.mishap = is_unreachable.then_some(Mishap::SocketUnreachable);
        }
        conclusion
    }
}

fn run_from_console(printed: Printed) -> CaseRun {
    let output = printed.output.unwrap_or_default();
    let state = match printed.mark {
        Mark::Run => State::Unfinished,
        Mark::Ok => State::Passed,
        Mark::Failed => State::Failed,
        Mark::Skipped => {
            let text = String::from_utf8_lossy(&output).replace('\r', "");
            State::skipped(text.rsplit_once(": Skipped\n").map_or("", |(_, message)| message), SILENT_SKIP)
        }
    };
    CaseRun { elapsed: printed.elapsed, ..CaseRun::new(printed.name, state, output) }
}

/// The stream encodes these four characters and no others.
fn decode(text: &str) -> String {
    text.replace("%0A", "\n").replace("%3D", "=").replace("%26", "&").replace("%25", "%")
}
