//! One test on one target: what gets a verdict.

use super::facts::Hardware;
use crate::backend::Target;
use crate::device::Device;
use crate::discover::Test;
use crate::outcome::{Attempt, Reason, TestName, TestResult, Verdict};
use crate::script::{Expr, Script};
use crate::units::Bytes;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

#[derive(Clone)]
pub struct Instance {
    pub test: Test,
    /// Also set for a test under a plain name that asks about devices or holds a lease.
    pub target: Option<Arc<Target>>,
    /// Whether the target is part of the name.
    pub named: bool,
    pub action: Action,
    /// Kept where a lease depends on it. Other tests are read again when they run, which keeps a large run small.
    pub script: Option<Arc<Script>>,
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
    /// Run only the lines that build; if they pass, the verdict is UNSUPPORTED for this reason.
    pub build_only: Option<Reason>,
    /// `--mode run-only`: the lines that build are left out, and their files must already be in place.
    pub prebuilt: bool,
}

/// What an instance asks of devices.
#[derive(Clone, Debug)]
pub struct Need {
    /// The devices that suit it; at least `count`.
    pub devices: Arc<[Arc<Device>]>,
    /// On each device, if the test declares it.
    pub memory: Option<Bytes>,
    pub count: u32,
    /// `REQUIRES: gpu-exclusive`.
    pub exclusive: bool,
    /// The lease is needed before anything runs, rather than after some building.
    pub from_start: bool,
}

impl Instance {
    /// Under lit's name, and excluded until it is decided.
    pub(super) fn plain(test: Test) -> Instance {
        static EMPTY: LazyLock<Arc<str>> = LazyLock::new(Arc::default);
        let action = Action::Decided(Verdict::Excluded, EMPTY.clone());
        Instance { test, target: None, named: false, action, script: None }
    }

    /// The target's label, if it is part of the name.
    pub fn label(&self) -> Option<&Arc<str>> {
        self.target.as_ref().filter(|_| self.named).map(|target| &target.label)
    }

    pub fn name(&self) -> TestName {
        TestName { suite: self.test.suite().name.clone(), path: self.test.path.clone(), target: self.label().cloned() }
    }

    /// The result of an instance whose only attempt is `last`.
    pub fn result(&self, last: Attempt) -> TestResult {
        static HOST: LazyLock<Arc<str>> = LazyLock::new(|| "host".into());
        TestResult {
            name: self.name(),
            source_root: self.test.suite().source_root.clone(),
            backend: self.target.as_ref().map_or(&*HOST, |target| &target.backend).clone(),
            last,
            earlier: Vec::new(),
            allowed_attempts: 1,
            notes: None,
        }
    }

    /// `%t` without `.tmp`: `Output/NAME`, or `Output/TARGET/NAME` if the target is part of the name.
    pub fn scratch(&self) -> PathBuf {
        let mut path = self.test.exec_path();
        path.pop();
        path.push("Output");
        path.extend(self.label().map(|label| label.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")));
        path.join(self.file_name())
    }

    pub fn file_name(&self) -> &str {
        Path::new(&*self.test.path).file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The value here of a comparison, `no-device` or `gpu-exclusive`, for a format that reads the directives itself.
    pub fn answer(&self, atom: &str) -> Result<bool, String> {
        let hardware = Hardware::of(self.target.as_deref());
        let expr = Expr::parse(atom, self.test.config().gpu_mem_unit)?;
        expr.evaluate(&|atom| hardware.answer(atom)).ok_or_else(|| format!("'{atom}' is not about a device"))
    }
}
