//! What some work depended on, and whether that is still as it was.

use super::machine::{gpus_and_drivers, host_name};
use super::roots::Roots;
use super::state::{Digest, Found, State, attributes, listing, time_and_links};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// One path, which is absolute and has no link before its last part, with what was there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Input {
    pub path: PathBuf,
    pub state: State,
    /// While the file has this token, it need not be hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<u64>,
    /// A hash of the mode, owner, group and extended attributes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes: Option<u64>,
    /// A hash of the time of the last write and of the hard links, if those count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// What the work read, ran, listed, or looked for and missed, as it found them. Sorted by path.
    pub inputs: Vec<Input>,
    /// What it wrote or removed outside its scratch files, as it left them. Other tests may rely on these.
    pub outputs: Vec<Input>,
    /// The inputs in the run's temporary folder, by their paths from there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub temporary: Vec<Input>,
    /// Something that it left in the run's temporary folder, where another test may look for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_in_temporary: Option<PathBuf>,
    /// The folder in which it was started, if it may have reached a file from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_folder: Option<PathBuf>,
    /// The machine's name, if it asked for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Digest>,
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
    Attributes,
    Times,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match self.kind {
            ChangeKind::Appeared => write!(f, "{path} is new"),
            ChangeKind::Vanished => write!(f, "{path} is gone"),
            ChangeKind::Names => write!(f, "the list of files in {path} changed"),
            ChangeKind::Contents => write!(f, "{path} changed"),
            ChangeKind::Attributes => write!(f, "the permissions, owner or attributes of {path} changed"),
            ChangeKind::Times => write!(f, "the time or the hard links of {path} changed"),
        }
    }
}

impl Input {
    /// What is at `path` now.
    pub fn now(path: PathBuf) -> Input {
        let found = Found::at(&path);
        let attributes = found.stamp(&path).map(|stamp| attributes(&stamp, &path));
        Input { token: found.token(), state: found.state(&path), attributes, times: None, path }
    }

    /// An input of which only `state` counts.
    pub(super) fn bare(path: &Path, state: State) -> Input {
        Input { path: path.to_owned(), state, token: None, attributes: None, times: None }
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
        let kind = self.change_of_state(path, &found).or_else(|| {
            let stamp = found.stamp(path)?;
            let differs = |then: Option<u64>, now: &dyn Fn() -> u64| then.is_some_and(|then| then != now());
            let of_attributes =
                differs(self.attributes, &|| attributes(&stamp, path)).then_some(ChangeKind::Attributes);
            of_attributes.or_else(|| differs(self.times, &|| time_and_links(&stamp)).then_some(ChangeKind::Times))
        })?;
        Some(Change { path: path.to_owned(), kind })
    }

    fn change_of_state(&self, path: &Path, found: &Found) -> Option<ChangeKind> {
        match (&self.state, found) {
            (State::Missing | State::MadeFolder, Found::Missing) => None,
            (State::MadeFolder, Found::Folder) | (State::AnyFile, Found::File(_)) => None,
            (State::Missing, Found::Barred) => Some(ChangeKind::Attributes),
            (State::Missing, _) => Some(ChangeKind::Appeared),
            (_, Found::Missing) => Some(ChangeKind::Vanished),
            (State::Listing(_) | State::Unreadable, Found::Folder) if listing(path) == self.state => None,
            (State::Listing(_), Found::Folder) => Some(ChangeKind::Names),
            (state, _) if *state != State::Unknown && *state == found.state(path) => None,
            _ => Some(ChangeKind::Contents),
        }
    }
}

impl Record {
    pub fn ran_with_other_gpus(&self) -> bool {
        self.gpus.as_ref().is_some_and(|gpus| gpus != gpus_and_drivers())
    }

    pub fn ran_on_other_host(&self) -> bool {
        self.host.as_ref().is_some_and(|host| *host != host_name())
    }

    /// Why the record cannot vouch for a pass in another run, in words that continue "it ...".
    pub fn objection_to_storing(&self) -> Option<String> {
        let left = || Some(format!("left $TMPDIR/{} for other tests", self.left_in_temporary.as_ref()?.display()));
        let unnamable = || {
            let mut all = self.inputs.iter().chain(&self.outputs).chain(&self.temporary);
            let path = all.find(|input| !input.is_storable()).map(|input| &input.path);
            let path = path.or(self.start_folder.as_ref().filter(|folder| folder.to_str().is_none()))?;
            Some(format!("used {}, whose name is not UTF-8", path.display()))
        };
        self.doubt.clone().or_else(left).or_else(unnamable)
    }

    /// For each file that it found in an `Output` folder, the scratch paths of the tests that may have left it there.
    pub fn scratch_paths_read(&self) -> impl Iterator<Item = PathBuf> {
        let is_leftover = |it: &&Input| it.state != State::Missing && it.path.iter().any(|name| name == "Output");
        let paths = self.inputs.iter().filter(is_leftover).flat_map(|input| input.path.ancestors());
        let shorter = |path: &PathBuf| path.extension().map(|_| path.with_extension(""));
        paths.flat_map(move |path| std::iter::successors(Some(path.to_owned()), shorter).skip(1))
    }

    /// Adds the records of other work.
    pub fn merge(&mut self, others: impl IntoIterator<Item = Record>) {
        for other in others {
            self.inputs.extend(other.inputs);
            self.outputs.extend(other.outputs);
            self.temporary.extend(other.temporary);
            self.left_in_temporary = self.left_in_temporary.take().or(other.left_in_temporary);
            self.start_folder = self.start_folder.take().or(other.start_folder);
            self.host = self.host.take().or(other.host);
            self.gpus = self.gpus.take().or(other.gpus);
            self.doubt = self.doubt.take().or(other.doubt);
        }
        self.sort();
    }

    pub(super) fn sort(&mut self) {
        for list in [&mut self.inputs, &mut self.outputs, &mut self.temporary] {
            list.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
            list.dedup();
        }
    }

    /// Gives the files that the work wrote the time that they would get if it ran now. Other tests may compare times.
    pub fn renew_outputs(&self, then: &Roots, now: &Roots) -> std::io::Result<()> {
        let mut written = self.outputs.iter().filter(|it| matches!(it.state, State::File(..)) && it.times.is_none());
        written
            .try_for_each(|it| rlit_os::open_regular_file(&then.moved(&it.path, now))?.set_modified(SystemTime::now()))
    }

    /// The first input or output that is not as recorded. The record was made under `then`.
    ///
    /// If the checkout has moved, rlit cannot tell whether the work would use a path's old or new place. So the new
    /// place must be as recorded, and the old one must be so too unless it is gone.
    pub fn first_change(&self, then: &Roots, now: &Roots) -> Option<Change> {
        self.inputs.iter().chain(&self.outputs).find_map(|input| {
            let moved = then.moved(&input.path, now);
            // The folders around a checkout do not move with it.
            if moved != input.path && input.state == State::MadeFolder && !then.contains(&input.path) {
                return None;
            }
            let at_old_place = || input.change_at(&input.path).filter(|change| change.kind != ChangeKind::Vanished);
            input.change_at(&moved).or_else(|| (moved != input.path).then(at_old_place)?)
        })
    }
}
