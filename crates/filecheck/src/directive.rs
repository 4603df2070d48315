//! Finds the directives of a check file.

use super::options::Options;
use super::pattern::{self, Extent, Pattern};
use super::regex::Validator;
use super::source::{Cursor, Fault, Source, consumed, is_word_byte, shown};
use super::variables::Variables;
use memchr::memmem::Finder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `CHECK` or, with more than one match, `CHECK-COUNT-n`.
    Plain(u32),
    Next,
    Same,
    Empty,
    Not,
    Dag,
    Label,
    /// Stands after the last directive, to end the range of a `-NOT`.
    End,
}

impl Kind {
    const SUFFIXED: [Kind; 6] = [Kind::Next, Kind::Same, Kind::Empty, Kind::Not, Kind::Dag, Kind::Label];

    pub fn word(self) -> &'static str {
        match self {
            Kind::Plain(1) => "CHECK",
            Kind::Plain(_) => "COUNT",
            Kind::Next => "NEXT",
            Kind::Same => "SAME",
            Kind::Empty => "EMPTY",
            Kind::Not => "NOT",
            Kind::Dag => "DAG",
            Kind::Label => "LABEL",
            Kind::End => "EOF",
        }
    }

    /// Whether it matches after the directive before it. The others are tied to the next one that does.
    pub fn is_ordered(self) -> bool {
        !matches!(self, Kind::Not | Kind::Dag)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Line(usize),
    /// The nth `--implicit-check-not`, from 1.
    Implicit(usize),
}

pub struct Directive<'a> {
    pub kind: Kind,
    pub prefix: &'a str,
    /// Whether it has `{LITERAL}`.
    pub is_verbatim: bool,
    pub pattern: Pattern<'a>,
    pub source: &'a Source,
    /// Where in the source its pattern begins.
    pub at: usize,
    pub origin: Origin,
}

impl Directive<'_> {
    /// Its name in messages.
    pub fn name(&self) -> String {
        let modifier = if self.is_verbatim { "{LITERAL}" } else { "" };
        match self.kind {
            Kind::End => "implicit EOF".to_owned(),
            Kind::Plain(1) => format!("{}{modifier}", self.prefix),
            kind => format!("{}-{}{modifier}", self.prefix, kind.word()),
        }
    }

    pub fn line(&self) -> Option<usize> {
        match self.origin {
            Origin::Line(line) => Some(line),
            Origin::Implicit(_) => None,
        }
    }
}

const IMPLICIT_OPENING: &str = "-implicit-check-not='";

/// A source for messages about one `--implicit-check-not` to point into.
pub fn implicit_source(pattern: &[u8]) -> Source {
    Source::new("command line", [IMPLICIT_OPENING.as_bytes(), pattern, b"'"].concat())
}

pub struct Reader<'a> {
    options: &'a Options,
    validator: Validator,
    pub variables: Variables<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a Options) -> Reader<'a> {
        Reader { options, validator: Validator::default(), variables: Variables::default() }
    }

    /// FileCheck reports a bad `--implicit-check-not` and goes on with the part before the error.
    pub fn implicit(&mut self, source: &'a Source, number: usize) -> (Directive<'a>, Option<Fault<'a>>) {
        let mut directive = Directive {
            kind: Kind::Not,
            prefix: "IMPLICIT-CHECK",
            is_verbatim: false,
            pattern: Pattern::default(),
            source,
            at: IMPLICIT_OPENING.len(),
            origin: Origin::Implicit(number),
        };
        let text = &source.text[directive.at..source.text.len() - 1];
        let fault = self.pattern(&mut directive, text).err();
        (directive, fault)
    }

    /// The directives in order, with a last one of kind `End` if anything is tied to it.
    pub fn file(&mut self, source: &'a Source) -> Result<Vec<Directive<'a>>, Fault<'a>> {
        let options = self.options;
        let mut prefixes = Prefixes::new(options, &source.text);
        let mut directives: Vec<Directive<'a>> = Vec::new();
        let (mut from, mut line, mut counted) = (0, 1, 0);
        let mut any_ordered = false;
        while let Some((start, prefix, is_comment)) = prefixes.next(from) {
            let written = &source.text[start..];
            let mut rest = &written[prefix.len()..];
            let heading = if start > 0 && is_word_byte(source.text[start - 1]) {
                None
            } else if !is_comment {
                heading(written, prefix, &mut rest)?
            } else if rest.eat(":") {
                from = source.offset(rest) + line_length(rest);
                continue;
            } else {
                None
            };
            let Some((kind, is_verbatim)) = heading else {
                from = start + written.iter().take_while(|&&c| is_word_byte(c)).count();
                continue;
            };
            if !options.keeps_margins() {
                rest.skip_blanks();
            }
            line += memchr::memchr_iter(b'\n', &source.text[counted..start]).count();
            counted = start;
            let mut directive = Directive {
                kind,
                prefix,
                is_verbatim,
                pattern: Pattern::default(),
                source,
                at: source.offset(rest),
                origin: Origin::Line(line),
            };
            from = directive.at + line_length(rest);
            self.pattern(&mut directive, &source.text[source.offset(rest)..from])?;
            if kind == Kind::Label && directive.pattern.has_variables() {
                let message = format!("found '{prefix}-LABEL:' with variable definition or use");
                return Err(Fault::new(written, message));
            }
            if matches!(kind, Kind::Next | Kind::Same | Kind::Empty) && !any_ordered {
                let word = kind.word();
                let message = format!("found '{prefix}-{word}' without previous '{prefix}: line");
                return Err(Fault::new(written, message));
            }
            any_ordered |= kind.is_ordered();
            directives.push(directive);
        }
        if !options.implicit_nots.is_empty() || directives.last().is_some_and(|d| !d.kind.is_ordered()) {
            directives.push(Directive {
                kind: Kind::End,
                prefix: "",
                is_verbatim: false,
                pattern: Pattern::default(),
                source,
                at: from,
                origin: Origin::Line(line),
            });
        }
        Ok(directives)
    }

    fn pattern(&mut self, directive: &mut Directive<'a>, mut text: &'a [u8]) -> Result<(), Fault<'a>> {
        if !self.options.keeps_margins() {
            text.drop_trailing_blanks();
        }
        let problem = match (directive.kind, text) {
            (Kind::Empty, []) => {
                directive.pattern.template = b"(\n$)".to_vec();
                return Ok(());
            }
            (Kind::Empty, _) => Some("non-empty check string for empty check"),
            (_, []) => Some("empty check string"),
            _ => None,
        };
        if let Some(problem) = problem {
            let message = format!("found {problem} with prefix '{}:'", directive.prefix);
            return Err(Fault::new(text, message));
        }
        if directive.is_verbatim {
            directive.pattern.literal = Some(text);
            return Ok(());
        }
        let extent = match self.options.full_lines && directive.kind != Kind::Not {
            false => Extent::Part,
            true if self.options.strict_whitespace => Extent::Whole,
            true => Extent::Trimmed,
        };
        let parser = pattern::Parser {
            line: directive.line(),
            pattern: &mut directive.pattern,
            variables: &mut self.variables,
            validator: &mut self.validator,
            groups: 0,
        };
        parser.parse(text, extent)
    }
}

/// The prefixes that should have had a directive and have none, sorted.
pub fn unused_prefixes<'a>(options: &'a Options, directives: &[Directive<'_>]) -> Vec<&'a str> {
    let is_unused = |prefix: &&str| directives.iter().all(|used| used.prefix != *prefix);
    let mut unused: Vec<&str> = options.check_prefixes().filter(is_unused).collect();
    let any_used = unused.len() < options.check_prefixes().count();
    let implicit_suffices = options.has_default_prefix() && !options.implicit_nots.is_empty();
    if implicit_suffices || any_used && options.allow_unused_prefixes {
        unused.clear();
    }
    unused.sort_unstable();
    unused
}

fn line_length(text: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}

/// Reads what follows a prefix, through the colon: the kind, and whether it has `{LITERAL}`.
/// Anything that is neither a directive nor a known slip is ordinary text.
fn heading<'a>(written: &'a [u8], prefix: &str, rest: &mut &'a [u8]) -> Result<Option<(Kind, bool)>, Fault<'a>> {
    let underscore = rest.eat("_");
    let outcome = if underscore || rest.eat("-") { suffix(rest) } else { Ok(Some(Kind::Plain(1))) };
    let outcome = outcome.map(|kind| Some((kind?, modifiers(rest)?)));
    match outcome {
        Ok(None) => Ok(None),
        _ if underscore => {
            let message = format!("misspelled directive '{}'", shown(consumed(written, rest)));
            Err(Fault::new(written, message))
        }
        _ => outcome.map_err(|slip| Fault::new(rest, format!("{slip} on prefix '{prefix}'"))),
    }
}

fn suffix(rest: &mut &[u8]) -> Result<Option<Kind>, &'static str> {
    if rest.eat("COUNT-") {
        let negative = rest.starts_with(b"-") && rest.get(1).is_some_and(u8::is_ascii_digit) && rest.eat("-");
        let count = rest.eat_number::<i64>().and_then(|n| i32::try_from(n).ok());
        return match (count, rest.first()) {
            (Some(count @ 1..), Some(b':' | b'{')) if !negative => Ok(Some(Kind::Plain(count.unsigned_abs()))),
            _ => Err("invalid count in -COUNT specification"),
        };
    }
    let start = *rest;
    let word = |rest: &mut &[u8]| Kind::SUFFIXED.into_iter().find(|kind| rest.eat(kind.word()));
    let kind = word(rest);
    let mut further = *rest;
    if further.eat("-")
        && let (Some(Kind::Not), Some(other)) | (Some(other), Some(Kind::Not)) = (kind, word(&mut further))
        && !matches!(other, Kind::Not | Kind::Label)
        && further.eat(":")
    {
        *rest = start;
        return Err("unsupported -NOT combo");
    }
    Ok(kind)
}

/// Reads `:` or `{LITERAL}:`, and tells which.
fn modifiers(rest: &mut &[u8]) -> Option<bool> {
    if rest.eat(":") {
        return Some(false);
    }
    let is_space = |byte: u8| byte.is_ascii_whitespace() || byte == b'\x0b';
    let mut separator = "{";
    while rest.eat(separator) {
        rest.eat_while(is_space);
        if !rest.eat("LITERAL") {
            return None;
        }
        rest.eat_while(is_space);
        separator = ",";
    }
    (separator == "," && rest.eat("}:")).then_some(true)
}

/// Finds check and comment prefixes, reading the text once for each.
struct Prefixes<'a> {
    text: &'a [u8],
    searches: Vec<PrefixSearch<'a>>,
}

struct PrefixSearch<'a> {
    prefix: &'a str,
    is_comment: bool,
    finder: Finder<'a>,
    next: Option<usize>,
}

impl<'a> Prefixes<'a> {
    fn new(options: &'a Options, text: &'a [u8]) -> Prefixes<'a> {
        let checks = options.check_prefixes().map(|prefix| (prefix, false));
        let comments = options.comment_prefixes().map(|prefix| (prefix, true));
        let searches = checks.chain(comments).map(|(prefix, is_comment)| {
            let finder = Finder::new(prefix);
            PrefixSearch { prefix, is_comment, next: finder.find(text), finder }
        });
        Prefixes { text, searches: searches.collect() }
    }

    /// The first prefix at or after `from`, the longest if several begin there: where, which, and whether a comment's.
    fn next(&mut self, from: usize) -> Option<(usize, &'a str, bool)> {
        let found = self.searches.iter_mut().filter_map(|search| {
            if search.next? < from {
                search.next = search.finder.find(&self.text[from..]).map(|offset| from + offset);
            }
            Some((search.next?, search.prefix, search.is_comment))
        });
        found.min_by_key(|(at, prefix, _)| (*at, std::cmp::Reverse(prefix.len())))
    }
}
