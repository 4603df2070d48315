//! `rlit --tool observe JOURNAL REQUEST COMMAND...`: runs one command of a shell script, and reports what it showed.
//!
//! To the script it looks like the command itself: it passes the output on, and ends with the same status.

use super::evidence::{Findings, Observation, Site};
use super::oversight::{Oversight, Request};
use super::prefixes::Prefixes;
use super::tools::Not;
use super::watch::{Search, Watch};
use super::{Abort, journal, paths};
use crate::os;
use parking_lot::Mutex;
use std::ffi::OsString;
use std::io::{self, PipeReader, Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// How long a process that the command left behind may keep its output open.
const GRACE: Duration = Duration::from_secs(2);

/// The status for a failure of the observer itself. `not` does not accept it.
const BROKEN: i32 = 127;

/// `None` if the arguments are not those of an observer.
pub fn main(args: &[OsString]) -> Option<i32> {
    let [journal, request, command @ ..] = args else { return None };
    let request = Request::decode(request.to_str()?)?;
    let status = observe(journal.as_ref(), &request, command.to_vec()).unwrap_or_else(|abort| {
        crate::diag::print(&format!("rlit: error: {abort}\n"));
        // `!` and `||` would accept the status, so the journal gets the failure too, if it can be written.
        let findings = Findings { fatal: Some(BROKEN), ..Findings::default() };
        let _ = journal::append(journal.as_ref(), &Observation { findings, ..Observation::default() });
        BROKEN
    });
    if status < 0 {
        os::die_by_signal(-status);
    }
    Some(status)
}

fn observe(journal: &Path, request: &Request, mut argv: Vec<OsString>) -> Result<i32, Abort> {
    let unusable = |error| Abort::broken(journal.display(), &error);
    let oversight: Oversight = journal::read_settings(journal).map_err(unusable)?;
    let texts: Vec<String> = argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let words: Vec<&str> = texts.iter().map(String::as_str).collect();
    let Site { place, expects, under_run, may_go_on, .. } = request.site;
    let prefixes = match request.launcher.min(words.len()) {
        // A shell variable may have expanded to more prefixes, but their `not` is the command's own affair.
        0 => Prefixes { under_run: under_run || Prefixes::of(&words).under_run, expects, ..Prefixes::default() },
        program => Prefixes { launcher: 0, program, under_run, expects },
    };
    let command = oversight.examine(&words, prefixes, false);
    let cwd = std::env::current_dir().unwrap_or_default();
    command.check_program(&words, std::env::var_os("PATH").as_deref(), &cwd)?;
    let mut inner_journal = None;
    if let Some(at) = command.script {
        let path = paths::with_ending(journal, &format!("-{}", std::process::id()));
        let (script, journal) = oversight.open_script(&command, words[at], path)?;
        (argv[at], inner_journal) = (script.into(), Some(journal));
    }
    if command.is_wrapped {
        argv.splice(prefixes.program..prefixes.program, oversight.wrapper.iter().map(OsString::from));
    }
    let site = Site { place, may_go_on, ..command.site };
    let search = oversight.search(site, &words, &cwd);
    let (status, watches) = run(&argv, &search).unwrap_or_else(|error| {
        crate::diag::print(&format!("rlit: cannot run {}: {error}\n", argv[0].display()));
        (Not::status_of_unstarted(&error), Vec::new())
    });
    let status = site.own_status(status);
    let inner = inner_journal.map(|journal| journal.findings(status)).transpose()?;
    let findings = search.findings(status, watches).around(inner);
    journal::append(journal, &Observation { site, status, findings }).map_err(unusable)?;
    Ok(status)
}

/// Runs `argv`, and returns its status with a watch on each of its streams.
fn run(argv: &[OsString], search: &Arc<Search>) -> io::Result<(i32, Vec<Watch>)> {
    // A shell variable that was to name the program may have been empty.
    let Some((program, arguments)) = argv.split_first() else { return Ok((0, Vec::new())) };
    let mut command = Command::new(program);
    command.args(arguments);
    let (ended, all_ended) = mpsc::channel::<()>();
    let mut watches = Vec::new();
    if search.needs_output() {
        let (output, output_end) = io::pipe()?;
        watches.push(relay(output, io::stdout(), search, ended.clone())?);
        // After `2>&1` the streams must stay in their order, which takes a single pipe.
        if streams_are_joined() {
            command.stderr(output_end.try_clone()?);
        } else {
            let (errors, errors_end) = io::pipe()?;
            watches.push(relay(errors, io::stderr(), search, ended.clone())?);
            command.stderr(errors_end);
        }
        command.stdout(output_end);
    }
    let status = os::status_number(command.status()?);
    drop((command, ended));
    // A relay that is blocked on a slow reader holds its watch's lock, and still has the program's output to pass on.
    while all_ended.recv_timeout(GRACE) == Err(mpsc::RecvTimeoutError::Timeout)
        && watches.iter().any(|watch| watch.is_locked())
    {}
    Ok((status, watches.iter().filter_map(|watch| watch.lock().take()).collect()))
}

/// Copies `from` to `to` on a thread, through the returned watch. The thread drops `running` when it ends.
fn relay(
    mut from: PipeReader,
    mut to: impl Write + Send + 'static,
    search: &Arc<Search>,
    running: mpsc::Sender<()>,
) -> io::Result<Arc<Mutex<Option<Watch>>>> {
    let watch = Arc::new(Mutex::new(Some(Watch::new(search))));
    let shared = watch.clone();
    std::thread::Builder::new().spawn(move || {
        let _running = running;
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let mut watch = shared.lock();
            let Some(watch) = watch.as_mut() else { return };
            watch.feed(&buffer[..length]);
            // Closing the pipe gives the program the SIGPIPE that it would have got.
            if to.write_all(&buffer[..length]).and_then(|()| to.flush()).is_err() {
                return;
            }
        }
    })?;
    Ok(watch)
}

#[cfg(unix)]
fn streams_are_joined() -> bool {
    let identity = |stream| rustix::fs::fstat(stream).ok().map(|found| (found.st_dev, found.st_ino));
    identity(rustix::stdio::stdout()) == identity(rustix::stdio::stderr())
}

#[cfg(not(unix))]
fn streams_are_joined() -> bool {
    false
}
