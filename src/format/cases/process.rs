//! Runs one process of a test program, and hands over what becomes of its cases as it happens.

use super::adapter::{Conclusion, Event, Reader};
use super::listing::Command;
use super::socket::EventSocket;
use rlit_os::Tree;
use std::io;

/// A process that has ended.
pub struct Exit {
    /// The exit status, or -N for death by signal N.
    pub status: i32,
    /// The events that only the end of the process brought to light.
    pub last_events: Vec<Event>,
    pub conclusion: Conclusion,
}

/// Runs `command` in `tree` to its end. `on_event` may end the tree.
pub fn run(
    command: &Command,
    socket: Option<EventSocket>,
    mut reader: Box<dyn Reader>,
    tree: &Tree,
    on_event: &mut dyn FnMut(Event),
) -> io::Result<Exit> {
    if let Some(echo) = tree.echo() {
        reader.set_echo(echo);
    }
    let mut follower = Follower { reader, events: Vec::new(), on_event };
    let status = match socket {
        #[cfg(unix)]
        Some(socket) => with_socket::run(command, &socket, tree, &mut follower)?,
        _ => tree.run_without_echo(&command.argv, &command.env, command.cwd.as_deref(), [&mut follower])?.0,
    };
    let conclusion = follower.reader.finish(&mut follower.events);
    Ok(Exit { status, last_events: follower.events, conclusion })
}

struct Follower<'a> {
    reader: Box<dyn Reader>,
    events: Vec<Event>,
    on_event: &'a mut dyn FnMut(Event),
}

impl Follower<'_> {
    fn deliver(&mut self) {
        self.events.drain(..).for_each(&mut self.on_event);
    }
}

/// Takes the console.
impl io::Write for Follower<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.reader.console(chunk, &mut self.events);
        self.deliver();
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One thread waits for the process and enforces its time limit. This one reads its console and its socket.
#[cfg(unix)]
mod with_socket {
    use super::{Command, EventSocket, Follower};
    use rlit_os::{self as os, Launch, Limits, Pump, Tree};
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use std::ffi::OsStr;
    use std::fs::File;
    use std::io::{self, ErrorKind, Read, Write};
    use std::net::TcpStream;
    use std::os::fd::AsFd;
    use std::path::{Path, PathBuf};
    use std::time::{Duration, Instant};

    /// How long a process that the program left behind may keep its console or its socket open.
    const GRACE: Duration = Duration::from_millis(500);

    /// The longest wait before the grace is looked at again.
    const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

    /// No pipe holds more than this, so one read empties it.
    const BUFFER_SIZE: usize = 1 << 20;

    pub fn run(command: &Command, socket: &EventSocket, tree: &Tree, follower: &mut Follower<'_>) -> io::Result<i32> {
        let ((console, console_writer), (exit, exit_writer)) = (os::pipe()?, os::pipe()?);
        os::set_nonblocking(&console, true)?;
        std::thread::scope(|scope| {
            let waiter = std::thread::Builder::new().spawn_scoped(scope, move || {
                let _closed_on_return = exit_writer;
                start_and_wait(command, console_writer, tree)
            })?;
            let mut inputs =
                Inputs { socket, console: Some(console), stream: None, is_connected: false, others: Vec::new() };
            inputs.read_until(&exit, follower);
            waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn start_and_wait(command: &Command, console: File, tree: &Tree) -> io::Result<i32> {
        let mut pump = Pump::<io::Sink>::new(tree);
        let (member, input) = (pump.member(), os::pipe()?.0);
        let launch = Launch {
            program: &locate(command)?,
            argv: &command.argv,
            env: &command.env,
            cwd: command.cwd.as_deref(),
            streams: [Some(&input), Some(&console), Some(&console)],
            limits: &Limits::default(),
        };
        pump.spawn(member, &launch)?;
        drop(console);
        pump.run();
        Ok(pump.status(member))
    }

    fn locate(command: &Command) -> io::Result<PathBuf> {
        let path = command.env.get(OsStr::new("PATH")).cloned().or_else(|| std::env::var_os("PATH"));
        which::which_in(&command.argv[0], path, command.cwd.as_deref().unwrap_or(Path::new(".")))
            .map_err(|error| io::Error::new(ErrorKind::NotFound, error))
    }

    struct Inputs<'a> {
        socket: &'a EventSocket,
        console: Option<File>,
        /// The first connection, which is the program's.
        stream: Option<TcpStream>,
        is_connected: bool,
        /// Death tests and further MPI ranks connect too, and would die if nobody took what they send.
        others: Vec<TcpStream>,
    }

    impl Inputs<'_> {
        /// Reads until `exit` is closed and all that the process wrote has been read.
        fn read_until(&mut self, exit: &File, follower: &mut Follower<'_>) {
            let (mut sent, mut printed) = (vec![0; BUFFER_SIZE], vec![0; BUFFER_SIZE]);
            let mut ended_at: Option<Instant> = None;
            loop {
                let is_last_round = ended_at.is_some_and(|at| at.elapsed() > GRACE);
                let (has_caller, has_ended) = self.wait(ended_at.is_none().then_some(exit));
                if has_ended {
                    ended_at = Some(Instant::now());
                }
                if has_caller || has_ended {
                    self.accept();
                }
                self.others.retain(|mut other| read(&mut other, &mut sent).is_some());
                // The socket is read first and handled last, so that the console is never behind an event.
                let events = read_or_close(&mut self.stream, &mut sent);
                let output = read_or_close(&mut self.console, &mut printed);
                let _ = follower.write_all(output);
                if !events.is_empty() {
                    follower.reader.stream(events, &mut follower.events);
                    follower.deliver();
                }
                let is_drained = self.console.is_none() && self.stream.is_none();
                if ended_at.is_some() && (is_drained || (is_last_round && events.is_empty())) {
                    return;
                }
            }
        }

        /// Waits for any input. Says whether a connection is waiting, and whether `exit` has been closed.
        fn wait(&self, exit: Option<&File>) -> (bool, bool) {
            let files = exit.into_iter().chain(&self.console).map(AsFd::as_fd);
            let streams = self.stream.iter().chain(&self.others).map(AsFd::as_fd);
            let all = [self.socket.listener.as_fd()].into_iter().chain(files).chain(streams);
            let mut all: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            // An interrupted wait reports nothing, and the caller's loop waits again.
            let _ = poll(&mut all, Some(&TICK));
            (!all[0].revents().is_empty(), exit.is_some() && !all[1].revents().is_empty())
        }

        fn accept(&mut self) {
            while let Ok((stream, _)) = self.socket.listener.accept() {
                if stream.set_nonblocking(true).is_err() {
                    continue;
                }
                match std::mem::replace(&mut self.is_connected, true) {
                    false => self.stream = Some(stream),
                    true => self.others.push(stream),
                }
            }
        }
    }

    /// How many bytes there were to read, or `None` at the end of the input.
    fn read(input: &mut impl Read, buffer: &mut [u8]) -> Option<usize> {
        match input.read(buffer) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Some(0),
            Ok(0) | Err(_) => None,
            Ok(length) => Some(length),
        }
    }

    fn read_or_close<'b>(input: &mut Option<impl Read>, buffer: &'b mut [u8]) -> &'b [u8] {
        let length = input.as_mut().and_then(|input| read(input, buffer));
        if length.is_none() {
            *input = None;
        }
        &buffer[..length.unwrap_or(0)]
    }
}
