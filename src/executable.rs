//! What a program's file says about it, without running it: its libraries, its embedded code, its test framework.
//!
//! Only ELF files are understood. Any other file, such as a script, has no libraries and no sections.

use crate::device::Runtime;
use crate::os::{self, Env};
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};
use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A C++ test framework whose cases rlit can list and run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Framework {
    GoogleTest,
    Catch2,
}

impl Framework {
    /// The name of its table in a config.
    pub fn key(self) -> &'static str {
        match self {
            Framework::GoogleTest => "googletest",
            Framework::Catch2 => "catch2",
        }
    }

    /// The framework that is compiled into a program or into a library that it links, going by its help text.
    pub fn of_program(path: &Path, env: &Env) -> Option<Framework> {
        let texts = aho_corasick::AhoCorasick::new(["also_run_disabled_tests", "--list-reporters"]).ok()?;
        let in_file = |file: &Path| {
            let found = texts.stream_find_iter(os::open_regular_file(file).ok()?).next()?.ok()?;
            Some([Framework::GoogleTest, Framework::Catch2][found.pattern().as_usize()])
        };
        Elf::read(path)?;
        in_file(path).or_else(|| {
            let is_framework = |file: &&PathBuf| {
                let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
                ["test", "gmock", "catch"].iter().any(|word| name.contains(word))
            };
            Linkage::of(path, env).files.iter().skip(1).filter(is_framework).find_map(|file| in_file(file))
        })
    }
}

/// For each runtime: how the names of its libraries start, and the sections that hold its device code.
const SIGNS: [(Runtime, &[&str], &[&str]); 5] = [
    (Runtime::Hip, &["libamdhip64."], &[".hip_fatbin"]),
    (Runtime::Cuda, &["libcudart.", "libcuda."], &[".nv_fatbin", "__nv_relfatbin", ".nvFatBinSegment"]),
    (Runtime::Sycl, &["libsycl.", "libsycl-preview.", "libacpp-rt."], &[]),
    (Runtime::OpenMp, &["libomptarget."], &[]),
    (Runtime::OpenCl, &["libOpenCL."], &[]),
];

/// A program together with every library that the loader would load for it.
#[derive(Default)]
pub struct Linkage {
    /// The libraries' names as they are asked for, such as `libamdhip64.so.6`, whether or not they are installed.
    libraries: BTreeSet<String>,
    /// The names of the sections of all the files.
    sections: BTreeSet<String>,
    /// The program, then the libraries that were found.
    files: Vec<PathBuf>,
}

impl Linkage {
    /// Libraries are looked for as the loader would with the environment `env`.
    pub fn of(program: &Path, env: &Env) -> Linkage {
        let from_env: Vec<_> =
            env.get(OsStr::new("LD_LIBRARY_PATH")).into_iter().flat_map(std::env::split_paths).collect();
        let mut linkage = Linkage::default();
        let mut queue = VecDeque::from([(program.to_owned(), Vec::new())]);
        while let Some((file, inherited)) = queue.pop_front() {
            let Some(elf) = Elf::read(&file) else { continue };
            let real = file.canonicalize().unwrap_or_else(|_| file.clone());
            let origin = real.parent().unwrap_or(&real).to_string_lossy();
            let own = elf.search_path.iter().flat_map(|list| list.split(':'));
            let own = own.map(|folder| PathBuf::from(folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)));
            let folders: Vec<PathBuf> = own.chain(inherited).collect();
            for name in elf.needed {
                let plain = name.rsplit('/').next().unwrap_or(&name);
                if linkage.libraries.insert(plain.to_owned()) {
                    let places = from_env.iter().chain(&folders).chain(&*SYSTEM_FOLDERS);
                    let found = places.map(|folder| folder.join(&name)).find(|path| path.is_file());
                    queue.extend(found.map(|path| (path, folders.clone())));
                }
            }
            linkage.sections.extend(elf.sections);
            linkage.files.push(file);
        }
        linkage
    }

    /// Whether the program links the runtime's library, or it or a library of its holds device code for that runtime.
    pub fn uses(&self, runtime: Runtime) -> bool {
        SIGNS.iter().filter(|(of, ..)| *of == runtime).any(|(_, libraries, sections)| {
            self.libraries.iter().any(|name| libraries.iter().any(|start| name.starts_with(start)))
                || sections.iter().any(|section| self.sections.contains(*section))
        })
    }
}

/// The folders that the loader searches last: those of its configuration, then its built-in ones.
static SYSTEM_FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let lists =
        glob::glob("/etc/ld.so.conf.d/*.conf").into_iter().flatten().flatten().chain(["/etc/ld.so.conf".into()]);
    let text = lists.filter_map(|file| std::fs::read_to_string(file).ok()).collect::<Vec<_>>().join("\n");
    let configured = text.lines().map(str::trim).filter(|line| line.starts_with('/'));
    configured.chain(["/lib64", "/usr/lib64", "/lib", "/usr/lib"]).map(PathBuf::from).collect()
});

/// The headers of one file.
#[derive(Default)]
struct Elf {
    needed: Vec<String>,
    search_path: Vec<String>,
    sections: Vec<String>,
}

impl Elf {
    /// Reads the headers alone, since GPU programs can take gigabytes.
    fn read(path: &Path) -> Option<Elf> {
        let data = &ReadCache::new(os::open_regular_file(path).ok()?);
        match FileKind::parse(data).ok()? {
            FileKind::Elf32 => Elf::parse::<FileHeader32<Endianness>>(data).ok(),
            FileKind::Elf64 => Elf::parse::<FileHeader64<Endianness>>(data).ok(),
            _ => None,
        }
    }

    fn parse<'a, Header: FileHeader>(data: impl ReadRef<'a>) -> object::Result<Elf> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let header = Header::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let names = sections.iter().filter_map(|section| sections.section_name(endian, section).ok());
        let mut elf = Elf { sections: names.map(text).collect(), ..Elf::default() };
        if let Some((entries, strings)) = sections.dynamic(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            for entry in entries {
                let list = match entry.tag(endian) {
                    DT_NEEDED => &mut elf.needed,
                    DT_RPATH | DT_RUNPATH => &mut elf.search_path,
                    _ => continue,
                };
                list.push(text(entry.string(endian, strings)?));
            }
        }
        Ok(elf)
    }
}
