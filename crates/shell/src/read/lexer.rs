//! Quotes, escapes and the ends of words, for every shell whose lines rlit reads.

use rlit_base::dialect::Dialect;

/// Which shell a text is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grammar {
    Internal(Dialect),
    Posix,
    /// A test's line, which either of the two may run.
    #[default]
    Either,
}

impl Grammar {
    /// On Windows a backslash separates folders.
    fn has_escapes(self, in_quotes: bool) -> bool {
        !cfg!(windows) || self == Grammar::Posix || (in_quotes && self != Grammar::Either)
    }

    /// Whether a backslash before `c` is dropped inside double quotes.
    fn escapes_in_quotes(self, c: char) -> bool {
        match self {
            Grammar::Internal(dialect) => matches!(c, '"' | '\\') || (c == '$' && dialect.since(22)),
            Grammar::Posix | Grammar::Either => matches!(c, '"' | '\\' | '$' | '`'),
        }
    }

    /// Whether a bare `c` ends a word.
    pub fn ends_word(self, c: char) -> bool {
        matches!(c, '|' | '&' | ';' | '<' | '>')
            || match self {
                Grammar::Internal(_) => is_space(c),
                Grammar::Posix => matches!(c, ' ' | '\t' | '\n' | '(' | ')'),
                Grammar::Either => c.is_whitespace() || matches!(c, '(' | ')' | '`'),
            }
    }
}

/// White space as Python, and so lit, sees it.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

/// What a character is to the shell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Neither quoted nor escaped, so it may be a blank, an operator or a wildcard.
    Bare,
    /// A quote or a backslash that is no part of the word's text.
    Mark,
    /// In double quotes, where a POSIX shell still expands `$` and backquotes.
    InDoubleQuotes,
    Literal,
    /// Literal, as is the backslash before it, which turned out to escape nothing.
    WithBackslash,
}

/// Where a text stands after the characters fed so far. By default it is a line for either shell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quoting {
    grammar: Grammar,
    /// The quote that is not closed yet.
    pub open: Option<char>,
    /// The last character was a backslash that acts on the next.
    pub(super) escaped: bool,
}

impl Quoting {
    pub(super) fn new(grammar: Grammar) -> Quoting {
        Quoting { grammar, ..Quoting::default() }
    }

    pub fn feed(&mut self, c: char) -> Meaning {
        if std::mem::take(&mut self.escaped) {
            let keeps_backslash = self.open.is_some() && !self.grammar.escapes_in_quotes(c);
            return if keeps_backslash { Meaning::WithBackslash } else { Meaning::Literal };
        }
        match (self.open, c) {
            (Some(quote), _) if c == quote => self.open = None,
            (None, '\'' | '"') => self.open = Some(c),
            (None | Some('"'), '\\') if self.grammar.has_escapes(self.open.is_some()) => self.escaped = true,
            (None, _) => return Meaning::Bare,
            (Some('"'), _) => return Meaning::InDoubleQuotes,
            (Some(_), _) => return Meaning::Literal,
        }
        Meaning::Mark
    }
}

/// A word, as far as it has been read.
#[derive(Debug)]
pub struct Lexeme {
    /// Its position in the text.
    pub start: usize,
    /// Without quotes.
    pub text: String,
    pub quoting: Quoting,
}

pub struct Lexer<'a> {
    text: &'a str,
    pub at: usize,
    pub grammar: Grammar,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, grammar: Grammar) -> Lexer<'a> {
        Lexer { text, at: 0, grammar }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The text as it was written, from `start` to here.
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    /// Moves past `start`, if it comes next.
    pub fn take(&mut self, start: &str) -> bool {
        let found = self.rest().starts_with(start);
        self.at += if found { start.len() } else { 0 };
        found
    }

    /// Moves past the first of `spellings` that comes next.
    pub fn take_any(&mut self, spellings: &[&'static str]) -> Option<&'static str> {
        spellings.iter().copied().find(|spelling| self.take(spelling))
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let start = self.at;
        self.at = self.text.len() - self.rest().trim_start_matches(is_wanted).len();
        self.since(start)
    }

    /// Moves past the next `end`, or to the end of the text, and returns what came before it.
    pub fn until(&mut self, end: &str) -> &'a str {
        let (before, after) = self.rest().split_once(end).unwrap_or((self.rest(), ""));
        self.at = self.text.len() - after.len();
        before
    }

    pub fn skip_rest(&mut self) {
        self.at = self.text.len();
    }

    /// An empty word that starts here.
    pub fn begin_word(&self) -> Lexeme {
        Lexeme { start: self.at, text: String::new(), quoting: Quoting::new(self.grammar) }
    }

    /// Reads on to the end of the word. In a POSIX script it also stops before each `$` or backquote that expands.
    pub fn extend(&mut self, word: &mut Lexeme) {
        for c in self.rest().chars() {
            let expands = self.grammar == Grammar::Posix && matches!(c, '$' | '`');
            match word.quoting.feed(c) {
                Meaning::Bare if self.grammar.ends_word(c) => return,
                Meaning::Bare | Meaning::InDoubleQuotes if expands => return,
                Meaning::Mark => {}
                Meaning::WithBackslash => word.text.extend(['\\', c]),
                Meaning::Bare | Meaning::InDoubleQuotes | Meaning::Literal => word.text.push(c),
            }
            self.at += c.len_utf8();
        }
    }
}
