//! Slurm's own commands.

use anyhow::{Context, bail};
use rlit_os::{self as os, Env};
use std::collections::HashMap;
use std::ffi::OsString;
use std::time::Duration;

/// The commands give up on a silent controller by themselves, well before this.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// A submitted job array.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Array {
    pub id: u64,
    /// Set when the user sent it to another cluster.
    pub cluster: Option<String>,
}

/// What Slurm says of one task of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// Still in the queue: its state, with its node or what it waits for.
    Queued(String),
    /// Its script ran to the end, so its files exist, though this machine may not see them yet.
    Exited,
    /// Slurm ended it: it was cancelled or preempted, ran out of time, or was lost with its node.
    Killed,
}

impl State {
    /// From `squeue`'s `%T %R`.
    fn parse(text: &str) -> State {
        match text.split(' ').next().unwrap_or_default() {
            "COMPLETED" | "FAILED" | "OUT_OF_MEMORY" => State::Exited,
            "CANCELLED" | "PREEMPTED" | "TIMEOUT" | "DEADLINE" | "NODE_FAIL" | "BOOT_FAIL" => State::Killed,
            _ => State::Queued(text.trim_end_matches(" (None)").to_owned()),
        }
    }
}

/// Returns the standard output. The command has its own process group, so Ctrl-C cannot end it
/// between submitting a job and telling us its id.
fn call(program: &str, arguments: &[String]) -> anyhow::Result<String> {
    let path =
        which::which(program).ok().with_context(|| format!("--slurm needs Slurm's {program}, which is not on PATH"))?;
    let mut argv = vec![path.into_os_string()];
    argv.extend(arguments.iter().map(OsString::from));
    let env: Env = os::own_variables().filter(|(name, _)| !gets_in_the_way(&name.to_string_lossy())).collect();
    let answer = os::run_with_limit(&argv, &env, None, TIME_LIMIT, 16 << 20);
    let answer = answer.with_context(|| format!("cannot run {program}"))?;
    if answer.status != 0 {
        let said = String::from_utf8_lossy(&answer.stderr);
        bail!("{program} exited with {}: {}", answer.status, said.trim());
    }
    Ok(String::from_utf8_lossy(&answer.stdout).into_owned())
}

/// A user's defaults for the listing commands would hide our jobs, and `SBATCH_WAIT` makes `sbatch` block until they end.
fn gets_in_the_way(variable: &str) -> bool {
    variable == "SBATCH_WAIT" || ["SQUEUE_", "SCANCEL_", "SINFO_"].iter().any(|start| variable.starts_with(start))
}

/// Whether the cluster hands out GPUs. If it will not say, it is taken to.
pub fn manages_gpus() -> bool {
    call("sinfo", &["--noheader".into(), "--format=%G".into()]).map_or(true, |resources| resources.contains("gpu"))
}

/// `arguments` include `--parsable`.
pub fn submit(arguments: &[String]) -> anyhow::Result<Array> {
    let answer = call("sbatch", arguments)?;
    let line = answer.lines().next_back().unwrap_or_default().trim();
    let (id, cluster) = line.split_once(';').map_or((line, None), |(id, c)| (id, Some(c)));
    Ok(Array {
        id: id.parse().ok().with_context(|| format!("sbatch gave no job id, but {answer:?}"))?,
        cluster: cluster.map(str::to_owned),
    })
}

impl Array {
    fn call(&self, program: &str, arguments: &[&str]) -> anyhow::Result<String> {
        let cluster = self.cluster.iter().map(|name| format!("--clusters={name}"));
        let arguments = arguments.iter().map(|argument| argument.to_string());
        call(program, &Vec::from_iter(cluster.chain(arguments)))
    }

    /// The state of each task that Slurm still remembers, by its index.
    pub fn tasks(&self) -> anyhow::Result<HashMap<u32, State>> {
        let jobs = format!("--jobs={}", self.id);
        let arguments = ["--noheader", "--all", "--states=all", "--array", &jobs, "--format=%K %T %R"];
        let listing = match self.call("squeue", &arguments) {
            // Slurm forgets a job some minutes after its end.
            Err(error) if error.to_string().contains("Invalid job id") => String::new(),
            listing => listing?,
        };
        let tasks = listing.lines().filter_map(|line| {
            let (index, state) = line.trim().split_once(' ')?;
            Some((index.parse().ok()?, State::parse(state)))
        });
        Ok(tasks.collect())
    }

    pub fn cancel(&self) -> anyhow::Result<()> {
        self.call("scancel", &["--quiet", &self.id.to_string()]).map(drop)
    }
}
