//! Finds the project's pytest, and starts it with rlit's plugin.

use super::protocol::{Setup, Variables};
use crate::config::{self, PytestSuite};
use crate::format::cases::Command;
use anyhow::{Context, Result};
use rlit_os::{self as os, Env, Resident};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const PLUGIN: &str = "rlit_pytest";
const ENTRY: &str = include_str!("rlit_pytest/__init__.py");
/// Each imports only those before it.
const MODULES: [(&str, &str); 6] = [
    ("wire", include_str!("rlit_pytest/wire.py")),
    ("devices", include_str!("rlit_pytest/devices.py")),
    ("listing", include_str!("rlit_pytest/listing.py")),
    ("outcome", include_str!("rlit_pytest/outcome.py")),
    ("plugins", include_str!("rlit_pytest/plugins.py")),
    ("session", include_str!("rlit_pytest/session.py")),
];

/// What all the workers of a suite have in common.
pub struct Launcher {
    /// The words that start pytest.
    pub program: Vec<OsString>,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    /// Tells this run from every other.
    pub run: Arc<str>,
    /// Cases that are made from a set must get the same ids in every worker.
    hash_seed: u32,
}

/// What a worker is to be.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub is_first: bool,
    /// See [`Setup::workers`].
    pub workers: Option<usize>,
    pub slot: usize,
}

/// All that must be equal for a worker to serve a batch.
#[derive(Clone, Default, PartialEq)]
pub struct Surroundings {
    /// The words before pytest's own.
    pub wrapper: Vec<OsString>,
    pub env: Env,
}

/// A pytest that waits for [`Launcher::setup`].
pub struct Started {
    pub resident: Resident,
    /// Holds the plugin, which removes it once it is loaded.
    pub folder: tempfile::TempDir,
}

impl Launcher {
    pub fn new(suite: &PytestSuite, env: &Env, options: &config::Options) -> Result<Launcher> {
        let program = match &suite.command[..] {
            [] => find_pytest(env, options)?,
            words => words.iter().map(OsString::from).collect(),
        };
        let uncaptured = options.pytest.is_live.then(|| "-s".to_owned());
        Ok(Launcher {
            program,
            arguments: uncaptured
                .into_iter()
                .chain(suite.arguments.iter().chain(&options.given.arguments).cloned())
                .collect(),
            folder: suite.folder.clone(),
            run: format!("{:032x}", fastrand::u128(..)).into(),
            hash_seed: fastrand::u32(1..),
        })
    }

    /// The command that a user would type, given what follows the program.
    pub fn line<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> String {
        Command { argv: self.program.clone(), env: Env::new(), cwd: None }.with(words).line()
    }

    pub fn start(&self, surroundings: &Surroundings) -> io::Result<Started> {
        let folder = tempfile::Builder::new().prefix("rlit-pytest-").tempdir()?;
        std::fs::write(folder.path().join(format!("{PLUGIN}.py")), ENTRY)?;
        let mut env = surroundings.env.clone();
        let path = env.get(OsStr::new("PYTHONPATH")).filter(|path| !path.is_empty());
        let path = path.into_iter().flat_map(std::env::split_paths).chain([std::path::absolute(folder.path())?]);
        env.insert("PYTHONPATH".into(), std::env::join_paths(path).map_err(io::Error::other)?);
        let seed = env.entry("PYTHONHASHSEED".into()).or_default();
        if seed.is_empty() || seed == "random" {
            *seed = self.hash_seed.to_string().into();
        }
        let words = ["-p", PLUGIN].into_iter().chain(self.arguments.iter().map(String::as_str));
        let argv = surroundings.wrapper.iter().chain(&self.program).cloned().chain(words.map(OsString::from));
        Ok(Started { resident: Resident::start(&Vec::from_iter(argv), &env, Some(&self.folder))?, folder })
    }

    /// `late` are variables that were not known when the process started.
    pub fn setup(&self, role: Role, env: &Env, late: &[(String, String)]) -> Setup<'_> {
        let own = |name: &str| (name.to_owned(), env.get(OsStr::new(name)).map(|it| it.to_string_lossy().into_owned()));
        let mut variables = Variables::from(["PYTHONPATH", "PYTHONHASHSEED"].map(own));
        variables.extend(late.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        let Role { is_first, workers, slot } = role;
        Setup { sources: &MODULES, variables, is_first, workers, slot, cores: os::usable_cores(), run: &self.run }
    }
}

/// The pytest that the user would have run: that of the chosen Python, else the command of that name, else Python's.
fn find_pytest(env: &Env, options: &config::Options) -> Result<Vec<OsString>> {
    let path = env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
    let here = std::env::current_dir()?;
    let find = |name: &Path| which::which_in(name, Some(&path), &here).ok();
    let as_module = |python: PathBuf| vec![python.into(), "-m".into(), "pytest".into()];
    let chosen = options.python.clone().or_else(|| Some(std::env::var_os("RLIT_PYTHON")?.into()));
    if let Some(chosen) = chosen.filter(|chosen| chosen != Path::new("")) {
        let python = find(&chosen).with_context(|| format!("cannot find the Python {}", chosen.display()))?;
        // That option may also name a lit script, for a lit suite in the same run.
        if !python.file_stem().is_some_and(|name| name.to_string_lossy().ends_with("lit")) {
            return Ok(as_module(python));
        }
    }
    // `venv/bin/rlit` stands for `venv/bin/pytest`, while a bare `rlit` stands for whatever `pytest` is on PATH.
    let home = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let typed_home = home.filter(|home| !std::env::split_paths(&path).any(|folder| folder == *home));
    let script = typed_home.and_then(|home| find(&home.join("pytest"))).or_else(|| find(Path::new("pytest")));
    let of_python = || ["python3", "python"].iter().find_map(|name| find(Path::new(name))).map(as_module);
    script.map(|script| vec![script.into()]).or_else(of_python).context(
        "there is no pytest, and no Python, on PATH: activate the project's environment, or name its Python with --python",
    )
}
