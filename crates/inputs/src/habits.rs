//! What is known of the program that makes a call. A call alone does not show which part of its answer is used.
//!
//! Of a program that is not named here, the most is assumed: that all it can learn of a file decides what it does.

use object::{Object, ObjectSymbol};
use parking_lot::Mutex;
use rlit_os::{self as os, Stamp};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// rlit itself, with its built-in commands.
    Rlit,
    /// A part of a toolchain. What it makes does not depend on the times of files.
    Compiler,
    /// A tool such as `cat`, which touches what its arguments name and pays no heed to times.
    Tool,
    /// A shell, or `test`. It heeds times only through operators such as `-nt`.
    Shell,
    /// A tool such as `make`, which touches what it is told to and does heed times, even those of folders.
    Timed,
    Other,
}

/// What a program would do away with, or accept, at a path that it looks at only in order to write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tolerance {
    Nothing,
    EmptyFile,
    /// Anything but a folder.
    File,
    Anything,
}

#[derive(Clone, Copy, Debug)]
pub struct Habits {
    /// The thread that makes the call.
    pub thread: u32,
    pub kind: Kind,
    pub tolerance: Tolerance,
    /// It may ask an open descriptor for its file's times. That call is not reported.
    pub asks_descriptors: bool,
    /// It is `rm`, which cares only whether a file is there.
    pub only_removes: bool,
    /// What it makes in a temporary folder has a random name.
    pub names_at_random: bool,
    /// It is a shell whose command line may compare times.
    pub compares_times: bool,
}

#[rustfmt::skip]
const COMPILERS: [&str; 39] = [
    "as", "c++", "cc", "cc1", "cc1plus", "ccache", "cicc", "clang", "clang++", "clang-linker-wrapper",
    "clang-nvlink-wrapper", "clang-offload-bundler", "clang-offload-packager", "collect2", "cpp", "cudafe++", "f951",
    "fatbinary", "FileCheck", "g++", "gcc", "gfortran", "hipcc", "hipcc.bin", "ld", "ld.bfd", "ld.gold", "llc", "lld",
    "llvm-as", "llvm-dis", "llvm-link", "llvm-mc", "lto-wrapper", "lto1", "nvcc", "nvlink", "opt", "ptxas",
];

#[rustfmt::skip]
const TOOLS: [&str; 31] = [
    "awk", "basename", "cat", "chmod", "cmp", "count", "cut", "dirname", "echo", "env", "false", "gawk", "grep", "head",
    "mawk", "md5sum", "mkfifo", "not", "od", "printf", "readlink", "realpath", "rmdir", "sed", "sha256sum", "sleep",
    "sort", "tail", "tr", "true", "wc",
];

const TIMED: [&str; 8] = ["date", "find", "gmake", "ls", "make", "ninja", "stat", "tar"];

impl Habits {
    /// Of a program that only reads what it names.
    pub fn plain(thread: u32, kind: Kind) -> Habits {
        let tolerance = match kind {
            Kind::Rlit => Tolerance::Anything,
            Kind::Compiler => Tolerance::File,
            _ => Tolerance::Nothing,
        };
        let names_at_random = matches!(kind, Kind::Rlit | Kind::Compiler);
        let (asks_descriptors, only_removes, compares_times) = (kind == Kind::Timed, false, false);
        Habits { thread, kind, tolerance, asks_descriptors, only_removes, names_at_random, compares_times }
    }

    /// Of the program in which `thread` waits.
    pub fn of(thread: u32) -> Habits {
        let program = fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
        let name = plain_name(&program);
        // A test's own program may well be named `sort` or `test`.
        let is_installed = program.parent().is_some_and(|folder| folder.ends_with("bin"));
        let command_line = || fs::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
        let known = match name {
            _ if Some(&program) == rlit_program() => Some(Habits::plain(thread, Kind::Rlit)),
            _ if COMPILERS.contains(&name) => Some(Habits::plain(thread, Kind::Compiler)),
            _ if !is_installed => None,
            _ if TOOLS.contains(&name) => Some(Habits::plain(thread, Kind::Tool)),
            _ if TIMED.contains(&name) => Some(Habits::plain(thread, Kind::Timed)),
            "bash" | "dash" | "sh" | "test" | "[" => {
                let line = command_line();
                // With no argument, it reads its script from a stream.
                let has_no_argument = line.iter().filter(|byte| **byte == 0).count() < 2;
                let compares_times = has_no_argument || has_time_operator(&line);
                Some(Habits { compares_times, ..Habits::plain(thread, Kind::Shell) })
            }
            "cp" | "diff" | "ln" | "mkdir" | "mktemp" | "mv" | "rm" | "touch" => {
                Some(Habits::by_options(thread, name, &command_line()))
            }
            _ => None,
        };
        known.unwrap_or_else(|| Habits {
            asks_descriptors: imports_fstat(&program),
            ..Habits::plain(thread, Kind::Other)
        })
    }

    /// Of the tools whose options decide, as `cp -u` heeds times and `rm -f` takes a missing file in its stride.
    fn by_options(thread: u32, name: &str, command_line: &[u8]) -> Habits {
        let words = command_line.split(|byte| *byte == 0).skip(1).take_while(|word| *word != b"--");
        let letters: Vec<u8> = words.filter_map(|word| word.strip_prefix(b"-")).flatten().copied().collect();
        let has = |any: &[u8]| letters.iter().any(|letter| any.contains(letter));
        // A long option leaves a `-` among the letters, and so is never known.
        let has_only = |known: &[u8]| letters.iter().all(|letter| known.contains(letter));
        let tolerance = match name {
            "cp" | "mv" if has_only(b"frRLv") => Tolerance::File,
            "diff" if has_only(b"abBiqrw") => Tolerance::Nothing,
            "ln" if has_only(b"fnsv") && has(b"f") => Tolerance::File,
            "ln" if has_only(b"nsv") => Tolerance::Nothing,
            "mkdir" if has_only(b"pv") && has(b"p") => Tolerance::Anything,
            "rm" if has_only(b"frRv") && has(b"f") && has(b"rR") => Tolerance::Anything,
            "rm" if has_only(b"fv") && has(b"f") => Tolerance::File,
            "touch" if letters.is_empty() => Tolerance::EmptyFile,
            "mkdir" | "mktemp" | "rm" => Tolerance::Nothing,
            _ => return Habits::plain(thread, Kind::Timed),
        };
        let (only_removes, names_at_random) = (name == "rm", name == "mktemp");
        Habits { tolerance, only_removes, names_at_random, ..Habits::plain(thread, Kind::Tool) }
    }

    /// Whether the paths that it uses are those that the test itself names, and not those of a library's own accord.
    pub fn does_as_told(&self) -> bool {
        matches!(self.kind, Kind::Tool | Kind::Shell | Kind::Timed)
    }
}

pub fn rlit_program() -> Option<&'static PathBuf> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    PATH.as_ref()
}

/// `gcc` for `/usr/bin/x86_64-linux-gnu-gcc-12`.
fn plain_name(program: &Path) -> &str {
    let name = program.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let name = ["-linux-gnu-", "-linux-musl-", "-redhat-linux-"]
        .iter()
        .find_map(|system| Some(name.split_once(system)?.1))
        .unwrap_or(name);
    match name.rsplit_once('-') {
        Some((start, version)) if version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => start,
        _ => name,
    }
}

/// Whether shell text, or a command line, has an operator of `test` that compares times or inodes.
pub fn has_time_operator(text: &[u8]) -> bool {
    let mut words = text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'-');
    words.any(|word| matches!(word, b"-nt" | b"-ot" | b"-ef" | b"-N"))
}

/// Whether the program's own code can ask about an open descriptor. Of a static one that cannot be ruled out.
fn imports_fstat(program: &Path) -> bool {
    const NAMES: [&str; 6] = ["fstat", "fstat64", "__fxstat", "__fxstat64", "statx", "Py_BytesMain"];
    static KNOWN: LazyLock<Mutex<HashMap<Stamp, bool>>> = LazyLock::new(Mutex::default);
    let look = || {
        let data = object::ReadCache::new(os::open_regular_file(program).ok()?);
        let file = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&data).ok()?;
        let mut imports = file.dynamic_symbols().filter(|symbol| symbol.is_undefined()).peekable();
        Some(imports.peek().is_none() || imports.any(|symbol| symbol.name().is_ok_and(|name| NAMES.contains(&name))))
    };
    let Ok(found) = program.metadata() else { return true };
    *KNOWN.lock().entry(Stamp::of(&found)).or_insert_with(|| look().unwrap_or(true))
}
