//! The system calls that a pure start-up may make. Any other is refused before it takes effect.
#![allow(non_upper_case_globals)] // The names of the calls are those of the `libc` crate.

use super::files::Files;
use super::tracee::{Registers, Tracee};
use crate::{Refusal, never};
use libc::*;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What the calls so far have shown.
#[derive(Clone, Default)]
pub struct Facts {
    /// Where glibc keeps the id of the thread.
    pub thread_id: u64,
    /// The arguments of `set_robust_list`, which a fork must repeat.
    pub robust_list: [u64; 2],
    /// Where the kernel tells the thread which core it is on.
    pub rseq: Range<u64>,
    /// The end of the heap.
    pub brk: u64,
    /// Which of the standard streams it has asked about. Each was a pipe.
    pub asked_streams: [bool; 3],
}

/// Judges the calls of one start-up.
#[derive(Clone)]
pub struct Judge {
    pub facts: Facts,
    /// The addresses of the loader, and of the C library with its variables.
    pub loader: Range<u64>,
    pub libc: Range<u64>,
    /// The random number by which `malloc` notices a block that is freed twice. It shows nowhere else.
    pub malloc_key: u64,
    /// It is the second of two start-ups that are compared.
    pub is_twin: bool,
}

impl Judge {
    /// A call that is about to be made while the libraries are loaded.
    pub fn before_loading(&mut self, tracee: &Tracee, call: &Registers, files: &mut Files) -> Result<(), Refusal> {
        let mut note = |address| match &*tracee.string(address)? {
            b"" => Ok(()),
            path => files.note(Path::new(OsStr::from_bytes(path))),
        };
        let only_reads = |flags: u64| flags as c_int & !(O_CLOEXEC | O_LARGEFILE) == O_RDONLY;
        let is_from_cwd = call.rdi as c_int == AT_FDCWD;
        match call.orig_rax as c_long {
            SYS_set_tid_address => self.facts.thread_id = call.rdi,
            SYS_set_robust_list => self.facts.robust_list = [call.rdi, call.rsi],
            SYS_rseq => self.facts.rseq = call.rdi..call.rdi + call.rsi,
            SYS_getrandom if call.rsi == 8 => {}
            _ if !self.loader.contains(&call.rip) => return self.before(tracee, call),
            SYS_openat if is_from_cwd && only_reads(call.rdx) => return note(call.rsi),
            SYS_open if only_reads(call.rsi) => return note(call.rdi),
            SYS_newfstatat => return note(call.rsi),
            SYS_access | SYS_stat => return note(call.rdi),
            // For `$ORIGIN`.
            SYS_readlink if tracee.string(call.rdi)? == b"/proc/self/exe" => {}
            SYS_readlinkat if tracee.string(call.rsi)? == b"/proc/self/exe" => {}
            SYS_read | SYS_pread64 | SYS_lseek | SYS_fstat | SYS_close | SYS_mmap | SYS_arch_prctl => {}
            _ => return self.before(tracee, call),
        }
        Ok(())
    }

    /// A call that is about to be made by a constructor. It may only change what a fork inherits, and learn only what
    /// is the same for every command.
    pub fn before(&mut self, tracee: &Tracee, call: &Registers) -> Result<(), Refusal> {
        let number = call.orig_rax as c_long;
        let asks_descriptor = match number {
            SYS_fstat => true,
            SYS_newfstatat => tracee.read(call.rsi)? == [0],
            SYS_lseek => (call.rsi, call.rdx as c_int) == (0, SEEK_CUR),
            SYS_ioctl => call.rsi as u32 == TCGETS as u32,
            _ => false,
        };
        if let Some(asked) = self.facts.asked_streams.get_mut(call.rdi as u32 as usize).filter(|_| asks_descriptor) {
            *asked = true;
            return Ok(());
        }
        let is_pure = match number {
            SYS_brk | SYS_munmap | SYS_mprotect | SYS_mremap => true,
            SYS_mmap => call.r10 as c_int & (MAP_ANONYMOUS | MAP_SHARED | MAP_LOCKED) == MAP_ANONYMOUS,
            SYS_madvise => [MADV_DONTNEED, MADV_HUGEPAGE, MADV_NOHUGEPAGE].contains(&(call.rdx as c_int)),
            SYS_futex => call.rsi as c_int & !FUTEX_PRIVATE_FLAG == FUTEX_WAKE,
            SYS_rt_sigaction | SYS_rt_sigprocmask | SYS_sigaltstack => true,
            SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid | SYS_uname => true,
            SYS_sched_getaffinity => call.rdi as c_int == 0,
            SYS_prlimit64 => {
                let is_shared = [RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_AS].contains(&(call.rsi as _));
                call.rdi as c_int == 0 && call.rdx == 0 && is_shared
            }
            SYS_getrandom => call.rsi == 8 && self.libc.contains(&call.rdi),
            _ => false,
        };
        if is_pure { Ok(()) } else { never(format!("its start-up {}", describe(number))) }
    }

    /// A call that was allowed and has been made.
    pub fn after(&mut self, tracee: &Tracee, call: &Registers) -> Result<(), Refusal> {
        match call.orig_rax as c_long {
            SYS_brk => self.facts.brk = call.rax,
            SYS_getrandom => tracee.write(call.rdi, &self.malloc_key.to_ne_bytes())?,
            // Every command has pipes of its own, so the twin is told of another inode.
            number @ (SYS_fstat | SYS_newfstatat) if self.is_twin && call.rax == 0 => {
                let inode =
                    std::mem::offset_of!(stat, st_ino) as u64 + if number == SYS_fstat { call.rsi } else { call.rdx };
                tracee.write(inode, &(u64::from_ne_bytes(tracee.read(inode)?) + 1).to_ne_bytes())?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn describe(number: c_long) -> String {
    let words = match number {
        SYS_open | SYS_openat | SYS_openat2 | SYS_creat | SYS_stat | SYS_lstat | SYS_newfstatat | SYS_statx
        | SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_readlink | SYS_readlinkat | SYS_statfs => "uses a file",
        SYS_read | SYS_write | SYS_readv | SYS_writev | SYS_ioctl | SYS_fcntl | SYS_lseek => "uses a stream",
        SYS_getcwd | SYS_chdir => "uses the current folder",
        SYS_clock_gettime | SYS_gettimeofday | SYS_time | SYS_times | SYS_getrusage => "reads the clock",
        SYS_getpid | SYS_gettid | SYS_getppid | SYS_getpgid | SYS_getpgrp | SYS_getsid => "asks for a process id",
        SYS_clone | SYS_clone3 | SYS_fork | SYS_vfork => "starts a thread or a process",
        SYS_getrandom => "asks for random numbers",
        SYS_exit | SYS_exit_group => "ends the program",
        _ => return format!("makes the system call {number}"),
    };
    words.to_owned()
}
