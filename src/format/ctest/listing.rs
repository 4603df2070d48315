//! Asks the project's own `ctest` for the entries and the settings of a build tree.

use crate::os::{self, Env};
use crate::{diag, text};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The file that makes a folder a CTest tree.
pub const TEST_FILE: &str = "CTestTestfile.cmake";

/// A tree may run its test programs to discover their cases while it is listed, so the limit is generous.
const TIME_LIMIT: Duration = Duration::from_secs(3600);
const SIZE_LIMIT: usize = 1 << 30;

/// A version of CMake: major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

pub struct Listing {
    pub version: Version,
    pub tests: Vec<ListedTest>,
    /// The variables that the tree's own files set, and with `None` those that they removed.
    pub variables: Vec<(String, Option<String>)>,
    /// The commands of `CTEST_CUSTOM_PRE_TEST` and `CTEST_CUSTOM_POST_TEST`.
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// The CMake variable `CTEST_RESOURCE_SPEC_FILE`.
    pub resource_spec_file: Option<PathBuf>,
    /// The time limit of entries that have none, in seconds, which `include(CTest)` sets.
    pub default_timeout: Option<f64>,
}

#[derive(Deserialize)]
pub struct ListedTest {
    pub name: String,
    /// As it was written: the program is not yet looked up.
    pub command: Vec<String>,
    #[serde(default)]
    pub properties: Vec<ListedProperty>,
}

#[derive(Deserialize)]
pub struct ListedProperty {
    pub name: String,
    pub value: serde_json::Value,
}

#[derive(Deserialize)]
struct Document {
    tests: Vec<ListedTest>,
}

pub fn read(root: &Path, build_config: Option<&str>) -> Result<Listing> {
    let ctest = find_ctest(root)?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    std::fs::write(scratch.path().join(TEST_FILE), include_str!("listing.cmake"))?;

    let mut argv: Vec<OsString> = vec![ctest.clone().into(), "--show-only=json-v1".into()];
    argv.extend(build_config.into_iter().flat_map(|config| ["-C".into(), config.into()]));
    let mut env: Env = std::env::vars_os().collect();
    env.insert("RLIT_LISTING_CTEST".into(), ctest.clone().into());
    let cmake = crate::config::real_path(&ctest).with_file_name(format!("cmake{}", std::env::consts::EXE_SUFFIX));
    env.insert("RLIT_LISTING_CMAKE".into(), cmake.into());
    env.insert("RLIT_LISTING_OUT".into(), scratch.path().into());
    env.insert("RLIT_LISTING_TREE".into(), root.into());
    let ended = os::run_with_limit(&argv, &env, Some(scratch.path()), TIME_LIMIT, SIZE_LIMIT)
        .with_context(|| format!("cannot run {}", ctest.display()))?;
    let complaints = String::from_utf8_lossy(&ended.stderr);
    if ended.status != 0 || complaints.contains("CMake Error") {
        bail!("{} cannot list the tests of {}:\n{}", ctest.display(), root.display(), complaints.trim_end());
    }
    if !complaints.trim().is_empty() {
        diag::note(format_args!("while it listed the tests, ctest said:\n{}", complaints.trim_end()));
    }

    let saved = |name| text::decode(&std::fs::read(scratch.path().join(name)).unwrap_or_default());
    let ignored: HashSet<_> = split_list(&saved("CTEST_CUSTOM_TESTS_IGNORE")).into_iter().collect();
    let mut tests = parse(&ended.stdout).with_context(|| format!("cannot read what {} listed", ctest.display()))?;
    tests.retain(|test| !ignored.contains(&test.name));
    for test in &mut tests {
        // `listing.cmake` put a word before each command.
        test.command.drain(..test.command.len().min(1));
    }
    let version = saved("CMAKE_VERSION");
    ensure!(!version.is_empty(), "{} stopped before it had read all of {}", ctest.display(), root.display());
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    Ok(Listing {
        version: Version(numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)),
        tests,
        variables: changed_variables(&saved("ENVIRONMENT_BEFORE"), &saved("ENVIRONMENT_AFTER")),
        before: split_list(&saved("CTEST_CUSTOM_PRE_TEST")),
        after: split_list(&saved("CTEST_CUSTOM_POST_TEST")),
        resource_spec_file: Some(saved("CTEST_RESOURCE_SPEC_FILE")).filter(|it| !it.is_empty()).map(|it| root.join(it)),
        default_timeout: default_timeout(root),
    })
}

/// The tree's own scripts may print before the document does.
fn parse(output: &[u8]) -> Result<Vec<ListedTest>> {
    let output = String::from_utf8_lossy(output);
    let first_key = output.find("\"backtraceGraph\"");
    let start = first_key.and_then(|key| output[..key].rfind('{')).context("it is not in the json-v1 format")?;
    Ok(Document::deserialize(&mut serde_json::Deserializer::from_str(&output[start..]))?.tests)
}

/// Compares two lists of `NAME=VALUE` lines. A changed variable is first removed, and then set.
fn changed_variables(before: &str, after: &str) -> Vec<(String, Option<String>)> {
    let (before, after): (HashSet<_>, HashSet<_>) = (before.lines().collect(), after.lines().collect());
    let removed = before.difference(&after).filter_map(|line| line.split_once('=')).map(|(name, _)| (name, None));
    let set =
        after.difference(&before).filter_map(|line| line.split_once('=')).map(|(name, value)| (name, Some(value)));
    removed.chain(set).map(|(name, value)| (name.to_owned(), value.map(str::to_owned))).collect()
}

/// The `ctest` of the CMake that made the tree, or else the one on `PATH`.
fn find_ctest(root: &Path) -> Result<PathBuf> {
    let cache =
        root.ancestors().find_map(|folder| setting(&folder.join("CMakeCache.txt"), "CMAKE_CTEST_COMMAND:INTERNAL="));
    let own = cache.map(PathBuf::from).filter(|program| program.is_file());
    own.or_else(|| which::which("ctest").ok())
        .with_context(|| format!("{} is a CTest tree, but ctest is not on PATH", root.display()))
}

fn default_timeout(root: &Path) -> Option<f64> {
    let files = ["CTestConfiguration.ini", "DartConfiguration.tcl"].map(|name| root.join(name));
    setting(files.iter().find(|file| file.exists())?, "TimeOut:")?.parse().ok()
}

/// What follows `start` on the last line of `file` that begins with it.
fn setting(file: &Path, start: &str) -> Option<String> {
    let text = text::decode(&os::read_regular_file(file, SIZE_LIMIT as u64).ok()?);
    text.lines().rev().find_map(|line| line.strip_prefix(start)).map(|value| value.trim().to_owned())
}

/// The items of a CMake list, without empty ones. A `;` is plain text after a backslash or between square brackets.
fn split_list(list: &str) -> Vec<String> {
    let (mut items, mut item, mut depth) = (Vec::new(), String::new(), 0);
    let mut chars = list.chars().peekable();
    while let Some(c) = chars.next() {
        depth += i32::from(c == '[') - i32::from(c == ']');
        match c {
            '\\' if chars.next_if_eq(&';').is_some() => item.push(';'),
            ';' if depth == 0 => items.push(std::mem::take(&mut item)),
            _ => item.push(c),
        }
    }
    items.push(item);
    items.retain(|item| !item.is_empty());
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_splits_as_in_cmake() {
        assert_eq!(split_list(r"a;;b\;c;[x;y];\d"), ["a", "b;c", "[x;y]", r"\d"]);
    }
}
