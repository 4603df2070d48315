//! Starts a program for which this process stands in, so that a signal sent to this process reaches the program.

use super::send_signal;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;
use std::io;
use std::process::{Child, Command};

/// Call it on the main thread: on Linux, the program is killed when the calling thread ends.
pub fn spawn_as_stand_in(command: &mut Command) -> io::Result<Child> {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    #[cfg(target_os = "linux")]
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        std::os::unix::process::CommandExt::pre_exec(command, || {
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        });
    }
    let child = command.spawn()?;
    // The handlers come second, or the program would not inherit the signals that are ignored.
    let (pid, mut signals) = (child.id(), Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM])?);
    std::thread::Builder::new().spawn(move || signals.forever().for_each(|signal| send_signal(pid, signal)))?;
    Ok(child)
}
