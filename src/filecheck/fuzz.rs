//! Runs FileCheck on arbitrary bytes, for the fuzzer and for a seeded test.

use super::{Invocation, run};
use std::cell::Cell;
use std::ffi::OsString;
use std::io;

/// Each bit of the first two bytes turns one of these on.
const FLAGS: [&str; 13] = [
    "--strict-whitespace",
    "--match-full-lines",
    "--ignore-case",
    "--enable-var-scope",
    "--allow-deprecated-dag-overlap",
    "--allow-empty",
    "--color",
    "-v",
    "-vv",
    "--dump-input=always",
    "--dump-input-context=1",
    "--dump-input-filter=annotation-full",
    "--implicit-check-not={{x+y}}",
];

/// After two bytes of flags, NUL separates the check file, the input and `FILECHECK_OPTS`.
/// With no input of its own the check file is checked against itself.
pub fn fuzz(data: &[u8]) {
    let Some((flags, rest)) = data.split_first_chunk() else {
        return;
    };
    let chosen = (0..FLAGS.len()).filter(|bit| u16::from_le_bytes(*flags) >> bit & 1 != 0);
    let mut args: Vec<OsString> = chosen.map(|bit| FLAGS[bit].into()).collect();
    args.extend(["--check-prefix=C".into(), "checks".into()]);
    let mut parts = rest.splitn(3, |&byte| byte == 0);
    let checks = parts.next().unwrap_or_default();
    let mut input = parts.next().unwrap_or(checks);
    let extra_options = String::from_utf8_lossy(parts.next().unwrap_or_default());
    // Like a time limit: a count in the billions is slow by request, but has to be stoppable.
    let polls = Cell::new(0);
    let mut said = Vec::new();
    let status = run(Invocation {
        args: &args,
        extra_options: Some(&extra_options),
        read_file: &|_| Ok(checks.to_vec()),
        stdin: &mut input,
        stdout: &mut io::sink(),
        stderr: &mut said,
        stderr_is_terminal: false,
        stopped: &|| polls.replace(polls.get() + 1) > 8,
    });
    assert!(matches!(status, 0..=2), "exit status {status}");
    assert!(
        status == 0 || !said.is_empty() || polls.get() > 8,
        "a silent failure"
    );
}
