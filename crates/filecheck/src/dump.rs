//! `--dump-input`: the input's lines, each above the marks that touch it.

use super::directive::{Directive, Origin};
use super::options::{Filter, Options};
use super::printer::{Printer, Style};
use super::source::Source;
use std::collections::{BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Matched,
    Forbidden,
    WrongLine,
    Discarded,
    RightlyAbsent,
    Missing,
    Invalid,
    Similar,
}

impl Meaning {
    /// The mark's first character, its colour, and the words after it.
    fn look(self) -> (char, Style, &'static str) {
        match self {
            Meaning::Matched => ('^', Style::GREEN, ""),
            Meaning::Forbidden => ('!', Style::RED, "error: no match expected"),
            Meaning::WrongLine => ('!', Style::RED, "error: match on wrong line"),
            Meaning::Discarded => ('!', Style::CYAN, "discard: overlaps earlier match"),
            Meaning::RightlyAbsent => ('X', Style::GREEN, ""),
            Meaning::Missing => ('X', Style::RED, "error: no match found"),
            Meaning::Invalid => ('X', Style::RED, "error: match failed for invalid pattern"),
            Meaning::Similar => ('?', Style::MAGENTA, "possible intended match"),
        }
    }

    fn is_error(self) -> bool {
        !matches!(self, Meaning::Matched | Meaning::Discarded | Meaning::RightlyAbsent)
    }
}

pub struct Mark<'a> {
    pub directive: &'a Directive<'a>,
    pub meaning: Meaning,
    /// In the input.
    pub range: Range<usize>,
    /// Said instead of the meaning's own words.
    pub note: Option<String>,
}

/// A stretch of lines that is left out is shown as this many dots, unless it is no taller than they are.
const DOTS: usize = 3;

struct Dump<'a> {
    input: &'a Source,
    marks: &'a [Mark<'a>],
    /// For each mark.
    labels: Vec<String>,
    lines: Vec<RangeInclusive<usize>>,
    margin: usize,
    highlight: bool,
}

pub fn print(
    input: &Source,
    marks: &[Mark<'_>],
    options: &Options,
    printer: &mut Printer<'_>,
    stopped: &dyn Fn() -> bool,
) {
    let input_lines = input.text.len().checked_sub(1).map_or(0, |last| input.line(last));
    let labels = labels(marks);
    let widest = labels.iter().map(String::len).max().unwrap_or(0);
    let lines = marks
        .iter()
        .map(|Mark { range, .. }| input.line(range.start)..=input.line(range.start.max(range.end.saturating_sub(1))));
    let dump = Dump {
        input,
        marks,
        labels,
        lines: lines.collect(),
        margin: widest.max(input_lines.to_string().len()) + 3,
        highlight: printer.colour && options.verbose(),
    };
    let last_line = dump.lines.iter().fold(input_lines, |last, lines| last.max(*lines.end()));
    let mut wanted = dump.wanted(options).into_iter().peekable();
    let mut waiting: Vec<usize> = (0..marks.len()).collect();
    waiting.sort_by_key(|&mark| std::cmp::Reverse(dump.lines[mark].start()));
    let mut touching = BTreeSet::new();
    // The lines being left out, as long as they are few enough to be shown after all.
    let (mut held, mut held_height) = (Vec::new(), 0);

    printer.plain("Input was:\n<<<<<<\n");
    for line in 1..=last_line + 1 {
        while let Some(mark) = waiting.pop_if(|mark| *dump.lines[*mark].start() == line) {
            touching.insert(mark);
        }
        touching.retain(|&mark| *dump.lines[mark].end() >= line);
        while wanted.next_if(|lines| *lines.end() < line).is_some() {}
        if line <= last_line && !wanted.peek().is_some_and(|lines| lines.contains(&line)) {
            held_height += 1 + touching.len();
            if held_height <= DOTS {
                held.push((line, touching.clone()));
            }
            continue;
        }
        if std::mem::take(&mut held_height) > DOTS {
            held.clear();
            printer.styled(Style::GREY, format!("{:>1$}\n", ".", dump.margin).repeat(DOTS));
        }
        for (line, touching) in held.drain(..) {
            dump.line(line, &touching, printer);
        }
        if line > last_line || stopped() {
            break;
        }
        dump.line(line, &touching, printer);
    }
    printer.plain(">>>>>>\n");
}

/// `check:3`, or `check:3'0` and so on where a directive has several marks.
fn labels(marks: &[Mark<'_>]) -> Vec<String> {
    let key = |mark: &Mark<'_>| (mark.directive.origin, mark.directive.at);
    let mut totals: HashMap<_, (usize, usize)> = HashMap::new();
    for mark in marks {
        totals.entry(key(mark)).or_default().0 += 1;
    }
    let labels = marks.iter().map(|mark| {
        let directive = mark.directive;
        let kind = directive.kind.word().to_ascii_lowercase();
        let label = match directive.origin {
            Origin::Line(_) => format!("{kind}:{}", directive.source.line(directive.at)),
            Origin::Implicit(number) => format!("{kind}:imp{number}"),
        };
        let (total, done) = totals.entry(key(mark)).or_default();
        *done += 1;
        if *total > 1 { format!("{label}'{}", *done - 1) } else { label }
    });
    labels.collect()
}

impl Dump<'_> {
    /// The lines to show, context included, in the order of their starts.
    fn wanted(&self, options: &Options) -> Vec<RangeInclusive<usize>> {
        let (filter, context) = (options.filter(), options.context());
        if filter == Filter::All {
            return vec![1..=usize::MAX];
        }
        let mut wanted: Vec<_> = (self.marks.iter().zip(&self.lines))
            .filter(|(mark, _)| filter != Filter::Error || mark.meaning.is_error())
            .map(|(_, lines)| {
                let last = if filter == Filter::AnnotationFull { lines.end() } else { lines.start() };
                lines.start().saturating_sub(context)..=last.saturating_add(context)
            })
            .collect();
        wanted.sort_by_key(|lines| *lines.start());
        wanted
    }

    fn line(&self, number: usize, touching: &BTreeSet<usize>, printer: &mut Printer<'_>) {
        let starts = self.input.line_starts();
        let start = starts[number - 1];
        let end = starts.get(number).copied().unwrap_or(self.input.text.len());
        let mut text = self.input.text[start..end].to_vec();
        if let Some(newline @ b'\n') = text.last_mut() {
            *newline = b' ';
        }
        let columns = |mark: &Mark<'_>| mark.range.start.saturating_sub(start)..mark.range.end.min(end) - start;

        printer.styled(Style::GREY, format!("{number:>0$}: ", self.margin));
        let mut done = 0;
        if self.highlight {
            let marks = touching.iter().map(|&index| &self.marks[index]);
            let mut matches: Vec<_> = marks.filter(|m| m.meaning == Meaning::Matched).map(columns).collect();
            matches.sort_by_key(|matched| matched.start);
            matches.push(text.len()..text.len());
            for matched in matches {
                if matched.start > done {
                    printer.styled(Style::ON_CYAN, &text[done..matched.start]);
                }
                printer.plain(&text[done.max(matched.start)..done.max(matched.end)]);
                done = done.max(matched.end);
            }
        }
        printer.plain(&text[done..]);
        printer.plain("\n");

        for &index in touching {
            let mark = &self.marks[index];
            let (lead, style, words) = mark.meaning.look();
            let (lead, note) = match &mark.note {
                _ if mark.range.start < start => ('~', ""),
                // Such a note is about the search, not about a place.
                Some(note) if mark.range.is_empty() => (' ', note.as_str()),
                Some(note) => (lead, note.as_str()),
                None => (lead, words),
            };
            let columns = columns(mark);
            let mut row = " ".repeat(columns.start);
            row.push(lead);
            row += &"~".repeat(columns.len().saturating_sub(1));
            if !note.is_empty() {
                row += &" ".repeat(text.len().saturating_sub(row.len()) + 1);
                row += note;
            }
            printer.styled(style, format!("{:1$}  {row}\n", self.labels[index], self.margin));
        }
    }
}
