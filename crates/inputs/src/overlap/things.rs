//! What tests can share, and the ways of using it that conflict.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Thing {
    /// Whatever is or could be at a path without links.
    Path(PathBuf),
    /// The names in a folder.
    Names(PathBuf),
    /// A file that has several names, by its device and its number.
    Inode(u64, u64),
    Port(u16),
    /// A local socket whose name is not a path.
    Socket(Vec<u8>),
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Thing::Path(path) => write!(f, "{}", path.display()),
            Thing::Names(folder) => write!(f, "the names in {}", folder.display()),
            Thing::Inode(_, number) => write!(f, "the file with the inode {number}"),
            Thing::Port(port) => write!(f, "port {port}"),
            Thing::Socket(name) => write!(f, "the socket {}", name.escape_ascii()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Read,
    /// Makes or removes a name in a folder. Only a test that lists the folder can tell in which order that was done.
    Add,
    Write,
}

impl Mode {
    pub const ALL: [Mode; 3] = [Mode::Read, Mode::Add, Mode::Write];

    pub fn conflicts_with(self, other: Mode) -> bool {
        self != other || self == Mode::Write
    }
}

/// The tests that use one thing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Users<T: Ord + Default> {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    read: BTreeSet<T>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    add: BTreeSet<T>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    write: BTreeSet<T>,
}

impl<T: Ord + Default> Users<T> {
    pub fn of(&self, mode: Mode) -> &BTreeSet<T> {
        match mode {
            Mode::Read => &self.read,
            Mode::Add => &self.add,
            Mode::Write => &self.write,
        }
    }

    pub fn of_mut(&mut self, mode: Mode) -> &mut BTreeSet<T> {
        match mode {
            Mode::Read => &mut self.read,
            Mode::Add => &mut self.add,
            Mode::Write => &mut self.write,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&T, Mode)> {
        Mode::ALL.into_iter().flat_map(|mode| self.of(mode).iter().map(move |user| (user, mode)))
    }

    /// The sets of users with which a use in `mode` conflicts.
    pub fn rivals(&self, mode: Mode) -> impl Iterator<Item = &BTreeSet<T>> {
        Mode::ALL.into_iter().filter(move |other| mode.conflicts_with(*other)).map(|other| self.of(other))
    }

    /// Whether two of them conflict.
    pub fn is_contended(&self) -> bool {
        let has_rival = |(user, mode)| self.rivals(mode).flatten().any(|other| other != user);
        self.iter().any(has_rival)
    }
}
