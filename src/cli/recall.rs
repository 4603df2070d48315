//! What a command line keeps for `last`, and what `--replay` and `--bisect` take over from the run that they look into.

use super::flags::Flags;
use super::forward::Typed;
use super::table;
use crate::ci::arguments;
use crate::invocation::{Invocation, Task};
use crate::report::Run;
use crate::report::last::{self, LAST, Origin};
use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches};
use rlit_base::diag;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The flags of a run that a replay uses in principle, and must not take over.
const NOT_RECALLED: [&str; 3] = ["no-execute", "update-tests", "debug"];
/// The flags whose relative values start at the folder of their run.
const PATH_FLAGS: [&str; 4] = ["rules", "path", "archive", "test-dir"];

/// Says what `last` stands for, and has a run's results kept.
pub fn prepare(task: &Task, invocation: &mut Invocation, typed: &Typed) -> Result<()> {
    let takes_last = invocation.ci.timings.as_ref().is_some_and(|file| file.as_os_str() == LAST);
    let makes_jobs = matches!(task, Task::Slurm(_) | Task::EmitMatrix(..));
    ensure!(!(takes_last && makes_jobs), "--timings {LAST} depends on this machine, so it cannot be passed on to jobs");
    let reads_results = matches!(task, Task::Test(_) | Task::Slurm(_) | Task::Explain(_));
    let Some(Ok(folder)) = reads_results.then(std::env::current_dir) else { return Ok(()) };
    let paths = absolute(&folder, invocation.config.ctest.test_dir.as_deref(), &invocation.paths);
    last::look_for(paths.clone());
    let arguments: Option<_> = typed.args.iter().map(|word| word.to_str().map(str::to_owned)).collect();
    // JSON holds only UTF-8. Such a run is still kept, but its replay must be given its paths and flags.
    let as_text = |path: PathBuf| PathBuf::from(&*path.to_string_lossy());
    let (folder, paths) = (as_text(folder), paths.into_iter().map(as_text).collect());
    invocation.report.kept_as =
        Some(Origin { folder, paths, arguments: arguments.unwrap_or_default(), has_tree: typed.tree.is_some() });
    Ok(())
}

fn absolute(folder: &Path, test_dir: Option<&Path>, paths: &[PathBuf]) -> Vec<PathBuf> {
    let start = test_dir.map_or(folder.to_owned(), |test_dir| folder.join(test_dir));
    paths.iter().map(|path| rlit_os::without_dots(&start.join(path))).collect()
}

/// The command line of a replay or a search, with what it lacks of the recorded run's.
pub fn complete(flags: Flags, typed: Typed) -> Result<(Flags, Typed)> {
    let Some(results) = flags.cause.replay.as_ref().or(flags.cause.bisect.as_ref()) else { return Ok((flags, typed)) };
    let mut words = match results.as_os_str() == LAST {
        true => of_last(&flags, &typed)?,
        false => of_file(results, &typed),
    };
    words.retain(|word| flag_of(word).is_none_or(|flag| flag == "env" || !typed.has(flag)));
    if words.is_empty() {
        return Ok((flags, typed));
    }
    // The value of a variable may be a secret.
    let shown = |word: &String| {
        word.splitn(3, '=').take(if flag_of(word) == Some("env") { 2 } else { 3 }).collect::<Vec<_>>().join("=")
    };
    diag::note(format_args!("as in that run: {}", arguments::quote(&Vec::from_iter(words.iter().map(shown)))));
    // The user's own words go last, so that they win.
    let args = words.into_iter().map(OsString::from).chain(typed.args).collect();
    super::interpret(args, Flags::command()).context("the flags of that run cannot be used here")
}

/// The flags of an earlier run as they were typed, without those of its preset.
fn parse(origin: &Origin) -> Result<(Flags, Typed)> {
    let args = Vec::from_iter(origin.arguments.iter().map(OsString::from));
    let mut command = Flags::command();
    let matches = command.try_get_matches_from_mut(std::iter::once("rlit".into()).chain(args.iter().cloned()))?;
    let (effective, tree) = (matches.clone(), origin.paths.first().filter(|_| origin.has_tree).cloned());
    Ok((Flags::from_arg_matches(&matches)?, Typed { args, command, matches, effective, tree }))
}

/// `rules` for `--rules=known.toml`.
fn flag_of(word: &str) -> Option<&str> {
    word.strip_prefix("--")?.split('=').next()
}

/// The last run's own flags, and its paths unless others are given.
fn of_last(flags: &Flags, typed: &Typed) -> Result<Vec<String>> {
    let here = std::env::current_dir()?;
    let test_dir = typed.effective.try_get_one::<PathBuf>("test_dir").ok().flatten();
    last::look_for(absolute(&here, test_dir.map(PathBuf::as_path), &flags.paths));
    let origin = last::origin()?;
    let Ok((earlier, line)) = parse(&origin) else { return Ok(Vec::new()) };
    let has_own_tree = typed.has("preset") || typed.has("test-dir") || !flags.paths.is_empty();
    ensure!(
        !line.has("preset") || has_own_tree || origin.folder == here,
        "that run had a preset of {}: look into it from there",
        origin.folder.display()
    );
    let mode = if flags.cause.bisect.is_some() { table::BISECT } else { table::REPLAY };
    let is_used = |flag: &str| {
        !NOT_RECALLED.contains(&flag) && table::entries().any(|it| it.long == flag && it.modes & mode != 0)
    };
    let start = if origin.folder == here { Path::new("") } else { &origin.folder };
    let from_here = |word: String| match word.split_once('=') {
        Some((flag, path)) if PATH_FLAGS.contains(&&flag[2..]) => format!("{flag}={}", start.join(path).display()),
        _ => word,
    };
    let options = line.to_run_again(&[])?.into_iter().filter(|word| flag_of(word).is_some_and(is_used));
    let mut words = Vec::from_iter(options.map(from_here));
    if flags.paths.is_empty() {
        let start = if line.has("test-dir") { Path::new("") } else { start };
        words.extend(earlier.paths.iter().map(|path| arguments::path(&start.join(path))).collect::<Result<Vec<_>>>()?);
    } else {
        // These paths start here, and not where the earlier ones did.
        words.retain(|word| !matches!(flag_of(word), Some("test-dir" | "preset" | "presets-file")));
    }
    Ok(words)
}

/// What the run of a results file gave to every test. A variable or an argument can make a test run any code, so
/// those of another machine's file are only named.
fn of_file(file: &Path, typed: &Typed) -> Vec<String> {
    let Ok(Run { info, results, .. }) = Run::read(file) else { return Vec::new() };
    let mut lists = info.commands.iter().map(|command| {
        Vec::from_iter(command.words.iter().filter(|word| matches!(flag_of(word), Some("env" | "test-arg"))).cloned())
    });
    let given = lists.next().unwrap_or_default();
    let own = gethostname::gethostname();
    let of_results = results.iter().filter_map(|result| result.notes.as_ref()?.host.as_deref());
    let mut hosts = info.host.as_deref().into_iter().chain(of_results).peekable();
    if hosts.peek().is_some() && hosts.all(|host| own == host) && lists.all(|other| other == given) {
        return given;
    }
    if given.iter().filter_map(|word| flag_of(word)).any(|flag| !typed.has(flag)) {
        diag::warn(format_args!("that run had {}; to give them here too, add them", arguments::quote(&given)));
    }
    Vec::new()
}
