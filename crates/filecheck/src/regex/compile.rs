//! Turns a POSIX extended regular expression into instructions, in one pass and with no syntax tree.

use super::program::{Anchor, Op, Program};
use super::set::{self, ByteSet};
use super::{Invalid, MAX_REFERENCED};
use crate::MAX_NESTING;

/// Nested counts multiply: `((a|b){255}){255}` is within this, and one more level is not.
const MAX_OPS: usize = 1 << 20;

const EMPTY: Invalid = "empty (sub)expression";
const UNBALANCED: Invalid = "parentheses not balanced";
const BAD_OPERAND: Invalid = "repetition-operator operand invalid";
const BAD_COUNT: Invalid = "invalid repetition count(s)";
const TOO_DEEP: Invalid = "groups nest deeper than the limit of 256";
const TOO_LARGE: Invalid = "it expands to more than the limit of 1048576 instructions";

/// Whether an expression was refused for a limit of ours, and not for its syntax.
pub fn is_limit(why: Invalid) -> bool {
    why == TOO_DEEP || why == TOO_LARGE
}

/// Compiles `source` into `program`. With `ignore_case` the program expects text in lower case.
pub fn regex(source: &[u8], ignore_case: bool, program: &mut Program) -> Result<(), Invalid> {
    program.clear();
    let mut compiler = Compiler { rest: source, program, ignore_case, closed: 0 };
    compiler.alternation(0)?;
    compiler.finish();
    Ok(())
}

/// A program that matches `text`, which is not empty.
pub fn literal(text: &[u8], ignore_case: bool, program: &mut Program) {
    program.clear();
    program.bytes.extend_from_slice(text);
    program.ops.push(Op::Literal { start: 0, end: text.len() });
    if ignore_case {
        program.bytes.make_ascii_lowercase();
    }
    program.finish();
}

/// Whether a byte has to be escaped to stand for itself.
#[inline]
pub fn is_special(byte: u8) -> bool {
    matches!(byte, b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'^' | b'$' | b'|' | b'*' | b'+' | b'?' | b'.' | b'\\')
}

enum Atom {
    Byte(u8),
    Set(ByteSet),
    /// Anything else: its instructions are already in the program.
    Compiled,
}

struct Compiler<'a> {
    rest: &'a [u8],
    program: &'a mut Program,
    ignore_case: bool,
    /// Bit `n` is set once group `n` has ended, and so can be referred to.
    closed: u32,
}

impl Compiler<'_> {
    fn finish(self) {
        if self.ignore_case {
            self.program.bytes.make_ascii_lowercase();
        }
        self.program.finish();
    }

    fn eat(&mut self, text: &[u8]) -> bool {
        let tail = self.rest.strip_prefix(text);
        self.rest = tail.unwrap_or(self.rest);
        tail.is_some()
    }

    fn here(&self) -> usize {
        self.program.ops.len()
    }

    fn emit(&mut self, op: Op) {
        self.program.ops.push(op);
    }

    fn alternation(&mut self, depth: usize) -> Result<(), Invalid> {
        let start = self.here();
        let mut exits = Vec::new();
        loop {
            let branch = self.here();
            self.sequence(depth)?;
            if !self.eat(b"|") {
                break;
            }
            let skip = fork(1, (self.here() - branch + 2) as i32);
            self.program.ops.insert(branch, skip);
            exits.push(self.here());
            self.emit(Op::Pass);
        }
        if !exits.is_empty() {
            for exit in exits {
                self.program.ops[exit] = Op::Jump((self.here() - exit) as i32);
            }
            self.program.ops.insert(start, Op::Enter);
            self.emit(Op::Leave);
        }
        Ok(())
    }

    fn sequence(&mut self, depth: usize) -> Result<(), Invalid> {
        let ended = |rest: &[u8]| match rest.first() {
            None | Some(b'|') => true,
            Some(byte) => *byte == b')' && depth > 0,
        };
        if ended(self.rest) {
            return Err(EMPTY);
        }
        let mut in_literal = false;
        while !ended(self.rest) {
            if self.here() > MAX_OPS {
                return Err(TOO_LARGE);
            }
            // Most of a pattern is plain text. Its last byte may have a repetition after it.
            let plain = self.rest.iter().take_while(|&&c| !is_special(c)).count();
            if plain > 1 {
                let (text, tail) = self.rest.split_at(plain - 1);
                self.append(text, std::mem::replace(&mut in_literal, true));
                self.rest = tail;
            }
            let is_caret = self.rest[0] == b'^';
            let start = self.here();
            let atom = self.atom(depth)?;
            let was_in_literal = std::mem::take(&mut in_literal);
            if is_caret && self.at_repetition() {
                return Err(BAD_OPERAND);
            }
            match (atom, self.repetition()?) {
                (Atom::Byte(byte), None) => {
                    self.append(&[byte], was_in_literal);
                    in_literal = true;
                }
                (Atom::Byte(byte), Some(counts)) => {
                    let folded = self.ignore_case.then(|| byte.to_ascii_lowercase());
                    self.run(ByteSet::of(folded.unwrap_or(byte)), counts);
                }
                (Atom::Set(set), counts) => self.run(set, counts.unwrap_or((1, Some(1)))),
                (Atom::Compiled, Some(counts)) => self.repeat(start, counts)?,
                (Atom::Compiled, None) => {}
            }
        }
        Ok(())
    }

    fn append(&mut self, text: &[u8], continues: bool) {
        let start = self.program.bytes.len();
        self.program.bytes.extend_from_slice(text);
        match self.program.ops.last_mut() {
            Some(Op::Literal { end, .. }) if continues => *end += text.len(),
            _ => self.emit(Op::Literal { start, end: start + text.len() }),
        }
    }

    fn run(&mut self, members: ByteSet, (min, max): Counts) {
        let set = self.program.sets.len() as u32;
        self.program.sets.push(members);
        self.emit(Op::Run { set, min, max, point: 0 });
    }

    fn atom(&mut self, depth: usize) -> Result<Atom, Invalid> {
        if self.at_repetition() {
            return Err(BAD_OPERAND);
        }
        let op = match *self.rest.split_off_first().ok_or(EMPTY)? {
            b'(' => self.group(depth)?,
            b')' => return Err(UNBALANCED),
            b'^' => Op::Assert(Anchor::LineStart),
            b'$' => Op::Assert(Anchor::LineEnd),
            b'.' => return Ok(Atom::Set(ByteSet::ALL_BUT_NEWLINE)),
            b'[' if self.eat(b"[:<:]]") => Op::Assert(Anchor::WordStart),
            b'[' if self.eat(b"[:>:]]") => Op::Assert(Anchor::WordEnd),
            b'[' => return set::bracket(&mut self.rest, self.ignore_case).map(Atom::Set),
            b'\\' => match self.rest.split_off_first() {
                None => return Err("trailing backslash (\\)"),
                Some(digit @ b'1'..=b'9') => {
                    let group = usize::from(digit - b'0');
                    if self.closed >> group & 1 == 0 {
                        return Err("invalid backreference number");
                    }
                    self.program.referenced |= 1 << group;
                    Op::BackReference(group)
                }
                // `\g{N}` refers to a group above 9.
                Some(b'g') => {
                    let closed = self.closed;
                    let mut groups = (10..=MAX_REFERENCED).filter(|group| closed >> group & 1 == 1);
                    let Some(group) = groups.find(|group| self.eat(format!("{{{group}}}").as_bytes())) else {
                        return Ok(Atom::Byte(b'g'));
                    };
                    self.program.referenced |= 1 << group;
                    Op::BackReference(group)
                }
                Some(&byte) => return Ok(Atom::Byte(byte)),
            },
            byte => return Ok(Atom::Byte(byte)),
        };
        self.emit(op);
        Ok(Atom::Compiled)
    }

    /// Compiles a group, and returns the instruction that ends it.
    fn group(&mut self, depth: usize) -> Result<Op, Invalid> {
        if depth == MAX_NESTING {
            return Err(TOO_DEEP);
        }
        self.program.groups += 1;
        let group = self.program.groups;
        self.emit(Op::Save(2 * group));
        if !matches!(self.rest, [] | [b')', ..]) {
            self.alternation(depth + 1)?;
        }
        if !self.eat(b")") {
            return Err(UNBALANCED);
        }
        if group <= MAX_REFERENCED {
            self.closed |= 1 << group;
        }
        Ok(Op::Save(2 * group + 1))
    }

    fn at_repetition(&self) -> bool {
        matches!(self.rest, [b'*' | b'+' | b'?', ..] | [b'{', b'0'..=b'9', ..])
    }

    fn repetition(&mut self) -> Result<Option<Counts>, Invalid> {
        if !self.at_repetition() {
            return Ok(None);
        }
        Ok(Some(match self.rest.split_off_first() {
            Some(b'*') => (0, None),
            Some(b'+') => (1, None),
            Some(b'?') => (0, Some(1)),
            _ => self.counts()?,
        }))
    }

    /// Reads `2}`, `2,}` or `2,5}`.
    fn counts(&mut self) -> Result<Counts, Invalid> {
        let min = self.count()?.ok_or(BAD_COUNT)?;
        let max = match self.eat(b",") {
            true => self.count()?,
            false => Some(min),
        };
        if max.is_some_and(|max| max < min) {
            Err(BAD_COUNT)
        } else if self.eat(b"}") {
            Ok((min, max))
        } else if self.rest.contains(&b'}') {
            Err(BAD_COUNT)
        } else {
            Err("braces not balanced")
        }
    }

    fn count(&mut self) -> Result<Option<u8>, Invalid> {
        let mut count = None;
        while let [digit @ b'0'..=b'9', tail @ ..] = self.rest {
            let tens = count.unwrap_or(0u8).checked_mul(10);
            let sum = tens.and_then(|tens| tens.checked_add(digit - b'0'));
            count = Some(sum.ok_or(BAD_COUNT)?);
            self.rest = tail;
        }
        Ok(count)
    }

    /// Repeats the instructions from `start` on.
    fn repeat(&mut self, start: usize, (min, max): Counts) -> Result<(), Invalid> {
        let body = self.program.ops.split_off(start);
        if max == Some(0) {
            return Ok(());
        }
        let copies = max.unwrap_or(min).max(1);
        if start + (body.len() + 3) * usize::from(copies) > MAX_OPS {
            return Err(TOO_LARGE);
        }
        // `x{2,4}` is `x x? x? x`: where the optional copies stand decides how FileCheck splits a match.
        for copy in 1..copies {
            let copy_start = self.here();
            self.program.ops.extend_from_slice(&body);
            if copy >= min {
                self.make_optional(copy_start);
            }
        }
        if max.is_some() {
            self.program.ops.extend_from_slice(&body);
        } else {
            self.emit(Op::Enter);
            self.program.ops.extend_from_slice(&body);
            self.emit(fork(-(body.len() as i32), 1));
            self.emit(Op::Leave);
        }
        if min == 0 {
            self.make_optional(start);
        }
        Ok(())
    }

    fn make_optional(&mut self, start: usize) {
        let skip = fork(1, (self.here() - start + 1) as i32);
        self.program.ops.splice(start..start, [Op::Enter, skip]);
        self.emit(Op::Leave);
    }
}

/// The least and the most.
type Counts = (u8, Option<u8>);

fn fork(first: i32, second: i32) -> Op {
    Op::Fork { first, second, point: 0 }
}
