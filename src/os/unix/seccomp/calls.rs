//! The system calls that name files, and how to read their arguments from the process that waits in one.

use crate::os::observe::Action::{self, *};
use crate::os::observe::Call;
use libc::{c_int, c_long};
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The kernel's `AUDIT_ARCH_*` value for the calls in [`TABLE`].
pub const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };

/// Calls of the x32 ABI have numbers from here on.
pub const FIRST_FOREIGN_NUMBER: u32 = 0x4000_0000;

/// The same on every architecture.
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
    /// Probes `At(0)`; the argument `flags` says whether links are followed.
    Stat {
        flags: usize,
    },
    Open {
        place: Place,
        flags: usize,
    },
    /// `openat2`, whose flags are in a structure.
    OpenHow,
    ListFolder,
    Rename(Place, Place),
    /// `renameat2`, which can also swap.
    RenameWithFlags,
    Link(Place, Place),
    Socket,
    Listen,
    /// `bind` is `Create`, and `connect` is `Connect`.
    Address(Action),
    Opaque(&'static str),
}

use Place::{At, Cwd};
use Shape::{Follow, NoFollow};

const NETWORK: Call = Call::Opaque("opened a network socket");
const NEW_VIEW: Shape = Shape::Opaque("changed its view of the file system");

#[rustfmt::skip]
pub const TABLE: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open { place: At(0), flags: 2 }),
    (libc::SYS_newfstatat, Shape::Stat { flags: 3 }),
    (libc::SYS_statx, Shape::Stat { flags: 2 }),
    (libc::SYS_faccessat2, Shape::Stat { flags: 3 }),
    (libc::SYS_faccessat, Follow(Probe, At(0))),
    (libc::SYS_readlinkat, NoFollow(Probe, At(0))),
    (libc::SYS_openat2, Shape::OpenHow),
    (libc::SYS_getdents64, Shape::ListFolder),
    (libc::SYS_execve, Follow(Run, Cwd(0))),
    (libc::SYS_execveat, Follow(Run, At(0))),
    (libc::SYS_chdir, Follow(Probe, Cwd(0))),
    (libc::SYS_statfs, Follow(Probe, Cwd(0))),
    (libc::SYS_getxattr, Follow(Probe, Cwd(0))),
    (libc::SYS_utimensat, Follow(Probe, At(0))),
    (libc::SYS_fchownat, Follow(Probe, At(0))),
    (libc::SYS_inotify_add_watch, Follow(Probe, Cwd(1))),
    (libc::SYS_truncate, Follow(Update, Cwd(0))),
    (libc::SYS_fchmodat, Follow(Update, At(0))),
    (SYS_FCHMODAT2, Follow(Update, At(0))),
    (libc::SYS_mkdirat, NoFollow(Create, At(0))),
    (libc::SYS_mknodat, NoFollow(Create, At(0))),
    (libc::SYS_symlinkat, NoFollow(Create, At(1))),
    (libc::SYS_unlinkat, NoFollow(Remove, At(0))),
    (libc::SYS_linkat, Shape::Link(At(0), At(2))),
    (if cfg!(target_arch = "x86_64") { 264 } else { 38 }, Shape::Rename(At(0), At(2))), // renameat
    (libc::SYS_renameat2, Shape::RenameWithFlags),
    (libc::SYS_socket, Shape::Socket),
    (libc::SYS_listen, Shape::Listen),
    (libc::SYS_bind, Shape::Address(Create)),
    (libc::SYS_connect, Shape::Address(Connect)),
    (libc::SYS_io_uring_setup, Shape::Opaque("used io_uring")),
    (libc::SYS_open_by_handle_at, Shape::Opaque("opened a file by its handle")),
    (libc::SYS_chroot, NEW_VIEW),
    (libc::SYS_pivot_root, NEW_VIEW),
    (libc::SYS_mount, NEW_VIEW),
    (libc::SYS_move_mount, NEW_VIEW),
    (libc::SYS_umount2, NEW_VIEW),
    (libc::SYS_setns, NEW_VIEW),
    #[cfg(target_arch = "x86_64")] (libc::SYS_open, Shape::Open { place: Cwd(0), flags: 1 }),
    #[cfg(target_arch = "x86_64")] (libc::SYS_creat, Follow(Overwrite, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_stat, Follow(Probe, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_lstat, NoFollow(Probe, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_access, Follow(Probe, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_readlink, NoFollow(Probe, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_getdents, Shape::ListFolder),
    #[cfg(target_arch = "x86_64")] (libc::SYS_chown, Follow(Probe, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_chmod, Follow(Update, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_mkdir, NoFollow(Create, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_mknod, NoFollow(Create, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_symlink, NoFollow(Create, Cwd(1))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_unlink, NoFollow(Remove, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_rmdir, NoFollow(Remove, Cwd(0))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_link, Shape::Link(Cwd(0), Cwd(1))),
    #[cfg(target_arch = "x86_64")] (libc::SYS_rename, Shape::Rename(Cwd(0), Cwd(1))),
];

/// Gives `report` what the call is about to do. Fails if the caller cannot be inspected.
pub fn decode(notice: &libc::seccomp_notif, report: &mut dyn FnMut(Call)) -> io::Result<()> {
    let known = TABLE.iter().find(|row| notice.data.arch == ARCHITECTURE && row.0 == c_long::from(notice.data.nr));
    let shape = known.map_or(Shape::Opaque("ran a 32-bit program"), |row| row.1);
    match (Caller { thread: notice.pid, args: notice.data.args }).decode(shape, report) {
        // A bad pointer or descriptor makes the call itself fail too, whatever files there are.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::EBADF)) => Ok(()),
        result => result,
    }
}

struct Caller {
    thread: u32,
    args: [u64; 6],
}

impl Caller {
    fn decode(&self, shape: Shape, report: &mut dyn FnMut(Call)) -> io::Result<()> {
        let file = |action, place, follow| self.path(place).map(|path| Call::File { action, path, follow });
        let open = |place, flags: c_int| {
            let action = open_action(flags);
            file(action, place, flags & libc::O_NOFOLLOW == 0 && action != Create)
        };
        let rename = |from, to| io::Result::Ok(Call::Rename { from: self.path(from)?, to: self.path(to)? });
        let call = match shape {
            Follow(action, place) => file(action, place, true)?,
            NoFollow(action, place) => file(action, place, false)?,
            Shape::Stat { flags } => file(Probe, At(0), self.int(flags) & libc::AT_SYMLINK_NOFOLLOW == 0)?,
            Shape::Open { place, flags } => open(place, self.int(flags))?,
            Shape::OpenHow => {
                let mut how = [[0; 8]; 3];
                self.read(self.args[2], how.as_flattened_mut())?;
                let [flags, _mode, resolve] = how.map(u64::from_ne_bytes);
                match resolve & libc::RESOLVE_IN_ROOT {
                    0 => open(At(0), flags as c_int)?,
                    _ => return self.decode(NEW_VIEW, report),
                }
            }
            Shape::ListFolder => Call::File { action: List, path: self.folder(self.int(0))?, follow: true },
            Shape::Rename(from, to) => rename(from, to)?,
            Shape::RenameWithFlags if self.args[4] as u32 & libc::RENAME_EXCHANGE != 0 => {
                Call::Opaque("swapped two files")
            }
            Shape::RenameWithFlags => {
                if self.args[4] as u32 & libc::RENAME_NOREPLACE != 0 {
                    report(file(Probe, At(2), false)?);
                }
                rename(At(0), At(2))?
            }
            Shape::Link(from, to) => {
                report(file(HardLink, from, true)?);
                file(Create, to, false)?
            }
            Shape::Socket if matches!(self.int(0), libc::AF_UNIX | libc::AF_NETLINK) => return Ok(()),
            // A TCP socket does nothing until it listens or connects. Other kinds can send at once.
            Shape::Socket if is_tcp(self.int(0), self.int(1)) => return Ok(()),
            Shape::Socket => NETWORK,
            Shape::Listen => match self.listening_address()? {
                Some(call) => call,
                None => return Ok(()),
            },
            Shape::Address(action) => match self.address(action)? {
                Some(call) => call,
                None => return Ok(()),
            },
            Shape::Opaque(what) => Call::Opaque(what),
        };
        report(call);
        Ok(())
    }

    fn int(&self, argument: usize) -> c_int {
        self.args[argument] as c_int
    }

    /// Copies the caller's memory at `address`, as far as it is mapped, and returns the number of bytes.
    fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), ..local };
        // SAFETY: the kernel writes only to `buffer`, and checks the other address itself.
        let length = unsafe { libc::process_vm_readv(self.thread as libc::pid_t, &local, 1, &remote, 1, 0) };
        usize::try_from(length).map_err(|_| io::Error::last_os_error())
    }

    /// The C string at `address`.
    fn string(&self, address: u64) -> io::Result<Vec<u8>> {
        const CHUNK: usize = 512;
        let (mut text, mut chunk) = (Vec::new(), [0; CHUNK]);
        while text.len() < libc::PATH_MAX as usize {
            // An aligned chunk never reaches into a further page, which may not be mapped.
            let start = address.wrapping_add(text.len() as u64);
            let length = self.read(start, &mut chunk[..CHUNK - start as usize % CHUNK])?;
            let end = memchr::memchr(0, &chunk[..length]);
            text.extend(&chunk[..end.unwrap_or(length)]);
            if end.is_some() || length == 0 {
                break;
            }
        }
        Ok(text)
    }

    /// The path of one of the caller's descriptors, or of its current folder.
    fn folder(&self, descriptor: c_int) -> io::Result<PathBuf> {
        if descriptor == libc::AT_FDCWD {
            return std::fs::read_link(format!("/proc/{}/cwd", self.thread));
        }
        match std::fs::read_link(format!("/proc/{}/fd/{descriptor}", self.thread)) {
            Ok(path) if path.is_absolute() => Ok(path),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            // It is closed, or it is a pipe or a socket.
            _ => Err(io::Error::from_raw_os_error(libc::EBADF)),
        }
    }

    fn absolute(&self, folder: c_int, name: Vec<u8>) -> io::Result<PathBuf> {
        let name = PathBuf::from(OsString::from_vec(name));
        Ok(if name.is_absolute() { name } else { self.folder(folder)?.join(name) })
    }

    fn path(&self, place: Place) -> io::Result<PathBuf> {
        match place {
            Cwd(name) => self.absolute(libc::AT_FDCWD, self.string(self.args[name])?),
            At(folder) => self.absolute(self.int(folder), self.string(self.args[folder + 1])?),
        }
    }

    /// The call for a `listen`, unless it is on a local socket. Only rlit itself may listen on the network, as it does
    /// for the results that GoogleTest streams.
    fn listening_address(&self) -> io::Result<Option<Call>> {
        let mut protocol = [0; 32];
        let socket = format!("/proc/{}/fd/{}", self.thread, self.int(0));
        if rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol).is_ok() && protocol.starts_with(b"UNIX")
        {
            return Ok(None);
        }
        if !std::path::Path::new(&format!("/proc/self/task/{}", self.thread)).exists() {
            return Ok(Some(NETWORK));
        }
        // SAFETY: the caller is a thread of this process, and holds the descriptor open while it waits.
        let address = rustix::net::getsockname(unsafe { std::os::fd::BorrowedFd::borrow_raw(self.int(0)) })?;
        Ok(Some(SocketAddr::try_from(address).map_or(NETWORK, |address| Call::BindName(address.to_string().into()))))
    }

    /// The call for a `bind` or `connect`, if it matters.
    fn address(&self, action: Action) -> io::Result<Option<Call>> {
        let mut address = vec![0; (self.args[2] as u32 as usize).min(size_of::<libc::sockaddr_un>())];
        self.read(self.args[1], &mut address)?;
        let Some((family, name)) = address.split_first_chunk() else { return Ok(None) };
        Ok(match (c_int::from(libc::sa_family_t::from_ne_bytes(*family)), name) {
            (libc::AF_INET, &[high, low, a, b, c, d, ..]) if action == Connect => {
                let address = SocketAddr::from(([a, b, c, d], u16::from_be_bytes([high, low])));
                Some(Call::ConnectName(address.to_string().into()))
            }
            (libc::AF_INET6, _) if action == Connect => Some(NETWORK),
            (libc::AF_UNIX, [0, name @ ..]) if action == Connect => Some(Call::ConnectName([b"@", name].concat())),
            (libc::AF_UNIX, [0, name @ ..]) => Some(Call::BindName([b"@", name].concat())),
            (libc::AF_UNIX, [_, ..]) => {
                let name = name.iter().copied().take_while(|byte| *byte != 0).collect();
                Some(Call::File { action, path: self.absolute(libc::AT_FDCWD, name)?, follow: action == Connect })
            }
            _ => None,
        })
    }
}

fn is_tcp(family: c_int, kind: c_int) -> bool {
    matches!(family, libc::AF_INET | libc::AF_INET6)
        && kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == libc::SOCK_STREAM
}

fn open_action(flags: c_int) -> Action {
    let has = |flag: c_int| flags & flag == flag;
    match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH) || has(libc::O_DIRECTORY) => Probe,
        _ if has(libc::O_CREAT | libc::O_EXCL) => Create,
        _ if has(libc::O_CREAT | libc::O_TRUNC) => Overwrite,
        _ if has(libc::O_TRUNC) => Truncate,
        libc::O_RDONLY if !has(libc::O_CREAT) => Read,
        libc::O_WRONLY if !has(libc::O_APPEND) => Touch,
        _ => Update,
    }
}
