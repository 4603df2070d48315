//! `.lit_test_times.txt`: how long each test took last time, and whether it failed. lit reads and writes it too.

use crate::config::Suite;
use crate::diag;
use crate::format::Instance;
use indexmap::IndexMap;
use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

const FILE_NAME: &str = ".lit_test_times.txt";

/// The files of all the suites in a run. A negative time marks a failure.
#[derive(Default)]
pub struct Times<'a> {
    by_exec_root: HashMap<&'a Path, HashMap<String, f64>>,
}

/// An instance on a target has an entry of its own, which lit never asks for.
fn key(instance: &Instance) -> Cow<'_, str> {
    match instance.target_label() {
        Some(label) => format!("{} [{label}]", instance.test.path).into(),
        None => Cow::Borrowed(&instance.test.path),
    }
}

fn read(suite: &Suite) -> String {
    let file = [&*suite.exec_root, &suite.source_root]
        .into_iter()
        .find_map(|root| crate::os::read_regular_file(&root.join(FILE_NAME), 1 << 30).ok());
    crate::text::decode(&file.unwrap_or_default())
}

fn entry(line: &str) -> Option<(&str, f64)> {
    let (time, path) = line.trim_start().split_once(char::is_whitespace)?;
    Some((path.trim_start(), time.parse().ok().filter(|time: &f64| time.is_finite())?))
}

impl<'a> Times<'a> {
    pub fn read(suites: impl IntoIterator<Item = &'a Suite>) -> Times<'a> {
        let mut times = Times::default();
        let mut last: Option<&Suite> = None;
        for suite in
            suites.into_iter().filter(|suite| last.replace(suite).is_none_or(|last| !std::ptr::eq(last, *suite)))
        {
            times.by_exec_root.entry(&suite.exec_root).or_insert_with(|| {
                let text = read(suite);
                let entries: Vec<_> = text.lines().map(entry).collect();
                if let Some(line) = entries.iter().position(Option::is_none) {
                    let root = suite.exec_root.display();
                    diag::warn(format!("line {} of {FILE_NAME} for {root} is damaged, and is left out", line + 1));
                }
                entries.into_iter().flatten().map(|(path, time)| (path.to_owned(), time)).collect()
            });
        }
        // A lookup in an empty map is free, which counts on the first run of a large suite.
        times.by_exec_root.retain(|_, times| !times.is_empty());
        times
    }

    /// Zero for a test that has not run.
    pub fn of(&self, instance: &Instance) -> f64 {
        let times = self.by_exec_root.get(&*instance.test.suite().exec_root);
        times.and_then(|times| times.get(&*key(instance))).copied().unwrap_or(0.0)
    }

    /// How long the instance took when it last ran.
    pub fn usual(&self, instance: &Instance) -> Option<Duration> {
        Duration::try_from_secs_f64(self.of(instance).abs()).ok().filter(|time| !time.is_zero())
    }
}

/// What one result adds to the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time {
    /// Negative for a failure.
    seconds: f32,
    was_run: bool,
}

impl Time {
    pub fn passed(elapsed: Duration) -> Time {
        Time { seconds: elapsed.as_secs_f32(), was_run: true }
    }

    pub fn failed(elapsed: Duration) -> Time {
        Time { seconds: -elapsed.as_secs_f32().max(1e-6), was_run: true }
    }

    /// For a test that was unsupported, only built or only read. It leaves any earlier entry as it was.
    pub fn not_run(elapsed: Duration) -> Time {
        Time { was_run: false, ..Time::passed(elapsed) }
    }

    pub fn into_failure(self) -> Time {
        Time::failed(Duration::from_secs_f32(self.seconds.abs()))
    }

    pub fn is_failure(self) -> bool {
        self.seconds < 0.0
    }
}

/// Merges this run's times into each suite's file.
pub fn record<'a>(results: impl Iterator<Item = (&'a Instance, Time)>) {
    let mut by_exec_root: IndexMap<&Path, Vec<(&Instance, Time)>> = IndexMap::new();
    let mut results = results.peekable();
    while let Some((first, _)) = results.peek() {
        let suite = first.test.suite();
        let of_suite = std::iter::from_fn(|| results.next_if(|(next, _)| std::ptr::eq(next.test.suite(), suite)));
        by_exec_root.entry(&suite.exec_root).or_default().extend(of_suite);
    }
    for (root, mut results) in by_exec_root {
        // Read again: another run may have written since this one started.
        let old = read(results[0].0.test.suite());
        // This run's times stay out of the map, which would add a tenth to a large run's memory.
        // So a test that ran twice gets two lines, of which readers take the last.
        let mut others: IndexMap<&str, f64> = old.lines().filter_map(entry).collect();
        results.retain(|(instance, time)| time.was_run || !others.contains_key(&*key(instance)));
        for (instance, _) in &results {
            others.swap_remove(&*key(instance));
        }
        let path = root.join(FILE_NAME);
        let written = std::fs::create_dir_all(root).and_then(|()| {
            if path.metadata().is_ok_and(|about| !about.is_file()) {
                return Err(std::io::Error::other("it is not a regular file"));
            }
            crate::os::write_atomically(&path, |file| {
                let others = others.iter().map(|(path, time)| (Cow::Borrowed(*path), *time as f32));
                let ours = results.iter().map(|(instance, time)| (key(instance), time.seconds));
                let mut entries = others.chain(ours).filter(|(path, _)| !path.contains('\n'));
                entries.try_for_each(|(path, time)| writeln!(file, "{} {path}", scientific(time)))
            })
        });
        if let Err(error) = written {
            diag::warn(format!("Could not save test time: {}: {error}", path.display()));
        }
    }
}

/// As C's `%e` prints it.
fn scientific(value: f32) -> String {
    let text = format!("{value:.6e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_in_lits_form() {
        assert_eq!([-0.03125, 0.0, 120.0].map(scientific), ["-3.125000e-02", "0.000000e+00", "1.200000e+02"]);
        assert_eq!(entry("-3.125000e-02 d/a b.test"), Some(("d/a b.test", -0.03125)));
        assert_eq!(["", "x y", "1.0", "nan a"].map(entry), [None; 4]);
    }
}
