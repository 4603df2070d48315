//! GitHub Actions: annotations at the failing lines, and the job summary.

use super::logs::{Logs, Wanted};
use super::markup::{self, escape, excerpt, head, one_line};
use super::sink::Sink;
use super::tally::{Tally, by_reason};
use super::terminal::console;
use super::view::{self, Entry, View};
use super::workflow_commands::on_github;
use super::{Run, notes};
use rlit_base::diag;
use rlit_base::text::count;
use rlit_verdict::{TestResult, Verdict};
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

/// GitHub shows this many errors for a step, and as many warnings and notices. It drops the rest silently.
const MOST_ANNOTATIONS: usize = 10;
/// The length of each list in the summary.
const MOST_ITEMS: usize = 50;
/// With these, a summary stays under GitHub's 1 MiB even if every character needs an entity.
const LOG_BYTES: usize = 2000;
const LINE_BYTES: usize = 200;

/// Does nothing outside GitHub Actions.
pub struct GitHub;

impl Sink for GitHub {
    fn wanted_logs(&self) -> Wanted {
        if on_github() { Wanted::Troubled } else { Wanted::None }
    }

    fn finish(&mut self, run: &Run, logs: &Logs) {
        if on_github() {
            publish(run, logs, &Tally::of(&run.results));
        }
    }
}

fn publish(run: &Run, logs: &Logs, tally: &Tally<'_>) {
    let view = View::new(run, logs, false);
    let chosen = |wanted: fn(&TestResult) -> bool| Vec::from_iter(view.selected().filter(|entry| wanted(entry.result)));
    let failed = chosen(TestResult::is_red);
    let flaky = chosen(|it| *it.verdict() == Verdict::FlakyPass || (it.verdict().is_failure() && !it.is_red()));

    for (entries, kind) in [(&failed, "failed"), (&flaky, "flaky")] {
        entries.iter().take(MOST_ANNOTATIONS).for_each(|entry| console::write_verbatim(&annotation(entry)));
        if let more @ 1.. = entries.len().saturating_sub(MOST_ANNOTATIONS) {
            let more = count(more, &format!("more {kind} test"));
            console::write_verbatim(&format!(
                "::notice title=rlit::And {more}: GitHub shows only {MOST_ANNOTATIONS}. See the job summary or the log.\n"
            ));
        }
    }
    if let Some(warning) = tally.nothing_ran(&run.info) {
        console::write_verbatim(&format!("::warning title=rlit::{warning}\n"));
    }
    console::flush();

    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
        let text = job_summary(&view, tally, &failed, &flaky);
        // Appended: other commands of the step may have written there too.
        let file = std::fs::File::options().create(true).append(true).open(&path);
        if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
            let path = path.display();
            diag::warn(format_args!("cannot write the job summary {path}: {error}"));
        }
    }
}

/// The position of the last attempt that failed.
fn last_failed_attempt(result: &TestResult) -> usize {
    let earlier = result.earlier.iter().rposition(|attempt| attempt.verdict().is_failure());
    let earlier = earlier.filter(|_| !result.verdict().is_failure());
    earlier.unwrap_or(result.earlier.len())
}

/// The notes on the result, and then its log from the last RUN line that was reached, which is the one that failed.
fn log_excerpt(entry: &Entry<'_>) -> String {
    let log = entry.log(last_failed_attempt(entry.result));
    let from = log.rfind("\n# RUN: at line ").unwrap_or(0);
    let part = log[from..].trim().trim_end_matches("--").trim_end();
    let mut lines = notes::lines(entry.result);
    lines.push(anstream::adapter::strip_str(part).to_string());
    excerpt(lines.join("\n").trim_end(), LOG_BYTES).into_owned()
}

fn annotation(entry: &Entry<'_>) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let result = entry.result;
    let title = format!("{}: {}", result.verdict().code(), markup::name(&result.name));
    let level = if result.is_red() { "error" } else { "warning" };

    let mut command = format!("::{level} ");
    let attempt = result.attempts().nth(last_failed_attempt(result));
    let at = attempt.and_then(view::failed_at);
    // A GoogleTest case has a path, but no file there.
    let source = || Some(view::source_path(result)).filter(|path| path.is_file());
    if let Some(file) = at.map(|at| at.file.clone()).or_else(source) {
        let file = property(&in_repository(&file).to_string_lossy());
        let _ = write!(command, "file={file},line={},", at.map_or(1, |at| at.line));
    }
    let log = log_excerpt(entry);
    let message = if log.is_empty() { &title } else { &log };
    let _ = writeln!(command, "title={}::{}", property(&title), data(message));
    diag::printable(&command).replace("##[", "## [")
}

/// GitHub finds a file by its path from the root of the checkout.
fn in_repository(file: &Path) -> PathBuf {
    let real = |path: &Path| if path.exists() { rlit_os::real_path(path) } else { path.to_owned() };
    let root = std::env::var_os("GITHUB_WORKSPACE").map_or(".".into(), PathBuf::from);
    let file = real(file);
    let inside = file.strip_prefix(real(&root)).unwrap_or(&file);
    inside.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/").into()
}

/// Text from tests appears only inside HTML blocks and without line breaks, so that GitHub reads none of it as Markdown.
fn job_summary(view: &View<'_>, tally: &Tally<'_>, failed: &[Entry<'_>], flaky: &[Entry<'_>]) -> String {
    let code = |text: &str| format!("<code>{}</code>", escape(head(&one_line(text), LINE_BYTES)));
    let more = |text: &mut String, all: usize| {
        if all > MOST_ITEMS {
            let _ = writeln!(text, "And {} more.\n", all - MOST_ITEMS);
        }
    };

    let outcome = match (failed.len(), tally.nothing_ran(view.info)) {
        (0, _) if view.fault().is_some() => ":x: the run is incomplete".to_owned(),
        (0, _) if view.stop.is_some() => ":warning: the run is incomplete".to_owned(),
        (0, Some(warning)) => format!(":warning: {warning}"),
        (0, None) if !tally.quarantined().is_empty() => ":warning: only quarantined tests failed".to_owned(),
        (0, None) => ":white_check_mark: no test failed".to_owned(),
        (n, _) => format!(":x: {} failed", count(n, "test")),
    };
    let mut text = format!("\n## rlit {outcome}\n\n<table>\n");
    for group in &tally.groups {
        let (label, n) = (escape(group[0].verdict().label()), group.len());
        let _ = writeln!(text, r#"<tr><td>{label}</td><td align="right">{n}</td></tr>"#);
    }
    let _ = writeln!(text, "</table>\n\nTesting time: {:.2} s\n", view.seconds);
    if let Some(cached) = tally.cached() {
        let _ = writeln!(text, "{cached}\n");
    }
    for line in view.fault().iter().chain(&view.stop).chain(&view.info.header).take(MOST_ITEMS) {
        let _ = writeln!(text, "<p>{}</p>\n", code(line.trim()));
    }

    let troubled = failed.len() + flaky.len();
    if troubled > 0 {
        text.push_str("### Failed and flaky tests\n\n");
    }
    for entry in failed.iter().chain(flaky).take(MOST_ITEMS) {
        let _ = writeln!(
            text,
            "<details><summary>{}: {}</summary><pre>{}</pre></details>\n",
            escape(entry.result.verdict().code()),
            code(&entry.result.name.to_string()),
            escape(&log_excerpt(entry)),
        );
    }
    more(&mut text, troubled);

    for (title, groups) in [
        ("Known failures that now pass", tally.known_failures(&Verdict::XPass)),
        ("Known failures", tally.known_failures(&Verdict::XFail)),
        ("Quarantined, so not counted against the run", tally.quarantined()),
        ("Remarks on verdicts", by_reason(tally.results(), notes::remark)),
        ("Why tests did not run", by_reason(tally.results(), notes::why_not_run)),
    ] {
        if groups.is_empty() {
            continue;
        }
        let _ = writeln!(text, "### {title}\n\n<table>");
        for group in groups.iter().take(MOST_ITEMS) {
            let (tests, label, reason) = (group.results.len(), group.verdict().label(), code(&group.reason));
            let _ = writeln!(text, r#"<tr><td align="right">{tests}</td><td>{label}</td><td>{reason}</td></tr>"#);
        }
        text.push_str("</table>\n\n");
        more(&mut text, groups.len());
    }

    let unmatched = &view.info.unmatched_rules;
    if !unmatched.is_empty() {
        text.push_str("### Rules that match no test\n\n");
    }
    for rule in unmatched.iter().take(MOST_ITEMS) {
        let _ = writeln!(text, "<p>{}</p>\n", code(rule));
    }
    more(&mut text, unmatched.len());
    text
}
