//! The folder of `--cache`: one compressed file for each instance or test program, which holds its last few passes.
//!
//! A file is replaced in one step and has a checksum, so runs need no lock, and a damaged file is simply a miss.

use super::record::Record;
use super::roots::Roots;
use super::state::Digest;
use super::temporary;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use rlit_base::units::Bytes;
use rlit_os as os;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Each version of the format has its own folder, so that different releases can share one cache.
const VERSION: u32 = 2;

/// How many passes of one instance are kept, so that switching between branches or configs finds them again.
const PASSES_KEPT: usize = 4;

/// No entry is larger than this once it is unpacked.
const LARGEST_ENTRY: u64 = 256 << 20;

/// All that decides a test's result apart from files, by names that a user understands: `the variable PATH`.
/// Only digests are kept, since variables may hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings(BTreeMap<String, Digest>);

impl Settings {
    /// A name may be given several values.
    pub fn add(&mut self, name: &str, value: &[u8]) {
        let earlier = self.0.get(name).map_or("", Digest::as_str);
        self.0.insert(name.to_owned(), Digest::of([earlier.as_bytes(), value]));
    }

    fn differences<'a>(&'a self, other: &'a Settings) -> impl Iterator<Item = &'a String> {
        let names: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        names.into_iter().filter(|name| self.0.get(*name) != other.0.get(*name))
    }
}

/// What an instance is about to do, and where.
#[derive(Clone, Debug)]
pub struct Key {
    pub name: String,
    pub settings: Settings,
    pub roots: Roots,
    /// The temporary folder of this run.
    pub temporary: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    name: String,
    /// Newest first.
    passes: Vec<StoredPass>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    pub record: Record,
    /// The paths of the cases that are reported in place of the instance, if any are. All of them passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cases: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct StoredPass {
    settings: Settings,
    roots: Roots,
    pass: Pass,
}

impl StoredPass {
    /// Why this pass does not vouch for the instance as it is now.
    fn objection(&self, key: &Key) -> Option<String> {
        if let Some(name) = self.settings.differences(&key.settings).next() {
            return Some(format!("{name} changed"));
        }
        let record = &self.pass.record;
        let started_elsewhere =
            |then: &PathBuf| std::env::current_dir().ok() != Some(self.roots.moved(then, &key.roots));
        let reason = if let Some(doubt) = &record.doubt {
            return Some(format!("when it last passed, it {doubt}"));
        } else if record.ran_with_other_gpus() {
            "the machine's GPUs or their driver changed"
        } else if record.ran_on_other_host() {
            "the host name changed"
        } else if record.start_folder.as_ref().is_some_and(started_elsewhere) {
            "the current folder changed"
        } else if key.temporary.is_none() && !record.temporary.is_empty() {
            "it has no temporary folder"
        } else {
            let in_temporary = || temporary::first_change(&record.temporary, key.temporary.as_ref()?);
            return record.first_change(&self.roots, &key.roots).or_else(in_temporary).map(|it| it.to_string());
        };
        Some(reason.to_owned())
    }
}

pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// Touches nothing: the folder is made when the first pass is stored.
    pub fn new(folder: &Path) -> Store {
        Store { folder: folder.to_owned() }
    }

    fn path(&self, version: u32, name: &str) -> PathBuf {
        let digest = Digest::of([name]);
        let (start, rest) = digest.as_str().split_at(2);
        self.folder.join(format!("v{version}/{start}/{rest}.json.gz"))
    }

    fn read(&self, version: u32, name: &str) -> io::Result<Vec<StoredPass>> {
        let mut text = Vec::new();
        GzDecoder::new(os::open_regular_file(&self.path(version, name))?).take(LARGEST_ENTRY).read_to_end(&mut text)?;
        let entry: Entry = serde_json::from_slice(&text)?;
        (entry.version == version && entry.name == name)
            .then_some(entry.passes)
            .ok_or(io::ErrorKind::InvalidData.into())
    }

    fn find_stored(&self, key: &Key) -> Result<StoredPass, String> {
        const NO_PASS: &str = "the cache has no pass of it";
        let has_older = || (1..VERSION).any(|version| self.read(version, &key.name).is_ok());
        let mut passes = self.read(VERSION, &key.name).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if has_older() => "its pass is from an earlier release, which observed less",
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => NO_PASS,
            _ => "its entry in the cache is damaged",
        })?;
        // The reason comes from the newest of the passes that are most alike.
        passes.sort_by_cached_key(|stored| stored.settings.differences(&key.settings).count());
        let mut reason = None;
        for stored in passes {
            match stored.objection(key) {
                Some(objection) => reason = reason.or(Some(objection)),
                None => return Ok(stored),
            }
        }
        Err(reason.unwrap_or(NO_PASS.to_owned()))
    }

    /// A pass with the same settings and inputs as now, or else the reason why the instance must run.
    pub fn find(&self, key: &Key) -> Result<Pass, String> {
        self.find_stored(key).map(|stored| stored.pass)
    }

    /// Like [`Store::find`], for a pass that is to stand in for running the instance now.
    pub fn take(&self, key: &Key) -> Result<Pass, String> {
        let StoredPass { roots, pass, .. } = self.find_stored(key)?;
        let renewed = pass.record.renew_outputs(&roots, &key.roots);
        renewed.map_err(|error| format!("a file that it writes cannot be given a new time: {error}"))?;
        self.mark_used(key);
        Ok(pass)
    }

    /// Makes the instance's entry the last that `trim` would remove.
    fn mark_used(&self, key: &Key) {
        // A cache that may only be read is still of use.
        let _ =
            os::open_regular_file(&self.path(VERSION, &key.name)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// Stores a pass. A record that is in doubt is kept only to explain why the instance runs again.
    pub fn add(&self, key: &Key, Pass { mut record, cases }: Pass) -> io::Result<()> {
        if let Some(doubt) = record.objection_to_storing() {
            record = Record { doubt: Some(doubt), ..Record::default() };
        }
        let mut passes = self.read(VERSION, &key.name).unwrap_or_default();
        passes.retain(|stored| stored.pass.record.doubt.is_none());
        passes.insert(
            0,
            StoredPass { settings: key.settings.clone(), roots: key.roots.clone(), pass: Pass { record, cases } },
        );
        passes.truncate(PASSES_KEPT);

        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&serde_json::to_vec(&Entry { version: VERSION, name: key.name.clone(), passes })?)?;
        let (packed, path) = (packed.finish()?, self.path(VERSION, &key.name));
        let folder = path.parent().unwrap_or(&self.folder);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new().suffix(".draft").make_in(folder, |it| fs::File::create_new(it))?;
        draft.write_all(&packed)?;
        draft.persist(path).map(drop).map_err(|failed| failed.error)
    }

    /// Removes all passes of the instance.
    pub fn forget(&self, name: &str) {
        // It may have none.
        let _ = fs::remove_file(self.path(VERSION, name));
    }

    /// Removes the entries that were used longest ago until the rest fit in `limit`, and the drafts of killed runs.
    pub fn trim(&self, limit: Bytes) {
        const DRAFT_LIFE: std::time::Duration = std::time::Duration::from_secs(3600);
        let mut entries = Vec::new();
        let of_version =
            |version| walkdir::WalkDir::new(self.folder.join(format!("v{version}"))).min_depth(2).max_depth(2);
        for file in (1..=VERSION).flat_map(of_version).flatten() {
            let Ok(found) = file.metadata() else { continue };
            let (name, used) = (file.file_name().to_string_lossy(), found.modified().unwrap_or(SystemTime::UNIX_EPOCH));
            if name.ends_with(".json.gz") {
                entries.push((std::cmp::Reverse(used), found.len(), file.into_path()));
            } else if name.ends_with(".draft") && used.elapsed().is_ok_and(|age| age > DRAFT_LIFE) {
                let _ = fs::remove_file(file.path());
            }
        }
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries {
            total += size;
            if total > limit.0 {
                // Another run may have removed it already.
                let _ = fs::remove_file(path);
            }
        }
    }
}
