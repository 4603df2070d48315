//! A test program whose cases have been listed.

use super::adapter::Adapter;
use super::listing::{Case, CaseId, Command, Listing, ListingError};
use super::{catch2, googletest};
use crate::executable::Framework;
use crate::os;
use std::ffi::OsString;
use std::time::Duration;

pub struct Program {
    pub(super) listing: Listing,
    pub(super) adapter: Box<dyn Adapter>,
    /// How long it took to start and list its cases.
    pub start_cost: Duration,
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
        Ok(Program { listing, adapter, start_cost: os::since(began) })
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

    /// The shell command that runs one case.
    pub fn command_for(&self, command: &Command, case: CaseId) -> String {
        let bare = Command { argv: command.argv.clone(), env: Default::default(), cwd: None };
        bare.with(self.adapter.arguments_for(&self.listing, case)).line()
    }
}
