//! Programs that rlit has built in: LLVM's `FileCheck`, `not`, `count` and `split-file`, and lit's `cat` and `diff`.

pub mod cat;
mod diff;
pub mod filecheck;
mod not;
mod original;
pub mod split_file;

pub use not::Not;
pub use original::Lookup;

use super::BuiltinTools;
use rlit_os as os;
use std::borrow::Borrow;
use std::cell::Cell;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    FileCheck,
    Not,
    Count,
    SplitFile,
    Cat,
    Diff,
}

impl Tool {
    /// The tools that `--builtin-tools` is about.
    pub const OF_LLVM: [Tool; 4] = [Tool::FileCheck, Tool::Not, Tool::Count, Tool::SplitFile];

    pub fn name(self) -> &'static str {
        match self {
            Tool::FileCheck => "FileCheck",
            Tool::Not => "not",
            Tool::Count => "count",
            Tool::SplitFile => "split-file",
            Tool::Cat => "cat",
            Tool::Diff => "diff",
        }
    }

    /// The one of LLVM's tools that `name` may stand for. [`Lookup`] says whether it does.
    pub fn named(name: &str, mode: BuiltinTools) -> Option<Tool> {
        let name = match mode {
            BuiltinTools::Auto => name,
            BuiltinTools::Always => name.rsplit(std::path::is_separator).next()?,
            BuiltinTools::Never => return None,
        };
        let name = name.strip_suffix(std::env::consts::EXE_SUFFIX).unwrap_or(name);
        Tool::OF_LLVM.into_iter().find(|tool| tool.name() == name)
    }

    /// Whether it needs all of its input in memory.
    pub fn holds_input(self) -> bool {
        matches!(self, Tool::FileCheck | Tool::SplitFile | Tool::Diff)
    }

    pub fn run(self, context: &mut Context<'_>) -> i32 {
        let result = match self {
            Tool::FileCheck => Ok(filecheck::run(context)),
            Tool::Not => not::run(context.args),
            Tool::Count => count(context),
            Tool::SplitFile => split_file::run(context),
            Tool::Cat => cat::run(context),
            Tool::Diff => diff::run(context),
        };
        result.unwrap_or_else(|Complaint(status, message)| {
            // The status tells of the failure even if the message is lost.
            let _ = writeln!(context.stderr, "{message}");
            status
        })
    }
}

/// An exit status, and the line for standard error.
pub struct Complaint(i32, String);

/// One call of a tool, and its only way to the outside.
pub struct Context<'a> {
    /// Without the program name.
    pub args: &'a [OsString],
    /// Looks up an environment variable.
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
    pub files: &'a Files<'a>,
    pub stdin: &'a mut dyn Read,
    pub stdout: &'a mut dyn Write,
    pub stderr: &'a mut dyn Write,
    pub stderr_is_terminal: bool,
    pub stopped: &'a dyn Fn() -> bool,
}

impl Context<'_> {
    /// A whole file, or standard input for `-`.
    fn read(&mut self, name: &Path) -> io::Result<Vec<u8>> {
        if name.as_os_str() != "-" {
            return self.files.with(name, std::fs::read);
        }
        let mut bytes = Vec::new();
        self.stdin.read_to_end(&mut bytes).map(|_| bytes)
    }
}

/// Files as a test's current folder sees them.
pub struct Files<'a> {
    cwd: &'a Path,
    shortage: Cell<Option<i32>>,
}

impl Files<'_> {
    pub fn new(cwd: &Path) -> Files<'_> {
        Files { cwd, shortage: Cell::new(None) }
    }

    fn with<T>(&self, name: &Path, action: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
        let path = if name.as_os_str().is_empty() { PathBuf::new() } else { self.cwd.join(name) };
        action(path).inspect_err(|error| {
            if os::is_exhaustion(error) {
                self.shortage.set(error.raw_os_error());
            }
        })
    }

    /// Says so if the tool failed only because rlit had no descriptor or memory left, which `not` must not accept.
    pub fn shortage(&self) -> Option<io::Error> {
        self.shortage.get().map(io::Error::from_raw_os_error)
    }
}

/// The built-in tool that a program name stands for, if any, run on this process's own streams.
pub fn run_as_program(name: &str, args: &[OsString]) -> Option<i32> {
    let mut tools = Tool::OF_LLVM.into_iter().chain([Tool::Cat, Tool::Diff]);
    let tool = tools.find(|tool| tool.name() == name)?;
    let status = tool.run(&mut Context {
        args,
        variable: &|name| std::env::var_os(name),
        files: &Files::new(Path::new("")),
        stdin: &mut io::stdin().lock(),
        stdout: &mut io::stdout().lock(),
        stderr: &mut io::stderr(),
        stderr_is_terminal: io::stderr().is_terminal(),
        stopped: &|| false,
    });
    Some(io::stdout().flush().map_or(status.max(1), |()| status))
}

/// A file up to its present end, so that `cat f >> f` ends.
pub fn as_it_is_now<F: Borrow<File> + Read>(file: F) -> io::Result<io::Take<F>> {
    // Pipes, devices and the files of `/proc` have no size.
    let size = Some(file.borrow().metadata()?).filter(|found| found.is_file() && found.len() > 0);
    Ok(file.take(size.map_or(u64::MAX, |found| found.len())))
}

/// Copies in large pieces, each as soon as it has come, until the end or until `stopped`.
pub fn copy(from: &mut dyn Read, to: &mut dyn Write, stopped: &dyn Fn() -> bool) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while !stopped() {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => to.write_all(&buffer[..length]).and_then(|()| to.flush())?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// Succeeds if standard input has the given number of newlines.
fn count(context: &mut Context<'_>) -> Result<i32, Complaint> {
    struct Newlines(u64);
    impl Write for Newlines {
        fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
            self.0 += memchr::memchr_iter(b'\n', chunk).count() as u64;
            Ok(chunk.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let [argument] = context.args else {
        return Err(Complaint(2, "usage: count <expected line count>".into()));
    };
    let text = argument.to_string_lossy();
    let number = text.trim_start();
    let expected = match number.parse::<i128>() {
        Ok(number) => number,
        // To LLVM's tool, a word that does not begin with a number means zero.
        Err(_) if !number.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit()) => 0,
        Err(_) => {
            return Err(Complaint(2, format!("count: invalid count argument '{text}'")));
        }
    };
    let mut found = Newlines(0);
    copy(context.stdin, &mut found, context.stopped)
        .map_err(|error| Complaint(3, format!("count: error reading stdin: {error}")))?;
    if expected != i128::from(found.0) {
        return Err(Complaint(1, format!("Expected {expected} lines, got {}.", found.0)));
    }
    Ok(0)
}
