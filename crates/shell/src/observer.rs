//! `rlit --tool observe JOURNAL REQUEST COMMAND...`: runs one command of a shell script, and reports what it showed.
//!
//! To the script it looks like the command itself: it passes the output and signals on, and ends with the same status.

use super::evidence::{Findings, Observation, Site};
use super::oversight::{Oversight, Request};
use super::prefixes::Prefixes;
use super::tools::Not;
use super::watch::{Search, Tap, Watch};
use super::{Abort, journal, paths};
use rlit_os::{self as os, Outlet, Pump, Tree};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

/// How long the output is still watched after the command has ended, for a filter such as `tee` that it left behind.
const PATIENCE: Duration = Duration::from_millis(200);

/// The status for a failure of the observer itself. `not` does not accept it.
const BROKEN: i32 = 127;

/// `None` if the arguments are not those of an observer.
pub fn main(args: &[OsString]) -> Option<i32> {
    let [journal, request, command @ ..] = args else { return None };
    let request = Request::decode(request.to_str()?)?;
    let status = observe(journal.as_ref(), &request, command.to_vec()).unwrap_or_else(|abort| {
        rlit_base::diag::print(&format!("rlit: error: {abort}\n"));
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
    if command.takes_arguments {
        argv.extend(oversight.arguments.iter().map(OsString::from));
    }
    let site = Site { place, may_go_on, ..command.site };
    let search = oversight.search(site, &words, &cwd);
    let (status, watches) = match run(&argv, &search) {
        Ok(ended) => ended,
        Err(error) if os::is_exhaustion(&error) => return Err(Abort::broken(argv[0].display(), &error)),
        Err(error) => {
            rlit_base::diag::print(&format!("rlit: cannot run {}: {error}\n", argv[0].display()));
            (Not::status_of_unstarted(&error), Vec::new())
        }
    };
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
    if !search.needs_output() {
        return Ok((os::status_number(os::spawn_as_stand_in(&mut command)?.wait()?), Vec::new()));
    }
    // The program stays in the script's own tree, so this one only serves the pump.
    let tree = Tree::default();
    let mut pump = Pump::new(&tree);
    let member = pump.member();
    let mut relay = |sink: Box<dyn Write>| {
        let (read, write) = os::pipe()?;
        pump.add(Outlet::new(read, member, Tap { sink, watch: Some(Watch::new(search)) }).with_patience(PATIENCE));
        io::Result::Ok(write)
    };
    let output = relay(Box::new(io::stdout()))?;
    // After `2>&1` the streams must stay in their order, which takes a single pipe.
    let errors = if streams_are_joined() { output.try_clone()? } else { relay(Box::new(io::stderr()))? };
    let running = pump.on_thread(member)?;
    let mut child = os::spawn_as_stand_in(command.stdout(output).stderr(errors))?;
    drop(command);
    let waiter = std::thread::Builder::new().spawn(move || {
        let _running = running;
        child.wait()
    })?;
    pump.run();
    let status = waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let mut watches = Vec::new();
    for ((tap, pipe), onward) in pump.into_sinks_and_open_pipes().zip([io::stdout().into(), io::stderr().into()]) {
        watches.extend(tap.watch);
        pipe.map(|pipe| pass_on(pipe, onward)).transpose()?;
    }
    Ok((os::status_number(status), watches))
}

/// Leaves a `cat` behind for what a background process still prints. The script goes on at once, as it would without
/// the observer, and whoever reads the output gets all of it.
fn pass_on(pipe: File, onward: Stdio) -> io::Result<()> {
    let mut cat = Command::new(os::own_program()?);
    cat.args(["--tool", "cat"]).stdin(pipe).stdout(onward).stderr(Stdio::null()).spawn().map(drop)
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
