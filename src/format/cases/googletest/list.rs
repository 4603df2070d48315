//! Asks a GoogleTest program for the names of its cases.

use super::results;
use crate::format::cases::listing::{Command, ListingError};
use serde::Deserialize;
use std::ffi::OsString;
use std::time::Duration;

#[derive(Deserialize)]
struct File {
    testsuites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Suite {
    name: String,
    testsuite: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
}

/// The names come from GoogleTest's JSON file, in which the program's own output has no part. Its text is read only if
/// there is no such file, as with a version before 1.8.1, or a program in a container.
pub fn names(mut command: Command, limit: Option<Duration>) -> Result<Vec<String>, ListingError> {
    let scratch = tempfile::Builder::new().prefix("rlit-cases-").tempdir();
    let scratch = scratch.map_err(|error| ListingError::because(format!("there is no temporary folder: {error}")))?;
    let (flag, path) = ("--gtest_list_tests", scratch.path().join("cases.json"));
    command.env.insert("GTEST_OUTPUT".into(), OsString::from_iter(["json:".as_ref(), path.as_os_str()]));
    let text = command.with([flag]).list(flag, limit, |captured| captured.status == 0)?;
    let Some(file) = std::fs::read(path).ok().and_then(|json| results::from_json::<File>(&json)) else {
        return Ok(names_in_text(&String::from_utf8_lossy(&text)));
    };
    let of_suite = |Suite { name, testsuite }| testsuite.into_iter().map(move |case| format!("{name}.{}", case.name));
    Ok(file.testsuites.into_iter().flat_map(of_suite).collect())
}

/// A suite is a line that ends in a dot, its cases are indented, and either may be followed by a comment.
/// Whatever could be a case is taken for one: a false name fails for not running, but a lost one would go unnoticed.
fn names_in_text(listing: &str) -> Vec<String> {
    let mut suite = None;
    let mut cases = Vec::new();
    for line in listing.lines() {
        let text = line.split("  # ").next().unwrap_or(line).trim_end();
        match text.strip_prefix("  ") {
            Some(name) if is_name(name) => cases.extend(suite.map(|suite| format!("{suite}{name}"))),
            _ => suite = suite_at_end(text).or(suite),
        }
    }
    cases
}

/// Only the name of a type, which follows a `/`, can bring spaces into a name. A sentence has them earlier.
fn is_name(text: &str) -> bool {
    !text.split('/').next().unwrap_or(text).contains(' ')
}

/// The suite's name with its dot, after any text that the program printed without ending its line.
fn suite_at_end(line: &str) -> Option<&str> {
    let name = line.strip_suffix('.').filter(|name| !name.ends_with('.'))?;
    let before_type = name.split('/').next().unwrap_or(name);
    Some(&line[before_type.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_gives_full_names_without_comments_or_banners() {
        let listing = "Found 2 devices.\n  card 0\nDevices:\n  card 1\nA.\n  one\nT/unsigned int.  # TypeParam = x\n  \
                       p/1  # GetParam() = 4\n\n  leaks: 0\n";
        assert_eq!(names_in_text(listing), ["A.one", "T/unsigned int.p/1"]);
    }

    #[test]
    fn text_in_the_midst_of_a_listing_loses_no_case() {
        assert_eq!(names_in_text("Using device 0: A.\n  one\n[log] ready\n  two\n"), ["A.one", "A.two"]);
    }
}
