//! The C and C++ programs of these tests. Each set is built once, by the platform's own `cc` and `c++`.

use super::{Answer, project};
use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The file of each ROCm version's HIP library.
pub fn hip_library(version: u32) -> String {
    if cfg!(windows) { format!("amdhip64_{version}.dll") } else { format!("libamdhip64.so.{version}") }
}

/// A folder that `build` has filled. It is named by the sources, and so shared between runs.
fn folder(name: &str, sources: &[&str], build: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    include_str!("built.rs").hash(&mut hasher);
    sources.iter().for_each(|source| fs::read(project(source)).unwrap().hash(&mut hasher));
    let parent = rlit_os::real_path(env!("CARGO_TARGET_TMPDIR").as_ref());
    let folder = parent.join(format!("{name}-{OS}-{ARCH}-{:x}", hasher.finish()));
    if !folder.exists() {
        fs::create_dir_all(&parent).unwrap();
        let draft = tempfile::tempdir_in(&parent).unwrap();
        build(draft.path());
        // Another run may have got there first, with the same files.
        let _ = fs::rename(draft.path(), &folder);
    }
    folder
}

/// Runs a compiler in `folder`. `flags` follow the source.
fn compile(folder: &Path, compiler: &str, source: &str, flags: &str) {
    let mut command = Command::new(compiler);
    Answer::of(command.current_dir(folder).arg(project(source)).args(flags.split_whitespace())).exits(0);
}

/// The folder of `act`. On Windows it also has the few programs that every Unix has.
pub fn actor() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        folder("actor", &["tests/portable/act.c"], |folder| {
            compile(folder, "cc", "tests/portable/act.c", &format!("-o act{EXE_SUFFIX}"));
            for name in ["true", "false", "touch", "printenv"].iter().filter(|_| cfg!(windows)) {
                fs::copy(folder.join("act.exe"), folder.join(format!("{name}.exe"))).unwrap();
            }
        })
    });
    &FOLDER
}

/// The folder with a ROCm of this version: the fake HIP library is in its `bin`.
pub fn rocm(version: u32) -> PathBuf {
    const SOURCE: &str = "tests/fake-hip/without-driver.c";
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        folder("rocm", &[SOURCE, "tests/fake-hip/abi.h"], |folder| {
            for version in [6, 7] {
                let (bin, library) = (folder.join(format!("{version}/bin")), hip_library(version));
                fs::create_dir_all(&bin).unwrap();
                let flags = format!("-shared -DROCM={version}");
                if cfg!(windows) {
                    compile(&bin, "cc", SOURCE, &format!("{flags} -DNEIGHBOUR -o neighbour.dll"));
                    compile(&bin, "cc", SOURCE, &format!("{flags} neighbour.dll -o {library}"));
                } else {
                    compile(&bin, "cc", SOURCE, &format!("{flags} -fPIC -Wl,-soname,{library} -o {library}"));
                }
            }
        })
    });
    FOLDER.join(version.to_string())
}

/// A GoogleTest program that links the HIP library of ROCm 6.
pub fn cases() -> PathBuf {
    const SOURCE: &str = "tests/portable/cases.cpp";
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        folder("cases", &[SOURCE], |folder| {
            let (sources, library) = ("/usr/src/googletest/googletest", hip_library(6));
            fs::copy(rocm(6).join("bin").join(&library), folder.join(&library)).unwrap();
            let flags = format!("-std=gnu++14 -pthread -I{sources} -I{sources}/include {library} -o cases.out");
            compile(folder, "c++", SOURCE, &flags);
        })
    });
    FOLDER.join("cases.out")
}
