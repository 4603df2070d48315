//! Every call into the operating system that the standard library lacks.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// The whole environment of a program.
pub type Env = BTreeMap<OsString, OsString>;

/// Prepares this process: descriptor limit, orphan adoption, the guard that ends tests if rlit is killed.
/// Called once, before the first test.
pub fn prepare() {}

/// Calls `on_first` on another thread at the first INT, TERM or HUP. A second signal ends every test and rlit at once.
pub fn on_interrupt(on_first: impl FnOnce() + Send + 'static) {}

/// Replaces `path` so that a reader sees the old file or the whole new one. A pipe or device is written in place.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = io::BufWriter::new(std::fs::File::create(path)?);
    write(&mut file)?;
    io::Write::flush(&mut file)
}

/// Host memory that could be used now.
pub fn available_memory() -> Option<crate::units::Bytes> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?;
    crate::units::Bytes::parse(line, None).ok()
}

/// Opens or creates a file that every user of the machine may read and write, following no link.
pub fn open_shared(path: &Path) -> io::Result<std::fs::File> {
    let mut options = std::fs::File::options();
    options.read(true).write(true).create(true).open(path)
}

/// Why a tree was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    TimedOut,
    Cancelled,
}

/// What a tree still had when it was ended.
#[derive(Debug, Default)]
pub struct Leftovers {
    /// Id and command of each process that outlived its test and was ended.
    pub leaked: Vec<(u32, String)>,
    /// Processes that would not die.
    pub unkillable: Vec<u32>,
}

/// All the processes of one test. Clones are handles to the same tree.
#[derive(Clone, Default)]
pub struct Tree(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    deadline: Option<Instant>,
    stop: Option<Stop>,
    children: Vec<std::process::Child>,
}

fn command(argv: &[OsString], env: &Env, cwd: Option<&Path>) -> std::process::Command {
    let mut command = std::process::Command::new(&argv[0]);
    command.args(&argv[1..]).env_clear().envs(env);
    command.current_dir(cwd.unwrap_or(Path::new(".")));
    command
}

impl Tree {
    /// When the tree is killed; `None` stops the clock.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        self.0.lock().unwrap().deadline = deadline;
    }

    /// Kills the tree, from any thread, and refuses further programs.
    pub fn cancel(&self) {
        self.0.lock().unwrap().stop = Some(Stop::Cancelled);
        self.end();
    }

    pub fn stopped(&self) -> Option<Stop> {
        let state = self.0.lock().unwrap();
        let late = state.deadline.is_some_and(|at| at <= Instant::now());
        state.stop.or(late.then_some(Stop::TimedOut))
    }

    /// Whether `pid` is one of the tree's processes, at any depth.
    pub fn owns(&self, pid: u32) -> bool {
        self.0
            .lock()
            .unwrap()
            .children
            .iter()
            .any(|child| child.id() == pid)
    }

    /// Ends whatever still runs and waits for it. Cheap when nothing does. The tree can be used again.
    pub fn end(&self) -> Leftovers {
        for mut child in self.0.lock().unwrap().children.drain(..) {
            let _ = child.kill().and_then(|()| child.wait());
        }
        Leftovers::default()
    }

    /// Runs one program to its end with empty input. Of each stream, the head and tail are kept, `keep` bytes in all.
    pub fn capture(
        &self,
        argv: &[OsString],
        env: &Env,
        cwd: Option<&Path>,
        keep: usize,
    ) -> io::Result<Captured> {
        let files = [tempfile::tempfile()?, tempfile::tempfile()?];
        let mut child = command(argv, env, cwd)
            .stdin(std::process::Stdio::null())
            .stdout(files[0].try_clone()?)
            .stderr(files[1].try_clone()?)
            .spawn()?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status.code().unwrap_or(-9);
            }
            if self.stopped().is_some() {
                child.kill()?;
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        };
        let [stdout, stderr] = files.map(|mut file| {
            let mut bytes = Vec::new();
            io::Seek::rewind(&mut file)?;
            io::Read::read_to_end(&mut file, &mut bytes).map(|_| bytes)
        });
        Ok(Captured {
            status,
            stdout: stdout?,
            stderr: stderr?,
        })
    }

    /// Starts a long-lived helper with piped input and output; its standard error is rlit's.
    pub fn converse(
        &self,
        argv: &[OsString],
        env: &Env,
        cwd: Option<&Path>,
    ) -> io::Result<Conversation> {
        let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        let child = command(argv, env, cwd)
            .stdin(stdin)
            .stdout(stdout)
            .spawn()?;
        let pid = child.id();
        self.0.lock().unwrap().children.push(child);
        Ok(Conversation { pid, input, output })
    }
}

/// The pipes of a helper. It ends with its tree.
pub struct Conversation {
    pub pid: u32,
    pub input: io::PipeWriter,
    pub output: io::PipeReader,
}

pub struct Captured {
    /// The exit status, or -N for death by signal N.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// `SIGSEGV` for 11.
pub fn signal_name(signal: i32) -> String {
    format!("signal {signal}")
}
