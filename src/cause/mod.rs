//! From a failure to its cause: `--replay`, `--bisect` and `--shell`.
//!
//! `record` reads from a results file what ran before and beside each failure. A `scene` turns any set of those tests
//! into a timetable for the run loop, on this machine's `cards`. `trial` runs one, and `leftovers` clears up after it.
//! `replay` tries the whole set, and `bisect` tries the sets that `search` asks for.

mod bisect;
mod cards;
mod leftovers;
mod record;
mod replay;
mod scene;
mod search;
mod shell;
mod trial;

pub use record::{Names, has_failed, is_outside};
pub use scene::some_names;
pub use shell::open_shell;

use crate::format::Instance;
use crate::report::{self, Run};
use crate::run;
use anyhow::{Result, ensure};
use record::{Record, Recorded, Relation};
use rlit_base::diag;
use rlit_base::text::count;
use rlit_verdict::{Attempt, TestResult, Verdict, decide_at_once};
use scene::Scene;
use trial::{Halt, Runner};

pub enum Method {
    Replay,
    /// With the words of a command that replays the same file.
    Bisect(Vec<String>),
}

pub struct Request<'a> {
    pub method: &'a Method,
    pub run: &'a Run,
    /// The results of `run` that are to be looked into.
    pub failures: &'a [&'a TestResult],
    /// This machine's instances, planned.
    pub instances: &'a [Instance],
    /// The names of `--only-with`. If there are any, no other test runs before or beside a failure.
    pub only_with: &'a [String],
}

/// A result for each failure that was looked into.
#[derive(Default)]
pub struct Outcome {
    pub results: Vec<TestResult>,
    pub interrupted: bool,
}

/// Looks into each failure in turn, and prints what it learns as it goes.
pub fn investigate(request: &Request<'_>, options: run::Options) -> Result<Outcome> {
    let Request { method, run, failures, instances, only_with } = *request;
    for name in only_with {
        let is_known = run.results.iter().any(|result| is_called(result, name));
        ensure!(is_known, "--only-with {name}: the results file has no such test");
    }
    let is_wanted = |it: &Recorded<'_>| only_with.is_empty() || only_with.iter().any(|name| is_called(it.result, name));
    let (record, stress) = (Record::new(run, instances), options.stress);
    let (mut runner, mut outcome) = (Runner::new(options, run.info.workers, instances), Outcome::default());
    for &failure in failures {
        let scene = Scene::new(&record, failure, is_wanted);
        let (before, beside) = (count(scene.count(Relation::Before), "test"), scene.count(Relation::Beside));
        let last_test = scene.outside.map(|_| format!(" came after {}, which", scene.failure.result.name));
        let last_test = last_test.unwrap_or_default();
        say(&format!("{}{last_test} had {before} before it and {beside} beside it.", failure.name), 0);
        if let Some(seed) = scene.outside.unwrap_or(scene.failure).seed() {
            say(&format!("It gets the random seed that it had, {seed}."), 2);
        }
        scene.differences.iter().for_each(|difference| say(&format!("Not the same: {difference}."), 2));
        let finding = match method {
            Method::Replay => replay::replay(&mut runner, &scene, stress),
            Method::Bisect(command) => bisect::bisect(&mut runner, &record, &scene, command),
        };
        let why = match finding {
            Ok(finding) => {
                finding.lines.iter().for_each(|line| say(line, 2));
                outcome.results.push(finding.result);
                continue;
            }
            Err(Halt::Interrupted) => {
                outcome.interrupted = true;
                break;
            }
            Err(Halt::CannotRun(why)) => why,
            Err(Halt::OutOfTime) => "the run reached --max-time".to_owned(),
            Err(Halt::LastingState) => "earlier tests left something behind".to_owned(),
        };
        let log = format!("It could not be run again: {why}");
        say(&log, 2);
        let last = decide_at_once(Attempt::new(Verdict::Unresolved, log + "\n"), false).last;
        outcome.results.push(TestResult {
            last,
            earlier: Vec::new(),
            allowed_attempts: 1,
            notes: None,
            ..failure.clone()
        });
    }
    for folder in &runner.moved_to {
        diag::note(format_args!("files that the tests left beside them were moved to {}", folder.display()));
    }
    Ok(outcome)
}

/// Whether `name` is the result's full name, or its path with or without its target.
fn is_called(result: &TestResult, name: &str) -> bool {
    let full = result.name.to_string();
    full == name || *result.name.path == *name || full.strip_prefix(&format!("{} :: ", result.name.suite)) == Some(name)
}

fn say(line: &str, indent: usize) {
    report::print(&format!("{:indent$}{}\n", "", diag::printable(line)));
}
