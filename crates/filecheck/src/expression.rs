//! Numeric blocks, `[[#%FMT,NAME:==EXPR]]`: their syntax and their arithmetic.

use super::MAX_NESTING;
use super::number::{self, Format, Specifier};
use super::source::{Cursor, Fault, consumed, shown};
use super::variables::{self, Id, Variables};
use num_bigint::BigInt;
use num_traits::CheckedDiv;

/// Repeated squaring would otherwise fill the memory in a few dozen lines.
const MAX_PRODUCT_BITS: u64 = 4 * number::MAX_DIGITS as u64;

#[derive(Clone, Copy)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

enum Term<'a> {
    Literal(BigInt),
    /// With the name as written here.
    Variable(Id, &'a [u8]),
    Line(&'a [u8]),
    Apply(Operator),
}

/// Terms in postfix order, so that a long sum needs no deep recursion.
pub struct Expression<'a>(Vec<Term<'a>>);

/// Why a substitution has no value.
pub enum NoValue<'a> {
    Undefined(&'a [u8]),
    Overflow,
}

impl<'a> Expression<'a> {
    /// Adds every reason to `reasons` when there is no value.
    pub fn value(&self, variables: &Variables<'_>, reasons: &mut Vec<NoValue<'a>>) -> Option<BigInt> {
        let mut stack: Vec<Option<BigInt>> = Vec::new();
        for term in &self.0 {
            let (value, reason) = match *term {
                Term::Literal(ref value) => (Some(value.clone()), NoValue::Overflow),
                Term::Variable(id, name) => (variables.get(id).number.clone(), NoValue::Undefined(name)),
                Term::Line(name) => (variables.line.map(BigInt::from), NoValue::Undefined(name)),
                Term::Apply(operator) => match (stack.pop()?, stack.pop()?) {
                    (Some(right), Some(left)) => (operator.apply(left, right), NoValue::Overflow),
                    _ => {
                        stack.push(None);
                        continue;
                    }
                },
            };
            if value.is_none() {
                reasons.push(reason);
            }
            stack.push(value);
        }
        stack.pop()?
    }
}

impl Operator {
    fn apply(self, left: BigInt, right: BigInt) -> Option<BigInt> {
        match self {
            Operator::Add => Some(left + right),
            Operator::Subtract => Some(left - right),
            Operator::Multiply => (left.bits() + right.bits() <= MAX_PRODUCT_BITS).then(|| left * right),
            Operator::Divide => CheckedDiv::checked_div(&left, &right),
            Operator::Min => Some(left.min(right)),
            Operator::Max => Some(left.max(right)),
        }
    }
}

pub struct Block<'a> {
    pub format: Format,
    pub defines: Option<Id>,
    /// With none, any number matches.
    pub expression: Option<Expression<'a>>,
}

impl<'a> Block<'a> {
    /// `text` follows the `#`. `is_legacy` is for `[[@LINE+1]]`, which allows one decimal offset and no more.
    pub fn parse(
        mut text: &'a [u8],
        is_legacy: bool,
        line: Option<usize>,
        variables: &mut Variables<'a>,
    ) -> Result<Block<'a>, Fault<'a>> {
        let mut specifier = Specifier::default();
        if let Some(comma) = memchr::memchr2(b',', b'(', text).filter(|&at| text[at] == b',') {
            specifier = Specifier::parse(&text[..comma])?;
            text = &text[comma + 1..];
        }
        let definition = memchr::memchr(b':', text).map(|colon| &text[..colon]);
        text = &text[definition.map_or(0, |name| name.len() + 1)..];
        text.skip_blanks();
        let constrained = text.eat("==");
        text.skip_blanks();
        text.drop_trailing_blanks();
        if constrained && text.is_empty() {
            let message = "empty numeric expression should not have a constraint";
            return Err(Fault::new(text, message));
        }
        let mut parser = Parser { rest: text, variables, line, terms: Vec::new(), conflict: None };
        let implied = match text {
            [] => None,
            _ if is_legacy => parser.legacy()?,
            _ => parser.sum(b"", !constrained, 0)?.format,
        };
        let format = match (specifier.explicit(), parser.conflict) {
            (Some(format), _) => format,
            (None, Some(conflict)) => return Err(conflict),
            (None, None) => implied.unwrap_or(specifier.fallback()),
        };
        let expression = (!text.is_empty()).then_some(Expression(parser.terms));
        let defines = definition.map(|name| variables.declare_number(name, format, line));
        Ok(Block { format, defines: defines.transpose()?, expression })
    }
}

/// A part of an expression, and the format that its variables imply.
#[derive(Clone, Copy)]
struct Operand<'a> {
    text: &'a [u8],
    format: Option<Format>,
}

struct Parser<'a, 'v> {
    rest: &'a [u8],
    variables: &'v mut Variables<'a>,
    line: Option<usize>,
    terms: Vec<Term<'a>>,
    /// The first clash of formats. It is an error only in a block that names no format.
    conflict: Option<Fault<'a>>,
}

impl<'a> Parser<'a, '_> {
    fn fail<T>(&self, message: impl Into<String>) -> Result<T, Fault<'a>> {
        Err(Fault::new(self.rest, message))
    }

    fn legacy(&mut self) -> Result<Option<Format>, Fault<'a>> {
        let name = variables::name(&mut self.rest)?;
        if self.rest.starts_with(b"(") {
            return Err(Fault::new(name, "unexpected function call"));
        }
        let format = self.variable(name)?.format;
        if !self.rest.is_empty() {
            let operator = self.operator()?;
            if self.rest.starts_with(b"(") {
                return self.fail("parenthesized expression not permitted here");
            }
            self.literal(true, false)?;
            self.terms.push(Term::Apply(operator));
        }
        if !self.rest.is_empty() {
            let rest = shown(self.rest);
            return self.fail(format!("unexpected characters at end of expression '{rest}'"));
        }
        Ok(format)
    }

    /// Reads operands joined by `+` and `-`, up to the end or one of `closers`.
    fn sum(&mut self, closers: &[u8], opens_block: bool, depth: usize) -> Result<Operand<'a>, Fault<'a>> {
        if depth > MAX_NESTING {
            return self.fail(format!("expression nests deeper than the limit of {MAX_NESTING}"));
        }
        let start = self.rest;
        let mut left = self.operand(opens_block, depth)?;
        loop {
            self.rest.skip_blanks();
            if self.rest.first().is_none_or(|next| closers.contains(next)) {
                return Ok(left);
            }
            let operator = self.operator()?;
            let right = self.operand(false, depth)?;
            left = self.apply(operator, left, right, start);
        }
    }

    fn operator(&mut self) -> Result<Operator, Fault<'a>> {
        let operator = if self.rest.eat("+") {
            Operator::Add
        } else if self.rest.eat("-") {
            Operator::Subtract
        } else {
            return self.fail(format!("unsupported operation '{}'", shown(&self.rest[..1])));
        };
        self.expect_operand()?;
        Ok(operator)
    }

    fn expect_operand(&mut self) -> Result<(), Fault<'a>> {
        self.rest.skip_blanks();
        match self.rest {
            [] => self.fail("missing operand in expression"),
            _ => Ok(()),
        }
    }

    fn apply(&mut self, operator: Operator, left: Operand<'a>, right: Operand<'a>, start: &'a [u8]) -> Operand<'a> {
        self.terms.push(Term::Apply(operator));
        if let (Some(one), Some(other), None) = (left.format, right.format, &self.conflict)
            && one != other
        {
            let message = format!(
                "implicit format conflict between '{}' ({one}) and '{}' ({other}), \
                 need an explicit format specifier",
                shown(left.text),
                shown(right.text),
            );
            self.conflict = Some(Fault::new(start, message));
        }
        Operand { text: consumed(start, self.rest), format: left.format.or(right.format) }
    }

    fn operand(&mut self, opens_block: bool, depth: usize) -> Result<Operand<'a>, Fault<'a>> {
        let start = self.rest;
        if self.rest.eat("(") {
            self.expect_operand()?;
            let inner = self.sum(b")", false, depth + 1)?;
            if !self.rest.eat(")") {
                return self.fail("missing ')' at end of nested expression");
            }
            return Ok(inner);
        }
        let Ok(name) = variables::name(&mut self.rest) else {
            return self.literal(false, opens_block);
        };
        let mut arguments = self.rest;
        arguments.skip_blanks();
        if !arguments.eat("(") {
            return self.variable(name);
        }
        self.rest = arguments;
        self.call(name, start, depth)
    }

    fn literal(&mut self, decimal: bool, opens_block: bool) -> Result<Operand<'a>, Fault<'a>> {
        let start = self.rest;
        let Some(value) = number::literal(&mut self.rest, decimal) else {
            if consumed(start, self.rest).len() > number::MAX_DIGITS {
                return Err(Fault::new(start, number::TOO_LONG));
            }
            let also = if opens_block { "matching constraint or " } else { "" };
            return Err(Fault::new(start, format!("invalid {also}operand format")));
        };
        self.terms.push(Term::Literal(value));
        Ok(Operand { text: consumed(start, self.rest), format: None })
    }

    fn variable(&mut self, name: &'a [u8]) -> Result<Operand<'a>, Fault<'a>> {
        let (term, format) = if name == b"@LINE" {
            (Term::Line(name), Format::default())
        } else if variables::is_pseudo(name) {
            let message = format!("invalid pseudo numeric variable '{}'", shown(name));
            return Err(Fault::new(name, message));
        } else {
            let (id, format) = self.variables.use_number(name, self.line)?;
            (Term::Variable(id, name), format)
        };
        self.terms.push(term);
        Ok(Operand { text: name, format: Some(format) })
    }

    /// Reads the arguments of a function, from just after its parenthesis.
    fn call(&mut self, name: &'a [u8], start: &'a [u8], depth: usize) -> Result<Operand<'a>, Fault<'a>> {
        let operator = match name {
            b"add" => Operator::Add,
            b"sub" => Operator::Subtract,
            b"mul" => Operator::Multiply,
            b"div" => Operator::Divide,
            b"min" => Operator::Min,
            b"max" => Operator::Max,
            _ => {
                let message = format!("call to undefined function '{}'", shown(name));
                return Err(Fault::new(name, message));
            }
        };
        let mut arguments = Vec::new();
        loop {
            self.rest.skip_blanks();
            match self.rest.first() {
                None => break,
                Some(b')') if arguments.is_empty() => break,
                Some(b')' | b',') => return self.fail("missing argument"),
                Some(_) => arguments.push(self.sum(b",)", false, depth + 1)?),
            }
            if !self.rest.eat(",") {
                break;
            }
        }
        if !self.rest.eat(")") {
            return self.fail("missing ')' at end of call expression");
        }
        let [left, right] = arguments[..] else {
            let (function, given) = (shown(name), arguments.len());
            let message = format!("function '{function}' takes 2 arguments but {given} given");
            return Err(Fault::new(name, message));
        };
        Ok(self.apply(operator, left, right, start))
    }
}
