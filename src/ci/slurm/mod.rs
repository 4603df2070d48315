//! `--slurm`: shards as a job array, watched until each has results.
//!
//! The nodes and this machine share a file system, and talk only through a folder on it.

mod batch;
mod client;
mod lost;
mod resources;
mod watch;

pub use batch::Request;

use super::merge;
use crate::format::Instance;
use crate::plan::Planner;
use crate::report::Run;
use anyhow::Context;
use batch::Batch;
use client::{Array, State};
use rlit_base::diag;
use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use watch::{Cluster, Watch};

/// In a suite that declares backends, only their tests may, and not those of `host` or of an emulator.
pub fn may_use_gpu(instance: &Instance) -> bool {
    instance.test.config().backends.is_empty() || super::spec_of(instance).is_some_and(|spec| spec.needs_hardware())
}

/// Each number of GPUs that some test asks for. A Python config may look for a card by itself and leave its tests out
/// if it finds none, so its tests ask for one at least.
pub fn gpu_counts(instances: &[Instance], planner: &Planner) -> BTreeSet<u32> {
    let wanted = |instance: &Instance| {
        let is_written_for_rlit = instance.test.suite().config_file.extension().is_some_and(|it| it == "toml");
        instance.test.format.gpus_wanted(instance, planner).max(u32::from(!is_written_for_rlit))
    };
    instances.iter().filter(|instance| may_use_gpu(instance)).map(wanted).filter(|&count| count > 0).collect()
}

/// Returns the merged results, whose `fault` says if they are not whole. `gpus` are the counts that tests ask for.
pub fn run(request: &Request, gpus: &BTreeSet<u32>) -> anyhow::Result<Run> {
    let mut folder = tempfile::Builder::new()
        .prefix(".rlit-slurm-")
        .tempdir_in(std::env::current_dir()?)
        .context("--slurm needs to write in the current folder, which the nodes must share")?;
    // This function keeps a sender, so that the channel stays open where there are no signals to handle.
    let (interrupt, interrupted) = mpsc::channel();
    let sender = interrupt.clone();
    rlit_os::on_interrupt(move || sender.send(()).unwrap_or_default());

    let mut slurm = Slurm { batch: Batch::new(request, gpus, folder.path())?, began: Instant::now(), interrupted };
    let (parts, faults) = Watch::new(&mut slurm, folder.path(), request.shards, request.quiet).run()?;
    let mut run = merge::merge(parts);
    run.elapsed = slurm.now();
    faults.iter().for_each(|fault| run.info.add_fault(fault));
    if run.info.fault.is_some() {
        folder.disable_cleanup(true);
        diag::note(format!("the jobs' logs are in {}", folder.path().display()));
    }
    Ok(run)
}

/// The real cluster and clock.
struct Slurm {
    batch: Batch,
    began: Instant,
    interrupted: mpsc::Receiver<()>,
}

impl Cluster for Slurm {
    fn submit(&mut self, shards: &[u32]) -> anyhow::Result<Array> {
        self.batch.submit(shards)
    }

    fn tasks(&mut self, array: &Array) -> anyhow::Result<HashMap<u32, State>> {
        array.tasks()
    }

    fn cancel(&mut self, array: &Array) -> anyhow::Result<()> {
        array.cancel()
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn pause(&mut self, length: Duration) -> anyhow::Result<()> {
        anyhow::ensure!(self.interrupted.recv_timeout(length).is_err(), "interrupted");
        Ok(())
    }
}
