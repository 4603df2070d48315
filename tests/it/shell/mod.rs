//! The shells, the built-in tools, and what becomes of a test's processes.

#[cfg(target_os = "linux")]
mod drivers;
mod external;
mod generated;
mod language;
mod log;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod resources;
mod skips;
mod tools;

use crate::support::table::{Table, test_file};
use crate::support::{Answer, Dir, RLIT, setting};
use std::path::Path;

const PYTHON_CONFIG: &str = "import lit.formats\n\
    config.name = 's'\nconfig.suffixes = ['.test']\nconfig.test_format = lit.formats.ShTest()\n";

impl Table {
    /// Checks the table itself against the lit of `python`, and rlit against it under a Python config.
    #[track_caller]
    fn run_beside_lit(&self, python: &Path) {
        for driver in [lit, rlit_with] {
            let dir = Dir::new();
            self.write(dir.write("lit.cfg", PYTHON_CONFIG));
            self.agrees_with(&driver(&dir, python, &["-a", "-j4", "."]));
        }
    }
}

/// Runs rlit after some lines of bash.
fn rlit_after(dir: &Dir, lines: &str, args: &[&str]) -> Answer {
    let script = format!("{lines}; exec \"$0\" \"$@\"");
    Answer::of(dir.program("bash").args(["-c", &script, RLIT]).args(args))
}

fn lit(dir: &Dir, python: &Path, args: &[&str]) -> Answer {
    Answer::of(dir.program(python.with_file_name("lit")).args(args))
}

fn rlit_with(dir: &Dir, python: &Path, args: &[&str]) -> Answer {
    Answer::of(dir.command(args).env("RLIT_PYTHON", python))
}
