//! A program that serves one test after another, such as a pytest worker.
//!
//! While it works for a test, all its processes are in that test's tree, so time limits, cancelling and the charging of
//! device memory cover them as they cover any other program of the test.

use super::program::locate;
use super::tree::TICK;
use super::{Env, Interest, KILLED, Launch, Limits, Tree, clock, sys};
use parking_lot::Mutex;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How much one read takes, and how many reads empty the largest pipe.
const CHUNK: usize = 1 << 16;
const READS_TO_EMPTY: usize = 17;

struct Entry {
    pid: u32,
    home: Tree,
    is_idle: bool,
}

static ALL: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// Whether the resident that `pid` belongs to is idle. `None` if it is known to belong to none.
pub fn resident_is_idle(pid: u32) -> Option<bool> {
    let all = ALL.lock();
    let by_id = all.iter().find(|entry| entry.pid == pid);
    by_id.or_else(|| all.iter().find(|entry| entry.home.owns(pid))).map(|entry| entry.is_idle)
}

pub fn has_idle_residents() -> bool {
    ALL.lock().iter().any(|entry| entry.is_idle)
}

/// Dropping it ends its processes, unless they are in a test's tree.
pub struct Resident {
    /// Holds its processes while no test does.
    home: Tree,
    child: Arc<sys::Child>,
    input: File,
    output: Option<File>,
    errors: Option<File>,
    buffer: Vec<u8>,
}

impl Resident {
    /// It starts idle, with pipes for all three of its streams.
    pub fn start(argv: &[OsString], env: &Env, cwd: Option<&Path>) -> io::Result<Resident> {
        let ((stdin, input), (output, stdout), (errors, stderr)) = (sys::pipe()?, sys::pipe()?, sys::pipe()?);
        let (home, streams) = (Tree::default(), [Some(&stdin), Some(&stdout), Some(&stderr)]);
        let launch = Launch { program: &locate(argv, env, cwd)?, argv, env, cwd, streams, limits: &Limits::default() };
        let child = home.spawn(&launch, false)?;
        ALL.lock().push(Entry { pid: child.pid(), home: home.clone(), is_idle: true });
        Ok(Resident { home, child, input, output: Some(output), errors: Some(errors), buffer: vec![0; CHUNK] })
    }

    pub fn set_idle(&self, is_idle: bool) {
        ALL.lock().iter_mut().filter(|entry| entry.pid == self.child.pid()).for_each(|entry| entry.is_idle = is_idle);
    }

    /// Whether `pid` is one of its processes, while they are in no test's tree.
    pub fn owns(&self, pid: u32) -> bool {
        self.home.owns(pid)
    }

    pub fn has_ended(&self) -> bool {
        self.child.status().is_some()
    }

    /// Moves its processes into `tree`, and ends any that were there.
    pub fn enter(&self, tree: &Tree) {
        tree.end();
        tree.take_processes_of(&self.home);
    }

    pub fn leave(&self, tree: &Tree) {
        self.home.take_processes_of(tree);
    }

    /// A failure is not reported here, since [`Resident::listen`] then finds that the program has ended.
    pub fn send(&mut self, bytes: &[u8]) {
        let _ = self.input.write_all(bytes);
    }

    /// Waits until the program, which has entered `tree`, writes to its standard output, and adds that to `output`.
    /// All that it had written to its standard error by then goes to `errors`. The error is its exit status.
    pub fn listen(&mut self, tree: &Tree, output: &mut Vec<u8>, errors: &mut dyn FnMut(&[u8])) -> Result<(), i32> {
        loop {
            let status = self.child.status();
            let before = output.len();
            read_ready(&mut self.output, &mut self.buffer, &mut |chunk| output.extend_from_slice(chunk));
            read_ready(&mut self.errors, &mut self.buffer, errors);
            if output.len() > before {
                return Ok(());
            } else if let Some(status) = status {
                return Err(status);
            } else if tree.stopped().is_some() && !tree.kill() {
                return Err(KILLED);
            }
            let pipes = self.output.iter().chain(&self.errors).map(Interest::Readable);
            let interests = Vec::from_iter(pipes.chain([Interest::Exit(&self.child)]));
            let left = tree.deadline().and_then(|at| at.checked_duration_since(clock::now()));
            if !sys::wait(&interests, left.map_or(TICK, |left| left.min(TICK))).contains(&true) {
                // A test that waits for a daemon to go would wait for ever on its zombie.
                tree.reap();
            }
        }
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.home.cancel();
        self.home.end();
        ALL.lock().retain(|entry| entry.pid != self.child.pid());
    }
}

/// Takes what the pipe has now, and closes it at its end.
fn read_ready(pipe: &mut Option<File>, buffer: &mut [u8], take: &mut dyn FnMut(&[u8])) {
    for _ in 0..READS_TO_EMPTY {
        let is_ready = |file: &&mut File| sys::wait(&[Interest::Readable(file)], Duration::ZERO)[0];
        match pipe.as_mut().filter(is_ready).map(|file| file.read(buffer)) {
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            Some(Ok(0) | Err(_)) => *pipe = None,
            Some(Ok(length)) => take(&buffer[..length]),
            None => return,
        }
    }
}
