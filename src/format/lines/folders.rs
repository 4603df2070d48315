//! The folders that tests write in.

use crate::format::Instance;
use crate::format::context::Temporary;
use rlit_base::diag;
use rlit_os as os;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Once;

/// Where a test or a `setup` starts, and its `%t` without `.tmp`.
pub struct Folders {
    pub cwd: PathBuf,
    pub scratch: PathBuf,
    /// The `%T` that the commands were planned with, if that could not be written.
    pub unwritable: Option<PathBuf>,
}

fn create_folder_of(scratch: &Path) -> io::Result<()> {
    let Some(folder) = scratch.parent() else { return Ok(()) };
    // An attempt to create the folder would lock its parent against the other workers.
    if !folder.is_dir() {
        std::fs::create_dir_all(folder)?;
    }
    // The tree may have become read-only after an earlier run made the folder.
    if os::is_writable(folder) { Ok(()) } else { Err(ErrorKind::PermissionDenied.into()) }
}

impl Folders {
    pub(super) fn of_test(instance: &Instance, temporary: &Temporary) -> Result<Folders, String> {
        let mut cwd = instance.test.exec_path();
        cwd.pop();
        Folders::create(cwd, instance.scratch(), &instance.test.suite().exec_root, temporary)
    }

    /// Where the exec root `root` cannot be written, the temporary folder stands in. The error is for the log.
    pub fn create(cwd: PathBuf, scratch: PathBuf, root: &Path, temporary: &Temporary) -> Result<Folders, String> {
        let Err(error) = create_folder_of(&scratch) else {
            return Ok(Folders { cwd, scratch, unwritable: None });
        };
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
        create_folder_of(&moved(&scratch)).map_err(|_| fault)?;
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
