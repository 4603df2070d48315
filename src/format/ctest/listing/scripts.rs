//! Runs rlit's CMake scripts from a temporary folder. A signal ends their programs, and the folder is removed.

use super::{SIZE_LIMIT, TEST_FILE, bytes};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rlit_base::diag;
use rlit_os::{self as os, Env, Stop, Tree};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// A tree may run its test programs to discover their cases while it is listed, so the limit is generous.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

/// The exit status of a run that a signal stopped.
const INTERRUPTED: i32 = 130;

pub const CUSTOM: &str = "custom.cmake";

const FILES: [(&str, &str); 4] = [
    (TEST_FILE, include_str!("tree.cmake")),
    (CUSTOM, include_str!("custom.cmake")),
    ("common.cmake", include_str!("common.cmake")),
    ("discover.cmake", include_str!("discover.cmake")),
];

pub struct Scripts<'a> {
    root: &'a Path,
    pub folder: PathBuf,
    pub env: Env,
    /// What the scripts have set so far, and with `None` what they have removed.
    pub variables: Vec<(OsString, Option<OsString>)>,
    processes: Tree,
}

impl Scripts<'_> {
    /// Gives `work` the scripts for the tree at `root`.
    pub fn with<T>(root: &Path, work: impl FnOnce(&mut Scripts<'_>) -> Result<T>) -> Result<T> {
        let processes = Tree::default();
        let at_work = Arc::new(Mutex::new(Some(processes.clone())));
        let to_cancel = at_work.clone();
        os::prepare();
        // The callback outlives the listing, until the run replaces it.
        os::on_interrupt(move || match &*to_cancel.lock() {
            Some(processes) => processes.cancel(),
            None => std::process::exit(INTERRUPTED),
        });
        let result = tempfile::tempdir().context("cannot make a temporary folder").and_then(|scratch| {
            let folder = std::path::absolute(scratch.path())?;
            FILES.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))?;
            let mut env: Env = os::own_variables().collect();
            env.insert("RLIT_LISTING_OUT".into(), folder.clone().into());
            env.insert("RLIT_LISTING_TREE".into(), root.into());
            work(&mut Scripts { root, folder, env, variables: Vec::new(), processes: processes.clone() })
        });
        at_work.lock().take();
        if processes.stopped() == Some(Stop::Cancelled) {
            std::process::exit(INTERRUPTED);
        }
        result
    }

    /// Returns the program's output. What its script changed in the environment holds for the next one.
    pub fn run(&mut self, argv: &[OsString], cwd: &Path) -> Result<Vec<u8>> {
        let (program, root) = (argv[0].display(), self.root.display());
        self.processes.set_time_limit(Some(TIME_LIMIT));
        let ended = self.processes.capture(argv, &self.env, Some(cwd), SIZE_LIMIT);
        let timed_out = self.processes.stopped() == Some(Stop::TimedOut);
        self.processes.end();
        let ended = ended.with_context(|| format!("cannot run {program}"))?;
        let complaints = rlit_base::text::from_bytes(&ended.stderr);
        if timed_out {
            bail!("{program} did not list the tests of {root} in {} s", TIME_LIMIT.as_secs());
        } else if ended.status != 0 || complaints.contains("CMake Error") {
            bail!("{program} cannot list the tests of {root}:\n{}", complaints.trim_end());
        } else if !complaints.trim().is_empty() {
            diag::note(format_args!("while it listed the tests, ctest said:\n{}", complaints.trim_end()));
        }
        self.take_variables();
        Ok(ended.stdout)
    }

    /// The value of a CMake variable that a script saved, with its escapes.
    pub fn saved(&self, name: &str) -> String {
        rlit_base::text::from_bytes(&std::fs::read(self.folder.join(name)).unwrap_or_default())
    }

    fn take_variables(&mut self) {
        let texts = ["ENVIRONMENT_BEFORE", "ENVIRONMENT_AFTER"].map(|name| self.saved(name));
        let [before, after]: [BTreeMap<&str, &str>; 2] =
            texts.each_ref().map(|text| text.split(bytes::NUL).filter_map(|item| item.split_once('=')).collect());
        let removed = before.keys().filter(|name| !after.contains_key(*name)).map(|name| (name, None));
        let set = after.iter().filter(|(name, value)| before.get(*name) != Some(*value));
        for (name, value) in removed.chain(set.map(|(name, value)| (name, Some(*value)))) {
            let (name, value) = (bytes::for_system(name), value.map(bytes::for_system));
            self.env.remove(&name);
            self.env.extend(value.clone().map(|value| (name.clone(), value)));
            self.variables.push((name, value));
        }
    }
}
