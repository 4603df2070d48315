//! What is submitted: the batch script, and the options that ask for its GPUs.

use super::client::{self, Array};
use super::resources::Resources;
use crate::ci::arguments;
use anyhow::{Context, ensure};
use std::collections::BTreeSet;
use std::path::Path;

const SCRIPT: &str = "shard.sh";

/// Slurm names the job's cards in every vendor's variable, but HIP and AMD's OpenCL count within
/// what ROCr's variable has left. Unless they are counted anew, a job on card 1 finds no card.
const RENUMBER_CARDS: &str = r#"if [ -n "${SLURM_JOB_GPUS-}" ] && [ -n "${ROCR_VISIBLE_DEVICES-}" ]; then
    HIP_VISIBLE_DEVICES=$(seq -s , 0 "$(printf %s "$ROCR_VISIBLE_DEVICES" | tr -cd , | wc -c)")
    export HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL="$HIP_VISIBLE_DEVICES"
fi
"#;

/// Without device cgroups, a job that was given no card would see those of other jobs.
const HIDE_CARDS: &str = r#"if [ -z "${SLURM_JOB_GPUS-}${CUDA_VISIBLE_DEVICES-}${ROCR_VISIBLE_DEVICES-}" ]; then
    export CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=
fi
"#;

/// What `--slurm` is to run.
pub struct Request {
    pub shards: u32,
    /// For rlit in each task.
    pub arguments: Vec<String>,
    /// The user's options for `sbatch`.
    pub sbatch: Vec<String>,
    pub quiet: bool,
}

/// Submits shards, always in the same way.
pub struct Batch {
    /// The user's options follow ours, and so override them.
    options: Vec<String>,
    /// The numbers of GPUs to ask for, the first choice last. Empty if we ask for none.
    gpus: Vec<u32>,
    asked: Resources,
    script: String,
}

impl Batch {
    /// Writes the script into `folder`, where each task leaves `ARRAY-SHARD.{log,json,status}`.
    pub fn new(request: &Request, gpus: &BTreeSet<u32>, folder: &Path) -> anyhow::Result<Batch> {
        request.sbatch.iter().try_for_each(|option| check_option(option))?;
        let asked = Resources::of(&request.sbatch, |name| std::env::var(name).ok());
        let managed = client::manages_gpus();
        if !managed && !asked.decide_gpus && !gpus.is_empty() {
            rlit_base::diag::note("this cluster has no GPU resource, so the jobs ask for none");
        }

        let script = folder.join(SCRIPT);
        std::fs::write(&script, script_text(request, folder, managed)?)
            .with_context(|| format!("cannot write {}", script.display()))?;
        // Slurm's own words on a task, such as that it ran out of time, belong in its log. But Slurm
        // reads the path as a pattern.
        let log = match arguments::path(folder)? {
            folder if folder.contains(['%', '\\']) => "/dev/null".to_owned(),
            folder => format!("{folder}/%A-%a.log"),
        };
        let fixed = ["--parsable", "--job-name=rlit", "--no-requeue", "--open-mode=append"];
        let mut options = Vec::from(fixed.map(String::from));
        options.push(format!("--output={log}"));
        options.extend(request.sbatch.iter().cloned());
        Ok(Batch {
            options,
            gpus: gpus.iter().copied().filter(|_| managed && !asked.decide_gpus).collect(),
            asked,
            script: arguments::path(&script)?,
        })
    }

    /// A test that wants more cards than any node has is UNSUPPORTED, and must not hold up the others.
    pub fn submit(&mut self, shards: &[u32]) -> anyhow::Result<Array> {
        let indices = Vec::from_iter(shards.iter().map(u32::to_string)).join(",");
        loop {
            let mut arguments = vec![format!("--array={indices}")];
            arguments.extend(self.options.iter().cloned());
            // Only the last `--gres` counts, so this one repeats the user's.
            arguments.extend(self.gpus.last().map(|&count| self.asked.with_gpus(count)));
            arguments.push(self.script.clone());
            match (client::submit(&arguments), &self.gpus[..]) {
                (Err(error), [.., fewer, most]) if refuses_resources(&error) => {
                    rlit_base::diag::warn(format!("no node gives {most} GPUs; asking for {fewer}"));
                    self.gpus.pop();
                }
                (Err(error), [.., most]) if refuses_resources(&error) => {
                    let asked = self.asked.with_gpus(*most);
                    return Err(error.context(format!(
                        "the jobs asked for {asked} (--sbatch=--gres=gpu:... or --device none changes that)"
                    )));
                }
                (answer, _) => return answer,
            }
        }
    }
}

/// Refuses the options of `sbatch` with which rlit could not follow its array.
fn check_option(option: &str) -> anyhow::Result<()> {
    // A long option may be cut to a prefix that no other has, and a short one may follow others that take no value.
    let long = option.strip_prefix("--").and_then(|rest| rest.split('=').next()).unwrap_or_default();
    let is_long = |name: &str, least: usize| long.len() >= least && name.starts_with(long);
    let short = option.strip_prefix('-').and_then(|rest| rest.trim_start_matches(['H', 'O', 's', 'v']).chars().next());
    ensure!(
        !(is_long("array", 2) || is_long("wrap", 2) || long == "wait" || matches!(short, Some('a' | 'W'))),
        "--sbatch cannot take {option}: rlit makes the array and waits for it. Use --shards N"
    );
    ensure!(
        !(is_long("quiet", 2) || short == Some('Q')),
        "--sbatch cannot take {option}: sbatch would not print the job's id, which rlit needs. Use rlit's own -q"
    );
    Ok(())
}

fn refuses_resources(error: &anyhow::Error) -> bool {
    let said = error.to_string().to_lowercase();
    said.contains("node configuration") || said.contains("gres")
}

/// The status is written by the shell, last, so a task that was cancelled or lost leaves none.
fn script_text(request: &Request, folder: &Path, gpus_managed: bool) -> anyhow::Result<String> {
    let word = |path: &Path| anyhow::Ok(arguments::quote(&[arguments::path(path)?]));
    let rlit = word(&std::env::current_exe()?)?;
    let (here, folder) = (word(&std::env::current_dir()?)?, word(folder)?);
    let (count, arguments) = (request.shards, arguments::quote(&request.arguments));
    let hide = if gpus_managed { HIDE_CARDS } else { "" };
    Ok(format!(
        r#"#!/bin/sh
# The arguments below already hold LIT_OPTS, and the cards of the submitting machine mean nothing here.
unset LIT_OPTS HIP_VISIBLE_DEVICES GITHUB_ACTIONS GITHUB_STEP_SUMMARY
{RENUMBER_CARDS}{hide}export LIT_MAX_WORKERS="${{LIT_MAX_WORKERS:-${{SLURM_CPUS_ON_NODE:-1}}}}"
task={folder}/$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID
exec >>"$task.log" 2>&1
cd {here} && {rlit} --shard "$SLURM_ARRAY_TASK_ID/{count}" --output "$task.json" {arguments}
status=$?
echo $status >"$task.status"
exit $status
"#
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_that_hide_or_block_the_array_are_refused_however_they_are_spelt() {
        for option in
            ["--quiet", "--qui", "-Q", "-vQ", "--wait", "-W", "-HW", "--array=1-2", "--arr", "-a1", "--wrap=x"]
        {
            assert!(check_option(option).is_err(), "{option}");
        }
        for option in ["--qos=a", "-q", "--wait-all-nodes=1", "-JQuiet", "-A", "--account=a", "-w", "a", "-v"] {
            assert!(check_option(option).is_ok(), "{option}");
        }
    }
}
