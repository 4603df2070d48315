//! The pattern of one directive: plain text, `{{regex}}`, `[[variables]]` and `[[#numbers]]`.

use super::expression::{Block, Expression, NoValue};
use super::number::Format;
use super::regex::{self, Validator};
use super::source::{Cursor, Fault, is_blank, shown};
use super::variables::{self, Id, Variables};

/// A place in a pattern that is filled in each time it is matched.
pub struct Substitution<'a> {
    /// As written, without brackets or `#`.
    pub text: &'a [u8],
    /// Where in the template it goes.
    at: usize,
    value: Value<'a>,
}

enum Value<'a> {
    Text(Id),
    Number(Expression<'a>, Format),
}

impl<'a> Substitution<'a> {
    /// Appends the value as a regular expression, or says why there is none.
    pub fn write(&self, variables: &Variables<'_>, regex: &mut Vec<u8>) -> Vec<NoValue<'a>> {
        let mut reasons = Vec::new();
        match &self.value {
            Value::Text(id) => match &variables.get(*id).text {
                Some(text) => regex::escape(text, regex),
                None => reasons.push(NoValue::Undefined(self.text)),
            },
            Value::Number(expression, format) => {
                if let Some(value) = expression.value(variables, &mut reasons)
                    && format.write(&value, regex).is_none()
                {
                    reasons.push(NoValue::Overflow);
                }
            }
        }
        reasons
    }
}

/// A variable that a match sets.
pub struct Capture {
    pub variable: Id,
    pub group: usize,
    /// Of a numeric variable.
    pub format: Option<Format>,
}

#[derive(Default)]
pub struct Pattern<'a> {
    /// The text, if there is nothing else to the pattern.
    pub literal: Option<&'a [u8]>,
    /// Otherwise a regular expression, less the substitutions.
    pub template: Vec<u8>,
    pub substitutions: Vec<Substitution<'a>>,
    pub captures: Vec<Capture>,
}

impl<'a> Pattern<'a> {
    /// Replaces `regex` with the expression to match now, or reports each substitution that has no value.
    pub fn expand(&self, variables: &Variables<'_>, regex: &mut Vec<u8>) -> Result<(), Vec<Fault<'a>>> {
        regex.clear();
        let (mut faults, mut copied) = (Vec::new(), 0);
        for substitution in &self.substitutions {
            regex.extend_from_slice(&self.template[copied..substitution.at]);
            copied = substitution.at;
            for reason in substitution.write(variables, regex) {
                faults.push(match reason {
                    NoValue::Undefined(name) => Fault::new(name, format!("undefined variable: {}", shown(name))),
                    NoValue::Overflow => Fault::new(
                        substitution.text,
                        "unable to substitute variable or numeric expression: overflow error",
                    ),
                });
            }
        }
        regex.extend_from_slice(&self.template[copied..]);
        if faults.is_empty() { Ok(()) } else { Err(faults) }
    }

    /// Whether the pattern is more than a label may be. FileCheck lets a label capture a number.
    pub fn has_variables(&self) -> bool {
        !self.substitutions.is_empty() || self.captures.iter().any(|c| c.format.is_none())
    }
}

/// How much of a line a pattern has to cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Part,
    /// All but leading and trailing spaces.
    Trimmed,
    Whole,
}

/// Reads one pattern.
pub struct Parser<'a, 'p> {
    pub pattern: &'p mut Pattern<'a>,
    pub variables: &'p mut Variables<'a>,
    pub validator: &'p mut Validator,
    /// In the check file.
    pub line: Option<usize>,
    pub groups: usize,
}

impl<'a> Parser<'a, '_> {
    /// Fills in the pattern from `text`, which is not empty. After an error it holds what came before.
    pub fn parse(mut self, mut text: &'a [u8], extent: Extent) -> Result<(), Fault<'a>> {
        if extent == Extent::Part && plain_length(text, 0) == text.len() {
            self.pattern.literal = Some(text);
            return Ok(());
        }
        let (opening, closing) = match extent {
            Extent::Part => ("", ""),
            Extent::Trimmed => ("^ *", " *$"),
            Extent::Whole => ("^", "$"),
        };
        self.pattern.template.reserve(text.len() + 16);
        self.push(opening);
        let last_bar = memchr::memrchr(b'|', text).map(|bar| text.len() - bar);
        while !text.is_empty() {
            let length = match text {
                [b'{', b'{', ..] => {
                    let end = pair(text, b"}}")
                        .ok_or_else(|| Fault::new(text, "found start of regex string with no end '}}'"))?;
                    // FileCheck makes this a group, which counts towards those that can be referred
                    // back to, exactly when a bar stands anywhere in the rest of the pattern.
                    let grouped = last_bar.is_some_and(|from_end| from_end <= text.len());
                    self.regex(&text[2..end], grouped)?;
                    end + 2
                }
                [b'[', b'[', inside @ ..] if !inside.starts_with(b"[") => {
                    let inside = block(text)?;
                    match inside {
                        [b'#', block @ ..] => self.number(block, false)?,
                        _ => self.variable(inside)?,
                    }
                    inside.len() + 4
                }
                _ => {
                    let length = plain_length(text, 1);
                    regex::escape(&text[..length], &mut self.pattern.template);
                    length
                }
            };
            text = &text[length..];
        }
        self.push(closing);
        Ok(())
    }

    fn push(&mut self, regex: impl AsRef<[u8]>) {
        self.pattern.template.extend_from_slice(regex.as_ref());
    }

    fn open_group(&mut self) {
        self.groups += 1;
        self.push("(");
    }

    fn regex(&mut self, source: &'a [u8], grouped: bool) -> Result<(), Fault<'a>> {
        if grouped {
            self.open_group();
        }
        self.append_regex(source, source)?;
        self.push(if grouped { ")" } else { "" });
        Ok(())
    }

    fn append_regex(&mut self, source: &[u8], at: &'a [u8]) -> Result<(), Fault<'a>> {
        let groups = self.validator.groups(source);
        self.groups += groups.map_err(|why| Fault::new(at, format!("invalid regex: {why}")))?;
        self.push(source);
        Ok(())
    }

    fn open_capture(&mut self, variable: Id, format: Option<Format>) {
        self.open_group();
        self.pattern.captures.retain(|earlier| earlier.variable != variable);
        self.pattern.captures.push(Capture { variable, group: self.groups, format });
    }

    fn substitute(&mut self, text: &'a [u8], value: Value<'a>) {
        let at = self.pattern.template.len();
        self.pattern.substitutions.push(Substitution { text, at, value });
    }

    /// `NAME`, `NAME:regex` or `@LINE+1`.
    fn variable(&mut self, text: &'a [u8]) -> Result<(), Fault<'a>> {
        let mut rest = text;
        rest.eat_while(|byte| byte != b':' && !is_blank(byte));
        if rest.first().is_some_and(|&byte| is_blank(byte)) {
            return Err(Fault::new(rest, "unexpected whitespace"));
        }
        let is_definition = !rest.is_empty();
        rest = text;
        let name = variables::name(&mut rest)?;
        if is_definition {
            if variables::is_pseudo(name) || !rest.eat(":") {
                return Err(Fault::new(name, "invalid name in string variable definition"));
            }
            let id = self.variables.declare_text(name)?;
            self.open_capture(id, None);
            if !rest.is_empty() {
                self.append_regex(rest, rest)?;
            }
            self.push(")");
            return Ok(());
        }
        if variables::is_pseudo(name) {
            return self.number(text, true);
        }
        if !rest.is_empty() {
            return Err(Fault::new(name, "invalid name in string variable use"));
        }
        let id = self.variables.id(name);
        let mut captures = self.pattern.captures.iter();
        match captures.find(|c| c.variable == id && c.format.is_none()).map(|c| c.group) {
            None => self.substitute(name, Value::Text(id)),
            Some(group @ ..=9) => self.push([b'\\', b'0' + group as u8]),
            Some(group) => {
                let most = if self.variables.since(23) { regex::MAX_REFERENCED } else { 9 };
                if group > most {
                    return Err(Fault::new(name, format!("Can't back-reference more than {most} variables")));
                }
                self.push(format!("\\g{{{group}}}"));
            }
        }
        Ok(())
    }

    fn number(&mut self, text: &'a [u8], is_legacy: bool) -> Result<(), Fault<'a>> {
        let block = Block::parse(text, is_legacy, self.line, self.variables)?;
        if let Some(id) = block.defines {
            self.open_capture(id, Some(block.format));
        }
        match block.expression {
            Some(expression) => self.substitute(text, Value::Number(expression, block.format)),
            None => self.append_regex(block.format.wildcard().as_bytes(), text)?,
        }
        self.push(if block.defines.is_some() { ")" } else { "" });
        Ok(())
    }
}

fn pair(text: &[u8], wanted: &[u8; 2]) -> Option<usize> {
    text.windows(2).position(|pair| pair == wanted)
}

/// Where the first `{{` or `[[` at or after `from` stands, or else the end.
fn plain_length(text: &[u8], from: usize) -> usize {
    memchr::memchr2_iter(b'{', b'[', &text[from..])
        .map(|offset| from + offset)
        .find(|&at| text.get(at + 1) == Some(&text[at]))
        .unwrap_or(text.len())
}

/// What lies between the `[[` that opens `text` and its `]]`. Brackets inside must balance.
fn block(text: &[u8]) -> Result<&[u8], Fault<'_>> {
    let (mut at, mut depth) = (2, 0usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'\\' => at += 1,
            b'[' => depth += 1,
            b']' if depth > 0 => depth -= 1,
            b']' if text.get(at + 1) == Some(&b']') => return Ok(&text[2..at]),
            b']' => {
                return Err(Fault {
                    status: super::FAILED,
                    ..Fault::new(&text[at..], "missing closing \"]\" for regex variable")
                });
            }
            _ => {}
        }
        at += 1;
    }
    Err(Fault::new(text, "Invalid substitution block, no ]] found"))
}
