//! The lines of JSON between rlit and a worker. A worker names cases by their places in its own collection.

use indexmap::IndexSet;
use rlit_base::diag::Location;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

/// Starts each of a worker's lines. Any other line was printed before the plugin was loaded.
pub const MARK: &[u8] = b"rlit:";

/// Variables to set, and with `None` to remove.
pub type Variables = BTreeMap<String, Option<String>>;

/// The first line that a worker reads, before it imports anything of the project's.
#[derive(Serialize)]
pub struct Setup<'a> {
    pub sources: &'a [(&'a str, &'a str)],
    pub variables: Variables,
    pub is_first: bool,
    /// Over how many workers the cases are spread. `None` for an ordinary session. pytest's `-n` overrides it in the first.
    pub workers: Option<usize>,
    /// The number in its `worker_id`.
    pub slot: usize,
    pub cores: usize,
    /// Its `testrun_uid`.
    pub run: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Order<'a> {
    /// What the first worker gave in [`Message::Shared`]. Every other waits for it before it collects.
    Shared(&'a str),
    Run {
        cases: Vec<u32>,
        /// The case that is likely to follow these, so that its fixtures are kept. With none, all are torn down.
        next: Option<u32>,
        variables: Variables,
        is_leased: bool,
        /// Wait for [`Order::GoOn`] after every case, and not only after one that went badly.
        in_step: bool,
    },
    GoOn(bool),
    Finish {
        /// This session writes the reports, and so hears of the cases and the workers that it has not seen.
        is_last: bool,
        journal: Vec<&'a Entry>,
        nodes: &'a [String],
    },
}

/// What the last session is told of one case.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// pytest's own, as the worker encoded them.
    Reports(String),
    MadeUp {
        name: Arc<str>,
        outcome: &'static str,
        text: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The arguments ask pytest to show something, such as its fixtures, and to run nothing.
    Shows(()),
    /// The arguments have this option, which cannot work under rlit.
    Refused(String),
    /// What `-n` or else `-j` asks for.
    Workers(Option<usize>),
    Shared(String),
    Collected(Box<Collected>),
    /// pytest-timeout has set a limit of this many seconds, or lifted it.
    Timer(Option<f64>),
    Ended(Box<Ended>),
    /// An exception is ending the session, as that of `pytest.exit` does.
    Halted(String),
    /// The log of a tear-down that failed between cases.
    Outside(String),
    Finished {
        /// Failed cases, and nothing else, give the session its status of 1.
        has_failed_cases: bool,
        /// What xdist would hand to its controller.
        node: String,
    },
}

#[derive(Deserialize)]
pub struct Collected {
    pub ids: Vec<String>,
    pub problems: Vec<Problem>,
    /// Whether pytest captures what a case prints.
    pub captures: bool,
    pub capture_files: Vec<PathBuf>,
    /// From the first worker only.
    pub details: Option<Details>,
}

/// A file or class that could not be collected, or that skipped itself.
#[derive(Deserialize)]
pub struct Problem {
    pub id: String,
    pub is_error: bool,
    pub text: String,
}

#[derive(Deserialize)]
pub struct Details {
    pub traits: Vec<Traits>,
    /// For each case, a place in `traits`.
    pub traits_of: Vec<usize>,
    /// pytest's `rootdir`, from which the ids start.
    pub root: PathBuf,
    pub ini: PathBuf,
    /// 0 is no limit.
    pub maxfail: usize,
    /// `--continue-on-collection-errors`.
    pub goes_on: bool,
    /// Some plugin writes a report that must cover all the workers.
    pub has_reports: bool,
}

#[derive(Deserialize)]
pub struct Traits {
    pub labels: Vec<Arc<str>>,
    /// See [`Seat`](crate::format::crew::Seat). Empty for none.
    pub unit: String,
    pub is_bound: bool,
    pub rules: Vec<Marker>,
}

/// One `@pytest.mark.rlit(...)`.
#[derive(Deserialize)]
pub struct Marker {
    pub at: Location,
    pub has_arguments: bool,
    /// A JSON object.
    pub keys: String,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// In its set-up, its call, a subtest or its tear-down.
    Failed,
    Skipped,
    Xfailed,
    /// It passed, and is marked `xfail(strict=True)`.
    Xpassed,
    /// Some plugin took the case over, and gave no report.
    #[default]
    Unreported,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ended {
    pub outcome: Outcome,
    pub seconds: f64,
    /// pytest's account of the failures.
    pub text: String,
    /// The words of their exceptions.
    pub messages: String,
    /// What pytest captured.
    pub output: String,
    /// Of a skip or an expected failure.
    pub reason: String,
    /// The skip was settled before the case began.
    pub is_declared: bool,
    pub in_setup: bool,
    pub at: Option<Location>,
    /// The error that the case has left in its device context.
    pub fault: Option<String>,
    /// How many bytes the memory pools of its libraries held at its end.
    pub pooled: u64,
    /// Why some plugin wants no more cases to run.
    pub stop: Option<String>,
    pub reports: Option<String>,
    /// The worker waits for [`Order::GoOn`].
    pub waits: bool,
}

/// The ids as a set. A second case with the same id, as under `--keep-duplicates`, gets a number.
pub fn distinct(ids: Vec<String>) -> IndexSet<Arc<str>> {
    let (mut set, mut copies) = (IndexSet::<Arc<str>>::with_capacity(ids.len()), HashMap::new());
    for id in ids {
        let mut name = Arc::from(&*id);
        while !set.insert(name) {
            let copy = copies.entry(id.clone()).and_modify(|copy| *copy += 1).or_insert(2u32);
            name = format!("{id} #{copy}").into();
        }
    }
    set
}

pub fn file_of(id: &str) -> &str {
    id.split_once("::").map_or(id, |(file, _)| file)
}
