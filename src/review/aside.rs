//! Keeps a copy of the log and the files of each failed attempt, before another attempt or run can write over them.

use crate::event::InstanceId;
use crate::format::{self, Instance, Member};
use crate::store;
use crate::tasks::batches::Entry;
use parking_lot::Mutex;
use rlit_base::diag;
use rlit_base::text::count;
use rlit_verdict::{Attempt, Verdict};
use std::collections::{HashMap, VecDeque};
use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

/// What one run keeps, and what it keeps of one test or attempt.
const MOST_ATTEMPTS: u32 = 100;
const MOST_BYTES: u64 = 256 << 20;
const MOST_ATTEMPTS_OF_A_TEST: u32 = 10;
const MOST_BYTES_OF_AN_ATTEMPT: u64 = 64 << 20;
const MOST_FILES: usize = 200;

/// The folder in which a test starts may be a whole build tree, so only this many names near its top are looked at.
const MOST_NAMES: usize = 3000;
/// What is written in these is not the failed test's own.
const NOT_SEARCHED: [&str; 4] = ["Output", "CMakeFiles", "Testing", "__pycache__"];

/// The clock that stamps files may lag by this much.
const STAMP_LAG: Duration = Duration::from_millis(10);

const LOG: &str = "rlit.log";

#[derive(Default)]
pub struct Aside {
    /// The run's entry in the store. `None` if it could not be made.
    folder: OnceLock<Option<PathBuf>>,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    attempts: u32,
    bytes: u64,
    of_test: HashMap<InstanceId, u32>,
}

struct Found {
    path: PathBuf,
    /// Its path among the kept files.
    name: PathBuf,
    about: Metadata,
}

impl Aside {
    /// Keeps an attempt that began `ago`, if it failed unexpectedly. It then records where its files are.
    pub fn keep(&self, entry: &Entry<'_>, attempt: &mut Attempt, ago: Duration, options: &format::Options) {
        let Member { instance, job } = entry.member();
        let is_known = attempt.extra.as_ref().is_some_and(|extra| extra.is_known_failure);
        if !attempt.verdict().is_failure()
            || is_known
            || (job.expected().failure && *attempt.verdict() == Verdict::Fail)
        {
            return;
        }
        let Some(folder) = self.folder_for(entry) else { return };
        let began = SystemTime::now() - ago - STAMP_LAG;
        let is_new = |found: &Found| found.about.modified().is_ok_and(|written| written >= began);
        let mut files = scratch_files(instance);
        let start = job.work.folder(&instance.test);
        let mut written = Vec::from_iter(below(&start, "", |_| true).into_iter().filter(is_new));
        written.extend(options.temporary.path().into_iter().flat_map(|it| below(it, "tmp", |_| true)).filter(is_new));
        // The small files go first, so that one large file does not cost the rest their place.
        [&mut files, &mut written].into_iter().for_each(|files| files.sort_by_key(|file| file.about.len()));
        files.append(&mut written);

        let mut room = MOST_BYTES_OF_AN_ATTEMPT;
        let mut copy = |file: &&Found| self.copy(file, &folder, &mut room).is_ok();
        let kept = files.iter().take(MOST_FILES).filter(&mut copy).count();
        if !files.is_empty() {
            let name = Some(folder.to_string_lossy().into());
            let cases = attempt.extra_mut().cases.iter_mut().filter(|case| case.verdict().is_failure());
            cases.for_each(|case| case.last.extra_mut().kept_in.clone_from(&name));
            attempt.extra_mut().kept_in = name;
        }
        if self.spend(attempt.output.len() as u64) {
            let mut heading = format!("{}: {}\n", attempt.verdict().code(), instance.name());
            if kept < files.len() {
                heading += &format!("Beyond the limits, and so not kept: {}\n", count(files.len() - kept, "file"));
            }
            let _ = store::create_file(&folder.join(LOG), None, &mut heading.as_bytes().chain(&attempt.output[..]));
        }
    }

    /// `003-scan.hip`, unless too many attempts are kept already.
    fn folder_for(&self, entry: &Entry<'_>) -> Option<PathBuf> {
        let number = {
            let Spent { attempts, of_test, .. } = &mut *self.spent.lock();
            let of_test = of_test.entry(entry.id).or_default();
            if *attempts == MOST_ATTEMPTS || *of_test == MOST_ATTEMPTS_OF_A_TEST {
                return None;
            }
            (*attempts, *of_test) = (*attempts + 1, *of_test + 1);
            *attempts
        };
        let warn = |error: &io::Error| diag::warn(format_args!("cannot keep the files of failed tests: {error}"));
        let of_run = self.folder.get_or_init(|| store::new_failures_folder().inspect_err(warn).ok()).as_ref()?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let name = entry.instance.test.path.replace(|c| !is_plain(c), "-");
        Some(of_run.join(format!("{number:03}-{}", &name[name.len().saturating_sub(80)..])))
    }

    /// Whether the run may keep this many more bytes.
    fn spend(&self, bytes: u64) -> bool {
        let spent = &mut self.spent.lock().bytes;
        let has_room = bytes <= MOST_BYTES - *spent;
        *spent += if has_room { bytes } else { 0 };
        has_room
    }

    fn copy(&self, file: &Found, folder: &Path, room: &mut u64) -> io::Result<u64> {
        let size = file.about.len();
        if size > *room || !self.spend(size) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        *room -= size;
        let source: File = rlit_os::open_regular_file(&file.path)?;
        store::create_file(&folder.join(&file.name), Some(&file.about), &mut source.take(size))
    }
}

/// The test's `%t` files, whenever they were written, and the files that hold the whole of its cut output.
fn scratch_files(instance: &Instance) -> Vec<Found> {
    let start = format!("{}.", instance.file_name());
    let is_its_own =
        |name: &str| name.strip_prefix(&start).is_some_and(|rest| rest.starts_with("tmp") || rest.contains("rlit-"));
    // A Python format knows nothing of targets.
    let folders = [instance.scratch().with_file_name(""), instance.test.exec_path().with_file_name("Output")];
    let folder = folders.iter().find(|folder| folder.is_dir());
    folder.map(|folder| below(folder, "", is_its_own)).unwrap_or_default()
}

/// The plain files below those names in `top` that it `takes`, nearest first. Their new names start with `prefix`.
fn below(top: &Path, prefix: &str, takes: impl Fn(&str) -> bool) -> Vec<Found> {
    let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_taken = |entry: &DirEntry| takes(&entry.file_name().to_string_lossy());
    let mut waiting = VecDeque::from_iter(list(top).filter(is_taken).take(MOST_NAMES));
    let (mut files, mut seen) = (Vec::new(), waiting.len());
    while let Some(entry) = waiting.pop_front() {
        let (name, path) = (entry.file_name(), entry.path());
        let is_hidden = name.as_encoded_bytes().starts_with(b".") || NOT_SEARCHED.iter().any(|it| name == *it);
        match entry.metadata() {
            Ok(about) if about.is_file() && !is_hidden => {
                let name = Path::new(prefix).join(path.strip_prefix(top).unwrap_or(name.as_ref()));
                files.push(Found { path, name, about });
            }
            Ok(about) if about.is_dir() && !is_hidden && seen < MOST_NAMES => {
                let before = waiting.len();
                waiting.extend(list(&path).take(MOST_NAMES - seen));
                seen += waiting.len() - before;
            }
            _ => {}
        }
    }
    files
}
