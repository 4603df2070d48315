//! How many entries of a tree run at once.

use super::listing::Version;
use crate::config::CTestOptions;
use anyhow::{Context, Result};

const VARIABLE: &str = "CTEST_PARALLEL_LEVEL";

/// Before this version, ctest takes a level of 0, and an empty variable, for 1.
const OPEN_LEVELS: Version = Version(3, 29);

/// The level that `-j`, or else ctest's variable, gives under this version of ctest. `usize::MAX` is no limit.
pub fn level(options: &CTestOptions, version: Version) -> Result<usize> {
    let (flag, variable) = (options.parallel_level.as_deref(), options.variable(VARIABLE));
    let Some(text) = flag.or(variable.as_deref()).map(str::trim) else { return Ok(1) };
    // The tree stays a serial one, whose entries the run loop lets overlap.
    if flag == Some("auto") {
        return Ok(1);
    }
    if text.is_empty() {
        return Ok(if flag.is_some() || version >= OPEN_LEVELS { rlit_os::usable_cores().max(2) } else { 1 });
    }
    Ok(match text.parse().ok().with_context(|| format!("{VARIABLE}={text}: expected a number of tests"))? {
        0 if version >= OPEN_LEVELS => usize::MAX,
        level => level.max(1),
    })
}
