//! What a new process does between `fork` and `exec`.

use super::dispositions::Dispositions;
use super::{MARK_VARIABLE, check, descriptors};
use crate::{Launch, Resource, Signals};
use libc::{c_char, c_int, pid_t};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

/// A launch in the form that a new process can act on without allocating.
pub struct Image {
    /// Holds the strings that the pointers lead to.
    _text: Vec<u8>,
    /// The program, the folder, the arguments, a null, the environment, a null.
    pointers: Vec<*const c_char>,
    env_start: usize,
    streams: [Option<c_int>; 3],
    umask: Option<u32>,
    limits: Vec<(c_int, libc::rlimit)>,
    dispositions: Dispositions,
    /// The thread that starts the program traces it.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub is_traced: bool,
}

impl Image {
    /// The program carries `mark` in `mark_limit` if there is one, and otherwise in its environment.
    pub fn new(
        launch: &Launch<'_>,
        signals: Signals,
        mark: u64,
        mark_limit: Option<(c_int, libc::rlimit)>,
    ) -> io::Result<Image> {
        let (mut text, mut starts) = (Vec::with_capacity(4096), Vec::with_capacity(64));
        let mut add = |parts: &[&OsStr]| {
            starts.push((!parts.is_empty()).then_some(text.len()));
            text.extend(parts.iter().flat_map(|part| part.as_bytes()));
            text.extend((!parts.is_empty()).then_some(0));
        };
        add(&[launch.program.as_os_str()]);
        add(launch.cwd.map(|cwd| cwd.as_os_str()).as_slice());
        launch.argv.iter().for_each(|word| add(&[word]));
        add(&[]);
        // A test that asks for an empty environment gets one.
        let mark_variable = mark_limit.is_none() && !launch.env.is_empty();
        for (name, value) in launch.env {
            if name != MARK_VARIABLE || !mark_variable {
                add(&[name, "=".as_ref(), value]);
            }
        }
        if mark_variable {
            add(&[format!("{MARK_VARIABLE}={mark}").as_ref()]);
        }
        add(&[]);
        if memchr::memchr_iter(0, &text).count() != starts.iter().flatten().count() {
            let cause = "an argument or a variable holds a NUL byte";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }

        let pointer = |start: &Option<usize>| start.map_or(std::ptr::null(), |at| text[at..].as_ptr().cast());
        let original = descriptors::original_limit().map(|it| (libc::RLIMIT_NOFILE as c_int, it));
        let wanted = launch.limits.resources.iter().map(|(resource, value)| {
            let value = value.map_or(libc::RLIM_INFINITY, |value| value as libc::rlim_t);
            let limit = libc::rlimit { rlim_cur: value, rlim_max: value };
            (resource_number(*resource), limit)
        });
        Ok(Image {
            pointers: starts.iter().map(pointer).collect(),
            _text: text,
            env_start: launch.argv.len() + 3,
            streams: launch.streams.map(|stream| stream.map(File::as_raw_fd)),
            umask: launch.limits.umask,
            limits: mark_limit.into_iter().chain(original).chain(wanted).collect(),
            dispositions: Dispositions::of(signals),
            is_traced: false,
        })
    }

    /// Turns a new process into the program, and returns only the reason why it could not.
    /// It neither allocates nor locks, so it may run between `fork` and `exec`.
    pub fn enter(&self, process_group: pid_t) -> io::Result<std::convert::Infallible> {
        // SAFETY: every pointer leads into `self`, both lists end in a null, and all calls are async-signal-safe.
        unsafe {
            check(libc::setpgid(0, process_group))?;
            for (number, stream) in (0..).zip(self.streams) {
                stream.map(|it| check(libc::dup2(it, number))).transpose()?;
            }
            descriptors::close_all_but_streams();
            if !self.pointers[1].is_null() {
                check(libc::chdir(self.pointers[1]))?;
            }
            self.umask.map(|mask| libc::umask(mask as libc::mode_t));
            for (resource, limit) in &self.limits {
                check(libc::setrlimit(*resource as _, limit))?;
            }
            self.dispositions.apply();
            #[cfg(target_os = "linux")]
            if self.is_traced {
                // With SIGTRAP blocked, the program would not stop after `exec`.
                if self.dispositions.blocks(libc::SIGTRAP) {
                    return Err(io::ErrorKind::Unsupported.into());
                }
                check(libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) as c_int)?;
            }
            let (argv, env) = (&self.pointers[2..], &self.pointers[self.env_start..]);
            libc::execve(self.pointers[0], argv.as_ptr(), env.as_ptr());
        }
        Err(io::Error::last_os_error())
    }
}

fn resource_number(resource: Resource) -> c_int {
    (match resource {
        Resource::AddressSpace => libc::RLIMIT_AS,
        Resource::Stack => libc::RLIMIT_STACK,
        Resource::OpenFiles => libc::RLIMIT_NOFILE,
        Resource::FileSize => libc::RLIMIT_FSIZE,
        Resource::CoreSize => libc::RLIMIT_CORE,
    }) as c_int
}
