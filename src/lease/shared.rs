//! Leases shared between the rlit processes of one machine.
//!
//! Each run keeps a page, `ID.json`, in one folder, and holds a lock on `ID.alive` for as long as it lives. The system
//! drops that lock however the run ends, so a page whose lock is free counts for nothing. Pages are read and written
//! under the folder's `lock`, which also makes "see what is free, then take it" one step.
//!
//! Only its owner can write a page. Everyone can read it, so the names of its tests are kept in `ID.names`, which only
//! the owner can read.
//!
//! Every release must be able to read every other's page, so the version stays 1 and new fields are optional.

use super::own_file::{OwnFile, Readers};
use rlit_os as os;
use rlit_schedule::Load;
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const VERSION: u32 = 1;
/// A run whose heartbeat is older than this many milliseconds counts as stopped.
const SILENCE_MS: u64 = 10_000;
/// What a page calls each of its tests.
const NAMELESS: &str = "a test";
const LARGEST_PAGE: u64 = 16 << 20;
/// The lock is held for well under a millisecond, so a run that holds it this long has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub version: u32,
    pub pid: u32,
    /// How many leases the run has given back.
    pub endings: u64,
    pub leases: Vec<SharedLease>,
    #[serde(rename = "wish")]
    pub waiting_for: Option<WaitingFor>,
    /// When the run last showed that it is not stopped, in milliseconds since 1970. The first release has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedLease {
    pub card: Arc<str>,
    pub test: Arc<str>,
    pub load: Load,
    /// Its processes, as the driver numbers them. `None` where they cannot be told.
    pub pids: Option<Vec<u32>>,
}

/// The room that a run is waiting for. Runs that began to wait later leave it free.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingFor {
    /// Milliseconds since 1970.
    pub since: u64,
    /// It lapses unless it is renewed, so that a stopped run blocks nobody.
    pub renewed: u64,
    pub loads: Vec<(Arc<str>, Load)>,
}

/// What the other runs on the machine show.
#[derive(Debug, Default, PartialEq)]
pub struct Peers {
    pub pages: Vec<Page>,
    /// The page of a live run that could not be read. That run may hold any card.
    pub unreadable: Option<PathBuf>,
}

/// `false` if the lock is still taken after `patience`, or the file system has none.
pub fn lock_within(file: &File, patience: Duration) -> bool {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if began.elapsed() < patience => {
                std::thread::sleep(Duration::from_micros(100) + began.elapsed() / 16);
            }
            outcome => return outcome.is_ok(),
        }
    }
}

/// Not under `TMPDIR`, which differs between the users and CI jobs that must meet here.
pub fn folder() -> PathBuf {
    match std::env::var_os("RLIT_LEASE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None if cfg!(unix) => "/tmp/rlit-leases".into(),
        // On Windows only the runs of one user meet.
        None => std::env::var_os("LOCALAPPDATA").map_or_else(std::env::temp_dir, PathBuf::from).join("rlit-leases"),
    }
}

/// A run's files in the folder. They are removed on drop, in this order.
struct Files {
    names: OwnFile,
    page: OwnFile,
    alive: OwnFile,
}

impl Files {
    fn create(folder: &Path) -> io::Result<Files> {
        // Containers that share the folder may have the same process ids.
        let id = folder.join(format!("{}-{:08x}", std::process::id(), fastrand::u32(..)));
        let alive = OwnFile::create(id.with_extension("alive"), Readers::All)?;
        alive.file.try_lock()?;
        let page = OwnFile::create(id.with_extension("json"), Readers::All)?;
        Ok(Files { names: OwnFile::create(id.with_extension("names"), Readers::Owner)?, page, alive })
    }
}

pub struct SharedFolder {
    folder: PathBuf,
    files: Files,
    written: Page,
    /// The folder's lock could not be had last time, and is not waited for again until it has been.
    stalled: bool,
}

impl SharedFolder {
    pub fn open(folder: &Path) -> io::Result<SharedFolder> {
        os::create_shared_dir(folder)?;
        let lock = os::open_shared(&folder.join("lock"))?;
        let stalled = !lock_within(&lock, PATIENCE);
        // An older release removes only the other two files of a run that has died.
        let paths = std::fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        let names = paths.filter(|path| path.extension().is_some_and(|end| end == "names") && owner(path).is_some());
        names.filter(|path| !path.with_extension("alive").exists()).for_each(|path| _ = std::fs::remove_file(path));
        Ok(SharedFolder { folder: folder.to_owned(), files: Files::create(folder)?, written: Page::default(), stalled })
    }

    /// Keeps other runs out until the value is dropped.
    pub fn lock(&mut self) -> Option<Turn> {
        let file = os::open_shared(&self.folder.join("lock")).ok()?;
        let patience = if self.stalled { Duration::ZERO } else { PATIENCE };
        self.stalled = !lock_within(&file, patience);
        (!self.stalled).then_some(Turn(file))
    }

    /// The other live runs. The pages of dead ones are removed, where permissions allow. A stopped run is left out:
    /// it may never give its leases back, so what its tests really hold counts as another program's.
    pub fn peers(&self, now_ms: u64) -> Peers {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let files =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path());
        let mut peers = Peers::default();
        for alive in files.filter(|path| path.extension().is_some_and(|end| end == "alive")) {
            let path = alive.with_extension("json");
            let Some(alive) = (path != self.files.page.path).then(|| File::open(&alive).ok()).flatten() else {
                continue;
            };
            if alive.try_lock_shared().is_ok() {
                remove(&path);
            } else if !owner(&path).is_some_and(|pid| pid != std::process::id() && os::is_suspended(pid)) {
                match read(&path) {
                    Some(page) if page.heartbeat.is_some_and(|beat| beat + SILENCE_MS < now_ms) => {}
                    Some(page) => peers.pages.push(with_names(page, &path)),
                    None => peers.unreadable = Some(path),
                }
            }
        }
        peers
    }

    pub fn write(&mut self, page: Page) -> io::Result<()> {
        // The folder's owner can remove anyone's files, and so can a cleaner of temporary folders.
        if !(self.files.page.is_in_place() && self.files.alive.is_in_place()) {
            os::create_shared_dir(&self.folder)?;
            (self.files, self.written) = (Files::create(&self.folder)?, Page::default());
        }
        if page != self.written {
            let mut public = page.clone();
            let names = public.leases.iter_mut().map(|lease| std::mem::replace(&mut lease.test, NAMELESS.into()));
            self.files.names.replace_json(&Vec::from_iter(names))?;
            self.files.page.replace_json(&public)?;
            self.written = page;
        }
        Ok(())
    }
}

/// The folder's lock. It is released by name, since a child that is just starting may still share the file.
pub struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The process id that a page's name starts with.
fn owner(page: &Path) -> Option<u32> {
    page.file_name()?.to_str()?.split('-').next()?.parse().ok()
}

/// `None` if the page cannot be understood. One that is missing or empty belongs to a run that has no lease yet.
fn read(path: &Path) -> Option<Page> {
    let text = match os::read_regular_file(path, LARGEST_PAGE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        other => other.ok()?,
    };
    if text.is_empty() {
        return Some(Page::default());
    }
    serde_json::from_slice(&text).ok().filter(|page: &Page| page.version == VERSION)
}

fn remove(page: &Path) {
    for ending in ["names", "json", "alive"] {
        let _ = std::fs::remove_file(page.with_extension(ending));
    }
}

/// The page at `path` with the names of its tests, if this user may read them.
fn with_names(mut page: Page, path: &Path) -> Page {
    let text = os::read_regular_file(&path.with_extension("names"), LARGEST_PAGE).unwrap_or_default();
    let names: Vec<Arc<str>> = serde_json::from_slice(&text).unwrap_or_default();
    page.leases.iter_mut().zip(names).for_each(|(lease, name)| lease.test = name);
    page
}

#[cfg(test)]
mod tests {
    use super::*;
    use rlit_base::units::Bytes;

    fn sample() -> Page {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        read(&fixtures.join("leases/v1.json")).unwrap()
    }

    #[test]
    fn version_1_is_read() {
        let page = sample();
        assert_eq!(page.leases[0].load.memory, Bytes::gib(6));
        assert_eq!(page.waiting_for.unwrap().loads[0].1.limit, 1);
    }

    #[test]
    fn a_page_counts_only_while_its_owner_lives() {
        let folder = tempfile::tempdir().unwrap();
        let (mut ours, theirs) =
            (SharedFolder::open(folder.path()).unwrap(), SharedFolder::open(folder.path()).unwrap());
        ours.write(sample()).unwrap();
        assert_eq!((ours.peers(0).pages, theirs.peers(0).pages), (vec![Page::default()], vec![sample()]));
        ours.files.alive.file.unlock().unwrap();
        assert_eq!(theirs.peers(0).pages, []);
        assert!(!ours.files.page.path.exists());
    }

    #[test]
    fn a_half_written_page_is_not_taken_for_an_empty_one_and_a_silent_run_is_left_out() {
        let folder = tempfile::tempdir().unwrap();
        let (mut ours, theirs) =
            (SharedFolder::open(folder.path()).unwrap(), SharedFolder::open(folder.path()).unwrap());
        ours.write(Page { heartbeat: Some(1000), ..sample() }).unwrap();
        assert_eq!((theirs.peers(2000).pages.len(), theirs.peers(20_000).pages.len()), (1, 0));
        ours.files.page.file.set_len(20).unwrap();
        assert_eq!(theirs.peers(0).unreadable.as_ref(), Some(&ours.files.page.path));
    }
}
