//! The names of Catch2's cases: as rlit prints them, and as test specs.

use regex::bytes::{Captures, Regex};
use std::fmt::Write;
use std::sync::LazyLock;

/// A name on one line of text. As in Catch2's XML, control bytes and bytes that are not UTF-8 are spelt `\xNN`.
pub fn printable(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.trim_ascii().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c.is_ascii_control() && c != '\t' {
                true => _ = write!(text, "\\x{:02X}", c as u8),
                false => text.push(c),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(text, "\\x{byte:02X}");
        }
    }
    text
}

/// Whether a printable name may stand for other bytes than its own.
pub fn has_escapes(name: &str) -> bool {
    name.contains("\\x")
}

/// The specs that select a printable name. Catch2 does not escape a backslash, so `\xNN` can be a byte or four.
pub fn specs(name: &str) -> Vec<Vec<u8>> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\x([0189A-F][0-9A-F]|7F)").unwrap());
    let mut specs = vec![spec(name.as_bytes(), false)];
    if has_escapes(name) {
        let byte = |found: &Captures<'_>| [u8::from_str_radix(&String::from_utf8_lossy(&found[1]), 16).unwrap_or(0)];
        let bytes = ESCAPE.replace_all(name.as_bytes(), byte);
        specs.extend((*bytes != *name.as_bytes() && !bytes.contains(&0)).then(|| spec(&bytes, false)));
    }
    specs
}

/// The test spec for the names that start with `text`, or else for the name `text`.
///
/// A star at either end of a spec is a wildcard, and cannot be escaped. One more star takes that role, so that the
/// name's own is matched as it is. A leading `exclude:` would negate the spec, and a leading `-` make it an option.
pub fn spec(text: &[u8], is_prefix: bool) -> Vec<u8> {
    let starts_oddly = [&b"*"[..], b"-", b"exclude:"].iter().any(|start| text.starts_with(start));
    let mut spec = Vec::from_iter(starts_oddly.then_some(b'*'));
    for &byte in text {
        spec.extend(b"\\,[]\"~".contains(&byte).then_some(b'\\'));
        spec.push(byte);
    }
    spec.extend((is_prefix || text.ends_with(b"*")).then_some(b'*'));
    spec
}
