//! lit's summary at the end of a run: the lists of tests, and the counts.

use super::console::{self, colour_of, paint};
use super::live::RULE;
use crate::report::tally::{Group, Tally, by_name};
use crate::report::{Options, Run, markup, view};
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

pub fn print(options: &Options, run: &Run, tally: &Tally<'_>) {
    for group in &tally.groups {
        if group[0].verdict().is_failure() || options.lists(group[0].verdict()) {
            list(group, options.relative_paths);
        }
    }
    if !options.terse {
        let seconds = run.elapsed.as_secs_f64();
        console::write(&format!("\nTesting Time: {seconds:.2}s\n"));
    }
    console::write(&counts(tally, run.results.len(), options.terse));
}

fn list(group: &Group<'_>, relative_paths: bool) {
    let verdict = group[0].verdict();
    let title = format!("{} Tests ({}):", verdict.label(), group.len());
    console::write(&format!("{RULE}\n{}\n", paint(&title, colour_of(verdict))));
    let here = std::env::current_dir().ok().filter(|_| relative_paths);
    for result in by_name(group) {
        let name = match &here {
            Some(here) => {
                let path = relative(&view::source_path(result), here);
                format!("{}{}", path.display(), view::target_suffix(&result.name))
            }
            None => result.name.to_string(),
        };
        console::write(&format!("  {}\n", markup::plain(&name)));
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

/// The width of the widest of these numbers.
pub fn digits(numbers: impl Iterator<Item = usize>) -> usize {
    numbers.max().unwrap_or(0).to_string().len()
}
