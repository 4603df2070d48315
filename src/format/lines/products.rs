//! Watches what a build writes under `--mode build-only`, for what would make its archive mislead a later run.
//!
//! It looks only at the paths that the test's lines name, so its cost does not grow with the number of tests.

use super::split::Halves;
use rlit_os::Stamp;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// `None` if neither a file nor a folder is at `path`. All folders are alike, since other tests write in them.
fn stamp(path: &Path) -> Option<Stamp> {
    if path.is_file() { Stamp::of_last_write(path) } else { path.is_dir().then(Stamp::default) }
}

/// The named paths outside `%T`, as they were before the build.
pub struct Outside(Vec<(PathBuf, Option<Stamp>)>);

impl Outside {
    pub fn record(named: &BTreeSet<PathBuf>, output: &Path) -> Outside {
        let is_kernels = |path: &Path| ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder));
        let outside = named.iter().filter(|path| !path.starts_with(output) && !is_kernels(path));
        Outside(outside.map(|path| (path.clone(), stamp(path))).collect())
    }

    /// Why the test is refused, if the build has changed one of them.
    pub fn objection(&self) -> Option<String> {
        let (path, _) = self.0.iter().find(|(path, before)| stamp(path) != *before)?;
        Some(format!(
            "the build writes {}, and only %t and %T are packed; write it there to use --mode",
            path.display()
        ))
    }
}

/// The named files in `%T`, as they were before a build that follows a `%{run}` line. `None` for one that is absent.
pub struct Inside(BTreeMap<PathBuf, Option<(Stamp, blake3::Hash)>>);

/// The hash tells apart two writes that fall within one tick of the file system's clock.
fn content(path: &Path) -> Option<(Stamp, blake3::Hash)> {
    let file = rlit_os::open_regular_file(path).ok()?;
    Some((stamp(path)?, blake3::Hasher::new().update_reader(file).ok()?.finalize()))
}

impl Inside {
    /// `position` is that of the line that builds.
    pub fn record(halves: &Halves, position: usize, output: &Path) -> Inside {
        // `%T` itself holds the files of other tests too.
        let is_inside = |path: &&PathBuf| path.starts_with(output) && *path != output;
        let existing = halves.named.iter().filter(is_inside).flat_map(walkdir::WalkDir::new).flatten();
        let used = halves.used_early.iter().filter(|(line, _)| *line < position).map(|(_, path)| path);
        let files: BTreeSet<_> = existing.map(|file| file.into_path()).chain(used.filter(is_inside).cloned()).collect();
        Inside(files.into_iter().map(|path| (path.clone(), content(&path))).collect())
    }

    /// Why the test is refused, if the build has changed one of them: a run-only run would give the earlier `%{run}`
    /// line the later file, and could pass wrongly.
    pub fn objection(&self) -> Option<String> {
        let (path, before) = self.0.iter().find(|(path, before)| content(path) != **before)?;
        let (verb, path) = (if before.is_some() { "builds over" } else { "builds" }, path.display());
        let advice = "give each build its own output to use --mode";
        Some(format!("this line {verb} {path}, which an earlier %{{run}} line may need; {advice}"))
    }
}
