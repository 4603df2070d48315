//! The parts of a compile command that rlit makes up itself.

use super::toolchain::{Driver, Toolchain};
use rlit_shell::quote;

/// The flags that go before and after the source file.
#[derive(Default)]
pub struct Flags {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Flags {
    pub fn new(text: &str) -> Flags {
        let mut flags = Flags::default();
        flags.add(text);
        flags
    }

    /// Adds flags before the source. `text` is split at its spaces, so it must hold no path.
    pub fn add(&mut self, text: &str) {
        self.before.extend(text.split(' ').map(String::from));
    }

    /// Adds a flag for the linker. A test may use `%{build}` with `-c` and `-Werror`, so clang must not mind it then.
    pub fn link(&mut self, driver: Driver, flag: String) {
        if driver == Driver::Clang && self.after.is_empty() {
            self.add("-Wno-unused-command-line-argument");
        }
        self.after.push(flag);
    }

    /// Lets the program find the compiler's own runtime, which is seldom on the loader's path.
    pub fn run_path(&mut self, toolchain: &Toolchain, library: &str) {
        if let Some(folder) = toolchain.folder_of(library) {
            self.link(toolchain.driver, format!("-Wl,-rpath,{}", folder.display()));
        }
    }

    /// Makes clang read a source with another suffix as `language`, and later inputs as what they are.
    pub fn language(&mut self, language: &str) {
        self.link(Driver::Clang, "-x".into());
        self.after.push("none".into());
        self.add(&format!("-x {language}"));
    }
}

/// Quotes a word so that neither the shell nor a later substitution changes it.
pub fn literal(word: &str) -> String {
    quote(word).replace('%', "%%")
}
