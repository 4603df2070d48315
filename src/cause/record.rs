//! What a results file says of a run: when, where and in which process each attempt ran, and which of this machine's
//! instances it stands for.

use crate::format::Instance;
use crate::report::Run;
use indexmap::IndexMap;
use rlit_verdict::{Attempt, LeaseRecord, TestName, TestResult, Verdict};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// The attempts that ran one after another in one batch have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BatchId(usize);

/// One attempt of the recorded run.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    pub result: &'a TestResult,
    pub attempt: &'a Attempt,
    /// The same test on this machine, if it has it.
    pub instance: Option<&'a Instance>,
    pub batch: BatchId,
    /// See [`span_of`].
    pub from: Duration,
    pub until: Duration,
}

impl<'a> Recorded<'a> {
    pub fn lease(&self) -> Option<&'a LeaseRecord> {
        self.attempt.extra.as_ref()?.lease.as_ref()
    }

    pub fn seed(&self) -> Option<u64> {
        self.attempt.extra.as_ref()?.seed
    }

    /// This machine's instance, if that has something to run.
    pub fn runnable(&self) -> Option<&'a Instance> {
        self.instance.filter(|instance| instance.job().is_some())
    }

    /// The CI job and the machine that ran it, in a merged file.
    fn job(&self) -> (Option<&'a str>, Option<&'a str>) {
        self.result.notes.as_ref().map_or((None, None), |notes| (notes.job.as_deref(), notes.host.as_deref()))
    }

    fn ended(&self) -> Duration {
        self.until.max(self.attempt.started + self.attempt.elapsed)
    }

    /// Whether this can be the case that ran after `previous` in one batch, given that one worker ran them in a row.
    fn continues(&self, previous: &Recorded<'a>) -> bool {
        let key = |it: &Recorded<'a>| {
            let instance = it.instance.filter(|instance| instance.rules.last(|rule| rule.isolate) != Some(true))?;
            let program = instance.job()?.work.batching()?.program;
            let settings = (Arc::as_ptr(&instance.test.folder), instance.target.as_ref().map(Arc::as_ptr));
            let lease = it.lease().map(|lease| (&lease.devices, lease.reserved));
            Some((program, settings, instance.rules.env(), lease, it.job(), it.attempt.worker))
        };
        let seeds_agree = self.seed().zip(previous.seed()).is_none_or(|(own, other)| own == other);
        seeds_agree && key(self).is_some_and(|own| Some(own) == key(previous))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Before,
    Beside,
}

/// A test that ran before or beside a failure, on any card.
#[derive(Clone, Copy)]
pub struct Neighbour<'a> {
    pub recorded: Recorded<'a>,
    pub relation: Relation,
}

/// When an attempt held its device. For one that had none, when it ran.
pub fn span_of(attempt: &Attempt) -> (Duration, Duration) {
    let lease = attempt.extra.as_ref().and_then(|extra| extra.lease.as_ref());
    let whole = (attempt.started, attempt.started + attempt.elapsed);
    lease.map_or(whole, |lease| (lease.from, lease.until.max(lease.from)))
}

/// Whether the test failed in any attempt. A pass after a retry is the usual form of a flaky test.
pub fn has_failed(result: &TestResult) -> bool {
    result.verdict().is_failure() || *result.verdict() == Verdict::FlakyPass
}

/// Whether it is a failure outside any test, such as that of a teardown.
pub fn is_outside(result: &TestResult) -> bool {
    result.notes.as_ref().is_some_and(|notes| notes.outside)
}

/// Finds this machine's instance for a recorded result.
pub struct Names<'a>(HashMap<(&'a str, &'a str), Vec<&'a Instance>>);

impl<'a> Names<'a> {
    pub fn of(instances: impl Iterator<Item = &'a Instance>) -> Names<'a> {
        let mut by_test: HashMap<_, Vec<_>> = HashMap::new();
        for instance in instances {
            by_test.entry((&*instance.test.suite().name, &*instance.test.path)).or_default().push(instance);
        }
        Names(by_test)
    }

    /// The instance of the same name, or else the same test on another target of the same backend.
    pub fn find(&self, result: &'a TestResult) -> Option<&'a Instance> {
        let TestName { suite, path, target } = &result.name;
        let instances = || self.0.get(&(&**suite, &**path)).into_iter().flatten().copied();
        let has_backend =
            |it: &&Instance| !it.named || it.target.as_ref().is_some_and(|it| it.backend == result.backend);
        instances().find(|it| it.target_label() == target.as_ref()).or_else(|| instances().find(has_backend))
    }
}

pub struct Record<'a> {
    pub run: &'a Run,
    names: Names<'a>,
    /// The attempts that ran, in the order in which they started.
    attempts: Vec<Recorded<'a>>,
}

impl<'a> Record<'a> {
    /// `instances` are this machine's, and planned.
    pub fn new(run: &'a Run, instances: &'a [Instance]) -> Record<'a> {
        let mut record = Record { run, names: Names::of(instances.iter()), attempts: Vec::new() };
        // lit records no times.
        let ran = run.results.iter().filter(|it| !run.info.from_lit && !it.notes.as_ref().is_some_and(|it| it.cached));
        let mut attempts: Vec<_> = ran.flat_map(|result| record.attempts_of(result)).collect();
        attempts.retain(|it| !it.attempt.elapsed.is_zero() && !is_outside(it.result));
        attempts.sort_by_key(|it| (it.job(), it.attempt.worker, it.attempt.started));
        let mut in_batch = HashSet::new();
        for place in 0..attempts.len() {
            let name = &attempts[place].result.name;
            // A test's second attempt is in a new process.
            attempts[place].batch =
                if place > 0 && attempts[place].continues(&attempts[place - 1]) && !in_batch.contains(name) {
                    attempts[place - 1].batch
                } else {
                    in_batch.clear();
                    BatchId(place)
                };
            in_batch.insert(name);
        }
        attempts.sort_by_key(|it| it.attempt.started);
        record.attempts = attempts;
        record
    }

    fn attempts_of(&self, result: &'a TestResult) -> impl Iterator<Item = Recorded<'a>> + use<'a> {
        let instance = self.names.find(result);
        result.attempts().map(move |attempt| {
            let (from, until) = span_of(attempt);
            Recorded { result, attempt, instance, batch: BatchId(usize::MAX), from, until }
        })
    }

    /// The first attempt in which the test failed as its verdict says, or in any way if it passed in the end.
    pub fn failure(&self, result: &'a TestResult) -> Recorded<'a> {
        let is_unlike = |attempt: &Attempt| *attempt.verdict() != *result.verdict() && result.verdict().is_failure();
        let rank = |it: &Recorded<'_>| (!it.attempt.verdict().is_failure(), is_unlike(it.attempt), it.attempt.started);
        let failure = self.attempts_of(result).min_by_key(rank).expect("a result has an attempt");
        self.attempts.iter().find(|it| std::ptr::eq(it.attempt, failure.attempt)).copied().unwrap_or(failure)
    }

    /// For a failure outside any test: the attempts that may have led to it and can run here, the last to start first.
    /// They are the cases of the program that failed, or the tests of the folder whose teardown did.
    pub fn leading_to(&self, result: &'a TestResult) -> Vec<Recorded<'a>> {
        let start = result.notes.as_ref().and_then(|notes| notes.part_of.as_deref()).filter(|_| is_outside(result));
        let Some(start) = start else { return Vec::new() };
        let (name, job) = (&result.name, self.failure(result).job());
        // A teardown follows the tests of all targets, but each target has a process of its own.
        let is_program = start.strip_suffix('/') == Some(&name.path);
        let leads = |it: &&Recorded<'a>| {
            let other = &it.result.name;
            let is_below = other.suite == name.suite && other.path.starts_with(start);
            is_below && it.job() == job && it.runnable().is_some() && (!is_program || other.target == name.target)
        };
        let mut leading = Vec::from_iter(self.attempts.iter().filter(leads).copied());
        leading.sort_by_key(|it| std::cmp::Reverse(it.attempt.started));
        leading
    }

    /// The tests that ran before or beside `failure` in its job, each once, in the order in which they started.
    pub fn neighbours(&self, failure: &Recorded<'a>) -> Vec<Neighbour<'a>> {
        let is_near = |it: &Neighbour<'_>| it.relation == Relation::Beside || it.recorded.batch == failure.batch;
        let mut by_name: IndexMap<&TestName, Neighbour<'a>> = IndexMap::new();
        for other in
            self.attempts.iter().filter(|it| it.job() == failure.job() && it.result.name != failure.result.name)
        {
            let relation = match other.batch == failure.batch {
                true if other.attempt.started < failure.attempt.started => Relation::Before,
                false if other.until <= failure.from => Relation::Before,
                false if other.attempt.started < failure.ended() => Relation::Beside,
                _ => continue,
            };
            // Of several attempts at one test, the one that was nearest to the failure counts.
            let neighbour = Neighbour { recorded: *other, relation };
            if by_name.get(&other.result.name).is_none_or(|known| !is_near(known)) {
                by_name.insert(&other.result.name, neighbour);
            }
        }
        let mut neighbours: Vec<_> = by_name.into_values().collect();
        neighbours.sort_by_key(|it| it.recorded.attempt.started);
        neighbours
    }
}
