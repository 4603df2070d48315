//! What is at a path, in a form that can be stored and compared.

use parking_lot::Mutex;
use rlit_base::units::Bytes;
use rlit_os::{self as os, Stamp};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

/// A larger file is not hashed, so a test that uses one always runs.
pub const LARGEST_FILE: Bytes = Bytes::gib(16);

/// A hash of some contents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(String);

fn hasher_of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
    }
    hasher
}

impl Digest {
    /// The digest of a list. Its parts cannot run into each other.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Digest {
        Digest::finish(&hasher_of(parts))
    }

    /// The digest of a regular file's contents.
    pub fn of_file(path: &Path) -> Option<Digest> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(os::open_regular_file(path).ok()?).ok()?;
        Some(Digest::finish(&hasher))
    }

    fn finish(hasher: &blake3::Hasher) -> Digest {
        Digest(hasher.finalize().to_hex()[..32].to_owned())
    }

    /// 32 hexadecimal digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Missing,
    /// A folder whose names do not matter.
    Folder,
    /// A folder that rlit makes for the test when it is missing.
    MadeFolder,
    /// A folder with these names in it.
    Listing(Digest),
    /// The contents, and the owner's permission bits.
    File(Digest, u32),
    /// A file whose contents do not matter.
    AnyFile,
    /// A file that rlit may not read, or a path that it may not follow.
    Unreadable,
    Link(PathBuf),
    /// A pipe, a socket or a device.
    Special,
    /// A file that is too large, or that changed while it was read. It matches nothing.
    Unknown,
}

/// What is at a path, as far as can be told without reading it. A link is not followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Missing,
    Folder,
    File(Stamp),
    Link(PathBuf),
    Special,
    /// A folder on the way may not be entered.
    Barred,
}

/// The digests of the files that this process has hashed. Many tests read the same compiler and headers.
static DIGESTS: LazyLock<Mutex<HashMap<Stamp, Arc<OnceLock<State>>>>> = LazyLock::new(Mutex::default);

impl Found {
    pub fn at(path: &Path) -> Found {
        match fs::symlink_metadata(path) {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Found::Barred,
            Err(_) => Found::Missing,
            Ok(found) if found.is_dir() => Found::Folder,
            Ok(found) if found.is_file() => Found::File(Stamp::of(&found)),
            Ok(found) if found.is_symlink() => fs::read_link(path).map_or(Found::Missing, Found::Link),
            Ok(_) => Found::Special,
        }
    }

    /// The stamp of what was found at `path`.
    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        match self {
            Found::Missing | Found::Barred => None,
            Found::File(stamp) => Some(*stamp),
            _ => fs::symlink_metadata(path).ok().as_ref().map(Stamp::of),
        }
    }

    /// The state of what was found at `path`. It is `Unknown` if the file has changed since.
    pub fn state(&self, path: &Path) -> State {
        let hash = |stamp: &Stamp| match Digest::of_file(path) {
            _ if Found::at(path) != *self => State::Unknown,
            Some(digest) => State::File(digest, stamp.permissions),
            None => State::Unreadable,
        };
        match self {
            Found::Missing => State::Missing,
            Found::Folder => State::Folder,
            Found::Link(target) => State::Link(target.clone()),
            Found::Special => State::Special,
            Found::Barred => State::Unreadable,
            Found::File(stamp) if stamp.size > LARGEST_FILE.0 => State::Unknown,
            Found::File(stamp) if stamp.is_recent() => hash(stamp),
            Found::File(stamp) => {
                let known = DIGESTS.lock().entry(*stamp).or_default().clone();
                match known.get_or_init(|| hash(stamp)) {
                    state @ State::File(..) => state.clone(),
                    // The cause, such as a shortage of descriptors, may have passed.
                    _ => hash(stamp),
                }
            }
        }
    }

    /// A short token that changes whenever the file does, so that a later run need not hash it again.
    pub fn token(&self) -> Option<u64> {
        let Found::File(stamp) = self else { return None };
        Some(short_hash([stamp.lasting_identity()?]))
    }

    /// Records that this file is known to have `state`.
    pub fn remember(&self, state: &State) {
        if let Found::File(stamp) = self {
            DIGESTS.lock().entry(*stamp).or_insert_with(|| Arc::new(state.clone().into()));
        }
    }
}

fn short_hash(parts: impl IntoIterator<Item = Vec<u8>>) -> u64 {
    let mut start = [0; 8];
    hasher_of(parts).finalize_xof().fill(&mut start);
    u64::from_le_bytes(start)
}

/// A hash of the mode, owner, group and extended attributes of `path`, which has `stamp`.
pub fn attributes(stamp: &Stamp, path: &Path) -> u64 {
    short_hash(stamp.attributes(path))
}

/// A hash of the time of the last write, and of the hard links.
pub fn time_and_links(stamp: &Stamp) -> u64 {
    short_hash([stamp.time_and_links()])
}

/// Whether rlit or Python leaves a file of this name among the sources when tests run.
pub fn is_made_by_running(name: &OsStr) -> bool {
    ["Output", ".lit_test_times.txt", "__pycache__"].iter().any(|made| name == *made)
        || name.as_encoded_bytes().starts_with(b".rlit")
}

/// The state of a folder whose names matter. A listing also tells files, folders and links apart.
pub fn listing(folder: &Path) -> State {
    listing_without(folder, |_| false)
}

pub fn listing_without(folder: &Path, is_left_out: impl Fn(&fs::DirEntry) -> bool) -> State {
    let Ok(entries) = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) else {
        return State::Unreadable;
    };
    let describe = |entry: &fs::DirEntry| {
        let kind = entry.file_type().map_or([0; 2], |kind| [kind.is_dir().into(), kind.is_symlink().into()]);
        [entry.file_name().as_encoded_bytes(), &kind].concat()
    };
    let mut names: Vec<_> =
        entries.iter().filter(|it| !is_made_by_running(&it.file_name()) && !is_left_out(it)).map(describe).collect();
    names.sort();
    State::Listing(Digest::of(names))
}
