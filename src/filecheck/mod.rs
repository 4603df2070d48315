//! FileCheck: check-file parser, matcher and diagnostics. Knows nothing of tests.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;

/// One call of the tool, and its only way to the outside.
pub struct Invocation<'a> {
    /// Without the program name.
    pub args: &'a [OsString],
    /// The value of `FILECHECK_OPTS`.
    pub extra_options: Option<&'a str>,
    /// Reads a file named in the arguments.
    pub read_file: &'a dyn Fn(&Path) -> io::Result<Vec<u8>>,
    pub stdin: &'a mut dyn Read,
    pub stdout: &'a mut dyn Write,
    pub stderr: &'a mut dyn Write,
    pub stderr_is_terminal: bool,
    /// Polled during long work; once it is true the tool gives up with a non-zero status.
    pub stopped: &'a dyn Fn() -> bool,
}

/// Runs FileCheck and returns its exit status.
pub fn run(invocation: Invocation<'_>) -> i32 {
    todo!()
}
