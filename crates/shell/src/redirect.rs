//! Where a command's three streams go.

use super::read::syntax::{Redirection, Word};
use super::{Abort, Shell, paths};
use rlit_os::{self as os, Access};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

/// Where output goes.
#[derive(Clone)]
pub enum Route {
    /// To the next command, or from the last one to the log's "command stdout".
    Onward,
    /// To the log's "command stderr".
    Log,
    File(Arc<File>),
}

/// A plain file that a command's output was sent to.
pub struct Written {
    /// As the test wrote it.
    pub name: String,
    pub path: PathBuf,
    /// Its size before the command.
    pub start: u64,
}

pub struct Streams {
    pub stdin: Option<File>,
    pub stdout: Route,
    pub stderr: Route,
    pub written: Vec<Written>,
    /// One of the files is a device or a named pipe.
    pub may_block: bool,
}

#[derive(Clone, Copy)]
enum Plan<'a> {
    Onward,
    Log,
    File(&'a Redirection, Access),
}

impl Streams {
    /// Applies `redirections` from left to right, then opens the files that are still in use.
    pub fn open(redirections: &[Redirection], shell: &mut Shell) -> Result<Streams, Abort> {
        let (mut stdin, mut stdout, mut stderr) = (None, Plan::Onward, Plan::Log);
        for it in redirections {
            let target = it.target.as_ref().map_or("", |word| &word.text);
            match (it.descriptor, it.operator, target) {
                (None, "<", _) => stdin = Some(it),
                (None, ">", _) => stdout = Plan::File(it, Access::Truncate),
                (None, ">>", _) => stdout = Plan::File(it, Access::Append),
                (None, ">&" | "&>", _) => [stdout, stderr] = [Plan::File(it, Access::Truncate); 2],
                (Some(2), ">", _) => stderr = Plan::File(it, Access::Truncate),
                (Some(2), ">>", _) => stderr = Plan::File(it, Access::Append),
                (Some(2), ">&", "1" | "01") => stderr = stdout,
                (Some(2), ">&", "0") => stderr = Plan::Log,
                (Some(2), ">&", "2") => {}
                (_, ">&", "") => return Err(missing_file(it)),
                (descriptor, operator, _) => {
                    let descriptor = descriptor.map(|it| it.to_string()).unwrap_or_default();
                    return Err(Abort::Error(format!("Unsupported redirect: {descriptor}{operator}{target}")));
                }
            }
        }
        let mut streams =
            Streams { stdin: None, stdout: Route::Onward, stderr: Route::Log, written: Vec::new(), may_block: false };
        streams.stdin = stdin.map(|it| streams.open_file(it, Access::Read, shell)).transpose()?;
        streams.stdout = streams.route(stdout, shell)?;
        streams.stderr = match (stdout, stderr) {
            (Plan::File(a, _), Plan::File(b, _)) if std::ptr::eq(a, b) => streams.stdout.clone(),
            _ => streams.route(stderr, shell)?,
        };
        Ok(streams)
    }

    fn route(&mut self, plan: Plan<'_>, shell: &mut Shell) -> Result<Route, Abort> {
        Ok(match plan {
            Plan::Onward => Route::Onward,
            Plan::Log => Route::Log,
            Plan::File(it, access) => Route::File(Arc::new(self.open_file(it, access, shell)?)),
        })
    }

    fn open_file(&mut self, redirection: &Redirection, access: Access, shell: &mut Shell) -> Result<File, Abort> {
        let word: &Word = redirection.target.as_ref().ok_or_else(|| missing_file(redirection))?;
        let path = match &paths::expand(word, &shell.options.cwd)[..] {
            // Programs take Windows' own null device for a terminal, so lit gives them a file.
            [name] if cfg!(windows) && name == "/dev/null" => {
                return tempfile::tempfile().map_err(|error| Abort::broken("cannot make a file for /dev/null", &error));
            }
            [name] if cfg!(windows) && name == "/dev/tty" => "CON".into(),
            // `/dev/stdin` would be rlit's own.
            [name] if name == "/dev/null" || name == "/dev/stdin" => os::NULL_DEVICE.into(),
            [name] => shell.options.cwd.join(name),
            _ => {
                return Err(Abort::Error("Unsupported: glob in redirect expanded to multiple files".into()));
            }
        };
        let opened = access.open(&path, &shell.options.tree).and_then(|file| match file.metadata() {
            Ok(found) if found.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
            found => Ok((file, found.ok())),
        });
        let (file, found) = opened.map_err(|error| {
            Abort::broken(format_args!("cannot open {} for '{}'", path.display(), redirection.operator), &error)
        })?;
        self.may_block |= found.as_ref().is_some_and(os::is_stream);
        if let Some(found) = found.filter(|found| found.is_file() && access != Access::Read) {
            shell.wrote_files = true;
            self.written.push(Written { name: word.text.clone(), path, start: found.len() });
        }
        Ok(file)
    }
}

fn missing_file(redirection: &Redirection) -> Abort {
    let operator = redirection.operator;
    Abort::Broken(format!("'{operator}' is followed by an operator, not by a file"))
}
