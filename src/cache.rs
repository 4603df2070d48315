//! `--cache`: skips the instances that have passed with the same inputs, and stores new passes.
//!
//! An instance is looked up only when its turn comes, since a `setup` or an earlier test may write its inputs.
//! The cases of one program share processes, so any may depend on another: they are cached all together or not at all.

use crate::event::InstanceId;
use crate::format::{Instance, Member, Part};
use crate::tasks::CacheOptions;
use crate::tasks::batches::Entry;
use parking_lot::Mutex;
use rlit_base::diag;
pub use rlit_inputs::Recording;
use rlit_inputs::overlap::Turn;
use rlit_inputs::{self as inputs, Digest, Key, Pass, Record, Roots, Scope, Settings, Store};
use rlit_verdict::{Attempt, TestResult, Verdict};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Once, OnceLock};

/// A shell sets these for its own use, and they differ with how rlit was started.
const SHELL_BOOKKEEPING: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

pub type Sources = inputs::Sources<InstanceId>;

/// The selected cases of one program, if there are several.
struct Program<'a> {
    /// Sorted by name.
    cases: Vec<(InstanceId, Member<'a>)>,
    key: OnceLock<Result<Key, &'static str>>,
    /// What the store said, and how many tasks had run by then.
    answer: Mutex<Option<(usize, Answer)>>,
    /// How many cases have passed in this run, and the records of their tasks.
    passed: Mutex<(usize, Vec<Record>)>,
}

/// The pass that vouches for an instance, or else the reason why it must run.
type Answer = Result<Arc<Pass>, String>;

/// Decides what an instance's entry in the cache must match.
pub struct Keys<'a> {
    options: &'a crate::tasks::Options,
    /// By source root and exec root.
    roots: Mutex<HashMap<(Arc<Path>, PathBuf), Roots>>,
    /// By the address of each case's instance.
    programs: HashMap<usize, Arc<Program<'a>>>,
    /// Counts the tasks that have run, each of which may have changed an input of a later one.
    tasks_run: AtomicUsize,
}

fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

impl<'a> Keys<'a> {
    /// `selected` are all the instances of the run.
    pub fn new(options: &'a crate::tasks::Options, selected: &'a [Instance]) -> Keys<'a> {
        let mut by_program: HashMap<_, Vec<_>> = HashMap::new();
        for (position, instance) in selected.iter().enumerate() {
            let Some(job) = instance.job().filter(|_| instance.rules.last(|rule| rule.isolate) != Some(true)) else {
                continue;
            };
            let Some(batching) = job.work.batching() else { continue };
            let cases = by_program.entry((batching.program, instance.target.as_deref().map(address))).or_default();
            cases.push((InstanceId(position), Member { instance, job }));
        }
        let mut programs = HashMap::new();
        for mut cases in by_program.into_values().filter(|cases| cases.len() > 1) {
            cases.sort_by_key(|(_, case)| &case.instance.test.path);
            let (key, answer, passed) = Default::default();
            let program = Arc::new(Program { cases, key, answer, passed });
            programs.extend(program.cases.iter().map(|(_, case)| (address(case.instance), program.clone())));
        }
        Keys { options, roots: Mutex::default(), programs, tasks_run: AtomicUsize::new(0) }
    }

    fn program_of(&self, instance: &Instance) -> Option<&Program<'a>> {
        self.programs.get(&address(instance)).map(|program| &**program)
    }

    /// Gives `set` each setting that the cases of a program need not share. The error says why it is never cached.
    fn own_settings(member: Member<'_>, set: &mut dyn FnMut(&str, &[u8])) -> Result<(), &'static str> {
        let Member { instance, job } = member;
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
        } else if commands.as_bytes().split(|byte| b" \t\n'\"<>=".contains(byte)).any(inputs::describes_the_moment) {
            // What a built-in command reads there cannot be told from what rlit reads for itself.
            return Err("a command names a file in /proc, /sys or /dev, which may differ in every run");
        }
        set("a command", commands.as_bytes());
        set("an argument of --test-arg", format!("{:?}", instance.rules.arguments()).as_bytes());
        set("the time limit", format!("{:?}", job.timeout_seconds).as_bytes());
        set("the device", devices(member).as_bytes());
        set("a setting of its format", of_format.others.as_bytes());
        set_variables(&of_format.variables, set);
        instance.rules.env().iter().for_each(|(name, value)| set(&format!("the variable {name}"), value.as_bytes()));
        Ok(())
    }

    fn of(&self, member: Member<'_>) -> Result<Key, &'static str> {
        /// The built-in commands are part of it.
        static RLIT: LazyLock<Option<Digest>> = LazyLock::new(|| Digest::of_file(&rlit_os::own_program().ok()?));
        let (instance, execute) = (member.instance, &self.options.execute);
        let (suite, config) = (instance.test.suite(), instance.test.config());
        let (source, exec) = (&suite.source_root, &suite.exec_root);
        let roots =
            self.roots.lock().entry((source.clone(), exec.clone())).or_insert_with(|| Roots::new(source, exec)).clone();
        let mut settings = Settings::default();
        let mut set = |name: &str, value: &[u8]| settings.add(name, &roots.portable(value));

        set_variables(&config.env, &mut set);
        Keys::own_settings(member, &mut set)?;
        if instance.test.format.links().is_some() && inputs::has_standard_input() {
            return Err("it may read rlit's standard input, which holds data");
        }
        set("rlit itself", RLIT.as_ref().ok_or("rlit cannot read its own program")?.as_str().as_bytes());
        set("a flag of rlit", format!("{execute:?}").as_bytes());
        set("the characters in the checkout's path", &roots.odd_characters());
        inputs::surroundings().iter().for_each(|(name, value)| set(name, value.as_bytes()));
        let patterns =
            [&config.skip_patterns, &config.out_of_memory_patterns].map(|it| it.as_ref().map(|it| it.patterns()));
        let is_external = matches!(config.format, crate::config::Format::Shell { external: true, .. });
        let shell = (is_external, config.pipefail, suite.dialect, config.per_test_coverage, patterns);
        set("a setting of its config", format!("{shell:?}").as_bytes());
        if is_external {
            set("the PATH on which bash is found", std::env::var_os("PATH").unwrap_or_default().as_encoded_bytes());
        }
        if instance.test.format.case_name().is_some() || member.job.work.batching().is_some() {
            set("the seed", format!("{:?}", execute.seed).as_bytes());
        }
        Ok(Key {
            name: instance.name().to_string(),
            settings,
            roots,
            temporary: execute.temporary.path().map(inputs::real_path),
        })
    }

    fn of_program<'p>(&self, program: &'p Program<'_>) -> Result<&'p Key, &'static str> {
        let make = || {
            let (mut key, mut all) = (self.of(program.cases[0].1)?, Vec::new());
            for (_, case) in &program.cases {
                let mut set = |name: &str, value: &[u8]| all.extend([name.as_bytes(), b"\0", value, b"\0"].concat());
                set(&case.instance.test.path, b"");
                Keys::own_settings(*case, &mut set).map_err(|_| "another case of its program is never cached")?;
            }
            key.name += " and the other cases of its program";
            key.settings.add("the choice of its program's cases, or a setting of one", &key.roots.portable(&all));
            let links = program.cases[0].1.instance.test.format.links();
            let may_split = links.map_or(self.options.splits_programs, |links| !links.is_serial());
            let processes = if may_split { self.options.workers } else { 1 };
            key.settings.add("the number of processes that share its program's cases", &processes.to_le_bytes());
            Ok(key)
        };
        program.key.get_or_init(make).as_ref().map_err(|reason| *reason)
    }

    /// What `ask` says of the instance's key.
    fn answer(&self, member: Member<'_>, ask: impl Fn(&Key) -> Result<Pass, String>) -> Answer {
        let Some(program) = self.program_of(member.instance) else { return ask(&self.of(member)?).map(Arc::new) };
        let (key, now) = (self.of_program(program)?, self.tasks_run.load(Ordering::Relaxed));
        let mut last = program.answer.lock();
        last.take_if(|(then, answer)| answer.is_ok() && *then != now);
        last.get_or_insert_with(|| (now, ask(key).map(Arc::new))).1.clone()
    }

    /// The pass that vouches for the instance, or else the reason why it must run.
    pub fn look_up(&self, member: Member<'_>, options: &CacheOptions) -> Answer {
        self.answer(member, |key| Store::new(&options.folder).find(key))
    }
}

fn set_variables(variables: &rlit_os::Env, set: &mut dyn FnMut(&str, &[u8])) {
    for (name, value) in variables.iter().filter(|(name, _)| !SHELL_BOOKKEEPING.iter().any(|it| name == it)) {
        set(&format!("the variable {}", name.display()), value.as_encoded_bytes());
    }
}

/// The models of the devices that the instance may get, and of all that it sees. Which card of a model it gets does not matter.
fn devices(Member { instance, job }: Member<'_>) -> String {
    let of_target = instance.target.iter().flat_map(|target| &target.devices[..]);
    let all = of_target.chain(job.devices().into_iter().flat_map(|need| &need.pool[..]));
    let models: BTreeSet<_> = all.map(|device| (device.runtime, &device.name, &device.arch, device.total)).collect();
    let mut seen =
        Vec::from_iter(job.devices().into_iter().flat_map(|need| need.sight.cards()).map(|it| (&it.name, it.total)));
    seen.sort();
    format!("{models:?} {seen:?} {:?}", job.devices().map(|need| (need.count, need.memory)))
}

/// Observes the tasks of one run, for the cache or for those who ask for [`Sources`].
pub struct Observing<'a> {
    options: &'a crate::tasks::Options,
    keys: Keys<'a>,
    /// The instances that passed at their first attempt, with the cases that they reported, until their task ends.
    passed: Mutex<HashMap<InstanceId, Option<Vec<String>>>>,
    /// Why each instance that ran was not taken from the cache, or will not be the next time.
    misses: Mutex<BTreeMap<usize, String>>,
    selected: &'a [Instance],
    /// The scratch paths of the tests whose files others have read. A cached pass would not make those.
    borrowed: Mutex<BTreeSet<PathBuf>>,
    sources: Mutex<Sources>,
    has_stored: AtomicBool,
    write_warning: Once,
}

impl<'a> Observing<'a> {
    /// `None` if nothing in this run is to be observed.
    pub fn new(options: &'a crate::tasks::Options) -> Option<Observing<'a>> {
        (options.cache.is_some() || options.wants_sources).then(|| Observing {
            options,
            keys: Keys::new(options, &[]),
            passed: Mutex::default(),
            misses: Mutex::default(),
            selected: &[],
            borrowed: Mutex::default(),
            sources: Mutex::default(),
            has_stored: AtomicBool::new(false),
            write_warning: Once::new(),
        })
    }

    /// `selected` are all the instances of the run.
    pub fn among(self, selected: &'a [Instance]) -> Observing<'a> {
        Observing { keys: Keys::new(self.options, selected), selected, ..self }
    }

    /// The result of an instance that need not run. `turn` is told which files that rests on.
    pub fn cached_result(&self, id: InstanceId, member: Member<'_>, turn: Option<&Turn>) -> Option<TestResult> {
        let store = Store::new(&self.options.cache.as_ref()?.folder);
        let answer = self.keys.answer(member, |key| store.take(key));
        match &answer {
            Ok(_) => log::debug!(target: "cache", "{} passed before with the same inputs", member.instance.name()),
            Err(reason) => log::debug!(target: "cache", "{} must run: {reason}", member.instance.name()),
        }
        let pass = answer.map_err(|reason| self.misses.lock().insert(id.0, reason)).ok()?;
        turn.inspect(|turn| turn.assume(&pass.record));
        // The first case of a program speaks for them all.
        let program = self.keys.program_of(member.instance);
        if program.is_none_or(|program| program.cases[0].0 == id) {
            self.note_borrowing(member.instance, &pass.record);
            if self.options.wants_sources {
                self.sources.lock().add([id], pass.record.inputs.clone(), &pass.record);
            }
        }
        let mut result = cached_pass(member.instance);
        if let Some(cases) = &pass.cases {
            let case = |path: &String| {
                let mut case = cached_pass(member.instance);
                case.name.path = path.as_str().into();
                case
            };
            let extra = result.last.extra_mut();
            (extra.cases, extra.replaced) = (cases.iter().map(case).collect(), true);
        }
        Some(result)
    }

    /// Begins to record a task whose first test is `instance`.
    pub fn record(&self, instance: &Instance) -> Recording {
        let (format, temporary) = (&instance.test.format, self.options.execute.temporary.path());
        let scope = Scope::new(Some(&instance.scratch()), temporary, &instance.test.config().env);
        let has_own_folder = format.has_directives() || format.links().is_some();
        Recording::new(if has_own_folder { scope } else { scope.started_here() })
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

    /// Stores the passes of a task that has ended. `tests` are all those of the task.
    pub fn task_ended(&self, recording: &Recording, tests: &[Entry<'_>]) {
        self.keys.tasks_run.fetch_add(1, Ordering::Relaxed);
        let passed = Vec::from_iter(tests.iter().map(|entry| self.passed.lock().remove(&entry.id)));
        let has_passed = passed.iter().all(Option::is_some) && !recording.failed_outside;
        let Some(first) = tests.first() else { return };
        if !has_passed && self.keys.program_of(first.instance).is_some() {
            self.explain(tests.iter().map(|entry| entry.id), "a case of its program did not simply pass");
        }
        let record = recording.recorder.conclude();
        self.note_borrowing(first.instance, &record);
        if self.options.wants_sources {
            self.sources.lock().add(tests.iter().map(|entry| entry.id), recording.recorder.sources(), &record);
        }
        if self.options.stress.is_some() && record.doubt.is_none() && recording.recorder.keeps_to_itself() {
            self.sources.lock().self_contained.insert(first.id);
        }
        match self.keys.program_of(first.instance) {
            _ if !has_passed || self.options.cache.is_none() => {}
            Some(program) if passed.iter().flatten().all(Option::is_none) => {
                let mut so_far = program.passed.lock();
                so_far.0 += tests.len();
                so_far.1.push(record);
                if let Some(key) = self.keys.of_program(program).ok().filter(|_| so_far.0 == program.cases.len()) {
                    let mut pass = Pass::default();
                    pass.record.merge(so_far.1.drain(..));
                    self.store(key, pass, program.cases.iter().map(|case| case.0));
                }
            }
            None if tests.len() == 1 => {
                let cases = passed.into_iter().flatten().flatten().next();
                if let Ok(key) = self.keys.of(first.member()) {
                    self.store(&key, Pass { record, cases }, [first.id]);
                }
            }
            _ => {}
        }
    }

    fn note_borrowing(&self, reader: &Instance, record: &Record) {
        let own = std::cell::LazyCell::new(|| inputs::real_path(&reader.scratch()));
        self.borrowed.lock().extend(record.scratch_paths_read().filter(|scratch| *scratch != *own));
    }

    /// Gives a better reason for tests that the cache was asked about in vain.
    fn explain(&self, tests: impl IntoIterator<Item = InstanceId>, reason: &str) {
        let mut misses = self.misses.lock();
        for id in tests {
            misses.entry(id.0).and_modify(|old| *old = reason.to_owned());
        }
    }

    fn store(&self, key: &Key, pass: Pass, tests: impl IntoIterator<Item = InstanceId>) {
        let Some(options) = &self.options.cache else { return };
        if let Some(objection) = pass.record.objection_to_storing() {
            self.explain(tests, &format!("it {objection}"));
        }
        self.has_stored.store(true, Ordering::Relaxed);
        if let Err(error) = Store::new(&options.folder).add(key, pass) {
            let folder = options.folder.display();
            self.write_warning.call_once(|| diag::warn(format!("cannot write to the cache {folder}: {error}")));
        }
    }

    /// Ends the run, and says how many tests were not cached.
    pub fn close(self) -> Sources {
        let borrowed = self.borrowed.lock();
        if let Some(options) = self.options.cache.as_ref().filter(|_| !borrowed.is_empty()) {
            let is_lender = |(_, it): &(usize, &Instance)| borrowed.contains(&inputs::real_path(&it.scratch()));
            for (position, instance) in self.selected.iter().enumerate().filter(is_lender) {
                Store::new(&options.folder).forget(&instance.name().to_string());
                self.explain([InstanceId(position)], "another test reads its files");
            }
        }
        if let Some(options) = self.options.cache.as_ref().filter(|_| self.has_stored.into_inner()) {
            Store::new(&options.folder).trim(options.size_limit);
        }
        inputs::summarize_misses(self.misses.lock().values().map(String::as_str)).inspect(|text| diag::note(text));
        self.sources.into_inner()
    }
}

fn cached_pass(instance: &Instance) -> TestResult {
    let mut result = instance.result(Attempt::new(Verdict::Pass, "Not run: it passed before, with the same inputs.\n"));
    result.notes_mut().cached = true;
    result
}
