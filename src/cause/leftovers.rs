//! Clears away the files that a trial's tests create, so that the next trial does not fail because of this one.

use crate::format::Instance;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Where files are moved to, under a suite's exec root.
const KEPT_IN: &str = "Output/left-behind";

/// What was in the folders that some tests work in, before they ran.
pub struct Snapshot {
    /// Each folder with its suite's exec root.
    folders: HashMap<PathBuf, PathBuf>,
    entries: HashSet<PathBuf>,
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Snapshot {
    pub fn take(instances: &[Instance]) -> Snapshot {
        let mut folders = HashMap::new();
        for instance in instances {
            let root = instance.test.suite().exec_root.to_path_buf();
            let scratch = instance.scratch();
            let above_scratch = scratch.ancestors().skip(1).take_while(|folder| folder.starts_with(&root));
            folders.extend(above_scratch.map(|folder| (folder.to_owned(), root.clone())));
            folders.insert(root.join("Output"), root);
        }
        Snapshot { entries: folders.keys().flat_map(|folder| entries_of(folder)).collect(), folders }
    }

    /// Deletes what is new in `Output` folders, except the `%t` files of `spared`. What is new beside the tests is moved
    /// away and not deleted, in case it is not theirs. Adds the folders that it was moved to to `moved_to`.
    pub fn restore(&self, spared: &Instance, moved_to: &mut BTreeSet<PathBuf>) {
        let spared = format!("{}.tmp", spared.scratch().display());
        for (folder, root) in &self.folders {
            let (kept_in, is_scratch) = (root.join(KEPT_IN), is_in_output(folder, root));
            for path in entries_of(folder).filter(|it| !self.entries.contains(it) && !self.folders.contains_key(it)) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let is_ours = name.starts_with(".rlit") || name.starts_with(".lit_") || path == kept_in;
                if is_ours || path.to_string_lossy().starts_with(&spared) {
                    continue;
                }
                // A file that cannot be cleared shows in the runs alone that follow each trial.
                if is_scratch {
                    let _ = remove(&path);
                } else if move_to(&path, &kept_in.join(path.strip_prefix(root).unwrap_or(Path::new(&*name)))).is_ok() {
                    moved_to.insert(kept_in.clone());
                }
            }
        }
    }
}

fn is_in_output(folder: &Path, root: &Path) -> bool {
    folder.strip_prefix(root).is_ok_and(|inside| inside.iter().any(|part| part == "Output"))
}

fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

fn move_to(path: &Path, new_path: &Path) -> io::Result<()> {
    fs::create_dir_all(new_path.with_file_name(""))?;
    let _ = remove(new_path);
    fs::rename(path, new_path)
}
