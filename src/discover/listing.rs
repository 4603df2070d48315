//! Reads one folder. The types of its entries come with the listing, so only links cost a further call.

use crate::config::{Config, Names, Present};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use walkdir::WalkDir;

#[derive(Default)]
pub struct Listing {
    /// Paths in the suite.
    pub files: Vec<Arc<str>>,
    /// Those of `files` that cannot be run, each with the cause.
    pub unusable: Vec<(Arc<str>, &'static str)>,
    /// Sorted by name, each with whether it is a link.
    pub folders: Vec<(OsString, bool)>,
    pub configs: Present,
    pub error: Option<String>,
}

pub const NOT_UTF8: &str = "its path is not UTF-8; rename it";
pub const NOT_REGULAR: &str = "it is not a regular file";

/// Lists `folder`, whose path in the suite is `path`.
pub fn read(folder: &Path, path: &str, names: &Names) -> Listing {
    let mut listing = Listing::default();
    let mut buffer = super::join(path, "");
    let start = buffer.len();
    for entry in WalkDir::new(folder).min_depth(1).max_depth(1) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                listing.error = Some(error.io_error().map_or(error.to_string(), |e| e.to_string()));
                break;
            }
        };
        let (name, kind) = (entry.file_name(), entry.file_type());
        let is_link = kind.is_symlink();
        // A dangling link counts as a file, so that its test is UNRESOLVED and not lost.
        let (is_folder, is_file) = match is_link.then(|| entry.path().metadata()) {
            None => (kind.is_dir(), kind.is_file()),
            Some(Ok(target)) => (target.is_dir(), target.is_file()),
            Some(Err(_)) => (false, true),
        };
        if is_folder {
            listing.folders.push((name.to_owned(), is_link));
            continue;
        }
        let text = name.to_string_lossy();
        names.notice(&text, &mut listing.configs);
        buffer.truncate(start);
        buffer.push_str(&text);
        let file: Arc<str> = buffer.as_str().into();
        if file.contains(char::REPLACEMENT_CHARACTER) && entry.path().to_str().is_none() {
            listing.unusable.push((file.clone(), NOT_UTF8));
        } else if !is_file {
            listing.unusable.push((file.clone(), NOT_REGULAR));
        }
        listing.files.push(file);
    }
    listing.folders.sort();
    listing
}

/// Why the file at `path` is not a test, if it is not.
pub fn why_no_test(config: &Config, path: &str) -> Option<&'static str> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let ends_in = |suffix: &String| match config.suffix_is_extension {
        true => name.rfind('.').map_or("", |dot| &name[dot..]) == suffix,
        false => name.ends_with(suffix),
    };
    if !config.suffixes.iter().any(ends_in) {
        Some("its name does not end in one of the suite's suffixes")
    } else if name.starts_with('.') {
        Some("its name starts with a dot")
    } else if config.excludes.contains(name) {
        Some("its name is in the suite's excludes")
    } else {
        None
    }
}
