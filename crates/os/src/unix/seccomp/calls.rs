//! Reads what a reported call is about to do from the process that waits in it.

use super::caller::Caller;
use super::signals::Interruptions;
use super::table::Place::{self, At, Cwd};
use super::table::Shape::{self, Flagged, Follow, NoFollow};
use super::table::{ARCHITECTURE, FIRST_FOREIGN_NUMBER, NEW_VIEW, Signals, TABLE};
use super::{filter, fstat};
use crate::observe::Action::{self, *};
use crate::observe::Call;
use libc::{c_int, c_long};
use rustix::fs::StatxFlags;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Gives `report` what the call is about to do. Fails if the caller cannot be inspected.
pub fn decode(
    notice: &libc::seccomp_notif,
    interruptions: &mut Interruptions,
    report: &mut dyn FnMut(Call),
) -> io::Result<()> {
    let number = notice.data.nr;
    let is_native = notice.data.arch == ARCHITECTURE && number < FIRST_FOREIGN_NUMBER as c_int;
    let shape = match TABLE.iter().find(|row| row.0 == c_long::from(number)) {
        _ if !is_native => Shape::Opaque("ran a 32-bit program"),
        Some(row) => row.1,
        None => {
            report(Call::Unknown(number));
            return Ok(());
        }
    };
    let caller = Caller { thread: notice.pid, args: notice.data.args };
    match shape {
        Shape::Signals(call) => interruptions.note(&caller, call),
        Shape::FileStatus => fstat::learn(&caller, notice.data.instruction_pointer),
        _ => {}
    }
    match caller.decode(shape, report) {
        // A bad pointer or descriptor makes the call itself fail too, whatever files there are.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::EBADF)) => Ok(()),
        result => result,
    }
}

impl Caller {
    fn decode(&self, shape: Shape, report: &mut dyn FnMut(Call)) -> io::Result<()> {
        let file =
            |action, place, follow| self.path(place).map(|path| Call::File { action, path, follow, is_private: false });
        let create = |place, mode: u64| {
            self.path(place).map(|path| Call::File { action: Create, path, follow: false, is_private: mode & 7 == 0 })
        };
        let open = |place, flags: c_int, mode: u64| match open_action(flags) {
            Create => create(place, mode),
            action => file(action, place, flags & libc::O_NOFOLLOW == 0),
        };
        let rename = |from, to| io::Result::Ok(Call::Rename { from: self.path(from)?, to: self.path(to)? });
        let call = match shape {
            Follow(Run, place) if filter::forbids_privileges() && gains_privileges(&self.path(place)?) => {
                Call::Disturbed("ran a set-user-id program")
            }
            Follow(action, place) => file(action, place, true)?,
            NoFollow(action, place) => file(action, place, false)?,
            Flagged { action, flags } => {
                let name = self.string(self.args[1])?;
                // It is about an open descriptor, whose file was reported when it was opened.
                if name.is_empty() && (self.int(0) != libc::AT_FDCWD || self.int(flags) & libc::AT_EMPTY_PATH == 0) {
                    return Ok(());
                }
                let follow = self.int(flags) & libc::AT_SYMLINK_NOFOLLOW == 0;
                Call::File { action, path: self.absolute(self.int(0), name)?, follow, is_private: false }
            }
            Shape::FileStatus => return self.decode(Flagged { action: Stat, flags: 3 }, report),
            Shape::Statx => {
                let plain = StatxFlags::TYPE | StatxFlags::MODE | StatxFlags::UID | StatxFlags::GID | StatxFlags::SIZE;
                let action = if self.args[3] as u32 & !plain.bits() == 0 { Probe } else { Stat };
                return self.decode(Flagged { action, flags: 2 }, report);
            }
            Shape::MakeFolder { place, mode } => create(place, self.args[mode])?,
            Shape::Open { place, flags } => open(place, self.int(flags), self.args[flags + 1])?,
            Shape::OpenHow => {
                let mut how = [[0; 8]; 3];
                self.read(self.args[2], how.as_flattened_mut())?;
                let [flags, mode, resolve] = how.map(u64::from_ne_bytes);
                match resolve & libc::RESOLVE_IN_ROOT {
                    0 => open(At(0), flags as c_int, mode)?,
                    _ => return self.decode(NEW_VIEW, report),
                }
            }
            Shape::ListFolder => {
                Call::File { action: List, path: self.folder(self.int(0))?, follow: true, is_private: false }
            }
            Shape::Lock if self.int(1) & libc::LOCK_EX == 0 => return Ok(()),
            Shape::Lock => Call::Lock(self.folder(self.int(0))?),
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
            Shape::Socket => Call::Network,
            Shape::Listen => return self.listening_address().map(|call| call.into_iter().for_each(report)),
            Shape::Address(action) => return self.address(action, self.args[1], self.args[2], report),
            Shape::SendTo => return self.address(Connect, self.args[4], self.args[5], report),
            Shape::SendMessage => {
                let mut header = [[0; 8]; 2];
                self.read(self.args[1], header.as_flattened_mut())?;
                let [address, length] = header.map(u64::from_ne_bytes);
                return self.address(Connect, address, length, report);
            }
            Shape::ByKey => Call::Opaque("shared System V memory, semaphores or messages"),
            Shape::Seccomp if self.args[1] & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 => Call::Observe,
            // What another filter refuses does not happen.
            Shape::Seccomp => return Ok(()),
            Shape::Signals(Signals::Kill) if self.is_for_older_process() => {
                Call::Opaque("sent a signal to a process that it did not start")
            }
            Shape::Signals(_) => return Ok(()),
            Shape::HostName => Call::HostName,
            Shape::Opaque(what) => Call::Opaque(what),
        };
        report(call);
        Ok(())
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
        if !self.is_rlit() {
            return Ok(Some(Call::Network));
        }
        // SAFETY: the caller is a thread of this process, and holds the descriptor open while it waits.
        let address = rustix::net::getsockname(unsafe { std::os::fd::BorrowedFd::borrow_raw(self.int(0)) })?;
        let named = |address: SocketAddr| Call::BindName(address.to_string().into());
        Ok(Some(SocketAddr::try_from(address).map_or(Call::Network, named)))
    }

    /// Reports the use of the socket address at `pointer`, if it matters.
    fn address(&self, action: Action, pointer: u64, length: u64, report: &mut dyn FnMut(Call)) -> io::Result<()> {
        let mut address = vec![0; (length as u32 as usize).min(size_of::<libc::sockaddr_un>())];
        self.read(pointer, &mut address)?;
        let Some((family, name)) = address.split_first_chunk() else { return Ok(()) };
        let call = match (c_int::from(libc::sa_family_t::from_ne_bytes(*family)), name) {
            (libc::AF_INET | libc::AF_INET6, &[high, low, ..]) if action != Connect => {
                Some(Call::BindPort(u16::from_be_bytes([high, low])))
            }
            (libc::AF_INET, &[high, low, a, b, c, d, ..]) => {
                let address = SocketAddr::from(([a, b, c, d], u16::from_be_bytes([high, low])));
                report(Call::ConnectPort(address));
                Some(Call::ConnectName(address.to_string().into()))
            }
            (libc::AF_INET6, &[high, low, _, _, _, _, ref rest @ ..]) => {
                let host = std::net::Ipv6Addr::from(rest.first_chunk().copied().unwrap_or([0; 16])).to_canonical();
                report(Call::ConnectPort(SocketAddr::new(host, u16::from_be_bytes([high, low]))));
                Some(Call::Network)
            }
            (libc::AF_UNIX, [0, name @ ..]) if action == Connect => Some(Call::ConnectName([b"@", name].concat())),
            (libc::AF_UNIX, [0, name @ ..]) => Some(Call::BindName([b"@", name].concat())),
            (libc::AF_UNIX, [_, ..]) => {
                let name = name.iter().copied().take_while(|byte| *byte != 0).collect();
                let path = self.absolute(libc::AT_FDCWD, name)?;
                Some(Call::File { action, path, follow: action == Connect, is_private: false })
            }
            _ => None,
        };
        call.into_iter().for_each(report);
        Ok(())
    }
}

fn gains_privileges(program: &Path) -> bool {
    program.metadata().is_ok_and(|found| found.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
        || rustix::fs::getxattr(program, "security.capability", &mut [0; 64]).is_ok()
}

fn is_tcp(family: c_int, kind: c_int) -> bool {
    matches!(family, libc::AF_INET | libc::AF_INET6)
        && kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == libc::SOCK_STREAM
}

fn open_action(flags: c_int) -> Action {
    let has = |flag: c_int| flags & flag == flag;
    match flags & libc::O_ACCMODE {
        _ if has(libc::O_DIRECTORY) => Probe,
        _ if has(libc::O_PATH) => Stat,
        _ if has(libc::O_CREAT | libc::O_EXCL) => Create,
        _ if has(libc::O_CREAT | libc::O_TRUNC) => Overwrite,
        _ if has(libc::O_TRUNC) => Truncate,
        libc::O_RDONLY if !has(libc::O_CREAT) => Read,
        _ if !has(libc::O_CREAT) => Update,
        libc::O_WRONLY if !has(libc::O_APPEND) => Touch,
        _ => Extend,
    }
}
