//! `--emit-matrix`: the CI jobs that between them run every instance once.

mod gitlab;
mod groups;
mod jobs;
mod request;
mod route;

pub use request::Request;
pub use route::Router;

use crate::format::Instance;
use crate::plan::Planner;
use anyhow::ensure;
use jobs::Job;
use serde_json::{Value, json};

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
pub fn emit(service: Service, instances: &[Instance], planner: &Planner, request: &Request) -> anyhow::Result<String> {
    ensure!(!instances.is_empty(), "no test is selected, so there is no job");
    let jobs = jobs::jobs(groups::groups(instances, planner, request)?, request)?;
    if service == Service::Gitlab {
        return gitlab::pipeline(&jobs, request);
    }
    let (first, second) = jobs.into_iter().partition(|job| job.is_in_first_stage);
    let matrices = match request.two_stage {
        true => json!({ "build": for_github(first)?, "run": for_github(second)? }),
        false => for_github(second)?,
    };
    Ok(format!("{matrices}\n"))
}

fn for_github(mut jobs: Vec<Job>) -> anyhow::Result<Value> {
    let count = jobs.len();
    ensure!(
        count <= MOST_GITHUB_JOBS,
        "the matrix has {count} jobs, and GitHub takes {MOST_GITHUB_JOBS}: lower --shards"
    );
    for job in jobs.iter_mut().filter(|job| job.runner.is_empty()) {
        job.runner.push("ubuntu-latest".into());
    }
    Ok(json!({ "include": jobs }))
}
