//! Locates the test programs of a folder by their names.

use super::listing::Command;
use crate::config::{Config, TestPrograms};
use crate::format::Place;
use rlit_base::diag;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Listing a program is given this long even where tests have a shorter time limit.
const LEAST_TIME_TO_LIST: Duration = Duration::from_secs(60);

/// lit shrinks a program's shards from this size until every core has one.
const LARGEST_SHARD: usize = 512;

/// The name of the failing test that stands for a program that cannot list its cases, below the program's own.
pub const UNLISTED: &str = "failed_to_discover_tests_from_gtest";

pub struct ProgramFile {
    /// Relative to the suite, as lit spells it: with the subfolder in it even if that is `.`.
    pub name: String,
    pub path: PathBuf,
    /// The path, after any launcher and interpreter and before the arguments of `--test-arg`.
    pub argv: Vec<OsString>,
}

impl ProgramFile {
    /// The command that starts it, in the environment of its folder's tests.
    pub fn command(&self, config: &Config) -> Command {
        Command { argv: self.argv.clone(), env: (*config.env).clone(), cwd: None }
    }

    /// The same for a listing, which holds no lease, and must not touch the cards that `--device` leaves out.
    pub fn listing_command(&self, place: &Place<'_>) -> Command {
        let config = &place.folder.config;
        let mut command = self.command(config);
        place.options.given.add_to(&mut command.env);
        let hiding = place.options.hiding(&config.backends);
        command.env.extend(hiding.into_iter().map(|(name, value)| (name.into(), value.into())));
        command
    }
}

/// The programs of a folder, or the one that was named. `on_repeat` is told of those that were found before.
pub fn programs(place: &Place<'_>, settings: &TestPrograms, on_repeat: impl Fn(&Path)) -> Vec<ProgramFile> {
    let folder = place.folder.suite.source_root.join(place.path);
    let has_suffix = |file: &str| settings.suffixes.iter().any(|suffix| file.ends_with(suffix));
    let program = |subdir: &str, file: &str| {
        let path = folder.join(subdir).join(file);
        let mut argv: Vec<OsString> = settings.run_under.iter().map(Into::into).collect();
        argv.extend(file.ends_with(".py").then(|| settings.python.clone().into()));
        argv.push(path.clone().into());
        argv.extend(place.options.given.arguments.iter().map(Into::into));
        ProgramFile { name: format!("{}{subdir}/{file}", with_slash(place.path)), path, argv }
    };
    if let Some(named) = place.only {
        let file = named.rsplit('/').next().unwrap_or(named);
        return Vec::from_iter(has_suffix(file).then(|| program(".", file)));
    }
    let prefix = settings.prefix.as_deref().unwrap_or_default();
    let mut programs = Vec::new();
    for subdir in &settings.subdirs {
        let files = file_names(&folder.join(subdir));
        let files = files.iter().filter(|file| file.starts_with(prefix) && has_suffix(file));
        for program in files.map(|file| program(subdir, file)).filter(|program| !program.path.is_dir()) {
            match settings.listed.lock().insert(program.path.clone()) {
                true => programs.push(program),
                false => on_repeat(&program.path),
            }
        }
    }
    programs
}

/// What the paths of a folder's tests start with.
pub fn with_slash(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

/// Sorted, and without those that start with a dot.
fn file_names(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).inspect_err(|error| {
        if folder.is_dir() {
            diag::emit(diag::Level::Error, None, format_args!("cannot read {}: {error}", folder.display()));
        }
    });
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut names: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    names
}

pub fn warn_of_idle_filter<'a>(filter: &OsStr, programs: impl IntoIterator<Item = &'a ProgramFile>) {
    let names: Vec<&str> = programs.into_iter().map(|program| program.name.as_str()).collect();
    diag::warn(format_args!("GTEST_FILTER={} matches no case of {}", filter.display(), names.join(", ")));
}

/// How long a program may take to list its cases.
pub fn time_to_list(config: &Config) -> Option<Duration> {
    config.timeout.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds).max(LEAST_TIME_TO_LIST))
}

/// Into how many shards lit cuts a program with this many cases.
pub fn shard_count(cases: usize, cores: usize) -> usize {
    let mut size = LARGEST_SHARD;
    while size > 1 && cases.div_ceil(size) < cores {
        size /= 2;
    }
    cases.div_ceil(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_shrink_until_every_core_has_one() {
        assert_eq!(shard_count(0, 8), 0);
        assert_eq!(shard_count(3, 8), 3);
        assert_eq!(shard_count(6, 2), 2);
        assert_eq!(shard_count(100, 16), 25);
        assert_eq!(shard_count(5000, 2), 10);
    }
}
