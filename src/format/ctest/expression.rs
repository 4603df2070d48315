//! CMake's regular expressions, translated for the `regex` crate.
//!
//! The dialect is small: `^ $ . [ ] * + ? | ( )` are special, and a backslash makes any character plain. So `\d` is a
//! `d`, and braces are plain. It works on bytes, `.` matches a newline, and `^` and `$` are the ends of the whole text.

use regex::bytes::{Regex, RegexBuilder};
use std::fmt::Write;

/// Groups nest no deeper than this. CMake itself accepts only a few dozen groups in all.
const DEPTH_LIMIT: usize = 64;

/// The error says why CMake would refuse the expression.
pub fn compile(expression: impl AsRef<[u8]>) -> Result<Regex, String> {
    let mut translator = Translator { rest: expression.as_ref(), translated: String::new() };
    translator.alternatives(0)?;
    if !translator.rest.is_empty() {
        return Err("a `)` closes nothing".into());
    }
    let mut builder = RegexBuilder::new(&translator.translated);
    builder.unicode(false).dot_matches_new_line(true).size_limit(usize::MAX).nest_limit(u32::MAX);
    builder.build().map_err(|error| error.to_string())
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
        compile(expression).unwrap().is_match(text.as_bytes())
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
        assert!(matches("^..$", "é"));
    }

    #[test]
    fn what_cmake_refuses_is_refused() {
        for expression in ["(", ")", "a**", "a+?", "*a", "(a*)*", "(a|)+", "^*", "[b-a]", "[a", "[]", "a\\"] {
            assert!(compile(expression).is_err(), "{expression}");
        }
    }
}
