//! Turns the calls of observed work into a [`Record`].
//!
//! Each path is resolved as the kernel would, so that one file has one name however it is reached. Every link on the
//! way is an input too, and of a path that does not exist only the first missing part is kept.

use super::interpreter::interpreter_of;
use super::record::{Input, Record};
use super::scope::{Scope, is_system_service, is_virtual};
use super::state::Found;
use super::uses::{Look, Uses, Write, is_of_rlit};
use crate::os::{self, Action, Call, Observer};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// The kernel gives up on a path after this many links.
const MOST_LINKS: u32 = 40;

/// A script's interpreter may be a script in turn, but not without end.
const MOST_INTERPRETERS: usize = 6;

/// Records the inputs of one test. Clones are handles to the same recorder.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<Tracker>>);

impl Recorder {
    pub fn new(scope: Scope) -> Recorder {
        let (folders, socket_names, included) = Default::default();
        Recorder(Arc::new(Mutex::new(Tracker {
            uses: Uses::new(scope),
            folders,
            socket_names,
            included,
            overlooks_rlit: false,
            thread: 0,
        })))
    }

    /// Does `work`, and records what it and the programs that it starts use, for as long as those run.
    pub fn observe<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        os::observe(self.0.clone(), work)
    }

    /// From observed work: does `bookkeeping`, whose files are rlit's concern and no input of the test.
    pub fn overlook<T>(recorder: Option<&Recorder>, bookkeeping: impl FnOnce() -> T) -> T {
        let set = |on| recorder.inspect(|recorder| recorder.0.lock().overlooks_rlit = on);
        set(true);
        let result = bookkeeping();
        set(false);
        result
    }

    /// Adds a file that the work depends on without reading it. Must not be called from observed work.
    pub fn add(&self, path: &Path) {
        if let Ok(path) = std::path::absolute(path) {
            self.report(0, Call::File { action: Action::Read, path, follow: true });
        }
    }

    /// What has been used so far. Must not be called from observed work.
    pub fn finish(&self) -> Record {
        let tracker = self.0.lock();
        let mut record = tracker.uses.finish();
        tracker.included.iter().for_each(|other| record.merge(other.finish()));
        record
    }

    /// The inputs so far that the work did not write itself. Must not be called from observed work.
    pub fn sources(&self) -> Vec<Input> {
        let tracker = self.0.lock();
        let mut sources = tracker.uses.sources();
        sources.extend(tracker.included.iter().flat_map(Recorder::sources));
        sources
    }

    /// Counts what `other` records as used by this work too.
    pub(super) fn include(&self, other: Recorder) {
        self.0.lock().included.push(other);
    }

    pub(super) fn report(&self, thread: u32, call: Call) {
        self.0.before(thread, call);
    }
}

struct Tracker {
    uses: Uses,
    /// Paths that are known to be folders, which spares looking at each part of each path.
    folders: HashSet<OsString>,
    /// The names of the sockets that the observed work itself has made.
    socket_names: HashSet<Vec<u8>>,
    included: Vec<Recorder>,
    overlooks_rlit: bool,
    /// The thread whose call is being handled.
    thread: u32,
}

impl Observer for Mutex<Tracker> {
    fn before(&self, thread: u32, call: Call) {
        let mut tracker = self.lock();
        if tracker.overlooks_rlit && is_of_rlit(thread) {
            return;
        }
        tracker.thread = thread;
        match call {
            Call::File { action: Action::Run, path, .. } => tracker.run(path),
            Call::File { action, path, follow } => drop(tracker.file(action, &path, follow)),
            Call::Rename { from, to } => tracker.rename(&from, &to),
            Call::BindName(name) => drop(tracker.socket_names.insert(name)),
            Call::ConnectName(name) if tracker.socket_names.contains(&name) => {}
            Call::ConnectName(name) => tracker.uses.doubt(format!("connected to {}", name.escape_ascii())),
            Call::Opaque(what) => tracker.uses.doubt(what),
        }
    }
}

fn is_full_folder(path: &Path, found: &Found) -> bool {
    *found == Found::Folder && !std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

impl Tracker {
    fn find(&mut self, path: &Path) -> Found {
        if self.folders.contains(path.as_os_str()) {
            return Found::Folder;
        }
        let found = self.uses.find(path);
        if found == Found::Folder && !is_virtual(path) {
            self.folders.insert(path.into());
        }
        found
    }

    /// The path without links that `path` leads to, and what is there. `None` if a folder on the way is missing.
    fn resolve(&mut self, path: &Path, follow: bool, look: Look) -> Option<(PathBuf, Found)> {
        let text = path.as_os_str().as_encoded_bytes();
        let follow = follow || text.ends_with(b"/") || text.ends_with(b"/.");
        let mut at = PathBuf::with_capacity(text.len());
        let found = self.walk(&mut at, path, follow, look, &mut 0)?;
        Some((at, found))
    }

    /// Moves `at` along `path`, and returns what is at the end.
    fn walk(&mut self, at: &mut PathBuf, path: &Path, follow: bool, look: Look, links: &mut u32) -> Option<Found> {
        let (mut parts, mut found) = (path.components().peekable(), Found::Folder);
        while let Some(part) = parts.next() {
            if found != Found::Folder {
                self.uses.look(at, &found, look, self.thread);
                return None;
            }
            match part {
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => at.push(part),
                Component::ParentDir => {
                    self.uses.look(at, &found, Look::Probe, self.thread);
                    at.pop();
                }
                Component::Normal(name) if at.as_os_str() == "/proc" && (name == "self" || name == "thread-self") => {
                    at.push(self.thread.to_string());
                }
                Component::Normal(name) => {
                    at.push(name);
                    found = self.find(at);
                }
            }
            if let Found::Link(target) = &found
                && (follow || parts.peek().is_some())
            {
                self.uses.look(at, &found, look, self.thread);
                at.pop();
                *links += 1;
                found = (*links <= MOST_LINKS).then(|| self.walk(at, target, true, look, links))??;
            }
        }
        Some(found)
    }

    /// Handles a call on one path, and returns the path without links.
    fn file(&mut self, action: Action, path: &Path, follow: bool) -> Option<PathBuf> {
        let look = match action {
            Action::Read | Action::Run | Action::Update | Action::HardLink | Action::Connect => Look::Read,
            Action::List => Look::List,
            _ => Look::Probe,
        };
        let (path, found) = self.resolve(path, follow, look)?;
        let (uses, thread) = (&mut self.uses, self.thread);
        let opens = !matches!(action, Action::Probe | Action::Create | Action::Remove);
        if found == Found::Special && opens && !is_virtual(&path) && !uses.is_own(&path, &found) {
            if !is_system_service(&path) {
                uses.doubt(format!("talked to another program through {}", path.display()));
            }
            return None;
        }
        match action {
            Action::Probe | Action::Read | Action::Run | Action::List | Action::Connect => {
                uses.look(&path, &found, look, thread);
            }
            Action::HardLink => {
                uses.look(&path, &found, look, thread);
                uses.hash_now(&path);
            }
            Action::Create if found == Found::Missing && uses.is_random_name(&path) => {
                uses.write(&path, found, Write::Temporary, thread);
            }
            // `mkdir -p` accepts the folder that an earlier run left, and any other creation fails.
            Action::Create if found != Found::Missing && !(found == Found::Folder && uses.scope.is_scratch(&path)) => {
                uses.look(&path, &found, look, thread);
            }
            Action::Create | Action::Truncate | Action::Touch | Action::Update => {
                let keeps_contents = action == Action::Touch && found != Found::Missing;
                uses.look(&path, &found, if keeps_contents { Look::Read } else { look }, thread);
                uses.write(&path, found, Write::Contents, thread);
            }
            Action::Overwrite => uses.write(&path, found, Write::Contents, thread),
            Action::Remove => {
                // Whether removing fails depends on what is there.
                uses.look(&path, &found, look, thread);
                self.replace(&path, found);
            }
        }
        Some(path)
    }

    /// Handles a call that removes `path`, or puts something else there.
    fn replace(&mut self, path: &Path, found: Found) {
        // Such a call fails on a folder that still holds files.
        if is_full_folder(path, &found) {
            return self.uses.look(path, &found, Look::List, self.thread);
        }
        self.folders.remove(path.as_os_str());
        self.uses.write(path, found, Write::Replace, self.thread);
    }

    fn rename(&mut self, from: &Path, to: &Path) {
        let Some((from, found)) = self.resolve(from, false, Look::Read) else { return };
        // Nobody in particular reads it, so that a scratch file which is moved is not taken for one that is discarded.
        self.uses.look(&from, &found, Look::Read, 0);
        if found == Found::Missing {
            return;
        }
        if found == Found::Folder {
            self.folders.clear();
            if !self.uses.is_new(&from) {
                self.uses.doubt(format!("moved the folder {}", from.display()));
            }
        }
        if let Some((to, replaced)) = self.resolve(to, false, Look::Probe) {
            self.replace(&to, replaced);
        }
        self.uses.write(&from, found, Write::Replace, self.thread);
    }

    fn run(&mut self, mut program: PathBuf) {
        for _ in 0..MOST_INTERPRETERS {
            let Some(interpreter) = self.file(Action::Run, &program, true).and_then(|real| interpreter_of(&real))
            else {
                return;
            };
            program = Path::new(&format!("/proc/{}/cwd", self.thread)).join(interpreter);
        }
    }
}
