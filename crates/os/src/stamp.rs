//! What the system knows about a file without reading it, for telling whether the file has changed.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// File systems round times to as much as this.
const COARSEST_TICK: Duration = Duration::from_secs(2);

/// Any write to a file changes its stamp, unless the stamp [is recent](Stamp::is_recent).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    /// The owner's read, write and execute bits.
    pub permissions: u32,
    device: u64,
    inode: u64,
    /// The mode, the owner and the group.
    access: [u32; 3],
    /// How many names a file has. It is 1 for a folder.
    links: u64,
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
            access: [found.mode(), found.uid(), found.gid()],
            links: if found.is_dir() { 1 } else { found.nlink() },
            modified: found.modified().ok(),
            changed: found.ctime().try_into().ok().map(|seconds| Duration::new(seconds, found.ctime_nsec() as u32)),
        }
    }

    #[cfg(not(unix))]
    pub fn of(found: &Metadata) -> Stamp {
        let permissions = if found.permissions().readonly() { 4 } else { 6 };
        let (size, modified, access) = (found.len(), found.modified().ok(), [permissions, 0, 0]);
        Stamp { size, permissions, device: 0, inode: 0, access, links: 1, modified, changed: None }
    }

    /// The size and the time of the last write alone. A new link or mode leaves them, and a copy may share them.
    pub fn of_last_write(path: &Path) -> Option<Stamp> {
        let found = path.metadata().ok()?;
        Some(Stamp { size: found.len(), modified: found.modified().ok(), ..Stamp::default() })
    }

    /// Whether the file changed so lately that another write might get the same times.
    pub fn is_recent(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.changed.is_none_or(|changed| now < changed + COARSEST_TICK)
    }

    /// Whether the stamps agree in all but what a new hard link changes.
    pub fn has_same_contents_time(&self, other: &Stamp) -> bool {
        Stamp { changed: other.changed, links: other.links, ..*self } == *other
    }

    /// Whether the file's time says that it was written between `start` and now.
    pub fn was_written_since(&self, start: SystemTime) -> bool {
        self.modified.is_some_and(|time| (start - COARSEST_TICK..SystemTime::now() + COARSEST_TICK).contains(&time))
    }

    /// The time of the last write and the number of names, as bytes. A file with several names is told by its inode.
    pub fn time_and_links(&self) -> Vec<u8> {
        let since_1970 =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_else(|it| it.duration());
        let time = self.modified.map(since_1970).unwrap_or_default();
        let inode = if self.links > 1 { self.inode } else { 0 };
        [time.as_secs(), time.subsec_nanos().into(), self.links, inode].map(u64::to_le_bytes).concat()
    }

    /// The mode, owner and group, then the extended attributes of `path`, which has this stamp.
    pub fn attributes(&self, path: &Path) -> Vec<Vec<u8>> {
        let mut parts = vec![self.access.map(u32::to_le_bytes).concat()];
        parts.extend(extended_attributes(path));
        parts
    }

    /// Bytes that no other version of any file has, even on another machine. Times in whole seconds, as in a
    /// system image, are not unique enough for that.
    pub fn lasting_identity(&self) -> Option<Vec<u8>> {
        let changed = self.changed.filter(|changed| changed.subsec_nanos() != 0 && !self.is_recent())?;
        let numbers = [self.size, self.device, self.inode, changed.as_secs(), changed.subsec_nanos().into()];
        Some(numbers.map(u64::to_le_bytes).concat())
    }
}

/// Each name, and then its value. Access control lists are among them.
#[cfg(target_os = "linux")]
fn extended_attributes(path: &Path) -> Vec<Vec<u8>> {
    let whole = |read: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        let within = |size: usize| {
            let mut bytes = vec![0; size];
            read(&mut bytes).map(|length| bytes[..length].to_vec())
        };
        // No list or value is larger than 64 KiB.
        within(256).or_else(|_| within(64 << 10)).unwrap_or_default()
    };
    let list = whole(&|buffer| rustix::fs::llistxattr(path, buffer));
    // Each container has an SELinux label of its own.
    let mut names: Vec<_> =
        list.split(|byte| *byte == 0).filter(|it| !matches!(*it, b"" | b"security.selinux")).collect();
    names.sort();
    names
        .into_iter()
        .flat_map(|name| [name.to_vec(), whole(&|buffer| rustix::fs::lgetxattr(path, name, buffer))])
        .collect()
}

#[cfg(not(target_os = "linux"))]
fn extended_attributes(_path: &Path) -> Vec<Vec<u8>> {
    Vec::new()
}
