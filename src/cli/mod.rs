//! The command line: parses the flags, and turns them into an `Invocation` and a `Task`. Nothing else knows of clap.
//!
//! A new flag is declared in `flags`, `output` or `ci`, and becomes an option in `resolve` or beside its declaration.
//! Its row in `table` gives its section in `--help` and the modes that use it.

mod arguments;
mod cache;
mod cause;
mod ci;
mod ctest;
mod ctest_line;
mod ctest_preset;
mod flags;
mod forward;
mod generate;
mod given;
mod help;
mod inquiry;
mod modes;
mod output;
mod pytest_line;
mod recall;
mod resolve;
mod table;
mod values;

use crate::backend;
use crate::format;
use crate::invocation::{self, Ending, Task};
use crate::report;
use crate::select::idle;
use anyhow::{Result, anyhow, bail, ensure};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};
use ctest_line::Line;
use flags::Flags;
use forward::Typed;
use rlit_base::diag::{self, Level};
use rlit_device as device;
use rlit_os as os;
use rlit_shell as shell;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

pub fn main() -> ExitCode {
    let mut args = std::env::args_os();
    let program = args.next().unwrap_or_default();
    let args: Vec<_> = args.collect();
    if let Some(status) = as_another_program(&program, &args) {
        return ExitCode::from(status as u8);
    }
    start_log();
    let parsed = parse(args).and_then(|(flags, typed)| recall::complete(flags, typed));
    let ignore_fail = parsed.as_ref().is_ok_and(|(flags, _)| flags.execution.ignore_fail);
    let ending = parsed.and_then(|(flags, typed)| perform(&flags, &typed));
    ExitCode::from(invocation::exit_status(ending, ignore_fail))
}

/// `RLIT_LOG=debug` prints rlit's own decisions on standard error, and `RLIT_LOG=lease,cache` those of some topics.
fn start_log() {
    if let Ok(topics) = std::env::var("RLIT_LOG") {
        let began = std::time::Instant::now();
        let mut logger = env_logger::Builder::new();
        logger.parse_filters(&topics).format(move |out, record| {
            let text = diag::printable(&record.args().to_string()).into_owned();
            writeln!(out, "rlit: {:.3} s: {}: {text}", began.elapsed().as_secs_f64(), record.target())
        });
        logger.init();
    }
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

fn parse(mut args: Vec<OsString>) -> Result<(Flags, Typed)> {
    // Anywhere else `-V` is ctest's, so a run in a tree that is missing cannot end well by printing the version.
    if args == ["-V"] && !Path::new(format::ctest::TEST_FILE).exists() {
        args[0] = "--version".into();
    }
    let command = Flags::command();
    interpret(arguments::expand(pytest_line::pack(args)?, &command)?, command)
}

/// Arguments that have been through here keep their meaning if they come through again.
fn interpret(args: Vec<OsString>, mut command: clap::Command) -> Result<(Flags, Typed)> {
    let Line { args, implied, variables, tree } = ctest_line::translate(args, &mut command)?;
    let args = arguments::expand_paths(args)?;
    let with_program = || std::iter::once(OsString::from("rlit")).chain(args.iter().cloned());
    let matches = command.try_get_matches_from_mut(with_program()).unwrap_or_else(|error| match error.kind() {
        ErrorKind::DisplayHelp => help::command().try_get_matches_from(with_program()).err().unwrap_or(error).exit(),
        _ => error.exit(),
    });
    let effective = match implied.is_empty() {
        true => matches.clone(),
        false => {
            command.try_get_matches_from_mut(["rlit".into()].iter().chain(&implied).chain(&args)).map_err(|error| {
                let cause = error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1);
                anyhow!("with the flags of the preset, {cause}")
            })?
        }
    };
    let mut flags = Flags::from_arg_matches(&effective)?;
    let has_tree = tree.is_some();
    let typed = Typed { args, command, matches, effective, tree };
    flags.ctest.variables = variables;
    flags.ctest.is_dir_of_preset = typed.has("preset") && !typed.has("test-dir");
    modes::check(&typed)?;
    let is_level_of_ctest = flags.workers.is_some() && flags.worker_count().is_none();
    ensure!(has_tree || flags.workers.as_deref() != Some("auto"), "-j auto works only on a CTest tree: give a number");
    ensure!(has_tree || !is_level_of_ctest, "-j needs a number above 0, except on a CTest tree");
    Ok((flags, typed))
}

fn perform(flags: &Flags, typed: &Typed) -> Result<Ending> {
    if let Some(name) = &flags.modes.tool {
        bail!("--tool {name}: --tool must come first, and takes FileCheck, not, count or split-file");
    }
    let (mut report, level) = flags.output.resolve(&typed.effective)?;
    let of_ctest = &flags.output.ctest;
    report.ctest.junit = of_ctest.output_junit.as_ref().map(|file| typed.tree.clone().unwrap_or_default().join(file));
    diag::set_threshold(level);
    if let Some(document) = flags.modes.generate {
        modes::warn_of_idle_flags(table::TEMPLATE, typed);
        report::print(&generate::text(document)?);
        return Ok(Ending::Done);
    }
    let mut invocation = flags.invocation(report, level == Level::Error)?;
    // A file of rules can read a parameter, whatever the format.
    let is_particular = |flag: &&str| typed.has_as_argument(flag) && !(*flag == "param" && typed.has("rules"));
    invocation.particular_flags = idle::flags().filter(is_particular).collect();
    if !invocation.report.files.is_empty() {
        // An argument that is not UTF-8 cannot be shown, and the reports then name the suite's folder instead.
        invocation.report.arguments = typed.to_run_again(&invocation.paths).unwrap_or_default();
    }
    let task = flags.task(&invocation, typed)?;
    if let Task::Test(options) = &task {
        let pytest = &mut invocation.config.pytest;
        (pytest.runs_tests, pytest.starts_ahead) = (true, options.reuses_workers());
    }
    // These tasks leave `-Q` and `-O` to the programs that they start.
    let passes_on = matches!(task, Task::AskCTest(_) | Task::Watch(_) | Task::EmitMatrix(..));
    if !passes_on && (of_ctest.silent || of_ctest.output_log.is_some()) {
        report::redirect(of_ctest.silent, of_ctest.output_log.as_deref())?;
    }
    modes::warn_of_idle_flags(modes::of(&task), typed);
    if matches!(task, Task::Merge(_)) {
        // `LIT_FILTER` is meant for the jobs. Applied again, it could drop a failure that they report under another name.
        invocation.filters.name.take_if(|_| !typed.has_as_argument("filter"));
        invocation.filters.name_out.take_if(|_| !typed.has_as_argument("filter-out"));
    }
    recall::prepare(&task, &mut invocation, typed)?;
    invocation::perform(task, &invocation)
}
