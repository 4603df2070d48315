//! What one call of rlit does, once `cli` has turned its flags into an [`Invocation`] and a [`Task`].
//!
//! A test run has three steps, which other tasks can use too: [`Invocation::filter`] finds and selects instances,
//! [`Invocation::select`] also shards and plans them, and [`testing::run`] runs and reports a selection.
//! Every task gives an [`Ending`], from which [`exit_status`] alone computes the exit status.

mod causes;
mod ending;
mod explain;
mod forecast;
mod jobs;
mod lint;
mod listing;
mod options;
mod rounds;
mod selection;
mod testing;
mod watch;

pub use causes::Inquiry;
pub use ending::{Ending, exit_status};
pub use listing::Listing;
pub use options::{Ci, Filters, Invocation, Planning, Sharding};

use crate::backend;
use crate::ci::{matrix, slurm};
use crate::discover;
use crate::format::ctest;
use crate::report;
use crate::run;
use anyhow::Result;
use rlit_shell as shell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What the user asked for.
pub enum Task {
    Test(Box<run::Options>),
    /// With the arguments for each run that it starts.
    Watch(Vec<OsString>),
    /// `--replay` or `--bisect`.
    FindCause(Inquiry, Box<run::Options>),
    Shell(Box<run::Options>),
    /// With the options that the run would have.
    Explain(Box<run::Options>),
    Lint,
    List(Listing),
    /// `--show-tests --json`.
    Forecast,
    /// Have ctest print one of its lists.
    AskCTest(ctest::Question),
    ShowDevices {
        json: bool,
    },
    CheckDevices,
    /// Write a first config and test in this folder.
    Init(PathBuf),
    /// Print the TOML form of this suite's Python config.
    Convert(PathBuf),
    EmitMatrix(matrix::Service, matrix::Request),
    Slurm(slurm::Request),
    /// Report these results files as one run.
    Merge(Vec<PathBuf>),
}

pub fn perform(task: Task, invocation: &Invocation) -> Result<Ending> {
    match task {
        Task::Test(options) => testing::test(invocation, *options),
        Task::Watch(arguments) => watch::watch(invocation, &arguments),
        Task::FindCause(inquiry, options) => causes::find_cause(invocation, &inquiry, *options),
        Task::Shell(options) => causes::open_shell(invocation, *options),
        Task::Explain(options) => explain::explain(invocation, *options),
        Task::Lint => lint::lint(invocation),
        Task::List(listing) => listing::tests(invocation, listing),
        Task::Forecast => forecast::forecast(invocation),
        Task::AskCTest(question) => ask_ctest(invocation, &question),
        Task::ShowDevices { json } => listing::devices(invocation, json),
        Task::CheckDevices => listing::check_devices(invocation),
        Task::Init(folder) => init(&folder),
        Task::Convert(path) => {
            report::print(&discover::convert(&path, &invocation.config)?);
            Ok(Ending::Done)
        }
        Task::EmitMatrix(service, request) => jobs::emit_matrix(invocation, service, &request),
        Task::Slurm(request) => jobs::run_on_slurm(invocation, request),
        Task::Merge(files) => jobs::merge(invocation, &files),
    }
}

fn ask_ctest(invocation: &Invocation, question: &ctest::Question) -> Result<Ending> {
    let roots = match question.is_of_presets {
        true => vec![std::env::current_dir()?],
        false => discover::ctest::roots(&invocation.paths, &invocation.config)?,
    };
    roots.iter().try_for_each(|root| ctest::show(root, question, &invocation.config))?;
    Ok(Ending::Done)
}

fn init(folder: &Path) -> Result<Ending> {
    for file in backend::init(folder)? {
        report::print(&format!("wrote {}\n", file.display()));
    }
    report::print(&format!("run the suite with: rlit {}\n", shell::quote(&folder.to_string_lossy())));
    Ok(Ending::Done)
}
