//! Leases shared between the rlit processes of one machine.
//!
//! Each run keeps a page, `ID.json`, in one folder, and holds a lock on `ID.alive` for as long as it lives. The system
//! drops that lock however the run ends, so a page whose lock is free counts for nothing. Pages are read and written
//! under the folder's `lock`, which also makes "see what is free, then take it" one step.

use crate::os;
use crate::schedule::Load;
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const VERSION: u32 = 1;
const LARGEST_PAGE: u64 = 16 << 20;
/// The lock is held for well under a millisecond, so a run that holds it this long has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub version: u32,
    pub pid: u32,
    /// How many leases the run has given back.
    pub endings: u64,
    pub leases: Vec<Lease>,
    pub wish: Option<Wish>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub card: Arc<str>,
    pub test: Arc<str>,
    pub load: Load,
    /// Its processes, as the driver numbers them. `None` where they cannot be told.
    pub pids: Option<Vec<u32>>,
}

/// The room that a run is waiting for. Runs that began to wait later leave it free.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    /// Milliseconds since 1970.
    pub since: u64,
    /// A wish that is not renewed lapses, so that a stopped run blocks nobody.
    pub renewed: u64,
    pub loads: Vec<(Arc<str>, Load)>,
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
        None => std::env::temp_dir().join("rlit-leases"),
    }
}

pub struct Ledger {
    folder: PathBuf,
    path: PathBuf,
    page: File,
    _alive: File,
    written: Page,
    /// The folder's lock could not be had last time, and is not waited for again until it has been.
    stalled: bool,
}

impl Ledger {
    pub fn open(folder: &Path) -> io::Result<Ledger> {
        os::create_shared_dir(folder)?;
        let lock = os::open_shared(&folder.join("lock"))?;
        let stalled = !lock_within(&lock, PATIENCE);
        // Containers that share the folder may have the same process ids.
        let id = format!("{}-{:08x}", std::process::id(), fastrand::u32(..));
        let path = folder.join(id).with_extension("json");
        let alive = os::open_shared(&path.with_extension("alive"))?;
        alive.try_lock()?;
        Ok(Ledger {
            folder: folder.to_owned(),
            page: os::open_shared(&path)?,
            path,
            _alive: alive,
            written: Page::default(),
            stalled,
        })
    }

    /// Keeps other runs out until the value is dropped.
    pub fn lock(&mut self) -> Option<Turn> {
        let file = os::open_shared(&self.folder.join("lock")).ok()?;
        let patience = if self.stalled { Duration::ZERO } else { PATIENCE };
        self.stalled = !lock_within(&file, patience);
        (!self.stalled).then_some(Turn(file))
    }

    /// The pages of the other live runs. Those of dead ones are removed, where permissions allow.
    pub fn peers(&self) -> Vec<Page> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let paths = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|end| end == "alive"));
        let page = |alive: PathBuf| {
            let path = alive.with_extension("json");
            if path == self.path {
                return None;
            }
            if File::open(&alive).ok()?.try_lock_shared().is_ok() {
                remove(&path);
                return None;
            }
            read(&path)
        };
        paths.filter_map(page).collect()
    }

    pub fn write(&mut self, page: Page) -> io::Result<()> {
        if page != self.written {
            let text = serde_json::to_vec(&page)?;
            self.page.rewind()?;
            self.page.write_all(&text)?;
            self.page.set_len(text.len() as u64)?;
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

fn read(path: &Path) -> Option<Page> {
    path.symlink_metadata().ok().filter(|about| about.is_file())?;
    let mut text = Vec::new();
    File::open(path).ok()?.take(LARGEST_PAGE).read_to_end(&mut text).ok()?;
    let page: Page = serde_json::from_slice(&text).ok()?;
    (page.version == VERSION).then_some(page)
}

fn remove(page: &Path) {
    let _ = std::fs::remove_file(page);
    let _ = std::fs::remove_file(page.with_extension("alive"));
}

impl Drop for Ledger {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Bytes;

    fn sample() -> Page {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        read(&fixtures.join("leases/v1.json")).unwrap()
    }

    #[test]
    fn version_1_is_read() {
        let page = sample();
        assert_eq!(page.leases[0].load.memory, Bytes::gib(6));
        assert_eq!(page.wish.unwrap().loads[0].1.limit, 1);
    }

    #[test]
    fn a_page_counts_only_while_its_owner_lives() {
        let folder = tempfile::tempdir().unwrap();
        let (mut ours, theirs) = (Ledger::open(folder.path()).unwrap(), Ledger::open(folder.path()).unwrap());
        ours.write(sample()).unwrap();
        assert_eq!((ours.peers(), theirs.peers()), (vec![], vec![sample()]));
        ours._alive.unlock().unwrap();
        assert_eq!(theirs.peers(), []);
        assert!(!ours.path.exists());
    }
}
