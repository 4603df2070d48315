//! A process that this thread traces: its registers, its memory, and system calls made in its name.
#![allow(unsafe_code)]

use libc::{c_int, c_long, c_uint, pid_t};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

pub type Registers = libc::user_regs_struct;

pub const PAGE: u64 = 4096;
pub const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];

pub struct Tracee {
    pub pid: u32,
    memory: File,
    /// How often it has stopped. Each stop adds to its CPU time.
    pub stops: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// At the entry to a system call, or the exit from it.
    Call,
    Signal(c_int),
}

/// One line of `/proc/PID/maps`.
#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_writable: bool,
    pub is_shared: bool,
    pub name: String,
}

fn unexpected(what: &'static str) -> io::Error {
    io::Error::other(what)
}

fn request(pid: u32, request: c_uint, data: usize) -> io::Result<()> {
    // SAFETY: callers pass either a number, or the address of the one set of registers that the request reads or fills.
    match unsafe { libc::ptrace(request as _, pid as pid_t, 0usize, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Waits for a child to stop or to end, and gives the code of a stop. An ended child is left for its tree to collect.
fn wait(pid: u32, for_stop: bool) -> io::Result<Option<c_int>> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL | if for_stop { libc::WSTOPPED } else { 0 };
    loop {
        // SAFETY: the structure is plain data, the call fills in one of them, and a child's has a status.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            if libc::waitid(libc::P_PID, pid, &mut info, flags) == 0 {
                return Ok((info.si_code == libc::CLD_TRAPPED).then(|| info.si_status()));
            }
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

/// Kills a child that has not been collected, and waits until it has ended.
pub fn kill(pid: u32) {
    // SAFETY: takes only numbers.
    unsafe { libc::kill(pid as pid_t, libc::SIGKILL) };
    while let Ok(Some(_)) = wait(pid, false) {
        std::thread::yield_now();
    }
}

/// Kills and collects a child that belongs to no tree.
pub fn discard(pid: u32) {
    kill(pid);
    // SAFETY: a null pointer asks for no status.
    unsafe { libc::waitpid(pid as pid_t, std::ptr::null_mut(), libc::__WALL) };
}

impl Tracee {
    /// Waits for the first stop of a process that this thread traces already.
    pub fn at_first_stop(pid: u32) -> io::Result<Tracee> {
        wait(pid, true)?.ok_or_else(|| unexpected("it ended at once"))?;
        request(pid, libc::PTRACE_SETOPTIONS as _, (libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL) as usize)?;
        Ok(Tracee { pid, memory: File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?, stops: 0 })
    }

    pub fn registers(&self) -> io::Result<Registers> {
        // SAFETY: the structure is plain data.
        let mut registers: Registers = unsafe { std::mem::zeroed() };
        request(self.pid, libc::PTRACE_GETREGS as _, (&raw mut registers).expose_provenance()).map(|()| registers)
    }

    pub fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        request(self.pid, libc::PTRACE_SETREGS as _, std::ptr::from_ref(registers).expose_provenance())
    }

    /// Lets it run to its next system call or signal. The signal that it had stopped for is dropped.
    pub fn run(&mut self) -> io::Result<Stop> {
        self.resume(libc::PTRACE_SYSCALL as _)
    }

    pub fn step(&mut self) -> io::Result<()> {
        let stop = self.resume(libc::PTRACE_SINGLESTEP as _)?;
        (stop == Stop::Signal(libc::SIGTRAP)).then_some(()).ok_or_else(|| unexpected("a signal came"))
    }

    fn resume(&mut self, how: c_uint) -> io::Result<Stop> {
        request(self.pid, how, 0)?;
        self.stops += 1;
        let code = wait(self.pid, true)?.ok_or_else(|| unexpected("it ended before main"))?;
        Ok(if code == libc::SIGTRAP | 0x80 { Stop::Call } else { Stop::Signal(code) })
    }

    pub fn detach(self) -> io::Result<()> {
        request(self.pid, libc::PTRACE_DETACH as _, 0)
    }

    /// Has it make a system call with the instruction `at`. It must not be at the entry to one of its own.
    pub fn call(&mut self, at: u64, number: c_long, arguments: &[u64]) -> io::Result<u64> {
        let saved = self.registers()?;
        let [rdi, rsi, rdx, r10, r8, r9] = std::array::from_fn(|place| arguments.get(place).copied().unwrap_or(0));
        let (rip, rax, orig_rax) = (at, number as u64, u64::MAX);
        self.set_registers(&Registers { rip, rax, orig_rax, rdi, rsi, rdx, r10, r8, r9, ..saved })?;
        if [self.run()?, self.run()?] != [Stop::Call; 2] {
            return Err(unexpected("a signal came"));
        }
        let result = self.registers()?.rax;
        self.set_registers(&Registers { orig_rax, ..saved })?;
        match result as i64 {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            _ => Ok(result),
        }
    }

    pub fn read_into(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(buffer, address)
    }

    pub fn read<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    pub fn words(&self, address: u64, count: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; count * 8];
        self.read_into(address, &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
    }

    /// The C string at `address`, if it is no longer than a path.
    pub fn string(&self, address: u64) -> io::Result<Vec<u8>> {
        let mut text = vec![0; libc::PATH_MAX as usize];
        let length = self.memory.read_at(&mut text, address)?;
        text.truncate(memchr::memchr(0, &text[..length]).ok_or_else(|| unexpected("a path has no end"))?);
        Ok(text)
    }

    /// This also writes to code.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    pub fn mappings(&self) -> io::Result<Vec<Mapping>> {
        let parse = |line: &str| {
            let [range, access, _offset, _device, _inode, name] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (start, end) = range.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            let (is_writable, is_shared) = (access.contains('w'), access.contains('s'));
            Some(Mapping { range, is_writable, is_shared, name: name.trim_start().to_owned() })
        };
        let text = self.describe("maps")?;
        text.lines().map(parse).collect::<Option<_>>().ok_or_else(|| unexpected("its memory map is unreadable"))
    }

    /// One of its files in `/proc`.
    pub fn describe(&self, file: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(format!("/proc/{}/{file}", self.pid))?).into_owned())
    }

    pub fn cpu_time(&self) -> io::Result<Duration> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call fills in the one value that it is given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.pid as pid_t, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
        };
        let time = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
        is_read.then_some(time).ok_or_else(|| unexpected("its CPU time is unknown"))
    }
}
