//! Finds the directives in a file's bytes.

use rlit_base::text;
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    Run,
    Requires,
    Unsupported,
    Xfail,
    AllowRetries,
    Redefine,
    Define,
}

impl Keyword {
    /// `REDEFINE` comes before `DEFINE`, which it ends with.
    pub const ALL: [Keyword; 7] = {
        use Keyword::*;
        [Run, Requires, Unsupported, Xfail, AllowRetries, Redefine, Define]
    };

    pub fn name(self) -> &'static str {
        ["RUN", "REQUIRES", "UNSUPPORTED", "XFAIL", "ALLOW_RETRIES", "REDEFINE", "DEFINE"][self as usize]
    }
}

/// A line that has a colon.
pub struct Found<'a> {
    pub line: u32,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    /// The leftmost keyword and the rest of its line.
    Directive(Keyword, &'a [u8]),
    /// What stands before the first colon of a line with no keyword.
    Label(&'a [u8]),
}

/// Walks `source` up to its `END.` line. Only lines with a colon are looked at closely.
pub fn scan<'a>(source: &'a [u8], keywords: &'a [Keyword]) -> impl Iterator<Item = Found<'a>> {
    let source = &source[..end_of_directives(source, keywords)];
    let (mut position, mut counted, mut line) = (0, 0, 1u32);
    std::iter::from_fn(move || {
        let (start, colon, end) = loop {
            let colon = position + memchr::memchr(b':', source.get(position..)?)?;
            let (start, end) = line_around(source, colon);
            position = end + 1;
            if !is_claimed_by_end(&source[start..end], keywords) {
                break (start, colon, end);
            }
        };
        line = line.saturating_add(memchr::memchr_iter(b'\n', &source[counted..start]).count() as u32);
        counted = start;
        let content = match leftmost_keyword(&source[start..end], keywords) {
            Some((keyword, colon)) => Content::Directive(keyword, &source[start + colon + 1..end]),
            None => Content::Label(&source[start..colon]),
        };
        Some(Found { line, content })
    })
}

/// `source` with LF for each carriage return that ends a line. In a file that has LF too, one does so only if a
/// directive follows some such carriage return. Otherwise it is text, as in lit.
pub fn with_lf_line_ends(source: &[u8]) -> Cow<'_, [u8]> {
    let hides_directive = |line: &[u8]| {
        let line = line.trim_ascii();
        memchr::memchr(b'\r', line).is_some_and(|at| leftmost_keyword(&line[at..], &Keyword::ALL).is_some())
    };
    let has_cr = memchr::memchr(b'\r', source).is_some();
    let mut source = Cow::Borrowed(source);
    if has_cr && (text::has_cr_line_ends(&source) || source.split(|&byte| byte == b'\n').any(hides_directive)) {
        text::lone_crs_to_lf(source.to_mut());
    }
    source
}

fn line_around(source: &[u8], at: usize) -> (usize, usize) {
    let start = memchr::memrchr(b'\n', &source[..at]).map_or(0, |newline| newline + 1);
    let end = memchr::memchr(b'\n', &source[at..]).map_or(source.len(), |newline| at + newline);
    (start, end)
}

/// The keyword and the position of its colon.
fn leftmost_keyword(line: &[u8], keywords: &[Keyword]) -> Option<(Keyword, usize)> {
    memchr::memchr_iter(b':', line).find_map(|colon| {
        let keyword = keywords.iter().find(|keyword| line[..colon].ends_with(keyword.name().as_bytes()))?;
        Some((*keyword, colon))
    })
}

/// `END.` is a keyword too: even where it stops nothing, it hides a directive to its right.
fn is_claimed_by_end(line: &[u8], keywords: &[Keyword]) -> bool {
    leftmost_keyword(line, keywords).is_some_and(|(_, colon)| line[..colon].windows(4).any(|word| word == b"END."))
}

fn end_of_directives(source: &[u8], keywords: &[Keyword]) -> usize {
    let finder = memchr::memmem::Finder::new(b"END.");
    let mut position = 0;
    while let Some(offset) = finder.find(&source[position..]) {
        let at = position + offset;
        let (start, end) = line_around(source, at);
        if source[at + 4..end].trim_ascii().is_empty() && leftmost_keyword(&source[start..at], keywords).is_none() {
            return start;
        }
        position = end;
    }
    source.len()
}
