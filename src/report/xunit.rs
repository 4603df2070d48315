//! `--xunit-xml-output`: JUnit XML with lit's names and layout.

use super::markup::{cdata, escape, excerpt};
use super::view::{self, Entry, View};
use super::{left_out, notes};
use std::io::{self, Write};

/// GitLab refuses a file of 30 MB, and libxml2 a text of 10 MB.
const ROOM_FOR_LOGS: usize = 20 << 20;
const LONGEST_LOG: usize = 2 << 20;

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    // A test of another shard would appear twice once the CI service joins the files, so it is left out.
    let mut entries: Vec<_> = match view.info.sharded {
        true => view.selected().collect(),
        false => view.entries.clone(),
    };
    entries.sort_by(|a, b| {
        let (a, b) = (a.result, b.result);
        let suites = (&a.name.suite, &a.source_root).cmp(&(&b.name.suite, &b.source_root));
        suites.then_with(|| a.name.path.split('/').cmp(b.name.path.split('/')))
    });
    let log_bytes = view.log_allowance(ROOM_FOR_LOGS).min(LONGEST_LOG);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites time="{:.2}">"#, view.seconds)?;
    for suite in entries
        .chunk_by(|a, b| a.result.name.suite == b.result.name.suite && a.result.source_root == b.result.source_root)
    {
        write_suite(suite, log_bytes, out)?;
    }
    writeln!(out, "</testsuites>")
}

fn write_suite(entries: &[Entry<'_>], log_bytes: usize, out: &mut dyn Write) -> io::Result<()> {
    // JUnit readers split class names at dots.
    let name = escape(&entries[0].result.name.suite.replace('.', "-"));
    let deciding = || entries.iter().map(|entry| &entry.result.last);
    // lit leaves out `errors`, which the schema of Jenkins's xUnit plugin requires.
    writeln!(
        out,
        r#"<testsuite name="{name}" tests="{}" failures="{}" skipped="{}" time="{:.2}" errors="0">"#,
        entries.len(),
        entries.iter().filter(|entry| entry.result.is_red()).count(),
        entries.iter().filter(|entry| left_out(entry.result.verdict()) || is_spared(entry.result)).count(),
        deciding().map(|last| last.elapsed.as_secs_f64()).sum::<f64>(),
    )?;
    for entry in entries {
        write_case(entry, &name, log_bytes, out)?;
    }
    writeln!(out, "</testsuite>")
}

/// A CI service would take a quarantined failure for one that counts, so it is written as a skip.
fn is_spared(result: &rlit_verdict::TestResult) -> bool {
    result.verdict().is_failure() && !result.is_red()
}

fn write_case(entry: &Entry<'_>, suite: &str, log_bytes: usize, out: &mut dyn Write) -> io::Result<()> {
    let result = entry.result;
    let (class, file) = match result.name.path.rsplit_once('/') {
        Some((folder, file)) => (escape(&folder.replace('.', "_")), file),
        None => (suite.to_owned(), &*result.name.path),
    };
    write!(
        out,
        r#"<testcase classname="{suite}.{class}" name="{}{}" time="{:.2}""#,
        escape(file),
        escape(&view::target_suffix(&result.name)),
        result.last.elapsed.as_secs_f64(),
    )?;
    let verdict = result.verdict();
    let log = |attempt| cdata(&excerpt(&entry.log(attempt), log_bytes));
    let earlier = result.earlier.iter().enumerate();
    let mut failed_before = earlier.filter(|(_, attempt)| attempt.verdict().is_failure()).peekable();
    let notes = notes::lines(result);
    if !verdict.is_failure() && !left_out(verdict) && failed_before.peek().is_none() && notes.is_empty() {
        return writeln!(out, "/>");
    }
    writeln!(out, ">")?;
    if is_spared(result) {
        let (code, log) = (escape(verdict.code()), log(result.earlier.len()));
        writeln!(out, r#"  <skipped message="quarantined: {code}">{log}</skipped>"#)?;
    } else if verdict.is_failure() {
        writeln!(out, "  <failure>{}</failure>", log(result.earlier.len()))?;
    } else if left_out(verdict) {
        let why = notes::why_not_run(result).unwrap_or("Test not selected (--filter, --max-tests)".into());
        writeln!(out, r#"  <skipped message="{}"/>"#, escape(&why))?;
    }
    // Maven Surefire's elements for reruns: Jenkins's schema has them, and GitLab passes over them.
    let element = if result.is_red() { "rerunFailure" } else { "flakyFailure" };
    for (place, attempt) in failed_before {
        writeln!(
            out,
            r#"  <{element} type="{}"><stackTrace>{}</stackTrace></{element}>"#,
            escape(attempt.verdict().code()),
            log(place),
        )?;
    }
    // Not `<properties>`, which the schema of Jenkins's xUnit plugin allows only in a suite.
    if !notes.is_empty() {
        writeln!(out, "  <system-out>{}</system-out>", escape(&notes.join("\n")))?;
    }
    writeln!(out, "</testcase>")
}
