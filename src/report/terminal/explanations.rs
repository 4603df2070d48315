//! What rlit adds after lit's summary: why tests did not run, known failures, and notes on failed tests.
//!
//! None of it looks like lit's text, so that parsers of that text pass over it.

use super::console::{self, colour_of, paint};
use super::stopped::Stopped;
use super::summary::digits;
use crate::report::markup::{self, one_line};
use crate::report::tally::{Group, ReasonGroup, Tally, by_name, by_reason};
use crate::report::{Options, RunInfo, Show, left_out, notes, view};
use rlit_base::diag;
use rlit_base::text::count;
use rlit_verdict::{TestResult, Verdict};
use std::cell::LazyCell;
use std::fmt::Write;
use std::path::Path;

/// Beyond these, the rest is only counted, unless a `--show-...` flag asks for all.
const REASONS_SHOWN: usize = 40;
const EXAMPLES_SHOWN: usize = 3;

pub fn print(options: &Options, info: &RunInfo, tally: &Tally<'_>, stopped: &Stopped) {
    if let Some(cached) = tally.cached().filter(|_| !options.terse) {
        console::write(&format!("\n{cached}\n"));
    }
    let stopped_names = stopped.names();
    let others = tally.results().filter(|result| !stopped_names.contains(&result.name));
    let not_run = by_reason(others, notes::why_not_run);
    print_groups(options, "Why tests did not run", not_run, "--show-unsupported and --show-skipped list all");
    print_groups(options, "Known failures", tally.known_failures(&Verdict::XFail), "--show-xfail lists all");
    print_groups(options, "Known failures that now pass", tally.known_failures(&Verdict::XPass), "");
    print_groups(options, "Quarantined, so not counted against the run", tally.quarantined(), "");
    print_groups(options, "Remarks on verdicts", by_reason(tally.results(), notes::remark), "-o FILE keeps all");
    if !options.terse {
        print_list("Rules that match no test", &info.unmatched_rules);
    }
    print_list("Notes on failed and flaky tests", &notes_on_trouble(tally));
    if !options.terse {
        print_list("Files of failed attempts", &kept_files(info, tally));
    }
    if info.stress.is_some() {
        failure_rates(tally);
    }
    stopped.print(!options.terse || options.logs != Show::Off);

    let failed = tally.groups.iter().any(|group| group[0].verdict().is_failure());
    if failed && options.logs == Show::Off && !options.terse && console::is_terminal() {
        console::write("\nAdd -v to see the log of each failed test, or read these now: rlit --merge last -v\n");
    }
    if let Some(warning) = tally.nothing_ran(info) {
        console::print("\n");
        diag::warn(warning);
    }
}

fn print_list(title: &str, items: &[String]) {
    if !items.is_empty() {
        console::write(&format!("\n{title}:\n"));
    }
    for item in items {
        console::write(&format!("  - {}\n", one_line(item)));
    }
}

/// A line for each failed or rerun test that has notes.
fn notes_on_trouble(tally: &Tally<'_>) -> Vec<String> {
    let troubled: Vec<_> = tally.results().filter(|it| it.notes.is_some() && Show::FailedOrFlaky.covers(it)).collect();
    let mut lines = Vec::new();
    for result in by_name(&troubled) {
        let mut pairs = notes::pairs(result);
        // Remarks, and the reason of a known failure that passed, have lists of their own.
        pairs.retain(|(name, _)| *name != "remark" && (*name != "rule" || *result.verdict() != Verdict::XPass));
        if result.verdict().is_failure() && result.is_quarantined() {
            pairs.retain(|(name, _)| !["quarantined", "rule"].contains(name));
        }
        // Labels alone do not help to find a cause.
        if pairs.iter().any(|(name, _)| *name != "label") {
            let notes: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}: {value}")).collect();
            lines.push(format!("{} ({})", result.name, notes.join("; ")));
        }
    }
    lines
}

/// A line for each folder of kept files. In the log of an ordinary CI job, they would name what nobody can reach.
fn kept_files(info: &RunInfo, tally: &Tally<'_>) -> Vec<String> {
    let is_wanted = LazyCell::new(|| info.stress.is_some() || console::is_terminal());
    let is_merged = |result: &TestResult| result.notes.as_ref().is_some_and(|notes| notes.job.is_some());
    let troubled = tally.results().filter(|it| it.verdict().is_failure() || !it.earlier.is_empty());
    let troubled = Vec::from_iter(troubled.filter(|it| is_merged(it) || *is_wanted));
    let mut lines = Vec::new();
    for result in by_name(&troubled) {
        let folders = result.attempts().filter_map(|attempt| attempt.extra.as_ref()?.kept_in.as_deref());
        lines.extend(folders.filter(|it| Path::new(it).is_dir()).map(|it| format!("{it} ({})", result.name)));
    }
    lines
}

/// Prints each reason with its tests. Failures are always listed in full; `how_to_list` names the flags for the rest.
fn print_groups(options: &Options, title: &str, mut groups: Vec<ReasonGroup<'_>>, how_to_list: &str) {
    let in_full = |group: &ReasonGroup<'_>| group.verdict().is_failure() || options.lists(group.verdict());
    groups.retain(|group| !options.terse || in_full(group));
    if groups.is_empty() {
        return;
    }
    let width = digits(groups.iter().map(|group| group.results.len()));
    let indent = " ".repeat(width + 5);
    console::write(&format!("\n{title}:\n"));
    let mut unshown = Vec::new();
    for (place, group) in groups.iter().enumerate() {
        if place >= REASONS_SHOWN && !in_full(group) {
            unshown.push(group.results.len());
            continue;
        }
        let label = group.verdict().label().to_lowercase();
        let label = paint(&label, colour_of(group.verdict()));
        let mut text = format!("  {:width$} {label}: {}\n", group.results.len(), one_line(&group.reason));
        if in_full(group) {
            for result in by_name(&group.results) {
                let _ = writeln!(text, "{indent}{}", place_of(result));
            }
        } else {
            let _ = writeln!(text, "{indent}{}", examples(&group.results));
        }
        console::write(&text);
    }
    if !unshown.is_empty() {
        let (tests, reasons) = (count(unshown.iter().sum(), "more test"), count(unshown.len(), "other reason"));
        console::write(&format!("  and {tests} for {reasons}: {how_to_list}\n"));
    }
}

/// The first few tests of a group, found without sorting all of it.
fn examples(group: &Group<'_>) -> String {
    let mut first = group.clone();
    if first.len() > EXAMPLES_SHOWN {
        first.select_nth_unstable_by(EXAMPLES_SHOWN, |a, b| view::compare_names(&a.name, &b.name));
        first.truncate(EXAMPLES_SHOWN);
    }
    let places: Vec<_> = by_name(&first).into_iter().map(place_of).collect();
    match group.len() - places.len() {
        0 => places.join(", "),
        more => format!("{} and {more} more", places.join(", ")),
    }
}

/// `vec/add.hip:2 [hip:gfx90a]`: the test, and the line that kept it from running.
fn place_of(result: &TestResult) -> String {
    let line = result.verdict().reason().and_then(|reason| reason.line);
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let target = view::target_suffix(&result.name);
    one_line(&format!("{}{line}{target}", result.name.path))
}

fn failure_rates(tally: &Tally<'_>) {
    let mut rates: Vec<_> = tally
        .results()
        .map(|result| {
            let verdicts = || result.attempts().map(|attempt| attempt.verdict());
            let runs = verdicts().filter(|verdict| !left_out(verdict)).count();
            let failed = verdicts().filter(|verdict| verdict.is_failure()).count();
            let percent = failed as f64 / runs as f64 * 100.0;
            (percent, failed, runs, &result.name)
        })
        .filter(|(_, _, runs, _)| *runs > 0)
        .collect();
    rates.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.3.cmp(b.3)));
    let width = digits(rates.iter().map(|rate| rate.2));
    if !rates.is_empty() {
        console::write("\nFailure rates:\n");
    }
    for (percent, failed, runs, name) in rates {
        console::write(&format!(
            "  {failed:width$} of {runs:width$} runs failed ({percent:.1}%): {}\n",
            markup::name(name)
        ));
    }
}
