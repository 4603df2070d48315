//! lit's internal shell, the external one, and the built-in tools.
//!
//! A line is parsed (`read`), each command's prefixes are taken off (`call`), and it is either a
//! builtin (`builtins`) or a `stage` of a `pipeline`. `docs/shell.md` describes the language.
//!
//! The shell also says why a test ended. `oversight` picks the commands whose output matters, `watch` reads that
//! output, and `evidence` decides which skips and symptoms count.

mod builtins;
mod call;
mod direct;
mod evidence;
mod external;
mod getopt;
mod journal;
mod line;
mod log;
mod observer;
mod oversight;
mod paths;
mod pipeline;
mod prefixes;
mod programs;
mod quotation;
mod read;
mod redirect;
mod stage;
#[cfg(all(test, unix))]
mod tests;
mod tools;
mod update;
mod watch;
mod wiring;

pub use direct::is_plain;
pub use prefixes::{RUN_MARKER, join_run};
pub use programs::{CommandOutline, HostTools, outline};
pub use read::{Meaning, Quoting, Section, Separator, sections};

use evidence::Findings;
use log::Log;
use oversight::Oversight;
use read::syntax;
use regex::bytes::RegexSet;
use rlit_base::diag::Location;
use rlit_base::dialect::Dialect;
use rlit_base::symptom::Symptoms;
use rlit_os::{self as os, Env, Limits, Stop, Tree};
use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use watch::Patterns;

/// When `FileCheck`, `not`, `count` and `split-file` run inside rlit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BuiltinTools {
    /// A bare name uses the built-in, unless it names a program that is not LLVM's; a path runs that program
    #[default]
    Auto,
    /// Go by the base name, even of a path
    Always,
    /// Always start a program
    Never,
}

/// Runs the built-in tool called `name` on this process's own streams. `None` if there is no such tool.
pub fn run_tool(name: &str, args: &[OsString]) -> Option<i32> {
    if name == journal::OBSERVER { observer::main(args) } else { tools::run_as_program(name, args) }
}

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
    /// Searched for in what programs print, also into a pipe or a file. Compilers and text tools do not count.
    pub skip_patterns: Option<Arc<RegexSet>>,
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
    /// A failure that the log already shows, with its status: a crash after a skip message, for example.
    Failed(i32),
    Skipped(String),
}

impl std::fmt::Display for Abort {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Abort::Error(text) | Abort::Broken(text) | Abort::Skipped(text) => f.write_str(text),
            Abort::Failed(status) => write!(f, "status {status} fails the test, and no skip or 'not' excuses it"),
        }
    }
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
    oversight: Oversight,
    /// The symptoms of the latest pipeline, and those of all the failures that were accepted.
    findings: Findings,
    ran_a_command: bool,
    paused: Option<line::Remainder>,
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
            oversight: Oversight {
                patterns: Patterns { skip: options.skip_patterns.take(), out_of_memory: None },
                scratch: options.scratch.to_string_lossy().into_owned(),
                ..Oversight::default()
            },
            findings: Findings::default(),
            ran_a_command: false,
            paused: None,
            options,
        }
    }

    /// Adds a config's `out-of-memory-patterns` to the known phrases.
    pub fn set_out_of_memory_patterns(&mut self, patterns: Option<Arc<RegexSet>>) {
        self.oversight.patterns.out_of_memory = patterns;
    }

    /// Replaces the list of programs that need no device, and whose output is never evidence.
    pub fn set_host_tools(&mut self, tools: Arc<HostTools>) {
        self.oversight.host_tools = tools;
    }

    /// Makes every program that is no host tool a device program. This is for a device test with no `%{run}`.
    pub fn set_all_programs_on_device(&mut self) {
        self.oversight.all_on_device = true;
    }

    /// Whether, from now on, exit status 77 of any program that is no host tool skips the test. This is for lines in
    /// which a Python format has replaced `%{run}` already.
    pub fn set_programs_may_skip(&mut self, may_skip: bool) {
        self.oversight.all_may_skip = may_skip;
    }

    /// Puts the command `wrapper` directly before each device program, inside any `not`, `env` and launcher.
    pub fn set_wrapper(&mut self, wrapper: Vec<String>) {
        self.oversight.wrapper = wrapper;
    }

    /// Adds `arguments` to each command under `%{run}`.
    pub fn set_arguments(&mut self, arguments: Vec<String>) {
        self.oversight.arguments = arguments;
    }

    /// As `export` does.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        rlit_os::set_variable(Arc::make_mut(&mut self.options.env), name, Some(value.into()));
    }

    /// The test goes on, so whatever failed before is not what ends it.
    fn accept_last_failure(&mut self) {
        self.failed_check = None;
        let symptoms = self.findings.symptoms.take();
        self.findings.tolerate(symptoms);
    }

    /// Keeps the symptoms of a pipeline or script, and ends the test if it has skipped or failed for good.
    fn record(&mut self, findings: Findings) -> Result<(), Abort> {
        self.findings.symptoms = findings.symptoms;
        self.findings.carry_over(&findings);
        findings.fatal.map(Abort::Failed).or(findings.skip.map(Abort::Skipped)).map_or(Ok(()), Err)
    }

    fn abort(&mut self, abort: Abort) -> Ending {
        if let Some(stop) = self.options.tree.stopped() {
            return Ending::Stopped(stop);
        }
        match abort {
            Abort::Error(_) => Ending::Failure(127),
            Abort::Failed(status) => {
                self.log.remark("error", &abort.to_string());
                Ending::Failure(status)
            }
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

    /// The symptoms that the program which ended the test, by failing or by skipping, gave in its own output.
    pub fn symptoms(&self) -> Symptoms {
        self.findings.symptoms.unwrap_or_default()
    }

    /// The symptoms of the device programs whose failure a line accepted, with `not` or `||` for example.
    /// A lack of memory also counts from a device program that succeeded.
    pub fn tolerated_symptoms(&self) -> Symptoms {
        let of_successes = Symptoms { out_of_memory: self.findings.succeeded_short_of_memory, ..Symptoms::default() };
        self.findings.tolerated.unwrap_or_default() | of_successes
    }

    /// Whether a line accepted the failure of a device program, with or without symptoms.
    pub fn tolerated_a_failure(&self) -> bool {
        self.findings.tolerated.is_some()
    }

    /// Whether any line so far had a command.
    pub fn ran_a_command(&self) -> bool {
        self.ran_a_command
    }

    /// The CHECK line that the last failing FileCheck, built in or not, blamed.
    pub fn failed_check(&self) -> Option<Location> {
        self.failed_check.clone()
    }

    /// The test's log in lit's form, from `Exit Code:` on.
    pub fn into_log(self, ending: &Ending) -> Vec<u8> {
        self.log.finish(ending)
    }

    /// The exit status and the two streams from which [`Shell::into_log`] would make the log.
    pub fn into_parts(self, ending: &Ending) -> (i32, Vec<u8>, Vec<u8>) {
        self.log.into_parts(ending)
    }
}
