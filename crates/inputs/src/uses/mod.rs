//! Sorts the paths that a test uses into inputs, which it found, and its own files, which it wrote.
//!
//! Only the first use of a path decides: once a test has written a file, reading it back tells nothing new.
//! Calls are seen before they happen, and may then fail, so a write counts only if the file is different afterwards.

mod conclude;

use super::habits::{Habits, Kind, Tolerance};
use super::machine::is_gpu_device_file;
use super::scope::Scope;
use super::state::{Found, State, attributes, listing};
use super::temporary;
use rlit_os::Stamp;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// How closely a test looked at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    /// It only tried to remove it.
    Presence,
    /// Even this makes a file's contents an input, since programs take a file's size and time to stand for them.
    Probe,
    List,
    Read,
}

/// Who has had the times of a path, and its number of names, in hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Asker {
    /// Nobody who heeds them.
    Nobody,
    /// A shell, which heeds them if a script of the test compares times.
    Shell,
    Program,
    /// A program of [`Kind::Timed`].
    Timed,
}

/// How a test writes a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Makes or changes it.
    Contents,
    /// Removes or replaces it, so that whatever is below it afterwards is the test's own.
    Replace,
    /// Makes it under a random name in a temporary folder.
    Temporary,
}

struct Seen {
    found: Found,
    stamp: Option<Stamp>,
    /// Set where hashing cannot wait for the end of the test.
    state: Option<State>,
    /// Set along with `state`, and at once for what is not a file.
    attributes: Option<u64>,
    token: Option<u64>,
    look: Look,
    asker: Asker,
    /// The thread that looked, unless several did.
    thread: Option<u32>,
    /// The program that looked first.
    first: Habits,
    /// The least among the programs that looked.
    tolerance: Tolerance,
}

struct Written {
    before: Found,
    write: Write,
    /// Set if the path was looked at only in order to write it, by a program of this kind that tolerates so much.
    prepared: Option<(Kind, Tolerance)>,
}

pub struct Uses {
    pub scope: Scope,
    seen: HashMap<PathBuf, Seen>,
    written: HashMap<PathBuf, Written>,
    /// The top folders, such as `/tmp`, below which it has replaced something. Most paths that it uses are in none.
    tops_of_replaced: Vec<PathBuf>,
    /// The folders around the tools' caches that were used. A tool makes those when they are missing.
    around_caches: HashSet<PathBuf>,
    began: SystemTime,
    uses_gpu: bool,
    pub asked_host_name: bool,
    /// A shell script of the test has an operator such as `-nt`.
    pub shells_compare_times: bool,
    /// The test may have reached a file by way of the folder in which rlit was started.
    pub used_start_folder: bool,
    doubt: Option<String>,
}

fn is_alive(thread: u32) -> bool {
    Path::new(&format!("/proc/{thread}")).exists()
}

impl Uses {
    pub fn new(scope: Scope) -> Uses {
        Uses {
            scope,
            seen: HashMap::new(),
            written: HashMap::new(),
            tops_of_replaced: Vec::new(),
            around_caches: HashSet::new(),
            began: SystemTime::now(),
            uses_gpu: false,
            asked_host_name: false,
            shells_compare_times: false,
            used_start_folder: false,
            doubt: None,
        }
    }

    /// Notes that the record may be incomplete. `what` continues "it ...".
    pub fn doubt(&mut self, what: impl Into<String>) {
        self.doubt.get_or_insert_with(|| what.into());
    }

    /// What is at `path`. An input is taken to be as it was found; `finish` checks that.
    pub fn find(&self, path: &Path) -> Found {
        match self.seen.get(path) {
            Some(seen) if !self.may_have_written(path) => seen.found.clone(),
            _ => Found::at(path),
        }
    }

    fn may_have_written(&self, path: &Path) -> bool {
        self.written.contains_key(path) || self.is_replaced(path)
    }

    /// Whether the test has removed or replaced `path` or a folder above it.
    pub fn is_replaced(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        self.tops_of_replaced.iter().any(|top| bytes.starts_with(top.as_os_str().as_encoded_bytes()))
            && path.ancestors().any(|path| self.written.get(path).is_some_and(|it| it.write != Write::Contents))
    }

    /// Whether the test made the folder at `path`, which was missing before.
    pub fn is_new(&self, path: &Path) -> bool {
        self.written.get(path).is_some_and(|it| it.before == Found::Missing) || self.is_replaced(path)
    }

    /// Whether `found`, which is at `path`, is the test's own doing.
    pub fn is_own(&self, path: &Path, found: &Found) -> bool {
        match self.written.get(path) {
            Some(written) if written.before != *found || matches!(found, Found::Missing | Found::Folder) => true,
            Some(_) => path.parent().is_some_and(|folder| self.is_replaced(folder)),
            None => self.is_replaced(path),
        }
    }

    /// Whether nothing about this use of `path` is recorded.
    fn ignores(&mut self, path: &Path, by: &Habits) -> bool {
        // rlit itself resolves the folders that variables name, as the launcher of a compiler.
        let is_own_accord =
            |cache: &&Path| !by.does_as_told() && (by.kind != Kind::Rlit || self.scope.is_chosen(cache));
        let Some(cache) = self.scope.tool_cache(path).filter(is_own_accord) else {
            return self.scope.ignores(path);
        };
        self.around_caches.extend(self.scope.made_around(cache).map(Path::to_owned));
        // Python has asked for a module's time only to choose between the module and its compiled form.
        let module = path.file_name().and_then(|name| name.to_str()?.split_once('.')).map(|(stem, _)| stem);
        let module =
            module.filter(|_| cache.ends_with("__pycache__")).map(|it| cache.with_file_name(format!("{it}.py")));
        if let Some(seen) = module.and_then(|it| self.seen.get_mut(&it)).filter(|seen| seen.thread == Some(by.thread)) {
            seen.asker = Asker::Nobody;
        }
        true
    }

    /// Makes `path` an input, unless it is the test's own.
    pub fn look(&mut self, path: &Path, found: &Found, look: Look, asker: Asker, by: &Habits) {
        let lists = look == Look::List && *found == Found::Folder;
        let adds_nothing = |seen: &Seen| {
            let is_same_looker = seen.thread.is_none_or(|it| it == by.thread) && seen.tolerance <= by.tolerance;
            seen.look >= look && seen.asker >= asker && is_same_looker && !lists
        };
        if self.seen.get(path).is_some_and(adds_nothing) {
            return;
        }
        self.uses_gpu |= is_gpu_device_file(path);
        let is_of_rlit = || match found {
            Found::Missing => self.scope.is_made_on_demand(path),
            // Resolving a path asks about each folder on the way, and is no interest in any.
            Found::Folder if self.scope.is_made_on_demand(path) => {
                self.scope.is_of_rlit(path) || matches!(by.kind, Kind::Rlit | Kind::Compiler)
            }
            Found::Folder | Found::Link(_) => self.scope.is_temporary(path) && self.scope.is_of_rlit(path),
            _ => false,
        };
        let is_input = if lists { !self.is_replaced(path) } else { !self.is_own(path, found) && !is_of_rlit() };
        if !is_input || self.ignores(path, by) {
            return;
        }
        let seen = self.seen.entry(path.to_owned()).or_insert_with(|| {
            let stamp = found.stamp(path);
            Seen {
                found: found.clone(),
                stamp,
                state: None,
                attributes: stamp.filter(|_| !matches!(found, Found::File(_))).map(|it| attributes(&it, path)),
                token: found.token(),
                look,
                asker,
                thread: Some(by.thread),
                first: *by,
                tolerance: by.tolerance,
            }
        });
        (seen.look, seen.asker) = (seen.look.max(look), seen.asker.max(asker));
        seen.tolerance = seen.tolerance.min(by.tolerance);
        seen.thread = seen.thread.filter(|first| *first == by.thread);
        if lists && seen.found == Found::Folder {
            let list = if self.scope.is_temporary_folder(path) { temporary::listing } else { listing };
            seen.state.get_or_insert_with(|| list(path));
        } else if matches!(seen.found, Found::File(stamp) if stamp.is_recent()) {
            // Another write within the same tick of the clock would leave the file's times as they are.
            self.hash_now(path);
        }
    }

    /// Hashes an input whose times or contents are about to change.
    pub fn hash_now(&mut self, path: &Path) {
        if let Some(seen) = self.seen.get_mut(path).filter(|seen| seen.state.is_none() && seen.look != Look::Presence)
            && let Found::File(stamp) = &seen.found
        {
            (seen.state, seen.attributes) = (Some(seen.found.state(path)), Some(attributes(stamp, path)));
        }
    }

    /// Whether the test has looked at `path` only because it is about to write it.
    fn only_prepared(&self, path: &Path, seen: &Seen, found: &Found, write: Write, by: &Habits) -> bool {
        let needed = if *found == Found::Folder { Tolerance::Anything } else { Tolerance::EmptyFile };
        let (is_scratch, is_same_thread) = (self.scope.is_scratch(path), seen.thread == Some(by.thread));
        seen.tolerance >= needed
            && match seen.look {
                // Compilers and `cp` look at their output before they, or their children, write it.
                Look::Presence | Look::Probe => {
                    let is_related = seen.first.kind != Kind::Rlit || by.kind == Kind::Rlit || is_scratch;
                    is_related && !self.written.contains_key(path) && (is_same_thread || is_alive(seen.first.thread))
                }
                // `rm -r` lists what it removes.
                Look::List => write == Write::Replace && is_same_thread,
                // lld opens its old output just to remove it sooner.
                Look::Read => {
                    let opened_it = is_same_thread && seen.found == *found && *found != Found::Missing;
                    write == Write::Replace && opened_it && is_scratch && by.kind == Kind::Compiler
                }
            }
    }

    /// Notes that a program is about to write `path`, where `found` is now.
    pub fn write(&mut self, path: &Path, found: Found, write: Write, by: &Habits) {
        if self.ignores(path, by) || (self.scope.is_made_on_demand(path) && write != Write::Replace) {
            return;
        }
        if let Some(folder) = path.parent() {
            if self.scope.is_temporary_folder(folder) && found == Found::Missing {
                temporary::made(path);
            }
            // Whether writing succeeds depends on the folder.
            let writer = Habits { kind: Kind::Tool, ..*by };
            self.look(folder, &Found::Folder, Look::Probe, Asker::Nobody, &writer);
        }
        let only_prepared = self.seen.get(path).is_some_and(|seen| self.only_prepared(path, seen, &found, write, by));
        let prepared = only_prepared.then(|| self.seen.remove(path)).flatten().map(|it| (it.first.kind, it.tolerance));
        self.hash_now(path);
        let written = self.written.entry(path.to_owned()).or_insert(Written { before: found, write, prepared });
        if written.write == Write::Contents {
            written.write = write;
        }
        let top = PathBuf::from_iter(path.iter().take(2));
        if write != Write::Contents && !self.tops_of_replaced.contains(&top) {
            self.tops_of_replaced.push(top);
        }
    }
}
