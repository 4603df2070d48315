//! The flags for continuous integration, and the options and tasks that they stand for.

use super::forward::Typed;
use super::output::OutputFlags;
use crate::ci::guards::Guards;
use crate::ci::shard::{self, Method};
use crate::ci::{arguments, compare, matrix, slurm};
use crate::invocation::{Ci, Invocation, Sharding, Task};
use crate::plan::Mode;
use crate::report;
use anyhow::{Context as _, bail, ensure};
use clap::Args;
use std::path::PathBuf;

const SLURM_SHARDS: u32 = 4;

#[derive(Args, Debug)]
#[command(group = clap::ArgGroup::new("many_jobs").args(["emit_matrix", "slurm"]).conflicts_with_all(["shard", "merge"]))]
pub struct CiFlags {
    /// Fail at once, with the cause, if there is no device; with --backend, if any of those has none
    #[arg(long)]
    require_device: bool,

    /// Fail if more than N tests are SKIPPED. UNSUPPORTED tests do not count
    #[arg(long, value_name = "N")]
    max_skipped: Option<usize>,

    /// Fail if fewer than N tests ran (or, under --mode build-only, were built)
    #[arg(long, value_name = "N")]
    min_run: Option<usize>,

    /// Fail if a test passed only on a retry (FLAKYPASS)
    #[arg(long)]
    fail_on_flaky: bool,

    /// Compile where there is no GPU, or run what was compiled there
    #[arg(long, value_enum, default_value_t)]
    pub mode: Mode,

    /// The archs to build for, or whose devices to run on
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub arch: Vec<String>,

    /// The file that build-only writes and run-only reads; run-only takes several [default: keep builds in the exec root]
    #[arg(long, value_name = "FILE")]
    archive: Vec<PathBuf>,

    /// Run only the I-th of N shards, counted from 1. Every machine deals the tests alike
    #[arg(long, value_name = "I/N", value_parser = shard::parse)]
    shard: Option<report::Shard>,

    /// Take times and learned memory from this results file, and balance the shards by it
    #[arg(long, value_name = "FILE")]
    timings: Option<PathBuf>,

    /// Print the CI jobs that between them run everything once; the other options are passed on to them
    #[arg(long, value_name = "SYSTEM")]
    emit_matrix: Option<matrix::Service>,

    /// With --emit-matrix: build in jobs on plain runners, and hand their archives on to the jobs on cards
    #[arg(long, requires = "emit_matrix", conflicts_with_all = ["mode", "archive", "no_execute"])]
    two_stage: bool,

    /// Run the shards as a Slurm job array, and merge their results
    #[arg(long)]
    slurm: bool,

    /// Options for sbatch, as in --sbatch='--partition=gpu --time=30'
    #[arg(long, value_name = "OPTIONS", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,

    /// How many shards --slurm makes [default: 4], or --emit-matrix for each target [default: 1]
    #[arg(long, value_name = "N", requires = "many_jobs", value_parser = clap::value_parser!(u32).range(1..))]
    shards: Option<u32>,

    /// Report these results files as one run, and list the tests that ran nowhere. Fails if a test, shard or job is missing,
    /// or if nothing but builds is there and --mode build-only is not given
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[arg(conflicts_with_all = ["shard", "timings", "archive", "arch", "require_device", "matrix_job"])]
    merge: Vec<PathBuf>,

    /// List the new failures, fixes, new skips and slowdowns since this results file
    #[arg(long, value_name = "FILE", conflicts_with = "emit_matrix")]
    compare: Option<PathBuf>,

    /// The name of this job, for --merge. --emit-matrix sets it
    #[arg(long, value_name = "NAME", conflicts_with = "emit_matrix")]
    matrix_job: Option<String>,

    /// The jobs that --merge must find. --emit-matrix sets it
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "matrix_job")]
    matrix_jobs: Vec<String>,

    /// Tells this job's matrix from another with jobs of the same names. --emit-matrix sets it
    #[arg(long, value_name = "ID", requires = "matrix_job")]
    matrix_id: Option<String>,

    /// The key of `runners` whose tests this job runs. --emit-matrix sets it
    #[arg(long, value_name = "KEY", requires = "matrix_job")]
    matrix_route: Option<String>,
}

impl CiFlags {
    /// `lit_shard` is that of `--num-shards`.
    pub fn options(&self, lit_shard: Option<report::Shard>) -> anyhow::Result<Ci> {
        ensure!(
            lit_shard.is_none() || (self.shard.is_none() && !self.makes_jobs()),
            "--num-shards cannot be combined with --shard, --slurm or --emit-matrix; the last two take --shards N"
        );
        let balanced = self.shard.map(|shard| Sharding { shard, method: Method::Balanced });
        Ok(Ci {
            sharding: balanced.or(lit_shard.map(|shard| Sharding { shard, method: Method::InTurn })),
            job: self.matrix_job.clone().map(|name| (name, self.matrix_jobs.clone())),
            matrix: self.matrix_id.clone(),
            route: self.matrix_route.clone(),
            timings: self.timings.clone(),
            archives: self.archive.clone(),
            guards: Guards {
                require_device: self.require_device,
                max_skipped: self.max_skipped,
                min_run: self.min_run,
                fail_on_flaky: self.fail_on_flaky,
            },
            compare: self.compare.clone(),
        })
    }

    pub fn makes_jobs(&self) -> bool {
        self.slurm || self.emit_matrix.is_some()
    }

    /// The task that takes the place of a test run, if one was asked for.
    pub fn task(&self, invocation: &Invocation, typed: &Typed) -> anyhow::Result<Option<Task>> {
        self.check_mode(invocation)?;
        let paths = &invocation.paths;
        Ok(Some(if let Some(service) = self.emit_matrix {
            Task::EmitMatrix(service, self.matrix_request(invocation, typed)?)
        } else if self.slurm {
            Task::Slurm(self.slurm_request(invocation, typed)?)
        } else if !self.merge.is_empty() {
            if let Some(path) = paths.first() {
                bail!("--merge runs no tests: put {} after it if it is a results file", path.display());
            }
            ensure!(self.mode != Mode::RunOnly, "--mode run-only cannot be used with --merge");
            Task::Merge(self.merge.clone())
        } else if self.compare.is_some() && !paths.is_empty() && paths.iter().all(|path| compare::is_results_file(path))
        {
            Task::Merge(paths.clone())
        } else {
            return Ok(None);
        }))
    }

    fn check_mode(&self, invocation: &Invocation) -> anyhow::Result<()> {
        let archives = self.archive.len();
        ensure!(self.mode != Mode::Full || archives == 0, "--archive needs --mode build-only or --mode run-only");
        if self.mode == Mode::BuildOnly {
            ensure!(archives <= 1, "--mode build-only writes one --archive");
            ensure!(!self.slurm || archives == 0, "--archive would be written by every shard: leave it out");
            ensure!(!invocation.config.no_execute, "--no-execute would build nothing");
            ensure!(!self.require_device, "--require-device has no use under --mode build-only");
        }
        Ok(())
    }

    fn matrix_request(&self, invocation: &Invocation, typed: &Typed) -> anyhow::Result<matrix::Request> {
        let writes_results = invocation.report.files.iter().any(|(format, _)| *format == report::Format::Json);
        ensure!(!writes_results, "--output is for each job to choose; the matrix is printed");
        let ours = ["emit-matrix", "two-stage", "shards", "require-device", "backend", "arch"];
        let archive = self.archive.first().filter(|_| self.mode == Mode::BuildOnly);
        Ok(matrix::Request {
            options: typed.options_without(&ours)?,
            paths: path_arguments(invocation)?,
            backends: invocation.planning.targets.backends.clone().unwrap_or_default(),
            archs: self.arch.clone(),
            shards: self.shards.unwrap_or(1),
            require_device: self.require_device,
            build_only: self.mode == Mode::BuildOnly,
            archive: archive.map(|path| arguments::path(path)).transpose()?,
            two_stage: self.two_stage,
            has_timings: self.timings.is_some(),
        })
    }

    fn slurm_request(&self, invocation: &Invocation, typed: &Typed) -> anyhow::Result<slurm::Request> {
        // Reporting and judging are done here, on the merged results.
        let output = OutputFlags::augment_args(clap::Command::new(""));
        let mut ours = Vec::from_iter(output.get_arguments().filter_map(clap::Arg::get_long));
        ours.extend(["slurm", "sbatch", "shards", "compare", "max-skipped", "min-run", "fail-on-flaky"]);
        ours.extend(["matrix-job", "matrix-jobs", "matrix-id", "ignore-fail"]);
        let mut sbatch = Vec::new();
        for options in &self.sbatch {
            sbatch.extend(shlex::split(options).with_context(|| format!("--sbatch={options} has an unclosed quote"))?);
        }
        Ok(slurm::Request {
            shards: self.shards.unwrap_or(SLURM_SHARDS),
            arguments: [typed.options_without(&ours)?, path_arguments(invocation)?].concat(),
            sbatch,
            quiet: invocation.report.terse,
        })
    }
}

fn path_arguments(invocation: &Invocation) -> anyhow::Result<Vec<String>> {
    invocation.paths.iter().map(|path| arguments::path(path)).collect()
}
