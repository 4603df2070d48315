//! LLVM's program `not`, which is stricter than the shell's prefix of that name.

use super::Complaint;
use crate::paths;
use rlit_os as os;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

/// How `abort` ends a program on Windows. Programs also return it for plain errors, so only `--crash` takes it for one.
const ABORTED: Option<i32> = if cfg!(windows) { Some(3) } else { None };

#[derive(Clone, Copy)]
pub struct Not {
    pub crash: bool,
}

impl Not {
    /// Set for a program that is meant to crash, so that it does so quickly.
    pub const CRASH_VARIABLES: [&str; 2] = ["LLVM_DISABLE_CRASH_REPORT", "LLVM_DISABLE_SYMBOLIZATION"];

    /// The program called `name`, or what to print before failing.
    pub fn find(name: &str, path: Option<&OsStr>, cwd: &Path) -> Result<PathBuf, String> {
        match name {
            "" => Err(String::new()),
            _ if name.contains(std::path::is_separator) => Ok(cwd.join(name)),
            _ => paths::search(name.as_ref(), path, cwd, os::is_executable)
                .ok_or_else(|| format!("error: unable to find `{name}' in PATH: No such file or directory\n")),
        }
    }

    pub fn status_of_unstarted(error: &io::Error) -> i32 {
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }

    /// What it prints about a program that ended abnormally. LLVM counts 126 and 127 among those.
    pub fn complaint(status: i32) -> Option<String> {
        let cause = match status {
            ..0 => os::signal_description(status.wrapping_neg()),
            126 => "Program could not be executed".into(),
            127 => "No such file or directory".into(),
            _ => return None,
        };
        Some(format!("error: {cause}\n"))
    }

    /// Its own status, given the program's.
    pub fn judge(self, status: i32) -> i32 {
        match Not::complaint(status) {
            Some(_) => i32::from(!self.crash),
            None if self.crash && Some(status) == ABORTED => 0,
            None => i32::from(self.crash || status == 0),
        }
    }
}

/// `not` as a process of its own. Inside a test, the shell does this work.
pub fn run(args: &[OsString]) -> Result<i32, Complaint> {
    let not = Not { crash: args.first().is_some_and(|flag| flag == "--crash") };
    let Some((name, args)) = args[usize::from(not.crash)..].split_first() else {
        return Ok(1);
    };
    Not::find(&name.to_string_lossy(), std::env::var_os("PATH").as_deref(), Path::new(""))
        .map_err(|message| Complaint(1, message.trim_end().into()))?;
    let mut command = std::process::Command::new(name);
    if not.crash {
        os::forbid_core_dumps();
        let unset = Not::CRASH_VARIABLES.into_iter().filter(|name| std::env::var_os(name).is_none());
        command.envs(unset.map(|name| (name, "1")));
    }
    let status = command.args(args).status();
    let status = status.map_or_else(|error| Not::status_of_unstarted(&error), os::status_number);
    match Not::complaint(status) {
        Some(message) => Err(Complaint(not.judge(status), message.trim_end().into())),
        None => Ok(not.judge(status)),
    }
}
