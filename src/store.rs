//! The user's own folder in which runs leave their results, and the files of their failures.
//!
//! It lies outside the suite, which may be shared, read-only or about to be deleted. Logs can hold secrets, so only
//! its owner can read any of it.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

/// Beyond these, the oldest entries go when a new one is made.
const MOST_ENTRIES: usize = 100;
const MOST_BYTES: u64 = 1 << 30;

/// The names of the two kinds of entry start so. Nothing else in the folder is ever removed.
pub const RESULTS: &str = "results-";
pub const FAILURES: &str = "failures-";

/// The usual place, and then one for a user with no home to write in.
pub fn places() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = variable("XDG_STATE_HOME").or_else(|| match cfg!(windows) {
        true => variable("LOCALAPPDATA"),
        false => Some(variable("HOME")?.join(".local/state")),
    });
    let fallback = std::iter::once_with(|| std::env::temp_dir().join(format!("rlit-kept-{}", private::user())));
    state.map(|state| state.join("rlit")).into_iter().chain(fallback)
}

fn is_own_folder(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir() && private::is_own(&found))
}

/// The entries whose names start with `kind`, newest first.
pub fn entries(kind: &str) -> Vec<PathBuf> {
    let found = places().filter(|place| is_own_folder(place)).flat_map(fs::read_dir).flatten().flatten();
    let found = found.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(kind.as_bytes()));
    newest_first(found.map(|entry| entry.path()).collect())
}

fn newest_first(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort_by_cached_key(|path| std::cmp::Reverse(path.symlink_metadata().and_then(|it| it.modified()).ok()));
    paths
}

/// Makes room for a new entry, and has `create` make it in the first place where that works.
fn add<T>(name: &str, create: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let (mut size, old) = (0, newest_first([RESULTS, FAILURES].map(entries).concat()));
    for (count, entry) in old.iter().enumerate() {
        let files = walkdir::WalkDir::new(entry).into_iter().flatten();
        size += files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>();
        if count + 1 >= MOST_ENTRIES || size > MOST_BYTES {
            let _ = fs::remove_file(entry).or_else(|_| fs::remove_dir_all(entry));
        }
    }
    let mut outcome = Err(io::Error::other("no folder of the user's own can be made"));
    for place in places() {
        // Under `sudo`, the home may be another user's.
        let nearest = place.ancestors().find_map(|folder| folder.metadata().ok());
        let may_create =
            !place.ends_with("rlit") || nearest.is_some_and(|it| private::is_own(&it) || private::is_shared(&it));
        if may_create && create_folder(&place).is_ok() && is_own_folder(&place) && private::restrict(&place).is_ok() {
            outcome = outcome.or_else(|_| create(&place.join(name)));
        }
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Opens the entry `name` for writing, as it is, and gives its size.
pub fn open_file(name: &str) -> io::Result<(File, u64)> {
    let open = |path: &Path, create| {
        let file = private::options().write(true).create(create).open(path)?;
        let found = file.metadata()?;
        if private::is_own(&found) { Ok((file, found.len())) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    };
    // Nearly every run finds its file in the usual place, and then needs no other look at the folder.
    let usual = places().next().filter(|place| place.ends_with("rlit"));
    usual.and_then(|place| open(&place.join(name), false).ok()).map_or_else(|| add(name, |path| open(path, true)), Ok)
}

/// A new entry for the failures of one run.
pub fn new_failures_folder() -> io::Result<PathBuf> {
    let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string().replace(':', "");
    add(&format!("{FAILURES}{time}-{:06x}", fastrand::u32(..1 << 24)), |path| create_folder(path).map(|()| path.into()))
}

/// Makes a folder, and those above it, for the owner alone.
pub fn create_folder(path: &Path) -> io::Result<()> {
    private::folders().recursive(true).create(path)
}

/// Writes a new file for the owner alone. It can be run if the file that it is `like` can.
pub fn create_file(path: &Path, like: Option<&Metadata>, content: &mut dyn io::Read) -> io::Result<u64> {
    create_folder(&path.with_file_name(""))?;
    let written = io::copy(content, &mut private::options().write(true).create_new(true).open(path)?)?;
    if like.is_some_and(rlit_os::is_executable) {
        private::restrict(path)?;
    }
    Ok(written)
}

#[cfg(unix)]
mod private {
    use std::fs::{DirBuilder, Metadata, OpenOptions, Permissions};
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};

    pub fn user() -> u32 {
        rustix::process::geteuid().as_raw()
    }

    pub fn is_own(found: &Metadata) -> bool {
        found.uid() == user()
    }

    /// Whether it is a folder for everyone, as `/tmp` is.
    pub fn is_shared(found: &Metadata) -> bool {
        found.mode() & 0o1000 != 0
    }

    /// Lets the owner do anything with it, and others nothing.
    pub fn restrict(path: &std::path::Path) -> std::io::Result<()> {
        std::fs::set_permissions(path, Permissions::from_mode(0o700))
    }

    pub fn options() -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(0o600);
        options
    }

    pub fn folders() -> DirBuilder {
        let mut builder = DirBuilder::new();
        builder.mode(0o700);
        builder
    }
}

/// Here both places lie in the user's profile, whose permissions new files inherit.
#[cfg(not(unix))]
mod private {
    use std::fs::{DirBuilder, Metadata, OpenOptions};

    pub fn user() -> u32 {
        0
    }

    pub fn is_own(_: &Metadata) -> bool {
        true
    }

    pub fn is_shared(_: &Metadata) -> bool {
        false
    }

    pub fn restrict(_: &std::path::Path) -> std::io::Result<()> {
        Ok(())
    }

    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    pub fn folders() -> DirBuilder {
        DirBuilder::new()
    }
}
