//! `--emit-matrix`: the CI jobs that between them run every instance once.

mod gitlab;
mod jobs;
mod route;

pub use jobs::Request;
pub use route::Router;

use crate::format::Instance;
use anyhow::ensure;

/// GitHub refuses a larger matrix.
const MOST_GITHUB_JOBS: usize = 256;

/// A CI service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Takes JSON for `strategy.matrix`.
    Github,
    /// Takes a child pipeline in YAML.
    Gitlab,
}

/// `instances` are named as for a build-only run: one for each test and declared arch.
pub fn emit(service: Service, instances: &[Instance], request: &Request) -> anyhow::Result<String> {
    let mut jobs = jobs::jobs(instances, request)?;
    ensure!(!jobs.is_empty(), "no test is selected, so there is no job");
    if service == Service::Gitlab {
        return Ok(gitlab::pipeline(&jobs, request));
    }
    let count = jobs.len();
    ensure!(
        count <= MOST_GITHUB_JOBS,
        "the matrix has {count} jobs, and GitHub takes {MOST_GITHUB_JOBS}: lower --shards"
    );
    for job in jobs.iter_mut().filter(|job| job.runner.is_empty()) {
        job.runner.push("ubuntu-latest".into());
    }
    Ok(format!("{}\n", serde_json::json!({ "include": jobs })))
}
