//! Asks a runtime about its devices from a child process, which is rlit started again.
//!
//! Vendor libraries crash, hang, print, and keep state for the life of a process, so rlit never loads one itself.
//! The child marks its answer, and whatever else is on its output is passed over.

use super::{Kind, Runtime, cuda, hip, library, monitor, omptarget, opencl, variable};
use crate::os::{self, Captured, Env, Tree};
use crate::units::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

const PROBE_FLAG: &str = "--internal-probe";
const MARK: &[u8] = b"\x1erlit-answer ";
const KEPT_OUTPUT: usize = 1 << 20;

/// One device as its runtime describes it. What the runtime does not tell is left empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Card {
    /// The runtime's own number for it; in OpenCL, within its platform.
    pub ordinal: u32,
    pub kind: Kind,
    pub name: String,
    pub vendor: String,
    pub arch: Option<String>,
    pub total: Option<Bytes>,
    pub free: Option<Bytes>,
    pub reserved: Option<Bytes>,
    pub warp_size: Option<u32>,
    pub integrated: bool,
    pub single_process: bool,
    pub uuid: Option<String>,
    pub pci: Option<String>,
    /// HIP: the runtime sits on ROCr, and so obeys `ROCR_VISIBLE_DEVICES`.
    pub on_rocr: bool,
    /// OpenCL: the library of its platform.
    pub driver: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub cards: Vec<Card>,
    /// What went wrong with each device that is counted but does not answer.
    pub faults: Vec<String>,
}

/// Why a runtime has no device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    /// No library, no driver or no card: an ordinary answer.
    Absent(String),
    /// Worth a warning.
    Broken(String),
}

impl Failure {
    pub fn text(&self) -> &str {
        let (Failure::Absent(text) | Failure::Broken(text)) = self;
        text
    }
}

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
                crate::diag::warn(format!(
                    "RLIT_PROBE_TIMEOUT is '{text}', not a positive number of seconds; using {DEFAULT:?}"
                ));
                DEFAULT
            }
        }
    })
}

/// Runs a program that queries devices, under the time limit. `what` names it in the error.
pub fn query(what: &str, argv: &[OsString], env: &Env) -> Result<Captured, Failure> {
    let tree = Tree::default();
    tree.set_deadline(Some(Instant::now() + time_limit()));
    let captured = tree.capture(argv, env, None, KEPT_OUTPUT);
    let hung = tree.stopped().is_some();
    tree.set_deadline(None);
    tree.end();
    if hung {
        return Err(Failure::Broken(hang(what)));
    }
    captured.map_err(|error| unstarted(what, error))
}

fn unstarted(what: &str, error: std::io::Error) -> Failure {
    Failure::Broken(format!("{what} could not be started: {error}"))
}

pub fn hang(what: &str) -> String {
    format!("{what} hung: it timed out after {} s (RLIT_PROBE_TIMEOUT sets the limit)", time_limit().as_secs_f64())
}

/// How a query that gave no answer ended, with its last words.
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

/// Probes `runtime`, with `added` on top of rlit's environment. `folder` is searched first for OpenMP's library.
pub fn ask(runtime: Runtime, folder: Option<&Path>, added: &[(String, String)]) -> Result<Report, Failure> {
    let what = format!("the {} device probe", runtime.name());
    let rlit = os::own_program().map_err(|error| unstarted(&what, error))?;
    let mut argv = vec![rlit.into(), PROBE_FLAG.into(), runtime.name().into()];
    argv.extend(folder.map(OsString::from));
    let mut env: Env = std::env::vars_os().collect();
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

/// If these arguments (without the program name) ask for a probe or monitor child, is that child and returns its status.
pub fn child_main(args: &[OsString]) -> Option<i32> {
    let [flag, runtime, rest @ ..] = args else {
        return None;
    };
    let runtime = Runtime::from_name(runtime.to_str()?)?;
    let sent = if flag == PROBE_FLAG {
        write_answer(&match runtime {
            Runtime::Hip => hip::probe(),
            Runtime::Cuda => cuda::probe(),
            Runtime::OpenCl => opencl::probe(),
            Runtime::OpenMp => omptarget::probe(rest.first().map(Path::new)),
            Runtime::Sycl | Runtime::Host => return None,
        })
    } else if flag == monitor::FLAG {
        monitor::serve(runtime)
    } else {
        return None;
    };
    library::exit_at_once(i32::from(sent.is_err()))
}
