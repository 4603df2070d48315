//! GoogleTest and Catch2 programs, each of whose cases is a test.
//!
//! `find` locates a folder's programs, `list` makes tests of their cases, and `plan` gives those their targets and jobs. A [`Batch`] runs some
//! cases of a [`Program`]: `runner` starts and follows its processes, and `spoiling` checks their failures. All that differs between the frameworks is
//! behind [`adapter::Adapter`], in one folder for each. `shards` gives the same cases the names and the output of lit's `GoogleTest` format.

pub(super) mod adapter;
pub(super) mod attempt;
mod batch;
mod catch2;
pub(super) mod find;
mod googletest;
mod lines;
mod list;
mod listing;
pub(super) mod plan;
pub(super) mod process;
mod program;
mod run;
mod runner;
mod runtimes;
mod shards;
pub(super) mod socket;
mod spoiling;
mod stand_in;

pub use attempt::Wanted;
pub use batch::Batch;
pub use list::list;
pub use listing::{CaseId, Command};
pub use program::Program;
pub use shards::list as list_shards;
