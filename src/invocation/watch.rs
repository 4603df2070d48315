//! `--watch`: runs the tests, then reruns those whose files change.
//!
//! Each run is a child rlit, so that it loads the configs afresh and a broken one does not end the watch.
//! Changes are found by polling, which also works on the network file systems of clusters.

use super::ending::Ending;
use super::options::Invocation;
use super::selection::Timings;
use crate::format::{self, lines};
use crate::plan::Mode;
use crate::{diag, report, text};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const PAUSE: Duration = Duration::from_millis(200);

/// A file's time and size; `None` if it is gone.
type Stamp = Option<(SystemTime, u64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().and_then(|metadata| Some((metadata.modified().ok()?, metadata.len())))
}

/// The tests and their files at one moment.
#[derive(Default)]
struct Snapshot {
    inputs: BTreeMap<PathBuf, BTreeMap<PathBuf, Stamp>>,
    /// Source root and exec root of each suite, where a new test may appear.
    roots: BTreeSet<(PathBuf, PathBuf)>,
}

impl Snapshot {
    fn take(invocation: &Invocation) -> Result<Snapshot> {
        let planner = invocation.planner(Mode::Full)?;
        let mut selection = invocation.filter(&planner, Timings::default())?;
        format::plan_all(&mut selection.selected, &planner)?;
        let mut snapshot = Snapshot::default();
        for instance in &selection.selected {
            let stamped = lines::inputs(instance).into_iter().map(|file| (file.clone(), stamp(&file)));
            snapshot.inputs.entry(instance.test.source_path()).or_default().extend(stamped);
        }
        let suites = selection.selected.iter().chain(&selection.excluded).map(|instance| instance.test.suite());
        snapshot.roots = suites.map(|suite| (suite.source_root.to_path_buf(), suite.exec_root.clone())).collect();
        Ok(snapshot)
    }

    /// Everything that is watched, as it is now.
    fn look(&self) -> BTreeMap<PathBuf, Stamp> {
        let trees = self.roots.iter().flat_map(|(source, exec)| lines::files_under(source, exec));
        let files: BTreeSet<_> = self.inputs.values().flat_map(BTreeMap::keys).cloned().chain(trees).collect();
        files.into_iter().map(|file| (file.clone(), stamp(&file))).collect()
    }

    /// Returns once something differs from `seen` and has then stayed still, since an editor may save in steps.
    fn wait_for_change(&self, seen: &mut BTreeMap<PathBuf, Stamp>) {
        let mut changed = false;
        loop {
            let began = Instant::now();
            let now = self.look();
            let still = now == *seen;
            if still && changed {
                return;
            }
            changed |= !still;
            *seen = now;
            // A large tree is looked at less often, so that watching never takes much of a core.
            std::thread::sleep(PAUSE.max(began.elapsed() * 4));
        }
    }
}

pub fn watch(invocation: &Invocation, arguments: &[OsString]) -> Result<Ending> {
    let mut snapshot = Snapshot::take(invocation)?;
    let mut seen = snapshot.look();
    run(arguments, None)?;
    loop {
        snapshot.wait_for_change(&mut seen);
        let next = match Snapshot::take(invocation) {
            Ok(next) => next,
            Err(error) => {
                diag::print(&format!("rlit: error: {error:#}\n"));
                continue;
            }
        };
        let differs = |(test, inputs): &(&PathBuf, _)| snapshot.inputs.get(*test) != Some(*inputs);
        let changed: Vec<_> = next.inputs.iter().filter(differs).map(|(test, _)| test).collect();
        if !changed.is_empty() {
            report::print(&format!("\n-- {} changed --\n", text::count(changed.len(), "test")));
            run(arguments, Some(&changed))?;
        }
        snapshot = next;
    }
}

fn run(arguments: &[OsString], changed: Option<&[&PathBuf]>) -> Result<()> {
    let mut command = std::process::Command::new(std::env::current_exe()?);
    let list = changed.map(|changed| -> Result<_> {
        let list = tempfile::NamedTempFile::new()?;
        serde_json::to_writer(list.as_file(), changed)?;
        command.arg("--changed-tests").arg(list.path());
        Ok(list)
    });
    let _list = list.transpose()?;
    // These arguments already hold those of LIT_OPTS.
    command.args(arguments).env_remove("LIT_OPTS");
    command.status().context("cannot start rlit again")?;
    report::print("-- Watching for changes; Ctrl-C ends it --\n");
    Ok(())
}
