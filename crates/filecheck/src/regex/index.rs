//! An index of the input, for check files that search the same text again and again.
//!
//! A large `CHECK-DAG` or `CHECK-NOT` group would cost checks × input. The index cuts the input into blocks
//! of whole lines and records which runs of four bytes each holds, so a search reads only the few blocks
//! that hold all of its own. It takes about as much memory as the input.

use super::{Halt, Meter};
use std::ops::Range;

pub const BLOCK: usize = 4096;
const BUCKET_BITS: u32 = 15;

pub struct Index {
    /// Where each block starts, and where the last one ends.
    bounds: Vec<usize>,
    /// For each 64 blocks, one word per bucket: the blocks with a run that falls into it.
    words: Vec<u64>,
}

/// The bucket of each run of four bytes in `text`.
pub fn buckets(text: &[u8]) -> impl Iterator<Item = usize> {
    text.windows(4).map(|run| {
        let run = u32::from_le_bytes([run[0], run[1], run[2], run[3]]);
        (run.wrapping_mul(0x9E37_79B1) >> (32 - BUCKET_BITS)) as usize
    })
}

impl Index {
    pub fn new(text: &[u8], meter: &mut Meter<'_>) -> Result<Index, Halt> {
        let (mut bounds, mut words) = (vec![0], Vec::new());
        let mut start = 0;
        while start < text.len() {
            let least = text.len().min(start + BLOCK);
            let end = memchr::memchr(b'\n', &text[least..]).map_or(text.len(), |i| least + i + 1);
            let block = bounds.len() - 1;
            words.resize((block / 64 + 1) << BUCKET_BITS, 0);
            let row = &mut words[(block / 64) << BUCKET_BITS..];
            for bucket in buckets(&text[start..end]) {
                row[bucket] |= 1 << (block % 64);
            }
            meter.spend(end - start)?;
            bounds.push(end);
            start = end;
        }
        Ok(Index { bounds, words })
    }

    /// The part of `range` in the first block that has something in each of the `wanted` buckets.
    pub fn first_candidate(&self, wanted: &mut [usize], range: Range<usize>) -> Option<Range<usize>> {
        let block_at = |at: usize| self.bounds.partition_point(|&bound| bound <= at) - 1;
        if range.is_empty() {
            return None;
        }
        let (first, last) = (block_at(range.start), block_at(range.end - 1));
        for row in first / 64..=last / 64 {
            let mut blocks = u64::MAX << first.saturating_sub(row * 64);
            for index in 0..wanted.len() {
                blocks &= self.words[row << BUCKET_BITS | wanted[index]];
                if blocks == 0 {
                    // A run that rules out these blocks is likely to rule out the next ones too.
                    wanted[..=index].rotate_right(1);
                    break;
                }
            }
            let block = row * 64 + blocks.trailing_zeros() as usize;
            if blocks != 0 && block <= last {
                return Some(self.bounds[block].max(range.start)..self.bounds[block + 1].min(range.end));
            }
        }
        None
    }
}
