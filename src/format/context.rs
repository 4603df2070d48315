//! What an execution is given: its members, its processes, and the settings of the run.

use super::{Instance, Job, wrapper::tool::Wrapper};
use crate::plan::{Sight, TestVariables};
use rlit_base::diag;
use rlit_device::{Device, VISIBILITY_VARIABLES};
use rlit_inputs::Recorder;
use rlit_os::{Env, Tree};
use rlit_shell::{BuiltinTools, Shell};
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Set for the processes of a test that holds a lease.
pub const LEASE_VARIABLE: &str = "RLIT_LEASED_BYTES";

/// What is the same for every attempt of a run. A cached pass counts only if all of it is unchanged.
pub struct Options {
    /// The valgrind command, or empty.
    pub valgrind: Vec<OsString>,
    /// `--run-under` or `--sanitize`.
    pub wrapper: Option<Wrapper>,
    /// The seed of a random order, for the frameworks that shuffle their own cases.
    pub seed: Option<u64>,
    pub no_execute: bool,
    /// The size of one block of output in a log.
    pub output_limit: usize,
    pub update_tests: bool,
    pub builtin_tools: BuiltinTools,
    /// The variables that hide from every test the cards that `--device` leaves out.
    pub hiding: Vec<(String, String)>,
    pub temporary: Temporary,
}

/// Leaves out what differs from run to run and decides no verdict, since this form is part of the cache's key.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Options {
            valgrind,
            wrapper,
            no_execute,
            output_limit,
            update_tests,
            builtin_tools,
            hiding,
            seed: _,
            temporary: _,
        } = self;
        (valgrind, wrapper, no_execute, output_limit, update_tests, builtin_tools, hiding).fmt(f)
    }
}

impl Options {
    /// A time limit that is not the job's own, lengthened to suit the wrapper. A job's limit has been already.
    pub fn lengthened(&self, limit: Duration) -> Duration {
        limit.saturating_mul(self.wrapper.as_ref().map_or(1, Wrapper::time_factor))
    }
}

/// An instance that has a job.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub instance: &'a Instance,
    pub job: &'a Job,
}

impl<'a> Member<'a> {
    /// The variables of the test's config and rules.
    pub fn own_variables(&self) -> TestVariables<'a> {
        let instance = self.instance;
        TestVariables { of_config: &instance.test.config().env, of_entry: None, of_rules: instance.rules.env() }
    }

    /// The variables that put the test on the cards that it has `leased`.
    pub fn placing(&self, leased: &[Arc<Device>]) -> Vec<(String, String)> {
        let leasing = self.instance.target.as_ref().zip(self.job.devices());
        leasing.map(|(target, need)| need.sight.placing(target, leased, self.own_variables())).unwrap_or_default()
    }
}

pub struct Context<'a> {
    /// One instance, or the cases of a batch. They have the same folder, target and variables.
    pub members: Vec<Member<'a>>,
    pub options: &'a Options,
    /// Every process is started in this. The run loop sets its time limit, and ends what is left in it.
    pub tree: Tree,
    /// Set if inputs are observed. The run loop sees to that for the execution and all that it starts, so only a
    /// format that hands its work to an older process needs this.
    pub recorder: Option<Recorder>,
    /// The words that go directly before each device program. Empty without `--run-under` and `--sanitize`.
    pub wrapper: Vec<String>,
}

impl<'a> Context<'a> {
    pub fn first(&self) -> Member<'a> {
        self.members[0]
    }

    /// The words that go before a test program: valgrind under `--vg`, then the wrapper.
    pub fn before_program(&self) -> Vec<OsString> {
        self.options.valgrind.iter().cloned().chain(self.wrapper.iter().map(OsString::from)).collect()
    }

    /// Has a test's shell put the wrapper before its device programs, and the arguments of `--test-arg` after them.
    pub fn wrap_programs(&self, shell: &mut Shell) {
        shell.set_wrapper(self.wrapper.clone());
        shell.set_arguments(self.first().instance.rules.arguments().to_vec());
        // With no backends, nothing marks the programs that use a device, so all but the known host tools are wrapped.
        if !self.wrapper.is_empty() && self.first().instance.test.config().backends.is_empty() {
            shell.set_all_programs_on_device();
        }
    }

    /// What a test gets on top of its config's environment. `leased` is empty before its lease.
    pub fn variables(&self, leased: &[Arc<Device>]) -> Vec<(String, String)> {
        let member @ Member { instance, job } = self.first();
        let mut variables = instance.rules.env().to_vec();
        let sight = job.devices().map(|need| &need.sight);
        if let Some(Sight::Reordered(_)) = sight {
            // lit drops the caller's lists, and the lease was chosen within them.
            let inherited = VISIBILITY_VARIABLES.into_iter().filter(|name| !member.own_variables().sets(name));
            variables.extend(inherited.filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))));
        }
        if !matches!(sight, Some(Sight::Given(_))) {
            variables.extend(self.options.hiding.iter().cloned());
        }
        variables.extend(instance.target.iter().flat_map(|target| target.hiding_of_real_cards()));
        if instance.test.suite().dialect.since(22) && self.members.len() == 1 {
            variables.push(("LIT_CURRENT_TESTCASE".to_owned(), instance.name().to_string()));
        }
        let is_unset = |(name, _): &(String, String)| instance.rules.env().iter().all(|(own, _)| own != name);
        variables.extend(self.options.temporary.variables().filter(is_unset));
        if !leased.is_empty() {
            variables.extend(member.placing(leased));
            variables.push(self.lease_variable());
        }
        variables
    }

    /// Tells an rlit that the test starts that it is inside a lease, and how much memory the test declared for that.
    pub fn lease_variable(&self) -> (String, String) {
        let declared = self.first().job.devices().and_then(|need| need.memory).unwrap_or_default();
        (LEASE_VARIABLE.to_owned(), declared.0.to_string())
    }

    /// The config's environment with [`Context::variables`] on top.
    pub fn environment(&self, leased: &[Arc<Device>]) -> Env {
        let mut env = Env::clone(&self.first().instance.test.config().env);
        env.extend(self.variables(leased).into_iter().map(|(name, value)| (name.into(), value.into())));
        env
    }
}

/// The run's own temporary folder: made when the first test starts, and deleted with the value.
#[derive(Default)]
pub struct Temporary(OnceLock<Option<tempfile::TempDir>>);

impl Temporary {
    pub fn path(&self) -> Option<&Path> {
        let create = || {
            let made = tempfile::Builder::new().prefix("lit-tmp-").tempdir();
            made.inspect_err(|error| diag::warn(format!("tests get no temporary folder of their own: {error}"))).ok()
        };
        self.0.get_or_init(create).as_ref().map(tempfile::TempDir::path)
    }

    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let path = std::env::var_os("LIT_PRESERVES_TMP").is_none().then(|| self.path()).flatten();
        let names = ["TMP", "TMPDIR", "TEMP", "TEMPDIR"];
        path.into_iter().flat_map(move |path| names.map(|name| (name.to_owned(), path.to_string_lossy().into_owned())))
    }
}
