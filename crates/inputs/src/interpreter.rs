//! The file that the kernel itself opens to run a program, which no call of the program names.

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use rlit_os as os;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The kernel reads this much of a script's first line.
const FIRST_LINE: usize = 256;

/// Linkers put the program headers and the loader's name at the very start.
const USUAL_HEAD: u64 = 4096;

/// The program after a script's `#!`, or the dynamic loader of an ELF program.
pub fn interpreter_of(program: &Path) -> Option<PathBuf> {
    let mut file = os::open_regular_file(program).ok()?;
    let mut bytes = Vec::with_capacity(USUAL_HEAD as usize);
    file.by_ref().take(USUAL_HEAD).read_to_end(&mut bytes).ok()?;
    if let Some(line) = bytes[..bytes.len().min(FIRST_LINE)].strip_prefix(b"#!") {
        let line = line.split(|byte| *byte == b'\n').next()?;
        return line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).map(to_path);
    }
    if !bytes.starts_with(&object::elf::ELFMAG) {
        return None;
    }
    // Tools that change a program's loader may move its name to the end.
    let from_whole_file = |_| loader(&object::ReadCache::new(file));
    loader(bytes.as_slice()).or_else(from_whole_file).ok()?
}

fn loader<'a>(data: impl object::ReadRef<'a>) -> object::Result<Option<PathBuf>> {
    let header = FileHeader64::<object::Endianness>::parse(data)?;
    let endian = header.endian()?;
    let segments = header.program_headers(endian, data)?.iter();
    let name = segments.filter_map(|segment| segment.interpreter(endian, data).transpose()).next();
    Ok(name.transpose()?.map(to_path))
}

fn to_path(name: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(name).into_owned().into();
}
