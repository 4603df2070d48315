//! Reads from a call which things it uses and how, going by what is there now: `mkdir -p` only reads a folder that exists.

use super::things::{Mode, Thing};
use super::undo::{Change, shared_inode};
use crate::habits::{Habits, Kind};
use crate::interpreter::interpreter_of;
use crate::machine::describes_the_moment;
use crate::scope::{Scope, is_system_service, is_virtual};
use crate::tracker::{MOST_INTERPRETERS, MOST_LINKS};
use rlit_os::{Action, Call, Env, real_path};
use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::net::SocketAddr;
use std::path::{Component, Path, PathBuf};

/// How the paths start of what GPU drivers, interconnects and the name service share between processes by themselves.
#[rustfmt::skip]
const OF_DRIVERS: [&str; 12] = [
    "/dev/accel", "/dev/char/", "/dev/gdrdrv", "/dev/infiniband", "/dev/shm/cuda_injection", "/dev/shm/hsakmt",
    "/dev/shm/rocm_smi", "/dev/shm/sem.hsakmt", "/dev/shm/nvidia-mps", "/tmp/nvidia-mps", "/var/log/nvidia-mps",
    "/var/lib/sss/",
];

/// The system gives ports from here on to sockets that ask for any.
const FIRST_FREE_PORT: u16 = 32768;
const NAME_SERVICE_PORT: u16 = 53;

/// The places in which tests cannot disturb each other.
pub struct Surroundings {
    scope: Scope,
    safe: Vec<PathBuf>,
}

impl Surroundings {
    /// The tests are those of the folder `root`, and have `env`. Their programs share the `safe` folders by design.
    pub fn new(root: &Path, env: &Env, safe: &[PathBuf]) -> Surroundings {
        let root = real_path(root);
        let safe = safe.iter().map(|folder| real_path(folder)).filter(|folder| !root.starts_with(folder)).collect();
        Surroundings { scope: Scope::new(Some(&root), None, env), safe }
    }

    fn is_safe(&self, path: &Path) -> bool {
        OF_DRIVERS.iter().any(|start| path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()))
            || is_system_service(path)
            || self.safe.iter().any(|folder| path.starts_with(folder))
            || self.scope.tool_cache(path).is_some()
    }
}

/// What one call is about to do. The reasons continue "it ...".
#[derive(Default)]
pub struct Claims {
    pub uses: Vec<(Thing, Mode)>,
    pub changes: Vec<Change>,
    /// Why it cannot be undone.
    pub lasting: Option<String>,
    /// Why it may conflict with any other test.
    pub unbounded: Option<String>,
}

/// Reads the calls of one attempt.
#[derive(Default)]
pub struct Reader {
    /// Folders whose paths are free of links and have been claimed, which spares looking at each part of each path.
    folders: HashSet<PathBuf>,
    /// The paths, ports and sockets that the attempt itself has made.
    own: HashSet<Thing>,
}

/// A [`Reader`] at work on one call.
struct Reading<'a> {
    reader: &'a mut Reader,
    around: &'a Surroundings,
    thread: u32,
    claims: Claims,
}

/// Whether `path` is the kernel's own, and does not lead back to ordinary files as `/proc/self/cwd/NAME` does.
pub fn is_of_kernel(path: &Path) -> bool {
    let mut parts = path.iter().skip(3);
    let leads_out = match parts.next().and_then(|part| part.to_str()) {
        Some("cwd" | "root") => parts.next().is_some(),
        Some("fd") => parts.nth(1).is_some(),
        _ => false,
    };
    (is_virtual(path) && !leads_out) || path == Path::new("/proc")
}

impl Reader {
    pub fn read(&mut self, around: &Surroundings, thread: u32, call: &Call) -> Claims {
        let mut reading = Reading { reader: self, around, thread, claims: Claims::default() };
        reading.call(call);
        reading.claims
    }

    /// Forgets the folders that were found, since they may have changed or their claims were not granted.
    pub fn forget_folders(&mut self) {
        self.folders.clear();
    }
}

impl Reading<'_> {
    fn call(&mut self, call: &Call) {
        match call {
            Call::File { action, path, .. } if is_of_kernel(path) => self.of_kernel(*action, path),
            Call::File { action: Action::Run, path, .. } => self.run(path.clone()),
            Call::File { action, path, follow, .. } => self.file(*action, path, *follow),
            Call::Rename { from, to } => self.rename(from, to),
            Call::Lock(path) if is_virtual(path) || self.around.is_safe(path) => {}
            Call::Lock(path) => self.claims.uses.push((Thing::Path(path.clone()), Mode::Write)),
            Call::BindPort(0) => _ = self.reader.own.insert(Thing::Port(0)),
            Call::BindPort(port) => self.bind(Thing::Port(*port)),
            Call::ConnectPort(address) => self.connect_port(*address),
            Call::BindName(name) if name.starts_with(b"@") => self.bind(Thing::Socket(name.clone())),
            Call::ConnectName(name) if name.starts_with(b"@") => self.talk_through(Thing::Socket(name.clone())),
            Call::Opaque(what) => self.claims.unbounded = Some((*what).to_owned()),
            Call::Unknown(number) => {
                self.claims.unbounded = Some(format!("made the system call {number}, which rlit cannot follow"));
            }
            Call::BindName(_) | Call::ConnectName(_) | Call::Network | Call::HostName => {}
            Call::Disturbed(_) | Call::Observe => {}
        }
    }

    fn bind(&mut self, thing: Thing) {
        self.reader.own.insert(thing.clone());
        self.claims.uses.push((thing, Mode::Write));
    }

    /// What is said to a program that the test did not start cannot be taken back.
    fn talk_through(&mut self, thing: Thing) {
        if !self.reader.own.contains(&thing) {
            self.claims.lasting = Some(format!("talked to another program through {thing}"));
            self.claims.uses.push((thing, Mode::Write));
        }
    }

    fn connect_port(&mut self, address: SocketAddr) {
        let (port, is_local) = (address.port(), address.ip().is_loopback() || address.ip().is_unspecified());
        match port {
            // The C library does these to look up and sort addresses.
            0 | NAME_SERVICE_PORT => {}
            // Which port the system gave the test is not reported, so this is taken to be it.
            FIRST_FREE_PORT.. if self.reader.own.contains(&Thing::Port(0)) && is_local => {
                self.claims.uses.push((Thing::Port(port), Mode::Read));
            }
            _ if is_local => self.talk_through(Thing::Port(port)),
            _ => self.claims.lasting = Some(format!("talked to {address}")),
        }
    }

    fn of_kernel(&mut self, action: Action, path: &Path) {
        let writes = matches!(action, Action::Overwrite | Action::Truncate | Action::Touch | Action::Extend);
        let opens = writes || matches!(action, Action::Read | Action::Update);
        let is_device = || describes_the_moment(path.as_os_str().as_encoded_bytes()) && !self.around.is_safe(path);
        if action == Action::List && path == Path::new("/proc") {
            self.claims.unbounded = Some("looked at the machine's other processes".into());
        } else if writes && (path.starts_with("/sys") || path.starts_with("/proc/sys")) {
            self.claims.unbounded = Some(format!("changed {}", path.display()));
        } else if opens && path.starts_with("/dev") && is_device() && fs::metadata(path).is_ok_and(|it| !it.is_dir()) {
            self.talk_through(Thing::Path(path.to_owned()));
        }
    }

    fn run(&mut self, mut program: PathBuf) {
        for _ in 0..MOST_INTERPRETERS {
            let interpreter = self.resolve(&program, true).and_then(|(real, _)| interpreter_of(&real));
            let Some(interpreter) = interpreter else { return };
            program = Path::new(&format!("/proc/{}/cwd", self.thread)).join(interpreter);
        }
    }

    /// The path without links that `path` leads to, and what is there. It and all on the way are claimed as read.
    /// `None` if a folder on the way is missing, or if the path is the kernel's.
    fn resolve(&mut self, path: &Path, follow: bool) -> Option<(PathBuf, Option<Metadata>)> {
        let follow = follow || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let known = path
            .parent()
            .zip(path.file_name())
            .and_then(|(folder, name)| self.reader.folders.get(folder).map(|folder| (folder.clone(), Path::new(name))));
        let (mut at, rest) = known.unwrap_or((PathBuf::new(), path));
        self.walk(&mut at, rest, follow, &mut 0)?;
        let found = fs::symlink_metadata(&at).ok();
        let inode = found.as_ref().and_then(shared_inode);
        self.claims.uses.extend(inode.map(|(device, number)| (Thing::Inode(device, number), Mode::Read)));
        (!is_virtual(&at)).then_some((at, found))
    }

    fn walk(&mut self, at: &mut PathBuf, path: &Path, follow: bool, links: &mut u32) -> Option<()> {
        let mut parts = path.components().peekable();
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir => _ = at.pop(),
                Component::Normal(name) if at.as_os_str() == "/proc" && (name == "self" || name == "thread-self") => {
                    at.push(self.thread.to_string());
                }
                _ => at.push(part),
            }
            if self.reader.folders.contains(at) {
                continue;
            }
            let (found, is_last) = (fs::symlink_metadata(&*at).ok(), parts.peek().is_none());
            if !is_virtual(at) {
                self.claims.uses.push((Thing::Path(at.clone()), Mode::Read));
            }
            match found {
                Some(found) if found.is_symlink() && (follow || !is_last) => {
                    let target = fs::read_link(&*at).ok().filter(|_| *links < MOST_LINKS)?;
                    *links += 1;
                    at.pop();
                    self.walk(at, &target, true, links)?;
                }
                Some(found) if found.is_dir() => _ = self.reader.folders.insert(at.clone()),
                _ if is_last => {}
                _ => return None,
            }
        }
        Some(())
    }

    fn file(&mut self, action: Action, path: &Path, follow: bool) {
        let Some((path, found)) = self.resolve(path, follow) else { return };
        let is_special = found.as_ref().is_some_and(|it| !it.is_file() && !it.is_dir() && !it.is_symlink());
        match action {
            Action::Probe | Action::Stat | Action::Run | Action::HardLink => {}
            Action::List => self.list(path),
            Action::Create if found.is_some() => {}
            Action::Remove | Action::Truncate | Action::Update if found.is_none() => {}
            Action::Remove => self.replace(path, found.as_ref()),
            _ if is_special && self.around.is_safe(&path) => {}
            _ if is_special => self.talk_through(Thing::Path(path)),
            Action::Read | Action::Connect => {}
            Action::Create | Action::Overwrite | Action::Truncate | Action::Touch | Action::Extend | Action::Update => {
                if self.write(&path, found.as_ref(), found.is_none()) {
                    self.claims.changes.push(Change::Write(path));
                }
            }
        }
    }

    fn list(&mut self, folder: PathBuf) {
        // nvcc lists the folder for temporary files only to remove its own.
        let is_temporary = self.around.scope.is_in_shared_temporary(&folder.join("name"));
        if !(is_temporary && Habits::of(self.thread).kind == Kind::Compiler) {
            self.claims.uses.push((Thing::Names(folder), Mode::Read));
        }
    }

    /// Claims a path for writing, and says whether the change is one to undo.
    fn write(&mut self, path: &Path, found: Option<&Metadata>, changes_names: bool) -> bool {
        if self.around.is_safe(path) {
            // A folder that the test made cannot be removed while a tool's cache is in it.
            return path.ancestors().skip(1).any(|folder| self.reader.own.contains(&Thing::Path(folder.to_owned())));
        }
        if found.is_none() && self.around.safe.iter().any(|folder| folder.starts_with(path)) {
            return false;
        } else if found.is_none() {
            self.reader.own.insert(Thing::Path(path.to_owned()));
        }
        let uses = &mut self.claims.uses;
        uses.push((Thing::Path(path.to_owned()), Mode::Write));
        uses.extend(found.and_then(shared_inode).map(|(device, number)| (Thing::Inode(device, number), Mode::Write)));
        uses.extend(path.parent().filter(|_| changes_names).map(|it| (Thing::Names(it.to_owned()), Mode::Add)));
        true
    }

    fn replace(&mut self, path: PathBuf, found: Option<&Metadata>) {
        if found.is_some_and(Metadata::is_dir) {
            // Only an empty folder can go.
            self.claims.uses.push((Thing::Names(path.clone()), Mode::Read));
            if fs::read_dir(&path).is_ok_and(|mut names| names.next().is_some()) {
                return;
            }
            self.reader.folders.remove(&path);
        }
        if self.write(&path, found, true) {
            self.claims.changes.push(Change::Replace(path));
        }
    }

    fn rename(&mut self, from: &Path, to: &Path) {
        let (from, to) = (self.resolve(from, false), self.resolve(to, false));
        let Some(((from, Some(moved)), (to, replaced))) = from.zip(to) else { return };
        self.replace(to.clone(), replaced.as_ref());
        if !moved.is_dir() {
            return self.replace(from, Some(&moved));
        }
        self.reader.forget_folders();
        if self.write(&from, Some(&moved), true) {
            self.claims.changes.push(Change::MoveFolder { from, to });
        }
    }
}
