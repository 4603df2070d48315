//! What rlit tells a worker about a test, and the result that comes back. `rlit_bridge/running.py` is the other side.

use super::work::FormatConditions;
use crate::format::Instance;
use rlit_verdict::{Attempt, CustomCode, TestResult, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// Starts a test.
#[derive(Serialize)]
pub struct Order<'a> {
    pub test: Value,
    /// Added to the config's environment.
    pub variables: BTreeMap<String, String>,
    #[serde(flatten)]
    pub conditions: &'a FormatConditions,
    /// Seconds for each script; 0 is no limit.
    pub timeout: u32,
    pub rule_sets_retries: bool,
    pub builds_only: bool,
    /// The worker must ask before the format starts a process itself, and say how that ended.
    pub watch_processes: bool,
    /// The worker must pass on what such a process prints, as it comes.
    pub live: bool,
}

/// The answer to a worker that has a script to run or a process to start.
#[derive(Serialize)]
pub struct Answer<'a> {
    /// The test has its verdict, and the format must not go on.
    pub stop: bool,
    /// The variables that every program must have from now on.
    pub pinning: &'a [(String, String)],
    /// How the script went in rlit's shell. With `None`, the worker goes ahead by itself.
    pub ran: Option<ScriptResult>,
}

/// What lit's `executeScript` returns.
#[derive(Serialize)]
pub struct ScriptResult {
    pub stdout: String,
    pub stderr: String,
    pub status: i32,
    /// A message, if the time limit was reached.
    pub timeout: Option<String>,
}

/// A `lit.Test.Result`.
#[derive(Deserialize)]
pub struct FormatResult {
    code: String,
    label: String,
    is_failure: bool,
    pub output: String,
    elapsed: f64,
    metrics: serde_json::Map<String, Value>,
    micro: Vec<(String, FormatResult)>,
    /// By their paths in the suite.
    #[serde(default)]
    cases: Vec<(String, FormatResult)>,
}

impl FormatResult {
    pub fn is_timeout(&self) -> bool {
        self.code == Verdict::Timeout.code()
    }

    /// The verdict is the format's, with the XFAIL lines that it read already applied.
    pub fn into_attempt(self, instance: &Instance) -> Attempt {
        let first_line = self.output.lines().map(str::trim).find(|line| !line.is_empty());
        let reason = first_line.unwrap_or("the test format gave no reason");
        let verdict = Verdict::from_code(&self.code, reason.into()).unwrap_or_else(|| {
            Verdict::Custom(Arc::new(CustomCode { name: self.code, label: self.label, is_failure: self.is_failure }))
        });
        let mut attempt = Attempt::new(verdict, self.output);
        attempt.elapsed = Duration::try_from_secs_f64(self.elapsed).unwrap_or_default();
        if !(self.metrics.is_empty() && self.micro.is_empty() && self.cases.is_empty()) {
            let inner = |(path, reported): (String, FormatResult)| -> TestResult {
                let mut result = instance.result(reported.into_attempt(instance));
                result.name.path = path.into();
                result
            };
            let micro = (self.micro.into_iter()).map(|(key, it)| (format!("{}:{key}", instance.test.path), it));
            let extra = attempt.extra_mut();
            extra.metrics = self.metrics;
            extra.micro = micro.map(inner).collect();
            extra.cases = self.cases.into_iter().map(inner).collect();
        }
        attempt
    }
}
