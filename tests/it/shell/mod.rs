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

use crate::support::{Answer, Dir, RLIT, setting};
use std::path::Path;

const PYTHON_CONFIG: &str = "import lit.formats\n\
    config.name = 's'\nconfig.suffixes = ['.test']\nconfig.test_format = lit.formats.ShTest()\n";

/// A test file with these commands; ` ;; ` starts a new line, and a line that begins with `@` is plain text.
fn test_file(commands: &str) -> String {
    let line = |line: &str| match line.strip_prefix('@') {
        Some(text) => format!("{text}\n"),
        None => format!("RUN: {line}\n"),
    };
    commands.split(" ;; ").map(line).collect()
}

/// Tests written one a line: the verdict, then the commands. Each gets a folder of its own.
struct Table(Vec<(String, String)>);

impl Table {
    fn new(text: &str) -> Table {
        let rows = text.lines().filter_map(|row| row.trim().split_once(' '));
        Table(rows.map(|(code, commands)| (code.into(), commands.trim().into())).collect())
    }

    fn write(&self, dir: &Dir) {
        for (number, (_, commands)) in self.0.iter().enumerate() {
            dir.write(&format!("{number}/t.test"), test_file(commands));
        }
    }

    #[track_caller]
    fn agrees_with(&self, answer: &Answer) {
        let verdicts = answer.verdicts();
        let wrong = self.0.iter().enumerate().filter_map(|(number, (code, commands))| {
            let found = verdicts.get(&format!("{number}/t.test"));
            (found != Some(code)).then(|| format!("{number}: {found:?}, not {code}: {commands}\n"))
        });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "{}\n{wrong}", answer.text());
    }

    /// Runs the tests under a TOML config, and checks their verdicts.
    #[track_caller]
    fn run(&self, config: &str, flags: &[&str]) -> Answer {
        let dir = Dir::suite(config);
        self.write(&dir);
        let answer = dir.rlit(&[&["-a", "-j4", "--timeout=120", "."], flags].concat());
        self.agrees_with(&answer);
        answer
    }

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
