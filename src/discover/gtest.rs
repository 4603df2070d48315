//! Lists the tests of GoogleTest programs.

use super::{Folder, Test};
use crate::config;
use std::sync::Arc;

/// A part of one program's cases, run as one process.
pub struct Shard {}

/// The tests that the GoogleTest format finds in the suite-relative folder `path` (empty for the root).
pub fn list(
    folder: &Arc<Folder>,
    format: &config::GoogleTest,
    path: &str,
    options: &config::Options,
) -> Vec<Test> {
    todo!()
}
