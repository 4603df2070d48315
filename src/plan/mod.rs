//! From tests and targets to instances, each with work to do or a verdict already.

use crate::backend::Target;
use crate::discover::Test;
use crate::outcome::{Attempt, Reason, TestName, TestResult, Verdict};
use crate::units::Bytes;
use std::sync::Arc;

/// One test on one target: what gets a verdict.
#[derive(Clone)]
pub struct Instance {
    pub test: Test,
    /// Also set for a test under a plain name that asks about devices or holds a lease.
    pub target: Option<Arc<Target>>,
    /// Whether the target is part of the name.
    pub named: bool,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    /// Nothing to run: the verdict and its log.
    Decided(Verdict, Arc<str>),
    Run(Job),
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub lease: Option<Box<Need>>,
    /// Further attempts after a FAIL, from `ALLOW_RETRIES:` or the config.
    pub retries: u32,
    pub expect_failure: bool,
    /// Run only the lines before the first `%{run}`; if they pass, the verdict is UNSUPPORTED for this reason.
    pub build_only: Option<Reason>,
    /// `--mode run-only`: the compiling lines are left out, and their files must already be in place.
    pub prebuilt: bool,
}

/// What an instance asks of devices.
#[derive(Clone, Debug)]
pub struct Need {
    /// The devices that suit it; at least `count`.
    pub devices: Arc<[Arc<crate::device::Device>]>,
    /// On each device, if the test declares it.
    pub memory: Option<Bytes>,
    pub count: u32,
    /// `REQUIRES: gpu-exclusive`.
    pub exclusive: bool,
    /// The lease is needed before anything runs, rather than after some building.
    pub from_start: bool,
}

impl Instance {
    pub fn name(&self) -> TestName {
        let target = self.target.as_ref().filter(|_| self.named);
        TestName {
            suite: self.test.suite().name.clone(),
            path: self.test.path.clone(),
            target: target.map(|target| target.label.clone()),
        }
    }

    /// The result of an instance whose only attempt is `last`.
    pub fn result(&self, last: Attempt) -> TestResult {
        static HOST: std::sync::LazyLock<Arc<str>> = std::sync::LazyLock::new(|| "host".into());
        TestResult {
            name: self.name(),
            source_root: self.test.suite().source_root.clone(),
            backend: self
                .target
                .as_ref()
                .map_or(&*HOST, |target| &target.backend)
                .clone(),
            last,
            earlier: Vec::new(),
            allowed_attempts: 1,
        }
    }

    /// `%t` without `.tmp`. The instance's own files all start with it.
    pub fn scratch(&self) -> std::path::PathBuf {
        todo!()
    }
}

/// `--mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Build and run
    #[default]
    Full,
    /// Compile, with no device
    BuildOnly,
    /// Run what a build-only run compiled
    RunOnly,
}
