//! Finds out whether a command that goes before test programs starts them and passes their failures on.
//!
//! Nothing can be put between such a command and the program, since a debugger or an emulator would take that for the
//! program. So each command is tried once in a run, on a program that fails. That comes before its first test, whose
//! files then replace any that the trial has left.

use crate::format::Instance;
use memchr::memmem;
use parking_lot::Mutex;
use rlit_os::{self as os, Tree};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// It prints `MARK`, which its own words do not hold, and exits with `STATUS`.
pub const PROGRAM: [&str; 3] = ["/bin/sh", "-c", "echo rlit-trial-$((6*7)); exit 42"];
const MARK: &[u8] = b"rlit-trial-42";
const STATUS: i32 = 42;

/// A command that takes longer, perhaps in a queue, is given the benefit of the doubt.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Why the statuses that come through a command are no evidence.
#[derive(Clone)]
pub struct Doubt {
    pub reason: Arc<str>,
    /// If false, only a failure may be the command's own.
    pub covers_successes: bool,
}

impl Doubt {
    /// Whether it counts against the launcher of `instance`. A `run` such as qemu need not be able to start a program of
    /// this machine. An `emulator` must, since it has started the probe.
    pub fn holds_for(&self, instance: &Instance) -> bool {
        self.covers_successes || instance.backend_target().is_some_and(|target| target.emulator().is_some())
    }
}

/// The `run` and the `emulator` of the instance's backend.
pub fn launcher_of(instance: &Instance) -> Option<String> {
    instance.backend_target()?.before_program()
}

/// Tries `command`, unless that has been done. `run` starts it on [`PROGRAM`] in the tree that it is given, and
/// returns the status and the output.
pub fn once(command: &str, run: impl FnOnce(Tree) -> Option<(i32, Vec<u8>)>) -> Option<Doubt> {
    static TRIED: Mutex<BTreeMap<String, Arc<OnceLock<Option<Doubt>>>>> = Mutex::new(BTreeMap::new());
    let trial = TRIED.lock().entry(command.to_owned()).or_default().clone();
    let try_it = || {
        let tree = Tree::default();
        tree.allow_background();
        tree.set_time_limit(Some(TIME_LIMIT));
        let (status, output) = run(tree.clone()).filter(|_| tree.stopped().is_none())?;
        judge(command, status, memmem::find(&output, MARK).is_some())
    };
    trial.get_or_init(|| cfg!(unix).then(try_it).flatten()).clone()
}

fn judge(command: &str, status: i32, has_started: bool) -> Option<Doubt> {
    // A shell reports death by signal N as 128 + N.
    let status = if (129..160).contains(&status) { 128 - status } else { status };
    let (fault, covers_successes) = match (status, has_started) {
        (0, true) => ("exits with 0 when its program fails".to_owned(), true),
        (0, false) => ("exits with 0 and does not start its program".to_owned(), true),
        (..0, _) => (format!("dies by {}", os::signal_name(status.wrapping_neg())), true),
        (STATUS, _) | (_, true) => return None,
        (_, false) => (format!("exits with {status} and does not start its program"), false),
    };
    let hint = if command.contains("gdb") { "; give gdb -return-child-result" } else { "" };
    let reason = format!("`{command}` {fault}, as a trial with /bin/sh showed, so its status proves nothing{hint}");
    Some(Doubt { reason: reason.into(), covers_successes })
}
