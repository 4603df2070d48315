//! One pytest process, and what it has said and printed.

use super::launch::{Role, Started, Surroundings};
use super::protocol::{Collected, MARK, Message};
use rlit_os::{self as os, BoundedOutput, Resident, Tree};
use serde::Serialize;
use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::time::Duration;

/// How much is kept of what a worker prints between two results. A table of coverage can be long.
const MOST_CONSOLE: usize = 8 << 20;
/// How long a worker whose time is up has to print its Python stacks. It ends as soon as it has.
const TIME_FOR_STACKS: Duration = Duration::from_secs(2);

pub struct Worker {
    pub resident: Resident,
    pub surroundings: Surroundings,
    pub role: Role,
    /// Tells it from every other worker that its crew has had.
    pub serial: u32,
    /// Once it has collected: its own place for each of the suite's cases, or how its cases differ from those.
    pub places: Option<Result<Vec<u32>, String>>,
    /// The cases that it has begun. None runs twice in a process, since pytest's items are not made for that.
    pub ran: HashSet<u32>,
    pub last_ran: Option<u32>,
    pub captures: bool,
    capture_files: Vec<File>,
    /// The start of a line that is still to end, which has been searched up to `searched`.
    unfinished: Vec<u8>,
    searched: usize,
    messages: VecDeque<Message>,
    console: Option<BoundedOutput>,
    /// Under `--live`, where its output goes as it comes.
    pub echo: Option<Box<dyn Write + Send>>,
    _folder: tempfile::TempDir,
}

impl Worker {
    pub fn new(Started { resident, folder }: Started, surroundings: Surroundings, role: Role, serial: u32) -> Worker {
        Worker {
            resident,
            surroundings,
            role,
            serial,
            places: None,
            ran: HashSet::new(),
            last_ran: None,
            captures: false,
            capture_files: Vec::new(),
            unfinished: Vec::new(),
            searched: 0,
            messages: VecDeque::new(),
            console: None,
            echo: None,
            _folder: folder,
        }
    }

    /// Whether plugins see it as an ordinary session, and not as a worker of xdist's.
    pub fn is_ordinary(&self) -> bool {
        self.role.is_first || self.role.workers.is_none()
    }

    pub fn send(&mut self, line: &impl Serialize) {
        let mut bytes = serde_json::to_vec(line).expect("an order has only text and numbers");
        bytes.push(b'\n');
        self.resident.send(&bytes);
    }

    /// Moves it into `tree`, with `limit` for what it does next.
    pub fn enter(&mut self, tree: &Tree, limit: Option<Duration>) {
        self.resident.set_idle(false);
        self.resident.enter(tree);
        // Only a new deadline clears the timeout of an earlier process.
        tree.set_time_limit(Some(Duration::from_secs(3600)));
        tree.set_time_limit(limit);
        if let Some(signal) = os::signal_number("SIGUSR2") {
            tree.set_timeout_signal(signal, TIME_FOR_STACKS);
        }
    }

    /// Waits for its next message, while it is in `tree`. The error is its exit status.
    pub fn hear(&mut self, tree: &Tree) -> Result<Message, i32> {
        loop {
            if let Some(message) = self.messages.pop_front() {
                return Ok(message);
            }
            let Worker { resident, unfinished, console, echo, .. } = self;
            let mut print = |chunk: &[u8]| {
                console.get_or_insert_with(|| BoundedOutput::new(MOST_CONSOLE, None)).push(chunk);
                echo.iter_mut().for_each(|echo| drop(echo.write_all(chunk)));
            };
            if let Err(status) = resident.listen(tree, unfinished, &mut print) {
                print(&std::mem::take(unfinished));
                self.searched = 0;
                return Err(status);
            }
            let end = memchr::memrchr(b'\n', &unfinished[self.searched..]).map_or(0, |at| self.searched + at + 1);
            for line in unfinished[..end].split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() > 1) {
                match line.strip_prefix(MARK).and_then(|text| serde_json::from_slice(text).ok()) {
                    Some(message) => self.messages.push_back(message),
                    None => print(line),
                }
            }
            unfinished.drain(..end);
            self.searched = unfinished.len();
        }
    }

    /// What it has printed since the last call.
    pub fn take_console(&mut self) -> Vec<u8> {
        self.console.take().map(|console| console.finish().text).unwrap_or_default()
    }

    /// Notes how the session captures output. Its files can be opened only while it lives, and only on Linux.
    pub fn note_capturing(&mut self, collected: &Collected) {
        self.captures = collected.captures;
        self.capture_files =
            collected.capture_files.iter().filter_map(|path| os::open_regular_file(path).ok()).collect();
    }

    /// All that the case which ended the process had printed, with what pytest was holding back.
    pub fn take_last_words(&mut self) -> Vec<u8> {
        let mut words = Vec::new();
        for file in &mut self.capture_files {
            let size = file.metadata().map_or(0, |about| about.len());
            let tail = file.seek(std::io::SeekFrom::Start(size.saturating_sub(MOST_CONSOLE as u64)));
            let _ = tail.and_then(|_| file.take(MOST_CONSOLE as u64).read_to_end(&mut words));
        }
        words.extend(self.take_console());
        words
    }
}
