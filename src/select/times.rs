//! `.lit_test_times.txt`: how long each test took last time, and whether it failed. lit reads and writes it too.
//!
//! Each run moves its tests to the end, so the lines are in the order in which the tests last ran.

use crate::config::Suite;
use crate::format::Instance;
use indexmap::IndexMap;
use rlit_base::diag;
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const FILE_NAME: &str = ".lit_test_times.txt";

/// The name of a failure that may have been any test's, or none's. lit never asks for it.
pub(super) const UNKNOWN_FAILURE: &str = "(a failure that no line records)";

/// The files of all the suites in a run.
#[derive(Default)]
pub struct Times<'a> {
    by_exec_root: HashMap<&'a Path, HashMap<String, Entry>>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Negative for a failure.
    pub seconds: f64,
    pub line: usize,
}

/// An instance on a target has an entry of its own, which lit never asks for.
fn key(instance: &Instance) -> Cow<'_, str> {
    let key: Cow<'_, str> = match instance.target_label() {
        Some(label) => format!("{} [{label}]", instance.test.path).into(),
        None => Cow::Borrowed(&instance.test.path),
    };
    match memchr::memchr2(b'\n', b'\r', key.as_bytes()).is_some() || key.starts_with(char::is_whitespace) {
        true => format!("{key:?}").into(),
        false => key,
    }
}

/// A suite's file.
struct Saved {
    text: String,
    /// It is cut short, is out of date, or lies among the sources and so comes from some other build.
    may_lack_a_failure: bool,
}

impl Saved {
    fn of(suite: &Suite) -> Saved {
        let read = |root: &Path| rlit_os::read_regular_file(&root.join(FILE_NAME), 1 << 30).ok();
        let own = read(&suite.exec_root);
        let is_own = own.is_some();
        let text = rlit_base::text::decode(&own.or_else(|| read(&suite.source_root)).unwrap_or_default());
        let is_sound = || is_own && text.ends_with('\n') && !outdated_mark(&suite.exec_root).exists();
        Saved { may_lack_a_failure: !text.is_empty() && !is_sound(), text }
    }

    /// The entries, with [`UNKNOWN_FAILURE`] last if a failure may be missing; and the index of the first damaged line.
    fn entries(&self) -> (Vec<(&str, f64)>, Option<usize>) {
        let lines: Vec<_> = self.text.lines().map(entry).collect();
        let damaged = lines.iter().position(Option::is_none);
        let unknown = (self.may_lack_a_failure || damaged.is_some()).then_some((UNKNOWN_FAILURE, -1e-6));
        (lines.into_iter().flatten().chain(unknown).collect(), damaged)
    }

    /// The last entry of each key, in order. Every time is there, until a caller takes it out.
    fn latest_entries(&self) -> IndexMap<&str, Option<f32>> {
        let all = self.entries().0;
        let mut latest = IndexMap::with_capacity(all.len());
        for (key, seconds) in all.into_iter().rev() {
            latest.entry(key).or_insert(Some(seconds as f32));
        }
        latest.reverse();
        latest
    }
}

/// An empty file that exists while the suite's own file lacks a failure, because it could not be written.
fn outdated_mark(exec_root: &Path) -> PathBuf {
    let hash = blake3::hash(exec_root.as_os_str().as_encoded_bytes()).to_hex();
    std::env::temp_dir().join(format!("rlit-outdated-times-{}", &hash[..16]))
}

fn entry(line: &str) -> Option<(&str, f64)> {
    let (time, path) = line.trim_start().split_once(char::is_whitespace)?;
    Some((path.trim_start(), time.parse().ok().filter(|time: &f64| time.is_finite())?))
}

impl<'a> Times<'a> {
    pub fn read(suites: impl IntoIterator<Item = &'a Suite>) -> Times<'a> {
        Times::read_and_warn(suites, true)
    }

    /// For a second reading, which must not repeat the warnings of the first.
    pub fn read_quietly(suites: impl IntoIterator<Item = &'a Suite>) -> Times<'a> {
        Times::read_and_warn(suites, false)
    }

    fn read_and_warn(suites: impl IntoIterator<Item = &'a Suite>, warns: bool) -> Times<'a> {
        let mut times = Times::default();
        let mut last: Option<&Suite> = None;
        for suite in
            suites.into_iter().filter(|suite| last.replace(suite).is_none_or(|last| !std::ptr::eq(last, *suite)))
        {
            times.by_exec_root.entry(&suite.exec_root).or_insert_with(|| {
                let saved = Saved::of(suite);
                let (entries, damaged) = saved.entries();
                if let Some(line) = damaged.filter(|_| warns) {
                    let root = suite.exec_root.display();
                    diag::warn(format!("line {} of {FILE_NAME} for {root} is damaged, and is left out", line + 1));
                }
                let numbered = entries.into_iter().enumerate();
                numbered.map(|(line, (path, seconds))| (path.to_owned(), Entry { seconds, line })).collect()
            });
        }
        // A lookup in an empty map is free, which counts on the first run of a large suite.
        times.by_exec_root.retain(|_, times| !times.is_empty());
        times
    }

    /// Negative for a failure, and zero for a test that has not run.
    pub fn of(&self, instance: &Instance) -> f64 {
        self.entry(instance).map_or(0.0, |entry| entry.seconds)
    }

    pub(super) fn entry(&self, instance: &Instance) -> Option<Entry> {
        self.by_exec_root.get(&*instance.test.suite().exec_root)?.get(&*key(instance)).copied()
    }

    /// The line of each failure, by its exec root and its key.
    pub(super) fn failures(&self) -> HashMap<(&Path, &str), usize> {
        let all = self.by_exec_root.iter().flat_map(|(root, entries)| entries.iter().map(move |entry| (*root, entry)));
        let failures = all.filter(|(_, (_, entry))| entry.seconds < 0.0);
        failures.map(|(root, (key, entry))| ((root, key.as_str()), entry.line)).collect()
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

    /// For a test that had its turn, but was unsupported, skipped or cached. It keeps any earlier time or failure.
    pub fn not_run(elapsed: Duration) -> Time {
        Time { was_run: false, ..Time::passed(elapsed) }
    }

    pub fn into_failure(self) -> Time {
        Time::failed(Duration::from_secs_f32(self.seconds.abs()))
    }

    /// `None` if the test did not run.
    pub fn elapsed(self) -> Option<Duration> {
        self.was_run.then(|| Duration::from_secs_f32(self.seconds.abs()))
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
    for results in by_exec_root.into_values() {
        let suite = results[0].0.test.suite();
        // Read again: another run may have written since this one started.
        let old = Saved::of(suite);
        // This run's times stay out of the map, which would add a tenth to a large run's memory.
        // So a test that ran twice gets two lines, of which readers take the last.
        let mut others = old.latest_entries();
        let seconds = |(instance, time): &(&Instance, Time)| {
            let earlier = (!time.was_run).then(|| others.get(&*key(instance)).copied()).flatten();
            earlier.flatten().unwrap_or(time.seconds)
        };
        let seconds: Vec<f32> = results.iter().map(seconds).collect();
        for (instance, _) in &results {
            others.get_mut(&*key(instance)).map(Option::take);
        }
        let others = others.iter().filter_map(|(key, seconds)| Some((Cow::Borrowed(*key), (*seconds)?)));
        let ours = results.iter().zip(&seconds).map(|((instance, _), seconds)| (key(instance), *seconds));
        // Failures go last, so that no test of this run counts as having run since them.
        let (passes, failures) = (ours.clone().filter(|it| it.1 >= 0.0), ours.filter(|it| it.1 < 0.0));
        write(suite, others.chain(passes).chain(failures), seconds.iter().any(|seconds| *seconds < 0.0));
    }
}

/// Records that a run of `selected` was red, unless one of them failed and so says that already.
pub fn record_red_run(selected: &[Instance], has_failure: bool) {
    let suites = || selected.iter().map(|instance| instance.test.suite());
    if has_failure {
        let times = Times::read(suites());
        if selected.iter().any(|instance| times.of(instance) < 0.0) {
            return;
        }
    }
    let mut roots = HashSet::new();
    for suite in suites().filter(|suite| roots.insert(&suite.exec_root)) {
        let saved = Saved { may_lack_a_failure: true, ..Saved::of(suite) };
        let entries = saved.latest_entries();
        write(suite, entries.iter().filter_map(|(key, seconds)| Some((Cow::Borrowed(*key), (*seconds)?))), true);
    }
}

fn write<'a>(suite: &Suite, mut entries: impl Iterator<Item = (Cow<'a, str>, f32)>, has_new_failure: bool) {
    let (path, mark) = (suite.exec_root.join(FILE_NAME), outdated_mark(&suite.exec_root));
    let written = std::fs::create_dir_all(&suite.exec_root).and_then(|()| {
        if path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        rlit_os::write_atomically(&path, |file| {
            entries.try_for_each(|(key, seconds)| writeln!(file, "{} {key}", scientific(seconds)))
        })
    });
    match written {
        Ok(()) => drop(std::fs::remove_file(mark)),
        Err(error) => {
            diag::warn(format!("Could not save test time: {}: {error}", path.display()));
            // If no mark can be left either, the old file must go, since it would hide the failure.
            if has_new_failure && path.is_file() && std::fs::File::create_new(&mark).is_err() && !mark.exists() {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

/// As C's `%e` prints it.
fn scientific(value: f32) -> String {
    let mut text = String::with_capacity(16);
    let _ = write!(text, "{value:.6e}");
    let start = text.rfind('e').map_or(text.len(), |at| at + 1);
    let exponent = text[start..].parse::<i32>().unwrap_or(0);
    text.truncate(start);
    let _ = write!(text, "{exponent:+03}");
    text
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
