//! What the files of a program and of its C library say.

use super::files::Files;
use super::tracee::Mapping;
use crate::{Refusal, never};
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian, Object, ObjectSymbol, ReadCache};
use parking_lot::Mutex;
use rlit_os::Stamp;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Refuses a program that is not an ordinary one for glibc's loader, and notes its file and the loader's.
pub fn check(program: &Path, files: &mut Files) -> Result<(), Refusal> {
    files.note(program)?;
    let file = rlit_os::open_regular_file(program)?;
    let has_capabilities = rustix::fs::fgetxattr(&file, "security.capability", &mut [0; 0]).is_ok();
    if file.metadata()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 || has_capabilities {
        return never("it runs with privileges of its own");
    }
    let data = &ReadCache::new(file);
    let Ok(segments) = FileHeader64::<LittleEndian>::parse(data).and_then(|it| it.program_headers(LittleEndian, data))
    else {
        return never("it is a script, or no program for this machine");
    };
    let segment = segments.iter().find(|segment| segment.p_type(LittleEndian) == PT_INTERP);
    let loader = segment.and_then(|segment| segment.interpreter(LittleEndian, data).ok().flatten());
    match loader.map(|path| PathBuf::from(OsStr::from_bytes(path))) {
        Some(loader) if loader.ends_with("ld-linux-x86-64.so.2") => files.note(&loader),
        Some(_) => never("it does not use glibc"),
        None => never("it is linked statically"),
    }
}

/// A library in a process.
pub struct Library {
    path: PathBuf,
    /// With the variables that follow its file's mappings.
    pub range: Range<u64>,
}

impl Library {
    /// The library whose first mapping `is_meant` picks.
    pub fn find(mappings: &[Mapping], is_meant: impl Fn(&Mapping) -> bool) -> Result<Library, Refusal> {
        let Some(first) = mappings.iter().find(|it| is_meant(it)) else { return never("it does not use glibc") };
        let last = mappings.iter().rposition(|it| it.name == first.name).unwrap_or_default();
        let mut range = first.range.start..mappings[last].range.end;
        if let Some(next) = mappings.get(last + 1).filter(|it| it.name.is_empty() && it.range.start == range.end) {
            range.end = next.range.end;
        }
        Ok(Library { path: first.name.clone().into(), range })
    }

    /// The address of a function that the library exports.
    pub fn function(&self, name: &'static str) -> Result<u64, Refusal> {
        static KNOWN: Mutex<Vec<(Stamp, &str, u64)>> = Mutex::new(Vec::new());
        let (stamp, known) = (Stamp::of(&self.path.metadata()?), &mut *KNOWN.lock());
        if let Some((.., offset)) = known.iter().find(|it| (it.0, it.1) == (stamp, name)) {
            return Ok(self.range.start + offset);
        }
        let data = fs::read(&self.path)?;
        let file = ElfFile64::<LittleEndian>::parse(&*data).map_err(|_| io::Error::from(io::ErrorKind::InvalidData))?;
        let is_meant = |symbol: &object::read::elf::ElfSymbol64<'_, '_, LittleEndian>| {
            symbol.is_definition() && symbol.name_bytes() == Ok(name.as_bytes())
        };
        let Some(symbol) = file.dynamic_symbols().find(is_meant) else { return never("it does not use glibc") };
        known.push((stamp, name, symbol.address()));
        Ok(self.range.start + symbol.address())
    }
}
