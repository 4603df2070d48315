//! The signals that rlit handles: those that interrupt a run, and Ctrl-Z. One thread serves them all.

use super::dispositions::{self, was_ignored};
use super::gate;
use super::group::RUN;
use super::whole_run::{end_run, while_suspended};
use crate::clock;
use libc::{SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP, c_int};
use parking_lot::Mutex;
use signal_hook::iterator::{Handle, Signals};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// A signal this soon after the first is the same request: `timeout` sends it to the process and to its group.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(20);

static ON_INTERRUPT: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

/// Which of SIGTSTP and SIGCONT came last.
static LAST_JOB_SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// `None` if the thread could not be started. Signals then keep their default effect, and the guard ends the tests.
static THREAD: LazyLock<Option<Handle>> = LazyLock::new(|| {
    let signals = Signals::new::<_, c_int>([]).ok()?;
    let handle = signals.handle();
    std::thread::Builder::new().spawn(move || serve(signals)).ok().map(|_| handle)
});

fn serve(mut signals: Signals) {
    let mut first_interrupt = Instant::now();
    for signal in signals.forever() {
        if signal == SIGTSTP {
            let suspend = || clock::stand_still(|| gate::without_spawns(|| while_suspended(*RUN, suspend_self)));
            match clock::SUSPENSION_WRAPPER.get() {
                Some(wrapper) => wrapper(&suspend),
                None => suspend(),
            }
        } else if let Some(callback) = ON_INTERRUPT.lock().take() {
            first_interrupt = Instant::now();
            let _ = std::thread::Builder::new().spawn(callback);
        } else if first_interrupt.elapsed() > DUPLICATE_WINDOW {
            end_run(*RUN, Duration::ZERO);
            signal_hook::low_level::exit(128 + signal);
        }
    }
}

fn handle(signal: c_int) {
    if let Some(thread) = &*THREAD {
        let _ = thread.add_signal(signal);
    }
}

/// Calls `on_first` on another thread at the first INT, TERM or HUP. A second signal ends every test and rlit at once.
/// A later call replaces the earlier one's callback.
pub fn on_interrupt(on_first: impl FnOnce() + Send + 'static) {
    dispositions::remember();
    *ON_INTERRUPT.lock() = Some(Box::new(on_first));
    handle(SIGINT);
    handle(SIGTERM);
    // `nohup` asks for SIGHUP to be ignored.
    if !was_ignored(SIGHUP) {
        handle(SIGHUP);
    }
}

/// Makes Ctrl-Z stop the tests and the clock along with rlit.
pub fn handle_suspension() {
    if THREAD.is_some() && !was_ignored(SIGTSTP) {
        for signal in [SIGTSTP, SIGCONT] {
            let _ = signal_hook::flag::register_usize(signal, LAST_JOB_SIGNAL.clone(), signal as usize);
        }
        handle(SIGTSTP);
    }
}

/// Stops rlit as SIGTSTP does by default, and returns when it is continued.
/// Unlike SIGSTOP, that has no effect where no shell is left to continue it.
fn suspend_self() {
    if LAST_JOB_SIGNAL.load(Ordering::SeqCst) == SIGCONT as usize {
        return;
    }
    // SAFETY: an action of zeroes is the default one, and the handler that was there is put back unchanged.
    unsafe {
        let (default, mut ours) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigaction(SIGTSTP, &default, &mut ours);
        libc::raise(SIGTSTP);
        libc::sigaction(SIGTSTP, &ours, std::ptr::null_mut());
    }
}
