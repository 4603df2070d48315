//! Where things are in the memory of a parent.

use super::stub;
use super::tracee::PAGE;
use std::ops::Range;

/// The `argc` of a parent. A command's arguments take the place of the last ones, directly before the environment.
pub const ARGUMENTS: usize = 251;
/// The descriptor on which a parent gets its requests.
pub const SOCKET: u64 = 3;
/// The size of the memory that is added to a parent: a page of code, and room for requests.
pub const REGION_SIZE: u64 = 33 * PAGE;

#[derive(Clone)]
pub struct Layout {
    /// The stub's code, which begins the added memory.
    pub region: u64,
    /// The array of arguments. That of the environment follows it.
    pub argv: u64,
    /// The entries of that second array.
    pub environment: Vec<u64>,
    /// The 16 random bytes that the kernel gives each program.
    pub random: u64,
    /// The pages that stand for what differs between commands.
    pub guarded: Range<u64>,
    pub vdso: Range<u64>,
}

impl Layout {
    pub fn envp(&self) -> u64 {
        self.argv + (ARGUMENTS as u64 + 1) * 8
    }

    /// The address of an instruction that makes a system call.
    pub fn syscall(&self) -> u64 {
        self.region + stub::code().len() as u64
    }
}
