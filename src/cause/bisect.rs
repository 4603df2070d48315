//! `--bisect`: answers the questions of `search` with trials, and puts its answer into words.

use super::record::{Record, Relation};
use super::replay::Finding;
use super::scene::{Scene, Timing};
use super::search::{self, Cause, Rate, SuspectId};
use super::trial::{Halt, Runner};
use crate::ci;
use rlit_base::diag;
use rlit_base::text::count;
use rlit_verdict::{TestResult, Verdict};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// A test that fails alone this often in a row, after it had passed alone, has met state that does not go away.
const MOST_CLEANSING_RUNS: u32 = 6;
/// The `--stress` of the printed command, for a failure that does not show in each run.
const RUNS_TO_SHOW: u32 = 60;
/// Another test is cleared of a failure outside any test once that would have shown this often with it.
const RUNS_WITH_ANOTHER: u32 = 7;

/// A failure that no set of tests has shown reliably gets this many more runs alone, as far as they fit in this time.
/// They find one that shows one time in fifty, 49 times in 50.
const RUNS_FOR_A_RARE_FAILURE: u32 = 180;
const TIME_FOR_A_RARE_FAILURE: Duration = Duration::from_secs(60);
/// The longest silence, beyond the time of one run.
const SILENCE: Duration = Duration::from_secs(10);

/// Says what the search is trying, whenever that is something new and at intervals.
#[derive(Default)]
struct Progress {
    runs: u32,
    failures: u32,
    /// The sizes of the sets that have been tried.
    sizes: HashSet<usize>,
    said_at: Option<Instant>,
}

impl Progress {
    fn before_run(&mut self, size: usize, suspects: usize) {
        self.runs += 1;
        if self.sizes.insert(size) || self.said_at.is_some_and(|at| at.elapsed() > SILENCE) {
            self.said_at = Some(Instant::now());
            let company =
                if size == 0 { "alone".into() } else { format!("with {size} of {}", count(suspects, "suspect")) };
            diag::note(format_args!(
                "run {}: trying it {company}; {} so far",
                self.runs,
                count(self.failures as usize, "failure")
            ));
        }
    }
}

struct Oracle<'o, 'a> {
    runner: &'o mut Runner,
    scene: &'o Scene<'a>,
    /// A position in [`Timing::ALL`].
    timing: usize,
    /// Other tests have run since the failing test last passed alone.
    may_have_leftovers: bool,
    /// The last result in which the test failed, or else its last result.
    shown: Option<TestResult>,
    progress: Progress,
}

impl Oracle<'_, '_> {
    fn fails(&mut self, chosen: &[SuspectId]) -> Result<bool, Halt> {
        if std::mem::replace(&mut self.may_have_leftovers, !chosen.is_empty()) {
            self.use_up_leftovers()?;
        }
        let failed = self.run(chosen)?;
        if !failed && !chosen.is_empty() && chosen.len() == self.scene.suspects.len() {
            self.timing = (self.timing + 1) % Timing::ALL.len();
        }
        Ok(failed)
    }

    fn look_for_rare_failure(&mut self, cause: Cause) -> Result<Cause, Halt> {
        if !matches!(cause, Cause::NeverFailed { .. } | Cause::Unclear) {
            return Ok(cause);
        }
        let began = Instant::now();
        for run in (1..=RUNS_FOR_A_RARE_FAILURE).take_while(|_| began.elapsed() < TIME_FOR_A_RARE_FAILURE) {
            match self.fails(&[]) {
                Ok(true) => return Ok(Cause::Itself(Rate { failures: 1, runs: search::RUNS_ALONE + run })),
                Ok(false) => {}
                Err(Halt::OutOfTime) => break,
                Err(halt) => return Err(halt),
            }
        }
        Ok(cause)
    }

    /// Runs the test alone until it passes, so that a trial is not blamed for what the one before it left behind.
    fn use_up_leftovers(&mut self) -> Result<(), Halt> {
        for _ in 0..MOST_CLEANSING_RUNS {
            if !self.run(&[])? {
                return Ok(());
            }
        }
        Err(Halt::LastingState)
    }

    fn run(&mut self, chosen: &[SuspectId]) -> Result<bool, Halt> {
        self.progress.before_run(chosen.len(), self.scene.suspects.len());
        let result = self.runner.run(self.scene, chosen, Timing::ALL[self.timing])?.result;
        let verdict = result.verdict();
        // UNRESOLVED in place of another failure comes of a set-up or a dependency, and the test itself has not run.
        let did_not_run = verdict.reason().is_some()
            || (*verdict == Verdict::Unresolved && *self.scene.failure.attempt.verdict() != Verdict::Unresolved);
        if did_not_run && self.shown.is_none() {
            let log = String::from_utf8_lossy(&result.last.output);
            let why = verdict.reason().map_or(log.trim_end(), |reason| &reason.text);
            return Err(Halt::CannotRun(format!("it is {} here: {why}", verdict.code())));
        }
        let failed = verdict.is_failure() && !did_not_run;
        self.progress.failures += u32::from(failed);
        if failed || self.shown.is_none() {
            self.shown = Some(result);
        }
        Ok(failed)
    }
}

/// `command` is the start of a `--replay` command for the same file and paths.
pub fn bisect<'a>(
    runner: &mut Runner,
    record: &Record<'a>,
    scene: &Scene<'a>,
    command: &[String],
) -> Result<Finding, Halt> {
    let (trials_before, progress) = (runner.trials, Progress::default());
    let mut oracle = Oracle { runner, scene, timing: 0, may_have_leftovers: false, shown: None, progress };
    let found = search::search(scene.suspects.len(), |chosen| oracle.fails(chosen));
    let cause = match found.and_then(|cause| oracle.look_for_rare_failure(cause)) {
        Err(Halt::LastingState) => None,
        cause => Some(cause?),
    };
    let mut result = oracle.shown.expect("the search begins with a run");
    let mut lines = match &cause {
        Some(cause) => describe(cause, scene, command),
        None => vec![
            "Culprit not found: it passed alone at first, but since other tests ran it fails alone too.".to_owned(),
            "One of them leaves something behind that outlasts a run. Undo that in the config's setup, and try again."
                .to_owned(),
        ],
    };
    if let Some(Cause::Culprits(culprits, _)) = &cause {
        let names = culprits.iter().map(|id| scene.suspects[id.0].recorded.result.name.to_string().into());
        result.notes_mut().culprits = names.collect();
    }
    // Such a failure cannot be tried with no test at all, so "alone" was with one, which may be the culprit.
    if let (Some(Cause::Itself(rate)), Some(other)) = (&cause, scene.with_another_test(record)) {
        let (name, other_name) = (&scene.failure.result.name, &other.failure.result.name);
        if fails_in_any_run(runner, &other, RUNS_WITH_ANOTHER * rate.runs / rate.failures)? {
            lines.push(format!("It does so after {name}, and after {other_name} too."));
        } else {
            let Rate { failures, runs } = rate;
            lines = vec![format!("It fails in {failures} of {runs} runs with"), format!("  {name}")];
            lines.push(format!("and never with {other_name} in its place."));
            result.notes_mut().culprits = vec![name.to_string().into()];
        }
    }
    lines.push(format!("The search took {}.", count((runner.trials - trials_before) as usize, "run")));
    Ok(Finding { result, lines })
}

fn fails_in_any_run(runner: &mut Runner, scene: &Scene<'_>, runs: u32) -> Result<bool, Halt> {
    for _ in 0..runs {
        if runner.run(scene, &[], Timing::Recorded)?.result.verdict().is_failure() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn describe(cause: &Cause, scene: &Scene<'_>, command: &[String]) -> Vec<String> {
    let line = match *cause {
        Cause::Culprits(ref culprits, rate) => return describe_culprits(culprits, rate, scene, command),
        Cause::Itself(Rate { failures, runs }) if failures == runs => {
            format!("It always fails, even alone: {failures} of {runs} runs.")
        }
        Cause::Itself(Rate { failures, runs }) => {
            format!("It fails at random, alone: {failures} of {runs} runs ({}%).", (100 * failures / runs).max(1))
        }
        Cause::NeverFailed { runs_with_all: 0 } => {
            "Culprit not found: it passes alone, and no test that ran before or beside it can be tried.".to_owned()
        }
        Cause::NeverFailed { runs_with_all } => {
            format!("Culprit not found: it passes alone, and passed {runs_with_all} times with all the others.")
        }
        Cause::Unclear => "Culprit not found: it failed again, but no set of tests makes it fail reliably.".to_owned(),
    };
    vec![line]
}

fn describe_culprits(culprits: &[SuspectId], rate: Rate, scene: &Scene<'_>, command: &[String]) -> Vec<String> {
    let Rate { failures, runs } = rate;
    let mut lines = vec![format!("It fails only with others: in {failures} of {runs} runs with")];
    let failure = scene.outside.unwrap_or(scene.failure);
    let name = failure.instance.map_or(failure.result.name.clone(), |instance| instance.name());
    let mut words = command.to_vec();
    words.push(format!("--filter=^{}$", regex::escape(&name.to_string())));
    for suspect in culprits.iter().map(|id| &scene.suspects[id.0]) {
        let relation = match suspect.relation {
            Relation::Before if suspect.recorded.batch == scene.failure.batch => "before it, in the same process",
            Relation::Before => "before it",
            Relation::Beside => "beside it",
        };
        let cards = suspect.recorded.lease().map(|lease| format!(", on {}", lease.devices.join(" and ")));
        lines.push(format!("  {} ({relation}{})", suspect.recorded.result.name, cards.unwrap_or_default()));
        words.push(format!("--only-with={}", suspect.recorded.result.name));
    }
    words.extend((failures < runs).then(|| format!("--stress={RUNS_TO_SHOW}")));
    lines.extend(["To see it fail:".to_owned(), format!("  {}", ci::arguments::quote(&words))]);
    lines
}
