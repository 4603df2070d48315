//! macOS and the BSDs. They have no `/proc` and do not let rlit adopt orphans, so `ps` is asked instead,
//! and a daemon that left its process group is found only at a timeout or at the end of the run.

use super::image::Image;
use super::{MARK_VARIABLE, to_pid};
use crate::HostMemory;
use crate::process::{Process, ProcessState};
use libc::{c_int, pid_t};
use rlit_base::units::Bytes;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn adopt_orphans() {}

pub fn is_emulated() -> bool {
    false
}

pub fn adopted() -> Vec<u32> {
    Vec::new()
}

/// Says whether any descendant may be alive, which cannot be ruled out here.
pub fn reap_everything() -> bool {
    true
}

/// The process groups of a tree: each program leads its own.
pub struct ProcessGroups(Vec<pid_t>);

impl ProcessGroups {
    pub fn new() -> io::Result<ProcessGroups> {
        Ok(ProcessGroups(Vec::new()))
    }

    pub fn all(&self) -> &[pid_t] {
        &self.0
    }

    /// Drops the groups that are empty, before their ids are reused, and says whether any is left.
    pub fn has_unlisted(&mut self, _children: &[u32]) -> bool {
        self.0.retain(|id| to_pid(*id as u32).is_some_and(|id| rustix::process::test_kill_process_group(id).is_ok()));
        !self.0.is_empty()
    }

    pub fn spawn(&mut self, image: &Image, _attended: bool) -> io::Result<u32> {
        // The standard library forks and reports a failure; the program that it is given is never reached.
        let mut command = Command::new("/usr/bin/false");
        let image = std::ptr::from_ref(image).expose_provenance();
        // SAFETY: the image outlives `spawn`, and `enter` is safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                let image = &*std::ptr::with_exposed_provenance::<Image>(image);
                image.enter(0).map(drop)
            })
        };
        let pid = command.spawn()?.id();
        self.0.push(pid as pid_t);
        Ok(pid)
    }
}

pub fn exit_handle(_pid: u32) -> Option<File> {
    None
}

pub fn mark_as_limit(_mark: u64) -> Option<(c_int, libc::rlimit)> {
    None
}

const WITH_ENVIRONMENT: &str = if cfg!(target_os = "macos") { "-Eww" } else { "-eww" };

fn output(program: &str, args: &[&str]) -> String {
    let output = Command::new(program).args(args).output();
    output.map_or(String::new(), |it| String::from_utf8_lossy(&it.stdout).into_owned())
}

fn mark_in(line: &str) -> Option<u64> {
    let value = |word: &str| word.strip_prefix(MARK_VARIABLE)?.strip_prefix('=')?.parse().ok();
    line.split_whitespace().find_map(value)
}

pub fn mark(pid: u32) -> Option<u64> {
    mark_in(&output("/bin/ps", &[WITH_ENVIRONMENT, "-ocommand=", "-p", &pid.to_string()]))
}

/// Every process of the system, with its mark.
pub fn table() -> Vec<(Process, Option<u64>)> {
    let row = |line: &str| {
        let mut fields = line.split_whitespace();
        let process = Process {
            pid: fields.next()?.parse().ok()?,
            parent: fields.next()?.parse().ok()?,
            state: match fields.next()?.chars().next()? {
                'Z' => ProcessState::Zombie,
                'T' => ProcessState::Suspended,
                _ => ProcessState::Running,
            },
        };
        Some((process, mark_in(line)))
    };
    let args = ["-ax", WITH_ENVIRONMENT, "-opid=", "-oppid=", "-ostat=", "-ocommand="];
    output("/bin/ps", &args).lines().filter_map(row).collect()
}

pub fn command(pid: u32) -> Option<String> {
    let line = output("/bin/ps", &["-ocommand=", "-p", &pid.to_string()]);
    (!line.is_empty()).then(|| line.trim_end().chars().take(200).collect())
}

pub fn may_have_children(_pid: u32) -> bool {
    true
}

pub fn may_write_to(_pid: u32, _pipe: &File) -> bool {
    true
}

/// Host memory that could be used now, as macOS's `vm_stat` counts it.
pub fn available_memory() -> Option<Bytes> {
    let text = output("/usr/bin/vm_stat", &[]);
    let after = |label: &str| -> Option<u64> {
        let word = text.split_once(label)?.1.split_whitespace().next()?;
        word.trim_end_matches('.').parse().ok()
    };
    let pages = after("Pages free:")? + after("Pages inactive:")?;
    Some(Bytes(pages * after("page size of")?))
}

pub fn host_memory() -> Option<HostMemory> {
    let name = if cfg!(target_os = "macos") { "hw.memsize" } else { "hw.physmem" };
    let total = Bytes(output("/usr/sbin/sysctl", &["-n", name]).trim().parse().ok()?);
    Some(HostMemory { total, available: available_memory().unwrap_or(total) })
}

/// Whether the process is stopped, by Ctrl-Z, SIGSTOP or a debugger.
pub fn is_suspended(pid: u32) -> bool {
    output("/bin/ps", &["-ostat=", "-p", &pid.to_string()]).trim_start().starts_with('T')
}
