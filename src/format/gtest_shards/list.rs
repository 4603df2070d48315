//! Lists the tests of GoogleTest programs, and cuts them into shards with lit's names.

use crate::config::{self, Folder};
use crate::diag;
use crate::format::{Place, Test};
use crate::os::{Env, Tree};
use rayon::prelude::*;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The most cases in one shard.
const LARGEST_SHARD: usize = 512;

/// Listing a program is given this long even where tests have a shorter time limit.
const LEAST_TIME_TO_LIST: u64 = 60;

/// One GoogleTest executable.
pub struct Program {
    /// Relative to the suite.
    pub name: String,
    pub path: PathBuf,
    /// The path, after any launcher and interpreter.
    pub argv: Vec<OsString>,
    /// What the names of its cases start with, up to and including the last `/`.
    pub case_prefix: String,
    pub shuffle: bool,
}

/// A part of one program's cases, run as one process.
#[derive(Clone)]
pub struct Shard {
    pub program: Arc<Program>,
    pub part: Part,
}

#[derive(Clone)]
pub enum Part {
    /// Every `count`th case, from `index` on.
    Every {
        index: usize,
        count: usize,
    },
    Whole,
    /// The program could not list its cases, for this reason. The test fails.
    Unlisted(String),
}

impl Program {
    /// The `Suite.Case` names that the program lists when given `flags`, in its order.
    pub fn cases(&self, flags: &[&str], env: &Env, tree: &Tree) -> Result<Vec<String>, String> {
        let mut argv = self.argv.clone();
        argv.push("--gtest_list_tests".into());
        argv.extend(flags.iter().map(OsString::from));
        let listing =
            tree.capture(&argv, env, None, 1 << 30).map_err(|error| format!("it cannot be started: {error}"))?;
        if listing.status == 0 {
            return Ok(parse_listing(&String::from_utf8_lossy(&listing.stdout)));
        }
        let ending = match tree.stopped() {
            Some(_) => "did not end in time".to_owned(),
            None => format!("ended with status {}", listing.status),
        };
        let output = [listing.stdout, listing.stderr].concat();
        let output = String::from_utf8_lossy(&output);
        Err(format!("--gtest_list_tests {ending}. Process output: {}", output.trim_end()))
    }
}

/// A suite is a line of its own, its cases are indented, and either may end in a comment.
fn parse_listing(listing: &str) -> Vec<String> {
    let mut suite = "";
    let mut cases = Vec::new();
    for line in listing.lines() {
        let name = line.split("  #").next().unwrap_or(line).trim();
        if line.starts_with("  ") {
            cases.push(format!("{suite}{name}"));
        } else {
            suite = name;
        }
    }
    cases
}

/// Shards shrink until each core has one.
fn shard_count(cases: usize, cores: usize) -> usize {
    let mut size = LARGEST_SHARD;
    while size > 1 && cases.div_ceil(size) < cores {
        size /= 2;
    }
    cases.div_ceil(size)
}

/// The shards of the programs in a folder, or of the one program that was named.
pub fn list(place: &Place<'_>, format: &config::GoogleTest) -> Vec<Test> {
    let Some(program) = place.only else {
        return list_folder(place.folder, format, place.path, place.options);
    };
    let name = program.rsplit('/').next().unwrap_or(program);
    if !format.suffixes.iter().any(|suffix| name.ends_with(suffix)) {
        return Vec::new();
    }
    let narrowed = config::GoogleTest {
        subdirs: vec![".".into()],
        suffixes: vec![name.into()],
        prefix: Some(name.into()),
        run_under: format.run_under.clone(),
        python: format.python.clone(),
        listed: Default::default(),
    };
    list_folder(place.folder, &narrowed, place.path, place.options)
}

fn list_folder(folder: &Arc<Folder>, format: &config::GoogleTest, path: &str, options: &config::Options) -> Vec<Test> {
    let parent = match path {
        "" => String::new(),
        _ => format!("{path}/"),
    };
    let mut programs = Vec::new();
    for subdir in &format.subdirs {
        let directory = folder.suite.source_root.join(path).join(subdir);
        for file in program_names(&directory, format) {
            let path = directory.join(&file);
            if !format.listed.lock().unwrap().insert(path.clone()) {
                let path = path.display();
                diag::warn(format_args!("Skip adding '{path}' since it has been added to the test pool"));
                continue;
            }
            let name = format!("{parent}{subdir}/{file}");
            let mut argv: Vec<OsString> = format.run_under.iter().map(Into::into).collect();
            argv.extend(file.ends_with(".py").then(|| format.python.clone().into()));
            argv.push(path.clone().into());
            let program = Program {
                path,
                argv,
                // Without sharding, lit leaves the program out of its cases' names.
                case_prefix: match options.gtest_sharding {
                    true => format!("{name}/"),
                    false => parent.clone(),
                },
                shuffle: options.order == config::Order::Random,
                name,
            };
            programs.push(Arc::new(program));
        }
    }
    programs
        .par_iter()
        .flat_map_iter(|program| {
            let name = &program.name;
            let parts = parts(program, &folder.config, options.gtest_sharding);
            parts.into_iter().map(move |part| Test {
                folder: folder.clone(),
                path: match &part {
                    Part::Every { index, count } => format!("{name}/{index}/{count}").into(),
                    Part::Whole => name.as_str().into(),
                    Part::Unlisted(_) => format!("{name}/failed_to_discover_tests_from_gtest").into(),
                },
                group: None,
                format: Arc::new(Shard { program: program.clone(), part }),
            })
        })
        .collect()
}

fn program_names(directory: &Path, format: &config::GoogleTest) -> Vec<String> {
    let entries = match std::fs::read_dir(directory) {
        Ok(entries) => entries,
        Err(error) => {
            if directory.is_dir() {
                let text = format_args!("cannot read {}: {error}", directory.display());
                diag::emit(diag::Level::Error, None, text);
            }
            return Vec::new();
        }
    };
    let mut names: Vec<String> = entries
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| {
            !name.starts_with('.')
                && name.starts_with(format.prefix.as_deref().unwrap_or(""))
                && format.suffixes.iter().any(|suffix| name.ends_with(suffix))
                && !directory.join(name).is_dir()
        })
        .collect();
    names.sort();
    names
}

fn parts(program: &Program, config: &config::Config, sharded: bool) -> Vec<Part> {
    let tree = Tree::default();
    let limit = config.timeout.filter(|&seconds| seconds > 0);
    let limit = limit.map(|seconds| Duration::from_secs(seconds.max(LEAST_TIME_TO_LIST)));
    tree.set_deadline(limit.and_then(|limit| Instant::now().checked_add(limit)));
    let cases = program.cases(&["--gtest_filter=-*DISABLED_*"], &config.env, &tree);
    match cases {
        Ok(cases) if sharded => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let count = shard_count(cases.len(), cores);
            (0..count).map(|index| Part::Every { index, count }).collect()
        }
        Ok(_) => vec![Part::Whole],
        Err(cause) => {
            let path = program.path.display();
            let message = format!("unable to discover google-tests in '{path}': {cause}");
            diag::warn(&message);
            vec![Part::Unlisted(message)]
        }
    }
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

    #[test]
    fn a_listing_gives_full_names_without_comments() {
        let listing = "Running main()\nA.\n  one\nT/0.  # TypeParam = int\n  p/1  # GetParam() = 4\n";
        assert_eq!(parse_listing(listing), ["A.one", "T/0.p/1"]);
    }
}
