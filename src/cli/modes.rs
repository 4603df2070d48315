//! A command line has at most one mode, since any other would be dropped without a word.
//! For the same reason, a flag that the mode does not use gets a warning.

use super::forward::Typed;
use super::table::{self, Modes};
use crate::cause::Method;
use crate::invocation::{Listing, Task};
use anyhow::{Result, bail};
use clap::parser::ValueSource;
use rlit_base::diag;

/// The flags that take the place of a run and give no results.
const WITHOUT_RESULTS: &str = "init show-devices check-devices explain lint show-suites show-tests show-used-features \
    convert generate tool emit-matrix replay bisect shell list-presets show-only print-labels";
/// The flags that get the results of a run in another way.
const WITH_RESULTS: &str = "watch slurm merge";

pub fn check(typed: &Typed) -> Result<()> {
    let given = |flags: &'static str| flags.split(' ').filter(|flag| typed.has(flag));
    let mut modes = Vec::from_iter(given(WITHOUT_RESULTS));
    // As in lit and ctest, each of these pairs makes one listing.
    modes.dedup_by(|second, first| {
        [("show-suites", "show-tests"), ("show-only", "print-labels")].contains(&(*first, *second))
    });
    modes.extend(given("compare").take(modes.len()));
    modes.extend(given(WITH_RESULTS));
    if let [first, second, ..] = modes[..] {
        bail!("--{first} cannot be used with --{second}: give one mode at a time");
    }
    Ok(())
}

pub fn of(task: &Task) -> Modes {
    match task {
        Task::Test(_) | Task::Watch(_) | Task::EmitMatrix(..) => table::RUN,
        Task::Slurm(_) => table::SLURM,
        Task::Merge(_) => table::MERGE,
        Task::FindCause(inquiry, _) => match inquiry.method {
            Method::Replay => table::REPLAY,
            Method::Bisect(_) => table::BISECT,
        },
        Task::Shell(_) => table::SHELL,
        Task::Explain(_) | Task::Forecast | Task::List(Listing::Tree { selects: true, .. }) => table::EXPLAIN,
        Task::Lint => table::LINT,
        Task::List(_) => table::LIST,
        Task::AskCTest(_) => table::ASK_CTEST,
        Task::ShowDevices { .. } | Task::CheckDevices => table::DEVICES,
        Task::Convert(_) => table::CONVERT,
        Task::Init(_) => table::TEMPLATE,
    }
}

/// Warns of each flag that does nothing in `mode`. A variable such as `RLIT_CACHE` is set for many commands at once,
/// so it gets no warning.
pub fn warn_of_idle_flags(mode: Modes, typed: &Typed) {
    // A plain run uses every flag.
    if mode == table::RUN {
        return;
    }
    let flag = WITHOUT_RESULTS.split(' ').chain(WITH_RESULTS.split(' ')).find(|flag| typed.has(flag));
    // Only one mode has no flag of its own.
    let chosen = flag.unwrap_or("compare of results files");
    let is_typed = |arg: &&clap::Arg| {
        typed.is_given(arg) && typed.matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    // A script may add `-N` to its usual line, and parse all that is printed.
    let is_idle_in_ctest =
        |arg: &&clap::Arg| mode == table::ASK_CTEST && arg.get_long().is_some_and(table::is_of_ctest);
    for arg in typed.command.get_arguments().filter(is_typed).filter(|arg| !is_idle_in_ctest(arg)) {
        if let Some(entry) = table::entries().find(|it| Some(it.long) == arg.get_long() && it.modes & mode == 0) {
            let short = arg.get_short().map(|short| format!(" (-{short})")).unwrap_or_default();
            diag::warn(format_args!("--{}{short} has no effect with --{chosen}", entry.long));
        }
    }
}
