//! Sorts the paths that a test uses into inputs, which it found, and its own files, which it wrote.
//!
//! Only the first use of a path decides: once a test has written a file, reading it back tells nothing new.
//! Calls are seen before they happen, and may then fail, so a write counts only if the file is different afterwards.

use super::gpus::{gpus_and_drivers, is_gpu_device_file};
use super::record::{Input, Record};
use super::scope::Scope;
use super::state::{Found, LARGEST_FILE, State, listing};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// How closely a test looked at a path. Even a probe makes a file's contents an input, since programs such as `make`
/// and Python take a file's size and time to stand for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    Probe,
    List,
    Read,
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
    /// Set where hashing cannot wait for the end of the test.
    state: Option<State>,
    token: Option<u64>,
    look: Look,
    /// The thread that looked, unless several did.
    thread: Option<u32>,
    /// The thread that looked first.
    first_thread: u32,
}

impl Seen {
    fn is_too_large(&self) -> bool {
        matches!(self.found, Found::File(stamp) if stamp.size > LARGEST_FILE.0)
    }

    fn input(&self, path: &Path) -> Input {
        let state = self.state.clone().unwrap_or_else(|| self.found.state(path));
        Input { path: path.to_owned(), state, token: self.token }
    }
}

struct Written {
    before: Found,
    write: Write,
}

pub struct Uses {
    pub scope: Scope,
    seen: HashMap<PathBuf, Seen>,
    written: HashMap<PathBuf, Written>,
    uses_gpu: bool,
    doubt: Option<String>,
}

fn is_alive(thread: u32) -> bool {
    Path::new(&format!("/proc/{thread}")).exists()
}

pub fn is_of_rlit(thread: u32) -> bool {
    Path::new(&format!("/proc/self/task/{thread}")).exists()
}

impl Uses {
    pub fn new(scope: Scope) -> Uses {
        Uses { scope, seen: HashMap::new(), written: HashMap::new(), uses_gpu: false, doubt: None }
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
        path.ancestors().any(|path| self.written.get(path).is_some_and(|it| it.write != Write::Contents))
    }

    /// Whether `path`, which the test is about to create, has a name that was made up for one use.
    pub fn is_random_name(&self, path: &Path) -> bool {
        // A test that first asks whether the name exists may well be using a fixed one.
        self.scope.is_temporary(path) || (self.scope.is_in_shared_temporary(path) && !self.seen.contains_key(path))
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

    /// Makes `path` an input, unless it is the test's own.
    pub fn look(&mut self, path: &Path, found: &Found, look: Look, thread: u32) {
        self.uses_gpu |= is_gpu_device_file(path);
        let lists = look == Look::List && *found == Found::Folder;
        if self
            .seen
            .get(path)
            .is_some_and(|seen| seen.look >= look && seen.thread.is_none_or(|it| it == thread) && !lists)
        {
            return;
        }
        let is_made_on_demand = || match found {
            Found::Missing | Found::Folder => self.scope.is_made_on_demand(path) || self.scope.is_temporary(path),
            Found::Link(_) => self.scope.is_temporary(path),
            _ => false,
        };
        let is_input = match lists {
            // nvcc lists the temporary folder, which is new in each run, to remove its own files.
            true => !self.is_replaced(path) && !self.scope.is_temporary_folder(path),
            false => !self.is_own(path, found) && !is_made_on_demand(),
        };
        if !is_input || self.scope.ignores(path) {
            return;
        }
        let seen = self.seen.entry(path.to_owned()).or_insert_with(|| Seen {
            found: found.clone(),
            state: None,
            token: found.token(),
            look,
            thread: Some(thread),
            first_thread: thread,
        });
        seen.look = seen.look.max(look);
        seen.thread = seen.thread.filter(|first| *first == thread);
        if lists && seen.found == Found::Folder {
            seen.state.get_or_insert_with(|| listing(path));
        } else if matches!(seen.found, Found::File(stamp) if stamp.is_recent()) {
            // Another write within the same tick of the clock would leave the file's times as they are.
            self.hash_now(path);
        }
    }

    /// Hashes an input whose times or contents are about to change.
    pub fn hash_now(&mut self, path: &Path) {
        if let Some(seen) = self.seen.get_mut(path).filter(|seen| matches!(seen.found, Found::File(_))) {
            seen.state.get_or_insert_with(|| seen.found.state(path));
        }
    }

    /// Notes that `thread` is about to write `path`, where `found` is now.
    pub fn write(&mut self, path: &Path, found: Found, write: Write, thread: u32) {
        if self.scope.ignores(path) || (self.scope.is_made_on_demand(path) && write != Write::Replace) {
            return;
        }
        let is_disposable = write == Write::Temporary || self.scope.is_scratch(path);
        let only_prepared = |seen: &Seen| match seen.look {
            // Compilers and `cp` look at their output before they, or their children, write it.
            Look::Probe => is_alive(seen.first_thread) && !self.written.contains_key(path),
            // `rm -r` lists what it removes.
            Look::List => write == Write::Replace && seen.thread == Some(thread),
            // lld opens its old output just to remove it sooner.
            Look::Read => {
                let opened_it = seen.thread == Some(thread) && seen.found == found && found != Found::Missing;
                write == Write::Replace && opened_it && !is_of_rlit(thread)
            }
        };
        if is_disposable && self.seen.get(path).is_some_and(only_prepared) {
            self.seen.remove(path);
        }
        self.hash_now(path);
        let written = self.written.entry(path.to_owned()).or_insert(Written { before: found, write });
        if written.write == Write::Contents {
            written.write = write;
        }
    }

    /// The inputs that only somebody else could change. A listing is taken as the test left it.
    pub fn sources(&self) -> Vec<Input> {
        let written_folders = self.written_folders();
        let is_source = |path: &Path| !self.may_have_written(path) && !self.scope.is_scratch(path);
        let source = |(path, seen): (&PathBuf, &Seen)| match &seen.state {
            Some(State::Listing(_)) if written_folders.contains(&**path) => {
                Input { state: listing(path), ..seen.input(path) }
            }
            _ => seen.input(path),
        };
        self.seen.iter().filter(|(path, seen)| is_source(path) && !seen.is_too_large()).map(source).collect()
    }

    fn written_folders(&self) -> HashSet<&Path> {
        self.written.keys().filter_map(|path| path.parent()).collect()
    }

    /// Hashes the inputs, and checks that nobody else has changed them meanwhile.
    pub fn finish(&self) -> Record {
        let gpus = self.uses_gpu.then(|| gpus_and_drivers().clone());
        let mut record = Record { gpus, doubt: self.doubt.clone(), ..Record::default() };
        let mut is_transient = HashSet::new();
        for (path, written) in &self.written {
            let is_temporary = |path| self.written.get(path).is_some_and(|it| it.write == Write::Temporary);
            if self.scope.is_scratch(path) || path.ancestors().any(is_temporary) {
                continue;
            }
            match Input::now(path.clone()) {
                Input { state: State::Missing, .. } if written.before == Found::Missing => {
                    is_transient.insert(path);
                }
                output => record.outputs.push(output),
            }
        }
        let written_folders = self.written_folders();
        for (path, seen) in &self.seen {
            if seen.look == Look::Probe && is_transient.contains(path) {
                continue;
            }
            let input = seen.input(path);
            if seen.is_too_large() {
                record.doubt.get_or_insert(format!("used {}, which is larger than {LARGEST_FILE}", path.display()));
            }
            let wrote_it = self.may_have_written(path) || (seen.state.is_some() && written_folders.contains(&**path));
            if input.state == State::Unknown || (!wrote_it && has_changed(&input, seen)) {
                record.doubt.get_or_insert(format!("used {}, which changed meanwhile", path.display()));
            }
            record.inputs.push(input);
        }
        record.inputs.sort_by(|a, b| a.path.cmp(&b.path));
        record.outputs.sort_by(|a, b| a.path.cmp(&b.path));
        record
    }
}

fn has_changed(input: &Input, seen: &Seen) -> bool {
    match (&seen.found, Found::at(&input.path)) {
        // It was hashed when it was used. A new hard link to it is no change.
        (Found::File(then), Found::File(now)) if seen.state.is_some() => {
            !then.has_same_contents_time(&now) || input.change_at(&input.path).is_some()
        }
        (Found::Folder, Found::Folder) => input.change_at(&input.path).is_some(),
        (then, now) => *then != now,
    }
}
