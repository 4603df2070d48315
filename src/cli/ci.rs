//! The flags and modes for continuous integration.

use crate::plan::{Instance, Mode};
use crate::{config, report};
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(clap::Args, Debug)]
pub struct CiFlags {}

/// The rest of the command line, as the CI modes need it.
pub struct Context<'a> {
    /// Every argument after the program name, with response files and `LIT_OPTS` expanded.
    pub args: &'a [OsString],
    pub paths: &'a [PathBuf],
    pub config: &'a config::Options,
    pub report: &'a report::Options,
    /// `--backend`.
    pub backends: Option<&'a [String]>,
    pub ignore_fail: bool,
}

impl CiFlags {
    pub fn mode(&self) -> Mode {
        Mode::Full
    }

    pub fn archs(&self) -> Vec<String> {
        Vec::new()
    }

    /// Runs a mode that takes the place of a test run, if one was asked for, and returns the exit status.
    pub fn other_mode(&self, context: &Context<'_>) -> anyhow::Result<Option<u8>> {
        Ok(None)
    }

    /// Moves what belongs to other shards from `selected` to `excluded`, keeping the order.
    pub fn shard(
        &self,
        selected: &mut Vec<Instance>,
        excluded: &mut Vec<Instance>,
        info: &mut report::RunInfo,
    ) -> anyhow::Result<()> {
        Ok(())
    }

    /// The last step before tests start. Returns an exit status if they should not.
    pub fn before_run(
        &self,
        selected: &mut [Instance],
        context: &Context<'_>,
    ) -> anyhow::Result<Option<u8>> {
        Ok(None)
    }

    /// Follows the summary. Returns whether a guard tripped.
    pub fn after_run(&self, selected: &[Instance], run: &report::Run) -> anyhow::Result<bool> {
        Ok(false)
    }
}
