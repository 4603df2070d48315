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
        Source {
            name: name.into(),
            text,
            line_starts: OnceCell::new(),
        }
    }

    /// A file as checks see it: CRLF is LF and, unless `strict`, each run of blanks is one space.
    pub fn canonical(name: impl Into<String>, mut text: Vec<u8>, strict: bool) -> Source {
        const CHUNK: usize = 64;
        let changes = |byte: u8, next: u8| {
            let blanks = (byte == b'\t') | (byte == b' ') & is_blank(next);
            (byte == b'\r') & (next == b'\n') | blanks & !strict
        };
        let length = text.len();
        // The extra byte gives the last one something to be followed by.
        text.push(0);
        let mut kept = 0;
        for start in (0..length).step_by(CHUNK) {
            let end = length.min(start + CHUNK);
            // Written without branches, so that it compiles to vector instructions.
            let pairs = text[start..end].iter().zip(&text[start + 1..=end]);
            if !pairs.fold(false, |any, (&byte, &next)| any | changes(byte, next)) {
                if kept != start {
                    text.copy_within(start..end, kept);
                }
                kept += end - start;
                continue;
            }
            for at in start..end {
                let (byte, next) = (text[at], text[at + 1]);
                let blank = is_blank(byte) & !strict;
                text[kept] = if blank { b' ' } else { byte };
                kept += usize::from(!(blank & is_blank(next) | (byte == b'\r') & (next == b'\n')));
            }
        }
        text.truncate(kept);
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
        Fault {
            at,
            message: message.into(),
            status: super::UNUSABLE,
        }
    }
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
