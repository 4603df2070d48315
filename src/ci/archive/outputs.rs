//! The files that an instance writes: those that start with its `%t`, and those that its lines name in `%T`.

use super::format::sha256;
use crate::format::Instance;
use crate::format::lines::{Commands, Split};
use anyhow::{Context, ensure};
use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// `%T`.
pub fn folder(instance: &Instance) -> PathBuf {
    let mut folder = instance.scratch();
    folder.pop();
    folder
}

/// Set for a test with RUN lines that `--mode` has cut in two.
pub fn split_of(instance: &Instance) -> Option<&Split> {
    (&*instance.job()?.work as &dyn Any).downcast_ref::<Commands>()?.split.as_deref()
}

/// Removes a file, folder or link if it is there, following no link.
pub fn remove(path: &Path) -> anyhow::Result<()> {
    let removed = match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}, left by an earlier run", path.display()))
}

/// Lists each folder once, however many tests write to it.
#[derive(Default)]
pub struct Outputs(HashMap<PathBuf, Vec<String>>);

impl Outputs {
    /// The instance's entries of its folder.
    pub fn of(&mut self, instance: &Instance) -> BTreeSet<PathBuf> {
        let folder = folder(instance);
        let names = self.0.entry(folder.clone()).or_insert_with(|| {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let mut names = Vec::from_iter(entries.filter_map(|e| e.file_name().into_string().ok()));
            names.sort_unstable();
            names
        });
        let starting_with = |start: &str| {
            let first = names.partition_point(|name| name.as_str() < start);
            &names[first..first + names[first..].partition_point(|name| name.starts_with(start))]
        };
        let mut own = Vec::from_iter(starting_with(&format!("{}.tmp", instance.file_name())));
        for path in split_of(instance).iter().flat_map(|split| &split.halves.named) {
            let Some(top) = path.strip_prefix(&folder).ok().and_then(|inside| inside.iter().next()?.to_str()) else {
                continue;
            };
            // A name that the shell completes, such as `%T/part-$n`, stands for all that start like it.
            match top.find(['*', '?', '[', '{', '$']) {
                Some(0) => {}
                Some(end) => own.extend(starting_with(&top[..end])),
                None => own.extend(starting_with(top).first().filter(|name| *name == top)),
            }
        }
        own.into_iter().map(|name| folder.join(name)).collect()
    }

    /// The instance's files and folders as a manifest lists them. A link to a file counts as that file.
    /// The error says what cannot be packed.
    pub fn describe(&mut self, instance: &Instance) -> anyhow::Result<BTreeMap<String, Option<String>>> {
        let folder = folder(instance);
        let walk = |top| walkdir::WalkDir::new(top).follow_root_links(false);
        let mut files = BTreeMap::new();
        for entry in self.of(instance).into_iter().flat_map(walk) {
            let entry = entry?;
            let (path, shown) = (entry.path(), entry.path().display());
            let hash = if entry.file_type().is_dir() {
                None
            } else {
                ensure!(path.is_file(), "cannot pack {shown}: it is neither a folder, a file nor a link to a file");
                Some(File::open(path).and_then(sha256).with_context(|| format!("cannot read {shown}"))?)
            };
            let name = path.strip_prefix(&folder)?.to_str();
            let name = name.with_context(|| format!("cannot pack {shown}: its name is not UTF-8"))?;
            files.insert(name.replace(std::path::MAIN_SEPARATOR, "/"), hash);
        }
        Ok(files)
    }
}
