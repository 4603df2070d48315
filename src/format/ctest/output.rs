//! Collects what an entry prints: an excerpt for its log, and the text that its expressions are matched against.

use super::properties::{Expression, Properties, TimeoutAfterMatch};
use crate::format::Context;
use crate::os::BoundedOutput;
use std::io;
use std::sync::Arc;

/// How much of a failed entry's output its log keeps, which is also CTest's default.
const LOG_BYTES: usize = 300 << 10;

/// The most output that expressions are matched against.
pub const MATCH_BYTES: usize = 256 << 20;

/// A match of `TIMEOUT_AFTER_MATCH` is looked for after every line, and may begin this far before that line.
const LOOK_BEHIND: usize = 1024;

pub struct Output<'a> {
    excerpt: BoundedOutput,
    /// `None` if the entry has no expressions.
    text: Option<Text>,
    /// Until it has matched.
    timeout_after_match: Option<&'a TimeoutAfterMatch>,
    context: &'a Context<'a>,
}

/// Output as CTest's expressions see it: each line ends in one `\n`, and lines with tags for a dashboard are left out.
#[derive(Default)]
pub struct Text {
    bytes: Vec<u8>,
    /// Where the line that has no end yet begins.
    line_start: usize,
    /// There was more than [`MATCH_BYTES`].
    pub overflowed: bool,
}

pub struct Collected {
    pub excerpt: Vec<u8>,
    pub text: Text,
    /// `TIMEOUT_AFTER_MATCH` replaced the time limit.
    pub limit_was_replaced: bool,
}

impl Text {
    /// Calls `on_line` with the text so far and the start of its last line, for each line that `chunk` completes.
    fn push(&mut self, chunk: &[u8], mut on_line: impl FnMut(&[u8], usize)) {
        self.overflowed |= self.bytes.len() + chunk.len() > MATCH_BYTES;
        if self.overflowed {
            return;
        }
        let mut rest = chunk;
        while let Some(end) = memchr::memchr2(b'\n', b'\0', rest) {
            self.bytes.extend_from_slice(&rest[..end]);
            while self.bytes[self.line_start..].ends_with(b"\r") {
                self.bytes.pop();
            }
            let start = self.line_start;
            self.end_line();
            on_line(&self.bytes, start);
            rest = &rest[end + 1..];
        }
        self.bytes.extend_from_slice(rest);
    }

    fn end_line(&mut self) {
        static TAG: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
            let tags = "(?-u)<CTestDetails>.*</CTestDetails>|<CTestLabel>.*</CTestLabel>";
            regex::bytes::Regex::new(tags).expect("the expression is valid")
        });
        match TAG.is_match(&self.bytes[self.line_start..]) {
            true => self.bytes.truncate(self.line_start),
            false => self.bytes.push(b'\n'),
        }
        self.line_start = self.bytes.len();
    }

    fn finish(&mut self) {
        if self.line_start < self.bytes.len() {
            self.end_line();
        }
    }

    pub fn first_match<'a>(&self, expressions: &'a [Arc<Expression>]) -> Option<&'a str> {
        expressions.iter().find(|it| it.is_match_at(&self.bytes, 0)).map(|it| it.text.as_str())
    }
}

impl<'a> Output<'a> {
    pub fn new(properties: &'a Properties, context: &'a Context<'a>) -> Output<'a> {
        let timeout_after_match = properties.timeout_after_match.as_ref();
        let has_expressions = properties.pass_expressions.is_some()
            || !properties.fail_expressions.is_empty()
            || !properties.skip_expressions.is_empty()
            || timeout_after_match.is_some();
        let text = has_expressions.then(Text::default);
        Output { excerpt: BoundedOutput::new(LOG_BYTES, None), text, timeout_after_match, context }
    }

    pub fn finish(self) -> Collected {
        let mut text = self.text.unwrap_or_default();
        text.finish();
        Collected { excerpt: self.excerpt.finish().text, text, limit_was_replaced: self.timeout_after_match.is_none() }
    }
}

impl io::Write for Output<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.excerpt.push(chunk);
        if let Some(text) = &mut self.text {
            text.push(chunk, |so_far, line_start| {
                let from = line_start.saturating_sub(LOOK_BEHIND);
                let matches =
                    |it: &mut &TimeoutAfterMatch| it.expressions.iter().any(|it| it.is_match_at(so_far, from));
                // A new limit would forgive a timeout that has already happened.
                if let Some(matched) =
                    self.timeout_after_match.take_if(|it| matches(it) && self.context.tree.stopped().is_none())
                {
                    self.context.tree.set_time_limit(matched.limit.map(|limit| self.context.options.lengthened(limit)));
                }
            });
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
