//! The files that a test's build depends on, found without a compiler so that any toolchain will do.
//!
//! They are the test, the files that it or its config's commands name by `%S/...` or by an absolute
//! path in the project, and whatever those `#include`. Conditional includes all count.

use crate::backend::Spec;
use crate::format::Test;
use regex::Regex;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

/// A larger file is data: it is hashed, but not searched for includes.
const LARGEST_SOURCE: u64 = 16 << 20;
/// Stands for the test's folder while commands are split into words.
const HERE: &str = "%S";

static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?mi)^[ \t]*#?[ \t]*(?:include(?:_next)?|embed)[ \t]*["'<]([^"'>\n]+)"#).unwrap());
static FOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"%(?:/?[Sp]|\{/?[Sp](?::real)?\})").unwrap());
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(%S[^"\n]*)"|'(%S[^'\n]*)'|(%S[^\s"'|;,&<>)]*)"#).unwrap());

pub fn sha256(mut input: impl Read) -> io::Result<String> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(crate::ci::hex(&digest.finalize())),
            length => digest.update(&buffer[..length]),
        }
    }
}

struct Source {
    hash: String,
    includes: Vec<String>,
}

/// Reads each file once, however many tests share it.
#[derive(Default)]
pub struct Sources(HashMap<PathBuf, Option<Rc<Source>>>);

impl Sources {
    /// `None` for what is not a readable file.
    pub fn hash(&mut self, path: &Path) -> Option<String> {
        self.read(path).map(|source| source.hash.clone())
    }

    fn read(&mut self, path: &Path) -> Option<Rc<Source>> {
        let load = || {
            let text = text_of(path)?;
            let includes = INCLUDE.captures_iter(&text).map(|found| found[1].to_owned());
            Some(Rc::new(Source { hash: File::open(path).and_then(sha256).ok()?, includes: includes.collect() }))
        };
        self.0.entry(path.to_owned()).or_insert_with(load).clone()
    }

    /// The hash of each file that `test` depends on, by its path from the source root.
    pub fn of(&mut self, test: &Test, spec: Option<&Spec>) -> BTreeMap<String, String> {
        let root = &test.suite().source_root;
        let (mut folders, mut queue): (Vec<_>, Vec<_>) =
            named_paths(test, spec).into_iter().partition(|path| root.join(path).is_dir());
        folders.push(PathBuf::new());
        queue.push(PathBuf::from(&*test.path));

        let mut found = BTreeMap::new();
        while let Some(path) = queue.pop() {
            let name = tidy(&path);
            // What tests write is not a source, even where the exec root is the source root.
            let written = name != *test.path && name.split('/').any(|part| part == "Output");
            if written || found.contains_key(&name) {
                continue;
            }
            let Some(source) = self.read(&root.join(&name)) else {
                continue;
            };
            found.insert(name, source.hash.clone());
            for include in source.includes.iter().filter(|name| Path::new(name).is_relative()) {
                let searched = path.parent().into_iter().chain(folders.iter().map(|f| &**f));
                queue.extend(searched.map(|folder| folder.join(include)));
            }
        }
        found
    }
}

/// Empty for a file too large to be a source.
pub fn text_of(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    if metadata.len() > LARGEST_SOURCE {
        return Some(String::new());
    }
    Some(crate::text::decode(&std::fs::read(path).ok()?))
}

/// The files and folders that the test's commands name, from the source root.
fn named_paths(test: &Test, spec: Option<&Spec>) -> Vec<PathBuf> {
    let suite = test.suite();
    let mut commands = text_of(&test.source_path()).unwrap_or_default();
    let settings = spec.into_iter().flat_map(|spec| {
        let flags = spec.flags.iter().chain(&spec.link_flags);
        flags.chain(&spec.build)
    });
    for setting in settings {
        commands.extend(["\n", setting]);
    }
    // A value may hold the key of another substitution.
    let mut unused = Vec::from_iter(test.config().substitutions.entries());
    while let Some(position) = unused.iter().position(|entry| commands.contains(&entry.key)) {
        commands.extend(["\n", &unused.swap_remove(position).value]);
    }

    // Absolute paths in the project become relative to the test, since the project will move.
    let folder = Path::new(&*test.path).parent().unwrap_or(Path::new(""));
    let is_top = |folder: &Path| suite.config_file.parent() == Some(folder) || folder.join("lit.cfg.toml").exists();
    let top = suite.source_root.ancestors().position(is_top).unwrap_or(0);
    let ancestors = suite.source_root.ancestors().take(top + 1).enumerate();
    for (height, ancestor) in ancestors.filter(|(_, ancestor)| ancestor.parent().is_some()) {
        let climb = "/..".repeat(folder.components().count() + height);
        commands = commands.replace(&*ancestor.to_string_lossy(), &format!("{HERE}{climb}"));
    }

    let commands = FOLDER.replace_all(&commands, HERE);
    let base = glob::Pattern::escape(&suite.source_root.to_string_lossy());
    let mut paths = Vec::new();
    for found in PATH.captures_iter(&commands) {
        let (_, [word]) = found.extract();
        let path = tidy(&folder.join(word[HERE.len()..].trim_start_matches('/')));
        if path.contains(['*', '?']) {
            let matches = glob::glob(&format!("{base}/{path}")).into_iter().flatten().flatten();
            paths.extend(matches.filter_map(|m| Some(m.strip_prefix(&suite.source_root).ok()?.into())));
        } else {
            paths.push(path.into());
        }
    }
    paths.sort();
    paths.dedup();
    paths
}

/// A relative path with `/` between its parts, and `..` only at its start.
fn tidy(path: &Path) -> String {
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Component::ParentDir if parts.last().is_some_and(|last| last != "..") => {
                parts.pop();
            }
            Component::CurDir => {}
            part => parts.push(part.as_os_str().to_string_lossy()),
        }
    }
    parts.join("/")
}
