//! The BPF program that picks the calls to report. The harmless ones stay in the kernel, at no cost.

use super::fstat::{self, Sign};
use super::harmless::{HARMLESS, HARMLESS_HERE};
use super::signals::UNASKED;
use super::table::{ARCHITECTURE, Shape, Signals, TABLE};
use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_MISC, BPF_RET, BPF_SUB, BPF_TAX, BPF_W, BPF_X,
};
use libc::{seccomp_data, sock_filter};
use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

const REPORT: sock_filter = sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_USER_NOTIF };
const ALLOW: sock_filter = sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

/// Compares the loaded word with `value`, and skips `if_true` or `if_false` instructions.
fn skip(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: if_true, jf: if_false, k: value }
}

fn statement(code: u32, value: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: value }
}

/// Loads the lower half of an argument.
fn argument(position: usize) -> sock_filter {
    load(offset_of!(seccomp_data, args) + 8 * position)
}

/// Lets by the call that has this sign, and goes on with any other.
fn allow_fstat(sign: &Sign) -> [sock_filter; 8] {
    [
        load(offset_of!(seccomp_data, instruction_pointer)),
        statement(BPF_MISC | BPF_TAX, 0),
        statement(BPF_ALU | BPF_AND, fstat::IN_PAGE),
        skip(BPF_JEQ, sign.place_in_page, 0, 4),
        argument(1),
        statement(BPF_ALU | BPF_SUB | BPF_X, 0),
        skip(BPF_JEQ, sign.distance, 0, 1),
        ALLOW,
    ]
}

/// What the filter does with the calls that have this number.
fn rule(number: u32, signs: &[Sign]) -> Vec<sock_filter> {
    let number = libc::c_long::from(number);
    match TABLE.iter().find(|row| row.0 == number).map(|row| row.1) {
        Some(Shape::FileStatus) => signs.iter().flat_map(allow_fstat).chain([REPORT]).collect(),
        Some(Shape::Signals(Signals::Handle)) => {
            let [first, second] = UNASKED.map(|signal| signal as u32);
            vec![argument(0), skip(BPF_JEQ, first, 2, 0), skip(BPF_JEQ, second, 1, 0), ALLOW, REPORT]
        }
        // An address with no length is none.
        Some(Shape::SendTo) => vec![argument(5), skip(BPF_JEQ, 0, 0, 1), ALLOW, REPORT],
        Some(Shape::ByKey) => vec![argument(0), skip(BPF_JEQ, libc::IPC_PRIVATE as u32, 0, 1), ALLOW, REPORT],
        _ if HARMLESS.contains(&number) || HARMLESS_HERE.contains(&number) => vec![ALLOW],
        _ => vec![REPORT],
    }
}

/// Neighbouring numbers with one rule share a comparison, which keeps the program short and quick to install.
fn build(signs: &[Sign]) -> Vec<sock_filter> {
    let mut program = vec![load(offset_of!(seccomp_data, arch)), skip(BPF_JEQ, ARCHITECTURE, 1, 0), REPORT];
    program.push(load(offset_of!(seccomp_data, nr)));
    let last = HARMLESS.iter().max().map_or(0, |last| *last as u32);
    let rules = Vec::from_iter((0..=last).map(|number| (number, rule(number, signs))));
    for run in rules.chunk_by(|(_, a), (_, b)| a.len() == 1 && b.len() == 1 && a[0].k == b[0].k) {
        let (number, body) = &run[run.len() - 1];
        program.push(skip(BPF_JGT, *number, body.len() as u8, 0));
        program.extend(body);
    }
    program.push(REPORT);
    program
}

/// The filter, with all that is known so far of the calls that it can let by.
pub fn program() -> &'static [sock_filter] {
    static BY_SIGNS_KNOWN: [OnceLock<Vec<sock_filter>>; 3] = [const { OnceLock::new() }; 3];
    let signs = fstat::known_signs();
    BY_SIGNS_KNOWN[signs.len()].get_or_init(|| build(&signs))
}

static FORBIDS_PRIVILEGES: AtomicBool = AtomicBool::new(false);

/// Whether set-user-id programs gain nothing under the filter.
pub fn forbids_privileges() -> bool {
    FORBIDS_PRIVILEGES.load(Ordering::Relaxed)
}

/// Puts the filter on the calling thread, and returns the descriptor on which its calls arrive.
pub fn install(program: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    let attempt = |extra_flags: libc::c_ulong| {
        // Without SPEC_ALLOW, some kernels slow the programs down with defences meant for sandboxes.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | extra_flags;
        // SAFETY: the kernel only reads the program, and the descriptor that it returns is ours alone.
        unsafe {
            let listener = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
            super::check(listener as libc::c_int).map(|listener| OwnedFd::from_raw_fd(listener))
        }
    };
    // From Linux 5.19, a signal need not interrupt a call that the listener has taken up.
    let install = || attempt(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| attempt(0));
    // Only an administrator may have a filter and still gain privileges from set-user-id programs.
    install().or_else(|_| {
        rustix::thread::set_no_new_privs(true)?;
        FORBIDS_PRIVILEGES.store(true, Ordering::Relaxed);
        install()
    })
}
