//! The start and the end of rlit's own process: however it ends, its tests' programs end too.

use super::group::{RUN, kill};
use super::kernel;
use crate::os::tree::with_descendants;
use libc::{SIGHUP, SIGINT, SIGTERM};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const GUARD_FLAG: &str = "--internal-guard";

/// A signal this soon after the first is the same request: `timeout` sends it to the process and to its group.
const ECHO: Duration = Duration::from_millis(20);

/// A second rlit that waits for the end of its input, which comes when this one is killed.
static GUARD: Mutex<Option<Child>> = Mutex::new(None);

static ORIGINAL_DESCRIPTOR_LIMIT: OnceLock<libc::rlimit> = OnceLock::new();

/// Prepares this process: descriptor limit, orphan adoption, the guard that ends tests if rlit is killed.
/// Called before the first test; further calls do nothing.
pub fn prepare() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: no handler is installed, and `at_exit` is a plain function.
        unsafe {
            // If SIGCHLD came to us ignored, exit statuses would be lost.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            // A write beyond `ulimit -f` must be an error, not the end of the run.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::atexit(at_exit);
        }
        raise_descriptor_limit();
        kernel::adopt_orphans();
        // The first look opens a descriptor, which must not wait until they are short.
        kernel::adopted();
        let guard = kernel::own_program().and_then(|program| {
            let mut command = Command::new(program);
            command.arg0("rlit").args([GUARD_FLAG, &RUN.to_string()]);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            command.process_group(0).spawn()
        });
        *GUARD.lock().unwrap_or_else(PoisonError::into_inner) = guard.ok();
    });
}

/// Acts as the guard if `args` ask for it.
pub fn child_main(args: &[OsString]) -> Option<i32> {
    let [flag, run] = args else { return None };
    let run = run.to_str().filter(|_| flag == GUARD_FLAG)?.parse().ok()?;
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    end_run(run, Duration::from_secs(5));
    Some(0)
}

/// Kills every process that carries a mark of `run`, and all below them.
fn end_run(run: u32, patience: Duration) {
    let start = Instant::now();
    loop {
        let table = kernel::table();
        let marked = table.iter().filter(|(_, mark)| mark.is_some_and(|it| it >> 32 == u64::from(run)));
        let roots = marked.map(|(process, _)| process.pid).collect();
        let mut table: Vec<_> = table.into_iter().map(|(process, _)| process).collect();
        let family = with_descendants(roots, &table);
        table.retain(|process| family.contains(&process.pid) && !process.zombie);
        table.iter().for_each(|process| kill(process.pid));
        if table.is_empty() || start.elapsed() > patience {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

extern "C" fn at_exit() {
    if let Some(mut guard) = GUARD.lock().unwrap_or_else(PoisonError::into_inner).take() {
        let _ = guard.kill().and_then(|()| guard.wait());
    }
    if kernel::reap_everything() {
        end_run(*RUN, Duration::from_millis(300));
        kernel::reap_everything();
    }
}

/// Calls `on_first` on another thread at the first INT, TERM or HUP. A second signal ends every test and rlit at once.
/// A later call replaces the earlier one's callback.
pub fn on_interrupt(on_first: impl FnOnce() + Send + 'static) {
    static PENDING: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);
    static ONCE: Once = Once::new();
    let pending = || PENDING.lock().unwrap_or_else(PoisonError::into_inner);
    *pending() = Some(Box::new(on_first));
    ONCE.call_once(|| {
        let handled = [SIGINT, SIGTERM].into_iter().chain((!under_nohup()).then_some(SIGHUP));
        // Without a handler a signal simply ends rlit, and the guard ends the tests.
        let Ok(mut signals) = signal_hook::iterator::Signals::new(handled) else {
            return;
        };
        let _ = std::thread::Builder::new().spawn(move || {
            let mut first = Instant::now();
            for signal in signals.forever() {
                if let Some(on_first) = pending().take() {
                    first = Instant::now();
                    let _ = std::thread::Builder::new().spawn(on_first);
                } else if first.elapsed() > ECHO {
                    end_run(*RUN, Duration::ZERO);
                    signal_hook::low_level::exit(128 + signal);
                }
            }
        });
    });
}

fn under_nohup() -> bool {
    // SAFETY: with no new action, the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// For this process and the programs that it starts.
pub fn forbid_core_dumps() {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call reads one structure.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &none) };
}

/// Ends this process as the program that it ran was ended.
pub fn die_by_signal(signal: i32) {
    forbid_core_dumps();
    // SAFETY: the calls take only numbers and install no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

fn descriptor_limit() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call fills in one structure.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit
}

fn raise_descriptor_limit() {
    let original = descriptor_limit();
    // macOS refuses more than this, whatever its hard limit says.
    let raised = libc::rlimit { rlim_cur: original.rlim_max.min(10240), ..original };
    if raised.rlim_cur > original.rlim_cur
        // SAFETY: the call reads one structure.
        && unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0
    {
        ORIGINAL_DESCRIPTOR_LIMIT.get_or_init(|| original);
    }
}

/// The limit that programs get back, if rlit raised its own.
pub fn original_descriptor_limit() -> Option<libc::rlimit> {
    ORIGINAL_DESCRIPTOR_LIMIT.get().copied()
}

/// How many tests the limit on open files can carry at once.
pub fn max_parallel_tests() -> usize {
    const FOR_RLIT: usize = 16;
    const FOR_A_TEST: usize = 24;
    let limit = usize::try_from(descriptor_limit().rlim_cur).unwrap_or(usize::MAX);
    (limit.saturating_sub(FOR_RLIT) / FOR_A_TEST).max(1)
}
