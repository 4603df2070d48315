//! A run as the file formats read it: results in name order, with their logs wherever those are kept.

use super::logs::{Logs, is_troubled};
use super::{Run, RunInfo, markup, notes};
use rlit_base::diag::Location;
use rlit_base::text::count;
use rlit_verdict::{Attempt, LeaseRecord, TestName, TestResult, Verdict};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::path::PathBuf;

pub struct View<'a> {
    pub info: &'a RunInfo,
    pub seconds: f64,
    pub entries: Vec<Entry<'a>>,
    /// Only the failures are among the entries.
    pub failures_only: bool,
    /// If the run was stopped early: why, and how many tests that left without a verdict.
    pub stop: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub result: &'a TestResult,
    index: usize,
    logs: &'a Logs,
    /// If set, only a troubled test has logs, and each is cut to this length.
    longest_log: Option<usize>,
}

impl<'a> View<'a> {
    pub fn new(run: &'a Run, logs: &'a Logs, failures_only: bool) -> View<'a> {
        let mut entries: Vec<_> = (run.results.iter().enumerate())
            .filter(|(_, result)| !failures_only || result.verdict().is_failure())
            .map(|(index, result)| Entry { result, index, logs, longest_log: None })
            .collect();
        entries.sort_by(|a, b| compare_names(&a.result.name, &b.result.name));
        let mut stopped = run.results.iter().filter(|result| notes::was_stopped(result));
        let stop = stopped.next().map(|first| {
            let why = reason(first.verdict()).unwrap_or("the run was stopped");
            format!("{why} before the end of {}", count(1 + stopped.count(), "test"))
        });
        View {
            stop,
            info: &run.info,
            seconds: run.elapsed.as_secs_f64(),
            entries,
            failures_only: failures_only || run.info.failures_only,
        }
    }

    /// The results at `indices` and the `samples`, in any order, with logs that together fit in `room`.
    pub fn for_keeping(
        run: &'a Run,
        logs: &'a Logs,
        indices: &[usize],
        samples: &'a [TestResult],
        room: usize,
    ) -> View<'a> {
        let all =
            indices.iter().map(|&index| (index, &run.results[index])).chain(samples.iter().map(|it| (usize::MAX, it)));
        let entries = all.map(|(index, result)| Entry { result, index, logs, longest_log: None }).collect();
        let (info, seconds) = (&run.info, run.elapsed.as_secs_f64());
        let mut view = View { info, seconds, entries, failures_only: info.failures_only, stop: None };
        let longest = view.log_allowance(room);
        view.entries.iter_mut().for_each(|entry| entry.longest_log = Some(longest));
        view
    }

    /// Why the run fails whatever its verdicts are: its own fault, and the guards that tripped.
    pub fn fault(&self) -> Option<String> {
        let fault = self.info.fault.as_deref();
        let is_new = |why: &&str| fault.is_none_or(|fault| !fault.contains(why));
        let guards = self.info.tripped.values().map(String::as_str).filter(is_new);
        let reasons: Vec<_> = fault.into_iter().chain(guards).collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    /// The entries that were selected to run.
    pub fn selected(&self) -> impl Iterator<Item = Entry<'a>> {
        let entries = self.entries.iter().copied();
        entries.filter(|entry| *entry.result.verdict() != Verdict::Excluded)
    }

    /// The length to cut the logs of troubled tests to, so that together they fit in `room`.
    pub fn log_allowance(&self, room: usize) -> usize {
        let troubled = self.selected().filter(|entry| is_troubled(entry.result));
        let lengths = troubled.flat_map(|entry| {
            entry.result.attempts().enumerate().map(move |(place, attempt)| {
                let moved_out = entry.logs.length(entry.index, place);
                moved_out.unwrap_or(attempt.output.len())
            })
        });
        fair_share(lengths.collect(), room)
    }
}

impl<'a> Entry<'a> {
    /// The log of the attempt at this place in [`attempts`].
    pub fn log(&self, attempt: usize) -> Cow<'a, str> {
        match self.longest_log {
            None => self.whole_log(attempt),
            Some(longest) if is_troubled(self.result) => {
                markup::excerpt(&self.whole_log(attempt), longest).into_owned().into()
            }
            Some(_) => "".into(),
        }
    }

    fn whole_log(&self, attempt: usize) -> Cow<'a, str> {
        let in_memory = self.result.earlier.get(attempt).unwrap_or(&self.result.last);
        match self.logs.read(self.index, attempt) {
            Some(log) => log.into(),
            None => String::from_utf8_lossy(&in_memory.output),
        }
    }

    pub fn last_log(&self) -> Cow<'a, str> {
        self.log(self.result.earlier.len())
    }
}

/// The largest cap under which `lengths` add up to at most `room`: what short ones leave goes to long ones.
fn fair_share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (place, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - place);
        if length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

/// The order of the names as they are printed.
pub fn compare_names(a: &TestName, b: &TestName) -> Ordering {
    fn printed(name: &TestName) -> impl Iterator<Item = u8> {
        let target = name.target.iter().flat_map(|target| [" [", target, "]"]);
        let parts = [&name.suite, " :: ", &name.path].into_iter().chain(target);
        parts.flat_map(str::bytes)
    }
    // Nearly always the paths decide.
    let common = a.path.len().min(b.path.len());
    match a.path.as_bytes()[..common].cmp(&b.path.as_bytes()[..common]) {
        order if order.is_ne() && a.suite == b.suite => order,
        _ => printed(a).cmp(printed(b)),
    }
}

/// ` [hip:gfx90a]`, or nothing.
pub fn target_suffix(name: &TestName) -> String {
    let target = name.target.as_ref();
    target.map_or(String::new(), |target| format!(" [{target}]"))
}

pub fn source_path(result: &TestResult) -> PathBuf {
    result.source_root.join(&*result.name.path)
}

pub fn reason(verdict: &Verdict) -> Option<&str> {
    verdict.reason().map(|reason| &*reason.text)
}

pub fn lease(attempt: &Attempt) -> Option<&LeaseRecord> {
    attempt.extra.as_ref()?.lease.as_ref()
}

/// `hip:0`, or `hip:0,hip:1`.
pub fn device(attempt: &Attempt) -> Option<String> {
    lease(attempt).map(|lease| lease.devices.join(","))
}

pub fn failed_at(attempt: &Attempt) -> Option<&Location> {
    attempt.extra.as_ref()?.failed_at.as_ref()
}

pub fn seed(attempt: &Attempt) -> Option<u64> {
    attempt.extra.as_ref()?.seed
}

/// Each micro-result with its own part of the name: `key` in `suite :: path:key`.
pub fn micro_results(result: &TestResult) -> impl Iterator<Item = (&str, &Attempt)> {
    let micro = result.last.extra.iter().flat_map(|extra| &extra.micro);
    micro.map(|micro| {
        let path = &*micro.name.path;
        let own = path.strip_prefix(&*result.name.path);
        let key = own.and_then(|own| own.strip_prefix(':')).unwrap_or(path);
        (key, &*micro.last)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_logs_pay_for_a_lack_of_room() {
        assert_eq!(fair_share(vec![900, 10, 80], 990), usize::MAX);
        assert_eq!(fair_share(vec![900, 10, 80], 300), 210);
        assert_eq!(fair_share(vec![900, 10, 80], 110), 50);
    }

    #[test]
    fn names_sort_as_their_text_does() {
        let mut names = Vec::new();
        for suite in ["a", "a b", "a :: b", "b"] {
            for path in ["x", "x y", "x [h", "x/y", "x.c", "y"] {
                for target in [None, Some("h"), Some("h:0")] {
                    names.push(TestName { suite: suite.into(), path: path.into(), target: target.map(Into::into) });
                }
            }
        }
        for a in &names {
            for b in &names {
                assert_eq!(compare_names(a, b), a.to_string().cmp(&b.to_string()));
            }
        }
    }
}
