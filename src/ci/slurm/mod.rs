//! `--slurm`: shards as a job array, watched until each has results.
//!
//! The nodes and this machine share a file system, and talk only through a folder on it.

mod batch;
mod client;

use super::merge::{self, Part};
use crate::device::Runtime;
use crate::format::Instance;
use crate::report::{self, Run};
use crate::{diag, text};
use anyhow::Context;
use batch::Batch;
use client::Array;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How often a shard is submitted before it is given up.
const MOST_ATTEMPTS: u32 = 3;
/// A shared file system may show a task's files a little after the task has left the queue.
const FILE_DELAY: Duration = Duration::from_secs(3);
/// How long the controller may stay out of reach, as it does while it restarts.
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);
/// Polling slows down as the run goes on, to spare the controller.
const POLL: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(15));

pub struct Request {
    pub shards: u32,
    /// For rlit in each task.
    pub arguments: Vec<String>,
    /// The user's options for `sbatch`.
    pub sbatch: Vec<String>,
    /// The numbers of GPUs that tests ask for.
    pub gpus: BTreeSet<u32>,
    pub quiet: bool,
}

/// In a suite that declares backends, only their tests do, and not those of `host`.
pub fn may_use_gpu(instance: &Instance) -> bool {
    instance.test.config().backends.is_empty()
        || super::spec_of(instance).is_some_and(|spec| spec.runtime != Runtime::Host)
}

/// A shard that has no results yet.
struct Task {
    array: Array,
    attempt: u32,
    state: String,
    left_queue: Option<Instant>,
}

struct Watch<'a> {
    request: &'a Request,
    folder: &'a Path,
    batch: Batch,
    tasks: BTreeMap<u32, Task>,
    parts: Vec<Part>,
    faults: Vec<String>,
    warnings_shown: BTreeSet<String>,
}

/// Returns the merged results. Their `fault` says if they are not whole.
pub fn run(request: &Request) -> anyhow::Result<Run> {
    let began = Instant::now();
    let mut folder = tempfile::Builder::new()
        .prefix(".rlit-slurm-")
        .tempdir_in(std::env::current_dir()?)
        .context("--slurm needs to write in the current folder, which the nodes must share")?;
    let (interrupt, interrupted) = mpsc::channel();
    let sender = interrupt.clone();
    crate::os::on_interrupt(move || sender.send(()).unwrap_or_default());

    let mut watch = Watch {
        request,
        folder: folder.path(),
        batch: Batch::new(request, folder.path())?,
        tasks: BTreeMap::new(),
        parts: Vec::new(),
        faults: Vec::new(),
        warnings_shown: BTreeSet::new(),
    };
    watch.submit(&Vec::from_iter(1..=request.shards), 1)?;
    if let Err(error) = watch.follow(&interrupted) {
        watch.faults.push(format!("{error:#}"));
        watch.cancel();
    }

    let Watch { mut parts, mut faults, .. } = watch;
    parts.sort_by_key(|part| part.run.info.shard.map(|shard| shard.index));
    let mut run = merge::merge(parts);
    run.elapsed = began.elapsed();
    faults.extend(run.info.fault.take());
    if !faults.is_empty() {
        run.info.fault = Some(faults.join("; "));
        folder.disable_cleanup(true);
        diag::note(format!("the jobs' logs are in {}", folder.path().display()));
    }
    Ok(run)
}

impl Watch<'_> {
    fn say(&self, text: impl std::fmt::Display) {
        if !self.request.quiet {
            report::print(&format!("slurm: {text}\n"));
        }
    }

    fn name(&self, shard: u32) -> String {
        format!("shard {shard}/{}", self.request.shards)
    }

    fn file(&self, array: &Array, shard: u32, extension: &str) -> PathBuf {
        self.folder.join(format!("{}-{shard}.{extension}", array.id))
    }

    fn submit(&mut self, shards: &[u32], attempt: u32) -> anyhow::Result<()> {
        let array = self.batch.submit(shards)?;
        let count = text::count(shards.len(), "shard");
        self.say(format_args!("submitted {count} as job {}", array.id));
        for &shard in shards {
            let task = Task { array: array.clone(), attempt, state: "PENDING".into(), left_queue: None };
            self.tasks.insert(shard, task);
        }
        Ok(())
    }

    fn arrays(&self) -> BTreeSet<Array> {
        self.tasks.values().map(|task| task.array.clone()).collect()
    }

    fn follow(&mut self, interrupted: &mpsc::Receiver<()>) -> anyhow::Result<()> {
        let (began, mut answered) = (Instant::now(), Instant::now());
        while !self.tasks.is_empty() {
            let pause = (began.elapsed() / 20).clamp(POLL.0, POLL.1);
            if interrupted.recv_timeout(pause).is_ok() {
                anyhow::bail!("interrupted");
            }
            match self.read_queue() {
                Ok(()) => answered = Instant::now(),
                Err(error) if answered.elapsed() > LONGEST_OUTAGE => return Err(error),
                Err(error) => self.warn_once(format!("rlit: warning: {error:#}; trying again")),
            }
            for shard in Vec::from_iter(self.tasks.keys().copied()) {
                self.look_at(shard)?;
            }
        }
        Ok(())
    }

    fn read_queue(&mut self) -> anyhow::Result<()> {
        let mut changes = Vec::new();
        for array in self.arrays() {
            let mut queued = array.tasks()?;
            for (shard, task) in self.tasks.iter_mut().filter(|(_, task)| task.array == array) {
                let Some(state) = queued.remove(shard) else {
                    task.left_queue.get_or_insert_with(Instant::now);
                    continue;
                };
                task.left_queue = None;
                if state != task.state && !state.starts_with("COMPLETING") {
                    changes.push((*shard, state.clone()));
                    task.state = state;
                }
            }
        }
        for (shard, state) in changes {
            self.say(format_args!("{}: {state}", self.name(shard)));
        }
        Ok(())
    }

    /// Collects the shard if it is done, and submits it again if it is lost.
    fn look_at(&mut self, shard: u32) -> anyhow::Result<()> {
        let task = &self.tasks[&shard];
        let (array, attempt) = (task.array.clone(), task.attempt);
        let status = std::fs::read_to_string(self.file(&array, shard, "status"));
        // Above 128, rlit was ended by a signal, and so perhaps were tests that it then called failures.
        let status = status.ok().and_then(|text| text.trim().parse::<u8>().ok());
        let overdue = task.left_queue.is_some_and(|since| since.elapsed() > FILE_DELAY);
        let name = self.name(shard);
        match status.filter(|status| *status < 128) {
            Some(status) => self.collect(&array, shard, status),
            None if !overdue => return Ok(()),
            None if attempt < MOST_ATTEMPTS => {
                diag::warn(format!("{name} ended with no results; resubmitting it"));
                return self.submit(&[shard], attempt + 1);
            }
            None => {
                self.show_log(&array, shard);
                self.faults.push(format!("{name} was lost {attempt} times"));
            }
        }
        self.tasks.remove(&shard);
        Ok(())
    }

    fn collect(&mut self, array: &Array, shard: u32, status: u8) {
        let name = self.name(shard);
        let run = Run::read(&self.file(array, shard, "json"));
        if run.is_err() || status > 1 {
            self.show_log(array, shard);
            self.faults.push(format!("{name} exited with {status}"));
        } else {
            let log = self.log(array, shard);
            for line in log.lines().filter(|line| line.starts_with("rlit: ")) {
                if line.contains("warning: ") {
                    self.warn_once(line.to_owned());
                }
            }
        }
        let Ok(run) = run else { return };
        let failed = run.results.iter().filter(|result| result.verdict().is_failure());
        let (tests, failed) = (text::count(run.info.selected, "test"), failed.count());
        let left = self.tasks.len() - 1;
        self.say(format_args!("{name}: done, {tests}, {failed} failed; {left} to go"));
        self.parts.push(Part { origin: name, run });
    }

    fn log(&self, array: &Array, shard: u32) -> String {
        text::decode(&std::fs::read(self.file(array, shard, "log")).unwrap_or_default())
    }

    fn show_log(&self, array: &Array, shard: u32) {
        let log = self.log(array, shard);
        let lines = Vec::from_iter(log.lines());
        let tail = match &lines[lines.len().saturating_sub(20)..] {
            [] => "it left no log: it never started, or the node does not share this folder".into(),
            tail => tail.join("\n  "),
        };
        diag::print(&format!("rlit: {}:\n  {tail}\n", self.name(shard)));
    }

    /// Every shard reads the same configs, and so has the same things to say.
    fn warn_once(&mut self, line: String) {
        if !self.warnings_shown.contains(&line) {
            diag::print(&format!("{line}\n"));
            self.warnings_shown.insert(line);
        }
    }

    fn cancel(&self) {
        for array in self.arrays() {
            match array.cancel() {
                Ok(()) => self.say(format_args!("cancelled job {}", array.id)),
                Err(error) => diag::warn(format!("job {} may still run: {error:#}", array.id)),
            }
        }
    }
}
