//! Reading and replacing whole files safely.

use super::sys;
use rlit_base::units::Bytes;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

/// Opens `path` for reading. A pipe, a device or a folder is refused at once, since reading one may never end.
pub fn open_regular_file(path: &Path) -> io::Result<File> {
    let require_regular = |found: fs::Metadata| match found.is_file() {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    };
    // Merely opening a device or a pipe can have effects. The second check covers a file that was just replaced.
    require_regular(fs::metadata(path)?)?;
    let file = sys::open_without_waiting(path)?;
    require_regular(file.metadata()?)?;
    Ok(file)
}

/// The contents of a regular file of at most `limit` bytes.
pub fn read_regular_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_regular_file(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve(size as usize);
        file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("larger than {}", Bytes(limit))));
    }
    Ok(bytes)
}

/// Replaces `path` so that a reader sees the old file or the whole new one. A pipe or device is written in place.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let fill = |file: &File| {
        let mut buffered = io::BufWriter::new(file);
        write(&mut buffered)?;
        buffered.flush()
    };
    let old = fs::metadata(path).ok();
    // `/dev/stdout` may lead to a plain file, which must be added to and not replaced.
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|start| path.starts_with(start));
    if is_descriptor || old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&File::options().append(true).open(path)?);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    let draft = tempfile::Builder::new().prefix(".rlit-").make_in(folder, |draft| File::create_new(draft));
    let draft = match draft {
        // The file may be writable although its folder is not.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return fill(&File::create(&target)?);
        }
        draft => draft?,
    };
    fill(draft.as_file())?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        let _ = draft.as_file().set_permissions(old.permissions());
    }
    match draft.persist(&target) {
        // A file mounted into a container cannot be replaced.
        Err(failed) if failed.error.kind() == io::ErrorKind::ResourceBusy => {
            fs::copy(failed.file.path(), &target).map(drop)
        }
        result => result.map(drop).map_err(|failed| failed.error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_regular_file_within_the_limit_is_read() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        fs::write(&path, "12345").unwrap();
        assert_eq!(read_regular_file(&path, 5).unwrap(), b"12345");
        assert_eq!(read_regular_file(&path, 4).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        assert!(read_regular_file(dir.path(), 5).is_err());
        if cfg!(unix) {
            let pipe = dir.path().join("pipe");
            assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
            for stream in [&pipe, Path::new("/dev/zero")] {
                assert_eq!(read_regular_file(stream, 5).unwrap_err().to_string(), "not a regular file");
            }
        }
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("report");
        write_atomically(&path, |out| out.write_all(b"old")).unwrap();
        let failed = write_atomically(&path, |out| {
            out.write_all(&[b'x'; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert_eq!(failed.unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
