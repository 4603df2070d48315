//! One attempt at one instance, in stages, so that a lease covers only the lines that need it.

#[path = "lines/folders.rs"]
mod folders;
#[path = "lines/execute.rs"]
mod lines;

pub use folders::Temporary;

use crate::device::Device;
use crate::discover::Kind;
use crate::os::{Env, Tree};
use crate::outcome::{Attempt, Verdict};
use crate::plan::{Instance, Job, Planner};
use lines::Lines;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What is the same for every attempt of a run.
pub struct Options {
    pub planner: Arc<Planner>,
    /// The valgrind command, or empty.
    pub wrapper: Vec<OsString>,
    pub no_execute: bool,
    /// The size of one block of output in a log.
    pub output_limit: usize,
    pub update_tests: bool,
    pub temporary: Temporary,
}

/// Where an execution paused.
pub enum Progress {
    /// The next stage needs the lease. Nothing is running, and the test's clock has stopped.
    WantsDevice,
    /// The last line that needs the lease is over, and more lines follow.
    DoneWithDevice,
    /// PASS or FAIL as the commands went: XFAIL and retries are the caller's. `elapsed` is filled in.
    Finished(Attempt),
}

/// What every stage of an attempt works with.
struct Setting<'a> {
    instance: &'a Instance,
    job: &'a Job,
    options: &'a Options,
    tree: Tree,
}

/// It is `Send`, and holds no thread while it is paused.
pub struct Execution<'a> {
    setting: Setting<'a>,
    elapsed: Duration,
    /// `None` until the first stage.
    lines: Option<Box<Lines>>,
}

impl<'a> Execution<'a> {
    /// Does no work. The caller ends `tree` before it frees the lease and when the attempt is over.
    pub fn new(instance: &'a Instance, job: &'a Job, options: &'a Options, tree: Tree) -> Execution<'a> {
        Execution { setting: Setting { instance, job, options, tree }, elapsed: Duration::ZERO, lines: None }
    }

    /// Runs the next stage. `devices` are the leased ones: given on the first call if the need is `from_start`,
    /// else on the call after `WantsDevice`, and empty otherwise.
    pub fn advance(&mut self, devices: &[Arc<Device>]) -> Progress {
        let began = Instant::now();
        let left = self.setting.timeout().map(|limit| Duration::from_secs(limit).saturating_sub(self.elapsed));
        let deadline = left.and_then(|left| began.checked_add(left));
        self.setting.tree.set_deadline(deadline);
        let mut progress = self.stage(devices);
        self.setting.tree.set_deadline(None);
        self.elapsed += began.elapsed();
        if let Progress::Finished(attempt) = &mut progress {
            attempt.elapsed = self.elapsed;
        }
        progress
    }

    fn stage(&mut self, devices: &[Arc<Device>]) -> Progress {
        let setting = &self.setting;
        let in_one_piece = |run: &dyn Fn(&Whole<'_>) -> Attempt| {
            let added = setting.variables(devices);
            let mut env = Env::clone(&setting.instance.test.config().env);
            env.extend(added.iter().map(|(name, value)| (name.into(), value.into())));
            let Setting { instance, options, tree, .. } = setting;
            Progress::Finished(run(&Whole { instance, options, env: &env, added: &added, tree }))
        };
        match &setting.instance.test.kind {
            Kind::GoogleTest(shard) => in_one_piece(&|whole| super::gtest::run(shard, whole)),
            Kind::Python(test) => in_one_piece(&|whole| super::python::run(test, whole)),
            Kind::Script => match self.lines.take().map_or_else(|| Lines::prepare(setting, devices), Ok) {
                Ok(lines) => {
                    let (progress, paused) = lines.run(setting, devices);
                    self.lines = paused;
                    progress
                }
                Err(log) => Progress::Finished(Attempt::new(Verdict::Unresolved, log)),
            },
        }
    }

    /// Gives up a paused execution, keeping its log so far.
    pub fn abandon(self, verdict: Verdict) -> Attempt {
        let log = self.lines.map(|lines| lines.into_log()).unwrap_or_default();
        Attempt { elapsed: self.elapsed, ..Attempt::new(verdict, log) }
    }
}

impl Setting<'_> {
    /// In seconds.
    fn timeout(&self) -> Option<u64> {
        self.instance.test.config().timeout.filter(|&seconds| seconds > 0)
    }

    /// What a test gets on top of its config's environment. `pinned` are the devices of a lease that `%{run}` does not mark.
    fn variables(&self, pinned: &[Arc<Device>]) -> Vec<(String, String)> {
        let instance = self.instance;
        let mut variables = self.options.planner.machine.hiding();
        if instance.test.suite().dialect.since(22) {
            variables.push(("LIT_CURRENT_TESTCASE".to_owned(), instance.name().to_string()));
        }
        variables.extend(self.options.temporary.variables());
        if let Some(target) = instance.target.as_ref().filter(|_| !pinned.is_empty()) {
            variables.extend(target.pinning(pinned));
        }
        variables
    }
}

/// What a format that runs a test in one piece is given. The tree's deadline is already set.
pub struct Whole<'a> {
    pub instance: &'a Instance,
    pub options: &'a Options,
    /// The config's environment with `added` on top.
    pub env: &'a Env,
    /// The test's name, the temporary folder and the pinning.
    pub added: &'a [(String, String)],
    pub tree: &'a Tree,
}
