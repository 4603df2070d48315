//! A scratch folder, the real binary, and what it answered.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const RLIT: &str = env!("CARGO_BIN_EXE_rlit");

/// The smallest useful config.
pub const CONFIG: &str = "name = \"s\"\nsuffixes = [\".test\"]\n";

/// A path in the project.
pub fn project(path: &str) -> PathBuf {
    std::path::absolute(crate::PROJECT).unwrap().join(path)
}

/// A number from the environment, by which a generated test is made longer or given another seed.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// A folder that is deleted with the value.
pub struct Dir {
    root: PathBuf,
    _guard: tempfile::TempDir,
}

impl Dir {
    pub fn new() -> Dir {
        #[cfg(unix)]
        super::signals::stop_passing_on_ignored_signals();
        let guard = tempfile::tempdir().unwrap();
        let root = rlit_os::real_path(guard.path()).join("work");
        std::fs::create_dir(&root).unwrap();
        Dir { root, _guard: guard }
    }

    /// A suite named `s` of `.test` files; `config` is added to its `lit.cfg.toml`.
    pub fn suite(config: &str) -> Dir {
        let dir = Dir::new();
        dir.write("lit.cfg.toml", format!("{CONFIG}{config}\n"));
        dir
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Dir {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Writes an executable. A child does the copying, so that no other test's fork holds it open for writing.
    pub fn script(&self, name: &str, content: &str) -> &Dir {
        let draft = format!("{name}.draft");
        self.write(&draft, content);
        let mut install = Command::new("install");
        assert!(install.arg(self.path(&draft)).arg(self.path(name)).status().unwrap().success());
        std::fs::remove_file(self.path(&draft)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// A program started in this folder, cut off from the settings and leases of whoever runs the tests.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        super::adapt(&mut command);
        command.current_dir(&self.root).stdin(Stdio::null());
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if ["LIT_", "RLIT_", "GITHUB_", "FILECHECK_"].iter().any(|start| text.starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.env("RLIT_LEASE_DIR", self.root.with_file_name("leases"));
        command.env("XDG_STATE_HOME", self.root.with_file_name("state"));
        // A debugger would only add to the cost of the tests that time out.
        command.env("RLIT_STACK_TOOL", "none");
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(RLIT);
        command.args(args);
        command
    }

    pub fn rlit(&self, args: &[&str]) -> Answer {
        Answer::of(&mut self.command(args))
    }
}

/// What a finished program said. A failed assertion prints all of it.
#[derive(Debug)]
pub struct Answer {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Answer {
    fn from(output: std::process::Output) -> Answer {
        Answer {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Answer {
    pub fn of(command: &mut Command) -> Answer {
        command.output().unwrap().into()
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Answer {
        assert_eq!(self.status, Some(status), "\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Answer {
        assert!(self.text().contains(text), "no {text:?} in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Answer {
        assert!(!self.text().contains(text), "{text:?} in:\n{}", self.text());
        self
    }

    /// The code on each result line, by the name without its suite: `a.test [hip:gfx90a]`.
    pub fn verdicts(&self) -> BTreeMap<String, String> {
        let line = regex::Regex::new(r"(?m)^([A-Z]+): .*? :: (.*) \(\d+ of \d+.*\)$").unwrap();
        line.captures_iter(&self.stdout).map(|found| (found[2].to_owned(), found[1].to_owned())).collect()
    }

    #[track_caller]
    pub fn gives(&self, test: &str, code: &str) -> &Answer {
        assert_eq!(self.verdicts().get(test).map(String::as_str), Some(code), "{test} in:\n{}", self.text());
        self
    }
}
