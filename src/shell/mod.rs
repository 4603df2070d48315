//! lit's internal shell, the external one, and the built-in tools.
//!
//! A line is parsed (`syntax`), each command's prefixes are taken off (`call`), and it is either a
//! builtin (`builtins`) or a `stage` of a `pipeline`. `docs/shell.md` describes the language.

mod builtins;
mod call;
mod external;
mod getopt;
mod log;
mod paths;
mod pipeline;
mod redirect;
mod skip;
mod stage;
mod syntax;
mod tools;
mod update;
mod wiring;

pub use tools::run_tool;

use crate::diag::Location;
use crate::dialect::Dialect;
use crate::os::{self, Env, Limits, Stop, Tree};
use builtins::Builtin;
use call::Call;
use log::{Entry, Log};
use stage::Stage;
use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use syntax::{Joint, Simple};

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
pub fn quote(word: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_+=,.:/@%-".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return word.into();
    }
    // The internal shell knows fewer escapes inside double quotes than others do, so none is used.
    format!("'{}'", word.replace('\'', r#"'"'"'"#)).into()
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
    match syntax::parse(&command.text, dialect) {
        // Earlier versions let the test FAIL, which `Shell::run` does.
        Err(cause) if dialect.since(18) => {
            let mut log = Log::unlimited();
            log.syntax_error(command, &cause);
            Err(String::from_utf8_lossy(&log.finish(&Ending::Failure(1))).into_owned())
        }
        _ => Ok(()),
    }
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

/// What ends a test in the middle of a line. Neither `not` nor `||` can catch it.
#[derive(Debug)]
enum Abort {
    /// A command that cannot be run as written: FAIL with status 127.
    Error(String),
    /// The test's surroundings are at fault, or lit would have crashed: UNRESOLVED.
    Broken(String),
    Skipped(String),
}

impl Abort {
    fn broken(what: impl std::fmt::Display, error: &io::Error) -> Abort {
        let hint = if os::is_exhaustion(error) { "; raise the limit (see ulimit) or lower -j" } else { "" };
        Abort::Broken(format!("{what}: {error}{hint}"))
    }
}

/// The state of one test's shell. It is `Send`: a test may go on on another thread.
pub struct Shell {
    /// `cwd` and `env` follow `cd` and `export`.
    options: Options,
    pushed_folders: Vec<PathBuf>,
    limits: Limits,
    log: Log,
    /// A file was written from this process since the last program was started.
    wrote_files: bool,
    failed_check: Option<Location>,
    updater: Option<update::Updater>,
}

impl Shell {
    pub fn new(mut options: Options) -> Shell {
        Shell {
            pushed_folders: Vec::new(),
            limits: Limits::default(),
            log: Log::new(&options),
            wrote_files: false,
            failed_check: None,
            updater: options.update_test.take().map(update::Updater::new),
            options,
        }
    }

    /// As `export` does.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        Arc::make_mut(&mut self.options.env).insert(name.into(), value.into());
    }

    /// Runs one line in the internal shell.
    pub fn run(&mut self, command: &Command) -> Ending {
        let line = match syntax::parse(&command.text, self.options.dialect) {
            Ok(line) => line,
            Err(cause) => {
                self.log.syntax_error(command, &cause);
                return Ending::Failure(1);
            }
        };
        self.log.line(command);
        if line.iter().any(|(joint, _)| *joint == Joint::Background) {
            let cause = "the internal shell cannot run a command in the background; use sh -c '... &'";
            return self.abort(Abort::Broken(cause.into()));
        }
        let mut status = 0;
        for (joint, pipeline) in &line {
            let runs = match joint {
                Joint::And => status == 0,
                Joint::Or => status != 0,
                Joint::Then | Joint::Background => true,
            };
            if runs && self.options.tree.stopped().is_none() {
                match self.run_pipeline(pipeline) {
                    Ok(result) => status = result,
                    Err(abort) => return self.abort(abort),
                }
            }
        }
        self.conclude(status)
    }

    fn run_pipeline(&mut self, commands: &[Simple]) -> Result<i32, Abort> {
        self.failed_check = None;
        let mut stages = Vec::new();
        for command in commands {
            let mut plan = || {
                let Some(call) = Call::new(command, self)? else {
                    return self.print_environment(command).map(Some);
                };
                if let Some(builtin) = Builtin::of(&call, commands.len() > 1, self.options.dialect)? {
                    return self.run_builtin(builtin, &call).map(Some);
                }
                stages.push(Stage::new(call, self)?);
                Ok(None)
            };
            match plan() {
                Ok(None) => {}
                Ok(Some(status)) => return Ok(status),
                Err(abort) => return Err(self.blame(command, abort)),
            }
        }
        self.run_stages(stages)
    }

    /// Logs `command` as the cause of a shell error.
    fn blame(&mut self, command: &Simple, abort: Abort) -> Abort {
        if let Abort::Error(message) = &abort {
            let mut entry = Entry::new(command, 127);
            entry.stderr = message.clone().into_bytes().into();
            self.log.entry(&entry);
        }
        abort
    }

    fn abort(&mut self, abort: Abort) -> Ending {
        if let Some(stop) = self.options.tree.stopped() {
            return Ending::Stopped(stop);
        }
        match abort {
            Abort::Error(_) => Ending::Failure(127),
            Abort::Broken(cause) => {
                self.log.remark("error", &cause);
                Ending::Broken
            }
            Abort::Skipped(message) => {
                self.log.remark("note", &format!("skipped: {message}"));
                Ending::Skipped(message)
            }
        }
    }

    /// A status that came about after the tree was stopped proves nothing, not even under `not`.
    fn conclude(&self, status: i32) -> Ending {
        match self.options.tree.stopped() {
            Some(stop) => Ending::Stopped(stop),
            None if status == 0 => Ending::Success,
            None if self.updater.as_ref().is_some_and(|it| it.has_updated()) => Ending::Updated,
            None => Ending::Failure(status),
        }
    }

    /// Runs all the lines in one external shell, started through `wrapper` (valgrind) if that is not empty.
    pub fn run_external(&mut self, commands: &[Command], wrapper: &[OsString]) -> Ending {
        match self.run_script(commands, wrapper) {
            Ok(status) => self.conclude(status),
            Err(abort) => self.abort(abort),
        }
    }

    /// The CHECK line that the last failing FileCheck, built in or not, blamed.
    pub fn failed_check(&self) -> Option<Location> {
        self.failed_check.clone()
    }

    /// The test's log in lit's form, from `Exit Code:` on.
    pub fn into_log(self, ending: &Ending) -> Vec<u8> {
        self.log.finish(ending)
    }
}
