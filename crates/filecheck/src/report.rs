//! What is said about each search: a message now, a mark for the input dump, or both.

use super::directive::{Directive, Kind};
use super::dump::{Mark, Meaning};
use super::options::{Dump, Options};
use super::pattern::Capture;
use super::printer::{Printer, Severity};
use super::similar;
use super::source::{Fault, Source, shown};
use super::variables::Variables;
use std::fmt::Write;
use std::ops::Range;

/// One search.
pub struct Attempt<'a, 'v> {
    pub directive: &'a Directive<'a>,
    /// What matched, or else what was searched.
    pub range: Range<usize>,
    /// Which of a `-COUNT`'s matches.
    pub nth: u32,
    pub variables: &'v Variables<'a>,
}

/// A remark on a part of the input.
type Note = (Range<usize>, String);

impl Attempt<'_, '_> {
    fn summary(&self, result: &str) -> String {
        let kind = self.directive.kind;
        let role = if kind == Kind::Not { "excluded" } else { "expected" };
        let summary = format!("{}: {role} string {result} in input", self.directive.name());
        match kind {
            Kind::Plain(count @ 2..) => format!("{summary} ({} out of {count})", self.nth),
            _ => summary,
        }
    }

    fn substitutions(&self) -> Vec<Note> {
        let notes = self.directive.pattern.substitutions.iter().filter_map(|substitution| {
            let mut value = Vec::new();
            substitution.write(self.variables, &mut value).is_empty().then(|| {
                let note = format!("with {} equal to {}", quoted(substitution.text), quoted(&value));
                (self.range.start..self.range.start, note)
            })
        });
        notes.collect()
    }
}

pub struct Reporter<'a, 'w> {
    options: &'a Options,
    input: &'a Source,
    printer: &'a mut Printer<'w>,
    /// `None` when there will be no dump.
    marks: Option<Vec<Mark<'a>>>,
}

impl<'a, 'w> Reporter<'a, 'w> {
    pub fn new(options: &'a Options, input: &'a Source, printer: &'a mut Printer<'w>) -> Self {
        Reporter { options, input, printer, marks: (options.dump() != Dump::Never).then(Vec::new) }
    }

    pub fn into_parts(self) -> (Vec<Mark<'a>>, &'a mut Printer<'w>) {
        (self.marks.unwrap_or_default(), self.printer)
    }

    /// `group` tells where each group of the match lies.
    pub fn found(&mut self, attempt: Attempt<'a, '_>, group: impl Fn(usize) -> Option<Range<usize>>) {
        let directive = attempt.directive;
        let (meaning, severity) = match directive.kind {
            Kind::Not => (Meaning::Forbidden, Severity::Error),
            Kind::End if !self.options.very_verbose => return,
            _ if !self.options.verbose() => return,
            _ => (Meaning::Matched, Severity::Remark),
        };
        let mut notes = attempt.substitutions();
        let name = |capture: &Capture| attempt.variables.get(capture.variable).name;
        let captures = directive.pattern.captures.iter();
        let mut captures: Vec<_> = captures.filter_map(|c| Some((group(c.group)?, c))).collect();
        captures.sort_by_key(|(range, c)| (range.start, c.format.is_some(), name(c)));
        for (range, capture) in captures {
            notes.push((range, format!("captured var \"{}\"", shown(name(capture)))));
        }
        self.mark(directive, meaning, &attempt.range, &notes);
        if self.prints(severity) {
            self.headline(directive, severity, &attempt.summary("found"));
            self.note(attempt.range, "found here");
            self.notes(notes);
        }
    }

    /// `faults` are the substitutions with no value, which kept the search from being made.
    pub fn not_found(&mut self, attempt: Attempt<'a, '_>, faults: &[Fault<'_>]) {
        let directive = attempt.directive;
        let (meaning, severity) = match directive.kind {
            _ if !faults.is_empty() => (Meaning::Invalid, Severity::Error),
            Kind::Not if !self.options.very_verbose => return,
            Kind::Not => (Meaning::RightlyAbsent, Severity::Remark),
            _ => (Meaning::Missing, Severity::Error),
        };
        let start = attempt.range.start..attempt.range.start;
        let mut notes: Vec<Note> = faults.iter().map(|f| (start.clone(), f.message.clone())).collect();
        notes.extend(attempt.substitutions());
        self.mark(directive, meaning, &attempt.range, &notes);
        if !self.prints(severity) {
            return;
        }
        for fault in faults {
            self.printer.fault(directive.source, fault);
        }
        if faults.is_empty() {
            self.headline(directive, severity, &attempt.summary("not found"));
            self.note(start, "scanning from here");
        }
        self.notes(notes.split_off(faults.len()));
        let example = directive.pattern.literal.unwrap_or(&directive.pattern.template);
        if directive.kind != Kind::Not
            && let Some(offset) = similar::find(example, &self.input.text[attempt.range.clone()])
        {
            let at = attempt.range.start + offset;
            self.mark(directive, Meaning::Similar, &(at..at), &[]);
            self.note(at..at, "possible intended match here");
        }
    }

    /// `next_line` is where the line after the previous match starts, if `matched` is not before it.
    pub fn wrong_line(
        &mut self,
        directive: &'a Directive<'a>,
        previous_end: usize,
        matched: Range<usize>,
        next_line: Option<usize>,
    ) {
        let problem = match (directive.kind, next_line) {
            (Kind::Same, _) => "is not on the same line as the previous match",
            (_, None) => "is on the same line as previous match",
            (_, Some(_)) => "is not on the line after the previous match",
        };
        let message = format!("{}-{}: {problem}", directive.prefix, directive.kind.word());
        self.headline(directive, Severity::Error, &message);
        self.note(matched.start..matched.start, "'next' match was here");
        self.note(previous_end..previous_end, "previous match ended here");
        if let Some(at) = next_line.filter(|_| directive.kind != Kind::Same) {
            self.note(at..at, "non-matching line after previous match is here");
        }
        if self.options.verbose() {
            self.revise(directive, Meaning::WrongLine);
        } else {
            self.mark(directive, Meaning::WrongLine, &matched, &[]);
        }
    }

    /// The match just reported overlaps `earlier`.
    pub fn discarded(&mut self, directive: &Directive<'_>, earlier: Range<usize>) {
        self.revise(directive, Meaning::Discarded);
        if self.prints(Severity::Remark) {
            self.note(earlier, "match discarded, overlaps earlier DAG match here");
        }
    }

    pub fn over_limit(&mut self, directive: &Directive<'_>, why: &str) {
        let message = format!("{}: cannot be checked: {why}", directive.name());
        self.headline(directive, Severity::Error, &message);
    }

    /// Remarks go into the dump instead, if there may be one.
    fn prints(&self, severity: Severity) -> bool {
        severity == Severity::Error || self.marks.is_none()
    }

    fn headline(&mut self, directive: &Directive<'_>, severity: Severity, text: &str) {
        self.printer.message(directive.source, directive.at..directive.at, severity, text);
    }

    fn note(&mut self, range: Range<usize>, text: &str) {
        self.printer.message(self.input, range, Severity::Note, text);
    }

    fn notes(&mut self, notes: Vec<Note>) {
        for (range, text) in notes {
            self.note(range, &text);
        }
    }

    fn mark(&mut self, directive: &'a Directive<'a>, meaning: Meaning, range: &Range<usize>, notes: &[Note]) {
        let Some(marks) = &mut self.marks else { return };
        let notes = notes.iter().map(|(range, note)| (range, Some(note.clone())));
        marks.extend([(range, None)].into_iter().chain(notes).map(|(range, note)| Mark {
            directive,
            meaning,
            range: range.clone(),
            note,
        }));
    }

    /// Changes the meaning of the good match just marked, and of its notes.
    fn revise(&mut self, directive: &Directive<'_>, meaning: Meaning) {
        let latest = self.marks.iter_mut().flatten().rev();
        latest
            .take_while(|mark| std::ptr::eq(mark.directive, directive) && mark.meaning == Meaning::Matched)
            .for_each(|mark| mark.meaning = meaning);
    }
}

/// As a C string literal.
fn quoted(text: &[u8]) -> String {
    let mut quoted = String::from('"');
    for &byte in text {
        match byte {
            b'\\' | b'"' | b'\t' | b'\n' => quoted.extend(byte.escape_ascii().map(char::from)),
            b' '..=b'~' => quoted.push(char::from(byte)),
            _ => _ = write!(quoted, "\\{byte:03o}"),
        }
    }
    quoted + "\""
}
