//! Arguments for jobs that run elsewhere.

use anyhow::Context;
use std::ffi::OsStr;

/// A path as an argument that cannot be taken for an option or a response file.
pub fn path(path: &std::path::Path) -> anyhow::Result<String> {
    let path = text(path.as_os_str())?;
    let guard = if path.starts_with(['-', '@']) { "./" } else { "" };
    Ok(format!("{guard}{path}"))
}

pub fn text(value: &OsStr) -> anyhow::Result<&str> {
    value.to_str().with_context(|| format!("{value:?} cannot be passed to a job: it is not UTF-8"))
}

/// The words as one line for a POSIX shell. The commonest need no quotes, and read better without.
pub fn quote<S: AsRef<str>>(words: &[S]) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+,./:@".contains(c);
    let quoted = words.iter().map(|word| match word.as_ref() {
        word if !word.is_empty() && word.chars().all(plain) => word.into(),
        word => rlit_shell::quote(word),
    });
    quoted.collect::<Vec<_>>().join(" ")
}
