//! Tests, their instances, and the jobs that planning gives those.

use super::known::KnownFailures;
use super::{Format, Work};
use crate::backend::Target;
use crate::config::{Config, Folder, Group, Suite};
use crate::plan::{AppliedRules, DeviceNeed, Lock, Need, Refusal};
use rlit_script::{self as script, Script};
use rlit_verdict::{Attempt, Expected, Ruling, TestName, TestResult, Verdict, decide_as_expected, decide_at_once};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// What a user names: a file with RUN lines, a case, or a CTest entry.
#[derive(Clone)]
pub struct Test {
    pub folder: Arc<Folder>,
    /// Relative to the suite, with `/` between its parts.
    pub path: Arc<str>,
    pub group: Option<Arc<Group>>,
    pub format: Arc<dyn Format>,
}

impl Test {
    pub fn suite(&self) -> &Suite {
        &self.folder.suite
    }

    pub fn config(&self) -> &Config {
        &self.folder.config
    }

    pub fn source_path(&self) -> PathBuf {
        self.suite().source_root.join(&*self.path)
    }

    pub fn exec_path(&self) -> PathBuf {
        self.suite().exec_root.join(&*self.path)
    }
}

/// One test on one target: what gets a verdict.
#[derive(Clone)]
pub struct Instance {
    pub test: Test,
    /// Also set for a test under a plain name that asks about devices or holds a lease.
    pub target: Option<Arc<Target>>,
    /// Whether the target is part of the name.
    pub named: bool,
    /// Another suite of this run has a test at the same place in the same exec root.
    pub(super) shares_exec_path: bool,
    pub rules: AppliedRules,
    pub action: Action,
    /// In a replay, the random seed that its framework had in the recorded run.
    pub seed: Option<u64>,
    /// Set if it runs only some of the rounds of `--stress`.
    pub series: Option<Series>,
    /// The directives, from when they are first read until the instance is planned.
    pub(super) script: Option<Arc<Script>>,
}

#[derive(Clone, Copy)]
pub struct Series {
    /// Each series but the one numbered 0 has its `%t` in a folder of its own.
    pub number: u32,
    pub rounds: NonZeroU32,
}

#[derive(Clone)]
pub enum Action {
    /// Nothing to run: the verdict and its log.
    Decided(Verdict, Arc<str>),
    Run(Job),
}

impl From<Refusal> for Action {
    fn from(refusal: Refusal) -> Action {
        Action::Decided(Verdict::Unsupported(refusal.reason), refusal.log)
    }
}

/// All that the run loop needs to execute an instance.
#[derive(Clone)]
pub struct Job {
    pub work: Arc<dyn Work>,
    pub need: Option<Box<Need>>,
    /// Further attempts after a FAIL, from `ALLOW_RETRIES:`, a rule or the config.
    pub retries: u32,
    /// The time limit of each attempt.
    pub timeout_seconds: Option<NonZeroU32>,
    pub expect_failure: bool,
    /// Set if a rule's `fails-with` says which failures are expected.
    pub known_failures: Option<Arc<KnownFailures>>,
    pub part: Part,
}

/// How much of a test a job runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    #[default]
    Whole,
    /// Only the commands that build. If they pass, the verdict is UNSUPPORTED and the attempt is marked `built`.
    Build,
    /// Only the commands that run, under `--mode run-only`. The build's files must already be in place.
    Run,
}

impl Job {
    pub fn devices(&self) -> Option<&DeviceNeed> {
        self.need.as_ref()?.devices.as_ref()
    }

    /// Which failures the verdict function is to expect.
    pub fn expected(&self) -> Expected {
        let is_narrowed = self.known_failures.as_ref().is_some_and(|known| !known.covers_any);
        Expected { failure: self.expect_failure && !is_narrowed, known_failure: is_narrowed, ..Expected::default() }
    }

    /// The verdict of an attempt that can have no other, such as a case's within a shard.
    pub fn decide_at_once(&self, mut attempt: Attempt) -> Ruling {
        self.known_failures.iter().for_each(|known| known.recognise(&mut attempt));
        decide_as_expected(attempt, self.expected())
    }

    pub fn time_limit(&self) -> Option<Duration> {
        self.timeout_seconds.map(|seconds| Duration::from_secs(seconds.get().into()))
    }
}

impl Instance {
    /// Under lit's name, and excluded until it is planned.
    pub(super) fn plain(test: Test, rules: AppliedRules) -> Instance {
        static EMPTY: LazyLock<Arc<str>> = LazyLock::new(Arc::default);
        let action = Action::Decided(Verdict::Excluded, EMPTY.clone());
        let (target, seed, series, script) = Default::default();
        Instance { test, target, named: false, shares_exec_path: false, rules, action, seed, series, script }
    }

    /// This test on `target`, which becomes part of its name.
    pub(super) fn on(&self, target: Arc<Target>) -> Instance {
        Instance { target: Some(target), named: true, ..self.clone() }
    }

    /// The directives that were read already, or else those of the file.
    pub fn script(&self) -> Result<Arc<Script>, script::Error> {
        self.script.clone().map_or_else(|| super::read_script(&self.test).map(Arc::new), Ok)
    }

    pub fn job(&self) -> Option<&Job> {
        match &self.action {
            Action::Run(job) => Some(job),
            Action::Decided(..) => None,
        }
    }

    /// The target that `%{run}` and `%{build}` stand for. In a suite with no backends those are plain text.
    pub(super) fn backend_target(&self) -> Option<&Target> {
        self.target.as_deref().filter(|_| self.named && !self.test.config().backends.is_empty())
    }

    /// The target's label, if it is part of the name.
    pub fn target_label(&self) -> Option<&Arc<str>> {
        self.target.as_ref().filter(|_| self.named).map(|target| &target.label)
    }

    /// Whether `--arch` or `--each-device` gave it its target, in a suite with no backends.
    pub fn is_placed_by_flag(&self) -> bool {
        self.named && self.test.config().backends.is_empty()
    }

    /// The label of the cards on which an attempt ran, if the instance has a plain name.
    fn implied_label(&self, attempt: &Attempt) -> Option<Arc<str>> {
        let target = self.target.as_ref().filter(|target| !self.named && !target.devices.is_empty())?;
        let leased = attempt.extra.as_ref().and_then(|extra| extra.lease.as_ref()?.devices.first());
        // A test that chooses its own card may have taken one of another kind.
        let other = target.visible.iter().find(|it| Some(&it.label) == leased && it.arch != target.devices[0].arch);
        Some(other.map_or_else(|| target.label.clone(), |card| format!("{}:{}", target.backend, card.arch).into()))
    }

    /// For a test that writes the same files on every target, the lock that keeps its instances apart.
    pub(super) fn lock_on_own_files(&self) -> Option<Lock> {
        let name = || format!("on the files of {} :: {}", self.test.suite().name, self.test.path).into();
        self.is_placed_by_flag().then(|| Lock { name: name(), amount: 1, capacity: 1 })
    }

    pub fn name(&self) -> TestName {
        let (suite, path) = (self.test.suite().name.clone(), self.test.path.clone());
        TestName { suite, path, target: self.target_label().cloned() }
    }

    /// The test's own labels, then those of its rules.
    pub fn labels(&self) -> impl Iterator<Item = &Arc<str>> {
        self.test.format.labels().iter().chain(self.rules.iter().flat_map(|rule| &rule.labels))
    }

    /// The result of an attempt that has no other, and of which no failure is expected.
    pub fn result(&self, only: Attempt) -> TestResult {
        self.ruled(decide_at_once(only, false))
    }

    pub fn ruled(&self, Ruling { last, earlier, allowed_attempts, remark, .. }: Ruling) -> TestResult {
        static HOST: LazyLock<Arc<str>> = LazyLock::new(|| "host".into());
        let mut result = TestResult {
            name: self.name(),
            source_root: self.test.suite().source_root.clone(),
            backend: self.target.as_ref().map_or(&*HOST, |target| &target.backend).clone(),
            implied_target: self.implied_label(&last),
            last,
            earlier,
            allowed_attempts,
            notes: None,
        };
        if let Some(remark) = remark {
            result.notes_mut().remark = Some(remark.into());
        }
        if let Some(culprits) = result.last.extra.as_ref().map(|extra| &extra.culprits).filter(|it| !it.is_empty()) {
            result.notes_mut().culprits = culprits.clone();
        }
        if self.labels().next().is_some() {
            result.notes_mut().labels = self.labels().cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect();
        }
        if self.rules.is_quarantined() {
            result.notes_mut().quarantined = true;
        }
        if let Some(reason) = self.rules.reason() {
            result.notes_mut().rule_reason = Some(reason);
        }
        result
    }

    /// `%t` without `.tmp`: `Output/NAME`, or `Output/TARGET/NAME` if the target is part of the name.
    /// No two instances of a run have the same.
    pub fn scratch(&self) -> PathBuf {
        let mut path = self.test.exec_path();
        path.pop();
        path.push("Output");
        path.extend(self.series.filter(|it| it.number > 0).map(|it| format!("series-{}", it.number)));
        if self.shares_exec_path {
            let suite = self.test.suite();
            path.push(format!("suite-{}", short_hash(&format!("{} {}", suite.name, suite.config_file.display()))));
        }
        path.extend(self.target.as_ref().filter(|_| self.named).map(|target| folder_name(target)));
        path.join(self.file_name())
    }

    pub fn file_name(&self) -> &str {
        Path::new(&*self.test.path).file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
}

/// `hip-gfx90a` for `hip:gfx90a`. Backends such as `xnack+` and `xnack-` would meet in one name, so they get a hash.
fn folder_name(target: &Target) -> String {
    let is_special = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let name = target.label.replace(is_special, "-");
    if target.backend.contains(is_special) { format!("{name}-{}", short_hash(&target.label)) } else { name }
}

fn short_hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..8].to_owned()
}
