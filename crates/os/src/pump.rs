//! Waits for the members of one pipeline and empties their pipes, all on the calling thread.
//!
//! As under lit and ctest, a pipeline is over when its members have ended and its pipes have closed. So what a process
//! that a member left behind prints still counts, however late, and only a time limit ends the wait.

use super::tree::{TICK, reap_heirs};
use super::{Echo, Interest, Launch, Tree, clock, stopped_error, sys};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a pipe is waited for after the last member has ended, in a tree that allows background processes.
const GRACE: Duration = Duration::from_secs(2);

/// After waiting this long for a pipe alone, the pump says which process holds it.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// How much one read takes, and how many reads empty the largest pipe and find its end.
const CHUNK: usize = 1 << 16;
const READS_TO_EMPTY: usize = 17;

/// The status of a program that rlit killed.
pub const KILLED: i32 = -9;

/// A program, a thread, or work that the caller does itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member(usize);

enum Progress {
    /// The caller will start it, or do it.
    Caller,
    Program(Arc<sys::Child>),
    /// The thread closes the other end of this pipe as it ends.
    Thread(File),
    Ended(i32, Instant),
}

/// What to do with the data of a pipe whose reader has ended.
#[derive(Clone, Copy)]
pub struct Unread {
    pub reader: Member,
    /// The pump takes this much, so that the writer is not broken off; then it closes the pipe.
    pub allowance: u64,
}

/// A pipe that the pump empties into `sink`.
pub struct Outlet<S> {
    pipe: Option<File>,
    writer: Member,
    unread: Option<Unread>,
    /// How long it is waited for after the last member has ended. `None` means until it closes.
    patience: Option<Duration>,
    sink: S,
    echo: Option<Echo>,
}

impl<S> Outlet<S> {
    pub fn new(pipe: File, writer: Member, sink: S) -> Outlet<S> {
        Outlet { pipe: Some(pipe), writer, unread: None, patience: None, sink, echo: None }
    }

    /// Also copies the data to `echo`.
    pub fn with_echo(self, echo: Option<Echo>) -> Outlet<S> {
        Outlet { echo, ..self }
    }

    /// Leaves the pipe to another member for as long as that runs.
    pub fn after(self, unread: Unread) -> Outlet<S> {
        let unread = Some(unread);
        Outlet { unread, ..self }
    }

    /// Waits for the pipe to close for only `patience` after the last member has ended.
    pub fn with_patience(self, patience: Duration) -> Outlet<S> {
        Outlet { patience: Some(patience), ..self }
    }
}

pub struct Pump<'a, S> {
    tree: &'a Tree,
    members: Vec<Progress>,
    outlets: Vec<Outlet<S>>,
    buffer: Vec<u8>,
    /// When the tree was last killed, or its ended processes collected.
    checked_at: Instant,
    killed: bool,
    has_named_holder: bool,
}

impl<'a, S: Write> Pump<'a, S> {
    pub fn new(tree: &'a Tree) -> Pump<'a, S> {
        Pump {
            tree,
            members: Vec::new(),
            outlets: Vec::new(),
            buffer: Vec::new(),
            checked_at: clock::now(),
            killed: false,
            has_named_holder: false,
        }
    }

    /// Makes room for a member that is yet to start.
    pub fn member(&mut self) -> Member {
        self.members.push(Progress::Caller);
        Member(self.members.len() - 1)
    }

    pub fn add(&mut self, mut outlet: Outlet<S>) {
        outlet.patience = outlet.patience.or_else(|| self.tree.conventions().allows_background.then_some(GRACE));
        self.outlets.push(outlet);
    }

    pub fn spawn(&mut self, member: Member, launch: &Launch<'_>) -> io::Result<()> {
        self.members[member.0] = Progress::Program(self.tree.spawn(launch, true)?);
        Ok(())
    }

    /// The member runs on another thread, and has ended when the returned value is dropped.
    pub fn on_thread(&mut self, member: Member) -> io::Result<File> {
        let (read, write) = sys::pipe()?;
        self.members[member.0] = Progress::Thread(read);
        Ok(write)
    }

    /// The exit status of a program, or -N for death by signal N.
    pub fn status(&self, member: Member) -> i32 {
        match self.members[member.0] {
            Progress::Ended(status, _) => status,
            _ => KILLED,
        }
    }

    /// The sinks of the outlets, in the order that they were added. What still comes through a pipe is thrown away,
    /// so that its writer is not broken off.
    pub fn into_sinks(self) -> impl Iterator<Item = S> {
        self.into_sinks_and_open_pipes().map(|(sink, pipe)| {
            if let Some(mut pipe) = pipe {
                let _ = std::thread::Builder::new().spawn(move || io::copy(&mut pipe, &mut io::sink()));
            }
            sink
        })
    }

    /// The sink of each outlet, with its pipe if that outlasted the pump's patience.
    pub fn into_sinks_and_open_pipes(self) -> impl Iterator<Item = (S, Option<File>)> {
        self.outlets.into_iter().map(|outlet| (outlet.sink, outlet.pipe))
    }

    /// Waits for every member. Those that were the caller's to do count as done.
    pub fn run(&mut self) {
        for member in &mut self.members {
            if let Progress::Caller = member {
                *member = Progress::Ended(0, clock::now());
            }
        }
        while !self.is_over() {
            self.step(None);
        }
        for index in 0..self.outlets.len() {
            for _ in 0..READS_TO_EMPTY {
                if (self.outlets[index].pipe.as_ref()).is_some_and(has_data) {
                    self.drain(index);
                }
            }
        }
        self.tree.reap();
    }

    /// Waits for one program, and not for the pipes that it may have handed on. Gives its status.
    pub fn wait_for_program(&mut self, member: Member) -> i32 {
        while let Progress::Program(_) = self.members[member.0] {
            self.step(None);
        }
        self.status(member)
    }

    fn is_over(&self) -> bool {
        let Some(ended) = self.all_ended() else { return false };
        // Patience must not be what makes a test run out of time.
        let most = || self.tree.deadline().map_or(Duration::MAX, |at| at.saturating_duration_since(ended) / 3);
        let is_spent = |patience: Duration| clock::since(ended) >= patience.min(most());
        self.outlets.iter().all(|outlet| outlet.pipe.is_none() || outlet.patience.is_some_and(is_spent))
    }

    /// `file` as a stream that keeps the pump going while it waits, and fails once the tree is stopped.
    pub fn stream<'s>(&'s mut self, file: &'s File) -> impl Read + Write {
        Stream { pump: self, file }
    }

    fn wait_for(&mut self, interest: Interest<'_>) -> io::Result<()> {
        while self.tree.stopped().is_none() {
            if self.step(Some(interest)) {
                return Ok(());
            }
        }
        Err(stopped_error())
    }

    fn ended(&self, member: Member) -> Option<Instant> {
        match self.members[member.0] {
            Progress::Ended(_, at) => Some(at),
            _ => None,
        }
    }

    /// When the last member ended.
    fn all_ended(&self) -> Option<Instant> {
        let mut ends = (0..self.members.len()).map(|index| self.ended(Member(index)));
        let first = ends.next()??;
        ends.try_fold(first, |latest, end| Some(latest.max(end?)))
    }

    fn is_ours(&self, outlet: &Outlet<S>) -> bool {
        (outlet.unread).is_none_or(|unread| self.ended(unread.reader).is_some())
    }

    /// Waits once, handles what happened, and says whether `extra` is ready.
    fn step(&mut self, extra: Option<Interest<'_>>) -> bool {
        let (mut interests, mut members, mut outlets) = (Vec::new(), Vec::new(), Vec::new());
        for (index, member) in self.members.iter().enumerate() {
            interests.push(match member {
                Progress::Program(child) => Interest::Exit(child),
                Progress::Thread(pipe) => Interest::Readable(pipe),
                _ => continue,
            });
            members.push(index);
        }
        for (index, outlet) in self.outlets.iter().enumerate() {
            if let Some(pipe) = outlet.pipe.as_ref().filter(|_| self.is_ours(outlet)) {
                interests.push(Interest::Readable(pipe));
                outlets.push(index);
            }
        }
        interests.extend(extra);
        let deadline = self.tree.deadline();
        let left = deadline.and_then(|at| at.checked_duration_since(clock::now()));
        let ready = sys::wait(&interests, left.map_or(TICK, |left| left.min(TICK)));

        let mut ready = ready.into_iter();
        for (index, _) in members.into_iter().zip(&mut ready).filter(|it| it.1) {
            let status = match &self.members[index] {
                Progress::Program(child) => child.status(),
                _ => Some(0),
            };
            if let Some(status) = status {
                self.members[index] = Progress::Ended(status, clock::now());
            }
        }
        for (index, _) in outlets.into_iter().zip(&mut ready).filter(|it| it.1) {
            self.drain(index);
        }
        if !self.members.is_empty() {
            self.check_timers();
        }
        ready.next() == Some(true)
    }

    fn drain(&mut self, index: usize) {
        let outlet = &mut self.outlets[index];
        let Some(pipe) = &mut outlet.pipe else { return };
        self.buffer.resize(CHUNK, 0);
        let length = match pipe.read(&mut self.buffer) {
            Err(error) if is_transient(&error) => return,
            length => length.unwrap_or(0),
        };
        outlet.echo.iter_mut().for_each(|echo| echo.push(&self.buffer[..length]));
        let taken = outlet.sink.write_all(&self.buffer[..length]).and_then(|()| outlet.sink.flush()).is_ok();
        let spent = outlet.unread.as_mut().is_some_and(|unread| {
            unread.allowance = unread.allowance.saturating_sub(length as u64);
            unread.allowance == 0
        });
        if length == 0 || spent || !taken {
            outlet.pipe = None;
        }
    }

    /// Kills the tree if it was stopped, and otherwise collects the processes that have ended.
    fn check_timers(&mut self) {
        let (now, stopped) = (clock::now(), self.tree.stopped().is_some());
        if now - self.checked_at >= TICK || (stopped && !self.killed) {
            self.checked_at = now;
            self.killed = stopped;
            if !stopped {
                // A test that waits for a daemon to go would wait for ever on its zombie.
                self.tree.reap();
                reap_heirs();
                self.name_holder();
            } else if !self.tree.kill() {
                self.give_up();
            }
        }
    }

    /// Explains a long wait for the output of a member that has ended, which would look like a hang with no cause.
    fn name_holder(&mut self) {
        let is_overdue = |outlet: &&Outlet<S>| self.ended(outlet.writer).is_some_and(|at| clock::since(at) > LONG_WAIT);
        let mut overdue = self.outlets.iter().filter(is_overdue).filter(|it| it.patience.is_none());
        let held = |outlet: &Outlet<S>| -> Option<(u32, String)> { self.tree.writer_of(outlet.pipe.as_ref()?) };
        if self.has_named_holder || !overdue.clone().any(|it| it.pipe.as_ref().is_some_and(|pipe| !has_data(pipe))) {
            return;
        }
        if let Some((pid, command)) = overdue.find_map(held) {
            rlit_base::diag::note(format_args!(
                "a test waits for process {pid} ({command}), which still holds the output of a command that has ended; \
                 to leave a process running, redirect its output and its errors"
            ));
        }
        self.has_named_holder = true;
    }

    /// Stops waiting for programs that cannot be killed. The tree remembers them.
    fn give_up(&mut self) {
        for member in &mut self.members {
            if let Progress::Program(_) = member {
                *member = Progress::Ended(KILLED, clock::now());
            }
        }
        self.outlets.iter_mut().for_each(|it| it.pipe = None);
    }
}

fn has_data(pipe: &File) -> bool {
    sys::wait(&[Interest::Readable(pipe)], Duration::ZERO)[0]
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}

struct Stream<'s, 'a, S> {
    pump: &'s mut Pump<'a, S>,
    file: &'s File,
}

impl<S: Write> Read for Stream<'_, '_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.pump.wait_for(Interest::Readable(self.file))?;
            match self.file.read(buffer) {
                Err(error) if is_transient(&error) => {}
                result => return result,
            }
        }
    }
}

/// If the file is a pipe, the caller must have made it non-blocking.
impl<S: Write> Write for Stream<'_, '_, S> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        loop {
            self.pump.wait_for(Interest::Writable(self.file))?;
            match self.file.write(chunk) {
                Err(error) if is_transient(&error) => {}
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
