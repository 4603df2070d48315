//! Decides whether a built-in tool may stand in for a program: only for LLVM's own, or for one that is not installed.

use super::Tool;
use crate::{BuiltinTools, paths};
use parking_lot::Mutex;
use rlit_os::{self as os, Stamp};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Where a command's program is looked for.
pub struct Lookup<'a> {
    pub mode: BuiltinTools,
    /// The value of `PATH`.
    pub path: Option<&'a OsStr>,
    pub cwd: &'a Path,
}

impl Lookup<'_> {
    /// The built-in tool that runs in place of the program `name`.
    pub fn tool(&self, name: &str) -> Option<Tool> {
        Tool::named(name, self.mode).filter(|&tool| self.mode == BuiltinTools::Always || !self.is_other(name, tool))
    }

    /// Whether the shell does the work of the program `name` itself, as that of `not`.
    /// Where it `needs_status` of the program that follows, it does so whatever the mode.
    pub fn is_not(&self, name: &str, needs_status: bool) -> bool {
        Tool::named(name, BuiltinTools::Always) == Some(Tool::Not)
            && (self.tool(name).is_some() || (needs_status && !self.is_other(name, Tool::Not)))
    }

    /// Whether `name` leads to a program that only shares the tool's name, such as a suite's own script.
    fn is_other(&self, name: &str, tool: Tool) -> bool {
        // A relative folder on `PATH` starts from rlit's own folder for lit's shell, and from the test's for others.
        let from_test = || paths::search(name.as_ref(), self.path, self.cwd, os::is_executable);
        let has_relative = || self.path.is_some_and(|path| std::env::split_paths(path).any(|it| it.is_relative()));
        let found = paths::find_program(name.as_ref(), self.path, self.cwd);
        found.into_iter().chain(has_relative().then(from_test).flatten()).any(|program| !is_original(program, tool))
    }
}

/// Whether the program is LLVM's tool, or rlit under its name. Each file is read once.
fn is_original(program: PathBuf, tool: Tool) -> bool {
    static KNOWN: LazyLock<Mutex<HashMap<(PathBuf, Stamp), bool>>> = LazyLock::new(Mutex::default);
    let Ok(found) = program.metadata() else { return false };
    let stamp = Stamp::of(&found);
    let is_rlit = || os::own_program().and_then(|own| own.metadata()).is_ok_and(|own| Stamp::of(&own) == stamp);
    let examine = |(program, _): &(PathBuf, Stamp)| is_rlit() || holds(program, message_of(tool)).unwrap_or(false);
    os::is_executable(&found) && *KNOWN.lock().entry((program, stamp)).or_insert_with_key(examine)
}

/// A text that LLVM's program prints, and that a program which merely starts it has no reason to hold.
fn message_of(tool: Tool) -> &'static str {
    match tool {
        Tool::FileCheck => "Options are parsed from the environment variable FILECHECK_OPTS",
        Tool::Not => "unable to find `\0",
        Tool::Count => "usage: %s <expected line count>",
        Tool::SplitFile => "no part separator was found",
        Tool::Cat | Tool::Diff => unreachable!("lit never looks for these on PATH"),
    }
}

/// Whether the file is a compiled program with `text` in it.
fn holds(program: &Path, text: &str) -> io::Result<bool> {
    let (mut file, mut start) = (os::open_regular_file(program)?, [0; 16]);
    file.read_exact(&mut start)?;
    if !start.contains(&0) {
        return Ok(false);
    }
    let finder = aho_corasick::AhoCorasick::new([text]).map_err(io::Error::other)?;
    Ok(finder.stream_find_iter(file).next().transpose()?.is_some())
}
