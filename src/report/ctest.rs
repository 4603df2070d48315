//! The reports that ctest's users expect: `--output-junit` in ctest's form, and the files in a tree's `Testing` folder.

use super::logs::{Logs, Wanted};
use super::markup::escape;
use super::sink::Sink;
use super::view::{self, Entry, View};
use super::{Run, notes};
use crate::event::Event;
use crate::format::ctest::{self, Record, Roster};
use rlit_base::diag;
use rlit_verdict::{TestResult, Verdict};
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub junit: Option<PathBuf>,
    /// The trees whose entries this very run starts.
    pub rosters: Vec<Roster>,
}

pub struct CTest {
    options: Options,
    failures_only: bool,
    records: Vec<Record>,
}

impl CTest {
    pub fn new(options: &super::Options) -> CTest {
        let records = options.ctest.rosters.iter().cloned().map(Record::begin).collect();
        CTest { options: options.ctest.clone(), failures_only: options.failures_only, records }
    }
}

impl Sink for CTest {
    fn wanted_logs(&self) -> Wanted {
        if self.options.junit.is_some() { Wanted::All } else { Wanted::None }
    }

    fn event(&mut self, event: &Event, _: Instant) {
        if let Event::Finished(_, result) | Event::Unplanned(result) = event {
            self.records.iter_mut().for_each(|record| record.add(result));
        }
    }

    fn finish(&mut self, run: &Run, logs: &Logs) {
        let was_interrupted = run.info.fault.is_some() && run.results.iter().any(notes::was_stopped);
        self.records.iter_mut().for_each(|record| record.end(&run.results, run.info.sharded, was_interrupted));
        if let Some(path) = &self.options.junit {
            let view = View::new(run, logs, self.failures_only);
            if let Err(error) = rlit_os::write_atomically(path, |out| write(&view, &self.options.rosters, out)) {
                diag::emit(
                    diag::Level::Error,
                    None,
                    format_args!("cannot write the report {}: {error}", path.display()),
                );
            }
        }
    }
}

/// Writes the JUnit file of a run that has no test.
pub fn write_empty(options: &super::Options) -> anyhow::Result<()> {
    if options.ctest.junit.is_some() {
        super::files::check_files(options)?;
        CTest::new(options).finish(&Run::default(), &Logs::default());
    }
    Ok(())
}

/// A test case's `status`, with the message of its `failure` or `skipped` element.
fn status(entry: &Entry<'_>) -> (&'static str, String) {
    let result = entry.result;
    let own = result.last.extra.as_ref().and_then(|extra| extra.as_ctest.as_ref()).and_then(|it| it.status.clone());
    match result.verdict() {
        verdict if verdict.is_failure() && !result.is_red() => ("notrun", format!("quarantined: {}", verdict.code())),
        Verdict::Unsupported(reason) if &*reason.text == ctest::DISABLED => ("disabled", String::new()),
        Verdict::Skipped(reason) | Verdict::Unsupported(reason) => ("notrun", own.unwrap_or(reason.text.to_string())),
        Verdict::Unresolved => match ctest::why_not_started(&entry.last_log()) {
            Some(why) => ("notrun", why.to_owned()),
            None => ("fail", "Unresolved".to_owned()),
        },
        Verdict::Timeout => ("fail", "Timeout".to_owned()),
        verdict if verdict.is_failure() => ("fail", own.unwrap_or(verdict.label().to_owned())),
        _ => ("run", String::new()),
    }
}

fn write(view: &View<'_>, rosters: &[Roster], out: &mut dyn Write) -> io::Result<()> {
    let roster_of = |result: &TestResult| rosters.iter().find(|roster| roster.suite == result.name.suite);
    let numbered = |result: &TestResult| roster_of(result)?.entry(&result.name);
    // As under ctest, a test that a stopped run never began is not there.
    let has_begun = |it: &Entry<'_>| !notes::was_stopped(it.result) || !it.result.last.elapsed.is_zero();
    let mut cases = Vec::from_iter(view.selected().filter(has_begun).map(|entry| (entry, status(&entry))));
    cases.sort_by_key(|(entry, _)| (entry.result.name.suite.clone(), numbered(entry.result).map(|it| it.number)));
    let mut instances = HashMap::<_, usize>::new();
    cases.iter().for_each(|(it, _)| *instances.entry((&it.result.name.suite, &it.result.name.path)).or_default() += 1);

    let settings = rosters.first().map(|roster| &roster.settings);
    let build_name = settings.map_or("", |it| &it.build_name).replace(['\\', ':', '*', '?', '"', '<', '>', '|'], "");
    let utc = || {
        let started = Duration::try_from_secs_f64(view.info.started).ok().filter(|since| !since.is_zero());
        let started = started.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
        humantime::format_rfc3339_seconds(started.unwrap_or_else(SystemTime::now)).to_string().replace('Z', "")
    };
    let count = |wanted: &str| cases.iter().filter(|(_, (status, _))| *status == wanted).count().to_string();
    let attributes = [
        ("tests", cases.len().to_string()),
        ("failures", count("fail")),
        ("disabled", count("disabled")),
        ("skipped", count("notrun")),
        ("hostname", settings.map_or(String::new(), |it| it.site.clone())),
        ("time", (view.seconds as u64).to_string()),
        ("timestamp", settings.map_or_else(utc, |it| it.timestamp.clone())),
    ];
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuite name="{}""#, escape(if build_name.is_empty() { "(empty)" } else { &build_name }))?;
    for (name, value) in attributes {
        writeln!(out, "\t{name}=\"{}\"", escape(&value))?;
    }
    writeln!(out, "\t>")?;
    for (entry, (status, message)) in &cases {
        let (result, test) = (entry.result, &entry.result.name);
        let own_name = numbered(result).filter(|it| it.path == test.path).map_or(&test.path, |it| &it.name);
        let target = if instances[&(&test.suite, &test.path)] > 1 { view::target_suffix(test) } else { String::new() };
        let (name, time) = (escape(&format!("{own_name}{target}")), result.last.elapsed.as_secs_f64());
        writeln!(out, "\t<testcase name=\"{name}\" classname=\"{name}\" time=\"{time:.6}\" status=\"{status}\">")?;
        match *status {
            "fail" => writeln!(out, "\t\t<failure message=\"{}\"/>", escape(message))?,
            "notrun" => writeln!(out, "\t\t<skipped message=\"{}\"/>", escape(message))?,
            _ => {}
        }
        match result.notes.as_ref().map(|notes| notes.labels.join(";")).filter(|labels| !labels.is_empty()) {
            None => writeln!(out, "\t\t<properties/>")?,
            Some(labels) => {
                let property = format!("<property name=\"cmake_labels\" value=\"{}\"/>", escape(&labels));
                writeln!(out, "\t\t<properties>\n\t\t\t{property}\n\t\t</properties>")?;
            }
        }
        let output = match (result.last.extra.as_ref().and_then(|extra| extra.as_ctest.as_ref()), roster_of(result)) {
            _ if *status == "disabled" => "Disabled".to_owned(),
            (Some(own), _) => own.output.clone(),
            (None, Some(roster)) => roster.settings.for_junit(entry.last_log().as_bytes(), *status == "run"),
            (None, None) => entry.last_log().into_owned(),
        };
        writeln!(out, "\t\t<system-out>{}</system-out>\n\t</testcase>", as_content(&output))?;
    }
    writeln!(out, "</testsuite>")
}

/// Text for an element, with ctest's marks for the characters that XML forbids.
fn as_content(text: &str) -> String {
    let mut content = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => content.push_str("&amp;"),
            '<' => content.push_str("&lt;"),
            '>' => content.push_str("&gt;"),
            '\r' => {}
            '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'.. => content.push(c),
            _ => content.push_str(&format!("[NON-XML-CHAR-0x{:X}]", u32::from(c))),
        }
    }
    content
}
