//! The start and the end of rlit's own process: however it ends, its tests' programs end too.

use super::group::RUN;
use super::whole_run::end_run;
use super::{descriptors, dispositions, kernel, signals};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::time::Duration;

const GUARD_FLAG: &str = "--internal-guard";

/// A second rlit that waits for the end of its input, which comes when this one is killed.
static GUARD: Mutex<Option<Child>> = Mutex::new(None);

/// Prepares this process: descriptor limit, Ctrl-Z, orphan adoption, and the guard that ends tests if rlit is killed.
/// Called before the first test; further calls do nothing.
pub fn prepare() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        dispositions::remember();
        #[cfg(target_os = "linux")]
        super::kernel::prepare_for_debuggers();
        // SAFETY: no handler is installed, and `at_exit` is a plain function.
        unsafe {
            // If SIGCHLD came to us ignored, exit statuses would be lost.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            // A write beyond `ulimit -f` must be an error, not the end of the run.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::atexit(at_exit);
        }
        descriptors::raise_limit();
        signals::handle_suspension();
        kernel::adopt_orphans();
        // The first call opens a descriptor, so make it while there are plenty.
        kernel::adopted();
        let guard = kernel::own_program().and_then(|program| {
            let mut command = Command::new(program);
            command.arg0("rlit").args([GUARD_FLAG, &RUN.to_string()]);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            command.process_group(0).spawn()
        });
        *GUARD.lock() = guard.ok();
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

extern "C" fn at_exit() {
    if let Some(mut guard) = GUARD.lock().take() {
        let _ = guard.kill().and_then(|()| guard.wait());
    }
    if kernel::reap_everything() {
        end_run(*RUN, Duration::from_millis(300));
        kernel::reap_everything();
    }
}

/// Turns core dumps off for this process and the programs that it starts.
pub fn forbid_core_dumps() {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}

/// Ends this process with `signal`, to pass on how a program that it ran has ended.
pub fn die_by_signal(signal: i32) {
    forbid_core_dumps();
    // SAFETY: the calls take only numbers and install no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
