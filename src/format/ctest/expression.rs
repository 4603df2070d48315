//! CMake's regular expressions, translated for the `regex` crate.
//!
//! The dialect is small: `^ $ . [ ] * + ? | ( )` are special, and a backslash makes any character plain. So `\d` is a
//! `d`, and braces are plain. It works on bytes, `.` matches a newline, and `^` and `$` are the ends of the whole text.

use regex::bytes::{Regex, RegexBuilder};
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use std::fmt::Write;

/// Groups nest no deeper than this. CMake itself accepts only a few dozen groups in all.
const DEPTH_LIMIT: usize = 64;

/// The most memory that the states of one [`Search`] may take.
const STATE_BYTES: usize = 256 << 20;

/// The error says why CMake would refuse the expression.
pub fn compile(expression: impl AsRef<[u8]>) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(&translate(expression.as_ref())?);
    builder.unicode(false).dot_matches_new_line(true).size_limit(usize::MAX).nest_limit(u32::MAX);
    builder.build().map_err(|error| error.to_string())
}

/// As [`compile`], for a [`Search`].
pub fn compile_for_search(expression: &[u8]) -> Result<DFA, String> {
    let syntax = syntax::Config::new().unicode(false).utf8(false).dot_matches_new_line(true).nest_limit(u32::MAX);
    // Clearing the cache would lose the state that a search is in, so it gives up instead.
    let limits = DFA::config().cache_capacity(STATE_BYTES).minimum_cache_clear_count(Some(0));
    let mut builder = DFA::builder();
    builder.syntax(syntax).thompson(thompson::Config::new().utf8(false)).configure(limits);
    builder.build(&translate(expression)?).map_err(|error| error.to_string())
}

/// Looks for a match in a text that comes in pieces, and keeps none of it.
pub struct Search<'a> {
    automaton: &'a DFA,
    cache: Cache,
    /// `None` once the search has passed [`STATE_BYTES`].
    state: Option<LazyStateID>,
}

impl<'a> Search<'a> {
    pub fn new(automaton: &'a DFA) -> Search<'a> {
        let mut cache = automaton.create_cache();
        let state = automaton.start_state(&mut cache, &start::Config::new()).ok();
        Search { automaton, cache, state }
    }

    pub fn push(&mut self, piece: &[u8]) {
        for &byte in piece {
            let Some(state) = self.state.filter(|state| !state.is_match() && !state.is_dead()) else { return };
            self.state = self.automaton.next_state(&mut self.cache, state, byte).ok();
        }
    }

    /// Whether the text so far has a match. `None` if the search gave up.
    pub fn has_match(&mut self) -> Option<bool> {
        let state = self.state?;
        Some(state.is_match() || self.automaton.next_eoi_state(&mut self.cache, state).ok()?.is_match())
    }
}

fn translate(expression: &[u8]) -> Result<String, &'static str> {
    let mut translator = Translator { rest: expression, translated: String::new() };
    translator.alternatives(0)?;
    if translator.rest.is_empty() { Ok(translator.translated) } else { Err("a `)` closes nothing") }
}

struct Translator<'a> {
    rest: &'a [u8],
    translated: String,
}

/// Each method that reads a part of the expression returns whether that part always matches at least one byte.
impl Translator<'_> {
    fn take_if(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let (&first, rest) = self.rest.split_first().filter(|(first, _)| wanted(**first))?;
        self.rest = rest;
        Some(first)
    }

    fn take(&mut self) -> Option<u8> {
        self.take_if(|_| true)
    }

    fn push_plain(&mut self, byte: u8) {
        let _ = write!(self.translated, "\\x{byte:02x}");
    }

    fn alternatives(&mut self, depth: usize) -> Result<bool, &'static str> {
        let mut all_consume = true;
        loop {
            let mut consumes = false;
            while let Some(first) = self.take_if(|byte| !b"|)".contains(&byte)) {
                consumes |= self.repeated(first, depth)?;
            }
            all_consume &= consumes;
            if self.take_if(|byte| byte == b'|').is_none() {
                return Ok(all_consume);
            }
            self.translated.push('|');
        }
    }

    fn repeated(&mut self, first: u8, depth: usize) -> Result<bool, &'static str> {
        let consumes = self.atom(first, depth)?;
        let Some(operator) = self.take_if(|byte| b"*+?".contains(&byte)) else {
            return Ok(consumes);
        };
        if !consumes && operator != b'?' {
            return Err("a `*` or `+` repeats something that can be empty");
        }
        self.translated.push(operator.into());
        Ok(operator == b'+')
    }

    fn atom(&mut self, first: u8, depth: usize) -> Result<bool, &'static str> {
        match first {
            b'*' | b'+' | b'?' => return Err("a `*`, `+` or `?` has nothing to repeat"),
            b'(' if depth == DEPTH_LIMIT => return Err("it has too many groups"),
            b'(' => {
                self.translated.push_str("(?:");
                let consumes = self.alternatives(depth + 1)?;
                self.take().ok_or("a `(` is not closed")?;
                self.translated.push(')');
                return Ok(consumes);
            }
            b'^' | b'$' | b'.' => self.translated.push(first.into()),
            b'[' => self.class()?,
            b'\\' => {
                let escaped = self.take().ok_or("it ends in a backslash")?;
                self.push_plain(escaped);
            }
            _ => self.push_plain(first),
        }
        Ok(!b"^$".contains(&first))
    }

    /// Reads what follows a `[`. A backslash is plain there, as is a `]` that comes first.
    fn class(&mut self) -> Result<(), &'static str> {
        const OPEN: &str = "a `[` is not closed";
        self.translated.push('[');
        if self.take_if(|byte| byte == b'^').is_some() {
            self.translated.push('^');
        }
        let mut previous = self.take().ok_or(OPEN)?;
        self.push_plain(previous);
        loop {
            let mut byte = self.take().ok_or(OPEN)?;
            if byte == b']' {
                self.translated.push(']');
                return Ok(());
            }
            if byte == b'-'
                && let Some(last) = self.take_if(|next| next != b']')
            {
                if last < previous {
                    return Err("a range runs backwards");
                }
                self.push_plain(previous);
                self.translated.push('-');
                byte = last;
            }
            self.push_plain(byte);
            previous = byte;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(expression: &str, text: &str) -> bool {
        let (whole, automaton) = (compile(expression).unwrap(), compile_for_search(expression.as_bytes()).unwrap());
        let mut search = Search::new(&automaton);
        for end in 1..=text.len() {
            search.push(&text.as_bytes()[end - 1..end]);
            assert_eq!(search.has_match(), Some(whole.is_match(&text.as_bytes()[..end])), "{expression} {end}");
        }
        search.has_match().unwrap()
    }

    #[test]
    fn what_other_dialects_read_as_special_is_plain() {
        assert!(matches(r"\d{2}", "d{2}") && !matches(r"\d{2}", "12"));
        assert!(matches(r"[\d]", "\\") && matches("[[:alpha:]]", "a]") && !matches("[[:alpha:]]", "b"));
        assert!(matches("[]a-]", "]") && matches("[]a-]", "-") && matches("[a-c-e]", "d") && !matches("[^]]", "]"));
    }

    #[test]
    fn the_text_is_one_string_of_bytes() {
        assert!(matches("a.b", "a\nb") && !matches("^b", "a\nb") && !matches("a$", "a\n"));
        assert!(matches("^..$", "é") && matches("^$", "") && matches("x?", "ab") && !matches("^a$", "ab"));
    }

    #[test]
    fn what_cmake_refuses_is_refused() {
        for expression in ["(", ")", "a**", "a+?", "*a", "(a*)*", "(a|)+", "^*", "[b-a]", "[a", "[]", "a\\"] {
            assert!(compile(expression).is_err(), "{expression}");
        }
    }
}
