//! The command line: flags to resolved options, and one function per mode.

mod arguments;
mod ci;
mod explain;
mod flags;
mod generate;
mod listing;
mod output;
mod resolve;
mod selection;
mod testing;
mod watch;

use crate::diag::{self, Level};
use crate::{backend, config, device, discover, os, report, shell};
use anyhow::{Result, bail, ensure};
use clap::{CommandFactory, FromArgMatches};
use flags::Flags;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

/// The run could not start.
const CANNOT_START: u8 = 2;

pub fn main() -> ExitCode {
    let mut args = std::env::args_os();
    let program = args.next().unwrap_or_default();
    let args: Vec<_> = args.collect();
    if let Some(status) = as_another_program(&program, &args) {
        return ExitCode::from(status as u8);
    }
    ExitCode::from(parse_and_run(args).unwrap_or_else(|error| {
        diag::print(&format!("rlit: error: {error:#}\n"));
        error.downcast_ref().map_or(CANNOT_START, |config::Exit(status)| *status)
    }))
}

/// The binary is also each built-in tool, and each helper process that a run needs.
fn as_another_program(program: &OsString, args: &[OsString]) -> Option<i32> {
    let by_link = || shell::run_tool(Path::new(program).file_stem()?.to_str()?, args);
    let by_flag = || match args {
        [flag, name, rest @ ..] if flag == "--tool" => shell::run_tool(name.to_str()?, rest),
        [flag, rest @ ..] => shell::run_tool(flag.to_str()?.strip_prefix("--tool=")?, rest),
        [] => None,
    };
    let helper = || [os::child_main, device::child_main, backend::child_main].iter().find_map(|main| main(args));
    by_link().or_else(by_flag).or_else(helper)
}

/// A parsed command line.
struct Invocation {
    args: Vec<OsString>,
    command: clap::Command,
    matches: clap::ArgMatches,
    flags: Flags,
    config: config::Options,
    report: report::Options,
}

fn parse_and_run(args: Vec<OsString>) -> Result<u8> {
    let mut command = Flags::command();
    let args = arguments::expand(args, &command)?;
    let with_program = std::iter::once(OsString::from("rlit")).chain(args.iter().cloned());
    let matches = command.try_get_matches_from_mut(with_program).unwrap_or_else(|error| error.exit());
    let flags = Flags::from_arg_matches(&matches)?;
    let (report, level) = flags.output.resolve(&matches)?;
    diag::set_threshold(level);
    let config = flags.config_options(level == Level::Error);
    run_mode(&Invocation { args, command, matches, flags, config, report })
}

fn run_mode(invocation: &Invocation) -> Result<u8> {
    let Invocation { flags, config, .. } = invocation;
    let modes = &flags.modes;
    if let Some(name) = &modes.tool {
        bail!("--tool {name}: --tool must come first, and takes FileCheck, not, count or split-file");
    } else if let Some(document) = modes.generate {
        report::print(&generate::text(document)?);
    } else if modes.init {
        init(flags)?;
    } else if modes.convert {
        ensure!(flags.paths.len() == 1, "--convert takes one path");
        report::print(&discover::convert(&flags.paths[0], config)?);
    } else if modes.show_devices {
        listing::devices(invocation)?;
    } else if modes.check_devices {
        return listing::check_devices(invocation);
    } else if modes.show_suites || modes.show_tests || modes.show_used_features {
        listing::tests(invocation)?;
    } else if modes.lint {
        return listing::lint(invocation);
    } else if modes.explain {
        return explain::explain(invocation);
    } else {
        return testing::test(invocation);
    }
    Ok(0)
}

fn init(flags: &Flags) -> Result<()> {
    ensure!(flags.paths.len() <= 1, "--init takes one folder");
    let folder = flags.paths.first().map_or(Path::new("."), |folder| folder);
    for file in backend::init(folder)? {
        report::print(&format!("wrote {}\n", file.display()));
    }
    report::print(&format!("run the suite with: rlit {}\n", shell::quote(&folder.to_string_lossy())));
    Ok(())
}
