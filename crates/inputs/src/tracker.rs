//! Turns the calls of observed work into uses of paths.
//!
//! Each path is resolved as the kernel would, so that one file has one name however it is reached. Every link on the
//! way is an input too, and of a path that does not exist only the first missing part is kept.

use super::habits::{Habits, Kind, Tolerance, has_time_operator};
use super::interpreter::interpreter_of;
use super::machine::describes_the_moment;
use super::scope::{Scope, is_system_service, is_virtual};
use super::state::Found;
use super::uses::{Asker, Look, Uses, Write};
use parking_lot::Mutex;
use rlit_os::{self as os, Action, Call, Observer};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// The kernel gives up on a path after this many links.
pub const MOST_LINKS: u32 = 40;

/// A script's interpreter may be a script in turn, but not without end.
pub const MOST_INTERPRETERS: usize = 6;

/// A shell that reads a larger file is taken to compare times.
const LARGEST_SCRIPT: u64 = 4 << 20;

pub struct Tracker {
    pub uses: Uses,
    /// Paths that are known to be folders, which spares looking at each part of each path.
    folders: HashSet<OsString>,
    /// The names of the sockets that the observed work itself has made.
    socket_names: HashSet<Vec<u8>>,
    pub overlooks_rlit: bool,
    /// By thread, since the last time that any program was started.
    habits: HashMap<u32, Habits>,
    /// The program whose call is being handled.
    by: Habits,
    /// For each piece of observed work, whether anything of it is still running.
    pub stages: Vec<Box<dyn Fn() -> bool + Send>>,
    pub is_disturbed: bool,
}

/// A tracker as the observing thread and the recorder share it.
pub struct SharedTracker(pub Mutex<Tracker>);

impl Observer for SharedTracker {
    fn before(&self, thread: u32, call: Call) {
        let mut tracker = self.0.lock();
        if tracker.overlooks_rlit && is_of_rlit(thread) {
            return;
        }
        let by = *tracker.habits.entry(thread).or_insert_with(|| Habits::of(thread));
        tracker.by = by;
        tracker.uses.shells_compare_times |= by.compares_times;
        if let Call::File { path, .. } | Call::Rename { from: path, .. } = &call {
            tracker.uses.used_start_folder |=
                by.kind != Kind::Rlit && tracker.uses.scope.may_come_from_start_folder(path);
        }
        match call {
            Call::File { action: Action::Run, path, .. } => tracker.run(path),
            Call::File { action, path, follow, is_private } => drop(tracker.file(action, &path, follow, is_private)),
            Call::Rename { from, to } => tracker.rename(&from, &to),
            Call::BindName(name) => drop(tracker.socket_names.insert(name)),
            Call::ConnectName(name) if tracker.socket_names.contains(&name) => {}
            Call::ConnectName(name) => tracker.uses.doubt(format!("connected to {}", name.escape_ascii())),
            // Compilers and shells ask in passing, for the kernel's version or for `$HOSTNAME`.
            Call::HostName => tracker.uses.asked_host_name |= by.kind == Kind::Other,
            Call::Network => tracker.uses.doubt("opened a network socket"),
            // The calls that come with these say all that matters to a record.
            Call::BindPort(_) | Call::ConnectPort(_) | Call::Lock(_) => {}
            Call::Opaque(what) => tracker.uses.doubt(what),
            Call::Unknown(number) => {
                tracker.uses.doubt(format!("made the system call {number}, which rlit cannot follow"))
            }
            // rlit does without, and this observer sees all that it would have seen.
            Call::Observe if by.kind == Kind::Rlit => {}
            Call::Observe => tracker.disturbed("tried to observe system calls itself"),
            Call::Disturbed(what) => tracker.disturbed(what),
        }
    }

    fn began(&self, is_running: Box<dyn Fn() -> bool + Send>) {
        self.0.lock().stages.push(is_running);
    }
}

pub fn is_of_rlit(thread: u32) -> bool {
    Path::new(&format!("/proc/self/task/{thread}")).exists()
}

/// Whether `path` is a shared library, a Python module or a file of the loader's, which a program opens to load it.
fn is_code(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.split(|byte| *byte == b'.').skip(1).any(|ending| ending == b"so") || name.ends_with(b".py")
}

fn is_full_folder(path: &Path, found: &Found) -> bool {
    *found == Found::Folder && !std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

impl Tracker {
    pub fn has_named_a_socket(&self) -> bool {
        !self.socket_names.is_empty()
    }

    pub fn new(scope: Scope) -> Tracker {
        let (folders, socket_names, habits, stages) = Default::default();
        Tracker {
            uses: Uses::new(scope),
            folders,
            socket_names,
            overlooks_rlit: false,
            habits,
            by: Habits::plain(0, Kind::Tool),
            stages,
            is_disturbed: false,
        }
    }

    fn disturbed(&mut self, what: &str) {
        self.is_disturbed = true;
        self.uses.doubt(what);
    }

    /// Adds a file that no call has named.
    pub fn add(&mut self, path: &Path) {
        self.by = Habits::plain(0, Kind::Tool);
        self.file(Action::Read, path, true, false);
    }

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
                self.look(at, &found, look);
                return None;
            }
            match part {
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => at.push(part),
                Component::ParentDir => {
                    self.look(at, &found, Look::Probe);
                    at.pop();
                }
                Component::Normal(name) if at.as_os_str() == "/proc" && (name == "self" || name == "thread-self") => {
                    at.push(self.by.thread.to_string());
                }
                Component::Normal(name) => {
                    at.push(name);
                    found = self.find(at);
                }
            }
            if let Found::Link(target) = &found
                && (follow || parts.peek().is_some())
            {
                self.look(at, &found, look);
                at.pop();
                *links += 1;
                found = (*links <= MOST_LINKS).then(|| self.walk(at, target, true, look, links))??;
            }
        }
        Some(found)
    }

    fn look(&mut self, path: &Path, found: &Found, look: Look) {
        self.uses.look(path, found, look, Asker::Nobody, &self.by);
    }

    /// Who gets to know the times of `path` through `action`.
    fn asker(&self, action: Action, path: &Path) -> Asker {
        let opens = matches!(action, Action::Read | Action::Extend | Action::Update | Action::Touch);
        match self.by.kind {
            Kind::Shell if action == Action::Stat => Asker::Shell,
            _ if action != Action::Stat && !(opens && self.by.asks_descriptors && !is_code(path)) => Asker::Nobody,
            Kind::Timed => Asker::Timed,
            Kind::Other => Asker::Program,
            _ => Asker::Nobody,
        }
    }

    /// Whether a name that is about to be created was made up for one use, so that nobody else can have it.
    fn is_random_name(&self, path: &Path, is_private: bool) -> bool {
        // `mkstemp` puts six letters and digits in a name. A private file without such may be a lock with a fixed name.
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_made_up = |part: &[u8]| part.len() >= 6 && !part.iter().all(u8::is_ascii_lowercase);
        let looks_random = is_private && name.split(|byte| !byte.is_ascii_alphanumeric()).any(is_made_up);
        (self.uses.scope.is_temporary(path) && (is_private || self.by.names_at_random))
            || (self.uses.scope.is_in_shared_temporary(path) && (looks_random || self.by.names_at_random))
    }

    /// Handles a call on one path, and returns the path without links.
    fn file(&mut self, action: Action, path: &Path, follow: bool, is_private: bool) -> Option<PathBuf> {
        let look = match action {
            Action::Read | Action::Run | Action::HardLink | Action::Connect => Look::Read,
            Action::Extend | Action::Update => Look::Read,
            Action::List => Look::List,
            _ if action == Action::Remove || self.by.only_removes => Look::Presence,
            _ => Look::Probe,
        };
        let (path, found) = self.resolve(path, follow, look.max(Look::Probe))?;
        let (asker, is_random) =
            (self.asker(action, &path), action == Action::Create && self.is_random_name(&path, is_private));
        let (uses, by) = (&mut self.uses, &self.by);
        if by.does_as_told() && describes_the_moment(path.as_os_str().as_encoded_bytes()) {
            uses.doubt(format!("used {}, which may differ in every run", path.display()));
        }
        let opens = !matches!(action, Action::Probe | Action::Stat | Action::Create | Action::Remove);
        if found == Found::Special && opens && !is_virtual(&path) && !uses.is_own(&path, &found) {
            if !is_system_service(&path) {
                uses.doubt(format!("talked to another program through {}", path.display()));
            }
            return None;
        }
        match action {
            Action::Read if by.kind == Kind::Shell && matches!(found, Found::File(_)) && !is_code(&path) => {
                let may_compare =
                    || os::read_regular_file(&path, LARGEST_SCRIPT).map_or(true, |it| has_time_operator(&it));
                let is_system_data = is_virtual(&path)
                    || (path.starts_with("/usr") && path.iter().any(|it| it == "locale" || it == "gconv"));
                uses.shells_compare_times = uses.shells_compare_times || (!is_system_data && may_compare());
                uses.look(&path, &found, look, asker, by);
            }
            Action::Probe | Action::Stat | Action::Read | Action::Run | Action::List | Action::Connect => {
                uses.look(&path, &found, look, asker, by);
            }
            Action::HardLink => {
                uses.look(&path, &found, look, asker, by);
                uses.hash_now(&path);
            }
            Action::Create if found == Found::Missing && is_random => uses.write(&path, found, Write::Temporary, by),
            // `mkdir -p` accepts the folder that an earlier run left, and any other creation fails.
            Action::Create if found != Found::Missing => {
                uses.look(&path, &found, look, asker, by);
                if found == Found::Folder && by.tolerance == Tolerance::Anything && uses.scope.is_scratch(&path) {
                    uses.write(&path, found, Write::Contents, by);
                }
            }
            Action::Create | Action::Truncate | Action::Touch | Action::Extend | Action::Update => {
                let keeps_contents = action == Action::Touch && found != Found::Missing;
                uses.look(&path, &found, if keeps_contents { Look::Read } else { look }, asker, by);
                uses.write(&path, found, Write::Contents, by);
            }
            Action::Overwrite if found == Found::Missing && by.names_at_random && uses.scope.is_temporary(&path) => {
                uses.write(&path, found, Write::Temporary, by);
            }
            Action::Overwrite => uses.write(&path, found, Write::Contents, by),
            Action::Remove => {
                // Whether removing fails depends on what is there.
                uses.look(&path, &found, look, asker, by);
                self.replace(&path, found);
            }
        }
        Some(path)
    }

    /// Handles a call that removes `path`, or puts something else there.
    fn replace(&mut self, path: &Path, found: Found) {
        // Such a call fails on a folder that still holds files.
        if is_full_folder(path, &found) {
            return self.look(path, &found, Look::List);
        }
        self.folders.remove(path.as_os_str());
        self.uses.write(path, found, Write::Replace, &self.by);
    }

    fn rename(&mut self, from: &Path, to: &Path) {
        let Some((from, found)) = self.resolve(from, false, Look::Read) else { return };
        // Nobody in particular reads it, so that a scratch file which is moved is not taken for one that is discarded.
        let reader = Habits { thread: 0, tolerance: Tolerance::Nothing, ..self.by };
        self.uses.look(&from, &found, Look::Read, Asker::Nobody, &reader);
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
            // A folder cannot take the place of a folder with files in it, such as this one may be in the next run.
            if found == Found::Folder {
                self.look(&to, &replaced, Look::Probe);
            }
            self.replace(&to, replaced);
        }
        self.uses.write(&from, found, Write::Replace, &self.by);
    }

    fn run(&mut self, mut program: PathBuf) {
        self.habits.clear();
        for _ in 0..MOST_INTERPRETERS {
            let real = self.file(Action::Run, &program, true, false);
            let Some(interpreter) = real.and_then(|real| interpreter_of(&real)) else { return };
            program = Path::new(&format!("/proc/{}/cwd", self.by.thread)).join(interpreter);
        }
    }
}
