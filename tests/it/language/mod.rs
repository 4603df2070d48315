//! The test language, targets and the command line.

mod directives;
mod flags;
mod limits;
mod modes;
mod rerun;
mod targets;
