//! Keeps what a test is about to change, and puts it back.
//!
//! Only paths that the test was seen to change are touched, and a folder is removed only if it is empty.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A larger file is not kept, so only the leader may change it.
const LARGEST_FILE: u64 = 16 << 20;

/// A change that a call is about to make. The paths are free of links.
#[derive(Debug)]
pub enum Change {
    /// Makes it, or changes it in place.
    Write(PathBuf),
    /// Removes it, or puts something else there.
    Replace(PathBuf),
    /// Gives a folder a name that was free.
    MoveFolder { from: PathBuf, to: PathBuf },
}

enum Before {
    Missing,
    Folder(Permissions),
    File(Vec<u8>, Permissions, SystemTime),
    Link(PathBuf),
    /// The folder was at this path.
    Elsewhere(PathBuf),
}

#[derive(Default)]
pub struct Log {
    /// Oldest first.
    steps: Vec<(PathBuf, Before)>,
    /// The paths whose first state is in `steps`.
    kept: HashSet<PathBuf>,
    /// The size of the files in `steps`.
    pub bytes: u64,
}

/// The device and the number of a file that has several names.
pub fn shared_inode(found: &Metadata) -> Option<(u64, u64)> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        (found.is_file() && found.nlink() > 1).then(|| (found.dev(), found.ino()))
    }
    #[cfg(not(unix))]
    found.is_file().then_some(None).flatten()
}

impl Log {
    /// Keeps what `change` would destroy, in at most `room` bytes. The error continues "it ...".
    pub fn keep(&mut self, change: Change, room: u64) -> Result<(), String> {
        let (path, replaces) = match change {
            Change::Write(path) => (path, false),
            Change::Replace(path) => (path, true),
            Change::MoveFolder { from, to } => {
                self.kept.retain(|path| !path.starts_with(&from) && !path.starts_with(&to));
                self.steps.push((to, Before::Elsewhere(from)));
                return Ok(());
            }
        };
        let cannot = |what: &str| format!("changed {}, which {what}", path.display());
        let before = match fs::symlink_metadata(&path) {
            // A folder's mode decides whether the steps before this one can be undone.
            Ok(found) if found.is_dir() => Before::Folder(found.permissions()),
            Ok(found) if self.kept.contains(&path) && (replaces || shared_inode(&found).is_none()) => return Ok(()),
            Ok(found) if replaces && shared_inode(&found).is_some() => return Err(cannot("has another name too")),
            Ok(found) if found.is_file() && found.len() > LARGEST_FILE.min(room) => {
                return Err(cannot("is too large to keep a copy of"));
            }
            Ok(found) if found.is_file() => {
                let read = rlit_os::read_regular_file(&path, LARGEST_FILE).and_then(|it| Ok((it, found.modified()?)));
                let (contents, time) = read.map_err(|_| cannot("rlit cannot read"))?;
                self.bytes += contents.len() as u64;
                Before::File(contents, found.permissions(), time)
            }
            Ok(_) => Before::Link(fs::read_link(&path).map_err(|_| cannot("is a pipe, a socket or a device"))?),
            Err(_) if self.kept.contains(&path) => return Ok(()),
            Err(_) => Before::Missing,
        };
        self.kept.insert(path.clone());
        self.steps.push((path, before));
        Ok(())
    }

    /// Undoes all that it can. The error names the first path that it could not put back.
    pub fn undo(self) -> Result<(), String> {
        let restore = |(path, before): (PathBuf, Before)| {
            restore(&path, before).map_err(|error| format!("{}: {error}", path.display()))
        };
        Vec::from_iter(self.steps.into_iter().rev().map(restore)).into_iter().collect()
    }
}

fn restore(path: &Path, before: Before) -> io::Result<()> {
    // If a folder on the way is gone or has become a link, the path no longer names what the test changed.
    if path.parent().is_some_and(|folder| folder.canonicalize().ok().as_deref() != Some(folder)) {
        return Ok(());
    }
    let found = fs::symlink_metadata(path).ok();
    let clear = || match &found {
        Some(found) if found.is_dir() => fs::remove_dir(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    };
    let set_mode = |mode: Permissions| match fs::metadata(path)?.permissions() == mode {
        true => Ok(()),
        false => fs::set_permissions(path, mode),
    };
    match before {
        Before::Missing => clear(),
        Before::Elsewhere(from) if found.is_some() && !from.exists() => fs::rename(path, from),
        Before::Elsewhere(_) => Ok(()),
        Before::Folder(mode) if found.as_ref().is_some_and(Metadata::is_dir) => set_mode(mode),
        Before::Folder(mode) => clear().and_then(|()| fs::create_dir(path)).and_then(|()| set_mode(mode)),
        Before::Link(target) if fs::read_link(path).is_ok_and(|now| now == target) => Ok(()),
        Before::Link(target) => clear().and_then(|()| make_link(&target, path)),
        Before::File(contents, mode, time) => {
            let is_file = found.as_ref().is_some_and(Metadata::is_file);
            if !is_file || !rlit_os::read_regular_file(path, LARGEST_FILE).is_ok_and(|now| now == contents) {
                // Writing in place reaches the file's other names too.
                let in_place = if is_file { fs::write(path, &contents) } else { Err(ErrorKind::NotFound.into()) };
                in_place.or_else(|_| clear().and_then(|()| fs::write(path, &contents)))?;
            }
            set_mode(mode)?;
            // Only its owner may set a file's time, and others may still write to it.
            let _ = File::open(path).and_then(|file| file.set_modified(time));
            Ok(())
        }
    }
}

fn make_link(target: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(not(unix))]
    return Err(io::Error::other(format!("cannot link {} to {}", path.display(), target.display())));
}
