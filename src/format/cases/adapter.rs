//! What rlit needs of a test framework: to start chosen cases, and to follow a process through them.

use super::listing::{CaseId, Command, Listing};
use super::socket::EventSocket;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

/// One framework, as one program uses it.
pub trait Adapter: Send + Sync {
    /// The arguments with which a user would run one case.
    fn arguments_for(&self, listing: &Listing, case: CaseId) -> Vec<OsString>;

    /// Prepares a process that runs the first of the requested cases and as many more of them as it can.
    fn prepare(&self, request: Request<'_>) -> io::Result<Start>;

    /// Told that the program did not work as [`Adapter::prepare`] assumed. Later starts must do without that.
    fn avoid(&self, mishap: Mishap);

    /// The random seed to give a program that would otherwise pick its own. `offered` is the run's.
    fn choose_seed(&self, command: &Command, offered: Option<u64>) -> Option<u64>;

    /// The command that repeats the random choices of a process that had this seed.
    fn seeded(&self, command: Command, seed: u64) -> Command;

    /// How much longer a process takes to start if it is to run only some of the cases.
    fn time_to_select(&self, _listing: &Listing) -> Duration {
        Duration::ZERO
    }

    /// Set if a case's output is held back until it ends: the flags with which it is not.
    fn flags_to_show_output(&self) -> Option<&'static [&'static str]> {
        None
    }
}

pub struct Request<'a> {
    pub listing: &'a Listing,
    pub command: Command,
    pub cases: &'a [CaseId],
    /// An empty folder that lasts as long as the process.
    pub scratch: &'a Path,
    /// What each further process would cost.
    pub start_cost: Duration,
    /// An earlier process was to run these cases, and did not get to them.
    pub is_restart: bool,
    /// How many bytes of each case's output are kept.
    pub output_limit: usize,
}

/// A process that is ready to start.
pub struct Start {
    pub command: Command,
    /// The requested cases that it will run.
    pub cases: Vec<CaseId>,
    /// What it means if some other case begins. With `None`, that cannot be helped, and its result is ignored.
    pub if_others_run: Option<Mishap>,
    pub socket: Option<EventSocket>,
    pub reader: Box<dyn Reader>,
}

/// An assumption about a program that turned out wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// A prefix matched cases that the program had left out of its listing.
    PrefixesMatchMore,
    /// The program's `main` sets a filter of its own over ours.
    FilterIgnored,
    /// The program cannot reach rlit's socket, for example because it runs in a container.
    SocketUnreachable,
    /// The program does not say which case is running.
    NoProgressShown,
}

/// Follows one process.
pub trait Reader {
    /// Has it copy what the cases print to `echo`, each line with its case. Called before any output comes.
    fn set_echo(&mut self, echo: rlit_os::Echo);

    /// Takes the next part of its standard output and error.
    fn console(&mut self, chunk: &[u8], events: &mut Vec<Event>);

    /// Takes the next part of what it sent to the socket. All that it printed before has been through `console`.
    #[cfg_attr(windows, allow(dead_code))]
    fn stream(&mut self, _chunk: &[u8], _events: &mut Vec<Event>) {}

    /// The process has ended. Gives an [`Event::Ended`] for each case that has begun and had none.
    fn finish(self: Box<Self>, events: &mut Vec<Event>) -> Conclusion;
}

pub enum Event {
    /// The random seed of the process.
    Seed(u64),
    /// The case of this name is now running.
    Began(String),
    Ended(CaseRun),
}

/// One run of one case.
pub struct CaseRun {
    pub name: String,
    pub state: State,
    /// What is known to come from this case: its output and its failures.
    pub output: Vec<u8>,
    /// What the program printed at about that time, if it does not mark where each case's output starts and ends.
    pub nearby: Vec<u8>,
    /// As the framework measured it.
    pub elapsed: Option<Duration>,
}

impl CaseRun {
    pub fn new(name: String, state: State, output: Vec<u8>) -> CaseRun {
        CaseRun { name, state, output, nearby: Vec::new(), elapsed: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Passed,
    Failed,
    /// With the first line of the case's message.
    Skipped(String),
    /// It failed, and is marked in its source as allowed to.
    ExpectedFailure,
    /// It passed, and is marked in its source as having to fail.
    UnexpectedPass,
    /// The process ended while it ran.
    Unfinished,
    /// The framework passed over it because the set-up of its suite or program had failed.
    SetUpFailed,
    /// It did not pass, and the process died before saying whether it had failed or skipped itself.
    FailedOrSkipped,
}

impl State {
    /// A skip whose message is `text`, or `default` if that is blank.
    pub fn skipped(text: &str, default: &str) -> State {
        State::Skipped(text.trim().lines().next().unwrap_or(default).to_owned())
    }

    /// Whether the framework ends with a failing status on account of such a case.
    pub fn fails_program(&self) -> bool {
        !matches!(self, State::Passed | State::Skipped(_) | State::ExpectedFailure)
    }
}

/// What a process did outside its cases.
#[derive(Default)]
pub struct Conclusion {
    /// What it printed there.
    pub output: Vec<u8>,
    /// The framework got to the end of its cases.
    pub completed: bool,
    /// The messages of failures that no case shows, as in a tear-down.
    pub failures: Option<Vec<u8>>,
    /// The message of a skip that kept every case from running.
    pub skipped_all: Option<String>,
    /// It died while setting up a suite, the names of whose cases start with this.
    pub died_in_suite: Option<String>,
    /// The statuses that a failed case accounts for. `None` if it may be any.
    pub failure_statuses: Option<Vec<i32>>,
    /// A status besides 0 that means no failure after this run.
    pub harmless_status: Option<i32>,
    /// Why the process could not be followed. Its cases are started again in another way.
    pub mishap: Option<Mishap>,
}
