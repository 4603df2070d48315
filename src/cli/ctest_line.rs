//! Gives a command line that was written for ctest its meaning, before clap sees it.
//!
//! Where ctest and lit spell different things alike, ctest's meaning holds if a path is in a CTest tree.

use super::{arguments, ctest_preset};
use crate::config::{self, CTestOptions};
use crate::discover;
use crate::format::ctest::TEST_FILE;
use anyhow::{Result, bail, ensure};
use clap::error::ErrorKind;
use clap::{Arg, Command};
use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

/// What ctest's `-V` stands for.
const VERBOSE: &str = "--live";

/// ctest's flags that rlit has under another name. None of them is a flag of lit's, or the start of one.
const SPELLINGS: [(&str, &str); 12] = [
    ("-FA", "--fixture-exclude-any"),
    ("-FC", "--fixture-exclude-cleanup"),
    ("-FS", "--fixture-exclude-setup"),
    ("-LE", "--label-exclude"),
    ("-N", "--show-only"),
    ("-V", VERBOSE),
    ("-VV", VERBOSE),
    ("-W", "--max-width"),
    ("--extra-verbose", VERBOSE),
    ("--output-on-failure", "-v"),
    ("--parallel", "--threads"),
    ("--schedule-random", "--shuffle"),
];

/// ctest's flags that ask for what rlit does anyway: it cuts no name short, and has no summary by label.
const ALWAYS_SO: &str =
    "--max-width --no-label-summary --no-subproject-summary --force-new-ctest-process --no-compress-output";

/// The flags with a value that clap never sees.
const WITH_VALUES: [&str; 3] = ["--max-width", "--repeat-until-fail", "--test-timeout"];

const NO_DASHBOARD: &str = "rlit has no dashboard mode";

/// ctest's flags that rlit lacks, with what to say of them.
const REFUSED: [(&str, &str); 4] = [
    (
        "--dashboard -M --test-model -T --test-action --group --track -A --add-notes --tomorrow-tag --extra-submit \
         --http-header --http1.0 --submit-index --source-dir --build-dir --collect-instrumentation",
        NO_DASHBOARD,
    ),
    ("-S --script -SP --script-new-process -SR --script-run", "rlit runs no ctest script"),
    (
        "--build-and-test --build-target --build-nocmake --build-run-dir --build-two-config --build-exe-dir \
         --build-generator --build-generator-platform --build-generator-toolset --build-project --build-makeprogram \
         --build-noclean --build-config-sample --build-options --test-command",
        "build the project first, and give rlit its build tree",
    ),
    ("--out-of-date", "use --cache"),
];

/// What the values of `ctest -D` start with: dashboards, and variables for them.
const DASHBOARD_WORDS: [&str; 5] = ["Experimental", "Nightly", "Continuous", "MemoryCheck", "CTEST_"];

#[derive(Default)]
pub struct Line {
    pub args: Vec<OsString>,
    /// The flags that a preset and ctest's variables stand for. They go before `args`, which thus win.
    pub implied: Vec<OsString>,
    /// The variables of the preset.
    pub variables: Vec<(String, String)>,
    /// The first CTest tree that a path is in.
    pub tree: Option<PathBuf>,
}

/// One flag of a command line. Of a cluster such as `-vj4`, it is the one that takes a value.
struct Flag {
    /// Its places among the arguments, with that of its value.
    places: std::ops::Range<usize>,
    /// As it was typed.
    name: String,
    value: Option<String>,
}

/// What the paths of a command line are in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    NoTree,
    SomeTrees,
    /// Parts of trees, such as single entries.
    OnlyTrees,
    WholeTrees,
}

/// Respells ctest's flags, and refuses those that rlit lacks. Also adds the path that ctest does not need.
pub fn translate(mut args: Vec<OsString>, command: &mut Command) -> Result<Line> {
    command.build();
    let mut tail = args.split_off(arguments::dashes(&args));
    respell(&mut args);
    let (flags, paths) = take_apart(&args, command);
    if let Some((flag, advice)) = flags.iter().find_map(|flag| Some((&flag.name, refusal(&flag.name)?))) {
        bail!("ctest's {flag} is not supported: {advice}");
    }
    let has = |name: &str| flags.iter().any(|flag| flag.name == name);
    let value = |name: &str| flags.iter().rfind(|flag| flag.name == name)?.value.as_deref();
    let (mut line, mut test_dir) = (Line::default(), value("--test-dir").map(PathBuf::from));
    if let Some(name) = value("--preset").filter(|_| !has("--list-presets")) {
        let preset = ctest_preset::read(name, value("--presets-file").map(Path::new), test_dir.as_deref())?;
        line.implied.extend(["--test-dir".into(), preset.tree.clone().into()]);
        line.implied.extend(preset.flags.into_iter().map(OsString::from));
        (test_dir, line.variables) = (Some(preset.tree), preset.variables);
    }
    ensure!(has("--preset") || has("--list-presets") || !has("--presets-file"), "--presets-file needs --preset");

    let is_forced = test_dir.is_some() || has("--ctest");
    let ctest = CTestOptions { forced: is_forced, test_dir, variables: line.variables.clone(), ..Default::default() };
    let mut options = config::Options { prefix: value("--config-prefix").map(Into::into), ctest, ..Default::default() };
    // lit needs a path, so a line without one is ctest's, whatever configs there are.
    let after_dashes = Vec::from_iter(tail.iter().skip(1).map(Path::new));
    let names_suite = after_dashes.first().is_some_and(|path| discover::ctest::is_in_suite(path, &options));
    let is_in_tree = Path::new(TEST_FILE).is_file() || has("--no-tests") || has("--list-presets");
    let is_bare = paths.is_empty() && (is_forced || (is_in_tree && !names_suite && !has("--pytest")));
    options.ctest.forced |= is_bare;
    let is_for_tests = (is_bare || !paths.is_empty()) && discover::ctest::survey(&paths, &options).first.is_some();
    let found = discover::ctest::survey(&if is_for_tests { paths } else { [paths, after_dashes].concat() }, &options);
    let scope = match (&found.first, found.has_others, found.has_parts) {
        (None, ..) => Scope::NoTree,
        (_, true, _) => Scope::SomeTrees,
        (_, _, true) => Scope::OnlyTrees,
        _ => Scope::WholeTrees,
    };

    line.tree = found.first;
    if scope >= Scope::OnlyTrees {
        line.implied.extend(of_variables(&options.ctest, has("--no-tests"))?);
        respell(&mut line.implied);
        let implied = take_apart(&line.implied, command).0;
        give_meanings(&implied, &mut line.implied, scope)?;
    }
    give_meanings(&flags, &mut args, scope)?;
    if is_for_tests {
        args.extend(tail.drain(..).skip(1).map(|arg| OsString::from_iter(["--test-arg=".as_ref(), &*arg])));
    }
    args.append(&mut tail);
    if is_bare {
        let parsed = command.try_get_matches_from_mut([OsString::from("rlit")].iter().chain(&args));
        if has("--pytest") || parsed.is_err_and(|error| error.kind() == ErrorKind::MissingRequiredArgument) {
            let is_contested = !is_forced && discover::ctest::is_in_suite(Path::new("."), &options);
            let needs_force = is_contested || (!is_forced && !Path::new(TEST_FILE).is_file());
            args.splice(..0, ["."].into_iter().chain(needs_force.then_some("--ctest")).map(OsString::from));
        }
    }
    Ok(Line { args, ..line })
}

/// The flags that ctest's variables stand for. `CTEST_PARALLEL_LEVEL` is read later, when ctest's version is known.
fn of_variables(options: &CTestOptions, has_no_tests: bool) -> Result<Vec<OsString>> {
    let is_set = |name: &str| {
        let value = std::env::var(name).unwrap_or_default().to_ascii_uppercase();
        !["", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"].contains(&&*value) && !value.ends_with("-NOTFOUND")
    };
    let switches = [("CTEST_PROGRESS_OUTPUT", "--progress"), ("CTEST_OUTPUT_ON_FAILURE", "--output-on-failure")];
    let mut flags = Vec::from_iter(switches.into_iter().filter(|it| is_set(it.0)).map(|it| it.1.into()));
    if let Some(action) = options.variable("CTEST_NO_TESTS_ACTION").filter(|it| !it.is_empty() && !has_no_tests) {
        ensure!(action == "error" || action == "ignore", "CTEST_NO_TESTS_ACTION={action}: expected error or ignore");
        flags.push(format!("--no-tests={action}").into());
    }
    Ok(flags)
}

fn respell(args: &mut [OsString]) {
    for arg in args {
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
        let is_value = |(_, next): &(usize, &OsString)| match (name.as_str(), &*next.to_string_lossy()) {
            ("--show-only", next) => next == "human" || next.starts_with("json-v"),
            // Some versions of ctest want a word here, and make nothing of it.
            ("-U" | "--union", next) => !next.starts_with('-') && !is_path(next),
            (name, next) if is_parallel(name) => could_be_level(next),
            (name, _) => wants_value || WITH_VALUES.contains(&name),
        };
        let next = words.next_if(|next| attached.is_none() && is_value(next));
        let value = attached.map(str::to_owned).or(next.map(|(_, word)| word.to_string_lossy().into_owned()));
        flags.push(Flag { places: at..next.map_or(at, |(place, _)| place) + 1, name, value });
    }
    (flags, paths)
}

fn refusal(flag: &str) -> Option<&'static str> {
    REFUSED.iter().find(|(flags, _)| flags.split(' ').any(|it| it == flag)).map(|(_, advice)| *advice)
}

fn is_parallel(flag: &str) -> bool {
    ["-j", "--threads", "--workers"].contains(&flag)
}

fn is_path(word: &str) -> bool {
    word.contains('/') || word.contains(" :: ") || Path::new(word).exists()
}

/// Whether the word after `-j` is meant as its value, and is neither the next flag nor a path.
fn could_be_level(word: &str) -> bool {
    word == "auto" || word.bytes().all(|byte| byte.is_ascii_digit()) || !(word.starts_with('-') || is_path(word))
}

fn give_meanings(flags: &[Flag], args: &mut Vec<OsString>, scope: Scope) -> Result<()> {
    let mut shows_progress = false;
    for flag in flags.iter().rev() {
        shows_progress |= flag.name == "--progress" && scope > Scope::NoTree;
        if let Some(words) = meaning(flag, &args[flag.places.start], scope)? {
            args.splice(flag.places.clone(), words.into_iter().map(OsString::from));
        }
    }
    // It goes first, so that it holds back no output that another flag asks for.
    if shows_progress && std::io::stdout().is_terminal() {
        args.insert(0, "--succinct".into());
    }
    Ok(())
}

/// The words that take the place of `flag` and its value, if it does not stay as it is. `word` is its first.
fn meaning(flag: &Flag, word: &OsStr, scope: Scope) -> Result<Option<Vec<String>>> {
    let (has_tree, only_trees) = (scope > Scope::NoTree, scope >= Scope::OnlyTrees);
    let word = match (flag.name.as_str(), flag.value.as_deref()) {
        (name, _) if ALWAYS_SO.split(' ').any(|it| it == name) => return Ok(Some(Vec::new())),
        ("--test-timeout", _) => {
            rlit_base::diag::warn("--test-timeout has no effect, as under ctest: use --timeout");
            return Ok(Some(Vec::new()));
        }
        ("--progress", None) if has_tree => return Ok(Some(Vec::new())),
        ("--progress", None) => "--progress-bar".to_owned(),
        ("--repeat-until-fail", times) => format!("--repeat=until-fail:{}", times.unwrap_or_default()),
        ("-U" | "--union", Some(_)) => "--union".to_owned(),
        ("--show-only", None) if scope < Scope::WholeTrees => "--show-tests".to_owned(),
        ("--show-only", Some(format)) => format!("--show-only={format}"),
        ("--output-junit", Some(file)) if !has_tree => format!("--xunit-xml-output={file}"),
        ("--verbose", None) if has_tree => VERBOSE.to_owned(),
        ("--debug", None) if only_trees => VERBOSE.to_owned(),
        ("--quiet", None) if only_trees => "--silent".to_owned(),
        ("--timeout", Some(seconds))
            if only_trees && seconds.parse::<u64>().is_err() && seconds.parse::<f64>().is_ok() =>
        {
            format!("--entry-timeout={seconds}")
        }
        (name, None) if has_tree && is_parallel(name) => {
            return Ok(Some(vec![word.to_string_lossy().into(), "".into()]));
        }
        ("-D", Some(value)) if has_tree => {
            let is_typed = value.split_once('=').is_none_or(|(name, _)| name.contains(':'));
            if DASHBOARD_WORDS.iter().any(|word| value.starts_with(word)) || (only_trees && is_typed) {
                bail!("ctest's -D {value} is not supported: {NO_DASHBOARD}. For a parameter, write --param");
            }
            return Ok(None);
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![word]))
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
