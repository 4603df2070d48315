//! The ways in which lit takes arguments that clap does not know: `@FILE`, `LIT_OPTS` and abbreviations.

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::io::Read;

/// Only lit's own flags can be shortened, and only they compete for an abbreviation.
/// So no flag that rlit has, or gains, breaks a command line that works with lit.
const LIT_FLAGS: &str = "help version threads workers config-prefix param test-output print-result-after \
    diagnostic-level terse-summary no-terse-summary quiet succinct verbose echo-all-commands show-all relative-paths \
    output progress-bar no-progress-bar min-output-interval show-excluded show-skipped show-unsupported show-pass \
    show-flakypass show-fixed show-xfail gtest-sharding no-gtest-sharding path vg vg-leak vg-arg no-execute \
    xunit-xml-output report-failures-only resultdb-output time-trace-output timeout max-retries-per-test max-failures \
    allow-empty-runs per-test-coverage ignore-fail update-tests use-unique-output-file-name skip-test-time-recording \
    time-tests max-tests max-time order shuffle incremental filter filter-out filter-failed xfail xfail-not \
    exclude-xfail unsupported unsupported-not num-shards run-shard debug show-suites show-tests show-used-features";

/// Deeper than this, a response file includes itself.
const MAX_NESTING: usize = 32;
/// Files that each include the next twice would otherwise be read billions of times.
const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 64 << 20;

/// The arguments so far, and how much of response files was read for them.
#[derive(Default)]
struct Expansion {
    args: Vec<OsString>,
    files: usize,
    bytes: u64,
}

/// The arguments after the program name, as clap should see them. What follows `--` is left for [`expand_paths`].
pub fn expand(typed: Vec<OsString>, command: &clap::Command) -> Result<Vec<OsString>> {
    let from_environment = std::env::var_os("LIT_OPTS").unwrap_or_default();
    let from_environment =
        shlex::split(&from_environment.to_string_lossy()).context("LIT_OPTS has a quote that is not closed")?;
    let mut expansion = Expansion::default();
    let (flags, rest) = typed.split_at(dashes(&typed));
    for arg in flags.iter().cloned().chain(from_environment.into_iter().map(OsString::from)) {
        add(arg, &mut expansion, 0)?;
    }
    let mut args = expansion.args;
    for arg in args.iter_mut().take_while(|arg| *arg != "--") {
        if let Some(spelt_out) = arg.to_str().and_then(|arg| spell_out(arg, command)) {
            *arg = spelt_out.into();
        }
    }
    Ok([&args, rest].concat())
}

/// Expands the response files after `--`, once it is known that paths stand there and not ctest's arguments for tests.
pub fn expand_paths(mut args: Vec<OsString>) -> Result<Vec<OsString>> {
    let paths = args.split_off(dashes(&args));
    let mut expansion = Expansion { args, ..Expansion::default() };
    paths.into_iter().try_for_each(|arg| add(arg, &mut expansion, 0))?;
    Ok(expansion.args)
}

/// The place of `--`, or else the end.
pub fn dashes(args: &[OsString]) -> usize {
    args.iter().position(|arg| arg == "--").unwrap_or(args.len())
}

fn add(arg: OsString, expansion: &mut Expansion, depth: usize) -> Result<()> {
    let Some(file) = arg.to_str().and_then(|arg| arg.strip_prefix('@')) else {
        expansion.args.push(arg);
        return Ok(());
    };
    ensure!(depth < MAX_NESTING, "{file}: response files pass the nesting limit of {MAX_NESTING}");
    expansion.files += 1;
    ensure!(expansion.files <= MOST_FILES, "{file}: response files are included more than {MOST_FILES} times");
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    expansion.bytes += read.with_context(|| format!("cannot read the response file {file}"))? as u64;
    ensure!(expansion.bytes <= MOST_BYTES, "{file}: response files pass the limit of {} MiB", MOST_BYTES >> 20);
    let text = rlit_base::text::decode(&bytes);
    text.split(['\n', '\r'])
        .filter(|line| !line.trim().is_empty())
        .try_for_each(|line| add(line.into(), expansion, depth + 1))
}

fn spell_out(arg: &str, command: &clap::Command) -> Option<String> {
    let long = arg.strip_prefix("--")?;
    let (name, value) = long.split_at(long.find('=').unwrap_or(long.len()));
    // On a CTest tree, `--progress` is ctest's.
    if name == "progress" || command.get_arguments().any(|known| known.get_long() == Some(name)) {
        return None;
    }
    let mut candidates = LIT_FLAGS.split(' ').filter(|flag| flag.starts_with(name));
    let flag = candidates.next().filter(|_| candidates.next().is_none())?;
    Some(format!("--{flag}{value}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn every_flag_of_lit_exists() {
        let mut command = crate::cli::flags::Flags::command();
        command.build();
        let has = |flag| {
            let named = |arg: &clap::Arg| {
                arg.get_long() == Some(flag) || arg.get_all_aliases().is_some_and(|all| all.contains(&flag))
            };
            command.get_arguments().any(named)
        };
        assert_eq!(LIT_FLAGS.split(' ').filter(|flag| !has(flag)).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn our_flags_do_not_spoil_an_abbreviation() {
        let command = crate::cli::flags::Flags::command();
        assert_eq!(spell_out("--de", &command).as_deref(), Some("--debug"));
        assert_eq!(spell_out("--con=x=y", &command).as_deref(), Some("--config-prefix=x=y"));
        assert_eq!(["--filter", "--max-t", "--dev"].map(|arg| spell_out(arg, &command)), [None, None, None]);
    }
}
