//! Passing this command line on to runs that rlit starts or describes.

use crate::ci::arguments::text;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use std::ffi::OsString;

/// The command line as it was typed, with its response files and `LIT_OPTS` expanded.
pub struct Typed {
    pub args: Vec<OsString>,
    pub command: Command,
    pub matches: ArgMatches,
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

    fn is_given(&self, arg: &Arg) -> bool {
        let (id, matches) = (arg.get_id().as_str(), &self.matches);
        matches.try_contains_id(id).unwrap_or(false) && matches.value_source(id) != Some(ValueSource::DefaultValue)
    }
}
