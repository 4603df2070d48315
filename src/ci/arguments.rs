//! Passing this command line on to jobs that run elsewhere.

use anyhow::Context;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use std::ffi::OsStr;

/// The options that the user gave and `keep` accepts, in their order and in their long form.
/// It works from what was parsed, so abbreviations, clusters and response files need no care.
pub fn options(command: &Command, matches: &ArgMatches, keep: impl Fn(&Arg) -> bool) -> anyhow::Result<Vec<String>> {
    let mut given: Vec<&Arg> =
        command.get_arguments().filter(|arg| !arg.is_positional() && is_given(matches, arg) && keep(arg)).collect();
    given.sort_by_key(|arg| {
        let places = matches.indices_of(arg.get_id().as_str());
        places.and_then(Iterator::max)
    });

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

fn is_given(matches: &ArgMatches, arg: &Arg) -> bool {
    let id = arg.get_id().as_str();
    matches.try_contains_id(id).unwrap_or(false) && matches.value_source(id) != Some(ValueSource::DefaultValue)
}

/// A path as an argument that cannot be taken for an option or a response file.
pub fn path(path: &std::path::Path) -> anyhow::Result<String> {
    let path = text(path.as_os_str())?;
    let guard = if path.starts_with(['-', '@']) { "./" } else { "" };
    Ok(format!("{guard}{path}"))
}

fn text(value: &OsStr) -> anyhow::Result<&str> {
    value.to_str().with_context(|| format!("{value:?} cannot be passed to a job: it is not UTF-8"))
}

/// The words as one line for a POSIX shell. The commonest need no quotes, and read better without.
pub fn quote<S: AsRef<str>>(words: &[S]) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+,./:@".contains(c);
    let quoted = words.iter().map(|word| match word.as_ref() {
        word if !word.is_empty() && word.chars().all(plain) => word.into(),
        word => crate::shell::quote(word),
    });
    quoted.collect::<Vec<_>>().join(" ")
}
