//! Runs a single program: to its end with its output captured, or as a helper that rlit talks to through pipes.

use super::{BoundedOutput, Echo, Env, Launch, Limits, Outlet, Pump, Tree, sys};
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The pipes of a helper. It ends with its tree.
pub struct Conversation {
    pub input: io::PipeWriter,
    pub output: io::PipeReader,
}

/// What a finished program gave.
pub struct Captured {
    /// The exit status, or -N for death by signal N.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Runs one program as [`Tree::capture`] does, and ends every process that it leaves behind.
/// If it is still running after `limit`, it is killed and the error's kind is [`io::ErrorKind::TimedOut`].
pub fn run_with_limit(
    argv: &[OsString],
    env: &Env,
    cwd: Option<&Path>,
    limit: Duration,
    keep: usize,
) -> io::Result<Captured> {
    let tree = Tree::default();
    tree.set_time_limit(Some(limit));
    let captured = tree.capture(argv, env, cwd, keep);
    let timed_out = tree.stopped().is_some();
    tree.end();
    if timed_out {
        return Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs_f64())));
    }
    captured
}

impl Tree {
    /// Runs one program to its end with empty input. Of each stream, the head and tail are kept, `keep` bytes in all.
    /// This is for asking a program something, so the tree then [allows background processes](Tree::allow_background).
    pub fn capture(&self, argv: &[OsString], env: &Env, cwd: Option<&Path>, keep: usize) -> io::Result<Captured> {
        self.allow_background();
        let sinks = (0..2).map(|_| BoundedOutput::new(keep, None));
        let (status, sinks) = self.run_without_echo(argv, env, cwd, sinks)?;
        let mut texts = sinks.into_iter().map(|output| output.finish().text);
        Ok(Captured { status, stdout: texts.next().unwrap_or_default(), stderr: texts.next().unwrap_or_default() })
    }

    /// Runs one program to its end. Its output goes to the first sink, and its errors to the last.
    /// Both are also [echoed](Tree::echo).
    pub fn run_into<S: io::Write>(
        &self,
        argv: &[OsString],
        env: &Env,
        cwd: Option<&Path>,
        sinks: impl IntoIterator<Item = S>,
    ) -> io::Result<(i32, Vec<S>)> {
        self.run_program(argv, env, cwd, sinks.into_iter().map(|sink| (sink, self.echo())))
    }

    /// As [`Tree::run_into`], for output that is not meant for people as it stands.
    pub fn run_without_echo<S: io::Write>(
        &self,
        argv: &[OsString],
        env: &Env,
        cwd: Option<&Path>,
        sinks: impl IntoIterator<Item = S>,
    ) -> io::Result<(i32, Vec<S>)> {
        self.run_program(argv, env, cwd, sinks.into_iter().map(|sink| (sink, None)))
    }

    fn run_program<S: io::Write>(
        &self,
        argv: &[OsString],
        env: &Env,
        cwd: Option<&Path>,
        sinks: impl Iterator<Item = (S, Option<Echo>)>,
    ) -> io::Result<(i32, Vec<S>)> {
        let mut pump = Pump::new(self);
        let program = pump.member();
        let inherits_input = self.conventions().inherits_input && !io::stdin().is_terminal();
        let input = (!inherits_input).then(sys::pipe).transpose()?.map(|(read, _)| read);
        let mut ends = Vec::new();
        for (sink, echo) in sinks {
            let (read, write) = sys::pipe()?;
            pump.add(Outlet::new(read, program, sink).with_echo(echo));
            ends.push(write);
        }
        let launch = Launch {
            program: &locate(argv, env, cwd)?,
            argv,
            env,
            cwd,
            streams: [input.as_ref(), ends.first(), ends.last()],
            limits: &Limits::default(),
        };
        pump.spawn(program, &launch)?;
        drop(ends);
        pump.run();
        Ok((pump.status(program), pump.into_sinks().collect()))
    }

    /// Starts a long-lived helper with piped input and output; its standard error is rlit's.
    pub fn converse(&self, argv: &[OsString], env: &Env, cwd: Option<&Path>) -> io::Result<Conversation> {
        let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        let launch = Launch {
            program: &locate(argv, env, cwd)?,
            argv,
            env,
            cwd,
            streams: [Some(&sys::file(stdin)), Some(&sys::file(stdout)), None],
            limits: &Limits::default(),
        };
        self.spawn(&launch, false)?;
        self.start_watchdog();
        Ok(Conversation { input, output })
    }
}

/// The program that `argv` names: a path as it is, a bare name by the `PATH` of `env`, or else by rlit's.
pub(super) fn locate(argv: &[OsString], env: &Env, cwd: Option<&Path>) -> io::Result<PathBuf> {
    let name = Path::new(argv.first().ok_or(io::ErrorKind::InvalidInput)?);
    if name.components().count() > 1 {
        return Ok(name.to_owned());
    }
    let path = (env.get(OsStr::new("PATH")).cloned()).or_else(|| std::env::var_os("PATH"));
    which::which_in(name, path, cwd.unwrap_or(Path::new(".")))
        .map_err(|_| io::Error::new(io::ErrorKind::NotFound, "not found on PATH"))
}
