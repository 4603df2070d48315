//! A test program whose cases have been listed.

use super::adapter::Adapter;
use super::listing::{Case, CaseId, Command, Listing, ListingError};
use super::{catch2, googletest};
use crate::executable::Framework;
use rlit_os as os;
use std::ffi::OsString;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

pub struct Program {
    pub(super) listing: Listing,
    pub(super) adapter: Box<dyn Adapter>,
    /// What a process costs before its first case, going by how long the program took to list them.
    pub start_cost: Duration,
    /// How often its failures were run again without clearing any.
    pub(super) checks_in_vain: AtomicU32,
    links_a_device_runtime: OnceLock<bool>,
}

impl Program {
    /// Asks a program for its cases. `selectors` are arguments that narrow them, such as `--gtest_filter=A.*`.
    pub fn list(
        framework: Framework,
        command: &Command,
        selectors: &[OsString],
        limit: Option<Duration>,
    ) -> Result<Program, ListingError> {
        let began = os::now();
        let (listing, adapter) = match framework {
            Framework::GoogleTest => googletest::list(command, selectors, limit)?,
            Framework::Catch2 => catch2::list(command, selectors, limit)?,
        };
        let start_cost = os::since(began) + adapter.time_to_select(&listing);
        Ok(Program { listing, adapter, start_cost, checks_in_vain: 0.into(), links_a_device_runtime: OnceLock::new() })
    }

    /// Every case, hidden ones too, in the program's order.
    pub fn ids(&self) -> impl Iterator<Item = CaseId> + use<> {
        self.listing.ids()
    }

    pub fn case(&self, id: CaseId) -> &Case {
        self.listing.case(id)
    }

    /// The case that the framework calls `name`.
    pub fn find(&self, name: &str) -> Option<CaseId> {
        self.listing.find(name)
    }

    /// `command` with the random seed that an earlier attempt had.
    pub fn seeded(&self, command: Command, seed: u64) -> Command {
        self.adapter.seeded(command, seed)
    }

    /// `command` starts the program, perhaps through a launcher.
    pub(super) fn links_a_device_runtime(&self, command: &Command) -> bool {
        *self.links_a_device_runtime.get_or_init(|| command.links_a_device_runtime())
    }

    /// The shell command that runs one case.
    pub fn command_for(&self, command: &Command, case: CaseId) -> String {
        let bare = Command { argv: command.argv.clone(), env: Default::default(), cwd: None };
        bare.with(self.adapter.arguments_for(&self.listing, case)).line()
    }
}
