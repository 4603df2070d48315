//! From a path on the command line to its suite, and to its place in that suite.

use crate::config::{Loader, Root, real_path};
use anyhow::Result;
use rlit_base::dialect::Dialect;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A file or folder in one suite.
pub struct Place {
    pub suite: usize,
    /// Relative to the source root.
    pub path: PathBuf,
}

/// Remembers each folder's answer, since build systems name thousands of files at once.
#[derive(Default)]
pub struct Locator {
    known: HashMap<PathBuf, Option<Range<usize>>>,
}

impl Locator {
    /// One place for each variant of the suite that holds `input`, or none if there is no suite.
    pub fn locate(&mut self, loader: &mut Loader<'_>, input: &Path) -> Result<Vec<Place>> {
        // `..` is taken off the text, as lit does, so that the path keeps the links that the user typed.
        let input = rlit_os::without_dots(&std::path::absolute(Path::new(".").join(input))?);
        for folder in input.ancestors() {
            if folder == input && !folder.is_dir() {
                continue;
            }
            if !self.known.contains_key(folder) {
                let file = loader.names.suite_file(folder);
                let suites = file.map(|file| loader.suites(&file)).transpose()?;
                self.known.insert(folder.to_owned(), suites);
            }
            if let Some(suites) = self.known[folder].clone() {
                let below = input.strip_prefix(folder)?;
                let place = |suite: usize| Place { suite, path: in_suite(&loader.roots[suite], folder, below) };
                return Ok(suites.map(place).collect());
            }
        }
        Ok(Vec::new())
    }
}

/// lit takes the path below the config's `folder` as the path below the source root, which suits a build tree.
/// A TOML suite also takes paths as they lie on disk.
fn in_suite(root: &Root, folder: &Path, below: &Path) -> PathBuf {
    if root.dialect != Dialect::Toml || below.as_os_str().is_empty() {
        return below.to_owned();
    }
    let folder = real_path(folder);
    if folder.starts_with(&root.source_root) {
        return below.to_owned();
    }
    let typed = folder.join(below);
    for path in [&typed, &real_path(&typed)] {
        if let Ok(inside) = path.strip_prefix(&root.source_root) {
            return inside.to_owned();
        }
        if root.source_root.starts_with(path) {
            return PathBuf::new();
        }
    }
    match typed.strip_prefix(&root.exec_root) {
        Ok(inside) => inside.to_owned(),
        // Something else in the project: it must not pass for its namesake among the tests.
        Err(_) if root.source_root.starts_with(&folder) && typed.exists() => typed,
        Err(_) => below.to_owned(),
    }
}
