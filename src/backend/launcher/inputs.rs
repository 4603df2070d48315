//! A fingerprint of all that a compile depends on: its tools, their true flags, and the files that any pass reads.

use super::split::Split;
use super::{attempt, command};
use crate::backend::toolchain::Driver;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

/// Variables that change a compile without showing in its flags.
const SILENT_VARIABLES: [&str; 4] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "SOURCE_DATE_EPOCH"];

/// Words with these in them differ in every run.
const RANDOM: [&str; 3] = ["-cuid=", "tmpxft_", "-fsycl-unique-prefix="];

#[derive(Clone, Default)]
struct Hash(Sha256);

impl Hash {
    fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    fn add_name(&mut self, name: impl AsRef<OsStr>) {
        self.add(name.as_ref().as_encoded_bytes());
    }

    /// A large program is known by its size and time; a script, which may be edited within one tick, by its text.
    fn add_tool(&mut self, file: &Path) {
        match fs::metadata(file) {
            Ok(about) if about.is_file() && about.len() < 1 << 17 => self.add(fs::read(file).unwrap_or_default()),
            Ok(about) if about.is_file() => self.add(format!("{} {:?}", about.len(), about.modified().ok())),
            _ => {}
        }
    }

    fn text(self) -> String {
        self.0.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Runs the compiler on the source with `flags`, keeping its temporary files in `scratch`. Gives its standard error.
fn ask(split: &Split, flags: &[&str], scratch: &Path) -> Option<String> {
    let mut compiler = command(split.common.iter().chain(&split.source));
    compiler.args(flags).arg("-o").arg(scratch.join("out")).env("TMPDIR", scratch);
    // Unlike -H, this has clang list what `-include` brings in too.
    compiler.env("CC_PRINT_HEADERS", "1");
    String::from_utf8(attempt(&mut compiler)?.1).ok()
}

/// Hashes the commands that the driver would run, and the programs and libraries in them. Gives the folders in them.
fn add_plan(hash: &mut Hash, split: &Split, scratch: &Path) -> Option<BTreeSet<PathBuf>> {
    let plan = ask(split, &[if split.driver == Driver::Nvcc { "--dryrun" } else { "-###" }], scratch)?;
    let own = scratch.file_name()?.to_str()?;
    let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
    for line in plan.lines() {
        let line = line.trim_start_matches("#$");
        let words = shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]);
        files.extend(words.first().filter(|_| line.starts_with(' ')).and_then(|program| which::which(program).ok()));
        for word in words.iter().filter(|word| !word.contains(own) && !RANDOM.iter().any(|sign| word.contains(sign))) {
            hash.add(word);
            let path = Path::new(word.strip_prefix("-I").or(word.rsplit('=').next())?);
            if path.is_dir() { &mut folders } else { &mut files }.insert(path.to_owned());
        }
    }
    files.insert(which::which(&split.common[0]).ok()?);
    files.iter().for_each(|file| hash.add_tool(file));
    Some(folders)
}

/// The source and every header that a host or device pass reads.
fn scan(split: &Split, scratch: &Path) -> Option<BTreeSet<PathBuf>> {
    // With -M, nvcc preprocesses for both sides; clang does so with -E.
    let flags: &[&str] = if split.driver == Driver::Nvcc { &["-M", "-Xcompiler", "-H"] } else { &["-E", "-H"] };
    let listed = ask(split, flags, scratch)?;
    let mut files = BTreeSet::from([PathBuf::from(split.source.last()?)]);
    for line in listed.lines() {
        match line.split_once(' ').filter(|(depth, _)| !depth.is_empty() && depth.bytes().all(|b| b == b'.')) {
            // A name that the compiler has escaped will fail to open, and so keeps the build from the cache.
            Some((_, header)) => files.insert(header.into()),
            None => Path::new(line).is_file() && files.insert(line.into()),
        };
    }
    files.retain(|file| !file.starts_with(scratch));
    Some(files)
}

/// The fingerprint of these files, and a stamp that also changes when a new header could be found in place of one.
fn measure(
    mut hash: Hash,
    files: &BTreeSet<PathBuf>,
    searched: &BTreeSet<PathBuf>,
    own: &Path,
) -> Option<(String, String)> {
    for file in files {
        hash.add_name(file);
        hash.add(fs::read(file).ok()?);
    }
    let mut stamp = hash.clone();
    let holding = files.iter().filter_map(|file| file.parent());
    let folders: BTreeSet<&Path> = holding.chain(searched.iter().map(PathBuf::as_path)).collect();
    for folder in folders {
        let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        let names: BTreeSet<OsString> = entries.map(|entry| entry.file_name()).collect();
        // Neither rlit's own hidden files nor what this build writes can be a header.
        let own = own.file_name()?.as_encoded_bytes();
        let foreign =
            |name: &&OsString| !name.as_encoded_bytes().starts_with(b".") && !name.as_encoded_bytes().starts_with(own);
        names.iter().filter(foreign).for_each(|name| stamp.add_name(name));
    }
    Some((hash.text(), stamp.text()))
}

/// `None` if the compiler will not tell what it reads.
pub fn fingerprint(split: &Split) -> Option<String> {
    let scratch = tempfile::tempdir().ok()?;
    let mut hash = Hash::default();
    hash.add(env!("CARGO_PKG_VERSION"));
    SILENT_VARIABLES.iter().for_each(|name| hash.add_name(std::env::var_os(name).unwrap_or_default()));
    let searched = add_plan(&mut hash, split, scratch.path())?;

    // While the files that were read last time are unchanged, so is the list of them, and the scan can be spared.
    let notes = fs::read_to_string(split.notes()).unwrap_or_default();
    let mut lines = notes.lines();
    if let Some(old_stamp) = lines.next()
        && let Some((fingerprint, stamp)) =
            measure(hash.clone(), &lines.map(PathBuf::from).collect(), &searched, &split.output)
        && stamp == old_stamp
    {
        return Some(fingerprint);
    }
    let files = scan(split, scratch.path())?;
    let (fingerprint, stamp) = measure(hash, &files, &searched, &split.output)?;
    let notes = files.iter().fold(stamp, |notes, file| format!("{notes}\n{}", file.display()));
    let _ = fs::write(split.notes(), notes);
    Some(fingerprint)
}
