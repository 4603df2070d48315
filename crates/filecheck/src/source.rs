//! The texts that FileCheck reads, and places in them.
//!
//! Parsers work on slices of a [`Source`], so a slice is also a place: even an empty one keeps its address.

use std::borrow::Cow;
use std::cell::OnceCell;

pub struct Source {
    pub name: String,
    pub text: Vec<u8>,
    /// Only messages need these, so a passing run never finds them.
    line_starts: OnceCell<Vec<usize>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: Vec<u8>) -> Source {
        Source { name: name.into(), text, line_starts: OnceCell::new() }
    }

    /// A file as checks see it: CRLF is LF and, unless `strict`, each run of blanks is one space.
    pub fn canonical(name: impl Into<String>, mut text: Vec<u8>, strict: bool) -> Source {
        const CHUNK: usize = 64;
        let length = text.len();
        let (mut kept, mut padding) = (0, 0);
        let mut window = [0; CHUNK + 1];
        for start in (0..length).step_by(CHUNK) {
            match text[start..].first_chunk() {
                Some(bytes) => window = *bytes,
                None => {
                    padding = start + CHUNK - length;
                    window.fill(0);
                    window[..length - start].copy_from_slice(&text[start..]);
                    text.reserve_exact(padding);
                    text.resize(start + CHUNK, 0);
                }
            }
            // Of fixed length and without branches, so that it compiles to vector instructions.
            let (mut bytes, mut dropped) = ([0; CHUNK], [0; CHUNK]);
            for at in 0..CHUNK {
                let (byte, next) = (window[at], window[at + 1]);
                let blank = is_blank(byte) & !strict;
                bytes[at] = if blank { b' ' } else { byte };
                dropped[at] = u8::from(blank & is_blank(next) | (byte == b'\r') & (next == b'\n'));
            }
            for (bytes, dropped) in bytes.as_chunks::<8>().0.iter().zip(dropped.as_chunks().0) {
                let (mut bytes, mut dropped) = (u64::from_le_bytes(*bytes), u64::from_le_bytes(*dropped));
                let place = kept..kept + 8;
                kept += 8;
                while dropped != 0 {
                    let before = (1 << dropped.trailing_zeros()) - 1;
                    bytes = bytes & before | bytes >> 8 & !before;
                    dropped = dropped >> 8 & !before;
                    kept -= 1;
                }
                text[place].copy_from_slice(&bytes.to_le_bytes());
            }
        }
        text.truncate(kept - padding);
        Source::new(name, text)
    }

    /// Where `part`, a slice of this source's text, begins.
    pub fn offset(&self, part: &[u8]) -> usize {
        let offset = part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        offset.min(self.text.len())
    }

    pub fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let later = memchr::memchr_iter(b'\n', &self.text).map(|newline| newline + 1);
            std::iter::once(0).chain(later).collect()
        })
    }

    /// The line that holds an offset, from 1.
    pub fn line(&self, offset: usize) -> usize {
        self.line_starts().partition_point(|&start| start <= offset)
    }
}

/// Something wrong at a place in a source.
#[derive(Debug)]
pub struct Fault<'a> {
    pub at: &'a [u8],
    pub message: String,
    /// FileCheck's exit status for it.
    pub status: i32,
}

impl<'a> Fault<'a> {
    pub fn new(at: &'a [u8], message: impl Into<String>) -> Fault<'a> {
        Fault { at, message: message.into(), status: super::UNUSABLE }
    }

    /// Whether the check file is valid, but passes one of rlit's limits. Those messages all name "the limit of".
    pub fn is_limit(&self) -> bool {
        self.message.contains(" the limit of ")
    }
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// Bytes of the user's, for a message.
pub fn shown(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(text)
}

#[inline]
pub fn is_blank(byte: u8) -> bool {
    (byte == b' ') | (byte == b'\t')
}

/// What the parsers do to the slice that they have yet to read.
pub trait Cursor<'a> {
    /// Passes over `text`, if it comes next.
    fn eat(&mut self, text: &str) -> bool;
    /// Passes over the bytes that satisfy `wanted`, and returns them.
    fn eat_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8];
    fn skip_blanks(&mut self) {
        self.eat_while(is_blank);
    }
    fn drop_trailing_blanks(&mut self);
    /// Passes over decimal digits, if they spell a number that fits.
    fn eat_number<T: std::str::FromStr>(&mut self) -> Option<T>;
}

impl<'a> Cursor<'a> for &'a [u8] {
    #[inline]
    fn eat(&mut self, text: &str) -> bool {
        let found = self.starts_with(text.as_bytes());
        if found {
            *self = &self[text.len()..];
        }
        found
    }

    #[inline]
    fn eat_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.iter().take_while(|&&byte| wanted(byte)).count();
        let (taken, rest) = self.split_at(length);
        *self = rest;
        taken
    }

    fn drop_trailing_blanks(&mut self) {
        let blanks = self.iter().rev().take_while(|&&c| is_blank(c)).count();
        *self = &self[..self.len() - blanks];
    }

    fn eat_number<T: std::str::FromStr>(&mut self) -> Option<T> {
        let mut rest = *self;
        let number = shown(rest.eat_while(|c| c.is_ascii_digit())).parse().ok()?;
        *self = rest;
        Some(number)
    }
}

/// The part of `start` that was read on the way to `rest`, which is its tail.
pub fn consumed<'a>(start: &'a [u8], rest: &[u8]) -> &'a [u8] {
    &start[..start.len() - rest.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_text_is_what_two_replacements_give() {
        let blanks = regex::Regex::new("[ \t]+").unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        for length in (0..200).cycle().take(2000) {
            let text: String = (0..length).map(|_| rng.choice(*b"ab  \t\r\n\0").unwrap() as char).collect();
            let canonical = |strict| Source::canonical("", text.clone().into(), strict).text;
            let expected = text.replace("\r\n", "\n");
            assert_eq!(canonical(true), expected.as_bytes());
            assert_eq!(canonical(false), blanks.replace_all(&expected, " ").as_bytes());
        }
    }
}
