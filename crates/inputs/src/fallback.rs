//! What stands in for observed inputs where observing is not possible.

use super::roots::Roots;
use super::state::is_made_by_running;
use rlit_base::diag;
use rlit_os as os;
use rlit_os::real_path;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Once;

/// Whether inputs can be observed on this machine. If not, a warning says why, once, and then `consequence`.
pub fn can_observe(consequence: &str) -> bool {
    static SAID: Once = Once::new();
    let warn = |cause: &String| {
        SAID.call_once(|| diag::warn(format!("cannot observe which files tests read ({cause}), so {consequence}")));
    };
    os::check_observing().inspect_err(warn).is_ok()
}

/// The files in a tree, less hidden ones and those that running tests makes.
pub fn sources_under(folder: &Path, exec_root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_source = move |entry: &walkdir::DirEntry| {
        let name = entry.file_name();
        let is_left_out = name.as_encoded_bytes().starts_with(b".") || is_made_by_running(name);
        entry.depth() == 0 || !(is_left_out || entry.path() == exec_root)
    };
    let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(is_source).flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}

/// The folders and files that `commands` may read, to be given to [`sources_under`]: the source root, and whatever
/// they name by an absolute path near the suite.
pub fn assumed_places(roots: &Roots, commands: &str) -> BTreeSet<PathBuf> {
    let words = commands.lines().flat_map(|line| shlex::split(line).unwrap_or_default());
    let named = words.filter_map(|word| Some(real_path(Path::new(&word[word.find('/')?..]))));
    let is_input = |path: &PathBuf| {
        let is_around_suite = path.starts_with(roots.source()) || roots.source().starts_with(path);
        roots.is_near(path) && !is_around_suite && !path.iter().any(is_made_by_running) && path.exists()
    };
    named.filter(is_input).chain([roots.source().to_owned()]).collect()
}
