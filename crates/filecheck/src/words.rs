//! Gathers the words of the command line: `FILECHECK_OPTS`, the arguments, and any `@file` among them.

use super::Invocation;
use super::options::{Instead, usage};
use super::source::shown;
use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

/// More response files than this, and one of them must be naming itself.
const MAX_FILES: usize = 256;

pub fn gather<'a>(invocation: &Invocation<'a>) -> Result<Vec<Cow<'a, [u8]>>, Instead> {
    let mut words = split(invocation.extra_options.unwrap_or("").as_bytes());
    words.extend(invocation.args.iter().map(|arg| arg.as_encoded_bytes().into()));
    let (mut index, mut files) = (0, 0);
    while let Some(word) = words.get(index) {
        let [b'@', name @ ..] = &**word else {
            index += 1;
            continue;
        };
        let why = match (invocation.read_file)(&path(name, invocation.args)) {
            Ok(_) if files == MAX_FILES => "recursive expansion".to_owned(),
            Ok(text) => {
                files += 1;
                words.splice(index..=index, split(&rlit_base::text::without_bom(&text)));
                continue;
            }
            // Then it is an ordinary word, such as the pattern `@main`.
            Err(error) if name.is_empty() || error.kind() == io::ErrorKind::NotFound => {
                index += 1;
                continue;
            }
            Err(error) => reason(&error),
        };
        return Err(usage(&format!("cannot read '@{}': {why}", shown(name))));
    }
    Ok(words)
}

/// The path that a word names. One that is a whole argument need not be UTF-8.
pub fn path(name: &[u8], args: &[OsString]) -> PathBuf {
    match args.iter().find(|arg| arg.as_encoded_bytes() == name) {
        Some(arg) => arg.into(),
        None => shown(name).into_owned().into(),
    }
}

/// The system's words for an error, without Rust's `(os error 2)`.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// Splits as GNU tools split a response file. Unlike in a shell, a backslash escapes inside any quotes.
fn split<'a>(text: &[u8]) -> Vec<Cow<'a, [u8]>> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.into_iter().filter(|word| !word.is_empty()).map(Cow::Owned).collect()
}
