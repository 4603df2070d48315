//! The instructions that a pattern compiles to, and what a search can know from them in advance.

use super::set::ByteSet;
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Anchor {
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
}

impl Anchor {
    /// The ends of `text` count as the ends of a line.
    pub fn holds(self, text: &[u8], at: usize) -> bool {
        let before = at.checked_sub(1).map_or(b'\n', |index| text[index]);
        let after = text.get(at).copied().unwrap_or(b'\n');
        let in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        match self {
            Anchor::LineStart => before == b'\n',
            Anchor::LineEnd => after == b'\n',
            Anchor::WordStart => !in_word(before) && in_word(after),
            Anchor::WordEnd => in_word(before) && !in_word(after),
        }
    }
}

/// Jumps are relative, so that a stretch of instructions can be moved or copied.
#[derive(Clone, Copy)]
pub enum Op {
    /// These bytes of `Program::bytes`.
    Literal {
        start: usize,
        end: usize,
    },
    /// Bytes of one set, as many as possible. `point` numbers the places where the matcher has a choice.
    Run {
        set: u32,
        min: u8,
        max: Option<u8>,
        point: u32,
    },
    Assert(Anchor),
    /// Notes the position: slot `2n` opens group `n`, and `2n + 1` closes it.
    Save(usize),
    BackReference(usize),
    /// Two ways on, in order of preference.
    Fork {
        first: i32,
        second: i32,
        point: u32,
    },
    Jump(i32),
    /// These two surround an alternation or a repeated group, whose longest match is preferred.
    Enter,
    Leave,
    Pass,
    Match,
}

/// What an instruction demands of the next byte.
#[derive(Clone, Copy)]
pub enum Gate<'a> {
    Byte(u8),
    Set(&'a ByteSet),
    Open,
}

impl Gate<'_> {
    #[inline]
    pub fn admits(self, text: &[u8], at: usize) -> bool {
        match self {
            Gate::Byte(byte) => text.get(at) == Some(&byte),
            Gate::Set(set) => text.get(at).is_some_and(|&byte| set.contains(byte)),
            Gate::Open => true,
        }
    }
}

/// A compiled pattern. Its buffers are reused, so that compiling seldom allocates.
#[derive(Default)]
pub struct Program {
    pub ops: Vec<Op>,
    pub bytes: Vec<u8>,
    pub sets: Vec<ByteSet>,
    pub groups: usize,
    /// Bit `n` is set if there is a back reference to group `n`.
    pub referenced: u32,
    /// The number of choice points.
    pub points: usize,
    /// The instructions from which success depends on what was captured.
    pub capture_bound: Range<usize>,
    /// The literals, in `bytes`, that every match contains.
    pub required: Vec<Range<usize>>,
    /// Whether every match begins with the first of them.
    pub starts_with_literal: bool,
    /// Whether no match can contain a newline.
    pub within_line: bool,
}

impl Program {
    pub fn clear(&mut self) {
        self.ops.clear();
        self.bytes.clear();
        self.sets.clear();
        self.groups = 0;
        self.referenced = 0;
    }

    pub fn is_referenced(&self, group: usize) -> bool {
        group <= super::MAX_REFERENCED && self.referenced >> group & 1 != 0
    }

    /// Ends the program, and derives the facts above from its instructions.
    pub fn finish(&mut self) {
        self.ops.push(Op::Match);
        self.required.clear();
        self.within_line = !self.bytes.contains(&b'\n') && !self.sets.iter().any(|set| set.contains(b'\n'));
        self.starts_with_literal =
            matches!(self.ops.iter().find(|op| !matches!(op, Op::Save(_))), Some(Op::Literal { .. }));
        self.points = 0;
        // With back references FileCheck prefers the earlier alternative to the longer one.
        let prefer_longest = self.referenced == 0;
        let (mut depth, mut outer_start) = (0, 0);
        let (mut bound_start, mut bound_end, mut reference_pending) = (None, 0, false);
        for pc in 0..self.ops.len() {
            if depth == 0 {
                outer_start = pc;
            }
            let mut keep = true;
            match &mut self.ops[pc] {
                Op::Literal { start, end } if depth == 0 => self.required.push(*start..*end),
                Op::Run { min, max, .. } if Some(*min) == *max => {}
                Op::Run { point, .. } | Op::Fork { point, .. } => {
                    *point = self.points as u32;
                    self.points += 1;
                }
                &mut Op::Save(slot) => match self.is_referenced(slot / 2) {
                    true => _ = bound_start.get_or_insert(outer_start),
                    // Variables are outermost groups, so nobody asks for this one.
                    false => keep = depth == 0,
                },
                Op::BackReference(_) => reference_pending = true,
                Op::Enter => {
                    keep = depth == 0 && prefer_longest;
                    depth += 1;
                }
                Op::Leave => {
                    depth -= 1;
                    keep = depth == 0 && prefer_longest;
                }
                _ => {}
            }
            if !keep {
                self.ops[pc] = Op::Pass;
            }
            if depth == 0 && std::mem::take(&mut reference_pending) {
                bound_end = pc;
            }
        }
        self.capture_bound = bound_start.unwrap_or(bound_end)..bound_end;
    }

    /// The demand that going on at `pc` makes.
    #[inline]
    pub fn gate(&self, mut pc: usize) -> Gate<'_> {
        loop {
            match self.ops[pc] {
                Op::Literal { start, .. } => return Gate::Byte(self.bytes[start]),
                Op::Run { set, min: 1.., .. } => return Gate::Set(&self.sets[set as usize]),
                Op::Jump(by) => pc = jump(pc, by),
                Op::Save(_) | Op::Enter | Op::Leave | Op::Pass | Op::Assert(_) => pc += 1,
                _ => return Gate::Open,
            }
        }
    }

    /// The bytes that can begin a match, unless the match can be empty or they take long to find.
    pub fn first_bytes(&self) -> Option<ByteSet> {
        let mut first = ByteSet::default();
        self.add_first_bytes(0, &mut first, &mut 128)?;
        Some(first)
    }

    fn add_first_bytes(&self, mut pc: usize, found: &mut ByteSet, budget: &mut u8) -> Option<()> {
        loop {
            *budget = budget.checked_sub(1)?;
            let mut by = 1;
            match self.ops[pc] {
                Op::Literal { start, .. } => break found.insert(self.bytes[start]),
                Op::Run { set, min, .. } => {
                    found.merge(&self.sets[set as usize]);
                    if min > 0 {
                        break;
                    }
                }
                Op::Fork { first, second, .. } => {
                    self.add_first_bytes(jump(pc, first), found, budget)?;
                    by = second;
                }
                Op::Jump(distance) => by = distance,
                Op::BackReference(_) | Op::Match => return None,
                Op::Save(_) | Op::Enter | Op::Leave | Op::Pass | Op::Assert(_) => {}
            }
            pc = jump(pc, by);
        }
        Some(())
    }
}

#[inline]
pub fn jump(pc: usize, by: i32) -> usize {
    pc.wrapping_add_signed(by as isize)
}
