//! A file in the folder that all users share, which no other user can write at any moment.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::PathBuf;

#[derive(Clone, Copy)]
pub enum Readers {
    Owner,
    All,
}

/// It is removed on drop.
pub struct OwnFile {
    pub path: PathBuf,
    pub file: File,
}

impl OwnFile {
    /// Fails if anything has that name already.
    #[cfg(unix)]
    pub fn create(path: PathBuf, readers: Readers) -> io::Result<OwnFile> {
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        if let Readers::All = readers {
            // The umask must not apply. Some file systems have no permissions to set.
            let _ = file.set_permissions(fs::Permissions::from_mode(0o644));
        }
        Ok(OwnFile { path, file })
    }

    /// Here the folder is the user's own.
    #[cfg(not(unix))]
    pub fn create(path: PathBuf, _: Readers) -> io::Result<OwnFile> {
        Ok(OwnFile { file: File::create_new(&path)?, path })
    }

    /// Whether the path still leads to this file.
    #[cfg(unix)]
    pub fn is_in_place(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        identity(fs::symlink_metadata(&self.path)) == identity(self.file.metadata())
    }

    #[cfg(not(unix))]
    pub fn is_in_place(&self) -> bool {
        self.path.exists()
    }

    /// Spaces cover the rest of the old text, so that one write takes the file from one whole value to the next.
    pub fn replace_json(&mut self, value: &impl serde::Serialize) -> io::Result<()> {
        let mut text = serde_json::to_vec(value)?;
        text.resize(text.len().max(self.file.stream_position()? as usize), b' ');
        self.file.rewind()?;
        self.file.write_all(&text)
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
