//! The places whose files are not ordinary inputs: a test's own scratch files, temporary folders, and tools' caches.

use rlit_os::{Env, real_path};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Files and folders in which tools keep results that they could compute again. Such a tool still looks at its real inputs.
const CACHE_NAMES: [&str; 4] = ["__pycache__", ".nv", ".ccache", "ccache-tmp"];
const CACHES_IN_DOT_CACHE: [&str; 5] = ["ccache", "pocl", "comgr", "libsycl_cache", "neo_compiler_cache"];
const CACHE_VARIABLES: [&str; 5] =
    ["CCACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "AMD_COMGR_CACHE_DIR", "SYCL_CACHE_DIR"];

const OF_RLIT: [&str; 2] = [".rlit-tools", ".lit_test_times.txt"];

/// Sockets of the system's own services for user names, logs and GPU drivers, which libraries use unasked.
const SYSTEM_SERVICES: [&str; 5] = [
    "/run/nscd",
    "/run/systemd/userdb",
    "/run/systemd/journal",
    "/run/nvidia-persistenced",
    "/run/nvidia-fabricmanager",
];

const SHARED_TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// All paths in it are free of links.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The test's scratch files are this path with a dot and any ending, as `%t` is.
    scratch: Option<PathBuf>,
    /// A folder that exists for this run only.
    temporary: Option<PathBuf>,
    /// The folder for temporary files that the test's environment names.
    shared_temporary: Option<PathBuf>,
    caches: Vec<PathBuf>,
    /// The folder in which rlit was started, if the test's programs start there too.
    start_folder: Option<PathBuf>,
}

/// Whether the kernel makes up what is at `path`, so that it describes the moment and not the test's inputs.
pub fn is_virtual(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    [b"/proc/".as_slice(), b"/sys/", b"/dev/"].iter().any(|start| bytes.starts_with(start))
        && !bytes.starts_with(b"/dev/shm/")
}

fn has_part(path: &Path, part: &str) -> bool {
    memchr::memmem::find(path.as_os_str().as_encoded_bytes(), part.as_bytes()).is_some()
}

/// Like [`Path::starts_with`], but quick to say no.
fn is_within(path: &Path, folder: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(folder.as_os_str().as_encoded_bytes()) && path.starts_with(folder)
}

fn is_among(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|it| name == *it)
}

/// Whether rlit gives such names to its own files in the run's temporary folder.
pub fn is_temporary_name_of_rlit(name: &OsStr) -> bool {
    [".tmp", "rlit", ".rlit"].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

pub fn is_system_service(socket: &Path) -> bool {
    SYSTEM_SERVICES.iter().any(|folder| socket.starts_with(folder))
}

impl Scope {
    /// `scratch` is `%t` without `.tmp`, `temporary` is the run's own temporary folder, and `env` is the test's.
    pub fn new(scratch: Option<&Path>, temporary: Option<&Path>, env: &Env) -> Scope {
        let folder = |name: &str| env.get(OsStr::new(name)).map(Path::new).filter(|it| it.is_absolute()).map(real_path);
        let scratch = scratch.map(real_path);
        // A cache that is pointed at the project itself must not hide the sources.
        let is_apart = |cache: &PathBuf| !scratch.as_ref().is_some_and(|scratch| scratch.starts_with(cache));
        Scope {
            temporary: temporary.map(real_path),
            shared_temporary: folder("TMPDIR"),
            caches: CACHE_VARIABLES.into_iter().filter_map(folder).filter(is_apart).collect(),
            start_folder: None,
            scratch,
        }
    }

    /// For a test whose programs start in rlit's own current folder.
    pub fn started_here(self) -> Scope {
        Scope { start_folder: std::env::current_dir().ok(), ..self }
    }

    pub(super) fn start_folder(&self) -> Option<&Path> {
        self.start_folder.as_deref()
    }

    /// Whether a program could have got `path` from the folder in which it started: they share a folder other than `/`.
    pub(super) fn may_come_from_start_folder(&self, path: &Path) -> bool {
        self.start_folder.as_ref().is_some_and(|start| {
            let top = start.iter().nth(1);
            (top.is_none() || top == path.iter().nth(1)) && !self.is_temporary(path)
        })
    }

    /// Whether nothing about `path` is recorded, whoever uses it.
    pub(super) fn ignores(&self, path: &Path) -> bool {
        is_virtual(path) || (has_part(path, "/.") && path.iter().any(|name| is_among(&OF_RLIT, name)))
    }

    /// The folder of the tool's cache that holds `path`.
    pub(super) fn tool_cache<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        // This spares most paths the search.
        if self.caches.is_empty() && !has_part(path, "cache") && !has_part(path, "/.nv") {
            return None;
        }
        path.ancestors().find(|folder| {
            let name = folder.file_name().unwrap_or_default();
            is_among(&CACHE_NAMES, name)
                || (is_among(&CACHES_IN_DOT_CACHE, name) && folder.parent().is_some_and(|it| it.ends_with(".cache")))
                || self.is_chosen(folder)
        })
    }

    /// Whether a variable names `folder` as a tool's cache.
    pub(super) fn is_chosen(&self, folder: &Path) -> bool {
        self.caches.iter().any(|cache| cache.as_os_str() == folder.as_os_str())
    }

    /// The folders above a tool's cache that the tool makes when they are missing.
    pub(super) fn made_around<'p>(&self, cache: &'p Path) -> impl Iterator<Item = &'p Path> + use<'p> {
        let is_chosen = self.is_chosen(cache);
        cache.ancestors().skip(1).take_while(move |folder| is_chosen || folder.ends_with(".cache"))
    }

    /// Whether `path` is a folder that rlit makes for the test when it is missing.
    pub(super) fn is_made_on_demand(&self, path: &Path) -> bool {
        self.scratch.iter().chain(&self.temporary).any(|inner| is_within(inner, path))
    }

    /// Whether `path` is the run's temporary folder, one that rlit has made in it, or `Output`.
    pub(super) fn is_of_rlit(&self, path: &Path) -> bool {
        match self.temporary.as_ref().and_then(|folder| path.strip_prefix(folder).ok()) {
            Some(within) => within.iter().next().is_none_or(is_temporary_name_of_rlit),
            None => self.is_made_on_demand(path) && path.iter().any(|name| name == "Output"),
        }
    }

    /// `path` from the run's temporary folder.
    pub(super) fn within_temporary(&self, path: &Path) -> PathBuf {
        self.temporary.as_ref().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path).to_owned()
    }

    pub(super) fn is_temporary(&self, path: &Path) -> bool {
        self.temporary.as_ref().is_some_and(|folder| is_within(path, folder))
    }

    pub(super) fn is_temporary_folder(&self, path: &Path) -> bool {
        self.temporary.as_deref() == Some(path)
    }

    /// Whether `path` lies directly in a folder such as `/tmp`, where programs make files with random names.
    pub(super) fn is_in_shared_temporary(&self, path: &Path) -> bool {
        let mut folders = SHARED_TEMPORARY.iter().map(Path::new).chain(self.shared_temporary.as_deref());
        folders.any(|folder| path.parent() == Some(folder))
    }

    /// Whether `path` is for this test alone to write.
    pub(super) fn is_scratch(&self, path: &Path) -> bool {
        let ending = |stem: &PathBuf| {
            path.as_os_str().as_encoded_bytes().strip_prefix(stem.as_os_str().as_encoded_bytes())?.first().copied()
        };
        self.scratch.as_ref().and_then(ending) == Some(b'.') || self.is_temporary(path)
    }
}
