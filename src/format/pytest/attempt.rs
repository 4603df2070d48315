//! From what a worker said of a case, or from how it ended, to an attempt.

use super::protocol::{Ended, Outcome};
use crate::format::cases::adapter::{CaseRun, State};
use crate::format::cases::attempt::{Ending, Judge, log_of};
use rlit_base::symptom::Symptoms;
use rlit_base::units::Bytes;
use rlit_os::BoundedOutput;
use rlit_verdict::{Attempt, Verdict};
use std::sync::Arc;
use std::time::Duration;

/// A traceback may be this many times as long as a block of output.
const TRACEBACK_BLOCKS: usize = 8;

/// What judging one case takes besides its result.
pub struct Examined<'a> {
    pub judge: Judge<'a>,
    /// See [`Wanted`](crate::format::cases::Wanted).
    pub no_device: Option<&'a Arc<str>>,
    /// Gives the command that runs the case alone.
    pub command: &'a dyn Fn() -> String,
    pub output_limit: usize,
}

impl Examined<'_> {
    fn bounded(&self, text: &[u8], blocks: usize) -> Vec<u8> {
        let mut kept = BoundedOutput::new(self.output_limit.saturating_mul(blocks), None);
        kept.push(text);
        kept.finish().text
    }

    /// `console` is what the case printed and pytest did not capture. Also says whether its worker's device context is
    /// spoiled.
    pub fn ended(&self, ended: &Ended, console: &[u8]) -> (Attempt, bool) {
        let output = [ended.output.as_bytes(), console].concat();
        let fault = ended.fault.as_ref().map(|fault| format!("The case left its device context spoiled: {fault}\n"));
        let fault = fault.unwrap_or_default();
        let state = match ended.outcome {
            // Under pytest, such a case passes and the cases after it fail.
            Outcome::Passed if !fault.is_empty() => State::Failed,
            Outcome::Passed => State::Passed,
            Outcome::Failed => State::Failed,
            Outcome::Skipped => State::skipped(&ended.reason, "skipped"),
            Outcome::Xfailed => State::ExpectedFailure,
            Outcome::Xpassed => State::UnexpectedPass,
            Outcome::Unreported => State::SetUpFailed,
        };
        let has_failed = matches!(state, State::Failed | State::ExpectedFailure);
        let mut evidence = output.clone();
        for line in [&ended.messages, &fault].into_iter().filter(|line| !line.is_empty()) {
            evidence.extend(format!("\n{line}\n").bytes());
        }
        let is_spoiled = !fault.is_empty() || (has_failed && self.judge.shows_spoiled_context(&evidence));
        let run = CaseRun::new(String::new(), state, evidence);
        let mut attempt = self.judge.of_run(run, self.no_device, None, String::new);

        let remark = match ended.outcome {
            Outcome::Skipped => format!("Skipped: {}\n", ended.reason),
            Outcome::Xfailed => format!("The case is marked xfail: {}\n", ended.reason),
            Outcome::Unreported => "pytest gave no report on this case.\n".to_owned(),
            _ => String::new(),
        };
        let text = self.bounded(ended.text.as_bytes(), TRACEBACK_BLOCKS);
        let body = [text, self.bounded(&output, 1), remark.into(), fault.into()].concat();
        attempt.output = if body.is_empty() { body } else { log_of(&(self.command)(), &body) };
        attempt.elapsed = Duration::try_from_secs_f64(ended.seconds).unwrap_or_default().max(Duration::from_micros(1));
        if ended.outcome == Outcome::Skipped {
            let patterns = self.judge.0.out_of_memory_patterns.as_deref();
            attempt.extra_mut().symptoms |= Symptoms::in_skip_message(&ended.reason, patterns);
            attempt.extra_mut().never_began = ended.is_declared;
        }
        if ended.pooled > 0 {
            attempt.extra_mut().pooled = Some(Bytes(ended.pooled));
        }
        if *attempt.verdict() != Verdict::Pass {
            let failed_at = ended.at.clone().filter(|_| attempt.verdict().is_failure());
            (attempt.extra_mut().failed_at, attempt.extra_mut().was_complete) = (failed_at, true);
        }
        (attempt, is_spoiled)
    }

    /// For the case during which the process ended, having printed `output`.
    pub fn unfinished(&self, output: Vec<u8>, ending: Ending) -> Attempt {
        let shown = self.bounded(&output, TRACEBACK_BLOCKS);
        let run = CaseRun::new(String::new(), State::Unfinished, output);
        let mut attempt = self.judge.of_run(run, self.no_device, Some(ending), String::new);
        attempt.output = log_of(&(self.command)(), &shown);
        attempt.output.extend(format!("The process ended during this case.\n{}", ending.describe()).bytes());
        attempt
    }

    /// For a case whose worker could not take it, for the reason `why`, having printed `output`.
    pub fn unserved(&self, output: &[u8], why: &str) -> Attempt {
        let log = [log_of(&(self.command)(), &self.bounded(output, 1)), why.into()].concat();
        self.judge.attempt(Verdict::Unresolved, log, &[output, why.as_bytes()].concat(), self.no_device)
    }
}

/// For a case that pytest would not have come to.
pub fn not_run(why: &Arc<str>) -> Attempt {
    let mut attempt = Attempt::new(Verdict::Skipped(why.clone().into()), format!("{why}\n"));
    attempt.extra_mut().never_began = true;
    attempt
}
