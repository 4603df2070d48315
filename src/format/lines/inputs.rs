//! The files that a test reads, as far as its commands and their `#include` lines tell.

use super::work::Commands;
use crate::format::Instance;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A larger file is not searched for includes.
const LARGEST_SOURCE: u64 = 4 << 20;

/// The test, its configs, the files, folders and programs that its commands name, and what those include.
pub fn inputs(instance: &Instance) -> BTreeSet<PathBuf> {
    let (test, source) = (&instance.test, instance.test.source_path());
    let (suite, config) = (test.suite(), test.config());
    // A GoogleTest case is named as if it lay inside its program.
    let mut files = BTreeSet::from_iter(source.ancestors().find(|path| path.is_file()).map(Path::to_owned));
    let commands = instance.job().and_then(|job| (&*job.work as &dyn std::any::Any).downcast_ref::<Commands>());
    let lines = commands.into_iter().flat_map(|commands| &commands.lines);
    let words = lines.flat_map(|line| shlex::split(&line.command("env").text).unwrap_or_default());
    let search_path = config.env.get(std::ffi::OsStr::new("PATH"));
    let mut folders = Vec::new();
    for word in words {
        let start = word.find('/').filter(|&at| word.starts_with('-') || word[..at].ends_with(['=', '<']));
        let path = Path::new(&word[start.unwrap_or(0)..]);
        if path.components().any(|part| part.as_os_str() == "Output") {
            continue;
        } else if !path.is_absolute() {
            files.extend(which::which_in_global(&word, search_path).into_iter().flatten().next());
        } else if path.is_file() {
            files.insert(path.to_owned());
        } else if path.is_dir() {
            // The test's own folder holds every other test too, and one outside the suite could hold anything.
            if path.starts_with(&suite.source_root) && !source.starts_with(path) {
                files.extend(files_under(path, &suite.exec_root));
            }
            folders.push(path.to_owned());
        }
    }
    let mut unread: Vec<_> = files.iter().cloned().collect();
    while let Some(file) = unread.pop() {
        unread.extend(includes(&file, &folders).into_iter().filter(|header| files.insert(header.clone())));
    }
    let config_folders = source.ancestors().skip(1).take_while(|folder| folder.starts_with(&suite.source_root));
    files.extend(config_folders.chain(suite.config_file.parent()).flat_map(configs_in));
    files
}

/// The files in a tree, less those that running tests makes.
pub fn files_under(folder: &Path, exec_root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_made = move |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() > 0 && (name.starts_with('.') || name == "Output" || entry.path() == exec_root)
    };
    let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(move |entry| !is_made(entry)).flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}

/// Looked up by name, so that a folder of many tests is not listed once for each.
fn configs_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let stems = ["lit.cfg", "lit.site.cfg", "lit.local.cfg"];
    let names = stems.into_iter().flat_map(|stem| ["", ".py", ".toml"].map(|ending| format!("{stem}{ending}")));
    names.map(|name| folder.join(name)).filter(|path| path.is_file())
}

fn includes(file: &Path, folders: &[PathBuf]) -> Vec<PathBuf> {
    static INCLUDE: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        regex::bytes::Regex::new(r#"(?m-u)^[ \t]*#?[ \t]*include[ \t]*["<]([^">\n]+)"#).expect("a valid regex")
    });
    let is_small = file.metadata().is_ok_and(|metadata| metadata.len() <= LARGEST_SOURCE);
    let text = is_small.then(|| std::fs::read(file).ok()).flatten().unwrap_or_default();
    let find = |found: regex::bytes::Captures<'_>| {
        let name = String::from_utf8_lossy(&found[1]).into_owned();
        let places = file.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
        places.filter_map(|folder| folder.join(&name).canonicalize().ok()).find(|path| path.is_file())
    };
    INCLUDE.captures_iter(&text).filter_map(find).collect()
}
