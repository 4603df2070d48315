//! Gives a command line that was written for ctest its meaning, before clap sees it.
//!
//! Where ctest and lit spell different things alike, ctest's meaning holds if a path is in a CTest tree.

use crate::config;
use crate::discover;
use crate::format::ctest::TEST_FILE;
use anyhow::{Result, bail, ensure};
use clap::error::ErrorKind;
use clap::{Arg, Command};
use std::ffi::OsString;
use std::path::Path;

/// ctest's flags that rlit has under another name. None of them is a flag of lit's, or the start of one.
const SPELLINGS: [(&str, &str); 10] = [
    ("-LE", "--label-exclude"),
    ("-N", "--show-tests"),
    ("-V", "--show-all"),
    ("-VV", "--show-all"),
    ("--extra-verbose", "--show-all"),
    ("--output-junit", "--xunit-xml-output"),
    ("--output-on-failure", "-v"),
    ("--parallel", "--threads"),
    ("--schedule-random", "--shuffle"),
    ("--stop-on-failure", "--max-failures=1"),
];

const NO_DASHBOARD: &str = "rlit has no dashboard mode";

/// ctest's flags that rlit lacks, with what to say of them.
const REFUSED: [(&str, &str); 12] = [
    (
        "--dashboard -M --test-model -T --test-action --group --track -A --add-notes --tomorrow-tag --overwrite \
         --extra-submit --http-header --http1.0 --submit-index --no-compress-output --source-dir --build-dir \
         --collect-instrumentation",
        NO_DASHBOARD,
    ),
    ("-S --script -SP --script-new-process", "rlit runs no ctest script"),
    (
        "--build-and-test --build-target --build-nocmake --build-run-dir --build-two-config --build-exe-dir \
         --build-generator --build-generator-platform --build-generator-toolset --build-project --build-makeprogram \
         --build-noclean --build-config-sample --build-options --test-command --test-timeout",
        "build the project first, and give rlit its build tree",
    ),
    ("--preset --presets-file --list-presets", "give the preset's build tree and options instead"),
    ("-I --tests-information -U --union --tests-from-file --exclude-from-file", "use -R, -E, --shard or test names"),
    ("-F", "use --rerun-failed or --cache"),
    (
        "-FA --fixture-exclude-any -FS --fixture-exclude-setup -FC --fixture-exclude-cleanup",
        "a test always brings its fixtures",
    ),
    ("--repeat --repeat-until-fail", "use --retries for until-pass, and --stress for until-fail"),
    ("--schedule-random-seed", "use --seed"),
    ("--stop-time", "use --max-time"),
    ("--show-only", "use -N"),
    (
        "-Q -O --output-log --test-output-size-passed --test-output-size-failed --test-output-truncation --max-width \
         --no-label-summary --no-subproject-summary --print-labels --no-tests --test-load --interactive-debug-mode \
         --force-new-ctest-process",
        "see rlit --help",
    ),
];

/// What the values of `ctest -D` start with: dashboards, and variables for them.
const DASHBOARD_WORDS: [&str; 5] = ["Experimental", "Nightly", "Continuous", "MemoryCheck", "CTEST_"];

pub struct Line {
    pub args: Vec<OsString>,
    /// Whether some path is in a CTest tree.
    pub has_tree: bool,
}

/// One flag of a command line. Of a cluster such as `-vj4`, it is the one that takes a value.
struct Flag {
    /// Its place among the arguments.
    at: usize,
    /// As it was typed.
    name: String,
    value: Option<String>,
}

/// Respells ctest's flags, and refuses those that rlit lacks. In a build tree or with `--test-dir`, also adds the path
/// that ctest does not need.
pub fn translate(mut args: Vec<OsString>, command: &mut Command) -> Result<Line> {
    respell(&mut args);
    command.build();
    let end = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
    let (flags, paths) = take_apart(&args[..end], command);
    if let Some((flag, advice)) = flags.iter().find_map(|flag| Some((&flag.name, refusal(&flag.name)?))) {
        bail!("ctest's {flag} is not supported: {advice}");
    }
    let find = |name: &str| flags.iter().rfind(|flag| flag.name == name);
    let has_test_dir = find("--test-dir").is_some();
    let ctest = config::CTestOptions { forced: has_test_dir || find("--ctest").is_some(), ..Default::default() };
    let prefix = find("--config-prefix").and_then(|flag| flag.value.clone());
    let options = config::Options { prefix, ctest, ..Default::default() };

    let passed_on = Vec::from_iter(args.iter().skip(end + 1).map(Path::new));
    let all_paths = [&paths[..], &passed_on].concat();
    let (trees, all) = discover::ctest::count_in_trees(&all_paths, &options);
    // In a tree or after one, ctest would hand what follows `--` to the tests.
    let is_for_tests = trees > 0 && !passed_on.is_empty() && discover::ctest::count_in_trees(&paths, &options).0 > 0;
    ensure!(!is_for_tests, "ctest's -- is not supported: rlit passes no arguments on to the tests");
    if trees > 0 {
        for flag in flags.iter().rev() {
            give_meaning(flag, &mut args, trees == all)?;
        }
    }
    if has_test_dir || Path::new(TEST_FILE).is_file() {
        let parsed = command.try_get_matches_from_mut([OsString::from("rlit")].iter().chain(&args));
        if parsed.is_err_and(|error| error.kind() == ErrorKind::MissingRequiredArgument) {
            args.insert(0, ".".into());
        }
    }
    Ok(Line { args, has_tree: trees > 0 })
}

fn respell(args: &mut [OsString]) {
    for arg in args.iter_mut().take_while(|arg| *arg != "--") {
        let text = arg.to_str().unwrap_or_default();
        let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        if let Some((_, ours)) = SPELLINGS.iter().find(|(theirs, _)| *theirs == flag) {
            *arg = format!("{ours}{value}").into();
        }
    }
}

/// The flags and the paths among `args`. A flag that rlit does not know is taken to have no value.
fn take_apart<'a>(args: &'a [OsString], command: &Command) -> (Vec<Flag>, Vec<&'a Path>) {
    let takes_value = |arg: &&Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
    let with_values = Vec::from_iter(command.get_arguments().filter(takes_value));
    let (mut flags, mut paths) = (Vec::new(), Vec::new());
    let mut words = args.iter().enumerate().peekable();
    while let Some((at, arg)) = words.next() {
        let text = arg.to_string_lossy();
        let (name, attached, wants_value) = if let Some(long) = text.strip_prefix("--") {
            let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            let is_named = |arg: &&Arg| arg.get_long_and_visible_aliases().is_some_and(|all| all.contains(&name));
            (format!("--{name}"), value, with_values.iter().any(is_named))
        } else if text.starts_with('-') {
            match text.char_indices().find(|&(_, c)| with_values.iter().any(|arg| arg.get_short() == Some(c))) {
                Some((start, short)) if refusal(&text).is_none() => {
                    let rest = &text[start + short.len_utf8()..];
                    (format!("-{short}"), (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest)), true)
                }
                _ => (text.to_string(), None, false),
            }
        } else {
            paths.push(Path::new(arg));
            continue;
        };
        let is_value = |next: &(usize, &OsString)| !is_parallel(&name) || could_be_level(&next.1.to_string_lossy());
        let next = || Some(words.next_if(|next| wants_value && is_value(next))?.1.to_string_lossy().into_owned());
        let value = attached.map(str::to_owned).or_else(next);
        flags.push(Flag { at, name, value });
    }
    (flags, paths)
}

fn refusal(flag: &str) -> Option<&'static str> {
    REFUSED.iter().find(|(flags, _)| flags.split(' ').any(|it| it == flag)).map(|(_, advice)| *advice)
}

fn is_parallel(flag: &str) -> bool {
    ["-j", "--threads", "--workers"].contains(&flag)
}

/// Whether the word after `-j` is meant as its value, and is neither the next flag nor a path.
fn could_be_level(word: &str) -> bool {
    let is_path = || word.contains('/') || word.contains(" :: ") || Path::new(word).exists();
    word.bytes().all(|byte| byte.is_ascii_digit()) || !(word.starts_with('-') || is_path())
}

/// Makes `flag` mean what it does to ctest. `only_trees` says that no path is in a lit suite, which could be what it is for.
fn give_meaning(flag: &Flag, args: &mut Vec<OsString>, only_trees: bool) -> Result<()> {
    match (flag.name.as_str(), flag.value.as_deref()) {
        ("--verbose", None) => args[flag.at] = "--show-all".into(),
        (name, None) if is_parallel(name) => args.insert(flag.at + 1, "".into()),
        ("--debug", _) if only_trees => bail!("ctest's --debug is not supported: use -V, or --explain"),
        ("-D", Some(value)) => {
            let is_typed = value.split_once('=').is_none_or(|(name, _)| name.contains(':'));
            if DASHBOARD_WORDS.iter().any(|word| value.starts_with(word)) || (only_trees && is_typed) {
                bail!("ctest's -D {value} is not supported: {NO_DASHBOARD}. For a parameter, write --param");
            }
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn no_flag_of_rlit_is_refused() {
        let command = crate::cli::flags::Flags::command();
        let longs = command.get_arguments().filter_map(Arg::get_long).map(|long| format!("--{long}"));
        let shorts = command.get_arguments().filter_map(Arg::get_short).map(|short| format!("-{short}"));
        assert_eq!(Vec::from_iter(longs.chain(shorts).filter(|flag| refusal(flag).is_some())), [""; 0]);
    }
}
