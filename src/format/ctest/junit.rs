//! ctest's words for how an entry ended, as its JUnit file has them.

use super::entry::Entry;
use super::output::Collected;
use rlit_verdict::{AsCTest, Verdict};

/// How the log starts of an entry that could not be started, and of one whose fixture failed.
pub const NOT_STARTED: &str = "The test did not run:";
pub const FAILED_FIXTURE: &str = "Not run: it depends on";

/// A part of each cause that follows [`NOT_STARTED`], and what ctest calls that cause.
const CAUSES: [(&str, &str); 7] = [
    ("cannot find its program", "Unable to find executable"),
    ("its required file", "Required Files Missing"),
    ("its working directory", "Failed to change working directory"),
    ("the test is not available", "Missing Configuration"),
    ("TIMEOUT_SIGNAL_", "Invalid Test Properties"),
    ("cannot start", "Failed to start"),
    ("resource", "Insufficient resources"),
];

const CRASHES: [(&str, &str); 8] = [
    ("SIGSEGV", "SEGFAULT"),
    ("SIGILL", "ILLEGAL"),
    ("SIGINT", "INTERRUPT"),
    ("SIGFPE", "NUMERICAL"),
    ("SIGBUS", "Bus error"),
    ("SIGABRT", "Subprocess aborted"),
    ("SIGKILL", "Subprocess killed"),
    ("SIGTERM", "Subprocess terminated"),
];

/// ctest's message for an UNRESOLVED entry with this log, if ctest would call it "Not Run".
pub fn why_not_started(log: &str) -> Option<&'static str> {
    if log.starts_with(FAILED_FIXTURE) {
        return Some("Fixture dependency failed");
    }
    let cause = log.strip_prefix(NOT_STARTED)?;
    Some(CAUSES.iter().find(|(ours, _)| cause.contains(ours)).map_or("Failed to start", |(_, theirs)| theirs))
}

/// For an entry whose program ended with `status`.
pub fn account(entry: &Entry, verdict: &Verdict, status: i32, output: &Collected) -> AsCTest {
    let status = match verdict {
        Verdict::Fail if status < 0 => {
            let signal = rlit_os::signal_name(status.wrapping_neg());
            Some(CRASHES.iter().find(|(name, _)| *name == signal).map_or(signal, |(_, word)| word.to_string()))
        }
        Verdict::Skipped(_) => Some(match output.text.first_match(&entry.properties.skip_expressions) {
            Some(_) => "SKIP_REGULAR_EXPRESSION_MATCHED".to_owned(),
            None => format!("SKIP_RETURN_CODE={status}"),
        }),
        _ => None,
    };
    AsCTest { status, output: entry.tree.settings.for_junit(&output.excerpt, *verdict == Verdict::Pass) }
}
