//! Variables given on the command line with `-D`.

use super::expression::{Block, NoValue};
use super::printer::Printer;
use super::source::{Fault, Source, shown};
use super::variables::{self, Variables};
use std::ops::Range;

/// The definitions, laid out as a file for messages to point into.
pub struct Defines {
    source: Source,
    /// `NAME=text`, or the inside of a numeric block with its `#`.
    definitions: Vec<Range<usize>>,
}

impl Defines {
    /// Each definition holds an `=`.
    pub fn new(given: &[Vec<u8>]) -> Defines {
        let (mut text, mut definitions) = (Vec::new(), Vec::new());
        for (index, definition) in given.iter().enumerate() {
            text.extend(format!("Global define #{}: ", index + 1).bytes());
            let mut start = text.len();
            text.extend(definition);
            if let ([b'#', ..], Some(equals)) = (&definition[..], memchr::memchr(b'=', definition)) {
                text.extend(b" (parsed as: [[");
                start = text.len();
                text.extend(definition);
                text[start + equals] = b':';
                text.extend(b"]])");
            }
            definitions.push(start..start + definition.len());
            text.push(b'\n');
        }
        Defines { source: Source::new("Global defines", text), definitions }
    }

    /// Defines the variables, or reports every definition that is wrong.
    pub fn apply<'a>(&'a self, variables: &mut Variables<'a>, printer: &mut Printer<'_>) -> bool {
        let mut all_good = true;
        for range in &self.definitions {
            let outcome = match &self.source.text[range.clone()] {
                [b'#', block @ ..] => define_number(block, variables),
                definition => define_text(definition, variables),
            };
            if let Err(fault) = outcome {
                printer.fault(&self.source, &fault);
                all_good = false;
            }
        }
        all_good
    }
}

fn define_number<'a>(text: &'a [u8], variables: &mut Variables<'a>) -> Result<(), Fault<'a>> {
    let block = Block::parse(text, false, None, variables)?;
    let (Some(id), Some(expression)) = (block.defines, block.expression) else {
        return Err(Fault::new(&text[text.len()..], "missing operand in expression"));
    };
    let mut reasons = Vec::new();
    match (expression.value(variables, &mut reasons), reasons.first()) {
        (Some(value), _) => variables.set_number(id, value),
        (None, Some(NoValue::Undefined(name))) => {
            return Err(Fault::new(name, format!("undefined variable: {}", shown(name))));
        }
        (None, _) => return Err(Fault::new(text, "overflow error")),
    }
    Ok(())
}

fn define_text<'a>(definition: &'a [u8], variables: &mut Variables<'a>) -> Result<(), Fault<'a>> {
    let mut halves = definition.splitn(2, |&byte| byte == b'=');
    let written = halves.next().unwrap_or(definition);
    let name = variables::name(&mut { written })?;
    if variables::is_pseudo(name) || name != written {
        let message = format!("invalid name in string variable definition '{}'", shown(written));
        return Err(Fault::new(written, message));
    }
    let id = variables.declare_text(name)?;
    // Of two strings the first wins, though of two numbers the last does.
    if variables.get(id).text.is_none() {
        variables.set_text(id, halves.next().unwrap_or_default());
    }
    Ok(())
}
