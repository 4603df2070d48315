//! `--cache` and `--watch`: a test runs again exactly when something that it used has changed.
#![cfg(target_os = "linux")]

mod archives;
mod cache;
mod company;
mod edits;
mod folder;
mod formats;
mod kinds;
mod programs;
mod watch;

use crate::support::{Answer, Dir};
use std::collections::BTreeMap;
use std::process::Command;

/// Beside the suite's folder, so that it is not among the files that tests list.
const CACHE: &str = "--cache=../cache";

/// What a run did, by test name without the suite.
struct Run {
    answer: Answer,
    codes: BTreeMap<String, String>,
    cached: Vec<String>,
}

impl Run {
    /// Runs `command`, which is rlit with its arguments.
    fn of(mut command: Command) -> Run {
        let results = tempfile::NamedTempFile::new().unwrap();
        let answer = Answer::of(command.arg("-v").arg("-o").arg(results.path()));
        let results: serde_json::Value = serde_json::from_slice(&std::fs::read(results.path()).unwrap())
            .unwrap_or_else(|_| panic!("no results:\n{}", answer.text()));
        let (mut codes, mut cached) = (BTreeMap::new(), Vec::new());
        for test in results["tests"].as_array().unwrap() {
            let name = test["name"].as_str().unwrap().split_once(" :: ").unwrap().1.to_owned();
            cached.extend((test["cached"] == true).then(|| name.clone()));
            codes.insert(name, test["code"].as_str().unwrap().to_owned());
        }
        Run { answer, codes, cached }
    }

    /// Checks which tests were not taken from the cache.
    #[track_caller]
    fn ran(&self, expected: &[&str]) -> &Answer {
        let ran: Vec<_> = self.codes.keys().filter(|name| !self.cached.contains(name)).collect();
        assert_eq!(ran, expected, "\n{}", self.answer.text());
        &self.answer
    }
}

/// Runs the suite in `dir` with the cache.
fn cached(dir: &Dir, args: &[&str]) -> Run {
    Run::of(dir.command(&[&[CACHE, "."], args].concat()))
}

fn explain(dir: &Dir, args: &[&str]) -> Answer {
    dir.rlit(&[&[CACHE, "--explain", "."], args].concat())
}

fn sh(dir: &Dir, script: &str) {
    Answer::of(dir.program("sh").args(["-ec", script])).exits(0);
}
