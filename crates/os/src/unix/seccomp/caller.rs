//! Reaches the memory and the descriptors of a thread that waits in a reported call.

use libc::c_int;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// A thread that waits in a call.
pub struct Caller {
    pub thread: u32,
    pub args: [u64; 6],
}

impl Caller {
    pub fn is_rlit(&self) -> bool {
        Path::new(&format!("/proc/self/task/{}", self.thread)).exists()
    }

    /// Whether the first argument is the id of a process that is older than the listening thread. Ids count upwards.
    pub fn is_for_older_process(&self) -> bool {
        let listener = rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs();
        (1..listener).contains(&self.int(0).unsigned_abs()) && self.thread > listener && !self.is_rlit()
    }

    pub fn int(&self, argument: usize) -> c_int {
        self.args[argument] as c_int
    }

    /// Copies the caller's memory at `address`, as far as it is mapped, and returns the number of bytes.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), ..local };
        // SAFETY: the kernel writes only to `buffer`, and checks the other address itself.
        let length = unsafe { libc::process_vm_readv(self.thread as libc::pid_t, &local, 1, &remote, 1, 0) };
        usize::try_from(length).map_err(|_| io::Error::last_os_error())
    }

    /// Changes the caller's memory at `address`.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), ..local };
        // SAFETY: the kernel only reads `bytes`, and checks the other address itself, which is in another process.
        let length = unsafe { libc::process_vm_writev(self.thread as libc::pid_t, &local, 1, &remote, 1, 0) };
        usize::try_from(length).map(drop).map_err(|_| io::Error::last_os_error())
    }

    /// The C string at `address`.
    pub fn string(&self, address: u64) -> io::Result<Vec<u8>> {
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
    pub fn folder(&self, descriptor: c_int) -> io::Result<PathBuf> {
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

    pub fn absolute(&self, folder: c_int, name: Vec<u8>) -> io::Result<PathBuf> {
        let name = PathBuf::from(OsString::from_vec(name));
        Ok(if name.is_absolute() { name } else { self.folder(folder)?.join(name) })
    }
}
