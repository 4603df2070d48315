//! `-h` and `--help`. They are laid out only when asked for, so an ordinary start does not pay for them.

use super::flags::Flags;
use super::table;
use clap::{Arg, ArgAction, Command, CommandFactory};

/// What `-h` prints after the usage line.
const SUMMARY: &str = "\
Common tasks:
  rlit tests/                    Run a lit suite or a CMake build tree
  rlit --filter REGEX tests/     Run the tests whose names match
  rlit -v --rerun-failed tests/  Run the last failures again, with their logs
  rlit --show-devices            List the GPUs and their toolchains
  rlit --init tests/             Start a new suite

Common options:
  -j N               Run N tests at once
  -v                 Print the log of each failed test
  -s                 Show progress, and result lines for failures only
  -D NAME=VALUE      Give the suite's config a parameter
  --device FILTER    Use only these devices, as in hip:0 or none
  --timeout SECONDS  Limit the time of each test
  --watch            Rerun the tests whose files change
  --explain          Show what each test would do, and run nothing
  --html FILE        Write the results as a web page

rlit --help lists every flag by task.";

/// What `--help` and the man page say after the flags.
const CLOSING: &str = "\
Arguments can also come from @FILE, one to a line, and from LIT_OPTS, which wins.

A mode is a flag that takes the place of a plain run, such as --lint or --merge. Two modes are an error, and a flag \
that does nothing in the chosen mode gets a warning.

RLIT_LOG=debug prints rlit's own decisions on standard error. For fewer, name topics from discovery, lease, verdict, \
cache and warm, as in RLIT_LOG=lease,cache.

Exit status: 0 no test failed, 1 a test failed or a guard tripped, 2 the run could not start or had an error, \
130 a signal stopped it.";

/// The flags in the sections of `--help`.
pub fn by_task() -> Command {
    let help = Arg::new("help").short('h').long("help").action(ArgAction::Help);
    let help = help.help("Print this page; -h prints only the common tasks");
    let mut command = Flags::command().disable_help_flag(true).arg(help).after_long_help(CLOSING);
    for (place, entry) in table::entries().enumerate() {
        let id = command.get_arguments().find(|arg| arg.get_long() == Some(entry.long)).map(|arg| arg.get_id().clone());
        // clap orders the sections by their first flags, and `mut_arg` moves a flag to the end.
        let id = id.expect("the table holds only flags that exist");
        command = command.mut_arg(id, |arg| arg.help_heading(entry.section).display_order(place));
    }
    command
}

/// A command that answers `-h` with the summary, and `--help` with every flag.
pub fn command() -> Command {
    by_task().mut_args(|arg| arg.hide_short_help(true)).after_help(SUMMARY)
}
