//! The choices that the matcher has already tried. Never trying one twice is what keeps it linear.

use super::Halt;
use super::set::ByteSet;
use std::collections::HashSet;

/// 512 MiB.
const MAX_WORDS: usize = 1 << 26;
const MAX_STATES: usize = 1 << 21;

/// One bit for each choice point at each position of a window of the text.
#[derive(Default)]
pub struct Visited {
    /// For each 64 positions, one word per point.
    words: Vec<u64>,
    points: usize,
    /// The window: no position before it can be reached, and none after it has been.
    start: usize,
    end: usize,
    /// Where captures matter, a state is a point, a position and those captures.
    states: HashSet<Vec<usize>>,
}

impl Visited {
    pub fn reset(&mut self, points: usize) {
        self.points = points;
        self.end = 0;
    }

    /// Forgets what an attempt that begins at `at` has no use for.
    #[inline]
    pub fn advance_to(&mut self, at: usize) {
        if at >= self.end {
            self.words.clear();
            self.start = at;
        }
        if !self.states.is_empty() {
            self.states = HashSet::new();
        }
    }

    /// The word for a point at a position, and the position's bit in it.
    #[inline]
    fn word(&mut self, point: u32, at: usize) -> Result<(&mut u64, usize), Halt> {
        let offset = at - self.start;
        let row = offset / 64 * self.points;
        if row >= self.words.len() {
            if row > MAX_WORDS {
                return Err(Halt::TooCostly);
            }
            self.words.resize(row + self.points, 0);
        }
        Ok((&mut self.words[row + point as usize], offset % 64))
    }

    /// Marks a choice, and tells whether it is new.
    #[inline]
    pub fn insert(&mut self, point: u32, at: usize) -> Result<bool, Halt> {
        self.end = self.end.max(at + 1);
        let (word, bit) = self.word(point, at)?;
        let is_new = *word >> bit & 1 == 0;
        *word |= 1 << bit;
        Ok(is_new)
    }

    pub fn insert_state(&mut self, state: Vec<usize>) -> Result<bool, Halt> {
        if self.states.len() > MAX_STATES {
            return Err(Halt::TooCostly);
        }
        Ok(self.states.insert(state))
    }

    /// Marks each new position at which a run of `set` from `from` can end, and returns the one after the last.
    pub fn insert_run(&mut self, point: u32, set: &ByteSet, text: &[u8], from: usize) -> Result<usize, Halt> {
        let mut at = from;
        loop {
            let (word, bit) = self.word(point, at)?;
            let unvisited = ((*word >> bit).trailing_zeros() as usize).min(64 - bit);
            if unvisited == 0 {
                break;
            }
            let members = set.span(&text[at..text.len().min(at + unvisited)]);
            let reached = unvisited.min(members + 1);
            *word |= u64::MAX >> (64 - reached) << bit;
            at += reached;
            if members < unvisited {
                break;
            }
        }
        self.end = self.end.max(at);
        Ok(at)
    }
}
