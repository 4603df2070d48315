//! What a GoogleTest process says about its cases: in its results file, and on its console.
//!
//! The file is written only at the very end, so the console is all that a crash leaves.

use regex::Regex;
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Passed,
    Skipped,
    Failed,
    /// Begun and never ended.
    Running,
    /// The results file holds a result that we do not know.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// `Suite.Case`.
    pub name: String,
    pub state: State,
    /// What it printed.
    pub output: String,
    /// Its failures, or why it skipped itself.
    pub messages: String,
    pub elapsed: Duration,
}

impl Case {
    pub fn new(name: &str, state: State) -> Case {
        Case { name: name.to_owned(), state, output: String::new(), messages: String::new(), elapsed: Duration::ZERO }
    }

    /// The text given to `GTEST_SKIP`. GoogleTest puts it after a line that names the place.
    pub fn skip_message(&self) -> &str {
        let recorded = || self.messages.split_once('\n');
        let printed = self.output.rsplit_once(": Skipped\n");
        let message = printed.or_else(recorded).map_or("", |(_, rest)| rest.trim());
        match message.lines().next() {
            Some(line) => line,
            None => "GTEST_SKIP",
        }
    }
}

/// The cases that the console shows beginning, in order.
pub fn from_console(console: &str) -> Vec<Case> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        let colour = r"(?:\x1b\[[0-9;]*m)?";
        let word = r"\[( RUN      |       OK |  SKIPPED |  FAILED  )\]";
        let rest = r"([^\s,]+)(?:[^\n]* \((\d+) ms\))?[^\n]*\n?";
        Regex::new(&format!("{colour}{word} {colour}{rest}")).unwrap()
    });
    let mut cases: Vec<Case> = Vec::new();
    let mut output_from = 0;
    for mark in MARK.captures_iter(console) {
        let running = cases.last_mut().filter(|case| case.state == State::Running);
        let span = mark.get_match().range();
        match (mark[1].trim(), running) {
            ("RUN", None) => {
                cases.push(Case::new(&mark[2], State::Running));
                output_from = span.end;
            }
            (word, Some(case)) if word != "RUN" && case.name == mark[2] => {
                case.state = match word {
                    "OK" => State::Passed,
                    "SKIPPED" => State::Skipped,
                    _ => State::Failed,
                };
                case.output = console[output_from..span.start].to_owned();
                let millis = mark.get(3).and_then(|time| time.as_str().parse().ok());
                case.elapsed = Duration::from_millis(millis.unwrap_or(0));
            }
            // The closing summary, or something that the running case printed.
            _ => {}
        }
    }
    if let Some(case) = cases.last_mut().filter(|case| case.state == State::Running) {
        case.output = console[output_from..].to_owned();
    }
    cases
}

#[derive(Deserialize)]
struct File {
    random_seed: Option<u64>,
    testsuites: Vec<FileSuite>,
}

#[derive(Deserialize)]
struct FileSuite {
    name: String,
    testsuite: Vec<FileCase>,
}

#[derive(Deserialize)]
struct FileCase {
    name: String,
    result: String,
    #[serde(default)]
    time: String,
    failures: Option<Vec<Message>>,
    #[serde(default)]
    skipped: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(alias = "failure")]
    message: String,
}

/// The cases of a results file with what the console showed of each, and the seed of a shuffled run.
pub fn from_file(json: &[u8], console: &[Case]) -> serde_json::Result<(Vec<Case>, Option<u64>)> {
    let file: File = serde_json::from_str(&String::from_utf8_lossy(json))?;
    let printed: HashMap<&str, &str> = console.iter().map(|case| (&*case.name, &*case.output)).collect();
    let mut cases = Vec::new();
    for suite in &file.testsuites {
        for case in &suite.testsuite {
            let (state, messages) = match (&*case.result, &case.failures) {
                ("SUPPRESSED", _) => continue,
                ("SKIPPED", _) => (State::Skipped, &case.skipped[..]),
                (_, Some(failures)) => (State::Failed, &failures[..]),
                ("COMPLETED", None) => (State::Passed, &[][..]),
                (_, None) => (State::Unknown, &[][..]),
            };
            let name = format!("{}.{}", suite.name, case.name);
            let seconds = case.time.trim_end_matches('s').parse().unwrap_or(0.0);
            cases.push(Case {
                state,
                output: printed.get(&*name).copied().unwrap_or("").to_owned(),
                messages: messages.iter().map(|m| m.message.clone() + "\n").collect(),
                elapsed: Duration::try_from_secs_f64(seconds).unwrap_or_default(),
                name,
            });
        }
    }
    Ok((cases, file.random_seed))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn states(cases: &[Case]) -> Vec<(&str, State)> {
        cases.iter().map(|case| (&*case.name, case.state)).collect()
    }

    #[test]
    fn the_console_shows_which_case_was_running() {
        let cases = from_console(
            "[ RUN      ] A.quiet\nno newline[       OK ] A.quiet (7 ms)\n\
             [ RUN      ] A.skips\na.cpp:3: Skipped\nno card\n[  SKIPPED ] A.skips (0 ms)\n\
             \x1b[0;32m[ RUN      ] \x1b[mP/A.bad/0\n\
             \x1b[0;31m[  FAILED  ] \x1b[mP/A.bad/0, where GetParam() = 4 (2 ms)\n\
             [ RUN      ] A.dies\n[ RUN      ] B.inner\n[       OK ] B.inner (1 ms)\n",
        );
        let expected = [
            ("A.quiet", State::Passed),
            ("A.skips", State::Skipped),
            ("P/A.bad/0", State::Failed),
            ("A.dies", State::Running),
        ];
        assert_eq!(states(&cases), expected);
        assert_eq!(cases[0].output, "no newline");
        assert_eq!(cases[0].elapsed, Duration::from_millis(7));
        assert_eq!(cases[1].skip_message(), "no card");
        assert!(cases[3].output.contains("B.inner"));
    }

    #[test]
    fn a_results_file_gives_every_case_but_the_disabled() {
        let json = br#"{"testsuites": [{"name": "A", "testsuite": [
            {"name": "off", "result": "SUPPRESSED"},
            {"name": "skips", "result": "SKIPPED", "skipped": [{"message": "a.cpp:3\nno card"}]},
            {"name": "bad", "result": "COMPLETED", "time": "1.5s", "failures": [{"failure": "x"}]},
            {"name": "odd", "result": "NEW"}]}]}"#;
        let (cases, _) = from_file(json, &[]).unwrap();
        let expected = [("A.skips", State::Skipped), ("A.bad", State::Failed), ("A.odd", State::Unknown)];
        assert_eq!(states(&cases), expected);
        assert_eq!(cases[0].skip_message(), "no card");
        assert_eq!(cases[1].elapsed, Duration::from_millis(1500));
        assert!(from_file(&json[..40], &[]).is_err());
    }
}
