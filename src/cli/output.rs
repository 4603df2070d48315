//! The flags that choose what is printed and which reports are written.

use crate::{diag, report};

#[derive(clap::Args, Debug)]
pub struct OutputFlags {}

impl OutputFlags {
    /// `matches` gives the order of the flags, since the last one wins.
    pub fn resolve(
        &self,
        matches: &clap::ArgMatches,
    ) -> anyhow::Result<(report::Options, diag::Level)> {
        Ok((report::Options::default(), diag::Level::Note))
    }
}
