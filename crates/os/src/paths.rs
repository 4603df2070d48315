//! Resolves paths, by the file system or by their text alone, and derives one file's name from another's.

use std::path::{Component, Path, PathBuf};

/// The absolute path with its links resolved, as far as it exists.
/// On Windows it starts with `\\?\` only if it must, since many programs cannot read that form.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let existing = |start: &Path| Some((dunce::canonicalize(start).ok()?, path.strip_prefix(start).ok()?));
    let (start, rest) = path.ancestors().find_map(existing).unwrap_or((PathBuf::new(), &path));
    // A `..` may lead from a missing folder back to links that exist.
    rest.components().map(|part| Path::new(part.as_os_str())).fold(start, |done, part| {
        let next = without_dots(&done.join(part));
        dunce::canonicalize(&next).unwrap_or(next)
    })
}

/// `path` with `.` and `..` worked out from the text alone, so that it keeps its links.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = result.pop(),
            part => result.push(part),
        }
    }
    result
}

/// `path` with `ending` added to its name.
pub fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn links_are_resolved_as_far_as_the_path_exists() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        std::os::unix::fs::symlink("a/b", root.join("link")).unwrap();
        for (path, real) in [("link", "a/b"), ("link/x/y", "a/b/x/y"), ("link/../x", "a/x"), ("x/../link/y", "a/b/y")] {
            assert_eq!(real_path(&root.join(path)), root.join(real));
        }
        assert_eq!(without_dots(&root.join("link/./../x")), root.join("x"));
        assert_eq!(real_path(Path::new("missing")), Path::new(".").canonicalize().unwrap().join("missing"));
        assert_eq!(real_path(Path::new("")), Path::new(""));
    }
}
