//! Bytes that are not UTF-8, in what ctest lists.
//!
//! `common.cmake` turns each into the code point U+10FF00 plus that byte, so that it survives JSON and fits a `String`.

use std::ffi::OsString;

const FIRST_ESCAPE: u32 = 0x10FF00;

/// The escape of a zero byte, which ends each item of a saved environment.
pub const NUL: char = '\u{10FF00}';

fn escaped_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(FIRST_ESCAPE)?).ok()
}

pub fn has_escape(listed: &str) -> bool {
    listed.chars().any(|c| escaped_byte(c).is_some())
}

/// The bytes that the tree's file has.
pub fn exact(listed: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(listed.len());
    for c in listed.chars() {
        match escaped_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// As text for people, with the escaped bytes read as Latin-1.
pub fn shown(listed: &str) -> String {
    rlit_base::text::from_bytes(&exact(listed))
}

/// A command line as text. rlit's shell holds only text, so a line with escapes has `sh` and `printf` make its words.
pub fn as_command(listed: String) -> String {
    let Some(words) = shlex::split(&listed).filter(|_| cfg!(unix) && has_escape(&listed)) else {
        return shown(&listed);
    };
    let octal = |word: &String| String::from_iter(exact(word).iter().map(|byte| format!("\\{byte:03o}")));
    let words = words.iter().map(|word| format!(" \"$(printf \"{}\")\"", octal(word)));
    format!("sh -c 'exec{}'", String::from_iter(words))
}

/// As an argument, a path or a variable.
#[cfg(unix)]
pub fn for_system(listed: &str) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(exact(listed))
}

/// As an argument, a path or a variable.
#[cfg(not(unix))]
pub fn for_system(listed: &str) -> OsString {
    shown(listed).into()
}
