//! The paths that the words of a command may name. Where that is unsure, it names too much.

use std::path::{Path, PathBuf};

/// The paths that a word may stand for, as written: itself, an option's value, or the words of a script for `sh -c`.
/// `folder` is kept whole wherever it occurs, whatever characters it holds.
pub fn paths_in(word: &str, folder: &Path) -> Vec<PathBuf> {
    const FOLDER: &str = "\u{FDEE}";
    let folder = folder.to_string_lossy();
    let word = word.replace(&*folder, FOLDER);
    let pieces = word.split(|c: char| c.is_whitespace() || "=,;:&|<>()`'\"@".contains(c));
    let as_path = |piece: &str| {
        let path = match piece.find(FOLDER) {
            Some(at) => &piece[at..],
            None if piece.starts_with('-') => {
                ["-o", "-I", "-L"].iter().find_map(|option| piece.strip_prefix(option))?
            }
            None => piece,
        };
        path.contains(|c: char| c.is_alphanumeric() || c == '.' || FOLDER.contains(c))
            .then(|| PathBuf::from(path.replace(FOLDER, &folder)))
    };
    let mut paths: Vec<_> = std::iter::once(&*word).chain(pieces).filter_map(as_path).collect();
    paths.dedup();
    paths
}

/// `path` from `cwd`, with `.` and `..` worked out from the text alone.
pub fn resolve(cwd: &Path, path: &Path) -> PathBuf {
    rlit_os::without_dots(&cwd.join(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_inside_options_and_scripts() {
        let has = |word, path| paths_in(word, Path::new("/a b:c")).contains(&PathBuf::from(path));
        assert!(has("-Wl,-rpath,/a b:c/lib,-z", "/a b:c/lib") && has("-DH=\"/a b:c/x.h\"", "/a b:c/x.h"));
        assert!(has("-oout", "out") && has("--output=out", "out") && has("cc x.c >log; true", "log"));
        assert!(has("my file", "my file") && !has("-O2", "-O2"));
    }
}
