//! When a run uses the cache, and when it observes what its tests read.

use super::flags::Flags;
use crate::plan::Mode;
use crate::tasks::CacheOptions;
use anyhow::{Result, ensure};
use rlit_base::diag;
use rlit_base::units::Bytes;
use rlit_inputs as inputs;
use std::path::PathBuf;

const DEFAULT_SIZE: Bytes = Bytes::gib(1);

impl Flags {
    /// An empty variable counts as unset.
    fn cache_folder(&self) -> Option<PathBuf> {
        self.cache.cache.clone().filter(|folder| !folder.is_empty()).map(PathBuf::from)
    }

    /// Runs that look for faults, or that exist for their side effects, execute every test.
    fn ignores_cache(&self) -> bool {
        let execution = &self.execution;
        execution.stress.is_some()
            || matches!(self.ctest.repeat, Some(rlit_verdict::Repeat::UntilFail(_)))
            || self.cause.is_used()
            || execution.no_execute
            || execution.update_tests
            || self.ci.mode != Mode::Full
    }

    /// Whether the files that each test reads are wanted after the run, by `--watch` or for an archive.
    pub fn wants_sources(&self) -> bool {
        let is_wanted = self.cache.write_inputs.is_some() || self.ci.mode == Mode::BuildOnly;
        is_wanted && rlit_os::check_observing().is_ok()
    }

    pub fn may_observe(&self) -> bool {
        self.wants_sources() || (self.cache_folder().is_some() && !self.ignores_cache())
    }

    /// The cache that this run uses, if it uses one.
    pub fn cache_options(&self) -> Result<Option<CacheOptions>> {
        let Some(folder) = self.cache_folder() else {
            if self.cache.cache_size.is_some() && std::env::var_os("RLIT_CACHE_SIZE").is_none() {
                diag::warn("--cache-size has no effect without --cache");
            }
            return Ok(None);
        };
        ensure!(folder.is_dir() || !folder.exists(), "--cache: {} is not a folder", folder.display());
        if self.ignores_cache() || !inputs::can_observe("--cache runs every test") {
            return Ok(None);
        }
        // It is made now, so that a test which lists the folder around it sees the same names in every run.
        // If that fails, the first pass that cannot be stored gives the warning.
        let _ = std::fs::create_dir_all(&folder);
        let size_limit = self.cache.cache_size.unwrap_or(DEFAULT_SIZE);
        Ok(Some(CacheOptions { folder: std::path::absolute(folder)?, size_limit }))
    }
}
