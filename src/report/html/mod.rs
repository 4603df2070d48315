//! `--html`: one page that needs no other file and no network.
//!
//! The run is embedded as JSON, and the page's script builds what is seen from text nodes alone,
//! so nothing that a test is named or prints is ever parsed as markup.

use super::json::Escaped;
use super::logs::is_troubled;
use super::markup::excerpt;
use super::view::{self, Entry, View};
use crate::outcome::{Attempt, Verdict};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use std::io::{self, Write};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 4] =
    [include_str!("model.js"), include_str!("details.js"), include_str!("timeline.js"), include_str!("grid.js")];

/// With these, a page of many failures still opens at once.
const ROOM_FOR_LOGS: usize = 24 << 20;
const LONGEST_LOG: usize = 256 << 10;

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let failed = view.selected().filter(|entry| entry.result.verdict().is_failure());
    let counts = format!("{} of {}", failed.count(), view.selected().count());
    let page = PAGE.replace("{style}", STYLE).replace("{failed}", &counts);
    let (top, bottom) = page.split_once("{scripts}").unwrap_or((&page, ""));
    write!(out, r#"{top}<script type="application/json" id="run">"#)?;
    // With no `<`, no text can end the script element or open a comment in it.
    write_run(view, &mut Escaped::new(out, |byte| byte == b'<' || byte >= 0x7f))?;
    write!(out, "</script>\n<script>\n{}</script>{bottom}", SCRIPTS.join("\n"))
}

/// Texts and codes that many results share are written once, and referred to by their place.
#[derive(Default)]
struct Tables<'a> {
    words: IndexSet<&'a str>,
    codes: IndexMap<&'a str, &'a Verdict>,
}

impl<'a> Tables<'a> {
    fn word(&mut self, word: &'a str) -> usize {
        self.words.insert_full(word).0
    }

    fn code(&mut self, verdict: &'a Verdict) -> usize {
        self.codes.insert_full(verdict.code(), verdict).0
    }
}

/// `model.js` reads this.
fn write_run(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let log_bytes = view.log_allowance(ROOM_FOR_LOGS).min(LONGEST_LOG);

    let mut tables = Tables::default();
    out.write_all(br#"{"results":["#)?;
    for (place, entry) in view.selected().enumerate() {
        out.write_all(if place == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut *out, &result(entry, &mut tables, log_bytes))?;
    }
    let code = |verdict: &&Verdict| {
        let (name, label) = (verdict.code(), verdict.label());
        json!({ "name": name, "label": label, "kind": kind(verdict) })
    };
    let about = json!({
        "info": view.info,
        "seconds": view.seconds,
        "excluded": view.entries.len() - view.selected().count(),
        "failuresOnly": view.failures_only,
        "words": tables.words,
        "codes": tables.codes.values().map(code).collect::<Value>(),
    });
    write!(out, "],\n\"about\":{about}}}")
}

/// The class that the page colours and orders a verdict by.
fn kind(verdict: &Verdict) -> &'static str {
    match verdict {
        _ if verdict.is_failure() => "fail",
        Verdict::FlakyPass => "flaky",
        Verdict::Skipped(_) => "skipped",
        Verdict::Unsupported(_) => "unsupported",
        _ => "pass",
    }
}

/// `[suite, path, backend, target, attempts]`.
fn result<'a>(entry: Entry<'a>, tables: &mut Tables<'a>, log_bytes: usize) -> Value {
    let result = entry.result;
    let attempts: Vec<_> = (view::attempts(result).enumerate())
        .map(|(place, each)| {
            let log = is_troubled(result).then(|| entry.log(place));
            let log = log.as_ref().map(|log| excerpt(log, log_bytes));
            attempt(each, log.as_deref(), tables)
        })
        .collect();
    let suite = tables.word(&result.name.suite);
    let backend = tables.word(&result.backend);
    let target = result.name.target.as_ref().map(|target| tables.word(target));
    json!([suite, result.name.path, backend, target, attempts])
}

/// `[code, milliseconds, rest]`, where `rest` is left off if empty.
fn attempt<'a>(attempt: &'a Attempt, log: Option<&str>, tables: &mut Tables<'a>) -> Value {
    let mut rest = Value::Null;
    if let Some(reason) = attempt.verdict.reason() {
        rest["reason"] = json!([tables.word(&reason.text), reason.line]);
    }
    if let Some(log) = log {
        rest["log"] = log.into();
    }
    if let Some(at) = view::failed_at(attempt) {
        rest["at"] = at.to_string().into();
    }
    if let Some(lease) = view::lease(attempt) {
        let devices: Vec<_> = lease.devices.iter().map(|label| tables.word(label)).collect();
        let (from, until) = (lease.from.as_secs_f64(), lease.until.as_secs_f64());
        rest["lease"] = json!([devices, from, until, lease.reserved, lease.peak, lease.free_at_start]);
    }
    let (code, millis) = (tables.code(&attempt.verdict), attempt.elapsed.as_millis() as u64);
    match rest {
        Value::Null => json!([code, millis]),
        rest => json!([code, millis, rest]),
    }
}
