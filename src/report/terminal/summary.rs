//! The text at the end of a run: lit's lists and counts, then why tests did not run.

use super::console::{self, colour_of, paint};
use super::live::RULE;
use crate::diag;
use crate::outcome::TestResult;
use crate::report::markup::one_line;
use crate::report::tally::{Group, Tally};
use crate::report::{Options, Run, left_out, view};
use crate::text::count;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

/// Beyond these, the rest is counted, unless `--show-unsupported` or `--show-skipped` asks for all.
const REASONS_SHOWN: usize = 40;
const EXAMPLES_SHOWN: usize = 3;

fn by_name<'a>(group: &[&'a TestResult]) -> Group<'a> {
    let mut sorted = group.to_vec();
    sorted.sort_by(|a, b| view::compare_names(&a.name, &b.name));
    sorted
}

pub fn print(options: &Options, run: &Run, tally: &Tally<'_>) {
    for group in &tally.groups {
        if group[0].verdict().is_failure() || is_listed(options, group) {
            list(group, options.relative_paths);
        }
    }
    if !options.terse {
        let seconds = run.elapsed.as_secs_f64();
        console::write(&format!("\nTesting Time: {seconds:.2}s\n"));
    }
    console::write(&counts(tally, run.results.len(), options.terse));
    reasons(options, tally);
    if run.info.stress.is_some() {
        failure_rates(tally);
    }
    if let Some(warning) = tally.nothing_ran() {
        console::print("\n");
        diag::warn(warning);
    }
}

fn is_listed(options: &Options, group: &Group<'_>) -> bool {
    let code = group[0].verdict().code();
    let mut listed = options.listed_codes.iter();
    listed.any(|listed| listed.eq_ignore_ascii_case(code))
}

fn list(group: &Group<'_>, relative_paths: bool) {
    let verdict = group[0].verdict();
    let title = format!("{} Tests ({}):", verdict.label(), group.len());
    console::write(&format!("{RULE}\n{}\n", paint(&title, colour_of(verdict))));
    let here = std::env::current_dir().ok().filter(|_| relative_paths);
    for result in by_name(group) {
        console::write(&match &here {
            Some(here) => {
                let path = relative(&view::source_path(result), here);
                format!("  {}{}\n", path.display(), view::target_suffix(&result.name))
            }
            None => format!("  {}\n", result.name),
        });
    }
    console::write("\n");
}

/// The way from the folder `base` to `path`. Neither holds `..`.
fn relative(path: &Path, base: &Path) -> PathBuf {
    let pairs = path.components().zip(base.components());
    let shared = pairs.take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return path.to_owned();
    }
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}

fn counts(tally: &Tally<'_>, total: usize, terse: bool) -> String {
    let rows: Vec<_> = (tally.groups.iter())
        .map(|group| (group[0].verdict(), group.len()))
        .filter(|(verdict, _)| !terse || verdict.is_failure())
        .collect();
    let labels = rows.iter().map(|row| row.0.label().chars().count());
    let label_width = labels.max().unwrap_or(0);
    let count_width = digits(rows.iter().map(|row| row.1));
    let mut text = format!("\nTotal Discovered Tests: {total}\n");
    for (verdict, n) in rows {
        let label = format!("{:label_width$}", verdict.label());
        let label = paint(&label, colour_of(verdict));
        let share = n as f64 / total as f64 * 100.0;
        let _ = writeln!(text, "  {label}: {n:count_width$} ({share:.2}%)");
    }
    text
}

fn digits(numbers: impl Iterator<Item = usize>) -> usize {
    numbers.max().unwrap_or(0).to_string().len()
}

/// Comes after lit's text and looks like none of it, so that parsers of that text pass over it.
fn reasons(options: &Options, tally: &Tally<'_>) {
    let mut groups = tally.reasons();
    groups.retain(|group| !options.terse || is_listed(options, group));
    if groups.is_empty() {
        return;
    }
    let width = digits(groups.iter().map(Vec::len));
    console::write("\nWhy tests did not run:\n");
    let mut unshown = Vec::new();
    for (place, group) in groups.iter().enumerate() {
        let in_full = is_listed(options, group);
        if place >= REASONS_SHOWN && !in_full {
            unshown.push(group.len());
            continue;
        }
        let verdict = group[0].verdict();
        let label = verdict.label().to_lowercase();
        let label = paint(&label, colour_of(verdict));
        let reason = one_line(view::reason(verdict).unwrap_or_default());
        let mut text = format!("  {:width$} {label}: {reason}\n", group.len());
        let indent = " ".repeat(width + 5);
        if in_full {
            for result in by_name(group) {
                let _ = writeln!(text, "{indent}{}", place_of(result));
            }
        } else {
            let _ = writeln!(text, "{indent}{}", examples(group));
        }
        console::write(&text);
    }
    if !unshown.is_empty() {
        console::write(&format!(
            "  and {} for {}: --show-unsupported and --show-skipped list all\n",
            count(unshown.iter().sum(), "more test"),
            count(unshown.len(), "other reason"),
        ));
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
    let mut rates: Vec<_> = (tally.groups.iter().flatten())
        .map(|result| {
            let verdicts = || view::attempts(result).map(|attempt| &attempt.verdict);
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
        console::write(&format!("  {failed:width$} of {runs:width$} runs failed ({percent:.1}%): {name}\n"));
    }
}
