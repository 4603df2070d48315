//! The run's temporary folder. It is new in each run, and all tests and every `setup` share it.

use super::record::{Change, ChangeKind, Input};
use super::scope::is_temporary_name_of_rlit;
use super::state::{State, listing_without};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// What observed tests have made there for themselves. No other test can count on seeing it.
static PASSING: LazyLock<Mutex<HashSet<PathBuf>>> = LazyLock::new(Mutex::default);

/// Notes that a test is about to make `path`.
pub fn made(path: &Path) {
    PASSING.lock().insert(path.to_owned());
}

/// Notes that a test has ended and has left `path` for others to find.
pub fn left(path: &Path) {
    PASSING.lock().remove(path);
}

/// The names in the folder, without those of tests' own files. nvcc lists it in order to remove its own.
pub fn listing(folder: &Path) -> State {
    listing_without(folder, |entry| {
        is_temporary_name_of_rlit(&entry.file_name()) || PASSING.lock().contains(&entry.path())
    })
}

/// How `folder` differs from `inputs`, whose paths are relative to the temporary folder of an earlier run.
pub fn first_change(inputs: &[Input], folder: &Path) -> Option<Change> {
    inputs.iter().find_map(|input| match input.path.as_os_str().is_empty() {
        true => (listing(folder) != input.state).then(|| Change { path: folder.to_owned(), kind: ChangeKind::Names }),
        false => input.change_at(&folder.join(&input.path)),
    })
}
