//! Runs a program's constructors a second time, at the same addresses, and compares the memory that they leave.
//!
//! This finds what neither a system call nor a fault gives away: the processor's random numbers, the kernel's random
//! bytes, the id that glibc keeps of the thread, and the number of arguments.

use super::calls::Judge;
use super::layout::{ARGUMENTS, Layout, REGION_SIZE};
use super::tracee::{self, Tracee};
use crate::{Refusal, never};
use std::ops::Range;

pub const READS_ARGUMENTS: &str = "its start-up reads the arguments, or a variable that differs from test to test";
const DIFFERS: &str = "two of its start-ups left different values in memory";

/// A program with more writable memory than this would also be slow to fork.
const MOST_COMPARED: u64 = 256 << 20;
const CHUNK: usize = 1 << 16;

pub struct Twin {
    pub tracee: Tracee,
    pub judge: Judge,
}

impl Drop for Twin {
    fn drop(&mut self) {
        tracee::discard(self.tracee.pid);
    }
}

impl Twin {
    /// Forks a program that has been loaded and has run no constructor.
    pub fn of(original: &mut Tracee, layout: &Layout, judge: &Judge) -> Result<Twin, Refusal> {
        let flags = libc::CLONE_PARENT | libc::CLONE_PTRACE | libc::CLONE_CHILD_SETTID | libc::SIGCHLD;
        let pid =
            original.call(layout.syscall(), libc::SYS_clone, &[flags as u64, 0, 0, judge.facts.thread_id])? as u32;
        let tracee = Tracee::at_first_stop(pid).inspect_err(|_| tracee::discard(pid))?;
        let twin = Twin { tracee, judge: Judge { is_twin: true, ..judge.clone() } };
        twin.tracee.set_registers(&original.registers()?)?;
        twin.tracee.write(layout.random, &original.read::<16>(layout.random)?.map(|byte| !byte))?;
        Ok(twin)
    }

    /// Both must have reached `main`.
    pub fn compare(&self, original: &Tracee, layout: &Layout) -> Result<(), Refusal> {
        let (mut mappings, facts) = (original.mappings()?, &self.judge.facts);
        if mappings != self.tracee.mappings()? {
            return never(DIFFERS);
        }
        if mappings.iter().any(|mapping| mapping.is_shared && mapping.is_writable) {
            return never("its start-up maps shared memory");
        }
        mappings.retain(|mapping| mapping.is_writable && mapping.name != "[stack]");
        if mappings.iter().map(|mapping| mapping.range.end - mapping.range.start).sum::<u64>() > MOST_COMPARED {
            return never("it has too much memory before main");
        }
        let own =
            [facts.thread_id..facts.thread_id + 4, facts.rseq.clone(), layout.region..layout.region + REGION_SIZE];
        let (mut ours, mut theirs) = (vec![0; CHUNK], vec![0; CHUNK]);
        for mapping in mappings {
            for start in mapping.range.clone().step_by(CHUNK) {
                let length = CHUNK.min((mapping.range.end - start) as usize);
                let (ours, theirs) = (&mut ours[..length], &mut theirs[..length]);
                original.read_into(start, ours)?;
                self.tracee.read_into(start, theirs)?;
                let is_excused = |address: u64| own.iter().any(|range| range.contains(&address));
                let mut pairs = (start..).zip(ours.iter().zip(&*theirs));
                if let Some((address, _)) =
                    (ours != theirs).then(|| pairs.find(|(at, (a, b))| a != b && !is_excused(*at))).flatten()
                {
                    log::debug!(target: "warm", "start-ups differ at {address:#x}, in {mapping:x?}");
                    return never(DIFFERS);
                }
                if self.keeps_arguments(start, ours, layout) {
                    return never(READS_ARGUMENTS);
                }
            }
        }
        Ok(())
    }

    /// Whether `bytes` at `start` hold a pointer to what differs between commands, which would be followed later.
    fn keeps_arguments(&self, start: u64, bytes: &[u8], layout: &Layout) -> bool {
        let is_in = |range: &Range<u64>, address| range.contains(&address);
        // All these pointers share their upper half with one of a few addresses, which is quick to search for.
        let near = [layout.argv, layout.guarded.start, layout.guarded.end].map(|address| (address >> 32) as u32);
        let mut halves = near.map(u32::to_ne_bytes).to_vec();
        halves.dedup();
        halves.iter().flat_map(|half| memchr::memmem::find_iter(bytes, half)).filter(|at| at % 8 == 4).any(|at| {
            let (address, word) =
                (start + at as u64 - 4, bytes[at - 4..].first_chunk().map_or(0, |it| u64::from_ne_bytes(*it)));
            let is_of_glibc = is_in(&self.judge.libc, address) || is_in(&self.judge.loader, address);
            let is_guarded = is_in(&layout.guarded, word);
            // A lone `argv` is harmless, since each command's arguments are copied there. It also turns up in memory
            // that was never initialised, as every constructor is given it. A copy of `argc` would be wrong.
            let around = &bytes[at.saturating_sub(20)..bytes.len().min(at + 20)];
            let has_argc = around.chunks_exact(4).any(|it| *it == (ARGUMENTS as u32).to_ne_bytes());
            is_guarded || (word == layout.argv && has_argc && !is_of_glibc)
        })
    }
}
