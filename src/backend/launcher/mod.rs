//! `compiler-launcher`: the helper that takes `%{build}` through ccache or sccache.
//!
//! Such a cache keeps only `-c` compiles, and sees neither the headers that only a device pass reads nor the compiler
//! behind a wrapper like hipcc. So the helper splits compile from link, and adds its own fingerprint of all the inputs
//! to the cache's key. Whatever it cannot be sure of, and whatever fails, is run as the plain command, uncached: the
//! launcher can change how long a test takes, but not its verdict.

mod fingerprint;
mod split;

use super::command::literal;
use super::toolchain::Driver;
use split::Split;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

const FLAG: &str = "--internal-cached-build";

/// Ends the launcher, and then the compiler with the flags that go before the source.
pub const SEPARATOR: &str = "--";

/// The words that go before the compiler, if it is to be launched. AdaptiveCpp's passes cannot be listed.
pub fn prefix(launcher: &[String], driver: Driver) -> Option<Vec<String>> {
    if launcher.is_empty() || driver == Driver::AdaptiveCpp {
        return None;
    }
    // Its real path, so that a line of the log can be pasted into a shell.
    let rlit = std::env::current_exe().ok()?;
    let mut words = vec![literal(&rlit.to_string_lossy()), FLAG.into()];
    words.extend(launcher.iter().map(|word| literal(word)));
    words.push(SEPARATOR.into());
    Some(words)
}

/// A compiler, or a launcher, with its arguments.
fn command<S: AsRef<OsStr>>(words: impl IntoIterator<Item = S>) -> Command {
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().as_ref().map_or(OsStr::new(""), S::as_ref));
    command.args(words);
    command
}

/// What a command printed on both streams, if it succeeded.
fn attempt(command: &mut Command) -> Option<(Vec<u8>, Vec<u8>)> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    output.status.success().then_some((output.stdout, output.stderr))
}

/// `None` leaves the work to the plain command.
fn build_cached(launcher: &[OsString], split: &Split) -> Option<()> {
    let fingerprint = fingerprint::fingerprint(split)?;
    let fingerprint = fingerprint.as_str();
    let mut compile = command(launcher.iter().cloned().chain(split.compile(fingerprint)));
    // ccache can be configured to ignore the flag that carries the fingerprint, so it gets it this way too.
    compile.env("CCACHE_COMPILERCHECK", format!("string:{fingerprint}"));
    let mut printed = vec![attempt(&mut compile)?];
    if let Some(link) = split.link() {
        printed.push(attempt(&mut command(link))?);
    }
    for (stdout, stderr) in printed {
        let _ = std::io::stdout().write_all(&stdout);
        let _ = std::io::stderr().write_all(&stderr);
    }
    Some(())
}

fn build(launcher: &[OsString], head: &[OsString], tail: &[OsString]) -> Result<i32, String> {
    let split = Split::new(head, tail);
    // A test of a compile error would otherwise pay for the scan and for two compiles in every run.
    let line = [head, tail].concat().join(OsStr::new(" ")).into_encoded_bytes();
    let mark = split.as_ref().map(Split::failure_mark);
    let failed_before = mark.as_ref().is_some_and(|mark| fs::read(mark).is_ok_and(|old| old == line));
    if split.is_some_and(|split| !failed_before && build_cached(launcher, &split).is_some()) {
        return Ok(0);
    }
    let status = command(head.iter().chain(tail)).status();
    let status = status.map_err(|error| format!("the compiler could not be started: {error}"))?;
    match mark {
        Some(mark) if !status.success() => drop(fs::write(mark, line)),
        Some(mark) if failed_before => drop(fs::remove_file(mark)),
        _ => {}
    }
    // A compiler that crashed must look crashed to `not --crash`.
    Ok(status.code().unwrap_or_else(|| std::process::abort()))
}

/// If these arguments (without the program name) ask for a helper of `%{build}`, is that helper and returns its status.
pub fn child_main(args: &[OsString]) -> Option<i32> {
    let (_, rest) = args.split_first().filter(|(flag, _)| *flag == FLAG)?;
    let mut parts = rest.splitn(3, |word| word == SEPARATOR);
    let built = build(parts.next()?, parts.next()?, parts.next()?);
    Some(built.unwrap_or_else(|why| {
        rlit_base::diag::print(&format!("rlit: error: {why}\n"));
        127
    }))
}
