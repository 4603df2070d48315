//! A program that is stopped just before `main`, and forks when it is asked to.

mod calls;
mod files;
mod layout;
mod program;
mod request;
mod startup;
mod stub;
mod tracee;
mod twin;

use crate::key::Key;
use crate::{Refusal, never};
use files::Files;
use parking_lot::Mutex;
use request::Server;
use rlit_os::{self as os, Launch, Observed, Placement, Tree};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
    recv, sendmsg, shutdown, socketpair, sockopt,
};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tracee::Tracee;

pub const IS_SUPPORTED: bool = true;

/// A start-up that computes for longer than this is taken to be endless.
const MOST_START_SECONDS: u64 = 10;
/// A parent that takes longer than this to fork is given up.
const LONGEST_FORK: Duration = Duration::from_secs(10);

pub struct Parent {
    /// The CPU time that the program takes to reach `main`.
    pub start_cost: Duration,
    /// The bytes that the parent shares with no file.
    pub memory: u64,
    server: Server,
    files: Files,
    /// `None` once the parent has ended. It is locked from a request to its answer.
    link: Mutex<Option<(OwnedFd, Process)>>,
    /// It has ended, or cannot make a command of a fork.
    is_broken: AtomicBool,
}

/// Is killed with this value. Its tree gives it the mark by which rlit's guard finds it.
struct Process {
    pid: u32,
    _tree: Tree,
}

impl Drop for Process {
    fn drop(&mut self) {
        tracee::kill(self.pid);
    }
}

impl Parent {
    /// The parent and its forks are killed when the calling thread ends.
    /// `compares`: run the constructors twice, and refuse the program unless they leave the same.
    pub fn start(program: &Path, key: &Key, compares: bool) -> Result<Parent, Refusal> {
        if key.env.keys().any(|name| name == "LD_AUDIT" || name == "LD_PROFILE" || name == "LD_DEBUG") {
            return never("its loader is being watched");
        }
        let mut files = Files::default();
        program::check(program, &mut files)?;
        let (socket, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
            .map_err(io::Error::from)?;
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(LONGEST_FORK)).map_err(io::Error::from)?;
        let (theirs, (_, pipe)) = (File::from(theirs), os::pipe()?);
        let mut argv = vec![OsString::new(); layout::ARGUMENTS];
        argv[0] = key.name.clone();
        let streams = [Some(&theirs), Some(&pipe), Some(&pipe)];
        let launch = Launch { program, argv: &argv, env: &key.env, cwd: None, streams, limits: &key.limits };
        let (tree, pid) = Tree::of_traced(&launch, key.signals)?;
        let process = Process { pid, _tree: tree };
        drop(theirs);

        let mut tracee = Tracee::at_first_stop(pid)?;
        let usual = getrlimit(Resource::Cpu);
        let limit = |limit| prlimit(Pid::from_raw(pid as i32), Resource::Cpu, limit).map_err(io::Error::from);
        limit(Rlimit { current: Some(usual.current.unwrap_or(u64::MAX).min(MOST_START_SECONDS)), ..usual })?;
        let at_main = startup::run_to_main(&mut tracee, key, &mut files, compares)?;
        limit(usual)?;
        let (start_cost, status) = (at_main.cost, tracee.describe("status")?);
        let kibibytes = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
        };
        let memory = 1024 * ["RssAnon:", "VmPTE:"].into_iter().filter_map(kibibytes).sum::<u64>();
        let server = Server::install(&tracee, at_main)?;
        tracee.detach()?;
        Ok(Parent {
            start_cost,
            memory,
            server,
            files,
            link: Mutex::new(Some((socket, process))),
            is_broken: false.into(),
        })
    }

    /// Whether it is serving another command at this moment.
    pub fn is_busy(&self) -> bool {
        self.link.is_locked()
    }

    /// Whether it works, and starting the program in `cwd` would load the same files.
    pub fn is_current(&self, cwd: Option<&Path>) -> bool {
        !self.is_broken.load(Ordering::Relaxed) && self.files.are_unchanged(cwd)
    }

    /// Starts a command that fits the parent's key, and returns its process id. After `None`, nothing of it has run.
    pub fn fork(&self, launch: &Launch<'_>, placement: Placement) -> Option<u32> {
        let is_pipe =
            |file: Option<&File>| file.and_then(|it| it.metadata().ok()).is_some_and(|it| it.file_type().is_fifo());
        if self.server.asked_streams().into_iter().zip(launch.streams).any(|(asked, file)| asked && !is_pipe(file)) {
            return None;
        }
        let own = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
        let streams =
            Vec::from_iter(launch.streams.into_iter().zip(own).map(|(file, own)| file.map_or(own, File::as_fd)));
        let extension = match os::observed() {
            Observed::No => return self.ask(&self.server.request(launch, placement, None)?, &streams),
            Observed::Yes(extension) => extension,
            Observed::Perhaps => return None,
        };
        // A fork inherits no filter from the thread that asks for it, so it installs one, and waits for the listener.
        let (listening, (wait, mut go), cwd) = (extension.prepare()?, os::pipe().ok()?, std::env::current_dir().ok()?);
        let request = self.server.request(launch, placement, Some(extension.filter()))?;
        let pid = self.ask(&request, &[&streams[..], &[wait.as_fd()]].concat())?;
        let earlier = self.files.as_calls(launch.program, &cwd.join(launch.cwd.unwrap_or(&cwd)));
        if listening.begin(pid, request::LISTENER, earlier) && go.write_all(b"!").is_ok() {
            return Some(pid);
        }
        self.is_broken.store(true, Ordering::Relaxed);
        tracee::discard(pid);
        None
    }

    fn ask(&self, request: &[u8], descriptors: &[BorrowedFd<'_>]) -> Option<u32> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        let (link, mut answer) = (self.link.lock(), [0; request::STARTED]);
        let (socket, _) = link.as_ref()?;
        let sent =
            rustix::io::retry_on_intr(|| sendmsg(socket, &[IoSlice::new(request)], &mut control, SendFlags::NOSIGNAL));
        let mut receive =
            |flags| rustix::io::retry_on_intr(|| recv(socket, &mut answer, flags).map(|(_, length)| length));
        let length = match sent.and_then(|_| receive(RecvFlags::empty())) {
            // A fork that cannot answer any more ends without having run.
            Err(Errno::AGAIN) => shutdown(socket, Shutdown::Both).and_then(|()| receive(RecvFlags::DONTWAIT)),
            length => length,
        };
        let pid = u32::from_ne_bytes(*answer.first_chunk()?);
        match length {
            Ok(request::STARTED) => return Some(pid),
            Ok(request::FORK_FAILED) => tracee::discard(pid),
            _ => {}
        }
        self.is_broken.store(true, Ordering::Relaxed);
        None
    }

    /// Ends the parent now, so that its program's file can be written again. Its forks go on.
    pub fn end(&self) {
        self.link.lock().take();
    }
}
