//! What a program's file says about it, without running it: its libraries, its embedded code, its test framework.
//!
//! Only ELF and 64-bit PE files are understood. Any other file, such as a script, has no libraries and no sections.

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader};
use object::read::pe::PeFile64;
use object::{Endianness, FileKind, ReadCache, ReadRef};
use rlit_device::Runtime;
use rlit_os::{self as os, Env};
use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::io::{Read, Seek, SeekFrom};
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

    /// The one framework whose cases a program has. `None` if its file leaves a doubt, since a program that is asked
    /// for its cases in the words of another framework may run them all instead.
    pub fn of_program(path: &Path, env: &Env) -> Option<Framework> {
        let own = marks_in(path)?;
        let is_framework = |file: &&PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            ["test", "gmock", "catch"].iter().any(|word| name.contains(word))
        };
        let libraries = Linkage::of(path, env).files;
        let linked: Vec<Mark> =
            libraries.iter().skip(1).filter(is_framework).filter_map(|file| marks_in(file)).flatten().collect();
        let has =
            |it| own.contains(&Mark::Help(it)) || (linked.contains(&Mark::Help(it)) && own.contains(&Mark::Cases(it)));
        let found = Vec::from_iter([Framework::GoogleTest, Framework::Catch2].into_iter().filter(|&it| has(it)));
        (found.len() == 1 && !own.iter().chain(&linked).any(|mark| *mark == Mark::OtherFramework)).then(|| found[0])
    }
}

/// What a text in a file shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    /// The file has the framework's command line.
    Help(Framework),
    /// The file registers cases with the framework.
    Cases(Framework),
    OtherFramework,
}

/// A `~` stands for a space, or rlit's own file would have these texts.
const MARKS: [(&str, Mark); 6] = [
    ("This~program~contains~tests~written~using~Google~Test", Mark::Help(Framework::GoogleTest)),
    ("MakeAndRegisterTestInfo", Mark::Cases(Framework::GoogleTest)),
    ("list~all/matching~test~cases", Mark::Help(Framework::Catch2)),
    ("5Catch7AutoReg", Mark::Cases(Framework::Catch2)),
    ("doctest~version~is", Mark::OtherFramework),
    ("Boost.Test~framework~internal~error", Mark::OtherFramework),
];

/// The marks among the constants and the symbols of a file. `None` if it is no program or library.
fn marks_in(path: &Path) -> Option<Vec<Mark>> {
    let texts = aho_corasick::AhoCorasick::new(MARKS.map(|(text, _)| text.replace('~', " "))).ok()?;
    let (headers, mut file) = (Headers::read(path)?, os::open_regular_file(path).ok()?);
    let mut marks = Vec::new();
    for (start, length) in headers.texts {
        file.seek(SeekFrom::Start(start)).ok()?;
        for found in texts.stream_find_iter((&mut file).take(length)) {
            marks.push(MARKS[found.ok()?.pattern().as_usize()].1);
        }
    }
    Some(marks)
}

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
        let list = env.get(OsStr::new(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }));
        let beside = program.parent().filter(|_| cfg!(windows)).map(Path::to_owned);
        let from_env: Vec<_> = beside.into_iter().chain(list.into_iter().flat_map(std::env::split_paths)).collect();
        let mut linkage = Linkage::default();
        let mut queue = VecDeque::from([(program.to_owned(), Vec::new())]);
        while let Some((file, inherited)) = queue.pop_front() {
            let Some(headers) = Headers::read(&file) else { continue };
            let real = file.canonicalize().unwrap_or_else(|_| file.clone());
            let origin = real.parent().unwrap_or(&real).to_string_lossy();
            let own = headers.search_path.iter().flat_map(|list| list.split(':'));
            let own = own.map(|folder| PathBuf::from(folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)));
            let folders: Vec<PathBuf> = own.chain(inherited).collect();
            for name in headers.needed {
                let plain = name.rsplit('/').next().unwrap_or(&name);
                if linkage.libraries.insert(plain.to_owned()) {
                    let places = from_env.iter().chain(&folders).chain(&*SYSTEM_FOLDERS);
                    let found = places.map(|folder| folder.join(&name)).find(|path| path.is_file());
                    queue.extend(found.map(|path| (path, folders.clone())));
                }
            }
            linkage.sections.extend(headers.sections);
            linkage.files.push(file);
        }
        linkage
    }

    /// Whether the program links any runtime for devices, or holds code for one.
    pub fn uses_a_device(&self) -> bool {
        Runtime::ALL.into_iter().any(|runtime| self.uses(runtime))
    }

    /// Whether the program was built with a sanitizer, or for coverage or profiling.
    pub fn is_instrumented(&self) -> bool {
        const LIBRARIES: [&str; 7] =
            ["libasan.", "libhwasan.", "liblsan.", "libtsan.", "libubsan.", "libclang_rt.", "libprofiler."];
        const SECTIONS: [&str; 4] = ["__llvm_prf_cnts", "__sancov_guards", "__sancov_cntrs", "xray_instr_map"];
        // The runtimes that are linked statically name their variables. A `~` keeps rlit's own file from having these.
        let has_runtime = |program: &PathBuf| {
            let texts =
                aho_corasick::AhoCorasick::new(["GCOV~PREFIX", "SAN~OPTIONS"].map(|it| it.replace('~', "_"))).ok()?;
            let ((start, length), mut file) =
                (*Headers::read(program)?.texts.first()?, os::open_regular_file(program).ok()?);
            file.seek(SeekFrom::Start(start)).ok()?;
            texts.stream_find_iter(file.take(length)).next()?.ok()
        };
        self.libraries.iter().any(|name| LIBRARIES.iter().any(|start| name.starts_with(start)))
            || SECTIONS.iter().any(|section| self.sections.contains(*section))
            || self.files.first().and_then(has_runtime).is_some()
    }

    /// Whether the program links the runtime's library, or it or a library of its holds device code for that runtime.
    pub fn uses(&self, runtime: Runtime) -> bool {
        let (libraries, sections) = runtime.signs();
        self.libraries.iter().any(|name| libraries.iter().any(|start| name.starts_with(start)))
            || sections.iter().any(|section| self.sections.contains(*section))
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
struct Headers {
    needed: Vec<String>,
    search_path: Vec<String>,
    sections: Vec<String>,
    /// The offsets and lengths of its constants, and of the names of the symbols that it imports.
    texts: Vec<(u64, u64)>,
}

impl Headers {
    /// Reads the headers alone, since GPU programs can take gigabytes.
    fn read(path: &Path) -> Option<Headers> {
        let data = &ReadCache::new(os::open_regular_file(path).ok()?);
        match FileKind::parse(data).ok()? {
            FileKind::Elf32 => Headers::parse_elf::<FileHeader32<Endianness>>(data).ok(),
            FileKind::Elf64 => Headers::parse_elf::<FileHeader64<Endianness>>(data).ok(),
            FileKind::Pe64 if cfg!(windows) => Headers::parse_pe(data),
            _ => None,
        }
    }

    fn parse_pe<'a>(data: impl ReadRef<'a>) -> Option<Headers> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let file = PeFile64::parse(data).ok()?;
        let mut headers = Headers::default();
        for section in file.section_table().iter() {
            let (name, (start, length)) = (text(section.raw_name()), section.pe_file_range());
            headers.texts.extend([".rdata", ".idata"].contains(&&*name).then_some((start.into(), length.into())));
            headers.sections.push(name);
        }
        if let Some(imports) = file.import_table().ok()? {
            for library in imports.descriptors().ok()? {
                let name = imports.name(library.ok()?.name.get(object::LittleEndian)).ok()?;
                headers.needed.push(text(name).to_lowercase());
            }
        }
        Some(headers)
    }

    fn parse_elf<'a, Header: FileHeader>(data: impl ReadRef<'a>) -> object::Result<Headers> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let header = Header::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let names = sections.iter().filter_map(|section| sections.section_name(endian, section).ok());
        let range_of = |name: &str| sections.section_by_name(endian, name.as_bytes())?.1.file_range(endian);
        let texts = [".rodata", ".dynstr"].into_iter().filter_map(range_of).collect();
        let mut headers = Headers { sections: names.map(text).collect(), texts, ..Headers::default() };
        if let Some((entries, strings)) = sections.dynamic(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            for entry in entries {
                let list = match entry.tag(endian) {
                    DT_NEEDED => &mut headers.needed,
                    DT_RPATH | DT_RUNPATH => &mut headers.search_path,
                    _ => continue,
                };
                list.push(text(entry.string(endian, strings)?));
            }
        }
        Ok(headers)
    }
}
