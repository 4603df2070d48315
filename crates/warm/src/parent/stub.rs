//! The only code that is put into a parent: a loop that makes a list of system calls, and in the end jumps to `main`.
#![allow(unsafe_code)]

use libc::c_long;

// Each step is 10 words: the call's number, six arguments, and the step that follows an error, a result of
// zero and any other result. A negative number ends the list: the first four arguments are then `main`'s three, and
// `main` itself. The code begins with the first step in `rax`, and keeps every register that `main` must preserve.
std::arch::global_asm!(
    ".pushsection .rodata.rlit_warm_stub,\"a\"",
    ".globl rlit_warm_stub",
    ".hidden rlit_warm_stub",
    "rlit_warm_stub:",
    "push rbx",
    "mov rbx, rax",
    "2:",
    "mov rax, [rbx]",
    "mov rdi, [rbx + 8]",
    "mov rsi, [rbx + 16]",
    "mov rdx, [rbx + 24]",
    "mov r10, [rbx + 32]",
    "mov r8, [rbx + 40]",
    "mov r9, [rbx + 48]",
    "test rax, rax",
    "js 3f",
    "syscall",
    "mov rcx, [rbx + 72]",
    "test rax, rax",
    "cmovs rcx, [rbx + 56]",
    "cmovz rcx, [rbx + 64]",
    "mov rbx, rcx",
    "jmp 2b",
    "3:",
    "pop rbx",
    "jmp r10",
    ".org rlit_warm_stub + 128",
    ".popsection",
);

unsafe extern "C" {
    // SAFETY: the assembly above defines it, with this length, among the constants.
    safe static rlit_warm_stub: [u8; 128];
}

pub fn code() -> &'static [u8] {
    &rlit_warm_stub
}

/// The number of the step that enters `main`.
pub const ENTER: c_long = -1;

pub const STEP_SIZE: u64 = 10 * 8;

/// The addresses of the steps that may follow one.
#[derive(Clone, Copy)]
pub struct Next {
    pub on_error: u64,
    pub on_zero: u64,
    pub otherwise: u64,
}

impl Next {
    pub fn always(step: u64) -> Next {
        Next { on_error: step, on_zero: step, otherwise: step }
    }
}

/// Bytes that are put together here, for a known address in a parent.
pub struct Block {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Block {
    pub fn at(address: u64) -> Block {
        Block { address, bytes: Vec::new() }
    }

    /// The address of what is added next.
    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    /// Adds a C string that is made of `parts`, and returns its address.
    pub fn text(&mut self, parts: &[&[u8]]) -> u64 {
        let address = self.end();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.push(0);
        address
    }

    /// Adds aligned words, and returns their address.
    pub fn words(&mut self, words: &[u64]) -> u64 {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        let address = self.end();
        words.iter().for_each(|word| self.bytes.extend_from_slice(&word.to_ne_bytes()));
        address
    }

    /// Adds a step, and returns its address.
    pub fn step(&mut self, number: c_long, arguments: &[u64], next: Next) -> u64 {
        let [a, b, c, d, e, f] = std::array::from_fn(|place| arguments.get(place).copied().unwrap_or(0));
        self.words(&[number as u64, a, b, c, d, e, f, next.on_error, next.on_zero, next.otherwise])
    }

    /// Adds steps that run in turn and then go on with `then`, and returns the address of the first.
    pub fn steps(&mut self, calls: &[(c_long, &[u64])], on_error: Option<u64>, then: u64) -> u64 {
        calls.iter().rfold(then, |next, &(number, arguments)| {
            self.step(number, arguments, Next { on_error: on_error.unwrap_or(next), ..Next::always(next) })
        })
    }
}
