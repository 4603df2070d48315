//! Reads what `compute-sanitizer` wrote.
//!
//! Each of its lines starts with nine equals signs. A message is a heading and the indented lines below it.

use regex::Regex;
use rlit_base::diag::Location;
use std::path::Path;
use std::sync::LazyLock;

const PREFIX: &str = "=========";

/// The starts of the headings that say nothing against the program's use of the device.
const HARMLESS: [&str; 7] = [
    "COMPUTE-SANITIZER",
    "ERROR SUMMARY: 0 errors",
    "RACECHECK SUMMARY: 0 hazards",
    "LEAK SUMMARY: 0 bytes",
    "Target application returned an error",
    "Target application terminated before first instrumented API call",
    // This follows an error of its own.
    "Default timeout can be adjusted",
];

/// The tool says this of a program that a signal killed. With no driver it also says it, without having run the
/// program, and then exits with 0.
const PROCESS_DIED: &str = "Error: process didn't terminate successfully";

/// Parts of the paths of headers that come with a compiler or with the toolkit.
const TOOLCHAIN_FOLDERS: [&str; 4] = ["/usr/include/", "/usr/local/cuda", "/opt/cuda/", "-linux/include/"];

/// The first thing that the sanitizer has against a program.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub heading: String,
    /// The innermost place in the user's own code. Only a program built with `-lineinfo` or `-g` has one.
    pub at: Option<Location>,
    pub kind: Kind,
}

/// The most telling comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bug,
    /// The tool could not do its work, so nothing is known about the program.
    ToolFailure,
    /// The tool counted errors, and described none.
    Summary,
    /// The tool did not start the program, was killed, or failed without a word.
    Unfinished,
    /// The program did not run to its end. That explains a failure, and makes a pass worthless.
    ProcessDied,
}

/// A heading that is not known to be harmless counts, so that a new kind of report cannot pass unseen.
pub fn first_finding(text: &str) -> Option<Finding> {
    let lines: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix(PREFIX)).collect();
    // A test's own rule of equals signs is no message.
    let is_heading = |line: &str| line.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let messages = lines.chunk_by(|_, next| !is_heading(next)).filter(|message| is_heading(message[0]));
    messages.filter_map(finding_in).min_by_key(|finding| finding.kind)
}

fn finding_in(message: &[&str]) -> Option<Finding> {
    let heading = message[0].trim();
    let is_race = heading.contains("Race reported") || heading.contains("hazard");
    if HARMLESS.iter().any(|start| heading.starts_with(start)) || (heading.starts_with("Warning") && !is_race) {
        return None;
    }
    let places: Vec<_> = message.iter().filter_map(|line| place_in(line)).collect();
    let is_own = |place: &&Location| !TOOLCHAIN_FOLDERS.iter().any(|it| place.file.to_string_lossy().contains(it));
    let at = places.iter().find(is_own).or(places.first()).cloned();
    let kind = if heading.starts_with(PROCESS_DIED) {
        Kind::ProcessDied
    } else if heading.contains("SUMMARY:") {
        Kind::Summary
    } else if !is_race && at.is_none() && (heading.starts_with("Error") || heading.starts_with("Internal")) {
        Kind::ToolFailure
    } else {
        Kind::Bug
    };
    Some(Finding { heading: heading.to_owned(), at, kind })
}

/// The place in `at kernel(int *)+0x70 in /src/a.cu:12`, or in the older `at 0x70 in /src/a.cu:12:kernel(int *)`.
fn place_in(line: &str) -> Option<Location> {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" in (.+?\.\w+):(\d+)(?:$|[: ])").expect("the expression is valid"));
    let found = PLACE.captures(line.trim_end())?;
    // A host frame names its binary first: `main [0x8a5] in app`.
    let file = found[1].rsplit("] in ").next()?;
    Some(Location { file: Path::new(file).to_owned(), line: found[2].parse().ok()? })
}

/// What is wrong with one start of the tool, given its status and the program's. `None` stands for one that never came.
pub fn finding_in_statuses(tool: Option<i32>, program: Option<i32>) -> Option<Finding> {
    let heading = match (tool, program) {
        (None, _) => "the tool was killed".to_owned(),
        (Some(tool), None) => format!("the tool exited with {tool} and did not run the program to its end"),
        // It is known to give 0 for a program that fails before its first CUDA call.
        (Some(tool), Some(program)) if tool != program && (program == 0 || tool >= 125) => {
            format!("the tool exited with {tool}, but the program with {program}")
        }
        _ => return None,
    };
    Some(Finding { heading, at: None, kind: Kind::Unfinished })
}

/// Whether a program's own output holds a report, as it does if the tool's log was sent elsewhere.
pub fn is_in_output(output: &str) -> bool {
    output.contains("========= COMPUTE-SANITIZER") || output.contains("========= ERROR SUMMARY")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `lines` are as version 2025.3 wrote them for `tools/sanitizer_bugs.cu`, less their prefix and with shorter paths.
    fn read(lines: &[&str]) -> Option<(Kind, Option<String>)> {
        let text =
            String::from_iter(["COMPUTE-SANITIZER"].iter().chain(lines).map(|line| format!("{PREFIX} {line}\n")));
        first_finding(&text).map(|finding| (finding.kind, finding.at.map(|at| at.to_string())))
    }

    #[test]
    fn a_bug_is_placed_in_the_users_own_code() {
        let memcheck = [
            "Invalid __global__ write of size 4 bytes",
            "    at writes_past_the_end(int *)+0x70 in /my src/bugs.cu:9",
            "    by thread (63,0,0) in block (0,0,0)",
            "        Host Frame: main [0x9ef0] in bugs",
            "",
            "ERROR SUMMARY: 3 errors",
        ];
        let racecheck = [
            "Error: Race reported between Write access at races(int *)+0xa0 in /src/bugs.cu:14",
            "    and Read access at races(int *)+0xb0 in /src/bugs.cu:15 [256 hazards]",
        ];
        let synccheck = [
            "Barrier error detected. Invalid arguments.",
            "    at __syncwarp(unsigned int)+0xa0 in /usr/local/cuda/targets/x86_64-linux/include/sm_30_intrinsics.hpp:110",
            "    by thread (0,0,0) in block (0,0,0)",
            "        Device Frame: syncs_with_a_wrong_mask(int *)+0x90 in /src/bugs.cu:23",
        ];
        assert_eq!(read(&memcheck), Some((Kind::Bug, Some("/my src/bugs.cu:9".into()))));
        assert_eq!(read(&racecheck), Some((Kind::Bug, Some("/src/bugs.cu:14".into()))));
        assert_eq!(read(&synccheck), Some((Kind::Bug, Some("/src/bugs.cu:23".into()))));
    }

    #[test]
    fn only_known_messages_leave_a_pass_standing() {
        assert_eq!(read(&["Target application returned an error", "ERROR SUMMARY: 0 errors"]), None);
        assert_eq!(read(&["RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"]), None);
        assert_eq!(read(&["Target application terminated before first instrumented API call"]), None);
        assert_eq!(read(&[PROCESS_DIED, "ERROR SUMMARY: 0 errors"]), Some((Kind::ProcessDied, None)));
        let gave_up =
            ["Error: No attachable process found. compute-sanitizer timed-out.", "Default timeout can be adjusted"];
        assert_eq!(read(&gave_up), Some((Kind::ToolFailure, None)));
        assert_eq!(read(&["ERROR SUMMARY: 10 errors"]), Some((Kind::Summary, None)));
        assert_eq!(read(&["Some new kind of report"]), Some((Kind::Bug, None)));
    }
}
