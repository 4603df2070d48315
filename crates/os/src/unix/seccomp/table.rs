//! The system calls that are reported, with where their arguments are.

use crate::observe::Action::{self, *};
use libc::c_long;

/// The kernel's `AUDIT_ARCH_*` value for the calls in [`TABLE`].
pub const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };

/// Calls of the x32 ABI have numbers from here on.
pub const FIRST_FOREIGN_NUMBER: u32 = 0x4000_0000;

// These numbers are the same on every architecture.
const SYS_SETXATTRAT: c_long = 463;
const SYS_GETXATTRAT: c_long = 464;
const SYS_LISTXATTRAT: c_long = 465;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FCHMODAT2: c_long = 452;

/// Which arguments of a call name a path.
#[derive(Clone, Copy)]
pub enum Place {
    /// This argument, from the current folder.
    Cwd(usize),
    /// This argument is a folder's descriptor, and the next is a path from there.
    At(usize),
}

/// What a call does, and where its arguments are.
#[derive(Clone, Copy)]
pub enum Shape {
    Follow(Action, Place),
    NoFollow(Action, Place),
    /// Acts on `At(0)`; the argument `flags` says whether links are followed.
    Flagged {
        action: Action,
        flags: usize,
    },
    /// `newfstatat`, through which the C library also asks about open descriptors.
    FileStatus,
    /// `statx`, whose mask says what is asked.
    Statx,
    MakeFolder {
        place: Place,
        mode: usize,
    },
    Open {
        place: Place,
        flags: usize,
    },
    /// `openat2`, whose flags are in a structure.
    OpenHow,
    ListFolder,
    /// `flock`.
    Lock,
    Rename(Place, Place),
    /// `renameat2`, which can also swap.
    RenameWithFlags,
    Link(Place, Place),
    Socket,
    Listen,
    /// `bind` is `Create`, and `connect` is `Connect`.
    Address(Action),
    /// `sendto`, which is reported only if it names an address.
    SendTo,
    /// `sendmsg`, whose address is in a structure.
    SendMessage,
    /// Gets a System V object, and is reported only if other programs can find that by its key.
    ByKey,
    Signals(Signals),
    Seccomp,
    HostName,
    Opaque(&'static str),
}

/// What a call has to do with signals.
#[derive(Clone, Copy)]
pub enum Signals {
    /// `sigaction`.
    Handle,
    /// `kill`.
    Kill,
    /// Sends the signal in this argument.
    Send { signal: usize },
    /// Has a signal sent later.
    Timer,
}

use Place::{At, Cwd};
use Shape::{Flagged, Follow, NoFollow};

pub const NEW_VIEW: Shape = Shape::Opaque("changed its view of the file system");

#[rustfmt::skip]
pub const TABLE: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open { place: At(0), flags: 2 }),
    (libc::SYS_newfstatat, Shape::FileStatus),
    (libc::SYS_statx, Shape::Statx),
    (libc::SYS_faccessat2, Flagged { action: Probe, flags: 3 }),
    (libc::SYS_faccessat, Follow(Probe, At(0))),
    (libc::SYS_readlinkat, NoFollow(Probe, At(0))),
    (libc::SYS_openat2, Shape::OpenHow),
    (libc::SYS_getdents64, Shape::ListFolder),
    (libc::SYS_execve, Follow(Run, Cwd(0))),
    (libc::SYS_execveat, Follow(Run, At(0))),
    (libc::SYS_chdir, Follow(Probe, Cwd(0))),
    (libc::SYS_statfs, Follow(Probe, Cwd(0))),
    (libc::SYS_getxattr, Follow(Probe, Cwd(0))),
    (libc::SYS_lgetxattr, NoFollow(Probe, Cwd(0))),
    (libc::SYS_listxattr, Follow(Probe, Cwd(0))),
    (libc::SYS_llistxattr, NoFollow(Probe, Cwd(0))),
    (SYS_GETXATTRAT, Flagged { action: Probe, flags: 2 }),
    (SYS_LISTXATTRAT, Flagged { action: Probe, flags: 2 }),
    (libc::SYS_setxattr, Follow(Update, Cwd(0))),
    (libc::SYS_lsetxattr, NoFollow(Update, Cwd(0))),
    (libc::SYS_removexattr, Follow(Update, Cwd(0))),
    (libc::SYS_lremovexattr, NoFollow(Update, Cwd(0))),
    (SYS_SETXATTRAT, Flagged { action: Update, flags: 2 }),
    (SYS_REMOVEXATTRAT, Flagged { action: Update, flags: 2 }),
    (libc::SYS_utimensat, Flagged { action: Update, flags: 3 }),
    (libc::SYS_fchownat, Flagged { action: Update, flags: 4 }),
    (libc::SYS_inotify_add_watch, Follow(Probe, Cwd(1))),
    (libc::SYS_truncate, Follow(Update, Cwd(0))),
    (libc::SYS_fchmodat, Follow(Update, At(0))),
    (SYS_FCHMODAT2, Flagged { action: Update, flags: 3 }),
    (libc::SYS_mkdirat, Shape::MakeFolder { place: At(0), mode: 2 }),
    (libc::SYS_mknodat, NoFollow(Create, At(0))),
    (libc::SYS_symlinkat, NoFollow(Create, At(1))),
    (libc::SYS_unlinkat, NoFollow(Remove, At(0))),
    (libc::SYS_linkat, Shape::Link(At(0), At(2))),
    (if cfg!(target_arch = "x86_64") { 264 } else { 38 }, Shape::Rename(At(0), At(2))), // renameat
    (libc::SYS_renameat2, Shape::RenameWithFlags),
    (libc::SYS_flock, Shape::Lock),
    (libc::SYS_socket, Shape::Socket),
    (libc::SYS_listen, Shape::Listen),
    (libc::SYS_bind, Shape::Address(Create)),
    (libc::SYS_connect, Shape::Address(Connect)),
    (libc::SYS_sendto, Shape::SendTo),
    (libc::SYS_sendmsg, Shape::SendMessage),
    (libc::SYS_shmget, Shape::ByKey),
    (libc::SYS_semget, Shape::ByKey),
    (libc::SYS_msgget, Shape::ByKey),
    (libc::SYS_rt_sigaction, Shape::Signals(Signals::Handle)),
    (libc::SYS_kill, Shape::Signals(Signals::Kill)),
    (libc::SYS_tkill, Shape::Signals(Signals::Send { signal: 1 })),
    (libc::SYS_tgkill, Shape::Signals(Signals::Send { signal: 2 })),
    (libc::SYS_rt_sigqueueinfo, Shape::Signals(Signals::Send { signal: 1 })),
    (libc::SYS_rt_tgsigqueueinfo, Shape::Signals(Signals::Send { signal: 2 })),
    (libc::SYS_pidfd_send_signal, Shape::Signals(Signals::Send { signal: 1 })),
    (libc::SYS_setitimer, Shape::Signals(Signals::Timer)),
    (libc::SYS_timer_create, Shape::Signals(Signals::Timer)),
    (libc::SYS_seccomp, Shape::Seccomp),
    (libc::SYS_uname, Shape::HostName),
    (libc::SYS_io_uring_setup, Shape::Opaque("used io_uring")),
    (libc::SYS_open_by_handle_at, Shape::Opaque("opened a file by its handle")),
    (libc::SYS_chroot, NEW_VIEW),
    (libc::SYS_pivot_root, NEW_VIEW),
    (libc::SYS_mount, NEW_VIEW),
    (libc::SYS_move_mount, NEW_VIEW),
    (libc::SYS_umount2, NEW_VIEW),
    (libc::SYS_setns, NEW_VIEW),
    #[cfg(target_arch = "x86_64")] (libc::SYS_alarm, Shape::Signals(Signals::Timer)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_open, Shape::Open { place: Cwd(0), flags: 1 }),
    #[cfg(target_arch = "x86_64")] (libc::SYS_creat, Follow(Overwrite, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_stat, Follow(Stat, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_lstat, NoFollow(Stat, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_access, Follow(Probe, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_readlink, NoFollow(Probe, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_getdents, Shape::ListFolder),
    #[cfg(target_arch = "x86_64")] (libc::SYS_chown, Follow(Update, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_lchown, NoFollow(Update, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_utime, Follow(Update, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_utimes, Follow(Update, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_futimesat, Follow(Update, At(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_chmod, Follow(Update, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_mkdir, Shape::MakeFolder { place: Cwd(0), mode: 1 }),
    #[cfg(target_arch = "x86_64")] (libc::SYS_mknod, NoFollow(Create, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_symlink, NoFollow(Create, Cwd(1))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_unlink, NoFollow(Remove, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_rmdir, NoFollow(Remove, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_link, Shape::Link(Cwd(0), Cwd(1))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_rename, Shape::Rename(Cwd(0), Cwd(1))),
];
