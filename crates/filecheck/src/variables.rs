//! Variables: their names, what the check file says of them, and their current values.

use super::number::Format;
use super::source::{Cursor, Fault, consumed, shown};
use num_bigint::BigInt;
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Id(usize);

/// One name. It may be used both ways, as `[[N]]` and `[[#N]]`, but defined only one way.
#[derive(Default)]
pub struct Variable<'a> {
    pub name: &'a [u8],
    pub text: Option<Vec<u8>>,
    pub number: Option<BigInt>,
    is_defined_as_text: bool,
    /// Set by the first numeric definition or use.
    format: Option<Format>,
    /// The line of that first mention, if it was a definition.
    first_line: Option<usize>,
}

#[derive(Default)]
pub struct Variables<'a> {
    ids: HashMap<&'a [u8], Id>,
    all: Vec<Variable<'a>>,
    /// Local string variables that have a value.
    local_texts: Vec<Id>,
    /// Local numeric variables that have a value.
    local_numbers: Vec<Id>,
    scope_has_ended: bool,
    /// Gives the major version of LLVM to follow. Finding it out may be slow.
    pub version: Option<&'a dyn Fn() -> u32>,
    /// The value of `@LINE`.
    pub line: Option<usize>,
}

/// Reads a name, with its `$` or `@`.
pub fn name<'a>(text: &mut &'a [u8]) -> Result<&'a [u8], Fault<'a>> {
    let start = *text;
    let mut rest = start;
    let kind = if rest.eat("$") {
        "global "
    } else if rest.eat("@") {
        "pseudo "
    } else {
        ""
    };
    match rest.eat_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        [] if rest.is_empty() => Err(Fault::new(rest, format!("empty {kind}variable name"))),
        [] | [b'0'..=b'9', ..] => Err(Fault::new(start, "invalid variable name")),
        _ => {
            *text = rest;
            Ok(consumed(start, rest))
        }
    }
}

pub fn is_pseudo(name: &[u8]) -> bool {
    name.starts_with(b"@")
}

fn taken<'a>(kind: &str, name: &'a [u8]) -> Fault<'a> {
    let message = format!("{kind} variable with name '{}' already exists", shown(name));
    Fault::new(name, message)
}

impl<'a> Variables<'a> {
    pub fn id(&mut self, name: &'a [u8]) -> Id {
        *self.ids.entry(name).or_insert_with(|| {
            self.all.push(Variable { name, ..Variable::default() });
            Id(self.all.len() - 1)
        })
    }

    pub fn get(&self, id: Id) -> &Variable<'a> {
        &self.all[id.0]
    }

    pub fn declare_text(&mut self, name: &'a [u8]) -> Result<Id, Fault<'a>> {
        let id = self.id(name);
        let variable = &mut self.all[id.0];
        if variable.format.is_some() {
            return Err(taken("numeric", name));
        }
        variable.is_defined_as_text = true;
        Ok(id)
    }

    /// `text` is what stands before the colon of a numeric block.
    pub fn declare_number(&mut self, mut text: &'a [u8], format: Format, line: Option<usize>) -> Result<Id, Fault<'a>> {
        text.skip_blanks();
        let name = name(&mut text)?;
        if is_pseudo(name) {
            let message = "definition of pseudo numeric variable unsupported";
            return Err(Fault::new(name, message));
        }
        let id = self.id(name);
        let variable = &mut self.all[id.0];
        if variable.is_defined_as_text {
            return Err(taken("string", name));
        }
        text.skip_blanks();
        let message = match variable.format {
            _ if !text.is_empty() => "unexpected characters after numeric variable name",
            Some(earlier) if earlier != format => "format different from previous variable definition",
            Some(_) => return Ok(id),
            None => {
                (variable.format, variable.first_line) = (Some(format), line);
                return Ok(id);
            }
        };
        Err(Fault::new(text, message))
    }

    /// Notes a use in an expression, and gives the format that it carries there.
    pub fn use_number(&mut self, name: &'a [u8], line: Option<usize>) -> Result<(Id, Format), Fault<'a>> {
        let id = self.id(name);
        let variable = &mut self.all[id.0];
        if line.is_some() && variable.first_line == line {
            let message = format!("numeric variable '{}' defined earlier in the same CHECK directive", shown(name));
            return Err(Fault::new(name, message));
        }
        Ok((id, *variable.format.get_or_insert_default()))
    }

    pub fn set_text(&mut self, id: Id, value: &[u8]) {
        let variable = &mut self.all[id.0];
        if variable.text.is_none() && !variable.name.starts_with(b"$") {
            self.local_texts.push(id);
        }
        value.clone_into(variable.text.get_or_insert_default());
    }

    pub fn set_number(&mut self, id: Id, value: BigInt) {
        let variable = &mut self.all[id.0];
        if variable.number.replace(value).is_none() && !variable.name.starts_with(b"$") {
            self.local_numbers.push(id);
        }
    }

    /// Whether a behaviour that FileCheck gained in LLVM `major` applies.
    pub fn since(&self, major: u32) -> bool {
        self.version.is_none_or(|version| version() >= major)
    }

    /// Forgets the variables whose names have no `$`.
    pub fn end_scope(&mut self) {
        for id in self.local_texts.drain(..) {
            self.all[id.0].text = None;
        }
        // Before version 22, FileCheck forgets numbers at the first label only.
        let is_first = !std::mem::replace(&mut self.scope_has_ended, true);
        if is_first {
            self.line = None;
        }
        if is_first || (!self.local_numbers.is_empty() && self.since(22)) {
            for id in self.local_numbers.drain(..) {
                self.all[id.0].number = None;
            }
        }
    }
}
