//! From what a framework said of a case to an attempt: its verdict, its log and its symptoms.

use super::adapter::{CaseRun, Conclusion, State};
use super::listing::CaseId;
use crate::config::Config;
use regex::bytes::Regex;
use rlit_base::symptom::Symptoms;
use rlit_os as os;
use rlit_verdict::{Attempt, Verdict};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// A case that a batch is to run.
pub struct Wanted {
    pub case: CaseId,
    pub time_limit: Option<Duration>,
    /// Why its target has no device, if that excuses a failure for want of one.
    pub no_device: Option<Arc<str>>,
}

/// How a process ended.
#[derive(Clone, Copy)]
pub struct Ending {
    /// The exit status, or -N for death by signal N.
    pub status: i32,
    /// The time limit that it was killed for exceeding.
    pub exceeded: Option<Duration>,
}

impl Ending {
    pub fn verdict(self) -> Verdict {
        if self.exceeded.is_some() { Verdict::Timeout } else { Verdict::Fail }
    }

    /// Whether the program itself chose to exit.
    fn is_orderly(self) -> bool {
        self.status >= 0 && self.exceeded.is_none()
    }

    /// The last lines of a log.
    pub fn describe(self) -> String {
        let cause = match self.exceeded {
            Some(limit) => format!("Reached timeout of {} seconds\n", limit.as_secs()),
            None if self.status < 0 => format!("killed by {}\n", os::signal_name(-self.status)),
            None => String::new(),
        };
        format!("--\nexit: {}\n--\n{cause}", self.status)
    }
}

/// The pattern of a failed comparison of a status with that of success, which shows the status as one of `numbers`.
fn compared_status(numbers: &str) -> String {
    let number = format!(r"(Which is: |with expansion:\s+(0 == )?)({numbers})\b");
    let success = r"\b((hip|cuda)Success|CUDA_SUCCESS)\b";
    format!(r"{success}([^\n]*\n){{1,4}}?\s*{number}|{number}\s+{success}")
}

/// Whether a failure's output is what a program gets when there is no device. Some of these signs have other causes
/// too, so they count only where rlit has itself found no device.
pub fn says_no_device(output: &[u8]) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        // HIP 5 answers most calls with "invalid device".
        let invalid_device = r"\b(hip|cuda)ErrorInvalidDevice\b|invalid device ordinal";
        Regex::new(&format!("(?-u){invalid_device}|{}", compared_status("35|100|101"))).unwrap()
    });
    Symptoms::in_output(output, None).no_device || SIGNS.is_match(output)
}

/// Judges cases by their folder's config.
#[derive(Clone, Copy)]
pub struct Judge<'a>(pub &'a Config);

impl Judge<'_> {
    pub fn symptoms(self, output: &[u8]) -> Symptoms {
        Symptoms::in_output(output, self.0.out_of_memory_patterns.as_deref())
    }

    /// The first line of `output` that one of the config's `skip-patterns` matches.
    pub fn skip_line(self, output: &[u8]) -> Option<String> {
        let patterns = self.0.skip_patterns.as_ref()?;
        let line = output.split(|&byte| byte == b'\n').find(|line| patterns.is_match(line))?;
        Some(String::from_utf8_lossy(line).trim().to_owned())
    }

    /// Whether the verdict could change if the output nearby turned out to be the case's own.
    pub fn depends_on_nearby(self, run: &CaseRun) -> bool {
        if run.nearby.is_empty() || matches!(run.state, State::Skipped(_)) {
            return false;
        }
        let may_skip = self.skip_line(&run.nearby).is_some() && self.skip_line(&run.output).is_none();
        let both = || [&run.output[..], &run.nearby].concat();
        let signs = |output: &[u8]| (self.symptoms(output), says_no_device(output));
        may_skip || (run.state.fails_program() && signs(&both()) != signs(&run.output))
    }

    /// Whether a failure shows an error that leaves the process's device context unusable, as an illegal address does.
    pub fn shows_spoiled_context(self, output: &[u8]) -> bool {
        static STATUS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!("(?-u){}", compared_status("214|70[02]|71[04-9]|999"))).unwrap());
        let symptoms = self.symptoms(output);
        (symptoms.device_fault || STATUS.is_match(output)) && !symptoms.out_of_memory && !symptoms.no_device
    }

    /// The attempt for one run of a case. `ending` is given if the process has ended; `command` runs the case alone.
    /// `no_device` is that of [`Wanted`].
    pub fn of_run(
        self,
        run: CaseRun,
        no_device: Option<&Arc<str>>,
        ending: Option<Ending>,
        command: impl Fn() -> String,
    ) -> Attempt {
        let ending = ending.filter(|_| run.state == State::Unfinished);
        let skip_line = self.skip_line(&run.output).filter(|_| ending.is_none_or(Ending::is_orderly));
        let (verdict, remark) = match (&run.state, skip_line) {
            (State::Skipped(message), _) => (Verdict::Skipped(message.as_str().into()), ""),
            (_, Some(line)) => (Verdict::Skipped(line.into()), ""),
            (State::Passed, None) => (Verdict::Pass, ""),
            (State::Failed | State::FailedOrSkipped, None) => (Verdict::Fail, ""),
            (State::ExpectedFailure, None) => (Verdict::XFail, ""),
            (State::UnexpectedPass, None) => (Verdict::XPass, "The case is marked [!shouldfail], and passed.\n"),
            (State::SetUpFailed, None) => (Verdict::Unresolved, "The case did not run, because its set-up failed.\n"),
            (State::Unfinished, None) => {
                (ending.map_or(Verdict::Fail, Ending::verdict), "The process ended during this case.\n")
            }
        };
        if verdict == Verdict::Pass {
            return self.pass(&run, command);
        }
        let mut log = log_of(&command(), &run.output);
        if !run.nearby.is_empty() {
            log.extend_from_slice(b"Printed at about this time, perhaps by other cases:\n");
            log.extend_from_slice(run.nearby.trim_ascii_end());
            log.push(b'\n');
        }
        log.extend_from_slice(remark.as_bytes());
        log.extend(ending.map(Ending::describe).unwrap_or_default().bytes());
        self.attempt(verdict, log, &run.output, no_device)
    }

    /// A case that finds too little memory may say so, leave its work undone, and pass.
    fn pass(self, run: &CaseRun, command: impl Fn() -> String) -> Attempt {
        let log = if run.output.is_empty() { Vec::new() } else { log_of(&command(), &run.output) };
        let mut attempt = Attempt::new(Verdict::Pass, log);
        if [&run.output, &run.nearby].iter().any(|output| !output.is_empty() && self.symptoms(output).out_of_memory) {
            attempt.extra_mut().symptoms.out_of_memory = true;
        }
        attempt
    }

    /// The attempt for a case that a process was to run and never began.
    pub fn never_began(self, conclusion: &Conclusion, ending: Ending, wanted: &Wanted, command: &str) -> Attempt {
        let skip = conclusion.skipped_all.clone().or_else(|| self.skip_line(&conclusion.output));
        let (verdict, remark) = match skip.filter(|_| ending.is_orderly()) {
            Some(message) => (Verdict::Skipped(message.into()), ""),
            None if conclusion.completed && conclusion.failures.is_none() => {
                (Verdict::Unresolved, "The program listed this case, but did not run it when asked to.\n")
            }
            None => (Verdict::Unresolved, "The process ended before this case began.\n"),
        };
        let mut log = log_of(command, &conclusion.output);
        log.extend_from_slice(remark.as_bytes());
        log.extend(ending.describe().bytes());
        self.attempt(verdict, log, &conclusion.output, wanted.no_device.as_ref())
    }

    /// An attempt with the facts that the program's `output` shows. `no_device` is that of [`Wanted`].
    pub fn attempt(self, verdict: Verdict, log: Vec<u8>, output: &[u8], no_device: Option<&Arc<str>>) -> Attempt {
        let has_failed = matches!(verdict, Verdict::Fail | Verdict::Unresolved);
        let (mut attempt, symptoms) = (Attempt::new(verdict, log), self.symptoms(output));
        if let Some(reason) = no_device.filter(|_| has_failed && says_no_device(output)) {
            attempt.extra_mut().lacked_device = Some(reason.clone().into());
        }
        if symptoms != Symptoms::default() {
            attempt.extra_mut().symptoms = symptoms;
        }
        attempt
    }
}

/// The start of a log, in lit's form.
pub fn log_of(command: &str, output: &[u8]) -> Vec<u8> {
    let mut log = format!("Script:\n--\n{command}\n--\n").into_bytes();
    if !output.trim_ascii().is_empty() {
        log.extend_from_slice(output.trim_ascii_end());
        log.extend_from_slice(b"\n\n");
    }
    log
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_device_shows_as_a_name_or_as_a_compared_status() {
        for (output, expected) in [
            ("hipErrorInvalidDevice\n", true),
            ("hipErrorInvalidDeviceFunction\n", false),
            ("values:\n  hipSuccess\n    Which is: 0\n  hipMalloc(&p, 4)\n    Which is: 100\n", true),
            ("values:\n  cudaFree(p)\n    Which is: 35\n  cudaSuccess\n    Which is: 0\n", true),
            ("  hipFree(p) == hipSuccess\nwith expansion:\n  100 == 0\n", true),
            ("values:\n  hipSuccess\n    Which is: 0\n  hipMalloc(&p, 4)\n    Which is: 1\n", false),
            ("values:\n  sum\n    Which is: 100\n  4\n", false),
        ] {
            assert_eq!(says_no_device(output.as_bytes()), expected, "{output}");
        }
    }
}
