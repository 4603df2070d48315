//! The folders that tests write in.

use crate::diag;
use crate::format::Instance;
use crate::format::context::Temporary;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

/// Where a test starts, and its `%t` without `.tmp`.
pub(super) struct Folders {
    pub cwd: PathBuf,
    pub scratch: PathBuf,
    /// The `%T` that the commands were planned with, if that could not be written.
    unwritable: Option<PathBuf>,
}

impl Folders {
    /// Where the exec root cannot be written, the temporary folder stands in. The error is the test's log.
    pub fn create(instance: &Instance, temporary: &Temporary) -> Result<Folders, String> {
        let mut cwd = instance.test.exec_path();
        cwd.pop();
        let scratch = instance.scratch();
        let create = |scratch: &Path| scratch.parent().map_or(Ok(()), std::fs::create_dir_all);
        let Err(error) = create(&scratch) else {
            return Ok(Folders { cwd, scratch, unwritable: None });
        };
        let root = &instance.test.suite().exec_root;
        let fault = format!("cannot create {}: {error}", scratch.with_file_name("").display());
        let read_only = matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
        let elsewhere = temporary.path().filter(|_| read_only).ok_or_else(|| fault.clone())?;
        let moved = |path: &Path| {
            elsewhere.join(
                path.components()
                    .skip_while(|part| !matches!(part, std::path::Component::Normal(_)))
                    .collect::<PathBuf>(),
            )
        };
        create(&moved(&scratch)).map_err(|_| fault)?;
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            diag::warn(format!(
                "{} cannot be written, so %t is in a temporary folder; set the exec root to keep it",
                root.display()
            ))
        });
        let cwd = if cwd.is_dir() { cwd } else { moved(&cwd) };
        Ok(Folders { cwd, scratch: moved(&scratch), unwritable: scratch.parent().map(Path::to_owned) })
    }

    /// A planned command, with its `%t` and `%T` where they really are.
    pub fn relocate(&self, command: String) -> String {
        match self.unwritable.as_ref().zip(self.scratch.parent()) {
            Some((planned, real)) => command.replace(&*planned.to_string_lossy(), &real.to_string_lossy()),
            None => command,
        }
    }
}

/// The files and folders whose names start with `%t`.
fn products(scratch: &Path) -> Vec<PathBuf> {
    let start = format!("{}.tmp", scratch.file_name().unwrap_or_default().to_string_lossy());
    let entries = std::fs::read_dir(scratch.with_file_name("")).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&start)).map(|entry| entry.path()).collect()
}

/// Removes what earlier runs left at `%t`, so that only this build is passed on.
pub(super) fn clear_products(scratch: &Path) -> io::Result<()> {
    products(scratch).iter().try_for_each(|path| match path.symlink_metadata()?.is_dir() {
        true => std::fs::remove_dir_all(path),
        false => std::fs::remove_file(path),
    })
}

/// When each file at `%t` was last written.
pub(super) fn stamps(scratch: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let files = products(scratch).into_iter().flat_map(walkdir::WalkDir::new).flatten();
    let stamp = |file: walkdir::DirEntry| Some((file.path().to_owned(), file.metadata().ok()?.modified().ok()?));
    files.filter(|file| file.file_type().is_file()).filter_map(stamp).collect()
}
