//! FileCheck: check-file parser, matcher and diagnostics. Knows nothing of tests.
//!
//! [`options`] reads the command line, [`directive`] the check file, and [`checker`] matches its directives
//! against the input with [`regex`]. [`report`] and [`dump`] say what happened.

mod checker;
mod defines;
mod directive;
mod dump;
mod expression;
#[cfg(any(fuzzing, test))]
mod fuzz;
mod number;
mod options;
mod pattern;
mod printer;
mod regex;
mod report;
mod similar;
mod source;
mod variables;
mod words;

use checker::{Checker, Failure};
use defines::Defines;
use directive::Reader;
#[cfg(fuzzing)]
pub use fuzz::fuzz;
pub use options::check_prefixes;
use options::{Dump, Instead, Options};
use printer::Printer;
use report::Reporter;
use source::{Source, shown};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;

/// The exit status when the input does not match.
const FAILED: i32 = 1;
/// The exit status when the check could not be made.
const UNUSABLE: i32 = 2;

/// Of groups in a regular expression, and of parentheses in a numeric one.
const MAX_NESTING: usize = 256;

/// The input is held in rlit's own memory, so a test that prints without end must not fill it.
const MAX_STDIN: u64 = 4 << 30;

/// The newest major version of LLVM whose FileCheck we follow.
pub const NEWEST: u32 = 23;

/// How a call of the tool ended.
pub struct Outcome {
    pub status: i32,
    /// The check was not made, because it passes a limit that LLVM's FileCheck does not have.
    pub over_limit: bool,
}

/// One call of the tool, and its only way to the outside.
pub struct Invocation<'a> {
    /// Without the program name.
    pub args: &'a [OsString],
    /// The value of `FILECHECK_OPTS`.
    pub extra_options: Option<&'a str>,
    /// Gives the major version of LLVM to follow. It is called only where versions differ.
    pub version: &'a dyn Fn() -> u32,
    /// Reads a file named in the arguments.
    pub read_file: &'a dyn Fn(&Path) -> io::Result<Vec<u8>>,
    pub stdin: &'a mut dyn Read,
    pub stdout: &'a mut dyn Write,
    pub stderr: &'a mut dyn Write,
    pub stderr_is_terminal: bool,
    /// Polled during long work; once it is true the tool gives up with a non-zero status.
    pub stopped: &'a dyn Fn() -> bool,
}

pub fn run(invocation: Invocation<'_>) -> Outcome {
    let options = match words::gather(&invocation).and_then(|words| Options::parse(&words)) {
        Ok(options) => options,
        Err(Instead::Explain(text)) => {
            Printer::new(invocation.stdout, false).plain(text);
            return Outcome { status: 0, over_limit: false };
        }
        Err(Instead::Refuse(message, status)) => {
            Printer::new(invocation.stderr, false).plain(message);
            return Outcome { status, over_limit: false };
        }
    };
    let colour = options.colour.unwrap_or(invocation.stderr_is_terminal);
    let mut files = Files {
        args: invocation.args,
        read_file: invocation.read_file,
        stdin: invocation.stdin,
        stopped: invocation.stopped,
        over_limit: false,
    };
    let mut printer = Printer::new(invocation.stderr, colour);
    let status = check(&options, invocation.version, &mut files, &mut printer).err().unwrap_or(0);
    Outcome { status, over_limit: files.over_limit || printer.over_limit }
}

/// The error is the exit status; its cause has been printed.
fn check(
    options: &Options,
    version: &dyn Fn() -> u32,
    files: &mut Files<'_>,
    printer: &mut Printer<'_>,
) -> Result<(), i32> {
    let check_name = options.check_file.as_deref().unwrap_or_default();
    let saved = files.read("check", check_name, printer)?;
    let decode = decoding(&saved);
    let mut checks = decode.unwrap_or(rlit_base::text::without_bom)(&saved);
    if rlit_base::text::has_cr_line_ends(&checks) {
        rlit_base::text::lone_crs_to_lf(&mut checks);
    }
    let check_file = Source::canonical(shown(check_name), checks, options.strict_whitespace);

    let defines = Defines::new(&options.defines);
    let implicit_sources = options.implicit_nots.iter();
    let implicit_sources: Vec<_> = implicit_sources.map(|text| directive::implicit_source(text)).collect();
    let mut reader = Reader::new(options);
    reader.variables.version = Some(version);
    if !defines.apply(&mut reader.variables, printer) {
        return Err(UNUSABLE);
    }
    let mut implicit_nots = Vec::new();
    for (source, number) in implicit_sources.iter().zip(1..) {
        let (directive, fault) = reader.implicit(source, number);
        implicit_nots.push(directive);
        if let Some(fault) = fault {
            printer.fault(source, &fault);
            if fault.status == FAILED {
                return Err(FAILED);
            }
        }
    }
    let directives = reader.file(&check_file).map_err(|fault| {
        printer.fault(&check_file, &fault);
        fault.status
    })?;
    if let unused @ [_, others @ ..] = &directive::unused_prefixes(options, &directives)[..] {
        let (plural, list) = (if others.is_empty() { "" } else { "es" }, unused.join(":', '"));
        printer.plain(format!("error: no check strings found with prefix{plural} '{list}:'\n"));
        return Err(UNUSABLE);
    }

    let input = files.input(options, decode, printer)?;
    let mut reporter = Reporter::new(options, &input, printer);
    let mut checker = Checker {
        options,
        input: &input.text,
        implicit_nots: &implicit_nots,
        variables: reader.variables,
        searcher: regex::Searcher::new(&input.text, options.ignore_case, files.stopped),
        reporter: &mut reporter,
        regex: Vec::new(),
    };
    let verdict = checker.run(&directives);
    let (marks, printer) = reporter.into_parts();
    if verdict == Err(Failure::Halted) {
        printer.over_limit = !(files.stopped)();
        return Err(UNUSABLE);
    }
    if verdict.is_err() && rlit_base::text::is_utf16(&input.text) {
        printer.plain(format!("note: {} is UTF-16, and input is matched byte by byte\n", input.name));
    }
    if options.dump() == Dump::Always || options.dump() == Dump::Fail && verdict.is_err() {
        printer.plain(format!(
            "\nInput file: {}\nCheck file: {}\n\n-dump-input=help explains the following input dump.\n\n",
            input.name, check_file.name
        ));
        dump::print(&input, &marks, options, printer, files.stopped);
    }
    verdict.map_err(|_| FAILED)
}

type Decode = fn(&[u8]) -> Vec<u8>;

/// How to read a check file that cannot be matched as bytes, and the input beside it, which may be the same file.
///
/// LLVM's FileCheck cannot read UTF-16. And a command that is written in Latin-1 runs as UTF-8, so the checks in its
/// file must be UTF-8 too; lit refuses such a command.
fn decoding(check_file: &[u8]) -> Option<Decode> {
    let is_command =
        |line: &[u8]| ["RUN:", "DEFINE:"].iter().any(|it| memchr::memmem::find(line, it.as_bytes()).is_some());
    let is_latin_1 = |text: &[u8]| std::str::from_utf8(text).is_err();
    let mut lines = check_file.split(|byte| b"\r\n".contains(byte));
    let has_latin_1_command = is_latin_1(check_file) && lines.any(|line| is_latin_1(line) && is_command(line));
    let decode: Decode = |bytes| rlit_base::text::decode(bytes).into_bytes();
    (rlit_base::text::is_utf16(check_file) || has_latin_1_command).then_some(decode)
}

/// The reading half of an [`Invocation`].
struct Files<'a> {
    args: &'a [OsString],
    read_file: &'a dyn Fn(&Path) -> io::Result<Vec<u8>>,
    stdin: &'a mut dyn Read,
    stopped: &'a dyn Fn() -> bool,
    over_limit: bool,
}

impl Files<'_> {
    /// Input stays bytes, since a test may be about its encoding, unless the check file was decoded.
    fn input(&mut self, options: &Options, decode: Option<Decode>, printer: &mut Printer<'_>) -> Result<Source, i32> {
        let name = options.input_file.as_deref().unwrap_or(b"-");
        let mut text = self.read("input", name, printer)?;
        if let Some(decode) = decode {
            text = decode(&text);
        }
        let name = shown(if name == b"-" { b"<stdin>" } else { name });
        if text.is_empty() && !options.allow_empty {
            let args: Vec<_> = self.args.iter().map(|arg| arg.to_string_lossy()).collect();
            printer.plain(format!(
                "FileCheck error: '{name}' is empty.\nFileCheck command line:  FileCheck {}\n",
                args.join(" ")
            ));
            return Err(UNUSABLE);
        }
        Ok(Source::canonical(name, text, options.strict_whitespace))
    }

    fn read(&mut self, role: &str, name: &[u8], printer: &mut Printer<'_>) -> Result<Vec<u8>, i32> {
        let text = match name {
            b"-" => read_stream(self.stdin, MAX_STDIN, self.stopped),
            _ => (self.read_file)(&words::path(name, self.args)),
        };
        text.map_err(|error| {
            self.over_limit = error.kind() == io::ErrorKind::FileTooLarge;
            let (name, why) = (shown(name), words::reason(&error));
            printer.plain(format!("Could not open {role} file '{name}': {why}\n"));
            UNUSABLE
        })
    }
}

/// Reads in pieces, since the writer may never end. What comes after `limit` bytes is read and dropped, so
/// that such a test still ends by its timeout.
fn read_stream(stream: &mut dyn Read, limit: u64, stopped: &dyn Fn() -> bool) -> io::Result<Vec<u8>> {
    const PIECE: u64 = 1 << 20;
    let (mut text, mut total) = (Vec::with_capacity(4096), 0);
    loop {
        let length = (&mut *stream).take(PIECE).read_to_end(&mut text)? as u64;
        total += length;
        if total > limit {
            text = Vec::new();
        }
        match length < PIECE {
            true if total <= limit => return Ok(text),
            true => {
                let limit = rlit_base::units::Bytes(limit);
                return Err(io::Error::new(
                    io::ErrorKind::FileTooLarge,
                    format!("it is longer than the limit of {limit}"),
                ));
            }
            false if stopped() => return Err(io::Error::other("stopped while reading")),
            false => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_over_the_limit_is_read_to_its_end_and_refused() {
        let limit = 2 << 20;
        let whole = read_stream(&mut io::repeat(1).take(limit), limit, &|| false);
        assert_eq!(whole.unwrap().len() as u64, limit);
        let mut longer = io::repeat(1).take(2 * limit + 1);
        let error = read_stream(&mut longer, limit, &|| false).unwrap_err();
        assert!(error.to_string().ends_with("limit of 2 MiB"), "{error}");
        assert_eq!(longer.limit(), 0);
    }
}
