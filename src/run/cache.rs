//! `--cache`: skips the instances that have passed with the same inputs, and stores new passes.
//!
//! An instance is looked up only when its turn comes, since a `setup` or an earlier test may write its inputs.

use super::batches::Entry;
use crate::diag;
use crate::event::InstanceId;
use crate::format::{self, Instance, Member, Part};
use crate::inputs::{Digest, Input, Key, Pass, Recorder, Roots, Scope, Settings, Store};
use crate::outcome::{Attempt, TestResult, Verdict};
use crate::units::Bytes;
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};

/// A shell sets these for its own use, and they differ with how rlit was started.
const SHELL_BOOKKEEPING: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

#[derive(Clone, Debug)]
pub struct CacheOptions {
    pub folder: PathBuf,
    pub size_limit: Bytes,
}

/// The inputs of each instance that ran or was cached, without those that it wrote itself.
pub type Sources = HashMap<InstanceId, Arc<[Input]>>;

/// Decides what an instance's entry in the cache must match.
pub struct Keys<'a> {
    execute: &'a format::Options,
    /// By source root and exec root.
    roots: Mutex<HashMap<(Arc<Path>, PathBuf), Roots>>,
}

impl<'a> Keys<'a> {
    pub fn new(execute: &'a format::Options) -> Keys<'a> {
        Keys { execute, roots: Mutex::default() }
    }

    /// The error says why the instance is never cached.
    fn of(&self, member: Member<'_>) -> Result<Key, &'static str> {
        /// The built-in commands are part of it.
        static RLIT: LazyLock<Option<Digest>> = LazyLock::new(|| Digest::of_file(&crate::os::own_program().ok()?));
        let Member { instance, job } = member;
        let (suite, config) = (instance.test.suite(), instance.test.config());
        if instance.rules.last(|rule| rule.cache) == Some(false) {
            return Err("a rule says cache = false");
        } else if job.expect_failure {
            return Err("it is expected to fail");
        } else if job.part != Part::Whole {
            return Err("only a part of it runs here");
        }
        let (commands, of_format) = (job.work.commands(member, &[]), job.work.cache_settings()?);
        if commands.is_empty() && of_format.others.is_empty() {
            return Err("its format does not say what it runs");
        }
        let (source, exec) = (&suite.source_root, &suite.exec_root);
        let roots =
            self.roots.lock().entry((source.clone(), exec.clone())).or_insert_with(|| Roots::new(source, exec)).clone();
        let mut settings = Settings::default();
        let mut set = |name: &str, value: &[u8]| settings.add(name, &roots.portable(value));

        set("rlit itself", RLIT.as_ref().ok_or("rlit cannot read its own program")?.as_str().as_bytes());
        set("a flag of rlit", format!("{:?}", self.execute).as_bytes());
        set("a command", commands.as_bytes());
        set("the time limit", format!("{:?}", job.timeout_seconds).as_bytes());
        let patterns =
            [&config.skip_patterns, &config.out_of_memory_patterns].map(|it| it.as_ref().map(|it| it.patterns()));
        let is_external = matches!(config.format, crate::config::Format::Shell { external: true, .. });
        let shell = (is_external, config.pipefail, suite.dialect, config.per_test_coverage, patterns);
        set("a setting of its config", format!("{shell:?}").as_bytes());
        if is_external {
            set("the PATH on which bash is found", std::env::var_os("PATH").unwrap_or_default().as_encoded_bytes());
        }
        if !instance.test.format.has_directives() {
            // Test programs may be started there.
            set("the current folder", std::env::current_dir().unwrap_or_default().as_os_str().as_encoded_bytes());
        }
        set("the device", devices(member).as_bytes());
        let own = config.env.iter().map(|(name, value)| (name.to_string_lossy(), value.as_encoded_bytes()));
        let of_rules = instance.rules.env().iter().map(|(name, value)| (name.into(), value.as_bytes()));
        let inherited =
            of_format.variables.iter().map(|(name, value)| (name.to_string_lossy(), value.as_encoded_bytes()));
        for (name, value) in own.chain(of_rules).chain(inherited) {
            if !SHELL_BOOKKEEPING.contains(&&*name) {
                set(&format!("the variable {name}"), value);
            }
        }
        set("a setting of its format", of_format.others.as_bytes());
        Ok(Key { name: instance.name().to_string(), settings, roots })
    }

    /// The pass that vouches for the instance, or else the reason why it must run.
    pub fn look_up(&self, member: Member<'_>, options: &CacheOptions) -> Result<Pass, String> {
        Store::new(&options.folder).find(&self.of(member)?)
    }
}

/// The models of the devices that the instance may get. Which card of a model it gets does not matter.
fn devices(Member { instance, job }: Member<'_>) -> String {
    let of_target = instance.target.iter().flat_map(|target| &target.devices[..]);
    let all = of_target.chain(job.devices().into_iter().flat_map(|need| &need.pool[..]));
    let models: BTreeSet<_> = all.map(|device| (device.runtime, &device.name, &device.arch, device.total)).collect();
    format!("{models:?} {:?}", job.devices().map(|need| (need.count, need.memory)))
}

/// Observes the tasks of one run, for the cache or for those who ask for [`Sources`].
pub struct Observing<'a> {
    options: &'a super::Options,
    keys: Keys<'a>,
    /// The instances that passed at their first attempt, with the cases that they reported, until their task ends.
    passed: Mutex<HashMap<InstanceId, Option<Vec<String>>>>,
    sources: Mutex<Sources>,
    has_stored: AtomicBool,
    write_warning: Once,
}

/// What one task has used.
pub struct Recording {
    pub recorder: Recorder,
    /// The program failed outside its cases, as with a leak. Skipping the cases would hide that.
    pub failed_outside: bool,
}

impl<'a> Observing<'a> {
    /// `None` if nothing in this run is to be observed.
    pub fn new(options: &'a super::Options) -> Option<Observing<'a>> {
        (options.cache.is_some() || options.wants_sources).then(|| Observing {
            options,
            keys: Keys::new(&options.execute),
            passed: Mutex::default(),
            sources: Mutex::default(),
            has_stored: AtomicBool::new(false),
            write_warning: Once::new(),
        })
    }

    /// The result of an instance that need not run.
    pub fn cached_result(&self, id: InstanceId, member: Member<'_>) -> Option<TestResult> {
        let (store, key) = (Store::new(&self.options.cache.as_ref()?.folder), self.keys.of(member).ok()?);
        let Pass { record, cases } = store.find(&key).ok()?;
        store.mark_used(&key);
        if self.options.wants_sources {
            self.sources.lock().insert(id, record.inputs.into());
        }
        let mut result = cached_pass(member.instance);
        if let Some(cases) = cases {
            let case = |path: String| {
                let mut case = cached_pass(member.instance);
                case.name.path = path.into();
                case
            };
            let extra = result.last.extra_mut();
            (extra.cases, extra.replaced) = (cases.into_iter().map(case).collect(), true);
        }
        Some(result)
    }

    /// Begins to record a task whose first test is `instance`.
    pub fn record(&self, instance: &Instance) -> Recording {
        let scope =
            Scope::new(Some(&instance.scratch()), self.options.execute.temporary.path(), &instance.test.config().env);
        Recording { recorder: Recorder::new(scope), failed_outside: false }
    }

    /// Hears of each result. One with measurements is not cached, since they would be missing from later reports.
    pub fn note_result(&self, id: InstanceId, result: &TestResult) {
        let is_plain_pass = |result: &TestResult| {
            let has_measurements =
                result.last.extra.as_ref().is_some_and(|it| !it.metrics.is_empty() || !it.micro.is_empty());
            *result.verdict() == Verdict::Pass && result.earlier.is_empty() && !has_measurements
        };
        let inner = result.last.extra.as_ref().filter(|extra| extra.replaced || !extra.cases.is_empty());
        if is_plain_pass(result) && inner.is_none_or(|extra| extra.cases.iter().all(is_plain_pass)) {
            let cases = inner.map(|extra| extra.cases.iter().map(|case| case.name.path.to_string()).collect());
            self.passed.lock().insert(id, cases);
        }
    }

    /// Stores the passes of a task whose processes have all ended. `tests` are all those of the task.
    pub fn task_ended(&self, recording: &Recording, tests: &[Entry<'_>]) {
        let record = std::cell::LazyCell::new(|| recording.recorder.finish());
        let sources = self.options.wants_sources.then(|| Arc::<[Input]>::from(recording.recorder.sources()));
        for (id, member) in tests.iter().map(|entry| (entry.id, entry.member())) {
            if let Some(sources) = &sources {
                self.sources.lock().entry(id).or_insert_with(|| sources.clone());
            }
            let Some(cases) = self.passed.lock().remove(&id) else { continue };
            let Some(options) = self.options.cache.as_ref().filter(|_| !recording.failed_outside) else { continue };
            let Ok(key) = self.keys.of(member) else { continue };
            self.has_stored.store(true, Ordering::Relaxed);
            if let Err(error) = Store::new(&options.folder).add(&key, Pass { record: (*record).clone(), cases }) {
                let folder = options.folder.display();
                self.write_warning.call_once(|| diag::warn(format!("cannot write to the cache {folder}: {error}")));
            }
        }
    }

    /// Ends the run.
    pub fn close(self) -> Sources {
        if let Some(options) = self.options.cache.as_ref().filter(|_| self.has_stored.into_inner()) {
            Store::new(&options.folder).trim(options.size_limit);
        }
        self.sources.into_inner()
    }
}

fn cached_pass(instance: &Instance) -> TestResult {
    let mut result = instance.result(Attempt::new(Verdict::Pass, "Not run: it passed before, with the same inputs.\n"));
    result.notes_mut().cached = true;
    result
}
