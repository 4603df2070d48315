//! A Windows program gets one line, which it splits into arguments itself.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Adds `arguments` so that the C runtime, and the tools of MSYS and Cygwin, read each back unchanged.
pub fn add_arguments(command: &mut Command, arguments: &[OsString]) {
    let ending = Path::new(command.get_program()).extension().unwrap_or_default().to_ascii_lowercase();
    // `cmd` has rules of its own, which the standard library follows.
    let is_batch = ending == "bat" || ending == "cmd";
    for argument in arguments {
        // The standard library quotes only for blanks. lit also does for these, which mean something to MSYS.
        match !is_batch && argument.as_encoded_bytes().iter().any(|byte| b"\"[;".contains(byte)) {
            true => command.raw_arg(quoted(argument)),
            false => command.arg(argument),
        };
    }
}

/// Backslashes are doubled only where a quote follows them.
fn quoted(argument: &OsStr) -> OsString {
    const QUOTE: u16 = b'"' as u16;
    const BACKSLASH: u16 = b'\\' as u16;
    let double_last_backslashes = |text: &mut Vec<u16>| {
        let count = text.iter().rev().take_while(|unit| **unit == BACKSLASH).count();
        text.resize(text.len() + count, BACKSLASH);
    };
    let mut text = vec![QUOTE];
    for unit in argument.encode_wide() {
        if unit == QUOTE {
            double_last_backslashes(&mut text);
            text.push(BACKSLASH);
        }
        text.push(unit);
    }
    double_last_backslashes(&mut text);
    text.push(QUOTE);
    OsString::from_wide(&text)
}
