//! POSIX extended regular expressions on bytes, with FileCheck's dialect and its leftmost-longest rule.
//!
//! A check file has many patterns and uses most of them once, so compiling has to cost next to nothing.
//! Hence no automaton is built: literals find the places worth trying, and a backtracking matcher that
//! never repeats a choice tries them.

mod compile;
mod index;
mod matcher;
mod program;
mod set;
mod visited;

pub use compile::is_limit;
use index::Index;
use matcher::Matcher;
use memchr::memmem::Finder;
use program::Program;
use std::ops::Range;

/// The highest group that a back reference can name.
pub const MAX_REFERENCED: usize = 20;

/// Why a regular expression was refused.
pub type Invalid = &'static str;

/// Why a search ended with no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Stopped,
    /// The matcher reached its limit on memory.
    TooCostly,
}

/// Appends a regular expression that matches `text` and nothing else.
pub fn escape(text: &[u8], regex: &mut Vec<u8>) {
    for piece in text.split_inclusive(|&byte| compile::is_special(byte)) {
        match piece {
            [plain @ .., last] if compile::is_special(*last) => {
                regex.extend_from_slice(plain);
                regex.extend_from_slice(&[b'\\', *last]);
            }
            _ => regex.extend_from_slice(piece),
        }
    }
}

/// Checks regular expressions without running them.
#[derive(Default)]
pub struct Validator(Program);

impl Validator {
    /// The number of groups in `source`.
    pub fn groups(&mut self, source: &[u8]) -> Result<usize, Invalid> {
        compile::regex(source, false, &mut self.0).map(|()| self.0.groups)
    }
}

/// Counts work, roughly in bytes read, and now and then asks whether to stop.
struct Meter<'a> {
    stopped: &'a dyn Fn() -> bool,
    spent: usize,
}

impl Meter<'_> {
    #[inline]
    fn spend(&mut self, work: usize) -> Result<(), Halt> {
        self.spent += work;
        if self.spent > 1 << 18 {
            self.spent = 0;
            if (self.stopped)() {
                return Err(Halt::Stopped);
            }
        }
        Ok(())
    }
}

/// One text twice: as programs see it (in lower case, if case is ignored), and as it is.
#[derive(Clone, Copy)]
struct Text<'a> {
    folded: &'a [u8],
    exact: &'a [u8],
}

/// Searches one input for one pattern after another.
pub struct Searcher<'a> {
    text: &'a [u8],
    lower_case: Option<Vec<u8>>,
    program: Program,
    matcher: Matcher,
    /// Where the text began that the matcher last saw.
    origin: usize,
    meter: Meter<'a>,
    /// Bytes passed over by all searches so far.
    scanned: usize,
    index: Option<Index>,
}

impl<'a> Searcher<'a> {
    pub fn new(text: &'a [u8], ignore_case: bool, stopped: &'a dyn Fn() -> bool) -> Searcher<'a> {
        Searcher {
            text,
            lower_case: ignore_case.then(|| text.to_ascii_lowercase()),
            program: Program::default(),
            matcher: Matcher::default(),
            origin: 0,
            meter: Meter { stopped, spent: 0 },
            scanned: 0,
            index: None,
        }
    }

    /// Makes `text`, which is not empty, the pattern to find.
    pub fn load_literal(&mut self, text: &[u8]) {
        compile::literal(text, self.lower_case.is_some(), &mut self.program);
    }

    /// Makes `source` the pattern to find. After an error there is none.
    pub fn load_regex(&mut self, source: &[u8]) -> Result<(), Invalid> {
        compile::regex(source, self.lower_case.is_some(), &mut self.program)
    }

    /// The leftmost-longest match in `range`, whose ends count as the ends of a line.
    pub fn find(&mut self, range: Range<usize>) -> Result<Option<Range<usize>>, Halt> {
        if self.index.is_none() && self.text.len() > 16 * index::BLOCK {
            // Building the index costs about as much as this many scans.
            if self.scanned / 16 > self.text.len() {
                let folded = self.lower_case.as_deref().unwrap_or(self.text);
                self.index = Some(Index::new(folded, &mut self.meter)?);
            }
        }
        let mut wanted = Vec::new();
        if self.index.is_some() && self.program.within_line && range.len() > 2 * index::BLOCK {
            let literals = self.program.required.iter().cloned();
            wanted.extend(literals.flat_map(|bytes| index::buckets(&self.program.bytes[bytes])));
        }
        if wanted.is_empty() {
            return self.scan(range);
        }
        let mut rest = range;
        while let Some(index) = &self.index
            && let Some(block) = index.first_candidate(&mut wanted, rest.clone())
        {
            rest.start = block.end;
            if let Some(found) = self.scan(block)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// What an outermost group of the last match covered.
    pub fn group(&self, group: usize) -> Option<Range<usize>> {
        let span = self.matcher.group(group)?;
        Some(self.origin + span.start..self.origin + span.end)
    }

    fn scan(&mut self, range: Range<usize>) -> Result<Option<Range<usize>>, Halt> {
        let text = Text {
            folded: &self.lower_case.as_deref().unwrap_or(self.text)[range.clone()],
            exact: &self.text[range.clone()],
        };
        let found = leftmost(&self.program, text, &mut self.matcher, &mut self.meter)?;
        let scanned = found.as_ref().map_or(range.len(), |found| found.end);
        self.scanned = self.scanned.saturating_add(scanned);
        self.meter.spend(scanned + self.program.ops.len() * 16)?;
        self.origin = range.start;
        Ok(found.map(|found| range.start + found.start..range.start + found.end))
    }
}

/// Tries each position at which a match may begin: those up to the pattern's longest literal, on its line.
fn leftmost(
    program: &Program,
    text: Text<'_>,
    matcher: &mut Matcher,
    meter: &mut Meter<'_>,
) -> Result<Option<Range<usize>>, Halt> {
    let bytes = text.folded;
    let literals = program.required.iter().enumerate();
    let longest = literals.rev().max_by_key(|(_, literal)| literal.len());
    let leads = program.starts_with_literal && matches!(longest, Some((0, _)));
    let finder = longest.map(|(_, literal)| Finder::new(&program.bytes[literal.clone()]));
    let first_bytes = if leads { None } else { program.first_bytes() };
    matcher.reset(program);
    let mut from = 0;
    while from <= bytes.len() {
        let last = match finder.as_ref().map(|finder| finder.find(&bytes[from..])) {
            None => bytes.len(),
            Some(None) => break,
            Some(Some(offset)) => from + offset,
        };
        if leads {
            from = last;
        } else if finder.is_some() && program.within_line {
            from += memchr::memrchr(b'\n', &bytes[from..last]).map_or(0, |newline| newline + 1);
        }
        for start in from..=last {
            let may_begin = |first: &set::ByteSet| bytes.get(start).is_some_and(|&c| first.contains(c));
            if first_bytes.as_ref().is_none_or(may_begin)
                && let Some(end) = matcher.attempt(program, text, start, meter)?
            {
                return Ok(Some(start..end));
            }
        }
        from = last + 1;
    }
    Ok(None)
}
