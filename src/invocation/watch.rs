//! `--watch`: runs the tests, then reruns those whose files change.
//!
//! Each run is a child rlit, so that it loads the configs afresh and a broken one does not end the watch. The child
//! observes what its tests read. Changes are found by polling, which also works on the network file systems of clusters.

use super::ending::Ending;
use super::options::Invocation;
use super::selection::Timings;
use crate::format::{self, Instance, Member};
use crate::plan::Mode;
use crate::report;
use anyhow::{Context, Result};
use rlit_base::diag;
use rlit_base::text;
use rlit_inputs::{self as inputs, Input, Roots};
use rlit_os::Stamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(200);

/// `None` for a file that is gone.
type Stamps = BTreeMap<PathBuf, Option<Stamp>>;

fn stamps(files: impl IntoIterator<Item = PathBuf>) -> Stamps {
    files.into_iter().map(|file| (file.clone(), Stamp::of_last_write(&file))).collect()
}

/// The selected tests at one moment.
#[derive(Default)]
struct Snapshot {
    /// By the path of each test: the files that rlit itself reads to plan it.
    tests: BTreeMap<PathBuf, Stamps>,
    /// The folders in which a new test may appear, each with an exec root to leave out.
    folders: BTreeSet<(PathBuf, PathBuf)>,
    /// The cases of each test program, which share processes.
    programs: HashMap<Arc<str>, Vec<PathBuf>>,
    /// The entries of each CTest tree, by its root.
    trees: HashMap<Arc<Path>, Vec<PathBuf>>,
}

impl Snapshot {
    /// Unless `can_observe`, the folders include all that the tests are assumed to read.
    fn take(invocation: &Invocation, can_observe: bool) -> Result<Snapshot> {
        let planner = invocation.planner(Mode::Full)?;
        let mut selection = invocation.filter(&planner, Timings::default())?;
        let mut snapshot = Snapshot::default();
        for instance in &selection.selected {
            snapshot.tests.entry(instance.test.source_path()).or_insert_with(|| stamps(planned_from(instance)));
        }
        let suites = selection.selected.iter().chain(&selection.excluded).map(|instance| instance.test.suite());
        snapshot.folders = suites.map(|suite| (suite.source_root.to_path_buf(), suite.exec_root.clone())).collect();
        // Planning reads a test's file, so tests with RUN lines are spared it where they can be.
        selection.selected.retain(|instance| !can_observe || !instance.test.format.has_directives());
        format::plan_all(&mut selection.selected, &planner)?;
        for instance in &selection.selected {
            if let Some(batching) = instance.job().and_then(|job| job.work.batching()) {
                snapshot.programs.entry(batching.program).or_default().push(instance.test.source_path());
            }
            if instance.test.format.links().is_some() {
                let root = instance.test.suite().source_root.clone();
                snapshot.trees.entry(root).or_default().push(instance.test.source_path());
            }
        }
        if !can_observe {
            for (instance, job) in selection.selected.iter().filter_map(|it| Some((it, it.job()?))) {
                let (suite, commands) = (instance.test.suite(), job.work.commands(Member { instance, job }, &[]));
                let places = inputs::assumed_places(&Roots::new(&suite.source_root, &suite.exec_root), &commands);
                snapshot.folders.extend(places.into_iter().map(|place| (place, suite.exec_root.clone())));
            }
        }
        Ok(snapshot)
    }

    /// Adds the tests without which the `changed` ones might end otherwise than in a whole run.
    fn add_company(&self, changed: &mut BTreeSet<PathBuf>, readers: &Readers) {
        for entries in self.trees.values() {
            if entries.iter().any(|it| changed.contains(it)) && !entries.iter().all(|it| readers.effects_stand(it)) {
                changed.extend(entries.iter().cloned());
            }
        }
        for cases in self.programs.values() {
            if cases.iter().any(|case| changed.contains(case)) {
                changed.extend(cases.iter().cloned());
            }
        }
    }

    /// The tests' own files and all those in the folders, as they are now.
    fn look(&self) -> Stamps {
        let in_folders = self.folders.iter().flat_map(|(folder, exec_root)| inputs::sources_under(folder, exec_root));
        let own = self.tests.values().flat_map(BTreeMap::keys).cloned();
        stamps(own.chain(in_folders).collect::<BTreeSet<_>>())
    }
}

/// The test's file and its configs.
fn planned_from(instance: &Instance) -> Vec<PathBuf> {
    let (suite, source) = (instance.test.suite(), instance.test.source_path());
    let folders = source.ancestors().skip(1).take_while(|folder| folder.starts_with(&suite.source_root));
    // Configs are looked up by name, so that a folder of many tests is not listed once for each.
    let stems = ["lit.cfg", "lit.site.cfg", "lit.local.cfg"];
    let names = stems.map(|stem| ["", ".py", ".toml"].map(|ending| format!("{stem}{ending}")));
    let in_folder = |folder: &Path| Vec::from_iter(names.as_flattened().iter().map(|name| folder.join(name)));
    let configs = folders.chain(suite.config_file.parent()).flat_map(in_folder).chain([suite.config_file.clone()]);
    // A case is named as if it lay inside its program.
    let own = source.ancestors().find(|path| path.is_file()).map(Path::to_owned);
    configs.filter(|path| path.is_file()).chain(own).collect()
}

/// What some tests read when they last ran. Tests are named by their paths.
#[derive(Serialize, Deserialize)]
struct Row {
    tests: Vec<PathBuf>,
    inputs: Vec<Input>,
    /// Of entries of a CTest tree: what they left for later ones. `None` if that is more than files.
    effects: Option<Vec<Input>>,
}

#[derive(Default)]
struct Readers {
    /// The tests of each row. Those of a row that is forgotten are taken out.
    rows: Vec<Vec<PathBuf>>,
    /// The rows that have each input.
    inputs: HashMap<Input, Vec<usize>>,
    /// [`Row::effects`], by the first test of each row.
    effects: HashMap<PathBuf, Option<Vec<Input>>>,
}

impl Readers {
    /// The tests with an input that has changed, and what is at those inputs now.
    fn outdated(&self) -> (BTreeSet<PathBuf>, Stamps) {
        let changed: Vec<_> = self.inputs.iter().filter(|(input, _)| input.change_at(&input.path).is_some()).collect();
        let rows: BTreeSet<_> = changed.iter().flat_map(|(_, rows)| rows.iter()).collect();
        let tests = rows.into_iter().flat_map(|row| self.rows[*row].iter().cloned()).collect();
        (tests, stamps(changed.iter().map(|(input, _)| input.path.clone())))
    }

    /// Whether all that the test would leave for later ones is still there from its last run.
    fn effects_stand(&self, test: &Path) -> bool {
        let stand = |files: &Vec<Input>| files.iter().all(|file| file.change_at(&file.path).is_none());
        self.effects.get(test).is_none_or(|effects| effects.as_ref().is_some_and(stand))
    }

    fn forget(&mut self, tests: &BTreeSet<PathBuf>) {
        self.rows.iter_mut().for_each(|row| row.retain(|test| !tests.contains(test)));
        self.effects.retain(|test, _| !tests.contains(test));
        self.inputs.retain(|_, rows| {
            rows.retain(|row| !self.rows[*row].is_empty());
            !rows.is_empty()
        });
    }

    /// Adds what [`write_inputs`] wrote. A run that ended early has written nothing.
    fn read(&mut self, file: &Path) {
        let text = std::fs::read(file).unwrap_or_default();
        for Row { tests, inputs, effects } in serde_json::from_slice::<Vec<Row>>(&text).unwrap_or_default() {
            inputs.into_iter().for_each(|input| self.inputs.entry(input).or_default().push(self.rows.len()));
            self.effects.extend(tests.first().map(|test| (test.clone(), effects)));
            self.rows.push(tests);
        }
    }
}

/// Tells the watching rlit what the tests of this run read.
pub fn write_inputs(file: &Path, instances: &[Instance], sources: &crate::cache::Sources) -> Result<()> {
    let storable = |inputs: &[Input]| Vec::from_iter(inputs.iter().filter(|input| input.is_storable()).cloned());
    let rows = sources.tasks().iter().map(|task| {
        let is_in_tree = task.tests.iter().any(|id| instances[id.0].test.format.links().is_some());
        Row {
            tests: task.tests.iter().map(|id| instances[id.0].test.source_path()).collect(),
            inputs: storable(&task.inputs),
            effects: if is_in_tree { (!task.is_entangled).then(|| storable(&task.outputs)) } else { Some(Vec::new()) },
        }
    });
    Ok(std::fs::write(file, serde_json::to_vec(&Vec::from_iter(rows))?)?)
}

struct Watcher<'a> {
    /// For each run.
    arguments: &'a [OsString],
    can_observe: bool,
    snapshot: Snapshot,
    readers: Readers,
    /// What [`Snapshot::look`] gave when the tests were last chosen.
    seen: Stamps,
    /// The files that changed while the last run was going on.
    changed_in_last_run: BTreeSet<PathBuf>,
}

pub fn watch(invocation: &Invocation, arguments: &[OsString]) -> Result<Ending> {
    let can_observe = inputs::can_observe("--watch reruns every test after any change in the suite");
    let snapshot = Snapshot::take(invocation, can_observe)?;
    let (seen, (readers, changed_in_last_run)) = (snapshot.look(), Default::default());
    let mut watcher = Watcher { arguments, can_observe, snapshot, readers, seen, changed_in_last_run };
    watcher.run(None)?;
    let mut outdated_inputs = Stamps::new();
    loop {
        let mut changed = watcher.wait_for_change(&mut outdated_inputs);
        let next = match Snapshot::take(invocation, can_observe) {
            Ok(next) => next,
            Err(error) => {
                diag::print(&format!("rlit: error: {error:#}\n"));
                continue;
            }
        };
        let differs = |(test, files): &(&PathBuf, _)| !can_observe || watcher.snapshot.tests.get(*test) != Some(*files);
        changed.extend(next.tests.iter().filter(differs).map(|(test, _)| test.clone()));
        next.add_company(&mut changed, &watcher.readers);
        watcher.readers.forget(&changed);
        outdated_inputs.clear();
        changed.retain(|test| next.tests.contains_key(test));
        watcher.snapshot = next;
        if !changed.is_empty() {
            report::print(&format!("\n-- {} changed --\n", text::count(changed.len(), "test")));
            watcher.run(Some(&changed))?;
        }
    }
}

impl Watcher<'_> {
    /// Waits until something has changed and then stayed still, since an editor may save in steps.
    /// Returns the tests with an input that has changed.
    fn wait_for_change(&mut self, outdated_inputs: &mut Stamps) -> BTreeSet<PathBuf> {
        let mut has_changed = false;
        loop {
            let began = Instant::now();
            let (files, (tests, inputs)) = (self.snapshot.look(), self.readers.outdated());
            let is_still = files == self.seen && inputs == *outdated_inputs;
            if is_still && has_changed {
                return tests;
            }
            has_changed |= !is_still;
            (self.seen, *outdated_inputs) = (files, inputs);
            // A large tree is looked at less often, so that watching never takes much of a core.
            std::thread::sleep(PAUSE.max(began.elapsed() * 4));
        }
    }

    /// Runs the `changed` tests, or else all of them.
    fn run(&mut self, changed: Option<&BTreeSet<PathBuf>>) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let (list, inputs) = (folder.path().join("changed"), folder.path().join("inputs"));
        let mut command = std::process::Command::new(std::env::current_exe()?);
        command.arg("--write-inputs").arg(&inputs);
        if let Some(changed) = changed {
            std::fs::write(&list, serde_json::to_vec(changed)?)?;
            command.arg("--changed-tests").arg(&list);
        }
        // These arguments already hold those of LIT_OPTS.
        command.args(self.arguments).env_remove("LIT_OPTS");
        command.status().context("cannot start rlit again")?;
        self.readers.read(&inputs);
        if !self.can_observe {
            self.accept_written_files();
        }
        report::print("-- Watching for changes; Ctrl-C ends it --\n");
        Ok(())
    }

    /// Keeps tests that write among their sources from being rerun for ever. A file is taken to be their work if it
    /// appeared during the run, or changed during this run and the last. Any other change may be the user's.
    fn accept_written_files(&mut self) {
        let mut changed = self.snapshot.look();
        changed.retain(|file, stamp| self.seen.get(file) != Some(stamp));
        for (file, stamp) in &changed {
            if !self.seen.contains_key(file) || self.changed_in_last_run.contains(file) {
                self.seen.insert(file.clone(), *stamp);
            }
        }
        self.changed_in_last_run = changed.into_keys().collect();
    }
}
