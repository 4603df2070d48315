//! ctest's `--preset`: the flags and variables that a test preset stands for.
//!
//! ctest has no way to print a preset, so `files` reads it and `macros` expands it. Whether the files are valid, and
//! whether the preset's conditions hold, is asked of ctest.

mod files;
mod macros;

use crate::format::ctest;
use anyhow::{Context, Result, ensure};
use files::{Kind, Presets};
use macros::Macros;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The fields that stand for a flag if they are true.
const SWITCHES: [(&str, &str); 8] = [
    ("/output/shortProgress", "--progress"),
    ("/output/debug", "--debug"),
    ("/output/outputOnFailure", "--output-on-failure"),
    ("/output/quiet", "--quiet"),
    ("/filter/include/useUnion", "--union"),
    ("/execution/stopOnFailure", "--stop-on-failure"),
    ("/execution/enableFailover", "-F"),
    ("/execution/scheduleRandom", "--schedule-random"),
];

/// The fields that give a flag its value as they are.
const PLAIN: [(&str, &str); 8] = [
    ("/configuration", "--build-config"),
    ("/output/maxPassedTestOutputSize", "--test-output-size-passed"),
    ("/output/maxFailedTestOutputSize", "--test-output-size-failed"),
    ("/output/testOutputTruncation", "--test-output-truncation"),
    ("/execution/testLoad", "--test-load"),
    ("/execution/showOnly", "--show-only"),
    ("/execution/interactiveDebugging", "--interactive-debug-mode"),
    ("/execution/timeout", "--timeout"),
];

/// The fields that give a flag its value once their macros are expanded. A list gives the flag once for each item.
const WITH_MACROS: [(&str, &str); 12] = [
    ("/overwriteConfigurationFile", "--overwrite"),
    ("/output/outputLogFile", "--output-log"),
    ("/output/outputJUnitFile", "--output-junit"),
    ("/filter/include/name", "--tests-regex"),
    ("/filter/include/label", "--label-regex"),
    ("/filter/include/index", "--tests-information"),
    ("/filter/exclude/name", "--exclude-regex"),
    ("/filter/exclude/label", "--label-exclude"),
    ("/filter/exclude/fixtures/any", "--fixture-exclude-any"),
    ("/filter/exclude/fixtures/setup", "--fixture-exclude-setup"),
    ("/filter/exclude/fixtures/cleanup", "--fixture-exclude-cleanup"),
    ("/execution/resourceSpecFile", "--resource-spec-file"),
];

pub struct Preset {
    pub tree: PathBuf,
    /// In ctest's spelling, with `=` before each value.
    pub flags: Vec<String>,
    pub variables: Vec<(String, String)>,
}

/// The test preset `name` of the current folder, or of `file`. A `test_dir` takes the place of the preset's tree.
pub fn read(name: &str, file: Option<&Path>, test_dir: Option<&Path>) -> Result<Preset> {
    let source = current_folder()?;
    let presets = Presets::read(&source, file)?;
    let preset = expand(&presets, name, &source, test_dir)?;
    let tree = preset.tree.display();
    ensure!(
        preset.tree.is_dir(),
        "the preset '{name}' tests {tree}, which does not exist: configure and build it first"
    );
    let usable = ctest::usable_presets(&preset.tree, file)?;
    ensure!(
        usable.lines().any(|line| line.trim_start().starts_with(&format!("\"{name}\""))),
        "the test preset '{name}' is hidden, or its condition or a vendor's macro disables it\n{}",
        usable.trim_end()
    );
    Ok(preset)
}

/// As in CMake, the path keeps the links by which the shell got here.
fn current_folder() -> Result<PathBuf> {
    let real = std::env::current_dir().context("cannot find the current folder")?;
    let named = std::env::var_os("PWD").map(PathBuf::from);
    Ok(named.filter(|named| named.is_absolute() && rlit_os::real_path(named) == real).unwrap_or(real))
}

fn expand(presets: &Presets, name: &str, source: &Path, test_dir: Option<&Path>) -> Result<Preset> {
    let mut test = presets.resolve(Kind::Test, name)?;
    let place = format!("{}: the test preset '{name}'", test.file.display());
    ensure!(test.fields["hidden"] != true, "{place} is hidden");
    let of_configure =
        test.fields["configurePreset"].as_str().with_context(|| format!("{place} has no configurePreset"))?;
    let configure = presets.resolve(Kind::Configure, of_configure)?;
    ensure!(configure.fields["hidden"] != true, "{place} uses the hidden configure preset '{of_configure}'");
    if test.fields["inheritConfigureEnvironment"] != false {
        test.add_environment_of(&configure);
    }
    test.fields["generator"] = configure.fields["generator"].clone();

    let expanded = || {
        let binary_dir = configure.macros(source).expand(configure.fields["binaryDir"].as_str().unwrap_or(""))?;
        let tree = test_dir.map_or_else(|| rlit_os::without_dots(&source.join(binary_dir)), Path::to_owned);
        let mut macros = test.macros(source);
        anyhow::Ok(Preset { tree, flags: flags(&test.fields, &mut macros)?, variables: macros.environment()? })
    };
    expanded().context(place)
}

fn flags(fields: &Value, macros: &mut Macros<'_>) -> Result<Vec<String>> {
    let field = |pointer: &str| fields.pointer(pointer).unwrap_or(&Value::Null);
    let mut flags = Vec::from_iter(SWITCHES.iter().filter(|it| *field(it.0) == true).map(|it| it.1.to_owned()));
    let mut add = |flag: &str, value: String| flags.extend((!value.is_empty()).then(|| format!("{flag}={value}")));
    PLAIN.iter().for_each(|(pointer, flag)| add(flag, text(field(pointer))));
    for (pointer, flag) in WITH_MACROS {
        for item in items(field(pointer)).iter().filter_map(Value::as_str) {
            add(flag, macros.expand(item)?);
        }
    }
    if let index @ Value::Object(_) = field("/filter/include/index") {
        let specific = Vec::from_iter(items(&index["specificTests"]).iter().map(text)).join(",");
        let [start, end, stride] = ["start", "end", "stride"].map(|key| text(&index[key]));
        add("--tests-information", format!("{start},{end},{stride},{specific}"));
    }
    if let repeat @ Value::Object(_) = field("/execution/repeat") {
        add("--repeat", format!("{}:{}", text(&repeat["mode"]), text(&repeat["count"])));
    }
    add("--no-tests", text(field("/execution/noTestsAction")).replace("default", ""));

    let jobs = field("/execution/jobs");
    flags.extend((!jobs.is_null()).then(|| format!("--parallel={}", text(jobs))));
    let is_verbose = ["verbose", "extra"].iter().any(|level| field("/output/verbosity") == level);
    flags.extend(is_verbose.then(|| "-V".to_owned()));
    flags.extend(
        items(field("/execution/testPassthroughArguments")).iter().map(|it| format!("--test-arg={}", text(it))),
    );
    Ok(flags)
}

/// A field that is a list, or one item in place of a list.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        item => std::slice::from_ref(item),
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
