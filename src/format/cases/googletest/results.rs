//! The JSON results file, which a GoogleTest program writes only after its last case.

use super::SILENT_SKIP;
use crate::format::cases::adapter::{CaseRun, State};
use regex::bytes::{Captures, Regex};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

pub struct Results {
    /// The cases that ran. Each one's output is its messages.
    pub runs: Vec<CaseRun>,
    /// The cases that are recorded as complete though they never began, as after a skip in a global environment.
    pub never_began: Vec<String>,
    /// The cases whose result is a word that rlit does not know.
    pub unknown: Vec<String>,
    /// The seed of a shuffled run.
    pub seed: Option<u64>,
}

#[derive(Deserialize)]
struct File {
    random_seed: Option<u64>,
    testsuites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Suite {
    name: String,
    testsuite: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    result: String,
    #[serde(default)]
    time: String,
    #[serde(default)]
    timestamp: String,
    failures: Option<Vec<Message>>,
    #[serde(default)]
    skipped: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(alias = "failure")]
    message: String,
}

/// Reads one of GoogleTest's JSON files, in which each byte beyond ASCII may be escaped as if it were a character.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\\\|\\u00([89A-F][0-9A-F])").unwrap());
    let unescape = |found: &Captures<'_>| {
        let byte = found.get(1).and_then(|hex| u8::from_str_radix(str::from_utf8(hex.as_bytes()).ok()?, 16).ok());
        byte.map_or_else(|| found[0].to_vec(), |byte| vec![byte])
    };
    serde_json::from_str(&String::from_utf8_lossy(&ESCAPE.replace_all(json, unescape))).ok()
}

impl Results {
    /// `None` if the file is missing or incomplete.
    pub fn read(path: &Path) -> Option<Results> {
        Results::parse(&std::fs::read(path).ok()?)
    }

    fn parse(json: &[u8]) -> Option<Results> {
        let file: File = from_json(json)?;
        let mut results =
            Results { runs: Vec::new(), never_began: Vec::new(), unknown: Vec::new(), seed: file.random_seed };
        for suite in &file.testsuites {
            for case in &suite.testsuite {
                let name = format!("{}.{}", suite.name, case.name);
                // The start of a case that never began is time zero, in the local time zone.
                let has_begun = !["1970-01-01", "1969-12-31"].iter().any(|day| case.timestamp.starts_with(day));
                let (state, messages) = match (&*case.result, &case.failures) {
                    ("SUPPRESSED", _) => continue,
                    ("SKIPPED", _) => {
                        // The message follows a line that names the place.
                        let text = case.skipped.last().and_then(|skip| skip.message.split_once('\n'));
                        (State::skipped(text.map_or("", |(_, text)| text), SILENT_SKIP), &case.skipped[..])
                    }
                    (_, Some(failures)) => (State::Failed, &failures[..]),
                    ("COMPLETED", None) if has_begun => (State::Passed, &[][..]),
                    (result, None) => {
                        if result == "COMPLETED" { &mut results.never_began } else { &mut results.unknown }.push(name);
                        continue;
                    }
                };
                let output: String = messages.iter().map(|it| it.message.clone() + "\n").collect();
                let seconds = case.time.trim_end_matches('s').parse().unwrap_or(0.0);
                let elapsed = Duration::try_from_secs_f64(seconds).ok();
                results.runs.push(CaseRun { elapsed, ..CaseRun::new(name, state, output.into_bytes()) });
            }
        }
        Some(results)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_results_file_gives_every_case_but_the_disabled() {
        let json = br#"{"testsuites": [{"name": "A", "testsuite": [
            {"name": "off", "result": "SUPPRESSED"},
            {"name": "skips", "result": "SKIPPED", "skipped": [{"message": "a.cpp:3\nno card"}]},
            {"name": "bad", "result": "COMPLETED", "time": "1.5s", "failures": [{"failure": "x"}]},
            {"name": "idle", "result": "COMPLETED", "timestamp": "1970-01-01T01:00:00Z"},
            {"name": "odd", "result": "NEW"}]}]}"#;
        let results = Results::parse(json).unwrap();
        let states: Vec<_> = results.runs.iter().map(|run| (&*run.name, run.state.clone())).collect();
        assert_eq!(states, [("A.skips", State::Skipped("no card".into())), ("A.bad", State::Failed)]);
        assert_eq!(results.runs[1].elapsed, Some(Duration::from_millis(1500)));
        assert_eq!((results.never_began, results.unknown), (vec!["A.idle".to_owned()], vec!["A.odd".to_owned()]));
        assert!(Results::parse(&json[..40]).is_none());
    }
}
