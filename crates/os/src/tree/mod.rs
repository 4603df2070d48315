//! All the processes of one test: starting them, finding them wherever they went, and ending them.

mod inspection;
mod starting;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod upkeep;

pub use inspection::{Frozen, Inspector};
pub use upkeep::end_survivors;
pub(super) use upkeep::reap_heirs;

use super::process::{Process, living_family, with_descendants};
use super::{Audience, Conventions, Echo, Launch, Starter, clock, stopped_error, sys};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// How long a wait may last before it looks again at whether the tree was stopped.
pub(super) const TICK: Duration = Duration::from_millis(100);

/// How long a killed process may take to go before it counts as unkillable. Freeing a card takes seconds.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// A process that ends by itself within this time of its test is not called a leak.
const LEAK_GRACE: Duration = Duration::from_millis(100);

/// Why a tree was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    TimedOut,
    Cancelled,
}

/// What a tree still had when it was ended.
#[derive(Debug, Default)]
pub struct Leftovers {
    /// Id and command of each process that outlived its test and was ended.
    pub leaked: Vec<(u32, String)>,
    /// Processes that would not die.
    pub unkillable: Vec<u32>,
}

/// While this lives, a helper's descendants belong to the tree. They end with it, and the tree's next `end` lists them.
pub struct HostGuard(Tree);

impl Drop for HostGuard {
    fn drop(&mut self) {
        let mut state = self.0.state();
        let leftovers = state.end();
        (state.leaked, state.stuck, state.host) = (leftovers.leaked, leftovers.unkillable, None);
    }
}

/// All the processes of one test. Clones are handles to the same tree, which ends with the last of them.
#[derive(Clone, Default)]
pub struct Tree(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    deadline: Option<Instant>,
    stop: Option<Stop>,
    /// Exists from the start of the first program until the tree is known to be empty.
    group: Option<sys::Group>,
    /// The programs that rlit started and has not seen end.
    children: Vec<Arc<sys::Child>>,
    /// A helper whose descendants count as members of the tree.
    host: Option<u32>,
    /// The processes that were alive when the current stage began.
    before_stage: BTreeSet<u32>,
    /// Leaks that were ended and not yet reported.
    leaked: Vec<(u32, String)>,
    /// Processes of a former host that would not die.
    stuck: Vec<u32>,
    /// When the processes that are still there were first killed.
    killed_at: Option<Instant>,
    /// A thread enforces the deadline, because the caller may be blocked on a helper.
    has_watchdog: bool,
    /// The signal that a timeout sends before it kills, and how long the programs then have to end.
    timeout_signal: Option<(i32, Duration)>,
    /// When that time is over, once the signal was sent.
    grace_ends: Option<Instant>,
    conventions: Conventions,
    starter: Option<Arc<dyn Starter>>,
    heirs: Vec<Tree>,
    audience: Option<Audience>,
    inspection: inspection::Inspection,
}

impl State {
    fn stopped(&mut self) -> Option<Stop> {
        if self.stop.is_none() && self.deadline.is_some_and(|at| at <= clock::now()) {
            self.stop = Some(Stop::TimedOut);
        }
        self.stop
    }

    fn child_ids(&self) -> Vec<u32> {
        self.children.iter().map(|child| child.pid()).collect()
    }

    /// Collects the processes that have ended, and says whether any may be left. Cheap.
    fn reap(&mut self) -> bool {
        self.children.retain(|child| child.status().is_none());
        let children = self.child_ids();
        let strays = (self.group.as_mut()).is_some_and(|group| group.reap_strays(&children));
        strays || !children.is_empty() || self.host.is_some_and(sys::may_have_children)
    }

    /// The living processes of the tree. Unless it is empty, this reads the system's whole table.
    fn living(&mut self) -> Vec<Process> {
        if !self.reap() {
            return Vec::new();
        }
        let table = sys::processes(self.group.as_ref());
        let marked = table.iter().filter(|(_, marked)| *marked);
        let roots = marked.map(|(process, _)| process.pid);
        let roots = roots.chain(self.child_ids()).chain(self.host).collect();
        let mut living = living_family(roots, table.into_iter().map(|(process, _)| process).collect());
        living.retain(|process| Some(process.pid) != self.host);
        living
    }

    /// Kills what is there now, and returns it.
    fn kill(&mut self) -> Vec<Process> {
        let living = self.living();
        if !living.is_empty() {
            self.killed_at.get_or_insert_with(Instant::now);
        }
        living.iter().for_each(|process| sys::kill(process.pid));
        if let Some(group) = &self.group {
            group.kill();
        }
        living
    }

    /// Sends the timeout's signal if that is due, and says whether the programs still have time to end by themselves.
    fn is_in_grace(&mut self) -> bool {
        if self.stop != Some(Stop::TimedOut) {
            return false;
        }
        self.reap();
        if let Some((signal, grace)) = self.timeout_signal.take() {
            self.children.iter().for_each(|child| sys::send_signal(child.pid(), signal));
            self.grace_ends = Some(clock::now() + grace);
        }
        !self.children.is_empty() && self.grace_ends.is_some_and(|end| clock::now() < end)
    }

    fn kill_timed_out(&self) -> bool {
        self.killed_at.is_some_and(|at| clock::since(at) > KILL_TIMEOUT)
    }

    fn note_leak(&mut self, pid: u32) {
        // A process that is on its way out has no command any more.
        if self.leaked.iter().all(|(known, _)| *known != pid) {
            self.leaked.extend(sys::command(pid).map(|it| (pid, it)));
        }
    }

    /// The living processes that must end with the current stage.
    fn of_stage(&mut self, on_card: &[u32]) -> Vec<Process> {
        let mut living = self.living();
        let earlier = with_descendants(self.before_stage.clone(), &living);
        living.retain(|process| on_card.contains(&process.pid) || !earlier.contains(&process.pid));
        living
    }

    fn end_stage(&mut self, on_card: &[u32]) -> Leftovers {
        if self.before_stage.is_empty() || self.stopped().is_some() {
            return self.end();
        }
        self.end_some(|state| state.of_stage(on_card))
    }

    /// Ends the processes that `choose` gives, and those that it gives then.
    fn end_some(&mut self, choose: impl Fn(&mut State) -> Vec<Process>) -> Leftovers {
        let start = clock::now();
        let mut doomed = choose(self);
        while !doomed.is_empty() && clock::since(start) < LEAK_GRACE {
            thread::sleep(LEAK_GRACE / 4);
            doomed = choose(self);
        }
        doomed.iter().for_each(|process| self.note_leak(process.pid));
        while !doomed.is_empty() && clock::since(start) < KILL_TIMEOUT {
            doomed.iter().for_each(|process| sys::kill(process.pid));
            thread::sleep(LEAK_GRACE / 10);
            doomed = choose(self);
        }
        self.before_stage.clear();
        self.take_leftovers(&doomed)
    }

    fn take_leftovers(&mut self, unkillable: &[Process]) -> Leftovers {
        let unkillable = unkillable.iter().map(|process| process.pid).chain(self.stuck.drain(..)).collect();
        Leftovers { leaked: std::mem::take(&mut self.leaked), unkillable }
    }

    fn end(&mut self) -> Leftovers {
        self.before_stage.clear();
        if self.stopped().is_none() && self.killed_at.is_none() && self.reap() {
            let start = clock::now();
            while self.children.is_empty() && self.reap() && clock::since(start) < LEAK_GRACE {
                thread::sleep(LEAK_GRACE / 10);
            }
            let (living, started) = (self.living(), self.child_ids());
            for process in living.iter().filter(|it| !started.contains(&it.pid)) {
                self.note_leak(process.pid);
            }
        }
        let mut pause = Duration::from_millis(1);
        let mut living = self.kill();
        // More than one round is needed when a process forks as it is killed.
        while !living.is_empty() && !self.kill_timed_out() {
            thread::sleep(pause);
            pause = (pause * 2).min(TICK);
            living = self.kill();
        }
        if living.is_empty() {
            // What died during the last round is still to be collected.
            if self.killed_at.take().is_some() {
                self.reap();
            }
            self.group = None;
        }
        self.take_leftovers(&living)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if self.group.is_some() {
            self.end();
        }
    }
}

impl Tree {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Sets when the tree is killed, on the clock of [`now`](super::now). A new deadline clears an earlier timeout.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        let mut state = self.state();
        state.deadline = deadline;
        if deadline.is_some() && state.stop == Some(Stop::TimedOut) {
            (state.stop, state.inspection.current) = (None, None);
        }
    }

    /// Sets the deadline to `limit` from now. `None` removes it.
    pub fn set_time_limit(&self, limit: Option<Duration>) {
        self.set_deadline(limit.and_then(|limit| clock::now().checked_add(limit)));
    }

    /// Has the next timeout send `signal` to the programs that rlit started, and wait up to `grace` before it kills.
    pub fn set_timeout_signal(&self, signal: i32, grace: Duration) {
        self.state().timeout_signal = Some((signal, grace));
    }

    pub fn set_conventions(&self, conventions: Conventions) {
        self.state().conventions = conventions;
    }

    pub(super) fn conventions(&self) -> Conventions {
        self.state().conventions.clone()
    }

    /// Sets [`Conventions::allows_background`].
    pub fn allow_background(&self) {
        self.state().conventions.allows_background = true;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.state().deadline
    }

    /// Kills the tree, from any thread, and refuses further programs.
    pub fn cancel(&self) {
        let mut state = self.state();
        state.stop = Some(Stop::Cancelled);
        state.kill();
    }

    /// After a timeout, this waits for the tree's [`Inspector`].
    pub fn stopped(&self) -> Option<Stop> {
        let stop = self.state().stopped();
        if stop == Some(Stop::TimedOut) {
            self.inspect();
        }
        stop
    }

    pub fn set_audience(&self, audience: Audience) {
        self.state().audience = Some(audience);
    }

    /// Where to copy one stream of the test's output as it comes, if the tree has an audience.
    pub fn echo(&self) -> Option<Echo> {
        self.state().audience.clone().map(Echo::new)
    }

    /// Whether `pid` is one of the tree's processes, at any depth.
    pub fn owns(&self, pid: u32) -> bool {
        let mut state = self.state();
        match state.host {
            Some(host) => pid == host || state.living().iter().any(|it| it.pid == pid),
            None => (state.group.as_ref()).is_some_and(|group| group.contains(pid)),
        }
    }

    /// Ends whatever still runs and waits for it. Cheap when nothing does. The tree can be used again.
    pub fn end(&self) -> Leftovers {
        self.state().end()
    }

    /// Begins a part of the test, such as a lease, whose processes can be ended apart from those that run now.
    pub fn begin_stage(&self) {
        let mut state = self.state();
        state.before_stage = state.living().iter().map(|process| process.pid).collect();
    }

    /// Ends the processes that the test started since `begin_stage`, and those of its processes that are in `on_card`.
    /// Earlier processes, such as a server, live on together with their children.
    pub fn end_stage(&self, on_card: &[u32]) -> Leftovers {
        self.state().end_stage(on_card)
    }

    /// Gives back the process that leads the tree's process group, unless the test has left something running.
    /// Call it when a test starts to wait, so that waiting tests hold no processes. The tree can be used again.
    pub fn park(&self) {
        let mut state = self.state();
        if !state.reap() {
            state.group = None;
        }
    }

    /// Counts the descendants of the helper `pid` as this tree's. The helper itself is never killed.
    pub fn host(&self, pid: u32) -> HostGuard {
        self.state().host = Some(pid);
        self.start_watchdog();
        HostGuard(self.clone())
    }

    pub(super) fn reap(&self) {
        self.state().reap();
    }

    /// Kills the tree's processes, and says whether it is still worth waiting for them.
    pub(super) fn kill(&self) -> bool {
        let mut state = self.state();
        if state.is_in_grace() {
            return true;
        }
        state.kill();
        state.killed_at.get_or_insert_with(Instant::now);
        !state.kill_timed_out()
    }

    /// The id and command of one of the tree's processes that has `pipe` open for writing.
    pub(super) fn writer_of(&self, pipe: &File) -> Option<(u32, String)> {
        let writer = self.state().living().into_iter().find(|process| sys::may_write_to(process.pid, pipe))?;
        Some((writer.pid, sys::command(writer.pid)?))
    }

    /// Starts a program. `attended` says that this thread will wait for it, so it may be killed if the thread ends.
    pub(super) fn spawn(&self, launch: &Launch<'_>, attended: bool) -> io::Result<Arc<sys::Child>> {
        // The lock is held throughout, so that `cancel` cannot miss the program.
        let mut state = self.state();
        if state.stopped().is_some() {
            return Err(stopped_error());
        }
        let (signals, offered) = (state.conventions.signals, attended.then(|| state.offer(launch)).flatten());
        let child = Arc::new(offered.map_or_else(|| state.group()?.spawn(launch, signals, attended), Ok)?);
        state.children.push(child.clone());
        Ok(child)
    }
}
