//! Follows submitted shards until each has results, and submits again those that were lost.
//!
//! A shared file system may show a task's files long after the task has ended. NFS remembers that a name was absent
//! until the folder's cached attributes expire, which by default takes 30 to 60 s.

use super::client::{Array, State};
use crate::ci::merge::Part;
use crate::report::{self, Run};
use rlit_base::diag;
use rlit_base::text;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How often a shard is submitted before it is given up.
const MOST_ATTEMPTS: usize = 3;
/// How long to wait for the files of a task that has ended.
const FILE_DELAY: Duration = Duration::from_secs(120);
/// How long the controller may stay out of reach, as it does while it restarts.
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);
/// Polling slows down as the run goes on, to spare the controller.
const POLL: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(15));

/// Slurm and the clock. The tests put a simulation in their place.
pub trait Cluster {
    fn submit(&mut self, shards: &[u32]) -> anyhow::Result<Array>;
    fn tasks(&mut self, array: &Array) -> anyhow::Result<HashMap<u32, State>>;
    fn cancel(&mut self, array: &Array) -> anyhow::Result<()>;
    /// The time since the run began.
    fn now(&self) -> Duration;
    /// Fails if the user interrupts the wait.
    fn pause(&mut self, length: Duration) -> anyhow::Result<()>;
}

/// A shard that has no results yet.
struct Task {
    /// The array of each earlier attempt. Their results count too, should they still appear.
    earlier: Vec<Array>,
    array: Array,
    state: State,
    /// When it was first seen to have left the queue.
    ended: Option<Duration>,
}

pub struct Watch<'a> {
    cluster: &'a mut dyn Cluster,
    /// Where each task leaves `ARRAY-SHARD.{log,json,status}`.
    folder: &'a Path,
    shards: u32,
    quiet: bool,
    tasks: BTreeMap<u32, Task>,
    parts: Vec<Part>,
    faults: Vec<String>,
    warnings_shown: BTreeSet<String>,
}

impl<'a> Watch<'a> {
    pub fn new(cluster: &'a mut dyn Cluster, folder: &'a Path, shards: u32, quiet: bool) -> Watch<'a> {
        let (tasks, parts, faults, warnings_shown) = Default::default();
        Watch { cluster, folder, shards, quiet, tasks, parts, faults, warnings_shown }
    }

    /// Returns the shards' results, and why any are missing. Fails only if nothing could be submitted.
    pub fn run(mut self) -> anyhow::Result<(Vec<Part>, Vec<String>)> {
        self.submit(&Vec::from_iter(1..=self.shards))?;
        if let Err(error) = self.follow() {
            self.faults.push(format!("{error:#}"));
            self.arrays().iter().for_each(|array| self.cancel(array));
        }
        Ok((self.parts, self.faults))
    }

    fn say(&self, text: impl std::fmt::Display) {
        if !self.quiet {
            report::print(&format!("slurm: {text}\n"));
        }
    }

    fn name(&self, shard: u32) -> String {
        format!("shard {shard}/{}", self.shards)
    }

    fn file(&self, array: &Array, shard: u32, extension: &str) -> PathBuf {
        self.folder.join(format!("{}-{shard}.{extension}", array.id))
    }

    fn submit(&mut self, shards: &[u32]) -> anyhow::Result<()> {
        let array = self.cluster.submit(shards)?;
        self.say(format_args!("submitted {} as job {}", text::count(shards.len(), "shard"), array.id));
        for &shard in shards {
            let earlier = self.tasks.remove(&shard).map(|lost| [lost.earlier, vec![lost.array]].concat());
            let state = State::Queued("PENDING".into());
            self.tasks
                .insert(shard, Task { earlier: earlier.unwrap_or_default(), array: array.clone(), state, ended: None });
        }
        Ok(())
    }

    fn arrays(&self) -> BTreeSet<Array> {
        self.tasks.values().map(|task| task.array.clone()).collect()
    }

    fn follow(&mut self) -> anyhow::Result<()> {
        let mut answered = self.cluster.now();
        while !self.tasks.is_empty() {
            self.cluster.pause((self.cluster.now() / 20).clamp(POLL.0, POLL.1))?;
            match self.read_queue() {
                Ok(()) => answered = self.cluster.now(),
                Err(error) if self.cluster.now() - answered > LONGEST_OUTAGE => return Err(error),
                Err(error) => self.warn_once(format!("rlit: warning: {error:#}; trying again")),
            }
            if self.tasks.values().any(|task| task.ended.is_some()) {
                self.refresh_folder();
            }
            for shard in Vec::from_iter(self.tasks.keys().copied()) {
                self.look_at(shard)?;
            }
        }
        Ok(())
    }

    /// Changing the folder from here makes an NFS client fetch its attributes, and so notice what the nodes have added.
    /// If that fails, the wait for the files still outlasts the cache.
    fn refresh_folder(&self) {
        drop(tempfile::NamedTempFile::new_in(self.folder));
    }

    fn read_queue(&mut self) -> anyhow::Result<()> {
        let mut changes = Vec::new();
        for array in self.arrays() {
            let mut listed = self.cluster.tasks(&array)?;
            for (shard, task) in self.tasks.iter_mut().filter(|(_, task)| task.array == array) {
                // Slurm forgets a task some minutes after its end.
                let state = listed.remove(shard).unwrap_or(State::Exited);
                match &state {
                    State::Queued(text) => {
                        task.ended = None;
                        if state != task.state && !text.starts_with("COMPLETING") {
                            changes.push((*shard, text.clone()));
                        }
                    }
                    State::Exited | State::Killed => task.ended = task.ended.or(Some(self.cluster.now())),
                }
                task.state = state;
            }
        }
        for (shard, state) in changes {
            self.say(format_args!("{}: {state}", self.name(shard)));
        }
        Ok(())
    }

    /// rlit's exit status in one attempt, once this machine can see it.
    fn status(&self, array: &Array, shard: u32) -> Option<u8> {
        std::fs::read_to_string(self.file(array, shard, "status")).ok()?.trim().parse().ok()
    }

    /// Collects the shard if any attempt at it is done, and submits it again if it is lost.
    fn look_at(&mut self, shard: u32) -> anyhow::Result<()> {
        let task = &self.tasks[&shard];
        let (latest, attempts) = (task.array.clone(), task.earlier.len() + 1);
        let overdue = task.ended.is_some_and(|ended| self.cluster.now() - ended > FILE_DELAY);
        let done = task.earlier.iter().chain([&latest]).find_map(|array| {
            // From 128 up, rlit was ended by a signal, and so perhaps were tests that it then called failures.
            let status = self.status(array, shard).filter(|&status| status < 128)?;
            let is_complete = status > 1 || overdue || self.file(array, shard, "json").exists();
            is_complete.then(|| (array.clone(), status))
        });
        if let Some((array, status)) = done {
            let others = Vec::from_iter(task.earlier.iter().chain([&latest]).filter(|it| **it != array).cloned());
            if array != latest && task.ended.is_none() {
                self.cancel(&latest);
            }
            self.tasks.remove(&shard);
            self.collect(&array, shard, status, &others);
            return Ok(());
        }
        let was_signalled = task.ended.is_some() && self.status(&latest, shard).is_some_and(|status| status >= 128);
        if !(overdue || was_signalled || task.state == State::Killed) {
            return Ok(());
        }
        let name = self.name(shard);
        if attempts < MOST_ATTEMPTS {
            diag::warn(format!("{name} ended with no results; resubmitting it"));
            return self.submit(&[shard]);
        }
        self.show_log(&latest, shard);
        self.faults.push(format!("{name} was lost {attempts} times"));
        self.tasks.remove(&shard);
        Ok(())
    }

    /// `others` are the arrays of the shard's other attempts.
    fn collect(&mut self, array: &Array, shard: u32, status: u8, others: &[Array]) {
        let name = self.name(shard);
        let run = Run::read(&self.file(array, shard, "json"));
        if run.is_err() || status > 1 {
            self.show_log(array, shard);
            self.faults.push(format!("{name} exited with {status}"));
        } else {
            let log = self.log(array, shard);
            for line in log.lines().filter(|line| line.starts_with("rlit: ") && line.contains("warning: ")) {
                self.warn_once(line.to_owned());
            }
        }
        let Ok(mut run) = run else { return };
        for lost in others.iter().filter_map(|other| Run::read(&self.file(other, shard, "json")).ok()) {
            super::lost::keep_failures(lost, &mut run);
        }
        let failed = run.results.iter().filter(|result| result.verdict().is_failure());
        let (tests, failed) = (text::count(run.info.selected, "test"), failed.count());
        self.say(format_args!("{name}: done, {tests}, {failed} failed; {} to go", self.tasks.len()));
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

    /// Every shard reads the same configs, and so has the same warnings.
    fn warn_once(&mut self, line: String) {
        if !self.warnings_shown.contains(&line) {
            diag::print(&format!("{line}\n"));
            self.warnings_shown.insert(line);
        }
    }

    fn cancel(&mut self, array: &Array) {
        match self.cluster.cancel(array) {
            Ok(()) => self.say(format_args!("cancelled job {}", array.id)),
            Err(error) => diag::warn(format!("job {} may still run: {error:#}", array.id)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What becomes of one attempt at the only shard, in seconds from its submission.
    #[derive(Clone)]
    struct Fate {
        ends: u64,
        state: State,
        status_appears: u64,
        results_appear: u64,
    }

    const NEVER: u64 = 1 << 30;

    fn exits(ends: u64, status_appears: u64, results_appear: u64) -> Fate {
        Fate { ends, state: State::Exited, status_appears, results_appear }
    }

    struct Simulation {
        folder: PathBuf,
        fates: Vec<Fate>,
        now: Duration,
        submitted: Vec<Duration>,
        cancelled: Vec<u64>,
    }

    impl Cluster for Simulation {
        fn submit(&mut self, _: &[u32]) -> anyhow::Result<Array> {
            self.submitted.push(self.now);
            Ok(Array { id: self.submitted.len() as u64 - 1, cluster: None })
        }

        fn tasks(&mut self, array: &Array) -> anyhow::Result<HashMap<u32, State>> {
            let (fate, age) = (&self.fates[array.id as usize], self.now - self.submitted[array.id as usize]);
            let state = if age.as_secs() < fate.ends { State::Queued("RUNNING".into()) } else { fate.state.clone() };
            Ok(HashMap::from([(1, state)]))
        }

        fn cancel(&mut self, array: &Array) -> anyhow::Result<()> {
            self.cancelled.push(array.id);
            Ok(())
        }

        fn now(&self) -> Duration {
            self.now
        }

        fn pause(&mut self, length: Duration) -> anyhow::Result<()> {
            self.now += length;
            for (id, (fate, submitted)) in self.fates.iter().zip(&self.submitted).enumerate() {
                let results = r#"{"tests": [{"name": "s :: a", "code": "PASS"}]}"#;
                for (appears, ending, text) in
                    [(fate.status_appears, "status", "0\n"), (fate.results_appear, "json", results)]
                {
                    if (self.now - *submitted).as_secs() >= appears {
                        std::fs::write(self.folder.join(format!("{id}-1.{ending}")), text)?;
                    }
                }
            }
            Ok(())
        }
    }

    /// The simulation at the end, how many results were collected, and the faults.
    fn simulate(fates: &[Fate]) -> (Simulation, usize, Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        let (now, submitted, cancelled) = Default::default();
        let mut cluster = Simulation { folder: folder.path().into(), fates: fates.into(), now, submitted, cancelled };
        let (parts, faults) = Watch::new(&mut cluster, folder.path(), 1, true).run().unwrap();
        (cluster, parts.iter().map(|part| part.run.results.len()).sum(), faults)
    }

    #[test]
    fn files_that_appear_a_minute_or_more_late_are_waited_for() {
        for fate in [exits(10, 70, 70), exits(10, 10, 70), exits(10, 100, 10)] {
            let (cluster, results, faults) = simulate(&[fate]);
            assert_eq!((cluster.submitted.len(), results, faults), (1, 1, vec![]));
        }
    }

    #[test]
    fn an_earlier_attempts_results_are_taken_and_the_later_attempt_is_cancelled() {
        let (cluster, results, faults) = simulate(&[exits(10, 200, 200), exits(NEVER, NEVER, NEVER)]);
        assert_eq!((cluster.submitted.len(), cluster.cancelled, results, faults), (2, vec![1], 1, vec![]));
    }

    #[test]
    fn a_task_that_slurm_ended_is_submitted_again_at_once() {
        let (cluster, results, faults) =
            simulate(&[Fate { state: State::Killed, ..exits(10, NEVER, NEVER) }, exits(5, 5, 5)]);
        assert!(cluster.submitted[1] < Duration::from_secs(12));
        assert_eq!((results, faults), (1, vec![]));
    }

    #[test]
    fn a_shard_that_never_leaves_files_is_given_up() {
        let (cluster, results, faults) = simulate(&vec![exits(10, NEVER, NEVER); 3]);
        assert!(cluster.now > 3 * FILE_DELAY);
        assert_eq!((results, faults), (0, vec!["shard 1/1 was lost 3 times".to_owned()]));
    }
}
