//! Asks the project's own `ctest` for the entries and the settings of a build tree.

pub mod bytes;
mod scripts;

use crate::config::{self, OutputLimits, Truncation};
use anyhow::{Context, Result, ensure};
use rlit_base::text;
use rlit_os as os;
use scripts::Scripts;
use serde::Deserialize;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The file that makes a folder a CTest tree.
pub const TEST_FILE: &str = "CTestTestfile.cmake";

const SIZE_LIMIT: usize = 1 << 30;

/// A version of CMake: major and minor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

pub struct Listing {
    pub version: Version,
    pub full_version: String,
    pub tests: Vec<ListedTest>,
    /// The variables that the tree's own files set, and with `None` those that they removed.
    pub variables: Vec<(OsString, Option<OsString>)>,
    /// The commands of `CTEST_CUSTOM_PRE_TEST` and `CTEST_CUSTOM_POST_TEST`.
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// The CMake variable `CTEST_RESOURCE_SPEC_FILE`.
    pub resource_spec_file: Option<PathBuf>,
    /// What `CTestCustom.cmake` sets.
    pub output_limits: OutputLimits,
    /// The local time.
    pub timestamp: String,
}

#[derive(Deserialize)]
pub struct ListedTest {
    pub name: String,
    /// As it was written: the program is not yet looked up. Like the properties, it has the escapes of [`bytes`].
    #[serde(default)]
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

pub fn of_tree(root: &Path, options: &config::Options) -> Result<Listing> {
    let ctest = find_ctest(root)?;
    let beside = config::real_path(&ctest).with_file_name(format!("cmake{}", std::env::consts::EXE_SUFFIX));
    let cmake = which::which(beside).or_else(|_| which::which("cmake"));
    let cmake = cmake.ok().with_context(|| format!("cmake is neither beside {} nor on PATH", ctest.display()))?;
    Scripts::with(root, |scripts| {
        let folder = scripts.folder.clone();
        scripts.env.insert("RLIT_LISTING_CMAKE".into(), cmake.clone().into());
        let variables = options.ctest.variables.iter().cloned().chain(options.hiding(&[]));
        scripts.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        if ["CTestCustom.cmake", "CTestCustom.ctest"].iter().any(|name| root.join(name).exists()) {
            scripts.run(&[cmake.into(), "-P".into(), folder.join(scripts::CUSTOM).into()], root)?;
        }
        let mut argv: Vec<OsString> = vec![ctest.clone().into(), "--show-only=json-v1".into()];
        argv.extend(options.ctest.build_config.iter().flat_map(|config| ["-C".into(), config.into()]));
        let output = scripts.run(&argv, &folder)?;

        let ignored: HashSet<_> = split_list(&scripts.saved("CTEST_CUSTOM_TESTS_IGNORE")).into_iter().collect();
        let mut tests = parse(&output).with_context(|| format!("cannot read what {} listed", ctest.display()))?;
        tests.retain(|test| !ignored.contains(&test.name));
        tests.iter_mut().for_each(ListedTest::restore);
        let version = scripts.saved("CMAKE_VERSION");
        ensure!(!version.is_empty(), "{} stopped before it had read all of {}", ctest.display(), root.display());
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        let commands = |name| Vec::from_iter(split_list(&scripts.saved(name)).into_iter().map(bytes::as_command));
        let spec_file = Some(scripts.saved("CTEST_RESOURCE_SPEC_FILE")).filter(|it| !it.is_empty());
        let size = |name| scripts.saved(name).trim().parse::<i64>().ok().map(|size| size.try_into().unwrap_or(0));
        Ok(Listing {
            version: Version(numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)),
            full_version: version.clone(),
            tests,
            variables: scripts.variables.clone(),
            before: commands("CTEST_CUSTOM_PRE_TEST"),
            after: commands("CTEST_CUSTOM_POST_TEST"),
            resource_spec_file: spec_file.map(|it| root.join(bytes::for_system(&it))),
            output_limits: OutputLimits {
                passed: size("CTEST_CUSTOM_MAXIMUM_PASSED_TEST_OUTPUT_SIZE"),
                failed: size("CTEST_CUSTOM_MAXIMUM_FAILED_TEST_OUTPUT_SIZE"),
                truncation: Truncation::from_name(&scripts.saved("CTEST_CUSTOM_TEST_OUTPUT_TRUNCATION")),
            },
            timestamp: scripts.saved("RLIT_NOW"),
        })
    })
}

/// Runs the ctest of the tree at `root` in a temporary tree, and returns its output.
/// `prepare` gets the temporary folder and ctest's path. It writes the tree, and gives ctest's arguments.
pub fn run_sketch(root: &Path, prepare: impl FnOnce(&Path, &Path) -> Result<Vec<OsString>>) -> Result<Vec<u8>> {
    let ctest = find_ctest(root)?;
    Scripts::with(root, |scripts| {
        let folder = scripts.folder.join("sketch");
        std::fs::create_dir(&folder)?;
        let argv = [vec![ctest.clone().into()], prepare(&folder, &ctest)?].concat();
        scripts.env.retain(|name, _| !name.to_string_lossy().starts_with("CTEST_"));
        scripts.run(&argv, &folder)
    })
}

/// The tests that ctest chooses in a temporary tree. `prepare` is as for [`run_sketch`].
pub fn of_sketch(root: &Path, prepare: impl FnOnce(&Path, &Path) -> Result<Vec<OsString>>) -> Result<Vec<ListedTest>> {
    let listing =
        |folder: &Path, ctest: &Path| Ok([vec!["--show-only=json-v1".into()], prepare(folder, ctest)?].concat());
    parse(&run_sketch(root, listing)?).context("cannot read which tests ctest chose")
}

/// `text` as one argument of a CMake command.
pub fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$").replace('\r', "\\r");
    format!("\"{escaped}\"")
}

impl ListedTest {
    /// Takes out the words that `tree.cmake` put before the command. They end in the test's folder, first as ctest
    /// garbles it and then escaped.
    fn restore(&mut self) {
        self.name = bytes::shown(&self.name);
        let Some([.., mark, garbled, escaped]) = self.command.first_chunk::<7>() else { return };
        if mark != "rlit:command" {
            return;
        }
        for property in self.properties.iter_mut().filter(|it| it.name == "WORKING_DIRECTORY") {
            if !escaped.is_empty() && property.value == garbled.as_str() {
                property.value = escaped.as_str().into();
            }
        }
        self.command.drain(..7);
    }
}

fn parse(output: &[u8]) -> Result<Vec<ListedTest>> {
    let output = String::from_utf8_lossy(output);
    // The tree's own scripts may print before the document does.
    let first_key = output.find("\"backtraceGraph\"");
    let start = first_key.and_then(|key| output[..key].rfind('{')).context("it is not in the json-v1 format")?;
    // ctest writes infinity as a number that no float can hold. Inside a string, the quotes would have backslashes.
    let infinity = regex::Regex::new(r#"("(?:value|timeout)" *: *-?)1e\+9999"#).expect("the expression is valid");
    let document = infinity.replace_all(&output[start..], "${1}1e300");
    Ok(Document::deserialize(&mut serde_json::Deserializer::from_str(&document))?.tests)
}

/// The `ctest` of the CMake that made the tree, or else the one on `PATH`.
pub fn find_ctest(root: &Path) -> Result<PathBuf> {
    let cache =
        root.ancestors().find_map(|folder| setting(&folder.join("CMakeCache.txt"), "CMAKE_CTEST_COMMAND:INTERNAL="));
    let own = cache.map(PathBuf::from).filter(|program| program.is_file());
    own.or_else(|| which::which("ctest").ok())
        .with_context(|| format!("{} is a CTest tree, but ctest is not on PATH", root.display()))
}

/// What follows `start` on the last line of `file` that begins with it.
pub fn setting(file: &Path, start: &str) -> Option<String> {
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
