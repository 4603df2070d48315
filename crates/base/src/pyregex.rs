//! Regexes in Python's syntax, which configs, expressions and filters are written in.

use fancy_regex::{Captures, Regex, RegexBuilder};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

/// Enough to scan the longest line that a test may have; a pattern that needs more is given up on.
/// That takes seconds, which a fuzzer would take for a hang.
const BACKTRACK_LIMIT: usize = if cfg!(fuzzing) { 1 << 16 } else { 1 << 27 };

pub fn compile(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(&translate(pattern)?)
        .backtrack_limit(BACKTRACK_LIMIT)
        .build()
        .map_err(|error| format!("bad regex: {error}"))
}

/// Compiles each pattern once, however many tests use it.
pub fn compile_shared(pattern: &str) -> Result<Arc<Regex>, String> {
    const KEPT: usize = 4096;
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let compiled = || COMPILED.lock();
    if let Some(regex) = compiled().get(pattern) {
        return Ok(regex.clone());
    }
    let regex = Arc::new(compile(pattern)?);
    let mut compiled = compiled();
    if compiled.len() == KEPT {
        compiled.clear();
    }
    compiled.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

/// A pattern is read as a row of these, once, for translation and for its literal text alike.
enum Token<'a> {
    Literal(char),
    Repeat(String),
    Open(&'a str),
    Close,
    Or,
    /// Anything else, already in the syntax of the regex crates.
    Other(String),
}

fn tokens(pattern: &str) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    let mut rest = pattern;
    while let Some(c) = next(&mut rest) {
        let token = match c {
            '\\' => escape(&mut rest, false)?,
            '[' => Token::Other(class(&mut rest)?),
            '*' | '+' | '?' => Token::Repeat(c.into()),
            '{' => counted_repeat(&mut rest).map_or(Token::Literal('{'), Token::Repeat),
            '(' => group(&mut rest),
            ')' => Token::Close,
            '|' => Token::Or,
            '.' | '^' | '$' => Token::Other(c.into()),
            c => Token::Literal(c),
        };
        if let Token::Repeat(repeat) = &token {
            match &tokens[..] {
                [] | [.., Token::Open(_) | Token::Or] => {
                    return Err("bad regex: nothing to repeat".to_owned());
                }
                [.., Token::Repeat(_), Token::Repeat(_)] => {
                    return Err("bad regex: multiple repeat".to_owned());
                }
                [.., Token::Repeat(_)] if repeat != "?" && repeat != "+" => {
                    return Err("bad regex: multiple repeat".to_owned());
                }
                _ => {}
            }
        }
        tokens.push(token);
    }
    Ok(tokens)
}

fn next(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

/// After `(`: a whole `(?P=name)`, `(?#comment)` or `(?flags)`, or else the opening of a group.
fn group<'a>(rest: &mut &'a str) -> Token<'a> {
    let Some(after) = rest.strip_prefix('?') else {
        return Token::Open("");
    };
    let length = if after.starts_with("<=") || after.starts_with("<!") {
        2
    } else if after.starts_with("P<") {
        after.find('>').map_or(after.len(), |end| end + 1)
    } else if after.starts_with(['P', '#', '(']) {
        after.find(')').map_or(after.len(), |end| end + 1)
    } else {
        after.find([':', '=', '!', '>', ')']).map_or(after.len(), |end| end + 1)
    };
    let (opening, tail) = rest.split_at(1 + length);
    *rest = tail;
    if opening.ends_with(')') && !opening.starts_with("?(") {
        Token::Other(format!("({opening}"))
    } else {
        Token::Open(opening)
    }
}

/// After `{`: Python takes the brace literally unless a count follows.
fn counted_repeat(rest: &mut &str) -> Option<String> {
    let inside = &rest[..rest.find(|c: char| !c.is_ascii_digit() && c != ',')?];
    let tail =
        rest[inside.len()..].strip_prefix('}').filter(|_| !inside.is_empty() && inside.matches(',').count() < 2)?;
    *rest = tail;
    Some(format!("{{{}{inside}}}", if inside.starts_with(',') { "0" } else { "" }))
}

/// After a backslash.
fn escape(rest: &mut &str, in_class: bool) -> Result<Token<'static>, String> {
    let c = next(rest).ok_or("bad regex: it ends in a backslash")?;
    Ok(match c {
        'b' if in_class => Token::Literal('\x08'),
        'x' | 'u' | 'U' => {
            let length = [('x', 2), ('u', 4)].iter().find(|(letter, _)| *letter == c).map_or(8, |(_, length)| *length);
            let code = rest.get(..length).and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
            let code = code.ok_or(format!("bad regex: \\{c} needs {length} hex digits"))?;
            *rest = &rest[length..];
            Token::Literal(code)
        }
        'Z' if !in_class => Token::Other(r"\z".into()),
        'A' | 'b' | 'B' | 'd' | 'D' | 's' | 'S' | 'w' | 'W' => Token::Other(format!("\\{c}")),
        '0'..='9' => match octal(c, rest, in_class) {
            Some(code) => Token::Literal(code),
            None => Token::Other(format!("\\{c}{}", second_digit(rest))),
        },
        c if c.is_ascii_alphabetic() => Token::Literal(control(c).ok_or(format!("bad regex: unknown escape \\{c}"))?),
        c => Token::Literal(c),
    })
}

fn second_digit<'a>(rest: &mut &'a str) -> &'a str {
    let (digit, tail) = rest.split_at(usize::from(rest.starts_with(|c: char| c.is_ascii_digit())));
    *rest = tail;
    digit
}

/// A backslash and digits are a character if there are three octal ones or the first is 0, and otherwise a group.
fn octal(first: char, rest: &mut &str, always: bool) -> Option<char> {
    let more = rest.bytes().take(2).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
    let code = u8::from_str_radix(&format!("{first}{}", &rest[..more]), 8).ok();
    let code = code.filter(|_| always || first == '0' || more == 2)?;
    *rest = &rest[more..];
    Some(code.into())
}

fn control(letter: char) -> Option<char> {
    "afnrtv".find(letter).map(|index| b"\x07\x0c\n\r\t\x0b"[index].into())
}

/// After `[`. Every member is escaped, since the regex crates give `[`, `&&`, `--` and `~~` a meaning in a class.
fn class(rest: &mut &str) -> Result<String, String> {
    let mut class = String::from("[");
    if rest.starts_with('^') {
        class.extend(next(rest));
    }
    let (empty, mut can_start_range, mut ends_range) = (class.len(), false, false);
    loop {
        let member = match next(rest).ok_or("bad regex: a '[' is not closed")? {
            ']' if class.len() > empty => return Ok(class + "]"),
            '-' if can_start_range && !rest.starts_with(']') => {
                class.push('-');
                (can_start_range, ends_range) = (false, true);
                continue;
            }
            '\\' => escape(rest, true)?,
            c => Token::Literal(c),
        };
        match member {
            Token::Literal(c) => class.push_str(&format!("\\x{{{:x}}}", u32::from(c))),
            Token::Other(set) => class.push_str(&set),
            _ => {}
        }
        can_start_range = !std::mem::take(&mut ends_range);
    }
}

fn translate(pattern: &str) -> Result<String, String> {
    let mut result = String::new();
    for token in tokens(pattern)? {
        match token {
            Token::Literal(c) if "\\.+*?()|[]{}^$".contains(c) => result.extend(['\\', c]),
            Token::Literal(c) => result.push(c),
            Token::Repeat(text) | Token::Other(text) => result.push_str(&text),
            Token::Open(opening) => result.extend(["(", opening]),
            Token::Close => result.push(')'),
            Token::Or => result.push('|'),
        }
    }
    let tree = fancy_regex::Expr::parse_tree(&result).map_err(|error| format!("bad regex: {error}"))?;
    // The crate writes such calls out, which can take gigabytes.
    if tree.contains_subroutines {
        return Err("bad regex: Python has no call of a group".to_owned());
    }
    Ok(result)
}

/// What can be told of a pattern without compiling it.
#[derive(Debug, PartialEq, Eq)]
pub enum Outline {
    /// It matches this text and nothing else.
    Exactly(String),
    /// Every match contains this text, which may be empty.
    Containing(String),
}

pub fn outline(pattern: &str) -> Result<Outline, String> {
    let tokens = tokens(pattern)?;
    let mut runs = vec![String::new()];
    let (mut depth, mut vague) = (0i32, false);
    for token in &tokens {
        let run = runs.last_mut().expect("starts with one");
        match token {
            Token::Literal(c) if depth == 0 => {
                run.push(*c);
                continue;
            }
            Token::Repeat(_) => drop(run.pop()),
            Token::Open(_) => depth += 1,
            Token::Close => depth -= 1,
            Token::Or => vague |= depth == 0,
            // Flags can change what literal text matches.
            Token::Other(text) => vague |= text.starts_with("(?"),
            Token::Literal(_) => {}
        }
        runs.push(String::new());
    }
    if runs.len() == 1 {
        return Ok(Outline::Exactly(runs.remove(0)));
    }
    translate(pattern)?;
    let longest = runs.into_iter().filter(|_| !vague).max_by_key(String::len);
    Ok(Outline::Containing(longest.unwrap_or_default()))
}

/// Appends a replacement template, in which `\1` and `\g<name>` stand for groups.
pub fn fill_template(template: &str, groups: &Captures<'_, str>, result: &mut String) -> Result<(), String> {
    let mut rest = template;
    while let Some(c) = next(&mut rest) {
        if c != '\\' {
            result.push(c);
            continue;
        }
        let group = match next(&mut rest).ok_or("its value ends in a backslash")? {
            'g' => {
                let named = rest.strip_prefix('<').and_then(|name| name.split_once('>'));
                let (name, tail) = named.ok_or("its value has a \\g with no <name>")?;
                rest = tail;
                name.to_owned()
            }
            digit @ '0'..='9' => match octal(digit, &mut rest, false) {
                Some(code) => {
                    result.push(code);
                    continue;
                }
                None => format!("{digit}{}", second_digit(&mut rest)),
            },
            c => {
                match control(c) {
                    Some(control) => result.push(control),
                    None if c == '\\' => result.push(c),
                    None if c == 'b' => result.push('\x08'),
                    None if c.is_ascii_alphabetic() => {
                        return Err(format!("its value has the unknown escape \\{c}"));
                    }
                    None => result.extend(['\\', c]),
                }
                continue;
            }
        };
        let found = match group.parse::<usize>() {
            Ok(index) if index >= groups.len() => {
                return Err(format!("its value uses group {index}, which it lacks"));
            }
            Ok(index) => groups.get(index),
            Err(_) => groups.name(&group),
        };
        result.push_str(found.map_or("", |found| found.as_str()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_python() {
        for (pattern, text, found) in [
            (r"%{build}", "x %{build}", "%{build}"),
            (r"\<a\>\ \-", "<a> -", "<a> -"),
            (r"a{,2}b{2}c{}", "aaabbc{}", "aabbc{}"),
            (r"[][&&~-]+", "x[]&~-y", "[]&~-"),
            (r"[a-c-e]+", "db-e", "b-e"),
            (r"(?<!(-|\.))\bopt\b(?!-)", "-opt opt-x opt", "opt"),
            (r"(?P<x>a)(?P=x)\1\101\Z", "aaaA", "aaaA"),
            (r"(?i)ab+?", "ABB", "AB"),
        ] {
            let regex = compile(pattern).unwrap();
            assert_eq!(regex.find(text).unwrap().map(|found| found.as_str()), Some(found), "{pattern}");
        }
        for pattern in ["*a", "a**", "(", "[a", r"\q", "a\\", "(|+)", "a(?P>0)(?P>0)", "(?x)a( ?P>0)"] {
            assert!(compile(pattern).is_err() && outline(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn an_outline_never_rules_out_a_match() {
        assert_eq!(outline(r"%\{a\}\.b"), Ok(Outline::Exactly("%{a}.b".into())));
        for (pattern, needed) in [(r"(?<!-)\bllvm-ar\b", "llvm-ar"), ("abcd?e", "abc"), ("ab|cd", ""), ("(?i)abc", "")]
        {
            assert_eq!(outline(pattern), Ok(Outline::Containing(needed.into())), "{pattern}");
        }
    }

    #[test]
    fn templates_fill_in_groups() {
        let groups = compile("(a)(?P<n>b)(c)?").unwrap().captures("ab").unwrap().unwrap();
        let mut result = String::new();
        fill_template(r"\2\g<1>0\g<n>\3\\\t\.", &groups, &mut result).unwrap();
        assert_eq!(result, "ba0b\\\t\\.");
        assert!(fill_template(r"\4", &groups, &mut result).is_err());
    }
}
