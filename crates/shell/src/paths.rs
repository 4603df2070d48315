//! From words to files: globs, the search for programs, and links.

use super::read::syntax::Word;
pub use rlit_os::with_ending;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

/// A glob's matches, sorted and absolute. Any other word, and a glob that matches nothing, stays as it is.
pub fn expand(word: &Word, cwd: &Path) -> Vec<OsString> {
    let mut matches = if word.is_glob { glob(&word.text, cwd) } else { Vec::new() };
    if matches.is_empty() {
        return vec![word.text.clone().into()];
    }
    matches.sort();
    matches
}

fn glob(pattern: &str, cwd: &Path) -> Vec<OsString> {
    let root = Path::new(pattern).ancestors().last().unwrap_or(Path::new(""));
    let parts = pattern[root.as_os_str().len()..].split(std::path::is_separator);
    let mut found = vec![cwd.join(root)];
    for part in parts {
        found = found.iter().flat_map(|folder| entries(folder, part)).collect();
    }
    found.into_iter().map(PathBuf::into_os_string).collect()
}

/// The entries of `folder` that one part of a glob matches.
fn entries(folder: &Path, part: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    if part.contains(['*', '?', '[']) {
        let mut chars: Vec<char> = part.chars().collect();
        chars.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let text: String = chars.into_iter().collect();
        // A bracket that is never closed stands for itself.
        let pattern = glob::Pattern::new(&text).or_else(|_| glob::Pattern::new(&text.replace('[', "[[]")));
        let options = glob::MatchOptions { case_sensitive: !cfg!(windows), ..glob::MatchOptions::new() };
        let is_match = |name: &str| {
            (part.starts_with('.') || !name.starts_with('.'))
                && pattern.as_ref().is_ok_and(|it| it.matches_with(name, options))
        };
        let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        found.extend(names.filter(|name| is_match(&name.to_string_lossy())).map(|name| folder.join(name)));
    }
    // This also finds a folder such as `build[1]` in a substituted path.
    if found.is_empty() {
        found.extend(Some(folder.join(part)).filter(|path| path.symlink_metadata().is_ok()));
    }
    found
}

/// An absolute path as it is; a relative one from `cwd`, with links resolved.
pub fn operand(path: &Path, cwd: &Path) -> PathBuf {
    match path.is_absolute() {
        true => path.to_owned(),
        // lit keeps a `subst` drive, which may be what keeps the paths short enough.
        false if cfg!(windows) => rlit_os::without_dots(&cwd.join(path)),
        false => rlit_os::real_path(&cwd.join(path)),
    }
}

/// Finds a program as lit does: `./d/x` is looked for in `cwd`, but `d/x` only on `PATH`.
///
/// Nothing is cached. Checking a cache would cost what the search costs, one `stat` a folder,
/// and a test may have just built the program.
pub fn find_program(name: &Path, path: Option<&OsStr>, cwd: &Path) -> Option<PathBuf> {
    let is_local = name.is_absolute() || name.as_os_str().as_encoded_bytes().starts_with(b".");
    let local = is_local.then(|| cwd.join(name)).filter(|it| it.is_file());
    local.or_else(|| search(name, path, Path::new(""), |found| !found.is_dir()))
}

/// The first file called `name` in the folders of `path` that `accept` takes. Relative folders start from `base`.
pub fn search(name: &Path, path: Option<&OsStr>, base: &Path, accept: fn(&Metadata) -> bool) -> Option<PathBuf> {
    const ENDINGS: &[&str] = if cfg!(windows) { &[".com", ".exe", ".bat", ".cmd", ""] } else { &[""] };
    let path = path.filter(|path| !path.is_empty()).unwrap_or("/bin:/usr/bin".as_ref());
    let in_folder = |folder: PathBuf| {
        let stem = base.join(folder).join(name).into_os_string();
        let mut candidates = ENDINGS.iter().map(|ending| [&*stem, ending.as_ref()].join(OsStr::new("")));
        candidates.find(|candidate| fs::metadata(candidate).is_ok_and(|found| accept(&found)))
    };
    std::path::absolute(std::env::split_paths(path).find_map(in_folder)?).ok()
}
