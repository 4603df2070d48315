//! One job's results, as a merge takes them.

use crate::report::Run;
use std::path::Path;

/// One results file.
pub struct Part {
    /// What messages call it.
    pub origin: String,
    pub run: Run,
}

impl Part {
    pub fn read(path: &Path) -> anyhow::Result<Part> {
        Ok(Part { origin: path.display().to_string(), run: Run::read(path)? })
    }

    /// The name that `--emit-matrix` gave the job.
    pub fn matrix_job(&self) -> Option<&str> {
        self.run.info.job.as_ref().map(|(name, _)| &**name)
    }

    /// What reports call the job: its name in the matrix, else its file.
    pub fn job(&self) -> String {
        match (self.matrix_job(), self.run.info.shard) {
            (Some(name), Some(shard)) => format!("{name}, shard {}/{}", shard.index, shard.count),
            (Some(name), None) => name.to_owned(),
            (None, _) => self.origin.clone(),
        }
    }
}
