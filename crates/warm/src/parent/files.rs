//! The files on which a parent's start-up depended: those that the loader read, and those that it did not find.

use crate::{Refusal, never};
use rlit_os::{Action, Call, Stamp};
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Each path, with its stamp unless nothing was there. A relative path starts from a command's folder.
#[derive(Default)]
pub struct Files(BTreeMap<PathBuf, Option<Stamp>>);

/// Whether a second write could still get the same times as the last one.
fn is_fresh(found: &Metadata) -> bool {
    let tick = Duration::from_millis(if found.ctime_nsec() == 0 { 2000 } else { 20 });
    let changed = Duration::new(found.ctime().try_into().unwrap_or(0), found.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(changed) < tick)
}

impl Files {
    /// Call it before the start-up looks at `path`.
    pub fn note(&mut self, path: &Path) -> Result<(), Refusal> {
        if path.ancestors().any(|it| it.is_absolute() && self.0.get(it) == Some(&None)) {
            return Ok(());
        }
        match fs::metadata(path) {
            // Only whether a folder is there counts, and the loader goes on to look for a file in it.
            Ok(found) if found.is_dir() => {}
            Ok(_) if path.is_relative() => return never("it loads a library by a relative path"),
            Ok(found) if !found.is_file() => return never("its loader opens something that is no plain file"),
            Ok(found) if is_fresh(&found) => return Err(Refusal::NotYet),
            Ok(found) => _ = self.0.entry(path.to_owned()).or_insert(Some(Stamp::of(&found))),
            // The loader tries dozens of folders that do not exist. One check covers all that is below such a folder.
            Err(_) if path.is_absolute() => {
                let missing = path.ancestors().take_while(|it| fs::metadata(it).is_err()).last();
                self.0.insert(missing.unwrap_or(path).to_owned(), None);
            }
            Err(_) => _ = self.0.insert(path.to_owned(), None),
        }
        Ok(())
    }

    /// Whether a start-up in the folder `cwd` would find the same now.
    pub fn are_unchanged(&self, cwd: Option<&Path>) -> bool {
        self.0.iter().all(|(path, stamp)| {
            let found =
                cwd.filter(|_| path.is_relative()).map_or_else(|| path.metadata(), |it| it.join(path).metadata());
            found.ok().map(|found| Stamp::of(&found)) == *stamp
        })
    }

    /// What an observer would have heard of a start-up of `program` in `cwd`.
    pub fn as_calls(&self, program: &Path, cwd: &Path) -> Vec<Call> {
        let call = |action, path: &Path| Call::File { action, path: cwd.join(path), follow: true, is_private: false };
        [call(Action::Run, program)].into_iter().chain(self.0.keys().map(|path| call(Action::Read, path))).collect()
    }
}
