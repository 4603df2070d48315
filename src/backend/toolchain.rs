//! A backend's compilers, and the places in which they are looked for.

use rlit_device::HOST_ARCH;
use rlit_os::Env;
use std::env::consts::EXE_SUFFIX;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Whose flags a compiler takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Hipcc,
    Nvcc,
    AdaptiveCpp,
    Gcc,
    Clang,
}

impl Driver {
    /// The driver that a program's file name points to.
    pub fn of(program: &Path) -> Option<Driver> {
        let signs = [
            ("hipcc", Driver::Hipcc),
            ("nvcc", Driver::Nvcc),
            ("acpp", Driver::AdaptiveCpp),
            ("syclcc", Driver::AdaptiveCpp),
            ("clang", Driver::Clang),
            ("gcc", Driver::Gcc),
            ("g++", Driver::Gcc),
        ];
        let name = file_name(program);
        signs.into_iter().find(|(sign, _)| name.contains(sign)).map(|(_, driver)| driver)
    }
}

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub cc: PathBuf,
    pub cxx: PathBuf,
    /// What follows the program in the `compiler` key.
    pub arguments: Vec<String>,
    pub driver: Driver,
}

/// The names of C drivers, each with its C++ twin.
const TWINS: [(&str, &str); 5] =
    [("clang", "clang++"), ("gcc", "g++"), ("icx", "icpx"), ("nvc", "nvc++"), ("cc", "c++")];

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Toolchain {
    /// `usual` is assumed if the program's name does not say which driver it is.
    pub fn new(program: PathBuf, usual: Driver) -> Toolchain {
        let name = file_name(&program);
        let (name, ending) = match name.to_ascii_lowercase().strip_suffix(EXE_SUFFIX) {
            Some(stem) => name.split_at(stem.len()),
            None => (&*name, ""),
        };
        let driver = Driver::of(&program).unwrap_or(usual);
        // `x86_64-linux-gnu-gcc-12`, `amdclang++`: the twin differs in one part of the name.
        let twin = |from: &str, to: &str| {
            let part = |part: &str| match part.strip_suffix(from) {
                Some(start @ ("" | "amd")) => format!("{start}{to}"),
                _ => part.to_owned(),
            };
            let twin = program.with_file_name(name.split('-').map(part).collect::<Vec<_>>().join("-") + ending);
            (twin != program && twin.is_file()).then_some(twin)
        };
        Toolchain {
            cc: TWINS.iter().find_map(|(c, cxx)| twin(cxx, c)).unwrap_or(program.clone()),
            cxx: TWINS.iter().find_map(|(c, cxx)| twin(c, cxx)).unwrap_or(program.clone()),
            arguments: Vec::new(),
            driver,
        }
    }

    /// The folder of a library that was installed with the compiler.
    pub fn folder_of(&self, library: &str) -> Option<PathBuf> {
        let real = self.cxx.canonicalize().ok()?;
        let root = real.parent()?.parent()?;
        let per_target = format!("lib/{}-unknown-linux-gnu", HOST_ARCH);
        let folders = ["lib", "lib64", &per_target].map(|below| root.join(below));
        folders.into_iter().find(|folder| folder.join(library).exists())
    }
}

/// A variable of the tests' environment, or else of rlit's own.
pub fn setting(env: &Env, name: &str) -> Option<OsString> {
    env.get(OsStr::new(name)).cloned().or_else(|| std::env::var_os(name))
}

/// Where programs are looked for: a test's `PATH`, then the `bin` of a toolchain's installation.
pub struct Places(Vec<PathBuf>);

impl Places {
    /// `variables` may name the installation, and `usual` is where it is by default.
    pub fn new(env: &Env, variables: &[&str], usual: Option<&str>) -> Places {
        let path = env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let roots = variables.iter().filter_map(|name| setting(env, name)).chain(usual.map(OsString::from));
        let roots = roots.filter(|root| !root.is_empty()).map(|root| Path::new(&root).join("bin"));
        Places(std::env::split_paths(&path).chain(roots).collect())
    }

    fn all(&self, name: &str) -> Vec<PathBuf> {
        let path = std::env::join_paths(&self.0).ok();
        let found = which::which_in_all(name, path, std::env::current_dir().unwrap_or_default());
        found.into_iter().flatten().flat_map(std::path::absolute).collect()
    }

    pub fn first(&self, name: &str) -> Option<PathBuf> {
        self.all(name).into_iter().next()
    }

    /// Every `clang++`, then those named as Debian names them, the newest first.
    pub fn clangs(&self) -> Vec<PathBuf> {
        let mut versioned = Vec::new();
        for entry in self.0.iter().flat_map(std::fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            let version = name.to_str().and_then(|name| name.strip_prefix("clang++-")?.parse::<u32>().ok());
            versioned.extend(version.map(|version| (version, entry.path())));
        }
        versioned.sort_by_key(|(version, _)| std::cmp::Reverse(*version));
        let mut clangs = self.all("clang++");
        clangs.extend(versioned.into_iter().flat_map(|(_, path)| std::path::absolute(path)));
        clangs
    }
}
