//! A command line has at most one mode, since any other would be dropped without a word.

use super::forward::Typed;
use anyhow::{Result, bail};

/// The flags that take the place of a run and give no results.
const WITHOUT_RESULTS: &str = "init show-devices check-devices explain lint show-suites show-tests show-used-features \
    convert generate tool emit-matrix replay bisect shell";
/// The flags that get the results of a run in another way.
const WITH_RESULTS: &str = "watch slurm merge";

pub fn check(typed: &Typed) -> Result<()> {
    let given = |flags: &'static str| flags.split(' ').filter(|flag| typed.has(flag));
    let mut modes = Vec::from_iter(given(WITHOUT_RESULTS));
    // As in lit, these two make one listing.
    modes.dedup_by(|second, first| (*first, *second) == ("show-suites", "show-tests"));
    modes.extend(given("compare").take(modes.len()));
    modes.extend(given(WITH_RESULTS));
    if let [first, second, ..] = modes[..] {
        bail!("--{first} cannot be used with --{second}: give one mode at a time");
    }
    Ok(())
}
