//! Splits a GoogleTest program's console at its `[ RUN      ]` and `[       OK ]` lines, if it prints any.

use crate::format::cases::lines::Lines;
use rlit_os::{BoundedOutput, Echo};
use std::collections::VecDeque;
use std::time::Duration;

/// How much of the latest output between cases is kept for showing beside a case.
const RECENT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Run,
    Ok,
    Skipped,
    Failed,
}

const MARKS: [(&[u8], Mark); 4] = [
    (b"[ RUN      ] ", Mark::Run),
    (b"[       OK ] ", Mark::Ok),
    (b"[  SKIPPED ] ", Mark::Skipped),
    (b"[  FAILED  ] ", Mark::Failed),
];

/// What the console showed of one case.
pub struct Printed {
    pub name: String,
    /// The last mark with its name.
    pub mark: Mark,
    /// What followed its `[ RUN      ]` line, if it had one.
    pub output: Option<Vec<u8>>,
    pub elapsed: Option<Duration>,
}

pub struct Console {
    lines: Lines,
    cases: Cases,
    pub echo: Option<Echo>,
}

struct Cases {
    output_limit: usize,
    /// A `[ RUN      ]` line within a case starts a new case. Otherwise it is output, as of a program that the case runs.
    run_ends_case: bool,
    running: Option<(String, BoundedOutput)>,
    ended: VecDeque<Printed>,
    /// All that was printed outside any case's marks.
    outside: BoundedOutput,
    /// The end of that, and how many bytes came before it.
    recent: Vec<u8>,
    recent_from: usize,
    /// The seed of a shuffled run. Each repetition has another, and the first leads to them all.
    seed: Option<u64>,
}

impl Console {
    pub fn new(output_limit: usize, run_ends_case: bool) -> Console {
        let outside = BoundedOutput::new(output_limit, None);
        let (ended, recent) = (VecDeque::new(), Vec::new());
        let cases =
            Cases { output_limit, run_ends_case, running: None, ended, outside, recent, recent_from: 0, seed: None };
        Console { lines: Lines::default(), cases, echo: None }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.lines.push(chunk, |line| {
            self.cases.line(line);
            if let Some(echo) = &mut self.echo {
                self.cases.running.iter().for_each(|(name, _)| echo.set_case(name));
                echo.push(line);
            }
        });
    }

    /// Takes in a last line that has no ending.
    pub fn close(&mut self) {
        let rest = self.lines.take_rest();
        self.cases.line(&rest);
        self.echo.iter_mut().for_each(|echo| echo.push(&rest));
    }

    pub fn seed(&self) -> Option<u64> {
        self.cases.seed
    }

    pub fn running(&self) -> Option<&str> {
        self.cases.running.as_ref().map(|(name, _)| name.as_str())
    }

    /// The oldest case that has ended and has not been taken.
    pub fn take_ended(&mut self) -> Option<Printed> {
        self.cases.ended.pop_front()
    }

    /// Takes the case of this name, ended or not, and forgets those before it.
    pub fn take(&mut self, name: &str) -> Option<Printed> {
        let position = |cases: &Cases| cases.ended.iter().position(|printed| printed.name == name);
        if position(&self.cases).is_none() && self.running() == Some(name) {
            self.cases.end_running(Mark::Run, None);
        }
        let position = position(&self.cases)?;
        self.cases.ended.drain(..=position).next_back()
    }

    /// How many bytes have been printed outside any case's marks.
    pub fn position(&self) -> usize {
        self.cases.recent_from + self.cases.recent.len()
    }

    /// What has been printed outside any case's marks since `position`, or the end of that.
    pub fn since(&self, position: usize) -> &[u8] {
        let start = position.max(self.position().saturating_sub(RECENT_BYTES));
        &self.cases.recent[start - self.cases.recent_from..]
    }

    pub fn into_outside(self) -> Vec<u8> {
        self.cases.outside.finish().text
    }
}

impl Cases {
    fn line(&mut self, line: &[u8]) {
        let Some((before, mark, name, elapsed)) = parse_mark(line) else {
            return self.text(line);
        };
        let running = self.running.as_ref().map(|(running, _)| *running == name);
        match (mark, running) {
            (Mark::Run, _) if running.is_none() || self.run_ends_case => {
                self.text(before);
                self.end_running(Mark::Run, None);
                self.running = Some((name, BoundedOutput::new(self.output_limit, None)));
            }
            (Mark::Run, _) | (_, Some(false)) => self.text(line),
            (_, Some(true)) => {
                self.text(before);
                self.end_running(mark, elapsed);
            }
            // A listener may print only the ends of cases. The closing summary has the same marks, with no times.
            (_, None) => {
                self.text(line);
                self.ended.extend(elapsed.map(|_| Printed { name, mark, output: None, elapsed }));
            }
        }
    }

    fn end_running(&mut self, mark: Mark, elapsed: Option<Duration>) {
        if let Some((name, output)) = self.running.take() {
            self.ended.push_back(Printed { name, mark, output: Some(output.finish().text), elapsed });
        }
    }

    fn text(&mut self, text: &[u8]) {
        if let Some((_, output)) = &mut self.running {
            return output.push(text);
        }
        self.seed = self.seed.or_else(|| parse_seed(text));
        self.outside.push(text);
        self.recent.extend_from_slice(text);
        if self.recent.len() > 2 * RECENT_BYTES {
            let surplus = self.recent.len() - RECENT_BYTES;
            self.recent.drain(..surplus);
            self.recent_from += surplus;
        }
    }
}

fn parse_seed(line: &[u8]) -> Option<u64> {
    const NOTE: &[u8] = b"Note: Randomizing tests' orders with a seed of ";
    let rest = &line[memchr::memmem::find(line, NOTE)? + NOTE.len()..];
    String::from_utf8_lossy(rest).split(' ').next()?.parse().ok()
}

/// The text before a mark, the mark, the case's name, and its time. A case's output may lack a last line ending.
fn parse_mark(line: &[u8]) -> Option<(&[u8], Mark, String, Option<Duration>)> {
    let mark_at = |at: usize| MARKS.iter().find(|(text, _)| line[at..].starts_with(text)).map(|found| (at, found));
    let (at, (text, mark)) = memchr::memchr_iter(b'[', line).find_map(mark_at)?;
    let colours: [&[u8]; 2] = [b"\x1b[0;32m", b"\x1b[0;31m"];
    let before = colours.iter().find_map(|colour| line[..at].strip_suffix(*colour)).unwrap_or(&line[..at]);
    let rest = String::from_utf8_lossy(&line[at + text.len()..]);
    let rest = rest.trim_start_matches("\x1b[m").trim_end();
    let timed = rest.strip_suffix(" ms)").and_then(|rest| rest.rsplit_once(" ("));
    let timed = timed.and_then(|(name, time)| Some((name, Duration::from_millis(time.parse().ok()?))));
    let name = timed.map_or(rest, |(name, _)| name);
    let name = name.split(", where ").next().unwrap_or(name);
    Some((before, *mark, name.to_owned(), timed.map(|(_, elapsed)| elapsed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_chunking_gives_each_case_its_own_output() {
        let text = "banner\n[ RUN      ] A.quiet\nno newline[       OK ] A.quiet (7 ms)\n\
                    \x1b[0;32m[ RUN      ] \x1b[mP/A.bad/0\r\n\
                    \x1b[0;31m[  FAILED  ] \x1b[mP/A.bad/0, where GetParam() = 4 (2 ms)\r\n\
                    [ RUN      ] A.dies\n[ RUN      ] B.inner\n[       OK ] B.inner (1 ms)\nlast";
        for size in 1..text.len() {
            let mut console = Console::new(1000, false);
            text.as_bytes().chunks(size).for_each(|chunk| console.push(chunk));
            console.close();
            let mut take =
                |name| console.take(name).map(|it| (it.mark, String::from_utf8(it.output.unwrap()).unwrap()));
            assert_eq!(take("A.quiet"), Some((Mark::Ok, "no newline".into())));
            assert_eq!(take("P/A.bad/0"), Some((Mark::Failed, String::new())));
            let inner = "[ RUN      ] B.inner\n[       OK ] B.inner (1 ms)\nlast";
            assert_eq!(take("A.dies"), Some((Mark::Run, inner.into())));
            assert_eq!(console.into_outside(), b"banner\n");
        }
    }
}
