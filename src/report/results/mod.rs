//! The results file of `-o`: lit's JSON, with enough added to rebuild the whole run from it.
//!
//! lit's keys come first and keep their meaning. The types here are the format, for both directions.

pub mod last;
mod read;
pub mod run;

use super::RunInfo;
use super::json::{self, LIT_VERSION, Streamed};
use super::view::{self, Entry, View};
use rlit_base::units::Bytes;
use rlit_verdict::Learned;
use rlit_verdict::{Attempt, TestResult, Verdict};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// Raised when an older rlit would misread a file. Adding a key does not raise it.
///
/// Version 2 says which tests were expected and which guards tripped. A reader of version 1 would merge a file that
/// lacks a test to a green run.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct File<Tests, Excluded> {
    #[serde(rename = "__version__", skip_deserializing)]
    lit_version: [u32; 3],
    elapsed: Option<f64>,
    tests: Tests,
    /// Absent from what lit writes.
    rlit: Option<Additions<Excluded>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Additions<Excluded> {
    version: u32,
    run: RunInfo,
    /// Each suite's source root.
    suites: BTreeMap<Arc<str>, String>,
    /// The result codes that Python formats defined.
    codes: BTreeMap<String, Code>,
    /// Kept out of `tests`, as under lit.
    excluded: Excluded,
    /// See [`RunInfo::expected`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expected: Option<Arc<[String]>>,
}

#[derive(Serialize, Deserialize)]
struct Code {
    label: String,
    is_failure: bool,
}

#[derive(Serialize, Deserialize)]
struct ExcludedTest {
    name: String,
    backend: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Arc<str>>,
}

/// A test, described by the attempt that decided; or one attempt, under `attempts`.
#[derive(Default, Serialize, Deserialize)]
struct Test<'a> {
    code: Cow<'a, str>,
    elapsed: Option<f64>,
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    metrics: serde_json::Map<String, serde_json::Value>,
    name: String,
    output: Option<Cow<'a, str>>,
    reason: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason_line: Option<u32>,
    backend: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Arc<str>>,
    device: Option<String>,
    #[serde(default)]
    started: f64,
    #[serde(default)]
    worker: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_at: Option<Box<Place>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lease: Option<Box<Lease>>,
    /// Set on a micro-result, which precedes its test.
    #[serde(skip_serializing_if = "Option::is_none")]
    micro: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed_attempts: Option<u32>,
    /// It was compiled and not run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    built: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    seed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kept_in: Option<Arc<str>>,
    // The keys from here to `attempts` are the fields of `outcome::Notes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_reason: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    culprits: Vec<Arc<str>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cached: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    quarantined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    learned: Option<Box<Learned>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remark: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    waited_in_vain: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    stopped: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    outside: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    part_of: Option<Arc<str>>,
    /// All of them, oldest first, if there was more than one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attempts: Vec<Test<'a>>,
}

#[derive(Serialize, Deserialize)]
struct Place {
    file: String,
    line: u32,
}

#[derive(Serialize, Deserialize)]
struct Lease {
    devices: Vec<Arc<str>>,
    from: f64,
    until: f64,
    reserved_bytes: Bytes,
    free_at_start_bytes: Option<Bytes>,
    peak_bytes: Option<Bytes>,
}

pub fn write(view: &View<'_>, out: &mut dyn io::Write) -> io::Result<()> {
    json::write(out, &file_of(view, view.info.expected.clone().filter(|_| !view.failures_only)))
}

/// The same with no layout, and without the list of the tests that were to run.
fn write_for_keeping(view: &View<'_>, out: &mut impl io::Write) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &file_of(view, None))?)
}

fn file_of<'v>(view: &'v View<'_>, expected: Option<Arc<[String]>>) -> impl Serialize + 'v {
    let results = move || view.entries.iter().map(|entry| entry.result);
    let excluded = move || {
        let excluded = results().filter(|result| *result.verdict() == Verdict::Excluded);
        excluded.map(|result| ExcludedTest {
            name: result.name.to_string(),
            backend: result.backend.clone(),
            target: result.name.target.clone(),
        })
    };
    let mut additions = Additions {
        version: VERSION,
        run: view.info.clone(),
        suites: BTreeMap::new(),
        codes: BTreeMap::new(),
        excluded: Streamed(excluded),
        expected,
    };
    additions.run.failures_only = view.failures_only;
    for result in results() {
        let root = || result.source_root.to_string_lossy().into_owned();
        let suite = additions.suites.entry(result.name.suite.clone());
        suite.or_insert_with(root);
        let micro = view::micro_results(result).map(|(_, attempt)| attempt);
        for attempt in result.attempts().chain(micro) {
            if let Verdict::Custom(code) = attempt.verdict() {
                let (label, is_failure) = (code.label.clone(), code.is_failure);
                let codes = &mut additions.codes;
                codes.insert(code.name.clone(), Code { label, is_failure });
            }
        }
    }
    File {
        lit_version: LIT_VERSION,
        elapsed: Some(view.seconds),
        tests: Streamed(move || view.selected().flat_map(tests_of)),
        rlit: Some(additions),
    }
}

fn tests_of(entry: Entry<'_>) -> impl Iterator<Item = Test<'_>> {
    let result = entry.result;
    let mut test = describe(result, &result.last, entry.last_log());
    test.allowed_attempts = Some(result.allowed_attempts).filter(|&allowed| allowed != 1);
    if let Some(notes) = result.notes.as_deref().cloned() {
        test = Test {
            labels: notes.labels,
            rule_reason: notes.rule_reason,
            job: notes.job,
            host: notes.host,
            culprits: notes.culprits,
            cached: notes.cached,
            quarantined: notes.quarantined,
            learned: notes.learned.map(Box::new),
            remark: notes.remark,
            waited_in_vain: notes.waited_in_vain,
            stopped: notes.stopped,
            outside: notes.outside,
            part_of: notes.part_of,
            ..test
        };
    }
    if !result.earlier.is_empty() {
        test.attempts = (result.attempts().enumerate())
            .map(|(place, attempt)| describe(result, attempt, entry.log(place)))
            .collect();
    }
    let micro = view::micro_results(result).map(move |(key, attempt)| Test {
        name: format!("{}:{key}", result.name),
        micro: Some(key.to_owned()),
        // A format need not time its micro-results.
        elapsed: Some(attempt.elapsed.as_secs_f64()).filter(|&seconds| seconds > 0.0),
        ..describe(result, attempt, String::from_utf8_lossy(&attempt.output))
    });
    micro.chain([test])
}

fn describe<'a>(result: &TestResult, attempt: &'a Attempt, log: Cow<'a, str>) -> Test<'a> {
    let reason = attempt.verdict().reason();
    let metrics = attempt.extra.as_ref().map(|extra| extra.metrics.clone());
    Test {
        code: attempt.verdict().code().into(),
        elapsed: Some(attempt.elapsed.as_secs_f64()),
        metrics: metrics.unwrap_or_default(),
        name: result.name.to_string(),
        output: Some(log),
        reason: reason.map(|reason| reason.text.clone()),
        reason_line: reason.and_then(|reason| reason.line),
        backend: Some(result.backend.clone()),
        target: result.target().cloned(),
        device: view::device(attempt),
        started: attempt.started.as_secs_f64(),
        worker: attempt.worker,
        failed_at: view::failed_at(attempt)
            .map(|at| Box::new(Place { file: at.file.to_string_lossy().into_owned(), line: at.line })),
        lease: view::lease(attempt).map(|lease| {
            Box::new(Lease {
                devices: lease.devices.clone(),
                from: lease.from.as_secs_f64(),
                until: lease.until.as_secs_f64(),
                reserved_bytes: lease.reserved,
                free_at_start_bytes: lease.free_at_start,
                peak_bytes: lease.peak,
            })
        }),
        built: attempt.extra.as_ref().is_some_and(|extra| extra.built),
        seed: view::seed(attempt),
        kept_in: attempt.extra.as_ref().and_then(|extra| extra.kept_in.clone()),
        ..Test::default()
    }
}
