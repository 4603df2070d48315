//! The files that an instance writes: those that start with its `%t`, and those that it names in `%T`.

use super::sources::{sha256, text_of};
use crate::format::Instance;
use anyhow::Context;
use regex::Regex;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

static IN_SHARED_FOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"%/?T/([\w+-][\w.+-]*)").unwrap());

/// `%T`.
pub fn folder(instance: &Instance) -> PathBuf {
    instance.scratch().with_file_name("")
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
    pub fn of(&mut self, instance: &Instance) -> Vec<PathBuf> {
        let (scratch, folder) = (instance.scratch(), folder(instance));
        let names = self.0.entry(folder.clone()).or_insert_with(|| {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let mut names = Vec::from_iter(entries.filter_map(|e| e.file_name().into_string().ok()));
            names.sort_unstable();
            names
        });
        let temp = format!("{}.tmp", scratch.file_name().unwrap_or_default().display());
        let own = names[names.partition_point(|name| *name < temp)..].iter();
        let own = own.take_while(|name| name.starts_with(&temp));

        let text = text_of(&instance.test.source_path()).unwrap_or_default();
        let named = IN_SHARED_FOLDER.captures_iter(&text);
        let named = named.filter_map(|found| names.binary_search(&found[1].to_owned()).ok());
        own.chain(named.map(|position| &names[position])).map(|name| folder.join(name)).collect()
    }

    /// The instance's files and folders as a manifest lists them. A link to a file counts as that file.
    pub fn describe(&mut self, instance: &Instance) -> anyhow::Result<BTreeMap<String, Option<String>>> {
        let folder = folder(instance);
        let walk = |top| walkdir::WalkDir::new(top).follow_root_links(false);
        let mut files = BTreeMap::new();
        for entry in self.of(instance).into_iter().flat_map(walk) {
            let entry = entry?;
            let (path, shown) = (entry.path(), entry.path().display());
            let hash = if entry.file_type().is_dir() {
                None
            } else if path.is_file() {
                Some(File::open(path).and_then(sha256).with_context(|| format!("cannot read {shown}"))?)
            } else {
                crate::diag::warn(format!(
                    "{shown} is not packed: it is neither a folder, a file nor a link to a file"
                ));
                continue;
            };
            let name = path.strip_prefix(&folder)?.to_str();
            let name = name.with_context(|| format!("cannot pack {shown}: its name is not UTF-8"))?;
            files.insert(name.replace(std::path::MAIN_SEPARATOR, "/"), hash);
        }
        Ok(files)
    }
}
