//! The places whose files are not ordinary inputs: a test's own scratch files, temporary folders, and tools' caches.

use crate::os::Env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Files and folders in which tools keep results that they could compute again. Such a tool still looks at its real inputs.
const CACHE_NAMES: [&str; 6] = [".rlit-tools", ".lit_test_times.txt", "__pycache__", ".nv", ".ccache", "ccache-tmp"];
const CACHES_IN_DOT_CACHE: [&str; 5] = ["ccache", "pocl", "comgr", "libsycl_cache", "neo_compiler_cache"];
const CACHE_VARIABLES: [&str; 5] =
    ["CCACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "AMD_COMGR_CACHE_DIR", "SYCL_CACHE_DIR"];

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
}

/// `path` without links, even if its last parts do not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|start| {
        let mut real = start.canonicalize().ok()?;
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    });
    resolved.unwrap_or(path)
}

/// Whether the kernel makes up what is at `path`, so that it describes the moment and not the test's inputs.
pub fn is_virtual(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    [b"/proc/".as_slice(), b"/sys/", b"/dev/"].iter().any(|start| bytes.starts_with(start))
        && !bytes.starts_with(b"/dev/shm/")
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
            scratch,
        }
    }

    /// Whether nothing about `path` is recorded.
    pub(super) fn ignores(&self, path: &Path) -> bool {
        let is_among = |names: &[&str], name: &OsStr| names.iter().any(|it| name == *it);
        is_virtual(path)
            || self.caches.iter().any(|cache| path.starts_with(cache))
            || path.iter().any(|name| is_among(&CACHE_NAMES, name))
            || (path.iter().zip(path.iter().skip(1)))
                .any(|(folder, name)| folder == ".cache" && is_among(&CACHES_IN_DOT_CACHE, name))
    }

    /// Whether `path` is a folder that rlit or a tool makes when it is missing, so that its existence does not matter.
    pub(super) fn is_made_on_demand(&self, path: &Path) -> bool {
        let mut made = self.scratch.iter().chain(&self.temporary).chain(&self.caches);
        made.any(|inner| inner.starts_with(path)) || path.ends_with(".cache")
    }

    pub(super) fn is_temporary(&self, path: &Path) -> bool {
        self.temporary.as_ref().is_some_and(|folder| path.starts_with(folder))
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
