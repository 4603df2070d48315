//! Which Python to use: the one whose `lit` the user would have run.

use crate::config::Options;
use rlit_os as os;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

const SCRIPTS: [&str; 2] = ["lit", "llvm-lit"];
const PYTHONS: [&str; 2] = ["python3", "python"];

/// A config map for all of LLVM is a few tens of kilobytes.
const SCRIPT_LIMIT: u64 = 4 << 20;

#[derive(PartialEq)]
pub struct Interpreter {
    pub program: PathBuf,
    /// A script that starts lit. It may say where lit lies, and hold parameters and a config map.
    pub script: Option<PathBuf>,
}

impl fmt::Display for Interpreter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.program.display())?;
        match &self.script {
            Some(script) => write!(f, ", through {}", script.display()),
            None => Ok(()),
        }
    }
}

impl Interpreter {
    fn plain(program: PathBuf) -> Interpreter {
        Interpreter { program, script: None }
    }

    /// The interpreter of `path`, if that is a Python script that starts lit.
    fn of_script(path: &Path) -> Option<Interpreter> {
        let mut file = os::open_regular_file(path).ok()?;
        let mut bytes = vec![0; 2];
        file.read_exact(&mut bytes).ok().filter(|()| bytes == b"#!")?;
        file.take(SCRIPT_LIMIT).read_to_end(&mut bytes).ok()?;
        let text = rlit_base::text::decode(&bytes);
        text.find("lit.main")?;
        let is_python = |program: &PathBuf| {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("python") || name.starts_with("pypy")
        };
        // The whole line first, for a path with spaces; then its words, for `/usr/bin/env python3`.
        let line = text.lines().next()?[2..].trim();
        let named = (std::iter::once(line).chain(line.split_whitespace()))
            .filter_map(|word| which::which(word).ok())
            .find(is_python);
        // pip puts /bin/sh there when the interpreter's path is long.
        let beside = || python_in(path.canonicalize().ok()?.parent()?);
        Some(Interpreter {
            program: named.or_else(beside).or_else(python_on_path)?,
            script: Some(std::path::absolute(path).ok()?),
        })
    }
}

fn python_in(folder: &Path) -> Option<PathBuf> {
    PYTHONS.iter().find_map(|name| which::which(folder.join(name)).ok())
}

fn python_on_path() -> Option<PathBuf> {
    PYTHONS.iter().find_map(|name| which::which(name).ok())
}

/// Whether a script that the user never named may be run: it, the link to it and its folder must be the user's or
/// root's. Otherwise anyone could plant one in a shared folder above the suite, such as `/tmp`.
fn is_trusted(script: &Path) -> bool {
    let folder = script.parent().unwrap_or(script);
    let parts = [script.metadata(), script.symlink_metadata(), folder.metadata(), folder.symlink_metadata()];
    parts.iter().all(|part| part.as_ref().is_ok_and(os::is_owned_by_user_or_root))
}

/// The interpreters to try for `config`, best first. If the user chose one, it is the only one.
pub fn candidates(config: &Path, options: &Options) -> Vec<Interpreter> {
    let chosen = (options.python.clone()).or_else(|| Some(std::env::var_os("RLIT_PYTHON")?.into()));
    if let Some(chosen) = chosen.filter(|chosen| chosen != Path::new("")) {
        let path = which::which(&chosen).unwrap_or(chosen);
        return vec![Interpreter::of_script(&path).unwrap_or(Interpreter::plain(path))];
    }

    let on_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let executable = std::env::current_exe().ok();
    let home = executable.as_deref().and_then(Path::parent);
    // `venv/bin/rlit` stands for `venv/bin/lit`, while a bare `rlit` stands for whatever `lit` is on PATH.
    let typed_home = home.filter(|home| !on_path.iter().any(|folder| folder == home));
    let folders = typed_home.into_iter().chain(on_path.iter().map(PathBuf::as_path));
    let scripts = folders.flat_map(|folder| SCRIPTS.map(|name| folder.join(name)));
    let pythons = [home.and_then(python_in), python_on_path()];
    let of_build = config.ancestors().map(|folder| folder.join("bin/llvm-lit")).filter(|it| is_trusted(it));

    let mut found = Vec::new();
    let all = (scripts.filter_map(|path| Interpreter::of_script(&path)))
        .chain(pythons.into_iter().flatten().map(Interpreter::plain))
        .chain(of_build.filter_map(|path| Interpreter::of_script(&path)));
    for interpreter in all {
        if !found.contains(&interpreter) {
            found.push(interpreter);
        }
    }
    found
}
