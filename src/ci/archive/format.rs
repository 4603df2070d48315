//! The archive on disk: a gzipped tar of `manifest.json` and then the files that it lists.
//!
//! No name in the tar is used as a path. A file goes into the `%T` of the run that unpacks it, under
//! a name from the manifest that cannot climb out. Links are neither written nor accepted.

use anyhow::{Context, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

/// Version 2 added `variant`, `roots`, `commands`, `variables` and `missed` to each build, and dropped `flags`.
const VERSION: u32 = 2;
const MANIFEST: &str = "manifest.json";
/// A build takes about 1 KiB of it.
const LARGEST_MANIFEST: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Manifest<Builds> {
    version: u32,
    builds: Builds,
}

/// One test, compiled for one backend and arch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Build {
    pub suite: String,
    pub path: String,
    pub backend: String,
    pub arch: String,
    /// The arch as the compiler was told it, if that says more than `arch`: `gfx90a:xnack+`.
    pub variant: Option<String>,
    /// `None` in version 1.
    pub roots: Option<Roots>,
    /// The lines that built it, with names in place of its roots. `None` if it had its verdict before it had lines.
    pub commands: Option<Vec<String>>,
    /// The SHA-256 of each variable that its config or a rule set.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// In version 1: the backend's flags, but for those that hold a path.
    #[serde(default, skip_serializing)]
    pub flags: Vec<String>,
    /// By its path from the suite's source root: the SHA-256 of each source, or a description of a link or a folder.
    pub sources: BTreeMap<String, String>,
    /// The files that the build looked for and did not find, named as the sources are. It is stale if one exists.
    #[serde(default)]
    pub missed: BTreeSet<String>,
    /// Why there are no files.
    pub unbuilt: Option<Unbuilt>,
    /// By their paths from `%T`: each file's SHA-256, or nothing for a folder.
    pub files: BTreeMap<String, Option<String>>,
}

/// Where the suite was on the machine that built it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Roots {
    /// The config file.
    pub config: String,
    pub source: String,
    pub exec: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unbuilt {
    pub code: String,
    pub log: String,
}

pub fn sha256(mut input: impl Read) -> io::Result<String> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(crate::ci::hex(&digest.finalize())),
            length => digest.update(&buffer[..length]),
        }
    }
}

fn member(build: usize, name: &str) -> String {
    format!("files/{build}/{name}")
}

/// Writes these builds, each with the folder where its files lie.
pub fn write(path: &Path, builds: &[(Build, PathBuf)], level: Compression) -> anyhow::Result<()> {
    let manifest = serde_json::to_vec_pretty(&Manifest {
        version: VERSION,
        builds: Vec::from_iter(builds.iter().map(|(build, _)| build)),
    })?;
    let write = |out: &mut dyn io::Write| {
        let mut tar = tar::Builder::new(GzEncoder::new(out, level));
        tar.mode(tar::HeaderMode::Deterministic);
        tar.sparse(false);
        let mut header = tar::Header::new_gnu();
        header.set_size(manifest.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, MANIFEST, &manifest[..])?;
        for (index, (build, folder)) in builds.iter().enumerate() {
            for (name, _) in build.files.iter().filter(|(_, hash)| hash.is_some()) {
                let mut file = File::open(folder.join(name))?;
                tar.append_file(member(index, name), &mut file)?;
            }
        }
        tar.into_inner()?.finish().map(drop)
    };
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| rlit_os::write_atomically(path, write))
        .with_context(|| format!("cannot write the archive {}", path.display()))
}

/// An archive whose whole content matches its manifest.
pub struct Archive {
    pub path: PathBuf,
    pub version: u32,
    pub builds: Vec<Build>,
}

type Member<'a> = tar::Entry<'a, GzDecoder<File>>;

impl Archive {
    /// Reads all of it and writes nothing, so that a damaged archive leaves no trace.
    pub fn open(path: &Path) -> anyhow::Result<Archive> {
        let shown = path.display();
        let file = File::open(path).with_context(|| format!("cannot read the archive {shown}"))?;
        match verify(file) {
            Ok(Ok(Manifest { version, builds })) => Ok(Archive { path: path.to_owned(), version, builds }),
            Ok(Err(version)) => bail!(
                "the archive {shown} has format version {version}, and this rlit reads up to {VERSION}: \
                 build and run with the same rlit"
            ),
            Err(error) => {
                Err(error
                    .context(format!("the archive {shown} is damaged, or was not written by rlit --mode build-only")))
            }
        }
    }

    /// Puts the files of each wanted build into each of its folders, where none of their names may be in use.
    pub fn unpack(&self, wanted: &HashMap<usize, Vec<PathBuf>>) -> anyhow::Result<()> {
        let mut places: HashMap<String, Vec<PathBuf>> = HashMap::new();
        for (&index, folders) in wanted {
            for (name, hash) in &self.builds[index].files {
                for path in folders.iter().map(|folder| folder.join(name)) {
                    let folder = path.parent().filter(|_| hash.is_some()).unwrap_or(&path);
                    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
                    if hash.is_some() {
                        places.entry(member(index, name)).or_default().push(path);
                    }
                }
            }
        }

        let mut tar = tar::Archive::new(GzDecoder::new(File::open(&self.path)?));
        tar.set_preserve_mtime(false);
        for entry in tar.entries()? {
            let mut entry = entry?;
            if let Some([first, others @ ..]) = places.remove(&name_of(&entry)?).as_deref() {
                entry.unpack(first)?;
                for other in others {
                    fs::copy(first, other).with_context(|| format!("cannot write {}", other.display()))?;
                }
            }
        }
        ensure!(places.is_empty(), "it changed while it was read");
        Ok(())
    }
}

/// The manifest, or the version of an archive in a format that this rlit does not know.
fn verify(file: File) -> anyhow::Result<Result<Manifest<Vec<Build>>, u32>> {
    let mut tar = tar::Archive::new(GzDecoder::new(file));
    let mut entries = tar.entries()?;
    let first = entries.next().context("it is empty")??;
    ensure!(name_of(&first)? == MANIFEST, "it does not start with {MANIFEST}");
    let mut text = Vec::new();
    first.take(LARGEST_MANIFEST).read_to_end(&mut text)?;
    let Manifest::<serde::de::IgnoredAny> { version, .. } = serde_json::from_slice(&text)?;
    if !(1..=VERSION).contains(&version) {
        return Ok(Err(version));
    }
    let Manifest::<Vec<Build>> { builds, .. } = serde_json::from_slice(&text)?;

    let mut expected = BTreeMap::new();
    for (index, build) in builds.iter().enumerate() {
        ensure!(version == 1 || build.roots.is_some(), "{:?} has no roots", build.path);
        for (name, hash) in &build.files {
            ensure!(stays_inside(name), "the name {name:?} leads outside its folder");
            if let Some(hash) = hash {
                expected.insert(member(index, name), hash);
            }
        }
    }
    for entry in entries {
        let entry = entry?;
        let name = name_of(&entry)?;
        let Some(hash) = expected.remove(&name) else {
            bail!("it holds {name:?}, which its manifest does not list");
        };
        ensure!(sha256(entry)? == *hash, "{name:?} does not match its checksum");
    }
    if let Some(name) = expected.keys().next() {
        bail!("it lacks {name:?}");
    }
    // gzip's own checksum, which covers the manifest, comes last.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    Ok(Ok(Manifest { version, builds }))
}

fn name_of(entry: &Member<'_>) -> anyhow::Result<String> {
    let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
    let plain = entry.header().entry_type().is_file() && !name.ends_with('/');
    ensure!(plain, "{name:?} is a link or special file");
    Ok(name)
}

fn stays_inside(name: &str) -> bool {
    let mut parts = Path::new(name).components();
    !name.is_empty() && parts.all(|part| matches!(part, Component::Normal(_)))
}
