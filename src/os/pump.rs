//! Waits for the members of one pipeline and empties their pipes, all on the calling thread.
//!
//! A pipeline is over when its members have ended, not when its pipes close: a process that a member
//! left behind may hold them for ever. It gets a short grace, in which what it prints still counts.

use super::tree::TICK;
use super::{Interest, Launch, Tree, clock, stopped_error, sys};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a process that was left behind may keep a pipe open.
const GRACE: Duration = Duration::from_secs(2);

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
    /// When the pump last looked for leaked writers.
    inspected: Option<Instant>,
    sink: S,
}

impl<S> Outlet<S> {
    pub fn new(pipe: File, writer: Member, sink: S) -> Outlet<S> {
        Outlet { pipe: Some(pipe), writer, unread: None, inspected: None, sink }
    }

    /// Leaves the pipe to another member for as long as that runs.
    pub fn after(self, unread: Unread) -> Outlet<S> {
        let unread = Some(unread);
        Outlet { unread, ..self }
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
        }
    }

    /// Makes room for a member that is yet to start.
    pub fn member(&mut self) -> Member {
        self.members.push(Progress::Caller);
        Member(self.members.len() - 1)
    }

    pub fn add(&mut self, outlet: Outlet<S>) {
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

    /// The sinks of the outlets, in the order that they were added.
    pub fn into_sinks(self) -> impl Iterator<Item = S> {
        self.outlets.into_iter().map(|outlet| outlet.sink)
    }

    /// Waits for every member. Those that were the caller's to do count as done.
    pub fn run(&mut self) {
        for member in &mut self.members {
            if let Progress::Caller = member {
                *member = Progress::Ended(0, clock::now());
            }
        }
        while self.all_ended().is_none() || self.outlets.iter().any(|it| it.pipe.is_some()) {
            self.step(None);
        }
        self.tree.reap();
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
            self.check_timers(deadline);
        }
        ready.next() == Some(true)
    }

    fn drain(&mut self, index: usize) {
        let outlet = &mut self.outlets[index];
        let Some(pipe) = &mut outlet.pipe else { return };
        self.buffer.resize(1 << 16, 0);
        let length = match pipe.read(&mut self.buffer) {
            Err(error) if is_transient(&error) => return,
            length => length.unwrap_or(0),
        };
        let taken = outlet.sink.write_all(&self.buffer[..length]).is_ok();
        let spent = outlet.unread.as_mut().is_some_and(|unread| {
            unread.allowance = unread.allowance.saturating_sub(length as u64);
            unread.allowance == 0
        });
        if length == 0 || spent || !taken {
            outlet.pipe = None;
        }
    }

    /// Kills the tree if it was stopped, and closes pipes that leaked processes have held beyond the grace period.
    fn check_timers(&mut self, deadline: Option<Instant>) {
        let (now, stopped) = (clock::now(), self.tree.stopped().is_some());
        if now - self.checked_at >= TICK || (stopped && !self.killed) {
            self.checked_at = now;
            self.killed = stopped;
            if !stopped {
                // A test that waits for a daemon to go would wait for ever on its zombie.
                self.tree.reap();
            } else if !self.tree.kill() {
                self.give_up();
            }
        }
        // The grace must not be what makes a test run out of time.
        let grace_is_over = |since: Instant| {
            let left = deadline.map(|at| at.saturating_duration_since(since) / 3);
            now.saturating_duration_since(since) > left.map_or(GRACE, |left| left.clamp(TICK, GRACE))
        };
        if self.all_ended().is_some_and(grace_is_over) {
            for index in 0..self.outlets.len() {
                if (self.outlets[index].pipe.as_ref()).is_some_and(has_data) {
                    self.drain(index);
                }
                self.outlets[index].pipe = None;
            }
        }
        for index in 0..self.outlets.len() {
            let outlet = &self.outlets[index];
            let since = outlet.inspected.or(self.ended(outlet.writer));
            if let Some(pipe) = &outlet.pipe
                && !self.is_ours(outlet)
                && since.is_some_and(grace_is_over)
            {
                // A pipe with no writer left is readable, and so is one whose reader is behind.
                if !has_data(pipe) {
                    self.tree.end_writers(pipe);
                }
                self.outlets[index].inspected = Some(now);
            }
        }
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
