//! Follows what an entry prints: it keeps an excerpt for the log, and matches the entry's expressions as the lines come.

use super::expression::Search;
use super::properties::{Expression, Properties, TimeoutAfterMatch};
use crate::format::Context;
use rlit_os::BoundedOutput;
use std::io;
use std::sync::{Arc, LazyLock};

/// The longest line that expressions are matched against.
pub const MATCH_BYTES: usize = 256 << 20;

pub struct Output<'a> {
    excerpt: BoundedOutput,
    /// The line that has no end yet.
    line: Vec<u8>,
    has_overlong_line: bool,
    /// For the expressions that judge the entry.
    searches: Vec<(&'a Arc<Expression>, Search<'a>)>,
    /// Until it has matched.
    timeout_after_match: Option<(&'a TimeoutAfterMatch, Vec<Search<'a>>)>,
    context: &'a Context<'a>,
}

/// What the entry's expressions found in its output.
pub struct Text {
    matched: Vec<Arc<Expression>>,
    /// A line, or the search for an expression, took more than [`MATCH_BYTES`].
    pub overflowed: bool,
}

pub struct Collected {
    pub excerpt: Vec<u8>,
    pub text: Text,
    /// `TIMEOUT_AFTER_MATCH` replaced the time limit.
    pub limit_was_replaced: bool,
}

impl Text {
    pub fn first_match<'a>(&self, expressions: &'a [Arc<Expression>]) -> Option<&'a str> {
        let has_matched = |it: &&Arc<Expression>| self.matched.iter().any(|matched| Arc::ptr_eq(matched, it));
        expressions.iter().find(has_matched).map(|it| it.text.as_str())
    }
}

impl<'a> Output<'a> {
    /// The excerpt has at most `keep` bytes.
    pub fn new(properties: &'a Properties, keep: usize, context: &'a Context<'a>) -> Output<'a> {
        let judges = properties.pass_expressions.iter().flatten();
        let judges = judges.chain(&properties.fail_expressions).chain(&properties.skip_expressions);
        let with_searches =
            |it: &'a TimeoutAfterMatch| (it, it.expressions.iter().filter_map(|it| it.search()).collect());
        Output {
            excerpt: BoundedOutput::new(keep, None),
            line: Vec::new(),
            has_overlong_line: false,
            searches: judges.filter_map(|it| Some((it, it.search()?))).collect(),
            timeout_after_match: properties.timeout_after_match.as_ref().map(with_searches),
            context,
        }
    }

    /// CTest's expressions see each line with one `\n` after it, and no line that has a tag for a dashboard.
    fn end_line(&mut self) {
        static TAG: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
            let tags = "(?-u)<CTestDetails>.*</CTestDetails>|<CTestLabel>.*</CTestLabel>";
            regex::bytes::Regex::new(tags).expect("the expression is valid")
        });
        if !TAG.is_match(&self.line) {
            self.line.push(b'\n');
            let of_timeout = self.timeout_after_match.iter_mut().flat_map(|(_, searches)| searches);
            self.searches.iter_mut().map(|(_, it)| it).chain(of_timeout).for_each(|search| search.push(&self.line));
        }
        self.line.clear();
    }

    fn replace_time_limit_on_match(&mut self) {
        let Context { tree, options, .. } = self.context;
        // A new limit would forgive a timeout that has already happened.
        let matched = self.timeout_after_match.take_if(|(_, searches)| {
            searches.iter_mut().any(|search| search.has_match() == Some(true)) && tree.stopped().is_none()
        });
        if let Some((property, _)) = matched {
            tree.set_time_limit(property.limit.map(|limit| options.lengthened(limit)));
        }
    }

    pub fn finish(mut self) -> Collected {
        if !self.line.is_empty() {
            self.end_line();
        }
        let mut text = Text { matched: Vec::new(), overflowed: self.has_overlong_line };
        for (expression, mut search) in self.searches {
            match search.has_match() {
                Some(true) => text.matched.push(expression.clone()),
                Some(false) => {}
                None => text.overflowed = true,
            }
        }
        let mut of_timeout = self.timeout_after_match.iter_mut().flat_map(|(_, searches)| searches);
        text.overflowed |= of_timeout.any(|search| search.has_match().is_none());
        Collected { excerpt: self.excerpt.finish().text, text, limit_was_replaced: self.timeout_after_match.is_none() }
    }
}

impl io::Write for Output<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.excerpt.push(chunk);
        self.has_overlong_line |= self.line.len() > MATCH_BYTES;
        if self.has_overlong_line || (self.searches.is_empty() && self.timeout_after_match.is_none()) {
            return Ok(chunk.len());
        }
        let mut rest = chunk;
        while let Some(end) = memchr::memchr2(b'\n', b'\0', rest) {
            self.line.extend_from_slice(&rest[..end]);
            while self.line.pop_if(|last| *last == b'\r').is_some() {}
            self.end_line();
            self.replace_time_limit_on_match();
            rest = &rest[end + 1..];
        }
        self.line.extend_from_slice(rest);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
