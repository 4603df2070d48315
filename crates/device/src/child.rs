//! Asks a runtime a question from a child process, which is rlit started again.
//!
//! Vendor libraries crash, hang, print, and keep state for the life of a process, so rlit never loads one itself.
//! The child marks its answer, and rlit ignores the rest of its output.

use super::card::{Failure, Report};
use super::emulator::Emulator;
use super::runtime::Runtime;
use super::system::variable;
use rlit_os::{self as os, Captured, Env};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

pub const PROBE_FLAG: &str = "--internal-probe";
pub const MONITOR_FLAG: &str = "--internal-monitor";
const MARK: &[u8] = b"\x1erlit-answer ";
const KEPT_OUTPUT: usize = 1 << 20;

/// How long a runtime may take over one question.
pub fn time_limit() -> Duration {
    // A node with eight idle cards can take over ten seconds to wake its driver.
    const DEFAULT: Duration = Duration::from_secs(20);
    static LIMIT: std::sync::OnceLock<Duration> = std::sync::OnceLock::new();
    *LIMIT.get_or_init(|| {
        let Some(text) = variable("RLIT_PROBE_TIMEOUT") else {
            return DEFAULT;
        };
        match text.trim().parse::<f64>() {
            Ok(seconds) if seconds > 0.0 => Duration::from_secs_f64(seconds.min(86_400.0)),
            _ => {
                rlit_base::diag::warn(format!(
                    "RLIT_PROBE_TIMEOUT is '{text}', not a positive number of seconds; using {DEFAULT:?}"
                ));
                DEFAULT
            }
        }
    })
}

/// Runs a program that queries devices, under the time limit. `what` names it in the error.
pub fn query(what: &str, argv: &[OsString], env: &Env) -> Result<Captured, Failure> {
    os::run_with_limit(argv, env, None, time_limit(), KEPT_OUTPUT).map_err(|error| match error.kind() {
        std::io::ErrorKind::TimedOut => Failure::Broken(hang(what)),
        _ => unstarted(what, error),
    })
}

fn unstarted(what: &str, error: std::io::Error) -> Failure {
    Failure::Broken(format!("{what} could not be started: {error}"))
}

/// The message for a query that ran past the time limit.
pub fn hang(what: &str) -> String {
    format!("{what} hung: it timed out after {} s (RLIT_PROBE_TIMEOUT sets the limit)", time_limit().as_secs_f64())
}

/// How a query that gave no answer ended, with the last line of its stderr.
pub fn breakdown(what: &str, captured: &Captured) -> Failure {
    let mut text = match captured.status {
        signal if signal < 0 => format!("{what} crashed with {}", os::signal_name(-signal)),
        status => format!("{what} exited with status {status} and no answer"),
    };
    let stderr = String::from_utf8_lossy(&captured.stderr);
    if let Some(line) = stderr.lines().rfind(|line| !line.trim().is_empty()) {
        text += ": ";
        text.extend(line.trim().chars().filter(|c| !c.is_control()).take(200));
    }
    Failure::Broken(text)
}

/// The words that start `program` to query devices, and its environment.
pub fn start(program: &Path, emulator: Option<&Emulator>) -> (Vec<OsString>, Env) {
    let before = emulator.iter().flat_map(|emulator| &emulator.words).map(OsString::from);
    let env = emulator.map_or_else(|| os::own_variables().collect(), Emulator::probe_env);
    (before.chain([program.into()]).collect(), env)
}

/// The command line and environment of a child. `path` is the part of a toolchain that leads it to the runtime's library.
pub fn command(
    flag: &str,
    runtime: Runtime,
    path: Option<&Path>,
    emulator: Option<&Emulator>,
) -> std::io::Result<(Vec<OsString>, Env)> {
    // `own_program` may be /proc/self/exe, which to an emulator is the emulator.
    let rlit = if emulator.is_some() { std::env::current_exe() } else { os::own_program() };
    let (mut argv, env) = start(&rlit?, emulator);
    argv.extend([flag.into(), runtime.name().into()]);
    argv.extend(path.map(OsString::from));
    Ok((argv, env))
}

/// Probes `runtime`, with `added` on top of the child's environment and without the variables `removed`.
pub fn probe(
    runtime: Runtime,
    path: Option<&Path>,
    emulator: Option<&Emulator>,
    added: &[(String, String)],
    removed: &[&str],
) -> Result<Report, Failure> {
    let what = format!("the {} device probe", runtime.name());
    let (argv, mut env) = command(PROBE_FLAG, runtime, path, emulator).map_err(|error| unstarted(&what, error))?;
    env.retain(|name, _| !removed.iter().any(|gone| name == gone));
    env.extend(added.iter().map(|(k, v)| (k.into(), v.into())));
    let captured = query(&what, &argv, &env)?;
    let answer = captured.stdout.rsplit(|&b| b == b'\n').find_map(read_answer);
    answer.unwrap_or_else(|| Err(breakdown(&what, &captured)))
}

/// The answer on this line of a child's output, if there is one.
pub fn read_answer<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line.strip_prefix(MARK)?).ok()
}

/// Sends an answer in one write, on a line of its own.
pub fn write_answer(answer: &impl Serialize) -> std::io::Result<()> {
    let line = [b"\n", MARK, serde_json::to_vec(answer)?.as_slice(), b"\n"].concat();
    let mut out = std::io::stdout().lock();
    out.write_all(&line)?;
    out.flush()
}
