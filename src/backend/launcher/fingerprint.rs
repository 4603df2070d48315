//! A fingerprint of all that a compile depends on: its tools, their true flags, and the files that any pass reads.
//!
//! The files are found by observing the preprocessor. Where that is not possible, the compiler's own list of headers
//! is used, and is asked for again in every run, since it does not tell where a new header would be found first.

use super::split::Split;
use super::{attempt, command};
use crate::backend::toolchain::Driver;
use rlit_inputs::{Digest, Record, Recorder, Roots, Scope, State};
use rlit_os as os;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Variables that change a compile without showing in its flags.
const SILENT_VARIABLES: [&str; 4] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "SOURCE_DATE_EPOCH"];

/// Words with these in them differ in every run.
const RANDOM: [&str; 3] = ["-cuid=", "tmpxft_", "-fsycl-unique-prefix="];

/// The commands that the compiler driver would run.
struct Plan {
    digest: Digest,
    /// The programs and device libraries in them. Preprocessing uses only some of these.
    files: BTreeSet<PathBuf>,
}

/// What the last scan found. While its inputs are unchanged, another would find the same.
#[derive(Serialize, Deserialize)]
struct Notes {
    plan: Digest,
    record: Record,
}

/// Runs the compiler on the source with `flags`, keeping its temporary files in `scratch`. Gives its standard error.
fn ask(split: &Split, flags: &[&str], scratch: &Path) -> Option<String> {
    let mut compiler = command(split.common.iter().chain(&split.source));
    compiler.args(flags).arg("-o").arg(scratch.join("out")).env("TMPDIR", scratch);
    // Unlike -H, this has clang list what `-include` brings in too.
    compiler.env("CC_PRINT_HEADERS", "1");
    String::from_utf8(attempt(&mut compiler)?.1).ok()
}

fn plan(split: &Split, scratch: &Path) -> Option<Plan> {
    let printed = ask(split, &[if split.driver == Driver::Nvcc { "--dryrun" } else { "-###" }], scratch)?;
    let scratch_name = scratch.file_name()?.to_str()?;
    let is_stable = |word: &String| !word.contains(scratch_name) && !RANDOM.iter().any(|sign| word.contains(sign));
    let mut files = BTreeSet::from([which::which(&split.common[0]).ok()?]);
    let mut parts = Vec::from(SILENT_VARIABLES.map(|name| std::env::var_os(name).unwrap_or_default()));
    parts.extend([env!("CARGO_PKG_VERSION").into(), std::env::current_dir().ok()?.into()]);
    for line in printed.lines() {
        let line = line.trim_start_matches("#$");
        let words = shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]);
        files.extend(words.first().filter(|_| line.starts_with(' ')).and_then(|program| which::which(program).ok()));
        for word in words.into_iter().filter(is_stable) {
            files.extend(word.rsplit('=').next().map(PathBuf::from).filter(|path| path.is_file()));
            parts.push(word.into());
        }
    }
    Some(Plan { digest: Digest::of(parts.iter().map(|part| part.as_encoded_bytes())), files })
}

/// Preprocesses the source for the host and every device, and gives the headers that the compiler lists.
fn preprocess(split: &Split, scratch: &Path) -> Option<BTreeSet<PathBuf>> {
    // With -M, nvcc preprocesses for both sides; clang does so with -E.
    let flags: &[&str] = if split.driver == Driver::Nvcc { &["-M", "-Xcompiler", "-H"] } else { &["-E", "-H"] };
    let mut files = BTreeSet::from([PathBuf::from(split.source.last()?)]);
    for line in ask(split, flags, scratch)?.lines() {
        match line.split_once(' ').filter(|(depth, _)| !depth.is_empty() && depth.bytes().all(|b| b == b'.')) {
            Some((_, header)) => files.insert(header.into()),
            None => Path::new(line).is_file() && files.insert(line.into()),
        };
    }
    files.retain(|file| !file.starts_with(scratch));
    // A name that the compiler has escaped is not found, and so keeps the build from the cache.
    files.iter().all(|file| file.is_file()).then_some(files)
}

fn scan(split: &Split, plan: &Plan, scratch: &Path) -> Option<Record> {
    let recorder = Recorder::new(Scope::new(None, Some(scratch), &os::own_variables().collect()));
    let can_observe = os::check_observing().is_ok();
    let headers =
        if can_observe { recorder.observe(|| preprocess(split, scratch)) } else { preprocess(split, scratch) };
    headers?.iter().chain(&plan.files).for_each(|file| recorder.add(file));
    let notes = Notes { plan: plan.digest.clone(), record: recorder.finish() };
    if notes.record.doubt.is_some() {
        return None;
    }
    if can_observe {
        // Without notes, the next run merely scans again.
        let _ = fs::write(split.notes(), serde_json::to_vec(&notes).unwrap_or_default());
    }
    Some(notes.record)
}

fn last_scan(split: &Split, plan: &Plan) -> Option<Record> {
    let notes: Notes = serde_json::from_slice(&os::read_regular_file(&split.notes(), u64::MAX).ok()?).ok()?;
    let unchanged = || notes.record.first_change(&Roots::default(), &Roots::default()).is_none();
    (notes.plan == plan.digest && unchanged()).then_some(notes.record)
}

/// `None` if it cannot be told what the compile reads.
pub fn fingerprint(split: &Split) -> Option<Digest> {
    let scratch = tempfile::tempdir().ok()?;
    let plan = plan(split, scratch.path())?;
    let record = last_scan(split, &plan).or_else(|| scan(split, &plan, scratch.path()))?;
    let mut parts = vec![plan.digest.as_str().as_bytes()];
    for input in &record.inputs {
        match &input.state {
            State::File(contents, _) => {
                parts.extend([input.path.as_os_str().as_encoded_bytes(), contents.as_str().as_bytes()])
            }
            State::Link(target) => parts.extend([&input.path, target].map(|it| it.as_os_str().as_encoded_bytes())),
            _ => {}
        }
    }
    Some(Digest::of(parts))
}
