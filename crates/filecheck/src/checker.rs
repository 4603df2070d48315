//! Matches directives against the input: where each may match, and what follows from it.

use super::directive::{Directive, Kind};
use super::options::Options;
use super::regex::{Halt, Searcher};
use super::report::{Attempt, Reporter};
use super::source::Fault;
use super::variables::Variables;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// Why checking does not go on. Whatever there was to say has been reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// Later labelled blocks are still checked.
    Mismatch,
    Halted,
}

/// What one search gave.
enum Outcome<'a> {
    Found(Range<usize>),
    Absent,
    /// A substitution has no value.
    Invalid(Vec<Fault<'a>>),
}

pub struct Checker<'a, 'r, 'w> {
    pub options: &'a Options,
    pub input: &'a [u8],
    pub implicit_nots: &'a [Directive<'a>],
    pub variables: Variables<'a>,
    pub searcher: Searcher<'a>,
    pub reporter: &'r mut Reporter<'a, 'w>,
    /// The last pattern's regular expression, after substitution.
    pub regex: Vec<u8>,
}

impl<'a> Checker<'a, '_, '_> {
    /// Labels are found first, and cut the input into blocks that are checked one by one.
    pub fn run(&mut self, directives: &'a [Directive<'a>]) -> Result<(), Failure> {
        let mut verdict = Ok(());
        let mut from = 0;
        let blocks = directives.split_inclusive(|directive| directive.kind == Kind::Label);
        for (index, block) in blocks.enumerate() {
            let mut range = from..self.input.len();
            if let Some(label) = block.last().filter(|last| last.kind == Kind::Label) {
                range.end = self.expect(label, range.clone(), 1)?.end;
                from = range.end;
            }
            if index > 0 && self.options.scoped_variables {
                self.variables.end_scope();
            }
            match self.block(block, range) {
                Err(Failure::Halted) => return Err(Failure::Halted),
                outcome => verdict = verdict.and(outcome),
            }
        }
        verdict
    }

    fn block(&mut self, directives: &'a [Directive<'a>], mut range: Range<usize>) -> Result<(), Failure> {
        for step in directives.split_inclusive(|directive| directive.kind.is_ordered()) {
            let Some((ordered, mut tied)) = step.split_last() else {
                continue;
            };
            // Each run of `-NOT`s guards the gap before the next match: of a `-DAG` group, or the ordered one.
            let mut implicit = self.implicit_nots;
            loop {
                let nots = take_run(&mut tied, Kind::Not);
                let group = take_run(&mut tied, Kind::Dag);
                let matched = match group {
                    [] => self.ordered(ordered, range.clone())?,
                    _ => self.group(group, range.clone())?,
                };
                let nots = std::mem::take(&mut implicit).iter().chain(nots);
                self.forbid(nots, range.start..matched.start)?;
                range.start = matched.end;
                if group.is_empty() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Takes the first match, and only then asks whether it is on the right line.
    fn ordered(&mut self, directive: &'a Directive<'a>, range: Range<usize>) -> Result<Range<usize>, Failure> {
        let mut matched = self.expect(directive, range.clone(), 1)?;
        let wanted = match directive.kind {
            Kind::Plain(count) => {
                for nth in 2..=count {
                    matched.end = self.expect(directive, matched.end..range.end, nth)?.end;
                }
                return Ok(matched);
            }
            Kind::Same => 0,
            Kind::Next | Kind::Empty => 1,
            _ => return Ok(matched),
        };
        let gap = &self.input[range.start..matched.start];
        let first_break = after_line_break(gap);
        let breaks = first_break.map_or(0, |end| 1 + usize::from(after_line_break(&gap[end..]).is_some()));
        if breaks == wanted {
            return Ok(matched);
        }
        let line_between = first_break.map(|end| range.start + end);
        self.reporter.wrong_line(directive, range.start, matched, line_between);
        Err(Failure::Mismatch)
    }

    /// Each `-DAG` takes its first match that overlaps no earlier one. Returns the span of them all.
    fn group(&mut self, group: &'a [Directive<'a>], range: Range<usize>) -> Result<Range<usize>, Failure> {
        // As end and start.
        let mut taken = BTreeSet::new();
        // Where a pattern that comes again can begin, so that many copies of one do not cost their square.
        let mut resumes: HashMap<(Option<&[u8]>, Vec<u8>), usize> = HashMap::new();
        let (mut first, mut last) = (range.end, range.start);
        for directive in group {
            let pattern = &directive.pattern;
            let feeds_itself = !pattern.captures.is_empty() && !pattern.substitutions.is_empty();
            let mut resume = None;
            let worthwhile = group.len() > 16 && !self.options.very_verbose;
            if worthwhile && !feeds_itself && self.expand(directive).is_ok() {
                let key = (pattern.literal, self.regex.clone());
                resume = Some(resumes.entry(key).or_insert(range.start));
            }
            let mut from = resume.as_deref().copied().unwrap_or(range.start);
            let matched = loop {
                let matched = self.require(directive, from..range.end, 1)?;
                let next = taken.range((matched.start + 1, 0)..).next();
                let overlapped = next.filter(|(_, start)| *start < matched.end);
                let Some(&(end, start)) = overlapped.filter(|_| !self.options.allow_dag_overlap) else {
                    break matched;
                };
                // A match that begins before what it overlaps could later run into something else first.
                match resume.as_deref_mut() {
                    Some(resume) if start <= matched.start => *resume = end,
                    _ => resume = None,
                }
                if self.options.very_verbose {
                    self.report_match(directive, matched, 1);
                    self.reporter.discarded(directive, start..end);
                }
                from = end;
            };
            self.report_match(directive, matched.clone(), 1);
            taken.insert((matched.end, matched.start));
            (first, last) = (first.min(matched.start), last.max(matched.end));
        }
        Ok(first..last)
    }

    /// Reports every one that matches, not only the first.
    fn forbid(&mut self, nots: impl Iterator<Item = &'a Directive<'a>>, gap: Range<usize>) -> Result<(), Failure> {
        let mut verdict = Ok(());
        for directive in nots {
            let outcome = self.search(directive, gap.clone())?;
            if !matches!(outcome, Outcome::Absent) {
                verdict = Err(Failure::Mismatch);
            }
            match outcome {
                Outcome::Found(matched) => self.report_match(directive, matched, 1),
                Outcome::Invalid(faults) => self.report_absence(directive, gap.clone(), 1, &faults),
                Outcome::Absent => self.report_absence(directive, gap.clone(), 1, &[]),
            }
        }
        verdict
    }

    /// Finds and reports the `nth` match of a directive that must match.
    fn expect(&mut self, directive: &'a Directive<'a>, range: Range<usize>, nth: u32) -> Result<Range<usize>, Failure> {
        let matched = self.require(directive, range, nth)?;
        self.report_match(directive, matched.clone(), nth);
        Ok(matched)
    }

    /// The same, but reports only failure.
    fn require(
        &mut self,
        directive: &'a Directive<'a>,
        range: Range<usize>,
        nth: u32,
    ) -> Result<Range<usize>, Failure> {
        let faults = match self.search(directive, range.clone())? {
            Outcome::Found(matched) => return Ok(matched),
            Outcome::Absent => Vec::new(),
            Outcome::Invalid(faults) => faults,
        };
        self.report_absence(directive, range, nth, &faults);
        Err(Failure::Mismatch)
    }

    /// Any match sets the pattern's variables, even one that is forbidden or then discarded.
    fn search(&mut self, directive: &'a Directive<'a>, range: Range<usize>) -> Result<Outcome<'a>, Failure> {
        let pattern = &directive.pattern;
        if directive.kind == Kind::End {
            return Ok(Outcome::Found(range.end..range.end));
        }
        if let Some(literal) = pattern.literal {
            self.searcher.load_literal(literal);
        } else {
            if let Err(faults) = self.expand(directive) {
                return Ok(Outcome::Invalid(faults));
            }
            match self.searcher.load_regex(&self.regex) {
                Ok(()) => {}
                Err(why) if super::regex::is_limit(why) => return Err(self.give_up(directive, why)),
                // Valid parts can make an invalid whole, as an empty variable alone does. It matches nothing.
                Err(_) => return Ok(Outcome::Absent),
            }
        }
        let mut matched = match self.searcher.find(range) {
            Ok(Some(matched)) => matched,
            Ok(None) => return Ok(Outcome::Absent),
            Err(Halt::Stopped) => return Err(Failure::Halted),
            Err(Halt::TooCostly) => {
                return Err(self.give_up(directive, "matching it takes more than the limit on memory"));
            }
        };
        for capture in &pattern.captures {
            let text = &self.input[self.searcher.group(capture.group).unwrap_or(0..0)];
            match capture.format {
                Some(format) => match format.read(text) {
                    Some(value) => self.variables.set_number(capture.variable, value),
                    None => return Err(self.give_up(directive, super::number::TOO_LONG)),
                },
                None => self.variables.set_text(capture.variable, text),
            }
        }
        // The pattern of `-EMPTY` begins with the newline before the empty line.
        matched.start += usize::from(directive.kind == Kind::Empty);
        Ok(Outcome::Found(matched))
    }

    /// Puts the directive's regular expression, as it is now, into `self.regex`.
    fn expand(&mut self, directive: &'a Directive<'a>) -> Result<(), Vec<Fault<'a>>> {
        // An `--implicit-check-not` has no line, and sees that of the last directive with a substitution.
        if !directive.pattern.substitutions.is_empty() {
            self.variables.line = directive.line().or(self.variables.line);
        }
        directive.pattern.expand(&self.variables, &mut self.regex)
    }

    fn give_up(&mut self, directive: &Directive<'_>, why: &str) -> Failure {
        self.reporter.over_limit(directive, why);
        Failure::Halted
    }

    /// Must come before the next search, which forgets where the captures were.
    fn report_match(&mut self, directive: &'a Directive<'a>, range: Range<usize>, nth: u32) {
        let attempt = Attempt { directive, range, nth, variables: &self.variables };
        self.reporter.found(attempt, |group| self.searcher.group(group));
    }

    fn report_absence(&mut self, directive: &'a Directive<'a>, range: Range<usize>, nth: u32, faults: &[Fault<'_>]) {
        let attempt = Attempt { directive, range, nth, variables: &self.variables };
        self.reporter.not_found(attempt, faults);
    }
}

fn take_run<'a>(directives: &mut &'a [Directive<'a>], kind: Kind) -> &'a [Directive<'a>] {
    let length = directives.iter().take_while(|next| next.kind == kind).count();
    directives.split_off(..length).unwrap_or_default()
}

/// Where the first line break of `text` ends. A lone CR is one, and so is LF then CR.
fn after_line_break(text: &[u8]) -> Option<usize> {
    let start = memchr::memchr2(b'\n', b'\r', text)?;
    Some(match text[start..] {
        [b'\n', b'\r', ..] | [b'\r', b'\n', ..] => start + 2,
        _ => start + 1,
    })
}
