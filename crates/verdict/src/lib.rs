//! What became of a test. Formats report [`Attempt`]s, [`decide`] makes a verdict of them, and reports show the result.

mod decide;
mod evidence;
mod expected;
mod learned;
mod rounds;
#[cfg(test)]
mod tests;

pub use decide::{
    CROWD, Decision, Question, Rerun, Ruling, Trial, Way, decide, decide_as_expected, decide_at_once, decide_finally,
    decide_unrun,
};
pub use evidence::{Company, Condition, LastChance, Memory, Readings, Sharing};
pub use expected::{Expected, Repeat};
pub use learned::{Learned, Measurement};
pub use rounds::join_rounds;

use rlit_base::diag::Location;
use rlit_base::symptom::Symptoms;
use rlit_base::units::Bytes;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Why a test did not run. Tests with the same `text` are grouped in the summary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    pub text: Arc<str>,
    /// The line of the test that decided it.
    pub line: Option<u32>,
}

impl<T: Into<Arc<str>>> From<T> for Reason {
    fn from(text: T) -> Reason {
        Reason { text: text.into(), line: None }
    }
}

/// A result code that a Python test format defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomCode {
    pub name: String,
    pub label: String,
    pub is_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Left out by a filter, a shard or a limit.
    Excluded,
    /// Not this time.
    Skipped(Reason),
    /// Never on this target.
    Unsupported(Reason),
    Pass,
    FlakyPass,
    Fixed,
    XFail,
    Unresolved,
    Timeout,
    Fail,
    XPass,
    Custom(Arc<CustomCode>),
}

impl Verdict {
    /// The word on a result line.
    pub fn code(&self) -> &str {
        self.names().0
    }

    /// The words in the summary.
    pub fn label(&self) -> &str {
        self.names().1
    }

    fn names(&self) -> (&str, &str) {
        match self {
            Verdict::Excluded => ("EXCLUDED", "Excluded"),
            Verdict::Skipped(_) => ("SKIPPED", "Skipped"),
            Verdict::Unsupported(_) => ("UNSUPPORTED", "Unsupported"),
            Verdict::Pass => ("PASS", "Passed"),
            Verdict::FlakyPass => ("FLAKYPASS", "Passed With Retry"),
            Verdict::Fixed => ("FIXED", "Passed After Update"),
            Verdict::XFail => ("XFAIL", "Expectedly Failed"),
            Verdict::Unresolved => ("UNRESOLVED", "Unresolved"),
            Verdict::Timeout => ("TIMEOUT", "Timed Out"),
            Verdict::Fail => ("FAIL", "Failed"),
            Verdict::XPass => ("XPASS", "Unexpectedly Passed"),
            Verdict::Custom(code) => (&code.name, &code.label),
        }
    }

    /// The built-in verdict that `code` names. `reason` is used by the two that need one.
    pub fn from_code(code: &str, reason: Reason) -> Option<Verdict> {
        use Verdict::*;
        let plain = [Excluded, Pass, FlakyPass, Fixed, XFail, Unresolved, Timeout, Fail, XPass];
        let mut all = plain.into_iter().chain([Skipped(reason.clone()), Unsupported(reason)]);
        all.find(|verdict| verdict.code() == code)
    }

    pub fn is_failure(&self) -> bool {
        match self {
            Verdict::Unresolved | Verdict::Timeout | Verdict::Fail | Verdict::XPass => true,
            Verdict::Custom(code) => code.is_failure,
            _ => false,
        }
    }

    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Verdict::Skipped(reason) | Verdict::Unsupported(reason) => Some(reason),
            _ => None,
        }
    }
}

/// The name of an instance: `demo :: vec/add.hip [hip:gfx90a]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TestName {
    pub suite: Arc<str>,
    /// Relative to the suite, with `/` between its parts.
    pub path: Arc<str>,
    /// The target's label; `None` for a test that runs once under lit's plain name.
    pub target: Option<Arc<str>>,
}

impl fmt::Display for TestName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} :: {}", self.suite, self.path)?;
        match &self.target {
            Some(target) => write!(f, " [{target}]"),
            None => Ok(()),
        }
    }
}

/// An attempt's hold on its devices. Times count from the start of the run.
#[derive(Clone, Debug, PartialEq)]
pub struct LeaseRecord {
    /// As users name them: `hip:0`.
    pub devices: Vec<Arc<str>>,
    pub from: Duration,
    pub until: Duration,
    /// On each device.
    pub reserved: Bytes,
    pub free_at_start: Option<Bytes>,
    pub peak: Option<Bytes>,
}

/// One execution of an instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// As its format reported it. Only the verdict function can put another in its place.
    verdict: Verdict,
    /// The log, in lit's form.
    pub output: Vec<u8>,
    /// From the start of the run.
    pub started: Duration,
    /// Time spent running; waiting for a lease is not part of it.
    pub elapsed: Duration,
    /// The worker that began it.
    pub worker: u32,
    pub extra: Option<Box<Extra>>,
}

/// The parts of an attempt that most lack, kept apart so that a large run stays small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extra {
    pub lease: Option<LeaseRecord>,
    /// The CHECK or RUN line that failed.
    pub failed_at: Option<Location>,
    /// What the program that failed, or that skipped the test, said about its device. In a pass, it is what the
    /// programs said whose failures were accepted.
    pub symptoms: Symptoms,
    /// The test was compiled and, for want of a device or under `--mode build-only`, not run.
    pub built: bool,
    /// A failure of a device program that the test accepted, as under `not`. The pass then needs a working card.
    pub tolerated_failure: bool,
    /// Why the outcome is no evidence of anything, as when a wrapper never started the program.
    pub unproven: Option<Arc<str>>,
    /// A checker such as a sanitizer found an error, whatever the commands made of it.
    pub checker_found_errors: bool,
    /// It failed for want of a device, and this is why rlit found none either.
    pub lacked_device: Option<Reason>,
    /// It belongs to a group of cases of which any may fail: a FAIL is XFAIL, and a pass stays PASS.
    pub may_fail: bool,
    /// Its log matches a rule's `fails-with`: a FAIL or a TIMEOUT is XFAIL.
    pub is_known_failure: bool,
    pub sharing: Sharing,
    /// It ran ahead of an earlier test with which it then proved to conflict, and all that it did was undone.
    pub was_undone: bool,
    /// It had ended before the run was stopped, although it is reported after.
    pub was_complete: bool,
    /// Why rlit ended it, or could not begin it, before it had an outcome.
    pub cut_off: Option<Reason>,
    /// The tests whose doings in the same process made it fail.
    pub culprits: Vec<Arc<str>>,
    /// The case was skipped before it began, so its card had no part in that.
    pub never_began: bool,
    /// The device memory that its libraries said they held for it. A reading may have missed that.
    pub pooled: Option<Bytes>,
    /// The random seed of its test framework.
    pub seed: Option<u64>,
    /// The folder that holds copies of the files that it left when it failed.
    pub kept_in: Option<Arc<str>>,
    /// `--update-tests` rewrote a file, so that a retry that passes is FIXED.
    pub updated: bool,
    /// From a Python test format.
    pub metrics: serde_json::Map<String, serde_json::Value>,
    /// Results inside this one that stand in its place in the summary and the reports (GoogleTest).
    pub cases: Vec<TestResult>,
    /// Whether `cases` do so. A shard that ran no case is replaced by nothing.
    pub replaced: bool,
    /// Results inside this one that are reported beside it (a Python format's micro-results).
    pub micro: Vec<TestResult>,
    /// Set for a CTest entry if ctest's JUnit file is to be written.
    pub as_ctest: Option<Box<AsCTest>>,
}

/// What ctest's JUnit file says of an attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct AsCTest {
    /// ctest's words for a crash or a skip.
    pub status: Option<String>,
    /// The program's own output, within ctest's limits.
    pub output: String,
}

impl Attempt {
    /// An attempt whose times are not yet filled in.
    pub fn new(verdict: Verdict, output: impl Into<Vec<u8>>) -> Attempt {
        let (started, elapsed) = (Duration::ZERO, Duration::ZERO);
        Attempt { verdict, output: output.into(), started, elapsed, worker: 0, extra: None }
    }

    pub fn with_extra(self, extra: Extra) -> Attempt {
        Attempt { extra: (extra != Extra::default()).then(|| Box::new(extra)), ..self }
    }

    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    pub fn symptoms(&self) -> Symptoms {
        self.extra.as_ref().map(|extra| extra.symptoms).unwrap_or_default()
    }

    /// Whether some program failed without failing the test: under `not`, or because it is `expected` to fail.
    pub fn accepted_a_failure(&self, expected: bool) -> bool {
        let accepts = |extra: &Extra| extra.tolerated_failure || extra.is_known_failure;
        (expected && self.verdict == Verdict::Fail) || self.extra.as_deref().is_some_and(accepts)
    }

    pub fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    /// Adds a line to the log, and to the logs of failed cases, which reports show in its place.
    pub fn append(&mut self, line: &str) {
        if self.output.last().is_some_and(|&last| last != b'\n') {
            self.output.push(b'\n');
        }
        self.output.extend(line.bytes().chain([b'\n']));
        let cases = self.extra.iter_mut().flat_map(|extra| &mut extra.cases);
        for case in cases.filter(|case| case.verdict().is_failure()) {
            case.last.append(line);
        }
    }
}

/// The attempt whose verdict is an instance's. Only the verdict function makes one, and its verdict cannot be changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Decided(Attempt);

impl Decided {
    /// For the reader of results files: an attempt that the verdict function picked in an earlier run.
    pub fn stored(attempt: Attempt) -> Decided {
        Decided(attempt)
    }

    pub fn append(&mut self, line: &str) {
        self.0.append(line);
    }

    pub fn extra_mut(&mut self) -> &mut Extra {
        self.0.extra_mut()
    }

    /// Says when and where it ran.
    pub fn place(&mut self, started: Duration, worker: u32) {
        (self.0.started, self.0.worker) = (started, worker);
    }

    pub fn set_elapsed(&mut self, elapsed: Duration) {
        self.0.elapsed = elapsed;
    }
}

impl std::ops::Deref for Decided {
    type Target = Attempt;

    fn deref(&self) -> &Attempt {
        &self.0
    }
}

/// The final result of an instance.
#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    pub name: TestName,
    /// The folder that `name.path` starts from.
    pub source_root: Arc<std::path::Path>,
    /// `host` for a test with no target.
    pub backend: Arc<str>,
    /// The label of the target that it ran on, where that is no part of its name, as in a suite with no backends.
    pub implied_target: Option<Arc<str>>,
    pub last: Decided,
    /// The attempts before it, oldest first.
    pub earlier: Vec<Attempt>,
    /// How many attempts it was allowed.
    pub allowed_attempts: u32,
    pub notes: Option<Box<Notes>>,
}

/// The parts of a result that most results lack, kept apart so that a large run stays small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    pub labels: Vec<Arc<str>>,
    /// The `reason` of the rules that apply to the test.
    pub rule_reason: Option<Arc<str>>,
    /// In a merged run, the CI job or results file that this result came from.
    pub job: Option<Arc<str>>,
    /// In a merged run, the machine that ran it.
    pub host: Option<Arc<str>>,
    /// The tests that were found to make this one fail.
    pub culprits: Vec<Arc<str>>,
    /// A rule keeps it from making the run red.
    pub quarantined: bool,
    /// It passed in an earlier run with the same inputs, and did not run now.
    pub cached: bool,
    pub learned: Option<Learned>,
    /// Why it has its verdict, where the last attempt alone does not show that.
    pub remark: Option<Arc<str>>,
    /// It is SKIPPED because a card that is large enough never came free.
    pub waited_in_vain: bool,
    /// The run was stopped before the test had a verdict.
    pub stopped: bool,
    /// It is a failure outside any test, such as that of a teardown, or a leak that a program reports as it exits.
    pub outside: bool,
    /// For a result that no filter can select: the start of the paths of the tests whose run gives it.
    pub part_of: Option<Arc<str>>,
}

impl TestResult {
    pub fn verdict(&self) -> &Verdict {
        &self.last.verdict
    }

    /// The label of its target, whether or not that is part of its name.
    pub fn target(&self) -> Option<&Arc<str>> {
        self.name.target.as_ref().or(self.implied_target.as_ref())
    }

    pub fn is_quarantined(&self) -> bool {
        self.notes.as_ref().is_some_and(|notes| notes.quarantined)
    }

    /// Whether it is a failure that counts against the run.
    pub fn is_red(&self) -> bool {
        self.verdict().is_failure() && !self.is_quarantined()
    }

    /// Every attempt, with the deciding one last.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> + Clone {
        self.earlier.iter().chain([&*self.last])
    }

    /// The log of each of [`TestResult::attempts`].
    pub fn logs_mut(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        self.earlier.iter_mut().chain([&mut self.last.0]).map(|attempt| &mut attempt.output)
    }

    pub fn leases_mut(&mut self) -> impl Iterator<Item = &mut LeaseRecord> {
        self.earlier.iter_mut().chain([&mut self.last.0]).filter_map(|attempt| attempt.extra.as_mut()?.lease.as_mut())
    }

    pub fn notes_mut(&mut self) -> &mut Notes {
        self.notes.get_or_insert_default()
    }
}
