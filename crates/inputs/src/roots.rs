//! The folders that move with a checkout, so that what was recorded at one path can be checked at another.

use rlit_os::real_path;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// All paths in it are free of links.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roots {
    source: PathBuf,
    exec: PathBuf,
    /// The Git checkout that holds the sources, or else the folder that holds both other roots.
    project: PathBuf,
}

fn shared_depth(a: &Path, b: &Path) -> usize {
    a.components().zip(b.components()).take_while(|(a, b)| a == b).count()
}

impl Roots {
    pub fn new(source_root: &Path, exec_root: &Path) -> Roots {
        let (source, exec) = (real_path(source_root), real_path(exec_root));
        let checkout = source.ancestors().find(|folder| folder.join(".git").exists());
        let around_both = source.ancestors().find(|folder| exec.starts_with(folder));
        let project = checkout.or(around_both).filter(|folder| folder.parent().is_some()).unwrap_or(&source).to_owned();
        Roots { source, exec, project }
    }

    fn all(&self) -> [&Path; 3] {
        [&self.source, &self.exec, &self.project]
    }

    pub fn source(&self) -> &Path {
        &self.source
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.all().iter().any(|root| path.starts_with(root))
    }

    /// Whether `path` is near enough to a root to have moved with it: they share a folder other than `/`.
    pub fn is_near(&self, path: &Path) -> bool {
        self.all().iter().any(|root| shared_depth(root, path) > 1)
    }

    /// The characters in the roots that a shell or a pattern may trip over, such as a space.
    pub fn odd_characters(&self) -> Vec<u8> {
        let bytes = self.all().into_iter().flat_map(|root| root.as_os_str().as_encoded_bytes());
        let odd = bytes.filter(|byte| !byte.is_ascii_alphanumeric() && !b"/-_.".contains(byte));
        odd.copied().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// `text` with a fixed word in place of each root.
    pub fn portable(&self, text: &[u8]) -> Vec<u8> {
        let mut roots: Vec<_> = self.all().into_iter().zip(["\0source", "\0exec", "\0project"]).collect();
        roots.sort_by_key(|(root, _)| std::cmp::Reverse(root.as_os_str().len()));
        let mut text = text.to_vec();
        for (root, word) in roots.into_iter().filter(|(root, _)| root.parent().is_some()) {
            let root = root.as_os_str().as_encoded_bytes();
            let (mut replaced, mut copied) = (Vec::new(), 0);
            for start in memchr::memmem::find_iter(&text, root) {
                let end = start + root.len();
                // `/src/lib` is not the start of `/src/library`.
                if !text.get(end).is_some_and(|next| next.is_ascii_alphanumeric() || b"-_.".contains(next)) {
                    replaced.extend([&text[copied..start], word.as_bytes()].concat());
                    copied = end;
                }
            }
            replaced.extend(&text[copied..]);
            text = replaced;
        }
        text
    }

    /// Where `path` is now, if it has moved along with the nearest of these roots to `now`.
    pub fn moved(&self, path: &Path, now: &Roots) -> PathBuf {
        if self == now || !self.is_near(path) {
            return path.to_owned();
        }
        let pairs = self.all().into_iter().zip(now.all()).rev();
        let nearest = pairs.max_by_key(|(old, _)| (shared_depth(old, path), path.starts_with(old)));
        let (old, new) = nearest.expect("there are three roots");
        let shared = shared_depth(old, path);
        let mut moved = new.ancestors().take(old.components().count() - shared + 1).last().unwrap_or(new).to_owned();
        moved.extend(path.components().skip(shared));
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roots(project: &str, exec: &str) -> Roots {
        Roots { source: format!("{project}/test").into(), exec: exec.into(), project: project.into() }
    }

    #[test]
    fn a_path_moves_with_the_nearest_root() {
        let (old, new) = (roots("/a/one", "/b/out"), roots("/c/d/two", "/e/build"));
        for (before, after) in [
            ("/a/one/test/x", "/c/d/two/test/x"),
            ("/a/one/include/x", "/c/d/two/include/x"),
            ("/a/beside/x", "/c/d/beside/x"),
            ("/b/out/x", "/e/build/x"),
            ("/usr/include/x", "/usr/include/x"),
        ] {
            assert_eq!(old.moved(Path::new(before), &new), Path::new(after));
        }
    }

    #[test]
    fn only_whole_roots_are_made_portable() {
        let text = roots("/a/one", "/b/out").portable(b"-I/a/one/inc /a/one/test /a/one2 /b/out:/a/one/tests");
        assert_eq!(text, b"-I\0project/inc \0source /a/one2 \0exec:\0project/tests");
    }
}
