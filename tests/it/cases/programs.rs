//! The test programs, built once and kept between runs, and suites of them.

use crate::support::{Answer, Dir, need, project};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

/// Runs `commands` in a folder that is named by them and by `source`, unless an earlier run has.
pub fn build(source: &str, commands: &str) -> PathBuf {
    let source = project("tests/it/cases").join(source);
    let mut hasher = DefaultHasher::new();
    (std::fs::read(&source).unwrap(), commands).hash(&mut hasher);
    let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = parent.join(format!("cases-{:x}", hasher.finish()));
    if !folder.exists() {
        std::fs::create_dir_all(parent).unwrap();
        let draft = tempfile::tempdir_in(parent).unwrap();
        let shell = |line: &str| {
            let line = format!("cxx() {{ c++ -std=c++17 -w \"$@\"; }}; {line}");
            Answer::of(Command::new("sh").args(["-ec", &line]).env("SOURCE", &source).current_dir(draft.path()))
        };
        shell(commands).exits(0);
        // Another run may have got there first, with the same files.
        let _ = std::fs::rename(draft.path(), &folder);
    }
    folder
}

/// `scripted.cpp` as `plain`, and as `hip`, which reaches HIP's runtime only through a library of its own.
static SCRIPTED: LazyLock<PathBuf> = LazyLock::new(|| {
    let commands = r#"
        cxx -c "$SOURCE" -o scripted.o
        cxx scripted.o -o plain -lgtest -pthread -ldl
        mkdir stub; cxx -shared -x c++ /dev/null -o stub/libamdhip64.so
        cxx -shared -x c++ /dev/null -o libblas.so -Lstub -Wl,--no-as-needed -lamdhip64
        cxx scripted.o -o hip -lgtest -pthread -ldl -L. -Wl,--no-as-needed,-rpath-link,stub,-rpath,'$ORIGIN' -lblas"#;
    build("scripted.cpp", commands)
});

pub fn build_catch2(source: &str, version: u32) -> PathBuf {
    if version == 2 {
        return build(source, r#"cxx "$SOURCE" -o program -lCatch2WithMain"#);
    }
    let root = project("target/tools/catch2").display().to_string();
    let (include, lib) = (format!("-I'{root}/include'"), format!("-L'{root}/lib' -Wl,-rpath,'{root}/lib'"));
    let commands = format!(r#"cxx -DVERSION_3 {include} "$SOURCE" -o program {lib} -lCatch2Main -lCatch2"#);
    build(source, &commands)
}

/// For versions 2 and 3.
static CATCH2: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
static ODD_CATCH2: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];

fn link(program: &Path, to: &Path) {
    std::fs::create_dir_all(to.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(program, to).unwrap();
}

/// Adds a GoogleTest program with these cases; `scripted.cpp` explains them. `kind` is `plain` or `hip`.
pub fn add_googletest(dir: &Dir, kind: &str, name: &str, cases: &str) {
    dir.write(&format!("{name}.cases"), cases.split(';').map(|line| format!("{}\n", line.trim())).collect::<String>());
    need("googletest");
    link(&SCRIPTED.join(kind), &dir.path(name));
}

/// A suite named `s` with one such program, `DemoTests`. `config` goes before `[googletest]`.
pub fn googletest(kind: &str, config: &str, cases: &str) -> Dir {
    let dir = Dir::new();
    dir.write("lit.cfg.toml", format!("name = 's'\n{config}\n[googletest]\nsuffix = 'Tests'\n"));
    add_googletest(&dir, kind, "DemoTests", cases);
    dir
}

pub fn add_catch2(dir: &Dir, version: u32, name: &str) {
    link_catch2(&CATCH2, "catch2.cpp", dir, version, name);
}

pub fn add_odd_catch2(dir: &Dir, version: u32, name: &str) {
    link_catch2(&ODD_CATCH2, "catch2_odd.cpp", dir, version, name);
}

fn link_catch2(built: &[OnceLock<PathBuf>; 2], source: &str, dir: &Dir, version: u32, name: &str) {
    need(&format!("catch2-{version}"));
    let folder = built[version as usize - 2].get_or_init(|| build_catch2(source, version));
    link(&folder.join("program"), &dir.path(name));
}

/// The lines of `DemoTests.ran` since the last call: each case that began, its process, and the cards that it saw.
pub fn take_starts(dir: &Dir) -> Vec<[String; 3]> {
    let text = std::fs::read_to_string(dir.path("DemoTests.ran")).unwrap_or_default();
    let _ = std::fs::remove_file(dir.path("DemoTests.ran"));
    text.lines().map(|line| Vec::from_iter(line.splitn(3, ' ').map(str::to_owned)).try_into().unwrap()).collect()
}

/// The sorted names of the cases that began since the last call.
pub fn take_names(dir: &Dir) -> Vec<String> {
    let mut names: Vec<_> = take_starts(dir).into_iter().map(|[name, ..]| name).collect();
    names.sort();
    names
}

/// Every result line as `A/one=PASS`, in the order of the names, without the program's path.
pub fn verdicts(answer: &Answer) -> String {
    let short = |name: &str| name.strip_prefix("./DemoTests/").unwrap_or(name).to_owned();
    let sorted: BTreeMap<_, _> = answer.verdicts().iter().map(|(name, code)| (short(name), code.clone())).collect();
    sorted.iter().map(|(name, code)| format!("{name}={code}")).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_verdicts(answer: &Answer, expected: &str) {
    assert_eq!(verdicts(answer), expected, "\n{}", answer.text());
}
