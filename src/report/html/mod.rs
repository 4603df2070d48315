//! `--html`: one page that needs no other file and no network.
//!
//! The run is embedded as JSON, and the page's script builds what is seen from text nodes alone,
//! so nothing that a test is named or prints is ever parsed as markup.

use super::json::Escaped;
use super::logs::is_troubled;
use super::markup::excerpt;
use super::notes;
use super::view::{self, Entry, View};
use indexmap::{IndexMap, IndexSet};
use rlit_verdict::{Attempt, TestResult, Verdict};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::io::{self, Write};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// In the order in which they run. Each uses only names from those before it.
const SCRIPTS: [&str; 10] = [
    include_str!("model.js"),
    include_str!("state.js"),
    include_str!("listing.js"),
    include_str!("headline.js"),
    include_str!("command.js"),
    include_str!("details.js"),
    include_str!("filters.js"),
    include_str!("grid.js"),
    include_str!("stacking.js"),
    include_str!("timeline.js"),
];

/// Limits on all logs together and on each, so that a page of many failures still opens quickly.
const ROOM_FOR_LOGS: usize = 24 << 20;
const LONGEST_LOG: usize = 256 << 10;

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let failed = view.selected().filter(|entry| entry.result.is_red());
    let counts = format!("{} of {}", failed.count(), view.selected().count());
    let page = PAGE.replace("{style}", STYLE).replace("{failed}", &counts);
    let (top, bottom) = page.split_once("{scripts}").unwrap_or((&page, ""));
    write!(out, r#"{top}<script type="application/json" id="run">"#)?;
    // With no `<`, no text can end the script element or open a comment in it.
    write_run(view, &mut Escaped::new(out, |byte| byte == b'<' || byte >= 0x7f))?;
    write!(out, "</script>\n<script>\n{}</script>{bottom}", SCRIPTS.join("\n"))
}

/// Texts, codes and notes that many results share are written once, and referred to by their position.
#[derive(Default)]
struct Tables<'a> {
    words: IndexSet<&'a str>,
    codes: IndexMap<(&'a str, Mark), &'a Verdict>,
    notes: IndexSet<Vec<(&'a str, &'a str)>>,
    /// Each suite's source root.
    roots: IndexMap<&'a str, Cow<'a, str>>,
}

/// What gives a result a code of its own, which the page counts and filters apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mark {
    None,
    Cached,
    Quarantined,
}

impl<'a> Tables<'a> {
    fn word(&mut self, word: &'a str) -> usize {
        self.words.insert_full(word).0
    }

    fn code(&mut self, verdict: &'a Verdict, result: &TestResult) -> usize {
        let mark = match verdict.is_failure() {
            true if result.is_quarantined() => Mark::Quarantined,
            false if notes::is_cached(result) => Mark::Cached,
            _ => Mark::None,
        };
        self.codes.insert_full((verdict.code(), mark), verdict).0
    }
}

/// `model.js` reads this.
fn write_run(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let log_bytes = view.log_allowance(ROOM_FOR_LOGS).min(LONGEST_LOG);

    let mut tables = Tables::default();
    tables.notes.insert(Vec::new());
    out.write_all(br#"{"results":["#)?;
    for (place, entry) in view.entries.iter().enumerate() {
        out.write_all(if place == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut *out, &result(*entry, &mut tables, log_bytes))?;
    }
    let info = view.info;
    let about = json!({
        "job": info.job.as_ref().map(|(name, _)| name),
        "host": info.host,
        "shard": info.shard,
        // As text, because JavaScript's numbers have only 53 bits.
        "seed": info.seed.map(|seed| seed.to_string()),
        "fault": view.fault(),
        "stop": view.stop,
        "commands": info.commands,
        "roots": tables.roots,
        "workers": info.workers,
        "started": info.started,
        "header": info.header,
        "devices": info.devices,
        "unmatchedRules": info.unmatched_rules,
        "seconds": view.seconds,
        "failuresOnly": view.failures_only,
        "words": tables.words,
        "codes": tables.codes.iter().map(|(&(_, mark), verdict)| code(verdict, mark)).collect::<Value>(),
        "notes": tables.notes,
    });
    write!(out, "],\n\"about\":{about}}}")
}

fn code(verdict: &Verdict, mark: Mark) -> Value {
    let (name, label) = (verdict.code(), verdict.label());
    match mark {
        Mark::None => json!({ "id": name, "name": name, "label": label, "kind": kind(verdict) }),
        Mark::Cached => json!({ "id": "CACHED", "name": name, "label": "Cached", "kind": "cached" }),
        Mark::Quarantined => {
            let (id, label) = (format!("QUARANTINED-{name}"), format!("{label} In Quarantine"));
            json!({ "id": id, "name": name, "label": label, "kind": "flaky" })
        }
    }
}

/// The class that the page colours and orders a verdict by.
fn kind(verdict: &Verdict) -> &'static str {
    match verdict {
        _ if verdict.is_failure() => "fail",
        Verdict::FlakyPass => "flaky",
        Verdict::Skipped(_) => "skipped",
        Verdict::Unsupported(_) => "unsupported",
        Verdict::Excluded => "excluded",
        _ => "pass",
    }
}

/// `[suite, path, column, target, attempts, notes]`, where `notes` is left off if there are none.
fn result<'a>(entry: Entry<'a>, tables: &mut Tables<'a>, log_bytes: usize) -> Value {
    let result = entry.result;
    let attempts: Vec<_> = (result.attempts().enumerate())
        .map(|(place, each)| {
            let log = is_troubled(result).then(|| entry.log(place));
            let log = log.as_ref().map(|log| excerpt(log, log_bytes));
            attempt(each, log.as_deref(), result, tables)
        })
        .collect();
    let suite = tables.word(&result.name.suite);
    let column = tables.word(result.target().unwrap_or(&result.backend));
    let target = result.name.target.as_ref().map(|target| tables.word(target));
    tables.roots.entry(&result.name.suite).or_insert_with(|| result.source_root.to_string_lossy());
    let mut pairs = notes::pairs(result);
    pairs.extend(notes::was_stopped(result).then_some(("stopped", "")));
    pairs.extend(result.notes.as_ref().and_then(|notes| Some(("part of", notes.part_of.as_deref()?))));
    match tables.notes.insert_full(pairs).0 {
        0 => json!([suite, result.name.path, column, target, attempts]),
        notes => json!([suite, result.name.path, column, target, attempts, notes]),
    }
}

/// `[code, milliseconds, rest]`, where `rest` is left off if empty.
fn attempt<'a>(attempt: &'a Attempt, log: Option<&str>, result: &TestResult, tables: &mut Tables<'a>) -> Value {
    let mut rest = Value::Null;
    if let Some(reason) = attempt.verdict().reason() {
        rest["reason"] = json!([tables.word(&reason.text), reason.line]);
    }
    if let Some(log) = log {
        rest["log"] = log.into();
    }
    if let Some(at) = view::failed_at(attempt) {
        rest["at"] = at.to_string().into();
    }
    if let Some(seed) = view::seed(attempt).filter(|_| log.is_some()) {
        rest["seed"] = seed.to_string().into();
    }
    if let Some(lease) = view::lease(attempt) {
        let devices: Vec<_> = lease.devices.iter().map(|label| tables.word(label)).collect();
        let (from, until) = (lease.from.as_secs_f64(), lease.until.as_secs_f64());
        rest["lease"] = json!([devices, from, until, lease.reserved, lease.peak, lease.free_at_start]);
    }
    let (code, millis) = (tables.code(attempt.verdict(), result), attempt.elapsed.as_millis() as u64);
    match rest {
        Value::Null => json!([code, millis]),
        rest => json!([code, millis, rest]),
    }
}
