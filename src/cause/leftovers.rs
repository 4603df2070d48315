//! Clears away the files that a trial's tests create, so that the next trial does not fail because of this one.
//!
//! The user may be working in the same folders, so a new file counts only if a test was seen to create it.

use crate::format::Instance;
use parking_lot::Mutex;
use rlit_os::{Action, Call, Observer};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};
use walkdir::WalkDir;

/// Where files are moved to, under a suite's exec root.
const KEPT_IN: &str = "Output/left-behind";

/// What observed work has done.
#[derive(Default)]
pub struct Seen {
    /// The files and folders that it created, each as [`real_name`] gives it.
    pub created: HashSet<PathBuf>,
    /// Being observed may have changed what it did.
    pub was_disturbed: bool,
}

#[derive(Default)]
pub struct Witness(Mutex<Seen>);

impl Witness {
    /// What it has seen since the last call.
    pub fn take(&self) -> Seen {
        std::mem::take(&mut self.0.lock())
    }
}

impl Observer for Witness {
    fn before(&self, _thread: u32, call: Call) {
        match call {
            Call::File {
                action: Action::Create | Action::Overwrite | Action::Touch | Action::Update, path, ..
            } if path.symlink_metadata().is_err() => {
                self.0.lock().created.extend(real_name(&path));
            }
            // A file that was there before is still the user's under its new name.
            Call::Rename { from, to, .. } => {
                let Some((from, to)) = real_name(&from).zip(real_name(&to)) else { return };
                let created = &mut self.0.lock().created;
                for old in tree(&from) {
                    let new = to.iter().chain(old.iter().skip(from.iter().count())).collect();
                    if created.contains(&old) {
                        created.insert(new)
                    } else {
                        created.remove(&new)
                    };
                }
            }
            Call::Disturbed(_) | Call::Observe => self.0.lock().was_disturbed = true,
            _ => {}
        }
    }
}

/// The path with the links among its folders resolved.
fn real_name(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// All that is at or below `top`, each folder after its contents.
fn tree(top: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(top).follow_root_links(false).contents_first(true).into_iter().flatten();
    entries.map(walkdir::DirEntry::into_path).collect()
}

/// What was in the folders that some tests work in, before they ran.
pub struct Snapshot {
    /// Each folder with its suite's exec root.
    folders: HashMap<PathBuf, PathBuf>,
    entries: HashSet<PathBuf>,
    /// Each test's `%t` without `.tmp`.
    scratches: HashSet<PathBuf>,
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Snapshot {
    pub fn take(instances: &[Instance]) -> Snapshot {
        let (mut folders, mut scratches) = (HashMap::new(), HashSet::new());
        for instance in instances {
            let root = instance.test.suite().exec_root.to_path_buf();
            let scratch = instance.scratch();
            let above_scratch = scratch.ancestors().skip(1).take_while(|folder| folder.starts_with(&root));
            folders.extend(above_scratch.map(|folder| (folder.to_owned(), root.clone())));
            folders.insert(root.join("Output"), root);
            scratches.insert(scratch);
        }
        Snapshot { entries: folders.keys().flat_map(|folder| entries_of(folder)).collect(), folders, scratches }
    }

    /// Clears what is new and among `created`, and the new `%t` files of all tests but `spared`. In `Output` folders it is
    /// deleted. Elsewhere it is moved away, and the folder that it was moved to is added to `moved_to`.
    pub fn restore(&self, created: &HashSet<PathBuf>, spared: &Instance, moved_to: &mut BTreeSet<PathBuf>) {
        let spared = spared.scratch();
        for (folder, root) in &self.folders {
            let (kept_in, is_scratch) = (root.join(KEPT_IN), is_in_output(folder, root));
            for top in entries_of(folder).filter(|it| !self.entries.contains(it) && !self.folders.contains_key(it)) {
                let name = top.file_name().unwrap_or_default().to_string_lossy();
                let mut scratches = name.match_indices(".tmp").map(|(end, _)| folder.join(&name[..end]));
                let owner = scratches.find(|scratch| self.scratches.contains(scratch));
                let is_ours = name.starts_with(".rlit") || name.starts_with(".lit_") || top == kept_in;
                if is_ours || owner.as_ref() == Some(&spared) {
                    continue;
                }
                let is_theirs =
                    |path: &PathBuf| owner.is_some() || real_name(path).is_some_and(|it| created.contains(&it));
                // A file that cannot be cleared shows in the runs alone that follow each trial.
                for path in tree(&top).into_iter().filter(is_theirs) {
                    if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                        let _ = fs::remove_dir(&path);
                    } else if is_scratch {
                        let _ = fs::remove_file(&path);
                    } else if path.strip_prefix(root).is_ok_and(|it| move_to(&path, &kept_in.join(it)).is_ok()) {
                        moved_to.insert(kept_in.clone());
                    }
                }
            }
        }
    }
}

fn is_in_output(folder: &Path, root: &Path) -> bool {
    folder.strip_prefix(root).is_ok_and(|inside| inside.iter().any(|part| part == "Output"))
}

fn move_to(path: &Path, new_path: &Path) -> io::Result<()> {
    fs::create_dir_all(new_path.with_file_name(""))?;
    fs::rename(path, new_path)
}
