//! What the system knows about a file without reading it, for telling whether the file has changed.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

/// File systems round times to as much as this.
const COARSEST_TICK: Duration = Duration::from_secs(2);

/// Any write to a file changes its stamp, unless the stamp [is recent](Stamp::is_recent).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    /// The owner's read, write and execute bits.
    pub permissions: u32,
    device: u64,
    inode: u64,
    modified: Option<SystemTime>,
    /// When anything about the file last changed, since 1970. Unlike `modified`, no program can set it.
    /// `None` where the system keeps no such time.
    changed: Option<Duration>,
}

impl Stamp {
    #[cfg(unix)]
    pub fn of(found: &Metadata) -> Stamp {
        use std::os::unix::fs::MetadataExt;
        Stamp {
            size: found.len(),
            permissions: found.mode() >> 6 & 7,
            device: found.dev(),
            inode: found.ino(),
            modified: found.modified().ok(),
            changed: found.ctime().try_into().ok().map(|seconds| Duration::new(seconds, found.ctime_nsec() as u32)),
        }
    }

    #[cfg(not(unix))]
    pub fn of(found: &Metadata) -> Stamp {
        let permissions = if found.permissions().readonly() { 4 } else { 6 };
        Stamp { size: found.len(), permissions, device: 0, inode: 0, modified: found.modified().ok(), changed: None }
    }

    /// Whether the file changed so lately that another write might get the same times.
    pub fn is_recent(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.changed.is_none_or(|changed| now < changed + COARSEST_TICK)
    }

    /// Whether the stamps agree in all but the time of the last change of any kind, which a new hard link moves.
    pub fn has_same_contents_time(&self, other: &Stamp) -> bool {
        Stamp { changed: other.changed, ..*self } == *other
    }

    /// Bytes that no other version of any file has, even on another machine. Times in whole seconds, as in a
    /// system image, are not unique enough for that.
    pub fn lasting_identity(&self) -> Option<Vec<u8>> {
        let changed = self.changed.filter(|changed| changed.subsec_nanos() != 0 && !self.is_recent())?;
        let numbers = [self.size, self.device, self.inode, changed.as_secs(), changed.subsec_nanos().into()];
        Some(numbers.map(u64::to_le_bytes).concat())
    }
}
