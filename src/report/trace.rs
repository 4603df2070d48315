//! `--time-trace-output`: a Chrome trace with one row for each worker and one event for each attempt.

use super::json::{self, Streamed};
use super::view::{self, View};
use super::{left_out, notes};
use rlit_verdict::{Attempt, TestResult};
use serde::Serialize;
use std::io;

#[derive(Serialize)]
struct File<Events> {
    #[serde(rename = "traceEvents")]
    events: Events,
}

#[derive(Serialize)]
struct Event<'a> {
    dur: u128,
    name: String,
    ph: &'static str,
    pid: u32,
    tid: u32,
    ts: u128,
    args: Details<'a>,
}

#[derive(Serialize)]
struct Details<'a> {
    code: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub fn write(view: &View<'_>, out: &mut dyn io::Write) -> io::Result<()> {
    let events = Streamed(|| view.selected().flat_map(|entry| events(entry.result)));
    json::write(out, &File { events })
}

fn events(result: &TestResult) -> impl Iterator<Item = Event<'_>> {
    // A test that was built and not run, or that skipped itself, did keep a worker busy.
    let worked = |attempt: &&Attempt| !left_out(attempt.verdict()) || !attempt.elapsed.is_zero();
    result.attempts().filter(worked).map(|attempt| Event {
        dur: attempt.elapsed.as_micros(),
        name: result.name.to_string(),
        ph: "X",
        pid: attempt.worker,
        tid: 1,
        ts: attempt.started.as_micros(),
        args: Details {
            code: attempt.verdict().code(),
            device: view::device(attempt),
            reason: view::reason(attempt.verdict()),
            notes: notes::lines(result),
        },
    })
}
