//! Test formats: how each kind of test is found, planned and executed.
//!
//! A format has one folder here. It lists [`Test`]s, each of which carries a [`Format`]. Planning asks that for the
//! test's targets and then, for each [`Instance`], for a verdict or a [`Job`]. The job's [`Work`] holds all that its
//! execution needs, so that what was planned is what runs. `docs/extending.md` walks through adding a format.

mod amending;
mod cases;
mod context;
pub mod crew;
pub mod ctest;
mod instance;
mod known;
pub mod lines;
mod planning;
pub mod pytest;
mod python;
mod skipping;
pub mod wrapper;

pub use context::{Context, LEASE_VARIABLE, Member, Options};
pub use instance::{Action, Instance, Job, Part, Series, Test};
pub use planning::{Spread, lint, plan_all, spread, with_rules};

use crate::config::{self, Folder, NativeFormat, python::PythonTest};
use crate::plan::Planner;
use rlit_device::Device;
use rlit_os::Env;
use rlit_script::{self as script, Script};
use rlit_verdict::Attempt;
use std::any::Any;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// What a format knows of one test before it runs. Tests that need no data of their own share one value.
pub trait Format: Any + Send + Sync {
    /// Whether lit's directives are read from the test's file.
    fn has_directives(&self) -> bool {
        false
    }

    /// A case's own name in its framework, such as `Suite.Case`. Rules and `--xfail` accept it.
    fn case_name(&self) -> Option<&str> {
        None
    }

    /// A case's place in its program's own order.
    fn case_id(&self) -> Option<cases::CaseId> {
        None
    }

    /// Set for a CTest entry, and for each case of one.
    fn links(&self) -> Option<&ctest::Links> {
        None
    }

    /// The labels that the test gives itself.
    fn labels(&self) -> &[Arc<str>] {
        &[]
    }

    /// The rules that the test gives itself. Those of its config come after them.
    fn rules(&self) -> &[Arc<config::Rule>] {
        &[]
    }

    /// Set for a case that a worker runs which outlives its batch.
    fn seat(&self) -> Option<crew::Seat<'_>> {
        None
    }

    /// Whether it stands for something that was settled when the tests were listed, and so never takes a worker.
    fn is_only_a_verdict(&self) -> bool {
        false
    }

    /// Whether it is left out of a run unless an input names it in full, as a disabled case is.
    fn is_hidden(&self) -> bool {
        false
    }

    /// Tests of a suite with the same key always go to the same shard.
    fn shard_key(&self, test: &Test) -> Arc<str> {
        test.path.clone()
    }

    /// The paths of the tests that must be selected whenever this one is, such as its fixtures.
    fn companions(&self) -> &[Arc<str>] {
        &[]
    }

    /// In the smart order, a test with a higher cost goes earlier, whatever its recorded time.
    fn cost(&self) -> f64 {
        0.0
    }

    /// Whether reports count it as a test when a filter leaves it out.
    fn is_reported_when_excluded(&self) -> bool {
        true
    }

    /// The test's instances, by name only. Empty if the selected backends leave it none.
    fn instances(&self, plain: Instance, planner: &Planner) -> Vec<Instance> {
        planning::on_host(plain, planner)
    }

    /// Sets the instance's action, and its target if it turns out to need a device.
    /// An error stops the whole run; a fault in the test is an UNRESOLVED verdict.
    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()>;

    /// How many GPUs a machine should have for this test, as far as can be told without one.
    fn gpus_wanted(&self, instance: &Instance, planner: &Planner) -> u32 {
        planning::gpus_asked(instance, &instance.script().unwrap_or_default(), &[], instance.named, planner)
    }

    /// What `--lint` finds, by line, beyond misspelt directives and features.
    fn lint(&self, _instance: &Instance, _script: &Script, _planner: &Planner) -> Vec<(u32, String)> {
        Vec::new()
    }
}

/// The finished plan of one instance.
pub trait Work: Any + Send + Sync {
    /// Prepares one attempt at `context.members`, and does no work yet. This is the first member's work.
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a>;

    /// Set if the instance can share a process with others. The run loop then forms the batches.
    fn batching(&self) -> Option<Batching> {
        None
    }

    /// Whether the suite's own driver runs this case in one process with all the others of its [`Batching::program`].
    fn splits_a_process(&self) -> bool {
        false
    }

    /// Whether a paused execution keeps a process alive. The run loop then limits how many such tests are under way.
    fn waits_with_a_process(&self) -> bool {
        false
    }

    /// Why its programs cannot be warm. They can if the execution only starts them and waits for them.
    fn against_warmth(&self) -> Option<&'static str> {
        Some("its format starts a program once for many tests, or leaves that to Python")
    }

    /// The commands as `--explain` shows them, for a lease on `devices`. A user should be able to paste them.
    fn commands(&self, member: Member<'_>, devices: &[Arc<Device>]) -> String;

    /// The folder in which the test's commands start. The files that a failed attempt has written there are kept.
    fn folder(&self, test: &Test) -> PathBuf {
        if test.format.has_directives() { test.exec_path().with_file_name("") } else { ".".into() }
    }

    /// The folder and the environment in which the first member's commands start, for `--shell`.
    fn surroundings(&self, context: &Context<'_>, devices: &[Arc<Device>]) -> (PathBuf, Env) {
        (self.folder(&context.first().instance.test), context.environment(devices))
    }

    /// What decides the verdict besides [`Work::commands`], the config's variables and the files that are read.
    /// An error says why the instance must always run.
    fn cache_settings(&self) -> Result<CacheSettings, &'static str> {
        Ok(CacheSettings::default())
    }
}

/// A cached pass counts only if all of this is unchanged.
#[derive(Default)]
pub struct CacheSettings {
    pub variables: rlit_os::Env,
    /// Any text will do, such as the `Debug` form of the format's settings.
    pub others: String,
}

/// How an instance may share a process.
#[derive(Clone, Debug)]
pub struct Batching {
    /// Instances can share a process only if this is equal. The run loop also compares targets, needs and variables.
    pub program: Arc<str>,
    /// How long the program took to start and list its cases: the least that each further process costs.
    pub start_cost: Duration,
    /// The user asked for as few processes as possible, with `--no-gtest-sharding`.
    pub one_process: bool,
}

/// One attempt at one instance or one batch. It holds no thread while it is paused, and no process unless
/// [`Work::waits_with_a_process`] says so.
pub trait Execution: Send {
    /// Runs the next stage. `devices` are the leased ones: given on the first call if the need is `from_start`,
    /// else on the call after [`Progress::WantsDevice`], and empty otherwise.
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress;

    /// The log of an execution that is given up while it is paused.
    fn into_log(self: Box<Self>) -> Vec<u8> {
        Vec::new()
    }
}

/// Why [`Execution::advance`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The next stage needs the lease. The test's clock stops until it has it.
    WantsDevice,
    /// The last command that needs the lease is over, and more follow.
    DoneWithDevice,
    /// Every member has had its [`Observer::ended`], unless the run was stopped.
    Finished,
}

/// Hears of each member's attempt as it goes. Members are named by their position in [`Context::members`].
pub trait Observer {
    /// In a batch: this member is now the one that runs. Its time limit starts, and memory is charged to it.
    /// An execution that has only one member need not call it.
    fn began(&mut self, member: usize);

    /// PASS or FAIL as the commands went, with their symptoms: XFAIL, retries and excuses are the run loop's.
    /// An `elapsed` of zero is replaced by the time that the run loop measured.
    fn ended(&mut self, member: usize, attempt: Attempt);

    /// A failure that is no member's, such as a leak that a test program reports as it exits.
    /// It is reported as a test of its own at `path` in the suite.
    fn failed_outside(&mut self, path: &str, attempt: Attempt);
}

/// The execution of a format that runs in one stage, under its lease from start to end.
pub fn in_one_stage<'a>(run: impl FnMut(&[Arc<Device>], &mut dyn Observer) + Send + 'a) -> Box<dyn Execution + 'a> {
    struct OneStage<F>(F);
    impl<F: FnMut(&[Arc<Device>], &mut dyn Observer) + Send> Execution for OneStage<F> {
        fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
            (self.0)(devices, observer);
            Progress::Finished
        }
    }
    Box::new(OneStage(run))
}

/// Where a format is asked to look for tests.
pub struct Place<'a> {
    pub folder: &'a Arc<Folder>,
    /// The folder's path in its suite; empty for the root.
    pub path: &'a str,
    /// The path in the suite of the one file that was named, if one was.
    pub only: Option<&'a str>,
    pub options: &'a config::Options,
}

/// The tests of a format that finds its own, by asking programs. Other formats take the files with a suffix.
pub fn list(place: &Place<'_>) -> anyhow::Result<Vec<Test>> {
    match &place.folder.config.format {
        config::Format::Native(NativeFormat::Cases(kinds)) => Ok(cases::list(place, kinds)),
        config::Format::GoogleTest(settings) => Ok(cases::list_shards(place, settings)),
        config::Format::Native(NativeFormat::Pytest(table)) => pytest::list(place, table),
        config::Format::Shell { .. } | config::Format::Python => anyhow::bail!(
            "a later config changed the test format of '{}' after its folders were searched",
            place.folder.suite.name
        ),
    }
}

/// The format of a test file: its RUN lines, unless a Python format runs it.
pub fn of_file(python: Option<PythonTest>) -> Arc<dyn Format> {
    match python {
        Some(test) => Arc::new(python::PythonFormat::new(test)),
        None => Arc::new(lines::RunLines),
    }
}

/// Reads a test's directives, if it has any, and adds its config's `requires` and `unsupported`.
pub fn read_script(test: &Test) -> Result<Script, script::Error> {
    let fault = |cause| script::Error { line: None, cause };
    let config = test.config();
    let mut script = Script::default();
    if test.format.has_directives() {
        let path = test.source_path();
        let source = read_source(&path).map_err(|error| fault(format!("cannot read {}: {error}", path.display())))?;
        script = Script::parse(&source, test.suite().dialect, config.gpu_mem_unit)?;
    }
    for (list, texts) in [(&mut script.requires, &config.requires), (&mut script.unsupported, &config.unsupported_if)] {
        for text in texts {
            let expr = script::Expr::parse(text, config.gpu_mem_unit);
            let expr = expr.map_err(|cause| fault(format!("in the config: {cause}")))?;
            list.push(script::Condition { text: text.clone(), line: None, expr });
        }
    }
    Ok(script)
}

fn read_source(path: &Path) -> io::Result<Vec<u8>> {
    rlit_base::text::read_without_bom(BufReader::new(File::open(path)?))
}
