//! The flags and modes for continuous integration.

use super::output::OutputFlags;
use crate::backend::Machine;
use crate::ci::{archive, arguments, compare, guards, matrix, merge, shard, slurm};
use crate::format::Instance;
use crate::plan::Mode;
use crate::report::{self, Run};
use crate::{diag, text};
use anyhow::{Context as _, bail, ensure};
use clap::Args;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const SLURM_SHARDS: u32 = 4;

#[derive(Args)]
#[command(next_help_heading = "Continuous integration")]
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

    /// Compile where there is no GPU, or run what was compiled there
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,

    /// The archs to build for, or whose devices to run on
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    arch: Vec<String>,

    /// The file that build-only writes and run-only reads; run-only takes several [default: keep builds in the exec root]
    #[arg(long, value_name = "FILE")]
    archive: Vec<PathBuf>,

    /// Run only the I-th of N shards, counted from 1. Every machine deals the tests alike
    #[arg(long, value_name = "I/N", value_parser = shard::parse)]
    shard: Option<report::Shard>,

    /// Balance the shards by the durations in this results file
    #[arg(long, value_name = "FILE")]
    timings: Option<PathBuf>,

    /// Print the CI jobs that between them run everything once; the other options are passed on to them
    #[arg(long, value_name = "SYSTEM")]
    emit_matrix: Option<matrix::Format>,

    /// Run the shards as a Slurm job array, and merge their results
    #[arg(long)]
    slurm: bool,

    /// Options for sbatch, as in --sbatch='--partition=gpu --time=30'
    #[arg(long, value_name = "OPTIONS", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,

    /// How many shards --slurm makes [default: 4], or --emit-matrix for each target [default: 1]
    #[arg(long, value_name = "N", requires = "many_jobs", value_parser = clap::value_parser!(u32).range(1..))]
    shards: Option<u32>,

    /// Report these results files as one run, and list the tests that ran nowhere. Fails if a shard or job is missing
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[arg(conflicts_with_all = ["shard", "timings", "archive", "arch", "mode", "require_device", "matrix_job"])]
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

    /// Read before the run, which may write over the file.
    #[arg(skip)]
    baseline: OnceLock<Run>,

    #[arg(skip)]
    builds: OnceLock<archive::Pending>,

    /// What `--shard` deals if `--device` is given, since that filter keeps other tests on other machines.
    #[arg(skip)]
    surveyed: OnceLock<Vec<Instance>>,
}

impl std::fmt::Debug for CiFlags {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CiFlags").finish_non_exhaustive()
    }
}

/// The rest of the command line, as the CI modes need it.
pub struct Context<'a> {
    pub command: &'a clap::Command,
    pub matches: &'a clap::ArgMatches,
    pub paths: &'a [PathBuf],
    pub report: &'a report::Options,
    pub machine: &'a Machine,
    /// `--backend`.
    pub backends: Option<&'a [String]>,
    pub ignore_fail: bool,
    /// Plans the run as other machines would, with no look at this one's devices.
    pub survey: &'a dyn Fn(bool) -> anyhow::Result<Survey>,
}

/// The tests that the filters select, with one instance for each declared arch.
pub struct Survey {
    pub instances: Vec<Instance>,
    /// Each number of GPUs that some test asks for.
    pub gpus: BTreeSet<u32>,
}

impl Context<'_> {
    /// The options that were given, chosen by their long names.
    fn options(&self, keep: impl Fn(&str) -> bool) -> anyhow::Result<Vec<String>> {
        let keep = |arg: &clap::Arg| keep(arg.get_long().unwrap_or_default());
        arguments::options(self.command, self.matches, keep)
    }

    fn path_arguments(&self) -> anyhow::Result<Vec<String>> {
        self.paths.iter().map(|path| arguments::path(path)).collect()
    }

    fn refuse(&self, names: &[&str], why: &str) -> anyhow::Result<()> {
        match self.options(|name| names.contains(&name))?.first() {
            Some(option) => bail!("{option} {why}"),
            None => Ok(()),
        }
    }
}

impl CiFlags {
    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn archs(&self) -> Vec<String> {
        self.arch.clone()
    }

    /// Checks the flags, then runs a mode that takes the place of a test run, if one was asked for,
    /// and returns the exit status.
    pub fn other_mode(&self, context: &Context<'_>) -> anyhow::Result<Option<u8>> {
        self.check(context)?;
        if let Some(path) = &self.compare {
            let baseline = Run::read(path)?;
            self.baseline.get_or_init(|| baseline);
        }
        if self.shard.is_some() && !context.options(|name| name == "device")?.is_empty() {
            let instances = (context.survey)(true)?.instances;
            self.surveyed.get_or_init(|| instances);
        }
        if let Some(format) = self.emit_matrix {
            self.print_matrix(format, context)?;
            return Ok(Some(0));
        }
        let run = if self.slurm {
            self.run_on_slurm(context)?
        } else if !self.merge.is_empty() {
            if let Some(path) = context.paths.first() {
                bail!("--merge runs no tests: put {} after it if it is a results file", path.display());
            }
            merge_files(&self.merge, context)?
        } else if self.compare.is_some() && context.paths.iter().all(|path| is_results(path)) {
            merge_files(context.paths, context)?
        } else {
            return Ok(None);
        };
        Ok(Some(self.conclude(&run, context)))
    }

    fn check(&self, context: &Context<'_>) -> anyhow::Result<()> {
        let many_jobs = self.slurm || self.emit_matrix.is_some();
        if many_jobs || self.shard.is_some() {
            let why = "cannot be combined with --shard, --slurm or --emit-matrix; the last two take --shards N";
            context.refuse(&["num-shards", "run-shard"], why)?;
        } else {
            context.refuse(&["timings"], "balances --shard, --slurm or --emit-matrix: add one")?;
        }
        if many_jobs {
            let why = "depends on this machine, so it cannot be passed on to jobs";
            context.refuse(&["watch", "rerun-failed", "filter-failed"], why)?;
        }
        match self.mode {
            Mode::Full => context.refuse(&["archive"], "needs --mode build-only or --mode run-only"),
            Mode::BuildOnly => {
                ensure!(self.archive.len() <= 1, "--mode build-only writes one --archive");
                if self.slurm {
                    context.refuse(&["archive"], "would be written by every shard: leave it out")?;
                }
                context.refuse(&["no-execute"], "would build nothing")?;
                context.refuse(&["require-device"], "has no use under --mode build-only")
            }
            Mode::RunOnly => Ok(()),
        }
    }

    fn print_matrix(&self, format: matrix::Format, context: &Context<'_>) -> anyhow::Result<()> {
        context.refuse(&["output"], "is for each job to choose; the matrix is printed")?;
        let selection = ["backend", "arch"];
        let ours = ["emit-matrix", "shards", "require-device"];
        let request = matrix::Request {
            options: context.options(|name| !ours.contains(&name) && !selection.contains(&name))?,
            paths: context.path_arguments()?,
            selection: context.options(|name| selection.contains(&name))?,
            archs: self.archs(),
            shards: self.shards.unwrap_or(1),
            require_device: self.require_device,
        };
        let text = matrix::emit(format, &(context.survey)(false)?.instances, &request)?;
        std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).context("cannot print the matrix")
    }

    fn run_on_slurm(&self, context: &Context<'_>) -> anyhow::Result<Run> {
        report::check_files(context.report)?;
        if let Some(path) = &self.timings {
            Run::read(path)?;
        }
        let Survey { instances, mut gpus } = (context.survey)(false)?;
        let tests = HashSet::<_>::from_iter(instances.iter().map(shard::key)).len();
        ensure!(tests > 0, "no test is selected, so there is no job");
        let hidden = context.options(|name| name == "device")? == ["--device=none"];
        let wanted = !hidden && self.mode != Mode::BuildOnly && instances.iter().any(slurm::may_use_gpu);
        gpus.retain(|count| wanted && *count > 0);

        // Reporting and judging are done here, on the merged results.
        let output = OutputFlags::augment_args(clap::Command::new(""));
        let mut ours = Vec::from_iter(output.get_arguments().filter_map(clap::Arg::get_long));
        ours.extend(["slurm", "sbatch", "shards", "compare", "max-skipped", "min-run"]);
        ours.extend(["matrix-job", "matrix-jobs", "ignore-fail"]);
        let mut sbatch = Vec::new();
        for options in &self.sbatch {
            let words = shlex::split(options);
            sbatch.extend(words.with_context(|| format!("--sbatch={options} has an unclosed quote"))?);
        }
        let mut run = slurm::run(&slurm::Request {
            shards: self.shards.unwrap_or(SLURM_SHARDS).min(u32::try_from(tests)?),
            arguments: [context.options(|name| !ours.contains(&name))?, context.path_arguments()?].concat(),
            sbatch,
            gpus,
            quiet: context.report.terse,
        })?;
        run.info.job = self.job();
        Ok(run)
    }

    /// Reports a merged run, and returns the exit status.
    fn conclude(&self, run: &Run, context: &Context<'_>) -> u8 {
        report::conclude(context.report, run);
        if !self.slurm {
            report::print(&merge::ran_nowhere(run));
        }
        let failed = run.results.iter().any(|result| result.verdict().is_failure());
        let tripped = self.judge(run, 0) | trips(run.info.fault.clone());
        match diag::count(diag::Level::Error) {
            0 => u8::from(tripped || (failed && !context.ignore_fail)),
            _ => 2,
        }
    }

    fn job(&self) -> Option<(String, Vec<String>)> {
        Some((self.matrix_job.clone()?, self.matrix_jobs.clone()))
    }

    /// Moves what belongs to other shards from `selected` to `excluded`, keeping the order.
    pub fn shard(
        &self,
        selected: &mut Vec<Instance>,
        excluded: &mut Vec<Instance>,
        info: &mut report::RunInfo,
    ) -> anyhow::Result<()> {
        info.job = self.job();
        if let Some(part) = self.shard {
            let timings = self.timings.as_deref().map(Run::read).transpose()?;
            let all = selected.len();
            let elsewhere = self.surveyed.get().map_or(&[][..], |instances| instances);
            info.split = Some(shard::keep(part, timings.as_ref(), elsewhere, selected, excluded));
            (info.shard, info.sharded) = (Some(part), true);
            let (index, count, all) = (part.index, part.count, text::count(all, "test"));
            diag::note(format!("shard {index}/{count} has {} of {all}", selected.len()));
        }
        Ok(())
    }

    /// The last step before tests start. Returns an exit status if they should not.
    pub fn before_run(&self, selected: &mut [Instance], context: &Context<'_>) -> anyhow::Result<Option<u8>> {
        let each = context.backends.is_some();
        if self.require_device && trips(guards::require_device(selected, context.machine, each)) {
            return Ok(Some(1));
        }
        match self.mode {
            Mode::Full => {}
            Mode::RunOnly => archive::restore(selected, &self.archive)?,
            Mode::BuildOnly => {
                let pending = archive::prepare(selected, self.archive.first().map(|path| &**path))?;
                self.builds.get_or_init(|| pending);
            }
        }
        Ok(None)
    }

    /// Follows the summary. Returns whether a guard tripped.
    pub fn after_run(&self, selected: &[Instance], run: &Run) -> anyhow::Result<bool> {
        let built = self.builds.get().map(|builds| builds.pack(selected, run));
        Ok(self.judge(run, built.transpose()?.unwrap_or(0)))
    }

    /// Prints the comparison, and returns whether a guard tripped.
    fn judge(&self, run: &Run, built: usize) -> bool {
        if let Some((baseline, path)) = self.baseline.get().zip(self.compare.as_ref()) {
            report::print(&compare::compare(baseline, &path.to_string_lossy(), run));
        }
        trips(self.max_skipped.and_then(|most| guards::max_skipped(run, most)))
            | trips(self.min_run.and_then(|least| guards::min_run(run, built, least)))
    }
}

fn merge_files(files: &[PathBuf], context: &Context<'_>) -> anyhow::Result<Run> {
    report::check_files(context.report)?;
    let read = |path: &PathBuf| {
        let origin = path.display().to_string();
        Run::read(path).map(|run| merge::Part { origin, run })
    };
    Ok(merge::merge(files.iter().map(read).collect::<Result<_, _>>()?))
}

/// In `rlit --compare old.json new.json`, the path is plainly not a test.
fn is_results(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "json") && Run::read(path).is_ok()
}

/// Says why a guard tripped, if it did. A `diag` error would make the exit status 2 rather than 1.
fn trips(why: Option<String>) -> bool {
    why.inspect(|why| diag::print(&format!("rlit: error: {why}\n"))).is_some()
}
