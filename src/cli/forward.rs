//! Passing this command line on to runs that rlit starts or describes.

use super::output::OutputFlags;
use crate::ci::arguments::{path, text};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use std::ffi::OsString;
use std::path::PathBuf;

/// The flags that choose among the tests, or that concern the run as a whole, by their long names.
const NOT_FOR_ONE_TEST: &str = "filter filter-out label label-out filter-failed rerun-failed changed-tests order shuffle \
    seed incremental max-tests max-time max-failures num-shards run-shard shard timings compare matrix-job matrix-jobs \
    matrix-id matrix-route min-run max-skipped ignore-fail cache cache-size write-inputs watch replay bisect only-with \
    failover stop-on-failure stop-time";

/// The command line as it was typed, with its response files and `LIT_OPTS` expanded.
pub struct Typed {
    pub args: Vec<OsString>,
    pub command: Command,
    pub matches: ArgMatches,
    /// As `matches`, with the flags that a preset and ctest's variables stand for. Those are not passed on.
    pub effective: ArgMatches,
    /// The first CTest tree that a path is in.
    pub tree: Option<PathBuf>,
}

impl Typed {
    /// The options that the user gave, in their order and in their long form, but for those with these long names.
    /// It works from what was parsed, so abbreviations and clusters need no care.
    pub fn options_without(&self, left_out: &[&str]) -> anyhow::Result<Vec<String>> {
        let matches = &self.matches;
        let is_kept = |arg: &&Arg| !arg.is_positional() && !left_out.contains(&arg.get_long().unwrap_or_default());
        let mut given: Vec<_> = self.command.get_arguments().filter(is_kept).filter(|arg| self.is_given(arg)).collect();
        given.sort_by_key(|arg| matches.indices_of(arg.get_id().as_str()).and_then(Iterator::max));

        let mut words = Vec::new();
        for arg in given {
            let id = arg.get_id().as_str();
            let flag = match (arg.get_long(), arg.get_short()) {
                // On a tree these long forms have ctest's meanings.
                (Some("verbose"), _) if self.tree.is_some() => "-v".to_owned(),
                (Some("quiet"), _) if self.tree.is_some() => "-q".to_owned(),
                (Some(long), _) => format!("--{long}"),
                (None, short) => format!("-{}", short.unwrap_or_default()),
            };
            match arg.get_action() {
                ArgAction::SetTrue if !matches.get_flag(id) => {}
                ArgAction::SetTrue | ArgAction::SetFalse => words.push(flag),
                ArgAction::Count => words.extend(vec![flag; matches.get_count(id).into()]),
                _ => {
                    let delimiter = arg.get_value_delimiter().unwrap_or(',').to_string();
                    for values in matches.get_raw_occurrences(id).into_iter().flatten() {
                        let values = values.map(text).collect::<anyhow::Result<Vec<_>>>()?;
                        words.push(match values[..] {
                            [] => flag.clone(),
                            _ => format!("{flag}={}", values.join(&delimiter)),
                        });
                    }
                }
            }
        }
        Ok(words)
    }

    /// The options and paths to which a `--filter` can be added to run one of this run's tests again.
    pub fn to_run_again(&self, paths: &[PathBuf]) -> anyhow::Result<Vec<String>> {
        let output = OutputFlags::augment_args(Command::new(""));
        let left_out = output.get_arguments().filter_map(Arg::get_long).chain(NOT_FOR_ONE_TEST.split(' '));
        let options = self.options_without(&Vec::from_iter(left_out))?;
        options.into_iter().map(Ok).chain(paths.iter().map(|it| path(it))).collect()
    }

    /// Whether the flag with this long name was given.
    pub fn has(&self, long: &str) -> bool {
        self.command.get_arguments().any(|arg| arg.get_long() == Some(long) && self.is_given(arg))
    }

    /// Whether the flag with this long name is among the arguments, and does not come from a variable of its own.
    pub fn has_as_argument(&self, long: &str) -> bool {
        let mut args = self.command.get_arguments().filter(|arg| arg.get_long() == Some(long) && self.is_given(arg));
        args.any(|arg| self.matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine))
    }

    pub fn is_given(&self, arg: &Arg) -> bool {
        let (id, matches) = (arg.get_id().as_str(), &self.matches);
        matches.try_contains_id(id).unwrap_or(false) && matches.value_source(id) != Some(ValueSource::DefaultValue)
    }
}
