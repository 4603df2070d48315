//! The test language, targets and the command line.

mod directives;
mod help;
mod limits;
mod modes;
mod rerun;
mod targets;
