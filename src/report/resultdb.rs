//! `--resultdb-output`: JSON for LUCI's ResultDB, in lit's shape.

use super::json::{self, LIT_VERSION, Streamed};
use super::view::{self, Entry, View};
use super::{markup, notes};
use base64::prelude::{BASE64_STANDARD, Engine};
use rlit_verdict::{Attempt, Verdict};
use serde::Serialize;
use serde_json::{Value, json};
use std::io;
use std::time::{Duration, UNIX_EPOCH};

const ARTIFACT: &str = "artifact-content-in-request";
/// ResultDB refuses a longer value.
const LONGEST_TAG: usize = 256;

#[derive(Serialize)]
struct File<Tests> {
    #[serde(rename = "__version__")]
    lit_version: [u32; 3],
    elapsed: f64,
    tests: Tests,
}

pub fn write(view: &View<'_>, out: &mut dyn io::Write) -> io::Result<()> {
    let tests = || view.selected().flat_map(|entry| tests_of(entry, view.info.started));
    let file = File { lit_version: LIT_VERSION, elapsed: view.seconds, tests: Streamed(tests) };
    json::write(out, &file)
}

/// ResultDB takes reruns as further results under one id.
fn tests_of(entry: Entry<'_>, run_started: f64) -> impl Iterator<Item = Value> {
    let result = entry.result;
    let start = move |attempt: &Attempt| run_started + attempt.started.as_secs_f64();
    let attempts = result.attempts().enumerate().map(move |(place, attempt)| {
        let id = result.name.to_string();
        describe(&id, attempt, notes::pairs(result), start(attempt), entry.log(place).as_bytes())
    });
    let micro = view::micro_results(result).map(move |(key, attempt)| {
        let id = format!("{}:{key}microres", result.name);
        describe(&id, attempt, Vec::new(), start(&result.last), &attempt.output)
    });
    attempts.chain(micro)
}

fn describe(id: &str, attempt: &Attempt, notes: Vec<(&str, &str)>, start: f64, log: &[u8]) -> Value {
    let is_quarantined = notes.iter().any(|(name, _)| *name == "quarantined");
    let status = match attempt.verdict() {
        Verdict::Pass | Verdict::FlakyPass | Verdict::Fixed | Verdict::XPass => "PASS",
        Verdict::Fail | Verdict::XFail => "FAIL",
        Verdict::Unresolved | Verdict::Timeout => "ABORT",
        Verdict::Excluded | Verdict::Skipped(_) | Verdict::Unsupported(_) => "SKIP",
        Verdict::Custom(code) if code.is_failure => "FAIL",
        Verdict::Custom(_) => "PASS",
    };
    let mut test = json!({
        "artifacts": { ARTIFACT: { "contents": BASE64_STANDARD.encode(log) } },
        "duration": format!("{:.9}s", attempt.elapsed.as_secs_f64()),
        "expected": !attempt.verdict().is_failure() || is_quarantined,
        "start_time": timestamp(start),
        "status": status,
        "summary_html": format!(r#"<p><text-artifact artifact-id="{ARTIFACT}"></p>"#),
        "testId": id,
    });
    let tags = view::reason(attempt.verdict()).map(|reason| ("reason", reason)).into_iter().chain(notes);
    let tags: Vec<_> =
        tags.map(|(key, value)| json!({ "key": key, "value": markup::head(value, LONGEST_TAG) })).collect();
    if !tags.is_empty() {
        test["tags"] = tags.into();
    }
    test
}

/// RFC 3339, in UTC, from seconds since 1970.
fn timestamp(seconds: f64) -> String {
    const END_OF_9999: f64 = 253_402_300_799.0;
    let micros = (seconds.clamp(0.0, END_OF_9999) * 1e6) as u64;
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_micros(micros)).to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn timestamps_follow_the_calendar() {
        for (seconds, text) in [
            (0.5, "1970-01-01T00:00:00.500000Z"),
            (951_868_799.0, "2000-02-29T23:59:59.000000Z"),
            (1_735_689_599.0, "2024-12-31T23:59:59.000000Z"),
            (f64::INFINITY, "9999-12-31T23:59:59.000000Z"),
            (4_107_542_400.0, "2100-03-01T00:00:00.000000Z"),
        ] {
            assert_eq!(super::timestamp(seconds), text);
        }
    }
}
