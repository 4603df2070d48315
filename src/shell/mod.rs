//! lit's internal shell, the external one, and the built-in tools.

use crate::diag::Location;
use crate::dialect::Dialect;
use crate::os::{Env, Stop, Tree};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

/// When `FileCheck`, `not`, `count` and `split-file` run inside rlit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum BuiltinTools {
    /// A bare name uses the built-in; a path runs that program
    #[default]
    Auto,
    /// Go by the base name, even of a path
    Always,
    /// Always start a program
    Never,
}

/// A command whose `env` prefix sets this variable is "under `%{run}`": its exit status 77 skips the test.
pub const RUN_MARKER: &str = "RLIT_TARGET";

/// Quotes `word`, if it needs it, for both the internal shell and a POSIX one.
pub fn quote(word: &str) -> std::borrow::Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(word.into())
}

/// The built-in tool that a program name stands for, if any, run on this process's own streams.
pub fn run_tool(name: &str, args: &[OsString]) -> Option<i32> {
    use std::io::{self, IsTerminal};
    (name == "FileCheck").then(|| {
        crate::filecheck::run(crate::filecheck::Invocation {
            args,
            extra_options: std::env::var("FILECHECK_OPTS").ok().as_deref(),
            read_file: &|path| std::fs::read(path),
            stdin: &mut io::stdin().lock(),
            stdout: &mut io::stdout(),
            stderr: &mut io::stderr(),
            stderr_is_terminal: io::stderr().is_terminal(),
            stopped: &|| false,
        })
    })
}

pub struct Options {
    pub cwd: PathBuf,
    pub env: Arc<Env>,
    pub pipefail: bool,
    pub dialect: Dialect,
    pub builtin_tools: BuiltinTools,
    /// The size of one block of output in the log (`-D output_limit=N`).
    pub output_limit: usize,
    /// `%t` without `.tmp`: the stem of the external shell's script and of files that hold cut output.
    pub scratch: PathBuf,
    /// The time limit in seconds, for the log; the tree enforces it.
    pub timeout: Option<u64>,
    /// Searched for in what every command prints, also into a pipe or a file where the shell sees it.
    pub skip_patterns: Option<Arc<regex::bytes::RegexSet>>,
    /// `--update-tests`: rewrite the expected file of a failing `diff`. Holds the test's source file.
    pub update_test: Option<PathBuf>,
    pub tree: Tree,
}

/// One line of a test, after substitution.
#[derive(Clone, Debug)]
pub struct Command {
    /// `RUN: at line 3`, or `preamble command line`.
    pub origin: String,
    pub text: String,
}

/// Checks a line for the internal shell. The error is the test's whole log, in lit's form; the test is UNRESOLVED.
pub fn check_syntax(command: &Command, dialect: Dialect) -> Result<(), String> {
    todo!()
}

/// How a line, or an external script, ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Success,
    /// With this status; a shell error is 127.
    Failure(i32),
    /// `--update-tests` mended the failure.
    Updated,
    /// Exit status 77 under `%{run}`, or a skip pattern: the program's message.
    Skipped(String),
    /// What lit answers with a traceback and UNRESOLVED. The cause is in the log.
    Broken,
    Stopped(Stop),
}

/// The state of one test's shell. It is `Send`: a test may go on on another thread.
pub struct Shell {}

impl Shell {
    pub fn new(options: Options) -> Shell {
        todo!()
    }

    /// As `export` does.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        todo!()
    }

    /// Runs one line in the internal shell.
    pub fn run(&mut self, command: &Command) -> Ending {
        todo!()
    }

    /// Runs all the lines in one external shell, started through `wrapper` (valgrind) if that is not empty.
    pub fn run_external(&mut self, commands: &[Command], wrapper: &[OsString]) -> Ending {
        todo!()
    }

    /// The CHECK line that the last failing FileCheck, built in or not, blamed.
    pub fn failed_check(&self) -> Option<Location> {
        todo!()
    }

    /// The test's log in lit's form, from `Exit Code:` on.
    pub fn into_log(self, ending: &Ending) -> Vec<u8> {
        todo!()
    }
}
