//! The BPF program that picks the calls to report. All other calls stay in the kernel, at no cost.

use super::calls::{ARCHITECTURE, FIRST_FOREIGN_NUMBER, Shape, TABLE};
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::LazyLock;

const REPORT: sock_filter = sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_USER_NOTIF };
const ALLOW: sock_filter = sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

/// Compares the loaded word with `value`, and skips `if_true` or `if_false` instructions.
fn skip(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: if_true, jf: if_false, k: value }
}

static PROGRAM: LazyLock<Vec<sock_filter>> = LazyLock::new(|| {
    let mut program = vec![load(offset_of!(seccomp_data, arch)), skip(BPF_JEQ, ARCHITECTURE, 1, 0), REPORT];
    program.extend([load(offset_of!(seccomp_data, nr)), skip(BPF_JGE, FIRST_FOREIGN_NUMBER, 0, 1), REPORT]);
    for (number, shape) in TABLE {
        let body = match shape {
            // The C library asks about open descriptors this way, very often. Their files were reported when opened.
            Shape::Stat { flags } => {
                let flags = load(offset_of!(seccomp_data, args) + 8 * flags);
                vec![flags, skip(BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1), ALLOW, REPORT]
            }
            _ => vec![REPORT],
        };
        program.push(skip(BPF_JEQ, *number as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(ALLOW);
    program
});

/// Puts the filter on the calling thread, and returns the descriptor on which its calls arrive.
pub fn install() -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: PROGRAM.len() as u16, filter: PROGRAM.as_ptr().cast_mut() };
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
        install()
    })
}
