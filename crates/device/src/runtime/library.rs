//! Finds and loads a vendor's shared library. Only probe and monitor children do this.
#![allow(unsafe_code)]

use crate::card::Failure;
use std::error::Error;
use std::ffi::c_int;
use std::path::{Path, PathBuf};

/// A library that is never unloaded, because runtimes start threads that go on running its code.
#[derive(Clone, Copy)]
pub struct Library(&'static libloading::Library);

impl Library {
    /// Loads a file, or a bare name from the system's folders.
    pub fn open(name: &Path) -> Result<Library, String> {
        // SAFETY: this runs the library's initialisers, in a process that exists to take that risk.
        match unsafe { load(name) } {
            Ok(library) => Ok(Library(Box::leak(Box::new(library)))),
            Err(error) => Err(error.source().unwrap_or(&error).to_string()),
        }
    }

    /// Loads a runtime. An emulator may preload functions that replace the runtime's, so under one they are looked up
    /// as a program that links the runtime finds them: in the whole process.
    fn open_runtime(name: &Path) -> Result<Library, String> {
        let library = Library::open(name)?;
        #[cfg(unix)]
        if std::env::var_os(crate::emulator::PROBE_MARKER).is_some() {
            use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LAZY};
            // SAFETY: the library is loaded already, so this runs none of its code.
            unsafe { unix::Library::open(Some(name), RTLD_LAZY | RTLD_GLOBAL) }.map_err(|error| error.to_string())?;
            return Ok(Library(Box::leak(Box::new(unix::Library::this().into()))));
        }
        Ok(library)
    }

    /// Loads one of `names` from the `first` folders, else the system's, else the `last` folders.
    ///
    /// Folders are tried one by one, so that the user's library wins over the system's whatever its version.
    pub fn find(
        names: &[&str],
        first: impl IntoIterator<Item = PathBuf>,
        last: Vec<PathBuf>,
    ) -> Result<Library, Failure> {
        let search = |folders: &mut dyn Iterator<Item = PathBuf>| {
            let files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
            files
                .filter(|file| file.is_file())
                .map(|file| Library::open_runtime(&file))
                .find(|opened| !matches!(opened, Err(why) if why.contains("wrong ELF class")))
        };
        let by_loader = || {
            let mut opened = names.iter().map(|name| Library::open_runtime(Path::new(name)));
            opened.find(Result::is_ok)
        };
        match search(&mut first.into_iter()).or_else(by_loader).or_else(|| search(&mut last.into_iter())) {
            Some(opened) => opened.map_err(|why| Failure::Broken(format!("a runtime cannot be loaded: {why}"))),
            None => Err(Failure::Absent(format!("{} was not found", names.last().unwrap_or(&"the runtime")))),
        }
    }

    /// The function of this name, if the library or one that it needs has it.
    ///
    /// # Safety
    /// `F` must be the function's true type.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.0.get::<F>(name).ok().map(|symbol| *symbol) }
    }
}

#[cfg(not(windows))]
unsafe fn load(name: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller accepts that the library's initialisers run.
    unsafe { libloading::Library::new(name) }
}

/// Windows looks beside a library for those that it needs only if it is asked to, and only for a whole path.
#[cfg(windows)]
unsafe fn load(name: &Path) -> Result<libloading::Library, libloading::Error> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    let file = std::path::absolute(name).ok().filter(|_| name.components().count() > 1);
    let (name, flags) = file.as_deref().map_or((name, 0), |file| (file, LOAD_WITH_ALTERED_SEARCH_PATH));
    // SAFETY: the caller accepts that the library's initialisers run.
    unsafe { Library::load_with_flags(name, flags) }.map(Into::into)
}

/// The folders that the user has the loader search.
pub fn search_path() -> Vec<PathBuf> {
    let name = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
    let list = std::env::var_os(name).unwrap_or_default();
    std::env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

/// The folders that match a pattern, the highest version first.
pub fn versioned_folders(pattern: &str) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = glob::glob(pattern).into_iter().flatten().flatten().collect();
    folders.sort_by_cached_key(|folder| {
        let text = folder.to_string_lossy();
        let numbers = text.split(|c: char| !c.is_ascii_digit());
        std::cmp::Reverse(numbers.flat_map(str::parse).collect::<Vec<u32>>())
    });
    folders
}

/// The text in a buffer that C filled, up to its terminator if it has one.
pub fn text(buffer: &[u8]) -> String {
    let end = memchr::memchr(0, buffer).unwrap_or(buffer.len());
    String::from_utf8_lossy(&buffer[..end]).trim().replace(char::is_control, " ")
}

/// What `call` writes into a buffer of the length it is given, if it returns 0 and writes something.
pub fn fetch_text(call: impl FnOnce(*mut u8, c_int) -> c_int) -> Option<String> {
    let mut buffer = [0u8; 256];
    let status = call(buffer.as_mut_ptr(), buffer.len() as c_int);
    Some(text(&buffer)).filter(|text| status == 0 && !text.is_empty())
}

/// What `call` stores through its pointer, or the status that it fails with.
pub fn fetch<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> Result<T, c_int> {
    let mut value = T::default();
    match call(&mut value) {
        0 => Ok(value),
        status => Err(status),
    }
}

/// Ends the process without the runtimes' exit handlers, which may themselves hang or crash.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: every C library has `_exit` with this type, and it asks nothing of its caller.
    unsafe extern "C" {
        safe fn _exit(status: c_int) -> !;
    }
    _exit(status)
}
