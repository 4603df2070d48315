//! What some work depended on, and whether that is still as it was.

use super::gpus::gpus_and_drivers;
use super::roots::Roots;
use super::state::{Digest, Found, State, listing};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

/// One path, which is absolute and has no link before its last part, with what was there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Input {
    pub path: PathBuf,
    pub state: State,
    /// While the file has this token, it need not be hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// What the work read, ran, listed, or looked for and missed, as it found them. Sorted by path.
    pub inputs: Vec<Input>,
    /// What it wrote or removed outside its scratch files, as it left them. Other tests may rely on these.
    pub outputs: Vec<Input>,
    /// If it tried to use a GPU: the machine's GPUs and their drivers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Digest>,
    /// Why the record may be incomplete, in words that continue "it ...".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

/// How a path differs from its record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Appeared,
    Vanished,
    /// A folder has other names in it.
    Names,
    Contents,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match self.kind {
            ChangeKind::Appeared => write!(f, "{path} is new"),
            ChangeKind::Vanished => write!(f, "{path} is gone"),
            ChangeKind::Names => write!(f, "the list of files in {path} changed"),
            ChangeKind::Contents => write!(f, "{path} changed"),
        }
    }
}

impl Input {
    /// What is at `path` now.
    pub fn now(path: PathBuf) -> Input {
        let found = Found::at(&path);
        Input { token: found.token(), state: found.state(&path), path }
    }

    /// Whether it can be written as JSON, which has no way to spell a path that is not UTF-8.
    pub fn is_storable(&self) -> bool {
        self.path.to_str().is_some() && !matches!(&self.state, State::Link(target) if target.to_str().is_none())
    }

    /// How what is at `path` now differs from this input.
    pub fn change_at(&self, path: &Path) -> Option<Change> {
        let found = Found::at(path);
        if self.token.is_some() && self.token == found.token() && matches!(self.state, State::File(..)) {
            found.remember(&self.state);
            return None;
        }
        let kind = match (&self.state, &found) {
            (State::Missing, Found::Missing) => return None,
            (State::Missing, _) => ChangeKind::Appeared,
            (_, Found::Missing) => ChangeKind::Vanished,
            (State::Listing(_) | State::Unreadable, Found::Folder) if listing(path) == self.state => return None,
            (State::Listing(_), Found::Folder) => ChangeKind::Names,
            (state, _) if *state != State::Unknown && *state == found.state(path) => return None,
            _ => ChangeKind::Contents,
        };
        Some(Change { path: path.to_owned(), kind })
    }
}

impl Record {
    pub fn ran_with_other_gpus(&self) -> bool {
        self.gpus.as_ref().is_some_and(|gpus| gpus != gpus_and_drivers())
    }

    /// Adds the record of other work that this work depends on.
    pub(super) fn merge(&mut self, other: Record) {
        for (own, others) in [(&mut self.inputs, other.inputs), (&mut self.outputs, other.outputs)] {
            own.extend(others);
            own.sort_by(|a, b| a.path.cmp(&b.path));
            own.dedup();
        }
        self.gpus = self.gpus.take().or(other.gpus);
        self.doubt = self.doubt.take().or(other.doubt);
    }

    /// The first input or output that is not as recorded. The record was made under `then`.
    ///
    /// If the checkout has moved, rlit cannot tell whether the work would use a path's old or new place. So the new
    /// place must be as recorded, and the old one must be so too unless it is gone.
    pub fn first_change(&self, then: &Roots, now: &Roots) -> Option<Change> {
        self.inputs.iter().chain(&self.outputs).find_map(|input| {
            let moved = then.moved(&input.path, now);
            let at_old_place = || input.change_at(&input.path).filter(|change| change.kind != ChangeKind::Vanished);
            input.change_at(&moved).or_else(|| (moved != input.path).then(at_old_place)?)
        })
    }
}
