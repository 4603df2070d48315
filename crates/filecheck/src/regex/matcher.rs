//! Finds the longest match that begins at one position.
//!
//! It tries every way through the program, the preferred ones first, on a stack of its own. The first way
//! to reach the farthest end wins, which gives each part of the pattern, from left to right, the longest
//! text that still allows the longest match.

use super::program::{Op, Program, jump};
use super::visited::Visited;
use super::{Halt, Meter, Text};
use std::ops::Range;

const UNSET: usize = usize::MAX;
/// 384 MiB.
const MAX_PENDING: usize = 1 << 24;
/// States that hold captures are dear to remember, and most attempts are over before it would pay.
const FORGETFUL_CHOICES: usize = 256;

/// Work put off until the preferred way has been tried.
enum Pending {
    Resume {
        pc: u32,
        at: usize,
    },
    /// Go on after the run at `pc`, from each of these positions, the last first.
    Retreat {
        pc: u32,
        ends: Range<usize>,
    },
    Restore {
        slot: usize,
        value: usize,
    },
    /// Every way from an `Enter` to its `Leave` has been tried.
    Choose,
}

#[derive(Default)]
pub struct Matcher {
    pending: Vec<Pending>,
    slots: Vec<usize>,
    best_slots: Vec<usize>,
    /// Where the current `Enter` can be left, as instruction and position.
    exits: Vec<(u32, usize)>,
    visited: Visited,
    choices: usize,
}

impl Matcher {
    /// Begins a search. Until the next call, attempts must use one text and move rightwards in it.
    pub fn reset(&mut self, program: &Program) {
        self.pending.clear();
        self.exits.clear();
        self.slots.clear();
        self.slots.resize(2 * program.groups + 2, UNSET);
        self.visited.reset(program.points);
    }

    /// What an outermost group of the last match covered.
    pub fn group(&self, group: usize) -> Option<Range<usize>> {
        span(&self.best_slots, group)
    }

    /// The end of the longest match that begins at `start`.
    pub fn attempt(
        &mut self,
        program: &Program,
        text: Text<'_>,
        start: usize,
        meter: &mut Meter<'_>,
    ) -> Result<Option<usize>, Halt> {
        self.visited.advance_to(start);
        self.choices = 0;
        let mut best = None;
        let mut way = Some((0, start));
        while let Some((pc, at)) = way {
            meter.spend(16)?;
            if let Some(end) = self.follow(program, text, pc, at, meter)?
                && best < Some(end)
            {
                best = Some(end);
                self.best_slots.clone_from(&self.slots);
                let next = text.folded.get(end);
                if next.is_none_or(|&next| next == b'\n' && program.within_line) {
                    break;
                }
            }
            way = self.next_way(program, text.folded)?;
        }
        Ok(best)
    }

    /// Follows one way until it fails, has a run to retreat from, or matches.
    fn follow(
        &mut self,
        program: &Program,
        Text { folded: text, exact }: Text<'_>,
        mut pc: usize,
        mut at: usize,
        meter: &mut Meter<'_>,
    ) -> Result<Option<usize>, Halt> {
        loop {
            let mut by = 1;
            match program.ops[pc] {
                Op::Literal { start, end } => {
                    if !text[at..].starts_with(&program.bytes[start..end]) {
                        return Ok(None);
                    }
                    at += end - start;
                }
                Op::Run { set, min, max, point } => {
                    let set = &program.sets[set as usize];
                    let least = at + usize::from(min);
                    if least > text.len() || set.span(&text[at..least]) < usize::from(min) {
                        return Ok(None);
                    }
                    if max != Some(min) {
                        let end = if marks_at_once(program, pc, max) {
                            self.visited.insert_run(point, set, text, least)?
                        } else {
                            let most = max.map_or(usize::MAX, |max| at + usize::from(max));
                            least + set.span(&text[least..most.min(text.len())]) + 1
                        };
                        meter.spend(end - least)?;
                        self.pending.push(Pending::Retreat { pc: pc as u32, ends: least..end });
                        return Ok(None);
                    }
                    at = least;
                }
                Op::Assert(anchor) if anchor.holds(text, at) => {}
                Op::Assert(_) => return Ok(None),
                Op::Save(slot) => {
                    let value = std::mem::replace(&mut self.slots[slot], at);
                    self.pending.push(Pending::Restore { slot, value });
                }
                // As in FileCheck, a back reference heeds case even when nothing else does.
                Op::BackReference(group) => match span(&self.slots, group).and_then(|g| exact.get(g)) {
                    Some(captured) if exact[at..].starts_with(captured) => at += captured.len(),
                    _ => return Ok(None),
                },
                Op::Fork { first, second, point } => {
                    meter.spend(16)?;
                    if !self.is_new(program, pc, point, at)? {
                        return Ok(None);
                    }
                    let other = jump(pc, second);
                    if program.gate(other).admits(text, at) {
                        let pc = other as u32;
                        self.pending.push(Pending::Resume { pc, at });
                    }
                    by = first;
                }
                Op::Jump(distance) => by = distance,
                Op::Enter => self.pending.push(Pending::Choose),
                Op::Leave => {
                    self.exits.push((pc as u32 + 1, at));
                    return Ok(None);
                }
                Op::Pass => {}
                Op::Match => return Ok(Some(at)),
            }
            pc = jump(pc, by);
        }
    }

    /// The most preferred way that is still untried, as instruction and position.
    fn next_way(&mut self, program: &Program, text: &[u8]) -> Result<Option<(usize, usize)>, Halt> {
        while let Some(pending) = self.pending.pop() {
            match pending {
                Pending::Resume { pc, at } => return Ok(Some((pc as usize, at))),
                Pending::Restore { slot, value } => self.slots[slot] = value,
                Pending::Choose => {
                    self.exits.sort_unstable();
                    let ways = self.exits.drain(..);
                    self.pending.extend(ways.map(|(pc, at)| Pending::Resume { pc, at }));
                }
                Pending::Retreat { pc, mut ends } => {
                    let run = pc as usize;
                    let Op::Run { max, point, .. } = program.ops[run] else {
                        continue;
                    };
                    let gate = program.gate(run + 1);
                    while let Some(at) = ends.rfind(|&at| gate.admits(text, at)) {
                        if marks_at_once(program, run, max) || self.is_new(program, run, point, at)? {
                            self.pending.push(Pending::Retreat { pc, ends });
                            return Ok(Some((run + 1, at)));
                        }
                    }
                }
            }
        }
        Ok(None)
    }

    #[inline]
    fn is_new(&mut self, program: &Program, pc: usize, point: u32, at: usize) -> Result<bool, Halt> {
        if self.pending.len() + self.exits.len() > MAX_PENDING {
            return Err(Halt::TooCostly);
        }
        if !program.capture_bound.contains(&pc) {
            return self.visited.insert(point, at);
        }
        self.choices += 1;
        if self.choices <= FORGETFUL_CHOICES {
            return Ok(true);
        }
        let captures = (2..2 * (super::MAX_REFERENCED + 1)).filter(|slot| program.is_referenced(slot / 2));
        let state = captures.map(|slot| self.slots[slot]).chain([pc, at]);
        self.visited.insert_state(state.collect())
    }
}

/// Whether the run at `pc` is one whose ends are all marked while it is scanned.
fn marks_at_once(program: &Program, pc: usize, max: Option<u8>) -> bool {
    max.is_none() && !program.capture_bound.contains(&pc)
}

fn span(slots: &[usize], group: usize) -> Option<Range<usize>> {
    let (start, end) = (*slots.get(2 * group)?, *slots.get(2 * group + 1)?);
    (end != UNSET).then_some(start..end)
}
