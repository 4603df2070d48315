//! From one suite to many machines, and back to one report. `docs/ci.md` is the manual.

pub mod archive;
pub mod arguments;
pub mod compare;
pub mod guards;
pub mod matrix;
pub mod merge;
pub mod shard;
pub mod slurm;
pub mod timings;

use crate::backend::Spec;
use crate::format::Instance;
use rlit_verdict::{TestResult, Verdict};

/// Whether a test with this verdict was really tried.
fn ran(verdict: &Verdict) -> bool {
    !matches!(verdict, Verdict::Excluded | Verdict::Skipped(_) | Verdict::Unsupported(_) | Verdict::Unresolved)
}

/// Whether a result's time says how long the test takes.
fn is_timed(result: &TestResult) -> bool {
    let is_cached = result.notes.as_ref().is_some_and(|notes| notes.cached);
    !is_cached && !matches!(result.verdict(), Verdict::Excluded | Verdict::Skipped(_))
}

/// Whether a test was compiled, and for want of a device or under `--mode build-only` not run.
fn was_only_built(result: &TestResult) -> bool {
    !result.verdict().is_failure() && result.last.extra.as_ref().is_some_and(|extra| extra.built)
}

/// The settings of the backend that a named instance runs on.
fn spec_of(instance: &Instance) -> Option<&Spec> {
    let target = instance.target.as_ref().filter(|_| instance.named)?;
    let mut specs = instance.test.config().backends.iter();
    specs.find(|spec| *spec.name == *target.backend).map(|spec| &**spec)
}

/// A list under a heading with its length, or nothing if it is empty.
fn section(heading: &str, lines: &[String]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    format!("\n{heading} ({}):\n  {}\n", lines.len(), lines.join("\n  "))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
