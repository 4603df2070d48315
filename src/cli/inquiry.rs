//! The options and tasks that the flags for finding a cause stand for.

use super::cause::Tool;
use super::flags::Flags;
use super::forward::Typed;
use crate::cause::Method;
use crate::ci::arguments;
use crate::format::wrapper::{Sanitizer, Wrapper};
use crate::invocation::{Inquiry, Task};
use crate::plan::Mode;
use anyhow::{Result, ensure};

/// The options that the command printed by `--bisect` leaves out.
const NOT_PRINTED: [&str; 13] = [
    "bisect",
    "only-with",
    "filter",
    "filter-out",
    "filter-failed",
    "rerun-failed",
    "max-time",
    "output",
    "xunit-xml-output",
    "resultdb-output",
    "time-trace-output",
    "html",
    "ignore-fail",
];

impl Flags {
    pub fn wrapper(&self) -> Result<Option<Wrapper>> {
        let sanitizer = self.cause.sanitize.map(|tool| match tool {
            Tool::Memcheck => Sanitizer::Memcheck,
            Tool::Racecheck => Sanitizer::Racecheck,
            Tool::Initcheck => Sanitizer::Initcheck,
            Tool::Synccheck => Sanitizer::Synccheck,
        });
        Wrapper::new(self.cause.run_under.as_deref(), sanitizer, &self.execution.path)
    }

    /// The task of `--replay`, `--bisect` or `--shell`, if one was given.
    pub fn cause_task(&self, typed: &Typed) -> Result<Option<Task>> {
        let flags = &self.cause;
        ensure!(!flags.is_used() || self.ci.mode != Mode::BuildOnly, "--mode build-only runs no test to look into");
        if flags.shell {
            return Ok(Some(Task::Shell(Box::new(self.run_options()?))));
        }
        let Some(results) = flags.replay.clone().or(flags.bisect.clone()) else { return Ok(None) };
        let mut method = Method::Replay;
        if flags.bisect.is_some() {
            let mut words = vec!["rlit".to_owned()];
            words.extend(self.paths.iter().map(|path| arguments::path(path)).collect::<Result<Vec<_>>>()?);
            words.extend(typed.options_without(&NOT_PRINTED)?);
            words.push(format!("--replay={}", arguments::text(results.as_os_str())?));
            method = Method::Bisect(words);
        }
        let inquiry = Inquiry { results, method, only_with: flags.only_with.clone() };
        Ok(Some(Task::FindCause(inquiry, Box::new(self.run_options()?))))
    }
}
