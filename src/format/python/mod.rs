//! Runs one test in a Python worker, through the suite's own format.

use super::execute::Whole;
use crate::config::python::{Bridge, Event, Worker};
use crate::discover::PythonTest;
use crate::os::{self, Stop};
use crate::outcome::{Attempt, CustomCode, TestResult, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

/// How often a wait for the worker looks at whether the test was stopped.
const TICK: Duration = Duration::from_millis(50);

/// How long a worker has to hand back its log after a timeout has ended its commands.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// A `lit.Test.Result`.
#[derive(Deserialize)]
struct Reported {
    code: String,
    label: String,
    is_failure: bool,
    output: String,
    elapsed: f64,
    metrics: serde_json::Map<String, Value>,
    micro: Vec<(String, Reported)>,
    /// By their paths in the suite.
    #[serde(default)]
    cases: Vec<(String, Reported)>,
}

/// The verdict is the format's, with the XFAIL lines that it read already applied.
pub fn run(test: &PythonTest, whole: &Whole<'_>) -> Attempt {
    let bridge = &test.bridge;
    let worker = match bridge.hire() {
        Ok(worker) => worker,
        Err(cause) => return unresolved(format!("cannot start a Python worker: {cause:#}")),
    };
    let host = whole.tree.host(worker.pid);
    let added: BTreeMap<_, _> = whole.added.iter().cloned().collect();
    let address = test.address(&whole.instance.test.path);
    bridge.tell(&worker, &json!({ "test": address, "added": added }));
    let answer = wait(bridge, &worker, whole);
    let stop = whole.tree.stopped();

    // This ends the test's processes, which can be found only while the worker lives and is theirs.
    drop(host);
    match answer {
        Ok(_) => bridge.rest(worker),
        Err(_) => bridge.dismiss(worker, LAST_WORDS),
    }
    let attempt = answer.map_or_else(unresolved, |reported| reported.into_attempt(whole));
    match stop {
        None => attempt,
        Some(_) if attempt.verdict == Verdict::Timeout => attempt,
        Some(Stop::TimedOut) => {
            let seconds = whole.instance.test.config().timeout.unwrap_or(0);
            let heading = format!("Timeout: Reached timeout of {seconds} seconds\n");
            Attempt::new(Verdict::Timeout, [heading.as_bytes(), &attempt.output].concat())
        }
        Some(Stop::Cancelled) => Attempt::new(Verdict::Skipped("the run was stopped".into()), ""),
    }
}

fn unresolved(cause: String) -> Attempt {
    Attempt::new(Verdict::Unresolved, cause + "\n")
}

/// Serves the worker until it has a result. The error says why there is none.
fn wait(bridge: &Bridge, worker: &Worker, whole: &Whole<'_>) -> Result<Reported, String> {
    let mut timed_out_at = None;
    loop {
        match worker.events.recv_timeout(TICK) {
            Ok(Event::Reply(value)) => {
                let cause = |error| format!("cannot read the test format's result: {error}");
                return serde_json::from_value(value).map_err(cause);
            }
            Ok(Event::Ask(atom)) => bridge.tell(worker, &whole.instance.answer(&atom)),
            Ok(Event::Again(())) if whole.tree.stopped().is_none() => {
                let limit = whole.instance.test.config().timeout.map(Duration::from_secs);
                (whole.tree).set_deadline(limit.and_then(|limit| Instant::now().checked_add(limit)));
            }
            Ok(Event::Ended(status)) if status < 0 => {
                let signal = os::signal_name(-status);
                return Err(format!("the Python worker that ran this test died of {signal}"));
            }
            Ok(Event::Ended(status)) => {
                return Err(format!("the Python worker that ran this test exited with status {status}"));
            }
            Ok(Event::Error(cause)) => return Err(cause),
            Err(RecvTimeoutError::Disconnected) => {
                return Err("the Python that loaded the config has ended".into());
            }
            Ok(_) | Err(RecvTimeoutError::Timeout) => {}
        }
        let gave_up = whole.tree.stopped().is_some_and(|stop| {
            stop == Stop::Cancelled || timed_out_at.get_or_insert_with(Instant::now).elapsed() > LAST_WORDS
        });
        if gave_up {
            return Err("the test format did not return, so its Python worker was ended".into());
        }
    }
}

impl Reported {
    fn into_attempt(self, whole: &Whole<'_>) -> Attempt {
        let first_line = self.output.lines().map(str::trim).find(|line| !line.is_empty());
        let reason = first_line.unwrap_or("the test format gave no reason");
        let verdict = Verdict::from_code(&self.code, reason.into()).unwrap_or_else(|| {
            Verdict::Custom(Arc::new(CustomCode { name: self.code, label: self.label, is_failure: self.is_failure }))
        });
        let mut attempt = Attempt::new(verdict, self.output);
        attempt.elapsed = Duration::try_from_secs_f64(self.elapsed).unwrap_or_default();
        if !(self.metrics.is_empty() && self.micro.is_empty() && self.cases.is_empty()) {
            let own_path = &whole.instance.test.path;
            let inner = |(path, reported): (String, Reported)| -> TestResult {
                let mut result = whole.instance.result(reported.into_attempt(whole));
                result.name.path = path.into();
                result
            };
            let micro = (self.micro.into_iter()).map(|(key, it)| (format!("{own_path}:{key}"), it));
            let extra = attempt.extra_mut();
            extra.metrics = self.metrics;
            extra.micro = micro.map(inner).collect();
            extra.cases = self.cases.into_iter().map(inner).collect();
        }
        attempt
    }
}
